//! Creates a database, or opens one and replays its log.
//!
//! A folder is a database once its manifest is there. Whatever was visible when the last process
//! died is made durable before anything is built on it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use forescan_aio::{Disk, Lock, LockMode, Mode};
use forescan_btree::BTree;
use forescan_bufmgr::{FileId, PinSet, Pool, Role, redo};
use forescan_heap::Xid;
use forescan_wal::{Wal, is_log_file};
use parking_lot::{Mutex, RwLock};

use super::Storage;
use super::catalog::{IndexKeys, IndexState, Shape, TableState};
use super::manifest::{self, CommitStatus, FileEntry, Manifest, TableEntry};
use super::records::{self, Record};
use crate::transaction::Transactions;
use crate::{Builder, Error, Result};

type Tables = BTreeMap<String, Arc<TableState>>;

impl Storage {
    pub(crate) fn open(
        settings: Builder,
        disk: Disk,
        folder: &Path,
        may_create: bool,
    ) -> Result<(Self, Lock)> {
        let lock = claim(&settings, &disk, folder, may_create)?;
        let manifest = Manifest::read(&disk, folder)?;
        let pool = Pool::new(disk.clone(), folder, settings.pool)?;
        let mode = if settings.read_only { Mode::ReadOnly } else { Mode::ReadWrite };
        let open = |entry: &TableEntry| {
            Ok((entry.name.clone(), Arc::new(open_table(&pool, mode, entry)?)))
        };
        let tables = manifest.tables.iter().map(open).collect::<Result<Tables>>()?;

        let mut status = manifest.status.clone();
        if !settings.read_only {
            disk.sync_dir(folder)?;
            disk.sync_dir(parent_of(folder))?;
            pool.attach_log(Arc::new(replay(&pool, &manifest, &tables, &mut status)?));
            remove_orphans(&disk, folder, &manifest)?;
        } else if Wal::has_records(&disk, folder, manifest.redo_point)? {
            return Err(Error::NeedsRecovery { path: folder.into() });
        }
        if !status.running.is_empty() {
            // Nothing says where those that never finished left their rows.
            tables.values().for_each(|table| table.make_vacuum_due());
        }
        let storage = Self {
            transactions: Transactions::new(status, &pool),
            pool,
            settings,
            id: manifest.id,
            tables: RwLock::new(tables),
            changing_catalog: Mutex::new(()),
            next_file: AtomicU32::new(manifest.next_file),
            redo_point: AtomicU64::new(manifest.redo_point.0),
            manifest: Mutex::new(manifest),
            keep_log: AtomicBool::new(false),
            alarm: Default::default(),
        };
        if storage.log_length() > 0 {
            tracing::info!(folder = %folder.display(), bytes = storage.log_length(), "replayed the log");
            storage.checkpoint()?;
        }
        Ok((storage, lock))
    }
}

fn parent_of(folder: &Path) -> &Path {
    match folder.parent() {
        Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
        parent => parent.unwrap_or(folder),
    }
}

/// Makes a folder, unless it is there.
pub(super) fn ensure_folder(disk: &Disk, folder: &Path) -> Result<()> {
    match disk.create_dir(folder) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(()),
    }
}

/// Locks the folder, and sees to it that it has a manifest.
fn claim(settings: &Builder, disk: &Disk, folder: &Path, may_create: bool) -> Result<Lock> {
    let refuse = |reason: &str| Error::NotADatabase { path: folder.into(), reason: reason.into() };
    let explain = |error: forescan_aio::Error| match error.kind() {
        ErrorKind::NotFound => refuse("there is no such folder"),
        ErrorKind::NotADirectory => refuse("it is a file, and a database is a folder"),
        _ => error.into(),
    };
    if may_create {
        ensure_folder(disk, folder)?;
    }
    let lock =
        disk.lock(folder, if settings.read_only { LockMode::Shared } else { LockMode::Exclusive });
    let lock = lock.map_err(explain)?.ok_or_else(|| Error::Locked { path: folder.into() })?;

    let names = disk.list(folder).map_err(explain)?;
    let has_pages = names.iter().any(|name| FileId::from_file_name(name).is_some());
    let has_log = names.iter().any(|name| is_log_file(name));
    if names.iter().any(|name| name == manifest::FILE_NAME) {
        let is_ours = has_log || has_pages || Manifest::is_ours(disk, folder);
        return if is_ours { Ok(lock) } else { Err(refuse("it holds other files")) };
    }
    if has_pages && has_log {
        let (path, detail) = (folder.join(manifest::FILE_NAME), "the file is missing".into());
        return Err(Error::Corrupt { path, page: None, detail });
    }
    // A creation that was cut short leaves these, and nothing else.
    if !names
        .iter()
        .all(|name| is_log_file(name) || name.strip_suffix(".new") == Some(manifest::FILE_NAME))
    {
        return Err(refuse("it holds other files"));
    }
    if !may_create {
        return Err(refuse("it is empty"));
    }
    let redo_point = Wal::create(disk, folder, settings.segment_bytes)?.end();
    let status = CommitStatus { next: Xid::FIRST, running: Vec::new(), aborted: Vec::new() };
    Manifest { id: disk.random(), redo_point, next_file: 1, status, tables: Vec::new() }
        .write(disk, folder)?;
    Ok(lock)
}

fn open_table(pool: &Pool, mode: Mode, entry: &TableEntry) -> Result<TableState> {
    let open = |file: FileEntry, role| pool.open_file(file.id, role, mode, file.pages);
    let [(rows, _), (pieces, _)] = entry.heaps;
    let heap = forescan_heap::Table::new(
        open(rows, Role::Heap)?,
        open(pieces, Role::Heap)?,
        entry.fill_factor,
    );
    heap.heaps().iter().zip(entry.heaps).for_each(|(heap, (_, garbage))| heap.add_garbage(garbage));
    let indexes = entry.indexes.iter().map(|index| {
        let keys = IndexKeys::new(index.name.clone(), index.definition.clone(), &entry.schema);
        Ok(IndexState::new(keys, BTree::open(open(index.file, Role::Index)?), 0))
    });
    let shape = Shape::new(entry.schema.clone(), indexes.collect::<Result<_>>()?);
    Ok(TableState::new(entry.name.clone(), heap, entry.fill_factor, shape, entry.rows))
}

/// Applies the log since the last checkpoint to the pages, the row counts and `status`.
fn replay(
    pool: &Arc<Pool>,
    manifest: &Manifest,
    tables: &Tables,
    status: &mut CommitStatus,
) -> Result<Wal> {
    let pins = PinSet::new(pool);
    let by_id: BTreeMap<_, _> = tables.values().map(|table| (table.id(), table)).collect();
    let mut running: BTreeSet<_> = status.running.iter().copied().collect();
    let log = Wal::recover(pool.disk(), pool.folder(), manifest.redo_point, |lsn, bytes| {
        match records::decode(bytes) {
            Some(Record::Pages(changes)) => redo::replay(&pins, lsn, changes)?,
            Some(Record::Begin(xid)) => {
                running.insert(xid);
                status.next = status.next.max(Xid(xid.0 + 1));
            }
            Some(Record::Commit(xid, changed)) => {
                running.remove(&xid);
                for (table, counts) in changed {
                    by_id.get(&table).inspect(|table| table.count_commit(counts));
                }
            }
            None => {
                let detail = format!("the log record that ends at {} is malformed", lsn.0);
                return Err(Error::Corrupt { path: pool.folder().into(), page: None, detail });
            }
        }
        Ok(())
    })?;
    status.running = running.into_iter().collect();
    Ok(log)
}

/// Removes the files of loads that never committed, and of tables and indexes that were dropped.
fn remove_orphans(disk: &Disk, folder: &Path, manifest: &Manifest) -> Result<()> {
    let wanted: BTreeSet<_> = manifest.files().map(|file| file.id).collect();
    for name in disk.list(folder)? {
        if FileId::from_file_name(&name).is_some_and(|id| !wanted.contains(&id)) {
            disk.remove(&folder.join(name))?;
        }
    }
    Ok(())
}
