//! An open file, and the loop that turns partial transfers into whole ones.
//!
//! Real and simulated files differ only below [`RawFile`], so the simulator's short reads and
//! interruptions exercise the code that runs in production.

use std::io::{self, IoSliceMut};
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, thread};

use crate::error::{Context, Result};

/// How to open a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// An existing file, for reading.
    ReadOnly,
    /// An existing file, for reading and writing.
    ReadWrite,
    /// A file that must not exist yet, for reading and writing.
    CreateNew,
}

/// What a file holds, which decides how it is accessed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// Pages, to which [`Options`](crate::Options) apply. Transfers must use
    /// [`Buffer`](crate::Buffer) memory, in multiples of 8 KiB.
    Pages,
    /// Anything else: always buffered, never delayed.
    Bytes,
}

/// One system call a method. Transfers may be short or interrupted.
pub(crate) trait RawFile: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn set_size(&self, bytes: u64) -> io::Result<()>;
    fn read_at(&self, into: &mut [IoSliceMut<'_>], offset: u64) -> io::Result<usize>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize>;
    fn sync(&self, caller: &'static Location<'static>) -> io::Result<()>;

    /// Spends the artificial time, real or virtual, that a blocking read costs.
    fn delay_read(&self, offset: u64, bytes: usize);

    /// Reads only what needs no wait for the device.
    fn read_cached_at(&self, _into: &mut [IoSliceMut<'_>], _offset: u64) -> io::Result<usize> {
        Err(io::ErrorKind::WouldBlock.into())
    }

    fn start_read_ahead(&self, _offset: u64, _bytes: u64) {}

    fn start_writeback(&self, _offset: u64, _bytes: u64) {}

    fn drop_os_cache(&self) -> io::Result<()> {
        Ok(())
    }

    #[cfg(target_os = "linux")]
    fn descriptor_to_read(&self, _bytes: usize) -> Option<std::os::fd::RawFd> {
        None
    }
}

/// A shared handle to an open file. It stays usable after the file's name is removed.
#[derive(Clone)]
pub struct File(Arc<Opened>);

struct Opened {
    path: PathBuf,
    content: Content,
    raw: Box<dyn RawFile>,
}

impl File {
    pub(crate) fn new(path: &Path, content: Content, raw: Box<dyn RawFile>) -> Self {
        Self(Arc::new(Opened { path: path.to_owned(), content, raw }))
    }

    pub(crate) fn raw(&self) -> &dyn RawFile {
        &*self.0.raw
    }

    pub(crate) fn holds_pages(&self) -> bool {
        self.0.content == Content::Pages
    }

    /// The path under which the file was opened.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The length in bytes.
    pub fn size(&self) -> Result<u64> {
        self.raw().size().context("get the size of", self.path())
    }

    /// Truncates the file, or extends it with zeros.
    pub fn set_size(&self, bytes: u64) -> Result<()> {
        self.raw().set_size(bytes).context("resize", self.path())
    }

    /// Fills `into`, blocking. Reading past the end is an error of kind `UnexpectedEof`.
    pub fn read_exact_at(&self, into: &mut [u8], offset: u64) -> Result<()> {
        self.raw().delay_read(offset, into.len());
        transfer(into.len(), io::ErrorKind::UnexpectedEof, |done| {
            self.raw().read_at(&mut [IoSliceMut::new(&mut into[done..])], offset + done as u64)
        })
        .context("read", self.path())
    }

    /// Writes all of `bytes`. After an error, any part of them may have been written.
    pub fn write_all_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        transfer(bytes.len(), io::ErrorKind::WriteZero, |done| {
            self.raw().write_at(&bytes[done..], offset + done as u64)
        })
        .context("write", self.path())
    }

    /// Hints that a range should start on its way to the device, so that a later sync is short.
    pub fn start_writeback(&self, offset: u64, bytes: u64) {
        self.raw().start_writeback(offset, bytes);
    }

    /// Makes the file's contents and length durable, though not its name.
    ///
    /// Never retry a failure: the kernel may have dropped the writes, and would report success.
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.raw().sync(Location::caller()).context("sync", self.path())
    }

    /// Evicts the file's clean pages from the operating system's cache. It does not sync.
    pub fn drop_os_cache(&self) -> Result<()> {
        self.raw().drop_os_cache().context("drop the cached pages of", self.path())
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("File").field(&self.path()).finish()
    }
}

/// Calls `step` with the count of bytes moved so far, until that reaches `total`.
pub(crate) fn transfer(
    total: usize,
    when_stuck: io::ErrorKind,
    mut step: impl FnMut(usize) -> io::Result<usize>,
) -> io::Result<()> {
    let mut done = 0;
    while done < total {
        match step(done) {
            Ok(0) => return Err(when_stuck.into()),
            Ok(bytes) => done += bytes,
            Err(error) if is_transient(&error) => thread::yield_now(),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// `EINTR` and `EAGAIN` mean "ask again".
pub(crate) fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock)
}
