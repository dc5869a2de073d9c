//! Brings pages into the cache, or drops them from it.

use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use forescan_bufmgr::{PageNo, PageSequence, PagedFile, PinSet};

use crate::Result;
use crate::api::database::WeakDatabase;

/// The 8 KiB pages of a table or an index, or a range of them.
///
#[doc = shop!()]
/// orders.pages().evict()?;
/// assert_eq!(orders.pages().cached()?, 0);
/// orders.pages().prewarm()?;
/// assert_eq!(orders.pages().cached()?, orders.pages().count());
/// # Ok::<(), forescan::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Pages {
    db: WeakDatabase,
    files: Vec<Arc<PagedFile>>,
    range: Range<u32>,
}

impl Pages {
    pub(crate) fn new(db: WeakDatabase, files: Vec<Arc<PagedFile>>) -> Self {
        Self { db, files, range: 0..u32::MAX }
    }

    /// Only the pages with these numbers. The tails of a table's long rows are then left out.
    pub fn range(mut self, numbers: impl RangeBounds<u32>) -> Self {
        let start = match numbers.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match numbers.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => u32::MAX,
        };
        self.files.truncate(1);
        Self { range: start..end, ..self }
    }

    fn within(&self, file: &PagedFile) -> Range<u32> {
        self.range.start..self.range.end.min(file.pages())
    }

    /// How many there are.
    pub fn count(&self) -> u64 {
        self.files.iter().map(|file| self.within(file).len() as u64).sum()
    }

    /// How many are in the cache.
    pub fn cached(&self) -> Result<u64> {
        let db = self.db.upgrade()?;
        let cached =
            |file: &Arc<PagedFile>| db.storage().pool.resident_pages(file, self.within(file));
        Ok(self.files.iter().map(cached).sum::<usize>() as u64)
    }

    /// Reads them into the cache, in order. If they do not all fit, some leave it again.
    pub fn prewarm(&self) -> Result<()> {
        let db = self.db.upgrade()?;
        let pins = PinSet::new(&db.storage().pool);
        for file in &self.files {
            let mut pages = PageSequence::new(&pins, file, self.within(file).map(PageNo));
            while pages.next_pin()?.is_some() {}
        }
        Ok(())
    }

    /// Drops them from the cache, writing those that have changed. Pages in use stay.
    pub fn evict(&self) -> Result<()> {
        let db = self.db.upgrade()?;
        for file in &self.files {
            db.storage().pool.evict(file, self.range.clone())?;
        }
        Ok(())
    }

    /// Drops them from the cache, and their whole files from the operating system's too, so that the
    /// next scan reads from the disk. It needs no privileges.
    pub fn evict_everywhere(&self) -> Result<()> {
        self.evict()?;
        let db = self.db.upgrade()?;
        Ok(self.files.iter().try_for_each(|file| db.storage().pool.drop_os_cache(file))?)
    }
}

impl std::fmt::Debug for Pages {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pages").field("count", &self.count()).finish_non_exhaustive()
    }
}
