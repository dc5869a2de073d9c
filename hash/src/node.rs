//! A page of the index: a span, and an array of records that are all of one size.
//!
//! ```text
//! 5 family u8    6 level u8    16 number of records u16    18 lowest entry    32 highest entry
//! 48 the records, big-endian:
//!
//! bucket          hash, TID    in order; a TID in slot 65,535 is a link to a posting tree
//! directory       page         1,024 slots, each for an equal part of the span
//! posting leaf    TID          in order; the hash is the span's
//! posting inner   TID, page    in order; the page has the entries from that TID on
//! ```
//!
//! Searches, inserts and removals work on these bytes. A change of shape decodes them first.

use forescan_bufmgr::page::{FLAGS_AT, field};
use forescan_bufmgr::{Damage, PAGE_SIZE, Page, PageKind, PageMut, PageNo, SlotNo, Tid};

use crate::Checked;
use crate::entry::{Entry, Span};

const LEVEL_AT: usize = 6;
const COUNT_AT: usize = 16;
const LOW_AT: usize = 18;
const HIGH_AT: usize = 32;
const RECORDS_AT: usize = 48;

/// A directory goes by ten bits of the hash. Eleven would not fit.
pub(crate) const SLOTS: usize = 1 << 10;
/// No page of rows has this many slots.
const LINK: SlotNo = SlotNo(u16::MAX);
/// More than the bits of an entry could need.
const MAX_LEVEL: u8 = 16;

/// What a page divides its span by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    /// Buckets and directories.
    Hashes = 0,
    /// The pages of a posting tree.
    Tids = 1,
}

/// What a page is, which follows from its family and its level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Bucket,
    Directory,
    PostingLeaf,
    PostingInner,
}

impl Kind {
    fn record_size(self) -> usize {
        match self {
            Self::Bucket => Entry::SIZE,
            Self::Directory => 4,
            Self::PostingLeaf => Tid::SIZE,
            Self::PostingInner => Tid::SIZE + 4,
        }
    }

    /// The most records on a page.
    pub(crate) fn capacity(self) -> usize {
        if self == Self::Directory { SLOTS } else { (PAGE_SIZE - RECORDS_AT) / self.record_size() }
    }

    fn record_at(self, index: usize) -> usize {
        RECORDS_AT + index * self.record_size()
    }
}

/// A page's place in the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) family: Family,
    /// The height above the leaves of its family.
    pub(crate) level: u8,
    pub(crate) span: Span,
}

impl Header {
    pub(crate) fn kind(self) -> Kind {
        match (self.family, self.level) {
            (Family::Hashes, 0) => Kind::Bucket,
            (Family::Hashes, _) => Kind::Directory,
            (Family::Tids, 0) => Kind::PostingLeaf,
            (Family::Tids, _) => Kind::PostingInner,
        }
    }

    /// The width of each slot's part of a directory's span.
    pub(crate) fn slot_width(self) -> u128 {
        self.span.width() / SLOTS as u128
    }

    /// A page with no records.
    pub(crate) fn blank(self) -> Page {
        let mut page = PageKind::HashNode.blank();
        (page[FLAGS_AT], page[LEVEL_AT]) = (self.family as u8, self.level);
        page.put(LOW_AT, &self.span.low.to_bytes());
        page.put(HIGH_AT, &self.span.high.to_bytes());
        page
    }
}

/// What a record means: an entry, or a link to the page that has the entries from `entry` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Item {
    pub(crate) entry: Entry,
    pub(crate) child: Option<PageNo>,
}

impl Item {
    pub(crate) fn plain(entry: Entry) -> Self {
        Self { entry, child: None }
    }

    pub(crate) fn link(span: Span, child: PageNo) -> Self {
        Self { entry: span.low, child: Some(child) }
    }
}

/// A view of a page whose header has been checked.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    page: &'a Page,
    pub(crate) header: Header,
}

impl<'a> Node<'a> {
    pub(crate) fn parse(page: &'a Page) -> Checked<Self> {
        PageKind::HashNode.expect(page)?;
        let family = if page[FLAGS_AT] == 0 { Family::Hashes } else { Family::Tids };
        let [low, high] = [LOW_AT, HIGH_AT].map(|at| Entry::from_bytes(&field(page, at)));
        let header = Header { family, level: page[LEVEL_AT], span: Span { low, high } };
        let is_possible = match family {
            Family::Hashes => low <= high && header.span.is_prefix(),
            Family::Tids => low <= high && low.hash() == high.hash(),
        };
        if !is_possible || header.level > MAX_LEVEL {
            return Err(Damage("the page has no place in a hash index"));
        }
        let fewest = match header.kind() {
            Kind::Bucket | Kind::PostingLeaf => 0,
            Kind::Directory => SLOTS,
            Kind::PostingInner => 1,
        };
        if !(fewest..=header.kind().capacity()).contains(&count(page)) {
            return Err(Damage("the page has an impossible number of records"));
        }
        Ok(Self { page, header })
    }

    /// The number of records.
    pub(crate) fn len(self) -> usize {
        count(self.page)
    }

    pub(crate) fn is_full(self) -> bool {
        self.len() == self.header.kind().capacity()
    }

    pub(crate) fn get(self, index: usize) -> Option<Item> {
        (index < self.len()).then(|| self.item(index))
    }

    pub(crate) fn item(self, index: usize) -> Item {
        let (kind, span) = (self.header.kind(), self.header.span);
        let at = kind.record_at(index);
        let page_at = |at| Some(PageNo(u32::from_be_bytes(field(self.page, at))));
        let entry_at = |at| Entry::new(span.low.hash(), Tid::from_bytes(&field(self.page, at)));
        match kind {
            Kind::Bucket => match Entry::from_bytes(&field(self.page, at)) {
                link if link.tid().slot == LINK => Item::link(Span::of_hash(link), link.tid().page),
                entry => Item::plain(entry),
            },
            Kind::Directory => {
                let entry = Entry(span.low.0 + index as u128 * self.header.slot_width());
                Item { entry, child: page_at(at) }
            }
            Kind::PostingLeaf => Item::plain(entry_at(at)),
            Kind::PostingInner => Item { entry: entry_at(at), child: page_at(at + Tid::SIZE) },
        }
    }

    /// The number of records below `target`.
    pub(crate) fn lower_bound(self, target: Entry) -> usize {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.item(middle).entry < target {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    /// The record that leads on towards `target`, which is in the span. With none, this is its leaf.
    pub(crate) fn route(self, target: Entry) -> Option<usize> {
        match self.header.kind() {
            Kind::Directory => {
                let offset = target.0 - self.header.span.low.0;
                Some((offset >> self.header.slot_width().ilog2()) as usize)
            }
            Kind::Bucket => {
                let first = Span::of_hash(target).low;
                let index = self.lower_bound(first);
                let item = self.get(index)?;
                (item.entry == first && item.child.is_some()).then_some(index)
            }
            Kind::PostingInner => Some(self.lower_bound(Entry(target.0 + 1)).saturating_sub(1)),
            Kind::PostingLeaf => None,
        }
    }
}

fn count(page: &Page) -> usize {
    u16::from_le_bytes(field(page, COUNT_AT)).into()
}

/// Adds a record at `index`, to a sound page that has room for it.
pub(crate) fn insert(page: &mut impl PageMut, kind: Kind, index: usize, item: Item) {
    let (entry, count) = (item.entry, count(page.page()));
    let tid = Entry::new(0, entry.tid()).0;
    let record = match (kind, item.child) {
        (Kind::Bucket, None) => entry.0,
        (Kind::Bucket, Some(page)) => Entry::new(entry.hash(), Tid { page, slot: LINK }).0,
        (Kind::Directory, Some(page)) => page.0.into(),
        (Kind::PostingInner, Some(page)) => tid << 32 | u128::from(page.0),
        _ => tid,
    };
    page.shift(kind.record_at(index)..kind.record_at(count), kind.record_at(index + 1));
    page.put(kind.record_at(index), &record.to_be_bytes()[16 - kind.record_size()..]);
    page.put(COUNT_AT, &(count as u16 + 1).to_le_bytes());
}

/// Removes the records at `indexes`, which ascend, from a sound page.
pub(crate) fn remove(page: &mut impl PageMut, kind: Kind, indexes: &[usize]) {
    if indexes.is_empty() {
        return;
    }
    let count = count(page.page());
    // The records between two that go move down as one, which keeps the log record short.
    for (nth, &index) in indexes.iter().enumerate() {
        let next = indexes.get(nth + 1).copied().unwrap_or(count);
        page.shift(kind.record_at(index + 1)..kind.record_at(next), kind.record_at(index - nth));
    }
    let left = count - indexes.len();
    page.zero(kind.record_at(left)..kind.record_at(count));
    page.put(COUNT_AT, &(left as u16).to_le_bytes());
}
