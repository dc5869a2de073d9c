//! Dates and times as people write them, read in one pass from left to right.
//!
//! A date has a year of four digits. Points mean that the day comes first; with slashes or dashes,
//! the numbers themselves must show which is the day.

use forescan::{Date, Timestamp};
use jiff::civil::Time;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

#[derive(Clone, Copy)]
pub(super) struct Moment {
    date: Date,
    pub time: Option<Time>,
    offset: Offset,
    /// Whether the day and the month could be the other way round.
    pub ambiguous: bool,
}

impl Moment {
    /// A `format` takes the place of every form that does not begin with the year.
    pub fn read(text: &str, format: Option<&str>) -> Option<Self> {
        if let Some(moment) = format.and_then(|format| Self::read_as(text, format)) {
            return Some(moment);
        }
        if text.starts_with("-00") {
            let pieces = Pieces::parse(text)
                .ok()
                .filter(|pieces| pieces.time_zone_annotation().is_none())?;
            let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
            return Some(Self { time: pieces.time(), offset, ..Self::on(pieces.date()) });
        }
        let mut cursor = Cursor(text.as_bytes());
        let moment = match cursor.attempt(Cursor::year_first) {
            Some(date) => Self::on(date),
            None if format.is_some() => return None,
            None => {
                cursor.attempt(Cursor::year_last).or_else(|| cursor.named_month().map(Self::on))?
            }
        };
        cursor.finish(moment)
    }

    fn read_as(text: &str, format: &str) -> Option<Self> {
        let (parsed, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        // `%Y` would take 24 for a year of the first century.
        let date = parsed.to_date().ok().filter(|date| date.year() >= 1000)?;
        let offset = parsed.offset().unwrap_or(Offset::UTC);
        let moment = Self { offset, ..Self::on(date) };
        match parsed.hour() {
            _ if parsed.iana_time_zone().is_some() && parsed.offset().is_none() => None,
            Some(_) if length < text.len() => None,
            Some(_) => Some(Self { time: Some(parsed.to_time().ok()?), ..moment }),
            None => Cursor(&text.as_bytes()[length..]).finish(moment),
        }
    }

    fn on(date: Date) -> Self {
        Self { date, time: None, offset: Offset::UTC, ambiguous: false }
    }

    /// Spreadsheets give a date the time 00:00:00, which is all that may be dropped.
    pub fn to_date(self) -> Option<Date> {
        (self.time.unwrap_or_default() == Time::midnight() && self.offset.is_zero())
            .then_some(self.date)
    }

    pub fn to_timestamp(self) -> Option<Timestamp> {
        self.offset.to_timestamp(self.date.to_datetime(self.time.unwrap_or_default())).ok()
    }
}

fn date(year: i32, month: i32, day: i32) -> Option<Date> {
    Date::new(year as i16, month as i8, day as i8).ok()
}

/// The text that is still to be read.
#[derive(Clone, Copy)]
struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    /// `2024-01-31`, `2024/1/31`, `20240131`
    fn year_first(&mut self) -> Option<Date> {
        let year = self.number(4, 4)?;
        let Some(separator) = self.one_of(b"-/.") else {
            return date(year, self.number(2, 2)?, self.number(2, 2)?);
        };
        let month = self.number(1, 2)?;
        self.one_of(&[separator])?;
        date(year, month, self.number(1, 2)?)
    }

    /// `31.01.2024`, `31/01/2024`, `1/31/2024`
    fn year_last(&mut self) -> Option<Moment> {
        let (first, separator, second) =
            (self.number(1, 2)?, self.one_of(b"-/.")?, self.number(1, 2)?);
        self.one_of(&[separator])?;
        let year = self.number(4, 4)?;
        let (day_first, month_first) = (date(year, second, first), date(year, first, second));
        if separator == b'.' {
            return day_first.map(Moment::on);
        }
        let ambiguous = day_first.zip(month_first).is_some_and(|(one, other)| one != other);
        Some(Moment { ambiguous, ..Moment::on(day_first.or(month_first)?) })
    }

    /// `31 Jan 2024`, `31-Jan-2024`, `January 31, 2024`
    fn named_month(&mut self) -> Option<Date> {
        const GAP: &[u8] = b" -.,/";
        let leading_day = self.attempt(|cursor| cursor.number(1, 2));
        self.skip(GAP);
        let letters = self.0.iter().take(10).take_while(|byte| byte.is_ascii_alphabetic()).count();
        let name = self.0.split_off(..letters).filter(|name| name.len() >= 3)?;
        let begins = |month: &&str| {
            month.as_bytes().get(..letters).is_some_and(|it| it.eq_ignore_ascii_case(name))
        };
        let month = MONTHS.iter().position(begins)? as i32 + 1;
        self.skip(GAP);
        let day = leading_day.or_else(|| self.number(1, 2))?;
        // Without a gap, `May 12024` would pass for a date.
        if !self.skip(GAP) && leading_day.is_none() {
            return None;
        }
        date(self.number(4, 4)?, month, day)
    }

    /// Reads whatever follows the date: nothing, or a time and perhaps a zone.
    fn finish(mut self, mut moment: Moment) -> Option<Moment> {
        if self.0.is_empty() {
            return Some(moment);
        }
        (self.one_of(b"Tt").is_some() || self.skip(b", ")).then_some(())?;
        moment.time = Some(self.time()?);
        self.skip(b" ");
        let _ = self.word("Z") || self.word("UTC") || self.word("GMT");
        if let Some(sign) = self.one_of(b"+-") {
            let hours = self.number(2, 2).filter(|&hours| hours < 24)?;
            let has_minutes = self.one_of(b":").is_some() || !self.0.is_empty();
            let minutes =
                if has_minutes { self.number(2, 2).filter(|&minutes| minutes < 60)? } else { 0 };
            moment.offset =
                Offset::from_seconds((hours * 60 + minutes) * if sign == b'-' { -60 } else { 60 })
                    .ok()?;
        }
        self.0.is_empty().then_some(moment)
    }

    /// `08:30`, `08:30:00.25`, `8:30 PM`
    fn time(&mut self) -> Option<Time> {
        let (mut hour, _, minute) = (self.number(1, 2)?, self.one_of(b":")?, self.number(2, 2)?);
        let (mut second, mut nanosecond) = (0, 0);
        if self.one_of(b":").is_some() {
            second = self.number(2, 2)?;
            if self.one_of(b".,").is_some() {
                let before = self.0.len();
                nanosecond = self.number(1, 9)?;
                nanosecond *= 10i32.pow(9 - (before - self.0.len()) as u32);
            }
        }
        let _ = self.skip(b" ") || self.word("\u{202f}");
        if let Some(noon) = self.word("AM").then_some(0).or_else(|| self.word("PM").then_some(12)) {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + noon)?;
        }
        Time::new(hour as i8, minute as i8, second as i8, nanosecond).ok()
    }

    /// Moves on only if `read` succeeds.
    fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    #[inline]
    fn number(&mut self, min_digits: usize, max_digits: usize) -> Option<i32> {
        let length =
            self.0.iter().take(max_digits).take_while(|byte| byte.is_ascii_digit()).count();
        let digits = self.0.split_off(..length).filter(|_| length >= min_digits)?;
        Some(digits.iter().fold(0, |number, digit| number * 10 + i32::from(digit - b'0')))
    }

    #[inline]
    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| bytes.contains(first))?;
        self.0 = rest;
        Some(first)
    }

    /// Skips any run of `bytes`, and says whether there was one.
    #[inline]
    fn skip(&mut self, bytes: &[u8]) -> bool {
        std::iter::from_fn(|| self.one_of(bytes)).count() > 0
    }

    #[inline]
    fn word(&mut self, word: &str) -> bool {
        self.attempt(|cursor| {
            cursor.0.split_off(..word.len()).filter(|it| it.eq_ignore_ascii_case(word.as_bytes()))
        })
        .is_some()
    }
}
