//! The suite that asks whether forescan is quick only on one integer from rows never written to.
//!
//! It times one warm scan of a million rows in four shapes. The shapes take turns, where in the other
//! suites the contenders do.

use std::{fs, thread};

use anyhow::{Result, anyhow};
use forescan::{Database, Index};

use super::{Harness, check, disk, warm_samples};
use crate::contenders::{CACHE_BYTES, names};
use crate::report::{Report, cases};
use crate::workloads::{Answer, Row, Scan, engine, mix};

impl Harness<'_> {
    pub(super) fn shapes(&self, report: &mut Report) -> Result<()> {
        if !self.contenders.iter().any(|contender| contender.name() == names::FORESCAN) {
            return Ok(());
        }
        eprintln!("running the shapes");
        let scan = self.scan_named("fill-90");
        let folder = self.disk.data().join("scratch");
        disk::empty_folder(&folder)?;
        // Vacuum would make the updated table a fresh one again.
        let db = Database::builder().cache_size(CACHE_BYTES).auto_vacuum(false).create(&folder)?;
        let (fresh, updated) = (load(&db, &scan, "fresh")?, load(&db, &scan, "updated")?);
        db.write(|tx| {
            let mut keys = (scan.from..=scan.to).filter(|&key| mix(key) % 12 == 0);
            keys.try_for_each(|key| tx.update(&updated, key, |row| row[1] = 0.into()).map(drop))
        })?;
        db.checkpoint()?;

        let three = |row: &Row| row[1].number() + row[2].number() + row[3].to_string().len() as i64;
        let (of_one, of_three) = (scan.answer(), scan.rows().iter().map(three).collect());
        let all_of = |index| db.snapshot().scan(index);
        let mut shapes: [(&str, &dyn Fn() -> Result<()>); 4] = [
            (cases::FRESH, &|| check(one_column(all_of(&fresh))?, of_one)),
            (cases::UPDATED, &|| check(one_column(all_of(&updated))?, of_one)),
            (cases::THREE_COLUMNS, &|| check(three_columns(all_of(&fresh))?, of_three)),
            (cases::TWO_PARTS, &|| check(two_parts(all_of(&fresh))?, of_one)),
        ];
        for _ in 0..self.plan.rounds {
            for (case, work) in shapes {
                report.record(case, None, names::FORESCAN, &warm_samples(work)?);
            }
            shapes.rotate_left(1);
        }
        db.close()?;
        Ok(fs::remove_dir_all(folder)?)
    }
}

/// Loads the scan's table under another name, and gives its index.
fn load(db: &Database, scan: &Scan, name: &'static str) -> Result<Index> {
    let mut table = scan.table;
    table.name = name;
    let stored = engine::load(db, &table, table.rows())?;
    engine::create_indexes(&stored, &table)?;
    Ok(stored.open_index(scan.index.name)?)
}

fn one_column(scan: forescan::Scan) -> Result<Answer> {
    let mut answer = Answer::default();
    scan.select(["abalance"]).for_each(|row| row.get(0).map(|term| answer.add(term)))?;
    Ok(answer)
}

fn three_columns(scan: forescan::Scan) -> Result<Answer> {
    let mut answer = Answer::default();
    scan.select(["bid", "abalance", "filler"]).for_each(|row| {
        answer.add(row.get::<i64>(0)? + row.get::<i64>(1)? + row.get::<&str>(2)?.len() as i64);
        Ok(())
    })?;
    Ok(answer)
}

fn two_parts(scan: forescan::Scan) -> Result<Answer> {
    let [ours, theirs] = scan.split(2)?.try_into().map_err(|_| anyhow!("not two parts"))?;
    let other = thread::spawn(|| one_column(theirs));
    let ours = one_column(ours)?;
    let theirs = other.join().map_err(|_| anyhow!("the second thread panicked"))??;
    Ok(Answer { rows: ours.rows + theirs.rows, total: ours.total + theirs.total })
}
