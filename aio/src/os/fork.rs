//! Tells a forked child from its parent, with no system call.
//!
//! A child has copies of its parent's handles, but shares the files, locks and rings behind them,
//! and has none of the threads. So it must leave them alone.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// Grows in each child, and never changes in its parent.
static FORKS: AtomicUsize = AtomicUsize::new(0);

extern "C" fn count_fork() {
    FORKS.fetch_add(1, Relaxed);
}

/// The process in which something was made.
#[derive(Clone, Copy, Debug)]
pub struct Origin(usize);

impl Origin {
    /// This process.
    pub fn here() -> Self {
        // A child could inherit a `Once` in mid-run, and a second handler does no harm.
        static IS_COUNTING: AtomicBool = AtomicBool::new(false);
        if !IS_COUNTING.load(Relaxed) {
            // SAFETY: the handler only adds to an atomic, which a forked child may do.
            let errno = unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
            IS_COUNTING.store(errno == 0, Relaxed);
        }
        Self(FORKS.load(Relaxed))
    }

    /// False in a process that was forked from that one.
    #[inline]
    pub fn is_here(self) -> bool {
        FORKS.load(Relaxed) == self.0
    }
}
