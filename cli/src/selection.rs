//! Which rows `scan` and `delete` work on: options as text, then values of an index's columns.

use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use anyhow::{Context, Result, anyhow};
use forescan::{Column, Index, Record, Scan, Table, Timestamp, Type, Value};
use jiff::fmt::temporal::Pieces;

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Selecting rows")]
pub struct Selection {
    /// Go through this index, in its order
    #[arg(long, value_name = "NAME")]
    index: Option<String>,

    /// Fix the next column of the index; may be repeated
    #[arg(long, value_name = "VALUE", requires = "index", allow_hyphen_values = true)]
    eq: Vec<String>,

    /// The lowest value of the column after those, included
    #[arg(long, value_name = "VALUE", requires = "index", allow_hyphen_values = true)]
    from: Option<String>,

    /// Its highest value, included
    #[arg(long, value_name = "VALUE", requires = "index", allow_hyphen_values = true)]
    to: Option<String>,

    /// Its values, one a line; - is standard input
    #[arg(long = "in", value_name = "FILE", requires = "index", conflicts_with_all = ["from", "to"])]
    among: Option<PathBuf>,
}

/// A selection that has been checked against an index.
pub struct IndexRanges {
    pub index: Index,
    prefixes: Vec<Record>,
    bounds: Option<(Bound<Value>, Bound<Value>)>,
}

impl Selection {
    /// None if no index was named, which selects the whole table.
    pub fn resolve(&self, table: &Table) -> Result<Option<IndexRanges>> {
        let Some(name) = &self.index else { return Ok(None) };
        let index = table.open_index(name)?;
        let column = |place: usize, option: &str| {
            index.key_columns().get(place).ok_or_else(|| {
                let key: Vec<_> = index.key_columns().iter().map(Column::name).collect();
                anyhow!(
                    "no column is left for {option}: the index {name:?} is on ({}), and each --eq \
                     takes one",
                    key.join(", ")
                )
            })
        };
        let value = |place, option: &str, text: &str| {
            parse(text, column(place, option)?).with_context(|| option.to_owned())
        };
        let fixed = self.eq.iter().enumerate().map(|(place, text)| value(place, "--eq", text));
        let fixed = fixed.collect::<Result<Record>>()?;
        let bound = |option, text: &Option<String>, outermost| -> Result<_> {
            let Some(text) = text else { return Ok(Bound::Unbounded) };
            let is_time = column(fixed.len(), option)?.ty() == Type::Timestamp;
            match value(fixed.len(), option, text) {
                Ok(value) => Ok(Bound::Included(value)),
                // `--to 9999-12-31` leaves out no time, and `--from 9999-12-31` leaves out all.
                Err(error) => match nearest_end(text).filter(|_| is_time) {
                    Some(end) if end == outermost => Ok(Bound::Included(end.into())),
                    Some(end) => Ok(Bound::Excluded(end.into())),
                    None => Err(error),
                },
            }
        };
        let bounds = (
            bound("--from", &self.from, Timestamp::MIN)?,
            bound("--to", &self.to, Timestamp::MAX)?,
        );
        let prefixes = match &self.among {
            None => vec![fixed],
            Some(path) => read_values(path, column(fixed.len(), "--in")?)
                .with_context(|| path.display().to_string())?
                .into_iter()
                .map(|value| fixed.iter().cloned().chain([value]).collect())
                .collect(),
        };
        let bounds = (self.from.is_some() || self.to.is_some()).then_some(bounds);
        Ok(Some(IndexRanges { index, prefixes, bounds }))
    }
}

/// The options as they were given, each after a space.
impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let among = self.among.as_ref().map(|path| path.display().to_string());
        let options = [
            ("index", self.index.as_slice()),
            ("eq", &self.eq),
            ("from", self.from.as_slice()),
            ("to", self.to.as_slice()),
            ("in", among.as_slice()),
        ];
        for (option, values) in options {
            values.iter().try_for_each(|value| write!(f, " --{option} {value}"))?;
        }
        Ok(())
    }
}

impl IndexRanges {
    /// Narrows a scan of the index to the selected rows.
    pub fn narrow(&self, scan: Scan) -> Scan {
        let scan = scan.prefixes(&self.prefixes);
        match &self.bounds {
            Some(bounds) => scan.range::<Value>(bounds.clone()),
            None => scan,
        }
    }
}

fn parse(text: &str, column: &Column) -> Result<Value> {
    let text = if column.ty() == Type::Text { text } else { text.trim() };
    Value::parse(text, column.ty()).with_context(|| format!("column {:?}", column.name()))
}

/// The first or the last timestamp, if `text` is a time that lies beyond it.
fn nearest_end(text: &str) -> Option<Timestamp> {
    let pieces =
        Pieces::parse(text.trim()).ok().filter(|it| it.time_zone_annotation().is_none())?;
    match pieces.date().year() {
        9999 => Some(Timestamp::MAX),
        -9999 => Some(Timestamp::MIN),
        _ => None,
    }
}

fn read_values(path: &Path, column: &Column) -> Result<Vec<Value>> {
    let text = if path == Path::new("-") {
        io::read_to_string(io::stdin())
    } else {
        std::fs::read_to_string(path)
    };
    let text = text.context("cannot read the file")?;
    let lines = text.trim_start_matches('\u{feff}').lines().zip(1u64..);
    lines
        .filter(|(line, _)| !line.trim().is_empty())
        .map(|(line, number)| parse(line, column).with_context(|| format!("line {number}")))
        .collect()
}
