//! The real file system. Hints to the kernel are given on Linux, and skipped elsewhere.

use std::fs::{self, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, IoSliceMut};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::panic::Location;
use std::path::Path;
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

#[cfg(target_os = "linux")]
use {
    rustix::fs::{Advice, OFlags, fadvise},
    std::num::NonZeroU64,
    std::os::fd::RawFd,
};

use crate::disk::{FileSystem, Lock, LockMode, Options};
use crate::file::{Content, Mode, RawFile};

/// A read this long is almost surely part of a longer run, so the kernel's guesses waste little.
pub(crate) const RUN_BYTES: usize = 128 << 10;

pub(crate) struct OsFileSystem {
    options: Options,
    opened: Instant,
}

impl OsFileSystem {
    pub(crate) fn new(options: Options) -> Self {
        Self { options, opened: Instant::now() }
    }
}

impl FileSystem for OsFileSystem {
    fn now(&self) -> Duration {
        self.opened.elapsed()
    }

    fn random(&self) -> u64 {
        // The standard library keys this hash from the operating system's entropy.
        RandomState::new().hash_one(())
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path).or_else(|e| if path.is_dir() { fs::remove_dir(path) } else { Err(e) })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn sync_dir(&self, dir: &Path, _: &'static Location<'static>) -> io::Result<()> {
        fs::File::open(dir)?.sync_all()
    }

    fn lock(&self, dir: &Path, mode: LockMode) -> io::Result<Option<Lock>> {
        let folder = fs::File::open(dir)?;
        let attempt = match mode {
            LockMode::Shared => folder.try_lock_shared(),
            LockMode::Exclusive => folder.try_lock(),
        };
        match attempt {
            Ok(()) => Ok(Some(Lock::new(LockedFolder(folder)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn open(&self, path: &Path, mode: Mode, content: Content) -> io::Result<Box<dyn RawFile>> {
        let file = fs::File::options()
            .read(true)
            .write(mode != Mode::ReadOnly)
            .create_new(mode == Mode::CreateNew)
            .open(path)?;
        if content == Content::Bytes {
            return Ok(Box::new(OsFile::plain(file)));
        }
        let Options { direct, latency, .. } = self.options;
        if direct && let Err(error) = bypass_cache(&file) {
            if mode == Mode::CreateNew {
                fs::remove_file(path)?;
            }
            let message = format!("its file system does not support direct I/O ({error})");
            return Err(io::Error::new(io::ErrorKind::Unsupported, message));
        }
        let is_exact = !direct && !self.options.kernel_read_ahead && stop_read_ahead(&file);
        Ok(Box::new(OsFile { file, for_runs: is_exact.then(OnceLock::new), direct, latency }))
    }

    fn open_nameless(&self, dir: &Path) -> io::Result<Box<dyn RawFile>> {
        Ok(Box::new(OsFile::plain(tempfile::tempfile_in(dir)?)))
    }
}

#[cfg(target_os = "linux")]
fn stop_read_ahead(file: &fs::File) -> bool {
    fadvise(file, 0, None, Advice::Random).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn stop_read_ahead(_: &fs::File) -> bool {
    false
}

#[cfg(target_os = "linux")]
fn bypass_cache(file: &fs::File) -> io::Result<()> {
    Ok(rustix::fs::fcntl_setfl(file, rustix::fs::fcntl_getfl(file)? | OFlags::DIRECT)?)
}

#[cfg(target_vendor = "apple")]
fn bypass_cache(file: &fs::File) -> io::Result<()> {
    Ok(rustix::fs::fcntl_nocache(file, true)?)
}

#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
fn bypass_cache(_: &fs::File) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

struct LockedFolder(fs::File);

impl Drop for LockedFolder {
    /// Closing is not enough: a child between `fork` and `exec` shares the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

struct OsFile {
    file: fs::File,
    /// If the kernel's read-ahead is off for `file`: the same file with it on, opened on first use.
    for_runs: Option<OnceLock<Option<fs::File>>>,
    direct: bool,
    latency: Duration,
}

impl OsFile {
    fn plain(file: fs::File) -> Self {
        Self { file, for_runs: None, direct: false, latency: Duration::ZERO }
    }

    /// The handle for a read of this length. Only the kernel's own read-ahead fills its cache in
    /// large pieces, which can be twice as fast, so long reads go through a handle that has it.
    fn reader(&self, bytes: usize) -> &fs::File {
        // Not by its path, which may lead elsewhere by now.
        let reopen = || fs::File::open(format!("/proc/self/fd/{}", self.file.as_raw_fd())).ok();
        let for_runs = self.for_runs.as_ref().filter(|_| bytes >= RUN_BYTES);
        for_runs.and_then(|file| file.get_or_init(reopen).as_ref()).unwrap_or(&self.file)
    }

    fn reader_for(&self, into: &[IoSliceMut<'_>]) -> &fs::File {
        self.reader(into.iter().map(|slice| slice.len()).sum())
    }
}

impl RawFile for OsFile {
    fn size(&self) -> io::Result<u64> {
        // Not `stat`: once a file's times have been asked for, Linux updates them on the next
        // write, however soon, and some file systems then have metadata to sync.
        io::Seek::seek(&mut &self.file, io::SeekFrom::End(0))
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.file.set_len(bytes)
    }

    fn read_at(&self, into: &mut [IoSliceMut<'_>], offset: u64) -> io::Result<usize> {
        let file = self.reader_for(into);
        match into {
            [only] => file.read_at(only, offset),
            _ => Ok(rustix::io::preadv(file, into, offset)?),
        }
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.file.write_at(bytes, offset)
    }

    fn sync(&self, _: &'static Location<'static>) -> io::Result<()> {
        // `fdatasync`, or `F_FULLFSYNC` on macOS.
        self.file.sync_data()
    }

    fn delay_read(&self, _offset: u64, _bytes: usize) {
        if !self.latency.is_zero() {
            thread::sleep(self.latency);
        }
    }

    fn read_cached_at(&self, into: &mut [IoSliceMut<'_>], offset: u64) -> io::Result<usize> {
        match (self.direct || !self.latency.is_zero(), into, offset) {
            #[cfg(target_os = "linux")]
            (false, into, offset) => {
                let flags = rustix::io::ReadWriteFlags::NOWAIT;
                Ok(rustix::io::preadv2(self.reader_for(into), into, offset, flags)?)
            }
            _ => Err(io::ErrorKind::WouldBlock.into()),
        }
    }

    #[cfg(target_os = "linux")]
    fn start_read_ahead(&self, offset: u64, bytes: u64) {
        if !self.direct && bytes > 0 {
            let _ = fadvise(&self.file, offset, NonZeroU64::new(bytes), Advice::WillNeed);
        }
    }

    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    fn start_writeback(&self, offset: u64, bytes: u64) {
        if !self.direct && bytes > 0 {
            // Without a `WAIT` flag this consumes no write error, so the next sync still sees it.
            let flags = libc::SYNC_FILE_RANGE_WRITE;
            // SAFETY: the call takes no pointer, and the descriptor is open.
            unsafe { libc::sync_file_range(self.file.as_raw_fd(), offset as _, bytes as _, flags) };
        }
    }

    #[cfg(target_os = "linux")]
    fn drop_os_cache(&self) -> io::Result<()> {
        Ok(fadvise(&self.file, 0, None, Advice::DontNeed)?)
    }

    #[cfg(not(target_os = "linux"))]
    fn drop_os_cache(&self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    #[cfg(target_os = "linux")]
    fn descriptor_to_read(&self, bytes: usize) -> Option<RawFd> {
        Some(self.reader(bytes).as_raw_fd())
    }
}
