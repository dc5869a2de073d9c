//! `forescan drop-index`.

use anyhow::Result;

use super::TablePath;
use crate::console;
use crate::settings::Settings;

/// Remove an index
#[derive(clap::Args)]
#[command(after_help = "Example:\n  forescan drop-index shop orders by_customer")]
pub struct DropIndex {
    #[command(flatten)]
    path: TablePath,
    /// The index's name
    name: String,
}

impl DropIndex {
    pub fn run(self, settings: &Settings) -> Result<()> {
        let Self { path: TablePath { db, table }, name } = self;
        settings.drop(&db, |db| Ok(db.open_table(&table)?.drop_index(&name)?))?;
        console::note(format_args!("dropped the index {name} of {table}"));
        Ok(())
    }
}
