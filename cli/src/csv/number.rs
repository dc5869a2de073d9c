//! Numbers as people write them: `1,234.5`, `1.234,5`, `1 234`, `−12`, `1e3`.
//!
//! Each is read twice, once with each decimal mark. Usually just one reading fits, which also shows
//! the file's mark. Only forms such as `1,234` fit both, and [`Marks`] settles them by what the
//! file has shown. The arithmetic is left to `Value::parse`.

use forescan::{Decimal, Type, Value};

const GROUP_SEPARATORS: [char; 8] = [',', '.', ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];
pub(super) const OUT_OF_RANGE: &str = "it is out of range";
const CHOOSE: &str = "give --decimal-comma for 1.234,5 or --decimal-point for 1,234.5";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mark {
    Point,
    Comma,
}

/// A number taken apart.
#[derive(Clone, Copy)]
pub(super) struct Numeral<'a> {
    negative: bool,
    /// The digits before the mark, with `separator` between their groups.
    pub whole: &'a str,
    pub separator: Option<char>,
    pub fraction: Option<&'a str>,
    pub exponent: Option<i16>,
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

impl<'a> Numeral<'a> {
    fn read(text: &'a str, mark: Mark) -> Option<Self> {
        let mark = if mark == Mark::Point { '.' } else { ',' };
        let (negative, unsigned) = match text.strip_prefix(['-', '−', '–']) {
            Some(unsigned) => (true, unsigned),
            None => (false, text.strip_prefix('+').unwrap_or(text)),
        };
        let (first_group, mut rest) = split_digits(unsigned);
        let separator = rest.chars().next().filter(|&c| c != mark && GROUP_SEPARATORS.contains(&c));
        if let Some(separator) = separator {
            if !(1..=3).contains(&first_group.len()) || first_group.starts_with('0') {
                return None;
            }
            while let Some((group, after)) = rest.strip_prefix(separator).map(split_digits) {
                rest = (group.len() == 3).then_some(after)?;
            }
        }
        let whole = &unsigned[..unsigned.len() - rest.len()];
        let (fraction, rest) = match rest.strip_prefix(mark).map(split_digits) {
            Some((fraction, rest)) => (Some(fraction), rest),
            None => (None, rest),
        };
        let exponent = match rest {
            "" => None,
            _ if separator.is_some() => return None,
            _ => Some(rest.strip_prefix(['e', 'E'])?.parse().ok()?),
        };
        let has_digits = !whole.is_empty() || fraction.is_some_and(|digits| !digits.is_empty());
        has_digits.then_some(Self { negative, whole, separator, fraction, exponent })
    }

    /// The number before its exponent, as in `-01234.5`, with no zeros at the end of its fraction.
    fn significand(self) -> String {
        let mut text = String::with_capacity(32);
        text += if self.negative { "-0" } else { "0" };
        text.extend(self.whole.chars().filter(char::is_ascii_digit));
        let fraction = self.fraction.unwrap_or_default().trim_end_matches('0');
        if fraction.is_empty() { text } else { text + "." + fraction }
    }

    /// The value, if it is written with neither a fraction nor an exponent.
    pub fn as_integer(self) -> Option<i128> {
        (self.fraction.is_none() && self.exponent.is_none()).then_some(())?;
        self.significand().parse().ok()
    }

    /// Only a float is rounded.
    pub fn to_value(self, ty: Type) -> Result<Value, String> {
        let mut text = self.significand();
        // Zero may have any exponent, as in Java's `0E-38`.
        if let Some(exponent) = self.exponent.filter(|_| text.contains(|c| c > '0')) {
            let scientific = format!("{text}e{exponent}");
            text = if ty == Type::F64 {
                scientific
            } else {
                // `from_scientific` would round a significand that is too long.
                let exact =
                    Decimal::from_str_exact(&text).and(Decimal::from_scientific(&scientific));
                exact.map_err(|_| OUT_OF_RANGE)?.normalize().to_string()
            };
        }
        Value::parse(&text, ty).map_err(|_| {
            let scale = if let Type::Decimal(scale) = ty { scale.into() } else { 0 };
            if ty == Type::F64 || text.split('.').nth(1).map_or(0, str::len) <= scale {
                return OUT_OF_RANGE.into();
            }
            "it has too many decimal places, and is never rounded; change the type in --schema, or \
             if its separator marks thousands, see --decimal-comma"
                .into()
        })
    }

    /// Whether the nearest float prints as this same number, either in its shortest form or to as
    /// many digits.
    pub fn survives_as_float(self) -> bool {
        let length = self.whole.len() + self.fraction.map_or(0, str::len);
        if self.exponent.is_none() && length <= f64::DIGITS as usize {
            return true;
        }
        let Ok(Value::F64(float)) = self.to_value(Type::F64) else { return false };
        let digits = |text: String| {
            let before_exponent = text.split('e').next().unwrap_or_default();
            before_exponent.trim_matches(['-', '0', '.']).replace('.', "")
        };
        let wanted = digits(self.significand());
        // No program prints a float with more digits than this.
        let places = wanted.len().clamp(1, 39) - 1;
        digits(format!("{float:e}")) == wanted || digits(format!("{float:.places$e}")) == wanted
    }
}

#[derive(Clone, Copy)]
pub(super) enum Readings<'a> {
    /// With the mark that it shows, if any.
    One(Numeral<'a>, Option<Mark>),
    /// With a decimal point, and with a decimal comma.
    Two(Numeral<'a>, Numeral<'a>),
}

/// The ways to read `text`, if it is a number. `only` rules the other mark out.
pub(super) fn readings(text: &str, only: Option<Mark>) -> Option<Readings<'_>> {
    if let Some(mark) = only {
        return Numeral::read(text, mark).map(|numeral| Readings::One(numeral, None));
    }
    match (Numeral::read(text, Mark::Point), Numeral::read(text, Mark::Comma)) {
        (Some(point), Some(comma)) if point.fraction == comma.fraction => {
            Some(Readings::One(point, None))
        }
        (Some(point), Some(comma)) => Some(Readings::Two(point, comma)),
        (Some(point), None) => Some(Readings::One(point, Some(Mark::Point))),
        (None, Some(comma)) => Some(Readings::One(comma, Some(Mark::Comma))),
        (None, None) => None,
    }
}

/// What is known of a file's decimal mark.
#[derive(Clone, Copy)]
pub(super) struct Marks {
    /// Files with a decimal comma mostly have semicolons; in the others, `1.234` is what it seems.
    point_is_usual: bool,
    /// By mark, whether a number has shown it.
    pub shown: [bool; 2],
    /// The mark first chosen for a number with two readings, and its line.
    relied_on: Option<(Mark, u64)>,
}

impl Marks {
    pub fn new(delimiter: u8) -> Self {
        Self { point_is_usual: delimiter != b';', shown: [false; 2], relied_on: None }
    }

    /// The mark, if it is the only one that the file has shown.
    pub fn known(&self) -> Option<Mark> {
        match self.shown {
            [true, false] => Some(Mark::Point),
            [false, true] => Some(Mark::Comma),
            _ => None,
        }
    }

    /// Chooses among the readings of a number on `line`, for a column of type `ty`.
    pub fn choose<'a>(
        &mut self,
        readings: Readings<'a>,
        ty: Type,
        line: u64,
    ) -> Result<Numeral<'a>, String> {
        let (point, comma) = match (readings, self.relied_on) {
            (Readings::One(_, Some(mark)), Some((chosen, line))) if chosen != mark => {
                return Err(format!("line {line} was read with the other decimal mark; {CHOOSE}"));
            }
            (Readings::One(numeral, mark), _) => {
                if let Some(mark) = mark {
                    self.shown[mark as usize] = true;
                }
                return Ok(numeral);
            }
            (Readings::Two(point, comma), _) => (point, comma),
        };
        let plausible = match ty {
            Type::F64 | Type::Decimal(_) => point.fraction.is_some(),
            _ => point.fraction.or(comma.fraction) != Some("000"),
        };
        let presumed = plausible && self.point_is_usual && self.shown == [false; 2];
        let Some(mark) = self.known().or(presumed.then_some(Mark::Point)) else {
            return Err(format!("its separator could mark thousands or decimals; {CHOOSE}"));
        };
        self.relied_on.get_or_insert((mark, line));
        Ok(if mark == Mark::Point { point } else { comma })
    }
}
