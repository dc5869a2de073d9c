//! Prints rows as a table, as CSV or as JSON lines, in memory that does not grow with their number.

mod csv;
mod jsonl;
mod table;

use std::io::{self, BufWriter, Write};

use forescan::ValueRef;

use self::csv::Csv;
use self::jsonl::JsonLines;
use self::table::Table;

/// How rows are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns, for people
    #[value(help = None)]
    Table,
    /// With a header; imports back to the same rows
    #[value(help = None)]
    Csv,
    /// One JSON object a row
    #[value(help = None)]
    Jsonl,
    /// CSV in which no text can pass for a formula, for `--spreadsheet-safe`
    #[value(skip)]
    SpreadsheetSafeCsv,
}

/// What CSV needs to know about NULL.
#[derive(Clone, Debug, Default)]
pub struct Nulls {
    /// What is written for it.
    pub marker: String,
    /// Whether some column never holds it, so that no row is NULL throughout.
    pub never_fill_a_row: bool,
}

/// Writes rows in one format. It buffers, so it must be [finished](Self::finish).
pub struct RowWriter<W: Write> {
    out: BufWriter<W>,
    style: Style,
}

/// Makes lines for a [`RowWriter`], on another thread.
#[derive(Clone)]
pub struct LineMaker(Style);

#[derive(Clone)]
enum Style {
    Table(Table),
    Csv(Csv),
    JsonLines(JsonLines),
}

impl<W: Write> RowWriter<W> {
    /// Begins output with these column names.
    pub fn new(out: W, format: Format, names: &[impl AsRef<str>]) -> io::Result<Self> {
        Self::with_nulls(out, format, names, Nulls::default())
    }

    /// Begins output with these column names, and this way to write NULL.
    pub fn with_nulls(
        out: W,
        format: Format,
        names: &[impl AsRef<str>],
        nulls: Nulls,
    ) -> io::Result<Self> {
        let out = BufWriter::with_capacity(64 << 10, out);
        let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
        let style = match format {
            Format::Table => Style::Table(Table::new(&names)),
            Format::Jsonl => Style::JsonLines(JsonLines::new(&names)?),
            Format::Csv => Style::Csv(Csv::new(&names, nulls, false)),
            Format::SpreadsheetSafeCsv => Style::Csv(Csv::new(&names, nulls, true)),
        };
        Ok(Self { out, style })
    }

    /// Writes a row, which has one value for each name.
    pub fn write(&mut self, row: &[ValueRef<'_>]) -> io::Result<()> {
        match &mut self.style {
            Style::Table(table) => table.write(&mut self.out, row),
            Style::Csv(csv) => csv.write(&mut self.out, row),
            Style::JsonLines(lines) => lines.write(&mut self.out, row),
        }
    }

    /// Gives `None` for as long as the first rows are held back to decide the layout.
    pub fn line_maker(&self) -> Option<LineMaker> {
        let is_holding = match &self.style {
            Style::Table(table) => table.is_holding(),
            Style::Csv(csv) => csv.is_holding(),
            Style::JsonLines(_) => false,
        };
        (!is_holding).then(|| LineMaker(self.style.clone()))
    }

    /// Writes a row that this writer's [`LineMaker`] has made into a line.
    pub fn write_line(&mut self, line: &[u8]) -> io::Result<()> {
        match &mut self.style {
            Style::Csv(csv) => csv.write_line(&mut self.out, line),
            Style::Table(_) | Style::JsonLines(_) => self.out.write_all(line),
        }
    }

    /// Writes whatever was held back, and flushes.
    pub fn finish(mut self) -> io::Result<()> {
        match &mut self.style {
            Style::Table(table) => table.release(&mut self.out)?,
            Style::Csv(csv) => csv.finish(&mut self.out)?,
            Style::JsonLines(_) => {}
        }
        self.out.flush()
    }
}

impl LineMaker {
    /// Adds a row's line to `lines`.
    pub fn make(&mut self, row: &[ValueRef<'_>], lines: &mut Vec<u8>) -> io::Result<()> {
        match &mut self.0 {
            Style::Table(table) => table.write(lines, row),
            Style::Csv(csv) => csv.make_line(lines, row),
            Style::JsonLines(json) => json.write(lines, row),
        }
    }
}

/// Writes what `Display` would, but integers faster.
#[inline]
fn write_plain(out: &mut impl Write, value: ValueRef<'_>) -> io::Result<()> {
    match value {
        ValueRef::I32(integer) => out.write_all(itoa::Buffer::new().format(integer).as_bytes()),
        ValueRef::I64(integer) => out.write_all(itoa::Buffer::new().format(integer).as_bytes()),
        ValueRef::U64(integer) => out.write_all(itoa::Buffer::new().format(integer).as_bytes()),
        _ => write!(out, "{value}"),
    }
}
