//! A page, decoded into a list of items.
//!
//! In this form the four kinds of page are alike, so one piece of code splits, merges, builds and
//! checks them all. A directory has one item for each child, however many slots that child fills.

use forescan_bufmgr::{At, Damage, Page, Pin, Result};

use crate::Checked;
use crate::entry::{Entry, Span};
use crate::node::{self, Family, Header, Item, Kind, Node};

/// A hash with this many entries, a third of a bucket, gets a posting tree. With fewer, its page
/// would be nearly empty. With more, buckets of one or two keys would need too deep a directory.
pub(crate) const MANY_DUPLICATES: usize = 194;

pub(crate) const MISPLACED: Damage = Damage("the page is not the one that its parent describes");

#[derive(Clone)]
pub(crate) struct Contents {
    pub(crate) header: Header,
    pub(crate) items: Vec<Item>,
}

impl Contents {
    pub(crate) fn read(pin: &Pin<'_>) -> Result<Self> {
        Self::decode(&pin.read()).at(pin)
    }

    /// Checks all that a writer relies on before it moves items about.
    pub(crate) fn decode(page: &Page) -> Checked<Self> {
        let node = Node::parse(page)?;
        let (header, kind) = (node.header, node.header.kind());
        let mut items: Vec<_> = (0..node.len()).map(|index| node.item(index)).collect();
        if kind == Kind::Directory {
            items.dedup_by_key(|item| item.child);
        }
        let is_in_order = items.is_sorted_by(|a, b| match (kind, a.child) {
            (Kind::Bucket, Some(_)) => a.entry.hash() < b.entry.hash(),
            _ => a.entry < b.entry,
        });
        if !is_in_order || !items.iter().all(|item| header.span.contains(item.entry)) {
            return Err(Damage("the records are out of order"));
        }
        let contents = Self { header, items };
        let is_prefix = |index| contents.child_span(index).is_prefix();
        let is_divided = match kind {
            Kind::Bucket | Kind::PostingLeaf => true,
            Kind::Directory => (0..contents.items.len()).all(is_prefix),
            Kind::PostingInner => contents.items[0].entry == header.span.low,
        };
        if is_divided { Ok(contents) } else { Err(Damage("the links do not divide the span")) }
    }

    /// The page, for contents that [fit](Self::fits).
    pub(crate) fn encode(&self) -> Page {
        let (mut page, kind, mut records) = (self.header.blank(), self.header.kind(), 0);
        for (index, &item) in self.items.iter().enumerate() {
            let copies = match kind {
                Kind::Directory => self.child_span(index).width() / self.header.slot_width(),
                _ => 1,
            };
            for _ in 0..copies {
                node::insert(&mut page, kind, records, item);
                records += 1;
            }
        }
        page
    }

    /// Whether one page can hold this. A directory cannot tell apart children within one slot.
    pub(crate) fn fits(&self) -> bool {
        let begins_a_slot = |item: &Item| item.entry.0 & (self.header.slot_width() - 1) == 0;
        match self.header.kind() {
            Kind::Directory => self.items.iter().all(begins_a_slot),
            kind => self.items.len() <= kind.capacity(),
        }
    }

    /// Whether a third of the page is free, so that it is not about to be split.
    pub(crate) fn is_roomy(&self) -> bool {
        self.fits() && self.items.len() <= self.header.kind().capacity() * 2 / 3
    }

    /// The span of the page that an item links to.
    pub(crate) fn child_span(&self, index: usize) -> Span {
        let low = self.items[index].entry;
        if self.header.kind() == Kind::Bucket {
            return Span::of_hash(low);
        }
        let rest = Span { low, ..self.header.span };
        self.items.get(index + 1).map_or(rest, |next| rest.below(next.entry))
    }

    /// Whether this page's children are of the family and on the level of `child`.
    pub(crate) fn is_just_above(&self, child: Header) -> bool {
        match self.header.kind() {
            Kind::Bucket => child.family == Family::Tids,
            _ => child.family == self.header.family && child.level + 1 == self.header.level,
        }
    }

    /// The item that links to `child`.
    pub(crate) fn index_of(&self, child: Header) -> Checked<usize> {
        let index = self.items.binary_search_by_key(&child.span.low, |item| item.entry);
        let is_child = |&index: &usize| {
            self.items[index].child.is_some()
                && self.child_span(index) == child.span
                && self.is_just_above(child)
        };
        index.ok().filter(is_child).ok_or(MISPLACED)
    }

    /// Keeps the part of the span below `cut`, and returns the rest.
    pub(crate) fn split_off(&mut self, cut: Entry) -> Self {
        let Header { span, .. } = self.header;
        self.header.span = span.below(cut);
        Self {
            header: Header { span: Span { low: cut, ..span }, ..self.header },
            items: self.items.split_off(self.items.partition_point(|item| item.entry < cut)),
        }
    }

    /// The inverse of [`split_off`](Self::split_off).
    pub(crate) fn append(&mut self, upper: Self) {
        self.header.span.high = upper.header.span.high;
        self.items.extend(upper.items);
    }
}
