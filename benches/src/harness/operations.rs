//! The suites of look-ups, counts, loads and commits. Each case times a fixed amount of work.

use std::{fs, path::Path};

use anyhow::Result;

use super::{Harness, check, disk, load_into, timed, warm_samples};
use crate::contenders::{Cache, Contender, Session};
use crate::report::{Report, cases};
use crate::workloads::{Answer, Row, Scale, Scan, mix};

pub(super) fn look_up_keys(scan: &Scan, scale: Scale) -> Vec<i64> {
    // An offset keeps these from following the storage order, which `mix` also sets.
    let key = |n| mix(n + scan.table.row_count) % scan.table.row_count + 1;
    (0..scale.shrink(100_000)).map(key).collect()
}

impl Harness<'_> {
    /// 100,000 random keys, of rows stored in no order.
    pub(super) fn look_ups(&self, report: &mut Report) -> Result<()> {
        let scan = self.scan_named("uncorrelated");
        let keys = look_up_keys(&scan, self.scale);
        let right: Answer =
            keys.iter().map(|&key| scan.table.row(key)[scan.sum].number()).collect();
        self.warm_case(cases::LOOK_UPS, &scan, report, |session| {
            check(session.look_up(&scan, &keys)?, right)
        })
    }

    /// 200 random ranges of 10,000 keys.
    pub(super) fn counts(&self, report: &mut Report) -> Result<()> {
        let scan = self.scan_named("correlated");
        let width = scan.table.row_count.min(10_000);
        self.warm_case(cases::COUNTS, &scan, report, |session| {
            (0..self.scale.shrink(200)).try_for_each(|n| {
                let before = mix(n) % (scan.table.row_count - width + 1);
                check(session.count(&scan, before + 1..=before + width)?, width.cast_unsigned())
            })
        })
    }

    fn warm_case(
        &self,
        case: &str,
        scan: &Scan,
        report: &mut Report,
        work: impl Fn(&mut dyn Session) -> Result<()>,
    ) -> Result<()> {
        self.take_turns(case, self.supporting(Cache::Warm), |contender, _| {
            let folder = self.loaded(contender, &scan.table)?;
            let mut session = contender.open(&folder, &scan.table, Cache::Warm)?;
            let samples = warm_samples(|| work(session.as_mut()))?;
            report.record(case, None, contender.name(), &samples);
            Ok(samples[0])
        })
    }

    /// A million rows of `jitter`, then its indexes on sorted, nearly sorted and random keys.
    pub(super) fn load(&self, report: &mut Report) -> Result<()> {
        let scan = self.scan_named("scattered");
        let table = scan.table.with_row_count(self.scale.shrink(1_000_000));
        let scan = Scan { table, ..scan };
        let (rows, right): (Vec<Row>, _) = (table.rows().collect(), scan.answer());
        let folder = self.disk.data().join("scratch");
        self.take_turns(cases::LOAD, self.writers(), |contender, _| {
            disk::empty_folder(&folder)?;
            disk::flush(&folder)?;
            let times = contender.load(&folder, &table, &rows)?;
            check_and_remove(&folder, contender, &scan, right)?;
            report.record(cases::LOAD, None, contender.name(), &[times.rows]);
            report.record(cases::INDEX_BUILD, None, contender.name(), &[times.indexes]);
            Ok(times.rows.max(times.indexes))
        })
    }

    /// 1,000 transactions of one row, and 100 of 1,000, onto 100,000 narrow rows with one index.
    pub(super) fn commits(&self, report: &mut Report) -> Result<()> {
        let scan = self.scan_named("correlated");
        let before = scan.table.with_row_count(self.scale.shrink(100_000));
        let folder = self.disk.data().join("scratch");
        for (case, transactions, rows_each) in
            [(cases::SMALL_COMMITS, 1000, 1), (cases::LARGE_COMMITS, 100, 1000)]
        {
            let end = before.row_count + self.scale.shrink(transactions) * rows_each;
            let rows: Vec<Row> = (before.row_count + 1..=end).map(|n| before.row(n)).collect();
            let after = Scan { table: before.with_row_count(end), from: 1, to: end, ..scan };
            let right = after.answer();
            self.take_turns(case, self.writers(), |contender, _| {
                load_into(&folder, contender, &before)?;
                let mut session = contender.open(&folder, &before, Cache::Warm)?;
                let mut batches = rows.chunks(rows_each as usize);
                let (time, ()) = timed(|| batches.try_for_each(|batch| session.insert(batch)))?;
                drop(session);
                check_and_remove(&folder, contender, &after, right)?;
                report.record(case, None, contender.name(), &[time]);
                Ok(time)
            })?;
        }
        Ok(())
    }

    /// One contender for each store, since its configurations differ only in how they read.
    fn writers(&self) -> Vec<&dyn Contender> {
        let mut writers = self.supporting(Cache::Warm);
        writers.retain(|contender| contender.writes());
        writers.dedup_by_key(|contender| contender.store());
        writers
    }
}

/// Opens a scratch database afresh to see that it kept what was written.
fn check_and_remove(
    folder: &Path,
    contender: &dyn Contender,
    scan: &Scan,
    right: Answer,
) -> Result<()> {
    let mut session = contender.open(folder, &scan.table, Cache::Warm)?;
    session.prepare(scan)?;
    check(session.scan(scan)?.answer, right)?;
    drop(session);
    Ok(fs::remove_dir_all(folder)?)
}
