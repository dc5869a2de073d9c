//! Counts a queue's reads in and out, and lets threads sleep until something happens.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(super) struct Ledger {
    state: Mutex<State>,
    changed: Condvar,
    in_flight: AtomicUsize,
}

#[derive(Default)]
struct State {
    /// Every ticket below this number has been dropped.
    oldest: u64,
    /// Whether each ticket from `oldest` on is still out.
    is_out: VecDeque<bool>,
    completed: u64,
    /// Counts everything that could give a sleeper something to do.
    epoch: u64,
}

/// Stands for one read in flight. Dropping it counts the read as complete, even in a panic.
pub(super) struct Ticket {
    ledger: Arc<Ledger>,
    number: u64,
}

impl Ledger {
    pub(super) fn issue(self: &Arc<Self>) -> Ticket {
        let mut state = self.state.lock();
        let number = state.oldest + state.is_out.len() as u64;
        state.is_out.push_back(true);
        self.in_flight.fetch_add(1, Ordering::Release);
        Ticket { ledger: Arc::clone(self), number }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.in_flight.load(Ordering::Acquire)
    }

    pub(super) fn issued(&self) -> u64 {
        let state = self.state.lock();
        state.oldest + state.is_out.len() as u64
    }

    pub(super) fn oldest_in_flight(&self) -> u64 {
        self.state.lock().oldest
    }

    pub(super) fn completed(&self) -> u64 {
        self.state.lock().completed
    }

    pub(super) fn epoch(&self) -> u64 {
        self.state.lock().epoch
    }

    /// Tells sleepers to look again: there is new work, or whoever was doing it has stopped.
    pub(super) fn rouse(&self) {
        self.state.lock().epoch += 1;
        self.changed.notify_all();
    }

    /// Sleeps unless something has happened since `epoch`.
    pub(super) fn sleep(&self, epoch: u64) {
        let mut state = self.state.lock();
        while state.epoch == epoch {
            self.changed.wait(&mut state);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.ledger.state.lock();
        let index = (self.number - state.oldest) as usize;
        state.is_out[index] = false;
        while state.is_out.pop_front_if(|is_out| !*is_out).is_some() {
            state.oldest += 1;
        }
        state.completed += 1;
        state.epoch += 1;
        self.ledger.in_flight.fetch_sub(1, Ordering::Release);
        drop(state);
        self.ledger.changed.notify_all();
    }
}
