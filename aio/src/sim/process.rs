//! The simulator's system calls. Each checks that its process lives, then meets any fault.

use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::MutexGuard;
use rustix::io::Errno;

use super::faults::{Effect, FaultKind, Operation, SyncSite};
use super::storage::NodeId;
use super::world::{Held, Machine, Token, World};
use crate::byte_locks::RawLocks;
use crate::file_system::{Content, FileSystem, Lock, LockMode, Mode, RawFile};

/// Like a real file system's limit, this turns a wild offset into an error.
const MAX_FILE_BYTES: u64 = 1 << 32;

type Locked<'a> = MutexGuard<'a, World>;

#[derive(Clone)]
pub(super) struct Process {
    pub machine: Arc<Machine>,
    is_bystander: bool,
    born: u64,
}

impl Process {
    pub fn start(machine: &Arc<Machine>, is_bystander: bool) -> Self {
        let world = machine.lock();
        let born = if is_bystander { world.boot } else { world.generation };
        Self { machine: Arc::clone(machine), is_bystander, born }
    }

    pub fn is_alive(&self, world: &World) -> bool {
        self.born == if self.is_bystander { world.boot } else { world.generation }
    }

    fn token(&self) -> Arc<Token> {
        Arc::new(Token { is_bystander: self.is_bystander })
    }

    /// The world, for a call that meets no fault.
    fn world(&self) -> io::Result<Locked<'_>> {
        Some(self.machine.lock()).filter(|world| self.is_alive(world)).ok_or(Errno::IO.into())
    }

    /// Passes an I/O point. The caller decides what a struck operation leaves behind.
    fn attempt(
        &self,
        operation: Operation,
        path: &Path,
    ) -> io::Result<(Locked<'_>, Option<Effect>)> {
        let mut world = self.world()?;
        let mut effect = world.faults.strike(operation, path);
        if Operation::OPENS.contains(&operation) && world.descriptors() >= world.descriptor_limit {
            effect = effect.or(Some(Effect::NoDescriptor));
        }
        match effect {
            Some(Effect::Crash) => self.machine.kill(&mut world),
            Some(Effect::NoSpace) => world.dice.fire(FaultKind::NoSpace),
            Some(Effect::IoError) => world.dice.fire(FaultKind::IoError),
            Some(Effect::NoDescriptor) => world.dice.fire(FaultKind::NoDescriptor),
            Some(Effect::Denied) | None => {}
        }
        Ok((world, effect.filter(|&effect| !self.is_bystander || effect != Effect::Crash)))
    }

    /// Passes the I/O point of an operation that does nothing when it fails.
    fn enter(&self, operation: Operation, path: &Path) -> io::Result<Locked<'_>> {
        match self.attempt(operation, path)? {
            (world, None) => Ok(world),
            (_, Some(effect)) => Err(effect.error()),
        }
    }

    fn sync(&self, path: &Path, node: NodeId, site: SyncSite) -> io::Result<()> {
        let operation = if site.is_folder { Operation::SyncDir } else { Operation::Sync };
        let (mut world, effect) = self.attempt(operation, path)?;
        world.faults.sync_sites.insert(site);
        world.timeline.counts.syncs += 1;
        if effect == Some(Effect::Crash) {
            return Err(Errno::IO.into());
        }
        if effect.is_none() && world.faults.skipped_syncs.contains(&site) {
            return Ok(());
        }

        let up_to = world.storage.begin_sync(node);
        let applies = |held: &Held| match held {
            Held::Syncs(text) => path.to_string_lossy().contains(text),
            Held::Reads => false,
        };
        if let Some(hold) = world.find_hold(applies) {
            self.machine.wait_at(hold, &mut world);
            if !self.is_alive(&world) {
                return Err(Errno::IO.into());
            }
        }
        let World { storage, dice, .. } = &mut *world;
        storage.end_sync(node, up_to, effect.is_some(), dice);
        if let Some(effect) = effect {
            dice.fire(FaultKind::FailedSync);
            return Err(effect.error());
        }
        if site.is_folder {
            world.collect_garbage();
        }
        Ok(())
    }

    fn handle(
        &self,
        world: &mut World,
        node: NodeId,
        path: &Path,
        mode: Mode,
        content: Content,
    ) -> Box<SimFile> {
        let token = self.token();
        world.open_files.push((node, Arc::downgrade(&token)));
        let (process, path) = (self.clone(), path.to_owned());
        Box::new(SimFile { process, node, path, mode, content, _token: token })
    }
}

impl FileSystem for Process {
    fn now(&self) -> Duration {
        self.machine.lock().timeline.now
    }

    fn random(&self) -> u64 {
        self.machine.lock().dice.rng.u64(..)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.enter(Operation::Create, path)?.storage.create_folder(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.enter(Operation::Open, dir)?.storage.list(dir)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.enter(Operation::Remove, path)?.storage.remove(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.enter(Operation::Rename, from)?.storage.rename(from, to)
    }

    fn lock_file(&self, path: &Path, mode: LockMode) -> io::Result<Option<Lock>> {
        self.lock(path, mode)
    }

    fn lock(&self, dir: &Path, mode: LockMode) -> io::Result<Option<Lock>> {
        let mut world = self.enter(Operation::Open, dir)?;
        let node = world.storage.find(dir)?;
        let token = self.token();
        Ok(world.try_lock(node, 0, mode, &token).then(|| Lock { _held: Box::new(token) }))
    }

    fn byte_locks(&self, path: &Path, _: LockMode) -> io::Result<Option<Box<dyn RawLocks>>> {
        let node = self.enter(Operation::Open, path)?.storage.find(path)?;
        Ok(Some(Box::new(SimLocks { process: self.clone(), node, token: self.token() })))
    }

    fn open(&self, path: &Path, mode: Mode, content: Content) -> io::Result<Box<dyn RawFile>> {
        let creates = mode == Mode::CreateNew;
        let operation = if creates { Operation::Create } else { Operation::Open };
        let mut world = self.enter(operation, path)?;
        let storage = &mut world.storage;
        let node = if creates { storage.create_file(Some(path)) } else { storage.find(path) }?;
        if content != Content::Folder {
            storage.file(node)?;
        }
        Ok(self.handle(&mut world, node, path, mode, content))
    }

    fn open_nameless(&self, dir: &Path) -> io::Result<Box<dyn RawFile>> {
        let mut world = self.enter(Operation::Create, dir)?;
        world.storage.find(dir)?;
        world.collect_garbage();
        let node = world.storage.create_file(None)?;
        Ok(self.handle(&mut world, node, dir, Mode::CreateNew, Content::Bytes))
    }
}

struct SimLocks {
    process: Process,
    node: NodeId,
    token: Arc<Token>,
}

impl RawLocks for SimLocks {
    fn set(&self, byte: u64, mode: Option<LockMode>) -> io::Result<()> {
        let (mut world, own) = (self.process.world()?, Arc::as_ptr(&self.token));
        world.locks.retain(|lock| lock.byte != byte || lock.owner.as_ptr() != own);
        match mode.is_none_or(|mode| world.try_lock(self.node, byte, mode, &self.token)) {
            true => Ok(()),
            false => Err(Errno::AGAIN.into()),
        }
    }

    fn find(&self, bytes: Range<u64>) -> io::Result<Option<u64>> {
        let mut world = self.process.world()?;
        world.timeline.counts.lock_tests += 1;
        let mut locked = world.locks_of_others(self.node, &self.token).map(|lock| lock.byte);
        Ok(locked.find(|byte| bytes.contains(byte)))
    }
}

struct SimFile {
    process: Process,
    node: NodeId,
    path: PathBuf,
    mode: Mode,
    content: Content,
    _token: Arc<Token>,
}

impl SimFile {
    fn check_writable(&self, end: u64) -> io::Result<()> {
        match self.mode {
            Mode::ReadOnly => Err(Errno::BADF.into()),
            _ if end > MAX_FILE_BYTES => Err(Errno::FBIG.into()),
            _ => Ok(()),
        }
    }
}

impl RawFile for SimFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.process.enter(Operation::Inspect, &self.path)?.storage.file(self.node)?.len())
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.check_writable(bytes)?;
        let storage = &mut self.process.enter(Operation::Resize, &self.path)?.storage;
        let serial = storage.serial();
        storage.file(self.node)?.resize(bytes, serial);
        Ok(())
    }

    fn read_at(&self, into: &mut [IoSliceMut<'_>], offset: u64) -> io::Result<usize> {
        let mut world = self.process.enter(Operation::Read, &self.path)?;
        let World { storage, faults, dice, torn_reads, .. } = &mut *world;
        let may_tear = self.process.is_bystander && self.content == Content::Pages;
        let limit = faults.shorten(into.iter().map(|slice| slice.len()).sum(), dice)?;
        let file = storage.file(self.node)?;
        Ok(into.iter_mut().fold(0, |done, slice| {
            let wanted = slice.len().min(limit - done);
            let read = file.read(&mut slice[..wanted], offset + done as u64);
            if may_tear && dice.chance(0.5) {
                *torn_reads += u64::from(file.tear(&mut slice[..read], offset + done as u64, dice));
            }
            done + read
        }))
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.check_writable(offset.saturating_add(bytes.len() as u64))?;
        let (mut world, effect) = self.process.attempt(Operation::Write, &self.path)?;
        let World { storage, faults, dice, timeline, .. } = &mut *world;
        let count = match effect {
            None => faults.shorten(bytes.len(), dice)?,
            Some(_) if dice.chance(0.25) => 0,
            Some(_) => dice.rng.usize(..=bytes.len()),
        };
        if effect.is_some() && count > 0 {
            dice.fire(FaultKind::PartialWrite);
        }
        let serial = storage.serial();
        storage.file(self.node)?.write(&bytes[..count], offset, serial);
        timeline.counts.writes += 1;
        timeline.counts.bytes_written += count as u64;
        effect.map_or(Ok(count), |effect| Err(effect.error()))
    }

    fn sync(&self, caller: &'static Location<'static>) -> io::Result<()> {
        let is_folder = self.content == Content::Folder;
        self.process.sync(&self.path, self.node, SyncSite { caller, is_folder })
    }

    fn delay_read(&self, offset: u64, bytes: usize) {
        let mut world = self.process.machine.lock();
        if self.content == Content::Pages && self.process.is_alive(&world) {
            let World { timeline, dice, .. } = &mut *world;
            let finish = timeline.begin_read(&self.path, offset, bytes, &mut dice.rng);
            timeline.end_read(finish);
            timeline.counts.blocking_reads += 1;
        }
    }
}
