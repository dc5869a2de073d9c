//! Loads a scan's batches, range by range, without ever waiting for a page.
//!
//! Which batch comes next follows from the last one in the ring alone. So dropping batches from
//! the ring is all it takes to rewind a list of ranges (invariants 10 and 11).

use std::sync::atomic::Ordering::SeqCst;

use forescan_btree::{Direction, Item, Step};
use forescan_bufmgr::{PageNo, PinSet, Result, pause};
use forescan_heap::Map;

use super::Context;
use super::ring::{Place, Ring, Slot};
use crate::{Index, Ranges};

/// The outcome of trying to load a batch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Load {
    Done,
    /// This page of the index must come in first.
    Missing(PageNo),
    End,
}

/// A load that has begun.
pub(super) struct Loading {
    pub(super) step: Step,
    pub(super) slot: Box<Slot>,
}

/// How a scan stands with its limits.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) returned: u64,
    /// Items that gave no row, being dead or refused.
    pub(super) wasted: u64,
    pub(super) returned_in_range: u64,
    pub(super) wasted_in_range: u64,
    pub(super) ranges_done: u64,
}

#[derive(Default)]
pub(super) struct Walk {
    pub(super) ranges: Ranges,
    pub(super) direction: Direction,
    pub(super) ring: Ring,
    /// The scan position: the first item that has not been copied into a chunk.
    pub(super) place: Place,
    pub(super) tally: Tally,
    pub(super) loading: Option<Loading>,
    pub(super) batches_loaded: u64,
    pub(super) items_loaded: u64,
    pub(super) searches: u64,
    /// The most entries that a leaf has been seen to hold.
    pub(super) fullest_leaf: u64,
}

impl Walk {
    /// The first range from `from` on, in the scan's direction, that can have entries.
    pub(super) fn range_from(&self, from: Option<usize>) -> Option<usize> {
        let has_entries = |&range: &usize| !self.ranges.get(range).is_empty();
        match self.direction {
            Direction::Forward => (from?..self.ranges.len()).find(has_entries),
            Direction::Backward => (0..(from? + 1).min(self.ranges.len())).rev().find(has_entries),
        }
    }

    pub(super) fn range_after(&self, range: usize) -> Option<usize> {
        self.range_from(match self.direction {
            Direction::Forward => Some(range + 1),
            Direction::Backward => range.checked_sub(1),
        })
    }

    /// Drops all batches, and begins to load `range` with `step`.
    pub(super) fn start(&mut self, range: Option<usize>, step: Step) {
        self.drop_batches(None);
        if let Some(range) = range {
            self.begin(step, range, 0);
        }
    }

    /// Drops every batch but `keep`, and moves the scan position to the start of the ring.
    pub(super) fn drop_batches(&mut self, keep: Option<u64>) {
        self.abandon_load();
        self.ring.restart(keep);
        self.place = Place { batch: self.ring.first(), item: 0 };
    }

    pub(super) fn abandon_load(&mut self) {
        if let Some(loading) = self.loading.take() {
            self.ring.recycle(loading.slot);
        }
    }

    pub(super) fn begin(&mut self, step: Step, range: usize, items_before_in_range: u64) {
        self.searches += u64::from(step.is_at_root());
        let mut slot = self.ring.blank();
        (slot.range, slot.items_before_in_range) = (range, items_before_in_range);
        self.loading = Some(Loading { step, slot });
    }

    /// An estimate that errs towards reading less.
    pub(super) fn entries_per_leaf(&self) -> u64 {
        const OF_SHORT_KEYS: u64 = 400;
        if self.fullest_leaf > 0 { self.fullest_leaf } else { OF_SHORT_KEYS }
    }

    /// How many of a range's items are expected to satisfy the limit for each range.
    #[inline]
    pub(super) fn quota(&self, context: &Context, range: usize) -> u64 {
        let Some(each) = context.index.limit_each else { return u64::MAX };
        let Tally { wasted, wasted_in_range, returned_in_range, ranges_done, .. } = self.tally;
        match self.ring.get(self.place.batch) {
            Some(current) if current.range == range && returned_in_range >= each => 0,
            Some(current) if current.range == range => each.saturating_add(2 * wasted_in_range),
            _ => each.saturating_add((wasted + ranges_done / 2) / ranges_done.max(1)),
        }
    }

    /// The number of items before a place that count towards the limit.
    pub(super) fn items_before(context: &Context, slot: &Slot, item: usize) -> u64 {
        let quota = context.index.limit_each.unwrap_or(u64::MAX);
        slot.items_before + (item as u64).min(quota.saturating_sub(slot.items_before_in_range))
    }

    /// How many more items, after those before `place`, the scan's limit is expected to need. The
    /// rows owed are asked for at once, and more only as rows turn out dead or refused.
    pub(super) fn items_wanted_after(&self, context: &Context, place: Place) -> Option<u64> {
        let wanted = (context.plan.limit? - self.tally.returned).saturating_add(self.tally.wasted);
        let count = |place: Place| match self.ring.get(place.batch) {
            Some(slot) => Self::items_before(context, slot, place.item),
            None => self
                .ring
                .last()
                .map_or(0, |last| Self::items_before(context, last, last.batch.items.len())),
        };
        Some(wanted.saturating_sub(count(place).saturating_sub(count(self.place))))
    }

    /// Decides which batch comes next, unless that has been decided. False if none does.
    pub(super) fn prepare(&mut self, context: &Context) -> bool {
        if self.loading.is_none()
            && let Some(last) = self.ring.last()
        {
            let in_range = last.items_before_in_range + last.batch.items.len() as u64;
            let onward = last
                .batch
                .next(self.direction)
                .filter(|_| in_range < self.quota(context, last.range));
            if let Some(step) = onward {
                self.begin(step, last.range, in_range);
            } else if let Some(range) = self.range_after(last.range) {
                self.begin(last.batch.start_of(self.ranges.get(range), self.direction), range, 0);
            }
        }
        self.loading.is_some()
    }

    /// Adds the next batch to the ring, if its pages are in the pool.
    pub(super) fn try_load(&mut self, context: &Context, pins: &PinSet) -> Result<Load> {
        self.prepare(context);
        let Some(Loading { step, slot }) = &mut self.loading else { return Ok(Load::End) };
        let index = &context.index.index;
        let map = context.is_index_only().then(|| context.plan.table.rows.map(pins)).transpose()?;
        // The bits are read while the leaf is latched, so vacuum cannot have removed these entries
        // and then set their pages' bits (invariant 2). They are kept with the batch (invariant 3).
        let all_visible = &mut slot.all_visible;
        let cache_vm_bits = |items: &mut [Item]| {
            *all_visible = map.is_some_and(|map| read_vm_bits(index, map, items));
        };
        let wanted = (self.ranges.get(slot.range), context.with_entries);
        if !index.tree.try_load(pins, step, wanted, &mut slot.batch, cache_vm_bits)? {
            return Ok(Load::Missing(step.page()));
        }
        for condition in &context.index.conditions {
            let kept = slot.batch.try_retain(|entry| condition.holds(&index.codec, entry));
            kept.map_err(|damage| index.tree.file().corrupt(step.page(), damage.0))?;
        }
        if self.direction == Direction::Backward {
            slot.batch.items.reverse();
        }
        let last = self.ring.last();
        slot.items_before =
            last.map_or(0, |last| Self::items_before(context, last, last.batch.items.len()));
        self.fullest_leaf = self.fullest_leaf.max(slot.batch.leaf_entries() as u64);
        self.batches_loaded += 1;
        self.items_loaded += slot.batch.items.len() as u64;
        self.loading.take().into_iter().for_each(|loaded| self.ring.push(loaded.slot));
        Ok(Load::Done)
    }
}

/// Notes each item's VM bit, and says whether all are set.
fn read_vm_bits(index: &Index, map: &Map, items: &mut [Item]) -> bool {
    pause::point("scan: before reading VM bits");
    let (view, mut last, mut all) = (map.view(), (u64::MAX, false), true);
    for item in &mut *items {
        if u64::from(item.tid.page.0) != last.0 {
            last = (item.tid.page.0.into(), view.is_all_visible(item.tid.page));
            all &= last.1;
        }
        item.all_visible = last.1;
    }
    let is_dropped = index.is_dropped.load(SeqCst);
    if is_dropped {
        items.iter_mut().for_each(|item| item.all_visible = false);
    }
    all && !is_dropped
}
