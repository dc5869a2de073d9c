//! Lends queues, so that starting to read ahead costs no system call.
//!
//! A queue lives as long as its disk, so its id stays good after its lease has ended.

use std::io;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Driver, Queue, QueueId};
use crate::error::is_out_of_descriptors;

type MakeDriver = dyn Fn() -> io::Result<Box<dyn Driver>> + Send + Sync;

pub(crate) struct QueuePool {
    make_driver: Box<MakeDriver>,
    state: Mutex<State>,
}

struct State {
    queues: Vec<PooledQueue>,
    /// The queues that have no lease, the warmest last.
    idle: Vec<usize>,
    /// With this many queues, leases start to share.
    limit: usize,
}

struct PooledQueue {
    queue: Queue,
    leases: usize,
}

impl QueuePool {
    pub(crate) fn new(
        limit: usize,
        make_driver: impl Fn() -> io::Result<Box<dyn Driver>> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let limit = limit.min(u16::MAX.into());
        let state = Mutex::new(State { queues: Vec::new(), idle: Vec::new(), limit });
        Arc::new(Self { make_driver: Box::new(make_driver), state })
    }

    pub(crate) fn lease(self: &Arc<Self>) -> io::Result<QueueLease> {
        let mut state = self.state.lock();
        if state.idle.is_empty() && state.queues.len() < state.limit {
            let index = state.queues.len();
            match (self.make_driver)() {
                Ok(driver) => {
                    let queue = Queue::new(QueueId(index as u16), driver);
                    state.queues.push(PooledQueue { queue, leases: 0 });
                    state.idle.push(index);
                }
                Err(error) if index == 0 => return Err(error),
                Err(error) if is_out_of_descriptors(&error) => {}
                Err(error) => {
                    tracing::debug!(%error, queues = index, "no more queues; sharing them");
                    state.limit = index;
                }
            }
        }
        let pooled = match state.idle.pop() {
            Some(index) => &mut state.queues[index],
            None => state.queues.iter_mut().min_by_key(|pooled| pooled.leases).expect("limit > 0"),
        };
        pooled.leases += 1;
        Ok(QueueLease { queue: pooled.queue.clone(), pool: Arc::clone(self) })
    }

    pub(crate) fn get(&self, id: QueueId) -> Option<Queue> {
        self.state.lock().queues.get(id.0 as usize).map(|pooled| pooled.queue.clone())
    }

    /// Visits every queue, with the pool unlocked.
    pub(crate) fn each(&self, visit: impl Fn(&Queue)) {
        (0..).map_while(|id| self.get(QueueId(id))).for_each(|queue| visit(&queue));
    }
}

/// A borrowed [`Queue`].
///
/// Dropping it never waits. Reads that have started go on; those that have not fail at once with
/// `ECANCELED`, unless another lease shares the queue.
pub struct QueueLease {
    queue: Queue,
    pool: Arc<QueuePool>,
}

impl Deref for QueueLease {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        &self.queue
    }
}

impl Drop for QueueLease {
    fn drop(&mut self) {
        // In a forked child, a thread that is not there may hold the lock.
        if !self.queue.0.origin.is_here() {
            return;
        }
        let index = self.id().0 as usize;
        if self.in_flight() > 0 && self.pool.state.lock().queues[index].leases == 1 {
            self.cancel_unstarted();
        }
        let mut state = self.pool.state.lock();
        state.queues[index].leases -= 1;
        if state.queues[index].leases == 0 {
            state.idle.push(index);
        }
    }
}
