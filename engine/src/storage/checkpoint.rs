//! Checkpoints: write out what the log says, so that recovery can start later and the log can go.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::Storage;
use super::manifest::Manifest;
use crate::{Error, Result};

impl Storage {
    pub(crate) fn checkpoint(&self) -> Result<()> {
        self.checkpoint_if(|| true)
    }

    /// Asks `is_due` only once any checkpoint under way has ended.
    pub(crate) fn checkpoint_if(&self, is_due: impl FnOnce() -> bool) -> Result<()> {
        let mut manifest = self.manifest.lock();
        if is_due() { self.checkpoint_into(&mut manifest) } else { Ok(()) }
    }

    /// Writers go on meanwhile: whatever they change after the redo point is in the log that stays.
    pub(super) fn checkpoint_into(&self, current: &mut Manifest) -> Result<()> {
        let (log, tables) = (self.pool.log().ok_or(Error::ReadOnly)?, self.tables());
        log.check_running()?;
        let count_rows = || tables.iter().map(|table| table.rows.load(Relaxed)).collect::<Vec<_>>();
        let (redo_point, status, rows) = self.transactions.cut(log, count_rows);
        // Lengths are taken between the redo point and the writes, so that every page counted is
        // written, and every page not counted is created again by redo.
        let tables = tables.iter().zip(rows).map(|(table, rows)| table.entry(rows)).collect();
        let next = Manifest { redo_point, status, tables, ..current.clone() };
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
    pub(super) fn replace_manifest(
        &self,
        current: &mut Manifest,
        mut next: Manifest,
    ) -> Result<()> {
        let log = self.pool.log().ok_or(Error::ReadOnly)?;
        log.check_running()?;
        next.next_file = self.next_file.load(Relaxed);
        next.write(self.disk(), self.folder()).inspect_err(|error| log.stop(error.to_string()))?;
        *current = next;
        Ok(())
    }
}
