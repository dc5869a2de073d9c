//! Queued reads in virtual time. Waiting moves the clock to the next completion.
//!
//! A read fills its buffers when it is reaped, not when it is submitted, so code that looks at
//! them early sees the wrong bytes.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use rustix::io::Errno;

use super::faults::FaultKind;
use super::process::Process;
use super::world::{Held, World};
use crate::queue::{Driver, PendingRead};

pub(super) struct SimQueue {
    process: Process,
    /// When each read finishes, the earliest first, and whether it is on the timeline. It is locked
    /// after the world.
    flying: Mutex<VecDeque<(Duration, PendingRead, bool)>>,
}

impl SimQueue {
    pub fn new(process: Process) -> Self {
        Self { process, flying: Mutex::default() }
    }

    fn hold(&self, world: &World) -> Option<usize> {
        world.find_hold(|held| matches!(held, Held::Reads)).filter(|_| self.process.is_alive(world))
    }

    /// Completes the next read, if it finishes by `deadline`.
    fn complete_next(&self, mut world: MutexGuard<'_, World>, deadline: Duration) -> bool {
        let is_alive = self.process.is_alive(&world);
        let deadline = if is_alive { deadline } else { Duration::MAX };
        let next = self.flying.lock().pop_front_if(|(finish, ..)| *finish <= deadline);
        let Some((finish, mut request, is_timed)) = next else {
            return false;
        };

        let World { timeline, dice, faults, .. } = &mut *world;
        if is_timed {
            timeline.end_read(if is_alive { finish } else { Duration::ZERO });
            if !is_alive {
                dice.fire(FaultKind::ReadInFlightAtCrash);
            }
        }
        if is_alive && dice.chance(faults.noise.failed_queued_reads) {
            dice.fire(FaultKind::FailedQueuedRead);
            request.unfilled().iter_mut().for_each(|slice| dice.rng.fill(slice));
            drop(world);
            request.finish(Err(Errno::IO.into()));
        } else {
            drop(world);
            request.perform();
        }
        true
    }
}

impl Driver for SimQueue {
    fn submit(&self, requests: &mut dyn Iterator<Item = PendingRead>) {
        let mut world = self.process.machine.lock();
        let is_alive = self.process.is_alive(&world);
        let World { timeline, dice, .. } = &mut *world;
        let mut flying = self.flying.lock();
        for request in requests {
            let file = request.file();
            let is_timed = is_alive && file.holds_pages();
            let mut finish = timeline.now;
            if is_timed {
                let (offset, bytes) = (request.offset(), request.missing_bytes());
                finish = timeline.begin_read(file.path(), offset, bytes, &mut dice.rng);
            }
            let place = flying.partition_point(|(other, ..)| *other <= finish);
            if place < flying.len() {
                dice.fire(FaultKind::ReorderedRead);
            }
            flying.insert(place, (finish, request, is_timed));
        }
    }

    fn reap(&self) {
        loop {
            let world = self.process.machine.lock();
            let now = world.timeline.now;
            if self.hold(&world).is_some() || !self.complete_next(world, now) {
                return;
            }
        }
    }

    fn advance(&self, is_needless: &dyn Fn() -> bool) -> bool {
        let mut world = self.process.machine.lock();
        if is_needless() {
            return true;
        }
        if let Some(hold) = self.hold(&world)
            && !self.flying.lock().is_empty()
        {
            self.process.machine.wait_at(hold, &mut world);
            return true;
        }
        let has_completed = self.complete_next(world, Duration::MAX);
        self.reap();
        has_completed
    }
}
