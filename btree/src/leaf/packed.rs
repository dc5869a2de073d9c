//! A packed leaf's page, and how entries are read from it.
//!
//! It is a node with no slot but the high key's. The rest is in the gap that this leaves:
//!
//! ```text
//! 28 the TIDs' base page u32
//! 36 entries u16           38 the offset of the lowest tail u16; 0 on a page without tails
//! 40 last split u64        48 runs u16      50 the template's length u16
//! 52 a TID's size u8       53 its slot's bits u8
//! 54 runs │ template │ records ──▶      zeros      ◀── tails │ high key
//! ```
//!
//! A tail is the low byte of its length, and then its bytes. A pointer to it is a u16: 13 bits of
//! offset, and then the length's high 3. A tail that has lost its records stays until the page is
//! packed again.

use std::ops::Range;

use forescan_bufmgr::page::{FLAGS_AT, field};
use forescan_bufmgr::{Damage, Lsn, PAGE_SIZE, Page, PageMut, PageNo, Tid, slotted};
use forescan_index::{Direction, Items, KeyBuf, MAX_KEY};

use super::Copying;
use super::bytes::word_before;
use super::layout::{Layout, MALFORMED, StoredRun, TidCode};
use crate::node::{Checked, NEXT_FREE_AT, Node, PACKED};

/// Only a deleted page has a next free page.
const BASE_AT: usize = NEXT_FREE_AT;
const COUNT_AT: usize = slotted::slot_at(1);
const TAILS_AT: usize = COUNT_AT + 2;
const SPLIT_AT: usize = COUNT_AT + 4;
const RUN_COUNT_AT: usize = COUNT_AT + 12;
const TEMPLATE_LENGTH_AT: usize = COUNT_AT + 14;
const TID_CODE_AT: usize = COUNT_AT + 16;
const RUNS_AT: usize = COUNT_AT + 18;
/// What every packed leaf takes of a slotted page's capacity.
pub(super) const OVERHEAD: usize = RUNS_AT - slotted::slot_at(0);
const OFFSET_BITS: usize = 13;

/// A view of a packed leaf, whose records are known to lie within the page.
#[derive(Clone, Copy)]
pub(super) struct Packed<'a> {
    pub(super) page: &'a Page,
    pub(super) layout: Layout<'a>,
    count: usize,
    records_at: usize,
    /// Where the free space ends.
    pub(super) tails_at: usize,
}

#[inline]
fn number_at(page: &Page, at: usize) -> usize {
    u16::from_le_bytes(field(page, at)).into()
}

#[inline]
fn is_packed(node: Node<'_>) -> bool {
    node.slotted.page()[FLAGS_AT] & PACKED != 0
}

impl<'a> Packed<'a> {
    /// Gives `None` for a slotted leaf.
    #[inline(always)]
    pub(super) fn parse(node: Node<'a>) -> Checked<Option<Self>> {
        if !is_packed(node) {
            return Ok(None);
        }
        let page = node.slotted.page();
        let template_at = RUNS_AT + number_at(page, RUN_COUNT_AT) * size_of::<StoredRun>();
        let records_at = template_at + number_at(page, TEMPLATE_LENGTH_AT);
        let (gap_end, lowest_tail) = (COUNT_AT + node.free_space(), number_at(page, TAILS_AT));
        let tails_at = if lowest_tail == 0 { gap_end } else { lowest_tail };
        if !node.is_empty() || records_at > tails_at || tails_at > gap_end {
            return Err(MALFORMED);
        }
        let (base, [size, slot_bits]) = (field(page, BASE_AT), field(page, TID_CODE_AT));
        let tids = TidCode { base: PageNo(u32::from_le_bytes(base)), size, slot_bits }.checked()?;
        let runs = page[RUNS_AT..template_at].as_chunks().0;
        let layout = Layout::new(&page[template_at..records_at], runs, lowest_tail > 0, tids)?;
        let packed = Self { page, layout, count: number_at(page, COUNT_AT), records_at, tails_at };
        if packed.record_at(packed.count) > tails_at {
            return Err(Damage("a leaf's records run into its tails"));
        }
        Ok(Some(packed))
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.count
    }

    #[inline]
    pub(super) fn record_at(&self, index: usize) -> usize {
        self.records_at + index * self.layout.width
    }

    #[inline]
    pub(super) fn free_space(&self) -> usize {
        self.tails_at - self.record_at(self.count)
    }

    /// The room that an entry's record takes, and its tail unless the entry before has it too.
    pub(super) fn space_of(&self, index: usize) -> Checked<usize> {
        let has_own_tail =
            self.layout.has_tails && (index == 0 || self.pointer(index) != self.pointer(index - 1));
        Ok(self.layout.width + if has_own_tail { 1 + self.tail(index)?.len() } else { 0 })
    }

    pub(super) fn space_of_entries(&self) -> Checked<usize> {
        match self.layout.has_tails {
            true => (0..self.count).map(|index| self.space_of(index)).sum(),
            false => Ok(self.count * self.layout.width),
        }
    }

    /// An entry's pointer to its tail. The page must have tails.
    #[inline]
    pub(super) fn pointer(&self, index: usize) -> usize {
        number_at(self.page, self.record_at(index))
    }

    /// Where that points to.
    #[inline]
    pub(super) fn tail_at(&self, index: usize) -> usize {
        self.pointer(index) % (1 << OFFSET_BITS)
    }

    /// What follows the template in an entry's key.
    #[inline(always)]
    pub(super) fn tail(&self, index: usize) -> Checked<&'a [u8]> {
        if !self.layout.has_tails {
            return Ok(&[]);
        }
        let (pointer, at) = (self.pointer(index), self.tail_at(index));
        let length = pointer >> OFFSET_BITS << 8 | usize::from(self.page[at]);
        let is_possible = at >= self.tails_at && self.layout.template.len() + length <= MAX_KEY;
        let tail = self.page.get(at + 1..at + 1 + length).filter(|_| is_possible);
        tail.ok_or(Damage("a record points outside its leaf's tails"))
    }

    #[inline]
    pub(super) fn tid(&self, index: usize) -> Tid {
        self.layout.tids.decode(word_before(self.page, self.record_at(index + 1)))
    }

    pub(super) fn entry(&self, index: usize) -> Checked<KeyBuf> {
        let mut entry = KeyBuf::from_slice(self.layout.template);
        self.layout.scatter(&self.page[self.record_at(index)..], &mut entry);
        if self.layout.has_tails {
            entry.extend_from_slice(self.tail(index)?);
        }
        entry.extend_from_slice(&self.tid(index).to_bytes());
        Ok(entry)
    }

    /// As [`Leaf::copy`](super::Leaf::copy).
    #[inline]
    pub(super) fn copy(
        &self,
        indexes: Range<usize>,
        copying: Copying,
        items: &mut Items,
    ) -> Checked<Range<usize>> {
        let (first, step) = match copying.direction {
            Direction::Forward => (indexes.start, 1),
            Direction::Backward => (indexes.end.saturating_sub(1), -1),
        };
        let mut visit = Visit { first, step, count: indexes.len().min(copying.most_items) };
        if copying.wants_keys && self.layout.has_tails {
            visit.count = self.copy_keys_with_tails(visit, copying.most_key_bytes, items)?;
        } else if copying.wants_keys {
            visit.count =
                visit.count.min(copying.most_key_bytes / self.layout.template.len().max(1));
            self.copy_keys(visit, items);
        }
        let (page, tids) = (self.page, self.layout.tids);
        let ends = self.offsets(visit, self.layout.width);
        items.extend(ends.map(move |end| tids.decode(word_before(page, end))));
        Ok(match copying.direction {
            Direction::Forward => indexes.start..indexes.start + visit.count,
            Direction::Backward => indexes.end - visit.count..indexes.end,
        })
    }

    /// Where each visited record has its byte number `within`.
    #[inline(always)]
    fn offsets(&self, visit: Visit, within: usize) -> impl Iterator<Item = usize> + use<> {
        let first = self.record_at(visit.first) + within;
        Visit { first, step: visit.step * self.layout.width as isize, ..visit }.numbers()
    }

    /// Fills in copies of the template a few columns of bytes at a time, so that each loop is tight.
    fn copy_keys(&self, visit: Visit, items: &mut Items) {
        let (keys, mut within) = (items.fill_keys(self.layout.template, visit.count), 0);
        for mut run in self.layout.runs() {
            while !run.is_empty() {
                let copied = match run.len() {
                    32.. => self.copy_columns::<32>(visit, within, keys, run.start),
                    8.. => self.copy_columns::<8>(visit, within, keys, run.start),
                    4.. => self.copy_columns::<4>(visit, within, keys, run.start),
                    2.. => self.copy_columns::<2>(visit, within, keys, run.start),
                    _ => self.copy_columns::<1>(visit, within, keys, run.start),
                };
                (run.start, within) = (run.start + copied, within + copied);
            }
        }
    }

    /// Copies `N` bytes from `within` each record to `to` in its key, and returns `N`.
    fn copy_columns<const N: usize>(
        &self,
        visit: Visit,
        within: usize,
        keys: &mut [u8],
        to: usize,
    ) -> usize {
        let (page, keys) = (self.page, keys.chunks_exact_mut(self.layout.template.len()));
        for (key, at) in keys.zip(self.offsets(visit, within)) {
            key[to..][..N].copy_from_slice(&field::<N>(page, at.min(PAGE_SIZE - N)));
        }
        N
    }

    /// Returns how many keys it has copied.
    fn copy_keys_with_tails(&self, visit: Visit, most: usize, items: &mut Items) -> Checked<usize> {
        let (prefix, mut previous) = (self.layout.template, None);
        for (copied, index) in visit.numbers().enumerate() {
            let pointer = Some(self.pointer(index));
            if std::mem::replace(&mut previous, pointer) == pointer {
                items.repeat_key();
            } else if items.key_bytes() < most {
                items.push_key([prefix, self.tail(index)?]);
            } else {
                return Ok(copied);
            }
        }
        Ok(visit.count)
    }
}

/// Evenly spaced numbers, which may descend.
#[derive(Clone, Copy)]
struct Visit {
    first: usize,
    step: isize,
    count: usize,
}

impl Visit {
    #[inline(always)]
    fn numbers(self) -> impl Iterator<Item = usize> {
        (0..self.count).map(move |nth| self.first.wrapping_add_signed(nth as isize * self.step))
    }
}

/// Makes an empty node a packed leaf, and returns where its records begin. The caller sets the bounds.
pub(super) fn write_layout(page: &mut Page, layout: &Layout<'_>) -> usize {
    let template_at = RUNS_AT + size_of_val(layout.runs);
    page[FLAGS_AT] = PACKED;
    page.put(BASE_AT, &layout.tids.base.0.to_le_bytes());
    page.put(RUN_COUNT_AT, &(layout.runs.len() as u16).to_le_bytes());
    page.put(TEMPLATE_LENGTH_AT, &(layout.template.len() as u16).to_le_bytes());
    page.put(TID_CODE_AT, &[layout.tids.size, layout.tids.slot_bits]);
    page.put(RUNS_AT, layout.runs.as_flattened());
    page.put(template_at, layout.template);
    template_at + layout.template.len()
}

/// Sets the number of entries, and where the tails begin if that has changed.
#[inline(always)]
pub(super) fn set_bounds(page: &mut impl PageMut, count: usize, tails_at: Option<usize>) {
    match tails_at {
        Some(at) => page.put(COUNT_AT, &(count as u32 | (at as u32) << 16).to_le_bytes()),
        None => page.put(COUNT_AT, &(count as u16).to_le_bytes()),
    }
}

/// The byte that a tail of this length is stored after, and the pointer to that byte at `at`.
#[inline]
pub(super) fn tail_reference(at: usize, length: usize) -> (u8, u16) {
    (length as u8, (at | length >> 8 << OFFSET_BITS) as u16)
}

/// A log position that the leaf's last split came at or after, or 0.
pub(super) fn last_split(node: Node<'_>) -> Lsn {
    Lsn(if is_packed(node) { u64::from_le_bytes(field(node.slotted.page(), SPLIT_AT)) } else { 0 })
}

pub(super) fn set_last_split(page: &mut Page, at: Lsn) {
    page.put(SPLIT_AT, &at.0.to_le_bytes());
}

/// Notes on the lower half of a split that it comes after the right neighbour's last change.
pub(crate) fn note_split_after(page: &mut Page, neighbour: Lsn) {
    set_last_split(page, Lsn(neighbour.0.saturating_add(1)));
}

/// Whether a leaf has split since its right neighbour had this log position. A split changes that
/// neighbour too, so an earlier split never seems later.
#[inline]
pub(crate) fn has_split_since(node: Node<'_>, neighbour: Lsn) -> bool {
    last_split(node) > neighbour
}
