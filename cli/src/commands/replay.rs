//! `forescan replay`: page numbers from a file or a pattern, through the read stream.

mod list;
mod patterns;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;
use forescan::Stats;

use self::list::PageList;
use self::patterns::{Pattern, Workload};
use crate::console;
use crate::explain::Explain;
use crate::settings::Settings;
use crate::trace::{self, Recording};

/// About that of a cloud volume.
const LATENCY: Duration = Duration::from_millis(1);

/// Feed page numbers to the read stream on a simulated disk, and print what it did
#[derive(clap::Args)]
#[command(after_help = "\
The disk's latency is 1ms unless --latency is given. Time is virtual, so every run prints the same.

Examples:
  forescan replay jitter --trace jitter.html
  forescan replay scattered --io-depth 16 --latency 5ms
  seq 1000 -1 1 | forescan replay - --no-prefetch --explain=json")]
pub struct Replay {
    /// Page numbers, one a line; - is standard input. If there is no such file, a pattern's name
    #[arg(required_unless_present = "pattern", conflicts_with = "pattern")]
    file: Option<PathBuf>,

    /// Replay this pattern in place of a file
    #[arg(long, value_name = "NAME")]
    pattern: Option<Pattern>,

    /// Stop after this many pages, and let the look-ahead know
    #[arg(long, value_name = "N")]
    limit: Option<usize>,

    /// Stop after this many pages, without warning
    #[arg(long, value_name = "N", conflicts_with = "limit")]
    stop_after: Option<u64>,

    /// Print the counters on standard error, as scan does
    #[arg(long, value_name = "STYLE", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "text")]
    explain: Option<Explain>,

    /// Draw the reads and waits on a web page
    #[arg(long, value_name = "FILE.html")]
    trace: Option<PathBuf>,
}

impl Replay {
    pub fn run(self, settings: &Settings) -> Result<()> {
        let path = self.file.as_deref().unwrap_or(Path::new(""));
        let named = || Pattern::from_str(path.to_str()?, true).ok().filter(|_| !path.is_file());
        let recording = Recording::default();
        let (name, stats) = match self.pattern.or_else(named) {
            Some(pattern) => {
                let (pages, workload) = pattern.generate();
                (pattern.name(), self.replay(pages.into_iter(), workload, settings, &recording)?)
            }
            None => {
                let name = || match path.to_str() {
                    Some("-") => "standard input".into(),
                    _ => path.display().to_string(),
                };
                let mut list = PageList::open(path).with_context(name)?;
                let stats = self.replay(&mut list, Workload::default(), settings, &recording)?;
                list.finish().with_context(name)?;
                (name(), stats)
            }
        };
        if let Some(path) = &self.trace {
            let run = trace::Traced::new(settings, recording, Some(stats.clone()));
            trace::write(path, &format!("Replay of {name}"), &[run])?;
        }
        console::result(format_args!(
            "{} in {:.3} ms of virtual time",
            console::count(stats.rows, "page visit", "page visits"),
            stats.elapsed.as_secs_f64() * 1e3
        ))?;
        match self.explain {
            Some(style) => style.print(&stats, 0, settings),
            None => console::result(&stats)?,
        }
        Ok(())
    }

    /// What the user asked for overrides what comes with a pattern.
    fn replay(
        &self,
        pages: impl Iterator<Item = u32>,
        workload: Workload,
        settings: &Settings,
        recording: &Recording,
    ) -> Result<Stats> {
        let settings = Settings {
            cache: settings.cache.or(workload.cache),
            latency: settings.latency.or(Some(LATENCY)),
            ..settings.clone()
        };
        let (limit, stop_after) = match (self.limit, self.stop_after) {
            (None, None) => (workload.limit, workload.stop_after),
            given => given,
        };
        let mut replay = forescan::Replay::new(settings.builder()).cached(workload.cached);
        if let Some(visits) = stop_after {
            replay = replay.stop_after(visits);
        }
        if self.trace.is_some() {
            replay = replay.trace(recording.listener());
        }
        Ok(replay.run(pages.take(limit.unwrap_or(usize::MAX)))?)
    }
}
