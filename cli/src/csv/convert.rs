//! Reads one field as the type that its column has, or says why it cannot be.

use forescan::{Type, ValueRef};

use super::error::excerpt;
use super::guess::is_usual_null;
use super::moment::Moment;
use super::number::{Mark, Marks, Refusal};

pub(super) struct Converter {
    pub marks: Marks,
    date_format: Option<String>,
    scratch: String,
}

/// Why a field is not of its column's type.
enum Fault {
    /// It is nothing like one, so its line may not be a row at all.
    Unlike(&'static str),
    Unfit(String),
}

impl Converter {
    pub fn new(marks: Marks, date_format: Option<String>) -> Self {
        Self { marks, date_format, scratch: String::new() }
    }

    /// Reads a field that is not NULL. Bytes are decoded into a piece cut from the front of `room`.
    #[inline]
    pub fn convert<'a>(
        &mut self,
        text: &'a str,
        ty: Type,
        line: u64,
        room: &mut &'a mut [u8],
    ) -> Result<ValueRef<'a>, String> {
        let plain = match ty {
            Type::Text => Some(ValueRef::Text(text)),
            Type::I32 => text.parse().ok().map(ValueRef::I32),
            Type::I64 => text.parse().ok().map(ValueRef::I64),
            Type::U64 => text.parse().ok().map(ValueRef::U64),
            _ => None,
        };
        match plain {
            Some(value) => Ok(value),
            None => self
                .convert_slowly(text.trim(), ty, line, room)
                .map_err(|fault| explain(fault, text, ty, line)),
        }
    }

    fn convert_slowly<'a>(
        &mut self,
        text: &str,
        ty: Type,
        line: u64,
        room: &mut &'a mut [u8],
    ) -> Result<ValueRef<'a>, Fault> {
        match ty {
            Type::Bool => {
                read_bool(text).map(ValueRef::Bool).ok_or(Fault::Unlike("expected true or false"))
            }
            Type::Date => {
                let date = self.moment(text)?.to_date().map(ValueRef::Date);
                date.ok_or_else(|| {
                    Fault::Unfit("it has a time of day; make the column a timestamp".into())
                })
            }
            Type::Timestamp => {
                let timestamp = self.moment(text)?.to_timestamp().map(ValueRef::Timestamp);
                timestamp.ok_or_else(|| {
                    Fault::Unfit("it is out of range; the last day is 9999-12-30".into())
                })
            }
            Type::Bytes => read_hex(text, room)
                .map(ValueRef::Bytes)
                .ok_or(Fault::Unlike(r"expected \x and two hexadecimal digits for each byte")),
            _ => self.number(text, ty, line).map_err(|refusal| self.number_fault(refusal, text)),
        }
    }

    fn number(&mut self, text: &str, ty: Type, line: u64) -> Result<ValueRef<'static>, Refusal> {
        if ty == Type::F64 && text.ends_with(|c: char| c.is_ascii_alphabetic()) {
            return text.parse().map(ValueRef::F64).map_err(|_| Refusal::NotANumber);
        }
        let numeral =
            self.marks.read(text, matches!(ty, Type::I32 | Type::I64 | Type::U64), line)?;
        match ty {
            Type::F64 => return numeral.to_float(&mut self.scratch).map(ValueRef::F64),
            Type::Decimal(scale) => return numeral.to_decimal(scale).map(ValueRef::Decimal),
            Type::I32 => numeral.scaled(0)?.try_into().map(ValueRef::I32),
            Type::U64 => numeral.scaled(0)?.try_into().map(ValueRef::U64),
            _ => numeral.scaled(0)?.try_into().map(ValueRef::I64),
        }
        .map_err(|_| Refusal::OutOfRange)
    }

    fn number_fault(&self, refusal: Refusal, text: &str) -> Fault {
        const CHOOSE: &str = "give --decimal-comma for 1.234,5 or --decimal-point for 1,234.5";
        match refusal {
            Refusal::NotANumber => Fault::Unlike(match self.marks.given {
                Some(Mark::Comma) => {
                    "expected a number such as -1.234,5, because of --decimal-comma"
                }
                Some(Mark::Point) => {
                    "expected a number such as -1,234.5, because of --decimal-point"
                }
                None if text.contains(',') => {
                    "expected a number such as -1234.5, or -1234,5 as with --decimal-comma"
                }
                None => "expected a number such as -1234.5",
            }),
            Refusal::OutOfRange => Fault::Unfit("it is out of range".into()),
            Refusal::TooPrecise => Fault::Unfit(format!(
                "it has too many decimal places, and is never rounded; change the type in \
                 --schema{}",
                if text.rfind('.') == text.len().checked_sub(4) {
                    ", or give --decimal-comma"
                } else {
                    ""
                }
            )),
            Refusal::Ambiguous => {
                Fault::Unfit(format!("its separator could mark thousands or decimals; {CHOOSE}"))
            }
            Refusal::Contradicts(line) => Fault::Unfit(format!(
                "a number on line {line} was read with the other decimal mark; {CHOOSE}"
            )),
        }
    }

    fn moment(&self, text: &str) -> Result<Moment, Fault> {
        match Moment::read(text, self.date_format.as_deref()) {
            Some(moment) if moment.ambiguous => {
                let s = if text.contains('/') { '/' } else { '-' };
                let formats = format!("--date-format %d{s}%m{s}%Y or --date-format %m{s}%d{s}%Y");
                Err(Fault::Unfit(format!(
                    "either the day or the month could come first; give {formats}"
                )))
            }
            Some(moment) => Ok(moment),
            None if self.date_format.is_some() => {
                Err(Fault::Unlike("it is not a day that fits --date-format"))
            }
            None => Err(Fault::Unlike(
                "expected a real day, as in 2024-01-31 or 2024-01-31 08:30:00+01:00; other forms \
                 need --date-format",
            )),
        }
    }
}

#[cold]
fn explain(fault: Fault, text: &str, ty: Type, line: u64) -> String {
    let cause = match fault {
        Fault::Unfit(cause) => cause,
        Fault::Unlike(_) if is_usual_null(text) => {
            format!("if it means no value, give --null '{text}'")
        }
        Fault::Unlike(cause) => {
            format!(
                "{cause}; if it means no value, give --null, and if the line is not a row, \
                 --skip-rows {line}-{line}"
            )
        }
    };
    format!("{} cannot be read as {ty}: {cause}", excerpt(text))
}

fn read_bool(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    is_any(["true", "t", "yes", "y", "1"])
        .then_some(true)
        .or(is_any(["false", "f", "no", "n", "0"]).then_some(false))
}

fn read_hex<'a>(text: &str, room: &mut &'a mut [u8]) -> Option<&'a [u8]> {
    let (pairs, []) = text.strip_prefix(r"\x")?.as_bytes().as_chunks() else { return None };
    let bytes = room.split_off_mut(..pairs.len())?;
    for (byte, &[high, low]) in bytes.iter_mut().zip(pairs) {
        *byte = (char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8;
    }
    Some(bytes)
}
