//! The settings with which a database is opened. None of them is stored in it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use forescan_aio::{Disk, Method, Options};
use forescan_bufmgr::{PAGE_SIZE, Settings};

use crate::{Database, Durability, Error, Isolation, Result};

const LEAST_MEMORY: usize = 1 << 20;
/// Frames are numbered with 32 bits.
const MOST_FRAMES: usize = 1 << 31;
const MOST_IO_DEPTH: usize = 1024;
/// Keeps every clock far from overflow.
const MOST_LATENCY: Duration = Duration::from_secs(3600);

/// How pages are read ahead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IoMethod {
    /// [`Uring`](Self::Uring), or [`Worker`](Self::Worker) where that is refused.
    #[default]
    Auto,
    /// Linux's io_uring. While a scan has reads in flight, its thread's own `epoll_wait` or socket call
    /// with a timeout may fail with `EINTR`.
    Uring,
    /// Threads that do blocking reads.
    Worker,
    /// On demand, with hints to the operating system.
    Sync,
}

/// How some long work is going.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// What is being done, for people: `"sorting keys"`, say.
    pub task: &'static str,
    /// The table, index or folder that it is done to.
    pub subject: &'a str,
    /// Steps done.
    pub done: u64,
    /// Steps expected in all.
    pub total: u64,
}

type ProgressCallback = Arc<dyn Fn(Progress<'_>) + Send + Sync>;

/// Settings for opening a [`Database`].
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// let db = forescan::Database::builder()
///     .cache_size(64 << 20)
///     .on_progress(|step| eprintln!("{} {}: {}/{}", step.task, step.subject, step.done, step.total))
///     .create(folder.path())?;
/// db.close()?;
///
/// let reader = forescan::Database::builder().read_only(true).open(folder.path())?;
/// assert!(matches!(reader.begin(), Err(forescan::Error::ReadOnly)));
/// # Ok::<(), forescan::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Builder {
    io: IoMethod,
    direct: bool,
    pub(crate) latency: Duration,
    pub(crate) pool: Settings,
    pub(crate) work_memory: usize,
    pub(crate) read_only: bool,
    pub(crate) isolation: Isolation,
    pub(crate) durability: Durability,
    pub(crate) write_timeout: Duration,
    /// The least that a turn waits for an open writer, or may be idle itself.
    pub(crate) least_patience: Duration,
    pub(crate) checkpoint_bytes: u64,
    pub(crate) auto_vacuum: bool,
    pub(crate) on_progress: Option<ProgressCallback>,
    pub(crate) segment_bytes: u64,
    pub(crate) background: bool,
    /// Whether a database with no room for its recovery is opened all the same, as stopped.
    pub(crate) may_open_stopped: bool,
    pub(crate) disk: Option<Disk>,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            io: IoMethod::Auto,
            direct: false,
            latency: Duration::ZERO,
            pool: Settings::default(),
            work_memory: 64 << 20,
            read_only: false,
            isolation: Isolation::Serializable,
            durability: Durability::Durable,
            write_timeout: Duration::from_secs(10),
            least_patience: Duration::from_millis(100),
            checkpoint_bytes: 128 << 20,
            auto_vacuum: true,
            on_progress: None,
            segment_bytes: 16 << 20,
            background: true,
            may_open_stopped: true,
            disk: None,
        }
    }
}

impl Builder {
    /// The bytes of pages to keep in memory: at least 1 MiB, and 256 MiB by default.
    pub fn cache_size(mut self, bytes: usize) -> Self {
        self.pool.frames = bytes / PAGE_SIZE;
        self
    }

    /// The bytes that an index build, a check or a vacuum may use besides: at least 1 MiB, and
    /// 64 MiB by default.
    pub fn work_memory(self, bytes: usize) -> Self {
        Self { work_memory: bytes, ..self }
    }

    /// How pages are read ahead.
    pub fn io_method(self, io: IoMethod) -> Self {
        Self { io, ..self }
    }

    /// Whether pages bypass the operating system's cache. Off by default.
    pub fn direct_io(self, direct: bool) -> Self {
        Self { direct, ..self }
    }

    /// The most reads that one scan has in flight: 1 to 1,024, and 128 by default.
    pub fn io_depth(mut self, reads: usize) -> Self {
        self.pool.io_depth = reads;
        self
    }

    /// Whether scans read ahead. Turn it off only to see what it is worth.
    pub fn prefetch(mut self, prefetch: bool) -> Self {
        self.pool.prefetch = prefetch;
        self
    }

    /// Adds a delay to every read of pages, to show how a slower disk would behave.
    pub fn simulated_latency(self, latency: Duration) -> Self {
        Self { latency, ..self }
    }

    /// Opens the database without changing a byte of it. Any number of processes can do so at once,
    /// and no writer can open it meanwhile. If it was not closed, the pages that its log changes are
    /// rebuilt from the log as they are read.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// The isolation of [`Database::write`] and [`Database::begin`]. Serializable by default.
    pub fn isolation(self, isolation: Isolation) -> Self {
        Self { isolation, ..self }
    }

    /// When commits reach the disk, unless a transaction says otherwise. Durable by default.
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// How long [`Database::write`] goes on retrying after a conflict. 10 seconds by default.
    /// Time spent queueing for priority, or behind another closure that is at work, does not count.
    pub fn write_timeout(self, timeout: Duration) -> Self {
        Self { write_timeout: timeout.min(Duration::from_secs(u32::MAX.into())), ..self }
    }

    /// The bytes of log after which a checkpoint starts, 128 MiB by default. The log stays within
    /// about twice this. Less means quicker recovery, and more writing.
    pub fn checkpoint_after(self, bytes: u64) -> Self {
        let bytes = bytes.max(1 << 16);
        Self {
            checkpoint_bytes: bytes,
            segment_bytes: (bytes / 4).clamp(1 << 14, 16 << 20),
            ..self
        }
    }

    /// Whether tables are vacuumed by themselves as garbage builds up. On by default.
    pub fn auto_vacuum(self, auto_vacuum: bool) -> Self {
        Self { auto_vacuum, ..self }
    }

    /// Is told, now and then, how an index build, a check, a vacuum, a backup or a recovery is going.
    /// It runs on the thread that asked for the work, and must not use the database.
    pub fn on_progress(self, report: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Arc::new(report)), ..self }
    }

    /// Opens the database in `folder`, creating it if the folder is missing or empty.
    pub fn create(self, folder: impl AsRef<Path>) -> Result<Database> {
        let may_create = !self.read_only;
        self.open_folder(folder.as_ref(), may_create)
    }

    /// Opens the database in `folder`. If it was not closed, its log is replayed first.
    ///
    /// If the disk has no room for that, the database opens as one that has
    /// [`Stopped`](Error::Stopped): it can be read and backed up, and tables and indexes can be dropped.
    pub fn open(self, folder: impl AsRef<Path>) -> Result<Database> {
        self.open_folder(folder.as_ref(), false)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.pool.frames * PAGE_SIZE < LEAST_MEMORY || self.work_memory < LEAST_MEMORY {
            return Err(Error::invalid(
                "the cache and the work memory must each be at least 1 MiB",
            ));
        }
        Error::check_size(self.pool.frames, MOST_FRAMES, || {
            "the size of the cache in pages".into()
        })?;
        if !(1..=MOST_IO_DEPTH).contains(&self.pool.io_depth) {
            return Err(Error::invalid(format!("the I/O depth must be from 1 to {MOST_IO_DEPTH}")));
        }
        if self.latency > MOST_LATENCY {
            return Err(Error::invalid("the simulated latency must be at most an hour"));
        }
        Ok(())
    }

    fn open_folder(self, folder: &Path, may_create: bool) -> Result<Database> {
        self.check()?;
        let method = match self.io {
            IoMethod::Auto => Method::Auto,
            IoMethod::Uring => Method::Uring,
            IoMethod::Worker => Method::Worker,
            IoMethod::Sync => Method::Sync,
        };
        let options = Options {
            method,
            direct: self.direct,
            kernel_read_ahead: !self.pool.prefetch,
            latency: self.latency,
        };
        let disk = self.disk.clone().map_or_else(|| Disk::open(options), Ok)?;
        // The program may change its working folder while the database is open.
        let absolute = std::path::absolute(folder).map_err(|cause| Error::Io {
            path: folder.into(),
            operation: "find",
            cause,
        })?;
        Database::open_with(self, disk, &absolute, may_create)
    }

    /// Where a sort spills if it cannot do so beside the data. A simulated disk has only its root.
    pub(crate) fn temporary_folder(&self) -> PathBuf {
        if self.disk.is_some() { "/".into() } else { std::env::temp_dir() }
    }
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Builder")
            .field("io", &self.io)
            .field("read_only", &self.read_only)
            .finish_non_exhaustive()
    }
}
