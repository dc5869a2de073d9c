//! Transactions that write.
//!
//! This file begins one and finds the rows that it changes. `changes` encodes a change, which waits in a
//! `write_queue` until an `operation` makes it. `ending` commits or rolls back, and `retry` decides whether
//! a closure runs again after a conflict. What all transactions share is in `commit` and `turns`.

mod changes;
mod commit;
mod conflict;
mod ending;
mod operation;
mod references;
mod retry;
mod turns;
mod unique;
mod write_queue;

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::ThreadId;
use std::time::Duration;

use changes::Target;
pub(crate) use changes::{NO_VALUES, Old};
pub(crate) use commit::{FIRST_VIEW, Transactions};
pub use conflict::ConflictReport;
use conflict::Loss;
use forescan_bufmgr::{FileId, PinSet, Tid};
use forescan_executor::with_spare;
use forescan_heap::{Chunk, CommandId, Field, OwnScans, Viewer, Xid};
use forescan_index::KeyRange;
use parking_lot::Mutex;
use references::References;
pub(crate) use retry::Retries;
use smallvec::SmallVec;
use turns::Priority;
pub(crate) use write_queue::WriteQueue;

use super::Storage;
use super::catalog::{Shape, TableState};
use super::key_set::KeySet;
use super::look_up::LookUp;
use super::records::RowCounts;
use crate::{Durability, Error, Isolation, Result};

/// An open transaction, behind its public handle. Dropping it rolls it back.
pub(crate) struct TransactionState {
    snapshot: forescan_heap::Snapshot,
    pub(crate) shared: Arc<Shared>,
    pub(crate) durability: Durability,
    /// [`Xid::NONE`] until the first write, and again after the end.
    xid: Xid,
    /// The id of its next command. Each operation is one.
    cid: u32,
    scans: OwnScans,
    tables: RefCell<Vec<Used>>,
    writes: KeySet,
    references: References,
    /// The tables that it has signed in to write, and how long turns and migrations held it up.
    signed_in: SmallVec<[FileId; 4]>,
    waited: Duration,
    has_turn: bool,
    /// Which run of its closure it is, from 1.
    attempt: u32,
    loss: Cell<Option<Loss>>,
    /// Whether a failed write could not be taken back.
    is_broken: Cell<bool>,
    /// Left by each change of one row to the next, which then finds its table ready.
    last_target: Option<Target>,
    pins: PinSet,
    storage: Arc<Storage>,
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
    /// The command after the last update that gave a row a new TID, or 0.
    moved_before: u32,
}

impl Used {
    fn is_changed(&self) -> bool {
        self.counts.added + self.counts.removed > 0
    }
}

impl TransactionState {
    pub(crate) fn begin(storage: &Arc<Storage>, isolation: Isolation) -> Result<Self> {
        Self::begin_as(storage, isolation, None, None)
    }

    fn begin_closure(storage: &Arc<Storage>, priority: Option<Priority>) -> Result<Self> {
        let thread = std::thread::current().id();
        Self::begin_as(storage, storage.settings.isolation, Some(thread), priority)
    }

    fn begin_as(
        storage: &Arc<Storage>,
        isolation: Isolation,
        closure_thread: Option<ThreadId>,
        priority: Option<Priority>,
    ) -> Result<Self> {
        let transactions = &storage.transactions;
        storage.log()?;
        storage.check_not_migrating()?;
        let reads = (isolation == Isolation::Serializable).then(Mutex::default);
        let shared = Arc::new(Shared { reads, closure_thread, ..Shared::default() });
        let has_turn = priority.is_some();
        if let Some(priority) = priority {
            transactions.turns.take(&shared, priority);
        }
        Ok(Self {
            snapshot: transactions.open_validator(),
            shared,
            durability: storage.settings.durability,
            xid: Xid::NONE,
            cid: 0,
            scans: OwnScans::default(),
            tables: RefCell::default(),
            writes: KeySet::default(),
            references: References::default(),
            signed_in: SmallVec::new(),
            waited: Duration::ZERO,
            has_turn,
            attempt: 1,
            loss: Cell::new(None),
            is_broken: Cell::new(false),
            last_target: None,
            pins: PinSet::new(&storage.pool),
            storage: storage.clone(),
        })
    }

    /// Has `find` fetch all the columns of a row, and then `change` it. Returns whether there was one.
    pub(crate) fn change_found(
        &mut self,
        table: &TableState,
        find: impl FnOnce(&LookUp<'_>, &mut Chunk) -> Result<Option<Tid>>,
        change: impl FnOnce(&mut Self, Old<'_>) -> Result<()>,
    ) -> Result<bool> {
        thread_local!(static OLD_ROW: Cell<Chunk> = Cell::default());
        with_spare(&OLD_ROW, |chunk| {
            let shape = table.shape_at(self.serial());
            let Some(version) = find(&self.look_up(&shape, shape.columns.layout.fields()), chunk)?
            else {
                return Ok(false);
            };
            let outcome = change(self, Old { version, row: chunk.row(0) });
            chunk.clear();
            outcome.map(|()| true)
        })
    }

    /// Whether an update has given a row of `table` a new TID since `command`.
    pub(crate) fn has_moved_rows(&self, table: &TableState, command: CommandId) -> bool {
        let tables = self.tables.borrow();
        tables.iter().any(|used| used.table.id() == table.id() && used.moved_before > command.cid)
    }

    /// The snapshot for a scan that sees this transaction's changes so far, and none that come later.
    pub(crate) fn open_scan(&self) -> forescan_heap::Snapshot {
        self.scans.open(&self.snapshot, self.command_id())
    }

    pub(crate) fn look_up<'a>(&'a self, shape: &'a Shape, fields: &'a [Field]) -> LookUp<'a> {
        LookUp {
            viewer: Viewer { view: &self.snapshot, own: self.command_id() },
            scans: Some(&self.scans),
            reads: self.shared.reads.as_ref(),
            ..self.storage.look_up(&self.pins, &self.snapshot, shape, fields)
        }
    }

    /// Checks that a table can be read, and remembers that it was.
    pub(crate) fn enter(&self, table: &Arc<TableState>) -> Result<()> {
        self.check_open()?;
        self.use_table(table).map(drop)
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
            tables.push(Used { table: table.clone(), counts, own_garbage, moved_before: 0 });
            tables.len() - 1
        }))
    }

    /// The number of its view.
    #[inline]
    pub(crate) fn serial(&self) -> u64 {
        self.snapshot.serial
    }

    pub(crate) fn command_id(&self) -> CommandId {
        CommandId { xid: self.xid, cid: self.cid }
    }

    #[inline]
    fn check_open(&self) -> Result<()> {
        self.shared.count_step();
        ensure!(
            !self.is_broken.get(),
            "a failed write could not be taken back, so the transaction can only roll back"
        );
        Ok(())
    }
}
