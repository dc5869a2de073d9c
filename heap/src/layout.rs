//! Where a table's columns are in its rows, and were in the rows of earlier times.
//!
//! No change of columns rewrites a row. Each row's label says which *generation* of the columns it was
//! written under, and how many of them there were by then. Adding a column at the end only raises that
//! number. Dropping one, allowing NULL or widening a type moves cells, and so starts a generation.

use forescan_bufmgr::Damage;

use crate::row::{Label, MALFORMED, SHORT_VALUE};
use crate::{Datum, Field, Kind, StoredRow};

/// One column of one generation.
#[derive(Clone, Copy, Debug)]
pub struct StoredColumn<'a> {
    /// The same in every generation that has the column, and never given to another.
    pub id: u16,
    /// From one generation to the next, `I32` may become `I64`, and `Text` may become `Bytes`.
    pub kind: Kind,
    /// Once it allows NULL, it does so in all later generations.
    pub nullable: bool,
    /// Its value in rows from before it was added. Only the current generation's is used.
    pub default: Datum<'a>,
}

/// The places of a table's columns.
#[derive(Clone, Debug)]
pub struct Layout {
    /// Oldest first. The last is the current one.
    generations: Vec<Vec<Field>>,
    /// For each generation in turn, where it has each of the current columns.
    places: Vec<Option<Field>>,
    fields: Vec<Field>,
    defaults: Vec<u8>,
}

impl Layout {
    /// The most generations that rows can tell apart.
    pub const MOST_GENERATIONS: usize = Label::MOST_GENERATIONS;

    /// Lays out a table's generations, oldest first, each with at most 1,000 columns. A generation lists
    /// every column that it came to have. To the layout, a row of a later generation is malformed.
    ///
    /// # Panics
    /// Unless there are from 1 to [`MOST_GENERATIONS`](Self::MOST_GENERATIONS).
    pub fn new<'a>(columns: &[impl AsRef<[StoredColumn<'a>]>]) -> Self {
        assert!((1..=Self::MOST_GENERATIONS).contains(&columns.len()));
        let columns = Vec::from_iter(columns.iter().map(AsRef::as_ref));
        let generations = Vec::from_iter(
            columns.iter().enumerate().map(|(number, columns)| Field::lay_out(number, columns)),
        );
        let (current, fields) =
            (columns[columns.len() - 1], generations[columns.len() - 1].clone());
        let mut places = Vec::new();
        for (columns, fields) in columns.iter().zip(&generations) {
            places.extend(current.iter().map(|wanted| {
                columns.iter().position(|column| column.id == wanted.id).map(|at| fields[at])
            }));
        }
        let mut defaults = Vec::new();
        encode(
            &fields,
            &Vec::from_iter(current.iter().map(|column| column.default)),
            &mut defaults,
        );
        Self { generations, places, fields, defaults }
    }

    /// Each current column's place.
    #[inline]
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// All the fields of a row, dropped ones too, unless it has some that the layout does not know.
    #[inline]
    pub(crate) fn fields_of(&self, row: Label) -> Option<&[Field]> {
        self.generations.get(row.generation())?.get(..row.columns()).filter(|all| !all.is_empty())
    }

    /// Replaces `row` with the encoding of one value for each column, each of that column's kind.
    pub fn encode(&self, values: &[Datum<'_>], row: &mut Vec<u8>) {
        row.clear();
        self.append(values, row);
    }

    /// Like [`encode`](Self::encode), but the row goes after what `rows` holds.
    #[inline]
    pub fn append(&self, values: &[Datum<'_>], rows: &mut Vec<u8>) {
        encode(&self.fields, values, rows);
    }

    /// Reads one of this layout's [`fields`](Self::fields) from a row of any age.
    #[inline(always)]
    pub fn read<'a>(&'a self, field: Field, row: StoredRow<'a>) -> Result<Datum<'a>, Damage> {
        let datum = self.at_source(
            field,
            row,
            #[inline(always)]
            |place, row| place.datum(row, field.kind),
        );
        datum.ok_or(MALFORMED)
    }

    /// Calls `read` with the row that has a field's value, and the place of the value there. That
    /// is a row of defaults if `row` is older than the column.
    #[inline(always)]
    pub(crate) fn at_source<'a, T>(
        &'a self,
        field: Field,
        row: StoredRow<'a>,
        read: impl Fn(Field, StoredRow<'a>) -> Option<T>,
    ) -> Option<T> {
        let label = field.label_of(row)?;
        if field.is_in(label) {
            return read(field, row);
        }
        match *self.places.get(label.generation() * self.fields.len() + field.position())? {
            Some(place) if place.is_in(label) => read(place, row),
            _ if label.columns() == 0 => None,
            _ => read(field, self.defaults[..].into()),
        }
    }
}

fn encode(fields: &[Field], values: &[Datum<'_>], rows: &mut Vec<u8>) {
    let (label, cells_end) = Field::label_and_end(fields);
    let start = rows.len();
    rows.resize(start + cells_end, 0);
    rows[start..][..Label::SIZE].copy_from_slice(&label.to_bytes());
    let mut has_long_values = false;
    for (field, value) in fields.iter().zip(values) {
        let cell = &mut rows[start + field.offset()..];
        match (*value, field.kind) {
            (Datum::Null, _) => field.set_null(&mut rows[start..]),
            (Datum::Word(word), Kind::Bool) => cell[0] = word as u8,
            (Datum::Word(word), Kind::I32) => {
                cell[..4].copy_from_slice(&(word as u32).to_le_bytes())
            }
            (Datum::Word(word), _) => cell[..8].copy_from_slice(&word.to_le_bytes()),
            (Datum::Wide(wide), _) => cell[..16].copy_from_slice(&wide.to_le_bytes()),
            (Datum::Text(_) | Datum::Bytes(_), _) => match value.as_bytes() {
                Some(bytes) if bytes.len() <= SHORT_VALUE => append(rows, start, *field, bytes),
                _ => has_long_values = true,
            },
        }
    }
    if has_long_values {
        for (field, value) in fields.iter().zip(values) {
            if let Some(bytes) = value.as_bytes().filter(|bytes| bytes.len() > SHORT_VALUE) {
                append(rows, start, *field, bytes);
            }
        }
    }
}

/// Adds a text or a byte string to the row that begins at `start`.
#[inline]
fn append(rows: &mut Vec<u8>, start: usize, field: Field, bytes: &[u8]) {
    let offset = ((rows.len() - start) as u32).to_le_bytes();
    rows[start + field.offset()..][..4].copy_from_slice(&offset);
    let mut length = bytes.len();
    while length >= 0x80 {
        rows.push(length as u8 | 0x80);
        length >>= 7;
    }
    rows.push(length as u8);
    rows.extend_from_slice(bytes);
}

#[cfg(test)]
mod tests;
