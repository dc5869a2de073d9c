//! `forescan scan`.

mod sum;

use std::io::{self, IsTerminal};
use std::num::NonZeroU64;

use anyhow::Result;
use forescan::{Column, Database, Stats, Table, ValueRef};

use super::TablePath;
use crate::console;
use crate::explain::Explain;
use crate::output::{Format, RowWriter};
use crate::selection::{IndexRanges, Selection};
use crate::settings::Settings;
use crate::syntax::{self, Names};

/// Print rows, in the order of an index or of the table
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  forescan scan shop orders --limit 10
  forescan scan shop orders --index by_customer --eq 42 --from 2024-01-01 --format jsonl
  forescan scan shop orders --index by_id --in ids.txt --columns id,total
  forescan scan shop orders --index by_customer --to 100 --sum total --cold --explain")]
pub struct Scan {
    #[command(flatten)]
    path: TablePath,

    /// From the last row to the first
    #[arg(long)]
    reverse: bool,

    /// Stop after this many rows
    #[arg(long, value_name = "N")]
    limit: Option<u64>,

    /// Only these columns, as in a,b; the table is not read if the index has them
    #[arg(long, value_parser = syntax::names)]
    columns: Option<Names>,

    /// Print the number of rows and the sum of this column, in place of the rows
    #[arg(long, value_name = "COLUMN", conflicts_with = "columns")]
    sum: Option<String>,

    /// How to print rows [default: table on a terminal, csv elsewhere]
    #[arg(long)]
    format: Option<Format>,

    /// Write CSV in which text that begins with = + - or @ cannot run as a formula
    #[arg(long)]
    spreadsheet_safe: bool,

    /// Print each run's statistics on standard error
    #[arg(long, value_name = "STYLE", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "text")]
    explain: Option<Explain>,

    /// Before each run, drop the table and the index from all caches, or only from the pool
    #[arg(long, value_name = "CACHES", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "all")]
    cold: Option<Cold>,

    /// Run the scan this many times, and print its rows once
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU64,

    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Cold {
    All,
    Pool,
}

impl Scan {
    pub fn run(self, settings: &Settings) -> Result<()> {
        let format = self.format();
        match settings.read(&self.path.db, |db| self.run_each(db, format, settings)) {
            // Only writing rows fails with a bare `io::Error`.
            Err(error) if error.chain().count() == 1 => {
                console::finish_output(Err(error.downcast()?))
            }
            outcome => outcome,
        }
    }

    fn format(&self) -> Format {
        match self.format {
            None | Some(Format::Csv) if self.spreadsheet_safe => Format::SpreadsheetSafeCsv,
            Some(_) if self.spreadsheet_safe => {
                let message = "--spreadsheet-safe writes CSV, so --format must be csv\n";
                clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, message).exit()
            }
            Some(format) => format,
            None if io::stdout().is_terminal() => Format::Table,
            None => Format::Csv,
        }
    }

    fn run_each(&self, db: &Database, format: Format, settings: &Settings) -> Result<()> {
        let table = db.open_table(&self.path.table)?;
        let ranges = self.selection.resolve(&table)?;
        for run in 0..self.repeat.get() {
            self.cool(&table, ranges.as_ref())?;
            let scan = self.describe(db, &table, ranges.as_ref());
            let stats = match (&self.sum, run) {
                (Some(_), 0) => print_sum(scan, format)?,
                (Some(_), _) => sum::of(scan)?.1,
                (None, 0) => print_rows(scan, format)?,
                (None, _) => scan.for_each(|_| Ok(()))?,
            };
            self.explain.inspect(|style| style.print(&stats, run, settings));
        }
        Ok(())
    }

    fn cool(&self, table: &Table, ranges: Option<&IndexRanges>) -> forescan::Result<()> {
        let mut all = ranges.map(|ranges| ranges.index.pages()).into_iter().chain([table.pages()]);
        match self.cold {
            None => Ok(()),
            Some(Cold::Pool) => all.try_for_each(|pages| pages.evict()),
            Some(Cold::All) => all.try_for_each(|pages| pages.evict_everywhere()),
        }
    }

    fn describe(
        &self,
        db: &Database,
        table: &Table,
        ranges: Option<&IndexRanges>,
    ) -> forescan::Scan {
        let mut scan = match ranges {
            Some(ranges) => ranges.narrow(db.snapshot().scan(&ranges.index)),
            None => db.snapshot().scan(table),
        };
        if self.reverse {
            scan = scan.reverse();
        }
        if let Some(rows) = self.limit {
            scan = scan.limit(rows);
        }
        match (&self.sum, &self.columns) {
            (Some(column), _) => scan.select([column]),
            (None, Some(Names(columns))) => scan.select(columns),
            (None, None) => scan,
        }
    }
}

fn print_sum(scan: forescan::Scan, format: Format) -> Result<Stats> {
    let (sum, stats) = sum::of(scan)?;
    let mut writer = RowWriter::new(io::stdout(), format, &["rows", "sum"])?;
    writer.write(&[stats.rows.into(), sum])?;
    writer.finish()?;
    Ok(stats)
}

fn print_rows(scan: forescan::Scan, format: Format) -> Result<Stats> {
    let names: Vec<String> = scan.columns().iter().map(Column::name).map(Into::into).collect();
    let begin = || RowWriter::new(io::stdout().lock(), format, &names);
    // A scan that is refused must not print even a header.
    let mut writer = None;
    let mut spare: Vec<ValueRef<'static>> = Vec::new();
    let stats = scan.try_for_each(|row| -> Result<()> {
        let writer = match &mut writer {
            Some(writer) => writer,
            None => writer.insert(begin()?),
        };
        let mut values: Vec<ValueRef<'_>> = std::mem::take(&mut spare);
        values.extend(row.values());
        writer.write(&values)?;
        // Collecting an empty vector changes its lifetime and keeps its memory.
        values.clear();
        spare = values.into_iter().map(|_| ValueRef::Null).collect();
        Ok(())
    })?;
    writer.map_or_else(begin, Ok)?.finish()?;
    Ok(stats)
}
