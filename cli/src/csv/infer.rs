//! Works out a schema from every row of a file.
//!
//! Each column gets the first type that holds all its cells without loss, and text if there is
//! none. Cells with two readings, such as `01/02/2024`, count as their kind; it is the second pass
//! that refuses them.

use forescan::{Column, Decimal, Schema, Type};

use super::error::{Error, Result, excerpt};
use super::guess::{Guess, Kind, is_usual_null, needs_quotes};
use super::number::{Mark, Marks, Numeral, Readings};
use super::options::Options;
use super::record::{Field, Record};
use super::rows::{Content, Rows};

const KINDS: [Kind; 5] = [Kind::Number, Kind::Moment, Kind::Bool, Kind::Bytes, Kind::Text];

pub(super) struct Inference {
    pub schema: Schema,
    pub marks: Marks,
    pub warnings: Vec<String>,
}

pub(super) fn infer(
    mut rows: Rows,
    delimiter: u8,
    options: &Options,
    mut progress: impl FnMut(u64),
) -> Result<Inference> {
    let line = rows.header.line;
    let schema = |columns: Vec<Column>| {
        let remedy =
            format!("mend the header, or give --no-header --skip-rows {line} and --schema");
        Schema::new(columns).map_err(|error| Error::new(format!("{error}; {remedy}")).at(line))
    };
    // Bad names are refused now, and not after the whole file has been read.
    schema(rows.header.names.iter().map(|name| Column::new(name, Type::Text)).collect())?;

    let mut survey = Survey {
        options,
        delimiter,
        tallies: vec![Tally::default(); rows.header.names.len()],
        quotes_by_habit: rows.header.quotes_by_habit,
        scratch: String::new(),
    };
    // The first row is counted last, so that it can be compared with the others.
    let first_row = rows.advance()?.then(|| rows.record.clone());
    let mut reported = 0;
    while first_row.is_some() && rows.advance()? {
        survey.count(&rows, &rows.record);
        if reported != rows.records.text.bytes_read() {
            reported = rows.records.text.bytes_read();
            progress(reported);
        }
    }
    if let Some(first_row) = first_row {
        survey.check_units(&rows, &first_row)?;
        survey.count(&rows, &first_row);
    }

    let (marks, mut warnings) = (survey.marks(), Vec::new());
    let columns = rows.header.names.iter().zip(&survey.tallies).map(|(name, tally)| {
        let ty = survey
            .kind(tally)
            .and_then(|kind| tally.narrowest(kind, marks.known()))
            .unwrap_or(Type::Text);
        if ty == Type::Text && (tally.has_bare_value || !survey.is_quoted_as_text(tally)) {
            warnings.extend(
                tally.why_text().map(|cause| format!("column {name:?} is text, because {cause}")),
            );
        }
        let nullable =
            tally.has_null || tally.cells() == 0 || (tally.has_quoted_null && ty != Type::Text);
        if nullable { Column::new(name, ty).nullable() } else { Column::new(name, ty) }
    });
    Ok(Inference { schema: schema(columns.collect())?, marks, warnings })
}

struct Survey<'a> {
    options: &'a Options,
    delimiter: u8,
    tallies: Vec<Tally>,
    /// Whether anything was quoted for no reason.
    quotes_by_habit: bool,
    scratch: String,
}

impl Survey<'_> {
    fn guess<'a>(&self, field: Field<'a>) -> Guess<'a> {
        Guess::new(field.text, self.options.decimal_mark(), self.options.date_format.as_deref())
    }

    fn count(&mut self, rows: &Rows, record: &Record) {
        for (position, field) in record.fields().take(self.tallies.len()).enumerate() {
            match rows.content(record, field) {
                Content::Null => self.tallies[position].has_null = true,
                Content::NullUnlessText => {
                    self.tallies[position].has_quoted_null = true;
                    self.tallies[position].has_empty_text |= field.text.is_empty();
                }
                Content::Value => {
                    let guess = self.guess(field);
                    let tally = &mut self.tallies[position];
                    if guess.kind() == Kind::Text {
                        self.quotes_by_habit =
                            self.quotes_by_habit || (field.quoted && !needs_quotes(field.text));
                    } else if field.quoted {
                        tally.has_quoted_value |= !field.text.as_bytes().contains(&self.delimiter);
                    } else {
                        tally.has_bare_value = true;
                    }
                    tally.add(guess, field.text, record.line, &mut self.scratch);
                }
            }
        }
    }

    /// In a file that quotes only with reason, as `scan` does, the reason for `"12"` or `""` is
    /// that it is text.
    fn is_quoted_as_text(&self, tally: &Tally) -> bool {
        !self.quotes_by_habit
            && (tally.has_empty_text || (tally.has_quoted_value && !tally.has_bare_value))
    }

    /// The kind of all the column's cells, unless that is text.
    fn kind(&self, tally: &Tally) -> Option<Kind> {
        let (kind, count) = tally.commonest();
        (kind != Kind::Text && count == tally.cells() && !self.is_quoted_as_text(tally))
            .then_some(kind)
    }

    fn marks(&self) -> Marks {
        let mut marks = Marks::new(self.options.decimal_mark(), self.delimiter);
        for tally in self.tallies.iter().filter(|tally| self.kind(tally) == Some(Kind::Number)) {
            [Mark::Point, Mark::Comma]
                .into_iter()
                .filter(|&mark| tally.shows[mark as usize])
                .for_each(|mark| marks.show(mark));
        }
        marks
    }

    /// Refuses a first row that has words wherever the others have values.
    fn check_units(&self, rows: &Rows, first_row: &Record) -> Result<()> {
        let (mut words, mut has_text) = (Vec::new(), false);
        for ((field, tally), name) in first_row.fields().zip(&self.tallies).zip(&rows.header.names)
        {
            if !matches!(rows.content(first_row, field), Content::Value)
                || (is_usual_null(field.text) && field.text != "-")
            {
                continue;
            }
            match (self.kind(tally), self.guess(field).kind()) {
                (None, _) => has_text = true,
                (Some(_), Kind::Text)
                    if !field.text.starts_with(|c: char| c.is_ascii_digit() || c == '+') =>
                {
                    words.push((field.text, name));
                }
                (Some(_), _) => return Ok(()),
            }
        }
        let Some(&(word, name)) = words.first() else { return Ok(()) };
        let is_alone = !has_text && self.tallies.len() > 1;
        // Among other cells, a dash is likelier to be a missing value than the unit of a pure
        // number.
        let has_several = words.iter().filter(|&&(word, _)| word != "-").count() > 1;
        if self.options.keep_all_rows || !(has_several || is_alone || word.starts_with(['(', '[']))
        {
            return Ok(());
        }
        let line = first_row.line;
        Err(Error::new(format!(
            "{} looks like a unit or a name, unlike the values below it; skip the line with \
             --skip-rows {line}-{line}, make it the header with --skip-rows {}, or import it with \
             --keep-all-rows",
            excerpt(word),
            line - 1
        ))
        .at(line)
        .in_column(name))
    }
}

/// What has been seen of one column.
#[derive(Clone, Default)]
struct Tally {
    /// By kind: how many cells, and the line and the text of the first.
    counts: [u64; KINDS.len()],
    firsts: [Option<(u64, String)>; KINDS.len()],
    has_null: bool,
    has_quoted_null: bool,
    has_empty_text: bool,
    /// Of the cells that are not text.
    has_bare_value: bool,
    has_quoted_value: bool,

    min: i128,
    max: i128,
    whole_digits: i64,
    scale: i64,
    not_integer: bool,
    not_float: bool,
    not_decimal: bool,
    /// By mark: whether a cell shows it, and whether a cell with two readings has a fraction by it.
    shows: [bool; 2],
    has_fraction_by: [bool; 2],
    /// `192.168.100.200` is a number only in a file that is known to have a decimal comma.
    needs_comma: bool,

    not_date: bool,
    not_timestamp: bool,
}

impl Tally {
    #[inline]
    fn add(&mut self, guess: Guess<'_>, text: &str, line: u64, scratch: &mut String) {
        let kind = guess.kind() as usize;
        self.counts[kind] += 1;
        if self.firsts[kind].as_ref().is_none_or(|&(first, _)| line < first) {
            self.firsts[kind] = Some((line, text[..text.floor_char_boundary(100)].to_owned()));
        }
        match guess {
            Guess::Integer(integer) => self.add_integer(integer.into()),
            Guess::Number(Readings::One(numeral, mark)) => {
                match mark {
                    Some(Mark::Comma) if numeral.fraction.is_none() => self.needs_comma = true,
                    Some(mark) => self.shows[mark as usize] = true,
                    None => {}
                }
                self.add_numeral(numeral, scratch);
            }
            Guess::Number(Readings::Two { point, comma }) => {
                let (mark, integer) = if point.fraction.is_some() {
                    (Mark::Point, comma)
                } else {
                    (Mark::Comma, point)
                };
                self.has_fraction_by[mark as usize] = true;
                self.scale = self.scale.max(3);
                self.add_numeral(integer, scratch);
            }
            Guess::NotFinite => (self.not_integer, self.not_decimal) = (true, true),
            Guess::Moment(moment) => {
                self.not_date |= moment.time.is_some() || moment.to_date().is_none();
                self.not_timestamp |= moment.to_timestamp().is_none();
            }
            Guess::Bool | Guess::Bytes | Guess::Text => {}
        }
    }

    fn add_integer(&mut self, integer: i128) {
        (self.min, self.max) = (self.min.min(integer), self.max.max(integer));
    }

    fn add_numeral(&mut self, numeral: Numeral<'_>, scratch: &mut String) {
        if let (None, None, Ok(integer)) = (numeral.fraction, numeral.exponent, numeral.scaled(0)) {
            return self.add_integer(integer);
        }
        self.not_integer = true;
        self.not_float = self.not_float || !numeral.survives_as_float(scratch);
        let exponent = i64::from(numeral.exponent.unwrap_or(0));
        let whole_digits = numeral
            .whole
            .bytes()
            .skip_while(|&digit| digit == b'0')
            .filter(u8::is_ascii_digit)
            .count();
        self.whole_digits = self.whole_digits.max(whole_digits as i64 + exponent);
        self.scale = self.scale.max(numeral.fraction.map_or(0, str::len) as i64 - exponent);
    }

    fn cells(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// A tie goes to the kind that says more, and a column with no cells is text.
    fn commonest(&self) -> (Kind, u64) {
        let counted = KINDS.into_iter().zip(self.counts).filter(|&(_, count)| count > 0);
        counted.rev().max_by_key(|&(_, count)| count).unwrap_or((Kind::Text, 0))
    }

    fn narrowest(&self, kind: Kind, mark: Option<Mark>) -> Option<Type> {
        match kind {
            Kind::Number if self.needs_comma && mark != Some(Mark::Comma) => None,
            Kind::Number => self.number_type(mark),
            Kind::Moment if !self.not_date => Some(Type::Date),
            Kind::Moment => (!self.not_timestamp).then_some(Type::Timestamp),
            Kind::Bool => Some(Type::Bool),
            Kind::Bytes => Some(Type::Bytes),
            Kind::Text => None,
        }
    }

    fn number_type(&self, mark: Option<Mark>) -> Option<Type> {
        let has_fraction = mark
            .map_or(self.has_fraction_by != [false; 2], |mark| self.has_fraction_by[mark as usize]);
        let integers = !self.not_integer && !has_fraction;
        let largest = self.max.max(-self.min);
        let digits =
            self.whole_digits.max(largest.checked_ilog10().map_or(0, |log| log + 1).into())
                + self.scale;
        if integers && self.max <= i64::MAX.into() {
            Some(Type::I64)
        } else if integers && self.min >= 0 {
            Some(Type::U64)
        } else if !self.not_float && largest <= 1 << f64::MANTISSA_DIGITS {
            Some(Type::F64)
        } else {
            (!self.not_decimal && digits <= Decimal::MAX_SCALE.into())
                .then_some(Type::Decimal(self.scale as u8))
        }
    }

    /// Explains a column of text that is mostly numbers or dates.
    fn why_text(&self) -> Option<String> {
        let (kind, count) = self.commonest();
        let (usual, odd) = (["a number", "a date"].get(kind as usize)?, self.cells() - count);
        let others = KINDS.into_iter().filter(|&other| other != kind);
        let Some((line, text)) =
            others.filter_map(|other| self.firsts[other as usize].as_ref()).min()
        else {
            let cause = if self.has_empty_text {
                r#"it holds "", which is empty text"#
            } else {
                "no other type holds all of its values exactly"
            };
            return Some(format!("{cause}; --schema can choose a type"));
        };
        let more = if odd > 1 {
            format!(", nor are {} more of its {} cells", odd - 1, self.cells())
        } else {
            String::new()
        };
        let remedy = match is_usual_null(text) {
            true => format!("if that means no value, give --null '{text}'"),
            false => "see --schema, --null and --skip-rows".into(),
        };
        Some(format!("{} on line {line} is not plainly {usual}{more}; {remedy}", excerpt(text)))
    }
}
