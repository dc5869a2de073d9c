//! Latches, and the one way to change a page: latch it, edit it, and log the edits.
//!
//! Logging cannot fail and does no I/O, so a change is never left half made. Callers do everything
//! that can fail before their first edit.

use std::ops::{Deref, Range};

use forescan_aio::Buffer;
use smallvec::{SmallVec, smallvec};

use crate::page::{self, as_page, as_page_mut};
use crate::redo::{self, Edits};
use crate::sync::{RwLockReadGuard, RwLockWriteGuard};
use crate::{Page, PageMut, Pin, Pool};

/// Keeps a page's bytes still.
pub struct ReadLatch<'a>(pub(crate) RwLockReadGuard<'a, Buffer>);

impl Deref for ReadLatch<'_> {
    type Target = Page;

    #[inline]
    fn deref(&self) -> &Page {
        as_page(&self.0)
    }
}

/// Sole access to a page. It remembers its edits, which must be logged before it is dropped.
pub struct WriteLatch<'a> {
    pin: &'a Pin<'a>,
    bytes: RwLockWriteGuard<'a, Buffer>,
    edits: Edits,
}

struct Edited<'l> {
    pin: &'l Pin<'l>,
    page: &'l mut Page,
    edits: &'l mut Edits,
}

impl<'a> WriteLatch<'a> {
    #[inline]
    pub(crate) fn new(pin: &'a Pin<'a>, bytes: RwLockWriteGuard<'a, Buffer>) -> Self {
        Self { pin, bytes, edits: Edits::default() }
    }

    /// The pin under the latch.
    #[inline]
    pub fn pin(&self) -> &'a Pin<'a> {
        self.pin
    }

    #[inline]
    fn edit(&mut self) -> (&mut Page, &mut Edits) {
        #[cfg(debug_assertions)]
        self.edits.before.get_or_insert_with(|| Box::new(*as_page(&self.bytes)));
        (as_page_mut(&mut self.bytes), &mut self.edits)
    }

    /// Replaces the whole page.
    pub fn replace(&mut self, content: &Page) {
        let (page, edits) = self.edit();
        *page = *content;
        edits.replace_all();
    }

    /// Logs this page's edits as a record of their own.
    pub fn log(&mut self) {
        let pin = self.pin;
        if !self.edits.is_empty() {
            log(pin.pool(), &mut [self.edited()]);
        }
    }

    /// Logs the edits of this page and of others as one record: a crash keeps all of them or none.
    pub fn log_with<'l, 'o: 'l>(
        &mut self,
        others: impl IntoIterator<Item = &'l mut WriteLatch<'o>>,
    ) {
        let pin = self.pin;
        let mut edited: SmallVec<[Edited<'_>; 4]> = smallvec![self.edited()];
        edited.extend(others.into_iter().map(|latch| latch.edited()));
        edited.retain(|page| !page.edits.is_empty());
        if !edited.is_empty() {
            log(pin.pool(), &mut edited);
        }
    }

    fn edited(&mut self) -> Edited<'_> {
        Edited { pin: self.pin, page: as_page_mut(&mut self.bytes), edits: &mut self.edits }
    }
}

#[inline(always)]
fn log(pool: &Pool, edited: &mut [Edited<'_>]) {
    let log = pool.log().expect("only a database with a log is changed");
    // Dirty before logged: a checkpoint that starts after the record must find the page.
    edited.iter().for_each(|edited| edited.pin.frame.set_dirty(true));
    let lsn = log.append_brief(
        #[inline(always)]
        |record, redo_point| {
            record.push(redo::PAGE_RECORD);
            for Edited { pin, page, edits } in &*edited {
                // The first change since a checkpoint logs a full-page image, as a crash may tear it.
                let full_page_image = page::lsn(page) <= redo_point;
                let _start = record.len();
                edits.encode(pin.id(), page, full_page_image, record);
                #[cfg(debug_assertions)]
                edits.assert_reproduces(&record[_start..], page);
            }
        },
    );
    for Edited { page, edits, .. } in edited {
        page::set_lsn(page, lsn);
        edits.clear();
    }
}

impl Deref for WriteLatch<'_> {
    type Target = Page;

    #[inline]
    fn deref(&self) -> &Page {
        as_page(&self.bytes)
    }
}

impl PageMut for WriteLatch<'_> {
    #[inline]
    fn page(&self) -> &Page {
        self
    }

    #[inline(always)]
    fn put(&mut self, at: usize, bytes: &[u8]) {
        let (page, edits) = self.edit();
        page.put(at, bytes);
        edits.put(page, at..at + bytes.len());
    }

    fn shift(&mut self, from: Range<usize>, to: usize) {
        let (page, edits) = self.edit();
        edits.encode_puts(page);
        page.shift(from.clone(), to);
        edits.shift(from, to);
    }

    fn zero(&mut self, range: Range<usize>) {
        let (page, edits) = self.edit();
        edits.encode_puts(page);
        page.zero(range.clone());
        edits.zero(range);
    }
}

impl Drop for WriteLatch<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.edits.is_empty() {
            // Only a panic gets here. The half-made change must never reach the disk, and no
            // page is written once the log has stopped.
            page::set_lsn(as_page_mut(&mut self.bytes), page::HALF_MADE);
            if let Some(log) = self.pin.pool().log() {
                log.stop("a change to a page was cut short".into());
            }
            debug_assert!(std::thread::panicking(), "edits must be logged");
        }
    }
}
