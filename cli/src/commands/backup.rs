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
        settings.read(&db, |db| Ok(db.backup(&destination)?))?;
        console::note(format_args!("copied {} to {}", db.display(), destination.display()));
        Ok(())
    }
}
