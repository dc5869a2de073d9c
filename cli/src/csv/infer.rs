//! Works out a schema from every row of a file.
//!
//! Each column gets the first type that holds all its cells without loss, and text if there is
//! none. Cells with two readings, such as `01/02/2024`, count as their kind; it is the second pass
//! that settles or refuses them.

use forescan::{Column, Decimal, Schema, Type};

use super::cell::{Cell, Kind, is_amount, is_usual_null, needs_quotes};
use super::error::{Result, excerpt, refuse};
use super::number::{Mark, Marks, Numeral, Readings};
use super::options::Options;
use super::record::Record;
use super::rows::{Content, Rows};

/// Also returns what the columns of numbers have shown of the decimal mark.
pub(super) fn infer(
    mut rows: Rows,
    warnings: &mut Vec<String>,
    mut progress: impl FnMut(u64),
) -> Result<(Schema, Marks)> {
    let line = rows.header.line;
    let schema = |columns: Vec<Column>| {
        Schema::new(columns).or_else(|error| {
            refuse!(
                line,
                "{error}; mend the header, or give --no-header --skip-rows {line} and --schema"
            )
        })
    };
    // Bad names are refused now, and not after the whole file has been read.
    schema(rows.header.names.iter().map(|name| Column::new(name, Type::Text)).collect())?;

    let tallies = vec![Tally::default(); rows.header.names.len()];
    let mut survey = Survey { tallies, quotes_by_habit: rows.header.quotes_by_habit };
    // The first row is counted last, so that it can be compared with the others.
    let first_row = rows.advance()?.then(|| rows.record.clone());
    let mut reported = 0;
    while first_row.is_some() && rows.advance()? {
        survey.count(&rows, &rows.record);
        if reported != rows.records.lines.bytes_read() {
            reported = rows.records.lines.bytes_read();
            progress(reported);
        }
    }
    if let Some(first_row) = first_row {
        survey.check_units(&rows, &first_row)?;
        survey.count(&rows, &first_row);
    }

    let mut marks = Marks::new(rows.layout.delimiter);
    for tally in survey.tallies.iter().filter(|tally| survey.kind(tally) == Kind::Number) {
        marks.shown = [0, 1].map(|mark| marks.shown[mark] || tally.shows[mark]);
    }
    let columns = rows.header.names.iter().zip(&survey.tallies).map(|(name, tally)| {
        let ty = tally.narrowest(survey.kind(tally), marks.known());
        if ty == Type::Text && (tally.has_bare_value || !survey.is_quoted_as_text(tally)) {
            let cause = tally.why_text();
            warnings.extend(cause.map(|cause| format!("column {name:?} is text, because {cause}")));
        }
        let nullable =
            tally.has_null || tally.cells() == 0 || (tally.has_quoted_null && ty != Type::Text);
        if nullable { Column::new(name, ty).nullable() } else { Column::new(name, ty) }
    });
    Ok((schema(columns.collect())?, marks))
}

struct Survey {
    tallies: Vec<Tally>,
    /// Whether anything was quoted for no reason.
    quotes_by_habit: bool,
}

impl Survey {
    fn count(&mut self, rows: &Rows, record: &Record) {
        for (tally, field) in self.tallies.iter_mut().zip(record.fields()) {
            match rows.content(record, field) {
                Content::Null => tally.has_null = true,
                Content::NullUnlessText => {
                    tally.has_quoted_null = true;
                    tally.has_empty_text |= field.text.is_empty();
                }
                Content::Value => match tally.add(field.text, record.line, &rows.options) {
                    Kind::Text if self.quotes_by_habit => {}
                    Kind::Text => self.quotes_by_habit = field.quoted && !needs_quotes(field.text),
                    kind if kind == Kind::Moment || !field.quoted => tally.has_bare_value = true,
                    _ if field.text.as_bytes().contains(&rows.layout.delimiter) => {}
                    _ => tally.has_quoted_value = true,
                },
            }
        }
    }

    /// In a file that quotes only with reason, as `scan` does, the reason for `"12"` or `""` is
    /// that it is text. A date is never text for its quotes, which many writers give it.
    fn is_quoted_as_text(&self, tally: &Tally) -> bool {
        !self.quotes_by_habit
            && (tally.has_empty_text || (tally.has_quoted_value && !tally.has_bare_value))
    }

    /// The kind that all the column's cells have, or else text.
    fn kind(&self, tally: &Tally) -> Kind {
        let is_whole = |kind: &Kind| tally.counts[*kind as usize] == tally.cells().max(1);
        let kind = Kind::ALL.into_iter().find(is_whole);
        kind.filter(|_| !self.is_quoted_as_text(tally)).unwrap_or(Kind::Text)
    }

    /// Refuses a first row that has words wherever the others have values.
    fn check_units(&self, rows: &Rows, first_row: &Record) -> Result<()> {
        let (mut words, mut has_text) = (Vec::new(), false);
        for (column, (field, tally)) in first_row.fields().zip(&self.tallies).enumerate() {
            let text = field.text;
            match rows.content(first_row, field) {
                Content::Null | Content::NullUnlessText => {}
                _ if is_usual_null(text) && text != "-" => {}
                _ if self.kind(tally) == Kind::Text => has_text = true,
                _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '+') => return Ok(()),
                _ if Cell::guess(text, &rows.options).0 != Kind::Text => return Ok(()),
                _ => words.push((text, &rows.header.names[column])),
            }
        }
        let Some(&(word, name)) = words.first() else { return Ok(()) };
        let is_alone = !has_text && self.tallies.len() > 1;
        // Among other cells, a dash is likelier to be a missing value than a unit.
        let has_several = words.iter().filter(|&&(word, _)| word != "-").count() > 1;
        if !rows.options.keep_all_rows && (has_several || is_alone || word.starts_with(['(', '[']))
        {
            let (word, line) = (excerpt(word), first_row.line);
            refuse!(line, in name, "{word} looks like a unit or a name, unlike the values below \
                it; skip the line with --skip-rows {line}-{line}, make it the header with \
                --skip-rows {}, or import it with --keep-all-rows", line - 1);
        }
        Ok(())
    }
}

/// What has been seen of one column.
#[derive(Clone, Default)]
struct Tally {
    /// By kind: how many cells, and the line and the text of the first.
    counts: [u64; Kind::ALL.len()],
    firsts: [Option<(u64, String)>; Kind::ALL.len()],
    /// How many of the cells of text are almost numbers, as `$5` is.
    amounts: u64,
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
    /// Whether an integer has more bits than a float keeps.
    rounds_integer: bool,
    /// By mark: whether a cell shows it, and whether a cell with two readings has a fraction by it.
    shows: [bool; 2],
    has_fraction_by: [bool; 2],
    /// `192.168.100.200` is a number only in a file that is known to have a decimal comma.
    needs_comma: bool,

    not_date: bool,
    /// The line and the text of a cell that is too late to be a timestamp.
    not_timestamp: Option<(u64, String)>,
}

impl Tally {
    #[inline]
    fn add(&mut self, text: &str, line: u64, options: &Options) -> Kind {
        let (kind, cell) = Cell::guess(text, options);
        let example = || Some((line, text[..text.floor_char_boundary(100)].to_owned()));
        self.counts[kind as usize] += 1;
        if self.firsts[kind as usize].as_ref().is_none_or(|&(first, _)| line < first) {
            self.firsts[kind as usize] = example();
        }
        match cell {
            Cell::Integer(integer) => self.add_integer(integer.into()),
            Cell::Number(Readings::One(numeral, mark)) => {
                match mark {
                    Some(Mark::Comma) if numeral.fraction.is_none() => self.needs_comma = true,
                    Some(mark) => self.shows[mark as usize] = true,
                    None => {}
                }
                self.add_numeral(numeral);
            }
            Cell::Number(Readings::Two(point, comma)) => {
                self.has_fraction_by[Mark::Point as usize] |= point.fraction.is_some();
                self.has_fraction_by[Mark::Comma as usize] |= comma.fraction.is_some();
                self.scale = self.scale.max(3);
                self.add_numeral(if point.fraction.is_some() { comma } else { point });
            }
            Cell::NotFinite(_) => (self.not_integer, self.not_decimal) = (true, true),
            Cell::Moment(moment) => {
                self.not_date |= moment.time.is_some() || !moment.offset.is_zero();
                let [day_first, month_first] = moment.dates;
                if day_first.or(month_first).and_then(|date| moment.to_timestamp(date)).is_none() {
                    self.not_timestamp = example();
                }
            }
            // Once a column is mostly other text, the search for amounts is not worth its time.
            Cell::Text if self.counts[kind as usize] - self.amounts < 1000 => {
                self.amounts += u64::from(is_amount(text));
            }
            Cell::Other(_) | Cell::Text => {}
        }
        kind
    }

    fn add_integer(&mut self, integer: i128) {
        (self.min, self.max) = (self.min.min(integer), self.max.max(integer));
        let bits = integer.unsigned_abs() as u64;
        self.rounds_integer |=
            bits.leading_zeros() + bits.trailing_zeros() < 64 - f64::MANTISSA_DIGITS;
    }

    fn add_numeral(&mut self, numeral: Numeral<'_>) {
        if let Some(integer) = numeral.as_integer() {
            return self.add_integer(integer);
        }
        self.not_integer = true;
        self.not_float = self.not_float || !numeral.survives_as_float();
        let exponent = i64::from(numeral.exponent.unwrap_or(0));
        let whole_digits = numeral.whole.trim_start_matches('0').matches(char::is_numeric).count();
        self.whole_digits = self.whole_digits.max(whole_digits as i64 + exponent);
        self.scale = self.scale.max(numeral.fraction.map_or(0, str::len) as i64 - exponent);
    }

    fn cells(&self) -> u64 {
        self.counts.iter().sum()
    }

    fn narrowest(&self, kind: Kind, mark: Option<Mark>) -> Type {
        let by = self.has_fraction_by;
        let integers = !self.not_integer && !mark.map_or(by[0] || by[1], |mark| by[mark as usize]);
        let largest = self.max.max(-self.min);
        let whole_digits =
            self.whole_digits.max(largest.checked_ilog10().map_or(0, |it| it + 1).into());
        let decimals = !self.not_decimal && whole_digits + self.scale <= Decimal::MAX_SCALE.into();
        match kind {
            Kind::Number if self.needs_comma && mark != Some(Mark::Comma) => Type::Text,
            Kind::Number if integers && self.max <= i64::MAX.into() => Type::I64,
            Kind::Number if integers && self.min >= 0 => Type::U64,
            Kind::Number if !self.not_float && largest <= 1 << f64::MANTISSA_DIGITS => Type::F64,
            Kind::Number if decimals => Type::Decimal(self.scale as u8),
            // A float that holds a large integer prints it in other digits, so it comes last.
            Kind::Number if !self.not_float && !self.rounds_integer => Type::F64,
            Kind::Moment if !self.not_date => Type::Date,
            Kind::Moment if self.not_timestamp.is_none() => Type::Timestamp,
            Kind::Bool => Type::Bool,
            Kind::Bytes => Type::Bytes,
            _ => Type::Text,
        }
    }

    /// Explains a column of text that is mostly numbers or dates.
    fn why_text(&self) -> Option<String> {
        let mut likes = self.counts;
        likes[Kind::Number as usize] += self.amounts;
        likes[Kind::Text as usize] -= self.amounts;
        // A tie goes to the kind that says more.
        let kind =
            (0..likes.len()).rev().max_by_key(|&kind| likes[kind]).filter(|_| self.cells() > 0)?;
        let (usual, odd) = (["a number", "a date"].get(kind)?, self.cells() - self.counts[kind]);
        let others = (0..likes.len()).filter(|&other| other != kind);
        let Some((line, text)) = others.filter_map(|other| self.firsts[other].as_ref()).min()
        else {
            let cause = match &self.not_timestamp {
                _ if self.has_empty_text => r#"it holds "", which is empty text"#.into(),
                Some((line, text)) => format!("line {line} is out of range; see --null '{text}'"),
                None => "no other type holds all of its values exactly".into(),
            };
            return Some(format!("{cause}; --schema can choose a type"));
        };
        let mut cause = format!("{} on line {line} is not plainly {usual}", excerpt(text));
        if odd > 1 {
            cause += &format!(", nor are {} more of its {} cells", odd - 1, self.cells());
        }
        Some(match is_usual_null(text) {
            true => format!("{cause}; if that means no value, give --null '{text}'"),
            false => format!("{cause}; see --schema, --null and --skip-rows"),
        })
    }
}
