//! Frees pages, by undoing what inserts have done.
//!
//! A page *merges* into its left neighbour if they are roomy together. A bucket or a directory merges
//! only with the other half of the prefix that it was split from. An only child is *pulled up* into
//! the top page of its family, and a posting tree with few entries left goes back into its bucket.
//!
//! Entries only ever move into pages that the sweep has passed, and the page that is freed is the one
//! that it has just finished. So the links that the sweep has still to follow stay good.

use forescan_bufmgr::{At, PageNo, Pin, PinSet, Result};

use crate::HashIndex;
use crate::contents::{Contents, MANY_DUPLICATES, MISPLACED};
use crate::entry::Entry;
use crate::node::{Family, Kind};

impl HashIndex {
    /// Frees a page whose span begins at `low`, if it can be done without, and then tries the same
    /// with the page that took its place. The caller holds `vacuuming`.
    pub(crate) fn shrink(&self, pins: &PinSet, mut page: PageNo, low: Entry) -> Result<()> {
        let _reshaping = self.reshaping.lock();
        loop {
            let path = self.path_to(pins, low)?;
            let depth = path.iter().position(|pin| pin.page() == page).unwrap_or(0);
            let [above @ .., parent_pin, pin] = &path[..=depth] else { return Ok(()) };
            let parent = Contents::read(parent_pin)?;
            let grandparent = above.last().map(Contents::read).transpose()?;
            let is_top = grandparent.is_none_or(|above| above.header.kind() == Kind::Bucket);
            if parent.header.kind() == Kind::Bucket || (is_top && parent.items.len() == 1) {
                return self.pull_up(pins, parent_pin, pin);
            }
            match self.merge_left(pins, (parent_pin, parent), pin)? {
                Some(left) => page = left,
                None => return Ok(()),
            }
        }
    }

    /// Puts a page's items in the place of its parent's link to it.
    fn pull_up(&self, pins: &PinSet, parent_pin: &Pin<'_>, pin: &Pin<'_>) -> Result<()> {
        let free_list = self.free_list(pins)?;
        let (mut parent_latch, mut latch) = (parent_pin.write(), pin.write());
        let mut parent = Contents::decode(&parent_latch).at(parent_pin)?;
        let child = Contents::decode(&latch).at(pin)?;
        let index = parent.index_of(child.header).at(pin)?;
        if parent.header.kind() != Kind::Bucket {
            parent.header.level = child.header.level;
        } else if child.header.level > 0 || child.items.len() > MANY_DUPLICATES / 2 {
            return Ok(());
        }
        parent.items.splice(index..=index, child.items);
        if parent.fits() {
            parent_latch.replace(&parent.encode());
            free_list.free_and_log(&mut latch, [&mut parent_latch]);
        }
        Ok(())
    }

    /// Returns the neighbour, if the page has been merged into it.
    fn merge_left(
        &self,
        pins: &PinSet,
        (parent_pin, mut parent): (&Pin<'_>, Contents),
        pin: &Pin<'_>,
    ) -> Result<Option<PageNo>> {
        let index = parent.index_of(Contents::read(pin)?.header).at(pin)?;
        if index == 0 {
            return Ok(None);
        }
        let link = parent.items[index - 1];
        let (left_span, page) = (parent.child_span(index - 1), link.child.unwrap_or_default());
        parent.items.remove(index);
        if parent.header.family == Family::Hashes && !parent.child_span(index - 1).is_prefix() {
            return Ok(None);
        }
        let (left_pin, free_list) = (pins.pin(&self.file, page)?, self.free_list(pins)?);
        // This also shows that it is none of the other pages, as latching one twice would hang.
        let header = Contents::read(&left_pin)?.header;
        if header.span != left_span || !parent.is_just_above(header) {
            return Err(left_pin.corrupt(MISPLACED.0));
        }

        let (mut left_latch, mut latch) = (left_pin.write(), pin.write());
        let mut merged = Contents::decode(&left_latch).at(&left_pin)?;
        merged.append(Contents::decode(&latch).at(pin)?);
        if !merged.is_roomy() {
            return Ok(None);
        }
        let mut parent_latch = parent_pin.write();
        parent_latch.replace(&parent.encode());
        left_latch.replace(&merged.encode());
        free_list.free_and_log(&mut latch, [&mut parent_latch, &mut left_latch]);
        Ok(Some(page))
    }
}
