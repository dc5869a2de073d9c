//! Puts the stages together, and lends out one row of values at a time.

use std::mem;
use std::ops::Deref;

use forescan::{Schema, Type, ValueRef};

use super::convert::Converter;
use super::decode::Text;
use super::error::{Error, Result};
use super::infer::infer;
use super::layout::{self, Layout};
use super::number::{Marks, Readings, readings};
use super::options::Options;
use super::record::ROW_BYTES;
use super::rows::{Content, Rows};
use super::source::Source;

/// Reads the rows of a CSV file as values of a schema.
pub struct Reader {
    rows: Rows,
    schema: Schema,
    /// For each column, the position of its field, or none if it takes its default.
    sources: Vec<Option<usize>>,
    converter: Converter,
    warnings: Vec<String>,
    warned_of_empty_text: bool,
    size: Option<u64>,
    /// Room for the current row's `bytes` values, if the schema has any.
    decoded: Option<Vec<u8>>,
    /// Always empty: only its memory is kept, from one row to the next.
    spare: Vec<ValueRef<'static>>,
}

impl Reader {
    /// Reads the header and matches it with `schema`. The source is read once.
    pub fn new(source: Source, options: &Options, schema: Schema) -> Result<Self> {
        let size = source.size();
        let mut text = Text::new(source, options.encoding);
        let layout = layout::detect(&mut text, options, Some(&schema))?;
        let sample = Rows::new(text.sample(), layout, options, Some(&schema));
        let rows = Rows::new(text, layout, options, Some(&schema))?;
        let marks = Marks::new(options.decimal_mark(), layout.delimiter);
        let mut reader = Self::start(rows, layout, options, schema, marks, size)?;
        if let Ok(sample) = sample {
            reader.learn_marks(sample);
        }
        Ok(reader)
    }

    /// Reads the whole source to infer its [`schema`](Self::schema), and starts again from the top.
    ///
    /// A stream is first copied to a temporary file. `progress` is told how many bytes have been
    /// looked at.
    pub fn infer(source: Source, options: &Options, progress: impl FnMut(u64)) -> Result<Self> {
        let ((layout, inference), source) = source.preview(|source| {
            let mut text = Text::new(source, options.encoding);
            let layout = layout::detect(&mut text, options, None)?;
            Ok((
                layout,
                infer(
                    Rows::new(text, layout, options, None)?,
                    layout.delimiter,
                    options,
                    progress,
                )?,
            ))
        })?;
        let size = source.size();
        let rows = Rows::new(Text::new(source, options.encoding), layout, options, None)?;
        let mut reader =
            Self::start(rows, layout, options, inference.schema, inference.marks, size)?;
        reader.warnings.extend(inference.warnings);
        Ok(reader)
    }

    fn start(
        mut rows: Rows,
        layout: Layout,
        options: &Options,
        schema: Schema,
        marks: Marks,
        size: Option<u64>,
    ) -> Result<Self> {
        let mut warnings = Vec::new();
        if layout.below_title {
            let line = rows.header.line;
            warnings.push(format!(
                "took line {line} for the header, and skipped the title above it; see --skip-rows"
            ));
        }
        let sources = rows.header.match_columns(&schema, &mut warnings)?;
        let decoded =
            schema.columns().iter().any(|column| column.ty() == Type::Bytes).then(Vec::new);
        if decoded.is_some() {
            // Each byte takes two digits.
            rows.records.limit_bytes = 2 * ROW_BYTES;
        }
        let converter = Converter::new(marks, options.date_format.clone());
        Ok(Self {
            rows,
            schema,
            sources,
            converter,
            warnings,
            warned_of_empty_text: false,
            size,
            decoded,
            spare: Vec::new(),
        })
    }

    /// Lets the numbers near the top of the file settle a `1,234` that comes before them.
    fn learn_marks(&mut self, mut sample: Rows) {
        let is_number =
            |ty| matches!(ty, Type::I32 | Type::I64 | Type::U64 | Type::F64 | Type::Decimal(_));
        let columns = self.schema.columns().iter().zip(&self.sources);
        let positions: Vec<_> = columns
            .filter_map(|(column, source)| source.filter(|_| is_number(column.ty())))
            .collect();
        while sample.advance().unwrap_or(false) {
            for field in positions.iter().map(|&position| sample.record.field(position)) {
                if let Content::Value = sample.content(&sample.record, field)
                    && let Some(Readings::One(_, Some(mark))) = readings(field.text, None)
                {
                    self.converter.marks.show(mark);
                }
            }
        }
    }

    /// The schema that was given or inferred.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// What the user should know about how the file is read. Ask before the first row, and after
    /// the last.
    pub fn take_warnings(&mut self) -> Vec<String> {
        mem::take(&mut self.warnings)
    }

    /// How many blank lines have been skipped so far.
    pub fn lines_skipped(&self) -> u64 {
        self.rows.lines_skipped
    }

    /// The size of the source in bytes, unless it is a stream that is read only once.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// How many bytes of the source have been read so far.
    pub fn bytes_read(&self) -> u64 {
        self.rows.records.text.bytes_read()
    }

    /// The next row, or none at the end of the file. After an error, do not read on.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        if !self.rows.advance()? {
            return Ok(None);
        }
        let (record, line) = (&self.rows.record, self.rows.record.line);
        let mut room = self.decoded.as_mut().map_or(Default::default(), |decoded| {
            decoded.resize(record.text_bytes() / 2, 0);
            &mut decoded[..]
        });
        let mut values: Vec<ValueRef<'_>> = mem::take(&mut self.spare);
        for (column, source) in self.schema.columns().iter().zip(&self.sources) {
            let Some(field) = source.map(|position| record.field(position)) else {
                values.push(column.default().into());
                continue;
            };
            let value = match self.rows.content(record, field) {
                Content::NullUnlessText if column.ty() == Type::Text => {
                    if !self.warned_of_empty_text && self.rows.quotes_everything(record) {
                        self.warned_of_empty_text = true;
                        let cause = format!(
                            "every field of line {line} is quoted, and \"\" is read as text"
                        );
                        self.warnings
                            .push(format!("{cause}; if it means no value, give --null ''"));
                    }
                    Ok(ValueRef::Text(field.text))
                }
                Content::Value
                    if column.ty() == Type::Text || !field.text.trim_start().is_empty() =>
                {
                    self.converter.convert(field.text, column.ty(), line, &mut room)
                }
                _ if column.is_nullable() => Ok(ValueRef::Null),
                _ => Err(format!(
                    "the field has no value, and the column does not allow NULL; a new table can, \
                     with {}? in --schema; if the line is not a row, give --skip-rows \
                     {line}-{line}",
                    column.ty()
                )),
            };
            values.push(
                value.map_err(|message| Error::new(message).at(line).in_column(column.name()))?,
            );
        }
        Ok(Some(Row { values, line, spare: &mut self.spare }))
    }
}

/// The values of one row, in the order of the schema and of its types. It dereferences to a slice.
pub struct Row<'a> {
    values: Vec<ValueRef<'a>>,
    line: u64,
    spare: &'a mut Vec<ValueRef<'static>>,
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

impl Drop for Row<'_> {
    fn drop(&mut self) {
        // Collecting an empty vector changes its lifetime and keeps its memory.
        self.values.clear();
        *self.spare = mem::take(&mut self.values).into_iter().map(|_| ValueRef::Null).collect();
    }
}
