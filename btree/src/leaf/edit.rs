//! Adds entries to a leaf, and removes them, with as few edits as can be. The caller logs those.
//!
//! Whatever can fail comes before the first edit of each change.

use std::ops::Range;

use forescan_bufmgr::slotted::{self, CAPACITY};
use forescan_bufmgr::{Page, PageMut, Tid, WriteLatch};
use forescan_index::{NewEntry, compare, split_entry};
use smallvec::SmallVec;

use super::bytes::{self, WORD};
use super::packed::{self, Packed};
use super::search::Probe;
use super::{Leaf, repack};
use crate::node::{Checked, Node, TOO_SHORT};

/// Packing logs the whole page. If it would leave less room than this does, it would soon be needed
/// again, so the leaf is split instead.
const MOST_REPACKED: usize = CAPACITY * 15 / 16;

/// A leaf that can be changed: a latched one, or in tests a private one.
pub(crate) trait LeafMut: PageMut {
    fn replace(&mut self, content: &Page);
}

impl LeafMut for WriteLatch<'_> {
    fn replace(&mut self, content: &Page) {
        WriteLatch::replace(self, content);
    }
}

/// What came of trying to add an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Insertion {
    Done {
        /// As [`AccessMethod::insert`](forescan_index::AccessMethod::insert) returns.
        has_twin: bool,
    },
    /// The leaf must be split first.
    Full { entries: usize },
}

/// Adds an entry, and finds whether another may share its first `prefix` bytes.
pub(crate) fn insert(page: &mut impl LeafMut, entry: &[u8], prefix: usize) -> Checked<Insertion> {
    let (key, tid) = split_entry(entry).ok_or(TOO_SHORT)?;
    let leaf = Leaf::parse(Node::parse(page.page())?)?;
    let Some(packed) = &leaf.packed else {
        // Once the dead entries are gone, the others have the numbers that they will have when packed.
        if (0..leaf.len()).any(|index| leaf.is_dead(index)) {
            remove(page, 0..0, |_| false)?;
            return insert(page, entry, prefix);
        }
        let index = leaf.lower_bound(entry)?;
        return insert_by_packing(page, index, key, tid, true);
    };
    let Place { index, has_twin, record } = find_place(leaf.node, packed, entry, prefix)?;
    match record {
        Some(record) => record.insert(page),
        None => return insert_by_packing(page, index, key, tid, has_twin),
    }
    Ok(Insertion::Done { has_twin })
}

/// Like [`insert`], on any page of the tree, but only if that is the last leaf, and the entry plainly
/// belongs and fits there. A leaf does not know where its keys begin, so it must hold a lower one.
#[inline]
pub(crate) fn insert_if_last(
    page: &mut impl PageMut,
    entry: &[u8],
    prefix: usize,
) -> Checked<Option<bool>> {
    let node = Node::parse(page.page())?;
    if node.level() > 0 || node.is_deleted() || node.right().is_some() {
        return Ok(None);
    }
    let Some(packed) = Packed::parse(node)? else { return Ok(None) };
    let Place { index, has_twin, record } = find_place(node, &packed, entry, prefix)?;
    let Some(record) = record.filter(|_| index > 0) else { return Ok(None) };
    record.insert(page);
    Ok(Some(has_twin))
}

/// As [`AccessMethod::insert_neighbours`](forescan_index::AccessMethod::insert_neighbours), on the leaf
/// of the first entry.
pub(crate) fn insert_neighbours(
    page: &mut impl PageMut,
    entries: &[NewEntry<'_>],
) -> Checked<usize> {
    for (added, &NewEntry { entry, prefix }) in entries.iter().enumerate() {
        let node = Node::parse(page.page())?;
        let belongs_here = compare(entries[0].entry, entry).is_le()
            && node.high_key().is_none_or(|high| compare(entry, high).is_lt());
        let Some(packed) = Packed::parse(node)?.filter(|_| belongs_here) else { return Ok(added) };
        match find_place(node, &packed, entry, prefix)? {
            Place { record: Some(record), has_twin, .. } if prefix == 0 || !has_twin => {
                record.insert(page)
            }
            _ => return Ok(added),
        }
    }
    Ok(entries.len())
}

/// Where an entry goes in a packed leaf.
struct Place<'e> {
    index: usize,
    has_twin: bool,
    /// `None` if the leaf must be packed again to take it.
    record: Option<Record<'e>>,
}

#[inline(always)]
fn find_place<'e>(
    node: Node<'_>,
    leaf: &Packed<'_>,
    entry: &'e [u8],
    prefix: usize,
) -> Checked<Place<'e>> {
    let (key, tid) = split_entry(entry).ok_or(TOO_SHORT)?;
    let (mut probe, count) = (Probe::new(leaf, entry), leaf.len());
    // Keys often arrive in order.
    let is_last = count == 0 || probe.compare(count - 1)?.is_lt();
    let index = if is_last { count } else { probe.lower_bound(0..count - 1)? };
    let record = if probe.suits_template() { record_for(leaf, index, key, tid)? } else { None };
    let has_twin = prefix == 0 || {
        probe.shorten_to(&entry[..prefix]);
        let before = match index {
            0 => node.left().is_some(),
            _ => probe.compare(index - 1)?.is_eq(),
        };
        let after = match is_last {
            true => node.high_key().is_some_and(|high| high.starts_with(&entry[..prefix])),
            false => probe.compare(index)?.is_eq(),
        };
        before || after
    };
    Ok(Place { index, has_twin, record })
}

type Bytes = SmallVec<[u8; 64]>;

#[inline(always)]
fn zeros(length: usize) -> Bytes {
    if length <= 64 { Bytes::from_buf_and_len([0; _], length) } else { vec![0; length].into() }
}

/// A record that is to be inserted.
struct Record<'e> {
    bytes: Bytes,
    /// The records that come after it, and the number of all.
    later: Range<usize>,
    count: usize,
    /// Its tail and where that goes, unless it has none of its own.
    new_tail: Option<(&'e [u8], usize)>,
}

impl Record<'_> {
    #[inline(always)]
    fn insert(self, page: &mut impl PageMut) {
        let Self { bytes, later, count, new_tail } = self;
        if !later.is_empty() {
            page.shift(later.clone(), later.start + bytes.len());
        }
        page.put(later.start, &bytes);
        if let Some((tail, at)) = new_tail {
            page.put(at + 1, tail);
            page.put(at, &[packed::tail_reference(at, tail.len()).0]);
        }
        packed::set_bounds(page, count + 1, new_tail.map(|(_, at)| at));
    }
}

/// The record for place `index` of a key that has the template's constant bytes, if the layout allows
/// it and there is room.
#[inline(always)]
fn record_for<'e>(
    leaf: &Packed<'_>,
    index: usize,
    key: &'e [u8],
    tid: Tid,
) -> Checked<Option<Record<'e>>> {
    let layout = &leaf.layout;
    let tail = key.get(layout.template.len()..).filter(|tail| layout.has_tails || tail.is_empty());
    let (Some(tail), true, Some(room)) =
        (tail, layout.tids.covers(tid), leaf.free_space().checked_sub(layout.width))
    else {
        return Ok(None);
    };
    let (count, later) = (leaf.len(), leaf.record_at(index)..leaf.record_at(leaf.len()));
    let mut record = Record { bytes: zeros(layout.width), later, count, new_tail: None };
    let (key_part, tid_part) = record.bytes.split_at_mut(layout.width - layout.tids.size());
    layout.gather(key, key_part);
    bytes::copy(tid_part, &layout.tids.number(tid).to_be_bytes()[WORD - layout.tids.size()..]);
    if !layout.has_tails {
        return Ok(Some(record));
    }

    let neighbours = [index.checked_sub(1), Some(index).filter(|&after| after < leaf.len())];
    let mut pointer = None;
    for neighbour in neighbours.into_iter().flatten() {
        if leaf.tail(neighbour)? == tail {
            pointer = Some(leaf.pointer(neighbour) as u16);
        }
    }
    // Packing shares a tail only among neighbours, and a page must not hold more than packing can.
    let parts_twins =
        matches!(neighbours, [Some(a), Some(b)] if leaf.pointer(a) == leaf.pointer(b));
    let pointer = match pointer {
        Some(pointer) => pointer,
        None if room <= tail.len() || parts_twins => return Ok(None),
        None => {
            let at = leaf.tails_at - 1 - tail.len();
            record.new_tail = Some((tail, at));
            packed::tail_reference(at, tail.len()).1
        }
    };
    key_part.copy_from_slice(&pointer.to_le_bytes());
    Ok(Some(record))
}

#[cold]
fn insert_by_packing(
    page: &mut impl LeafMut,
    index: usize,
    key: &[u8],
    tid: Tid,
    has_twin: bool,
) -> Checked<Insertion> {
    let node = Node::parse(page.page())?;
    let mut items = Leaf::parse(node)?.items()?;
    items.insert(index, key, tid);
    let Some(packed) = repack(node, &items, MOST_REPACKED) else {
        return Ok(Insertion::Full { entries: items.len() - 1 });
    };
    page.replace(&packed);
    Ok(Insertion::Done { has_twin })
}

/// Removes those of some entries whose TIDs are dead, and all that have been killed before.
pub(crate) fn remove(
    page: &mut impl PageMut,
    among: Range<usize>,
    is_dead: impl Fn(Tid) -> bool,
) -> Checked<()> {
    let leaf = Leaf::parse(Node::parse(page.page())?)?;
    let Some(packed) = &leaf.packed else {
        let tid = |index| Some(split_entry(leaf.node.entry(index).ok()?)?.1);
        let is_found = |index| among.contains(&index) && tid(index).is_some_and(&is_dead);
        let mut slots = leaf.node.slots_keeping(|index| !leaf.is_dead(index) && !is_found(index));
        return if slots.len() <= leaf.len() { slotted::compact(page, &mut slots) } else { Ok(()) };
    };
    let (count, records_at, width) = (packed.len(), packed.record_at(0), packed.layout.width);
    let among = among.start..among.end.min(count);
    let dead: SmallVec<[usize; 32]> = among.filter(|&index| is_dead(packed.tid(index))).collect();
    if dead.is_empty() {
        return Ok(());
    }
    let at = |index| records_at + index * width;
    for (gone, &index) in dead.iter().enumerate() {
        let kept = at(index + 1)..at(dead.get(gone + 1).copied().unwrap_or(count));
        if !kept.is_empty() {
            page.shift(kept, at(index - gone));
        }
    }
    page.zero(at(count - dead.len())..at(count));
    packed::set_bounds(page, count - dead.len(), None);
    Ok(())
}
