//! Makes values of a column's type from its cells, or says why it cannot.
//!
//! A cell with two readings is settled by others: `1,234` by the numbers of the whole file, and
//! `03/04/2024` by the dates of its column.

use forescan::{Column, Type, Value, ValueRef};
use jiff::civil::Time;

use super::cell::{Cell, Kind, is_usual_null};
use super::error::{Result, excerpt, refuse};
use super::moment::Moment;
use super::number::{Mark, Marks, OUT_OF_RANGE, Readings};
use super::options::Options;
use super::rows::Rows;

pub(super) struct Converter {
    column: Column,
    /// The position of the column's field, or none if it takes its default.
    position: Option<usize>,
    /// The order of day and month, and the date that first showed it, with its line.
    order: Option<(usize, String)>,
    /// The current value, unless it can be lent from the row.
    value: Value,
}

impl Converter {
    pub fn new(column: Column, position: Option<usize>) -> Self {
        Self { column, position, order: None, value: Value::Null }
    }

    /// Notes what the current row shows of how the others are written.
    pub fn learn(&mut self, rows: &Rows, marks: &mut Marks) {
        let ty = self.column.ty();
        let Some(text) = self.position.and_then(|position| rows.text(position, ty)) else { return };
        match Cell::read(text, Kind::of(ty), &rows.options) {
            Some(Cell::Number(Readings::One(_, Some(mark)))) => marks.shown[mark as usize] = true,
            Some(Cell::Moment(moment)) => self.learn_order(moment, text, rows),
            _ => {}
        }
    }

    fn learn_order(&mut self, moment: Moment, text: &str, rows: &Rows) {
        if let (None, Some(order)) = (&self.order, moment.shown_order()) {
            self.order = Some((order, format!("{} on line {}", excerpt(text), rows.record.line)));
        }
    }

    pub fn is_empty_text(&self, rows: &Rows) -> bool {
        self.position.and_then(|position| rows.text(position, self.column.ty())) == Some("")
    }

    /// The column's value in the current row.
    #[inline]
    pub fn convert<'a>(&'a mut self, rows: &'a Rows, marks: &mut Marks) -> Result<ValueRef<'a>> {
        let (ty, line) = (self.column.ty(), rows.record.line);
        let Some(position) = self.position else { return Ok(self.column.default().into()) };
        let Some(text) = rows.text(position, ty) else {
            if self.column.is_nullable() {
                return Ok(ValueRef::Null);
            }
            refuse!(line, in self.column.name(),
                "the field has no value, and the column does not allow NULL; a new table can, with \
                 {ty}? in --schema; if the line is not a row, give --skip-rows {line}-{line}");
        };
        let value = match (Cell::read(text, Kind::of(ty), &rows.options), ty) {
            (Some(Cell::Text), _) => return Ok(ValueRef::Text(text)),
            (Some(Cell::Integer(integer)), Type::I64) => return Ok(ValueRef::I64(integer)),
            (Some(Cell::Integer(_)), _) => Value::parse(text, ty).map_err(|_| OUT_OF_RANGE.into()),
            (Some(Cell::Number(readings)), _) => {
                marks.choose(readings, ty, line).and_then(|numeral| numeral.to_value(ty))
            }
            (Some(Cell::NotFinite(float)), Type::F64) => Ok(Value::F64(float)),
            (Some(Cell::Moment(moment)), _) => self.moment(moment, text, rows, *marks),
            (Some(Cell::Other(value)), _) => Ok(value),
            _ if is_usual_null(text) => Err(format!("if it means no value, give --null '{text}'")),
            _ => Err(format!(
                "expected {}; if it means no value, give --null, and if the line is not a row, \
                 --skip-rows {line}-{line}",
                expected(ty, &rows.options)
            )),
        };
        match value {
            Ok(value) => self.value = value,
            Err(cause) => refuse!(line, in self.column.name(),
                "{} cannot be read as {ty}: {cause}", excerpt(text)),
        }
        Ok(self.value.as_ref())
    }

    fn moment(
        &mut self,
        moment: Moment,
        text: &str,
        rows: &Rows,
        mut marks: Marks,
    ) -> Result<Value, String> {
        self.learn_order(moment, text, rows);
        let is_ambiguous = moment.dates[0] != moment.dates[1];
        // Any line may settle the order, so a file is searched from its top.
        if is_ambiguous
            && self.order.is_none()
            && let Some(mut rows) = rows.again()
        {
            while self.order.is_none() && rows.advance().unwrap_or(false) {
                self.learn(&rows, &mut marks);
            }
        }
        let date = match &self.order {
            Some((order, witness)) => moment.dates[*order].ok_or_else(|| {
                format!(
                    "{witness} has day and month the other way round; mend one of them, as a \
                     column has one order, and one --date-format"
                )
            })?,
            None => moment.dates[0].filter(|_| !is_ambiguous).ok_or_else(|| {
                let s = if text.contains('/') { '/' } else { '-' };
                let formats = format!("--date-format %d{s}%m{s}%Y or --date-format %m{s}%d{s}%Y");
                format!("either the day or the month could come first; give {formats}")
            })?,
        };
        if self.column.ty() == Type::Timestamp {
            moment.to_timestamp(date).map(Value::Timestamp).ok_or_else(|| {
                let remedy = format!("if it means no end, give --null '{text}' and use timestamp?");
                format!("it is out of range, as the last day is 9999-12-30; {remedy}")
            })
        } else if moment.time.unwrap_or_default() == Time::midnight() && moment.offset.is_zero() {
            // Spreadsheets give a date the time 00:00:00, which is all that may be dropped.
            Ok(Value::Date(date))
        } else {
            Err("it has a time of day; make the column a timestamp".into())
        }
    }
}

fn expected(ty: Type, options: &Options) -> &'static str {
    match (Kind::of(ty), options.decimal_mark()) {
        (Kind::Bool, _) => "true or false",
        (Kind::Bytes, _) => r"\x and two hexadecimal digits for each byte",
        (Kind::Moment, _) if options.date_format.is_some() => "a day that fits --date-format",
        (Kind::Moment, _) => "a real day, as in 2024-01-31 08:30+01:00, or else a --date-format",
        (_, Some(Mark::Comma)) => "a number such as -1.234,5, because of --decimal-comma",
        (_, Some(Mark::Point)) => "a number such as -1,234.5, because of --decimal-point",
        (_, None) => "a number such as -1234.5, or -1234,5 as with --decimal-comma",
    }
}
