//! What a disk needs of the file system beneath it, real or simulated.

use std::panic::Location;
use std::path::Path;
use std::time::Duration;
use std::{fmt, io};

use crate::file::{Content, Mode, RawFile};

/// Who else may hold a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    /// Other shared holders.
    Shared,
    /// Nobody.
    Exclusive,
}

/// A lock on a folder or a file, released on drop.
pub struct Lock {
    _held: Box<dyn Send + Sync>,
}

impl Lock {
    pub(crate) fn new(held: impl Send + Sync + 'static) -> Self {
        Self { _held: Box::new(held) }
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Lock")
    }
}

/// What the operating system and the simulator each provide.
pub(crate) trait FileSystem: Send + Sync {
    fn now(&self) -> Duration;
    fn random(&self) -> u64;
    /// How many descriptors the process may have open.
    fn descriptor_limit(&self) -> u64;
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn open_dir(&self, dir: &Path) -> io::Result<Box<dyn RawDir>>;
    fn lock(&self, dir: &Path, mode: LockMode) -> io::Result<Option<Lock>>;
    fn lock_file(&self, path: &Path, mode: LockMode) -> io::Result<Option<Lock>>;
    fn open(&self, path: &Path, mode: Mode, content: Content) -> io::Result<Box<dyn RawFile>>;
    fn open_nameless(&self, dir: &Path) -> io::Result<Box<dyn RawFile>>;
}

/// What the operating system and the simulator each provide for an open folder.
pub(crate) trait RawDir: Send + Sync {
    fn sync(&self, caller: &'static Location<'static>) -> io::Result<()>;
}
