//! Fetches the rows of a run of index items, holding each of their heap pages once.
//!
//! Anything unusual (a page that is not ready, a long row, damage) ends the chunk, and is dealt
//! with only when it is first in line. So work is never wasted on it, and an error surfaces only
//! when its row is needed (invariant 17).

use forescan_btree::Item;
use forescan_bufmgr::{
    At, Glimpse, MOST_GLIMPSED, Pin, PinSet, ReadLatch, Result, Tid, cpu_prefetch,
};
use forescan_heap::HeapPage;
use smallvec::SmallVec;

use super::{Copied, Fetcher};
use crate::Plan;
use crate::chunk::{Chunk, MOST_ROWS};

/// Enough scattered rows for their cache misses to overlap.
const MOST_PAGES: usize = MOST_GLIMPSED;

type PerPage<T> = SmallVec<[T; MOST_PAGES]>;

/// The items that a chunk is made from, and which of its pages each is on.
struct Run<'a> {
    items: &'a [Item],
    /// The first one's place in its batch.
    first: usize,
    page_of: [u8; MOST_ROWS],
    /// The rest of the batch.
    later: &'a [Item],
}

/// How far a run was copied.
#[derive(Default)]
struct Progress {
    items: usize,
    /// The head of the first item's row, if that is long.
    long: Option<Vec<u8>>,
}

impl<'a> Run<'a> {
    /// Takes up to `most` items from `batch`, for as long as `hold` gets hold of their pages.
    #[inline(always)]
    fn gather(&mut self, batch: &'a [Item], most: usize, mut hold: impl FnMut(Tid) -> bool) {
        // Finds a page among those held, usually. If not, it is held twice.
        let (mut recent, mut held) = ([0u8; 64], [u64::MAX; MOST_PAGES]);
        let (mut last, mut pages, mut taken) = ((u64::MAX, 0), 0, 0);
        for (item, page_of) in batch[self.first..][..most].iter().zip(&mut self.page_of) {
            let page = u64::from(item.tid.page.0);
            if page != last.0 && !item.all_visible {
                let known = &mut recent[page as usize % 64];
                if held[usize::from(*known) % MOST_PAGES] != page {
                    if pages >= MOST_PAGES || !hold(item.tid) {
                        break;
                    }
                    (held[pages], *known) = (page, pages as u8);
                    pages += 1;
                }
                last = (page, *known);
            }
            *page_of = last.1;
            taken += 1;
        }
        (self.items, self.later) = batch[self.first..].split_at(taken);
    }
}

impl Fetcher {
    /// Copies the rows of up to `most` items of a batch, from `first` on, and returns how many items
    /// it dealt with: none only if the first one's page is not ready. Rows on all-visible pages come
    /// from `from_index` instead.
    pub(crate) fn fill(
        &mut self,
        (plan, pins): (&Plan, &PinSet),
        (batch, first, most): (&[Item], usize, usize),
        mut from_index: impl FnMut(&Item, &mut Chunk) -> Result<()>,
        chunk: &mut Chunk,
        dead: &mut Vec<u16>,
    ) -> Result<usize> {
        let file = plan.table.rows.file();
        let mut run = Run { items: &[], first, page_of: [0; MOST_ROWS], later: &[] };
        let mut progress = Progress::default();

        let mut open = PerPage::new();
        run.gather(batch, most, |tid| {
            let found = pins.find_open(file, tid.page, HeapPage::offset_of_slot(tid.slot));
            found.map(|page| open.push(page)).is_some()
        });
        if let Some(glimpse) = Glimpse::of(&open) {
            let pages: PerPage<_> =
                glimpse.pages().map_while(|page| HeapPage::parse(page).ok()).collect();
            progress = self.copy_run((plan, pins), (&run, &pages), &mut from_index, chunk, dead)?;
        }

        if progress.items == 0 {
            let pinned = pin_pages(plan, pins, &mut run, batch, most);
            // Only the first latch may be waited for: holding some while waiting could deadlock.
            let latches: PerPage<ReadLatch<'_>> = (pinned.iter().enumerate())
                .map_while(|(nth, pin)| if nth == 0 { Some(pin.read()) } else { pin.try_read() })
                .collect();
            let pages: PerPage<_> =
                latches.iter().map_while(|latch| HeapPage::parse(latch).ok()).collect();
            progress = self.copy_run((plan, pins), (&run, &pages), &mut from_index, chunk, dead)?;
            if let Some(latch) = latches.first().filter(|_| progress.items == 0) {
                HeapPage::parse(latch).at(&pinned[0])?;
            }
            let mut untidy = SmallVec::<[&Pin<'_>; 4]>::new();
            for ((pin, latch), page) in pinned.iter().zip(&latches).zip(pages) {
                // A page that has been left alone for this long will probably be left longer.
                if page.is_all_visible() {
                    pin.open(latch);
                } else if self.wants_pruning(plan, pin, page) {
                    untidy.push(pin);
                }
            }
            drop(latches);
            self.prune(plan, pins, untidy);
        }

        if let Some(head) = progress.long {
            self.copy_long(plan, pins, (batch[first].tid, &head), chunk)?;
            chunk.origins.push(first as u16);
        }
        Ok(progress.items)
    }

    /// Copies the rows of a run, as far as its pages are among `pages`.
    #[inline(never)]
    fn copy_run(
        &mut self,
        (plan, pins): (&Plan, &PinSet),
        (run, pages): (&Run<'_>, &[HeapPage<'_>]),
        from_index: &mut impl FnMut(&Item, &mut Chunk) -> Result<()>,
        chunk: &mut Chunk,
        dead: &mut Vec<u16>,
    ) -> Result<Progress> {
        let file = plan.table.rows.file();
        let is_scattered = pages.len() * 2 > run.items.len();
        let warm_up_next_chunk = || {
            for Item { tid, .. } in run.later.iter().take(MOST_PAGES).filter(|_| is_scattered) {
                pins.warm_up(file, tid.page, HeapPage::offset_of_slot(tid.slot));
            }
        };
        let settled = self.copy_settled(plan, run, pages, warm_up_next_chunk, chunk);
        chunk.origins.extend(run.first as u16..(run.first + settled) as u16);
        self.heap_fetches += settled as u64;

        let mut progress = Progress { items: settled, long: None };
        let rest = &run.items[..if chunk.is_full() { settled } else { run.items.len() }];
        let rest = rest.iter().zip(&run.page_of).skip(settled);
        let rest = rest.map(|(item, &page)| (item, pages.get(usize::from(page))));
        for (item, page) in rest.clone().filter(|(item, _)| !item.all_visible) {
            page.inspect(|page| page.warm_up_row(item.tid.slot));
        }
        for (item, page) in rest {
            let (origin, is_first) = ((run.first + progress.items) as u16, progress.items == 0);
            let copied = match page {
                _ if item.all_visible => from_index(item, chunk).map(|()| Copied::Row),
                Some(&page) => (self.copy(plan, page, item.tid.slot, chunk))
                    .map_err(|damage| file.corrupt(item.tid.page, damage.0)),
                None => break,
            };
            match copied {
                Ok(Copied::Row) => chunk.origins.push(origin),
                Ok(Copied::Invisible) => {
                    // A glimpsed page is all-visible, so the horizon's lock is never taken for one.
                    let is_dead = |page: &HeapPage<'_>| {
                        page.is_all_visible() || page.is_dead(item.tid.slot, self.horizon(plan))
                    };
                    if page.is_some_and(is_dead) {
                        dead.push(origin);
                    }
                }
                Ok(Copied::Long(_)) | Err(_) if !is_first => break,
                Ok(Copied::Long(head)) => progress.long = Some(head),
                Err(error) => return Err(error),
            }
            progress.items += 1;
            self.heap_fetches += u64::from(!item.all_visible);
            if progress.long.is_some() || chunk.is_full() {
                break;
            }
        }
        Ok(progress)
    }

    /// The quick way, for as long as rows are on all-visible pages. It finds a block of rows and asks
    /// the CPU for them before it reads any, so that their cache misses overlap. Returns how many.
    #[inline(never)]
    fn copy_settled(
        &self,
        plan: &Plan,
        run: &Run<'_>,
        pages: &[HeapPage<'_>],
        while_rows_arrive: impl FnOnce(),
        chunk: &mut Chunk,
    ) -> usize {
        let (mut rows, mut meanwhile) = ([&[][..]; MOST_PAGES], Some(while_rows_arrive));
        let (first_field, mut done) = (self.fields.first().map_or(0, |field| field.offset()), 0);
        for (block, page_of) in run.items.chunks(rows.len()).zip(run.page_of.chunks(rows.len())) {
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

/// Makes a run of the first items, as far as their pages are ready, and pins those.
#[inline(never)]
fn pin_pages<'p, 'b>(
    plan: &'p Plan,
    pins: &'p PinSet,
    run: &mut Run<'b>,
    batch: &'b [Item],
    most: usize,
) -> PerPage<Pin<'p>> {
    // A small pool must have frames left for others.
    let (mut pinned, most_pins) =
        (PerPage::new(), (plan.reader.pool.settings().frames / 16).max(1));
    run.gather(batch, most, |tid| {
        let pin =
            (pinned.len() < most_pins).then(|| pins.try_pin(plan.table.rows.file(), tid.page));
        let Some(pin) = pin.flatten() else { return false };
        pin.warm_up(0);
        pin.warm_up(HeapPage::offset_of_slot(tid.slot));
        pinned.push(pin);
        true
    });
    pinned
}
