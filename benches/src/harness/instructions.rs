//! Counts the instructions of warm work with prefetch on and off, under callgrind.
//!
//! A difference of 2% is lost in a clock's noise, but a count of instructions repeats exactly. Each
//! count is of this program run again, in which only the second, warm pass is counted.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::operations::look_up_keys;
use super::{Harness, selects};
use crate::contenders::{Cache, Contender, names};
use crate::program::output_of;
use crate::report::{Report, cases};
use crate::workloads::{Scale, Scan};

/// The scan whose index and column the look-ups use.
const LOOK_UP_SCAN: &str = "uncorrelated";

impl Harness<'_> {
    pub(super) fn instructions(&self, report: &mut Report) -> Result<()> {
        let Some(&forescan) = self.contenders.iter().find(|c| c.name() == names::FORESCAN) else {
            return Ok(());
        };
        if output_of(Command::new("valgrind").arg("--version")).is_err() {
            eprintln!("warning: no counts of instructions, as valgrind is not installed");
            return Ok(());
        }
        let scans = Scan::all(self.scale).filter(|scan| selects(&self.plan.scans, &scan.name));
        let look_ups = (cases::LOOK_UPS, self.scan_named(LOOK_UP_SCAN));
        for (case, scan) in scans.map(|scan| (scan.name, scan)).chain([look_ups]) {
            eprintln!("counting {case}");
            let folder = self.loaded(forescan, &scan.table)?;
            let count = |contender: &str| -> Result<u64> {
                let output = tempfile::NamedTempFile::new()?;
                let mut command = Command::new("valgrind");
                command.args(["--tool=callgrind", "--toggle-collect=*counted_pass*"]);
                command.arg(format!("--callgrind-out-file={}", output.path().display()));
                command.arg(std::env::current_exe()?).arg("two-passes").arg(&folder);
                output_of(command.args([contender, case, &self.plan.scale.to_string()]))?;
                let text = std::fs::read_to_string(output.path())?;
                let total = text.lines().find_map(|line| line.strip_prefix("totals: "));
                total
                    .and_then(|total| total.parse().ok())
                    .filter(|&total| total > 0)
                    .context("callgrind counted nothing")
            };
            // The sync method, since valgrind cannot follow io_uring. Warm work does no I/O anyway.
            report.instructions.push((
                case.into(),
                count(names::SYNC)?,
                count(names::SYNC_NO_PREFETCH)?,
            ));
        }
        Ok(())
    }
}

/// What callgrind runs: one pass to fill the pool, and one to be counted.
pub fn two_passes(
    all: &[Box<dyn Contender>],
    folder: &Path,
    (contender, case): (&str, &str),
    scale: Scale,
) -> Result<()> {
    let contender = all.iter().find(|c| c.name() == contender).context("no such contender")?;
    let is_look_ups = case == cases::LOOK_UPS;
    let scan = Scan::named(if is_look_ups { LOOK_UP_SCAN } else { case }, scale)
        .context("no such scan")?;
    let (mut session, keys) =
        (contender.open(folder, &scan.table, Cache::Warm)?, look_up_keys(&scan, scale));
    let mut pass = || {
        if is_look_ups {
            session.look_up(&scan, &keys).map(drop)
        } else {
            session.scan(&scan).map(drop)
        }
    };
    pass()?;
    counted_pass(&mut pass)
}

#[inline(never)]
fn counted_pass(pass: &mut dyn FnMut() -> Result<()>) -> Result<()> {
    std::hint::black_box(pass())
}
