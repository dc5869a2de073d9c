//! The handle of an open database. Its methods for snapshots, transactions, migrations and the like
//! are in the files of those.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;

use forescan_aio::Disk;
use forescan_bufmgr::{PAGE_SIZE, PinSet};
use parking_lot::Mutex;

use crate::kernel::Storage;
use crate::kernel::locks::Locks;
use crate::kernel::settings::Settings;
use crate::{Builder, CheckReport, Error, Loader, Record, Result, Schema, Table, TypedRow};

/// An open database: a folder of tables and indexes.
///
/// Clones share it, across threads too. It closes when the last clone, snapshot, transaction and
/// scan are gone; [`close`](Self::close) does so with a report of errors.
///
/// It belongs to the process that opened it. In a child made by `fork`, its operations give
/// [`Error::Invalid`], and dropping it does nothing to the parent's.
///
#[doc = shop!()]
/// let shared = db.clone();
/// let writer = std::thread::spawn(move || shared.write(|tx| tx.delete(&by_id, 7)));
/// writer.join().unwrap()?;
/// assert_eq!(db.info()?.tables[0].rows, 99);
/// db.close()?;
/// # Ok::<(), forescan::Error>(())
/// ```
#[derive(Clone)]
pub struct Database(Arc<Open>);

struct Open {
    storage: Arc<Storage>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    _locks: Option<Locks>,
}

/// Refers to a database without keeping it open.
#[derive(Clone)]
pub(crate) struct WeakDatabase(Weak<Open>);

impl WeakDatabase {
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }

    pub(crate) fn upgrade(&self) -> Result<Database> {
        let db = self.0.upgrade().map(Database).ok_or(Error::Ended { what: "database" })?;
        db.storage().check_process()?;
        Ok(db)
    }
}

impl Database {
    /// The settings to open a database with.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Opens the database in `folder` with the default settings, creating it if need be.
    pub fn create(folder: impl AsRef<Path>) -> Result<Self> {
        Self::builder().create(folder)
    }

    /// Opens the database in `folder` with the default settings.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open(folder)
    }

    /// Creates an empty database that has no folder and is gone once it closes, as for a unit test. It
    /// can do all that any other can, and a [`backup`](Self::backup) of it goes to a real folder.
    ///
    /// ```
    /// let db = forescan::Database::in_memory()?;
    /// db.create_table("notes", "text:text".parse()?)?;
    /// assert_eq!(db.table_names(), ["notes"]);
    /// # Ok::<(), forescan::Error>(())
    /// ```
    pub fn in_memory() -> Result<Self> {
        Self::builder().cache_size(16 << 20).in_memory()
    }

    pub(crate) fn open_with(
        settings: Settings,
        disk: Disk,
        folder: &Path,
        may_create: bool,
    ) -> Result<Self> {
        let (storage, _locks) = Storage::open(settings, disk, folder, may_create)?;
        let storage = Arc::new(storage);
        storage.start_following()?;
        Ok(Self(Arc::new(Open { threads: Mutex::new(storage.start_threads()?), storage, _locks })))
    }

    #[inline]
    pub(crate) fn storage(&self) -> &Arc<Storage> {
        &self.0.storage
    }

    pub(crate) fn downgrade(&self) -> WeakDatabase {
        WeakDatabase(Arc::downgrade(&self.0))
    }

    #[inline]
    pub(crate) fn check_owns<R>(&self, table: &Table<R>) -> Result<()> {
        self.storage().check_process()?;
        ensure!(
            table.database().0.as_ptr() == Arc::as_ptr(&self.0),
            "the handle of table {:?} is from another database, or from before it was reopened",
            table.name()
        );
        Ok(())
    }

    /// Checks that view number `serial` can read a table. False if the table is newer, and so empty
    /// to it.
    #[inline]
    pub(crate) fn check_readable<R>(&self, serial: u64, table: &Table<R>) -> Result<bool> {
        self.check_owns(table)?;
        self.storage().follower.as_ref().map_or(Ok(()), |follower| follower.check_view(serial))?;
        table.state().check_exists(serial)?;
        Ok(table.state().created_at <= serial)
    }

    /// The table of `R`s with this name: created if it is missing, else checked against `R`.
    ///
    /// # Errors
    /// [`Error::Mismatch`] names each difference between `R` and the stored columns.
    pub fn table<R: TypedRow>(&self, name: &str) -> Result<Table<R>> {
        self.open_or_create::<R>(name)?.typed()
    }

    /// Like [`table`](Self::table), but first adds the columns that `R` has and the table lacks.
    ///
    /// Each new field must be an `Option` or have a `#[row(default)]`, which is what the existing
    /// rows then hold. No row is rewritten. It is safe to call at every start: if there is nothing
    /// to add it writes nothing, and if a crash cuts it short the next call adds the rest.
    ///
    #[doc = shop!()]
    /// #[derive(Row)]
    /// struct LaterOrder { id: u64, customer: u64, total: f64, note: Option<String> }
    ///
    /// let by_id = db.upgrade_table::<LaterOrder>("orders")?.open_index("by_id")?;
    /// assert_eq!(db.snapshot().get(&by_id, 7)?.unwrap().note, None);
    /// # Ok::<(), forescan::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Mismatch`] names each difference that a new column cannot mend, such as a changed
    /// type or a renamed field. Nothing has then been added.
    pub fn upgrade_table<R: TypedRow>(&self, name: &str) -> Result<Table<R>> {
        self.open_or_create::<R>(name)?.upgraded()
    }

    fn open_or_create<R: TypedRow>(&self, name: &str) -> Result<Table> {
        match self.open_table(name) {
            Err(Error::NotFound { .. }) if !self.storage().settings.read_only => {
                match self.create_table(name, Schema::new(R::columns())?) {
                    // Another thread was quicker.
                    Err(Error::AlreadyExists { .. }) => self.open_table(name),
                    created => created,
                }
            }
            found => found,
        }
    }

    /// An existing table, with rows as lists of values.
    pub fn open_table(&self, name: &str) -> Result<Table> {
        self.storage().catch_up(false)?;
        let table = self.storage().table(name)?;
        self.await_view();
        // The visibility map is read now, so that index-only scans never wait for it. If it is
        // damaged, the operation that needs it reports that.
        let _ = table.shape().heap.rows.visibility_map(&PinSet::new(&self.storage().pool));
        Ok(Table::in_stored_order(self.downgrade(), table))
    }

    /// Makes sure that the next snapshot has every table and index that the caller has just found.
    pub(crate) fn await_view(&self) {
        // In a forked child, a thread that is not there may hold the lock.
        if self.storage().origin.is_here() {
            self.storage().transactions.await_view();
        }
    }

    /// Creates an empty table, with rows as lists of values.
    pub fn create_table(&self, name: &str, schema: Schema) -> Result<Table> {
        self.load_table(name, schema)?.commit()
    }

    /// Starts to load a new table of `R`s, which is much quicker than inserting.
    pub fn load<R: TypedRow>(&self, name: &str) -> Result<Loader<R>> {
        Loader::new(self, name, Schema::new(R::columns())?)
    }

    /// Starts to load a new table, with rows as lists of values.
    pub fn load_table(&self, name: &str, schema: Schema) -> Result<Loader<Record>> {
        Loader::new(self, name, schema)
    }

    /// Drops a table and its indexes. Snapshots from before can go on reading them, and the space
    /// comes back when they are gone.
    ///
    /// It needs no free space, and works after [`Error::Stopped`] too.
    pub fn drop_table(&self, name: &str) -> Result<()> {
        self.storage().drop_table(name)
    }

    /// The names of all tables, in order.
    pub fn table_names(&self) -> Vec<String> {
        // A reader that cannot catch up with the writer says so when a table is opened.
        let _ = self.storage().catch_up(false);
        self.storage().tables().iter().map(|table| table.name()).collect()
    }

    /// Makes every deferred commit so far durable.
    pub fn sync(&self) -> Result<()> {
        let log = self.storage().log()?;
        log.flush(log.end())?;
        self.storage().transactions.tend_readers();
        Ok(())
    }

    /// Writes all changes to the tables' files, so that the log can go. It also happens by itself.
    pub fn checkpoint(&self) -> Result<()> {
        self.storage().log()?;
        self.storage().checkpoint()
    }

    /// Frees the space of dead rows in every table for reuse. It also happens by itself.
    pub fn vacuum(&self) -> Result<()> {
        self.storage().log()?;
        self.storage().vacuum_all(true)
    }

    /// Reads everything from the files, and reports any damage. Each table's writers wait while it is
    /// checked, and its pages leave the cache first.
    ///
    /// A writer in another process does not wait. If it gets in the way, the database is copied to the
    /// system's temporary folder and checked there.
    pub fn check(&self) -> Result<CheckReport> {
        self.storage().check_beside_writer()
    }

    /// Copies the database into a new or empty folder, as of some moment during the call. Readers and
    /// writers go on; changes to tables and indexes themselves wait. It needs no free space beside the
    /// database, and works after [`Error::Stopped`] too.
    ///
    #[doc = shop!()]
    /// let destination = folder.path().join("backup");
    /// db.backup(&destination)?;
    /// let copy = Database::builder().read_only(true).open(&destination)?;
    /// assert!(copy.check()?.problems.is_empty());
    /// # Ok::<(), forescan::Error>(())
    /// ```
    pub fn backup(&self, destination: impl AsRef<Path>) -> Result<()> {
        let (storage, destination) = (self.storage(), destination.as_ref());
        storage.back_up(destination)?;
        // Replaying its log now proves the copy, and leaves it quick to open.
        let mut settings = Settings {
            read_only: false,
            auto_vacuum: false,
            may_open_stopped: false,
            ..storage.settings.clone()
        };
        settings.pool.frames = (16 << 20) / PAGE_SIZE;
        let copy = Self::open_with(settings, storage.disk().clone(), destination, false);
        copy.and_then(Self::close).inspect_err(|error| {
            // A copy that somebody else has opened already is theirs to keep.
            if !matches!(error, Error::Locked { .. }) {
                storage.discard_backup(destination);
            }
        })
    }

    /// Ends writing, makes everything durable and empties the log. Other handles can still read, and
    /// the folder stays locked until they are gone.
    pub fn close(self) -> Result<()> {
        self.0.shut_down()
    }
}

impl Open {
    fn shut_down(&self) -> Result<()> {
        self.storage.check_process()?;
        self.storage.begin_closing();
        // A thread that panicked has reported that already.
        self.threads.lock().drain(..).for_each(|thread| drop(thread.join()));
        for table in self.storage.tables() {
            // A failure here costs only the reuse of some pages.
            let _ = self.storage.tidy_indexes(&table);
            table.sequence.release();
        }
        if self.storage.settings.read_only { Ok(()) } else { self.storage.checkpoint() }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if !self.storage.origin.is_here() {
            // The threads and the reads in flight are the parent's, and must not be waited for.
            std::mem::forget((self.storage.clone(), std::mem::take(self.threads.get_mut())));
            return;
        }
        self.shut_down().unwrap_or_else(
            |error| tracing::warn!(%error, "closing failed; the next open will replay the log"),
        );
        self.storage.disk().drain_all();
    }
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Database").field(&self.storage().folder()).finish()
    }
}
