//! A heap page: row versions, and the chains that link them.
//!
//! It is a slotted page, so an index entry names a slot and not a place. That slot is the *root* of
//! a *chain* of versions. An update that changes no indexed column puts its version on the same
//! page and links it behind the old one. It then needs no new index entry, and is called HOT
//! (heap-only tuple).
//!
//! Here is the life of one row, whose index entry points at slot 0 throughout:
//!
//! ```text
//!                            slot 0                  slot 1
//!  inserted                  version A               free
//!  updated                   version A, next: 1      version B, heap-only
//!  A is dead, and pruned     redirect to 1           version B, heap-only
//!  deleted, and pruned       dead line pointer       free
//!  vacuumed                  free                    free
//! ```
//!
//! A *redirect* lets the entry find the chain after its first version has gone. A *dead line
//! pointer* keeps the slot from being reused until vacuum has removed the entry.
//!
//! [`HeapPage`] only reads. Bytes from the disk may be damaged, so whatever does not fit is
//! reported as [`Damage`], and never causes a panic. Pruning is in `prune`, and the bytes of a
//! version in `version`.
//!
//! Besides the header of every slotted page, a heap page has these fields:
//!
//! ```text
//! flags:      1 all-visible, 2 may have garbage, 4 may have free slots
//! offset 24:  the last transaction that changed the page, until it is pruned, u64
//! ```

use std::num::NonZeroU64;

use forescan_bufmgr::page::{FLAGS_AT, field};
use forescan_bufmgr::slotted::{self, LinePointer, Slotted};
use forescan_bufmgr::{Damage, Page, PageKind, PageMut, SlotNo};

use crate::packing::{self, LEAD_IN, Packing};
use crate::row::Label;
use crate::version::{self, Header, Mark, TOO_SHORT, VERSION_HEADER, tag};
use crate::{CommandId, Fate, Horizon, StoredRow, Version, Viewer, Xid};

const LAST_WRITER_AT: usize = slotted::OWNER_AT + 4;
/// The longest row that fits in a page.
pub(crate) const MAX_INLINE: usize = slotted::CAPACITY - slotted::SLOT_SIZE - VERSION_HEADER;

const BROKEN_CHAIN: Damage = Damage("a chain of row versions is broken");

pub(crate) const ALL_VISIBLE: u8 = 1;
pub(crate) const HAS_GARBAGE: u8 = 2;
pub(crate) const HAS_FREE_SLOTS: u8 = 4;

/// What a slot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotState {
    /// Nothing.
    Free,
    /// The first version of a chain.
    Root,
    /// A later version, which no index points at.
    HeapOnly,
    /// The root of a chain whose first version is in this other slot.
    Redirect(SlotNo),
    /// The root of a dead chain.
    Dead,
}

impl SlotState {
    #[inline]
    pub(crate) fn of(slot: LinePointer) -> Self {
        match slot.tag() % tag::HEAP_ONLY {
            tag::FREE => Self::Free,
            tag::VERSION if slot.tag() & tag::HEAP_ONLY == 0 => Self::Root,
            tag::VERSION => Self::HeapOnly,
            tag::REDIRECT => Self::Redirect(SlotNo(slot.offset() as u16)),
            _ => Self::Dead,
        }
    }
}

/// A view of a heap page.
#[derive(Clone, Copy)]
pub struct HeapPage<'a> {
    pub(crate) slotted: Slotted<'a>,
    pub(crate) flags: u8,
    /// Which columns the packed rows have.
    pub(crate) packed_label: Label,
    /// Whether it has a [last writer](Self::last_writer).
    pub(crate) is_changed: bool,
}

impl<'a> HeapPage<'a> {
    /// Checks the page's header.
    #[inline]
    pub fn parse(page: &'a Page) -> Result<Self, Damage> {
        Ok(Self {
            slotted: Slotted::parse(page, PageKind::Heap)?,
            flags: page[FLAGS_AT],
            packed_label: Packing(page).label(),
            is_changed: field(page, LAST_WRITER_AT) != Xid::NONE.0.to_le_bytes(),
        })
    }

    /// What a fetch usually needs of the header, in one word.
    #[inline]
    pub(crate) fn digest(self) -> NonZeroU64 {
        let ([a, b], [c, d]) = (self.slot_count().to_le_bytes(), self.packed_label.to_bytes());
        NonZeroU64::MIN | u64::from_le_bytes([0, self.flags, self.is_changed.into(), 0, a, b, c, d])
    }

    /// The view that gave `digest`, of a page that has not changed since. It does not read the page.
    #[inline]
    pub(crate) fn from_digest(page: &'a Page, digest: NonZeroU64) -> Option<Self> {
        let [_, flags, is_changed, _, a, b, c, d] = digest.get().to_le_bytes();
        let slotted = Slotted::with_count(page, u16::from_le_bytes([a, b]).into())?;
        Some(Self {
            slotted,
            flags,
            packed_label: Label::from_bytes([c, d]),
            is_changed: is_changed != 0,
        })
    }

    /// The offset in a page of a slot's line pointer.
    #[inline]
    pub fn offset_of_slot(slot: SlotNo) -> usize {
        slotted::slot_at(slot.index())
    }

    /// Whether every chain has one version, which everybody sees.
    #[inline]
    pub fn is_all_visible(self) -> bool {
        self.flags & ALL_VISIBLE != 0
    }

    /// The room left.
    pub fn free_space(self) -> usize {
        self.slotted.free_space()
    }

    #[inline(always)]
    pub(crate) fn packing(self) -> Packing<'a> {
        Packing(self.slotted.page())
    }

    /// Checks that the slots, the items and the packing lie apart, and that packed rows have their cells.
    pub(crate) fn check_layout(self) -> Result<(), Damage> {
        self.slotted.check_below(self.packing().start())?;
        let least = Mark::SIZE + self.packing().check()?;
        let mut packed = self.slotted.slots().filter(|slot| slot.tag() & tag::PACKED != 0);
        let is_sound = packed.all(|slot| self.packing().len() > 0 && slot.size() >= least);
        is_sound.then_some(()).ok_or(packing::MALFORMED)
    }

    pub(crate) fn last_writer(self) -> Xid {
        Xid(u64::from_le_bytes(field(self.slotted.page(), LAST_WRITER_AT)))
    }

    /// Whether the page has been changed, and everybody has seen the last change or its abort.
    pub fn is_worth_pruning(self, horizon: &Horizon) -> bool {
        self.is_changed && horizon.has_settled(self.last_writer())
    }

    /// The number of slots.
    #[inline]
    pub fn slot_count(self) -> u16 {
        self.slotted.count() as u16
    }

    /// Every slot.
    pub fn slots(self) -> impl Iterator<Item = (SlotNo, SlotState)> + 'a {
        (0..).map(SlotNo).zip(self.slotted.slots().map(SlotState::of))
    }

    /// What a slot holds. A TID may outlive its slot, so one past the end is merely free.
    #[inline]
    pub fn state(self, slot: SlotNo) -> SlotState {
        self.slotted.slot(slot.index()).map_or(SlotState::Free, SlotState::of)
    }

    /// The version in this very slot. No redirect or chain is followed.
    #[inline(always)]
    pub fn version(self, number: SlotNo) -> Result<Version<'a>, Damage> {
        let (slot, item) = self.item(number)?;
        if slot.tag() & tag::PACKED == 0 {
            return Version::parse(item, number, slot.tag() & tag::LONG != 0);
        }
        let (deleted, next) = match version::mark_of(slot, item)? {
            Mark::Live => (CommandId::default(), None),
            Mark::DeletedBy(xid) => (CommandId { xid, cid: 0 }, None),
            Mark::ReplacedBy(next) => {
                let successor = self.item(next).ok().filter(|(it, _)| it.tag() & tag::PACKED == 0);
                let (_, successor) = successor.ok_or(BROKEN_CHAIN)?;
                (Version::parse(successor, next, false)?.inserted, Some(next))
            }
        };
        let inserted = CommandId { xid: Xid::FROZEN, cid: 0 };
        let row = self.packed_row(slot).ok_or(TOO_SHORT)?;
        Ok(Version { inserted, deleted, next, row, slot: number, is_long: false })
    }

    #[inline(always)]
    fn item(self, version: SlotNo) -> Result<(LinePointer, &'a [u8]), Damage> {
        let slot = self.slotted.slot(version.index());
        let slot = slot.filter(|slot| slot.tag() % tag::HEAP_ONLY == tag::VERSION);
        // A change to a version that lay among the slots would wreck the page.
        let slot = slot.filter(|slot| slot.offset() >= slotted::slot_at(self.slotted.count()));
        let slot = slot.ok_or(Damage("a row version is missing"))?;
        Ok((slot, self.slotted.item(slot)?))
    }

    #[inline(always)]
    fn packed_row(self, slot: LinePointer) -> Option<StoredRow<'a>> {
        let start = slot.offset().wrapping_sub(LEAD_IN - Mark::SIZE);
        let bytes = self.slotted.page().get(start..slot.offset() + slot.size())?;
        Some(StoredRow { bytes, packing: Some(self.packing()) })
    }

    /// The versions of the chain whose root is `root`, oldest first. None if it is not a root.
    pub fn chain(self, root: SlotNo) -> impl Iterator<Item = Result<Version<'a>, Damage>> + 'a {
        let mut next = match self.state(root) {
            SlotState::Root => Some(root),
            SlotState::Redirect(first) => Some(first),
            _ => None,
        };
        let mut steps = 0;
        std::iter::from_fn(move || {
            let slot = next.take()?;
            steps += 1;
            let in_place = self.state(slot) == SlotState::HeapOnly || (steps == 1 && slot == root);
            if !in_place || steps > self.slotted.count() {
                return Some(Err(BROKEN_CHAIN));
            }
            Some(self.version(slot).inspect(|version| next = version.next()))
        })
    }

    /// The quick way to a row in the usual case: the slot `root` itself holds it, and it is not
    /// long. A packed row is given only if it has not been deleted or replaced, so everybody sees
    /// it. For any other, the caller must still check the header.
    #[inline(always)]
    pub(crate) fn plain_row(self, root: SlotNo) -> Option<StoredRow<'a>> {
        let slot = self.slotted.slot(root.index())?;
        if slot.tag() == tag::VERSION | tag::PACKED {
            return self.packed_row(slot);
        }
        let row = slot.offset() + VERSION_HEADER..slot.offset() + slot.size();
        self.slotted.page().get(row).filter(|_| slot.tag() == tag::VERSION).map(StoredRow::from)
    }

    /// The header of the ordinary version whose row [`plain_row`](Self::plain_row) gave, if it gave one.
    #[inline(always)]
    pub(crate) fn header_of_plain_row(self, row: &[u8]) -> Option<&'a Header> {
        let page = self.slotted.page();
        let start = row.as_ptr().addr().wrapping_sub(page.as_ptr().addr() + VERSION_HEADER);
        page.get(start..)?.first_chunk()
    }

    /// The version of a chain that `viewer` sees. Its transaction must not have deleted anything
    /// since the viewer began, because a packed row does not say which command deleted it.
    #[inline]
    pub fn visible(self, root: SlotNo, viewer: Viewer<'_>) -> Result<Option<Version<'a>>, Damage> {
        self.first_seen(root, |version| viewer.sees(version))
    }

    /// The first version of a chain that passes the test `sees`. An all-visible page needs no test.
    #[inline(always)]
    pub(crate) fn first_seen(
        self,
        root: SlotNo,
        sees: impl Fn(Version<'_>) -> bool,
    ) -> Result<Option<Version<'a>>, Damage> {
        for version in self.chain(root) {
            let version = version?;
            if self.is_all_visible() || sees(version) {
                return Ok(Some(version));
            }
        }
        Ok(None)
    }

    /// Whether no version of a chain will ever be seen again.
    pub fn is_dead(self, root: SlotNo, horizon: &Horizon) -> bool {
        self.chain(root)
            .all(|version| version.is_ok_and(|version| horizon.fate(version) == Fate::Dead))
    }
}

/// The room that a version takes, its slot included.
pub(crate) fn footprint(bytes: &[u8]) -> usize {
    slotted::SLOT_SIZE + VERSION_HEADER + bytes.len()
}

/// The most bytes that an ordinary version can hold in so much free space.
pub(crate) fn room_in(free_space: usize) -> usize {
    free_space.saturating_sub(footprint(&[]))
}

/// Adds a version to a sound page that has room for it.
#[inline]
pub(crate) fn add_version(
    page: &mut impl PageMut,
    inserted: CommandId,
    tag: u8,
    bytes: &[u8],
) -> SlotNo {
    let mut index = slotted::count(page.page());
    let flags = page.page()[FLAGS_AT];
    if flags & HAS_FREE_SLOTS != 0 {
        let first_free = |page: Slotted<'_>| page.slots().position(|slot| slot.tag() == tag::FREE);
        match Slotted::parse(page.page(), PageKind::Heap).ok().and_then(first_free) {
            Some(free) => index = free,
            None => set_flags(page, flags & !HAS_FREE_SLOTS),
        }
    }
    slotted::store(page, index, tag, &[&version::header(inserted), bytes]);
    SlotNo(index as u16)
}

#[inline]
pub(crate) fn set_flags(page: &mut impl PageMut, flags: u8) {
    if page.page()[FLAGS_AT] != flags {
        page.put(FLAGS_AT, &[flags]);
    }
}

#[inline]
pub(crate) fn set_last_writer(page: &mut impl PageMut, xid: Xid) {
    if field(page.page(), LAST_WRITER_AT) != xid.0.to_le_bytes() {
        page.put(LAST_WRITER_AT, &xid.0.to_le_bytes());
    }
}
