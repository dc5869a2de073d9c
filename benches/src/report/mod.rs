//! The results of a run, as Markdown, as JSON, against the targets and as a chart.
//!
//! Only ratios within one run mean anything, so nothing here compares one report with another.

mod chart;
mod targets;

use std::{fmt, fs, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::contenders::{Cache, names};
pub use chart::chart;

/// The names of the cases that are not scans.
pub mod cases {
    /// Warm point look-ups.
    pub const LOOK_UPS: &str = "look-ups";
    /// Warm index-only counts.
    pub const COUNTS: &str = "counts";
    /// A bulk load of rows.
    pub const LOAD: &str = "load";
    /// Building their indexes.
    pub const INDEX_BUILD: &str = "index-build";
    /// Durable one-row transactions.
    pub const SMALL_COMMITS: &str = "commits-of-1";
    /// Durable 1,000-row transactions.
    pub const LARGE_COMMITS: &str = "commits-of-1000";
    /// A warm scan of one integer, from rows as they were loaded.
    pub const FRESH: &str = "fresh";
    /// [`FRESH`], after updates to one row in twelve.
    pub const UPDATED: &str = "updated";
    /// [`FRESH`], of two integers and a text.
    pub const THREE_COLUMNS: &str = "three-columns";
    /// [`FRESH`], split between two threads.
    pub const TWO_PARTS: &str = "two-parts";
    /// Warm scans by two threads of one process.
    pub const TWO_THREADS: &str = "two-threads";
    /// The same scans by two processes.
    pub const TWO_PROCESSES: &str = "two-processes";
}

/// One contender's times at one case.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measurement {
    case: String,
    cache: Option<Cache>,
    contender: String,
    /// Sorted, and never empty.
    samples_ms: Vec<f64>,
    /// The pages that its last scan read, if it counts them.
    pub pages_read: Option<u64>,
}

impl Measurement {
    fn median(&self) -> f64 {
        let count = self.samples_ms.len();
        self.samples_ms[(count - 1) / 2].midpoint(self.samples_ms[count / 2])
    }

    /// Half the range of the samples, as a share of their median.
    fn spread(&self) -> f64 {
        (self.samples_ms[self.samples_ms.len() - 1] - self.samples_ms[0]) / 2.0 / self.median()
    }
}

/// Everything that one run measured. It displays as Markdown.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    machine: String,
    optimised: bool,
    scale: u32,
    delay_micros: Option<u32>,
    measurements: Vec<Measurement>,
    /// Each case of warm work, and its instructions with prefetch on and off.
    #[serde(default)]
    pub instructions: Vec<(String, u64, u64)>,
}

impl Report {
    /// An empty report of a run on this machine.
    pub fn new(scale: u32, delay_micros: Option<u32>) -> Self {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let (cpus, kernel) = (read("/proc/cpuinfo"), read("/proc/sys/kernel/osrelease"));
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name\t: "));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let machine = format!("{cores} × {}, Linux {}", model.unwrap_or("CPU"), kernel.trim());
        let optimised = !cfg!(debug_assertions);
        Self {
            machine,
            optimised,
            scale,
            delay_micros,
            measurements: Vec::new(),
            instructions: Vec::new(),
        }
    }

    /// Adds one or more samples to a measurement.
    pub fn record(
        &mut self,
        case: &str,
        cache: Option<Cache>,
        contender: &str,
        samples: &[Duration],
    ) -> &mut Measurement {
        let position = self.position(case, cache, contender).unwrap_or_else(|| {
            let (case, contender, samples_ms) = (case.into(), contender.into(), Vec::new());
            let new = Measurement { case, cache, contender, samples_ms, pages_read: None };
            self.measurements.push(new);
            self.measurements.len() - 1
        });
        let measurement = &mut self.measurements[position];
        measurement.samples_ms.extend(samples.iter().map(|time| time.as_secs_f64() * 1e3));
        measurement.samples_ms.sort_by(f64::total_cmp);
        measurement
    }

    /// The samples, with their medians, spreads and ratios, and the targets.
    pub fn to_json(&self) -> String {
        let mut document = json!(self);
        for (position, measurement) in self.measurements.iter().enumerate() {
            let entry = &mut document["measurements"][position];
            entry["median_ms"] = json!(measurement.median());
            entry["spread"] = json!(measurement.spread());
            entry["ratio_to_forescan"] = json!(self.ratio(measurement));
        }
        document["targets"] = json!(targets::judge(self));
        format!("{document:#}\n")
    }

    /// Reads what [`to_json`](Self::to_json) wrote.
    pub fn from_json(text: &str) -> anyhow::Result<Self> {
        let report: Self = serde_json::from_str(text)?;
        let sound = |m: &Measurement| !m.samples_ms.is_empty() && m.samples_ms.is_sorted();
        anyhow::ensure!(report.measurements.iter().all(sound), "samples are missing or unsorted");
        Ok(report)
    }

    fn position(&self, case: &str, cache: Option<Cache>, contender: &str) -> Option<usize> {
        let wanted =
            |m: &Measurement| m.case == case && m.cache == cache && m.contender == contender;
        self.measurements.iter().position(wanted)
    }

    fn find(&self, case: &str, cache: Option<Cache>, contender: &str) -> Option<&Measurement> {
        Some(&self.measurements[self.position(case, cache, contender)?])
    }

    /// The cases and the contenders that were measured in a state, in the order of the run.
    fn grid(&self, cache: Option<Cache>) -> [Vec<&str>; 2] {
        let mut grid = [Vec::new(), Vec::new()];
        for measurement in self.measurements.iter().filter(|m| m.cache == cache) {
            for (names, name) in grid.iter_mut().zip([&measurement.case, &measurement.contender]) {
                if !names.contains(&name.as_str()) {
                    names.push(name.as_str());
                }
            }
        }
        grid
    }

    /// A time as a multiple of forescan's.
    fn ratio(&self, of: &Measurement) -> Option<f64> {
        Some(of.median() / self.find(&of.case, of.cache, forescan_in(of.cache))?.median())
    }

    fn disk(&self) -> String {
        self.delay_micros.map_or("local disk".into(), |micros| format!("slow device ({micros} µs)"))
    }

    fn cell(&self, measurement: &Measurement) -> String {
        let mut cell = figure(measurement.median());
        if measurement.samples_ms.len() > 1 {
            cell += &format!(" ±{:.0}%", measurement.spread() * 100.0);
        }
        match self.ratio(measurement) {
            Some(ratio) if measurement.contender != forescan_in(measurement.cache) => {
                format!("{cell} ({}×)", figure(ratio))
            }
            _ => cell,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "## Results: {}, {}\n", self.disk(), self.machine)?;
        if self.scale != 1 || !self.optimised {
            let build = if self.optimised { "release" } else { "debug" };
            writeln!(f, "**A trial only: 1/{} of the rows, in a {build} build.**\n", self.scale)?;
        }
        writeln!(
            f,
            "Median ms, ± half the range of the samples, and (multiple of forescan's time)."
        )?;
        for cache in Cache::ALL.map(Some).into_iter().chain([None]) {
            let [cases, contenders] = self.grid(cache);
            if cases.is_empty() {
                continue;
            }
            let title = cache.map_or("case".into(), |cache| cache.to_string());
            writeln!(f, "\n| {title} | {} |", contenders.join(" | "))?;
            writeln!(f, "|---|{}", "--:|".repeat(contenders.len()))?;
            for case in cases {
                let cell = |name| self.find(case, cache, name).map(|m| self.cell(m));
                let cells: Vec<_> =
                    contenders.iter().map(|c| cell(c).unwrap_or_default()).collect();
                writeln!(f, "| {case} | {} |", cells.join(" | "))?;
            }
        }
        writeln!(f, "\n| Target | Goal | Worst ratio | Verdict |\n|---|---|---|---|")?;
        targets::judge(self).iter().try_for_each(|target| writeln!(f, "{target}"))
    }
}

/// The configuration that stands for forescan in a state.
fn forescan_in(cache: Option<Cache>) -> &'static str {
    if cache == Some(Cache::ColdDirect) { names::DIRECT } else { names::FORESCAN }
}

/// A number to about three digits.
fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0, 0.1].iter().filter(|&&bound| value < bound).count();
    format!("{value:.decimals$}")
}
