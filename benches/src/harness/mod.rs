//! Runs the suites: loads what is missing, lets the contenders take turns, and checks every answer.
//!
//! A machine's speed drifts, so a round gives every contender one turn at a case before any has its
//! next, and each round starts with a different one. A wrong answer ends the run.

mod disk;
mod instructions;
mod operations;
mod scans;
mod shapes;
mod threads;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fmt::Debug, fs};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::contenders::{Cache, Contender};
use crate::report::Report;
use crate::workloads::{Row, Scale, Scan, Table};
use disk::Disk;
pub use instructions::two_passes;
pub use threads::serve_scans;

/// A contender that takes longer than this at a case has no second turn at it.
const LONG: Duration = Duration::from_secs(3);

/// A group of cases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Suite {
    /// The index scans, in each cache state.
    Scans,
    /// Warm point look-ups through an index.
    LookUps,
    /// Warm index-only counts of 10,000 rows.
    Counts,
    /// Bulk load and index build.
    Load,
    /// Durable transactions of 1 row and of 1,000.
    Commits,
    /// One warm scan in other shapes: after updates, of three columns, and on two threads.
    Shapes,
    /// Two threads against two processes, running warm scans.
    Threads,
    /// The instructions of warm work, with prefetch on and off. Needs valgrind.
    Instructions,
}

/// What to run. A filter that is left out lets everything through.
#[derive(Clone, Debug, clap::Args)]
pub struct Plan {
    /// A folder on the disk to measure. Loaded data stays there for later runs.
    pub dir: PathBuf,
    /// Run only these contenders.
    #[arg(long, value_delimiter = ',')]
    pub contenders: Vec<String>,
    /// Run only these suites. With --slow, --scans or --caches, the default is the scans alone.
    #[arg(long, value_delimiter = ',')]
    pub suites: Vec<Suite>,
    /// Run only these scans.
    #[arg(long, value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(Scan::all(Scale::FULL).map(|scan| scan.name)))]
    pub scans: Vec<String>,
    /// Run scans only in these cache states.
    #[arg(long, value_delimiter = ',')]
    pub caches: Vec<Cache>,
    /// How many turns each contender has at each case.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    pub rounds: u32,
    /// Divide the rows by this.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    pub scale: u32,
    /// Delay each read of a cold scan by this much. DIR must be one that `slowdisk up` mounted.
    #[arg(long, value_name = "MICROS")]
    pub slow: Option<u32>,
    /// First discard the loaded data of these contenders, as after a change of file format.
    #[arg(long, value_delimiter = ',', value_name = "CONTENDERS")]
    pub reload: Vec<String>,
}

/// Runs the plan on those of the contenders that it selects.
pub fn run(plan: &Plan, all: &[Box<dyn Contender>]) -> Result<Report> {
    let known: Vec<_> = all.iter().map(|contender| contender.name()).collect();
    for name in plan.contenders.iter().chain(&plan.reload) {
        ensure!(known.contains(&name.as_str()), "{name} is not among {}", known.join(", "));
    }
    let contenders = all.iter().map(AsRef::as_ref);
    let harness = Harness {
        plan,
        scale: Scale::divided_by(plan.scale),
        disk: Disk::new(&plan.dir, plan.scale, plan.slow)?,
        contenders: contenders.filter(|c| selects(&plan.contenders, &c.name())).collect(),
    };
    for contender in all.iter().filter(|c| plan.reload.iter().any(|name| name == c.name())) {
        disk::empty_folder(&harness.disk.data().join(contender.store()))?;
    }

    let about_scans = plan.slow.is_some() || !plan.scans.is_empty() || !plan.caches.is_empty();
    let suites =
        if plan.suites.is_empty() && about_scans { &[Suite::Scans] } else { &*plan.suites };
    let mut report = Report::new(plan.scale, plan.slow);
    for suite in <Suite as clap::ValueEnum>::value_variants().iter().filter(|s| selects(suites, *s))
    {
        match suite {
            Suite::Scans => harness.scans(&mut report),
            Suite::LookUps => harness.look_ups(&mut report),
            Suite::Counts => harness.counts(&mut report),
            Suite::Load => harness.load(&mut report),
            Suite::Commits => harness.commits(&mut report),
            Suite::Shapes => harness.shapes(&mut report),
            Suite::Threads => harness.threads(&mut report),
            Suite::Instructions => harness.instructions(&mut report),
        }?;
    }
    Ok(report)
}

fn selects<T: PartialEq<U>, U>(filter: &[T], item: &U) -> bool {
    filter.is_empty() || filter.iter().any(|wanted| wanted == item)
}

/// What the suites share.
struct Harness<'a> {
    plan: &'a Plan,
    scale: Scale,
    disk: Disk,
    contenders: Vec<&'a dyn Contender>,
}

impl<'a> Harness<'a> {
    fn scan_named(&self, name: &str) -> Scan {
        Scan::named(name, self.scale).expect("the suites name only scans that exist")
    }

    fn supporting(&self, cache: Cache) -> Vec<&'a dyn Contender> {
        self.contenders.iter().copied().filter(|contender| contender.supports(cache)).collect()
    }

    /// The folder of a contender's copy of a table, which is loaded unless an earlier run did so.
    fn loaded(&self, contender: &dyn Contender, table: &Table) -> Result<PathBuf> {
        let folder = self.disk.data().join(contender.store()).join(table.name);
        // Written last, so that an interrupted load is done again.
        let marker = folder.with_extension("loaded");
        if !marker.exists() {
            eprintln!("loading {} into {}", table.name, contender.store());
            load_into(&folder, contender, table)?;
            fs::write(marker, "")?;
        }
        Ok(folder)
    }

    /// Gives each contender a turn in each round. A turn returns the time that it measured.
    fn take_turns(
        &self,
        case: &str,
        mut contenders: Vec<&dyn Contender>,
        mut turn: impl FnMut(&dyn Contender, u32) -> Result<Duration>,
    ) -> Result<()> {
        if !contenders.is_empty() {
            eprintln!("running {case}");
        }
        for round in 0..self.plan.rounds {
            let mut again = Vec::new();
            for contender in contenders {
                let context = || format!("{case} on {}", contender.name());
                if turn(contender, round).with_context(context)? < LONG {
                    again.push(contender);
                }
            }
            let first = again.len().min(1);
            again.rotate_left(first);
            contenders = again;
        }
        Ok(())
    }
}

/// Replaces a folder's content with the table, and leaves nothing for the OS to write later.
fn load_into(folder: &Path, contender: &dyn Contender, table: &Table) -> Result<()> {
    disk::empty_folder(folder)?;
    contender.load(folder, table, &table.rows().collect::<Vec<Row>>())?;
    disk::flush(folder)
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(Duration, T)> {
    let start = Instant::now();
    let outcome = work()?;
    Ok((start.elapsed(), outcome))
}

fn check<T: PartialEq + Debug>(found: T, right: T) -> Result<()> {
    ensure!(found == right, "wrong answer: {found:?}, where {right:?} is right");
    Ok(())
}

/// Does the work once to fill the pool, then times it. Opening and filling cost more than a warm
/// run, so a turn takes several samples if they are quick.
fn warm_samples(mut work: impl FnMut() -> Result<()>) -> Result<Vec<Duration>> {
    work()?;
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.is_empty() || (samples.len() < 5 && start.elapsed().as_millis() < 200) {
        samples.push(timed(&mut work)?.0);
    }
    Ok(samples)
}

#[cfg(test)]
mod tests;
