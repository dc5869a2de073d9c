//! The ways for a transaction to end: it commits, rolls back, or loses a conflict and runs again.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use forescan_heap::Xid;

use super::commit::Candidate;
use super::{KeySet, Transaction, Used};
use crate::{Database, Error, Result};

impl Transaction {
    /// Makes the transaction's changes permanent, and visible to those that begin afterwards.
    ///
    /// # Errors
    /// After [`Error::Conflict`] it has been rolled back. After [`Error::Io`] it is in doubt: when the
    /// database is opened again, it is there whole or not at all.
    pub fn commit(mut self) -> Result<()> {
        self.try_commit()
    }

    /// Undoes the transaction's changes. Dropping it does the same.
    pub fn rollback(self) {}

    fn try_commit(&mut self) -> Result<()> {
        self.check_open()?;
        self.shared.has_ended.store(true, SeqCst);
        if !self.tables.get_mut().iter().any(Used::is_changed) {
            return Ok(());
        }
        let (storage, mut writes) = (self.db.storage(), std::mem::take(&mut self.writes));
        let log = storage.log()?;
        log.check_running()?;
        let mut reads = self.shared.reads.as_ref().map(|reads| std::mem::take(&mut *reads.lock()));
        reads.iter_mut().chain([&mut writes]).for_each(KeySet::seal);
        let (xid, serial, durability, tables) =
            (self.xid, self.snapshot.serial, self.durability, self.tables.borrow());
        let candidate =
            Candidate { xid, serial, tables: &tables, reads: reads.as_ref(), writes, durability };
        let needs = storage
            .transactions
            .log_commit(log, candidate)
            .map_err(|winner| self.conflict(winner))?;
        self.xid = Xid::NONE;
        storage.transactions.finish_commits(log, needs)
    }

    /// Runs `work` and commits, again after each conflict until `timeout` has passed.
    pub(crate) fn run<T, E: From<Error>>(
        db: &Database,
        mut work: impl FnMut(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        /// A change of the catalog can outlast any timeout, and deserves a retry all the same.
        const LEAST_ATTEMPTS: u32 = 3;
        let (storage, mut deadline) = (db.storage(), None);
        for attempt in 1.. {
            let mut tx = Self::begin(db, storage.settings.isolation)?;
            let outcome =
                work(&mut tx).and_then(|value| tx.try_commit().map(|()| value).map_err(E::from));
            let Some(winner) = tx.conflicted.get().filter(|_| outcome.is_err()) else {
                return outcome;
            };
            drop(tx);
            let deadline =
                *deadline.get_or_insert_with(|| Instant::now() + storage.settings.write_timeout);
            if attempt >= LEAST_ATTEMPTS && Instant::now() >= deadline {
                return outcome;
            }
            winner.inspect(|&winner| storage.transactions.wait_for(winner, deadline));
            if attempt > 1 {
                // At random, so that two that keep meeting fall out of step.
                std::thread::sleep(Duration::from_micros(fastrand::u64(..20 << attempt.min(9))));
            }
        }
        unreachable!("the attempts end at the deadline")
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let (storage, tables) = (self.db.storage(), self.tables.take());
        self.shared.has_ended.store(true, SeqCst);
        if self.shared.is_serializable() {
            storage.transactions.close_validator(self.snapshot.serial);
        }
        if self.xid != Xid::NONE {
            storage.transactions.abort(self.xid);
            tables.iter().for_each(|used| used.table.count_abort(used.counts));
        }
        if self.op > 0 && !std::thread::panicking() {
            // Our own snapshot must not hold vacuum back.
            self.snapshot = storage.transactions.snapshots.latest();
            storage.after_transaction(tables.iter().map(|used| &*used.table));
        }
    }
}
