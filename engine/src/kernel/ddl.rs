//! Changes to the catalog: creating and dropping tables and indexes, and adding columns.
//!
//! New files are written and synced first, past the log. Replacing the manifest then makes the
//! change, at once or not at all. A drop is made by `dropping` instead. Readers go on throughout.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use forescan_aio::Mode;
use forescan_btree::BTree;
use forescan_bufmgr::{FileId, PagedFile, Pool, Role};
use forescan_executor::{HeapScan, HeapSelection, Plan, Scan, ScanStats};
use forescan_heap::{CommandId, Datum, Snapshot};
use forescan_index::{AccessMethod, Direction, Sorted, SortedEntries, Sorter};
use parking_lot::{MutexGuard, RwLockWriteGuard};

use super::Storage;
use super::catalog::{IndexKeys, IndexState, NEVER, Shape, TableState};
use super::dropping::Dropped;
use super::manifest::{IndexDefinition, Manifest, TableEntry};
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
        mut files: Option<NewFiles>,
        edit: impl FnOnce(&mut Manifest),
        apply: impl FnOnce() -> T,
    ) -> Result<T> {
        let log = self.log()?;
        // A crash must not keep this change and lose the deferred commits before it.
        log.flush(log.end())?;
        if files.is_some() {
            // A failure may lose the name of any new file in the folder, and no retry would tell.
            let folder = self.disk().open_dir(self.folder())?;
            folder.sync().inspect_err(|error| log.stop(error.to_string()))?;
        }
        let mut manifest = self.manifest.lock();
        let mut next = manifest.clone();
        edit(&mut next);
        let replaced = self.replace_manifest(&mut manifest, next);
        // The files stay if the manifest names them, or if that is in doubt.
        if let Some(files) = &mut files
            && (replaced.is_ok() || log.is_stopped())
        {
            files.ids.clear();
        }
        replaced?;
        Ok(apply())
    }

    fn change_table(
        &self,
        table: &TableState,
        shape: Shape,
        files: Option<NewFiles>,
        edit: impl FnOnce(&mut TableEntry),
    ) -> Result<()> {
        let edit = |manifest: &mut Manifest| {
            manifest
                .tables
                .iter_mut()
                .find(|entry| entry.name == table.name)
                .map(edit)
                .unwrap_or_default()
        };
        self.commit_change(files, edit, || table.set_shape(shape))
    }

    pub(crate) fn check_name_is_free(&self, name: &str) -> Result<()> {
        let is_taken = self.tables.read().contains_key(name);
        if is_taken {
            Err(Error::AlreadyExists { what: "table", name: name.into() })
        } else {
            Ok(())
        }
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
        self.commit_change(Some(files), edit, apply)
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
        if !column.is_nullable() && column.default().is_none() {
            return Err(Error::invalid(format!(
                "the new column {:?} needs a default, or must allow NULL",
                column.name()
            )));
        }
        let _alone = self.exclude(table)?;
        let shape = table.shape();
        if shape.schema.position(column.name()).is_some() {
            return Err(Error::AlreadyExists { what: "column", name: column.name().into() });
        }
        let schema = Schema::new(shape.schema.columns().iter().cloned().chain([column]))?;
        self.change_table(table, Shape::new(schema.clone(), shape.indexes.clone()), None, |entry| {
            entry.schema = schema
        })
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
        let (keys, created_at) =
            (IndexKeys::new(name.into(), definition, &shape.schema), snapshot.serial);
        let mut entries = Checked {
            sorted: self.sorted_entries(table, &keys, snapshot, self.folder())?,
            uniqueness: Uniqueness::new(&keys),
            meter: self.meter("writing index", name, table.rows.load(Relaxed)),
            refusal: None,
        };
        let mut files = NewFiles::new(self);
        let method = Box::new(BTree::open(files.create(self, Role::Index)?));
        let built = method.build(&self.pool, &mut entries);
        entries.refusal.map_or(Ok(()), Err)?;
        built?;
        let index = IndexState::new(keys, method, created_at);
        shape.indexes.push(index.clone());
        self.change_table(table, shape, Some(files), |entry| entry.indexes.push(index.entry()))?;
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

    /// A scan of some columns of every row that `snapshot` sees.
    pub(super) fn scan_all(
        &self,
        table: &TableState,
        columns: Vec<usize>,
        snapshot: Snapshot,
    ) -> Scan {
        let (reader, layout) =
            (self.reader(snapshot, CommandId::default()), table.shape().layout.clone());
        let plan = Plan {
            reader,
            table: table.heap.clone(),
            layout,
            columns,
            direction: Direction::Forward,
            limit: None,
            to_the_end: true,
            spent: ScanStats::default(),
        };
        Scan::Heap(Box::new(HeapScan::new(plan, HeapSelection::default())))
    }

    /// The entries that an index should have for `snapshot`: each row's, under its chain's root.
    pub(super) fn sorted_entries(
        &self,
        table: &TableState,
        keys: &IndexKeys,
        snapshot: Snapshot,
        spill_folder: &Path,
    ) -> Result<Sorted> {
        let mut scan = self.scan_all(
            table,
            keys.codec.columns.iter().map(|key| key.column).collect(),
            snapshot,
        );
        let mut sorter = Sorter::new(self.disk(), spill_folder, self.settings.work_memory);
        let (mut entry, mut meter) =
            (Vec::new(), self.meter("sorting keys", &keys.name, table.rows.load(Relaxed)));
        while scan.advance()? {
            entry.clear();
            let row = scan.row();
            keys.encode(|place| row.get(place).unwrap_or(Datum::Null), &mut entry)?;
            entry.extend(scan.tid().unwrap_or_default().to_bytes());
            sorter.push(&entry)?;
            meter();
        }
        Ok(sorter.finish()?)
    }
}

/// The entries of a new index. They end early if one is refused.
struct Checked<'a, M> {
    sorted: Sorted,
    uniqueness: Uniqueness<'a>,
    meter: M,
    refusal: Option<Error>,
}

impl<M: FnMut()> SortedEntries for Checked<'_, M> {
    fn next_entry(&mut self) -> forescan_bufmgr::Result<Option<&[u8]>> {
        let Some(entry) = self.sorted.next_entry()? else { return Ok(None) };
        self.refusal = self.uniqueness.check(entry).err();
        (self.meter)();
        Ok(self.refusal.is_none().then_some(entry))
    }
}

/// Looks for equal keys among sorted entries, if the index is unique.
pub(super) struct Uniqueness<'a> {
    keys: &'a IndexKeys,
    previous: Vec<u8>,
}

impl<'a> Uniqueness<'a> {
    pub(super) fn new(keys: &'a IndexKeys) -> Self {
        Self { keys, previous: Vec::new() }
    }

    #[inline]
    pub(super) fn check(&mut self, entry: &[u8]) -> Result<()> {
        if self.keys.definition.is_unique
            && let Some(length) = self.keys.codec.unique_prefix(entry)
        {
            if self.previous == entry[..length] {
                return Err(self.keys.duplicate(entry));
            }
            self.previous.clear();
            self.previous.extend_from_slice(&entry[..length]);
        }
        Ok(())
    }
}
