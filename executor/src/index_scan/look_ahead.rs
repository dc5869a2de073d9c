//! Keeps a scan's two read streams full: one of heap pages, one of index pages.
//!
//! Neither exists until the scan first misses a page of its kind, so a cached scan pays nothing.
//! The heap stream's source is the *prefetch position*, which runs ahead of the scan position
//! through the same batches, and loads new ones as their leaves come in.

use forescan_bufmgr::{Demand, Next, PageNo, PinSet, ReadStream, Result, Source};

use super::Context;
use super::ring::Place;
use super::scout::Scout;
use super::walk::{Load, Walk};

/// An index-only scan reads nothing but leaves, and needs this many to keep a fast disk busy.
const MOST_LEAVES_AHEAD: u64 = 2048;
/// A scan that may stop early does not hunt further than this for a page to name.
const FEW_LEAVES: u64 = 3;

#[derive(Default)]
pub(super) struct LookAhead {
    heap: Lane,
    prefetch: PrefetchPosition,
    leaves: Lane,
    scout: Scout,
    /// The missing page for whose sake the scout was last restarted.
    restarted_for: Option<PageNo>,
    scout_overtaken: bool,
}

/// A stream that is kept between uses, so that a rescan allocates nothing.
#[derive(Default)]
struct Lane {
    stream: Option<Box<ReadStream>>,
    is_running: bool,
}

impl Lane {
    #[inline]
    fn running(&mut self) -> Option<&mut ReadStream> {
        self.stream.as_deref_mut().filter(|_| self.is_running)
    }

    fn stop(&mut self, pins: &PinSet) {
        self.running().into_iter().for_each(|stream| stream.reset(pins));
        self.is_running = false;
    }

    /// Starts the stream afresh unless it expects `page`. Returns whether it did.
    fn ensure_expects(
        &mut self,
        pins: &PinSet,
        file: &std::sync::Arc<forescan_bufmgr::PagedFile>,
        page: PageNo,
    ) -> bool {
        if !pins.pool().settings().prefetch
            || self.running().is_some_and(|stream| stream.expects(page))
        {
            return false;
        }
        self.stop(pins);
        self.stream.get_or_insert_with(|| Box::new(ReadStream::new(pins, file)));
        self.is_running = true;
        true
    }

    fn is_pending(&mut self, page: PageNo) -> bool {
        self.running().is_some_and(|stream| stream.is_pending(page))
    }
}

#[derive(Default)]
struct PrefetchPosition {
    place: Place,
    last_page: Option<PageNo>,
    last_naming_batch: u64,
}

impl LookAhead {
    #[inline]
    pub(super) fn is_running(&self) -> bool {
        self.heap.is_running || self.leaves.is_running
    }

    /// Drops everything that is queued, for a scan that is not going where it was.
    pub(super) fn stop(&mut self, pins: &PinSet) {
        self.heap.stop(pins);
        self.leaves.stop(pins);
        self.restarted_for = None;
    }

    /// The caller has needed the items before `place`.
    pub(super) fn count_used(&mut self, pins: &PinSet, place: Place) {
        self.heap.running().into_iter().for_each(|stream| stream.advance(pins, place.position()));
    }

    /// The scan needs a heap page that is not ready.
    pub(super) fn missed_heap_page(&mut self, context: &Context, pins: &PinSet, page: PageNo) {
        if self.heap.ensure_expects(pins, context.plan.table.rows.file(), page) {
            self.prefetch = PrefetchPosition::default();
        }
    }

    /// A load has stopped at an index page that is not ready. Returns whether that is news.
    pub(super) fn missed_index_page(
        &mut self,
        context: &Context,
        pins: &PinSet,
        walk: &Walk,
        page: PageNo,
    ) -> bool {
        let restarted = self.restarted_for.replace(page) != Some(page)
            && self.leaves.ensure_expects(pins, context.index.index.tree.file(), page);
        if restarted {
            self.scout.restart(walk);
            self.scout_overtaken = false;
        }
        restarted
    }

    pub(super) fn is_heap_page_pending(&mut self, page: PageNo) -> bool {
        self.heap.is_pending(page)
    }

    pub(super) fn is_index_page_pending(&mut self, page: PageNo) -> bool {
        self.leaves.is_pending(page)
    }

    /// Loads the next batch, if its pages are in the pool, keeping the scout in step.
    #[inline]
    pub(super) fn try_load(
        &mut self,
        context: &Context,
        pins: &PinSet,
        walk: &mut Walk,
    ) -> Result<Load> {
        let load = walk.try_load(context, pins)?;
        if load == Load::Done && self.leaves.is_running {
            self.scout_overtaken |= !self.scout.after_load(walk);
        }
        Ok(load)
    }

    /// Moves both windows up to the scan position, and fills them.
    pub(super) fn pump(&mut self, context: &Context, pins: &PinSet, walk: &mut Walk) {
        // Leaves first: a late leaf holds up every heap page that it names.
        self.pump_leaves(context, pins, walk);
        if !self.heap.is_running {
            return;
        }
        let Some(mut stream) = self.heap.stream.take() else { return };
        let loaded = walk.batches_loaded;
        // The scan can overtake a paused source, whose batch may then be gone (invariant 13).
        if self.prefetch.place < walk.place {
            (self.prefetch.place, self.prefetch.last_page) = (walk.place, None);
        }
        stream.advance(pins, walk.place.position());
        stream.resume();
        let wanted = walk.items_wanted_after(context, self.prefetch.place).unwrap_or(u64::MAX);
        let mut source = HeapSource {
            context,
            pins,
            walk,
            ahead: self,
            wanted,
            missing: None,
            yielded_before: None,
        };
        stream.fill(pins, &mut source, usize::MAX);
        let missing = source.missing;
        let is_needless = stream.is_needless();
        self.heap.stream = Some(stream);
        if is_needless {
            self.heap.stop(pins);
        }
        let restarted =
            missing.is_some_and(|page| self.missed_index_page(context, pins, walk, page));
        if restarted || walk.batches_loaded > loaded {
            self.pump_leaves(context, pins, walk);
        }
    }

    fn pump_leaves(&mut self, context: &Context, pins: &PinSet, walk: &mut Walk) {
        let heap_is_running = self.heap.is_running;
        let Some(stream) = self.leaves.running() else { return };
        if std::mem::take(&mut self.scout_overtaken) {
            walk.prepare(context);
            self.scout.restart(walk);
        }
        stream.release(pins, self.scout.released);
        stream.resume();
        let ahead = leaves_ahead(context, pins, walk, heap_is_running);
        stream.fill(pins, &mut || self.scout.next((context, pins), walk, ahead), usize::MAX);
        if stream.is_needless() {
            self.leaves.stop(pins);
            self.restarted_for = None;
        }
    }
}

/// How many index pages to name beyond the last batch loaded.
fn leaves_ahead(context: &Context, pins: &PinSet, walk: &Walk, heap_is_running: bool) -> usize {
    let (allowance, batches) = (pins.allowance() as u64, walk.batches_loaded);
    let share = match context.plan.demand() {
        Demand::All if heap_is_running || !context.is_index_only() => allowance / 4,
        Demand::All => allowance,
        Demand::Unknown => {
            // What may be wasted is shared out in the proportion that the scan has been reading.
            let share = allowance * batches / (batches + pins.stats().heap_pages_read).max(1);
            let loaded_ahead = walk.ring.end().saturating_sub(walk.place.batch + 1);
            share.min((batches + FEW_LEAVES).saturating_sub(2 * loaded_ahead))
        }
    };
    let needed = leaves_for_limit(context, walk).unwrap_or(u64::MAX);
    share.clamp(1, MOST_LEAVES_AHEAD).min(needed) as usize
}

/// How many more leaves the scan's limit is expected to need.
fn leaves_for_limit(context: &Context, walk: &Walk) -> Option<u64> {
    let items = walk.items_wanted_after(context, Place { batch: walk.ring.end(), item: 0 })?;
    let (batches, per_leaf) = (walk.batches_loaded, walk.entries_per_leaf());
    let is_list = walk.ranges.len() > 1 && batches > 0;
    let per_batch =
        if is_list { (walk.items_loaded / batches).clamp(1, per_leaf) } else { per_leaf };
    let has_conditions = !context.index.conditions.is_empty() && items > 0;
    Some(items.div_ceil(per_batch) + if has_conditions { batches.min(FEW_LEAVES) } else { 0 })
}

/// Names the heap page of each item after the prefetch position.
struct HeapSource<'a> {
    context: &'a Context,
    pins: &'a PinSet,
    walk: &'a mut Walk,
    ahead: &'a mut LookAhead,
    /// How many more items the limit allows.
    wanted: u64,
    missing: Option<PageNo>,
    /// The batch before which a yield has been refused.
    yielded_before: Option<u64>,
}

impl Source for HeapSource<'_> {
    #[inline]
    fn next(&mut self) -> Next {
        loop {
            let prefetch = &mut self.ahead.prefetch;
            let Some(slot) = self.walk.ring.get(prefetch.place.batch) else {
                match self.load() {
                    Some(stop) => return stop,
                    None => continue,
                }
            };
            let quota = self
                .walk
                .quota(self.context, slot.range)
                .saturating_sub(slot.items_before_in_range);
            let items = &slot.batch.items[..quota.min(slot.batch.items.len() as u64) as usize];
            let rest = items.get(prefetch.place.item..).unwrap_or_default();
            let allowed = &rest[..self.wanted.min(rest.len() as u64) as usize];
            // Both positions go by the bit that is cached in the item (invariant 4).
            let found = allowed
                .iter()
                .position(|item| !item.all_visible && Some(item.tid.page) != prefetch.last_page);
            let passed = found.map_or(allowed.len(), |index| index + 1);
            prefetch.place.item += passed;
            self.wanted -= passed as u64;
            if let Some(index) = found {
                let page = allowed[index].tid.page;
                (prefetch.last_page, prefetch.last_naming_batch) =
                    (Some(page), prefetch.place.batch);
                return Next::Page { page, position: prefetch.place.position() - 1 };
            }
            if self.wanted == 0 {
                return Next::End;
            }
            prefetch.place = prefetch.place.next_batch();
        }
    }
}

impl HeapSource<'_> {
    /// Loads the batch that the prefetch position has come to, or says why not.
    fn load(&mut self) -> Option<Next> {
        let (plan, prefetch) = (&self.context.plan, &mut self.ahead.prefetch);
        if !self.walk.prepare(self.context) {
            return Some(Next::End);
        }
        let (batch, scan_batch) = (prefetch.place.batch, self.walk.place.batch);
        let may_stop_early = !plan.to_the_end || plan.limit.is_some();
        let is_hunting = batch > prefetch.last_naming_batch.max(scan_batch) + FEW_LEAVES;
        if self.walk.ring.len() >= self.pins.pool().settings().ring_batches
            || (may_stop_early && is_hunting)
        {
            return Some(Next::Pause);
        }
        if plan.demand() == Demand::Unknown
            && batch > scan_batch + 1
            && self.yielded_before.replace(batch) != Some(batch)
        {
            return Some(Next::Yield);
        }
        match self.ahead.try_load(self.context, self.pins, self.walk) {
            Ok(Load::Done) => None,
            Ok(Load::Missing(page)) => {
                self.missing = Some(page);
                Some(Next::Pause)
            }
            // The scan will meet the error itself, if it gets that far (invariant 17).
            Ok(Load::End) | Err(_) => Some(Next::End),
        }
    }
}
