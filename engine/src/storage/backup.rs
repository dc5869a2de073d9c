//! Copies a database while it is in use: a checkpoint, its pages, and the log from there on.
//!
//! The pages are of different moments, as after a crash, and opening the copy mends them alike.

use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use forescan_aio::Mode;
use forescan_bufmgr::{BulkWriter, FileId, PageNo, PageSequence, Pool, Role, Settings};
use forescan_wal::is_log_file;

use super::Storage;
use super::manifest::Manifest;
use super::open::ensure_folder;
use crate::{Error, Result};

impl Storage {
    pub(crate) fn back_up(&self, destination: &Path) -> Result<()> {
        let (disk, _catalog) = (self.disk(), self.changing_catalog.lock());
        ensure_folder(disk, destination)?;
        let lock = disk.lock(destination, forescan_aio::LockMode::Exclusive)?;
        if lock.is_none() || !disk.list(destination)?.is_empty() {
            return Err(Error::invalid(format!(
                "a backup needs a new or empty folder, and {} is neither",
                destination.display()
            )));
        }
        let copied = self.copy_to(destination);
        self.keep_log.store(false, SeqCst);
        copied.inspect_err(|_| self.discard_backup(destination))
    }

    /// Empties the folder of a backup that failed, so that it can be tried again.
    pub(crate) fn discard_backup(&self, destination: &Path) {
        // Without its manifest, whatever cannot be removed is no database.
        let _ = self.disk().remove(&destination.join(super::manifest::FILE_NAME));
        for name in self.disk().list(destination).unwrap_or_default() {
            let _ = self.disk().remove(&destination.join(name));
        }
    }

    fn copy_to(&self, destination: &Path) -> Result<()> {
        let manifest = {
            let mut manifest = self.manifest.lock();
            if self.pool.log().is_some() {
                self.checkpoint_into(&mut manifest)?;
            }
            self.keep_log.store(true, SeqCst);
            manifest.clone()
        };
        self.copy_pages(&manifest, destination)?;
        // Creating a log file syncs the folder, so every name is durable before the manifest's.
        match self.pool.log() {
            Some(log) => log.copy_to(destination, manifest.redo_point)?,
            None => self.copy_idle_log(destination)?,
        }
        // The caller goes on to open the copy, which makes the folder's own name durable.
        manifest.write(self.disk(), destination)
    }

    /// Through the pool, so that no page is torn and every checksum is verified.
    fn copy_pages(&self, manifest: &Manifest, destination: &Path) -> Result<()> {
        let files: std::collections::BTreeMap<FileId, _> = self
            .tables()
            .iter()
            .flat_map(|table| table.files())
            .map(|file| (file.id(), file))
            .collect();
        let target = Pool::new(
            self.disk().clone(),
            destination,
            Settings { frames: 1, ..Settings::default() },
        )?;
        let name = destination.display().to_string();
        let mut meter = self.meter(
            "backing up to",
            &name,
            manifest.files().map(|file| u64::from(file.pages)).sum(),
        );
        let pins = self.thorough_pins();
        for entry in manifest.files() {
            let mut copy =
                BulkWriter::new(target.open_file(entry.id, Role::Heap, Mode::CreateNew, 0)?)?;
            let mut pages = PageSequence::new((0..entry.pages).map(PageNo));
            while let Some(pin) = pages.next(&pins, &files[&entry.id])? {
                let page = *pin.read();
                copy.append(&page)?;
                meter();
            }
            copy.finish()?;
        }
        Ok(())
    }

    fn copy_idle_log(&self, destination: &Path) -> Result<()> {
        for name in self.disk().list(self.folder())?.iter().filter(|name| is_log_file(name)) {
            self.disk()
                .replace(&destination.join(name), &self.disk().read(&self.folder().join(name))?)?;
        }
        Ok(())
    }
}
