//! The batches between the scan position and the prefetch position.
//!
//! Batches are numbered for good: a number is never used again, even after a rescan, so a place
//! that has been left behind can be told from one that is merely in a recycled batch.

use std::collections::VecDeque;

use forescan_btree::Batch;

/// An item of a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) batch: u64,
    pub(super) item: usize,
}

impl Place {
    /// As a position for a read stream.
    #[inline]
    pub(super) fn position(self) -> u64 {
        self.batch << 16 | self.item as u64
    }

    pub(super) fn next_batch(self) -> Self {
        Self { batch: self.batch + 1, item: 0 }
    }
}

/// A batch, with its items in the order of the scan.
#[derive(Clone, Default)]
pub(super) struct Slot {
    pub(super) batch: Batch,
    /// Whether every item is, so that none needs the heap.
    pub(super) all_visible: bool,
    /// Which of the scan's ranges it belongs to.
    pub(super) range: usize,
    /// The items of that range in earlier batches.
    pub(super) items_before_in_range: u64,
    /// The items in all earlier batches that count towards a limit.
    pub(super) items_before: u64,
}

#[derive(Default)]
pub(super) struct Ring {
    slots: VecDeque<Box<Slot>>,
    first: u64,
    #[expect(clippy::vec_box, reason = "slots move between here and the ring, and are large")]
    spare: Vec<Box<Slot>>,
}

impl Ring {
    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    /// The number of the first batch.
    pub(super) fn first(&self) -> u64 {
        self.first
    }

    /// The number that the next batch will get.
    #[inline]
    pub(super) fn end(&self) -> u64 {
        self.first + self.slots.len() as u64
    }

    #[inline]
    pub(super) fn get(&self, batch: u64) -> Option<&Slot> {
        self.slots.get(batch.checked_sub(self.first)? as usize).map(|slot| &**slot)
    }

    pub(super) fn get_mut(&mut self, batch: u64) -> Option<&mut Slot> {
        self.slots.get_mut(batch.checked_sub(self.first)? as usize).map(|slot| &mut **slot)
    }

    pub(super) fn last(&self) -> Option<&Slot> {
        self.slots.back().map(|slot| &**slot)
    }

    /// A slot to load into, recycled if possible.
    pub(super) fn blank(&mut self) -> Box<Slot> {
        let mut slot = self.spare.pop().unwrap_or_default();
        slot.batch.path.clear();
        slot
    }

    pub(super) fn recycle(&mut self, slot: Box<Slot>) {
        self.spare.push(slot);
    }

    pub(super) fn push(&mut self, slot: Box<Slot>) {
        self.slots.push_back(slot);
    }

    pub(super) fn drop_first(&mut self) {
        self.spare.extend(self.slots.pop_front());
        self.first += 1;
    }

    /// Drops every batch but `keep`, which is renumbered to come after all of them.
    pub(super) fn restart(&mut self, keep: Option<u64>) {
        let kept =
            keep.and_then(|batch| self.slots.remove(batch.checked_sub(self.first)? as usize));
        self.first = self.end() + 1;
        self.spare.extend(self.slots.drain(..));
        self.slots.extend(kept);
    }
}
