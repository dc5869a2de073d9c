//! The heap fetch: turns a list of TIDs into a chunk of rows. Index scans, table scans, bitmap scans
//! and look-ups all get their rows here.
//!
//! ```text
//!  TIDs ─▶ hold their pages ─▶ find the visible versions ─▶ test them ─▶ copy column by column ─▶ chunk
//!               │
//!               └─▶ Miss(page), if the first TID's page is not in the pool
//! ```
//!
//! Say that the TIDs are on pages 1, 5, 1, 2 and 9, and that 2 is not in the pool. The fetch holds
//! pages 1 and 5, deals with the first three TIDs, and returns `Items(3)`. If one of those rows is
//! invisible or fails the test, the chunk has two. The next call begins at page 2, and returns
//! `Miss(2)`. The scan waits for that page, and calls again.
//!
//! Each step goes through all the rows before the next begins. The processor can then overlap their
//! cache misses, just as the read stream overlaps reads.
//!
//! A fetch never waits for a page of rows. Anything unusual (a page that is not ready, a long row,
//! damage) ends the chunk, and is dealt with only when it is first in line. So no work is wasted on
//! it, and an error surfaces only when its row is needed (invariant 17).

mod copy;
mod tidy;
mod vm_cache;

use std::ops::Range;

use arrayvec::ArrayVec;
use copy::Copied;
use forescan_bufmgr::{
    At, Damage, MOST_OPTIMISTIC_PAGES, OptimisticRead, PageNo, Pin, PinSet, ReadLatch,
};
use forescan_bufmgr::{ReadStream, Result, ScanIo, SlotNo, Tid};
use tidy::Tidier;
pub use vm_cache::VmCache;

use crate::{Chunk, Field, HeapPage, Horizon, Layout, OwnDeletes, StoredRow, Table, Viewer};

/// The most rows in a chunk.
pub const MOST_ROWS: usize = 512;
/// The most pages that are held for one chunk. It is enough for the processor to overlap the cache
/// misses of scattered rows.
const MOST_PAGES: usize = MOST_OPTIMISTIC_PAGES;
/// The most pages that are held with pins and latches, which are more in other threads' way.
const MOST_PINS: usize = 32;

/// One value for each page that is held. `collect` would copy the whole array, so `extend` fills it.
type PerPage<T> = ArrayVec<T, MOST_PAGES>;

/// Says whether a stored row is wanted. It runs while the row's page is held.
pub type RowTest<'a> = &'a dyn Fn(StoredRow<'_>) -> Result<bool, Damage>;

/// What to fetch, and for whom.
#[derive(Clone, Copy)]
pub struct FetchPlan<'a> {
    /// The rows.
    pub table: &'a Table,
    /// The columns to copy.
    pub fields: &'a [Field],
    /// The layout of the table's rows, which those columns belong to.
    pub layout: &'a Layout,
    /// A test that a visible row must also pass to be copied.
    pub test: Option<RowTest<'a>>,
    /// Who is reading.
    pub viewer: Viewer<'a>,
    /// What the reader's transaction may have deleted since the reader began.
    pub own_deletes: Option<&'a OwnDeletes>,
    /// Gives the snapshots in use, which decide what is dead and so may be pruned in passing.
    pub horizon: &'a dyn Fn() -> Horizon,
    /// The reader's pins.
    pub pins: &'a PinSet,
}

impl FetchPlan<'_> {
    /// Where in its page a row's fetch looks, besides the row: its slot, the packing and the header. If
    /// the header is skipped, the packing is given twice, so that the array has one length.
    #[inline]
    fn places_in_page(&self, skips_header: bool) -> impl Fn(Tid) -> [usize; 3] + use<> {
        let packing = self.fields.last().map_or(0, |field| field.offset_in_packing());
        let header = if skips_header { packing } else { 0 };
        move |tid| [HeapPage::offset_of_slot(tid.slot), packing, header]
    }

    /// Whether the digests of these pages say all that the fetch needs of their headers. They do if the
    /// packed rows are all alike and have the plan's fields, and there is nothing to prune.
    #[inline]
    fn can_skip_headers(&self, pages: &[HeapPage<'_>]) -> bool {
        let label = pages.first().map(|page| page.packed_label).unwrap_or_default();
        self.test.is_none()
            && self.fields.iter().all(|field| field.is_in(label))
            && pages.iter().all(|page| page.packed_label == label && !page.is_changed)
    }
}

/// What came of a fetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fetched {
    /// It dealt with this many items, at least one. The chunk has a row for some of them.
    Items(usize),
    /// The first item's page must come into the pool first.
    Miss(PageNo),
}

/// The heap's side of one scan.
#[derive(Default)]
pub struct Fetch {
    /// Reads the scan's pages of rows ahead.
    pub stream: ReadStream,
    /// How many items have been looked up in the heap.
    pub visits: u64,
    /// How many of those had no visible row.
    pub invisible: u64,
    tidier: Tidier,
    /// A long row ends its chunk, which wastes the work done on the rows after it. One long row is
    /// usually followed by another, so the next row is fetched alone.
    follows_long_row: bool,
    /// Whether this chunk reads no page's header, which saves each scattered row a cache miss. It is also
    /// the guess for the next chunk.
    skips_headers: bool,
    /// The slot of the last row found, which differs from its TID's if the row has been updated.
    last_version: SlotNo,
}

impl Fetch {
    /// A fetch for a scan. It prunes pages in passing, and opens them to optimistic reads. A
    /// look-up of one row would gain too little from either. `finds_dead` says whether it should
    /// collect [dead TIDs](Self::dead).
    pub fn for_scan(finds_dead: bool) -> Self {
        Self { tidier: Tidier::for_scan(finds_dead), ..Self::default() }
    }

    /// The TIDs found so far whose rows are dead to all. The caller takes them away.
    #[inline]
    pub fn dead(&mut self) -> &mut Vec<Tid> {
        &mut self.tidier.dead
    }

    /// Fills an empty chunk with the rows of the first few of `tids[items]`.
    pub fn rows(
        &mut self,
        plan: &FetchPlan<'_>,
        io: &mut ScanIo,
        tids: &[Tid],
        items: Range<usize>,
        chunk: &mut Chunk,
    ) -> Result<Fetched> {
        let most = if std::mem::take(&mut self.follows_long_row) { 1 } else { MOST_ROWS };
        let mut run = TidRun::new(&tids[items.start..][..items.len().min(most)], items.start);
        let copied = match self.copy_optimistically(plan, &mut run, chunk) {
            Some(copied) => Some(copied),
            None => self.copy_under_latches(plan, &mut run, chunk)?,
        };
        let (file, first) = (plan.table.rows.file(), tids[items.start]);
        let count = match copied {
            None => return Ok(Fetched::Miss(first.page)),
            Some(Copied::Items(count)) => count,
            Some(Copied::Damage(damage)) => return Err(file.corrupt(first.page, damage.0)),
            Some(Copied::LongRow(head)) => {
                let row = plan.table.read_long(plan.pins, io, first, &head)?;
                copy::whole_row(plan, &row, items.start, chunk)
                    .map_err(|damage| file.corrupt(first.page, damage.0))?;
                self.follows_long_row = true;
                1
            }
        };
        self.visits += count as u64;
        self.tidier.tidy_up(plan);
        if io.is_traced() {
            io.touch(file, run.pages[..run.pages_of_first(count)].iter().copied());
        }
        Ok(Fetched::Items(count))
    }

    /// Fetches one row, reading its page if need be. Gives the TID of the version that it found.
    pub fn row(
        &mut self,
        plan: &FetchPlan<'_>,
        io: &mut ScanIo,
        tid: Tid,
        chunk: &mut Chunk,
    ) -> Result<Option<Tid>> {
        self.last_version = tid.slot;
        let mut _awaited;
        while let Fetched::Miss(page) = self.rows(plan, io, &[tid], 0..1, chunk)? {
            _awaited = plan.pins.pin(plan.table.rows.file(), page)?;
        }
        Ok((!chunk.is_empty()).then_some(Tid { slot: self.last_version, ..tid }))
    }

    /// The quick way to hold pages, which writes to nothing that other threads read. It works on the
    /// pages that a scan has opened since they were last changed.
    fn copy_optimistically(
        &mut self,
        plan: &FetchPlan<'_>,
        run: &mut TidRun<'_>,
        chunk: &mut Chunk,
    ) -> Option<Copied> {
        let (mut open, places) = (PerPage::new(), plan.places_in_page(self.skips_headers));
        let finder = plan.pins.finder(plan.table.rows.file());
        run.gather(|tid| {
            let found = finder.find_open(tid.page, &places(tid));
            found.map(|page| open.push(page)).is_some()
        });
        let read = OptimisticRead::of(&open)?;
        let mut pages = PerPage::new();
        pages.extend(read.pages().map_while(|(page, digest)| HeapPage::from_digest(page, digest)));
        self.skips_headers = plan.can_skip_headers(&pages);
        if !self.skips_headers {
            for (index, page) in pages.iter().enumerate() {
                self.tidier.consider(run.pages[index], *page, || open[index].is_dirty());
            }
        }
        (!pages.is_empty()).then(|| self.copy(plan, run, &pages, chunk))
    }

    /// The ordinary way to hold pages, with a pin and a latch each. Gives `None` if the first page
    /// is not ready.
    #[inline(never)]
    fn copy_under_latches(
        &mut self,
        plan: &FetchPlan<'_>,
        run: &mut TidRun<'_>,
        chunk: &mut Chunk,
    ) -> Result<Option<Copied>> {
        // A small pool must have frames left for others.
        let most_pins = (plan.pins.pool().settings().frames / 16).clamp(1, MOST_PINS);
        self.skips_headers = false;
        let (mut pins, places) = (PerPage::<Pin<'_>>::new(), plan.places_in_page(false));
        run.gather(|tid| {
            let has_room = pins.len() < most_pins;
            let pin = has_room.then(|| plan.pins.try_pin(plan.table.rows.file(), tid.page));
            let Some(pin) = pin.flatten() else { return false };
            places(tid).into_iter().for_each(|offset| pin.warm_up(offset));
            pins.push(pin);
            true
        });
        let Some((first, others)) = pins.split_first() else { return Ok(None) };
        // Only the first latch may be waited for: holding some while waiting could deadlock.
        let mut latches = PerPage::<ReadLatch<'_>>::new();
        latches.push(first.read());
        latches.extend(others.iter().map_while(Pin::try_read));
        let mut pages = PerPage::new();
        pages.push(HeapPage::parse(&latches[0]).at(first)?);
        pages.extend(latches[1..].iter().map_while(|latch| HeapPage::parse(latch).ok()));
        for ((pin, latch), page) in pins.iter().zip(&latches).zip(&pages) {
            self.tidier.consider(pin.page(), *page, || pin.is_dirty());
            if self.tidier.is_for_scan {
                pin.open(latch, page.digest());
            }
        }
        Ok(Some(self.copy(plan, run, &pages, chunk)))
    }
}

/// The TIDs that one chunk is made from, and which of its pages each is on.
struct TidRun<'a> {
    /// The run is the first `len` of these TIDs.
    tids: &'a [Tid],
    len: usize,
    /// The first TID's number in its batch.
    first_item: usize,
    /// The run's pages, in the order of their first use.
    pages: PerPage<PageNo>,
    /// For each TID, where its page is in `pages`.
    page_of: [u8; MOST_ROWS],
}

impl<'a> TidRun<'a> {
    #[inline]
    fn new(tids: &'a [Tid], first_item: usize) -> Self {
        Self { tids, len: 0, first_item, pages: PerPage::new(), page_of: [0; MOST_ROWS] }
    }

    /// Takes TIDs for as long as `hold` gets hold of their pages.
    #[inline(always)]
    fn gather(&mut self, mut hold: impl FnMut(Tid) -> bool) {
        // A tiny hash table of the pages held. After a collision a page is held twice, which is
        // harmless.
        let mut recent = [0u8; 2 * MOST_PAGES];
        let (mut last_page, mut index, mut taken) = (None, 0, 0);
        self.pages.clear();
        for (&tid, page_of) in self.tids.iter().zip(&mut self.page_of) {
            if last_page != Some(tid.page) {
                let known = &mut recent[tid.page.0 as usize % (2 * MOST_PAGES)];
                if self.pages.get(usize::from(*known)) != Some(&tid.page) {
                    if self.pages.is_full() || !hold(tid) {
                        break;
                    }
                    *known = self.pages.len() as u8;
                    self.pages.push(tid.page);
                }
                (last_page, index) = (Some(tid.page), *known);
            }
            *page_of = index;
            taken += 1;
        }
        self.len = taken;
    }

    /// How many pages the first `count` TIDs are on.
    fn pages_of_first(&self, count: usize) -> usize {
        self.page_of[..count].iter().max().map_or(0, |&last| usize::from(last) + 1)
    }

    /// Ends the run before the first TID that is not on one of its first `pages` pages.
    #[inline]
    fn keep_pages(&mut self, pages: usize) {
        if pages < self.pages.len() {
            let is_held = |&&page: &&u8| usize::from(page) < pages;
            self.len = self.page_of[..self.len].iter().take_while(is_held).count();
        }
    }
}
