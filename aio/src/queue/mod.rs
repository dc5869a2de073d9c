//! Reads that are in flight while their issuer does something else.
//!
//! A [`Queue`] is a [`Driver`], which moves the bytes, and a [`Ledger`], which counts the reads.
//! Waiting is written once, here, for every driver: a waiter first offers to do the driver's work,
//! and sleeps only if some other thread is doing it. So no read depends on its issuer.

mod ledger;
mod on_demand;
mod pending;
mod pool;
// Cargo.toml has the same condition.
#[cfg_attr(
    not(all(
        target_os = "linux",
        any(
            target_arch = "x86_64",
            target_arch = "aarch64",
            target_arch = "riscv64",
            target_arch = "loongarch64",
            target_arch = "powerpc64"
        )
    )),
    path = "no_uring.rs"
)]
mod uring;
mod worker;

use std::io;
use std::sync::Arc;

use ledger::Ledger;
pub(crate) use pending::PendingRead;
pub use pending::{Buffers, Read};
pub use pool::QueueLease;
pub(crate) use pool::QueuePool;
use smallvec::SmallVec;
pub(crate) use worker::Workers;

use crate::os::Origin;

/// Names a queue among those of its disk. Ids count up from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QueueId(pub u16);

/// One way of carrying out reads. It finishes every request that it is given.
pub(crate) trait Driver: Send + Sync {
    /// Takes all of `requests`.
    fn submit(&self, requests: &mut dyn Iterator<Item = PendingRead>);

    /// Finishes the requests that are ready, without blocking.
    fn reap(&self) {}

    /// Blocks to bring some request nearer its end, unless `is_needless` has turned true.
    /// Returns false if that is up to another thread.
    fn advance(&self, is_needless: &dyn Fn() -> bool) -> bool;

    /// Gives back the requests that have not started. On a simulated device, all have.
    fn withdraw(&self) -> Vec<PendingRead> {
        Vec::new()
    }
}

/// A shared handle to a set of reads in flight.
#[derive(Clone)]
pub struct Queue(Arc<Shared>);

struct Shared {
    id: QueueId,
    origin: Origin,
    ledger: Arc<Ledger>,
    driver: Box<dyn Driver>,
}

impl Queue {
    fn new(id: QueueId, driver: Box<dyn Driver>) -> Self {
        Self(Arc::new(Shared { id, origin: Origin::here(), ledger: Arc::default(), driver }))
    }

    /// The name by which [`Disk::queue_by_id`](crate::Disk::queue_by_id) finds this queue.
    pub fn id(&self) -> QueueId {
        self.0.id
    }

    /// How many reads have been submitted and have not completed.
    pub fn in_flight(&self) -> usize {
        self.0.in_flight()
    }

    /// Starts the reads, leaving `reads` empty. Errors go to each read's `done`, which may run
    /// before this returns.
    pub fn submit(&self, reads: &mut Vec<Read>) {
        if reads.is_empty() {
            return;
        }
        let Shared { ledger, driver, .. } = &*self.0;
        // Opening a file can block, so it comes before the driver takes its lock.
        let mut requests = SmallVec::<[PendingRead; 8]>::new();
        for read in reads.drain(..) {
            match read.file.descriptor() {
                Ok(descriptor) => requests.push(PendingRead::new(read, descriptor, ledger.issue())),
                Err(error) => (read.done)(read.buffers, Err(error.source)),
            }
        }
        if !requests.is_empty() {
            driver.submit(&mut requests.into_iter());
        }
        ledger.rouse();
    }

    /// Runs the completions that are ready, without blocking.
    pub fn reap(&self) {
        if self.in_flight() > 0 {
            self.0.driver.reap();
            self.0.ledger.rouse();
        }
    }

    /// Blocks until some read's `done` has run, unless `satisfied()` or nothing is in flight.
    /// It need not be the read that the caller wants, so callers loop.
    pub fn wait(&self, satisfied: &dyn Fn() -> bool) {
        self.0.wait(satisfied);
    }

    /// Blocks until every read submitted before the call has completed.
    pub fn drain(&self) {
        self.0.drain();
    }

    pub(crate) fn drain_before_drop(&self) {
        self.0.drain_before_drop();
    }

    fn cancel_unstarted(&self) {
        if self.in_flight() > 0 {
            self.0.driver.withdraw().into_iter().for_each(|request| request.finish(cancelled()));
        }
    }
}

impl Shared {
    /// A forked child has none: the reads are its parent's, and so are their completions.
    fn in_flight(&self) -> usize {
        if self.origin.is_here() { self.ledger.in_flight() } else { 0 }
    }

    fn wait(&self, satisfied: &dyn Fn() -> bool) {
        // A read is counted after its `done` has run. So one that `satisfied` is too early to see
        // is sure to move the count past this value.
        let completed = self.ledger.completed();
        if satisfied() || self.in_flight() == 0 {
            return;
        }
        let has_progressed = || self.ledger.completed() != completed;
        loop {
            let epoch = self.ledger.epoch();
            if has_progressed() {
                return;
            }
            if self.driver.advance(&has_progressed) {
                self.ledger.rouse();
            } else {
                self.ledger.sleep(epoch);
            }
        }
    }

    fn drain(&self) {
        if self.in_flight() == 0 {
            return;
        }
        let issued = self.ledger.issued();
        let is_drained = || self.ledger.oldest_in_flight() >= issued;
        while !is_drained() {
            self.wait(&is_drained);
        }
    }

    fn drain_before_drop(&self) {
        // A `done` may own the last handle to its disk, and must not wait for itself.
        if !pending::is_completing() {
            self.drain();
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.drain_before_drop();
    }
}

fn cancelled() -> io::Result<()> {
    Err(rustix::io::Errno::CANCELED.into())
}
