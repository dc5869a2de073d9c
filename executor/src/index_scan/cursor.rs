//! Moves a scan about: turning round, seeking, mark and restore, and rescan.
//!
//! Each move drops what was queued for the old course, but keeps the scan's depth and its account
//! of waste.

use forescan_btree::{Direction, Item, Step};
use forescan_bufmgr::{Demand, Result};

use super::IndexScan;
use super::ring::{Place, Slot};
use crate::Ranges;
use crate::chunk::MOST_ROWS;

/// Where a scan is, in the large.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// Before its first row, whichever way it goes.
    Fresh,
    /// Between the entries below this key and the rest.
    Before(Vec<u8>),
    Running,
    /// Past its last row in its present direction.
    Ended,
    Failed,
}

/// A row to come back to.
pub(super) struct Mark {
    place: Place,
    direction: Direction,
    /// The row's batch, once the ring has let go of it (invariant 11).
    owned: Option<Box<Slot>>,
}

impl IndexScan {
    /// Loads the first batch. False if there is none.
    pub(super) fn start(&mut self) -> Result<bool> {
        let key = match &mut self.standing {
            Standing::Fresh => None,
            Standing::Before(key) => Some(std::mem::take(key)),
            _ => return Ok(false),
        };
        if self.context.plan.limit == Some(0) || self.context.index.limit_each == Some(0) {
            return Ok(false);
        }
        let (walk, sought) = (&mut self.walk, key.as_deref());
        let is_forward = walk.direction == Direction::Forward;
        let from = match sought {
            None => Some(if is_forward { 0 } else { walk.ranges.len() }),
            Some(key) if is_forward => {
                Some(walk.ranges.partition_point(|range| !range.ends_after(key)))
            }
            Some(key) => walk.ranges.partition_point(|range| range.low < key).checked_sub(1),
        };
        let range = walk.range_from(from);
        let is_inside = |key: &&[u8]| {
            range
                .map(|range| walk.ranges.get(range))
                .is_some_and(|range| range.low < *key && range.ends_after(key))
        };
        let sought = sought.filter(is_inside);
        walk.start(range, sought.map_or(Step::start(walk.direction), Step::to_key));
        self.chunk_size = if self.context.plan.demand() == Demand::All { MOST_ROWS } else { 1 };
        (self.standing, self.frontier) = (Standing::Running, sought.map(<[u8]>::to_vec));
        if !self.enter(self.walk.place)? {
            return Ok(false);
        }
        if let Some((key, slot)) = sought.zip(self.walk.ring.get(self.walk.place.batch)) {
            let is_behind = |item: &Item| (slot.batch.entry(item) < key) == is_forward;
            self.walk.place.item = slot.batch.items.partition_point(is_behind);
        }
        Ok(true)
    }

    /// Leaves the present course.
    pub(super) fn interrupt(&mut self, standing: Standing) {
        self.count_used();
        self.mark_dead_entries();
        self.chunk_items = self.chunk.returned() as usize;
        self.close_chunk();
        self.ahead.stop(&self.pins);
        self.standing = standing;
    }

    /// Starts again with other ranges, which `fill` adds to an empty list. The mark is forgotten.
    pub fn rescan<E>(
        &mut self,
        fill: impl FnOnce(&mut Ranges) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.interrupt(Standing::Fresh);
        self.mark = None;
        self.returned_before_rescan += std::mem::take(&mut self.walk.tally).returned;
        self.walk.drop_batches(None);
        self.walk.ranges.clear();
        fill(&mut self.walk.ranges).inspect_err(|_| self.walk.ranges.clear())
    }

    /// Puts the scan between the entries below `key` and the rest. Its ranges must be in key order,
    /// and it must keep entries.
    pub fn seek(&mut self, key: Vec<u8>) {
        self.interrupt(Standing::Before(key));
        self.take_marked_batch();
    }

    /// Makes the scan go this way from now on, starting next to the current row. Queued pages and
    /// later batches are dropped (invariant 10).
    #[inline]
    pub fn turn(&mut self, direction: Direction) {
        if self.walk.direction == direction {
            return;
        }
        let (origin, batch) = (self.chunk.origin(), self.walk.place.batch);
        let standing = match &self.standing {
            Standing::Ended => Standing::Fresh,
            other => other.clone(),
        };
        self.interrupt(standing);
        self.take_marked_batch();
        self.walk.direction = direction;
        self.walk.drop_batches(origin.map(|_| batch));
        if let Some((origin, slot)) = origin.zip(self.walk.ring.get_mut(self.walk.place.batch)) {
            slot.batch.turn_round();
            let item = slot.batch.items.len() - usize::from(origin);
            self.resume_at(item);
        }
    }

    /// Goes on from an item of the ring's current batch, next to a row that has been read.
    fn resume_at(&mut self, item: usize) {
        (self.walk.place.item, self.chunk_size, self.standing) = (item, 1, Standing::Running);
        if self.context.index.observer.is_some()
            && let Some(slot) = self.walk.ring.get(self.walk.place.batch)
        {
            self.frontier =
                Some(slot.batch.entry(&slot.batch.items[item.saturating_sub(1)]).to_vec());
        }
    }

    /// Remembers the current row, if there is one, and forgets any other.
    pub fn mark(&mut self) -> bool {
        self.mark = self.chunk.origin().map(|origin| {
            let place = Place { item: origin.into(), ..self.walk.place };
            Mark { place, direction: self.walk.direction, owned: None }
        });
        self.mark.is_some()
    }

    /// Goes back to just before the marked row, facing as it was then. False if there is no mark.
    pub fn restore(&mut self) -> bool {
        let Some(mut mark) = self.mark.take() else { return false };
        if mark.owned.is_none() && self.standing == Standing::Running {
            // The look-ahead stays as it is: the scan will come this way again.
            self.count_used();
            let returned = self.chunk.returned();
            if mark.place.batch == self.walk.place.batch
                && self.chunk.go_back_to(mark.place.item as u16)
            {
                self.returned_before_rescan += returned.saturating_sub(self.chunk.returned());
                self.mark = Some(mark);
                return true;
            }
            self.mark_dead_entries();
            self.chunk_items = returned as usize;
            self.close_chunk();
        } else {
            self.interrupt(Standing::Running);
        }
        if let Some(slot) = mark.owned.take() {
            self.walk.drop_batches(None);
            self.walk.ring.push(slot);
            (self.walk.direction, mark.place.batch) = (mark.direction, self.walk.place.batch);
        }
        self.walk.place.batch = mark.place.batch;
        self.resume_at(mark.place.item);
        self.mark = Some(mark);
        true
    }

    fn take_marked_batch(&mut self) {
        if let Some(mark) = self.mark.as_mut().filter(|mark| mark.owned.is_none()) {
            mark.owned = self.walk.ring.get(mark.place.batch).cloned().map(Box::new);
        }
    }

    /// Recycles the batches behind the scan position. Those from the mark on stay while they leave
    /// half of the ring for looking ahead, so that most restores disturb nothing.
    pub(super) fn trim_ring(&mut self) {
        let most_behind = self.pins.pool().settings().ring_batches as u64 / 2;
        while let first = self.walk.ring.first()
            && first < self.walk.place.batch
        {
            if self
                .mark
                .as_ref()
                .is_some_and(|mark| mark.owned.is_none() && mark.place.batch == first)
            {
                if self.walk.place.batch - first < most_behind {
                    return;
                }
                self.take_marked_batch();
            }
            self.walk.ring.drop_first();
        }
    }
}
