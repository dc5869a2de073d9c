//! The options that settle what a file leaves open.

use std::ops::RangeInclusive;

use encoding_rs::Encoding;
use forescan::Timestamp;
use jiff::fmt::strtime;

use super::number::Mark;

/// How to read a CSV file. The default suits any file that has only one reading.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "csv")]
#[command(about = None, long_about = None, next_help_heading = "Reading CSV")]
pub struct Options {
    /// Read this text as NULL, like an empty field; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub null: Vec<String>,

    /// The character between fields, or "tab" [default: whichever of , ; tab | the header has]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    pub delimiter: Option<u8>,

    /// How text is quoted; with none, a quote is a character like any other
    #[arg(long, value_name = "STYLE", default_value = "double")]
    pub quote: Quote,

    /// Read the fields that are missing at the end of a row as NULL
    #[arg(long)]
    pub pad_rows: bool,

    /// Keep the spaces around unquoted text
    #[arg(long)]
    pub no_trim: bool,

    /// Skip the first N lines, lines A-B, or lines A- to the end, as in 3,5-5,900-
    #[arg(long, value_name = "LINES", value_delimiter = ',', value_parser = parse_lines)]
    pub skip_rows: Vec<RangeInclusive<u64>>,

    /// Import rows that look like units or totals
    #[arg(long)]
    pub keep_all_rows: bool,

    /// The first line is a row; columns go by position
    #[arg(long)]
    pub no_header: bool,

    /// Numbers are written as 1.234,5
    #[arg(long, conflicts_with = "decimal_point")]
    pub decimal_comma: bool,

    /// Numbers are written as 1,234.5
    #[arg(long)]
    pub decimal_point: bool,

    /// How dates are written, as for strptime: %d/%m/%Y, %m/%d/%y
    #[arg(long, value_name = "FORMAT", value_parser = parse_date_format)]
    pub date_format: Option<String>,

    /// The encoding of a file with no byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    pub encoding: Option<&'static Encoding>,
}

/// How text is quoted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Quote {
    /// Between double quotes, within which a quote is doubled
    #[default]
    #[value(help = None)]
    Double,
    /// Not at all
    #[value(help = None)]
    None,
}

impl Options {
    pub(super) fn decimal_mark(&self) -> Option<Mark> {
        self.decimal_comma.then_some(Mark::Comma).or(self.decimal_point.then_some(Mark::Point))
    }

    /// Whether the user has said where the header is, which `--skip-rows 0` does too.
    pub(super) fn fixes_header(&self) -> bool {
        self.no_header || self.skip_rows.iter().any(|lines| *lines.start() == 1)
    }
}

fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        &[byte] if !matches!(byte, b'"' | b'\r' | b'\n') => Ok(byte),
        _ => Err("expected \"tab\", or one ASCII character that is not a quote or a line end"),
    }
}

fn parse_lines(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    const EXPECTED: &str =
        "expected a count such as 3, or line numbers from 1, such as 2-2 or 900-";
    let number = |text: &str| text.trim().parse::<u64>().map_err(|_| EXPECTED);
    let lines = match text.split_once('-') {
        None => return Ok(1..=number(text)?),
        Some((first, "")) => number(first)?..=u64::MAX,
        Some((first, last)) => number(first)?..=number(last)?,
    };
    if lines.is_empty() || *lines.start() == 0 { Err(EXPECTED) } else { Ok(lines) }
}

/// A format is good if it can read the date that it writes.
fn parse_date_format(format: &str) -> Result<String, &'static str> {
    let sample = Timestamp::constant(1_700_000_000, 0);
    match strtime::format(format, sample).and_then(|text| strtime::parse(format, text)?.to_date()) {
        Ok(_) => Ok(format.to_owned()),
        Err(_) => {
            Err("expected a strptime format with a year, a month and a day, such as %d/%m/%Y")
        }
    }
}

fn parse_encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("expected a name such as utf-8, utf-16le, windows-1252, latin2, shift_jis or gbk")
}
