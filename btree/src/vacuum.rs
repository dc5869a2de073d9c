//! Removes the entries of dead rows, and the leaves that this empties.
//!
//! The walk follows right links, so a split cannot carry an entry behind it (invariant 1). One
//! thread vacuums a tree at a time, so no page that the walk is about to visit is deleted and reused.

use std::collections::VecDeque;

use forescan_bufmgr::{At, PageNo, PageSequence, PinSet, Result, Tid, pause};

use crate::insert::remove_entries;
use crate::node::Node;
use crate::{BTree, Direction, KeyRange, Step, split_entry};

impl BTree {
    /// Removes every entry whose TID `is_dead`, and those that scans have marked.
    pub fn vacuum(&self, pins: &PinSet, is_dead: impl Fn(Tid) -> bool) -> Result<()> {
        let _vacuuming = self.vacuuming.lock();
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
}
