//! Loads a new table, page by page, with no log. Its pages start out all-visible.

use std::sync::Arc;

use forescan_bufmgr::{BulkWriter, Page, PageKind, PageNo, PagedFile, Result, Tid, slotted};

use crate::heap::{NewVersion, reserve_for, room_needed};
use crate::page::{self, ALL_VISIBLE, MAX_INLINE};
use crate::table::new_version;
use crate::{CommandId, Table, VisibilityMap, Xid, overflow, visibility_map};

/// A table being loaded.
pub struct BulkTable {
    rows: BulkHeap,
    overflow: BulkHeap,
    fill_percent: u8,
}

impl BulkTable {
    /// Loads into two new, empty files.
    pub fn new(rows: Arc<PagedFile>, overflow: Arc<PagedFile>) -> Result<Self> {
        let (rows, overflow) = (BulkHeap::new(rows)?, BulkHeap::new(overflow)?);
        Ok(Self { rows, overflow, fill_percent: 100 })
    }

    /// Fills pages only so far, from now on.
    pub fn set_fill_percent(&mut self, percent: u8) {
        (self.fill_percent, self.rows.reserve) = (percent, reserve_for(percent));
    }

    /// Adds a row after the others.
    #[inline]
    pub fn push(&mut self, row: &[u8]) -> Result<Tid> {
        let store = |bytes: &[u8]| self.overflow.push(NewVersion { bytes, is_long: false });
        let long =
            (row.len() > MAX_INLINE).then(|| overflow::split_off_tail(row, store)).transpose()?;
        self.rows.push(new_version(row, &long))
    }

    /// Makes the files' content durable.
    pub fn finish(self) -> Result<Table> {
        Ok(Table::new(self.rows.finish()?, self.overflow.finish()?, self.fill_percent))
    }
}

struct BulkHeap {
    writer: BulkWriter,
    reserve: usize,
    page: Box<Page>,
    /// The map page of the pages being written, which takes its place in the file later.
    map: Box<Page>,
    map_number: Option<PageNo>,
}

fn visible_page() -> Page {
    let mut page = slotted::empty(PageKind::Heap);
    page::set_flags(&mut page, ALL_VISIBLE);
    page
}

impl BulkHeap {
    fn new(file: Arc<PagedFile>) -> Result<Self> {
        Ok(Self {
            writer: BulkWriter::new(file)?,
            reserve: 0,
            page: Box::new(visible_page()),
            map: Box::new(PageKind::HeapMap.blank()),
            map_number: None,
        })
    }

    #[inline]
    fn push(&mut self, new: NewVersion<'_>) -> Result<Tid> {
        if self.map_number.is_none()
            || slotted::free_space(&self.page) < room_needed(new.bytes, self.reserve)
        {
            self.start_page()?;
        }
        let frozen = CommandId { xid: Xid::FROZEN, cid: 0 };
        let slot = page::add_version(&mut *self.page, frozen, new.tag(), new.bytes);
        Ok(Tid { page: self.writer.next_page(), slot })
    }

    fn start_page(&mut self) -> Result<()> {
        self.end_page()?;
        if VisibilityMap::owns(self.writer.next_page()) {
            self.end_map()?;
            self.map_number = Some(self.writer.append(&self.map)?);
        }
        Ok(())
    }

    fn end_page(&mut self) -> Result<()> {
        if slotted::count(&self.page) > 0 {
            let number = self.writer.append(&self.page)?;
            self.map[visibility_map::offset_of(number)] = visibility_map::entry_for(&self.page);
            *self.page = visible_page();
        }
        Ok(())
    }

    fn end_map(&mut self) -> Result<()> {
        let map = std::mem::replace(&mut *self.map, PageKind::HeapMap.blank());
        self.map_number.map_or(Ok(()), |number| self.writer.rewrite(number, &map))
    }

    fn finish(mut self) -> Result<Arc<PagedFile>> {
        self.end_page()?;
        self.end_map()?;
        self.writer.finish()
    }
}
