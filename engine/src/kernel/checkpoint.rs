//! Checkpoints: write out what the log says, so that recovery can start later and the log can go.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::Storage;
use super::manifest::Manifest;
use crate::{FORMAT_VERSION, Result};

impl Storage {
    pub(crate) fn checkpoint(&self) -> Result<()> {
        self.remove_dropped()?;
        self.checkpoint_if(|| true)
    }

    /// Asks `is_due` only once any checkpoint under way has ended.
    pub(crate) fn checkpoint_if(&self, is_due: impl FnOnce() -> bool) -> Result<()> {
        let mut manifest = self.manifest.lock();
        if is_due() { self.checkpoint_into(&mut manifest) } else { Ok(()) }
    }

    /// Marks a redo point, and gives the manifest that is right once the pool's pages are written.
    pub(super) fn next_manifest(&self, current: &Manifest) -> Manifest {
        let tables = self.tables();
        let count_rows = || tables.iter().map(|table| table.rows.load(Relaxed)).collect::<Vec<_>>();
        let (redo_point, status, rows) = self.transactions.mark_redo_point(self.wal(), count_rows);
        // Lengths are taken between the redo point and the writes, so that every page counted is
        // written, and every page not counted is created again by redo.
        let tables = tables.iter().zip(rows).map(|(table, rows)| table.entry(rows)).collect();
        Manifest { version: FORMAT_VERSION, redo_point, status, tables, ..*current }
    }

    /// Writers go on meanwhile: whatever they change after the redo point is in the log that stays.
    pub(super) fn checkpoint_into(&self, current: &mut Manifest) -> Result<()> {
        let log = self.wal();
        log.check_running()?;
        let next = self.next_manifest(current);
        let redo_point = next.redo_point;
        if next == *current {
            return Ok(());
        }
        log.flush(log.end())?;
        self.pool.flush()?;
        self.replace_manifest(current, next)?;
        let previous = self.redo_point.swap(redo_point.0, Relaxed);
        tracing::debug!(folder = %self.folder().display(), log_bytes = redo_point.0 - previous, "checkpoint");
        if !self.keep_log.load(SeqCst) {
            log.discard_before(redo_point)?;
        }
        Ok(())
    }

    /// After a failure either manifest may be the one that lasts, so nothing more may be written.
    /// The exception is a failure to open a file, which comes before any change.
    pub(super) fn replace_manifest(
        &self,
        current: &mut Manifest,
        mut next: Manifest,
    ) -> Result<()> {
        let log = self.wal();
        log.check_running()?;
        next.next_file = self.next_file.load(Relaxed);
        next.write(self.disk(), self.folder()).inspect_err(|error| log.stop_if_in_doubt(error))?;
        *current = next;
        Ok(())
    }
}
