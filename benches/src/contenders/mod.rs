//! The engines under test, behind one interface.
//!
//! A contender keeps each table in a database of its own, in a folder of its own, so that the harness
//! can load, reuse and evict tables one by one. A cold pool is simply a newly opened [`Session`].
//!
//! Several contenders may be configurations of one engine. They name the same
//! [`store`](Contender::store) and share its files: the harness closes one before it opens the next.

mod forescan;
#[cfg(feature = "lmdb")]
mod lmdb;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
mod postgres_server;
#[cfg(any(feature = "lmdb", feature = "redb"))]
mod record;
#[cfg(feature = "redb")]
mod redb;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::path::{Path, PathBuf};
use std::{fmt, ops::RangeInclusive, time::Duration};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::workloads::{Answer, Row, Scan, Table};

/// The names by which the targets know the contenders.
pub mod names {
    /// forescan with its default settings.
    pub const FORESCAN: &str = "forescan";
    /// forescan with direct I/O.
    pub const DIRECT: &str = "forescan-direct";
    /// forescan with worker threads for I/O.
    pub const WORKER: &str = "forescan-worker";
    /// forescan with synchronous I/O.
    pub const SYNC: &str = "forescan-sync";
    /// [`FORESCAN`] with prefetch off. In the cold-direct state, [`DIRECT`] with prefetch off.
    pub const NO_PREFETCH: &str = "forescan-no-prefetch";
    /// [`WORKER`] with prefetch off.
    pub const WORKER_NO_PREFETCH: &str = "forescan-worker-no-prefetch";
    /// [`SYNC`] with prefetch off.
    pub const SYNC_NO_PREFETCH: &str = "forescan-sync-no-prefetch";
    /// PostgreSQL.
    pub const POSTGRES: &str = "postgres";
    /// SQLite, reading into its own cache.
    pub const SQLITE: &str = "sqlite";
    /// SQLite, reading through a memory map.
    pub const SQLITE_MMAP: &str = "sqlite-mmap";
    /// SQLite with a copy of the table clustered on each key. No target applies to it.
    pub const SQLITE_CLUSTERED: &str = "sqlite-clustered";
    /// LMDB.
    pub const LMDB: &str = "lmdb";
    /// redb.
    pub const REDB: &str = "redb";
    /// Not an engine: the time that fio needs for as many pages as [`DIRECT`] read.
    pub const DEVICE: &str = "device";
}

/// The cache that every engine is given. It holds any one table with its indexes.
pub const CACHE_BYTES: usize = 2 << 30;

/// What the contenders need to be told.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Setup {
    /// The folder of PostgreSQL's programs. Without it, PostgreSQL does not take part.
    #[arg(long, value_name = "DIR", env = "FORESCAN_PG_BIN")]
    pub pg_bin: Option<PathBuf>,
}

/// Every contender that this build has.
pub fn all(setup: &Setup) -> Result<Vec<Box<dyn Contender>>> {
    if cfg!(not(feature = "postgres")) && setup.pg_bin.is_some() {
        anyhow::bail!("--pg-bin needs a build with `--features peers`");
    }
    let engines: Vec<Vec<Box<dyn Contender>>> = vec![
        forescan::contenders(),
        #[cfg(feature = "postgres")]
        postgres::contenders(setup)?,
        #[cfg(feature = "sqlite")]
        sqlite::contenders(),
        #[cfg(feature = "lmdb")]
        vec![Box::new(lmdb::Lmdb)],
        #[cfg(feature = "redb")]
        vec![Box::new(redb::Redb)],
    ];
    Ok(engines.into_iter().flatten().collect())
}

/// Where the data is when a scan starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Cache {
    /// In the engine's pool.
    Warm,
    /// In the OS cache only.
    OsWarm,
    /// On the disk only, and read through the OS cache.
    Cold,
    /// On the disk only, and read with direct I/O.
    ColdDirect,
}

impl Cache {
    /// Every state.
    pub const ALL: [Self; 4] = [Self::Warm, Self::OsWarm, Self::Cold, Self::ColdDirect];
}

impl fmt::Display for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["warm", "os-warm", "cold", "cold-direct"][*self as usize])
    }
}

/// How long a load took, apart from making the empty database.
#[derive(Clone, Copy, Debug)]
pub struct LoadTimes {
    /// Storing the rows durably.
    pub rows: Duration,
    /// Then building the indexes, durably.
    pub indexes: Duration,
}

/// The outcome of a scan.
#[derive(Clone, Copy, Debug)]
pub struct Scanned {
    /// What it came to.
    pub answer: Answer,
    /// The 8 KiB pages, of heap and index, that it read from files, if the engine counts them.
    pub pages_read: Option<u64>,
}

impl From<Answer> for Scanned {
    fn from(answer: Answer) -> Self {
        Self { answer, pages_read: None }
    }
}

/// An engine in one configuration.
pub trait Contender {
    /// Its name in filters, reports and targets: see [`names`].
    fn name(&self) -> &'static str;

    /// The copy of the data that it reads. The first contender of a store loads it, and stands for
    /// the others in the suites that write.
    fn store(&self) -> &'static str {
        self.name()
    }

    /// Whether it is measured in that state.
    fn supports(&self, cache: Cache) -> bool {
        cache != Cache::ColdDirect
    }

    /// Whether it takes part in the suites that write.
    fn writes(&self) -> bool {
        true
    }

    /// Makes a database in an empty folder, stores the rows in order, builds the table's indexes
    /// and closes it.
    fn load(&self, folder: &Path, table: &Table, rows: &[Row]) -> Result<LoadTimes>;

    /// Opens a loaded folder with an empty pool of [`CACHE_BYTES`], and with direct I/O if the
    /// state is [`Cache::ColdDirect`]. Dropping the session must close the files.
    fn open(&self, folder: &Path, table: &Table, cache: Cache) -> Result<Box<dyn Session>>;
}

/// An open database of one table.
pub trait Session: Send {
    /// Does what need not be timed before [`scan`](Self::scan), such as planning a query. It is
    /// called at most once a session.
    fn prepare(&mut self, _scan: &Scan) -> Result<()> {
        Ok(())
    }

    /// Runs the scan that was prepared.
    fn scan(&mut self, scan: &Scan) -> Result<Scanned>;

    /// In one snapshot, finds each key in turn in the scan's unique index, and adds up the scan's
    /// column over the rows found. The scan's bounds do not apply.
    fn look_up(&mut self, scan: &Scan, keys: &[i64]) -> Result<Answer>;

    /// Counts a range of the scan's unique index, from the index alone.
    fn count(&mut self, scan: &Scan, keys: RangeInclusive<i64>) -> Result<u64>;

    /// Adds the rows to the table and its indexes in one durable transaction.
    fn insert(&mut self, rows: &[Row]) -> Result<()>;

    /// A second handle on the same pool, for another thread. Only [`names::FORESCAN`] needs one.
    fn share(&self) -> Option<Box<dyn Session>> {
        None
    }
}
