//! The next few rows of a scan, copied out of their pages and lent to the caller one by one.
//!
//! Copying is what keeps latches away from the caller's code, and lets a page be latched once for
//! many rows.

use forescan_heap::{Cell, Cells, Datum};

/// About a leaf's worth.
pub(crate) const MOST_ROWS: usize = 512;
/// A chunk ends early once its texts and byte strings are this long, to stay in the CPU's cache.
const MOST_BYTES: usize = 64 << 10;

/// A lent row.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    cells: &'a [Cell],
    store: &'a Cells,
}

impl<'a> Row<'a> {
    /// The nth row in a list of rows of `width` values each.
    #[inline(always)]
    pub fn new(store: &'a Cells, width: usize, index: usize) -> Self {
        Self { cells: &store.cells()[index * width..][..width], store }
    }

    /// The value of the nth column that was asked for.
    #[inline(always)]
    pub fn get(self, index: usize) -> Option<Datum<'a>> {
        self.cells.get(index).map(|&cell| self.store.get(cell))
    }

    /// That value, if it is a [`Datum::Word`]. This is quicker than [`get`](Self::get).
    #[inline(always)]
    pub fn word(self, index: usize) -> Option<u64> {
        if let Some(&Cell::Word(word)) = self.cells.get(index) { Some(word) } else { None }
    }

    /// All values.
    pub fn values(self) -> impl Iterator<Item = Datum<'a>> {
        self.cells.iter().map(move |&cell| self.store.get(cell))
    }
}

#[derive(Default)]
pub(crate) struct Chunk {
    pub(crate) cells: Cells,
    /// Where each row came from: its place in its batch, or its slot.
    pub(crate) origins: Vec<u16>,
    width: usize,
    taken: usize,
    refused: usize,
    /// The last rows in a row that were refused.
    refused_run: std::ops::Range<usize>,
}

impl Chunk {
    pub(crate) fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    pub(crate) fn clear(&mut self) {
        self.cells.clear();
        self.origins.clear();
        (self.taken, self.refused, self.refused_run) = (0, 0, 0..0);
    }

    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.cells.buffered_bytes() >= MOST_BYTES
    }

    /// Moves to the next row, if the chunk has one.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> bool {
        let has_row = self.taken < self.origins.len();
        self.taken += usize::from(has_row);
        has_row
    }

    /// Lends up to `most` rows, from the current on.
    #[inline(always)]
    pub(crate) fn lend<C: ?Sized, E>(
        &mut self,
        most: usize,
        context: &C,
        each: impl FnMut(Row<'_>, &C) -> Result<(), E>,
    ) -> Result<(), E> {
        let first = self.taken - 1;
        self.taken = first.saturating_add(most).min(self.origins.len());
        let cells = &self.cells.cells()[first * self.width..];
        lend_each(cells, &self.cells, (self.taken - first, self.width), context, each)
    }

    /// Goes back to just before the row from `origin`, if it is in the chunk.
    pub(crate) fn go_back_to(&mut self, origin: u16) -> bool {
        self.origins.binary_search(&origin).map(|index| self.taken = index).is_ok()
    }

    /// The caller did not want the current row after all.
    pub(crate) fn refuse(&mut self) {
        self.refused += 1;
        if self.refused_run.end + 1 != self.taken {
            self.refused_run.start = self.taken - 1;
        }
        self.refused_run.end = self.taken;
    }

    /// The rows that the caller has taken and kept.
    pub(crate) fn returned(&self) -> u64 {
        self.taken.saturating_sub(self.refused) as u64
    }

    #[inline(always)]
    pub(crate) fn row(&self) -> Row<'_> {
        Row::new(&self.cells, self.width, self.taken - 1)
    }

    /// Where the last row that the caller kept came from.
    pub(crate) fn last_kept(&self) -> Option<u16> {
        let kept =
            if self.refused_run.end == self.taken { self.refused_run.start } else { self.taken };
        kept.checked_sub(1).map(|index| self.origins[index])
    }

    #[inline]
    pub(crate) fn origin(&self) -> Option<u16> {
        self.taken.checked_sub(1).map(|index| self.origins[index])
    }
}

/// The caller's loop, over at least one row. As a function of its own it has all the registers, and
/// the compiler knows that nothing changes what its reference parameters point to.
#[inline(never)]
fn lend_each<C: ?Sized, E>(
    mut rest: &[Cell],
    store: &Cells,
    (rows, width): (usize, usize),
    context: &C,
    mut each: impl FnMut(Row<'_>, &C) -> Result<(), E>,
) -> Result<(), E> {
    // With the first row done apart, the loop starts with the caller's sums in registers.
    let Some(cells) = rest.split_off(..width) else { return Ok(()) };
    each(Row { cells, store }, context)?;
    for _ in 1..rows {
        let Some(cells) = rest.split_off(..width) else { break };
        each(Row { cells, store }, context)?;
    }
    Ok(())
}
