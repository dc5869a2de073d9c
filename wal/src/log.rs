//! The log as threads share it: appends to memory, and turns at writing it out.
//!
//! There is one [`Writer`]. A thread that needs a flush takes it and flushes for everyone, while
//! appends go on into a second buffer. Those who arrive meanwhile wait; then they either find their
//! records durable, or one of them flushes for the rest.
//!
//! A failed write or sync stops the log, as nobody knows what the files then hold. A file that
//! cannot be opened only fails the call: the records stay in memory for the next one.

use std::ops::DerefMut;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{fmt, mem, thread};

use forescan_aio::Disk;
use parking_lot::{Condvar, Mutex};

use crate::reader::Reader;
use crate::record::{self, Salt};
use crate::segment::{self, Folder};
use crate::writer::Writer;
use crate::{Error, Lsn, Result};

/// Records are written out once this many bytes are waiting. That is enough to make a write cheap, and
/// little enough to stay in the processor's cache. While the log is busy, twice as many may wait.
const BACKLOG_BYTES: u64 = 1 << 20;

/// How long a commit that has been appended waits for a segment that cannot be opened.
const OPEN_ATTEMPTS: u32 = 1000;
const OPEN_PAUSE: Duration = Duration::from_millis(10);

/// A write-ahead log. Dropping it writes nothing, so flush first.
pub struct Wal {
    folder: Folder,
    tail: Mutex<Tail>,
    /// `None` while some thread has its turn, and in a log that was stopped from the start.
    output: Mutex<Option<Output>>,
    turn_ended: Condvar,
    end: AtomicU64,
    written: AtomicU64,
    durable: AtomicU64,
    /// See [`Writer::reserved_until`].
    reserved_until: AtomicU64,
    stop_cause: OnceLock<String>,
}

/// The records that no writer has taken yet.
struct Tail {
    bytes: Vec<u8>,
    /// How many of the bytes are whole records: all, unless an `encode` panicked.
    whole: usize,
    redo_point: Lsn,
}

struct Output {
    writer: Writer,
    /// Sealed records that are still to be written. When empty, it trades places with the tail's.
    unwritten: Vec<u8>,
}

impl Wal {
    /// Durably creates an empty log, in place of any that `dir` holds. `segment_bytes` is the
    /// length of a full file, and is brought within 1 KiB to 1 GiB.
    pub fn create(disk: &Disk, dir: &Path, segment_bytes: u64) -> Result<Wal> {
        // In the first segment, positions and file offsets are then the same.
        Self::create_at(disk, dir, segment_bytes, Lsn(segment::HEADER_BYTES))
    }

    /// Like [`create`](Self::create), for pages that have seen a log up to `start`.
    pub fn create_at(disk: &Disk, dir: &Path, segment_bytes: u64, start: Lsn) -> Result<Wal> {
        let folder = Folder::new(disk, dir);
        let segment_bytes = segment_bytes.clamp(segment::MIN_BYTES, segment::MAX_BYTES);
        let writer = Writer::create(folder.clone(), Salt(disk.random()), segment_bytes, start)?;
        Ok(Self::new(folder, Some(writer), start, start))
    }

    pub(crate) fn new(folder: Folder, writer: Option<Writer>, redo_point: Lsn, end: Lsn) -> Self {
        Self {
            folder,
            tail: Mutex::new(Tail { bytes: Vec::new(), whole: 0, redo_point }),
            output: Mutex::new(writer.map(|writer| Output { writer, unwritten: Vec::new() })),
            turn_ended: Condvar::new(),
            end: end.0.into(),
            written: end.0.into(),
            durable: end.0.into(),
            reserved_until: AtomicU64::new(0),
            stop_cause: OnceLock::new(),
        }
    }

    /// Appends a record to memory and returns its LSN. It never does or waits for I/O.
    ///
    /// `encode` runs under the append lock. It is told the redo point, and must only append its
    /// payload to the vector. One longer than [`record::MAX_PAYLOAD_BYTES`] stops the log.
    pub fn append(&self, encode: impl FnOnce(&mut Vec<u8>, Lsn)) -> Lsn {
        self.append_framed(false, encode)
    }

    /// Like [`append`](Self::append), for a record that may be [brief](record). It then does not say
    /// how far the log was durable, so this is for changes to pages, and never for a commit.
    #[inline(always)]
    pub fn append_brief(&self, encode: impl FnOnce(&mut Vec<u8>, Lsn)) -> Lsn {
        self.append_framed(true, encode)
    }

    #[inline(always)]
    fn append_framed(&self, may_be_brief: bool, encode: impl FnOnce(&mut Vec<u8>, Lsn)) -> Lsn {
        let mut tail = self.tail.lock();
        let Tail { bytes, whole, redo_point } = &mut *tail;
        bytes.truncate(*whole);
        let length =
            record::frame(bytes, may_be_brief && *whole > 0, |bytes| encode(bytes, *redo_point));
        if length > record::MAX_PAYLOAD_BYTES {
            self.stop(format!("a log record of {length} bytes is too long"));
        }
        let end = self.end().0 + (bytes.len() - *whole) as u64;
        *whole = bytes.len();
        self.end.store(end, Ordering::Release);
        Lsn(end)
    }

    /// Moves the end of a stopped log, which another process writes.
    pub fn follow_to(&self, end: Lsn) {
        debug_assert!(self.is_stopped());
        for position in [&self.end, &self.written, &self.durable] {
            position.store(end.0, Ordering::Release);
        }
    }

    /// Moves the redo point to the end, between two appends, and returns it.
    pub fn mark_redo_point(&self) -> Lsn {
        let mut tail = self.tail.lock();
        tail.redo_point = self.end();
        tail.redo_point
    }

    /// Where the next record will start.
    #[inline]
    pub fn end(&self) -> Lsn {
        Lsn(self.end.load(Ordering::Acquire))
    }

    /// The position up to which records will survive a crash.
    #[inline]
    pub fn durable(&self) -> Lsn {
        Lsn(self.durable.load(Ordering::Acquire))
    }

    /// How many bytes are only in memory.
    #[inline]
    pub fn backlog(&self) -> u64 {
        let written = self.written.load(Ordering::Acquire);
        self.end().0.saturating_sub(written)
    }

    /// Returns once the log is durable up to `up_to`, or to its end if that comes first.
    pub fn flush(&self, up_to: Lsn) -> Result<()> {
        let target = up_to.min(self.end());
        let Some(mut turn) = self.take_turn(|| self.durable() >= target)? else { return Ok(()) };
        self.write_tail(&mut turn)?;
        self.stop_on_failure(turn.writer.sync())?;
        self.durable.store(turn.writer.position().0, Ordering::Release);
        Ok(())
    }

    /// Opens ahead whatever flushing the next records will need, and fails if the log has stopped.
    /// A commit calls it before it appends its record, which it cannot take back.
    pub fn reserve(&self) -> Result<()> {
        self.check_running()?;
        let is_reserved = || self.end().0 < self.reserved_until.load(Ordering::Acquire);
        let Some(mut turn) = self.take_turn(is_reserved)? else { return Ok(()) };
        if self.end() >= turn.writer.reserved_until() {
            self.write_tail(&mut turn)?;
            self.stop_on_failure(turn.writer.reserve())?;
        }
        Ok(())
    }

    /// Like [`flush`](Self::flush), for records that were appended after [`reserve`](Self::reserve).
    /// It fails only if the log has stopped, so a commit that fails does not take effect later.
    pub fn flush_reserved(&self, up_to: Lsn) -> Result<()> {
        for _ in 1..OPEN_ATTEMPTS {
            match self.flush(up_to) {
                // Other writers have used up what was reserved.
                Err(_) if !self.is_stopped() => thread::sleep(OPEN_PAUSE),
                outcome => return outcome,
            }
        }
        self.flush(up_to).inspect_err(|error| self.stop(error.to_string()))
    }

    /// Keeps the backlog bounded, and fails if the log has stopped. Writers call it between
    /// operations, holding no latch.
    #[inline]
    pub fn relieve(&self) -> Result<()> {
        self.check_running()?;
        if self.backlog() > BACKLOG_BYTES { self.write_backlog() } else { Ok(()) }
    }

    #[cold]
    fn write_backlog(&self) -> Result<()> {
        // Another thread has the turn, and the backlog can grow a little rather than wait for it.
        if self.backlog() <= 2 * BACKLOG_BYTES && self.output.lock().is_none() {
            return Ok(());
        }
        if let Some(mut turn) = self.take_turn(|| self.backlog() <= BACKLOG_BYTES)? {
            let start = turn.writer.position();
            self.write_tail(&mut turn)?;
            turn.writer.start_writeback(start);
        }
        Ok(())
    }

    /// Refuses all further writing. The first cause is the one reported.
    pub fn stop(&self, cause: String) {
        self.stop_cause.get_or_init(|| cause);
    }

    /// Stops the log because a file operation has failed, unless that only failed to open the file.
    pub fn stop_if_in_doubt(&self, error: &forescan_aio::Error) {
        if !error.is_failed_open() {
            self.stop(error.to_string());
        }
    }

    /// Whether the log has stopped.
    pub fn is_stopped(&self) -> bool {
        self.stop_cause.get().is_some()
    }

    /// Fails with [`Error::Stopped`] if the log has stopped.
    #[inline]
    pub fn check_running(&self) -> Result<()> {
        self.stop_cause.get().map_or(Ok(()), |cause| Err(Error::Stopped { cause: cause.clone() }))
    }

    /// Frees the space before `lsn`, once no recovery can start earlier than that.
    pub fn discard_before(&self, lsn: Lsn) -> Result<()> {
        self.discard(lsn, true)
    }

    /// The same, but the last segment stays the last, as another process may be reading on in it.
    pub fn discard_segments_before(&self, lsn: Lsn) -> Result<()> {
        self.discard(lsn, false)
    }

    fn discard(&self, lsn: Lsn, may_restart: bool) -> Result<()> {
        let mut turn = self.wait_for_turn()?;
        let starts = self.folder.starts()?;
        let needed = lsn.min(self.durable());
        let dead = self.stop_on_failure(turn.writer.release_before(needed, starts, may_restart))?;
        drop(turn);
        // The folder needs no sync: a segment that comes back is ignored, and removed next time.
        for start in dead {
            match self.folder.disk.remove(&self.folder.path(start)) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                removed => removed?,
            }
        }
        Ok(())
    }

    /// Flushes, then durably writes a log in `dir` with the records from position `from` to the
    /// present end. Appends and flushes go on meanwhile; `discard_before` must not.
    pub fn copy_to(&self, dir: &Path, from: Lsn) -> Result<()> {
        let end = self.end();
        self.flush(end)?;
        // During a turn, no header is being rewritten.
        let mut reader = self.wait_for_turn().and_then(|_turn| Reader::open(&self.folder, from))?;
        let header = reader.header_at(from);
        let folder = Folder::new(&self.folder.disk, dir);
        // A backup that could not be recovered must fail now.
        reader.visit_all::<Error>(from..end, |_| Ok(()))?;
        let mut copy = Writer::create(folder, header.salt, header.full_length, from)?;
        reader.copy(from, end, |_, bytes| copy.write(bytes))?;
        copy.sync()
    }

    /// Waits for a turn at the output, unless `is_needless` turns true first. The turn ends when
    /// it is dropped.
    fn take_turn(
        &self,
        is_needless: impl Fn() -> bool,
    ) -> Result<Option<impl DerefMut<Target = Output>>> {
        if is_needless() {
            return Ok(None);
        }
        let mut idle = self.output.lock();
        while !is_needless() {
            self.check_running()?;
            if let Some(output) = idle.take() {
                return Ok(Some(scopeguard::guard(output, |output| self.end_turn(output))));
            }
            self.turn_ended.wait(&mut idle);
        }
        Ok(None)
    }

    fn wait_for_turn(&self) -> Result<impl DerefMut<Target = Output>> {
        Ok(self.take_turn(|| false)?.expect("the turn is never needless"))
    }

    fn end_turn(&self, output: Output) {
        self.reserved_until.store(output.writer.reserved_until().0, Ordering::Release);
        *self.output.lock() = Some(output);
        self.turn_ended.notify_all();
    }

    fn write_tail(&self, output: &mut Output) -> Result<()> {
        // An earlier turn may have left some.
        self.write_unwritten(output)?;
        let Output { writer, unwritten } = output;
        let mut tail = self.tail.lock();
        mem::swap(&mut tail.bytes, unwritten);
        unwritten.truncate(mem::take(&mut tail.whole));
        drop(tail);
        // The log may have been stopped on account of one of these very records.
        self.check_running()?;
        record::seal(unwritten, writer.position(), self.durable(), writer.salt());
        self.write_unwritten(output)
    }

    fn write_unwritten(&self, Output { writer, unwritten }: &mut Output) -> Result<()> {
        let start = writer.position();
        let outcome = self.stop_on_failure(writer.write(unwritten));
        self.written.store(writer.position().0, Ordering::Release);
        unwritten.drain(..(writer.position().0 - start.0) as usize);
        unwritten.shrink_to(4 * BACKLOG_BYTES as usize);
        outcome
    }

    fn stop_on_failure<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| match error {
            Error::Io(error) => self.stop_if_in_doubt(error),
            error => self.stop(error.to_string()),
        })
    }
}

impl fmt::Debug for Wal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Wal(durable to {}, ends at {})", self.durable(), self.end())
    }
}
