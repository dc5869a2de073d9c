//! The suite of index scans, in each cache state.

use anyhow::Result;

use super::{Harness, check, disk, selects, timed, warm_samples};
use crate::contenders::{Cache, names};
use crate::report::Report;
use crate::workloads::{Answer, Scan};

impl Harness<'_> {
    pub(super) fn scans(&self, report: &mut Report) -> Result<()> {
        for scan in Scan::all(self.scale).filter(|scan| selects(&self.plan.scans, &scan.name)) {
            let right = scan.answer();
            for cache in Cache::ALL.into_iter().filter(|cache| selects(&self.plan.caches, cache)) {
                self.scan(&scan, right, cache, report)?;
            }
        }
        Ok(())
    }

    fn scan(&self, scan: &Scan, right: Answer, cache: Cache, report: &mut Report) -> Result<()> {
        let cold = matches!(cache, Cache::Cold | Cache::ColdDirect);
        let mut contenders = self.supporting(cache);
        if self.plan.slow.is_some() && !cold {
            // A delay changes nothing here, but a slow device's target needs this one time.
            contenders.retain(|c| cache == Cache::Warm && c.name() == names::FORESCAN);
        }
        self.take_turns(&format!("{}, {cache}", scan.name), contenders, |contender, round| {
            let folder = self.loaded(contender, &scan.table)?;
            let open = || {
                let mut session = contender.open(&folder, &scan.table, cache)?;
                session.prepare(scan).map(|()| session)
            };
            if cache == Cache::OsWarm && round == 0 {
                open()?.scan(scan)?;
            }
            let mut session = open()?;
            if cache == Cache::Warm {
                let samples = warm_samples(|| check(session.scan(scan)?.answer, right))?;
                report.record(scan.name, Some(cache), contender.name(), &samples);
                return Ok(samples[0]);
            }
            if cold {
                disk::evict(&folder)?;
            }
            let (time, scanned) = self.disk.slowly(|| timed(|| session.scan(scan)))?;
            drop(session);
            check(scanned.answer, right)?;
            report.record(scan.name, Some(cache), contender.name(), &[time]).pages_read =
                scanned.pages_read;

            // A scan that stops early is bound by round trips, which a rate does not describe.
            if let (names::DIRECT, Some(pages), None) =
                (contender.name(), scanned.pages_read, scan.limit)
            {
                match self.disk.limit(pages, scan.random) {
                    Ok(limit) => _ = report.record(scan.name, Some(cache), names::DEVICE, &[limit]),
                    Err(error) => eprintln!("warning: no limit for the device: {error:#}"),
                }
            }
            Ok(time)
        })
    }
}
