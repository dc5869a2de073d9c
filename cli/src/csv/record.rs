//! Splits lines into records and fields.
//!
//! The `csv` crate hides what import must know: which fields were quoted, which lines were blank,
//! and whether the quoting was broken. So a bare field is a plain search for its end, and
//! `csv_core` reads only the quoted ones.

use std::ops::{Range, RangeInclusive};

use csv_core::ReadFieldResult;

use super::error::{Result, refuse};
use super::lines::{Lines, TOO_LONG};
use super::options::{Options, Quote};

/// Four times the width of a spreadsheet, whose empty columns are often saved too.
const MAX_FIELDS: usize = 1 << 16;
pub(super) const QUOTE_NONE: &str = "if quotes are ordinary characters here, give --quote none";

#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub text: &'a str,
    pub quoted: bool,
}

impl Field<'_> {
    pub fn is_blank(self) -> bool {
        !self.quoted && self.text.trim().is_empty()
    }
}

#[derive(Clone, Default)]
pub(super) struct Record {
    /// The line on which the record began, counting from 1.
    pub line: u64,
    /// Whether a quoted field holds a line end.
    pub spans_lines: bool,
    /// The record as the file has it, with one byte of line end.
    pub raw: String,
    unquoted: String,
    /// Where each field is, and whether that is in `unquoted`, as opposed to `raw`.
    fields: Vec<(Range<usize>, bool)>,
}

impl Record {
    pub fn of_nulls(line: u64, fields: usize) -> Self {
        Self { line, fields: vec![(0..0, false); fields], ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.fields.len()
    }

    #[inline]
    pub fn field(&self, position: usize) -> Field<'_> {
        let (span, quoted) = self.fields[position].clone();
        Field { text: &(if quoted { &self.unquoted } else { &self.raw })[span], quoted }
    }

    pub fn fields(&self) -> impl DoubleEndedIterator<Item = Field<'_>> + ExactSizeIterator + Clone {
        (0..self.len()).map(|position| self.field(position))
    }

    pub fn is_blank(&self) -> bool {
        self.fields().all(Field::is_blank)
    }

    /// The number of fields, less the empty ones at the end.
    pub fn width(&self) -> usize {
        let last = self.fields().rposition(|field| !field.text.is_empty() && !field.is_blank());
        last.map_or(0, |last| last + 1)
    }

    /// Adds empty fields until there are `fields` in all.
    pub fn pad(&mut self, fields: usize) {
        self.fields.resize(fields, (0..0, false));
    }
}

pub(super) struct Records {
    pub lines: Lines,
    delimiter: u8,
    skipped: Vec<RangeInclusive<u64>>,
    trim: bool,
    quoted_fields: Option<csv_core::Reader>,
}

impl Records {
    /// Reads the records from `first_line` on, but for the lines that the options skip.
    pub fn new(lines: Lines, delimiter: u8, first_line: u64, options: &Options) -> Self {
        let quoted_fields = csv_core::ReaderBuilder::new().delimiter(delimiter).build();
        Self {
            lines,
            delimiter,
            skipped: options.skip_rows.iter().cloned().chain([1..=first_line - 1]).collect(),
            trim: !options.no_trim,
            quoted_fields: (options.quote == Quote::Double).then_some(quoted_fields),
        }
    }

    /// Reads the next record, blank or not. Returns false at the end of the file.
    pub fn read(&mut self, record: &mut Record) -> Result<bool> {
        record.unquoted.clear();
        record.fields.clear();
        // Quotes mean nothing in a line that is skipped.
        loop {
            record.raw.clear();
            record.line = self.lines.number + 1;
            if !self.lines.append_to(&mut record.raw, record.line)? {
                return Ok(false);
            } else if !self.skipped.iter().any(|lines| lines.contains(&record.line)) {
                break;
            }
        }
        let mut start = 0;
        while start < record.raw.len() {
            if record.len() == MAX_FIELDS {
                refuse!(record.line, "{TOO_LONG}");
            }
            let rest = &record.raw.as_bytes()[start..record.raw.len() - 1];
            let length = rest.iter().position(|&byte| byte == self.delimiter).unwrap_or(rest.len());
            let (end, kept) = (start + length, rest[..length].trim_ascii_start());
            let first = end - kept.len();
            // Within a bare field, as in `5" nail`, a quote is a character like any other.
            if let ([b'"', ..], Some(reader)) = (kept, &mut self.quoted_fields) {
                start = read_quoted(reader, &mut self.lines, record, first)?;
                continue;
            }
            let trimmed = first..first + kept.trim_ascii_end().len();
            record.fields.push((if self.trim { trimmed } else { start..end }, false));
            start = end + 1;
        }
        record.spans_lines = self.lines.number > record.line;
        Ok(true)
    }
}

/// Adds the field whose quote is at `start`, and returns where the next one starts.
fn read_quoted(
    reader: &mut csv_core::Reader,
    lines: &mut Lines,
    record: &mut Record,
    start: usize,
) -> Result<usize> {
    let (line, position) = (record.line, record.len() + 1);
    let broken = |cause: &str| {
        refuse!(
            line,
            "the quote that opens field {position} {cause}; a quote within quotes must be doubled; \
             {QUOTE_NONE} (and see --delimiter and --skip-rows)"
        )
    };
    let (mut end, from, mut piece) = (start, record.unquoted.len(), [0; 256]);
    reader.reset();
    loop {
        if end == record.raw.len() && !lines.append_to(&mut record.raw, line)? {
            return broken("never closes");
        }
        let input = &record.raw[end..record.raw.floor_char_boundary(end + piece.len())];
        let (result, read, written) = reader.read_field(input.as_bytes(), &mut piece);
        record.unquoted += str::from_utf8(&piece[..written]).expect("only ASCII was removed");
        end += read;
        if matches!(result, ReadFieldResult::Field { .. }) {
            break;
        }
    }
    // `csv_core` keeps whatever follows the closing quote, where only spaces may be.
    let (padded, text) = (&record.raw[start..end - 1], &record.unquoted[from..]);
    let quoted = padded.trim_end_matches([' ', '\t']);
    let quotes = text.bytes().filter(|&byte| byte == b'"').count();
    if !quoted.ends_with('"') || padded.len() != text.len() + quotes + 2 {
        return broken("is closed before the field ends");
    }
    record.fields.push((from..record.unquoted.len() - (padded.len() - quoted.len()), true));
    Ok(end)
}
