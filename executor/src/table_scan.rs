//! A scan of a whole table in the order of storage, a page at a time, through the read stream.

use forescan_bufmgr::{At, PageNo, PageSequence, PinSet, Result, SlotNo, Tid};
use forescan_heap::HeapPage;

use crate::chunk::Chunk;
use crate::fetch::{Copied, Fetcher};
use crate::{Plan, ScanStats};

/// A scan with no index.
pub struct TableScan {
    pub(crate) chunk: Chunk,
    pub(crate) plan: Plan,
    fetcher: Fetcher,
    pages: PageSequence<Box<dyn Iterator<Item = PageNo> + Send>>,
    page: PageNo,
    /// The slots of `page` that a long row or a full chunk left for the next.
    slots_left: std::ops::Range<u16>,
    pages_visited: u64,
    returned: u64,
    has_ended: bool,
    pub(crate) pins: PinSet,
}

impl TableScan {
    /// A scan of the pages that the table has now; later ones hold nothing that it could see.
    pub fn new(plan: Plan) -> Self {
        let (pins, pages) = (PinSet::new(&plan.reader.pool), plan.table.rows.pages());
        pins.set_demand(plan.demand());
        Self {
            chunk: Chunk::new(plan.columns.len()),
            fetcher: Fetcher::new(&plan),
            pages: PageSequence::new(if plan.reverse {
                Box::new(pages.rev())
            } else {
                Box::new(pages)
            }),
            plan,
            page: PageNo::default(),
            slots_left: 0..0,
            pages_visited: 0,
            returned: 0,
            has_ended: false,
            pins,
        }
    }

    /// The TID that the current row is indexed under.
    #[inline]
    pub fn tid(&self) -> Option<Tid> {
        self.chunk.origin().map(|slot| Tid { page: self.page, slot: SlotNo(slot) })
    }

    pub(crate) fn stats(&self) -> ScanStats {
        let rows = self.returned + self.chunk.returned();
        ScanStats {
            io: self.pins.stats(),
            rows,
            heap_fetches: self.fetcher.heap_fetches,
            index_searches: 0,
        }
    }

    #[inline(never)]
    pub(crate) fn refill(&mut self) -> Result<bool> {
        while !self.chunk.take() {
            self.returned += self.chunk.returned();
            self.chunk.clear();
            let owed = self.plan.limit.map_or(u64::MAX, |limit| limit - self.returned);
            let copied = if self.has_ended || owed == 0 { Ok(false) } else { self.copy_rows(owed) };
            if !matches!(copied, Ok(true)) {
                self.has_ended = true;
                self.chunk.clear();
                self.pages.stop(&self.pins);
                return copied;
            }
        }
        Ok(true)
    }

    /// Makes a chunk from the rest of the page, or from the next. False if there is none.
    fn copy_rows(&mut self, owed: u64) -> Result<bool> {
        let Self { plan, pins, fetcher, chunk, .. } = self;
        let (file, is_new_page) = (plan.table.rows.file(), self.slots_left.is_empty());
        if plan.limit.is_some() {
            let expected = owed.saturating_mul(self.pages_visited) / (self.returned + 1);
            self.pages.set_horizon(expected.min(1 << 20) as usize + 1);
        }
        let pin = if is_new_page {
            self.pages.next(pins, file)?
        } else {
            Some(pins.pin(file, self.page)?)
        };
        let Some(pin) = pin else { return Ok(false) };
        let latch = pin.read();
        let page = HeapPage::parse(&latch).at(&pin)?;
        if is_new_page {
            (self.page, self.slots_left) = (pin.page(), 0..page.slot_count());
            self.pages_visited += 1;
            // Rows lie too far apart for the processor to see the pattern by itself.
            if owed >= page.slot_count().into() {
                self.slots_left.clone().for_each(|slot| page.warm_up_row(SlotNo(slot)));
                self.pages.peek().inspect(|&next| pins.warm_up(file, next, 0));
            }
        }
        let mut long = None;
        while (chunk.origins.len() as u64) < owed && !chunk.is_full() && long.is_none() {
            let mut rest = self.slots_left.clone();
            let Some(slot) = (if plan.reverse { rest.next_back() } else { rest.next() }) else {
                break;
            };
            match fetcher.copy(plan, page, SlotNo(slot), chunk) {
                Ok(Copied::Row) => chunk.origins.push(slot),
                Ok(Copied::Invisible) => {}
                Ok(Copied::Long(_)) | Err(_) if !chunk.origins.is_empty() => break,
                Ok(Copied::Long(stored)) => long = Some((slot, stored)),
                Err(damage) => return Err(pin.corrupt(damage.0)),
            }
            self.slots_left = rest;
        }
        let is_untidy = fetcher.wants_pruning(plan, &pin, page);
        drop(latch);
        fetcher.prune(plan, pins, is_untidy.then_some(&pin));
        if let Some((slot, stored)) = long {
            fetcher.copy_long(
                plan,
                pins,
                (Tid { page: self.page, slot: SlotNo(slot) }, &stored),
                chunk,
            )?;
            chunk.origins.push(slot);
        }
        fetcher.heap_fetches += chunk.origins.len() as u64;
        Ok(true)
    }
}
