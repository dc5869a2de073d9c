//! The part of a fetch that runs while its pages are held: find the rows, test them, and copy them.
//!
//! Nothing here may wait for anything that a writer can hold. During an optimistic read, a writer of
//! these pages waits for us, so that would be a deadlock.
//!
//! Rows can drop out at each stage. So each keeps its *origin*: the number of the item that it came
//! from.

use arrayvec::ArrayVec;
use forescan_bufmgr::{Damage, Tid, cpu_prefetch};

use super::{Fetch, FetchPlan, MOST_ROWS, TidRun};
use crate::packing::LEAD_IN;
use crate::row::MALFORMED;
use crate::version::{VERSION_HEADER, is_plainly_visible};
use crate::{Chunk, HeapPage, StoredRow, Table, Version};

type Rows<'a> = ArrayVec<StoredRow<'a>, MOST_ROWS>;

/// Replaces the origin of a row that the reader does not see. No real item has so high a number.
const INVISIBLE: u16 = u16::MAX;

/// How far a run was copied.
pub(super) enum Copied {
    /// This many items were dealt with, which is at least one.
    Items(usize),
    /// The first row must be put together from this head and its overflow chunks, with no page held.
    LongRow(Vec<u8>),
    /// The first item could not be read.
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
        let needs_headers = !pages.iter().all(|page| page.is_all_visible());
        let are_all_plain = find_rows(plan, run, pages, needs_headers, &mut rows);

        let first = run.first_item;
        chunk.origins.extend(first as u16..(first + run.len) as u16);
        let mut items = run.len;
        if !are_all_plain || needs_headers {
            items = self.keep_visible(plan, run, pages, &mut rows, &mut chunk.origins);
        }
        if let Some(unreadable) = test_and_copy(plan, self.skips_headers, &mut rows, chunk) {
            items = usize::from(unreadable) - first;
        }
        self.invisible += self.tidier.keep_invisible_before(first + items);
        if items > 0 {
            return Copied::Items(items);
        }
        match visible(plan, pages[0], run.tids[0]) {
            Ok(Some(version)) if version.is_long => Copied::LongRow(version.row.bytes.to_vec()),
            Ok(_) => Copied::Damage(MALFORMED),
            Err(damage) => Copied::Damage(damage),
        }
    }

    /// Replaces each row with the version that the reader sees, and drops those that have none, with
    /// their origins. Returns how many items it dealt with: all of them, unless it met damage.
    #[inline(never)]
    fn keep_visible<'p>(
        &mut self,
        plan: &FetchPlan<'_>,
        run: &TidRun<'_>,
        pages: &[HeapPage<'p>],
        rows: &mut Rows<'p>,
        origins: &mut Vec<u16>,
    ) -> usize {
        // First list the rows that need a closer look. A packed row never does, and a quick test of
        // the header clears nearly every other. The list is written without a branch, for speed.
        let (mut doubtful, mut doubts) = ([0u16; MOST_ROWS], 0);
        for (item, (row, &page)) in (0..).zip(rows.iter().zip(&run.page_of)) {
            if row.is_packed() {
                continue;
            }
            let header = pages[usize::from(page)].header_of_plain_row(row.bytes);
            doubtful[doubts % MOST_ROWS] = item;
            doubts += usize::from(
                !header.is_some_and(|header| is_plainly_visible(header, plan.viewer.view)),
            );
        }

        let (mut items, mut has_invisible) = (run.len, false);
        for item in doubtful[..doubts].iter().map(|&item| usize::from(item)) {
            let (tid, page) = (run.tids[item], pages[usize::from(run.page_of[item])]);
            let version = visible(plan, page, tid);
            match version
                .and_then(|found| found.map(|it| Ok((it.slot, Table::head(it)?))).transpose())
            {
                Ok(Some((slot, row))) => (self.last_version, rows[item]) = (slot, row),
                Ok(None) => {
                    self.tidier.note_invisible(run.first_item + item, tid);
                    (origins[item], has_invisible) = (INVISIBLE, true);
                }
                Err(_) => {
                    items = item;
                    break;
                }
            }
        }
        let in_place = if has_invisible { 0 } else { items };
        let mut kept = in_place;
        for item in in_place..items {
            (rows[kept], origins[kept]) = (rows[item], origins[item]);
            kept += usize::from(origins[item] != INVISIBLE);
        }
        rows.truncate(kept);
        origins.truncate(kept);
        items
    }
}

/// The version of a chain that the reader sees.
#[inline(always)]
fn visible<'p>(
    plan: &FetchPlan<'_>,
    page: HeapPage<'p>,
    root: Tid,
) -> Result<Option<Version<'p>>, Damage> {
    let (file, own) = (plan.table.rows.file().id(), plan.viewer.own);
    page.first_seen(root.slot, |version| {
        let tid = Tid { slot: version.slot, ..root };
        plan.viewer.sees(version)
            || version.xmax() == own.xid
                && version.row.is_packed()
                && plan.own_deletes.is_some_and(|deletes| deletes.came_after(file, tid, own.cid))
    })
}

/// Finds the row in each TID's own slot, and asks the CPU for the bytes that will be read. Where the
/// slot has no whole row, that row is left empty, and the result is false.
#[inline]
fn find_rows<'p>(
    plan: &FetchPlan<'_>,
    run: &TidRun<'_>,
    pages: &[HeapPage<'p>],
    needs_headers: bool,
    rows: &mut Rows<'p>,
) -> bool {
    let before_row = if needs_headers { VERSION_HEADER } else { 0 };
    let reach = plan.fields.iter().map(|field| field.reach()).max().unwrap_or(0);
    let [packed_first, packed_reach] = guess_packed_reach(plan, pages).unwrap_or_default();
    let mut are_all_plain = true;
    rows.extend(run.tids[..run.len].iter().zip(&run.page_of).map(|(tid, &page)| {
        let Some(row) = pages[usize::from(page)].plain_row(tid.slot) else {
            are_all_plain = false;
            return StoredRow::default();
        };
        let start = row.bytes.as_ptr().addr();
        let (first, reach) = if row.is_packed() {
            (start.wrapping_add(packed_first), packed_reach)
        } else {
            (start - before_row, reach)
        };
        cpu_prefetch(first);
        cpu_prefetch(start + reach.min(row.bytes.len()));
        row
    }));
    are_all_plain
}

/// The first and the last byte of a packed row that the plan is likely to read. Each page has its own
/// packing, but the first is a good guess at the others.
#[inline]
fn guess_packed_reach(plan: &FetchPlan<'_>, pages: &[HeapPage<'_>]) -> Option<[usize; 2]> {
    let packing = pages.iter().find(|page| page.packed_label.columns() > 0)?.packing();
    let copied = plan.fields.iter().map(|field| field.packed_reach(packing));
    // Which columns a test reads is not known here.
    let tested = plan.test.map(|_| [LEAD_IN; 2]);
    copied.chain(tested).reduce(|[a, b], [c, d]| [a.min(c), b.max(d)])
}

/// Copies the rows that pass the plan's test into the chunk, which has their origins already. If it
/// has to stop at some row, it gives that row's origin.
#[inline]
fn test_and_copy(
    plan: &FetchPlan<'_>,
    skips_headers: bool,
    rows: &mut Rows<'_>,
    chunk: &mut Chunk,
) -> Option<u16> {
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
        let field = field.known_to_be_in_packed_rows(skips_headers);
        copied = column.fill(field, &rows[..copied], plan.layout);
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
    test_and_copy(plan, false, &mut Rows::from_iter([row.into()]), chunk)
        .map_or(Ok(()), |_| Err(MALFORMED))
}
