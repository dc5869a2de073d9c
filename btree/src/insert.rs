//! Adds entries, and splits pages to make room.
//!
//! A split changes the parent, the page, its new half and its right neighbour in one log record, so
//! no crash leaves one half done. If the parent has no room for the new downlink, the parent is
//! split first, in the same way, and the split starts again.

use forescan_bufmgr::slotted::{self, SLOT_SIZE};
use forescan_bufmgr::{At, Damage, Lsn, Page, PageNo, Pin, PinSet, Result, WriteLatch, pause};

use crate::node::{self, CHILD_SIZE, LEFT_AT, Node, Target};
use crate::{BTree, ROOT};

/// A page cannot take more splits than this to have room for one entry, however threads race.
const MOST_ATTEMPTS: usize = 1000;

enum Attempt {
    Done,
    /// The new page was not needed after all.
    Needless,
    /// The parent must first get this much room.
    ParentFull(usize),
}

impl BTree {
    pub(crate) fn add(
        &self,
        pins: &PinSet,
        entry: &[u8],
        prefix: usize,
        reusable_up_to: &dyn Fn() -> Lsn,
    ) -> Result<bool> {
        let needed = entry.len() + SLOT_SIZE;
        for _ in 0..MOST_ATTEMPTS {
            let outcome = self.write_page_of(pins, entry, 0, |latch| {
                let pin = latch.pin();
                if slotted::free_space(latch) < needed {
                    remove_entries(latch, |node, index| node.is_dead(index))?;
                }
                let node = Node::parse(latch).at(pin)?;
                if node.free_space() < needed {
                    return Ok(None);
                }
                let index = node.place_for(entry).at(pin)?;
                let before =
                    index.checked_sub(1).map(|index| node.entry(index)).transpose().at(pin)?;
                let after = if index < node.len() {
                    Some(node.entry(index).at(pin)?)
                } else {
                    node.high_key()
                };
                let shares = |other: &[u8]| other.starts_with(&entry[..prefix]);
                let has_twin =
                    before.map_or(node.left().is_some(), shares) || after.is_some_and(shares);
                slotted::insert(latch, index + 1, 0, &[entry]);
                latch.log();
                Ok(Some(has_twin))
            })?;
            match outcome.flatten() {
                Some(has_twin) => return Ok(has_twin),
                None => self.split(pins, entry, (0, needed), reusable_up_to)?,
            }
        }
        Err(self.file.corrupt(ROOT, "splitting makes no room"))
    }

    /// Calls `change` with the write latch of `key`'s page on `level`, if the tree has that level.
    fn write_page_of<T>(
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

    /// Splits `key`'s page on `level`, unless it has `needed` bytes of room by now.
    fn split(
        &self,
        pins: &PinSet,
        key: &[u8],
        (level, needed): (u16, usize),
        reusable_up_to: &dyn Fn() -> Lsn,
    ) -> Result<()> {
        // Every frame is had before any latch, so that nobody waits behind a read.
        let page = pins.pin(&self.file, self.locate(pins, key, level)?)?;
        let right = Node::parse(&page.read()).at(&page)?.right();
        let _right = right.map(|right| pins.pin(&self.file, right)).transpose()?;
        let fresh = self.allocate(pins, reusable_up_to())?;
        pause::point("split: after allocating");
        let attempt = if page.page() == ROOT {
            grow(&page, &fresh, level).map(Some)
        } else {
            let split =
                |parent: &mut WriteLatch<'_>| self.split_child(pins, parent, key, needed, &fresh);
            self.write_page_of(pins, key, level + 1, split)
        };
        if !matches!(attempt, Ok(Some(Attempt::Done))) {
            self.free(fresh.page());
        }
        match attempt? {
            Some(Attempt::ParentFull(needed)) => {
                drop((page, _right, fresh));
                self.split(pins, key, (level + 1, needed), reusable_up_to)
            }
            _ => Ok(()),
        }
    }

    fn split_child(
        &self,
        pins: &PinSet,
        parent: &mut WriteLatch<'_>,
        key: &[u8],
        needed: usize,
        fresh: &Pin<'_>,
    ) -> Result<Attempt> {
        let above = Node::parse(parent).at(parent.pin())?;
        let index = above.route(Target::At(key)).at(parent.pin())?;
        let mut held = vec![parent.pin().page(), fresh.page()];
        let pin = self.pin_another(pins, above.downlink(index).at(parent.pin())?.1, &mut held)?;
        let right;
        let mut latch = pin.write();
        let node = Node::parse(&latch).at(&pin)?;
        if node.level() + 1 != above.level() || node.is_deleted() {
            return Err(pin.corrupt("the page is on the wrong level"));
        }
        if node.free_space() >= needed {
            return Ok(Attempt::Needless);
        }
        let (separator, halves) = halve(node, key, [pin.page(), fresh.page()]).at(&pin)?;
        let downlink = [&separator[..], &fresh.page().0.to_le_bytes()];
        if above.free_space() < separator.len() + CHILD_SIZE + SLOT_SIZE {
            return Ok(Attempt::ParentFull(separator.len() + CHILD_SIZE + SLOT_SIZE));
        }
        right = node.right().map(|right| self.pin_another(pins, right, &mut held)).transpose()?;
        let (mut fresh_latch, mut right_latch) = (fresh.write(), right.as_ref().map(Pin::write));
        slotted::insert(parent, index + 2, 0, &downlink);
        latch.replace(&halves[0]);
        fresh_latch.replace(&halves[1]);
        right_latch.iter_mut().for_each(|right| node::set_link(right, LEFT_AT, Some(fresh.page())));
        parent.log_with([&mut latch, &mut fresh_latch].into_iter().chain(&mut right_latch));
        Ok(Attempt::Done)
    }

    /// Pins a page to be latched along with those in `held`.
    fn pin_another<'a>(
        &'a self,
        pins: &'a PinSet,
        page: PageNo,
        held: &mut Vec<PageNo>,
    ) -> Result<Pin<'a>> {
        self.check_unheld(page, held)?;
        held.push(page);
        pins.pin(&self.file, page)
    }

    /// Latching a page twice would hang.
    pub(crate) fn check_unheld(&self, page: PageNo, held: &[PageNo]) -> Result<()> {
        if held.contains(&page) {
            return Err(self.file.corrupt(page, "the links between pages form a circle"));
        }
        Ok(())
    }
}

/// Removes a page's unwanted entries, and logs it.
pub(crate) fn remove_entries(
    latch: &mut WriteLatch<'_>,
    mut unwanted: impl FnMut(Node<'_>, usize) -> bool,
) -> Result<()> {
    let node = Node::parse(latch).at(latch.pin())?;
    let mut slots = node.slots_keeping(|index| !unwanted(node, index));
    if slots.len() <= node.len() {
        slotted::compact(latch, &mut slots).at(latch.pin())?;
        latch.log();
    }
    Ok(())
}

/// Moves the root's entries down into `fresh`, which can then be split like any other page. The
/// root stays where it is, so nobody has to look it up.
fn grow(root: &Pin<'_>, fresh: &Pin<'_>, level: u16) -> Result<Attempt> {
    if fresh.page() == ROOT {
        return Err(root.corrupt("the root is on the list of free pages"));
    }
    let (mut root_latch, mut fresh_latch) = (root.write(), fresh.write());
    if Node::parse(&root_latch).at(root)?.level() != level {
        return Ok(Attempt::Needless);
    }
    let mut top = node::empty(level + 1, None, None, &[]);
    node::push(&mut top, 0, &[&fresh.page().0.to_le_bytes()]);
    fresh_latch.replace(&root_latch);
    root_latch.replace(&top);
    root_latch.log_with([&mut fresh_latch]);
    Ok(Attempt::Done)
}

/// Shares a page's entries between two pages, and gives the key that separates them.
fn halve(
    node: Node<'_>,
    key: &[u8],
    pages: [PageNo; 2],
) -> std::result::Result<(Vec<u8>, [Page; 2]), Damage> {
    node.check_entries()?;
    if node.len() < 2 {
        return Err(Damage("a full page has no entries to share"));
    }
    let is_leaf = node.level() == 0;
    let place = if is_leaf { node.lower_bound(key)? } else { node.route(Target::At(key))? + 1 };
    // Keys that arrive in order go on arriving at the same end, so the other page is left full.
    let middle = if place == node.len() {
        node.len() - 1
    } else if place == 0 {
        1
    } else {
        let mut half = node.used_space() / 2;
        let fits = |index: &usize| {
            half.checked_sub(node.slot(*index).size() + SLOT_SIZE)
                .inspect(|rest| half = *rest)
                .is_some()
        };
        (0..node.len()).take_while(fits).count().clamp(1, node.len() - 1)
    };
    let separator = match is_leaf {
        true => node::separator(node.key(middle - 1)?, node.key(middle)?),
        false => node.key(middle)?,
    };
    let mut halves = [
        node::empty(node.level(), node.left(), Some(pages[1]), separator),
        node::empty(
            node.level(),
            Some(pages[0]),
            node.right(),
            node.high_key().unwrap_or_default(),
        ),
    ];
    for index in 0..node.len() {
        let half = &mut halves[usize::from(index >= middle)];
        node::push(half, node.slot(index).tag(), &[node.entry(index)?]);
    }
    Ok((separator.to_vec(), halves))
}
