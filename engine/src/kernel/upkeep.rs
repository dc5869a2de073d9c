//! Decides when to checkpoint and when to vacuum, and who does it.
//!
//! Work that is *due* is left to a background thread. If writers outrun that until it is *overdue*,
//! they stop to do it themselves, which is what bounds the log and the garbage.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Storage;
use super::catalog::TableState;
use crate::{Error, Result};

/// How often the background threads look for work, and so how long a deferred commit stays at risk.
const PERIOD: Duration = Duration::from_millis(200);
/// After a failure that may well repeat, such as a damaged page.
const PERIOD_AFTER_FAILURE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    NotDue,
    Due,
    Overdue,
}

impl Urgency {
    #[inline]
    pub(crate) fn of(amount: u64, allowed: u64) -> Self {
        match amount {
            _ if amount < allowed => Self::NotDue,
            _ if amount / 2 < allowed => Self::Due,
            _ => Self::Overdue,
        }
    }
}

/// Wakes the background threads.
#[derive(Default)]
pub(crate) struct Alarm {
    closing: AtomicBool,
    lock: Mutex<()>,
    bell: Condvar,
    /// Is rung only when the database closes.
    closing_bell: Condvar,
}

impl Alarm {
    #[inline]
    pub(crate) fn is_closing(&self) -> bool {
        self.closing.load(Relaxed)
    }

    /// Returns false once the database is closing.
    fn sleep(&self, bell: &Condvar, period: Duration) -> bool {
        let mut lock = self.lock.lock();
        if !self.is_closing() {
            bell.wait_for(&mut lock, period);
        }
        !self.is_closing()
    }
}

impl Storage {
    /// Whether the caller should do work of this urgency itself.
    #[inline]
    fn must_help(&self, urgency: Urgency) -> bool {
        if urgency == Urgency::Due && self.settings.background {
            self.alarm.bell.notify_all();
            return false;
        }
        urgency != Urgency::NotDue
    }

    #[inline]
    fn checkpoint_urgency(&self) -> Urgency {
        Urgency::of(self.log_length(), self.settings.checkpoint_bytes)
    }

    /// For whoever writes to the log, between steps and with no latch held.
    #[inline]
    pub(crate) fn pace_writer(&self) -> Result<()> {
        self.log()?.relieve()?;
        if self.must_help(self.checkpoint_urgency()) {
            self.checkpoint_if(|| self.must_help(self.checkpoint_urgency()))?;
        }
        Ok(())
    }

    /// For a writer that has ended. Its outcome is settled, so a failure here is not its to report.
    pub(crate) fn after_transaction<'t>(&self, tables: impl Iterator<Item = &'t TableState>) {
        if self.settings.auto_vacuum {
            self.vacuum_where_due(tables, |urgency| self.must_help(urgency));
        }
    }

    /// A table whose vacuum has failed is left alone for a while, and does not hold up the others.
    fn vacuum_where_due<'t>(
        &self,
        tables: impl Iterator<Item = &'t TableState>,
        is_mine: impl Fn(Urgency) -> bool,
    ) {
        let may_try =
            |table: &TableState| !self.is_stopped() && !table.debt.is_backing_off(self.disk());
        let report = |error: Error| {
            if !self.alarm.is_closing() {
                tracing::warn!(%error, "vacuum failed");
            }
        };
        for table in tables.filter(|table| may_try(table)) {
            self.tidy_indexes(table).unwrap_or_else(report);
            table.collect_lingering(|| self.transactions.snapshots.oldest_held());
            let is_due = || may_try(table) && is_mine(table.vacuum_urgency());
            if is_due() {
                self.vacuum_if(table, false, is_due).unwrap_or_else(report);
            }
        }
        // Aborted transactions can be forgotten only after a vacuum of every table.
        let urgency = self.transactions.aborted_urgency();
        if urgency != Urgency::NotDue
            && self.tables().iter().all(|table| may_try(table))
            && is_mine(urgency)
        {
            self.vacuum_all(false).unwrap_or_else(report);
        }
    }

    /// Flushes deferred commits, and finishes the reads that dropped scans have left behind. It waits
    /// for no other upkeep, and tries again as soon after a failure as after a success.
    fn keep_log(&self) {
        let log = self.wal();
        while self.alarm.sleep(&self.alarm.closing_bell, PERIOD) {
            let is_due = log.durable() < self.transactions.last_commit() || log.backlog() > 1 << 20;
            if is_due
                && !log.is_stopped()
                && let Err(error) = log.flush(log.end())
            {
                tracing::warn!(%error, "flushing the log failed");
            }
            self.disk().reap_all();
        }
    }

    fn keep_files(&self) -> Result<()> {
        self.remove_dropped()?;
        self.checkpoint_if(|| !self.is_stopped() && self.checkpoint_urgency() >= Urgency::Due)
    }

    fn keep_tables(&self) -> Result<()> {
        self.vacuum_where_due(self.tables().iter().map(|table| &**table), |urgency| {
            urgency >= Urgency::Due
        });
        Ok(())
    }

    /// Does a job whenever it may be due, until the database closes.
    fn repeat(&self, job: fn(&Self) -> Result<()>) {
        let mut period = PERIOD;
        while self.alarm.sleep(&self.alarm.bell, period) {
            period = PERIOD;
            if let Err(error) = job(self)
                && !self.alarm.is_closing()
            {
                let thread = std::thread::current();
                tracing::warn!(%error, thread = thread.name(), "background work failed");
                period = PERIOD_AFTER_FAILURE;
            }
        }
    }

    /// A thread for each job, so that neither a checkpoint nor a vacuum delays a deferred commit.
    pub(crate) fn start_threads(self: &Arc<Self>) -> Result<Vec<JoinHandle<()>>> {
        type Job = fn(&Storage);
        let jobs: [(&str, Job); 3] = [
            ("forescan-log", Self::keep_log),
            ("forescan-files", |storage| storage.repeat(Self::keep_files)),
            ("forescan-vacuum", |storage| storage.repeat(Self::keep_tables)),
        ];
        let wanted = if self.settings.background && !self.settings.read_only {
            2 + usize::from(self.settings.auto_vacuum)
        } else {
            0
        };
        let start = |&(name, job): &(&'static str, Job)| {
            let storage = self.clone();
            std::thread::Builder::new().name(name.into()).spawn(move || job(&storage))
        };
        jobs[..wanted].iter().map(start).collect::<std::io::Result<_>>().map_err(|cause| {
            self.begin_closing();
            Error::Io { path: self.folder().into(), operation: "start a thread for", cause }
        })
    }

    /// Refuses further writes, and tells the background threads to end.
    pub(crate) fn begin_closing(&self) {
        let _lock = self.alarm.lock.lock();
        self.alarm.closing.store(true, Relaxed);
        self.alarm.bell.notify_all();
        self.alarm.closing_bell.notify_all();
    }
}
