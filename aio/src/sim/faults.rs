//! Which faults there are, when they strike, and how often they have.

use std::collections::BTreeSet;
use std::ops::{AddAssign, Index};
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use rustix::io::Errno;

/// A kind of I/O point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Opening, listing or locking a file or folder that exists.
    Open,
    /// Getting a file's size.
    Inspect,
    /// A blocking read, or the completion of a queued one.
    Read,
    /// Creating a file or folder.
    Create,
    /// Writing to a file.
    Write,
    /// Setting a file's size.
    Resize,
    /// Renaming a file or folder.
    Rename,
    /// Removing a file or folder.
    Remove,
    /// Syncing a file.
    Sync,
    /// Syncing a folder.
    SyncDir,
}

impl Operation {
    /// Those that change the disk. A crash at any other is the same as one at the next of these.
    pub const CHANGES: &[Self] = {
        use Operation::*;
        &[Create, Write, Resize, Rename, Remove, Sync, SyncDir]
    };
    /// Those that need a descriptor.
    pub const OPENS: &[Self] = &[Self::Open, Self::Create];
    const COUNT: usize = Self::SyncDir as usize + 1;
}

/// A fault that strikes at a chosen I/O point: by default the next, once.
///
/// A write that it strikes is applied in part. A sync that fails makes any part of the pending
/// changes durable and forgets the rest, so that a retry falsely succeeds. For a file they stay
/// forgotten until written again; for a folder, until the process dies.
#[derive(Clone, Debug)]
pub struct Fault {
    effect: Effect,
    spared: u64,
    is_lasting: bool,
    operations: Option<Vec<Operation>>,
    path_text: Option<String>,
    exact_path: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    Crash,
    NoSpace,
    IoError,
    NoDescriptor,
    Denied,
}

impl Effect {
    pub fn error(self) -> io::Error {
        match self {
            Self::NoSpace => Errno::NOSPC.into(),
            Self::NoDescriptor => Errno::MFILE.into(),
            Self::Denied => Errno::ACCESS.into(),
            Self::Crash | Self::IoError => Errno::IO.into(),
        }
    }
}

impl Fault {
    /// Every process dies, as by [`kill`](super::SimDisk::kill). A power loss may follow.
    pub fn crash() -> Self {
        Self::new(Effect::Crash)
    }

    /// The operation fails with `ENOSPC`.
    pub fn no_space() -> Self {
        Self::new(Effect::NoSpace)
    }

    /// The operation fails with `EIO`.
    pub fn io_error() -> Self {
        Self::new(Effect::IoError)
    }

    /// An operation that needs a descriptor fails with `EMFILE`.
    pub fn no_descriptor() -> Self {
        Self::new(Effect::NoDescriptor).only(Operation::OPENS)
    }

    /// The operation fails with `EACCES`.
    pub fn denied() -> Self {
        Self::new(Effect::Denied)
    }

    fn new(effect: Effect) -> Self {
        Self {
            effect,
            spared: 0,
            is_lasting: false,
            operations: None,
            path_text: None,
            exact_path: None,
        }
    }

    /// Spares the first `points` matching operations after it is injected.
    pub fn after(self, points: u64) -> Self {
        Self { spared: points, ..self }
    }

    /// Goes on to strike every later matching operation.
    pub fn for_good(self) -> Self {
        Self { is_lasting: true, ..self }
    }

    /// Matches only these kinds of operation.
    pub fn only(self, operations: &[Operation]) -> Self {
        Self { operations: Some(operations.to_vec()), ..self }
    }

    /// Matches only paths that contain `text`.
    pub fn on_path(self, text: &str) -> Self {
        Self { path_text: Some(text.to_owned()), ..self }
    }

    /// Matches only this very path.
    pub fn at(self, path: &str) -> Self {
        Self { exact_path: Some(path.into()), ..self }
    }

    fn matches(&self, operation: Operation, path: &Path) -> bool {
        self.operations.as_ref().is_none_or(|operations| operations.contains(&operation))
            && self.path_text.as_ref().is_none_or(|text| path.to_string_lossy().contains(text))
            && self.exact_path.as_ref().is_none_or(|exact| exact == path)
    }
}

/// The odds, from 0 to 1, of faults that come at random.
#[derive(Clone, Copy, Debug, Default)]
pub struct Noise {
    /// That a read or write moves only some bytes, or fails with `EINTR` or `EAGAIN`.
    pub short_transfers: f64,
    /// That a queued read fails with `EIO`, leaving junk in its buffers.
    pub failed_queued_reads: f64,
}

/// What becomes of pending changes when the power fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PowerLoss {
    /// None reached the device.
    AllLost,
    /// All did.
    AllKept,
    /// Of the whole disk's, only the latest did.
    OnlyLastKept,
    /// Each 512-byte sector, length and folder entry has its own fate. New space may hold junk.
    Random,
}

impl PowerLoss {
    /// Every mode.
    pub const ALL: [Self; 4] = [Self::AllLost, Self::AllKept, Self::OnlyLastKept, Self::Random];
}

/// A place in the code that syncs. [`Disk::replace`](crate::Disk::replace) is two, at its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SyncSite {
    /// The call.
    pub caller: &'static Location<'static>,
    /// Whether it syncs a folder rather than a file.
    pub is_folder: bool,
}

impl fmt::Display for SyncSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} sync at {}", if self.is_folder { "folder" } else { "file" }, self.caller)
    }
}

/// Something that went wrong, as counted by [`Fired`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The processes died, with or without a power loss.
    ProcessDeath,
    /// The power failed.
    PowerLoss,
    /// Some sector of a pending write never became durable.
    LostWrite,
    /// Some sectors of a write became durable, and others did not.
    TornWrite,
    /// A file's new length never became durable.
    LostLength,
    /// A file's new space holds junk.
    Junk,
    /// A creation, rename or removal was undone.
    LostEntry,
    /// A sync failed.
    FailedSync,
    /// An operation failed with `ENOSPC`.
    NoSpace,
    /// An operation failed with `EIO`.
    IoError,
    /// An operation failed with `EMFILE`.
    NoDescriptor,
    /// A failed write was applied in part.
    PartialWrite,
    /// A read or write moved only some of its bytes.
    ShortTransfer,
    /// A read or write failed with `EINTR` or `EAGAIN`.
    Interruption,
    /// A queued read failed at random.
    FailedQueuedRead,
    /// A queued read was set to finish before an earlier one.
    ReorderedRead,
    /// A queued read outlived its process.
    ReadInFlightAtCrash,
    /// A file was damaged.
    Damage,
}

impl FaultKind {
    /// Every kind.
    pub const ALL: [Self; Self::Damage as usize + 1] = [
        Self::ProcessDeath,
        Self::PowerLoss,
        Self::LostWrite,
        Self::TornWrite,
        Self::LostLength,
        Self::Junk,
        Self::LostEntry,
        Self::FailedSync,
        Self::NoSpace,
        Self::IoError,
        Self::NoDescriptor,
        Self::PartialWrite,
        Self::ShortTransfer,
        Self::Interruption,
        Self::FailedQueuedRead,
        Self::ReorderedRead,
        Self::ReadInFlightAtCrash,
        Self::Damage,
    ];
}

/// How often each fault has fired. Index it by [`FaultKind`], and add up runs with `+=`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Fired([u64; FaultKind::ALL.len()]);

impl Fired {
    /// The kinds that have not fired.
    pub fn never(&self) -> Vec<FaultKind> {
        FaultKind::ALL.into_iter().filter(|&kind| self[kind] == 0).collect()
    }
}

impl Index<FaultKind> for Fired {
    type Output = u64;

    fn index(&self, kind: FaultKind) -> &u64 {
        &self.0[kind as usize]
    }
}

impl AddAssign for Fired {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count += more);
    }
}

impl fmt::Debug for Fired {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(FaultKind::ALL.map(|kind| (kind, self[kind]))).finish()
    }
}

/// The source of all chance, and the tally of what it brought.
pub(super) struct Dice {
    pub rng: fastrand::Rng,
    pub fired: Fired,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { rng: fastrand::Rng::with_seed(seed), fired: Fired::default() }
    }

    pub fn chance(&mut self, odds: f64) -> bool {
        odds >= 1.0 || (odds > 0.0 && self.rng.f64() < odds)
    }

    pub fn fire(&mut self, kind: FaultKind) {
        self.fired.0[kind as usize] += 1;
    }
}

#[derive(Default)]
pub(super) struct Faults {
    pub armed: Vec<Fault>,
    pub noise: Noise,
    /// By [`Operation`].
    pub tried: [u64; Operation::COUNT],
    pub sync_sites: BTreeSet<SyncSite>,
    pub skipped_syncs: Vec<SyncSite>,
}

impl Faults {
    /// Counts an I/O point, and says what strikes it.
    pub fn strike(&mut self, operation: Operation, path: &Path) -> Option<Effect> {
        self.tried[operation as usize] += 1;
        let mut effect = None;
        self.armed.retain_mut(|fault| {
            if !fault.matches(operation, path) {
                return true;
            }
            if fault.spared > 0 {
                fault.spared -= 1;
                return true;
            }
            if effect != Some(Effect::Crash) {
                effect = Some(fault.effect);
            }
            fault.is_lasting
        });
        effect
    }

    /// How many of `bytes` one attempt at a transfer moves.
    pub fn shorten(&self, bytes: usize, dice: &mut Dice) -> io::Result<usize> {
        // Capped, so that a loop of retries always ends.
        if bytes < 2 || !dice.chance(self.noise.short_transfers.min(0.9)) {
            return Ok(bytes);
        }
        if dice.rng.bool() {
            dice.fire(FaultKind::ShortTransfer);
            return Ok(dice.rng.usize(1..bytes));
        }
        dice.fire(FaultKind::Interruption);
        Err(if dice.rng.bool() { Errno::INTR } else { Errno::AGAIN }.into())
    }
}
