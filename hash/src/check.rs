//! Checks an index's structure, while nothing is being inserted.

use std::collections::HashSet;

use forescan_bufmgr::{At, PageNo, PageSequence, PinSet, Result};
use forescan_index::EachEntry;

use crate::contents::{Contents, MISPLACED};
use crate::entry::Span;
use crate::free_list::next_free;
use crate::node::Family;
use crate::{HashIndex, META, ROOT};

struct Walk<'a> {
    index: &'a HashIndex,
    pins: &'a PinSet,
    seen: HashSet<PageNo>,
    each_entry: EachEntry<'a>,
}

impl HashIndex {
    pub(crate) fn check_pages(&self, pins: &PinSet, each_entry: EachEntry<'_>) -> Result<()> {
        let _vacuuming = self.vacuuming.lock();
        let root = Contents::read(&pins.pin(&self.file, ROOT)?)?;
        if root.header.family != Family::Hashes || root.header.span != Span::ALL {
            return Err(self.file.corrupt(ROOT, "the root does not stand for every hash"));
        }
        let mut walk = Walk { index: self, pins, seen: HashSet::from([META]), each_entry };
        walk.visit(ROOT, &root)?;

        let (mut seen, meta) = (walk.seen, self.free_list(pins)?.meta);
        let mut next = meta.first_free;
        while let Some(page) = next {
            let pin = pins.pin(&self.file, page)?;
            next = next_free(&pin.read()).at(&pin)?;
            if !seen.insert(page) {
                return Err(pin.corrupt("the list of free pages forms a circle"));
            }
        }
        for page in (0..self.file.pages()).map(PageNo) {
            if seen.contains(&page) != (page < meta.never_used) {
                return Err(self.file.corrupt(page, "page 0 is wrong about whether it is in use"));
            }
            if page >= meta.never_used {
                let pin = pins.pin(&self.file, page)?;
                next_free(&pin.read()).at(&pin)?;
            }
        }
        Ok(())
    }
}

impl Walk<'_> {
    /// A page has one span, and so can pass for the child of one link only.
    fn visit(&mut self, page: PageNo, contents: &Contents) -> Result<()> {
        self.seen.insert(page);
        let children = contents.items.iter().filter_map(|item| item.child);
        let mut children = PageSequence::new(self.pins, &self.index.file, children);
        if contents.header.level > 1 {
            // The window is better spent on leaves.
            children.set_horizon(1);
        }
        for (index, item) in contents.items.iter().enumerate() {
            if item.child.is_none() {
                (self.each_entry)(&item.entry.to_bytes(), page, false)?;
            } else if let Some(pin) = children.next_pin()? {
                let (number, child) = (pin.page(), Contents::read(&pin)?);
                if contents.index_of(child.header) != Ok(index) {
                    return Err(pin.corrupt(MISPLACED.0));
                }
                drop(pin);
                self.visit(number, &child)?;
            }
        }
        Ok(())
    }
}
