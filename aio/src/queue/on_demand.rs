//! The `sync` method: a read is performed by whoever waits, the oldest first, unless it is short and
//! the kernel has it cached.
//!
//! With buffered I/O, hints let the kernel fetch the queued pages meanwhile. A hint for a cached
//! page is a wasted system call, so they are given only while reads have been missing the cache.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Driver, PendingRead, QueuePool};
use crate::options::Options;
use crate::os::RUN_BYTES;

/// Hints that work look like hits, so it takes a long run of hits to prove them needless.
const HINTS_AFTER_A_MISS: usize = 1024;

impl QueuePool {
    pub(crate) fn on_demand(options: &Options) -> Arc<Self> {
        let Options { direct, latency, .. } = *options;
        Self::new(usize::MAX, move || {
            Ok(Box::new(OnDemand { direct, latency, state: Mutex::default() }))
        })
    }
}

struct OnDemand {
    direct: bool,
    latency: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queued: VecDeque<Queued>,
    hints_left: usize,
}

struct Queued {
    request: PendingRead,
    wants_hint: bool,
    /// When the added latency ends, if it runs from submission as a hinted read's would.
    due: Option<Instant>,
}

impl Queued {
    fn hint(&mut self) {
        let request = &self.request;
        request.raw().start_read_ahead(request.offset(), request.missing_bytes() as u64);
        self.wants_hint = false;
    }
}

impl Driver for OnDemand {
    fn submit(&self, requests: &mut dyn Iterator<Item = PendingRead>) {
        let due = (!self.direct && !self.latency.is_zero()).then(|| Instant::now() + self.latency);
        for mut request in requests {
            let is_long = request.missing_bytes() >= RUN_BYTES;
            // Waiting for a cached page would make the stream look further ahead, for nothing. A long
            // read is still best made just before its use, which then finds it in the CPU's cache.
            if !is_long && self.state.lock().hints_left == 0 && request.fill_from_cache() {
                request.finish(Ok(()));
                continue;
            }
            let mut state = self.state.lock();
            let due = due.filter(|_| request.file().holds_pages());
            // A hint for the head of a run would get in the way of the kernel's own read-ahead.
            let heads_run = is_long
                && !state.queued.iter().any(|q| q.request.file().path() == request.file().path());
            let mut queued = Queued { request, wants_hint: !heads_run, due };
            if state.hints_left > 0 && queued.wants_hint {
                state.hints_left -= 1;
                queued.hint();
            }
            state.queued.push_back(queued);
        }
    }

    fn advance(&self, _: &dyn Fn() -> bool) -> bool {
        let Some(Queued { mut request, due, .. }) = self.state.lock().queued.pop_front() else {
            return false;
        };
        if !request.fill_from_cache() && !self.direct {
            let mut state = self.state.lock();
            state.hints_left = HINTS_AFTER_A_MISS;
            state.queued.iter_mut().filter(|queued| queued.wants_hint).for_each(Queued::hint);
        }
        match due {
            Some(due) => thread::sleep(due.saturating_duration_since(Instant::now())),
            None => request.raw().delay_read(request.offset(), request.missing_bytes()),
        }
        request.perform();
        true
    }

    fn withdraw(&self) -> Vec<PendingRead> {
        self.state.lock().queued.drain(..).map(|queued| queued.request).collect()
    }
}
