//! A scan through an index: takes batches from the ring, and turns their items into chunks of rows.

mod cursor;
mod integers;
mod look_ahead;
mod ring;
mod scout;
mod walk;
mod watchers;

use std::sync::Arc;

use cursor::{Mark, Standing};
use forescan_btree::{Direction, Item};
use forescan_bufmgr::{Damage, Error, PinSet, Result, Tid};
use integers::copy_integers;
use look_ahead::LookAhead;
use ring::Place;
use walk::{Load, Walk};

use crate::chunk::{Chunk, MOST_ROWS};
use crate::fetch::Fetcher;
use crate::{Condition, Index, Plan, Ranges, ReadObserver, Row, ScanStats};

/// What an index scan is given besides its [`Plan`].
pub struct IndexPlan {
    /// The index.
    pub index: Arc<Index>,
    /// What entries must satisfy besides lying in a range.
    pub conditions: Vec<Condition>,
    /// The most rows to return from each range.
    pub limit_each: Option<u64>,
    /// Whether the caller will ask for entries, or seek.
    pub keep_entries: bool,
    /// Told what has been read.
    pub observer: Option<Arc<dyn ReadObserver>>,
}

/// The part of a scan that never changes.
struct Context {
    plan: Plan,
    index: IndexPlan,
    /// Where in the index each wanted column is, if all are there.
    covered: Option<Vec<usize>>,
    with_entries: bool,
    /// Whether an observer or a trace hears of each chunk.
    is_watched: bool,
}

impl Context {
    fn is_index_only(&self) -> bool {
        self.covered.is_some()
    }
}

/// A scan of some ranges of an index.
pub struct IndexScan {
    pub(crate) chunk: Chunk,
    context: Context,
    walk: Walk,
    ahead: LookAhead,
    fetcher: Fetcher,
    standing: Standing,
    mark: Option<Mark>,
    /// The items that the chunk was made from end at the scan position, and are this many.
    chunk_items: usize,
    chunk_size: usize,
    /// Items of the current batch that were found dead to all.
    dead: Vec<u16>,
    /// Where the reads that the observer has not yet heard of begin, unless at the range's start.
    frontier: Option<Vec<u8>>,
    last_entry: Vec<u8>,
    returned_before_rescan: u64,
    pins: PinSet,
}

impl IndexScan {
    /// A scan of `ranges`, in the order given or its reverse. Nothing is read until the first row.
    pub fn new(plan: Plan, index: IndexPlan, ranges: Ranges) -> Self {
        let covered: Option<Vec<_>> =
            plan.columns.iter().map(|&column| index.index.codec.place_of(column)).collect();
        let with_entries = covered.as_ref().is_some_and(|places| !places.is_empty())
            || index.keep_entries
            || index.observer.is_some()
            || !index.conditions.is_empty();
        let pins = PinSet::new(&plan.reader.pool);
        pins.set_demand(plan.demand());
        let direction = if plan.reverse { Direction::Backward } else { Direction::Forward };
        Self {
            chunk: Chunk::new(plan.columns.len()),
            fetcher: Fetcher::new(&plan),
            context: Context {
                is_watched: index.observer.is_some(),
                plan,
                index,
                covered,
                with_entries,
            },
            walk: Walk { ranges, direction, ..Walk::default() },
            ahead: LookAhead::default(),
            standing: Standing::Fresh,
            mark: None,
            chunk_items: 0,
            chunk_size: 1,
            dead: Vec::new(),
            frontier: None,
            last_entry: Vec::new(),
            returned_before_rescan: 0,
            pins,
        }
    }

    /// Moves to the next row. After an error the scan has no more.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<bool> {
        if self.chunk.take() { Ok(true) } else { self.refill() }
    }

    /// The current row.
    #[inline(always)]
    pub fn row(&self) -> Row<'_> {
        self.chunk.row()
    }

    fn current(&self) -> Option<(&ring::Slot, &Item)> {
        let slot = self.walk.ring.get(self.walk.place.batch)?;
        Some((slot, &slot.batch.items[usize::from(self.chunk.origin()?)]))
    }

    /// The TID that the current row is indexed under.
    pub fn tid(&self) -> Option<Tid> {
        self.current().map(|(_, item)| item.tid)
    }

    /// The current row's entry, if the scan keeps entries.
    pub fn entry(&self) -> Option<&[u8]> {
        self.current()
            .filter(|_| self.context.with_entries)
            .map(|(slot, item)| slot.batch.entry(item))
    }

    /// The entry of the last row that the caller kept, even after the scan has ended.
    pub fn last_entry(&self) -> Option<&[u8]> {
        self.entry_in_chunk().or(Some(&self.last_entry[..]).filter(|entry| !entry.is_empty()))
    }

    fn entry_in_chunk(&self) -> Option<&[u8]> {
        let slot = self
            .walk
            .ring
            .get(self.walk.place.batch)
            .filter(|_| self.context.index.keep_entries)?;
        Some(slot.batch.entry(&slot.batch.items[usize::from(self.chunk.last_kept()?)]))
    }

    /// Which range the current row is in.
    #[inline]
    pub fn range(&self) -> Option<usize> {
        self.current().map(|(slot, _)| slot.range)
    }

    /// The index.
    pub fn index(&self) -> &Index {
        &self.context.index.index
    }

    /// Whether rows come from the index alone, where their pages are all-visible.
    pub fn is_index_only(&self) -> bool {
        self.context.is_index_only()
    }

    pub(crate) fn corrupt_leaf(&self, damage: Damage) -> Box<Error> {
        let leaf = self.current().map(|(slot, _)| slot.batch.leaf());
        self.index().tree.file().corrupt(leaf.unwrap_or_default(), damage.0)
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.context.plan
    }

    /// The counters so far.
    pub fn stats(&mut self) -> ScanStats {
        self.count_used();
        ScanStats {
            io: self.pins.stats(),
            rows: self.returned_before_rescan + self.walk.tally.returned + self.chunk.returned(),
            heap_fetches: self.fetcher.heap_fetches,
            index_searches: self.walk.searches,
        }
    }

    /// Rows that were only copied ahead into the chunk do not count as used.
    fn count_used(&mut self) {
        if let Some(origin) = self.chunk.origin() {
            self.ahead
                .count_used(&self.pins, Place { item: usize::from(origin) + 1, ..self.walk.place });
        }
    }

    /// Counts the chunk's rows towards the limits, and empties it.
    fn close_chunk(&mut self) {
        let mut last_entry = std::mem::take(&mut self.last_entry);
        self.entry_in_chunk().inspect(|&entry| entry.clone_into(&mut last_entry));
        self.last_entry = last_entry;
        let returned = self.chunk.returned();
        let (tally, wasted) =
            (&mut self.walk.tally, std::mem::take(&mut self.chunk_items) as u64 - returned);
        tally.returned += returned;
        tally.returned_in_range += returned;
        tally.wasted += wasted;
        tally.wasted_in_range += wasted;
        self.chunk.clear();
    }

    #[inline(never)]
    fn refill(&mut self) -> Result<bool> {
        let filled = self.fill_chunk();
        if !matches!(filled, Ok(true)) {
            self.close_chunk();
            self.ahead.count_used(&self.pins, self.walk.place);
            self.interrupt(if filled.is_ok() { Standing::Ended } else { Standing::Failed });
        }
        filled
    }

    fn fill_chunk(&mut self) -> Result<bool> {
        if self.standing != Standing::Running && !self.start()? {
            return Ok(false);
        }
        while !self.chunk.take() {
            self.close_chunk();
            let owed =
                |limit: Option<u64>, returned| limit.map_or(u64::MAX, |limit| limit - returned);
            let owed_in_all = owed(self.context.plan.limit, self.walk.tally.returned);
            let owed_in_range =
                owed(self.context.index.limit_each, self.walk.tally.returned_in_range);
            if owed_in_all == 0 {
                return Ok(false);
            }
            let items =
                self.walk.ring.get(self.walk.place.batch).map_or(0, |slot| slot.batch.items.len());
            let most = owed_in_all.min(owed_in_range).min((items - self.walk.place.item) as u64);
            if most > 0 {
                self.copy_rows((most as usize).min(self.chunk_size))?;
                self.chunk_size = (self.chunk_size * 2).min(MOST_ROWS);
            } else if !self.next_batch(owed_in_range == 0)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Moves the scan position to the start of the next batch.
    fn next_batch(&mut self, range_is_satisfied: bool) -> Result<bool> {
        self.mark_dead_entries();
        let batch = self.walk.place.batch;
        let Some(slot) = self.walk.ring.get(batch) else { return Ok(false) };
        let (range, onward) = (slot.range, slot.batch.next(self.walk.direction));
        let in_range = slot.items_before_in_range + slot.batch.items.len() as u64;
        let following = self.walk.ring.get(batch + 1).or(self
            .walk
            .loading
            .as_ref()
            .map(|loading| &*loading.slot));
        let has_moved_on = following.map(|slot| slot.range != range);
        match onward {
            _ if range_is_satisfied => {
                if has_moved_on == Some(false) && batch + 1 == self.walk.ring.end() {
                    self.walk.abandon_load();
                }
            }
            None => self.observe(None),
            Some(step) if has_moved_on != Some(false) => {
                // The look-ahead may have expected the range's limit to be met by now.
                if has_moved_on.is_some() {
                    self.ahead.count_used(&self.pins, self.walk.place);
                    self.ahead.stop(&self.pins);
                    self.walk.drop_batches(Some(batch));
                }
                self.walk.begin(step, range, in_range);
            }
            Some(_) => {}
        }
        if !self.enter(self.walk.place.next_batch())? {
            return Ok(false);
        }
        if self.walk.ring.get(self.walk.place.batch).is_some_and(|slot| slot.range != range) {
            let tally = &mut self.walk.tally;
            (tally.returned_in_range, tally.wasted_in_range) = (0, 0);
            tally.ranges_done += 1;
            self.frontier = None;
        }
        self.trim_ring();
        Ok(true)
    }

    /// Moves the scan position to `place`, loading its batch if need be.
    fn enter(&mut self, place: Place) -> Result<bool> {
        let Self { context, walk, ahead, pins, .. } = self;
        let (file, mut _needed) = (context.index.index.tree.file(), None);
        while walk.ring.end() <= place.batch {
            match ahead.try_load(context, pins, walk)? {
                Load::Done => {}
                Load::End => return Ok(false),
                Load::Missing(page) => {
                    ahead.missed_index_page(context, pins, walk, page);
                    _needed = Some(pins.wait_for(file, page, || {
                        ahead.pump(context, pins, walk);
                        ahead.is_index_page_pending(page)
                    })?);
                    pins.count_use(file, page);
                }
            }
        }
        walk.place = place;
        if let Some(slot) = walk.ring.get(place.batch) {
            slot.batch.path.iter().for_each(|&page| pins.count_use(file, page));
        }
        Ok(true)
    }

    /// Makes a chunk from up to `most` items at the scan position.
    fn copy_rows(&mut self, most: usize) -> Result<()> {
        let Self { context, walk, ahead, pins, fetcher, chunk, dead, .. } = self;
        if ahead.is_running() {
            pins.reap();
            ahead.pump(context, pins, walk);
        }
        let (place, mut _needed) = (walk.place, None);
        self.chunk_items = loop {
            let Some(slot @ ring::Slot { batch, .. }) = walk.ring.get(place.batch) else { break 0 };
            let mut done = copy_integers(context, slot, place.item..place.item + most, chunk);
            if done == 0 {
                let from_index = |item: &Item, chunk: &mut Chunk| {
                    let (index, places) =
                        (&context.index.index, context.covered.as_deref().unwrap_or_default());
                    let entry = if places.is_empty() { &[] } else { batch.entry(item) };
                    let decoded = index.codec.decode(places, entry, &mut chunk.cells);
                    decoded.map_err(|damage| index.tree.file().corrupt(batch.leaf(), damage.0))
                };
                done = fetcher.fill(
                    (&context.plan, pins),
                    (&batch.items, place.item, most),
                    from_index,
                    chunk,
                    dead,
                )?;
            }
            if done > 0 {
                break done;
            }
            let page = batch.items[place.item].tid.page;
            ahead.missed_heap_page(context, pins, page);
            _needed = Some(pins.wait_for(context.plan.table.rows.file(), page, || {
                ahead.pump(context, pins, walk);
                ahead.is_heap_page_pending(page)
            })?);
        };
        drop(_needed);
        self.walk.place.item += self.chunk_items;
        if self.context.is_watched {
            self.observe(Some(self.walk.place.item - 1));
            self.report_touches();
        }
        Ok(())
    }

    fn mark_dead_entries(&mut self) {
        if let Some(slot) = self.walk.ring.get(self.walk.place.batch)
            && (!self.dead.is_empty() || slot.batch.is_dead_leaf())
        {
            let dead = self.dead.iter().map(|&item| &slot.batch.items[usize::from(item)]);
            self.context.index.index.tree.mark_dead(&self.pins, &slot.batch, dead);
        }
        self.dead.clear();
    }
}

impl Drop for IndexScan {
    fn drop(&mut self) {
        self.count_used();
        self.mark_dead_entries();
    }
}
