//! Why a file was refused, and where.

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal. It prints its line, its column, its cause and the option that settles it, but not the
/// file's name.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(super) String);

/// Returns an [`Error`] at a line, and perhaps `in` a column, with a message as for `format!`.
macro_rules! refuse {
    ($line:expr, in $column:expr, $($message:tt)+) => {{
        let place = format!("line {}, column {}", $line, $crate::csv::error::excerpt($column));
        return Err($crate::csv::Error(format!("{place}: {}", format_args!($($message)+))));
    }};
    ($line:expr, $($message:tt)+) => {
        return Err($crate::csv::Error(format!("line {}: {}", $line, format_args!($($message)+))))
    };
}
pub(super) use refuse;

/// Text from the file, made safe and short enough for a message.
pub(super) fn excerpt(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(60)];
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}
