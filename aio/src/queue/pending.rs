//! One vectored read, from its submission to its callback.

use std::cell::Cell;
use std::io::{self, IoSliceMut};

use smallvec::SmallVec;

use super::ledger::Ticket;
use crate::buffer::Buffer;
use crate::descriptors::Descriptor;
use crate::file::{File, transfer};
use crate::file_system::RawFile;

/// The memory of one read, in file order.
pub type Buffers = SmallVec<[Buffer; 1]>;

/// A read of consecutive bytes into several buffers. It owns them, and its file, until it ends.
pub struct Read {
    /// The file to read.
    pub file: File,
    /// Where the first buffer's bytes start.
    pub offset: u64,
    /// All are filled, or the read fails: with `UnexpectedEof` if the file ends first.
    pub buffers: Buffers,
    /// Gets the buffers back, exactly once, on any thread. It must not call into this crate.
    pub done: Box<dyn FnOnce(Buffers, io::Result<()>) + Send>,
}

/// A submitted [`Read`], and how far it has come.
pub(crate) struct PendingRead {
    read: Read,
    descriptor: Descriptor,
    filled: usize,
    total: usize,
    ticket: Ticket,
}

type Slices<'a> = SmallVec<[IoSliceMut<'a>; 16]>;

impl PendingRead {
    pub(super) fn new(read: Read, descriptor: Descriptor, ticket: Ticket) -> Self {
        let total = read.buffers.iter().map(|buffer| buffer.len()).sum();
        Self { read, descriptor, filled: 0, total, ticket }
    }

    pub(crate) fn file(&self) -> &File {
        &self.read.file
    }

    pub(crate) fn raw(&self) -> &dyn RawFile {
        &*self.descriptor
    }

    /// Where the missing bytes start in the file.
    pub(crate) fn offset(&self) -> u64 {
        self.read.offset.saturating_add(self.filled as u64)
    }

    pub(crate) fn missing_bytes(&self) -> usize {
        self.total - self.filled
    }

    /// The memory that the missing bytes go to.
    #[allow(dead_code, reason = "only io_uring needs it, which not every target has")]
    pub(crate) fn unfilled(&mut self) -> Slices<'_> {
        slices_after(&mut self.read.buffers, self.filled)
    }

    pub(super) fn note_filled(&mut self, bytes: usize) {
        self.filled += bytes;
    }

    /// Takes what the operating system has cached, and says whether that was everything.
    /// Any error is left for the blocking read to meet.
    pub(super) fn fill_from_cache(&mut self) -> bool {
        let offset = self.offset();
        let buffers = &mut self.read.buffers;
        let result =
            self.descriptor.read_cached_at(&mut slices_after(buffers, self.filled), offset);
        self.note_filled(result.unwrap_or(0));
        self.missing_bytes() == 0
    }

    /// Reads the missing bytes, blocking, and finishes.
    pub(crate) fn perform(mut self) {
        let (offset, missing) = (self.offset(), self.missing_bytes());
        let (raw, buffers) = (&self.descriptor, &mut self.read.buffers);
        let result = transfer(missing, io::ErrorKind::UnexpectedEof, |done| {
            raw.read_at(&mut slices_after(buffers, self.filled + done), offset + done as u64)
        });
        self.finish(result);
    }

    /// Runs the callback, and only then counts the read as complete.
    pub(crate) fn finish(self, result: io::Result<()>) {
        let _ticket = self.ticket;
        let was_completing = IS_COMPLETING.replace(true);
        scopeguard::defer! { IS_COMPLETING.set(was_completing) }
        let Read { file, buffers, done, .. } = self.read;
        drop((file, self.descriptor));
        done(buffers, result);
    }
}

fn slices_after(buffers: &mut Buffers, mut skip: usize) -> Slices<'_> {
    let mut slices = Slices::new();
    for buffer in buffers {
        let skipped = skip.min(buffer.len());
        skip -= skipped;
        if skipped < buffer.len() {
            slices.push(IoSliceMut::new(&mut buffer[skipped..]));
        }
    }
    slices
}

thread_local! {
    static IS_COMPLETING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside some read's callback.
pub(super) fn is_completing() -> bool {
    IS_COMPLETING.get()
}
