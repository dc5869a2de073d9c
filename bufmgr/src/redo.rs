//! The log record of a change to pages, and the two ways to recover from it.
//!
//! ```text
//! record:  1, then for each page:  file u32, page u32, length u16, edits
//! edit:    0                              zero the whole page
//!          1, at u16, length u16, bytes   put
//!          2, at u16, length u16, to u16  shift
//!          3, at u16, length u16          zero
//!          128 + length, at u16, groups   put; for every 8 bytes, a mask and those that it names
//! ```
//!
//! A page's first record after a checkpoint holds all of it, so redo trusts nothing on the disk and
//! compares no log positions: it applies every record, in order. [`replay`] does so at once,
//! and [`Pause::apply`](crate::Pause::apply) leaves it until each page is needed.

mod edits;

use bytes::Buf;
pub(crate) use edits::Edits;

use crate::page::{self, as_page_mut};
use crate::{FileId, Lsn, PAGE_SIZE, Page, PageId, PageMut, PageNo};
use crate::{PinSet, Pool, Result};

/// The first byte of a record of page changes. Other values are for the engine's own records.
pub const PAGE_RECORD: u8 = 1;

const RESET: u8 = 0;
const PUT: u8 = 1;
const SHIFT: u8 = 2;
const ZERO: u8 = 3;
const SPARSE_PUT: u8 = 128;

pub(crate) const MALFORMED: &str = "a log record that changes it is malformed";

fn next_page<'r>(record: &mut &'r [u8]) -> Option<(FileId, PageNo, &'r [u8])> {
    let file = FileId(record.try_get_u32_le().ok()?);
    let page = PageNo(record.try_get_u32_le().ok()?);
    let length = record.try_get_u16_le().ok()?;
    Some((file, page, record.split_off(..usize::from(length))?))
}

pub(crate) fn apply(mut edits: &[u8], page: &mut Page) -> Option<()> {
    let number = |edits: &mut &[u8]| edits.try_get_u16_le().ok().map(usize::from);
    while let Ok(code) = edits.try_get_u8() {
        if code == RESET {
            page.fill(0);
            continue;
        }
        let at = number(&mut edits)?;
        let length =
            code.checked_sub(SPARSE_PUT).map(usize::from).or_else(|| number(&mut edits))?;
        let fits = |at: &usize| at + length <= PAGE_SIZE;
        let range = Some(at).filter(fits).map(|at| at..at + length)?;
        match code {
            PUT => page.put(at, edits.split_off(..length)?),
            SHIFT => page.shift(range, number(&mut edits).filter(fits)?),
            ZERO => page.zero(range),
            SPARSE_PUT.. => {
                for group in page[range].chunks_mut(8) {
                    let mask = edits.try_get_u8().ok()?;
                    for (bit, byte) in group.iter_mut().enumerate() {
                        *byte = if mask >> bit & 1 == 0 { 0 } else { edits.try_get_u8().ok()? };
                    }
                }
            }
            _ => return None,
        }
    }
    Some(())
}

/// The pages that a record changes, given without its first byte.
pub fn pages_of(mut record: &[u8]) -> impl Iterator<Item = PageId> {
    std::iter::from_fn(move || {
        next_page(&mut record).map(|(file, page, _)| PageId::new(file, page))
    })
}

/// Passes `visit` each page of a record, with its edits and whether they give all of it, and counts
/// the pages that are new to the open files.
pub(crate) fn for_each_part(
    pool: &Pool,
    lsn: Lsn,
    mut record: &[u8],
    mut visit: impl FnMut(PageId, &[u8], bool) -> Result<()>,
) -> Result<()> {
    while !record.is_empty() {
        let Some((file, number, edits)) = next_page(&mut record) else {
            let (path, detail) = (pool.folder().into(), "a record is cut short".into());
            return Err(forescan_wal::Error::Corrupt { path, offset: lsn.0, detail }.into());
        };
        let mut is_whole = edits.first() == Some(&RESET);
        if let Some(file) = pool.file(file).filter(|file| is_whole && number.0 >= file.pages()) {
            is_whole = number == file.page_after(file.pages())?;
            file.grow_to(if is_whole { number.0 + 1 } else { 0 });
        }
        visit(PageId::new(file, number), edits, is_whole)?;
    }
    Ok(())
}

/// Replays a record of page changes, given without its first byte. Pages of files that are not open
/// are skipped: those have been dropped.
pub fn replay(pins: &PinSet, lsn: Lsn, record: &[u8]) -> Result<()> {
    for_each_part(pins.pool(), lsn, record, |id, edits, is_whole| {
        let Some(file) = &pins.pool().file(id.file()) else { return Ok(()) };
        let pin = if is_whole {
            pins.pin_to_overwrite(file, id.page())?
        } else {
            pins.pin(file, id.page())?
        };
        let mut bytes = pin.frame.latch.write();
        let page = as_page_mut(&mut bytes);
        apply(edits, page).ok_or_else(|| pin.corrupt(MALFORMED))?;
        page::set_lsn(page, lsn);
        pin.frame.set_dirty(true);
        Ok(())
    })
}

/// Applies one page's part of a record, given with its first byte. `None` means that it is malformed.
pub(crate) fn apply_to(id: PageId, page: &mut Page, lsn: Lsn, record: &[u8]) -> Option<()> {
    let mut record = record.strip_prefix(&[PAGE_RECORD])?;
    while !record.is_empty() {
        let (file, number, edits) = next_page(&mut record)?;
        if PageId::new(file, number) == id {
            apply(edits, page)?;
        }
    }
    page::set_lsn(page, lsn);
    Some(())
}
