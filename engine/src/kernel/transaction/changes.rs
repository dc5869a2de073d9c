//! Changes to rows, checked and encoded, that are still to be made.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use forescan_bufmgr::{PageNo, Tid};
use forescan_heap::Datum;
use forescan_index::NewEntry;

use super::TransactionState;
use crate::kernel::catalog::{Datums, Shape, TableState};
use crate::kernel::index_build::Arrivals;
use crate::{Column, Result, ValueRef};

/// For a delete, which has no new values.
pub(crate) const NO_VALUES: Option<(&[usize], std::iter::Empty<ValueRef<'static>>)> = None;

/// The version that a change replaces or deletes.
#[derive(Clone, Copy)]
pub(crate) struct Old<'r> {
    pub(super) version: Tid,
    /// All the columns that the table had when it was read.
    pub(crate) row: forescan_heap::Row<'r>,
}

/// The table that is to be changed. Its indexes stay as they are here for as long as the transaction
/// can write, since a change to them is a conflict.
pub(super) struct Target {
    pub(super) table: Arc<TableState>,
    pub(super) shape: Arc<Shape>,
    /// Where to note new rows, if an index is being built.
    pub(super) arrivals: Option<Arc<Arrivals>>,
    /// As [`TableState::shape_changes`], before `shape` was taken.
    pub(super) shape_changes: u64,
}

impl Target {
    /// Whether it serves a later write to `table`. An index build or a migration would make that write a
    /// conflict, but an added column does not, and so must be noticed here.
    #[inline]
    pub(super) fn is_still(&self, table: &Arc<TableState>) -> bool {
        Arc::ptr_eq(&self.table, table) && self.shape_changes == table.shape_changes()
    }
}

/// A list of changes to one [`Target`]. The ranges in it are places in `bytes`.
#[derive(Default)]
pub(super) struct Changes {
    pub(super) rows: Vec<RowChange>,
    /// For each index, one for each row.
    keys: Vec<Vec<KeyChange>>,
    bytes: Vec<u8>,
}

/// An insert, an update or a delete, as there is a new row, an old one, or both.
pub(super) struct RowChange {
    pub(super) old: Option<Tid>,
    new: Range<usize>,
    /// Whether the old row's index entries can serve the new one.
    pub(super) same_keys: bool,
}

/// A row's keys in one index. A row that is absent has an empty key.
struct KeyChange {
    old: Range<usize>,
    /// It is followed by room for its TID.
    new: Range<usize>,
    /// The length of the new key's unique part, or 0 if it has none.
    unique: usize,
}

impl Changes {
    pub(super) fn clear(&mut self) {
        self.rows.clear();
        self.keys.iter_mut().for_each(Vec::clear);
        self.bytes.clear();
    }

    pub(super) fn shrink_to(&mut self, bytes: usize) {
        self.bytes.shrink_to(bytes);
    }

    /// About how much memory the changes take.
    pub(super) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// A new row as the heap stores it. A delete's is empty.
    #[inline]
    pub(super) fn new_row(&self, row: usize) -> &[u8] {
        &self.bytes[self.rows[row].new.clone()]
    }

    /// A row's old key and its new key in the table's nth index.
    #[inline]
    pub(super) fn keys(&self, row: usize, index: usize) -> [&[u8]; 2] {
        let KeyChange { old, new, .. } = &self.keys[index][row];
        [&self.bytes[old.clone()], &self.bytes[new.clone()]]
    }

    /// A new row's entry. Until the row has been [placed](Self::place), it is after all with its key.
    #[inline]
    pub(super) fn entry(&self, row: usize, index: usize) -> NewEntry<'_> {
        let KeyChange { new, unique, .. } = &self.keys[index][row];
        NewEntry { entry: &self.bytes[new.start..new.end + Tid::SIZE], prefix: *unique }
    }

    /// Gives a new row's entries their TID.
    #[inline]
    pub(super) fn place(&mut self, row: usize, tid: Tid) {
        for keys in &self.keys {
            self.bytes[keys[row].new.end..][..Tid::SIZE].copy_from_slice(&tid.to_bytes());
        }
    }

    /// Adds a change. The new values are for the columns at the given positions; other columns keep
    /// their old value or their default. After an error, the list can take no more until it is cleared.
    #[inline]
    pub(super) fn push<'v>(
        &mut self,
        tx: &mut TransactionState,
        Target { table, shape, arrivals, .. }: &Target,
        old: Option<Old<'_>>,
        new: Option<(&[usize], impl Iterator<Item = ValueRef<'v>>)>,
    ) -> Result<()> {
        let columns = shape.schema().columns();
        // These lists are large, so they are filled where they stand. An absent row's stays empty.
        let (mut old_values, mut new_values) = (Datums::new(), Datums::new());
        if let Some(old) = old {
            // A column may have been added since either was taken. It can only have its default.
            old_values.extend(old.row.values().take(columns.len()));
            old_values.extend(columns[old_values.len()..].iter().map(Column::default_datum));
        }
        let start = self.bytes.len();
        if let Some((positions, values)) = new {
            match old {
                Some(_) => new_values.extend_from_slice(&old_values),
                None if positions.len() == columns.len() => {
                    // No default is needed. The loop is quicker than `SmallVec::resize`.
                    columns.iter().for_each(|_| new_values.push(Datum::Null))
                }
                None => new_values.extend(columns.iter().map(Column::default_datum)),
            }
            let values = values.map(shorten);
            shape.columns.append(positions, values, &mut new_values, &mut self.bytes)?;
        }
        let new = start..self.bytes.len();
        let same_keys = self.push_keys(shape, &old_values, &new_values)?
            && arrivals.as_ref().is_none_or(|it| it.has_same_key(&old_values, &new_values));
        if table.is_linked.load(Relaxed) {
            tx.note_references(table, [&old_values, &new_values])?;
        }
        self.rows.push(RowChange { old: old.map(|old| old.version), new, same_keys });
        Ok(())
    }

    /// Encodes a row's keys in each index, and returns whether they all stay as they were.
    fn push_keys(&mut self, shape: &Shape, old: &[Datum<'_>], new: &[Datum<'_>]) -> Result<bool> {
        let (bytes, mut same_keys) = (&mut self.bytes, !old.is_empty());
        if self.keys.len() != shape.indexes.len() {
            self.keys.resize_with(shape.indexes.len(), Vec::new);
        }
        for (index, keys) in shape.indexes.iter().zip(&mut self.keys) {
            let encode = |row: &[Datum<'_>], bytes: &mut Vec<u8>| match row {
                [] => Ok(None),
                _ => index.encode(|place| row[index.codec().columns[place].column], bytes),
            };
            let start = bytes.len();
            encode(old, bytes)?;
            let middle = bytes.len();
            let unique = encode(new, bytes)?;
            let (old, new) = (start..middle, middle..bytes.len());
            bytes.extend_from_slice(&Tid { page: PageNo(u32::MAX), ..Tid::default() }.to_bytes());
            same_keys = same_keys && bytes[old.clone()] == bytes[new.clone()];
            let unique = unique.filter(|_| index.definition.is_unique).unwrap_or(0);
            keys.push(KeyChange { old, new, unique });
        }
        Ok(same_keys)
    }
}

/// Lets a value live only as long as the row that it goes into.
fn shorten<'short, 'long: 'short>(value: ValueRef<'long>) -> ValueRef<'short> {
    value
}
