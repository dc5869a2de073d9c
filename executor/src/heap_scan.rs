//! A scan in the order of storage: of a whole table, or of the bitmap of some indexes' matches.
//!
//! The two are one mechanism. A [`Bitmap`] says which pages to visit. For an *exact* page it has
//! the wanted TIDs, and for a *lossy* page the scan takes every slot. A table scan (a sequential
//! scan) has a bitmap in which every page is lossy.
//!
//! Each page is visited once, and pages come in order, so neighbours combine into long reads. It has
//! the same loop as an index scan: a step that never blocks, and a wait when that misses a page.

use std::ops::Range;
use std::sync::Arc;

use forescan_bufmgr::{
    At, Demand, PAGE_SIZE, PageNo, PagedFile, Pin, PinSet, Result, ScanIo, SlotNo, Stop, Tid,
};
use forescan_heap::{Fetch, Fetched, HeapPage, MOST_ROWS, RowTest, StoredRow, VmCache};
use forescan_index::Direction;

use crate::bitmap::{Bitmap, Doubt, Tour};
use crate::limit::Limit;
use crate::output::Output;
use crate::plan::Fixed;
use crate::selection::BitmapBuilder;
use crate::{Condition, Plan, ScanStats, Selection};

/// Among lossy pages, the CPU is asked for one this far ahead, which is about a batch.
const WARM_AHEAD: i32 = 8;
/// The cache lines of a page's header, slots and packing, which are read before any of its rows can be.
const PAGE_ENDS: [usize; 7] = [0, 64, 128, 192, 256, PAGE_SIZE - 128, PAGE_SIZE - 64];

/// Which rows a scan in the order of storage returns.
#[derive(Clone, Default)]
pub struct HeapSelection {
    /// Those that these indexes find. With `None`, all.
    pub indexes: Option<Arc<Selection>>,
    /// Their bitmap, if it has been made already.
    pub bitmap: Option<Arc<Bitmap>>,
    /// What else they must satisfy.
    pub conditions: Vec<Condition>,
    /// Only those on these pages.
    pub pages: Option<Range<u32>>,
    /// The most bytes for the bitmap.
    pub memory: usize,
}

impl HeapSelection {
    /// The rows of `selection`, by way of a bitmap of at most `memory` bytes.
    pub fn of(mut selection: Selection, memory: usize) -> Self {
        let mut conditions = Vec::new();
        selection.take_row_conditions(&mut conditions);
        Self { indexes: Some(Arc::new(selection)), conditions, memory, ..Self::default() }
    }

    pub(crate) fn page_range(&self) -> Range<u32> {
        self.pages.clone().unwrap_or(0..u32::MAX)
    }

    /// Whether the scan only needs to know which rows are visible, as a count does.
    fn skips_heap(&self, plan: &Plan) -> bool {
        plan.columns.is_empty() && self.conditions.is_empty()
    }

    /// Gives the bitmap, and reads the indexes to make it if need be. For a table scan it ends where the
    /// file ends now, since pages that are added later hold nothing that the snapshot sees.
    pub(crate) fn bitmap(&self, builder: &mut BitmapBuilder<'_>) -> Result<Arc<Bitmap>> {
        Ok(match (&self.bitmap, &self.indexes) {
            (Some(bitmap), _) => bitmap.clone(),
            (None, Some(selection)) => Arc::new(builder.build(selection, self.memory)?),
            (None, None) => Arc::new(Bitmap::whole(builder.plan.table.rows.file().pages())),
        })
    }
}

/// A table scan or a bitmap scan.
pub struct HeapScan {
    pub(crate) progress: Progress,
    pub(crate) fixed: Fixed,
}

/// The part of a heap scan that changes.
pub(crate) struct Progress {
    pub(crate) output: Output,
    selection: HeapSelection,
    bitmap: Arc<Bitmap>,
    /// The scan position: the first page that has not been made into a batch. `None` at first.
    tour: Option<Tour>,
    /// The prefetch position: the first page that has not been named.
    prefetch: Tour,
    batch: TidBatch,
    /// How many TIDs are enough for the next batch. It doubles each time, so that a caller who
    /// stops early has wasted no more copying than it has used.
    batch_size: usize,
    fetch: Fetch,
    limit: Limit,
    /// The pages that have given all their rows. Only a limit needs them counted.
    pages_visited: u64,
    searches: u64,
    has_ended: bool,
    pub(crate) io: ScanIo,
}

/// The TIDs of a few pages.
#[derive(Default)]
struct TidBatch {
    tids: Vec<Tid>,
    vm: VmCache,
    /// Whether its rows must be tested against the scan's indexes, if it has any.
    needs_recheck: bool,
    /// The first TID that has not been made into a chunk.
    next: usize,
}

impl TidBatch {
    /// How many pages have their last TID among `items`.
    fn pages_ending_in(&self, items: Range<usize>) -> u64 {
        let page = |item: usize| self.tids.get(item).map(|tid| tid.page);
        items.filter(|&item| page(item) != page(item + 1)).count() as u64
    }
}

impl HeapScan {
    /// Nothing is read until the first row.
    pub fn new(plan: Plan, selection: HeapSelection) -> Self {
        let progress = Progress {
            output: Output::new(&plan),
            selection,
            bitmap: Arc::default(),
            tour: None,
            prefetch: Tour::default(),
            batch: TidBatch::default(),
            batch_size: if plan.demand() == Demand::All { MOST_ROWS } else { 1 },
            fetch: Fetch::for_scan(false),
            limit: Limit::new(plan.limit, None),
            pages_visited: 0,
            searches: plan.spent.index_searches,
            has_ended: false,
            io: plan.new_io(),
        };
        Self { progress, fixed: Fixed::new(plan, false) }
    }

    /// The TID that the current row is indexed under.
    #[inline]
    pub(crate) fn tid(&self) -> Option<Tid> {
        self.progress.output.item().map(|item| self.progress.batch.tids[item])
    }

    pub(crate) fn stats(&self) -> ScanStats {
        let Progress { io, output, fetch, searches, selection, .. } = &self.progress;
        // A table scan tries every slot, and an empty one is no row.
        let not_rows = if selection.indexes.is_none() { fetch.invisible } else { 0 };
        ScanStats {
            io: io.stats(&self.fixed.pins),
            rows: output.returned_in_all(),
            heap_fetches: fetch.visits - not_rows,
            index_searches: *searches,
        }
    }

    #[inline(never)]
    pub(crate) fn refill(&mut self) -> Result<bool> {
        let progress = &mut self.progress;
        let filled = progress.fill_chunk(&self.fixed);
        if !matches!(filled, Ok(true)) {
            progress.has_ended = true;
            progress.output.close(&mut progress.limit);
            progress.fetch.stream.stop(&mut progress.io);
        }
        filled
    }
}

impl Progress {
    /// Moves to the first row of the next chunk that has one. False if none has.
    fn fill_chunk(&mut self, fixed: &Fixed) -> Result<bool> {
        // This keeps a page that was missed in the pool until its rows have been fetched.
        let mut _awaited = None;
        while !self.output.take() {
            self.output.close(&mut self.limit);
            if self.has_ended || self.limit.is_met() {
                return Ok(false);
            }
            let miss = if self.batch.next < self.batch.tids.len() {
                self.look_ahead(fixed);
                self.fetch_chunk(fixed)?
            } else {
                self.next_batch(fixed)?
            };
            if let Some(page) = miss {
                _awaited = Some(self.wait_for(fixed, page)?);
            }
        }
        Ok(true)
    }

    /// Makes a batch from the next pages of the tour, or else gives the page that it needs for that.
    fn next_batch(&mut self, fixed: &Fixed) -> Result<Option<PageNo>> {
        let (plan, pins) = (&fixed.plan, &fixed.pins);
        let file = plan.table.rows.file();
        let skips_heap = self.selection.skips_heap(plan);
        if self.tour.is_none() {
            let (io, searches) = (&mut self.io, &mut self.searches);
            let mut builder = BitmapBuilder { plan, pins, io, wants_vm_bits: skips_heap, searches };
            self.bitmap = self.selection.bitmap(&mut builder)?;
        }
        let Self { bitmap, batch, .. } = self;
        let tour = self
            .tour
            .get_or_insert_with(|| bitmap.tour(self.selection.page_range(), plan.direction));
        batch.tids.clear();
        batch.vm.clear();
        (batch.next, batch.needs_recheck) = (0, false);
        let most = self.batch_size.min(self.limit.owed());
        while batch.tids.len() < most {
            let Some(visit) = tour.peek(bitmap) else {
                self.has_ended = batch.tids.is_empty();
                break;
            };
            let first = batch.tids.len();
            if !visit.is_lossy() {
                batch.tids.extend(bitmap.members(&visit).iter().map(|member| member.tid()));
            } else {
                match count_slots(pins, file, visit.page, plan.direction) {
                    Some(Ok(slots)) => batch.tids.extend(
                        (0..slots).map(|slot| Tid { page: visit.page, slot: SlotNo(slot) }),
                    ),
                    // The rows before a miss or an error come first.
                    _ if first > 0 => break,
                    Some(Err(error)) => return Err(error),
                    None => return Ok(Some(visit.page)),
                }
            }
            let doubt = bitmap.doubt(&visit);
            batch.needs_recheck |= doubt == Doubt::Recheck;
            if plan.direction == Direction::Backward {
                batch.tids[first..].reverse();
            }
            if skips_heap && self.selection.indexes.is_some() {
                batch.vm.extend_to(batch.tids.len(), doubt == Doubt::None);
            }
            tour.pass(&visit);
            self.pages_visited += u64::from(batch.tids.len() == first);
            if batch.tids.is_empty() {
                // No fetch will pass this page.
                self.fetch.stream.advance(&mut self.io, position_of(visit.page, plan) + 1);
                break;
            }
        }
        self.batch_size = (self.batch_size * 2).min(MOST_ROWS);
        Ok(None)
    }

    /// Makes a chunk from the batch, or else gives the page that it needs for that.
    fn fetch_chunk(&mut self, fixed: &Fixed) -> Result<Option<PageNo>> {
        let Self { batch, selection, fetch, io, output, .. } = self;
        let layout = &*fixed.plan.layout;
        let recheck = selection.indexes.as_ref().filter(|_| batch.needs_recheck);
        let test = |row: StoredRow<'_>| {
            Ok(Condition::all_hold(&selection.conditions, layout, row)?
                && recheck.map_or(Ok(true), |indexes| indexes.holds(layout, row))?)
        };
        let test =
            (recheck.is_some() || !selection.conditions.is_empty()).then_some(&test as RowTest<'_>);
        let items = batch.next..batch.tids.len().min(batch.next.saturating_add(self.limit.owed()));
        let fetched = fixed.with_fetch_plan(test, |plan| {
            fetch.rows_unless_visible(plan, io, &batch.tids, &batch.vm, items, &mut output.chunk)
        })?;
        let count = match fetched {
            Fetched::Items(count) => count,
            Fetched::Miss(page) => return Ok(Some(page)),
        };
        if self.limit.is_set() {
            self.pages_visited += batch.pages_ending_in(batch.next..batch.next + count);
        }
        batch.next += count;
        output.items = count;
        fetch.stream.advance(io, position_of(batch.tids[batch.next - 1].page, &fixed.plan) + 1);
        Ok(None)
    }

    /// Blocks until a page is in the pool, and keeps the disk busy meanwhile.
    fn wait_for<'a>(&mut self, fixed: &'a Fixed, page: PageNo) -> Result<Pin<'a>> {
        let (pins, file) = (&fixed.pins, fixed.plan.table.rows.file());
        if self.fetch.stream.note_miss(pins.pool(), &mut self.io, file, page) {
            let all = self.selection.page_range();
            let rest = match fixed.plan.direction {
                Direction::Forward => page.0..all.end,
                Direction::Backward => all.start..page.0.saturating_add(1),
            };
            self.prefetch = self.bitmap.tour(rest, fixed.plan.direction);
        }
        loop {
            self.look_ahead(fixed);
            let is_pending = self.fetch.stream.is_pending(page);
            if let Some(pin) = self.io.wait_for(pins, file, page, is_pending)? {
                return Ok(pin);
            }
        }
    }

    /// Names coming pages to the read stream, for as long as there is room.
    fn look_ahead(&mut self, fixed: &Fixed) {
        if !self.fetch.stream.is_running() {
            return;
        }
        self.io.reap();
        let (plan, tour) = (&fixed.plan, &mut self.prefetch);
        let room = self.limit.pages_wanted(self.pages_visited).map_or(usize::MAX, |expected| {
            // The estimate may be too low. The batch's next rows, up to the limit, need their pages
            // anyway.
            let left = &self.batch.tids[self.batch.next..];
            let owed = left[..left.len().min(self.limit.owed())].chunk_by(|a, b| a.page == b.page);
            // The window also holds the page that was visited last.
            expected.max(owed.count()) + usize::from(self.pages_visited > 0)
        });
        let Some(mut intake) = self.fetch.stream.intake(fixed.pins.pool(), &mut self.io, room)
        else {
            return;
        };
        let scan_position =
            self.batch.tids.get(self.batch.next).map_or(0, |tid| position_of(tid.page, plan));
        let skips_heap = self.selection.skips_heap(plan);
        while intake.has_room() {
            let Some(visit) = tour.peek(&self.bitmap) else { return intake.issue(Stop::End) };
            let position = position_of(visit.page, plan);
            tour.pass(&visit);
            let needs_no_read = skips_heap && self.bitmap.doubt(&visit) == Doubt::None;
            if position < scan_position || needs_no_read {
                continue;
            }
            if plan.to_the_end && plan.limit.is_none() {
                intake.add_bridging(visit.page, position);
            } else {
                intake.add(visit.page, position);
            }
        }
        intake.issue(Stop::Full);
    }
}

/// How many slots a page has, if it is in the pool.
fn count_slots(
    pins: &PinSet,
    file: &PagedFile,
    page: PageNo,
    direction: Direction,
) -> Option<Result<u16>> {
    let step = if direction == Direction::Forward { WARM_AHEAD } else { -WARM_AHEAD };
    pins.finder(file).warm_up(PageNo(page.0.wrapping_add_signed(step)), &PAGE_ENDS);
    let pin = pins.try_pin(file, page)?;
    Some(HeapPage::parse(&pin.read()).at(&pin).map(|page| page.slot_count()))
}

/// A page's position in the read stream, which must grow along the scan whichever way that goes.
#[inline]
fn position_of(page: PageNo, plan: &Plan) -> u64 {
    u64::from(if plan.direction == Direction::Forward { page.0 } else { !page.0 })
}
