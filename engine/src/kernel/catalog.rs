//! The tables and indexes of an open database.

mod debt;
mod index;
mod method;
mod shape;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use debt::Debt;
use forescan_bufmgr::{FileId, PagedFile};
pub(crate) use index::IndexState;
pub use method::IndexMethod;
use parking_lot::{Mutex, RwLock};
pub(crate) use shape::{Datums, Shape};

use super::manifest::{FileEntry, TableEntry};
use super::records::RowCounts;
use crate::{Error, Result};

/// The serial number of a view that will never be.
pub(crate) const NEVER: u64 = u64::MAX;

pub(crate) struct TableState {
    pub(crate) name: String,
    pub(crate) heap: Arc<forescan_heap::Table>,
    pub(crate) fill_factor: u8,
    shape: RwLock<Arc<Shape>>,
    /// Shared by each write of a row; held alone to change the shape, or to check the table.
    pub(crate) gate: RwLock<()>,
    /// Held by vacuum, and by whoever must exclude it.
    pub(crate) upkeep: Mutex<()>,
    pub(crate) debt: Debt,
    /// The rows of all transactions whose commit has been logged.
    pub(crate) rows: AtomicU64,
    /// The first view that sees the table's loaded rows.
    pub(crate) created_at: u64,
    /// A transaction with an older view that has used the table cannot commit.
    pub(crate) changed_at: AtomicU64,
    pub(crate) dropped_at: AtomicU64,
}

impl TableState {
    pub(crate) fn new(
        name: String,
        heap: forescan_heap::Table,
        fill_factor: u8,
        shape: Shape,
        rows: u64,
    ) -> Self {
        Self {
            name,
            heap: Arc::new(heap),
            fill_factor,
            shape: RwLock::new(Arc::new(shape)),
            gate: RwLock::new(()),
            upkeep: Mutex::new(()),
            debt: Debt::default(),
            rows: AtomicU64::new(rows),
            created_at: 0,
            changed_at: AtomicU64::new(0),
            dropped_at: AtomicU64::new(NEVER),
        }
    }

    /// A table goes by the id of its file of rows.
    #[inline]
    pub(crate) fn id(&self) -> FileId {
        self.heap.rows.file().id()
    }

    #[inline]
    pub(crate) fn shape(&self) -> Arc<Shape> {
        self.shape.read().clone()
    }

    pub(crate) fn set_shape(&self, shape: Shape) {
        *self.shape.write() = Arc::new(shape);
    }

    /// Fails if the table had been dropped when view number `serial` was made.
    #[inline]
    pub(crate) fn check_exists(&self, serial: u64) -> Result<()> {
        let dropped_at = self.dropped_at.load(SeqCst);
        if dropped_at > serial || dropped_at == NEVER {
            Ok(())
        } else {
            Err(dropped("table", &self.name))
        }
    }

    pub(crate) fn count_commit(&self, counts: RowCounts) {
        self.rows.fetch_add(counts.added.wrapping_sub(counts.removed), Relaxed);
        self.heap.rows.add_garbage(counts.removed);
        self.debt.inserts.fetch_add(counts.added.saturating_sub(counts.removed), Relaxed);
    }

    pub(crate) fn count_abort(&self, counts: RowCounts) {
        self.heap.rows.add_garbage(counts.added);
    }

    /// Every file of the table and its indexes.
    pub(crate) fn files(&self) -> Vec<Arc<PagedFile>> {
        let shape = self.shape();
        let indexes = shape.indexes.iter().map(|index| index.file());
        self.heap.heaps().map(|heap| heap.file()).into_iter().chain(indexes).cloned().collect()
    }

    /// The table as it is now, given its number of rows.
    pub(crate) fn entry(&self, rows: u64) -> TableEntry {
        let shape = self.shape();
        TableEntry {
            name: self.name.clone(),
            schema: shape.schema.clone(),
            fill_factor: self.fill_factor,
            rows,
            heaps: self.heap.heaps().map(|heap| (FileEntry::of(heap.file()), heap.garbage())),
            indexes: shape.indexes.iter().map(|index| index.entry()).collect(),
        }
    }
}

fn dropped(what: &str, name: &str) -> Error {
    Error::invalid(format!("the {what} {name:?} has been dropped"))
}
