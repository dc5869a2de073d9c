//! Everything that a simulated machine's processes share, under one lock, and the holds that
//! let a test stop a thread in the middle of its I/O.

use std::sync::{Arc, Weak};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::faults::{Dice, FaultKind, Faults};
use super::storage::{NodeId, Storage};
use crate::device::Timeline;
use crate::file_system::LockMode;

pub(super) struct World {
    pub storage: Storage,
    pub timeline: Timeline,
    pub faults: Faults,
    pub dice: Dice,
    /// Processes started in an earlier generation are dead.
    pub generation: u64,
    /// Each lock, and each open file, lasts as long as its token.
    pub locks: Vec<(NodeId, LockMode, Weak<()>)>,
    pub open_files: Vec<(NodeId, Weak<()>)>,
    /// How many files and folders may be open at once.
    pub descriptor_limit: u64,
    /// By a [`Hold`]'s index; `None` once it is released.
    holds: Vec<Option<Barrier>>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            storage: Storage::new(),
            timeline: Timeline::default(),
            faults: Faults::default(),
            dice: Dice::new(seed),
            generation: 0,
            locks: Vec::new(),
            open_files: Vec::new(),
            descriptor_limit: 1024,
            holds: Vec::new(),
        }
    }

    pub fn fork(&self, seed: u64) -> Self {
        let mut copy = Self { storage: self.storage.clone(), ..Self::new(seed) };
        copy.timeline.device = self.timeline.device;
        copy.descriptor_limit = self.descriptor_limit;
        copy.faults.skipped_syncs.clone_from(&self.faults.skipped_syncs);
        copy.storage.forget_failed_syncs();
        copy
    }

    /// How many files and folders are open.
    pub fn descriptors(&mut self) -> u64 {
        self.open_files.retain(|(_, token)| token.strong_count() > 0);
        self.open_files.len() as u64
    }

    /// Frees the files that nothing can reach any more.
    pub fn collect_garbage(&mut self) {
        self.descriptors();
        self.storage.keep_reachable(self.open_files.iter().map(|&(id, _)| id));
    }

    /// The first hold in force that `applies`.
    pub fn find_hold(&self, applies: impl Fn(&Held) -> bool) -> Option<usize> {
        self.holds.iter().position(|hold| hold.as_ref().is_some_and(|hold| applies(&hold.held)))
    }
}

pub(super) struct Machine {
    world: Mutex<World>,
    /// A hold was reached or released, or the processes died.
    changed: Condvar,
}

impl Machine {
    pub fn new(world: World) -> Arc<Self> {
        Arc::new(Self { world: Mutex::new(world), changed: Condvar::new() })
    }

    pub fn lock(&self) -> MutexGuard<'_, World> {
        self.world.lock()
    }

    pub fn kill(&self, world: &mut World) {
        world.generation += 1;
        world.locks.clear();
        world.open_files.clear();
        world.storage.forget_failed_syncs();
        world.dice.fire(FaultKind::ProcessDeath);
        self.changed.notify_all();
    }

    /// Blocks until a hold is released, or the calling process dies.
    pub fn wait_at(&self, hold: usize, world: &mut MutexGuard<'_, World>) {
        let generation = world.generation;
        if let Some(barrier) = &mut world.holds[hold] {
            barrier.arrivals += 1;
        }
        self.changed.notify_all();
        while world.holds[hold].is_some() && world.generation == generation {
            self.changed.wait(world);
        }
    }
}

pub(super) enum Held {
    Reads,
    /// The syncs of paths that contain this text.
    Syncs(String),
}

struct Barrier {
    held: Held,
    arrivals: usize,
}

/// Holds back some I/O until it is dropped, or the process doing it dies.
#[must_use = "dropping a hold releases it"]
pub struct Hold {
    machine: Arc<Machine>,
    index: usize,
}

impl Hold {
    pub(super) fn new(machine: &Arc<Machine>, held: Held) -> Self {
        let holds = &mut machine.lock().holds;
        holds.push(Some(Barrier { held, arrivals: 0 }));
        Self { machine: Arc::clone(machine), index: holds.len() - 1 }
    }

    /// Returns once `threads` threads have been blocked by this hold.
    pub fn wait_for_blocked(&self, threads: usize) {
        let mut world = self.machine.lock();
        while world.holds[self.index].as_ref().is_some_and(|hold| hold.arrivals < threads) {
            self.machine.changed.wait(&mut world);
        }
    }

    /// Lets the I/O go on.
    pub fn release(self) {}
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.machine.lock().holds[self.index] = None;
        self.machine.changed.notify_all();
    }
}
