//! `forescan delete`.

use anyhow::{Context, Result};

use super::TablePath;
use crate::console;
use crate::selection::Selection;
use crate::settings::Settings;

/// Delete the rows that an index selects, in one transaction
#[derive(clap::Args)]
#[command(mut_arg("index", |index| index.required(true)), after_help = "\
Examples:
  forescan delete shop orders --index by_id --eq 7
  forescan delete shop orders --index by_customer --eq 42 --to 2023-12-31")]
pub struct Delete {
    #[command(flatten)]
    path: TablePath,
    #[command(flatten)]
    selection: Selection,
}

impl Delete {
    pub fn run(self, settings: &Settings) -> Result<()> {
        settings.write(&self.path.db, |db| {
            let table = db.open_table(&self.path.table)?;
            let ranges = self.selection.resolve(&table)?.context("delete needs --index")?;
            let rows = db.write(|tx| tx.delete_all(ranges.narrow(tx.scan(&ranges.index))))?;
            console::result(format_args!("deleted {rows}"))
        })
    }
}
