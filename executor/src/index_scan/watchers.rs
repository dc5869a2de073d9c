//! Reports each chunk to whoever is watching: its keys to a serializable transaction, and its pages to
//! a trace.

use std::time::Duration;

use forescan_btree::{Direction, KeyRange};
use forescan_bufmgr::{Listener, PageNo};
use smallvec::SmallVec;

use super::IndexScan;

impl IndexScan {
    /// Tells the observer that the scan has read as far as an item, or to the end of its range. It
    /// is told of keys, not of heap pages, so it hears of rows that the heap was skipped for
    /// (invariant 5).
    #[inline]
    pub(super) fn observe(&mut self, item: Option<usize>) {
        let Some(observer) = &self.context.index.observer else { return };
        let Some(slot) = self.walk.ring.get(self.walk.place.batch) else { return };
        let range = self.walk.ranges.get(slot.range);
        // Just past an entry, going forward, is that entry with a zero after it.
        let reached = item.map(|item| slot.batch.entry(&slot.batch.items[item]));
        let reached = reached.map(|entry| match self.walk.direction {
            Direction::Forward => [entry, &[0]].concat(),
            Direction::Backward => entry.to_vec(),
        });
        let (from, to) = (self.frontier.as_deref(), reached.as_deref());
        observer.read(match self.walk.direction {
            Direction::Forward => {
                KeyRange { low: from.unwrap_or(range.low), high: to.or(range.high) }
            }
            Direction::Backward => {
                KeyRange { low: to.unwrap_or(range.low), high: from.or(range.high) }
            }
        });
        self.frontier = reached;
    }

    pub(crate) fn trace(&mut self, opened: Duration, listener: Listener) {
        self.pins.trace(opened, listener);
        self.context.is_watched = true;
    }

    /// The chunk has just been filled.
    #[inline(never)]
    pub(super) fn report_touches(&self) {
        let (context, place) = (&self.context, self.walk.place);
        let Some(slot) = self.walk.ring.get(place.batch).filter(|_| self.pins.is_traced()) else {
            return;
        };
        let first = place.item - self.chunk_items;
        if first == 0 {
            self.pins.touch(context.index.index.tree.file(), slot.batch.path.iter().copied());
        }
        let mut pages = SmallVec::<[PageNo; 32]>::new();
        for item in slot.batch.items[first..place.item].iter().filter(|item| !item.all_visible) {
            if !pages.contains(&item.tid.page) {
                pages.push(item.tid.page);
            }
        }
        self.pins.touch(context.plan.table.rows.file(), pages);
    }
}
