//! Puts the stages together, and lends out one row of values at a time.

use std::ops::Deref;

use forescan::{Schema, ValueRef};

use super::convert::Converter;
use super::error::Result;
use super::infer::infer;
use super::layout;
use super::lines::Lines;
use super::number::Marks;
use super::options::Options;
use super::rows::Rows;
use super::source::Source;

/// Reads the rows of a CSV file as values of a schema.
pub struct Reader {
    rows: Rows,
    schema: Schema,
    converters: Vec<Converter>,
    marks: Marks,
}

impl Reader {
    /// Reads the header and matches it with `schema`. A stream is read once.
    pub fn new(source: Source, options: &Options, schema: Schema) -> Result<Self> {
        let mut lines = Lines::new(source, options);
        let layout = layout::detect(&mut lines, options, Some(&schema))?;
        let sample = Rows::new(lines.sample(), layout, options, Some(&schema));
        let rows = Rows::new(lines, layout, options, Some(&schema))?;
        let mut reader = Self::start(rows, schema, Marks::new(layout.delimiter))?;
        // The cells near the top may settle a `1,234` or a `03/04/2024` that comes before them.
        if let Ok(mut sample) = sample {
            while sample.advance().unwrap_or(false) {
                reader.converters.iter_mut().for_each(|it| it.learn(&sample, &mut reader.marks));
            }
        }
        Ok(reader)
    }

    /// Reads the whole source to infer its [`schema`](Self::schema), and starts again from the top.
    ///
    /// A stream is first copied to a temporary file. `progress` is told how many bytes have been
    /// looked at.
    pub fn infer(source: Source, options: &Options, progress: impl FnMut(u64)) -> Result<Self> {
        let file = source.into_file()?;
        let [mut first, second] =
            [file.clone(), file].map(|it| Lines::new(Source::file(it), options));
        let layout = layout::detect(&mut first, options, None)?;
        let survey = Rows::new(first, layout, options, None)?;
        let mut rows = Rows::new(second, layout, options, None)?;
        let (schema, marks) = infer(survey, &mut rows.warnings, progress)?;
        Self::start(rows, schema, marks)
    }

    fn start(mut rows: Rows, schema: Schema, marks: Marks) -> Result<Self> {
        let positions = rows.header.match_columns(&schema, &mut rows.warnings)?;
        let columns = schema.columns().iter().cloned().zip(positions);
        let converters = columns.map(|(column, at)| Converter::new(column, at)).collect();
        Ok(Self { rows, schema, converters, marks })
    }

    /// The schema that was given or inferred.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// What the user should know of how the file is read. Ask before the first row and at the end.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.rows.warnings)
    }

    /// How many blank lines have been skipped so far.
    pub fn lines_skipped(&self) -> u64 {
        self.rows.lines_skipped
    }

    /// The size of the source in bytes, unless it is a stream that is read only once.
    pub fn size(&self) -> Option<u64> {
        self.rows.records.lines.source()?.size()
    }

    /// How many bytes of the source have been read so far.
    pub fn bytes_read(&self) -> u64 {
        self.rows.records.lines.bytes_read()
    }

    /// The next row, or none at the end of the file. After an error, do not read on.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        if !self.rows.advance()? {
            return Ok(None);
        }
        if self.rows.quotes_everything(&self.rows.record)
            && self.converters.iter().any(|converter| converter.is_empty_text(&self.rows))
        {
            let cause = "every field is quoted, and \"\" is read as text";
            self.rows.warn(cause, "if it means no value, give --null ''");
        }
        let mut values = Vec::with_capacity(self.converters.len());
        for converter in &mut self.converters {
            values.push(converter.convert(&self.rows, &mut self.marks)?);
        }
        Ok(Some(Row { values, line: self.rows.record.line }))
    }
}

/// The values of one row, in the order of the schema and of its types. It dereferences to a slice.
pub struct Row<'a> {
    values: Vec<ValueRef<'a>>,
    line: u64,
}

impl Row<'_> {
    /// The line on which the row began, counting from 1.
    pub fn line(&self) -> u64 {
        self.line
    }
}

impl<'a> Deref for Row<'a> {
    type Target = [ValueRef<'a>];

    fn deref(&self) -> &Self::Target {
        &self.values
    }
}
