//! The pages of a file whose newest contents are not in it, and cannot be written to it.
//!
//! On a miss the pool asks the overlay before the file. Each page in it is an image in memory, some
//! log records, or an image and the records that follow it:
//!
//! - A database that is opened without replaying its log notes where each page's records are. The
//!   first of them is a full-page image, so the page is rebuilt from the log alone.
//! - A database that has stopped writing sets dirty pages aside as images, to free their frames.
//!
//! Nothing ever leaves an overlay: it takes a recovery to bring the file up to date.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};

use forescan_wal::Records;
use hashbrown::HashMap;
use parking_lot::{Mutex, RwLock};

use crate::{Lsn, PAGE_SIZE, Page, PageNo, PagedFile, Result, redo};

/// A page with this many records is rebuilt once and kept as an image. That takes no more memory
/// than their positions did, and bounds the cost of a miss.
const MOST_RECORDS: usize = PAGE_SIZE / size_of::<Lsn>();

/// The log that the overlays of a database read.
pub(crate) type SharedRecords = Arc<Mutex<Records>>;

#[derive(Default)]
pub(crate) struct Overlay {
    /// Spares the usual file, whose overlay is empty, the lock.
    is_used: AtomicBool,
    pages: RwLock<HashMap<PageNo, History>>,
    log: OnceLock<SharedRecords>,
}

#[derive(Default)]
struct History {
    image: Option<Box<Page>>,
    /// Where each record starts, oldest first.
    records: Vec<Lsn>,
}

impl Overlay {
    /// Whether the file is out of date for any of these pages.
    #[inline]
    pub(crate) fn covers(&self, mut pages: Range<u32>) -> bool {
        self.is_used.load(Acquire)
            && pages.any(|page| self.pages.read().contains_key(&PageNo(page)))
    }

    /// Makes `image` the page's contents.
    pub(crate) fn set_aside(&self, page: PageNo, image: &Page) {
        let history = History { image: Some(Box::new(*image)), records: Vec::new() };
        self.pages.write().insert(page, history);
        self.is_used.store(true, Release);
    }
}

impl PagedFile {
    /// Notes that the record at `start` changes a page, or replaces it if it `is_whole`.
    pub(crate) fn note_record(
        &self,
        page: PageNo,
        log: &SharedRecords,
        start: Lsn,
        is_whole: bool,
    ) -> Result<()> {
        self.overlay.log.get_or_init(|| log.clone());
        self.overlay.is_used.store(true, Release);
        let mut pages = self.overlay.pages.write();
        if is_whole {
            pages.insert(page, History::default());
        }
        let Some(history) = pages.get_mut(&page) else {
            return Err(self.corrupt(page, "the log changes it without first giving all of it"));
        };
        history.records.push(start);
        if history.records.len() == MOST_RECORDS {
            let mut image = Box::new([0; PAGE_SIZE]);
            self.rebuild(page, history, &mut image)?;
            *history = History { image: Some(image), records: Vec::new() };
        }
        Ok(())
    }

    /// Gets a page from the overlay, and says whether it is there.
    pub(crate) fn read_overlay(&self, page: PageNo, into: &mut Page) -> Result<bool> {
        if !self.overlay.is_used.load(Acquire) {
            return Ok(false);
        }
        match self.overlay.pages.read().get(&page) {
            Some(history) => self.rebuild(page, history, into).map(|()| true),
            None => Ok(false),
        }
    }

    fn rebuild(&self, page: PageNo, history: &History, into: &mut Page) -> Result<()> {
        if let Some(image) = &history.image {
            *into = **image;
        }
        let Some(log) = self.overlay.log.get() else { return Ok(()) };
        let (mut log, id) = (log.lock(), self.page_id(page));
        for &start in &history.records {
            let applied = log.visit(start, |lsn, record| redo::apply_to(id, into, lsn, record))?;
            applied.ok_or_else(|| self.corrupt(page, redo::MALFORMED))?;
        }
        Ok(())
    }
}
