//! The tables and indexes of an open database.

mod debt;
mod keys;
mod method;
mod shape;

use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use debt::Debt;
use forescan_bufmgr::{FileId, PagedFile};
use forescan_executor::Ranges;
pub(crate) use keys::IndexKeys;
pub use method::IndexMethod;
use parking_lot::{Mutex, MutexGuard, RwLock};
pub(crate) use shape::{Datums, Shape};

use super::manifest::{FileEntry, IndexEntry, TableEntry};
use super::records::RowCounts;
use super::settings::Settings;
use crate::{Error, Result, ValueRef};

const UNIQUE_LOCKS: usize = 64;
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
        self.debt.count_inserts(counts.added.saturating_sub(counts.removed));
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
            heaps: self.heap.heaps().map(|heap| (file_entry(heap.file()), heap.garbage())),
            indexes: shape.indexes.iter().map(|index| index.entry()).collect(),
        }
    }
}

fn file_entry(file: &PagedFile) -> FileEntry {
    FileEntry { id: file.id(), pages: file.settled_pages() }
}

fn dropped(what: &str, name: &str) -> Error {
    Error::invalid(format!("the {what} {name:?} has been dropped"))
}

pub(crate) struct IndexState {
    keys: IndexKeys,
    pub(crate) index: Arc<forescan_executor::Index>,
    /// As [`IndexEntry::seed`].
    seed: u64,
    /// Older views may see versions that have no entry, so they cannot use the index.
    pub(crate) created_at: u64,
    dropped_at: AtomicU64,
    unique_locks: [Mutex<()>; UNIQUE_LOCKS],
}

impl std::ops::Deref for IndexState {
    type Target = IndexKeys;

    #[inline]
    fn deref(&self) -> &IndexKeys {
        &self.keys
    }
}

impl IndexState {
    pub(crate) fn new(
        keys: IndexKeys,
        file: Arc<PagedFile>,
        seed: u64,
        settings: &Settings,
        created_at: u64,
    ) -> Arc<Self> {
        let method = keys.definition.method.open(file, seed, settings.hash_mask);
        let index = Arc::new(forescan_executor::Index::new(method, keys.codec.clone()));
        Arc::new(Self {
            keys,
            index,
            seed,
            created_at,
            dropped_at: NEVER.into(),
            unique_locks: [const { Mutex::new(()) }; _],
        })
    }

    #[inline]
    pub(crate) fn file(&self) -> &Arc<PagedFile> {
        self.index.method.file()
    }

    pub(crate) fn entry(&self) -> IndexEntry {
        IndexEntry {
            name: self.name.clone(),
            file: file_entry(self.file()),
            definition: self.definition.clone(),
            seed: self.seed,
        }
    }

    /// Checks a prefix of the key, and the bounds on the column after it, and adds their range.
    #[inline]
    pub(crate) fn push_range<'v>(
        &self,
        prefix: impl Iterator<Item = ValueRef<'v>>,
        bounds: [Bound<ValueRef<'_>>; 2],
        ranges: &mut Ranges,
    ) -> Result<()> {
        let prefix = self.datums(prefix)?;
        let has_bounds = !matches!(bounds, [Bound::Unbounded, Bound::Unbounded]);
        if !self.index.capabilities.is_ordered && (has_bounds || prefix.len() < self.codec.key_len)
        {
            return Err(self.needs_whole_key());
        }
        let bounds = match has_bounds {
            true => self.key_column(prefix.len())?.bounds(bounds)?,
            false => Some([Bound::Unbounded; 2]),
        };
        match bounds {
            Some(bounds) => ranges.push(&self.codec.columns, &prefix, bounds),
            None => ranges.push_empty(),
        }
        Ok(())
    }

    /// Fails unless view number `serial` can use the index.
    #[inline]
    pub(crate) fn check_usable(&self, serial: u64) -> Result<()> {
        if self.dropped_at.load(SeqCst) <= serial {
            return Err(dropped("index", &self.name));
        }
        if self.created_at <= serial { Ok(()) } else { Err(Error::Conflict) }
    }

    pub(crate) fn mark_dropped(&self, serial: u64) {
        self.dropped_at.store(serial, SeqCst);
        self.index.is_dropped.store(true, SeqCst);
    }

    /// Lets one writer of a unique key through at a time, so that the second always sees the first.
    pub(crate) fn lock_key(&self, key: &[u8]) -> MutexGuard<'_, ()> {
        let hash = key.iter().fold(0u8, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte));
        self.unique_locks[usize::from(hash) % UNIQUE_LOCKS].lock()
    }
}
