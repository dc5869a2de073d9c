//! What a writer and the readers in other processes tell each other, by locking bytes of the file
//! `lock`. docs/durability.md shows how that fits with the rest.
//!
//! ```text
//! 0       the writer      there is a writer
//! 1       the writer      its views have outrun the log's file, so a new reader must wait
//! 2       the writer      it is discarding log, so a new reader must wait
//! 8 + n   readers         one of their snapshots is as of log position n
//! ```
//!
//! Each side takes its own lock before it tests the other's, so at least one sees the other. The
//! writer only ever tests, and so never waits.
//!
//! While there are readers, the writer keeps a *floor*: a view of its own that is no newer than any of
//! their snapshots. Vacuum keeps every version that has been replaced since that view. A floor is also
//! what lets the writer put off a *look*, which is a test of the readers' locks.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use forescan_aio::{ByteLocks, Disk, LockMode};
use forescan_bufmgr::Lsn;
use forescan_heap::{Snapshots, View, Xid};
use forescan_wal::Wal;

use super::Storage;
use crate::{Error, Result};

const WRITER: u64 = 0;
const UNWRITTEN: u64 = 1;
const DISCARDING: u64 = 2;
const POSITIONS: u64 = 8;

/// How many views are remembered to become the floor. With more, it would follow the readers more closely.
const MOST_VIEWS: usize = 64;
/// A look is a system call, and 2% of a small commit. So inserts share one for this much log.
const BYTES_PER_LOOK: u64 = 4 << 10;
const RETRY_AFTER: Duration = Duration::from_millis(2);
/// Time enough for a process that is dying to lose all of its locks.
const DYING: Duration = Duration::from_millis(50);

/// The position of the oldest snapshot of any other holder. A failure counts as the oldest possible.
fn oldest_reader(locks: &ByteLocks) -> Option<Lsn> {
    let first = locks.first_locked(POSITIONS..ByteLocks::END).unwrap_or(Some(POSITIONS));
    first.map(|byte| Lsn(byte - POSITIONS))
}

/// A reader's side. It lasts as long as its locks do.
#[derive(Clone)]
pub(super) struct Registration {
    locks: Arc<ByteLocks>,
    position: Lsn,
}

impl Registration {
    /// Registers at position 0, so that the writer keeps all versions from now on. It may have removed some
    /// on account of commits that are not in the log's file yet, so this waits until they are.
    pub(super) fn begin(
        locks: Arc<ByteLocks>,
        disk: &Disk,
        folder: &Path,
        patience: Duration,
    ) -> Result<Self> {
        locks.lock(POSITIONS, LockMode::Shared)?;
        let registration = Self { locks, position: Lsn(0) };
        // The folder's lock is for one mount only. Another mount may not show what has been written.
        let is_remote = || -> Result<bool> {
            Ok(registration.has_writer()? && disk.lock(folder, LockMode::Shared)?.is_some())
        };
        if is_remote()? {
            std::thread::sleep(DYING);
            if is_remote()? {
                return Err(Error::Locked { path: folder.into() });
            }
        }
        let start = Instant::now();
        for byte in [UNWRITTEN, DISCARDING] {
            while registration.locks.first_locked(byte..byte + 1)?.is_some() {
                if start.elapsed() >= patience {
                    return Err(Error::Locked { path: folder.into() });
                }
                std::thread::sleep(RETRY_AFTER);
            }
        }
        Ok(registration)
    }

    pub(super) fn has_writer(&self) -> Result<bool> {
        Ok(self.locks.first_locked(WRITER..WRITER + 1)?.is_some())
    }

    /// Says that no snapshot of this reader is older than `position` any more.
    pub(super) fn advance(&mut self, position: Lsn) -> Result<()> {
        if position > self.position {
            self.locks.lock(POSITIONS + position.0, LockMode::Shared)?;
            self.locks.unlock(POSITIONS + std::mem::replace(&mut self.position, position).0)?;
        }
        Ok(())
    }
}

/// The writer's side, which keeps a floor under its horizon while there are readers.
pub(crate) struct Readers {
    locks: Arc<ByteLocks>,
    /// The floor, and some later views that may become it. Empty if there is no floor.
    views: VecDeque<Arc<View>>,
    /// While `UNWRITTEN` is locked: the position of the last view that had no floor under it.
    unwritten: Option<Lsn>,
    /// Looks may be put off up to here. It is 0 if a reader is in, or may be waiting to come in.
    next_look: Lsn,
    /// Whether a look has been put off, so that there may be a floor and no reader.
    owes_look: bool,
}

impl Readers {
    /// Nothing says what the readers of an earlier writer see. So while they last, the floor is a view
    /// that sees no transaction.
    pub(super) fn new(locks: Arc<ByteLocks>) -> Self {
        let blind = |_| Arc::new(View::new(0, Lsn(0), Xid::FIRST, &[], [].into()));
        Self {
            views: oldest_reader(&locks).map(blind).into_iter().collect(),
            locks,
            unwritten: None,
            next_look: Lsn(0),
            owes_look: false,
        }
    }

    pub(super) fn floor(&self) -> Option<Arc<View>> {
        self.views.front().cloned()
    }

    /// Called before a view is published that depends on the log up to `position`. Until the log's file
    /// has that much, new readers must wait, or there must be a floor. `latest` makes the current view.
    ///
    /// If the new view `only_adds` rows, a floor keeps no dead row alive, and so the look can wait.
    pub(super) fn before_view(
        &mut self,
        position: Lsn,
        only_adds: bool,
        log: &Wal,
        snapshots: &Snapshots,
        latest: impl Fn() -> View,
    ) {
        let is_written = position <= written(log);
        if is_written && only_adds && position < self.next_look {
            self.owes_look = true;
            return self.ensure_floor(snapshots, latest);
        }
        // A reader that this look misses will find what is written in the log's file. A look that is
        // owed cannot wait for that, or dead rows would pile up under a floor that is for nobody.
        if is_written || self.owes_look {
            self.look(log, snapshots, &latest);
        }
        if !is_written && self.views.is_empty() && !self.keep_readers_out(position) {
            self.ensure_floor(snapshots, latest);
        }
    }

    /// Without a floor, no reader has a snapshot older than the latest view. So that can be the floor.
    fn ensure_floor(&mut self, snapshots: &Snapshots, latest: impl Fn() -> View) {
        if self.views.is_empty() {
            self.remember(latest());
            snapshots.set_floor(self.floor());
        }
    }

    /// Sets, raises or removes the floor, and lets in the readers that may come in.
    pub(super) fn look(&mut self, log: &Wal, snapshots: &Snapshots, latest: impl Fn() -> View) {
        // In this order: a reader that comes after the look will see at least this much of the log.
        let (written, oldest) = (written(log), oldest_reader(&self.locks));
        if oldest.is_some() || !self.views.is_empty() {
            let latest = latest();
            if oldest.is_none() && (latest.born <= written || self.keep_readers_out(latest.born)) {
                self.views.clear();
            } else {
                self.remember(latest);
            }
            let seen_by_all = oldest.map_or(written, |oldest| oldest.min(written));
            while self.views.get(1).is_some_and(|next| next.born <= seen_by_all) {
                self.views.pop_front();
            }
            snapshots.set_floor(self.floor());
        }
        self.let_readers_in(written);
        self.owes_look = false;
        let is_alone = !self.need_tending();
        self.next_look = Lsn(if is_alone { written.0.saturating_add(BYTES_PER_LOOK) } else { 0 });
    }

    /// When there are too many views, it forgets the one whose neighbours are closest in the log. So they
    /// stay evenly spread, and there is one just behind a reader however far back that is.
    fn remember(&mut self, view: View) {
        let views = &mut self.views;
        if views.back().is_none_or(|last| last.serial < view.serial) {
            views.push_back(view.into());
        }
        let gap_without = |&at: &usize| views[at + 1].born.0 - views[at - 1].born.0;
        if views.len() > MOST_VIEWS
            && let Some(needless) = (1..MOST_VIEWS).min_by_key(gap_without)
        {
            views.remove(needless);
        }
    }

    /// Makes new readers wait until the log's file has `position`, unless some reader is in already.
    /// Returns whether it did.
    fn keep_readers_out(&mut self, position: Lsn) -> bool {
        let is_alone = self.unwritten.is_some()
            || (self.locks.lock(UNWRITTEN, LockMode::Exclusive).is_ok()
                && oldest_reader(&self.locks).is_none());
        // If a reader is in, position 0 makes the next line release the byte again.
        self.unwritten = self.unwritten.max(Some(if is_alone { position } else { Lsn(0) }));
        self.let_readers_in(Lsn(0));
        self.next_look = Lsn(0);
        is_alone
    }

    fn let_readers_in(&mut self, written: Lsn) {
        if self.unwritten.is_some_and(|it| it <= written) && self.locks.unlock(UNWRITTEN).is_ok() {
            self.unwritten = None;
        }
    }

    /// Whether there is a floor to raise, or a reader may be waiting to come in.
    pub(super) fn need_tending(&self) -> bool {
        self.unwritten.is_some() || !self.views.is_empty()
    }
}

/// How much of the log any reader can see. Once it has stopped, nothing more reaches any file.
fn written(log: &Wal) -> Lsn {
    if log.is_stopped() { Lsn(u64::MAX) } else { log.durable() }
}

impl Storage {
    /// How far the oldest snapshot of any other reader is behind the end of the log, in bytes.
    pub(crate) fn reader_lag(&self) -> Result<Option<u64>> {
        let Some(locks) = &self.byte_locks else { return Ok(None) };
        // One that is still opening has no position.
        let oldest = locks.first_locked(POSITIONS + 1..ByteLocks::END)?;
        Ok(oldest.map(|byte| self.wal().end().0.saturating_sub(byte - POSITIONS)))
    }

    /// Frees the log before a checkpoint's redo point. Readers that lag are left up to one checkpoint's
    /// worth, which spares them starting over.
    pub(super) fn discard_log_before(&self, redo_point: Lsn) -> Result<()> {
        let Some(locks) = &self.byte_locks else {
            return Ok(self.wal().discard_before(redo_point)?);
        };
        locks.lock(DISCARDING, LockMode::Exclusive)?;
        scopeguard::defer!(_ = locks.unlock(DISCARDING));
        Ok(match oldest_reader(locks) {
            None => self.wal().discard_before(redo_point),
            Some(oldest) => {
                let least = Lsn(redo_point.0.saturating_sub(self.settings.checkpoint_bytes));
                self.wal().discard_segments_before(oldest.clamp(least, redo_point))
            }
        }?)
    }
}
