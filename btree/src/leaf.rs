//! A leaf: the tree's entries, each stored as the few bytes in which it differs from the others.
//!
//! The entries on one page are much alike. Take these, of an index on an `i64` and an `i32`:
//!
//! ```text
//! key                                    TID              record
//! 80 00 00 00 00 01 07 FE 80 00 00 03    (912, 40)        07 FE 03   82 28
//! 80 00 00 00 00 01 07 FF 80 00 00 01    (912, 41)        07 FF 01   82 29
//! 80 00 00 00 00 01 08 00 80 00 00 02    (913,  0)        08 00 02   83 00
//!
//! 80 00 00 00 00 01 .. .. 80 00 00 ..    the template
//! ```
//!
//! The page stores the *template* once. Each entry is a *record* of the key's bytes that vary, and of
//! its TID as a distance from the page's lowest. Records have one width, so they need no slots, and
//! they are in the order of their entries, so a search compares them without decoding any.
//!
//! If the keys differ in length, the template is only their shared prefix, and each record points to
//! the rest of its key, its *tail*. Equal keys share a tail, so their records are a list of TIDs. The
//! same is done for keys of one length, if it takes less room.
//!
//! Which bytes vary, and how wide a TID is, make up the page's [`Layout`](layout::Layout). An entry that
//! suits the layout is inserted in place. For one that does not, a [`Census`] of all entries finds a
//! new layout, and the page is *packed* again. Each time the layout only widens, so that is rare.
//!
//! Version 1 of the format has *slotted* leaves, with a whole entry in each slot. They are read as
//! they are, and packed when an entry is first added.

mod bytes;
mod census;
mod edit;
mod layout;
mod packed;
mod search;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub(crate) use census::{Census, longest_high_key, repack};
pub(crate) use edit::{Insertion, insert, insert_if_last, insert_neighbours, remove};
use forescan_bufmgr::Damage;
use forescan_index::{Direction, First, Items, KeyBuf, compare, split_entry};
use packed::Packed;
pub(crate) use packed::{has_split_since, note_split_after};

use crate::node::{Checked, Node, TOO_SHORT, Target, partition};

/// The tag of a slotted leaf's entry that a scan has killed.
const DEAD: u8 = 1;

/// A view of a leaf. Its entries are numbered from 0.
#[derive(Clone, Copy)]
pub struct Leaf<'a> {
    node: Node<'a>,
    /// `None` for a slotted leaf.
    packed: Option<Packed<'a>>,
}

/// How entries are to be copied out of a leaf.
#[derive(Clone, Copy)]
pub(crate) struct Copying {
    pub(crate) direction: Direction,
    pub(crate) wants_keys: bool,
    /// Copying may stop at either of these limits, which allow at least one item.
    pub(crate) most_items: usize,
    pub(crate) most_key_bytes: usize,
}

impl Copying {
    const ALL: Self = Self {
        direction: Direction::Forward,
        wants_keys: true,
        most_items: usize::MAX,
        most_key_bytes: usize::MAX,
    };
}

impl<'a> Leaf<'a> {
    /// Checks the leaf's header. Entries are checked when they are read.
    #[inline(always)]
    pub fn parse(node: Node<'a>) -> Checked<Self> {
        if node.level() > 0 {
            return Err(Damage("the page is on the wrong level"));
        }
        Ok(Self { node, packed: Packed::parse(node)? })
    }

    /// The number of entries.
    #[inline]
    pub fn len(&self) -> usize {
        self.packed.as_ref().map_or(self.node.len(), Packed::len)
    }

    /// Whether there are no entries.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The room left.
    pub(crate) fn free_space(&self) -> usize {
        self.packed.as_ref().map_or(self.node.free_space(), Packed::free_space)
    }

    /// The room that the entries take, without what they share.
    pub(crate) fn space_of_entries(&self) -> Checked<usize> {
        self.packed.as_ref().map_or(Ok(self.node.used_space()), Packed::space_of_entries)
    }

    /// Whether an entry has been killed and is still here, as only on a slotted leaf.
    pub(crate) fn is_dead(&self, index: usize) -> bool {
        self.node.slot(index).tag() == DEAD
    }

    /// A whole entry.
    pub(crate) fn entry(&self, index: usize) -> Checked<KeyBuf> {
        match &self.packed {
            Some(packed) => packed.entry(index),
            None => self.node.entry(index).map(KeyBuf::from_slice),
        }
    }

    /// Where an entry is stored, and how much room it adds.
    pub(crate) fn place(&self, index: usize) -> Checked<(usize, usize)> {
        match &self.packed {
            Some(packed) => Ok((packed.record_at(index), packed.space_of(index)?)),
            None => Ok((self.node.slot(index).offset(), self.node.slot(index).size())),
        }
    }

    /// Lines that describe the layout to people.
    pub(crate) fn describe_layout(&self) -> Vec<String> {
        self.packed.as_ref().map(|packed| packed.layout.describe()).unwrap_or_default()
    }

    /// The index of the first entry that is at least `key`.
    pub fn lower_bound(&self, key: &[u8]) -> Checked<usize> {
        Ok(self.between(key, None)?.start)
    }

    /// The entries from `low` on that are below `high`.
    #[inline]
    pub(crate) fn between(&self, low: &[u8], high: Option<&[u8]>) -> Checked<Range<usize>> {
        if let Some(packed) = &self.packed {
            return packed.between(low, high);
        }
        let find = |from, key| {
            partition(from..self.len(), |index| Ok(compare(self.node.entry(index)?, key).is_lt()))
        };
        let start = find(0, low)?;
        Ok(start..high.map_or(Ok(self.len()), |high| find(start, high))?)
    }

    /// The first entry in the tree that begins with `prefix`, given that its place is on this leaf.
    #[inline]
    pub(crate) fn first(&self, prefix: &[u8]) -> Checked<First> {
        let Some(packed) = &self.packed else { return Ok(First::Unknown) };
        let probe = search::Probe::new(packed, prefix);
        let index = probe.lower_bound(0..packed.len())?;
        Ok(if index == packed.len() {
            let goes_on = self.node.high_key().is_some_and(|high| high.starts_with(prefix));
            if goes_on { First::Unknown } else { First::None }
        } else if probe.compare(index)?.is_eq() {
            First::Entry(packed.tid(index))
        } else {
            First::None
        })
    }

    /// Whether the first entry shows that `target` is not to the left of this leaf.
    #[inline]
    pub(crate) fn begins_before(&self, target: Target<'_>) -> Checked<bool> {
        Ok(!self.is_empty() && target.is_past(&self.entry(0)?))
    }

    /// Copies the live ones of some entries into an empty list, and says which it has come to.
    #[inline]
    pub(crate) fn copy(
        &self,
        indexes: Range<usize>,
        copying: Copying,
        items: &mut Items,
    ) -> Checked<Range<usize>> {
        if let Some(packed) = &self.packed {
            return packed.copy(indexes, copying, items);
        }
        let mut copy = |index: usize| {
            if !self.is_dead(index) {
                let (key, tid) = split_entry(self.node.entry(index)?).ok_or(TOO_SHORT)?;
                if copying.wants_keys {
                    items.push_key([key]);
                }
                items.extend([tid]);
            }
            Ok(())
        };
        match copying.direction {
            Direction::Forward => indexes.clone().try_for_each(&mut copy)?,
            Direction::Backward => indexes.clone().rev().try_for_each(&mut copy)?,
        }
        Ok(indexes)
    }

    /// All live entries.
    pub(crate) fn items(&self) -> Checked<Items> {
        self.node.check_entries()?;
        let mut items = Items::default();
        self.copy(0..self.len(), Copying::ALL, &mut items)?;
        Ok(items)
    }
}
