//! `forescan drop-table`.

use anyhow::Result;

use super::TablePath;
use crate::console;
use crate::settings::Settings;

/// Remove a table, with its rows and indexes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  forescan drop-table shop orders")]
pub struct DropTable {
    #[command(flatten)]
    path: TablePath,
}

impl DropTable {
    pub fn run(self, settings: &Settings) -> Result<()> {
        let TablePath { db, table } = self.path;
        settings.drop(&db, |db| Ok(db.drop_table(&table)?))?;
        console::note(format_args!("dropped the table {table}"));
        Ok(())
    }
}
