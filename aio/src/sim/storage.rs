//! The simulated tree of folders and files.
//!
//! A name belongs to its folder, not to its file: syncing a file does not make its name durable.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;

use super::contents::{Contents, Damage, Fate, Serial};
use super::faults::{Dice, FaultKind, PowerLoss};

pub(super) type NodeId = u64;

const ROOT: NodeId = 0;

type Entries = BTreeMap<String, NodeId>;

/// Names to set or clear, all or none: a rename within a folder is atomic.
type Edit = Vec<(String, Option<NodeId>)>;

#[derive(Clone, Default)]
struct Folder {
    visible: Entries,
    durable: Entries,
    pending: Vec<(Serial, Edit)>,
    /// After a failed sync, later ones do nothing until the process dies.
    has_failed_sync: bool,
}

fn apply(entries: &mut Entries, edit: &Edit) {
    for (name, node) in edit {
        match node {
            Some(node) => entries.insert(name.clone(), *node),
            None => entries.remove(name),
        };
    }
}

#[derive(Clone)]
pub(super) struct Storage {
    folders: BTreeMap<NodeId, Folder>,
    files: BTreeMap<NodeId, Contents>,
    /// The last serial number given out. Node ids come from here too.
    last_serial: Serial,
}

impl Storage {
    pub fn new() -> Self {
        Self { folders: [(ROOT, Folder::default())].into(), files: BTreeMap::new(), last_serial: 0 }
    }

    pub fn serial(&mut self) -> Serial {
        self.last_serial += 1;
        self.last_serial
    }

    pub fn file(&mut self, id: NodeId) -> io::Result<&mut Contents> {
        Ok(self.files.get_mut(&id).ok_or(Errno::ISDIR)?)
    }

    fn folder(&mut self, id: NodeId) -> io::Result<&mut Folder> {
        Ok(self.folders.get_mut(&id).ok_or(Errno::NOTDIR)?)
    }

    /// Relative paths start at the root.
    pub fn find(&mut self, path: &Path) -> io::Result<NodeId> {
        path.components().try_fold(ROOT, |id, component| match component {
            Component::RootDir | Component::CurDir => Ok(id),
            name => {
                let name = name.as_os_str().to_string_lossy();
                Ok(*self.folder(id)?.visible.get(&*name).ok_or(Errno::NOENT)?)
            }
        })
    }

    /// The folder that holds, or would hold, `path`; the name there; and what has that name.
    fn locate(&mut self, path: &Path) -> io::Result<(NodeId, String, Option<NodeId>)> {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Err(Errno::EXIST.into());
        };
        let (parent, name) = (self.find(parent)?, name.to_string_lossy().into_owned());
        let node = self.folder(parent)?.visible.get(&name).copied();
        Ok((parent, name, node))
    }

    fn edit(&mut self, folder: NodeId, edit: Edit, serial: Serial) -> io::Result<()> {
        let folder = self.folder(folder)?;
        apply(&mut folder.visible, &edit);
        folder.pending.push((serial, edit));
        Ok(())
    }

    fn add_name(&mut self, path: &Path) -> io::Result<NodeId> {
        let (parent, name, None) = self.locate(path)? else { return Err(Errno::EXIST.into()) };
        let id = self.serial();
        self.edit(parent, vec![(name, Some(id))], id)?;
        Ok(id)
    }

    pub fn create_folder(&mut self, path: &Path) -> io::Result<()> {
        let id = self.add_name(path)?;
        self.folders.insert(id, Folder::default());
        Ok(())
    }

    pub fn create_file(&mut self, path: Option<&Path>) -> io::Result<NodeId> {
        let id = match path {
            Some(path) => self.add_name(path)?,
            None => self.serial(),
        };
        self.files.insert(id, Contents::default());
        Ok(id)
    }

    pub fn list(&mut self, dir: &Path) -> io::Result<Vec<String>> {
        let id = self.find(dir)?;
        Ok(self.folder(id)?.visible.keys().cloned().collect())
    }

    fn check_removable(&self, id: NodeId) -> io::Result<()> {
        match self.folders.get(&id) {
            Some(folder) if !folder.visible.is_empty() => Err(Errno::NOTEMPTY.into()),
            _ => Ok(()),
        }
    }

    pub fn remove(&mut self, path: &Path) -> io::Result<()> {
        let (parent, name, node) = self.locate(path)?;
        self.check_removable(node.ok_or(Errno::NOENT)?)?;
        let serial = self.serial();
        self.edit(parent, vec![(name, None)], serial)
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let (old_parent, old_name, node) = self.locate(from)?;
        let (new_parent, new_name, replaced) = self.locate(to)?;
        let node = Some(node.ok_or(Errno::NOENT)?);
        replaced.map_or(Ok(()), |replaced| self.check_removable(replaced))?;
        let serial = self.serial();
        if old_parent == new_parent {
            return self.edit(old_parent, vec![(old_name, None), (new_name, node)], serial);
        }
        self.edit(old_parent, vec![(old_name, None)], serial)?;
        self.edit(new_parent, vec![(new_name, node)], serial)
    }

    /// Returns the serial number up to which a sync that starts now covers changes.
    pub fn begin_sync(&mut self, id: NodeId) -> Serial {
        let serial = self.serial();
        // A length is metadata, which even a failed sync does not make the kernel forget.
        if let Some(file) = self.files.get_mut(&id) {
            file.resize(file.len(), serial);
        }
        serial
    }

    pub fn end_sync(&mut self, id: NodeId, up_to: Serial, fails: bool, dice: &mut Dice) {
        let fate = if fails { Fate::random(dice) } else { Fate::KEPT };
        if let Some(file) = self.files.get_mut(&id) {
            file.settle(up_to, fate, dice);
        } else if let Some(folder) = self.folders.get_mut(&id) {
            // What a failed sync leaves pending, a power loss may still keep.
            folder.has_failed_sync |= fails;
            if !folder.has_failed_sync {
                let count = folder.pending.partition_point(|&(serial, _)| serial <= up_to);
                folder.pending.drain(..count).for_each(|(_, e)| apply(&mut folder.durable, &e));
            }
        }
    }

    pub fn forget_failed_syncs(&mut self) {
        self.folders.values_mut().for_each(|folder| folder.has_failed_sync = false);
    }

    pub fn lose_power(&mut self, mode: PowerLoss, dice: &mut Dice) {
        dice.fire(FaultKind::PowerLoss);
        self.keep_reachable([]);
        let edits = self.folders.values().filter_map(|folder| Some(folder.pending.last()?.0));
        let last = self.files.values().filter_map(Contents::last_pending).chain(edits).max();
        let fate = |dice: &mut Dice| match mode {
            PowerLoss::AllLost => Fate::LOST,
            PowerLoss::AllKept => Fate::KEPT,
            PowerLoss::OnlyLastKept => Fate::Only(last.unwrap_or(0)),
            PowerLoss::Random => Fate::random(dice),
        };
        for file in self.files.values_mut() {
            file.lose_power(fate(dice), dice);
        }
        for folder in self.folders.values_mut() {
            let fate = fate(dice);
            for (serial, edit) in folder.pending.drain(..) {
                if fate.keeps(serial, dice) {
                    apply(&mut folder.durable, &edit);
                } else {
                    dice.fire(FaultKind::LostEntry);
                }
            }
            folder.visible.clone_from(&folder.durable);
        }
    }

    /// Frees all that is not open and has no name, whether visible, durable or pending.
    pub fn keep_reachable(&mut self, open: impl IntoIterator<Item = NodeId>) {
        let mut reached = BTreeSet::new();
        let mut frontier: Vec<_> = open.into_iter().chain([ROOT]).collect();
        while let Some(id) = frontier.pop() {
            if reached.insert(id)
                && let Some(folder) = self.folders.get(&id)
            {
                let edits = folder.pending.iter().flat_map(|(_, edit)| edit);
                frontier.extend(edits.filter_map(|&(_, node)| node));
                frontier.extend(folder.durable.values());
            }
        }
        self.files.retain(|id, _| reached.contains(id));
        self.folders.retain(|id, _| reached.contains(id));
    }

    pub fn files(&self) -> Vec<(PathBuf, u64)> {
        let mut files = Vec::new();
        let mut frontier = vec![(PathBuf::from("/"), ROOT)];
        while let Some((path, id)) = frontier.pop() {
            match self.folders.get(&id) {
                Some(folder) => {
                    frontier.extend(folder.visible.iter().map(|(name, &id)| (path.join(name), id)));
                }
                None => files.push((path, self.files[&id].len())),
            }
        }
        files.sort();
        files
    }

    pub fn damage(&mut self, path: &Path, damage: &Damage) -> io::Result<()> {
        let (parent, name, node) = self.locate(path)?;
        self.file(node.ok_or(Errno::NOENT)?)?.damage(damage);
        if *damage == Damage::Remove {
            let folder = self.folder(parent)?;
            folder.visible.remove(&name);
            folder.durable.remove(&name);
            folder.pending.iter_mut().for_each(|(_, edit)| edit.retain(|(n, _)| *n != name));
        }
        Ok(())
    }
}
