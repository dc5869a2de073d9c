//! Picks out the records that are rows: it reads the header, skips blank lines, and refuses totals
//! and ragged rows.
//!
//! A row of NULLs is as blank as the lines that spreadsheets leave behind, so it counts only if it
//! bears one of the marks of an export, which `output::csv` explains.

use std::mem;
use std::ops::Range;

use forescan::{Schema, Type};

use super::cell::{Kind, is_totals_label, kind_of};
use super::error::{Error, Result, excerpt, refuse};
use super::header::Header;
use super::layout::Layout;
use super::lines::Lines;
use super::options::Options;
use super::record::{Field, QUOTE_NONE, Record, Records};

/// What a field holds.
pub(super) enum Content {
    Null,
    /// `""` or a quoted NULL marker: text in a column of text, and NULL in any other.
    NullUnlessText,
    Value,
}

pub(super) struct Rows {
    pub records: Records,
    pub layout: Layout,
    pub header: Header,
    /// The current row, which has a field for each of the header's names.
    pub record: Record,
    pub lines_skipped: u64,
    pub options: Options,
    pub warnings: Vec<String>,
    /// The causes that have been warned of, each of which is reported only once.
    warned: Vec<&'static str>,
    /// The row after the current one, if `is_ahead`.
    ahead: Record,
    is_ahead: bool,
    /// In a file of one column, the blank lines before `ahead`.
    null_lines: Range<u64>,
    is_first: bool,
    /// The line and the number of fields of the first full row, which all the others must match.
    model: Option<(u64, usize)>,
    only_lf: bool,
}

impl Rows {
    pub fn new(
        lines: Lines,
        layout: Layout,
        options: &Options,
        schema: Option<&Schema>,
    ) -> Result<Self> {
        let mut records = Records::new(lines, layout.delimiter, layout.first_line, options);
        let (mut first, mut lines_skipped) = (Record::default(), 0);
        loop {
            if !records.read(&mut first)? {
                let after = if options.skip_rows.is_empty() { "" } else { " after --skip-rows" };
                return Err(Error(format!("the file is empty{after}")));
            } else if !first.is_blank() {
                break;
            }
            lines_skipped += 1;
        }
        let line = first.line;
        let title = format!("took line {line} for the header, below a title; see --skip-rows");
        Ok(Self {
            only_lf: !records.lines.after_cr,
            records,
            layout,
            header: Header::new(&first, options.no_header, schema),
            record: Record::default(),
            lines_skipped,
            options: options.clone(),
            warnings: Vec::from_iter(layout.below_title.then_some(title)),
            warned: Vec::new(),
            ahead: first,
            is_ahead: options.no_header,
            null_lines: 0..0,
            is_first: true,
            model: None,
        })
    }

    /// The same rows from the top, unless they come from a stream.
    pub fn again(&self) -> Option<Self> {
        let lines = Lines::new(self.records.lines.source()?, &self.options);
        let rows = Self::new(lines, self.layout, &self.options, None).ok()?;
        Some(Self { header: self.header.clone(), ..rows })
    }

    /// Moves `record` to the next row. Returns false at the end of the file.
    pub fn advance(&mut self) -> Result<bool> {
        if !self.look_ahead()? {
            return Ok(false);
        }
        if let Some(line) = self.null_lines.next() {
            self.record = Record::of_nulls(line, 1);
            return Ok(true);
        }
        mem::swap(&mut self.record, &mut self.ahead);
        self.is_ahead = false;
        if !mem::take(&mut self.is_first) && self.looks_like_totals() && !self.look_ahead()? {
            let line = self.record.line;
            refuse!(
                line,
                "the last row looks like totals; skip it with --skip-rows {line}-, or import it \
                 with --keep-all-rows"
            );
        }
        if self.options.pad_rows && self.record.len() < self.header.fields {
            self.record.pad(self.header.fields);
        } else {
            self.check_fields()?;
        }
        if self.record.spans_lines && self.swallows_rows() {
            self.warn("a quoted field holds lines that look like rows", QUOTE_NONE);
        }
        if !self.record.raw.is_ascii() && self.record.raw.contains('\u{fffd}') {
            self.warn("U+FFFD stands for a character that was lost", "the file may be damaged");
        }
        Ok(true)
    }

    pub fn warn(&mut self, cause: &'static str, remedy: &str) {
        if !self.warned.contains(&cause) {
            self.warned.push(cause);
            self.warnings.push(format!("line {}: {cause}; {remedy}", self.record.line));
        }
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

    /// The text of a field of the current row, or none if it is NULL in a column of type `ty`.
    #[inline]
    pub fn text(&self, position: usize, ty: Type) -> Option<&str> {
        let field = self.record.field(position);
        match (self.content(&self.record, field), ty) {
            (Content::Value | Content::NullUnlessText, Type::Text) => Some(field.text),
            // Trimming Unicode is slow, and seldom has anything to do.
            (Content::Value, _)
                if matches!(
                    field.text.as_bytes(),
                    [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~']
                ) =>
            {
                Some(field.text)
            }
            (Content::Value, _) => Some(field.text.trim()).filter(|text| !text.is_empty()),
            _ => None,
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
            // An export signs its header or begins the row with a tab. Older ones end it in CRLF.
            let has_tab = self.layout.delimiter == b',' && record.raw.starts_with('\t');
            let is_marked = self.header.is_signed || has_tab || self.records.lines.after_cr;
            if !record.is_blank() {
                self.only_lf &= !self.records.lines.after_cr;
                self.is_ahead = true;
            } else if record.len() == width && self.only_lf && is_marked {
                (self.ahead, self.is_ahead) = (Record::of_nulls(record.line, width), true);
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

    /// Whether each line of the current row would be a whole row, if quotes meant nothing.
    fn swallows_rows(&self) -> bool {
        let (record, delimiter) = (&self.record, char::from(self.layout.delimiter));
        // Prose and numbers have commas too. So with commas, no other field may be quoted, and the
        // lines must begin alike and be more than one number or an opening quote.
        let first = |line: &str| {
            let text = line.split(',').next().unwrap_or_default().trim_matches('"');
            let is_value = line.ends_with(",\"") || kind_of(line.trim_matches('"')) == Kind::Number;
            (!text.is_empty() && !is_value).then(|| kind_of(text))
        };
        let is_row = |line: &str| {
            line.split(delimiter).count() == record.len()
                && (delimiter != ',' || first(line).is_some() && first(line) == first(&record.raw))
        };
        let is_stray = delimiter != ',' || record.fields().filter(|it| it.quoted).count() == 1;
        let mut lines = record.raw.split(['\r', '\n']).filter(|line| !line.is_empty());
        record.len() > 1 && is_stray && lines.all(is_row)
    }

    /// A separator may end every row, but not just some: there it is a sign that the fields have
    /// shifted.
    fn check_fields(&mut self) -> Result<()> {
        let (record, width) = (&self.record, self.header.names.len());
        let (model_line, model_fields) = *self.model.get_or_insert((record.line, record.len()));
        let padded =
            || (width..=self.header.fields + 1).contains(&record.len()) && record.width() <= width;
        if record.len() == model_fields && (record.len() == width || padded()) {
            return Ok(());
        }
        let (line, fields, expected) = match record.len() {
            fields if fields == self.header.fields && record.width() <= width => {
                (model_line, model_fields, fields)
            }
            fields if fields == width => (record.line, fields, model_fields),
            fields => (record.line, fields, width),
        };
        let plural = if expected == 1 { "" } else { "s" };
        let mut message = format!("expected {expected} field{plural}, found {fields}");
        let is_long = line == record.line && fields > width;
        if is_long {
            message += &format!("; field {} is {}", width + 1, excerpt(record.field(width).text));
        }
        if record.spans_lines {
            message += &format!("; {QUOTE_NONE}");
        }
        let is_text = record.fields().all(|field| kind_of(field.text) == Kind::Text);
        if is_long && is_text && line < self.header.line + 20 {
            message += &format!("; if this line is the header, give --skip-rows {}", line - 1);
        }
        let remedy = if fields < expected {
            "to read missing last fields as NULL, give --pad-rows"
        } else if line == model_line && is_long && self.has_row_names() {
            let above = self.header.line;
            refuse!(
                line,
                "{message}; every row has one field more than the header, as when R writes row \
                 names; add a name at the start of the header, or go by position with --no-header \
                 --skip-rows {above}"
            );
        } else {
            "quote text that holds the delimiter, or check --delimiter"
        };
        refuse!(line, "{message}; {remedy}; if it is not a row, give --skip-rows {line}-{line}")
    }

    /// Reads on, to see whether the next thousand rows too have one field more than the header.
    fn has_row_names(&mut self) -> bool {
        let fields = self.header.fields + 1;
        // Under one bare name, a comma in each row is likelier to be part of the value.
        let mut alike = self.record.len() == fields && (fields > 2 || self.header.quotes_by_habit);
        for _ in 0..1000 {
            if alike && self.look_ahead().unwrap_or(false) {
                (alike, self.is_ahead) = (self.ahead.len() == fields, false);
            }
        }
        alike && !self.options.no_header
    }
}
