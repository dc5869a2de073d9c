//! Finds one row by its key, for snapshots and transactions alike.

use std::cell::Cell;
use std::ops::Bound;

use forescan_bufmgr::{PinSet, Tid};
use forescan_executor::{Located, Ranges, probe};
use forescan_heap::{OwnScans, Viewer};

use crate::transaction::Shared;
use crate::{Database, Error, Index, Key, Result, Row};

thread_local! {
    /// Kept from one look-up to the next, so that a look-up allocates nothing.
    static RANGES: Cell<Ranges> = Cell::default();
    static ROW: Cell<Vec<u8>> = Cell::default();
}

pub(crate) struct LookUp<'a, R> {
    pub(crate) db: &'a Database,
    pub(crate) pins: &'a PinSet,
    pub(crate) viewer: Viewer<'a>,
    pub(crate) index: &'a Index<R>,
    pub(crate) transaction: Option<(&'a Shared, &'a OwnScans)>,
}

impl<R> LookUp<'_, R> {
    /// Copies the first row with `key` into `row`, and says where its version is.
    fn find(&self, key: impl Key, row: &mut Vec<u8>) -> Result<Option<Tid>> {
        let (index, heap) = (self.index.state(), &self.index.table().state().heap);
        let mut ranges = RANGES.try_with(Cell::take).unwrap_or_default();
        ranges.clear();
        ranges.push(&index.codec.columns, &index.datums(0, key.values())?, [Bound::Unbounded; 2]);
        let (range, snapshots) = (ranges.get(0), &self.db.storage().transactions.snapshots);
        // Found or not: that a key is absent is something read too.
        self.transaction.inspect(|(shared, _)| shared.note_read(index.file().id(), range));
        let horizon = || match self.transaction {
            Some((_, scans)) => snapshots.horizon().with_own(scans.readers(self.viewer.own)),
            None => snapshots.horizon(),
        };
        let copy =
            |root, page: forescan_heap::HeapPage<'_>| Located::copy(page, root, self.viewer, row);
        let located = probe(self.pins, (heap, &index.index), range, horizon, copy)?;
        let _ = RANGES.try_with(|kept| kept.set(ranges));
        Ok(located.map(|located| located.complete(self.pins, heap, row)).transpose()?)
    }

    /// Like [`find`](Self::find), for a caller that means exactly one row.
    pub(crate) fn find_unique(&self, key: impl Key, row: &mut Vec<u8>) -> Result<Option<Tid>> {
        let index = self.index.state();
        if !index.definition.is_unique || key.values().count() < index.codec.key_len {
            return Err(Error::invalid(format!(
                "many rows may have this key in index {:?}: give the whole key of a unique index, or use update_all or delete_all",
                index.name
            )));
        }
        self.find(key, row)
    }

    pub(crate) fn get(&self, key: impl Key) -> Result<Option<R>>
    where
        R: Row,
    {
        let mut bytes = ROW.try_with(Cell::take).unwrap_or_default();
        let row = self
            .find(key, &mut bytes)?
            .map(|tid| self.index.table().decode((tid, &bytes)))
            .transpose();
        if bytes.capacity() <= 1 << 16 {
            let _ = ROW.try_with(|kept| kept.set(bytes));
        }
        row
    }
}
