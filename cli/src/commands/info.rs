//! `forescan info`.

use std::path::PathBuf;

use anyhow::Result;
use forescan::{IndexInfo, IndexMethod, TableInfo};
use indicatif::HumanBytes;

use crate::console::{self, count};
use crate::settings::Settings;

/// Describe the tables, the indexes and the log
#[derive(clap::Args)]
#[command(after_help = "Example:\n  forescan info shop")]
pub struct Info {
    /// The database's folder
    db: PathBuf,
}

impl Info {
    pub fn run(self, settings: &Settings) -> Result<()> {
        let info = settings.read(&self.db, |db| Ok(db.info()?))?;
        let oldest = info.oldest_snapshot_age.map_or("none".into(), |age| {
            format!("{} old", count(age, "transaction", "transactions"))
        });
        let fallback = settings.fallback(info.io_method).map(|why| format!(" ({why})"));
        let mut lines = vec![
            format!("database         {}", self.db.display()),
            format!("tables           {}", info.tables.len()),
            format!("log              {}", HumanBytes(info.log_bytes)),
            format!("oldest snapshot  {oldest}"),
            format!("i/o method       {}{}", info.io_method, fallback.unwrap_or_default()),
        ];
        lines.extend(info.tables.iter().flat_map(describe_table));
        console::result(lines.join("\n"))
    }
}

fn describe_table(table: &TableInfo) -> Vec<String> {
    let mut lines = vec![
        format!("\ntable {}", table.name),
        format!("  rows       {}", table.rows),
        format!("  dead rows  {}", table.dead_rows),
        format!("  size       {}, fill factor {}%", HumanBytes(table.bytes), table.fill_factor),
        format!("  schema     {}", table.schema),
    ];
    lines.extend(table.indexes.iter().map(describe_index));
    lines
}

fn describe_index(index: &IndexInfo) -> String {
    let key: Vec<_> = index.key.iter().map(ToString::to_string).collect();
    let unique = if index.unique { "unique " } else { "" };
    let including = match &index.included[..] {
        [] => String::new(),
        names => format!(" including ({})", names.join(", ")),
    };
    let using = match index.method {
        IndexMethod::BTree => String::new(),
        method => format!(" using {method}"),
    };
    let (name, key, size) = (&index.name, key.join(", "), HumanBytes(index.bytes));
    format!("  index      {name}: {unique}on ({key}){including}{using}, {size}")
}
