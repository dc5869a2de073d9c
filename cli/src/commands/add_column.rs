//! `forescan add-column`.

use anyhow::Result;
use forescan::Column;

use super::TablePath;
use crate::settings::Settings;
use crate::{console, syntax};

/// Add a column to a table, without rewriting its rows
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  forescan add-column shop orders 'note:text?'
  forescan add-column shop orders 'discount:decimal(2)=0'")]
pub struct AddColumn {
    #[command(flatten)]
    path: TablePath,
    /// NAME:TYPE, then ? to allow NULL, or =VALUE for the rows that exist, or both
    #[arg(value_parser = syntax::column)]
    column: Column,
}

impl AddColumn {
    pub fn run(self, settings: &Settings) -> Result<()> {
        let Self { path: TablePath { db, table }, column } = self;
        settings.write(&db, |db| Ok(db.open_table(&table)?.add_column(column.clone())?))?;
        console::note(format_args!("added {column} to {table}"));
        Ok(())
    }
}
