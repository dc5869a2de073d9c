//! Adds entries.
//!
//! An entry that suits its leaf's layout is added in place. Otherwise the leaf is packed afresh with
//! it, and if that leaves too little room, the leaf is split and the insert starts again.
//!
//! Ids and times arrive in order, and all go to the last leaf. While they do, single inserts skip the
//! descent.

use std::sync::atomic::Ordering::Relaxed;

use forescan_bufmgr::{At, Lsn, PageNo, PinSet, Result, WriteLatch};
use forescan_index::{Load, NewEntry};

use crate::leaf::{self, Insertion};
use crate::node::{Node, RIGHT_AT, Target, link};
use crate::search::Descent;
use crate::split::Need;
use crate::{BTree, ROOT};

/// A page cannot take more splits than this to have room for one entry, however threads race.
const MOST_ATTEMPTS: usize = 1000;

impl BTree {
    pub(crate) fn add(
        &self,
        pins: &PinSet,
        entry: &[u8],
        prefix: usize,
        reusable_up_to: &dyn Fn() -> Lsn,
    ) -> Result<bool> {
        if let Some(has_twin) = self.add_to_last_leaf(pins, entry, prefix) {
            return Ok(has_twin);
        }
        for _ in 0..MOST_ATTEMPTS {
            let insertion = self.write_page_of(pins, entry, 0, |latch| {
                if link(latch, RIGHT_AT).is_none() {
                    self.last_leaf.store(latch.pin().page().0, Relaxed);
                }
                let insertion = leaf::insert(latch, entry, prefix);
                latch.log();
                insertion.at(latch.pin())
            })?;
            match insertion {
                Some(Insertion::Done { has_twin }) => return Ok(has_twin),
                Some(Insertion::Full { entries }) => {
                    self.split(pins, entry, 0, Need::FewerEntries(entries), reusable_up_to)?;
                }
                None => return Err(self.file.corrupt(ROOT, "the root is a leaf")),
            }
        }
        Err(self.file.corrupt(ROOT, "splitting makes no room"))
    }

    /// As [`add`](Self::add), or `None` if the entry needs a descent after all.
    #[inline]
    fn add_to_last_leaf(&self, pins: &PinSet, entry: &[u8], prefix: usize) -> Option<bool> {
        let page = Some(self.last_leaf.load(Relaxed)).filter(|&page| page != 0)?;
        let pin = pins.try_pin(&self.file, PageNo(page))?;
        let mut latch = pin.write();
        let has_twin = leaf::insert_if_last(&mut latch, entry, prefix);
        latch.log();
        // Damage is left for the descent to report, as it concerns only this leaf's keys.
        let has_twin = has_twin.ok().flatten();
        if has_twin.is_none() {
            self.last_leaf.store(0, Relaxed);
        }
        has_twin
    }

    /// One descent, one latch and one log record serve all the entries that the first one's leaf takes.
    pub(crate) fn add_neighbours(&self, pins: &PinSet, entries: &[NewEntry<'_>]) -> Result<usize> {
        let Some(first) = entries.first() else { return Ok(0) };
        let added = self.write_page_of(pins, first.entry, 0, |latch| {
            let added = leaf::insert_neighbours(latch, entries);
            latch.log();
            added.at(latch.pin())
        })?;
        Ok(added.unwrap_or(0))
    }

    /// Goes down towards the leaf of `entry`, as far as the pages are in the pool.
    pub(crate) fn try_reach_leaf(&self, pins: &PinSet, entry: &[u8]) -> Result<Load> {
        let mut descent = Descent::new(Target::At(entry), 0);
        let arrived = self.descend(pins, &mut descent, |_| (), |_, _| Ok(Load::Done))?;
        Ok(arrived.unwrap_or(Load::Missing(descent.page)))
    }

    /// Calls `change` with the write latch of `key`'s page on `level`, if the tree has that level.
    pub(crate) fn write_page_of<T>(
        &self,
        pins: &PinSet,
        key: &[u8],
        level: u16,
        change: impl FnOnce(&mut WriteLatch<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        let (mut page, mut hops) = (self.locate(pins, key, level)?, 0);
        loop {
            let pin = pins.pin(&self.file, page)?;
            let mut latch = pin.write();
            let node = Node::parse(&latch).at(&pin)?;
            self.count_hop(&mut hops, &pin)?;
            match node.detour(Target::At(key)).at(&pin)? {
                // The root's level changes as the tree grows.
                _ if node.level() != level && page == ROOT => return Ok(None),
                _ if node.level() != level => {
                    return Err(pin.corrupt("the page is on the wrong level"));
                }
                Some(right) => page = right,
                None => return change(&mut latch).map(Some),
            }
        }
    }
}
