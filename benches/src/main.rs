//! The benchmark's command line.

use anyhow::{Context, Result};
use clap::Parser;
use forescan_benches::workloads::{Scale, Table};

/// Benchmarks of forescan and its peers.
#[derive(Parser)]
enum Command {
    /// Write a table to standard output as CSV.
    Csv {
        table: String,
        /// Divide the rows by this.
        #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
        scale: u32,
    },
}

fn main() -> Result<()> {
    let Command::Csv { table, scale } = Command::parse();
    let table = Table::named(&table, Scale::divided_by(scale)).context("no such table")?;
    Ok(table.write_csv(std::io::stdout().lock())?)
}
