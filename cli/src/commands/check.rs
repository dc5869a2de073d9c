//! `forescan check`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::console::{self, count};
use crate::settings::Settings;

/// Read everything and report any damage, with exit status 1
#[derive(clap::Args)]
#[command(after_help = "Example:\n  forescan check shop")]
pub struct Check {
    /// The database's folder
    db: PathBuf,
}

impl Check {
    pub fn run(self, settings: &Settings) -> Result<()> {
        let report = settings.read(&self.db, |db| Ok(db.check()?))?;
        report.problems.iter().try_for_each(console::result)?;
        if let [first, ..] = &report.problems[..] {
            let problems = count(report.problems.len() as u64, "problem", "problems");
            bail!("found {problems}, starting with: {first}");
        }
        console::result(format_args!(
            "ok: {}, {}, {}",
            count(report.tables, "table", "tables"),
            count(report.indexes, "index", "indexes"),
            count(report.pages, "page", "pages")
        ))
    }
}
