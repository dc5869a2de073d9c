//! A heap page: row versions, and the chains that link them.
//!
//! An index points at a chain's *root* slot. An update that changes no indexed column puts its
//! version on the same page and links it behind the old one (a HOT update), so it needs no new
//! index entry. When the root's version dies, its slot becomes a *redirect*; when the whole chain
//! has, a *dead line pointer*, which holds the slot until vacuum has removed the index entries.
//!
//! ```text
//! version:  0 xmin u64, 8 xmax u64, 16 cmin u32, 20 cmax u32,
//!           24 next slot + 1 u16, 26 the row
//! page:     flags: 1 all-visible, 2 may have garbage, 4 may have free slots
//!           24 the last transaction that changed the page, until it is pruned, u64
//! ```

use forescan_bufmgr::page::{FLAGS_AT, field};
use forescan_bufmgr::slotted::{self, LinePointer, Slotted};
use forescan_bufmgr::{Damage, Page, PageKind, PageMut, SlotNo};

use crate::{CommandId, Fate, Horizon, View, Viewer, Xid};

pub(crate) const VERSION_HEADER: usize = 26;
const XMAX_AT: usize = 8;
const CMIN_AT: usize = 16;
const CMAX_AT: usize = 20;
const NEXT_AT: usize = 24;
const LAST_WRITER_AT: usize = slotted::OWNER_AT + 4;
/// The longest row that fits in a page.
pub(crate) const MAX_INLINE: usize = slotted::CAPACITY - slotted::SLOT_SIZE - VERSION_HEADER;

pub(crate) const ALL_VISIBLE: u8 = 1;
pub(crate) const HAS_GARBAGE: u8 = 2;
pub(crate) const HAS_FREE_SLOTS: u8 = 4;

pub(crate) mod tag {
    //! The tags of slots. `HEAP_ONLY` and `LONG` are added to `VERSION`.
    pub(crate) const FREE: u8 = 0;
    pub(crate) const VERSION: u8 = 1;
    pub(crate) const REDIRECT: u8 = 2;
    pub(crate) const DEAD: u8 = 3;
    pub(crate) const HEAP_ONLY: u8 = 4;
    pub(crate) const LONG: u8 = 8;
}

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

/// One version of a row.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    header: &'a [u8; VERSION_HEADER],
    /// The row, or if it is long, its head and the list of its overflow chunks.
    pub bytes: &'a [u8],
    /// Where the version is.
    pub slot: SlotNo,
    /// Whether the row has overflow chunks elsewhere.
    pub is_long: bool,
}

impl Version<'_> {
    #[inline]
    fn command(self, xid_at: usize, cid_at: usize) -> CommandId {
        let xid = Xid(u64::from_le_bytes(field(self.header, xid_at)));
        CommandId { xid, cid: u32::from_le_bytes(field(self.header, cid_at)) }
    }

    /// The transaction that inserted it.
    #[inline]
    pub fn xmin(self) -> Xid {
        self.inserted().xid
    }

    /// The transaction that deleted or replaced it, or [`Xid::NONE`].
    #[inline]
    pub fn xmax(self) -> Xid {
        self.deleted().xid
    }

    /// The command that inserted it.
    #[inline]
    pub fn inserted(self) -> CommandId {
        self.command(0, CMIN_AT)
    }

    /// The command that deleted or replaced it; by [`Xid::NONE`] if none has.
    #[inline]
    pub fn deleted(self) -> CommandId {
        self.command(XMAX_AT, CMAX_AT)
    }

    /// The next version of its chain.
    #[inline]
    pub fn next(self) -> Option<SlotNo> {
        u16::from_le_bytes(field(self.header, NEXT_AT)).checked_sub(1).map(SlotNo)
    }
}

/// Whether a version has never been deleted, and was inserted before any transaction that `view` has
/// to think about.
#[inline(always)]
pub(crate) fn is_plainly_visible(header: &[u8; VERSION_HEADER], view: &View) -> bool {
    let [xmin, xmax] = [0, XMAX_AT].map(|at| Xid(u64::from_le_bytes(field(header, at))));
    (xmax == Xid::NONE) & view.is_long_committed(xmin)
}

/// A view of a heap page.
#[derive(Clone, Copy)]
pub struct HeapPage<'a> {
    pub(crate) slotted: Slotted<'a>,
    pub(crate) flags: u8,
}

impl<'a> HeapPage<'a> {
    /// Checks the page's header.
    #[inline]
    pub fn parse(page: &'a Page) -> Result<Self, Damage> {
        Ok(Self { slotted: Slotted::parse(page, PageKind::Heap)?, flags: page[FLAGS_AT] })
    }

    /// Where in a page the slot is.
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

    pub(crate) fn last_writer(self) -> Xid {
        Xid(u64::from_le_bytes(field(self.slotted.page(), LAST_WRITER_AT)))
    }

    /// Whether the page has been changed, and everybody has seen the last change or its abort.
    pub fn is_worth_pruning(self, horizon: &Horizon) -> bool {
        self.last_writer() != Xid::NONE && horizon.has_settled(self.last_writer())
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

    /// The version in exactly this slot.
    #[inline]
    pub fn version(self, number: SlotNo) -> Result<Version<'a>, Damage> {
        let slot = self.slotted.slot(number.index());
        let slot = slot.filter(|slot| slot.tag() % tag::HEAP_ONLY == tag::VERSION);
        let slot = slot.ok_or(Damage("a row version is missing"))?;
        let parts = self.slotted.item(slot)?.split_first_chunk();
        let (header, bytes) = parts.ok_or(Damage("a row version is too short"))?;
        Ok(Version { header, bytes, slot: number, is_long: slot.tag() & tag::LONG != 0 })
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
                return Some(Err(Damage("a chain of row versions is broken")));
            }
            Some(self.version(slot).inspect(|version| next = version.next()))
        })
    }

    /// The row in the slot `root` itself, if it is the first of its chain and not long.
    #[inline(always)]
    pub(crate) fn plain_row(self, root: SlotNo) -> Option<&'a [u8]> {
        let slot = self.slotted.slot(root.index()).filter(|slot| slot.tag() == tag::VERSION)?;
        self.slotted.page().get(slot.offset() + VERSION_HEADER..slot.offset() + slot.size())
    }

    /// The header of the version whose row [`plain_row`](Self::plain_row) gave, if it gave one.
    #[inline(always)]
    pub(crate) fn header_of_plain_row(self, row: &[u8]) -> Option<&'a [u8; VERSION_HEADER]> {
        let page = self.slotted.page();
        let start = row.as_ptr().addr().wrapping_sub(page.as_ptr().addr() + VERSION_HEADER);
        page.get(start..)?.first_chunk()
    }

    /// The version of a chain that `viewer` sees.
    #[inline]
    pub fn visible(self, root: SlotNo, viewer: Viewer<'_>) -> Result<Option<Version<'a>>, Damage> {
        for version in self.chain(root) {
            let version = version?;
            if self.is_all_visible() || viewer.sees(version) {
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
    let mut header = [0; VERSION_HEADER];
    header[..XMAX_AT].copy_from_slice(&inserted.xid.0.to_le_bytes());
    header[CMIN_AT..CMAX_AT].copy_from_slice(&inserted.cid.to_le_bytes());
    slotted::store(page, index, tag, &[&header, bytes]);
    SlotNo(index as u16)
}

/// Where the version in a slot that has been checked begins.
fn version_at(page: &Page, slot: SlotNo) -> usize {
    LinePointer::from_bytes(field(page, slotted::slot_at(slot.index()))).offset()
}

pub(crate) fn set_deleted(
    page: &mut impl PageMut,
    slot: SlotNo,
    deleted: CommandId,
    next: Option<SlotNo>,
) {
    let at = version_at(page.page(), slot);
    let mut header: [u8; VERSION_HEADER] = field(page.page(), at);
    header[XMAX_AT..CMIN_AT].copy_from_slice(&deleted.xid.0.to_le_bytes());
    header[CMAX_AT..NEXT_AT].copy_from_slice(&deleted.cid.to_le_bytes());
    header[NEXT_AT..].copy_from_slice(&next.map_or(0, |next| next.0 + 1).to_le_bytes());
    page.put(at + XMAX_AT, &header[XMAX_AT..]);
}

/// Makes a version dead to all, its own transaction included.
pub(crate) fn kill(page: &mut impl PageMut, slot: SlotNo) {
    page.put(version_at(page.page(), slot), &Xid::NONE.0.to_le_bytes());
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
