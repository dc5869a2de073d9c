//! Builds a tree from sorted entries, a level at a time, with no log.
//!
//! Each level's pages are consecutive in the file, so the leaves of a scan combine into long reads.

use std::sync::Arc;

use forescan_bufmgr::slotted::{self, CAPACITY, SLOT_SIZE};
use forescan_bufmgr::{BulkWriter, Page, PageKind, PagedFile, Pool, Result};
use forescan_index::Tape;

use crate::ROOT;
use crate::node::{self, CHILD_SIZE, RIGHT_AT};

/// Left free in each page, so that the first inserts do not split them all.
const RESERVE: usize = CAPACITY / 10;

/// A tree being built.
pub(crate) struct Builder<'a> {
    pool: &'a Pool,
    writer: BulkWriter,
    level: u16,
    page: Box<Page>,
    is_first_page: bool,
    /// The separator before the page being filled.
    low_key: Vec<u8>,
    /// Each entry waits here for the next, which says how long the high key would have to be.
    waiting: Option<Vec<u8>>,
    /// The separator before `waiting`.
    separator: Vec<u8>,
    /// The entries of the level above.
    downlinks: Tape,
}

impl<'a> Builder<'a> {
    /// Builds into a new, empty file.
    pub(crate) fn new(pool: &'a Pool, file: Arc<PagedFile>) -> Result<Self> {
        let mut writer = BulkWriter::new(file)?;
        // Page 0, and a place for the root.
        for _ in 0..=ROOT.0 {
            writer.append(&PageKind::TreeMeta.blank())?;
        }
        Ok(Self::for_level(pool, writer, 0))
    }

    fn for_level(pool: &'a Pool, writer: BulkWriter, level: u16) -> Self {
        Self {
            pool,
            writer,
            level,
            page: Box::new(node::empty(level, None, None, &[])),
            is_first_page: true,
            low_key: Vec::new(),
            waiting: None,
            separator: Vec::new(),
            downlinks: Tape::new(pool.disk(), pool.folder()),
        }
    }

    /// Adds an entry that is above all before it.
    #[inline]
    pub(crate) fn push(&mut self, entry: &[u8]) -> Result<()> {
        let Some(mut waiting) = self.waiting.take() else {
            self.waiting = Some(entry.to_vec());
            return Ok(());
        };
        let next_separator = match self.level {
            0 => node::separator(&waiting, entry),
            _ => &entry[..entry.len() - CHILD_SIZE],
        };
        self.place(&waiting, next_separator.len())?;
        self.separator.clear();
        self.separator.extend_from_slice(next_separator);
        waiting.clear();
        waiting.extend_from_slice(entry);
        self.waiting = Some(waiting);
        Ok(())
    }

    /// Puts an entry where there is room for it, and for the high key should it be the last there.
    #[inline]
    fn place(&mut self, entry: &[u8], high_key: usize) -> Result<()> {
        if slotted::free_space(&self.page) < entry.len() + SLOT_SIZE + high_key.max(RESERVE) {
            let mut next = self.writer.next_page();
            next.0 += 1;
            node::set_link(&mut *self.page, RIGHT_AT, Some(next));
            slotted::store(&mut *self.page, 0, 0, &[&self.separator]);
            self.end_page()?;
            self.low_key.clone_from(&self.separator);
        }
        node::push(&mut self.page, 0, &[entry]);
        Ok(())
    }

    fn end_page(&mut self) -> Result<()> {
        let number = self.writer.append(&self.page)?;
        *self.page = node::empty(self.level, Some(number), None, &[]);
        self.is_first_page = false;
        self.downlinks.push([&self.low_key, &number.0.to_le_bytes()])
    }

    /// Builds the upper levels, and makes the file's content durable.
    pub(crate) fn finish(mut self) -> Result<()> {
        loop {
            if let Some(last) = self.waiting.take() {
                self.place(&last, 0)?;
            }
            if self.is_first_page && self.level > 0 {
                self.writer.rewrite(ROOT, &self.page)?;
                return self.writer.finish().map(drop);
            }
            self.end_page()?;
            let mut downlinks = self.downlinks.rewind()?;
            self = Self::for_level(self.pool, self.writer, self.level + 1);
            while downlinks.advance()? {
                self.push(downlinks.current())?;
            }
        }
    }
}
