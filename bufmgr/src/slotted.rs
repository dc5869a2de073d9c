//! The slotted page, which heaps and B-trees both use.
//!
//! ```text
//! 0       16      18           20       32
//! header  count   items_start  owner's  slots ──▶   zeros   ◀── items
//! ```
//!
//! A slot holds a *line pointer*, a u32: 13 bits of offset, 13 of length and 6 of tag, from the low
//! end. Items are kept packed, so the free space is the one gap in the middle.

use smallvec::SmallVec;

use crate::page::field;
use crate::{Damage, PAGE_SIZE, Page, PageKind, PageMut};

const COUNT_AT: usize = 16;
const ITEMS_START_AT: usize = 18;
/// Twelve bytes that the page's owner may use.
pub const OWNER_AT: usize = 20;
/// Where the slot array begins.
const SLOTS_AT: usize = 32;
/// The size of a slot.
pub const SLOT_SIZE: usize = 4;
/// The room for slots and items in an empty page.
pub const CAPACITY: usize = PAGE_SIZE - SLOTS_AT;

/// A page's line pointers, copied out to be edited.
pub type LinePointers = SmallVec<[LinePointer; 256]>;

/// Where an item is. One of length 0 has no item, and its owner may put anything in its offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LinePointer(u32);

impl LinePointer {
    const MASK: u32 = (1 << 13) - 1;

    /// A pointer to `size` bytes at `offset`.
    #[inline]
    pub fn new(offset: usize, size: usize, tag: u8) -> Self {
        Self((offset as u32 & Self::MASK) | (size as u32) << 13 | u32::from(tag) << 26)
    }

    /// Where the item begins.
    #[inline]
    pub fn offset(self) -> usize {
        (self.0 & Self::MASK) as usize
    }

    /// The item's length.
    #[inline]
    pub fn size(self) -> usize {
        (self.0 >> 13 & Self::MASK) as usize
    }

    /// Six bits that belong to the page's owner.
    #[inline]
    pub fn tag(self) -> u8 {
        (self.0 >> 26) as u8
    }

    /// The same item under another tag.
    pub fn with_tag(self, tag: u8) -> Self {
        Self::new(self.offset(), self.size(), tag)
    }

    /// Decodes a slot.
    #[inline]
    pub fn from_bytes(bytes: [u8; SLOT_SIZE]) -> Self {
        Self(u32::from_le_bytes(bytes))
    }
}

/// A view of a slotted page whose header has been checked.
#[derive(Clone, Copy)]
pub struct Slotted<'a> {
    page: &'a Page,
    slots: &'a [[u8; SLOT_SIZE]],
}

impl<'a> Slotted<'a> {
    /// Checks the header. Line pointers are checked when they are followed.
    #[inline]
    pub fn parse(page: &'a Page, kind: PageKind) -> Result<Self, Damage> {
        kind.expect(page)?;
        let slots_end = slot_at(count(page));
        if slots_end > items_start(page) || items_start(page) > PAGE_SIZE {
            return Err(Damage("the slots run into the items"));
        }
        Ok(Self { page, slots: page[SLOTS_AT..slots_end].as_chunks().0 })
    }

    /// A view of a page that has been parsed before, and had `count` slots. It does not read the header.
    #[inline]
    pub fn with_count(page: &'a Page, count: usize) -> Option<Self> {
        Some(Self { page, slots: page.get(SLOTS_AT..slot_at(count))?.as_chunks().0 })
    }

    /// The whole page.
    #[inline]
    pub fn page(self) -> &'a Page {
        self.page
    }

    /// The number of slots.
    #[inline]
    pub fn count(self) -> usize {
        self.slots.len()
    }

    /// The room for new slots and items.
    #[inline]
    pub fn free_space(self) -> usize {
        free_space(self.page)
    }

    /// One slot, if the page has that many.
    #[inline]
    pub fn slot(self, index: usize) -> Option<LinePointer> {
        self.slots.get(index).map(|bytes| LinePointer::from_bytes(*bytes))
    }

    /// All slots, in order.
    #[inline]
    pub fn slots(self) -> impl ExactSizeIterator<Item = LinePointer> + DoubleEndedIterator + 'a {
        self.slots.iter().map(|bytes| LinePointer::from_bytes(*bytes))
    }

    /// The item that `slot` points to.
    #[inline]
    pub fn item(self, slot: LinePointer) -> Result<&'a [u8], Damage> {
        let range = slot.offset()..slot.offset() + slot.size();
        self.page.get(range).ok_or(Damage("a slot points outside the page"))
    }

    /// Checks that the items lie apart from each other and from the slots.
    pub fn check(self) -> Result<(), Damage> {
        self.check_below(PAGE_SIZE)
    }

    /// The same, for a page whose owner has the bytes from `ceiling` on.
    pub fn check_below(self, ceiling: usize) -> Result<(), Damage> {
        from_the_top(self.page, &self.slots().collect::<LinePointers>(), ceiling).map(drop)
    }
}

/// Where slot `index` is.
#[inline]
pub const fn slot_at(index: usize) -> usize {
    SLOTS_AT + index * SLOT_SIZE
}

/// The number of slots of a page that is known to be sound.
#[inline]
pub fn count(page: &Page) -> usize {
    u16::from_le_bytes(field(page, COUNT_AT)).into()
}

#[inline]
fn items_start(page: &Page) -> usize {
    u16::from_le_bytes(field(page, ITEMS_START_AT)).into()
}

/// The room left in a page that is known to be sound.
#[inline]
pub fn free_space(page: &Page) -> usize {
    items_start(page) - slot_at(count(page))
}

#[inline]
fn set_bounds(page: &mut impl PageMut, count: usize, items_start: usize) {
    page.put(COUNT_AT, &(count as u32 | (items_start as u32) << 16).to_le_bytes());
}

/// A slotted page with no slots.
pub fn empty(kind: PageKind) -> Page {
    empty_below(kind, PAGE_SIZE)
}

/// The same, with the bytes from `ceiling` on left to the page's owner.
#[inline]
pub fn empty_below(kind: PageKind, ceiling: usize) -> Page {
    let mut page = kind.blank();
    set_bounds(&mut page, 0, ceiling);
    page
}

/// Overwrites a slot.
#[inline]
pub fn set_slot(page: &mut impl PageMut, index: usize, slot: LinePointer) {
    page.put(slot_at(index), &slot.0.to_le_bytes());
}

/// Stores the concatenation of `parts` under slot `index`, which has no item or is one past the
/// last. The caller has seen that it fits.
#[inline(always)]
pub fn store(page: &mut impl PageMut, index: usize, tag: u8, parts: &[&[u8]]) {
    place(page, index, count(page.page()).max(index + 1), tag, parts);
}

/// Like [`store`], but makes a new slot at `index` by moving the later ones up.
#[inline(always)]
pub fn insert(page: &mut impl PageMut, index: usize, tag: u8, parts: &[&[u8]]) {
    let count = count(page.page());
    if index < count {
        page.shift(slot_at(index)..slot_at(count), slot_at(index + 1));
    }
    place(page, index, count + 1, tag, parts);
}

#[inline(always)]
fn place(page: &mut impl PageMut, index: usize, count: usize, tag: u8, parts: &[&[u8]]) {
    let size: usize = parts.iter().map(|part| part.len()).sum();
    let start = items_start(page.page()) - size;
    assert!(slot_at(count) <= start, "the caller checked that the item fits");
    // From the last part down, so that each put touches the one before, and they are logged as one.
    let mut at = start + size;
    for part in parts.iter().rev() {
        at -= part.len();
        page.put(at, part);
    }
    set_slot(page, index, LinePointer::new(start, size, tag));
    set_bounds(page, count, start);
}

/// Replaces the slot array with `slots`, which is no longer, and squeezes out the items that it no
/// longer points to. On damage, nothing has been changed.
pub fn compact(page: &mut impl PageMut, slots: &mut [LinePointer]) -> Result<(), Damage> {
    compact_below(page, slots, PAGE_SIZE)
}

/// The same, for a page whose owner has the bytes from `ceiling` on.
pub fn compact_below(
    page: &mut impl PageMut,
    slots: &mut [LinePointer],
    ceiling: usize,
) -> Result<(), Damage> {
    let order = from_the_top(page.page(), slots, ceiling)?;
    let (old_count, old_start) = (count(page.page()), items_start(page.page()));
    let mut start = ceiling;
    let old = LinePointers::from_slice(slots);
    let touch = |&upper: &u16, &lower: &u16| {
        let lower = old[usize::from(lower)];
        lower.offset() + lower.size() == old[usize::from(upper)].offset()
    };
    // Items that touch move as one, which keeps the log record short.
    for run in order.chunk_by(touch) {
        let top = old[usize::from(run[0])];
        let from = old[usize::from(run[run.len() - 1])].offset()..top.offset() + top.size();
        let rise = start - from.end;
        start -= from.len();
        if rise > 0 {
            page.shift(from, start);
        }
        for &index in run {
            let slot = &mut slots[usize::from(index)];
            *slot = LinePointer::new(slot.offset() + rise, slot.size(), slot.tag());
        }
    }
    let bytes: SmallVec<[u8; 1024]> = slots.iter().flat_map(|slot| slot.0.to_le_bytes()).collect();
    let same =
        bytes.iter().zip(&page.page()[SLOTS_AT..]).take_while(|(new, old)| new == old).count();
    page.put(SLOTS_AT + same, &bytes[same..]);
    page.zero(slot_at(slots.len())..slot_at(old_count));
    page.zero(old_start..start);
    set_bounds(page, slots.len(), start);
    Ok(())
}

/// The slots that have items, from the highest offset down.
fn from_the_top(
    page: &Page,
    slots: &[LinePointer],
    mut ceiling: usize,
) -> Result<SmallVec<[u16; 256]>, Damage> {
    if items_start(page) > ceiling {
        return Err(Damage("items overlap"));
    }
    let slot = |index: u16| slots[usize::from(index)];
    let mut order: SmallVec<_> = (0..slots.len() as u16).filter(|&i| slot(i).size() > 0).collect();
    order.sort_unstable_by_key(|&index| std::cmp::Reverse(slot(index).offset()));
    for slot in order.iter().map(|&index| slot(index)) {
        if slot.offset() + slot.size() > ceiling || slot.offset() < items_start(page) {
            return Err(Damage("items overlap"));
        }
        ceiling = slot.offset();
    }
    Ok(order)
}
