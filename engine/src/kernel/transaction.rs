//! Transactions that write.

mod commit;
mod conflict;
mod ending;
mod key_set;
mod operation;
mod retry;
mod turns;

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::ThreadId;
use std::time::Duration;

pub(crate) use commit::Transactions;
pub use conflict::ConflictReport;
use conflict::Loss;
use forescan_bufmgr::{FileId, PinSet, Tid};
use forescan_heap::{Chunk, Field, Layout, OwnScans, Stamp, Viewer, Xid};
use forescan_index::KeyRange;
use key_set::KeySet;
use operation::Old;
use parking_lot::Mutex;
use smallvec::SmallVec;
use turns::Priority;

use crate::kernel::catalog::TableState;
use crate::kernel::look_up::{LookUp, with_spare};
use crate::kernel::records::RowCounts;
use crate::{Database, Error, Index, Key, Result, Row, Scan, Scannable, Table, ValueRef};

/// How far a transaction is kept apart from those that run beside it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Isolation {
    /// As if transactions ran one at a time: one that read what another has since changed gets
    /// [`Error::Conflict`] when it commits.
    #[default]
    Serializable,
    /// Only two writers of the same row or unique key conflict. This allows write skew.
    Snapshot,
}

/// When a commit reaches the disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// Before the commit returns.
    #[default]
    Durable,
    /// Within a fraction of a second, or with the next durable commit. A crash may lose the newest
    /// deferred commits, each as a whole.
    Deferred,
}

/// A transaction that can write. It sees the database as it was when it began, and its own changes.
///
/// [`Database::write`] commits one and retries it after a conflict. One that is dropped is rolled
/// back. An operation that fails has no effect, and the transaction can go on. Its first write to a
/// table waits while a closure has [priority](Database::write) there.
///
#[doc = shop!()]
/// let mut tx = db.begin()?;
/// tx.insert(&orders, &Order { id: 100, customer: 3, total: 9.5 })?;
/// assert!(tx.update(&by_id, 100, |order| order.total += 1.0)?);
/// assert_eq!(tx.update_all(tx.scan(&by_customer).prefix(3), |order| order.customer = 4)?, 11);
/// assert_eq!(tx.delete_all(tx.scan(&by_id).range(..10))?, 10);
/// tx.commit()?;
/// # Ok::<(), forescan::Error>(())
/// ```
pub struct Transaction {
    snapshot: forescan_heap::Snapshot,
    shared: Arc<Shared>,
    durability: Durability,
    /// [`Xid::NONE`] until the first write, and again after the end.
    xid: Xid,
    op: u32,
    scans: OwnScans,
    tables: RefCell<Vec<Used>>,
    writes: KeySet,
    /// The tables that it has signed in to write, and how long other transactions' turns held it up.
    signed_in: SmallVec<[FileId; 4]>,
    waited: Duration,
    has_turn: bool,
    /// Which run of its closure it is, from 1.
    attempt: u32,
    loss: Cell<Option<Loss>>,
    is_broken: Cell<bool>,
    row: Vec<u8>,
    keys: Vec<u8>,
    pins: PinSet,
    db: Database,
}

/// What a transaction shares with its scans, and with those who wait for it.
#[derive(Default)]
pub(crate) struct Shared {
    has_ended: AtomicBool,
    /// What it has read, if it is serializable.
    reads: Option<Mutex<KeySet>>,
    /// The thread that runs its closure, if it has one.
    closure_thread: Option<ThreadId>,
    xid: AtomicU64,
    /// Grows with each read and write, which tells those who wait that it is not idle.
    steps: AtomicU64,
    is_writing: AtomicBool,
    /// Whether another transaction of its thread has written to the tables of its turn.
    has_nested_write: AtomicBool,
}

impl Shared {
    #[inline]
    fn count_step(&self) {
        // A step that is lost in a race does no harm, and an atomic addition would slow every row.
        self.steps.store(self.steps.load(Relaxed) + 1, Relaxed);
    }

    #[inline]
    pub(crate) fn check_open(&self) -> Result<()> {
        self.count_step();
        if self.has_ended.load(Relaxed) {
            Err(Error::Ended { what: "transaction" })
        } else {
            Ok(())
        }
    }

    pub(crate) fn is_serializable(&self) -> bool {
        self.reads.is_some()
    }

    /// Notes that the transaction depends on a range of an index, or on all of a table.
    pub(crate) fn note_read(&self, file: FileId, range: KeyRange<'_>) {
        self.reads.as_ref().inspect(|reads| reads.lock().add(file, range));
    }
}

/// A table that a transaction has read or changed.
struct Used {
    table: Arc<TableState>,
    counts: RowCounts,
    /// For each heap, the versions that it wrote and then replaced, since it last vacuumed them.
    own_garbage: [u64; 2],
}

impl Used {
    fn is_changed(&self) -> bool {
        self.counts.added + self.counts.removed > 0
    }
}

/// For a delete, which has no new values.
const NO_VALUES: Option<(&[usize], std::iter::Empty<ValueRef<'static>>)> = None;

impl Transaction {
    pub(crate) fn begin(db: &Database, isolation: Isolation) -> Result<Self> {
        Self::begin_as(db, isolation, None, None)
    }

    fn begin_closure(db: &Database, priority: Option<Priority>) -> Result<Self> {
        let thread = std::thread::current().id();
        Self::begin_as(db, db.storage().settings.isolation, Some(thread), priority)
    }

    fn begin_as(
        db: &Database,
        isolation: Isolation,
        closure_thread: Option<ThreadId>,
        priority: Option<Priority>,
    ) -> Result<Self> {
        let (storage, transactions) = (db.storage(), &db.storage().transactions);
        storage.log()?;
        let is_serializable = isolation == Isolation::Serializable;
        let reads = is_serializable.then(Mutex::default);
        let shared = Arc::new(Shared { reads, closure_thread, ..Shared::default() });
        let has_turn = priority.is_some();
        if let Some(priority) = priority {
            transactions.turns.take(&shared, priority);
        }
        Ok(Self {
            snapshot: if is_serializable {
                transactions.open_validator()
            } else {
                transactions.snapshots.latest()
            },
            shared,
            durability: storage.settings.durability,
            xid: Xid::NONE,
            op: 0,
            scans: OwnScans::default(),
            tables: RefCell::default(),
            writes: KeySet::default(),
            signed_in: SmallVec::new(),
            waited: Duration::ZERO,
            has_turn,
            attempt: 1,
            loss: Cell::new(None),
            is_broken: Cell::new(false),
            row: Vec::new(),
            keys: Vec::new(),
            pins: PinSet::new(&storage.pool),
            db: db.clone(),
        })
    }

    /// Chooses when this transaction's commit reaches the disk.
    pub fn set_durability(&mut self, durability: Durability) {
        self.durability = durability;
    }

    /// Adds a row.
    ///
    /// # Errors
    /// [`Error::Duplicate`] if a unique index has its key, or [`Error::Conflict`] if another
    /// transaction is writing that key.
    pub fn insert<R: Row>(&mut self, table: &Table<R>, row: &R) -> Result<()> {
        self.db.check_owns(table)?;
        self.change_row(table.state(), None, Some((table.positions(), row.to_values())))
    }

    /// Adds a row from borrowed values, one for each of [`Table::columns`].
    pub fn insert_values<R>(&mut self, table: &Table<R>, values: &[ValueRef<'_>]) -> Result<()> {
        self.db.check_owns(table)?;
        self.change_row(table.state(), None, Some((table.positions(), values.iter().copied())))
    }

    /// Changes the row that has `key` in a unique index. Returns whether there was one.
    pub fn update<R: Row>(
        &mut self,
        index: &Index<R>,
        key: impl Key,
        change: impl FnOnce(&mut R),
    ) -> Result<bool> {
        self.change_one(index, key, |tx, old| tx.update_row(index.table(), old, change))
    }

    /// Deletes the row that has `key` in a unique index. Returns whether there was one.
    pub fn delete<R>(&mut self, index: &Index<R>, key: impl Key) -> Result<bool> {
        self.change_one(index, key, |tx, old| {
            tx.change_row(index.table().state(), Some(old), NO_VALUES)
        })
    }

    /// Changes every row of one of this transaction's scans, and returns how many. If one fails,
    /// those before it stay changed.
    pub fn update_all<R: Row>(
        &mut self,
        scan: Scan<R>,
        mut change: impl FnMut(&mut R),
    ) -> Result<u64> {
        self.change_all(scan, |tx, table, old| tx.update_row(table, old, &mut change))
    }

    /// Deletes every row of one of this transaction's scans, and returns how many. If one fails,
    /// those before it stay deleted.
    pub fn delete_all<R>(&mut self, scan: Scan<R>) -> Result<u64> {
        self.change_all(scan, |tx, table, old| tx.change_row(table.state(), Some(old), NO_VALUES))
    }

    fn update_row<R: Row>(
        &mut self,
        table: &Table<R>,
        old: Old<'_>,
        change: impl FnOnce(&mut R),
    ) -> Result<()> {
        let mut row = table.narrow(old.row)?;
        change(&mut row);
        self.change_row(table.state(), Some(old), Some((table.positions(), row.to_values())))
    }

    fn change_one<R>(
        &mut self,
        index: &Index<R>,
        key: impl Key,
        change: impl FnOnce(&mut Self, Old<'_>) -> Result<()>,
    ) -> Result<bool> {
        self.enter(index.table(), Some(index))?;
        let (table, index) = (index.table().state(), index.state());
        if !index.definition.is_unique || key.values().count() < index.codec.key_len {
            return Err(Error::invalid(format!(
                "many rows may have this key in index {:?}: give the whole key of a unique index, or use update_all or delete_all",
                index.name
            )));
        }
        let on_read =
            |tx: &Self, range: KeyRange<'_>| tx.shared.note_read(index.file().id(), range);
        self.change_found(
            table,
            |tx, look_up, row| look_up.by_key(index, key.values(), |range| on_read(tx, range), row),
            change,
        )
    }

    fn change_all<R>(
        &mut self,
        scan: Scan<R>,
        mut change: impl FnMut(&mut Self, &Table<R>, Old<'_>) -> Result<()>,
    ) -> Result<u64> {
        let (table, mut rows) = scan.open_to_change(&self.shared)?;
        let mut changed = 0;
        while let Some(root) = rows.next_tid()? {
            // The transaction may have changed the row since it described the scan.
            let find = |_: &Self, look_up: &LookUp<'_>, row: &mut Chunk| look_up.by_tid(root, row);
            changed += u64::from(
                self.change_found(table.state(), find, |tx, old| change(tx, &table, old))?,
            );
        }
        Ok(changed)
    }

    /// Has `find` fetch all the columns of a row, and then `change` it. Returns whether there was one.
    fn change_found(
        &mut self,
        table: &TableState,
        find: impl FnOnce(&Self, &LookUp<'_>, &mut Chunk) -> Result<Option<Tid>>,
        change: impl FnOnce(&mut Self, Old<'_>) -> Result<()>,
    ) -> Result<bool> {
        thread_local!(static OLD_ROW: Cell<Chunk> = Cell::default());
        with_spare(&OLD_ROW, |chunk| {
            let layout = &table.shape().layout;
            let Some(version) = find(self, &self.look_up(table, layout, layout.fields()), chunk)?
            else {
                return Ok(false);
            };
            let outcome = change(self, Old { version, row: chunk.row(0) });
            chunk.clear();
            outcome.map(|()| true)
        })
    }

    /// The first row that has `key` in an index.
    pub fn get<R: Row>(&self, index: &Index<R>, key: impl Key) -> Result<Option<R>> {
        self.enter(index.table(), Some(index))?;
        let on_read = |range: KeyRange<'_>| self.shared.note_read(index.state().file().id(), range);
        index.table().get(|layout, fields, row| {
            let look_up = self.look_up(index.table().state(), layout, fields);
            look_up.by_key(index.state(), key.values(), on_read, row)
        })
    }

    /// The first row for each key, in the order given, with the reads overlapped.
    pub fn get_many<R: Row>(
        &self,
        index: &Index<R>,
        keys: impl IntoIterator<Item = impl Key>,
    ) -> Result<Vec<Option<R>>> {
        self.scan(index).first_of_each(keys)
    }

    /// Starts to describe a scan of an index or a table. It will see this transaction's changes so
    /// far and none that come later, and fails once the transaction has ended.
    pub fn scan<R>(&self, source: &impl Scannable<R>) -> Scan<R> {
        let mut scan = Scan::new(
            &self.db,
            self.scans.open(&self.snapshot, self.stamp()),
            source,
            Some((self.stamp(), self.shared.clone())),
        );
        let (table, index) = source.parts();
        if let Err(error) = self.enter(table, index) {
            scan.fail(error);
        }
        scan
    }

    fn look_up<'a>(
        &'a self,
        table: &'a TableState,
        layout: &'a Layout,
        fields: &'a [Field],
    ) -> LookUp<'a> {
        let (storage, pins, scans) = (self.db.storage(), &self.pins, Some(&self.scans));
        LookUp { storage, pins, viewer: self.viewer(), scans, table, layout, fields }
    }

    /// Checks that a table can be read, and remembers that it was.
    fn enter<R>(&self, table: &Table<R>, index: Option<&Index<R>>) -> Result<()> {
        self.check_open()?;
        self.db.check_owns(table)?;
        self.use_table(table.state())?;
        index.map_or(Ok(()), |index| index.state().check_usable(self.snapshot.serial))
    }

    #[inline]
    fn use_table(&self, table: &Arc<TableState>) -> Result<usize> {
        table.check_exists(self.snapshot.serial)?;
        if table.changed_at.load(SeqCst) > self.snapshot.serial {
            return Err(self.conflict(None, table, None));
        }
        let mut tables = self.tables.borrow_mut();
        Ok(tables.iter().position(|used| Arc::ptr_eq(&used.table, table)).unwrap_or_else(|| {
            let (counts, own_garbage) = Default::default();
            tables.push(Used { table: table.clone(), counts, own_garbage });
            tables.len() - 1
        }))
    }

    fn stamp(&self) -> Stamp {
        Stamp { xid: self.xid, op: self.op }
    }

    fn viewer(&self) -> Viewer<'_> {
        Viewer { view: &self.snapshot, own: self.stamp() }
    }

    #[inline]
    fn check_open(&self) -> Result<()> {
        self.shared.count_step();
        if self.is_broken.get() {
            return Err(Error::invalid(
                "a failed write could not be taken back, so the transaction can only roll back",
            ));
        }
        Ok(())
    }
}

impl std::fmt::Debug for Transaction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transaction").field("writes", &self.op).finish_non_exhaustive()
    }
}
