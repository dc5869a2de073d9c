//! A table's rows, whatever their length: insert, replace, delete, and reading long ones.

use std::sync::Arc;

use forescan_bufmgr::{At, Damage, Demand, PagedFile, PinSet, Result, ScanIo, Tid};

use crate::heap::NewVersion;
use crate::overflow::{self, LEAST_ROOM_FOR_CHUNK, LEAST_ROOM_FOR_HEAD, LongRow};
use crate::page::MAX_INLINE;
use crate::{Conflict, Heap, HeapPage, StoredRow, Version, Writer};

/// The storage of one table.
pub struct Table {
    /// The versions that indexes point at.
    pub rows: Heap,
    /// The tails of long rows.
    pub overflow: Heap,
}

type Unless<T> = Result<Result<T, Conflict>>;

impl Table {
    /// The longest encoded row: 64 MiB of values, and room to describe them.
    pub const MAX_ROW: usize = (64 << 20) + (32 << 10);

    /// The table in these two files. Inserts fill pages to `fill_percent`.
    pub fn new(rows: Arc<PagedFile>, overflow: Arc<PagedFile>, fill_percent: u8) -> Self {
        Self {
            rows: Heap::new(rows, fill_percent, true),
            overflow: Heap::new(overflow, 100, false),
        }
    }

    /// Both heaps.
    pub fn heaps(&self) -> [&Heap; 2] {
        [&self.rows, &self.overflow]
    }

    /// Stores new rows, as far as the first that fails. [`Writer::new_rows`] then has their TIDs.
    pub fn insert<'a>(&'a self, writer: &mut Writer<'a>, mut rows: &[&[u8]]) -> Result<()> {
        while let Some(row) = rows.split_off_first() {
            self.store(writer, row, &mut rows)?;
        }
        Ok(())
    }

    /// Like [`Heap::insert`], for a row that may have to be cut.
    #[inline(always)]
    fn store<'a>(
        &'a self,
        writer: &mut Writer<'a>,
        row: &[u8],
        followers: &mut &[&[u8]],
    ) -> Result<Tid> {
        let long = match row.len() {
            length if length <= LEAST_ROOM_FOR_HEAD => None,
            length if length > MAX_INLINE => self.store_tail(writer, row, MAX_INLINE)?,
            length => {
                let room = self.rows.aim(writer, LEAST_ROOM_FOR_HEAD, length)?;
                self.store_tail(writer, row, room)?
            }
        };
        self.rows.insert(writer, new_version(row, &long), followers)
    }

    /// Replaces the version at `old`. Returns the TID for new index entries, or `None` if the old
    /// ones still serve, which they can only if the caller says `same_keys`.
    pub fn update<'a>(
        &'a self,
        writer: &mut Writer<'a>,
        old: Tid,
        row: &[u8],
        same_keys: bool,
    ) -> Unless<Option<Tid>> {
        let long = self.store_tail(writer, row, MAX_INLINE)?;
        let new = new_version(row, &long);
        Ok(match self.retire(writer, old, same_keys.then_some(new))? {
            Ok(true) => Ok(None),
            Ok(false) if new.is_long => Ok(Some(self.rows.insert(writer, new, &mut &[][..])?)),
            Ok(false) => Ok(Some(self.store(writer, row, &mut &[][..])?)),
            Err(conflict) => Err(conflict),
        })
    }

    /// Deletes the version at `old`.
    pub fn delete<'a>(&'a self, writer: &mut Writer<'a>, old: Tid) -> Unless<()> {
        Ok(self.retire(writer, old, None)?.map(drop))
    }

    /// If a row is to be cut for a page with `room`, stores its tail and gives what its version holds.
    #[inline]
    fn store_tail<'a>(
        &'a self,
        writer: &mut Writer<'a>,
        row: &[u8],
        room: usize,
    ) -> Result<Option<Vec<u8>>> {
        let Some(head) = overflow::head_for(row, room) else { return Ok(None) };
        let first_chunk = MAX_INLINE.min(row.len() - head);
        let room = self.overflow.aim(writer, LEAST_ROOM_FOR_CHUNK, first_chunk)?;
        let store = |bytes: &[u8]| {
            writer.relieve_log()?;
            self.overflow.insert(writer, NewVersion { bytes, is_long: false }, &mut &[][..])
        };
        overflow::split_off_tail(row, head, room, store).map(Some)
    }

    fn retire<'a>(
        &'a self,
        writer: &mut Writer<'a>,
        old: Tid,
        heap_only: Option<NewVersion<'_>>,
    ) -> Unless<bool> {
        let outcome = self.rows.delete(writer, old, heap_only)?;
        if outcome.is_err() || self.overflow.file.pages() == 0 {
            return Ok(outcome);
        }
        let stored = {
            let pin = writer.pins.pin(&self.rows.file, old.page)?;
            let latch = pin.read();
            let version =
                HeapPage::parse(&latch).and_then(|page| page.version(old.slot)).at(&pin)?;
            version.is_long.then(|| (version.row.bytes.to_vec(), version.xmin()))
        };
        let Some((stored, xmin)) = stored else { return Ok(outcome) };
        let mut io = ScanIo::new(writer.pins.pool(), Demand::All);
        let long = self.long_row(old, &stored)?;
        for chunk in long.chunk_tids(writer.pins, &mut io, &self.overflow)? {
            writer.relieve_log()?;
            if self.overflow.delete(writer, chunk, None)?.is_err() {
                return Err(self
                    .overflow
                    .file
                    .corrupt(chunk.page, "an overflow chunk was deleted before its row"));
            }
        }
        // Counting short tails, of which a page holds many, would make vacuum due far too often.
        let pages = long.tail_pages() as u64;
        self.overflow.add_garbage(pages);
        writer.own_garbage[1] += if xmin == writer.command.xid { pages } else { 0 };
        Ok(outcome)
    }

    fn long_row<'r>(&self, tid: Tid, stored: &'r [u8]) -> Result<LongRow<'r>> {
        LongRow::parse(stored).map_err(|damage| self.rows.file.corrupt(tid.page, damage.0))
    }

    /// The part of a row that is in its version: all of it, unless it is long.
    #[inline]
    pub(crate) fn head<'p>(version: Version<'p>) -> Result<StoredRow<'p>, Damage> {
        if version.is_long {
            LongRow::parse(version.row.bytes).map(|row| row.head.into())
        } else {
            Ok(version.row)
        }
    }

    /// The whole of a long row, from a copy of what its version at `tid` holds. No latch may be
    /// held, and the version must be visible to a snapshot that the caller holds.
    pub(crate) fn read_long(
        &self,
        pins: &PinSet,
        io: &mut ScanIo,
        tid: Tid,
        stored: &[u8],
    ) -> Result<Vec<u8>> {
        self.long_row(tid, stored)?.read(pins, io, &self.overflow)
    }
}

fn new_version<'r>(row: &'r [u8], long: &'r Option<Vec<u8>>) -> NewVersion<'r> {
    NewVersion { bytes: long.as_deref().unwrap_or(row), is_long: long.is_some() }
}
