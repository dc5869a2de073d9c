//! Reads the text of one field. Inference tallies these cells, and conversion makes values of them,
//! so the two cannot disagree on a spelling.
//!
//! With no schema, a cell must also be *plainly* of its kind: `00501` can be read as a number when
//! asked, but is never taken for one. The CSV writer quotes text by the same rules, so that it is
//! not taken for something else.

use forescan::{Type, Value};

use super::moment::Moment;
use super::number::{Readings, readings};
use super::options::Options;

const NOT_FINITE: [&str; 8] = ["NaN", "nan", "inf", "-inf", "Inf", "-Inf", "Infinity", "-Infinity"];
const BOOLS: [&str; 6] = ["true", "false", "True", "False", "TRUE", "FALSE"];

pub(super) enum Cell<'a> {
    /// The commonest case, found without the work of `Number`.
    Integer(i64),
    Number(Readings<'a>),
    NotFinite(f64),
    Moment(Moment),
    /// A bool or bytes.
    Other(Value),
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

impl Kind {
    pub const ALL: [Self; 5] = [Self::Number, Self::Moment, Self::Bool, Self::Bytes, Self::Text];

    pub fn of(ty: Type) -> Self {
        match ty {
            Type::I32 | Type::I64 | Type::U64 | Type::F64 | Type::Decimal(_) => Self::Number,
            Type::Date | Type::Timestamp => Self::Moment,
            Type::Bool => Self::Bool,
            Type::Bytes => Self::Bytes,
            _ => Self::Text,
        }
    }
}

impl<'a> Cell<'a> {
    /// Reads `text` as a cell of this kind, if it can be one.
    #[inline]
    pub fn read(text: &'a str, kind: Kind, options: &Options) -> Option<Self> {
        match kind {
            Kind::Number => match text.parse() {
                Ok(integer) => Some(Self::Integer(integer)),
                Err(_) if text.ends_with(|c: char| c.is_ascii_alphabetic()) => {
                    text.parse().ok().map(Self::NotFinite)
                }
                Err(_) => readings(text, options.decimal_mark()).map(Self::Number),
            },
            Kind::Moment => Moment::read(text, options.date_format.as_deref()).map(Self::Moment),
            Kind::Bool => Some(Self::Other(Value::Bool(read_bool(text)?))),
            Kind::Bytes if !text.starts_with(r"\x") => None,
            Kind::Bytes => Value::parse(text, Type::Bytes).ok().map(Self::Other),
            Kind::Text => Some(Self::Text),
        }
    }

    /// Reads `text` as the first kind that it can be, or as text if it is not plainly that.
    #[inline]
    pub fn guess(text: &'a str, options: &Options) -> (Kind, Self) {
        for kind in Kind::ALL {
            match Self::read(text, kind, options) {
                Some(cell) if cell.is_plain(text) => return (kind, cell),
                Some(_) => break,
                None => {}
            }
        }
        (Kind::Text, Self::Text)
    }

    #[inline]
    fn is_plain(&self, text: &str) -> bool {
        // Postal codes, telephone numbers and serial numbers have digits whose spelling matters.
        let is_code =
            || matches!(text.as_bytes(), [b'+', ..] | [b'0', _, ..] | [b'-', b'0', _, ..]);
        match self {
            Self::Integer(_) => !is_code(),
            Self::Number(_) if text.starts_with('+') => false,
            Self::Number(Readings::One(numeral, _)) => match (numeral.fraction, numeral.exponent) {
                _ if numeral.whole.len() > 1 && numeral.whole.starts_with('0') => false,
                (None, None) if numeral.separator == Some(' ') => false,
                (None, None) => numeral
                    .as_integer()
                    .is_some_and(|integer| (i64::MIN.into()..=u64::MAX.into()).contains(&integer)),
                (fraction, _) => fraction != Some(""),
            },
            Self::NotFinite(_) => NOT_FINITE.contains(&text),
            Self::Other(Value::Bool(_)) => BOOLS.contains(&text),
            Self::Other(_) => !text.contains(char::is_uppercase),
            Self::Number(Readings::Two(..)) | Self::Moment(_) | Self::Text => true,
        }
    }
}

pub(super) fn kind_of(text: &str) -> Kind {
    Cell::guess(text, &Options::default()).0
}

/// Whether this is a number with a currency, a percent sign, an accountant's minus or wide digits.
pub(super) fn is_amount(text: &str) -> bool {
    let codes = ["USD", "EUR", "GBP", "CHF", "R$", "kr", "zł"];
    let uncoded = codes.iter().find_map(|code| text.strip_prefix(code).or(text.strip_suffix(code)));
    let is_sign = |c: char| matches!(c, '$' | '¢'..='¥' | '₠'..='⃀' | '%' | '(' | ')' | '-');
    let number = uncoded.unwrap_or(text).trim_matches(|c: char| is_sign(c) || c.is_whitespace());
    let is_wide =
        number.contains(char::is_numeric) && number.chars().all(|c| ('＋'..='９').contains(&c));
    is_wide || (number.len() < text.trim().len() && readings(number, None).is_some())
}

fn read_bool(text: &str) -> Option<bool> {
    let words = ["true", "false", "t", "f", "yes", "no", "y", "n", "1", "0"];
    Some(words.iter().position(|word| word.eq_ignore_ascii_case(text))? % 2 == 0)
}

fn is_among(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Whether this is a usual way to write a missing value.
pub(super) fn is_usual_null(text: &str) -> bool {
    is_among(text, &["NA", "N/A", "#N/A", "NULL", "None", "nil", r"\N", "-", "?"])
}

pub(crate) fn is_totals_label(text: &str) -> bool {
    let text = text.strip_suffix(':').unwrap_or(text);
    is_among(text, &["total", "totals", "grand total", "subtotal", "sum"])
        || is_among(text, &["summe", "gesamt", "totaal", "totale"])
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
