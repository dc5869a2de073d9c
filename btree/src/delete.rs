//! Takes an empty leaf out of the tree, with any ancestors that have no other child.
//!
//! The leaf's part of the key space passes to the right, so an entry never crosses a boundary
//! between leaves (invariant 7). An attempt reads no page from the disk: it names the page that it
//! lacks, and a caller that may wait reads that and tries again. The caller holds `vacuuming`.

use forescan_bufmgr::page::FLAGS_AT;
use forescan_bufmgr::{At, PageMut, PageNo, Pin, PinSet, Result, WriteLatch, slotted};
use forescan_index::ABOVE_ALL;

use crate::BTree;
use crate::node::{CHILD_SIZE, DELETED, LEFT_AT, Node, RIGHT_AT, Target, set_link};
use crate::search::Descent;

/// What became of an attempt to delete a leaf.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Deletion {
    /// The leaf is gone, or has to stay.
    Settled,
    /// This page is not in the pool.
    Missing(PageNo),
    /// Another thread was in the way.
    Busy,
}

/// Latches a page, or gives up.
pub(crate) type Latcher = for<'p> fn(&'p Pin<'p>) -> Option<WriteLatch<'p>>;

impl BTree {
    /// Deletes the leaf that ends at `high_key`, if it is still empty.
    pub(crate) fn delete_leaf(&self, pins: &PinSet, high_key: &[u8]) -> Result<()> {
        let mut needed = Vec::new();
        loop {
            match self.try_delete_leaf(pins, high_key, |pin| Some(pin.write()))? {
                Deletion::Settled => break,
                Deletion::Missing(page) => needed.push(pins.pin(&self.file, page)?),
                Deletion::Busy => {}
            }
        }
        drop(needed);
        self.list_free_pages(pins)
    }

    /// Like [`delete_leaf`](Self::delete_leaf), with only the pages that are in the pool.
    pub(crate) fn try_delete_leaf(
        &self,
        pins: &PinSet,
        high_key: &[u8],
        latch: Latcher,
    ) -> Result<Deletion> {
        let (key, mut level) = (just_below(high_key), 1);
        loop {
            let mut descent = Descent::new(Target::At(&key), level);
            match self.descend(pins, &mut descent, |_| (), |_, node| Ok(node.level()))? {
                None => return Ok(Deletion::Missing(descent.page)),
                Some(reached) if reached < level => return Ok(Deletion::Settled),
                Some(_) => {}
            }
            let Some(pin) = pins.try_pin(&self.file, descent.page) else {
                return Ok(Deletion::Missing(descent.page));
            };
            let Some(mut top) = latch(&pin) else { return Ok(Deletion::Busy) };
            let node = Node::parse(&top).at(&pin)?;
            // The page may have split, or the root grown, since the search let go of it.
            if node.level() != level || node.detour(Target::At(&key)).at(&pin)?.is_some() {
                return Ok(Deletion::Busy);
            }
            if node.len() > 1 {
                return self.cut_branch(pins, &mut top, &key, latch);
            }
            // The branch is an only child, so its parent must go with it.
            level += 1;
        }
    }

    /// Deletes the branch of `top` that `key` belongs to, if it ends in one empty leaf.
    fn cut_branch(
        &self,
        pins: &PinSet,
        top: &mut WriteLatch<'_>,
        key: &[u8],
        latch: Latcher,
    ) -> Result<Deletion> {
        let above = Node::parse(top).at(top.pin())?;
        let index = above.route(Target::At(key)).at(top.pin())?;
        // The last child cannot go, since its keys would pass to a page under another parent.
        if index + 1 == above.len() {
            return Ok(Deletion::Settled);
        }
        let mut page = above.downlink(index).at(top.pin())?.1;
        let heir = above.downlink(index + 1).at(top.pin())?.1;

        // Pin the branch and its neighbours, level by level; then latch them all, and look again.
        let (mut held, mut branch, mut pinned) = (vec![top.pin().page()], Vec::new(), Vec::new());
        for level in (0..above.level()).rev() {
            self.check_unheld(page, &held)?;
            let Some(pin) = pins.try_pin(&self.file, page) else {
                return Ok(Deletion::Missing(page));
            };
            let Some(latched) = latch(&pin) else { return Ok(Deletion::Busy) };
            let Some(links) = Links::if_removable(&latched, level)? else {
                return Ok(Deletion::Settled);
            };
            for page in links.left.into_iter().chain([page, links.right]) {
                self.check_unheld(page, &held)?;
                held.push(page);
                match pins.try_pin(&self.file, page) {
                    Some(pin) => pinned.push(pin),
                    None => return Ok(Deletion::Missing(page)),
                }
            }
            branch.push((pinned.len() - 2, level, links));
            page = links.child;
        }
        let Some(mut latches) = pinned.iter().map(latch).collect::<Option<Vec<_>>>() else {
            return Ok(Deletion::Busy);
        };
        for &(at, level, links) in &branch {
            if Links::if_removable(&latches[at], level)? != Some(links) {
                return Ok(Deletion::Busy);
            }
        }

        let mut slots = above.slots_keeping(|other| other != index + 1);
        slotted::compact(top, &mut slots).at(top.pin())?;
        let downlink = slots[index + 1];
        top.put(downlink.offset() + downlink.size() - CHILD_SIZE, &heir.0.to_le_bytes());
        for &(at, _, links) in &branch {
            latches[at].put(FLAGS_AT, &[DELETED]);
            set_link(&mut latches[at + 1], LEFT_AT, links.left);
            if links.left.is_some() {
                set_link(&mut latches[at - 1], RIGHT_AT, Some(links.right));
            }
        }
        top.log_with(&mut latches);
        for &(at, ..) in &branch {
            self.free(pinned[at].page());
        }
        Ok(Deletion::Settled)
    }
}

/// The neighbours of a page that can be removed.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Links {
    left: Option<PageNo>,
    right: PageNo,
    child: PageNo,
}

impl Links {
    fn if_removable(page: &WriteLatch<'_>, level: u16) -> Result<Option<Self>> {
        let pin = page.pin();
        let node = Node::parse(page).at(pin)?;
        if node.level() != level || node.is_deleted() || node.len() != usize::from(level > 0) {
            return Ok(None);
        }
        let child = if level > 0 { node.downlink(0).at(pin)?.1 } else { PageNo::default() };
        Ok(node.right().map(|right| Self { left: node.left(), right, child }))
    }
}

/// A key below `key` with no entry or separator between them.
fn just_below(key: &[u8]) -> Vec<u8> {
    let mut below = key.to_vec();
    if let Some(last) = below.pop().and_then(|last| last.checked_sub(1)) {
        below.push(last);
        below.resize(ABOVE_ALL.len(), 0xFF);
    }
    below
}
