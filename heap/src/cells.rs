//! Values copied out of pages, so that they can be lent to a caller with no latch held.

use forescan_bufmgr::Damage;
use forescan_bufmgr::page::field;
use smallvec::SmallVec;

use crate::{Datum, Field, Kind};

/// A copied value. Those longer than a word lie in the buffers of their [`Cells`].
#[derive(Clone, Copy, Debug)]
pub enum Cell {
    /// No value.
    Null,
    /// As [`Datum::Word`].
    Word(u64),
    /// Where an `i128` begins.
    Wide(u32),
    /// Where a text begins and ends.
    Text(u32, u32),
    /// Where a byte string begins and ends.
    Bytes(u32, u32),
}

/// A reusable list of values.
#[derive(Clone, Debug, Default)]
pub struct Cells {
    cells: Vec<Cell>,
    text: String,
    bytes: SmallVec<[u8; 32]>,
}

impl Cells {
    /// Forgets the values, and the memory of any that was huge.
    #[inline]
    pub fn clear(&mut self) {
        if self.buffered_bytes() > 1 << 20 {
            *self = Self::default();
        }
        self.cells.clear();
        self.text.clear();
        self.bytes.clear();
    }

    /// The values.
    #[inline]
    pub fn cells(&self) -> &[Cell] {
        &self.cells
    }

    /// The size of the values that are longer than a word.
    #[inline]
    pub fn buffered_bytes(&self) -> usize {
        self.text.len() + self.bytes.len()
    }

    /// Keeps the first `count` values.
    pub fn truncate(&mut self, count: usize) {
        self.cells.truncate(count);
    }

    /// Adds many values that are words.
    #[inline]
    pub fn extend_words(&mut self, words: impl Iterator<Item = u64>) {
        self.cells.extend(words.map(Cell::Word));
    }

    /// Adds a copy of a value.
    #[inline(always)]
    pub fn push(&mut self, value: Datum<'_>) {
        let cell = self.cell_for(value);
        self.cells.push(cell);
    }

    #[inline(always)]
    fn cell_for(&mut self, value: Datum<'_>) -> Cell {
        match value {
            Datum::Null => Cell::Null,
            Datum::Word(word) => Cell::Word(word),
            Datum::Wide(wide) => Cell::Wide(self.store(&wide.to_le_bytes())),
            Datum::Bytes(bytes) => Cell::Bytes(self.store(bytes), self.bytes.len() as u32),
            Datum::Text(text) => {
                let start = self.text.len() as u32;
                self.text.push_str(text);
                Cell::Text(start, self.text.len() as u32)
            }
        }
    }

    fn store(&mut self, bytes: &[u8]) -> u32 {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(bytes);
        start
    }

    /// Adds some fields of a row: all of them, or on damage none.
    #[inline(always)]
    pub fn push_fields(
        &mut self,
        fields: &[Field],
        row: &[u8],
        defaults: &[u8],
    ) -> Result<(), Damage> {
        let before = self.cells.len();
        for field in fields {
            match field.read(row, defaults) {
                Ok(value) => self.push(value),
                Err(damage) => {
                    self.cells.truncate(before);
                    return Err(damage);
                }
            }
        }
        Ok(())
    }

    /// Adds the same fields of many rows, as far as the first that is damaged, and returns how many.
    /// It goes column by column, so that each loop knows its kind, and its loads overlap.
    #[inline]
    pub fn push_rows(&mut self, fields: &[Field], mut rows: &[&[u8]], defaults: &[u8]) -> usize {
        let (mut cells, width) = (std::mem::take(&mut self.cells), fields.len());
        let start = cells.len();
        cells.resize(start + rows.len() * width, Cell::Null);
        for (first, &field) in (start..).zip(fields) {
            let column = (cells.get_mut(first..).unwrap_or_default(), width);
            let sound = match field.kind {
                Kind::I64 | Kind::U64 | Kind::F64 => {
                    self.fill(column, field.of_kind(Kind::I64), rows, defaults)
                }
                Kind::I32 => self.fill(column, field.of_kind(Kind::I32), rows, defaults),
                _ => self.fill(column, field, rows, defaults),
            };
            rows = &rows[..sound];
        }
        cells.truncate(start + rows.len() * width);
        self.cells = cells;
        rows.len()
    }

    #[inline(always)]
    fn fill(
        &mut self,
        (cells, stride): (&mut [Cell], usize),
        field: Field,
        rows: &[&[u8]],
        defaults: &[u8],
    ) -> usize {
        for (index, row) in rows.iter().enumerate() {
            let Ok(value) = field.read(row, defaults) else { return index };
            cells[index * stride] = self.cell_for(value);
        }
        rows.len()
    }

    /// The value of one of these cells.
    #[inline(always)]
    pub fn get(&self, cell: Cell) -> Datum<'_> {
        match cell {
            Cell::Null => Datum::Null,
            Cell::Word(word) => Datum::Word(word),
            Cell::Wide(at) => Datum::Wide(i128::from_le_bytes(field(&self.bytes, at as usize))),
            Cell::Text(start, end) => Datum::Text(&self.text[start as usize..end as usize]),
            Cell::Bytes(start, end) => Datum::Bytes(&self.bytes[start as usize..end as usize]),
        }
    }
}
