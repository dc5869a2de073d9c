//! The suite that asks what sharing a pool costs: two threads against two processes.
//!
//! Both pairs do the same warm scans. The second process is this program again, on a copy of the
//! table, since a database is open in one process at a time.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::{fs, path::Path, thread, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};

use super::{Harness, check, load_into, timed};
use crate::contenders::{Cache, Contender, Session, names};
use crate::report::{Report, cases};
use crate::workloads::{Answer, Scale, Scan};

/// It pins a page for every row, so threads contend here if they do anywhere.
const SCAN: &str = "uncorrelated";
const SCANS_EACH: usize = 10;

impl Harness<'_> {
    pub(super) fn threads(&self, report: &mut Report) -> Result<()> {
        let Some(&contender) = self.contenders.iter().find(|c| c.name() == names::FORESCAN) else {
            return Ok(());
        };
        let scan = self.scan_named(SCAN);
        let right = scan.answer();
        let copy = self.disk.data().join("scratch");
        load_into(&copy, contender, &scan.table)?;
        self.take_turns(cases::TWO_THREADS, vec![contender], |_, _| {
            let mut ours = warmed(contender, &self.loaded(contender, &scan.table)?, &scan)?;
            let mut shared = ours.share().context("its sessions cannot be shared")?;
            let (threads, ()) = timed(|| {
                thread::scope(|scope| {
                    let other = scope.spawn(|| repeat(shared.as_mut(), &scan, right));
                    repeat(ours.as_mut(), &scan, right)?;
                    other.join().map_err(|_| anyhow!("the second thread panicked"))?
                })
            })?;
            let processes = self.beside_process(&copy, || repeat(ours.as_mut(), &scan, right))?;
            report.record(cases::TWO_THREADS, None, contender.name(), &[threads]);
            report.record(cases::TWO_PROCESSES, None, contender.name(), &[processes]);
            Ok(threads)
        })?;
        Ok(fs::remove_dir_all(copy)?)
    }

    /// The time until both the work and a second process's scans are done.
    fn beside_process(&self, copy: &Path, work: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("serve-scans").arg(copy).arg(self.plan.scale.to_string());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("no pipe")?).lines();
        let mut await_line = || lines.next().transpose()?.context("the second process failed");
        await_line()?;
        let outcome = timed(|| {
            drop(child.stdin.take());
            work()?;
            await_line()
        });
        ensure!(child.wait()?.success(), "the second process failed");
        Ok(outcome?.0)
    }
}

/// The second process: prints a line when warm, starts when its input closes, and prints another
/// when done.
pub fn serve_scans(all: &[Box<dyn Contender>], folder: &Path, scale: Scale) -> Result<()> {
    let contender = all.iter().find(|c| c.name() == names::FORESCAN).context("no forescan")?;
    let scan = Scan::named(SCAN, scale).context("no such scan")?;
    let right = scan.answer();
    let mut session = warmed(contender.as_ref(), folder, &scan)?;
    writeln!(io::stdout(), "ready")?;
    io::stdin().read_line(&mut String::new())?;
    repeat(session.as_mut(), &scan, right)?;
    Ok(writeln!(io::stdout(), "done")?)
}

fn warmed(contender: &dyn Contender, folder: &Path, scan: &Scan) -> Result<Box<dyn Session>> {
    let mut session = contender.open(folder, &scan.table, Cache::Warm)?;
    session.prepare(scan)?;
    session.scan(scan)?;
    Ok(session)
}

fn repeat(session: &mut dyn Session, scan: &Scan, right: Answer) -> Result<()> {
    (0..SCANS_EACH).try_for_each(|_| check(session.scan(scan)?.answer, right))
}
