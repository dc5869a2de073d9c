//! What one cell looks like when no schema says what it is.
//!
//! This is stricter than `convert`: `00501` can be read as a number when asked, but is never taken
//! for one. The CSV writer quotes text by the same rules, so that it is not taken for something
//! else.

use super::moment::Moment;
use super::number::{Mark, Numeral, Readings, readings};

pub(super) enum Guess<'a> {
    /// The commonest case, found without the work of `Number`.
    Integer(i64),
    Number(Readings<'a>),
    NotFinite,
    Moment(Moment),
    Bool,
    Bytes,
    Text,
}

/// The families of types. A column that mixes them is text.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Number,
    Moment,
    Bool,
    Bytes,
    Text,
}

impl<'a> Guess<'a> {
    #[inline]
    pub fn new(text: &'a str, mark: Option<Mark>, date_format: Option<&str>) -> Self {
        match text.as_bytes() {
            b"0" => return Self::Integer(0),
            [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => {
                if let Ok(integer) = text.parse() {
                    return Self::Integer(integer);
                }
            }
            b"true" | b"false" | b"True" | b"False" | b"TRUE" | b"FALSE" => return Self::Bool,
            b"NaN" | b"nan" | b"inf" | b"-inf" | b"Inf" | b"-Inf" | b"Infinity" | b"-Infinity" => {
                return Self::NotFinite;
            }
            [b'\\', b'x', hex @ ..]
                if hex.len() % 2 == 0
                    && hex.iter().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f')) =>
            {
                return Self::Bytes;
            }
            _ => {}
        }
        match readings(text, mark) {
            Some(Readings::One(numeral, _)) if is_code(text, numeral) => Self::Text,
            Some(readings) if !text.starts_with('+') => Self::Number(readings),
            _ => Moment::read(text, date_format).map_or(Self::Text, Self::Moment),
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Integer(_) | Self::Number(_) | Self::NotFinite => Kind::Number,
            Self::Moment(_) => Kind::Moment,
            Self::Bool => Kind::Bool,
            Self::Bytes => Kind::Bytes,
            Self::Text => Kind::Text,
        }
    }
}

/// Postal codes, telephone numbers and serial numbers have digits whose spelling matters.
fn is_code(text: &str, numeral: Numeral<'_>) -> bool {
    let is_integer = numeral.fraction.is_none() && numeral.exponent.is_none();
    let fits_64_bits =
        || numeral.scaled(0).is_ok_and(|n| (i64::MIN.into()..=u64::MAX.into()).contains(&n));
    text.starts_with('+')
        || (numeral.whole.len() > 1 && numeral.whole.starts_with('0'))
        || numeral.fraction == Some("")
        || (is_integer && (numeral.separator == Some(' ') || !fits_64_bits()))
}

pub(super) fn kind_of(text: &str) -> Kind {
    Guess::new(text, None, None).kind()
}

fn is_among(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Whether this is a usual way to write a missing value.
pub(super) fn is_usual_null(text: &str) -> bool {
    is_among(text, &["NA", "N/A", "#N/A", "NULL", "None", "nil", r"\N", "-", "?"])
}

pub(crate) fn is_totals_label(text: &str) -> bool {
    let labels = [
        "total",
        "totals",
        "grand total",
        "subtotal",
        "sum",
        "summe",
        "gesamt",
        "totaal",
        "totale",
    ];
    is_among(text.strip_suffix(':').unwrap_or(text), &labels)
}

/// Whether `text`, written bare, might be read back as anything but itself.
pub(crate) fn needs_quotes(text: &str) -> bool {
    let is_edge = |c: char| c.is_whitespace() || c == '\u{feff}';
    text.is_empty()
        || text
            .bytes()
            .fold(false, |found, byte| found | matches!(byte, b',' | b';' | b'|' | b'"' | ..b' '))
        || text.starts_with(is_edge)
        || text.ends_with(is_edge)
        || text.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("sep="))
        || is_usual_null(text)
        || is_totals_label(text)
        || kind_of(text) != Kind::Text
}
