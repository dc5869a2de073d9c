//! `forescan vacuum`.

use std::path::PathBuf;

use anyhow::Result;

use crate::console;
use crate::settings::Settings;

/// Free the space of dead rows for reuse
#[derive(clap::Args)]
#[command(after_help = "Example:\n  forescan vacuum shop")]
pub struct Vacuum {
    /// The database's folder
    db: PathBuf,
}

impl Vacuum {
    pub fn run(self, settings: &Settings) -> Result<()> {
        let tables = settings.write(&self.db, |db| {
            db.vacuum()?;
            Ok(db.table_names().len() as u64)
        })?;
        console::note(format_args!("vacuumed {}", console::count(tables, "table", "tables")));
        Ok(())
    }
}
