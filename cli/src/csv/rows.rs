//! Picks out the records that are rows: it reads the header, skips blank lines, and refuses totals
//! and ragged rows.
//!
//! A row of NULLs is as blank as the lines that spreadsheets leave behind. `scan` tells them apart
//! in a way that other CSV readers ignore: it ends such a row in CRLF, and every other line in LF.

use std::mem;
use std::ops::Range;

use forescan::Schema;

use super::decode::Text;
use super::error::{Error, Result, excerpt};
use super::guess::{Kind, is_totals_label, kind_of};
use super::header::Header;
use super::layout::Layout;
use super::options::Options;
use super::record::{Field, Record, Records};

/// What a field holds.
pub(super) enum Content {
    Null,
    /// `""` or a quoted NULL marker: text in a column of text, and NULL in any other.
    NullUnlessText,
    Value,
}

pub(super) struct Rows {
    pub records: Records,
    pub header: Header,
    /// The current row, which has a field for each of the header's names.
    pub record: Record,
    pub lines_skipped: u64,
    options: Options,
    /// The row after the current one, if `is_ahead`.
    ahead: Record,
    is_ahead: bool,
    /// In a file of one column, the blank lines before `ahead`.
    null_lines: Range<u64>,
    /// The line and the number of fields of the first row, which all the others must match.
    first_row: Option<(u64, usize)>,
    only_lf: bool,
}

impl Rows {
    pub fn new(
        text: Text,
        layout: Layout,
        options: &Options,
        schema: Option<&Schema>,
    ) -> Result<Self> {
        let mut records = Records::new(text, layout.delimiter, layout.first_line, options);
        let (mut first, mut lines_skipped) = (Record::default(), 0);
        loop {
            if !records.read(&mut first)? {
                let after = if options.skip_rows.is_empty() {
                    ""
                } else {
                    " after the lines of --skip-rows"
                };
                return Err(Error::new(format!("the file is empty{after}")));
            } else if !first.is_blank() {
                break;
            }
            lines_skipped += 1;
        }
        Ok(Self {
            records,
            header: if options.no_header {
                Header::absent(&first, schema)
            } else {
                Header::new(&first)
            },
            record: Record::default(),
            lines_skipped,
            options: options.clone(),
            only_lf: !first.ends_in_cr,
            ahead: first,
            is_ahead: options.no_header,
            null_lines: 0..0,
            first_row: None,
        })
    }

    /// Moves `record` to the next row. Returns false at the end of the file.
    pub fn advance(&mut self) -> Result<bool> {
        if !self.look_ahead()? {
            return Ok(false);
        }
        if let Some(line) = self.null_lines.next() {
            self.record.set_blank(line);
            return Ok(true);
        }
        mem::swap(&mut self.record, &mut self.ahead);
        self.is_ahead = false;
        if self.first_row.is_some() && self.looks_like_totals() && !self.look_ahead()? {
            let line = self.record.line;
            let remedy =
                format!("skip it with --skip-rows {line}-, or import it with --keep-all-rows");
            return Err(Error::new(format!("the last row looks like totals; {remedy}")).at(line));
        }
        self.check_fields()?;
        Ok(true)
    }

    /// Judges `field`, which is one of `record`'s.
    #[inline]
    pub fn content(&self, record: &Record, field: Field<'_>) -> Content {
        let is_marker = self.options.null.iter().any(|marker| marker == field.text);

        if !is_marker && !field.text.is_empty() {
            Content::Value
        } else if !field.quoted || (is_marker && self.quotes_everything(record)) {
            Content::Null
        } else {
            Content::NullUnlessText
        }
    }

    /// Whether the record's writer would have quoted a NULL too.
    pub fn quotes_everything(&self, record: &Record) -> bool {
        self.header.quotes_by_habit && record.fields().all(|field| field.quoted)
    }

    /// Makes `ahead` the next record that is a row, if there is one.
    fn look_ahead(&mut self) -> Result<bool> {
        let width = self.header.names.len();
        let (mut first_blank, mut blanks) = (None, 0);
        while !self.is_ahead && self.records.read(&mut self.ahead)? {
            let record = &self.ahead;
            if !record.is_blank() {
                self.only_lf &= !record.ends_in_cr;
                self.is_ahead = true;
            } else if record.len() == width && self.only_lf && record.ends_in_cr {
                self.is_ahead = true;
            } else {
                first_blank.get_or_insert(record.line);
                blanks += 1;
            }
        }
        match first_blank {
            Some(line) if self.is_ahead && width == 1 => self.null_lines = line..line + blanks,
            _ => self.lines_skipped += blanks,
        }
        Ok(self.is_ahead)
    }

    /// A label, and then nothing but numbers.
    fn looks_like_totals(&self) -> bool {
        let mut filled = self.record.fields().filter(|field| !field.text.is_empty()).peekable();
        let is_label = |field: Field| {
            is_totals_label(field.text) && (!field.quoted || self.header.quotes_by_habit)
        };
        !self.options.keep_all_rows
            && filled.next().is_some_and(is_label)
            && filled.peek().is_some()
            && filled.all(|field| field.text.contains(|c: char| c.is_ascii_digit()))
    }

    /// A separator may end every row, but not just some: there it is a sign that the fields have
    /// shifted.
    fn check_fields(&mut self) -> Result<()> {
        let (record, width) = (&self.record, self.header.names.len());
        let (first_line, first_fields) = *self.first_row.get_or_insert((record.line, record.len()));
        let padded =
            || (width..=self.header.fields + 1).contains(&record.len()) && record.width() <= width;
        if record.len() == first_fields && (record.len() == width || padded()) {
            return Ok(());
        }
        let (line, fields, expected) = match record.len() {
            fields if fields == self.header.fields && record.width() <= width => {
                (first_line, first_fields, fields)
            }
            fields if fields == width => (record.line, fields, first_fields),
            fields => (record.line, fields, width),
        };
        let mut message = format!(
            "expected {expected} field{}, found {fields}",
            if expected == 1 { "" } else { "s" }
        );
        if line == record.line && fields > width {
            message += &format!("; field {} is {}", width + 1, excerpt(record.field(width).text));
        }
        message += if fields > expected {
            "; quote text that holds the delimiter, or check --delimiter"
        } else {
            ""
        };
        let is_near_top = line == record.line && line < self.header.line + 20;
        message += &if is_near_top
            && fields > width
            && record.fields().all(|field| kind_of(field.text) == Kind::Text)
        {
            format!(
                "; if this line is the header, give --skip-rows {}, and if it is not a row,",
                line - 1
            )
        } else {
            "; if the line is not a row, give".to_owned()
        };
        Err(Error::new(format!("{message} --skip-rows {line}-{line}")).at(line))
    }
}
