//! An open file, and the loop that turns partial transfers into whole ones.
//!
//! Real and simulated files differ only below [`RawFile`], so the simulator's short reads and
//! interruptions exercise the code that runs in production.

use std::io::{self, IoSliceMut};
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::{fmt, thread};

use crate::descriptors::{Descriptor, Descriptors, Entry};
use crate::error::{Result, WithPath};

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
    /// [`Buffer`](crate::Buffer) memory, in multiples of 8 KiB. The file may be closed while it is
    /// idle, so it must keep its name for as long as it is used.
    Pages,
    /// Anything else: always buffered, never delayed, and open until it is dropped.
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

    #[allow(dead_code, reason = "only io_uring asks, and not every system has it")]
    fn descriptor_to_read(&self, _bytes: usize) -> Option<std::os::fd::RawFd> {
        None
    }
}

/// A shared handle to a file.
#[derive(Clone)]
pub struct File(Arc<Opened>);

struct Opened {
    path: PathBuf,
    content: Content,
    entry: Arc<Entry>,
    descriptors: Arc<Descriptors>,
}

impl File {
    pub(crate) fn new(
        descriptors: &Arc<Descriptors>,
        path: &Path,
        mode: Mode,
        content: Content,
        raw: Box<dyn RawFile>,
    ) -> Self {
        let entry = Entry::new(path, mode, raw.into());
        if content == Content::Pages {
            descriptors.admit(&entry);
        }
        Self(Arc::new(Opened {
            path: path.into(),
            content,
            entry,
            descriptors: descriptors.clone(),
        }))
    }

    /// The same file, which errors call by another name.
    pub(crate) fn known_as(&self, path: &Path) -> Self {
        let (entry, descriptors) = (self.0.entry.clone(), self.0.descriptors.clone());
        Self(Arc::new(Opened { path: path.into(), content: self.0.content, entry, descriptors }))
    }

    pub(crate) fn descriptor(&self) -> Result<Descriptor> {
        self.0.descriptors.get(&self.0.entry).with_path("open", self.path())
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
        self.descriptor()?.size().with_path("get the size of", self.path())
    }

    /// Truncates the file, or extends it with zeros.
    pub fn set_size(&self, bytes: u64) -> Result<()> {
        self.change("resize", |raw| raw.set_size(bytes))
    }

    /// Fills `into`, blocking. Reading past the end is an error of kind `UnexpectedEof`.
    pub fn read_exact_at(&self, into: &mut [u8], offset: u64) -> Result<()> {
        let raw = self.descriptor()?;
        raw.delay_read(offset, into.len());
        transfer(into.len(), io::ErrorKind::UnexpectedEof, |done| {
            raw.read_at(&mut [IoSliceMut::new(&mut into[done..])], offset + done as u64)
        })
        .with_path("read", self.path())
    }

    /// Writes all of `bytes`. After an error, any part of them may have been written.
    pub fn write_all_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.change("write", |raw| {
            transfer(bytes.len(), io::ErrorKind::WriteZero, |done| {
                raw.write_at(&bytes[done..], offset + done as u64)
            })
        })
    }

    fn change(
        &self,
        operation: &'static str,
        change: impl FnOnce(&dyn RawFile) -> io::Result<()>,
    ) -> Result<()> {
        let (raw, entry) = (self.descriptor()?, &self.0.entry);
        entry.check_no_write_is_lost().with_path("sync", self.path())?;
        let changed = change(&*raw);
        entry.is_written.store(true, SeqCst);
        changed.with_path(operation, self.path())
    }

    /// Hints that a range should start on its way to the device, so that a later sync is short.
    pub fn start_writeback(&self, offset: u64, bytes: u64) {
        if let Some(raw) = self.0.entry.descriptor_if_open() {
            raw.start_writeback(offset, bytes);
        }
    }

    /// Makes the file's contents and length durable, though not its name. It opens nothing.
    ///
    /// Never retry a failure: the kernel may have dropped the writes, and would report success.
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        let (entry, caller) = (&self.0.entry, Location::caller());
        let sync = || {
            self.0.descriptors.files()?;
            let open = entry.descriptor_if_open();
            entry.check_no_write_is_lost()?;
            let Some(raw) = open else { return Ok(()) };
            entry.is_written.store(false, SeqCst);
            raw.sync(caller)
        };
        sync().with_path("sync", self.path())
    }

    /// Renames the file, which stays usable. Errors go on calling it by its first name.
    pub fn rename(&self, to: &Path) -> Result<()> {
        let files = self.0.descriptors.files();
        files.and_then(|files| self.0.entry.rename(files, to)).with_path("rename", self.path())
    }

    /// Closes a page file that is being removed, as an open file keeps its space.
    pub fn close(&self) {
        self.0.entry.close();
    }

    /// Evicts the file's clean pages from the operating system's cache. It does not sync.
    pub fn drop_os_cache(&self) -> Result<()> {
        self.descriptor()?.drop_os_cache().with_path("drop the cached pages of", self.path())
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
