//! A frame's latch, and the hazard pointers that let quiet pages be read without touching it.
//!
//! A pin and a latch are four writes to the frame's cache line. When threads scan the same pages,
//! those lines spend their time moving between cores. So a reader may *open* a page that it expects
//! nobody to change, and later readers read it *optimistically*, writing only to hazard pointers
//! of their own:
//!
//! ```text
//!  reader                              writer, or eviction
//!  set hazard pointers                 take the latch, and close the page
//!  ─────── fence ───────               ─────── fence ───────
//!  read those that are still open      wait until no hazard pointer names the frame
//!  clear the hazard pointers           change the bytes
//! ```
//!
//! Whichever fence comes second sees the other side's write, so the two never overlap. Closing is
//! slower than latching, which is why pages are not open by default.
//!
//! Whoever opens a page leaves a *digest* of it in the latch: one word, whose meaning is up to the page's
//! kind. Later readers have the latch's cache line anyway, so a digest of the header saves them a miss.

use std::num::NonZeroU64;

use forescan_aio::Buffer;

use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicU64, AtomicUsize, fence};
use crate::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard, thread_local, yield_now};

/// The most pages in one optimistic read.
pub const MOST_OPTIMISTIC_PAGES: usize = 64;

/// One for each optimistic read under way in the process. A reader that finds none free takes
/// latches.
#[cfg(not(test))]
static HAZARDS: [HazardPointers; 64] = [const { HazardPointers::blank() }; 64];
#[cfg(test)]
shuttle::lazy_static! {
    static ref HAZARDS: [HazardPointers; 2] = [const { HazardPointers::blank() }; 2];
}

#[cfg(not(test))]
fn next_thread() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    THREADS.fetch_add(1, Relaxed)
}

/// All threads then compete for the same set of hazard pointers.
#[cfg(test)]
fn next_thread() -> usize {
    0
}

/// The latches of the pages that one optimistic read is using.
#[repr(align(64))]
pub(crate) struct HazardPointers {
    /// How many of `latches` count. Zero means that the set is free.
    len: AtomicUsize,
    latches: [AtomicUsize; MOST_OPTIMISTIC_PAGES],
}

impl HazardPointers {
    const fn blank() -> Self {
        Self {
            len: AtomicUsize::new(0),
            latches: [const { AtomicUsize::new(0) }; MOST_OPTIMISTIC_PAGES],
        }
    }

    /// Takes a free set. Each thread tries a different one first, so that it stays in that core's cache.
    #[inline]
    fn claim(len: usize) -> Option<&'static Self> {
        thread_local!(static FIRST: usize = next_thread() % HAZARDS.len());
        let (earlier, later) = HAZARDS.split_at(FIRST.with(|first| *first));
        let claim =
            |hazards: &&Self| hazards.len.compare_exchange(0, len, Acquire, Relaxed).is_ok();
        later.iter().chain(earlier).find(claim)
    }

    /// Points a free set at `latches`, of which there are 1 to [`MOST_OPTIMISTIC_PAGES`]. Any that is
    /// open after this guards bytes that stay still until [`clear`](Self::clear).
    #[inline]
    pub(crate) fn set<'l>(
        latches: impl ExactSizeIterator<Item = &'l Latch>,
    ) -> Option<&'static Self> {
        let hazards = Self::claim(latches.len())?;
        for (address, latch) in hazards.latches.iter().zip(latches) {
            address.store(latch.address(), Release);
        }
        fence(SeqCst);
        Some(hazards)
    }

    #[inline]
    pub(crate) fn clear(&self) {
        self.len.store(0, Release);
    }

    fn names(&self, latch: &Latch) -> bool {
        let named = &self.latches[..self.len.load(Acquire)];
        named.iter().any(|address| address.load(Acquire) == latch.address())
    }
}

/// Guards a frame's bytes: a reader-writer lock whose writers also wait for optimistic reads.
pub(crate) struct Latch {
    bytes: RwLock<Buffer>,
    /// 0 if the page is closed. Set only while nobody may change the bytes, and cleared only under the
    /// write lock.
    digest: AtomicU64,
}

impl Latch {
    pub(crate) fn new(buffer: Buffer) -> Self {
        Self { bytes: RwLock::new(buffer), digest: AtomicU64::new(0) }
    }

    #[inline]
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// The bytes, for a reader whose hazard pointer stands in for the lock.
    #[inline]
    pub(crate) fn bytes_ptr(&self) -> *const Buffer {
        self.bytes.data_ptr()
    }

    #[inline]
    pub(crate) fn read(&self) -> RwLockReadGuard<'_, Buffer> {
        self.bytes.read()
    }

    #[inline]
    pub(crate) fn try_read(&self) -> Option<RwLockReadGuard<'_, Buffer>> {
        self.bytes.try_read()
    }

    #[inline]
    pub(crate) fn write(&self) -> RwLockWriteGuard<'_, Buffer> {
        let guard = self.bytes.write();
        if self.is_open() {
            self.close();
        }
        guard
    }

    /// Gives up rather than wait, for the lock or for an optimistic read.
    pub(crate) fn try_write(&self) -> Option<RwLockWriteGuard<'_, Buffer>> {
        let guard = self.bytes.try_write()?;
        if let Some(digest) = self.digest() {
            self.digest.store(0, Relaxed);
            fence(SeqCst);
            if HAZARDS.iter().any(|hazards| hazards.names(self)) {
                // The next writer must wait for that optimistic read too.
                self.digest.store(digest.get(), Release);
                return None;
            }
        }
        Some(guard)
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.digest().is_some()
    }

    /// What the page was opened with, if it is open.
    #[inline]
    pub(crate) fn digest(&self) -> Option<NonZeroU64> {
        NonZeroU64::new(self.digest.load(Acquire))
    }

    /// Allows optimistic reads, until the next write.
    #[inline]
    pub(crate) fn open(&self, held: &RwLockReadGuard<'_, Buffer>, digest: NonZeroU64) {
        assert!(
            std::ptr::eq(RwLockReadGuard::rwlock(held), &self.bytes),
            "it is this page's latch"
        );
        self.digest.store(digest.get(), Release);
    }

    #[cold]
    fn close(&self) {
        self.digest.store(0, Relaxed);
        fence(SeqCst);
        for hazards in HAZARDS.iter() {
            while hazards.names(self) {
                yield_now();
            }
        }
    }
}
