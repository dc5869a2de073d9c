//! Finds the delimiter and the header, by reading the top of the file with each delimiter in turn.
//!
//! With a schema, the header is the line that names most of its columns. Without one it is the
//! first line, unless a later line is clearly a header and everything above it is clearly not.

use std::cmp::Reverse;
use std::collections::HashSet;

use forescan::Schema;

use super::decode::Text;
use super::error::{Error, Result, excerpt};
use super::guess::{Kind, kind_of, needs_quotes};
use super::header::loosely;
use super::options::Options;
use super::record::{Record, Records, line_ends};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// Enough for a header of 1,000 of the longest names, and a few rows.
const SAMPLE_BYTES: usize = 1 << 20;
const SAMPLE_RECORDS: usize = 100;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub delimiter: u8,
    /// The header is the first record on or after this line that is not blank.
    pub first_line: u64,
    pub below_title: bool,
}

/// Looks at the top of `text`, and takes none of it.
pub(super) fn detect(
    text: &mut Text,
    options: &Options,
    schema: Option<&Schema>,
) -> Result<Layout> {
    let names: Option<HashSet<String>> = schema
        .filter(|_| !options.no_header)
        .map(|schema| schema.columns().iter().map(|column| loosely(column.name())).collect());

    // A pipe may be slow to give more, so do not wait for it when the first line settles
    // everything.
    fill(text, |waiting| waiting.contains(['\r', '\n']))?;
    if let Some(names) = &names
        && let Some((layout, matches)) = by_names(&samples(text, options), names, options)
        && matches == names.len()
    {
        return Ok(layout);
    }

    fill(text, |_| false)?;
    let samples = samples(text, options);
    match names {
        // If nothing matches, the error is best given once the likeliest header has been read.
        Some(names) => Ok(by_names(&samples, &names, options)
            .map_or_else(|| widest(&samples), |(layout, _)| layout)),
        None => by_shape(&samples, options),
    }
}

fn fill(text: &mut Text, enough: impl Fn(&str) -> bool) -> Result<()> {
    while text.waiting().len() < SAMPLE_BYTES && !enough(text.waiting()) {
        if !text.decode_more().map_err(|error| match text.bytes_read() {
            0 => error,
            _ => error.at(1 + line_ends(text.waiting())),
        })? {
            break;
        }
    }
    Ok(())
}

/// The first records that are not blank, as one delimiter splits them.
struct Sample {
    delimiter: u8,
    first_line: u64,
    records: Vec<Record>,
}

/// One sample for each possible delimiter, the likeliest first.
fn samples(text: &Text, options: &Options) -> Vec<Sample> {
    let declared = declared_delimiter(text.waiting());
    let first_line = 1 + u64::from(declared.is_some());
    let mut delimiters =
        options.delimiter.or(declared).map_or(DELIMITERS.to_vec(), |only| vec![only]);
    if options.decimal_comma {
        delimiters.rotate_left(1);
    }
    let sample = |delimiter| {
        let mut reader = Records::new(text.sample(), delimiter, first_line, options);
        let (mut records, mut record) = (Vec::new(), Record::default());
        // An error counts against this delimiter. If it is chosen anyway, the real reading reports
        // it.
        while records.len() < SAMPLE_RECORDS && reader.read(&mut record).unwrap_or(false) {
            records.extend((!record.is_blank()).then(|| record.clone()));
        }
        Sample { delimiter, first_line, records }
    };
    delimiters.into_iter().map(sample).collect()
}

/// Reads Excel's `sep=;` line.
fn declared_delimiter(text: &str) -> Option<u8> {
    let line = text.split(['\r', '\n']).next()?.as_bytes();
    let (key, &[delimiter, ref padding @ ..]) = line.split_at_checked(4)? else { return None };
    let usable =
        delimiter.is_ascii() && delimiter != b'"' && padding.iter().all(|&byte| byte == delimiter);
    (key.eq_ignore_ascii_case(b"sep=") && usable).then_some(delimiter)
}

impl Sample {
    fn layout(&self, header: usize) -> Layout {
        let first_line = if header == 0 { self.first_line } else { self.records[header].line };
        Layout { delimiter: self.delimiter, first_line, below_title: header > 0 }
    }

    /// The records that may be the header.
    fn candidates(&self, options: &Options) -> std::ops::Range<usize> {
        0..self.records.len().min(if options.fixes_header() { 1 } else { SAMPLE_RECORDS })
    }

    /// The percentage of the records below `header` that have as many fields as it has.
    fn fit(&self, header: usize) -> usize {
        let (width, rows) = (self.records[header].width(), &self.records[header + 1..]);
        let fitting = rows.iter().filter(|row| (row.width()..=row.len()).contains(&width)).count();
        (fitting * 100).checked_div(rows.len()).unwrap_or(100)
    }

    fn is_header_below_title(&self, header: usize) -> bool {
        let (above, [record, rows @ ..]) = self.records.split_at(header) else { return false };
        let width = record.width();
        let mut seen = HashSet::new();
        let mut names = record.fields().take(width).map(|field| field.text);
        if width < 2
            || !names
                .all(|name| !name.is_empty() && kind_of(name) == Kind::Text && seen.insert(name))
        {
            return false;
        }
        let set_apart = above.last().is_some_and(|title| title.line + 1 < record.line);
        let is_title = |title: &Record| {
            let filled = title.fields().filter(|field| !field.text.is_empty()).count();
            // A data frame's header has no name for its first column.
            let names_a_frame = title.field(0).text.is_empty() && filled + 1 == width;
            !names_a_frame && (filled * 2 <= width || (set_apart && filled < width))
        };
        let heads_values = |column: usize| {
            let typed =
                |row: &&Record| column < row.len() && kind_of(row.field(column).text) != Kind::Text;
            rows.iter().filter(typed).count() * 2 > rows.len()
        };
        above.iter().all(is_title)
            && self.fit(header) > 50
            && (set_apart || (0..width).any(heads_values))
    }
}

/// The earliest line that has the most of `names`, and how many it has.
fn by_names(
    samples: &[Sample],
    names: &HashSet<String>,
    options: &Options,
) -> Option<(Layout, usize)> {
    let candidates = samples
        .iter()
        .flat_map(|sample| sample.candidates(options).map(move |header| (sample, header)));
    let scored = candidates.filter_map(|(sample, header)| {
        let record = &sample.records[header];
        let found: HashSet<_> =
            record.fields().filter_map(|field| names.get(&loosely(field.text))).collect();
        let clear = header == 0 || found.len() == names.len() || found.len() * 2 > record.width();
        (clear && !found.is_empty()).then(|| (sample.layout(header), found.len()))
    });
    scored.min_by_key(|(layout, matches)| (Reverse(*matches), layout.first_line))
}

fn widest(samples: &[Sample]) -> Layout {
    let width = |sample: &&Sample| Reverse(sample.records.first().map_or(0, Record::len));
    samples.iter().min_by_key(width).unwrap_or(&samples[0]).layout(0)
}

fn by_shape(samples: &[Sample], options: &Options) -> Result<Layout> {
    let mut candidates: Vec<_> = samples
        .iter()
        .filter_map(|sample| {
            let header = sample
                .candidates(options)
                .skip(1)
                .find(|&at| sample.is_header_below_title(at))
                .unwrap_or(0);
            let record = sample.records.get(header).filter(|record| record.len() > 1)?;
            // The wrong delimiter tends to cut through quotes.
            let keeps_quotes_whole =
                record.fields().all(|field| field.quoted || !field.text.contains('"'));
            Some((
                (keeps_quotes_whole, sample.fit(header), record.width()),
                sample.layout(header),
                record,
            ))
        })
        .collect();
    candidates.sort_by_key(|&(score, ..)| Reverse(score));
    match candidates[..] {
        [(score, one, record), (rival, other, _), ..] if score == rival => {
            let [one, other] = [one, other].map(|layout| char::from(layout.delimiter));
            let message = format!(
                "both {one:?} and {other:?} could be the delimiter; choose with --delimiter"
            );
            Err(Error::new(message).at(record.line))
        }
        [(_, layout, record), ..] => check_names(record, options).map(|()| layout),
        [] => one_column(samples, options),
    }
}

fn one_column(samples: &[Sample], options: &Options) -> Result<Layout> {
    let Some(header) = samples[0].records.first() else { return Ok(widest(samples)) };
    let hides_a_table = |sample: &&Sample| {
        let rows = sample.records.get(1..).unwrap_or_default();
        rows.len() > 1 && rows.iter().all(|row| row.len() > 1 && row.len() == rows[0].len())
    };
    // The first delimiter needs no check, as its rows will be refused for having too many fields.
    let mut others =
        samples[1..].iter().filter(|sample| !(options.decimal_comma && sample.delimiter == b','));
    if let Some(sample) = others.find(hides_a_table).filter(|_| !options.fixes_header()) {
        return Err(Error::new(format!(
            "{} is one name, but the lines below have fields separated by {:?}; if it is a title, \
             give --skip-rows {}, and if the file has one column, --delimiter ,",
            excerpt(header.field(0).text),
            char::from(sample.delimiter),
            sample.records[1].line - 1
        ))
        .at(header.line));
    }
    check_names(header, options).map(|()| samples[0].layout(0))
}

/// Refuses to lose the first row of a file that has no header.
fn check_names(header: &Record, options: &Options) -> Result<()> {
    let quotes_mark_text = header.fields().all(|field| !field.quoted || needs_quotes(field.text));
    let values =
        header.fields().filter(|field| !(field.quoted && quotes_mark_text)).map(|field| field.text);
    let values: Vec<_> =
        values.filter(|text| matches!(kind_of(text), Kind::Number | Kind::Moment)).collect();
    let Some(value) = values.iter().find(|text| text.contains(|c: char| c.is_ascii_digit())) else {
        return Ok(());
    };
    // As in `country,2023,2024`.
    let is_period =
        |text: &&str| kind_of(text) == Kind::Moment || matches!(text.parse(), Ok(1800..2200));
    let names_periods = values.len() > 1
        && values.iter().all(is_period)
        && kind_of(header.field(0).text) == Kind::Text;
    if options.fixes_header() || names_periods {
        return Ok(());
    }
    Err(Error::new(format!(
        "{} looks like a value, not a column's name; if the line is a row, give --no-header; if \
         it is the header, --skip-rows {}; and if it is a title, --skip-rows with the number of \
         lines above the header",
        excerpt(value),
        header.line - 1
    ))
    .at(header.line))
}
