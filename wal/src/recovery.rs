//! Finds where a log ends after a crash, and tells a torn tail from damage.
//!
//! The log ends at the first place that holds no valid record. A crash explains such a hole only
//! where the log was not yet durable, and each record says how far that was. So if any record past
//! the hole says that the hole had been durable, it is damage, and going on would lose commits.

use forescan_aio::Mode;

use crate::reader::Reader;
use crate::record::TAG;
use crate::segment::{Folder, Segment};
use crate::writer::Writer;
use crate::{Error, Lsn, Result};

/// A log that has been validated to its end.
pub(crate) struct Survey {
    folder: Folder,
    reader: Reader,
    from: Lsn,
    /// The log is known to be durable up to here.
    durable: Lsn,
    end: Lsn,
}

impl Survey {
    /// Changes nothing.
    pub fn take(folder: Folder, from: Lsn) -> Result<Self> {
        let mut reader = Reader::open(&folder, from)?;
        let (mut end, mut durable) = (from, from);
        while let Some((lsn, claim)) = reader.visit_record(end, |r| (r.lsn, r.durable))? {
            (end, durable) = (lsn, durable.max(claim));
        }
        check_hole_is_a_torn_tail(&mut reader, end)?;
        Ok(Self { folder, reader, from, durable, end })
    }

    pub fn has_records(&self) -> bool {
        self.end > self.from
    }

    /// Makes the records durable, hands them out, and returns a writer that goes on after them.
    pub fn replay<E: From<Error>>(
        mut self,
        mut apply: impl FnMut(Lsn, &[u8]) -> Result<(), E>,
    ) -> Result<Writer, E> {
        self.make_durable()?;
        let mut position = self.from;
        while position < self.end {
            let applied =
                self.reader.visit_record(position, |r| apply(r.lsn, r.payload).map(|()| r.lsn))?;
            let changed = || self.reader.corrupt_at(position, "it changed during recovery");
            position = applied.ok_or_else(changed)??;
        }
        Ok(Writer::resume(self.folder, self.reader.header_at(self.end).start, self.end)?)
    }

    /// A sync alone is not enough. After one has failed, the kernel shows the bytes that it did
    /// not write but counts them as clean, so they have to be written again.
    fn make_durable(&mut self) -> Result<()> {
        if !self.has_records() {
            return Ok(());
        }
        let header = self.reader.header_at(Lsn(self.end.0 - 1));
        let mut segment = Segment::open(&self.folder, header.start, Mode::ReadWrite)?;
        self.reader.copy(self.durable.max(header.start), self.end, |position, bytes| {
            segment.write(bytes, header.offset(position))
        })?;
        segment.sync()
    }
}

fn check_hole_is_a_torn_tail(reader: &mut Reader, hole: Lsn) -> Result<()> {
    let mut position = hole;
    loop {
        let bytes = reader.bytes_at(position, 1)?;
        if bytes.is_empty() {
            let Some(next) = reader.next_segment_start(position) else { return Ok(()) };
            position = next;
        } else if !bytes.contains(&TAG) {
            // The usual case, zeros, for which `contains` is much faster than a loop.
            position.0 += bytes.len() as u64;
        } else {
            position.0 += bytes.iter().take_while(|&&byte| byte != TAG).count() as u64;
            match reader.visit_record(position, |record| (record.lsn, record.durable))? {
                Some((_, durable)) if durable > hole => {
                    return Err(reader.corrupt_at(hole, "a record that was durable is damaged"));
                }
                Some((lsn, _)) => position = lsn,
                None => position.0 += 1,
            }
        }
    }
}
