//! Durable changes to a folder, in two steps: get the descriptors, and then make the change.
//!
//! A failure of the first step has changed nothing that matters, so its caller can go on.

use std::io::ErrorKind;
use std::path::Path;

use crate::disk::Disk;
use crate::error::Result;
use crate::file::File;
use crate::file_system::{Content, Mode};

/// An open folder.
pub struct Dir {
    disk: Disk,
    file: File,
}

/// An empty file, which is to take another's name once it has been filled.
pub struct Draft {
    dir: Dir,
    file: File,
}

impl Disk {
    /// Opens a folder, to sync it later.
    pub fn open_dir(&self, path: &Path) -> Result<Dir> {
        // The parent of a bare name is the empty path.
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        Ok(Dir { disk: self.clone(), file: self.open_file(path, Mode::ReadOnly, Content::Folder)? })
    }

    /// Makes the creations, renames and removals in a folder durable.
    #[track_caller]
    pub fn sync_dir(&self, path: &Path) -> Result<()> {
        self.open_dir(path)?.sync()
    }

    /// Creates `<path>.new`, in place of any that was left behind.
    pub fn draft(&self, path: &Path) -> Result<Draft> {
        let dir = self.open_dir(path.parent().unwrap_or(path))?;
        let path = path.with_added_extension("new");
        let file = match self.open_file(&path, Mode::CreateNew, Content::Bytes) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                self.remove(&path)?;
                self.open_file(&path, Mode::CreateNew, Content::Bytes)?
            }
            created => created?,
        };
        Ok(Draft { dir, file })
    }

    /// Creates or replaces a file, atomically and durably. A crash can leave `<path>.new` behind.
    #[track_caller]
    pub fn replace(&self, path: &Path, contents: &[u8]) -> Result<()> {
        self.draft(path)?.publish(path, contents).map(drop)
    }
}

impl Dir {
    /// Makes the creations, renames and removals in the folder durable.
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.file.sync().inspect_err(|_| self.disk.note_failed_sync(self.file.path()))
    }
}

impl Draft {
    /// Atomically and durably makes `path`, in the same folder, a file that holds `contents`.
    /// Returns that file, open for writing.
    #[track_caller]
    pub fn publish(self, path: &Path, contents: &[u8]) -> Result<File> {
        let Self { dir, file } = self;
        file.write_all_at(contents, 0)?;
        file.sync()?;
        file.rename(path)?;
        dir.sync()?;
        Ok(file.known_as(path))
    }
}
