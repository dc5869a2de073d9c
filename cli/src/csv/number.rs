//! Numbers as people write them: `1,234.5`, `1.234,5`, `1 234`, `−12`, `1e3`.
//!
//! Each is read twice, once with each decimal mark. Usually just one reading fits, which also shows
//! the file's mark. Only forms such as `1,234` fit both, and [`Marks`] settles them by what the
//! file has shown.

use std::fmt::Write;

use forescan::Decimal;

const GROUP_SEPARATORS: [char; 8] = [',', '.', ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mark {
    Point,
    Comma,
}

/// A number taken apart.
#[derive(Clone, Copy)]
pub(super) struct Numeral<'a> {
    pub negative: bool,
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

    fn digits(self) -> impl Iterator<Item = u8> {
        self.whole
            .bytes()
            .filter(u8::is_ascii_digit)
            .chain(self.fraction.unwrap_or_default().bytes())
    }

    /// The power of ten of the last digit.
    fn power(self) -> i64 {
        i64::from(self.exponent.unwrap_or(0)) - self.fraction.map_or(0, str::len) as i64
    }

    /// The value as `significand * 10^power`, with no zeros at the end of the significand, if that
    /// fits.
    pub fn exact(self) -> Option<(i128, i64)> {
        let (mut significand, mut zeros) = (0i128, 0);
        for digit in self.digits() {
            if digit == b'0' {
                zeros += u32::from(significand != 0);
            } else {
                let shifted = significand.checked_mul(10i128.checked_pow(zeros + 1)?)?;
                (significand, zeros) = (shifted.checked_add((digit - b'0').into())?, 0);
            }
        }
        let power = if significand == 0 { 0 } else { self.power() + i64::from(zeros) };
        Some((if self.negative { -significand } else { significand }, power))
    }

    /// The value times `10^scale`, if that is a whole number.
    pub fn scaled(self, scale: u8) -> Result<i128, Refusal> {
        let (significand, power) = self.exact().ok_or(Refusal::OutOfRange)?;
        let power = u32::try_from(power + i64::from(scale)).map_err(|_| Refusal::TooPrecise)?;
        10i128
            .checked_pow(power)
            .and_then(|factor| significand.checked_mul(factor))
            .ok_or(Refusal::OutOfRange)
    }

    pub fn to_decimal(self, scale: u8) -> Result<Decimal, Refusal> {
        Decimal::try_from_i128_with_scale(self.scaled(scale)?, scale.into())
            .map_err(|_| Refusal::OutOfRange)
    }

    /// The nearest float, unless that is infinite, or zero for a number that is not.
    pub fn to_float(self, scratch: &mut String) -> Result<f64, Refusal> {
        scratch.clear();
        scratch.extend(self.digits().map(char::from));
        scratch.push('e');
        scratch.push_str(itoa::Buffer::new().format(self.power()));
        match scratch.parse::<f64>() {
            Ok(0.0) if self.digits().all(|digit| digit == b'0') => Ok(0.0),
            Ok(float) if float.is_finite() && float != 0.0 => {
                Ok(if self.negative { -float } else { float })
            }
            _ => Err(Refusal::OutOfRange),
        }
    }

    /// Whether the nearest float prints as this same number, either in its shortest form or to as
    /// many digits.
    pub fn survives_as_float(self, scratch: &mut String) -> bool {
        if self.exponent.is_none()
            && self.whole.len() + self.fraction.map_or(0, str::len) <= f64::DIGITS as usize
        {
            return true;
        }
        let (Some(exact), Ok(float)) = (self.exact(), self.to_float(scratch)) else { return false };
        let mut prints_same = |arguments| {
            scratch.clear();
            scratch.write_fmt(arguments).is_ok()
                && Numeral::read(scratch, Mark::Point).and_then(Numeral::exact) == Some(exact)
        };
        let places = exact.0.unsigned_abs().checked_ilog10().unwrap_or(0) as usize;
        let (shortest, as_long) = (format_args!("{float:e}"), format_args!("{float:.places$e}"));
        prints_same(shortest) || prints_same(as_long)
    }
}

pub(super) enum Readings<'a> {
    /// With the mark that it shows, if any.
    One(Numeral<'a>, Option<Mark>),
    Two {
        point: Numeral<'a>,
        comma: Numeral<'a>,
    },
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
        (Some(point), Some(comma)) => Some(Readings::Two { point, comma }),
        (Some(point), None) => Some(Readings::One(point, Some(Mark::Point))),
        (None, Some(comma)) => Some(Readings::One(comma, Some(Mark::Comma))),
        (None, None) => None,
    }
}

pub(super) enum Refusal {
    NotANumber,
    OutOfRange,
    TooPrecise,
    Ambiguous,
    /// This number shows that the one on the given line may have been misread.
    Contradicts(u64),
}

/// What is known of a file's decimal mark.
#[derive(Clone, Copy)]
pub(super) struct Marks {
    pub given: Option<Mark>,
    /// Files with a decimal comma mostly have semicolons; in the others, `1.234` is what it seems.
    point_is_usual: bool,
    shown: [bool; 2],
    /// The mark first chosen for a number with two readings, and its line.
    relied_on: Option<(Mark, u64)>,
}

impl Marks {
    pub fn new(given: Option<Mark>, delimiter: u8) -> Self {
        Self { given, point_is_usual: delimiter != b';', shown: [false; 2], relied_on: None }
    }

    pub fn show(&mut self, mark: Mark) {
        self.shown[mark as usize] = true;
    }

    /// The mark, if it was given, or is the only one that the file has shown.
    pub fn known(&self) -> Option<Mark> {
        self.given.or(match self.shown {
            [true, false] => Some(Mark::Point),
            [false, true] => Some(Mark::Comma),
            _ => None,
        })
    }

    /// Reads a number on `line`, for a column of `integers` or not.
    pub fn read<'a>(
        &mut self,
        text: &'a str,
        integers: bool,
        line: u64,
    ) -> Result<Numeral<'a>, Refusal> {
        match readings(text, self.given).ok_or(Refusal::NotANumber)? {
            Readings::One(numeral, None) => Ok(numeral),
            Readings::One(numeral, Some(mark)) => {
                self.show(mark);
                match self.relied_on {
                    Some((chosen, line)) if chosen != mark => Err(Refusal::Contradicts(line)),
                    _ => Ok(numeral),
                }
            }
            Readings::Two { point, comma } => {
                let plausible = match integers {
                    true => point.scaled(0).is_err() || comma.scaled(0).is_err(),
                    false => point.fraction.is_some(),
                };
                let presumed = plausible && self.point_is_usual && self.shown == [false; 2];
                let mark =
                    self.known().or(presumed.then_some(Mark::Point)).ok_or(Refusal::Ambiguous)?;
                self.relied_on.get_or_insert((mark, line));
                Ok(if mark == Mark::Point { point } else { comma })
            }
        }
    }
}
