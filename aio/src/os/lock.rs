//! The operating system's locks, on a folder and on a file.
//!
//! Both belong to the open file, not to the process. So two handles in one process exclude each
//! other, and closing some other descriptor of the file releases nothing. A file's lock covers only
//! its first byte, which leaves the others free to mean something else.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use super::Origin;
use crate::file_system::{Lock, LockMode};

/// Takes a lock without waiting, or with `None` releases it. Returns false if it is not to be had.
type SetLock = fn(&File, Option<LockMode>) -> io::Result<bool>;

pub(super) fn folder(path: &Path, mode: LockMode) -> io::Result<Option<Lock>> {
    take(File::open(path)?, mode, lock_whole)
}

pub(super) fn file(path: &Path, mode: LockMode) -> io::Result<Option<Lock>> {
    let file = File::options().read(true).write(mode == LockMode::Exclusive).open(path)?;
    take(file, mode, lock_first_byte)
}

fn take(file: File, mode: LockMode, set: SetLock) -> io::Result<Option<Lock>> {
    if !set(&file, Some(mode))? {
        return Ok(None);
    }
    let origin = Origin::here();
    // A forked child shares the lock. So closing is not enough to release it, and the child must
    // do no more than close.
    let held = scopeguard::guard(file, move |file| {
        if origin.is_here() {
            let _ = set(&file, None);
        }
    });
    Ok(Some(Lock { _held: Box::new(held) }))
}

fn lock_whole(file: &File, mode: Option<LockMode>) -> io::Result<bool> {
    let attempt = match mode {
        Some(LockMode::Shared) => file.try_lock_shared(),
        Some(LockMode::Exclusive) => file.try_lock(),
        None => return file.unlock().map(|()| true),
    };
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// A 32-bit system needs another structure than the one that `libc` gives by default.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
#[allow(unsafe_code)]
fn lock_first_byte(file: &File, mode: Option<LockMode>) -> io::Result<bool> {
    use std::os::fd::AsRawFd;

    // SAFETY: the structure holds only integers.
    let mut range: libc::flock = unsafe { std::mem::zeroed() };
    range.l_len = 1;
    range.l_type = match mode {
        Some(LockMode::Shared) => libc::F_RDLCK,
        Some(LockMode::Exclusive) => libc::F_WRLCK,
        None => libc::F_UNLCK,
    } as _;
    // SAFETY: the descriptor is open, and `range` outlives the call.
    if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &range) } == 0 {
        return Ok(true);
    }
    let error = io::Error::last_os_error();
    match error.raw_os_error() {
        Some(libc::EAGAIN | libc::EACCES) => Ok(false),
        // A sandbox or an emulator may not know this kind of lock.
        Some(libc::EINVAL) => lock_whole(file, mode),
        _ => Err(error),
    }
}

/// NFS and SMB turn a lock on a whole file into one on all of its bytes.
#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
use lock_whole as lock_first_byte;
