//! What a fetch does in passing for the readers after it: it finds rows that are dead to all, so that
//! their index entries can be killed, and it prunes and packs pages.
//!
//! Both need the horizon, which is behind a lock. So while the pages are held, candidates are only
//! noted, and they are visited again afterwards. Neither reads a page of rows or reports an error:
//! the reader has its rows, and a writer or a check will find whatever is wrong.

use forescan_bufmgr::{PageNo, Tid};
use smallvec::SmallVec;

use super::FetchPlan;
use crate::{HeapPage, Horizon, Xid};

/// Pruning a clean page means that it must be written, and a scan should not rewrite a whole table.
/// So it prunes only this many. Pages that are dirty already do not count.
const CLEAN_PAGES_TO_PRUNE: u32 = 64;
/// The most pages that one scan packs. Packing logs the whole page, so even dirty pages count.
const PAGES_TO_PACK: u32 = 64;

#[derive(Default)]
pub(super) struct Tidier {
    pub(super) is_for_scan: bool,
    ignores_dead: bool,
    pruned_clean_pages: u32,
    packed_pages: u32,
    /// Pages that have changed since they were pruned, each with its last writer.
    changed: SmallVec<[(PageNo, Xid); 4]>,
    /// The items that had no visible row.
    invisible: SmallVec<[(usize, Tid); 4]>,
    pub(super) dead: Vec<Tid>,
}

impl Tidier {
    pub(super) fn for_scan(finds_dead: bool) -> Self {
        Self { is_for_scan: true, ignores_dead: !finds_dead, ..Self::default() }
    }

    /// Notes a page that may be worth pruning.
    #[inline]
    pub(super) fn consider(
        &mut self,
        number: PageNo,
        page: HeapPage<'_>,
        is_dirty: impl Fn() -> bool,
    ) {
        if !page.is_all_visible()
            && self.is_for_scan
            && page.is_changed
            && (self.pruned_clean_pages < CLEAN_PAGES_TO_PRUNE || is_dirty())
        {
            self.changed.push((number, page.last_writer()));
        }
    }

    pub(super) fn note_invisible(&mut self, item: usize, tid: Tid) {
        self.invisible.push((item, tid));
    }

    /// The chunk ends before `item`. Returns how many of its items were invisible.
    #[inline]
    pub(super) fn keep_invisible_before(&mut self, item: usize) -> u64 {
        while self.invisible.last().is_some_and(|&(last, _)| last >= item) {
            self.invisible.pop();
        }
        self.invisible.len() as u64
    }

    /// Ends a chunk. No page may be held.
    #[inline]
    pub(super) fn tidy_up(&mut self, plan: &FetchPlan<'_>) {
        let has_work =
            !self.changed.is_empty() || !(self.invisible.is_empty() || self.ignores_dead);
        if has_work && plan.pins.pool().log().is_some() {
            let horizon = (plan.horizon)();
            if !self.ignores_dead {
                self.find_dead(plan, &horizon);
            }
            self.prune(plan, &horizon);
        }
        self.changed.clear();
        self.invisible.clear();
    }

    fn find_dead(&mut self, plan: &FetchPlan<'_>, horizon: &Horizon) {
        for on_page in self.invisible.chunk_by(|(_, a), (_, b)| a.page == b.page) {
            let Some(pin) = plan.pins.try_pin(plan.table.rows.file(), on_page[0].1.page) else {
                continue;
            };
            let latch = pin.read();
            let Ok(page) = HeapPage::parse(&latch) else { continue };
            let tids = on_page.iter().map(|&(_, tid)| tid);
            self.dead.extend(tids.filter(|tid| page.is_dead(tid.slot, horizon)));
        }
    }

    fn prune(&mut self, plan: &FetchPlan<'_>, horizon: &Horizon) {
        let heap = &plan.table.rows;
        for &(page, _) in self.changed.iter().filter(|(_, writer)| horizon.has_settled(*writer)) {
            if let Some(pin) = plan.pins.try_pin(heap.file(), page) {
                self.pruned_clean_pages += u32::from(!pin.is_dirty());
                let layout = (self.packed_pages < PAGES_TO_PACK).then_some(plan.layout);
                let is_packed = heap.try_prune(plan.pins, &pin, horizon, layout);
                self.packed_pages += u32::from(is_packed.unwrap_or(false));
            }
        }
    }
}
