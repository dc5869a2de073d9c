//! Finds the demo a temporary folder, on a real disk if there is one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

pub struct Place {
    pub folder: TempDir,
    /// Whether the file system keeps its files in memory, so that no scan is ever cold.
    pub is_in_memory: bool,
}

impl Place {
    pub fn choose(wanted: Option<PathBuf>) -> Result<Self> {
        if let Some(parent) = wanted {
            return Self::within(&parent);
        }
        // Many systems keep /tmp in memory, and /var/tmp on a disk.
        let usual = std::env::temp_dir();
        [&usual, Path::new("/var/tmp"), Path::new(".")]
            .into_iter()
            .find_map(|parent| Self::within(parent).ok().filter(|place| !place.is_in_memory))
            .map_or_else(|| Self::within(&usual), Ok)
    }

    fn within(parent: &Path) -> Result<Self> {
        let folder = TempDir::with_prefix_in("forescan-demo-", parent)
            .with_context(|| format!("cannot make a folder in {}", parent.display()))?;
        Ok(Self { is_in_memory: is_in_memory(folder.path()), folder })
    }
}

#[cfg(target_os = "linux")]
fn is_in_memory(folder: &Path) -> bool {
    const TMPFS: u32 = 0x0102_1994;
    const RAMFS: u32 = 0x8584_58f6;
    rustix::fs::statfs(folder).is_ok_and(|about| matches!(about.f_type as u32, TMPFS | RAMFS))
}

#[cfg(not(target_os = "linux"))]
fn is_in_memory(_: &Path) -> bool {
    false
}
