//! A scan for async code: the ordinary one on a thread of its own, and a bounded channel.
//!
//! The thread adds each row to the channel as soon as it has it, and the stream takes all that are
//! there as one chunk. So no row waits for a chunk to fill, and chunks grow when the stream is the
//! slower side. The channel's lock is never held during I/O.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use forescan_aio::Origin;
use futures_core::{FusedStream, Stream};
use parking_lot::{Condvar, Mutex};

use super::{Scan, Stats, Token};
use crate::kernel::check_process;
use crate::{Error, Record, Result, Row, RowRef, ValueRef};

/// The thread waits once a chunk is this large: enough to make a hand-over cheap for each row.
const CHUNK_BYTES: usize = 256 << 10;

/// The rows of a [`Scan`] as a [`Stream`], from [`Scan::stream`]. After an error there are no more.
///
/// Dropping it cancels the scan, and does not wait: the scan's thread lets go of the snapshot and the
/// database at its next row. A stream that has given `None` holds neither.
#[must_use = "streams do nothing for you unless polled"]
pub struct RowStream<R = Record> {
    channel: Arc<Channel<R>>,
    chunk: VecDeque<R>,
    summary: Option<Summary>,
    has_ended: bool,
    origin: Origin,
}

struct Channel<R> {
    state: Mutex<State<R>>,
    has_room: Condvar,
    is_cancelled: AtomicBool,
}

struct State<R> {
    chunk: VecDeque<R>,
    bytes: usize,
    waker: Option<Waker>,
    /// How the scan ended. A panic, in a filter say, is handed on to whoever polls.
    end: Option<std::thread::Result<Result<Summary>>>,
}

struct Summary {
    token: Option<Token>,
    stats: Stats,
}

impl<R: Row + Send> Scan<R> {
    /// Runs the scan on a thread of its own, as a stream that never blocks whoever polls it. It
    /// works on any runtime, and needs the cargo feature `stream`.
    ///
    /// The scan stays at most two chunks of about 256 KiB ahead. Everything else in forescan blocks,
    /// so call it through your runtime's `spawn_blocking`.
    ///
    #[doc = shop!()]
    /// use futures_util::StreamExt; // for `next`; tokio-stream's does as well
    ///
    /// # tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
    /// let mut rows = db.snapshot().scan(&by_customer).prefix(3).stream();
    /// while let Some(order) = rows.next().await {
    ///     assert_eq!(order?.customer, 3);
    /// }
    /// # Ok::<(), Error>(()) })?;
    /// # Ok::<(), forescan::Error>(())
    /// ```
    pub fn stream(mut self) -> RowStream<R> {
        let state = State { chunk: VecDeque::new(), bytes: 0, waker: None, end: None };
        let channel = Arc::new(Channel {
            state: Mutex::new(state),
            has_room: Condvar::new(),
            is_cancelled: AtomicBool::new(false),
        });
        if let Some(mut keep) = self.request.filter.take() {
            // A filter that refuses every row would keep the thread from noticing a cancellation.
            let channel = channel.clone();
            self = self.try_filter(move |row| Ok(channel.is_cancelled.load(Relaxed) || keep(row)?));
        }
        let (sender, path) = (channel.clone(), self.request.db.storage().folder().into());
        let storage = self.request.db.storage();
        let (disk, origin) = (storage.disk().clone(), storage.origin);
        let started = std::thread::Builder::new().name("forescan-stream".into()).spawn(move || {
            sender.finish(catch_unwind(AssertUnwindSafe(|| sender.send_all(self))));
            if sender.is_cancelled.load(Relaxed) {
                // The reads that it left in flight hold their pins until somebody finishes them.
                disk.drain_all();
            }
        });
        if let Err(cause) = started {
            channel.finish(Ok(Err(Error::Io { path, operation: "start a thread to scan", cause })));
        }
        RowStream { channel, chunk: VecDeque::new(), summary: None, has_ended: false, origin }
    }
}

impl<R: Row> Channel<R> {
    fn send_all(&self, scan: Scan<R>) -> Result<Summary> {
        let mut rows = scan.rows();
        while !self.is_cancelled.load(Relaxed)
            && let Some(row) = rows.next_ref()?
        {
            self.send(R::from_ref(row)?, size_of::<R>() + owned_bytes(row));
        }
        Ok(Summary { token: rows.token(), stats: rows.stats() })
    }

    fn send(&self, row: R, bytes: usize) {
        let mut state = self.state.lock();
        while state.bytes >= CHUNK_BYTES && !self.is_cancelled.load(Relaxed) {
            self.has_room.wait(&mut state);
        }
        state.chunk.push_back(row);
        state.bytes += bytes;
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }

    fn finish(&self, end: std::thread::Result<Result<Summary>>) {
        let mut state = self.state.lock();
        state.end = Some(end);
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }
}

/// About how much memory an owned copy of a row's values takes.
fn owned_bytes(row: RowRef<'_>) -> usize {
    let contents = |value| match value {
        ValueRef::Text(text) => text.len(),
        ValueRef::Bytes(bytes) => bytes.len(),
        _ => 0,
    };
    row.values().map(|value| size_of::<ValueRef<'_>>() + contents(value)).sum()
}

impl<R> RowStream<R> {
    /// Once the stream has given `None`, a token for its last row, as from
    /// [`Rows::token`](crate::Rows::token). Use [`Scan::limit`] to say where a page ends.
    pub fn token(&self) -> Option<Token> {
        self.summary.as_ref()?.token.clone()
    }

    /// Once the stream has given `None`, what the scan did, unless it failed.
    pub fn stats(&self) -> Option<Stats> {
        Some(self.summary.as_ref()?.stats.clone())
    }
}

impl<R> Stream for RowStream<R> {
    type Item = Result<R>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<R>>> {
        let this = self.get_mut();
        if !this.chunk.is_empty() || this.has_ended {
            return Poll::Ready(this.chunk.pop_front().map(Ok));
        }
        if let Err(error) = check_process(this.origin) {
            this.has_ended = true;
            return Poll::Ready(Some(Err(error)));
        }
        let mut state = this.channel.state.lock();
        if !state.chunk.is_empty() {
            std::mem::swap(&mut this.chunk, &mut state.chunk);
            state.bytes = 0;
            this.channel.has_room.notify_one();
            // A stream that was always ready would starve the executor's other tasks and timers.
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let Some(end) = state.end.take() else {
            state.waker = Some(context.waker().clone());
            return Poll::Pending;
        };
        this.has_ended = true;
        let end = end.unwrap_or_else(|panic| resume_unwind(panic));
        Poll::Ready(end.map(|summary| this.summary = Some(summary)).err().map(Err))
    }
}

impl<R> FusedStream for RowStream<R> {
    fn is_terminated(&self) -> bool {
        self.has_ended
    }
}

// Rows are never pinned.
impl<R> Unpin for RowStream<R> {}

impl<R> Drop for RowStream<R> {
    fn drop(&mut self) {
        if !self.origin.is_here() {
            return;
        }
        // Under the lock, so that the thread cannot miss it between looking and waiting.
        let _state = self.channel.state.lock();
        self.channel.is_cancelled.store(true, Relaxed);
        self.channel.has_room.notify_one();
    }
}

impl<R> std::fmt::Debug for RowStream<R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RowStream").field("has_ended", &self.has_ended).finish_non_exhaustive()
    }
}
