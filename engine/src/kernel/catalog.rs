//! The tables and indexes of an open database.
//!
//! A table is a sequence of [`Shape`]s. A compaction or a migration adds one, which the views from
//! then on read, while older snapshots go on with the one that they had.
//!
//! A *view* says which transactions have committed, and a snapshot is a hold on one. Views have
//! *serial numbers*, which grow, and the catalog dates each of its changes by the first view to see it.

mod columns;
mod debt;
mod index;
mod method;
mod shape;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

pub(crate) use columns::{Columns, Datums, Generation};
use debt::Debt;
use forescan_bufmgr::{FileId, PagedFile};
pub(crate) use index::IndexState;
pub use method::IndexMethod;
use parking_lot::{Mutex, RwLock};
pub(crate) use shape::Shape;

use super::index_build::Arrivals;
use super::manifest::TableEntry;
use super::records::RowCounts;
use super::sequence::Sequence;
use crate::{Error, Result};

/// A serial number that is later than that of every view.
pub(crate) const NEVER: u64 = u64::MAX;

pub(crate) struct TableState {
    id: FileId,
    /// The shapes that some snapshot may still read, oldest first. The last is the current one.
    shapes: RwLock<Vec<Arc<Shape>>>,
    /// The current shape's `since`, to be read without the lock.
    reshaped_at: AtomicU64,
    /// How often the current shape has been replaced, for whatever reason.
    shape_changes: AtomicU64,
    /// Shared by each write of a row; held alone to change the shape, or to check the table. While
    /// an index is being built, it has the place where writers note their rows.
    pub(crate) gate: RwLock<Option<Arc<Arrivals>>>,
    /// Held by vacuum, and by whoever must exclude it.
    pub(crate) upkeep: Mutex<()>,
    pub(crate) debt: Debt,
    /// The rows of all transactions whose commit has been logged.
    pub(crate) rows: AtomicU64,
    pub(crate) sequence: Sequence,
    /// Whether it may be at either end of a foreign key.
    pub(crate) is_linked: AtomicBool,
    /// The first view that sees the table's loaded rows.
    pub(crate) created_at: u64,
    /// A transaction with an older view that has used the table cannot commit.
    pub(crate) changed_at: AtomicU64,
    pub(crate) dropped_at: AtomicU64,
}

impl TableState {
    pub(crate) fn new(id: FileId, shape: Shape, rows: u64) -> Self {
        Self {
            id,
            reshaped_at: shape.since.into(),
            shape_changes: AtomicU64::new(0),
            shapes: RwLock::new(vec![Arc::new(shape)]),
            gate: RwLock::new(None),
            upkeep: Mutex::new(()),
            debt: Debt::default(),
            rows: AtomicU64::new(rows),
            sequence: Sequence::default(),
            is_linked: AtomicBool::new(false),
            created_at: 0,
            changed_at: AtomicU64::new(0),
            dropped_at: AtomicU64::new(NEVER),
        }
    }

    /// A table goes by the id of its first file of rows, for life.
    #[inline]
    pub(crate) fn id(&self) -> FileId {
        self.id
    }

    pub(crate) fn name(&self) -> String {
        self.shape().name.clone()
    }

    /// The current shape.
    #[inline]
    pub(crate) fn shape(&self) -> Arc<Shape> {
        self.shape_at(NEVER)
    }

    /// The shape that view number `serial` reads. The caller holds that view.
    #[inline]
    pub(crate) fn shape_at(&self, serial: u64) -> Arc<Shape> {
        let shapes = self.shapes.read();
        shapes.iter().rfind(|shape| shape.since <= serial).unwrap_or(&shapes[0]).clone()
    }

    /// Whether view number `serial` can go on using `shape`, because the shape is no newer than the view,
    /// and no compaction or migration has replaced it.
    #[inline]
    pub(crate) fn still_has(&self, shape: &Shape, serial: u64) -> bool {
        shape.since <= serial && shape.since == self.reshaped_at.load(SeqCst)
    }

    /// Makes `shape` the current one, in place of any that has the same `since`.
    pub(crate) fn set_shape(&self, shape: Shape) {
        let mut shapes = self.shapes.write();
        shapes.pop_if(|last| last.since == shape.since);
        self.shape_changes.fetch_add(1, SeqCst);
        self.reshaped_at.store(shape.since, SeqCst);
        shapes.push(Arc::new(shape));
    }

    /// A shape that is taken after this call is the current one for as long as the number stays.
    #[inline]
    pub(crate) fn shape_changes(&self) -> u64 {
        self.shape_changes.load(SeqCst)
    }

    /// Forgets the shapes that only views before number `oldest` would read.
    pub(crate) fn forget_shapes_before(&self, oldest: u64) {
        let mut shapes = self.shapes.write();
        let unread = shapes[1..].iter().take_while(|next| next.since <= oldest).count();
        shapes.drain(..unread);
    }

    /// Fails if the table had been dropped when view number `serial` was made.
    #[inline]
    pub(crate) fn check_exists(&self, serial: u64) -> Result<()> {
        let dropped_at = self.dropped_at.load(SeqCst);
        if dropped_at > serial || dropped_at == NEVER {
            Ok(())
        } else {
            Err(dropped("table", &self.name()))
        }
    }

    pub(crate) fn count_commit(&self, counts: RowCounts) {
        self.rows.fetch_add(counts.added.wrapping_sub(counts.removed), Relaxed);
        self.shape().heap.rows.add_garbage(counts.removed);
        self.debt.inserts.fetch_add(counts.added.saturating_sub(counts.removed), Relaxed);
    }

    pub(crate) fn count_abort(&self, counts: RowCounts) {
        self.shape().heap.rows.add_garbage(counts.added);
    }

    /// Every file of the table and its indexes.
    pub(crate) fn files(&self) -> Vec<Arc<PagedFile>> {
        self.shape().files()
    }

    /// The table as it is now, given its number of rows.
    pub(crate) fn entry(&self, rows: u64) -> TableEntry {
        TableEntry { rows, id_limit: self.sequence.limit(), ..self.shape().entry(self.id) }
    }
}

fn dropped(what: &str, name: &str) -> Error {
    Error::invalid(format!("the {what} {name:?} has been dropped"))
}
