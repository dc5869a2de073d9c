//! One leaf's matches, copied out under its latch, and the way from there to the next leaf.

use forescan_bufmgr::slotted::{self, Slot};
use forescan_bufmgr::{At, Damage, Lsn, PageNo, Pin, PinSet, Result, Tid, page};
use smallvec::SmallVec;

use crate::node::{DEAD, Node, TOO_SHORT, Target, compare};
use crate::search::{Goal, Key};
use crate::{BTree, Direction, KeyRange, Step};

/// With more matches than this, copying the whole page is quicker than copying each key.
const FEW: usize = 24;

/// One match.
#[derive(Clone, Copy, Debug, Default)]
pub struct Item {
    /// The row.
    pub tid: Tid,
    /// For the batch's owner: whether the row's page was all-visible while the leaf was latched.
    pub all_visible: bool,
    index: u16,
    entry_at: u16,
    entry_size: u16,
}

/// The matches on one leaf. It is meant to be reused.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// The matches, in ascending order when loaded. The owner may drop and reorder them.
    pub items: Vec<Item>,
    /// The pages passed on the way down, and the leaf last.
    pub path: SmallVec<[PageNo; 4]>,
    entries: Vec<u8>,
    leaf: PageNo,
    lsn: Lsn,
    /// Links, if the range goes on that way.
    left: Option<PageNo>,
    right: Option<PageNo>,
    /// No entry of the leaf was below this.
    lowest: Key,
    /// Whether `lowest` is an entry, and so surely in the leaf's part of the key space.
    had_entries: bool,
    leaf_entries: usize,
    high_key: Key,
    hops: u32,
}

impl Batch {
    /// The leaf.
    #[inline]
    pub fn leaf(&self) -> PageNo {
        self.leaf
    }

    /// How many entries the leaf had, matching or not.
    pub fn leaf_entries(&self) -> usize {
        self.leaf_entries
    }

    /// An item's whole entry, if the batch was loaded with entries.
    #[inline]
    pub fn entry(&self, item: &Item) -> &[u8] {
        &self.entries[usize::from(item.entry_at)..][..usize::from(item.entry_size)]
    }

    /// Keeps the items whose entries pass a test. The batch must have been loaded with entries.
    pub fn try_retain<E>(
        &mut self,
        keep: impl Fn(&[u8]) -> std::result::Result<bool, E>,
    ) -> std::result::Result<(), E> {
        let (mut items, mut outcome) = (std::mem::take(&mut self.items), Ok(()));
        items.retain(|item| {
            keep(self.entry(item)).map_err(|error| outcome = Err(error)).unwrap_or(false)
        });
        self.items = items;
        outcome
    }

    /// Where the leaf's part of the key space ended.
    pub fn high_key(&self) -> Option<&[u8]> {
        Some(&self.high_key[..]).filter(|key| !key.is_empty())
    }

    /// The step to the range's next leaf. It follows the link that was saved with the batch: a
    /// later split moves only entries that the batch has already (invariant 7).
    #[inline]
    pub fn next(&self, direction: Direction) -> Option<Step> {
        let (page, goal) = match direction {
            Direction::Forward => (self.right?, Goal::Linked),
            Direction::Backward => {
                (self.left?, Goal::LeftOf { origin: self.leaf, below: self.lowest.clone() })
            }
        };
        Some(Step { page, goal, hops: self.hops })
    }

    /// Starts counting pages afresh, for a scan that turns round here.
    pub fn turn_round(&mut self) {
        self.items.reverse();
        self.hops = 0;
    }

    /// The step to the start of another range: from this leaf if it starts here, else from the root.
    #[inline]
    pub fn start_of(&self, range: KeyRange<'_>, direction: Direction) -> Step {
        let (target, step) = (range.start(direction), Step::start(direction));
        let is_here = self.had_entries
            && target.is_past(&self.lowest)
            && !self.high_key().is_some_and(|high| target.is_past(high));
        if is_here { Step { page: self.leaf, ..step } } else { step }
    }

    fn fill(
        &mut self,
        node: Node<'_>,
        step: &Step,
        range: KeyRange<'_>,
        with_entries: bool,
    ) -> std::result::Result<(), Damage> {
        let first = (!node.is_empty()).then(|| node.entry(0)).transpose()?;
        // Going left, the walk may have come back to a leaf that has been seen.
        let seen = match &step.goal {
            Goal::LeftOf { below, .. } => Some(&below[..]),
            _ => None,
        };
        let high = [range.high, seen].into_iter().flatten().min_by(|a, b| compare(a, b));
        let start = match first.is_none_or(|first| compare(first, range.low).is_ge()) {
            true => 0,
            false => node.lower_bound(range.low)?,
        };
        let end = match high {
            Some(high) if node.high_key().is_none_or(|key| compare(key, high).is_gt()) => {
                end_of_matches(node, start, high)?
            }
            _ => node.len(),
        };
        self.copy_items(node, start..end, with_entries)?;

        let sought = match step.target(range) {
            Target::At(key) | Target::Below(Some(key)) => key,
            Target::Below(None) => crate::ABOVE_ALL,
        };
        let lowest = first.filter(|&first| seen.is_none_or(|seen| first < seen));
        (self.had_entries, self.leaf_entries) = (lowest.is_some(), node.len());
        self.lowest.clear();
        self.lowest.extend_from_slice(lowest.unwrap_or(sought));
        self.high_key.clear();
        self.high_key.extend_from_slice(node.high_key().unwrap_or_default());
        self.left = node.left().filter(|_| start == 0);
        self.right =
            node.right().filter(|_| node.high_key().is_some_and(|key| range.ends_after(key)));
        (self.leaf, self.hops, self.lsn) = (step.page, step.hops, page::lsn(node.slotted.page()));
        Ok(())
    }

    #[inline]
    fn copy_items(
        &mut self,
        node: Node<'_>,
        matches: std::ops::Range<usize>,
        with_entries: bool,
    ) -> std::result::Result<(), Damage> {
        let page = node.slotted.page();
        let slots = &node.slotted.raw_slots()[matches.start + 1..matches.end + 1];
        let (mut sound, mut tags) = (true, 0);
        self.items.clear();
        // Free of early exits, so that it compiles to a tight loop.
        self.items.extend(slots.iter().zip(matches.start as u16..u16::MAX).map(
            |(&slot, index)| {
                let slot = Slot::from_bytes(slot);
                let tid_at = (slot.offset() + slot.size()).wrapping_sub(Tid::SIZE);
                sound &= slot.size() >= Tid::SIZE && tid_at <= page.len() - Tid::SIZE;
                tags |= slot.tag();
                let tid = Tid::from_bytes(&page::field(page, tid_at.min(page.len() - Tid::SIZE)));
                let (entry_at, entry_size) = (slot.offset() as u16, slot.size() as u16);
                Item { tid, all_visible: false, index, entry_at, entry_size }
            },
        ));
        if !sound {
            self.items.clear();
            return Err(TOO_SHORT);
        }
        if tags != 0 {
            self.items.retain(|item| !node.is_dead(item.index.into()));
        }
        self.entries.clear();
        if with_entries && self.items.len() > FEW {
            self.entries.extend_from_slice(page);
        } else if with_entries {
            for item in &mut self.items {
                let at = u16::try_from(self.entries.len()).map_err(|_| Damage("items overlap"))?;
                self.entries.extend_from_slice(node.entry(item.index.into())?);
                item.entry_at = at;
            }
        }
        Ok(())
    }
}

/// The index after the last entry below `high`. Probes have few matches, so those are tried first.
#[inline]
fn end_of_matches(node: Node<'_>, start: usize, high: &[u8]) -> std::result::Result<usize, Damage> {
    for index in start..(start + 2).min(node.len()) {
        if compare(node.entry(index)?, high).is_ge() {
            return Ok(index);
        }
    }
    Ok(node.lower_bound(high)?.max(start))
}

impl BTree {
    /// Fills `batch` from the leaf that `step` leads to, and calls `while_latched` before letting go
    /// of it. Gives false if `step` stopped at a page that is not in the pool; it can be tried again.
    #[inline]
    pub fn try_load(
        &self,
        pins: &PinSet,
        step: &mut Step,
        (range, with_entries): (KeyRange<'_>, bool),
        batch: &mut Batch,
        while_latched: impl FnOnce(&mut [Item]),
    ) -> Result<bool> {
        let mut path = std::mem::take(&mut batch.path);
        let fill = |pin: &Pin<'_>, node: Node<'_>, step: &Step| {
            batch.fill(node, step, range, with_entries).at(pin)?;
            while_latched(&mut batch.items);
            Ok(())
        };
        let loaded = self.try_reach(pins, step, (range, 0), |page| path.push(page), fill)?;
        path.extend(loaded.map(|()| step.page));
        batch.path = path;
        Ok(loaded.is_some())
    }

    /// Like [`try_load`](Self::try_load), but reads the pages that it needs.
    #[inline]
    pub fn load(
        &self,
        pins: &PinSet,
        mut step: Step,
        range: KeyRange<'_>,
        batch: &mut Batch,
    ) -> Result<()> {
        batch.path.clear();
        self.insist(pins, &mut step, |step| {
            Ok(self.try_load(pins, step, (range, false), batch, |_| ())?.then_some(()))
        })
    }

    /// Marks items whose rows are dead to all, so that later scans skip them; but not if that means
    /// waiting, or if the leaf has changed: the same entry may then be a new row's (invariant 6).
    pub fn mark_dead<'b>(
        &self,
        pins: &PinSet,
        batch: &'b Batch,
        dead: impl Iterator<Item = &'b Item>,
    ) {
        let Some(pin) = pins.try_pin(&self.file, batch.leaf) else { return };
        let Some(mut latch) = pin.try_write() else { return };
        if page::lsn(&latch) != batch.lsn {
            return;
        }
        for item in dead {
            let index = usize::from(item.index);
            if let Some(node) = Node::parse(&latch).ok().filter(|node| index < node.len()) {
                let slot = node.slot(index).with_tag(DEAD);
                slotted::set_slot(&mut latch, index + 1, slot);
            }
        }
        latch.log();
    }
}
