//! Tells a trace which pages each chunk was made from.

use std::time::Duration;

use forescan_bufmgr::{Listener, PageNo};
use smallvec::SmallVec;

use super::IndexScan;

impl IndexScan {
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
