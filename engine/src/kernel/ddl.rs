//! Changes to the catalog: creating and dropping tables and indexes, and adding columns.
//!
//! New files are written and synced first, past the log. Replacing the manifest then makes the
//! change, at once or not at all. A drop is made by `dropping` instead. Readers go on throughout.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use forescan_aio::Mode;
use forescan_bufmgr::{FileId, PagedFile, Pool, Role};
use forescan_heap::Snapshot;
use parking_lot::{MutexGuard, RwLockWriteGuard};

use super::Storage;
use super::catalog::{IndexState, NEVER, Shape, TableState};
use super::dropping::Dropped;
use super::manifest::{FileEntry, IndexDefinition, IndexEntry, Manifest};
use crate::{Column, Error, Result, Schema};

/// Files that are removed again unless the manifest comes to name them.
pub(crate) struct NewFiles {
    pool: Arc<Pool>,
    ids: Vec<FileId>,
}

impl NewFiles {
    pub(crate) fn new(storage: &Storage) -> Self {
        Self { pool: storage.pool.clone(), ids: Vec::new() }
    }

    pub(crate) fn create(&mut self, storage: &Storage, role: Role) -> Result<Arc<PagedFile>> {
        storage.log()?.check_running()?;
        let id = storage.next_file.fetch_update(Relaxed, Relaxed, |id| id.checked_add(1));
        let id = FileId(id.map_err(|_| Error::invalid("the database has used up its file ids"))?);
        self.ids.push(id);
        Ok(self.pool.open_file(id, role, Mode::CreateNew, 0)?)
    }
}

impl Drop for NewFiles {
    fn drop(&mut self) {
        for id in &self.ids {
            // If this fails, the next open removes the file.
            let _ = self.pool.disk().remove(&self.pool.folder().join(id.file_name()));
        }
    }
}

/// Keeps other changes of the catalog, vacuum and writers away from one table.
type Exclusion<'a> = (RwLockWriteGuard<'a, ()>, MutexGuard<'a, ()>, MutexGuard<'a, ()>);

impl Storage {
    fn exclude<'a>(&'a self, table: &'a TableState) -> Result<Exclusion<'a>> {
        self.log()?;
        let (catalog, upkeep) = (self.changing_catalog.lock(), table.upkeep.lock());
        table.check_exists(NEVER)?;
        Ok((table.gate.write(), upkeep, catalog))
    }

    /// Gives a snapshot of all that has been committed to `table`, and lets no open user of it commit.
    fn doom_users(&self, table: &TableState) -> Result<Snapshot> {
        let log = self.log()?;
        log.reserve()?;
        self.transactions.doom_users(log, table)
    }

    /// Makes a change durable, and then lets `apply` make it in memory, before any checkpoint looks.
    fn commit_change<T>(
        &self,
        mut files: NewFiles,
        edit: impl FnOnce(&mut Manifest),
        apply: impl FnOnce() -> T,
    ) -> Result<T> {
        let log = self.log()?;
        // A crash must not keep this change and lose the deferred commits before it.
        log.flush(log.end())?;
        if !files.ids.is_empty() {
            // A failure may lose the name of any new file in the folder, and no retry would tell.
            let folder = self.disk().open_dir(self.folder())?;
            folder.sync().inspect_err(|error| log.stop(error.to_string()))?;
        }
        let mut manifest = self.manifest.lock();
        let mut next = manifest.clone();
        edit(&mut next);
        let replaced = self.replace_manifest(&mut manifest, next);
        // The files stay if the manifest names them, or if that is in doubt.
        if replaced.is_ok() || log.is_stopped() {
            files.ids.clear();
        }
        replaced?;
        Ok(apply())
    }

    /// Gives a table a shape that has more columns or more indexes.
    fn extend_table(&self, table: &TableState, shape: Shape, files: NewFiles) -> Result<()> {
        let edit = |manifest: &mut Manifest| {
            for entry in manifest.tables.iter_mut().filter(|entry| entry.name == table.name) {
                entry.schema = shape.schema.clone();
                // The older indexes keep their lengths as of the last checkpoint.
                let added = &shape.indexes[entry.indexes.len()..];
                entry.indexes.extend(added.iter().map(|index| index.entry()));
            }
        };
        self.commit_change(files, edit, || table.set_shape(shape.clone()))
    }

    pub(crate) fn check_name_is_free(&self, name: &str) -> Result<()> {
        if self.tables.read().contains_key(name) {
            return Err(Error::AlreadyExists { what: "table", name: name.into() });
        }
        Ok(())
    }

    /// Adds a table whose files have been loaded.
    pub(crate) fn add_table(
        &self,
        files: NewFiles,
        mut table: TableState,
    ) -> Result<Arc<TableState>> {
        let _catalog = self.changing_catalog.lock();
        self.log()?;
        self.check_name_is_free(&table.name)?;
        let rows = table.rows.load(Relaxed);
        let entry = table.entry(rows);
        let apply = || {
            // The loaded rows are all-visible, so it is the table that older snapshots must not see.
            table.created_at = if rows > 0 { self.transactions.new_view() } else { 0 };
            table.changed_at = table.created_at.into();
            let table = Arc::new(table);
            self.tables.write().insert(table.name.clone(), table.clone());
            table
        };
        let edit = |manifest: &mut Manifest| {
            manifest.tables.push(entry);
            manifest.tables.sort_by(|a, b| a.name.cmp(&b.name));
        };
        self.commit_change(files, edit, apply)
    }

    pub(crate) fn drop_table(&self, name: &str) -> Result<()> {
        let table = self.table(name)?;
        let _alone = self.exclude(&table)?;
        self.unless_stopped(self.doom_users(&table))?;
        let tombstone = self.commit_drop(table.heap.rows.file(), || {
            self.tables.write().remove(name);
            table.changed_at.store(NEVER, SeqCst);
            table.dropped_at.store(self.transactions.new_view(), SeqCst);
        })?;
        let dropped_at = table.dropped_at.load(SeqCst);
        self.finish_drop(Dropped { tombstone, files: table.files(), dropped_at });
        Ok(())
    }

    pub(crate) fn add_column(&self, table: &TableState, column: Column) -> Result<()> {
        ensure!(
            column.is_nullable() || column.default().is_some(),
            "the new column {:?} needs a default, or must allow NULL",
            column.name()
        );
        let _alone = self.exclude(table)?;
        let shape = table.shape();
        if shape.schema.position(column.name()).is_some() {
            return Err(Error::AlreadyExists { what: "column", name: column.name().into() });
        }
        let schema = Schema::new(shape.schema.columns().iter().cloned().chain([column]))?;
        self.extend_table(table, Shape::new(schema, shape.indexes.clone()), NewFiles::new(self))
    }

    /// Builds an index, unless one of that name exists; either way, returns the one of that name.
    pub(crate) fn create_index(
        &self,
        table: &TableState,
        name: &str,
        definition: IndexDefinition,
    ) -> Result<Arc<IndexState>> {
        let _alone = self.exclude(table)?;
        let mut shape = Shape::clone(&table.shape());
        if let Ok(existing) = shape.index(name) {
            return Ok(existing.clone());
        }
        // The build need not wait for open writers, nor index their rows: they can no longer commit.
        let snapshot = self.doom_users(table)?;
        let mut files = NewFiles::new(self);
        let (file, seed) = (files.create(self, Role::Index)?, self.disk().random());
        let entry = IndexEntry { name: name.into(), file: FileEntry::of(&file), definition, seed };
        let index = IndexState::new(entry, file, &shape.schema, &self.settings, snapshot.serial);
        self.build_index(table, &index, &snapshot)?;
        drop(snapshot);
        shape.indexes.push(index.clone());
        self.extend_table(table, shape, files)?;
        Ok(index)
    }

    pub(crate) fn drop_index(&self, table: &TableState, name: &str) -> Result<()> {
        let _alone = self.exclude(table)?;
        let mut shape = Shape::clone(&table.shape());
        let index = shape.index(name)?.clone();
        shape.indexes.retain(|index| index.name != name);
        let log = self.log()?;
        self.unless_stopped(log.reserve())?;
        let tombstone = self.commit_drop(index.file(), || table.set_shape(shape))?;
        // Writers will stop recording this index's keys, so whoever may have read it cannot commit.
        // This fails only if the log has stopped, and then nobody can.
        let _ = self.transactions.doom_users(log, table);
        let dropped_at = self.transactions.new_view();
        index.mark_dropped(dropped_at);
        table.changed_at.store(self.transactions.snapshots.latest().serial, SeqCst);
        self.finish_drop(Dropped { tombstone, files: vec![index.file().clone()], dropped_at });
        Ok(())
    }
}
