//! Pins, and the set that owns them.
//!
//! A pin keeps a page from being evicted. Each frame counts its pins in a reference count that all
//! threads share, and changing that is slow when several cores do it. So each scan or writer has a
//! [`PinSet`] of *private refcounts*, as a PostgreSQL backend has, and takes only one shared pin on
//! a page:
//!
//! ```text
//!                      private count    the frame's count
//!  pin page 7          1                + 1
//!  pin page 7 again    2
//!  drop one pin        1
//!  drop the other      0                - 1
//! ```
//!
//! A set releases whatever it still holds when it is dropped, so even a leaked [`Pin`] does not
//! keep its frame for ever.

use std::cell::{Cell, RefCell};
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use crate::frame::{Frame, FrameId, Status};
use crate::refcounts::PrivateRefcounts;
use crate::{Error, Page, PageId, PageNo, PagedFile, Pool, ReadLatch, Result};
use crate::{PageFinder, WriteLatch, cpu_prefetch};

/// The pins of one scan or writer.
pub struct PinSet {
    pool: Arc<Pool>,
    counts: RefCell<PrivateRefcounts<FrameId>>,
    most_pinned: Cell<usize>,
    waited: Cell<Duration>,
}

impl PinSet {
    /// An empty set. It allocates nothing.
    #[inline]
    pub fn new(pool: &Arc<Pool>) -> Self {
        let (counts, most_pinned, waited) = Default::default();
        Self { pool: pool.clone(), counts, most_pinned, waited }
    }

    /// The pool that the pins are in.
    #[inline]
    pub fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }

    /// The most pages that it has held at once.
    pub fn most_pinned(&self) -> usize {
        self.most_pinned.get()
    }

    /// How long it has been blocked on pages that were not in the pool.
    #[inline]
    pub fn time_waited(&self) -> Duration {
        self.waited.get()
    }

    /// Does something that blocks on a page, and counts the time.
    #[inline(never)]
    fn timing<T>(&self, wait: impl FnOnce() -> T) -> T {
        let start = self.pool.disk().now();
        let outcome = wait();
        self.count_wait(self.pool.disk().now().saturating_sub(start));
        outcome
    }

    pub(crate) fn count_wait(&self, time: Duration) {
        self.waited.set(self.waited.get() + time);
    }

    /// Pins a page if it is in the pool and ready. Never blocks.
    #[inline(always)]
    pub fn try_pin<'a>(&'a self, file: &'a PagedFile, page: PageNo) -> Option<Pin<'a>> {
        let id = file.page_id(page);
        let repeated = self.counts.borrow_mut().repeat(id);
        if let Some(frame) = repeated {
            return Some(self.guard(file, id, frame));
        }
        let (frame, status) = self.pool.frames.find(id)?;
        if status != Status::Ready {
            self.pool.frames[frame].unpin();
            return None;
        }
        Some(self.adopt(file, id, frame))
    }

    /// Pins a page, reading it if need be.
    #[inline]
    pub fn pin<'a>(&'a self, file: &'a PagedFile, page: PageNo) -> Result<Pin<'a>> {
        self.try_pin(file, page).map_or_else(|| self.timing(|| self.pin_missing(file, page)), Ok)
    }

    /// For looking at pages of `file` without pinning them.
    #[inline(always)]
    pub fn finder(&self, file: &PagedFile) -> PageFinder<'_> {
        PageFinder { table: self.pool.frames.table(), file: file.id() }
    }

    /// Adds a page with the given content to the end of a file, and logs it. `content` is told the
    /// page's number.
    pub fn extend<'a>(
        &'a self,
        file: &'a PagedFile,
        content: impl FnOnce(PageNo) -> Page,
    ) -> Result<Pin<'a>> {
        let _growth = file.growth.lock();
        let page = file.page_after(file.pages())?;
        let pin = self.pin_to_overwrite(file, page)?;
        let mut latch = pin.write();
        latch.replace(&content(page));
        latch.log();
        drop(latch);
        file.grow_to(page.0 + 1);
        Ok(pin)
    }

    /// Takes over a shared pin on a ready frame.
    #[inline(always)]
    pub(crate) fn adopt<'a>(&'a self, file: &'a PagedFile, id: PageId, frame: FrameId) -> Pin<'a> {
        let mut counts = self.counts.borrow_mut();
        counts.insert(id, frame);
        self.most_pinned.set(self.most_pinned.get().max(counts.len()));
        let pin = self.guard(file, id, frame);
        pin.frame.touch();
        pin
    }

    #[inline(always)]
    fn guard<'a>(&'a self, file: &'a PagedFile, id: PageId, frame_id: FrameId) -> Pin<'a> {
        crate::pause::count_pin();
        Pin { set: self, file, frame: &self.pool.frames[frame_id], frame_id, page: id.page() }
    }
}

impl Drop for PinSet {
    fn drop(&mut self) {
        // A `Pin` borrows its set, so any that are still counted were leaked.
        self.counts.get_mut().values().for_each(|frame| self.pool.frames[frame].unpin());
    }
}

/// Keeps a page in its frame.
pub struct Pin<'a> {
    set: &'a PinSet,
    file: &'a PagedFile,
    pub(crate) frame: &'a Frame,
    frame_id: FrameId,
    page: PageNo,
}

impl Pin<'_> {
    /// The page's number.
    #[inline]
    pub fn page(&self) -> PageNo {
        self.page
    }

    #[inline]
    pub(crate) fn id(&self) -> PageId {
        self.file.page_id(self.page)
    }

    pub(crate) fn pool(&self) -> &Pool {
        &self.set.pool
    }

    /// Latches the page for reading.
    #[inline]
    pub fn read(&self) -> ReadLatch<'_> {
        ReadLatch(self.frame.latch.read())
    }

    /// Latches the page for reading, unless that means waiting.
    #[inline]
    pub fn try_read(&self) -> Option<ReadLatch<'_>> {
        self.frame.latch.try_read().map(ReadLatch)
    }

    /// Lets the page be read optimistically until it is next changed or evicted. `held` is its latch.
    /// Those reads get `digest` back with the page, so it must depend only on the page's bytes.
    #[inline]
    pub fn open(&self, held: &ReadLatch<'_>, digest: NonZeroU64) {
        self.frame.latch.open(&held.0, digest);
    }

    /// Latches the page for writing.
    #[inline]
    pub fn write(&self) -> WriteLatch<'_> {
        WriteLatch::new(self, self.frame.latch.write())
    }

    /// Latches the page for an optional change, such as pruning by a reader. Gives `None` if that
    /// means waiting, or if the log is absent, has stopped or has a long backlog, which a reader
    /// should not have to write out.
    pub fn try_write(&self) -> Option<WriteLatch<'_>> {
        const LONG_BACKLOG: u64 = 4 << 20;
        self.pool().log().filter(|log| log.backlog() < LONG_BACKLOG && !log.is_stopped())?;
        Some(WriteLatch::new(self, self.frame.latch.try_write()?))
    }

    /// Whether the page will have to be written anyway.
    pub fn is_dirty(&self) -> bool {
        self.frame.state().is_dirty()
    }

    /// Starts to bring the page's byte at `offset` into the CPU's cache.
    #[inline]
    pub fn warm_up(&self, offset: usize) {
        cpu_prefetch(self.set.pool.frames.table().address(self.frame_id) + offset);
    }

    /// The error for damage to this page.
    #[cold]
    pub fn corrupt(&self, detail: impl Into<String>) -> Box<Error> {
        self.file.corrupt(self.page, detail)
    }
}

impl Drop for Pin<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.set.counts.borrow_mut().release(self.id()).is_some() {
            self.frame.unpin();
        }
    }
}
