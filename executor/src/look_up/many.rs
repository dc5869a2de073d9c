//! Looks up many keys at once, as far as their pages are in the pool.
//!
//! One look-up is a chain of misses in the CPU's cache: the leaf, the page of rows, the row. So a group
//! of keys takes each step together, and their misses overlap, just as a read stream overlaps reads.
//!
//! ```text
//!  key 1   descend ─┐          search leaf ─┐
//!  key 2    descend ─┼─ leaves  search leaf ─┼─ TIDs ─▶ one fetch ─▶ chunk
//!  key 3     descend ┘ arrive    search leaf ┘
//! ```
//!
//! Whatever is not that simple, such as a page to read or a dead row, is left to a scan.

use forescan_bufmgr::{Error, Result};
use forescan_heap::{Fetch, Fetched, Row};
use forescan_index::{First, LookUp, head};

use crate::plan::Fixed;
use crate::{IndexSelection, Plan};

/// As many as one fetch can pin pages.
const GROUP: usize = 32;

impl IndexSelection {
    /// Shows `each` the first row of some ranges, by their numbers. Each is the range of one prefix. Gives
    /// the numbers of those that are still to be scanned, in ascending order. The rest have no row.
    pub fn look_up_cached<E: From<Box<Error>>>(
        &self,
        plan: Plan,
        mut each: impl FnMut(usize, Row<'_>) -> Result<(), E>,
    ) -> Result<Vec<usize>, E> {
        if !self.index.capabilities.returns_keys || plan.limit.is_some() {
            return Ok((0..self.ranges.len()).collect());
        }
        let (mut io, mut chunk, mut fetch) =
            (plan.new_io(), plan.new_chunk(), Fetch::for_scan(false));
        let (fixed, mut left) = (Fixed::new(plan, false), Vec::new());
        let (mut keys, mut numbers, mut tids) = (Vec::new(), Vec::new(), Vec::new());
        for group in self.in_rough_order().chunks(GROUP) {
            let prefixes = group.iter().map(|&(_, number)| self.ranges.get(number).low);
            keys.extend(prefixes.map(|prefix| LookUp { prefix, ..LookUp::default() }));
            self.index.method.find_first(&fixed.pins, &mut keys)?;
            for (&(_, number), key) in group.iter().zip(keys.drain(..)) {
                match key.first {
                    First::Entry(tid) => {
                        numbers.push(number);
                        tids.push(tid);
                    }
                    First::None => self.observe(number),
                    First::Unknown => left.push(number),
                }
            }

            let mut next = 0;
            while next < tids.len() {
                let fetched = fixed.with_fetch_plan(None, |plan| {
                    fetch.rows(plan, &mut io, &tids, next..tids.len(), &mut chunk)
                })?;
                let end = next + if let Fetched::Items(count) = fetched { count } else { 1 };
                let mut rows = chunk.origins.iter().enumerate().peekable();
                for (item, &number) in (next..end).zip(&numbers[next..]) {
                    let Some((row, _)) = rows.next_if(|&(_, &origin)| usize::from(origin) == item)
                    else {
                        left.push(number);
                        continue;
                    };
                    self.observe(number);
                    each(number, chunk.row(row))?;
                }
                chunk.clear();
                next = end;
            }
            numbers.clear();
            tids.clear();
        }
        left.sort_unstable();
        Ok(left)
    }

    /// The ranges that are not empty, each as its head and its number. In that order, keys
    /// that follow each other mostly pass through the same inner pages.
    fn in_rough_order(&self) -> Vec<(u64, usize)> {
        let ranges = self.ranges.iter().zip(0..).filter(|(range, _)| !range.is_empty());
        let mut order = Vec::from_iter(ranges.map(|(range, number)| (head(range.low), number)));
        order.sort_unstable_by_key(|&(head, _)| head);
        order
    }

    #[inline]
    fn observe(&self, number: usize) {
        self.observer.iter().for_each(|observer| observer.read(self.ranges.get(number)));
    }
}
