//! Dates and times as people write them. Their shape chooses a format, which `jiff` then reads.
//!
//! A date has a year of four digits. Points mean that the day comes first. With slashes or dashes
//! either may, so a date is read both ways, and its column chooses.

use forescan::{Date, Timestamp};
use jiff::civil::Time;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

#[derive(Clone, Copy)]
pub(super) struct Moment {
    /// The date with the day first, and with the month first. Most forms give the same twice.
    pub dates: [Option<Date>; 2],
    pub time: Option<Time>,
    pub offset: Offset,
}

impl Moment {
    /// A `format` takes the place of every form that does not begin with the year.
    pub fn read(text: &str, format: Option<&str>) -> Option<Self> {
        if let Some(moment) = format.and_then(|format| Self::read_as(text, format)) {
            return Some(moment);
        }
        // `jiff` would move a leap second, and the shortest date is `20240131`.
        if text.len() < 8 || text.as_bytes().get(16..19) == Some(b":60") {
            return None;
        }
        // ISO 8601 is much faster to read whole, but its terser forms are too like serial numbers.
        let is_iso =
            matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _, _, _, _, b':', ..]);
        if (is_iso || text.starts_with("-00"))
            && let Ok(pieces) = Pieces::parse(text)
            && pieces.time_zone_annotation().is_none()
        {
            let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
            return Some(Self { dates: [Some(pieces.date()); 2], time: pieces.time(), offset });
        }
        let date = match text.split_once(':') {
            Some((head, _)) => {
                head.trim_end_matches(is_digit).trim_end_matches([' ', ',', 'T', 't'])
            }
            None => text,
        };
        Self::finish(read_date(date, format.is_none())?, &text[date.len()..])
    }

    fn read_as(text: &str, format: &str) -> Option<Self> {
        let (parsed, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        // `%Y` would take 24 for a year of the first century.
        let dates = [Some(parsed.to_date().ok().filter(|date| date.year() >= 1000)?); 2];
        let offset = parsed.offset().unwrap_or(Offset::UTC);
        match (parsed.hour(), text.get(length..)?) {
            _ if parsed.iana_time_zone().is_some() && parsed.offset().is_none() => None,
            (Some(_), "") => Some(Self { dates, time: Some(parsed.to_time().ok()?), offset }),
            (Some(_), _) => None,
            (None, rest) => Self::finish(dates, rest)
                .map(|moment| if offset.is_zero() { moment } else { Self { offset, ..moment } }),
        }
    }

    /// Reads whatever follows the date: nothing, or a time and perhaps a zone.
    fn finish(dates: [Option<Date>; 2], rest: &str) -> Option<Self> {
        if rest.is_empty() {
            return Some(Self { dates, time: None, offset: Offset::UTC });
        }
        let time = rest.strip_prefix(['T', 't', ' ', ','])?.trim_start_matches([' ', ',']);
        let time = time.to_ascii_uppercase().replace(',', ".").replace('\u{202f}', " ");
        let (clock, offset) = time.split_at(time.find(['+', '-']).unwrap_or(time.len()));
        let zoneless = ["Z", "UTC", "GMT"].iter().find_map(|zone| clock.strip_suffix(zone));
        let clock = zoneless.unwrap_or(clock).trim_end_matches(' ');
        let format = match (clock.matches(':').count(), clock.ends_with('M')) {
            _ if clock.contains(":60") => return None,
            (1, false) => "%H:%M",
            (1, true) => "%I:%M %p",
            (_, false) => "%H:%M:%S%.f",
            (_, true) => "%I:%M:%S%.f %p",
        };
        let offset = match offset {
            "" => Offset::UTC,
            _ => ["%:::z", "%z"]
                .iter()
                .find_map(|form| strtime::parse(form, offset).ok())?
                .offset()?,
        };
        Some(Self { dates, time: Some(Time::strptime(format, clock).ok()?), offset })
    }

    /// The position in `dates` of the only order that gives a date, if just one does.
    pub fn shown_order(self) -> Option<usize> {
        self.dates.iter().position(Option::is_none).map(|impossible| 1 - impossible)
    }

    pub fn to_timestamp(self, date: Date) -> Option<Timestamp> {
        self.offset.to_timestamp(date.to_datetime(self.time.unwrap_or_default())).ok()
    }
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

/// Reads a date with the day first, and with the month first.
fn read_date(text: &str, year_may_be_last: bool) -> Option<[Option<Date>; 2]> {
    let leading = text.bytes().take_while(u8::is_ascii_digit).count();
    let trailing = text.bytes().rev().take_while(u8::is_ascii_digit).count();
    let read = |format| Date::strptime(format, text).ok();
    let dates = match (leading, text.as_bytes().get(leading), trailing) {
        (4, Some(b'-'), _) => [read("%Y-%m-%d"); 2],
        (4, Some(b'/'), _) => [read("%Y/%m/%d"); 2],
        (4, Some(b'.'), _) => [read("%Y.%m.%d"); 2],
        (8, None, _) => [read("%Y%m%d"); 2],
        _ if !year_may_be_last || trailing != 4 || text.contains('+') => return None,
        _ if text.contains(char::is_alphabetic) => [read_named_month(text, leading > 0); 2],
        (1 | 2, Some(b'.'), _) => [read("%d.%m.%Y"); 2],
        (1 | 2, Some(b'/'), _) => [read("%d/%m/%Y"), read("%m/%d/%Y")],
        (1 | 2, Some(b'-'), _) => [read("%d-%m-%Y"), read("%m-%d-%Y")],
        _ => return None,
    };
    (dates != [None; 2]).then_some(dates)
}

/// Reads `31 Jan 2024`, `31-Jan-2024` or `January 31, 2024`.
fn read_named_month(text: &str, day_first: bool) -> Option<Date> {
    let text = text.to_ascii_lowercase().replace(['-', '.', ',', '/'], " ");
    let name = text.trim_matches(|c: char| !c.is_alphabetic());
    let short_text = text.replacen(name, name.get(..3)?, 1);
    let date = Date::strptime(if day_first { "%d %b %Y" } else { "%b %d %Y" }, short_text).ok()?;
    // Any beginning of the month's name will do, such as `Sept`.
    let is_named = date.strftime("%B").to_string().to_ascii_lowercase().starts_with(name);
    // `%d` would take the first digits of the year in `May 2024`.
    (is_named && text.ends_with(&format!("{:04}", date.year()))).then_some(date)
}
