//! Finds the frame of a page, and chooses the frame to reuse.
//!
//! The page table is a hash table chained through the frames. Look-ups take no lock: one that races
//! with an eviction may wander into another chain and miss, and [`Frames::map`] then looks again
//! under the lock.
//!
//! When no frame is free, a *victim* is chosen by the clock algorithm, which comes close to "least
//! recently used" with no list to lock at each hit. Using a page raises its frame's usage count.
//! The hand goes round, lowers each count, and stops at the first that is 0 already:
//!
//! ```text
//!  usage before    2    1    pinned    0    3        the hand starts at the left
//!  usage after     1    0    pinned    ▲    3
//!                                    victim
//! ```
//!
//! Pages that a read stream has called [`Unwanted`] go before the clock is asked. A pinned frame is
//! never chosen. Reading and writing pages is not done here.

use std::collections::VecDeque;
use std::sync::Arc;

use forescan_aio::{Buffer, Prefaulter, cpu_prefetch};

use crate::frame::{Frame, FrameId, MAX_USAGE, Status};
use crate::sync::Mutex;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicU32, AtomicUsize};
use crate::{PAGE_SIZE, PageId};

#[cfg(test)]
mod schedules;

/// Links hold a frame's id plus one, so that zero ends a chain.
const END: u32 = 0;
const PARTITIONS: usize = 64;
/// Chains are about one frame long. A look-up that takes this many steps is racing with evictions,
/// and gives up.
const LONGEST_UNLOCKED_WALK: usize = 64;

pub(crate) struct Frames {
    frames: Box<[Frame]>,
    buckets: Box<[AtomicU32]>,
    partitions: Box<[Mutex<()>]>,
    first_address: usize,
    prefaulter: Prefaulter,
    hand: AtomicUsize,
    spare: Mutex<Spare>,
}

/// What a look-up reads. A loop that has a copy of this keeps it in registers.
#[derive(Clone, Copy)]
pub(crate) struct PageTable<'a> {
    frames: &'a [Frame],
    buckets: &'a [AtomicU32],
    first_address: usize,
}

impl<'a> PageTable<'a> {
    /// Where a frame's bytes are, for a CPU prefetch.
    #[inline(always)]
    pub(crate) fn address(self, id: FrameId) -> usize {
        self.first_address + id.0 as usize * PAGE_SIZE
    }

    #[inline(always)]
    fn bucket_index(self, page: PageId) -> usize {
        page.spread() & (self.buckets.len() - 1)
    }

    /// The first frame in the chain of `page`, which usually holds that page. The CPU is asked for it.
    #[inline(always)]
    pub(crate) fn guess(self, page: PageId) -> Option<FrameId> {
        let id = self.buckets[self.bucket_index(page)].load(Relaxed).checked_sub(1)?;
        cpu_prefetch(self.frames.as_ptr().wrapping_add(id as usize).addr());
        Some(FrameId(id))
    }

    /// As [`Frames::locate`], with the frame itself.
    #[inline(always)]
    pub(crate) fn locate(self, page: PageId) -> Option<(FrameId, &'a Frame)> {
        self.walk(page, LONGEST_UNLOCKED_WALK)
    }

    #[inline(always)]
    fn walk(self, page: PageId, steps: usize) -> Option<(FrameId, &'a Frame)> {
        let mut link = &self.buckets[self.bucket_index(page)];
        for _ in 0..steps {
            // `END` less one wraps round, to a number that is past the last frame.
            let id = link.load(Acquire).wrapping_sub(1);
            let frame = self.frames.get(id as usize)?;
            if frame.page() == page {
                return Some((FrameId(id), frame));
            }
            link = &frame.next;
        }
        None
    }
}

/// Frames to take before the clock is asked.
#[derive(Default)]
struct Spare {
    unmapped: Vec<FrameId>,
    abandoned: VecDeque<FrameId>,
    passed: VecDeque<FrameId>,
}

/// Why a page is unlikely to be wanted again.
#[derive(Clone, Copy)]
pub(crate) enum Unwanted {
    /// It was read ahead for a scan that stopped.
    Abandoned,
    /// A scan much larger than the pool has finished with it.
    Passed,
}

pub(crate) enum Victim {
    /// The frame is out of the page table, and only the caller has it.
    Free(FrameId),
    /// The frame's page is dirty. It is pinned, for the caller to write it and then ask again.
    Dirty(FrameId),
}

impl std::ops::Index<FrameId> for Frames {
    type Output = Frame;

    #[inline]
    fn index(&self, id: FrameId) -> &Frame {
        &self.frames[id.0 as usize]
    }
}

impl Frames {
    pub(crate) fn new(count: usize) -> std::io::Result<Self> {
        let buffers = Buffer::allocate(count, PAGE_SIZE)?;
        let unmapped = (0..count as u32).rev().map(FrameId).collect();
        Ok(Self {
            first_address: buffers[0].as_ptr().addr(),
            prefaulter: Prefaulter::new(&buffers[0]),
            frames: buffers.into_iter().map(Frame::new).collect(),
            buckets: (0..(2 * count).next_power_of_two()).map(|_| AtomicU32::new(END)).collect(),
            partitions: (0..PARTITIONS).map(|_| Mutex::new(())).collect(),
            hand: AtomicUsize::new(0),
            spare: Mutex::new(Spare { unmapped, ..Spare::default() }),
        })
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.frames.len()
    }

    pub(crate) fn ids(&self) -> impl DoubleEndedIterator<Item = FrameId> + use<> {
        (0..self.len() as u32).map(FrameId)
    }

    /// A scan is reading ahead into this frame, and so will soon want the unused ones after it.
    pub(crate) fn prefault_beyond(&self, id: FrameId, scan: &Arc<()>) {
        self.prefaulter.note_use(id.0 as usize * PAGE_SIZE, scan);
    }

    #[inline(always)]
    pub(crate) fn table(&self) -> PageTable<'_> {
        PageTable {
            frames: &self.frames,
            buckets: &self.buckets,
            first_address: self.first_address,
        }
    }

    #[inline]
    fn bucket_index(&self, page: PageId) -> usize {
        self.table().bucket_index(page)
    }

    fn partition(&self, page: PageId) -> &Mutex<()> {
        &self.partitions[self.bucket_index(page) % PARTITIONS]
    }

    /// The frame of `page`. It is not pinned, so it may be reused at any moment. This takes no
    /// lock, and may miss a page that is there.
    #[inline]
    pub(crate) fn locate(&self, page: PageId) -> Option<FrameId> {
        self.table().locate(page).map(|(id, _)| id)
    }

    /// Pins the frame of `page`. This takes no lock, and may miss a page that is there.
    #[inline]
    pub(crate) fn find(&self, page: PageId) -> Option<(FrameId, Status)> {
        let id = self.locate(page)?;
        Some((id, self[id].pin_as(page)?))
    }

    /// Pins the frame of `page`, if it has one.
    pub(crate) fn find_surely(&self, page: PageId) -> Option<FrameId> {
        let _partition = self.partition(page).lock();
        let (found, frame) = self.table().walk(page, usize::MAX)?;
        frame.pin();
        Some(found)
    }

    /// Gives `page` the frame `free`, and pins it. If another thread has given the page a frame
    /// meanwhile, that one is pinned instead.
    pub(crate) fn map(&self, page: PageId, free: FrameId) -> FrameId {
        let _partition = self.partition(page).lock();
        if let Some((found, frame)) = self.table().walk(page, usize::MAX) {
            frame.pin();
            self.release(free);
            return found;
        }
        let bucket = &self.buckets[self.bucket_index(page)];
        self[free].next.store(bucket.load(Relaxed), Release);
        self[free].map(page);
        bucket.store(free.0 + 1, Release);
        free
    }

    /// Takes a frame out of the page table, unless it is pinned or dirty.
    pub(crate) fn try_unmap(&self, id: FrameId) -> bool {
        let page = self[id].page();
        let _partition = self.partition(page).lock();
        if page == PageId::NONE || self[id].page() != page || !self[id].try_unmap() {
            return false;
        }
        let mut link = &self.buckets[self.bucket_index(page)];
        while link.load(Relaxed) != id.0 + 1 {
            link = &self[FrameId(link.load(Relaxed) - 1)].next;
        }
        link.store(self[id].next.load(Relaxed), Release);
        true
    }

    /// Gives back an unmapped frame.
    pub(crate) fn release(&self, id: FrameId) {
        self.spare.lock().unmapped.push(id);
    }

    /// Offers a frame for early eviction. Any use of its page cancels the offer.
    pub(crate) fn demote(&self, id: FrameId, why: Unwanted) {
        self[id].set_usage(0);
        let mut spare = self.spare.lock();
        let list = match why {
            Unwanted::Abandoned => &mut spare.abandoned,
            Unwanted::Passed => &mut spare.passed,
        };
        if list.len() == self.len() {
            list.pop_front();
        }
        list.push_back(id);
    }

    /// Chooses a frame to reuse. `None` means that each is pinned, or is dirty and `accept_dirty`
    /// is false.
    pub(crate) fn choose_victim(&self, accept_dirty: bool) -> Option<Victim> {
        loop {
            let mut spare = self.spare.lock();
            if let Some(id) = spare.unmapped.pop() {
                return Some(Victim::Free(id));
            }
            // A large scan keeps a quarter of the pool, in case it comes back to recent pages.
            let recycle_passed = spare.passed.len() > self.len() / 4;
            let offered = spare.abandoned.pop_front();
            let offered = offered.or_else(|| spare.passed.pop_front_if(|_| recycle_passed));
            drop(spare);
            match offered {
                Some(id) if self[id].usage() == 0 && self.try_unmap(id) => {
                    return Some(Victim::Free(id));
                }
                Some(_) => {}
                None => return self.sweep(accept_dirty),
            }
        }
    }

    /// How many frames the clock has passed.
    pub(crate) fn hand(&self) -> usize {
        self.hand.load(Relaxed)
    }

    /// The clock: each pass takes one from every page's usage, and stops at the first with none.
    fn sweep(&self, accept_dirty: bool) -> Option<Victim> {
        for _ in 0..self.len() * (usize::from(MAX_USAGE) + 1) {
            let id = FrameId((self.hand.fetch_add(1, Relaxed) % self.len()) as u32);
            let (frame, state) = (&self[id], self[id].state());
            if state.pins() > 0 || state.status() == Status::Unmapped {
                continue;
            }
            if let Some(less) = frame.usage().checked_sub(1) {
                frame.set_usage(less);
            } else if !state.is_dirty() {
                if self.try_unmap(id) {
                    return Some(Victim::Free(id));
                }
            } else if accept_dirty && frame.pin_as(frame.page()).is_some() {
                return Some(Victim::Dirty(id));
            }
        }
        None
    }
}
