//! Finds a scan's next leaf, and copies its matches into a batch.
//!
//! A scan goes on by key: forward from the high key of its last leaf, and backward from that leaf's
//! first entry. So whatever has happened to the tree meanwhile, a descent from the root finds the
//! right place. The sibling link that was saved with the last batch is only a shortcut, which is
//! taken if the page that it leads to shows that it still holds (invariants 7 and 8).

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use forescan_bufmgr::slotted::{self, LinePointer};
use forescan_bufmgr::{At, Damage, PageNo, Pin, PinSet, Result, Tid, cpu_prefetch, page};
use forescan_index::{ABOVE_ALL, Batch, Direction, KeyRange, Load, Search, WhileLatched, compare};

use crate::node::{DEAD, Node, TOO_SHORT, Target};
use crate::search::Descent;
use crate::{BTree, ROOT};

/// With more matches than this, copying the whole page is quicker than copying each key.
const FEW: usize = 24;
const CACHE_LINE: usize = 64;

type Checked<T> = std::result::Result<T, Damage>;

/// A leaf that may be the one that a search wants.
#[derive(Clone, Copy)]
struct Shortcut {
    page: PageNo,
    /// The leaf that links to it, unless it is the last batch's own leaf.
    linked_from: Option<PageNo>,
    /// Whether the search goes on just where the last batch ended, so the leaf is worth waiting for.
    is_next: bool,
    /// The tree's count of merges when the link was saved.
    merges: u64,
}

impl Shortcut {
    #[inline]
    fn of(search: &Search<'_>) -> Option<Self> {
        let previous = search.previous?;
        let merges = previous.bookmark.epoch;
        if let (Some(link), Some(rest), Some(from)) =
            (previous.bookmark.link, previous.rest.as_deref(), search.from)
            && previous.bookmark.direction == search.direction
            && !search.direction.comes_before(from, rest)
        {
            return Some(Self {
                page: link,
                linked_from: Some(previous.page),
                is_next: from == rest,
                merges,
            });
        }
        Some(Self { page: previous.page, linked_from: None, is_next: false, merges })
    }

    #[inline]
    fn holds(self, node: Node<'_>, target: Target<'_>, merges: u64) -> Checked<bool> {
        if node.level() > 0 || node.is_deleted() {
            return Ok(false);
        }
        let ends_later = || !node.high_key().is_some_and(|high| target.is_past(high));
        let begins_earlier = || Ok(!node.is_empty() && target.is_past(node.entry(0)?));
        Ok(match (self.linked_from, target) {
            (None, _) => ends_later() && begins_earlier()?,
            // Entries that have moved in from the left are below the target.
            (Some(_), Target::At(_)) => ends_later(),
            // If the left neighbour has split since, its upper half lies in between, or has even
            // been merged into the last batch's leaf.
            (origin, Target::Below(_)) => {
                let is_linked = node.right() == origin && self.merges == merges;
                is_linked && (self.is_next || begins_earlier()?)
            }
        })
    }
}

impl BTree {
    pub(crate) fn load(
        &self,
        pins: &PinSet,
        search: &Search<'_>,
        batch: &mut Batch,
        while_latched: WhileLatched<'_>,
    ) -> Result<Load> {
        let range = search.range.rest_from(search.from, search.direction);
        let target = Target::start_of(range, search.direction);
        let mut fill = |batch: &mut Batch, pin: &Pin<'_>, node: Node<'_>| {
            (batch.page, batch.bookmark.epoch) = (pin.page(), self.merges.load(Relaxed));
            let address_of = |page| pins.address_of(&self.file, page);
            copy_matches(node, range, search, address_of, batch)
                .and_then(|()| while_latched(batch))
                .at(pin)
        };

        if let Some(shortcut) = Shortcut::of(search).filter(|_| !batch.is_from_the_top) {
            if let Some(previous) = search.previous.filter(|_| shortcut.is_next) {
                batch.bookmark.hops = previous.bookmark.hops;
            }
            if let Some(pin) = pins.try_pin(&self.file, shortcut.page) {
                self.count_hop(&mut batch.bookmark.hops, &pin)?;
                let latch = pin.read();
                let node = Node::parse(&latch).at(&pin)?;
                if shortcut.holds(node, target, self.merges.load(Relaxed)).at(&pin)? {
                    return fill(batch, &pin, node).map(|()| Load::Done);
                }
            } else if shortcut.is_next {
                return Ok(Load::Missing(shortcut.page));
            }
        }

        batch.is_from_the_top = true;
        let mut descent = Descent::new(target, 0);
        descent.page = batch.bookmark.awaited.unwrap_or(ROOT);
        let mut path = std::mem::take(&mut batch.path);
        let reached = self.descend(
            pins,
            &mut descent,
            |passed| path.push(passed.page),
            |pin, node| fill(batch, pin, node),
        )?;
        if path.len() / 4 > self.file.pages() as usize {
            return Err(self.file.corrupt(descent.page, "the links between pages form a circle"));
        }
        (batch.path, batch.bookmark.awaited) = (path, Some(descent.page));
        Ok(if reached.is_some() { Load::Done } else { Load::Missing(descent.page) })
    }

    /// Marks the entries of dead rows. A leaf with only dead entries leaves the tree.
    pub(crate) fn mark_dead(&self, pins: &PinSet, batch: &Batch, dead: &mut [Tid]) {
        let matches = batch.bookmark.matches.clone();
        let is_dead_leaf = matches.len() == batch.page_entries && batch.bookmark.live_matches == 0;
        if dead.is_empty() && !is_dead_leaf {
            return;
        }
        let Some(pin) = pins.try_pin(&self.file, batch.page) else { return };
        let Some(mut latch) = pin.try_write() else { return };
        if page::lsn(&latch) != batch.bookmark.lsn {
            return;
        }
        dead.sort_unstable();
        for index in matches {
            if let Ok(node) = Node::parse(&latch)
                && node.tid(index).is_ok_and(|tid| dead.binary_search(&tid).is_ok())
            {
                let slot = node.slot(index).with_tag(DEAD);
                slotted::set_slot(&mut latch, index + 1, slot);
            }
        }
        latch.log();
        self.after_marking(pins, latch);
    }
}

/// Fills a batch with a leaf's entries in `range`, and notes where the search goes on.
fn copy_matches(
    node: Node<'_>,
    range: KeyRange<'_>,
    search: &Search<'_>,
    address_of: impl Fn(PageNo) -> Option<usize>,
    batch: &mut Batch,
) -> Checked<()> {
    let first = (!node.is_empty()).then(|| node.entry(0)).transpose()?;
    let starts_earlier = first.is_none_or(|first| compare(first, range.low).is_ge());
    let start = if starts_earlier { 0 } else { node.lower_bound(range.low)? };
    let ends_later = node.high_key().filter(|high_key| range.ends_after(high_key));
    let end = match range.high {
        Some(high) if ends_later.is_none() => end_of_matches(node, start, high)?,
        _ => node.len(),
    };
    let (link, rest) = match search.direction {
        Direction::Forward => (node.right(), ends_later),
        Direction::Backward => {
            let lowest = first.filter(|first| range.ends_after(first)).or(range.high);
            (node.left(), starts_earlier.then(|| lowest.unwrap_or(ABOVE_ALL)))
        }
    };
    let next_leaf = rest.and(link).and_then(address_of);
    copy_items(node, start..end, search.wants_keys, next_leaf, batch)?;
    if search.direction == Direction::Backward {
        batch.reverse();
    }
    batch.rest = link.and(rest).map(Into::into);
    batch.page_entries = node.len();
    batch.bookmark.live_matches = batch.len();
    let bookmark = &mut batch.bookmark;
    (bookmark.link, bookmark.direction) = (link, search.direction);
    (bookmark.lsn, bookmark.matches) = (page::lsn(node.slotted.page()), start..end);
    Ok(())
}

/// The index after the last entry below `high`. Probes have few matches, so those are tried first.
#[inline]
fn end_of_matches(node: Node<'_>, start: usize, high: &[u8]) -> Checked<usize> {
    for index in start..(start + 2).min(node.len()) {
        if compare(node.entry(index)?, high).is_ge() {
            return Ok(index);
        }
    }
    Ok(node.lower_bound(high)?.max(start))
}

/// `next_leaf` is where in memory the scan's next leaf is, if it has one in the pool.
#[inline]
fn copy_items(
    node: Node<'_>,
    matches: Range<usize>,
    wants_keys: bool,
    next_leaf: Option<usize>,
    batch: &mut Batch,
) -> Checked<()> {
    let page = node.slotted.page();
    let slots = &node.slotted.raw_slots()[matches.start + 1..matches.end + 1];
    let slots = slots.iter().map(|&slot| LinePointer::from_bytes(slot));
    // Checking comes first and has no early exit, so that all the loops are tight.
    let (has_bad_slot, tags) = slots.clone().fold((0, 0), |(bad, tags), slot| {
        let (size, end) = (slot.size() as i32, (slot.offset() + slot.size()) as i32);
        (bad | (size - Tid::SIZE as i32) | (page.len() as i32 - end), tags | u32::from(slot.tag()))
    });
    if has_bad_slot < 0 {
        return Err(TOO_SHORT);
    }

    // While this leaf is worked on, the CPU is asked for the same places in the next.
    let next_leaf = next_leaf.unwrap_or(page.as_ptr().addr());
    for line in (0..slotted::slot_at(slots.len())).step_by(CACHE_LINE) {
        cpu_prefetch(next_leaf + line);
    }
    batch.extend(slots.clone().map(|slot| {
        let last_word = (slot.offset() + slot.size()).wrapping_sub(8).min(page.len() - 8);
        cpu_prefetch(next_leaf + last_word);
        Tid::from_last_bytes(page::field(page, last_word))
    }));

    let key = |slot: LinePointer| slot.offset()..slot.offset() + slot.size() - Tid::SIZE;
    if wants_keys && slots.len() > FEW {
        batch.extend_keys(page, slots.clone().map(key));
    } else if wants_keys {
        for place in slots.clone().map(key) {
            batch.extend_keys(&page[place.clone()], std::iter::once(0..place.len()));
        }
    }
    if tags != 0 {
        batch.keep(slots.map(|slot| slot.tag() != DEAD));
    }
    Ok(())
}
