//! Removes the entries of dead rows, and takes empty leaves out of the tree.
//!
//! The walk follows right links, so a split cannot carry an entry behind it (invariant 1). Only
//! empty leaves go, and their part of the key space passes to the right, so an entry never crosses
//! a boundary between leaves (invariant 7). One thread vacuums a tree at a time.

use std::collections::VecDeque;

use forescan_bufmgr::page::FLAGS_AT;
use forescan_bufmgr::{At, PageMut, PageNo, PageSequence, Pin, PinSet, Result, Tid, WriteLatch};
use forescan_bufmgr::{pause, slotted};

use crate::insert::remove_entries;
use crate::node::{CHILD_SIZE, DELETED, LEFT_AT, Node, RIGHT_AT, Target, set_link};
use crate::{BTree, Direction, KeyRange, Step, split_entry};

/// What became of an attempt to cut a branch off one level.
enum Cut {
    /// It is an only child, so its parent must go with it.
    Higher,
    Removed(Vec<PageNo>),
    Kept,
}

impl BTree {
    /// Removes every entry whose TID `is_dead`, and those that scans have marked.
    pub fn vacuum(&self, pins: &PinSet, is_dead: impl Fn(Tid) -> bool) -> Result<()> {
        let unwanted = |node: Node<'_>, index: usize| {
            let tid = node.entry(index).ok().and_then(split_entry).map(|(_, tid)| tid);
            node.is_dead(index) || tid.is_some_and(&is_dead)
        };
        let mut hints = PageSequence::new(self.leaves(pins));
        let (mut next, mut hops) = (Some(self.locate(pins, &[], 0)?), 0);
        while let Some(page) = next {
            let hinted =
                if hints.peek() == Some(page) { hints.next(pins, &self.file)? } else { None };
            let pin = hinted.map_or_else(|| pins.pin(&self.file, page), Ok)?;
            self.count_hop(&mut hops, &pin)?;
            let mut latch = pin.write();
            if Node::parse(&latch).at(&pin)?.level() != 0 {
                return Err(pin.corrupt("the page is on the wrong level"));
            }
            remove_entries(&mut latch, unwanted)?;
            let node = Node::parse(&latch).at(&pin)?;
            next = node.right();
            let emptied = node.high_key().filter(|_| node.is_empty()).map(<[u8]>::to_vec);
            drop(latch);
            if let Some(high_key) = emptied {
                self.delete_leaf(pins, &high_key)?;
            }
            pins.pool().log().map_or(Ok(()), |log| log.relieve())?;
            pause::point("vacuum: between leaves");
        }
        hints.stop(pins);
        Ok(())
    }

    /// All leaves, as their parents list them. An error ends the list: it is only a hint.
    fn leaves<'a>(&'a self, pins: &'a PinSet) -> impl Iterator<Item = PageNo> + 'a {
        let (mut leaves, mut next) = (VecDeque::new(), Some(Step::start(Direction::Forward)));
        std::iter::from_fn(move || {
            while leaves.is_empty() {
                let all = (KeyRange::default(), Direction::Forward);
                let list = |step: &mut Step| self.try_list_leaves(pins, step, all, &mut leaves);
                next = self.insist(pins, &mut next.take()?, list).ok()?;
            }
            leaves.pop_front()
        })
    }

    /// Deletes the leaf that ends at `high_key`, if it is still empty, with any ancestors that have
    /// no other child.
    fn delete_leaf(&self, pins: &PinSet, high_key: &[u8]) -> Result<()> {
        let key = just_below(high_key);
        for level in 1.. {
            match self.write_page_of(pins, &key, level, |top| self.cut_branch(pins, top, &key))? {
                Some(Cut::Higher) => {}
                Some(Cut::Removed(pages)) => {
                    return pages
                        .into_iter()
                        .try_for_each(|page| self.free(pins, &pins.pin(&self.file, page)?));
                }
                Some(Cut::Kept) | None => break,
            }
        }
        Ok(())
    }

    fn cut_branch(&self, pins: &PinSet, top: &mut WriteLatch<'_>, key: &[u8]) -> Result<Cut> {
        let above = Node::parse(top).at(top.pin())?;
        let index = above.route(Target::At(key)).at(top.pin())?;
        // The last child cannot go, since its keys would pass to a page under another parent.
        if index + 1 == above.len() {
            return Ok(if index == 0 { Cut::Higher } else { Cut::Kept });
        }
        let mut page = above.downlink(index).at(top.pin())?.1;
        let heir = above.downlink(index + 1).at(top.pin())?.1;

        // Pin the branch and its neighbours, level by level; then latch them all, and look again.
        let (mut held, mut branch, mut pinned) = (vec![top.pin().page()], Vec::new(), Vec::new());
        for level in (0..above.level()).rev() {
            let pin = self.pin_another(pins, page, &mut held)?;
            let Some(links) = Links::if_removable(&pin, &pin.read(), level)? else {
                return Ok(Cut::Kept);
            };
            pinned.extend(
                links.left.map(|left| self.pin_another(pins, left, &mut held)).transpose()?,
            );
            pinned.extend([pin, self.pin_another(pins, links.right, &mut held)?]);
            branch.push((pinned.len() - 2, level, links));
            page = links.child;
        }
        let mut latches: Vec<_> = pinned.iter().map(Pin::write).collect();
        for &(at, level, links) in &branch {
            if Links::if_removable(&pinned[at], &latches[at], level)? != Some(links) {
                return Ok(Cut::Kept);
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
        Ok(Cut::Removed(branch.iter().map(|&(at, ..)| pinned[at].page()).collect()))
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
    fn if_removable(
        pin: &Pin<'_>,
        page: &forescan_bufmgr::Page,
        level: u16,
    ) -> Result<Option<Self>> {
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
        below.resize(crate::ABOVE_ALL.len(), 0xFF);
    }
    below
}
