//! The order of transactions: ids, validation, the commit record, and becoming visible.
//!
//! One mutex covers validating a commit, publishing its writes to later validators and appending
//! its record, so log order is serial order. The wait for the disk happens outside it, shared by
//! all who wait. A commit becomes visible only after those before it, and if it is durable, only
//! after its record is (invariant 18).

use std::collections::VecDeque;
use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Instant;

use forescan_bufmgr::{FileId, Lsn, pause};
use forescan_heap::{Snapshot, Snapshots, View, Xid};
use forescan_wal::Wal;
use parking_lot::{Condvar, Mutex};

use super::turns::Turns;
use super::{Durability, TransactionState};
use crate::Result;
use crate::kernel::catalog::{NEVER, TableState};
use crate::kernel::key_set::KeySet;
use crate::kernel::manifest::CommitStatus;
use crate::kernel::readers::Readers;
use crate::kernel::records;
use crate::kernel::urgency::Urgency;

/// Past either of these, the older half of the history is merged into one entry.
const MOST_HISTORY: usize = 4096;
const MOST_HISTORY_BYTES: usize = 16 << 20;
/// Every snapshot carries the aborted ids, so vacuum is asked to clear them out at this many.
const MOST_ABORTED: usize = 1024;
/// The serial number of the first view. The one before it is for the readers of an earlier writer.
pub(crate) const FIRST_VIEW: u64 = 1;

pub(crate) struct Transactions {
    pub(crate) snapshots: Arc<Snapshots>,
    pub(super) turns: Turns,
    state: Mutex<State>,
    ended: Condvar,
    log: Arc<Wal>,
    last_commit: AtomicU64,
    /// Aborts since vacuum last tried to forget some.
    fresh_aborts: AtomicUsize,
}

#[derive(Default)]
struct State {
    next: Xid,
    /// The transactions that have written and are not visible yet, in ascending order.
    running: Vec<Xid>,
    aborted: Arc<[Xid]>,
    serial: u64,
    /// The latest view depends on nothing in the log beyond this.
    position: Lsn,
    readers: Option<Readers>,
    /// Those of them that have a commit record, in log order.
    committing: VecDeque<Committing>,
    /// The writes that some open transaction does not see, in log order.
    history: VecDeque<Written>,
    history_bytes: usize,
    /// How many transactions are open on each view.
    validators: BTreeMap<u64, usize>,
}

struct Committing {
    xid: Xid,
    lsn: Lsn,
    /// How much of the log must be durable before it is visible.
    needs: Lsn,
    /// Whether it has updated and deleted nothing.
    only_adds: bool,
}

struct Written {
    xid: Xid,
    /// The first view that sees it.
    visible_at: u64,
    keys: KeySet,
}

/// Why a transaction cannot commit.
pub(super) struct Refusal {
    /// None if the catalog has changed.
    pub(super) winner: Option<Xid>,
    /// The table, or the index and the key at which its reads meet the winner's writes.
    pub(super) file: FileId,
    pub(super) key: Vec<u8>,
}

impl Transactions {
    pub(crate) fn new(status: CommitStatus, log: Arc<Wal>, readers: Option<Readers>) -> Self {
        let position = log.end();
        let mut state = State { serial: FIRST_VIEW, position, readers, ..State::default() };
        state.adopt(status);
        let snapshots = Arc::new(Snapshots::new(state.view()));
        snapshots.set_floor(state.readers.as_ref().and_then(Readers::floor));
        Self {
            snapshots,
            fresh_aborts: state.aborted.len().into(),
            turns: Turns::default(),
            state: Mutex::new(state),
            ended: Condvar::new(),
            log,
            last_commit: AtomicU64::new(0),
        }
    }

    fn publish(&self, state: &mut State) -> u64 {
        state.serial += 1;
        self.snapshots.publish(state.view());
        self.ended.notify_all();
        state.serial
    }

    /// Lets the next view depend on the log up to `position`. Call it while `state` is still that of the
    /// latest view, which may have to become the floor for readers in other processes.
    fn advance(&self, state: &mut State, position: Lsn, only_adds: bool) {
        state.with_readers(|readers, latest| {
            readers.before_view(position, only_adds, &self.log, &self.snapshots, latest)
        });
        state.position = state.position.max(position);
    }

    /// Catches up with the readers in other processes, if there may be any that this makes a difference
    /// to. Returns how much of the log they need to be flushed.
    pub(crate) fn tend_readers(&self) -> Lsn {
        let mut state = self.state.lock();
        if !state.readers.as_ref().is_some_and(Readers::need_tending) {
            return Lsn::default();
        }
        state.with_readers(|readers, latest| readers.look(&self.log, &self.snapshots, latest));
        state.position
    }

    /// Starts a new view, though nothing has committed, and gives its serial number.
    pub(crate) fn new_view(&self) -> u64 {
        self.new_view_after(|_| ())
    }

    /// Like [`new_view`](Self::new_view), but first tells `prepare` the number, while nobody can have
    /// that view and nothing commits.
    pub(crate) fn new_view_after(&self, prepare: impl FnOnce(u64)) -> u64 {
        let mut state = self.state.lock();
        // A log that has stopped cannot tell readers of a drop. The view is then put just past its end,
        // where no reader ever gets, so the dropped files stay for as long as one reads.
        self.advance(&mut state, Lsn(self.log.end().0 + u64::from(self.log.is_stopped())), false);
        prepare(state.serial + 1);
        pause::point("new view: prepared");
        self.publish(&mut state)
    }

    /// Waits for a view that is being prepared. What the caller has seen of the catalog is then in
    /// every snapshot that it takes.
    pub(crate) fn await_view(&self) {
        drop(self.state.lock());
    }

    /// Like [`new_view_after`](Self::new_view_after), for the view that another process's log gives at
    /// `position`.
    pub(crate) fn adopt(&self, status: CommitStatus, position: Lsn, prepare: impl FnOnce()) {
        let mut state = self.state.lock();
        state.adopt(status);
        state.position = position;
        prepare();
        self.publish(&mut state);
    }

    /// Gives the latest view a new number.
    pub(crate) fn repeat_view(&self) {
        self.publish(&mut self.state.lock());
    }

    /// A snapshot for a transaction, which must end with [`Self::close_validator`].
    pub(super) fn open_validator(&self) -> Snapshot {
        let mut state = self.state.lock();
        let snapshot = self.snapshots.latest();
        *state.validators.entry(snapshot.serial).or_default() += 1;
        snapshot
    }

    pub(super) fn close_validator(&self, serial: u64) {
        let mut state = self.state.lock();
        if let Entry::Occupied(mut open) = state.validators.entry(serial) {
            *open.get_mut() -= 1;
            if *open.get() == 0 {
                open.remove();
            }
        }
        state.trim_history();
    }

    /// Gives a transaction its id, before its first write.
    pub(super) fn begin_writing(&self) -> Xid {
        let mut state = self.state.lock();
        let xid = state.next;
        state.next.0 += 1;
        state.running.push(xid);
        self.log.append(|record, _| records::put_begin(record, xid));
        xid
    }

    pub(super) fn abort(&self, xid: Xid) {
        let mut state = self.state.lock();
        state.running.retain(|&running| running != xid);
        let (before, after) =
            state.aborted.split_at(state.aborted.partition_point(|&aborted| aborted < xid));
        state.aborted = before.iter().chain([&xid]).chain(after).copied().collect();
        self.fresh_aborts.fetch_add(1, Relaxed);
        self.publish(&mut state);
    }

    /// Validates and logs a commit, and says how much of the log must be durable before it is
    /// visible. The sets are sealed. Under snapshot isolation, only foreign keys make `reads`.
    pub(super) fn log_commit(
        &self,
        tx: &TransactionState,
        reads: &KeySet,
        writes: KeySet,
    ) -> std::result::Result<Lsn, Refusal> {
        let (xid, serial, tables) = (tx.xid, tx.snapshot.serial, tx.tables.borrow());
        let mut state = self.state.lock();
        if let Some(used) = tables.iter().find(|used| used.table.changed_at.load(SeqCst) > serial) {
            return Err(Refusal { winner: None, file: used.table.id(), key: Vec::new() });
        }
        // Those still waiting for their sync are in the history too (invariant 19).
        if !reads.is_empty() {
            for written in state.history.iter().rev().take_while(|one| one.visible_at > serial) {
                if let Some((file, key)) = reads.meets(&written.keys) {
                    return Err(Refusal { winner: Some(written.xid), file, key: key.to_vec() });
                }
            }
        }
        state.history_bytes += writes.size();
        state.history.push_back(Written { xid, visible_at: NEVER, keys: writes });

        let changed = || tables.iter().filter(|used| used.is_changed());
        let lsn = self.log.append(|record, _| {
            records::put_commit(record, xid, changed().map(|used| (used.table.id(), used.counts)))
        });
        changed().for_each(|used| used.table.count_commit(used.counts));
        self.last_commit.store(lsn.0, Relaxed);
        let needs = match tx.durability {
            Durability::Durable => lsn,
            Durability::Deferred => {
                state.committing.back().map_or(Lsn::default(), |last| last.needs)
            }
        };
        let only_adds = tables.iter().all(|used| used.counts.removed == 0);
        state.committing.push_back(Committing { xid, lsn, needs, only_adds });
        Ok(needs)
    }

    /// Waits until the log is durable up to `needs`, and makes visible every commit that then may be.
    pub(super) fn finish_commits(&self, needs: Lsn) -> Result<()> {
        pause::point("commit: before sync");
        self.log.flush_reserved(needs).inspect_err(|_| _ = self.ended.notify_all())?;
        let (mut state, durable) = (self.state.lock(), self.log.durable());
        let ready = state.committing.iter().take_while(|it| it.needs <= durable).count();
        if ready > 0 {
            let position = state.committing[ready - 1].lsn;
            let only_adds = state.committing.range(..ready).all(|it| it.only_adds);
            self.advance(&mut state, position, only_adds);
            let State { committing, history, running, serial, .. } = &mut *state;
            let first = history.len() - committing.len();
            history
                .range_mut(first..first + ready)
                .for_each(|written| written.visible_at = *serial + 1);
            committing.drain(..ready).for_each(|it| running.retain(|&other| other != it.xid));
            self.publish(&mut state);
            state.trim_history();
        }
        Ok(())
    }

    /// Waits until `xid` has ended, or the deadline has come.
    pub(super) fn wait_for(&self, xid: Xid, deadline: Instant) {
        let mut state = self.state.lock();
        while state.running.contains(&xid)
            && !self.log.is_stopped()
            && !self.ended.wait_until(&mut state, deadline).timed_out()
        {}
    }

    /// Makes every open transaction that has used `table` unable to commit, and gives a snapshot of
    /// all that did, durably. The caller holds the table's gate.
    pub(crate) fn doom_users(&self, table: &TableState) -> Result<Snapshot> {
        let logged = {
            let _no_commits = self.state.lock();
            table.changed_at.store(NEVER, SeqCst);
            self.log.end()
        };
        // If this fails the log has stopped, which is what later transactions should be told.
        let finished = self.finish_commits(logged);
        let mut state = self.state.lock();
        table.changed_at.store(self.publish(&mut state), SeqCst);
        finished.map(|()| self.snapshots.latest())
    }

    /// For a checkpoint: marks the redo point, and gives the status and `also` as of exactly then.
    pub(crate) fn mark_redo_point<T>(&self, also: impl FnOnce() -> T) -> (Lsn, CommitStatus, T) {
        let state = self.state.lock();
        let undecided = state
            .running
            .iter()
            .filter(|&&xid| state.committing.iter().all(|other| other.xid != xid));
        let status = CommitStatus {
            next: state.next,
            running: undecided.copied().collect(),
            aborted: state.aborted.to_vec(),
        };
        (self.log.mark_redo_point(), status, also())
    }

    /// A snapshot, and `count` if the snapshot sees every commit that has been logged.
    pub(crate) fn settled<T>(&self, count: impl FnOnce() -> T) -> (Snapshot, Option<T>) {
        let state = self.state.lock();
        (self.snapshots.latest(), state.committing.is_empty().then(count))
    }

    pub(crate) fn last_commit(&self) -> Lsn {
        Lsn(self.last_commit.load(Relaxed))
    }

    /// The aborted transactions that may have left traces, in ascending order.
    pub(crate) fn aborted(&self) -> Arc<[Xid]> {
        self.state.lock().aborted.clone()
    }

    pub(crate) fn aborted_urgency(&self) -> Urgency {
        Urgency::of(self.fresh_aborts.load(Relaxed) as u64, MOST_ABORTED as u64)
    }

    /// Vacuum has erased every trace of these, which came from [`Self::aborted`].
    pub(crate) fn forget_aborted(&self, erased: &[Xid]) {
        let mut state = self.state.lock();
        self.fresh_aborts.store(0, Relaxed);
        let remains = |xid: &Xid| erased.binary_search(xid).is_err();
        state.aborted = state.aborted.iter().copied().filter(remains).collect();
        self.publish(&mut state);
    }
}

impl State {
    /// Whatever `status` has as running was cut off, or is not ours to wait for. So it counts as aborted.
    fn adopt(&mut self, status: CommitStatus) {
        let mut aborted = [status.aborted, status.running].concat();
        aborted.sort_unstable();
        (self.next, self.aborted) = (status.next, aborted.into());
    }

    fn view(&self) -> View {
        View::new(self.serial, self.position, self.next, &self.running, self.aborted.clone())
    }

    /// Gives `work` the readers in other processes, if any are allowed, and a way to make the latest view.
    fn with_readers(&mut self, work: impl FnOnce(&mut Readers, &dyn Fn() -> View)) {
        if let Self { readers: Some(readers), serial, position, next, running, aborted, .. } = self
        {
            work(readers, &|| View::new(*serial, *position, *next, running, aborted.clone()));
        }
    }

    fn trim_history(&mut self) {
        let oldest = self.validators.keys().next().copied().unwrap_or(self.serial);
        while let Some(seen) = self.history.pop_front_if(|written| written.visible_at <= oldest) {
            self.history_bytes -= seen.keys.size();
        }
        let visible = self.history.len() - self.committing.len();
        if visible >= 4 && (visible > MOST_HISTORY || self.history_bytes > MOST_HISTORY_BYTES) {
            let mut merged = Written { xid: Xid::NONE, visible_at: 0, keys: KeySet::default() };
            for written in self.history.drain(..visible / 2) {
                self.history_bytes -= written.keys.size();
                merged.visible_at = written.visible_at;
                merged.keys.absorb(&written.keys);
            }
            merged.keys.seal();
            self.history_bytes += merged.keys.size();
            self.history.push_front(merged);
        }
    }
}
