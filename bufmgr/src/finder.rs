//! Looks for pages in the pool without pinning them, and asks the CPU for their bytes ahead of use.

use forescan_aio::{cpu_prefetch, cpu_prefetch_for_later};

use crate::frames::PageTable;
use crate::{FileId, OpenPage, PageId, PageNo};

/// Finds the pages of one file. It never blocks.
#[derive(Clone, Copy)]
pub struct PageFinder<'a> {
    pub(crate) table: PageTable<'a>,
    pub(crate) file: FileId,
}

impl<'a> PageFinder<'a> {
    /// Finds a page that has been [opened](crate::Pin::open), for an
    /// [`OptimisticRead`](crate::OptimisticRead), and starts to bring its bytes at
    /// `offsets` into the CPU's cache.
    #[inline(always)]
    pub fn find_open(self, page: PageNo, offsets: &[usize]) -> Option<OpenPage<'a>> {
        let id = PageId::new(self.file, page);
        let (frame_id, frame) = self.table.locate(id).filter(|(_, frame)| frame.latch.is_open())?;
        frame.touch();
        let bytes = self.table.address(frame_id);
        offsets.iter().for_each(|offset| cpu_prefetch(bytes + offset));
        Some(OpenPage { frame, id })
    }

    /// Starts to bring into the CPU's cache what holding a page and reading it at `offsets` will need.
    #[inline(always)]
    pub fn warm_up(self, page: PageNo, offsets: &[usize]) {
        if let Some(frame) = self.table.guess(PageId::new(self.file, page)) {
            let bytes = self.table.address(frame);
            offsets.iter().for_each(|offset| cpu_prefetch_for_later(bytes + offset));
        }
    }
}
