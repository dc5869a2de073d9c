//! The pages that are not in use: a stack of freed ones, and those at the end that never have been.
//!
//! ```text
//! page 0:       16 the top of the stack u32 (0: none), 20 the first page never used u32
//! a free page:  16 the next in the stack u32
//! ```
//!
//! A page is taken or given back in the log record of the change that links or unlinks it, so no
//! crash leaks one. The caller holds `reshaping`.

use forescan_bufmgr::page::{HEADER_SIZE, field};
use forescan_bufmgr::{At, Page, PageKind, PageMut, PageNo, Pin, PinSet, Result, WriteLatch};

use crate::contents::Contents;
use crate::{Checked, HashIndex, META};

const LINK_AT: usize = HEADER_SIZE;
const NEVER_USED_AT: usize = HEADER_SIZE + 4;

/// What page 0 says.
#[derive(Clone, Copy)]
pub(crate) struct Meta {
    pub(crate) first_free: Option<PageNo>,
    pub(crate) never_used: PageNo,
}

impl Meta {
    pub(crate) fn decode(page: &Page) -> Checked<Self> {
        PageKind::HashMeta.expect(page)?;
        let never_used = PageNo(u32::from_le_bytes(field(page, NEVER_USED_AT)));
        Ok(Self { first_free: link(page), never_used })
    }

    pub(crate) fn encode(self) -> Page {
        let mut page = linked(PageKind::HashMeta, self.first_free);
        page.put(NEVER_USED_AT, &self.never_used.0.to_le_bytes());
        page
    }
}

/// Checks that a page is free, and gives the next.
pub(crate) fn next_free(page: &Page) -> Checked<Option<PageNo>> {
    PageKind::HashFree.expect(page)?;
    Ok(link(page))
}

fn link(page: &Page) -> Option<PageNo> {
    Some(PageNo(u32::from_le_bytes(field(page, LINK_AT)))).filter(|&page| page != META)
}

fn linked(kind: PageKind, next: Option<PageNo>) -> Page {
    let mut page = kind.blank();
    page.put(LINK_AT, &next.unwrap_or(META).0.to_le_bytes());
    page
}

/// Page 0, pinned and decoded.
pub(crate) struct FreeList<'a> {
    pin: Pin<'a>,
    pub(crate) meta: Meta,
}

/// A free page, which stays free unless it is filled.
pub(crate) struct Spare<'a> {
    pin: Pin<'a>,
    /// The list as it will be without the page.
    rest: FreeList<'a>,
}

impl HashIndex {
    pub(crate) fn free_list<'a>(&'a self, pins: &'a PinSet) -> Result<FreeList<'a>> {
        let pin = pins.pin(&self.file, META)?;
        let meta = Meta::decode(&pin.read()).at(&pin)?;
        if meta.never_used.0 > self.file.pages() {
            return Err(pin.corrupt("it counts more pages than the file has"));
        }
        Ok(FreeList { pin, meta })
    }

    pub(crate) fn spare<'a>(&'a self, pins: &'a PinSet) -> Result<Spare<'a>> {
        let mut rest = self.free_list(pins)?;
        let page = rest.meta.first_free.unwrap_or(rest.meta.never_used);
        let pin = if rest.meta.first_free.is_none() && page.0 == self.file.pages() {
            pins.extend(&self.file, |_| PageKind::HashFree.blank())?
        } else {
            pins.pin(&self.file, page)?
        };
        let next = next_free(&pin.read()).at(&pin)?;
        match rest.meta.first_free {
            Some(_) => rest.meta.first_free = next,
            None => rest.meta.never_used.0 += 1,
        }
        Ok(Spare { pin, rest })
    }
}

impl<'a> Spare<'a> {
    pub(crate) fn page(&self) -> PageNo {
        self.pin.page()
    }

    /// Puts the page to use, and logs that as one record with the edits of `others`.
    pub(crate) fn fill_and_log<const N: usize>(
        &'a self,
        contents: &Contents,
        others: [&mut WriteLatch<'a>; N],
    ) {
        let (mut meta, mut page) = (self.rest.pin.write(), self.pin.write());
        meta.replace(&self.rest.meta.encode());
        page.replace(&contents.encode());
        meta.log_with(others.into_iter().chain([&mut page]));
    }
}

impl FreeList<'_> {
    /// Frees a page, and logs that as one record with the edits of `others`.
    pub(crate) fn free_and_log<'p, const N: usize>(
        self,
        page: &mut WriteLatch<'p>,
        others: [&mut WriteLatch<'p>; N],
    ) {
        let mut meta = self.pin.write();
        meta.replace(&Meta { first_free: Some(page.pin().page()), ..self.meta }.encode());
        page.replace(&linked(PageKind::HashFree, self.meta.first_free));
        meta.log_with(others.into_iter().chain([page]));
    }
}
