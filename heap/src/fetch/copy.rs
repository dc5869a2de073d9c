//! The part of a fetch that runs while its pages are held: find the rows, test them, and copy them.
//!
//! Nothing here waits for anything, not even for a lock, as an optimistic read requires.

use arrayvec::ArrayVec;
use forescan_bufmgr::{Damage, cpu_prefetch};

use super::{Fetch, FetchPlan, MOST_PAGES, MOST_ROWS, TidRun};
use crate::page::VERSION_HEADER;
use crate::row::MALFORMED;
use crate::{Chunk, HeapPage, Table};

type Rows<'a> = ArrayVec<&'a [u8], MOST_ROWS>;

/// How far a run was copied.
pub(super) struct Copied {
    /// At least one.
    pub(super) items: usize,
    /// What is the matter with that one.
    pub(super) trouble: Option<Trouble>,
}

pub(super) enum Trouble {
    /// The row must be put together from this head and its overflow chunks, with no page held.
    LongRow(Vec<u8>),
    Damage(Damage),
}

impl Fetch {
    /// Copies the rows of a run, as far as its pages are among `pages`.
    #[inline(never)]
    pub(super) fn copy(
        &mut self,
        plan: &FetchPlan<'_>,
        run: &mut TidRun<'_>,
        pages: &[HeapPage<'_>],
        chunk: &mut Chunk,
    ) -> Copied {
        run.keep_pages(pages.len());
        let mut rows = Rows::new();
        let are_all_plain = find_rows(plan, run, pages, &mut rows);
        if pages.len() * 2 > run.len {
            // The rows are scattered, so the next chunk's pages are asked for while these arrive.
            for tid in run.tids[run.len..].iter().take(MOST_PAGES) {
                let slot = HeapPage::offset_of_slot(tid.slot);
                plan.pins.warm_up(plan.table.rows.file(), tid.page, slot);
            }
        }

        let first = run.first_item;
        let mut items = run.len;
        if are_all_plain && pages.iter().all(|page| page.is_all_visible()) {
            chunk.origins.extend(first as u16..(first + items) as u16);
        } else {
            items = self.keep_visible(plan, run, pages, &mut rows, &mut chunk.origins);
        }
        if let Some(unreadable) = test_and_copy(plan, &mut rows, chunk) {
            items = usize::from(unreadable) - first;
        }
        self.invisible += self.tidier.keep_invisible_before(first + items);
        if items > 0 {
            return Copied { items, trouble: None };
        }
        let trouble = match pages[0].visible(run.tids[0].slot, plan.viewer) {
            Ok(Some(version)) if version.is_long => Trouble::LongRow(version.bytes.to_vec()),
            Ok(_) => Trouble::Damage(MALFORMED),
            Err(damage) => Trouble::Damage(damage),
        };
        Copied { items: 1, trouble: Some(trouble) }
    }

    /// Replaces each row with the version that the reader sees, drops those that have none, and notes
    /// the items of the rest. Returns how many items it dealt with, which is all but for damage.
    fn keep_visible<'p>(
        &mut self,
        plan: &FetchPlan<'_>,
        run: &TidRun<'_>,
        pages: &[HeapPage<'p>],
        rows: &mut Rows<'p>,
        origins: &mut Vec<u16>,
    ) -> usize {
        origins.resize(rows.len(), 0);
        let (mut kept, mut items) = (0, 0);
        for (tid, &page) in run.tids[..run.len].iter().zip(&run.page_of) {
            let (page, mut row) = (pages[usize::from(page)], Some(rows[items]));
            if rows[items].is_empty() || !page.is_first_version_visible(tid.slot, plan.viewer) {
                let Ok(version) = page.visible(tid.slot, plan.viewer) else { break };
                let Ok(head) = version.map(Table::head).transpose() else { break };
                self.last_version = version.map_or(tid.slot, |version| version.slot);
                row = head;
            }
            match row {
                Some(row) => {
                    (rows[kept], origins[kept]) = (row, (run.first_item + items) as u16);
                    kept += 1;
                }
                None => self.tidier.note_invisible(run.first_item + items, *tid),
            }
            items += 1;
        }
        rows.truncate(kept);
        origins.truncate(kept);
        items
    }
}

/// Finds the row in each TID's own slot, and asks the CPU for the bytes that will be read. Where the
/// slot has no whole row, that row is left empty, and the result is false.
#[inline]
fn find_rows<'p>(
    plan: &FetchPlan<'_>,
    run: &TidRun<'_>,
    pages: &[HeapPage<'p>],
    rows: &mut Rows<'p>,
) -> bool {
    let needs_headers = !pages.iter().all(|page| page.is_all_visible());
    let before_row = if needs_headers { VERSION_HEADER } else { 0 };
    let reach = plan.fields.iter().map(|field| field.reach()).max().unwrap_or(0);
    let mut are_all_plain = true;
    rows.extend(run.tids[..run.len].iter().zip(&run.page_of).map(|(tid, &page)| {
        let row = pages[usize::from(page)].plain_row(tid.slot).unwrap_or_default();
        are_all_plain &= !row.is_empty();
        cpu_prefetch(row.as_ptr().addr().wrapping_sub(before_row));
        cpu_prefetch(row.as_ptr().addr() + reach.min(row.len()));
        row
    }));
    are_all_plain
}

/// Copies the rows that pass the plan's test into the chunk, which has their origins already. If it
/// has to stop at some row, it gives that row's origin.
#[inline]
fn test_and_copy(plan: &FetchPlan<'_>, rows: &mut Rows<'_>, chunk: &mut Chunk) -> Option<u16> {
    let mut stopped_at = None;
    if let Some(test) = plan.test {
        let mut kept = 0;
        for index in 0..rows.len() {
            let Ok(passes) = test(rows[index]) else {
                stopped_at = Some(chunk.origins[index]);
                break;
            };
            (rows[kept], chunk.origins[kept]) = (rows[index], chunk.origins[index]);
            kept += usize::from(passes);
        }
        rows.truncate(kept);
        chunk.origins.truncate(kept);
    }
    let mut copied = rows.len();
    for (column, &field) in chunk.columns.iter_mut().zip(plan.fields) {
        copied = column.fill(field, &rows[..copied], plan.defaults);
    }
    if copied < rows.len() {
        stopped_at = Some(chunk.origins[copied]);
        chunk.truncate(copied);
    }
    stopped_at
}

/// Makes a chunk of one row that has been put together, if it passes the plan's test.
pub(super) fn whole_row(
    plan: &FetchPlan<'_>,
    row: &[u8],
    item: usize,
    chunk: &mut Chunk,
) -> Result<(), Damage> {
    chunk.origins.push(item as u16);
    test_and_copy(plan, &mut Rows::from_iter([row]), chunk).map_or(Ok(()), |_| Err(MALFORMED))
}
