//! Copies visible rows from heap pages into a chunk, and tidies those pages in passing.
//!
//! Anything unusual (a page that is not ready, a long row, damage) ends the chunk, and is dealt
//! with only when it is first in line. So work is never wasted on it, and an error surfaces only
//! when its row is needed (invariant 17).

use forescan_btree::Item;
use forescan_bufmgr::{At, Damage, Pin, PinSet, ReadLatch, Result, SlotNo, Tid, cpu_prefetch};
use forescan_heap::{Field, HeapPage, Horizon, Table};
use smallvec::SmallVec;

use crate::Plan;
use crate::chunk::{Chunk, MOST_ROWS};

/// Enough scattered rows for their cache misses to overlap.
const MOST_PAGES: usize = 32;
/// A scan should not turn into a writer of a whole table. Pages that are dirty already are free.
const CLEAN_PAGES_TO_PRUNE: u32 = 64;

/// What became of one row.
pub(crate) enum Copied {
    Row,
    Invisible,
    /// It must be put together from pieces, with no latch held.
    Long(Vec<u8>),
}

pub(crate) struct Fetcher {
    fields: Vec<Field>,
    most_pages: usize,
    prunes_left: u32,
    /// Taken when a chunk first meets a page that is not all-visible.
    horizon: Option<Horizon>,
    pub(crate) heap_fetches: u64,
}

/// The pages of one chunk, and which of them each item is on.
struct Pinned<'a> {
    pins: SmallVec<[Pin<'a>; MOST_PAGES]>,
    page_of: [u8; MOST_ROWS],
    items: usize,
}

impl Fetcher {
    pub(crate) fn new(plan: &Plan) -> Self {
        Self {
            fields: plan.columns.iter().map(|&column| plan.layout.fields()[column]).collect(),
            most_pages: (plan.reader.pool.settings().frames / 16).clamp(1, MOST_PAGES),
            prunes_left: CLEAN_PAGES_TO_PRUNE,
            horizon: None,
            heap_fetches: 0,
        }
    }

    /// Copies the wanted columns of the version under `root` that the reader sees.
    #[inline(always)]
    pub(crate) fn copy(
        &self,
        plan: &Plan,
        page: HeapPage<'_>,
        root: SlotNo,
        chunk: &mut Chunk,
    ) -> std::result::Result<Copied, Damage> {
        match page.settled_row(root) {
            Some(row) => chunk
                .cells
                .push_fields(&self.fields, row, plan.layout.defaults())
                .map(|()| Copied::Row),
            None => self.copy_if_visible(plan, page, root, chunk),
        }
    }

    #[inline(never)]
    fn copy_if_visible(
        &self,
        plan: &Plan,
        page: HeapPage<'_>,
        root: SlotNo,
        chunk: &mut Chunk,
    ) -> std::result::Result<Copied, Damage> {
        let Some(version) = page.visible(root, plan.reader.viewer())? else {
            return Ok(Copied::Invisible);
        };
        match chunk.cells.push_fields(&self.fields, Table::head(version)?, plan.layout.defaults()) {
            Err(_) if version.is_long => Ok(Copied::Long(version.bytes.to_vec())),
            copied => copied.map(|()| Copied::Row),
        }
    }

    /// Finishes a [`Copied::Long`].
    pub(crate) fn copy_long(
        &self,
        plan: &Plan,
        pins: &PinSet,
        (tid, stored): (Tid, &[u8]),
        chunk: &mut Chunk,
    ) -> Result<()> {
        let row = plan.table.read_long(pins, tid, stored)?;
        let copied = chunk.cells.push_fields(&self.fields, &row, plan.layout.defaults());
        copied.map_err(|damage| plan.table.rows.file().corrupt(tid.page, damage.0))
    }

    fn horizon(&mut self, plan: &Plan) -> &Horizon {
        self.horizon.get_or_insert_with(|| plan.reader.snapshots.horizon())
    }

    pub(crate) fn wants_pruning(&mut self, plan: &Plan, pin: &Pin<'_>, page: HeapPage<'_>) -> bool {
        !page.is_all_visible()
            && (self.prunes_left > 0 || pin.is_dirty())
            && page.is_worth_pruning(self.horizon(plan))
    }

    /// Ends a chunk by pruning the pages that wanted it. No latch may be held.
    pub(crate) fn prune<'p>(
        &mut self,
        plan: &Plan,
        pins: &PinSet,
        pages: impl IntoIterator<Item = &'p Pin<'p>>,
    ) {
        let Some(horizon) = self.horizon.take() else { return };
        for pin in pages {
            self.prunes_left = self.prunes_left.saturating_sub(u32::from(!pin.is_dirty()));
            // The reader has its rows. Whatever is wrong here, a writer or a check will report.
            let _ = plan.table.rows.try_prune(pins, pin, &horizon);
        }
    }

    /// Pins the pages of the first items, as far as they are ready.
    #[inline(never)]
    fn pin_pages<'a>(
        &self,
        plan: &'a Plan,
        pins: &'a PinSet,
        items: &[Item],
        pinned: &mut Pinned<'a>,
    ) {
        // Finds the page among those pinned, usually. If not, the pin set counts a repeat.
        let mut recent = [0u8; 64];
        let mut last = (u64::MAX, 0);
        for (item, page_of) in items.iter().zip(&mut pinned.page_of) {
            let page = item.tid.page;
            if u64::from(page.0) != last.0 && !item.all_visible {
                let known = &mut recent[page.0 as usize % 64];
                if pinned.pins.get(usize::from(*known)).is_none_or(|pin| pin.page() != page) {
                    if pinned.pins.len() == self.most_pages {
                        break;
                    }
                    let Some(pin) = pins.try_pin(plan.table.rows.file(), page) else { break };
                    pin.warm_up(0);
                    pin.warm_up(HeapPage::offset_of_slot(item.tid.slot));
                    *known = pinned.pins.len() as u8;
                    pinned.pins.push(pin);
                }
                last = (page.0.into(), *known);
            }
            *page_of = last.1;
            pinned.items += 1;
        }
    }

    /// Copies the rows of up to `most` items, numbering them from `first`, and returns how many
    /// items it dealt with: none only if the first one's page is not ready. Rows on all-visible pages
    /// come from `from_index` instead.
    pub(crate) fn fill(
        &mut self,
        (plan, pins): (&Plan, &PinSet),
        (items, first, most): (&[Item], usize, usize),
        mut from_index: impl FnMut(&Item, &mut Chunk) -> Result<()>,
        chunk: &mut Chunk,
        dead: &mut Vec<u16>,
    ) -> Result<usize> {
        let mut pinned = Pinned { pins: SmallVec::new(), page_of: [0; MOST_ROWS], items: 0 };
        self.pin_pages(plan, pins, &items[first..first + most], &mut pinned);
        // Only the first latch may be waited for: holding some while waiting could deadlock.
        let latches: SmallVec<[ReadLatch<'_>; MOST_PAGES]> = (pinned.pins.iter().enumerate())
            .map_while(|(index, pin)| if index == 0 { Some(pin.read()) } else { pin.try_read() })
            .collect();
        let pages: SmallVec<[HeapPage<'_>; MOST_PAGES]> =
            latches.iter().map_while(|latch| HeapPage::parse(latch).ok()).collect();
        let (now, later) = items[first..].split_at(pinned.items);
        let warm_up_next_chunk = || {
            for item in later.iter().take(self.most_pages).filter(|_| pages.len() * 2 > now.len()) {
                pins.warm_up(
                    plan.table.rows.file(),
                    item.tid.page,
                    HeapPage::offset_of_slot(item.tid.slot),
                );
            }
        };
        let settled =
            self.copy_settled(plan, (now, &pinned.page_of), &pages, warm_up_next_chunk, chunk);
        chunk.origins.extend(first as u16..(first + settled) as u16);

        let (mut done, mut fetches, mut long) = (settled, settled as u64, None);
        let rest = &now[..if chunk.is_full() { settled } else { now.len() }];
        let rest = rest.iter().zip(&pinned.page_of).skip(settled);
        for (item, &page) in rest.clone().filter(|(item, _)| !item.all_visible) {
            if let Some(view) = pages.get(usize::from(page)) {
                pinned.pins[usize::from(page)].warm_up(view.offset_of_row(item.tid.slot));
            }
        }
        for (item, &page) in rest {
            let (origin, page) = ((first + done) as u16, usize::from(page));
            let copied = match pages.get(page) {
                _ if item.all_visible => from_index(item, chunk).map(|()| Copied::Row),
                Some(&view) => self.copy(plan, view, item.tid.slot, chunk).at(&pinned.pins[page]),
                None if done > 0 => break,
                None => HeapPage::parse(&latches[0]).map(|_| Copied::Invisible).at(&pinned.pins[0]),
            };
            match copied {
                Ok(Copied::Row) => chunk.origins.push(origin),
                Ok(Copied::Invisible) => {
                    if pages[page].is_dead(item.tid.slot, self.horizon(plan)) {
                        dead.push(origin);
                    }
                }
                Ok(Copied::Long(_)) | Err(_) if done > 0 => break,
                Ok(Copied::Long(stored)) => long = Some(stored),
                Err(error) => return Err(error),
            }
            done += 1;
            fetches += u64::from(!item.all_visible);
            if long.is_some() || chunk.is_full() {
                break;
            }
        }
        self.heap_fetches += fetches;

        let untidy = pinned
            .pins
            .iter()
            .zip(pages)
            .filter(|&(pin, page)| self.wants_pruning(plan, pin, page));
        let untidy: SmallVec<[&Pin<'_>; 4]> = untidy.map(|(pin, _)| pin).collect();
        drop(latches);
        self.prune(plan, pins, untidy);
        drop(pinned);
        if let Some(stored) = long {
            self.copy_long(plan, pins, (now[0].tid, &stored), chunk)?;
            chunk.origins.push(first as u16);
        }
        Ok(done)
    }

    /// The quick way, for as long as rows are on all-visible pages. It finds a block of rows and asks
    /// the CPU for them before it reads any, so that their cache misses overlap. Returns how many.
    #[inline(never)]
    fn copy_settled(
        &self,
        plan: &Plan,
        (items, page_of): (&[Item], &[u8]),
        pages: &[HeapPage<'_>],
        while_rows_arrive: impl FnOnce(),
        chunk: &mut Chunk,
    ) -> usize {
        let (mut rows, mut meanwhile) = ([&[][..]; MOST_PAGES], Some(while_rows_arrive));
        let (first_field, mut done) = (self.fields.first().map_or(0, |field| field.offset()), 0);
        for (block, page_of) in items.chunks(rows.len()).zip(page_of.chunks(rows.len())) {
            let mut found = 0;
            for ((item, &page), place) in block.iter().zip(page_of).zip(&mut rows) {
                let page = pages.get(usize::from(page)).filter(|_| !item.all_visible);
                let Some(row) = page.and_then(|page| page.settled_row(item.tid.slot)) else {
                    break;
                };
                cpu_prefetch(row.as_ptr().addr() + first_field);
                *place = row;
                found += 1;
            }
            meanwhile.take().into_iter().for_each(|work| work());
            let copied =
                chunk.cells.push_rows(&self.fields, &rows[..found], plan.layout.defaults());
            done += copied;
            if copied < block.len() || chunk.is_full() {
                break;
            }
        }
        done
    }
}
