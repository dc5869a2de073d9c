//! What a scan asks of the index: its next batch, its coming pages, and to forget dead rows.
//!
//! A key's entries come in the order of their TIDs, and the `rest` of a batch is the TID to go on
//! from. Most keys have all their entries in their bucket, and so have one batch.

use forescan_bufmgr::{At, PinSet, Result, Tid, page};
use forescan_index::{Batch, KeyBuf, Load, Search, Upcoming, WhileLatched};

use crate::entry::{Entry, Span};
use crate::node::{self, Family, Kind, Node};
use crate::search::{Descent, Step};
use crate::{HashIndex, ROOT};

impl HashIndex {
    /// A descent towards the first entry that a search can match.
    fn descent(&self, search: &Search<'_>) -> Descent {
        let from = search.from.and_then(<[u8]>::first_chunk).map(Tid::from_bytes);
        Descent::new(Entry::new(self.hasher.hash(search.range.low), from.unwrap_or_default()))
    }

    pub(crate) fn load(
        &self,
        pins: &PinSet,
        search: &Search<'_>,
        batch: &mut Batch,
        while_latched: WhileLatched<'_>,
    ) -> Result<Load> {
        let mut descent = self.descent(search);
        (descent.page, descent.hops) =
            (batch.bookmark.awaited.unwrap_or(ROOT), batch.bookmark.hops);
        batch.is_from_the_top = true;
        while let Some(pin) = pins.try_pin(&self.file, descent.page) {
            let latch = pin.read();
            if let Step::Arrived(leaf) = descent.step(&pin, &latch)? {
                (batch.page, batch.bookmark.lsn) = (pin.page(), page::lsn(&latch));
                copy_matches(leaf, descent.target, batch);
                while_latched(batch).at(&pin)?;
                return Ok(Load::Done);
            }
            batch.path.push(pin.page());
        }
        (batch.bookmark.awaited, batch.bookmark.hops) = (Some(descent.page), descent.hops);
        Ok(Load::Missing(descent.page))
    }

    pub(crate) fn list_leaves(
        &self,
        pins: &PinSet,
        search: &Search<'_>,
        each: &mut dyn FnMut(Upcoming<'_>),
    ) -> Result<()> {
        let mut descent = self.descent(search);
        // What the last page has said of the next. A bucket counts as a leaf until it has been seen:
        // few have a posting tree, and a scan that meets one lists its pages again.
        let (mut is_inner, mut rest) = (true, None);
        while let Some(pin) = pins.try_pin(&self.file, descent.page) {
            match descent.step(&pin, &pin.read())? {
                Step::Arrived(leaf) => {
                    (is_inner, rest) = (false, rest_after(leaf));
                    break;
                }
                Step::Passed(node, first)
                    if node.header.kind() == Kind::PostingInner && node.header.level == 1 =>
                {
                    for index in first..node.len() {
                        let page = node.item(index).child.unwrap_or_default();
                        let rest = rest_after_child(node, index);
                        each(Upcoming { page, is_inner: false, rest: rest.as_deref() });
                    }
                    return Ok(());
                }
                Step::Passed(node, index) => {
                    (is_inner, rest) = (node.header.level != 1, rest_after_child(node, index));
                }
                Step::Lost => (is_inner, rest) = (true, None),
            }
        }
        each(Upcoming { page: descent.page, is_inner, rest: rest.as_deref() });
        Ok(())
    }

    /// Removes the entries of dead rows outright. A B-tree only marks them, as it has keys to move.
    pub(crate) fn remove_dead(&self, pins: &PinSet, batch: &Batch, dead: &mut [Tid]) {
        if dead.is_empty() {
            return;
        }
        let Some(pin) = pins.try_pin(&self.file, batch.page) else { return };
        let Some(mut latch) = pin.try_write() else { return };
        // On a page that has changed, a TID may be that of a new row by now (invariant 6).
        if page::lsn(&latch) != batch.bookmark.lsn {
            return;
        }
        let Ok(leaf) = Node::parse(&latch) else { return };
        dead.sort_unstable();
        let is_dead = |&index: &usize| dead.binary_search(&leaf.item(index).entry.tid()).is_ok();
        let indexes: Vec<_> = batch.bookmark.matches.clone().filter(is_dead).collect();
        let kind = leaf.header.kind();
        node::remove(&mut latch, kind, &indexes);
        latch.log();
    }
}

/// Fills a batch with a leaf's entries from `first` to the last of its hash.
fn copy_matches(leaf: Node<'_>, first: Entry, batch: &mut Batch) {
    let start = leaf.lower_bound(first);
    let entries = (start..leaf.len()).map(|index| leaf.item(index).entry);
    batch.extend(entries.take_while(|entry| entry.hash() == first.hash()).map(Entry::tid));
    batch.bookmark.matches = start..start + batch.len();
    batch.page_entries = leaf.len();
    batch.rest = rest_after(leaf);
}

/// Where a search goes on after a page, and all that it leads to.
fn rest_after(node: Node<'_>) -> Option<KeyBuf> {
    let span = node.header.span;
    let is_last = node.header.family == Family::Hashes || span.high == Span::of_hash(span.low).high;
    (!is_last).then(|| KeyBuf::from_slice(&span.end().tid().to_bytes()))
}

fn rest_after_child(node: Node<'_>, index: usize) -> Option<KeyBuf> {
    match node.get(index + 1).filter(|_| node.header.family == Family::Tids) {
        Some(next) => Some(KeyBuf::from_slice(&next.entry.tid().to_bytes())),
        None => rest_after(node),
    }
}
