//! An open file, and the loop that turns partial transfers into whole ones.
//!
//! Real and simulated files differ only below [`RawFile`], so the simulator's short reads and
//! interruptions exercise the code that runs in production.

use std::io::{self, IoSliceMut};
use std::panic::Location;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::{fmt, thread};

use crate::descriptors::{Descriptor, Entry};
use crate::error::{Result, WithPath};
use crate::file_system::{Content, RawFile};

/// A shared handle to a file.
#[derive(Clone)]
pub struct File(pub(crate) Arc<Entry>);

impl File {
    /// The same file, which errors call by another name. It must have no other handle.
    pub(crate) fn known_as(mut self, path: &Path) -> Self {
        Arc::get_mut(&mut self.0).expect("the file has one handle").name = path.into();
        self
    }

    pub(crate) fn descriptor(&self) -> Result<Descriptor> {
        self.0.descriptor().with_path("open", self.path())
    }

    pub(crate) fn holds_pages(&self) -> bool {
        self.0.content == Content::Pages
    }

    /// The path under which the file was opened.
    pub fn path(&self) -> &Path {
        &self.0.name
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
        let (raw, entry) = (self.descriptor()?, &self.0);
        entry.check_no_write_is_lost().with_path("sync", self.path())?;
        let changed = change(&*raw);
        entry.is_written.store(true, SeqCst);
        changed.with_path(operation, self.path())
    }

    /// Hints that a range should start on its way to the device, so that a later sync is short.
    pub fn start_writeback(&self, offset: u64, bytes: u64) {
        if let Some(raw) = self.0.descriptor_if_open() {
            raw.start_writeback(offset, bytes);
        }
    }

    /// Makes the file's contents and length durable, though not its name. It opens nothing.
    ///
    /// Never retry a failure: the kernel may have dropped the writes, and would report success.
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        let (entry, caller) = (&self.0, Location::caller());
        let sync = || {
            entry.descriptors.files()?;
            let open = entry.descriptor_if_open();
            entry.check_no_write_is_lost()?;
            let Some(raw) = open else { return Ok(()) };
            entry.is_written.store(false, SeqCst);
            raw.sync(caller)
        };
        sync().with_path("sync", self.path())
    }

    /// Renames the file, replacing any at `to`. It stays usable, and errors go on calling it by its
    /// first name.
    pub fn rename(&self, to: &Path) -> Result<()> {
        self.0.rename(to).with_path("rename", self.path())
    }

    /// Closes a page file that is being removed, as an open file keeps its space.
    pub fn close(&self) {
        self.0.close();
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
