//! Splits text into records and fields, and keeps count of lines.
//!
//! A bare field is a plain search for its end. `csv_core` reads the quoted ones, and this layer
//! adds what it hides: which fields were quoted, which lines were blank, and whether the quoting
//! was broken.

use std::ops::{Range, RangeInclusive};

use csv_core::ReadFieldResult;

use super::decode::Text;
use super::error::{Error, Result};
use super::options::Options;

/// The engine's limit on a row.
pub(super) const ROW_BYTES: usize = 64 << 20;
/// Numbers and dates take more room as text than they do in a row.
const SPELLING_BYTES: usize = 64 << 10;
/// Four times the width of a spreadsheet, whose empty columns are often saved too.
const MAX_FIELDS: usize = 1 << 16;
const PADDING: [char; 2] = [' ', '\t'];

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
    /// Whether it ended in CR or CRLF, as opposed to LF.
    pub ends_in_cr: bool,
    text: String,
    fields: Vec<(Range<usize>, bool)>,
}

impl Record {
    pub fn len(&self) -> usize {
        self.fields.len()
    }

    pub fn text_bytes(&self) -> usize {
        self.text.len()
    }

    #[inline]
    pub fn field(&self, position: usize) -> Field<'_> {
        let (span, quoted) = &self.fields[position];
        Field { text: &self.text[span.clone()], quoted: *quoted }
    }

    pub fn fields(&self) -> impl DoubleEndedIterator<Item = Field<'_>> + ExactSizeIterator + Clone {
        (0..self.len()).map(|position| self.field(position))
    }

    pub fn is_blank(&self) -> bool {
        self.fields().all(Field::is_blank)
    }

    /// The number of fields, less the empty ones at the end.
    pub fn width(&self) -> usize {
        self.fields()
            .rposition(|field| !field.text.is_empty() && !field.is_blank())
            .map_or(0, |last| last + 1)
    }

    /// Becomes a record of one empty field.
    pub fn set_blank(&mut self, line: u64) {
        self.line = line;
        self.fields.clear();
        self.fields.push((0..0, false));
    }
}

pub(super) struct Records {
    pub text: Text,
    /// The most text that one record may hold.
    pub limit_bytes: usize,
    skipped: Vec<RangeInclusive<u64>>,
    delimiter: u8,
    trim: bool,
    quoted_fields: csv_core::Reader,
    unquoted: Box<[u8]>,
    line: u64,
    after_cr: bool,
}

impl Records {
    /// Reads the records from `first_line` on, but for the lines that the options skip.
    pub fn new(text: Text, delimiter: u8, first_line: u64, options: &Options) -> Self {
        Self {
            text,
            limit_bytes: ROW_BYTES,
            skipped: options.skip_rows.iter().cloned().chain([1..=first_line - 1]).collect(),
            delimiter,
            trim: !options.no_trim,
            quoted_fields: csv_core::ReaderBuilder::new().delimiter(delimiter).build(),
            unquoted: vec![0; 4096].into(),
            line: 1,
            after_cr: false,
        }
    }

    /// Reads the next record, blank or not. Returns false at the end of the file.
    pub fn read(&mut self, record: &mut Record) -> Result<bool> {
        record.text.clear();
        record.fields.clear();
        if !self.start_record().map_err(|error| error.at(self.line))? {
            return Ok(false);
        }
        record.line = self.line;
        loop {
            let end = self.read_field(record)?;
            if end != self.delimiter {
                self.end_line(end);
                record.ends_in_cr = self.after_cr;
                return Ok(true);
            }
            if record.len() == MAX_FIELDS {
                return Err(Error::new(format!("the row has more than {MAX_FIELDS} fields"))
                    .at(record.line));
            }
        }
    }

    /// Moves past the LF of a CRLF, and past skipped lines, in which quotes mean nothing.
    fn start_record(&mut self) -> Result<bool> {
        loop {
            let text = self.text.peek()?;
            if text.is_empty() {
                return Ok(false);
            } else if std::mem::take(&mut self.after_cr) && text.starts_with('\n') {
                self.text.take(1);
            } else if self.skipped.iter().any(|lines| lines.contains(&self.line)) {
                let (length, end) = find(text, |byte| matches!(byte, b'\r' | b'\n'));
                self.text.take(length + usize::from(end.is_some()));
                if let Some(end) = end {
                    self.end_line(end);
                }
            } else {
                return Ok(true);
            }
        }
    }

    fn end_line(&mut self, end: u8) {
        self.line += 1;
        self.after_cr = end == b'\r';
    }

    /// Adds a field to the record, and returns the byte that ended it.
    #[inline]
    fn read_field(&mut self, record: &mut Record) -> Result<u8> {
        let (start, delimiter) = (record.text.len(), self.delimiter);
        loop {
            let text = self.text.peek().map_err(|error| error.at(self.line))?;
            let (length, end) =
                find(text, |byte| byte == delimiter || matches!(byte, b'"' | b'\r' | b'\n'));
            record.text.push_str(&text[..length]);
            self.text.take(length);
            if record.text.len() > self.limit_bytes + SPELLING_BYTES {
                return Err(
                    Error::new("the row is longer than the limit of 64 MiB").at(record.line)
                );
            }
            match end {
                None => {}
                Some(b'"') if record.text[start..].trim_end_matches(PADDING).is_empty() => {
                    record.text.truncate(start);
                    return self.read_quoted(record);
                }
                // Within a bare field, as in `5" nail`, a quote is a character like any other.
                Some(b'"') => {
                    record.text.push('"');
                    self.text.take(1);
                }
                Some(end) => {
                    self.text.take(1);
                    let mut span = start..record.text.len();
                    if self.trim {
                        let kept = record.text.as_bytes()[start..].trim_ascii_start();
                        span.start = span.end - kept.len();
                        span.end = span.start + kept.trim_ascii_end().len();
                    }
                    record.fields.push((span, false));
                    return Ok(end);
                }
            }
        }
    }

    fn read_quoted(&mut self, record: &mut Record) -> Result<u8> {
        let (start, position) = (record.text.len(), record.len() + 1);
        let broken = |cause: &str| {
            let remedy =
                "a quote within quotes must be doubled (--skip-rows skips lines that are not rows)";
            Error::new(format!("the quote that opens field {position} {cause}; {remedy}"))
                .at(record.line)
        };
        let (mut raw_bytes, mut bytes_after_quote) = (0, 0);
        self.quoted_fields.reset();
        let end = loop {
            let text = self
                .text
                .peek()
                .map_err(|error| error.at(self.line + line_ends(&record.text[start..])))?;
            if text.is_empty() {
                return Err(broken("never closes"));
            }
            let text = &text[..text.floor_char_boundary(self.unquoted.len())];
            let (result, read, written) =
                self.quoted_fields.read_field(text.as_bytes(), &mut self.unquoted);
            record.text.push_str(
                str::from_utf8(&self.unquoted[..written]).expect("only ASCII was removed"),
            );
            let end =
                matches!(result, ReadFieldResult::Field { .. }).then(|| text.as_bytes()[read - 1]);
            let raw = &text[..read - usize::from(end.is_some())];
            raw_bytes += raw.len();
            bytes_after_quote =
                raw.rfind('"').map_or(bytes_after_quote + raw.len(), |quote| raw.len() - quote - 1);
            self.text.take(read);
            if record.text.len() > self.limit_bytes + SPELLING_BYTES {
                return Err(broken("does not close within the row limit of 64 MiB"));
            }
            if let Some(end) = end {
                break end;
            }
        };

        // `csv_core` keeps whatever follows the closing quote. A quote there upsets this count; the
        // rest shows below.
        let field = &record.text[start..];
        let well_quoted =
            raw_bytes == field.len() + 2 + field.bytes().filter(|&byte| byte == b'"').count();
        let (content, after) = field.split_at(field.len() - bytes_after_quote);
        if !well_quoted || !after.trim_end_matches(PADDING).is_empty() {
            return Err(broken("is closed before the field ends"));
        }
        self.line += line_ends(content);
        record.fields.push((start..start + content.len(), true));
        Ok(end)
    }
}

/// The length of the text before the first wanted byte, and that byte.
#[inline]
fn find(text: &str, wanted: impl Fn(u8) -> bool) -> (usize, Option<u8>) {
    let length = text.bytes().position(wanted).unwrap_or(text.len());
    (length, text.as_bytes().get(length).copied())
}

/// Counts each LF, CR and CRLF once.
pub(super) fn line_ends(text: &str) -> u64 {
    let ends = text.bytes().filter(|byte| matches!(byte, b'\r' | b'\n')).count();
    (if ends < 2 { ends } else { ends - text.matches("\r\n").count() }) as u64
}
