//! Puts the stream of records into segment files, in an order that any crash leaves readable.
//!
//! A crash can leave valid records beyond a hole. Recovery ends the log at the hole, and they must
//! not come back when new records fill it. So nothing is written where old bytes could follow:
//!
//! - before the first write after recovery, the rest of the segment is durably zeroed;
//! - before a write reaches the end of a segment, the next is durably replaced by an empty one.
//!
//! A segment is synced before the next is written to, so only the last one is ever in doubt.
//!
//! A sector that holds durable records is written again when more are added to it. This relies on
//! the device: losing power during that write must leave each byte either old or new.

use std::ops::Range;

use forescan_aio::Draft;

use crate::record::{self, Salt};
use crate::segment::{Folder, HEADER_BYTES, Header, Segment};
use crate::{Lsn, Result};

/// A sync that has to record a longer file takes about twice as long, so small commits write into
/// space that was zeroed ahead. The step quadruples from the first size, which keeps a tiny database
/// tiny, to the second. That bounds what opening the log has to read, and is long enough that only
/// one commit in hundreds waits for a step, even if each logs a full-page image.
const FIRST_STEP_BYTES: u64 = 16 << 10;
const LAST_STEP_BYTES: u64 = 2 << 20;
/// For a flush this long, writing every byte twice would cost more than growing the file.
const BULK_BYTES: u64 = 32 << 10;
/// A segment of dead records is worth replacing, at the cost of two syncs, past this length.
const RESTART_BYTES: u64 = 64 << 10;
/// Its replacement takes over at most this much, which is a checkpoint's own record.
const CARRIED_BYTES: u64 = 32;

/// Linux caches a file in pieces as large as the writes that made it, and a sync walks all of a dirty
/// piece. Zeros are written in pieces of about this many flushes: smaller ones would cost more in calls.
const FLUSHES_PER_PIECE: u64 = 16;
const LEAST_PIECE_BYTES: usize = 4096;

static ZEROS: [u8; 64 << 10] = [0; _];

pub(crate) struct Writer {
    folder: Folder,
    segment: Segment,
    /// Where the next byte goes: always inside `segment`.
    position: Lsn,
    synced: Lsn,
    step_bytes: u64,
    /// Whether what lies past `position` is known to be durably free of records.
    is_clean: bool,
    /// The descriptors for the next segment, if they have been opened ahead.
    spare: Option<Draft>,
}

impl Writer {
    /// Starts a log, in place of any that the folder holds.
    pub fn create(folder: Folder, salt: Salt, segment_bytes: u64, start: Lsn) -> Result<Self> {
        for old in folder.starts()? {
            folder.disk.remove(&folder.path(old))?;
        }
        let header = Header::new(salt, segment_bytes, start, folder.disk.random() as u32);
        let segment = Segment::create(&folder, folder.draft()?, header, &[])?;
        Ok(Self { is_clean: true, ..Self::resume(folder, segment, start) })
    }

    /// Goes on from a `position` in `segment`. Nothing is written until there is a need.
    pub fn resume(folder: Folder, segment: Segment, position: Lsn) -> Self {
        Self {
            folder,
            segment,
            position,
            synced: position,
            step_bytes: FIRST_STEP_BYTES,
            is_clean: false,
            spare: None,
        }
    }

    pub fn position(&self) -> Lsn {
        self.position
    }

    pub fn salt(&self) -> Salt {
        self.segment.header.salt
    }

    /// Opens files ahead, so that half a segment can be written without opening any.
    pub fn reserve(&mut self) -> Result<()> {
        self.clean_tail()?;
        if self.position >= self.reserved_until() {
            self.spare = Some(self.folder.draft()?);
        }
        Ok(())
    }

    /// The position up to which [`reserve`](Self::reserve) has nothing to do.
    pub fn reserved_until(&self) -> Lsn {
        let header = &self.segment.header;
        let half = header.position(header.full_length / 2);
        match (self.is_clean, &self.spare) {
            (false, _) => Lsn(0),
            (true, None) => half,
            (true, Some(_)) => Lsn(half.0 + header.full_length - HEADER_BYTES),
        }
    }

    /// If a file cannot be opened, the bytes up to the new position have been written, and no more.
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            self.clean_tail()?;
            let header = self.segment.header;
            let room = (header.end().0 - self.position.0) as usize;
            let next =
                (bytes.len() >= room).then(|| self.create_at(header.end(), header.successor, &[]));
            let next = next.transpose()?;
            let (piece, rest) = bytes.split_at(room.min(bytes.len()));
            self.segment.write(piece, header.offset(self.position))?;
            self.position.0 += piece.len() as u64;
            bytes = rest;
            if let Some(next) = next {
                // Without this note, losing the next file would look like the end of the log.
                self.segment.header.successor = Some(next.header.tag.max(1));
                self.segment.write_header()?;
                self.segment.sync()?;
                self.segment = next;
            }
        }
        Ok(())
    }

    /// Hints that the bytes from `start` on should set out for the device.
    pub fn start_writeback(&self, start: Lsn) {
        let header = &self.segment.header;
        let start = start.max(header.start);
        self.segment.file.start_writeback(header.offset(start), self.position.0 - start.0);
    }

    pub fn sync(&mut self) -> Result<()> {
        let Segment { header, length, .. } = self.segment;
        let is_out_of_space = header.offset(self.position) == length;
        let flushed = self.position.0 - self.synced.0;
        if is_out_of_space && flushed < BULK_BYTES {
            let end = (length + self.step_bytes).next_multiple_of(4096).min(header.full_length);
            let piece = (flushed * FLUSHES_PER_PIECE).next_power_of_two() as usize;
            self.zero(length..end, piece.clamp(LEAST_PIECE_BYTES, ZEROS.len()))?;
            self.step_bytes = (self.step_bytes * 4).min(LAST_STEP_BYTES);
        }
        self.segment.sync()?;
        self.synced = self.position;
        Ok(())
    }

    /// Returns the segments that hold nothing from `needed` on, which can now be removed.
    pub fn release_before(
        &mut self,
        needed: Lsn,
        mut starts: Vec<Lsn>,
        may_restart: bool,
    ) -> Result<Vec<Lsn>> {
        let start = self.segment.header.start;
        // If next to nothing is needed, go on in a new file, so that an idle database has a tiny log.
        if may_restart
            && self.position.0 - needed.0 <= CARRIED_BYTES
            && self.synced == self.position
            && needed > start
            && self.segment.length > RESTART_BYTES
            && starts.last() == Some(&start)
        {
            let mut carried = vec![0; (self.position.0 - needed.0) as usize];
            self.segment.file.read_exact_at(&mut carried, self.segment.header.offset(needed))?;
            self.segment = self.create_at(needed, None, &carried)?;
            self.is_clean = true;
            return Ok(starts);
        }
        starts.truncate(starts.partition_point(|&start| start <= needed).saturating_sub(1));
        if !starts.is_empty() {
            self.clean_tail()?;
        }
        Ok(starts)
    }

    /// A segment that replaces another must keep its `tag`, which the one before it may have noted.
    fn create_at(&mut self, start: Lsn, tag: Option<u32>, records: &[u8]) -> Result<Segment> {
        let tag = tag.unwrap_or_else(|| self.folder.disk.random() as u32);
        let Header { salt, full_length, .. } = self.segment.header;
        let draft = self.spare.take().map_or_else(|| self.folder.draft(), Ok)?;
        Segment::create(&self.folder, draft, Header::new(salt, full_length, start, tag), records)
    }

    /// Durably erases whatever an earlier process left past the end. Seeing zeros there proves
    /// nothing, as they may come from a write whose sync failed.
    fn clean_tail(&mut self) -> Result<()> {
        if self.is_clean {
            return Ok(());
        }
        let (offset, length) = (self.segment.header.offset(self.position), self.segment.length);
        if offset == HEADER_BYTES {
            // The process that made an empty segment may have died before its name was durable.
            self.segment = self.create_at(self.position, Some(self.segment.header.tag), &[])?;
        } else if offset < length {
            // Half-done zeroing could complete a torn record that lacks only zeros. So if there
            // is a record here, its tag goes first.
            let mut header = [0; record::HEADER_BYTES];
            let header = &mut header[..record::HEADER_BYTES.min((length - offset) as usize)];
            self.segment.file.read_exact_at(header, offset)?;
            if header.iter().any(|&byte| byte != 0) {
                self.segment.write(&[0], offset)?;
                self.segment.sync()?;
            }
            self.zero(offset..length, ZEROS.len())?;
            self.segment.sync()?;
        }
        self.is_clean = true;
        Ok(())
    }

    fn zero(&mut self, Range { start, end }: Range<u64>, piece_bytes: usize) -> Result<()> {
        (start..end).step_by(piece_bytes).try_for_each(|offset| {
            self.segment.write(&ZEROS[..piece_bytes.min((end - offset) as usize)], offset)
        })
    }
}
