//! Makes changes to rows: first in the heap, then in every index.
//!
//! An *operation* is one update, one delete, or some inserts. The inserts go through each step
//! together, so that those of one page share a latch and a log record. Updates cannot: one might take
//! a unique key from a later row, which then fails and needs its key back.
//!
//! An operation that fails takes back what it did to the heap, from the row that failed on. Index
//! entries that it had added then lead to a dead version, and vacuum removes them.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use arrayvec::ArrayVec;
use forescan_bufmgr::{Tid, pause};
use forescan_executor::with_spare;
use forescan_heap::{Conflict, Writer, Xid};
use forescan_index::{KeyRange, NewEntry};
use parking_lot::RwLockReadGuard;

use super::changes::{Changes, Target};
use super::{Old, TransactionState};
use crate::kernel::catalog::{IndexState, TableState};
use crate::kernel::index_build::Arrivals;
use crate::{Error, Result, ValueRef};

/// The most inserts in one operation. More would save little, and would keep a change of the catalog
/// or a checkpoint waiting.
pub(super) const MOST_INSERTS: usize = 256;
/// A thread keeps the buffer of one change for its next, but not that of a very long row.
const MOST_SPARE_BYTES: usize = 256 << 10;

/// One item for each row of an operation. `collect` would copy the whole array, so `push` fills it.
type PerRow<T> = ArrayVec<T, MOST_INSERTS>;

/// What an operation has done.
#[derive(Default)]
struct Done {
    /// How many of its rows have been changed. They are the first.
    rows: usize,
    /// The TIDs under which those have got new index entries.
    roots: PerRow<Tid>,
    /// As [`Writer::own_garbage`].
    own_garbage: [u64; 2],
}

impl TransactionState {
    /// Inserts, updates or deletes one row, as there are new values, an old row, or both.
    pub(crate) fn change_row<'v>(
        &mut self,
        table: &Arc<TableState>,
        old: Option<Old<'_>>,
        new: Option<(&[usize], impl Iterator<Item = ValueRef<'v>>)>,
    ) -> Result<()> {
        thread_local!(static CHANGES: Cell<Changes> = Cell::default());
        let target = self.last_target.take().filter(|target| target.is_still(table));
        let target = target.map_or_else(|| self.target(table), Ok)?;
        let outcome = with_spare(&CHANGES, |changes| {
            let pushed = changes.push(self, &target, old, new);
            let outcome = pushed.and_then(|()| self.operate(&target, changes, 0..1, &mut 0));
            changes.clear();
            changes.shrink_to(MOST_SPARE_BYTES);
            outcome
        });
        self.last_target = Some(target);
        self.thin_out_references();
        outcome
    }

    pub(super) fn target(&mut self, table: &Arc<TableState>) -> Result<Target> {
        self.storage.check_not_migrating()?;
        let (gate, _) = self.pass_gate(table)?;
        let (shape_changes, shape) = (table.shape_changes(), table.shape());
        Ok(Target { table: table.clone(), shape, arrivals: gate.clone(), shape_changes })
    }

    /// Keeps the table's shape still, and gives the table's place among those that are used.
    #[inline(always)]
    fn pass_gate<'t>(
        &mut self,
        table: &'t Arc<TableState>,
    ) -> Result<(RwLockReadGuard<'t, Option<Arc<Arrivals>>>, usize)> {
        self.check_open()?;
        let gate = table.gate.try_read().unwrap_or_else(|| {
            // A change of the catalog can take long, and a turn must not hold up other tables for it.
            self.shared.is_writing.store(false, Relaxed);
            let (start, gate) = (Instant::now(), table.gate.read());
            self.waited += start.elapsed();
            gate
        });
        Ok((gate, self.use_table(table)?))
    }

    /// Makes some of the changes as one operation, and adds to `written` those that stay made.
    pub(super) fn operate(
        &mut self,
        target: &Target,
        changes: &mut Changes,
        rows: Range<usize>,
        written: &mut u64,
    ) -> Result<()> {
        self.storage.check_not_migrating()?;
        let table = target.table.id();
        if !self.signed_in.contains(&table) {
            self.waited += self.storage.transactions.turns.sign_in(&self.shared, table);
            self.signed_in.push(table);
        }
        self.shared.is_writing.store(true, Relaxed);
        let mut done = Done::default();
        let outcome = self.write_rows(target, changes, rows, &mut done);
        self.shared.count_step();
        self.shared.is_writing.store(false, Relaxed);
        *written += done.rows as u64;
        outcome
    }

    fn write_rows(
        &mut self,
        target: &Target,
        changes: &mut Changes,
        rows: Range<usize>,
        done: &mut Done,
    ) -> Result<()> {
        self.storage.pace_writer()?;
        self.vacuum_own_garbage(&target.table)?;
        let (_gate, used) = self.pass_gate(&target.table)?;
        Error::check_size(self.cid as usize + 1, u32::MAX as usize - 1, || {
            "the number of a transaction's writes".into()
        })?;
        if self.xid == Xid::NONE {
            self.xid = self.storage.transactions.begin_writing();
            self.shared.xid.store(self.xid.0, Relaxed);
        }
        let outcome = self.apply(target, changes, rows.clone(), done);
        self.cid += 1;
        if done.rows > 0 {
            self.record(target, changes, rows.start, done, used);
        }
        outcome
    }

    /// Notes what the commit, vacuum and an index build need to know of the rows from `first` on.
    fn record(
        &mut self,
        target: &Target,
        changes: &Changes,
        first: usize,
        done: &Done,
        used: usize,
    ) {
        if let Some(arrivals) = &target.arrivals {
            done.roots.iter().for_each(|&root| arrivals.note(self.xid, root));
        }
        let (used, has_old) = (&mut self.tables.get_mut()[used], changes.rows[first].old.is_some());
        if !used.is_changed() {
            self.writes.add(target.shape.heap.rows.file().id(), KeyRange::default());
        }
        used.own_garbage = [0, 1].map(|heap| used.own_garbage[heap] + done.own_garbage[heap]);
        used.counts.added += if changes.new_row(first).is_empty() { 0 } else { done.rows as u64 };
        used.counts.removed += u64::from(has_old);
        if has_old && !done.roots.is_empty() {
            used.moved_before = self.cid;
        }
        // Even where no index page was touched: a reader of the key has read this row (invariant 5).
        for (number, index) in target.shape.indexes.iter().enumerate() {
            let file = index.file().id();
            for row in first..first + done.rows {
                let [old, new] = changes.keys(row, number);
                if !old.is_empty() {
                    self.writes.add_key(file, old);
                }
                if !new.is_empty() && new != old {
                    self.writes.add_key(file, new);
                }
            }
        }
    }

    /// Nobody else can tell which of the versions that a transaction has itself replaced are dead, so
    /// a long one clears up for itself.
    fn vacuum_own_garbage(&mut self, table: &Arc<TableState>) -> Result<()> {
        let (storage, next) = (&self.storage, self.command_id());
        let used = self.tables.get_mut().iter_mut().find(|used| Arc::ptr_eq(&used.table, table));
        let Some(used) = used.filter(|used| used.own_garbage != [0; 2]) else { return Ok(()) };
        let new_rows = used.counts.added.saturating_sub(used.counts.removed);
        if storage.settings.auto_vacuum && table.is_worth_own_vacuum(used.own_garbage, new_rows) {
            used.own_garbage = [0; 2];
            let (own, _upkeep) = (self.scans.readers(next), table.upkeep.lock());
            storage.vacuum_table(table, &own, false)?;
        }
        Ok(())
    }

    /// Changes the pages. Each step takes only the rows before the first that has failed so far.
    fn apply(
        &self,
        target: &Target,
        changes: &mut Changes,
        rows: Range<usize>,
        done: &mut Done,
    ) -> Result<()> {
        let (snapshots, layout) =
            (&self.storage.transactions.snapshots, &target.shape.columns.layout);
        let mut writer = Writer::new(&self.pins, snapshots, self.command_id(), &self.scans, layout);
        let earlier_loss = self.loss.get();
        let mut outcome =
            self.change_heap(target, changes, rows.clone(), &mut writer, &mut done.roots);
        if !done.roots.is_empty() {
            pause::point("write: before indexes");
        }
        rows.clone().zip(&done.roots).for_each(|(row, &root)| changes.place(row, root));
        for index in 0..target.shape.indexes.len() {
            let mut left = rows.start..rows.start + done.roots.len();
            if let Err(error) = self.add_entries(target, changes, index, &mut left) {
                done.roots.truncate(left.start - rows.start);
                outcome = Err(error);
            }
        }
        if outcome.is_ok() {
            (done.rows, done.own_garbage) = (rows.len(), writer.own_garbage());
        } else {
            if !matches!(outcome, Err(Error::Conflict)) {
                // A later row may have met a conflict, but a retry would not get that far.
                self.loss.set(earlier_loss);
            }
            done.rows = done.roots.len();
            self.is_broken.set(writer.undo(done.roots.last().copied()).is_err());
        }
        outcome
    }

    /// Adds to `roots` the TIDs that need index entries.
    fn change_heap<'a>(
        &self,
        Target { table, shape, .. }: &'a Target,
        changes: &Changes,
        rows: Range<usize>,
        writer: &mut Writer<'a>,
        roots: &mut PerRow<Tid>,
    ) -> Result<()> {
        let (change, new) = (&changes.rows[rows.start], changes.new_row(rows.start));
        let changed = match change.old {
            None => {
                let mut new_rows = PerRow::new();
                rows.for_each(|row| new_rows.push(changes.new_row(row)));
                let inserted = shape.heap.insert(writer, &new_rows);
                writer.new_rows().for_each(|root| roots.push(root));
                return Ok(inserted?);
            }
            Some(old) if new.is_empty() => shape.heap.delete(writer, old)?.map(|()| None),
            Some(old) => shape.heap.update(writer, old, new, change.same_keys)?,
        };
        changed.map(|root| roots.extend(root)).map_err(|Conflict(winner)| {
            // A unique key names the row best.
            let indexes = shape.indexes.iter().enumerate();
            let best = indexes.min_by_key(|(_, index)| !index.definition.is_unique);
            let entry = best.map(|(number, index)| (&**index, changes.keys(rows.start, number)[0]));
            self.conflict(Some(winner), table, entry)
        })
    }

    /// Adds the entries of some rows to the table's nth index, and takes each off `rows` when it is in.
    fn add_entries(
        &self,
        Target { table, shape, .. }: &Target,
        changes: &Changes,
        number: usize,
        rows: &mut Range<usize>,
    ) -> Result<()> {
        let index = &shape.indexes[number];
        let mut entries = PerRow::new();
        rows.clone().for_each(|row| entries.push(changes.entry(row, number)));
        let mut entries = &entries[..];
        while let [first, later @ ..] = entries {
            let mut added = 0;
            if !later.is_empty() {
                self.storage.pool.relieve_log()?;
                // No key is locked for these. Each has no twin as it goes in, so any rival comes second.
                added = index.index.method.insert_neighbours(&self.pins, entries)?;
                self.note_unique_checks(index, &entries[..added]);
            }
            if added == 0 {
                self.add_entry(table, index, *first, changes.keys(rows.start, number)[0])?;
                added = 1;
            }
            (entries, rows.start) = (&entries[added..], rows.start + added);
        }
        Ok(())
    }

    fn add_entry(
        &self,
        table: &TableState,
        index: &IndexState,
        NewEntry { entry, prefix }: NewEntry<'_>,
        old_key: &[u8],
    ) -> Result<()> {
        let unique = Some(&entry[..prefix]).filter(|key| !key.is_empty());
        // Even a row that holds its key locks it. Otherwise it could move to a new entry, and
        // commit, between a rival's reading the entries and its looking at their rows.
        let _key_lock = unique.map(|key| index.lock_key(key));
        let snapshots = &self.storage.transactions.snapshots;
        let reusable_up_to = || snapshots.horizon().oldest().born;
        let has_twin = index.index.method.insert(&self.pins, entry, prefix, &reusable_up_to)?;
        let Some(key) = unique.filter(|key| !old_key.starts_with(key)) else { return Ok(()) };
        self.note_unique_checks(index, &[NewEntry { entry, prefix }]);
        match forescan_index::split_entry(entry) {
            Some((_, tid)) if has_twin => self.check_unique(table, index, key, tid),
            _ => Ok(()),
        }
    }

    /// To find that a key is free is to read it.
    #[inline]
    fn note_unique_checks(&self, index: &IndexState, entries: &[NewEntry<'_>]) {
        let Some(mut reads) = self.shared.reads.as_ref().map(|reads| reads.lock()) else { return };
        for new in entries.iter().filter(|new| new.prefix > 0) {
            reads.add_key(index.file().id(), &new.entry[..new.prefix]);
        }
    }
}
