//! The real file system. Hints to the kernel are given on Linux, and skipped elsewhere.

use std::fs::{self, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, IoSliceMut};
use std::os::unix::fs::FileExt;
use std::panic::Location;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

#[cfg(target_os = "linux")]
use {
    rustix::fs::{Advice, OFlags, fadvise},
    std::num::NonZeroU64,
    std::os::fd::{AsRawFd, RawFd},
};

use crate::disk::{FileSystem, Lock, LockMode, Options};
use crate::file::{Content, Mode, RawFile};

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
        #[cfg(target_os = "linux")]
        if !self.options.kernel_read_ahead {
            let _ = fadvise(&file, 0, None, Advice::Random);
        }
        Ok(Box::new(OsFile { file, direct, latency }))
    }

    fn open_nameless(&self, dir: &Path) -> io::Result<Box<dyn RawFile>> {
        Ok(Box::new(OsFile::plain(tempfile::tempfile_in(dir)?)))
    }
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
    direct: bool,
    latency: Duration,
}

impl OsFile {
    fn plain(file: fs::File) -> Self {
        Self { file, direct: false, latency: Duration::ZERO }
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
        match into {
            [only] => self.file.read_at(only, offset),
            _ => Ok(rustix::io::preadv(&self.file, into, offset)?),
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
                Ok(rustix::io::preadv2(&self.file, into, offset, flags)?)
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
    fn descriptor(&self) -> Option<RawFd> {
        Some(self.file.as_raw_fd())
    }
}
