//! `forescan backup`.

use std::path::PathBuf;

use anyhow::Result;

use crate::console;
use crate::settings::Settings;

/// Copy a database to a folder that opens as a database itself
#[derive(clap::Args)]
#[command(after_help = "Example:\n  forescan backup shop /mnt/backups/shop-monday")]
pub struct Backup {
    /// The database's folder
    db: PathBuf,
    /// A new or empty folder
    destination: PathBuf,
}

impl Backup {
    pub fn run(self, settings: &Settings) -> Result<()> {
        let Self { db, destination } = self;
        let is_new = !destination.exists();
        settings.read(&db, |db| Ok(db.backup(&destination)?)).inspect_err(|_| {
            // An empty folder could pass for a backup. One that holds anything is not removed.
            let _ = is_new.then(|| std::fs::remove_dir(&destination));
        })?;
        console::note(format_args!("copied {} to {}", db.display(), destination.display()));
        Ok(())
    }
}
