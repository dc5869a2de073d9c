//! Shares half of the pool among the windows of all scans.
//!
//! A window only keeps pages from being evicted; its consumer pins what it reads for itself. So the
//! window of an idle scan can be emptied at any time, and that scan merely asks again.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::window::Window;
use crate::FileId;
use crate::frames::Frames;

/// A count of all streams' activity, which stands in for time.
pub(super) type Tick = u64;

pub(crate) struct Budget {
    pub(super) frames: Arc<Frames>,
    held: AtomicUsize,
    clock: AtomicU64,
    members: Mutex<Vec<Weak<Member>>>,
}

/// A window that draws on the budget.
pub(super) struct Member {
    pub(super) window: Mutex<Window>,
    last_active: AtomicU64,
}

impl Budget {
    pub(crate) fn new(frames: Arc<Frames>) -> Self {
        Self {
            frames,
            held: AtomicUsize::new(0),
            clock: AtomicU64::new(0),
            members: Mutex::default(),
        }
    }

    fn total(&self) -> usize {
        self.frames.len() / 2
    }

    pub(super) fn join(&self, file: FileId) -> Arc<Member> {
        let window = Mutex::new(Window::new(file));
        let member = Arc::new(Member { window, last_active: AtomicU64::new(0) });
        let mut members = self.members.lock();
        members.retain(|member| member.strong_count() > 0);
        members.push(Arc::downgrade(&member));
        member
    }

    pub(super) fn mark_active(&self, member: &Member) -> Tick {
        let now = self.clock.fetch_add(1, Relaxed) + 1;
        member.last_active.store(now, Relaxed);
        now
    }

    /// Reserves up to `wanted` pages, and says how many.
    pub(super) fn take(&self, wanted: usize) -> usize {
        let granted = |held: usize| wanted.min(self.total().saturating_sub(held));
        let before = self.held.fetch_update(Relaxed, Relaxed, |held| Some(held + granted(held)));
        before.map_or(0, granted)
    }

    pub(super) fn give_back(&self, pages: usize) {
        self.held.fetch_sub(pages, Relaxed);
    }

    pub(super) fn empty(&self, window: &mut Window) {
        self.give_back(window.pages());
        window.clear(&self.frames);
    }

    /// For a stream that would like `wanted` more pages: if they are not to be had, empties the
    /// windows that have been idle since `since`. Returns a fair share among the rest.
    pub(super) fn rebalance(&self, wanted: usize, since: Tick) -> usize {
        if self.held.load(Relaxed) + wanted <= self.total() {
            return self.total();
        }
        let mut active = 0;
        for member in self.members.lock().iter().filter_map(Weak::upgrade) {
            match member.window.try_lock() {
                Some(mut idle) if member.last_active.load(Relaxed) < since => self.empty(&mut idle),
                _ => active += 1,
            }
        }
        (self.total() / active.max(1)).max(1)
    }

    /// Empties every window that is not being filled, for a pool that has run out of frames.
    pub(crate) fn empty_all(&self) {
        self.rebalance(self.total() + 1, Tick::MAX);
    }
}
