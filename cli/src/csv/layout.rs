//! Finds the delimiter and the header, by reading the top of the file with each delimiter in turn.
//!
//! With a schema, the header is the line that names most of its columns. Without one it is the
//! first line, unless a later line is clearly a header and everything above it is clearly not.

use std::cmp::Reverse;
use std::collections::HashSet;

use forescan::Schema;

use super::cell::{Kind, kind_of};
use super::error::{Result, excerpt, refuse};
use super::header::{Header, loosely};
use super::lines::Lines;
use super::options::Options;
use super::record::{Field, Record, Records};

const DELIMITERS: [u8; 4] = *b",;\t|";
const SAMPLE_RECORDS: usize = 100;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub delimiter: u8,
    /// The header is the first record on or after this line that is not blank.
    pub first_line: u64,
    pub below_title: bool,
}

/// Looks at the first of `lines`, and takes none of them.
pub(super) fn detect(
    lines: &mut Lines,
    options: &Options,
    schema: Option<&Schema>,
) -> Result<Layout> {
    let Some(schema) = schema.filter(|_| !options.no_header) else {
        lines.read_ahead(usize::MAX)?;
        return by_shape(&samples(lines, options)?, options);
    };
    let names: HashSet<_> = schema.columns().iter().map(|column| loosely(column.name())).collect();
    // A pipe may be slow to give more than one row, so do not wait when the header is clear.
    lines.read_ahead(2)?;
    if let Some((layout, matches)) = by_names(&samples(lines, options)?, &names, options)
        && matches == names.len()
    {
        return Ok(layout);
    }
    lines.read_ahead(usize::MAX)?;
    let samples = samples(lines, options)?;
    // If nothing matches, the error is best given once the likeliest header has been read.
    Ok(by_names(&samples, &names, options).map_or_else(|| widest(&samples), |(layout, _)| layout))
}

/// The first records that are not blank, as one delimiter splits them.
struct Sample {
    delimiter: u8,
    first_line: u64,
    records: Vec<Record>,
}

/// One sample for each possible delimiter, the likeliest first.
fn samples(lines: &Lines, options: &Options) -> Result<Vec<Sample>> {
    // Bad bytes are reported here, before they can pass for a strange layout.
    let (mut top, mut text) = (lines.sample(), String::new());
    while top.number < SAMPLE_RECORDS as u64 && top.append_to(&mut text, 1)? {}
    let declared = declared_delimiter(&text);
    let first_line = 1 + u64::from(declared.is_some());
    let mut delimiters =
        options.delimiter.or(declared).map_or(DELIMITERS.to_vec(), |only| vec![only]);
    if options.decimal_comma {
        delimiters.rotate_left(1);
    }
    let sample = |delimiter| {
        let mut reader = Records::new(lines.sample(), delimiter, first_line, options);
        let (mut records, mut record) = (Vec::new(), Record::default());
        // An error counts against this delimiter. If it is chosen anyway, the real reading reports
        // it.
        while records.len() < SAMPLE_RECORDS && reader.read(&mut record).unwrap_or(false) {
            records.extend((!record.is_blank()).then(|| record.clone()));
        }
        Sample { delimiter, first_line, records }
    };
    Ok(delimiters.into_iter().map(sample).collect())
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

    fn is_below_title(&self, header: usize) -> bool {
        let (above, [record, rows @ ..]) = self.records.split_at(header) else { return false };
        let width = record.width();
        let mut seen = HashSet::new();
        let is_name = |text| kind_of(text) == Kind::Text && seen.insert(text) && !text.is_empty();
        if width < 2 || !record.fields().take(width).map(|field| field.text).all(is_name) {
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
    let mut scored = Vec::new();
    for sample in samples {
        for (header, record) in sample.candidates(options).zip(&sample.records) {
            let found = record.fields().filter_map(|field| names.get(&loosely(field.text)));
            let found = found.collect::<HashSet<_>>().len();
            if found > 0 && (header == 0 || found == names.len() || found * 2 > record.width()) {
                scored.push((sample.layout(header), found));
            }
        }
    }
    scored.into_iter().min_by_key(|(layout, matches)| (Reverse(*matches), layout.first_line))
}

fn widest(samples: &[Sample]) -> Layout {
    let width = |sample: &&Sample| Reverse(sample.records.first().map_or(0, Record::len));
    samples.iter().min_by_key(width).unwrap_or(&samples[0]).layout(0)
}

fn by_shape(samples: &[Sample], options: &Options) -> Result<Layout> {
    let mut candidates = Vec::new();
    for sample in samples {
        let titled = sample.candidates(options).skip(1).find(|&at| sample.is_below_title(at));
        let header = titled.unwrap_or(0);
        let Some(record) = sample.records.get(header).filter(|it| it.len() > 1) else { continue };
        // The wrong delimiter tends to cut through quotes.
        let keeps_quotes_whole = record.fields().all(|it| it.quoted || !it.text.contains('"'));
        let score = (keeps_quotes_whole, sample.fit(header), record.width());
        candidates.push((score, sample.layout(header), record));
    }
    candidates.sort_by_key(|&(score, ..)| Reverse(score));
    match candidates[..] {
        [(score, one, record), (rival, other, _), ..] if score == rival => {
            let [one, other] = [one, other].map(|layout| char::from(layout.delimiter));
            refuse!(
                record.line,
                "both {one:?} and {other:?} could be the delimiter; choose with --delimiter"
            )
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
        let (name, delimiter) = (excerpt(header.field(0).text), char::from(sample.delimiter));
        let title_lines = sample.records[1].line - 1;
        refuse!(
            header.line,
            "{name} is one name, but the lines below have fields separated by {delimiter:?}; if it \
             is a title, give --skip-rows {title_lines}, and if the file has one column, \
             --delimiter ,"
        );
    } else if options.delimiter.is_none() && is_split_by_spaces(&samples[0].records) {
        refuse!(
            header.line,
            "the fields seem to be separated by spaces; give --delimiter ' ', with --no-header if \
             this line is a row; if the file has one column, give --delimiter ,"
        );
    }
    check_names(header, options).map(|()| samples[0].layout(0))
}

/// Whether records of one field each are really a table of words. Names and addresses have spaces
/// too, so most of its columns must be values, or else the header must look like a row.
fn is_split_by_spaces(records: &[Record]) -> bool {
    let values = |record: &Record| -> Vec<bool> {
        let Field { text, quoted } = record.field(0);
        let words = text.split_whitespace().filter(|_| !quoted && kind_of(text) == Kind::Text);
        words.map(|word| kind_of(word) != Kind::Text).collect()
    };
    let (header, rows) = (values(&records[0]), Vec::from_iter(records[1..].iter().map(values)));
    if header.len() < 2 || rows.is_empty() || rows.iter().any(|row| row.len() != header.len()) {
        return false;
    }
    let mut typed = (0..header.len()).filter(|&column| rows.iter().all(|row| row[column]));
    typed.clone().count() * 2 > header.len()
        || (rows.len() > 1 && typed.any(|column| header[column]))
}

/// Refuses to lose the first row of a file that has no header.
fn check_names(header: &Record, options: &Options) -> Result<()> {
    let quotes_mark_text = !Header::new(header, false, None).quotes_by_habit;
    // sqlite3 quotes a timestamp because of its space.
    let is_text = |field: &Field| {
        field.quoted && quotes_mark_text && !(field.text.contains(' ') && field.text.contains(':'))
    };
    let values = header.fields().filter(|field| !is_text(field)).map(|field| field.text);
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
    let (value, above) = (excerpt(value), header.line - 1);
    refuse!(
        header.line,
        "{value} looks like a value, not a column's name; if the line is a row, give --no-header; \
         if it is the header, --skip-rows {above}; and if it is a title, --skip-rows with the \
         number of lines above the header"
    )
}
