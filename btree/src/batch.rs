//! One leaf's matches, copied out under its latch, and the way from there to the next leaf.

use forescan_bufmgr::slotted::{self, Slot};
use forescan_bufmgr::{At, Damage, Lsn, PageNo, Pin, PinSet, Result, Tid, cpu_prefetch, page};
use smallvec::SmallVec;

use crate::node::{DEAD, Node, TOO_SHORT, Target, compare};
use crate::search::{Goal, Key};
use crate::{BTree, Direction, KeyRange, Step};

/// With more matches than this, copying the whole page is quicker than copying each key.
const FEW: usize = 24;
const CACHE_LINE: usize = 64;

/// One match.
#[derive(Clone, Copy, Debug, Default)]
pub struct Item {
    /// The row.
    pub tid: Tid,
    /// For the batch's owner: whether the row's page was all-visible while the leaf was latched.
    pub all_visible: bool,
    index: u16,
    /// Where the entry is among the batch's bytes.
    entry: Slot,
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
    is_dead_leaf: bool,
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

    /// Whether the leaf had nothing but entries marked dead. [`BTree::mark_dead`] wants to hear of it.
    #[inline]
    pub fn is_dead_leaf(&self) -> bool {
        self.is_dead_leaf
    }

    /// An item's whole entry, if the batch was loaded with entries.
    #[inline]
    pub fn entry(&self, item: &Item) -> &[u8] {
        &self.entries[item.entry.offset()..][..item.entry.size()]
    }

    /// The big-endian number at `offset` in each item's entry, which must be long enough for it.
    #[inline]
    pub fn words_at<'b>(
        &'b self,
        offset: usize,
        items: &'b [Item],
    ) -> impl Iterator<Item = u64> + 'b {
        let bytes = self.entries.get(offset..).unwrap_or_default();
        items.iter().map(move |item| {
            let word = bytes.get(item.entry.offset()..item.entry.offset() + 8);
            let Some(word) = word.and_then(<[u8]>::first_chunk) else {
                std::hint::cold_path();
                return 0;
            };
            u64::from_be_bytes(*word)
        })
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
        self.is_dead_leaf = self.items.is_empty() && (start..end).len() == node.len();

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
        let mut page = node.slotted.page();
        self.entries.clear();
        let copy_page = with_entries && matches.len() > FEW;
        if copy_page {
            self.entries.extend_from_slice(page);
            // The copy is in the CPU's nearest cache, which a large copy may leave the page out of.
            page = self.entries.first_chunk().unwrap_or(page);
        } else if matches.len() > FEW {
            page.chunks(CACHE_LINE).for_each(|line| cpu_prefetch(line.as_ptr().addr()));
        }
        let slots = &node.slotted.raw_slots()[matches.start + 1..matches.end + 1];
        let slots = slots.iter().map(|&slot| Slot::from_bytes(slot));
        // Checking comes first and has no early exit, so that both loops are tight.
        let (has_bad_slot, tags) = slots.clone().fold((0, 0), |(bad, tags), slot| {
            let (size, end) = (slot.size() as i32, (slot.offset() + slot.size()) as i32);
            (
                bad | (size - Tid::SIZE as i32) | (page.len() as i32 - end),
                tags | u32::from(slot.tag()),
            )
        });
        self.items.clear();
        if has_bad_slot < 0 {
            return Err(TOO_SHORT);
        }
        let mut next_index = matches.start as u16;
        self.items.extend(slots.map(move |entry| {
            let last_word = (entry.offset() + entry.size()).wrapping_sub(8).min(page.len() - 8);
            let tid = Tid::from_last_bytes(page::field(page, last_word));
            next_index += 1;
            Item { tid, all_visible: false, index: next_index - 1, entry }
        }));
        if tags != 0 {
            self.items.retain(|item| item.entry.tag() != DEAD);
        }
        if with_entries && !copy_page {
            for item in &mut self.items {
                let entry = node.slotted.item(item.entry)?;
                item.entry = Slot::new(self.entries.len(), entry.len(), 0);
                self.entries.extend_from_slice(entry);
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
    /// A leaf with only dead entries leaves the tree.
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
        self.after_marking(pins, latch);
    }
}
