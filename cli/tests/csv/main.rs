//! Tests of reading CSV and of writing rows, through the interface that the commands use.

mod cells;
mod fuzz;
mod inference;
mod output;
mod random;
mod structure;

use std::io::{Cursor, Read};

use clap::Parser;
use forescan::{Schema, Value};
use forescan_cli::csv::{Options, Reader, Source};
use forescan_cli::output::{Format, RowWriter};

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Arguments {
    #[arg(long)]
    schema: Option<Schema>,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, PartialEq)]
struct Imported {
    schema: Schema,
    rows: Vec<Vec<Value>>,
    lines: Vec<u64>,
    warnings: String,
    lines_skipped: u64,
}

fn open(source: Source, arguments: &str) -> Result<Reader, String> {
    let Arguments { schema, options } = Arguments::try_parse_from(arguments.split_whitespace())
        .map_err(|error| error.to_string())?;
    match schema {
        Some(schema) => Reader::new(source, &options, schema),
        None => Reader::infer(source, &options, |_| {}),
    }
    .map_err(|error| error.to_string())
}

fn drain(mut reader: Reader) -> Result<Imported, String> {
    let (mut rows, mut lines) = (Vec::new(), Vec::new());
    while let Some(row) = reader.next_row().map_err(|error| error.to_string())? {
        rows.push(row.iter().map(|value| value.to_value()).collect());
        lines.push(row.line());
    }
    let (schema, warnings) = (reader.schema().clone(), reader.take_warnings().join("\n"));
    Ok(Imported { schema, rows, lines, warnings, lines_skipped: reader.lines_skipped() })
}

fn stream(file: impl AsRef<[u8]>) -> Source {
    Source::stream(Cursor::new(file.as_ref().to_vec()))
}

/// A pipe that gives one byte at a time, so that every character and line end is split.
struct Trickle(Cursor<Vec<u8>>);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.by_ref().take(1).read(buffer)
    }
}

#[track_caller]
fn import(file: impl AsRef<[u8]>, arguments: &str) -> Imported {
    open(stream(file), arguments).and_then(drain).unwrap()
}

/// The rows as `1|"text"|NULL`, with ` / ` between them.
#[track_caller]
fn rows(file: impl AsRef<[u8]>, arguments: &str) -> String {
    let cell = |value: &Value| {
        if let Value::Text(text) = value { format!("{text:?}") } else { value.to_string() }
    };
    let row = |row: &Vec<Value>| row.iter().map(cell).collect::<Vec<_>>().join("|");
    import(file, arguments).rows.iter().map(row).collect::<Vec<_>>().join(" / ")
}

#[track_caller]
fn assert_mentions(message: &str, pieces: &[&str]) {
    for piece in pieces {
        assert!(message.contains(piece), "{piece:?} is not in: {message}");
    }
}

#[track_caller]
fn assert_refused(file: impl AsRef<[u8]>, arguments: &str, pieces: &[&str]) {
    assert_mentions(&open(stream(file), arguments).and_then(drain).unwrap_err(), pieces);
}

fn print(format: Format, names: &[&str], rows: &[Vec<Value>]) -> String {
    let mut out = Vec::new();
    let mut writer = RowWriter::new(&mut out, format, names).unwrap();
    for row in rows {
        writer.write(&row.iter().map(Value::as_ref).collect::<Vec<_>>()).unwrap();
    }
    writer.finish().unwrap();
    String::from_utf8(out).unwrap()
}
