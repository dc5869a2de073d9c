//! Reads quiet pages with no pin and no latch. `hazard` has the protocol that makes it safe.

#![allow(unsafe_code)]

use std::num::NonZeroU64;

use crate::frame::Frame;
use crate::hazard::{HazardPointers, MOST_OPTIMISTIC_PAGES};
use crate::{Page, PageId, page};

#[cfg(test)]
pub(crate) mod schedules;

/// A page that was open a moment ago. Nothing keeps it so.
#[derive(Clone, Copy)]
pub struct OpenPage<'a> {
    pub(crate) frame: &'a Frame,
    pub(crate) id: PageId,
}

impl OpenPage<'_> {
    /// Whether the page will have to be written anyway.
    pub fn is_dirty(self) -> bool {
        self.frame.state().is_dirty()
    }
}

/// Keeps some pages in their frames and their bytes still, like a pin and a read latch on each.
///
/// Writers and evictors wait for it while they hold locks of their own. So its holder must not wait
/// for any lock, nor bring in a page; and it must be dropped, not forgotten.
pub struct OptimisticRead<'a> {
    hazards: &'static HazardPointers,
    pages: &'a [OpenPage<'a>],
}

impl<'a> OptimisticRead<'a> {
    /// An optimistic read of up to [`MOST_OPTIMISTIC_PAGES`] pages, if there are any and hazard
    /// pointers are free.
    #[inline]
    pub fn of(pages: &'a [OpenPage<'a>]) -> Option<Self> {
        let pages = pages.get(..pages.len().clamp(1, MOST_OPTIMISTIC_PAGES))?;
        let hazards = HazardPointers::set(pages.iter().map(|page| &page.frame.latch))?;
        Some(Self { hazards, pages })
    }

    /// The pages and their digests, as far as the first that has been closed since it was found.
    #[inline]
    pub fn pages(&self) -> impl Iterator<Item = (&Page, NonZeroU64)> {
        self.pages.iter().map_while(|&OpenPage { frame, id }| {
            // In this order: once the frame is seen open, it cannot be given to another page.
            let digest = frame.latch.digest().filter(|_| frame.page() == id)?;
            // SAFETY: the latch was open after the fence, so no writer had it then, and any later
            // one sees the hazard pointer and waits in `close` until `self` is dropped.
            Some((page::as_page(unsafe { &*frame.latch.bytes_ptr() }), digest))
        })
    }
}

impl Drop for OptimisticRead<'_> {
    #[inline]
    fn drop(&mut self) {
        self.hazards.clear();
    }
}
