//! A transaction that rewrites one row again and again, while its own scans are open, does work in
//! proportion. `--nocapture` shows the costs.

use forescan::{Result, Transaction};
use forescan_tests::{assert_sound, pins_for, seeds};

use crate::rig::{Rig, name, number, row};

type Rewrite = fn(&Rig, &mut Transaction, i64) -> Result<()>;

/// Rewrites row 0 once for each row of a scan, in a table and in one ten times its size.
fn assert_linear(rows: i64, prepare: fn(&Rig), rewrite: Rewrite) {
    for auto_vacuum in [true, false] {
        let [small, large] = [rows, 10 * rows].map(|rows| {
            let rig = Rig::with(0..rows, 0, |settings| {
                settings.cache_size(32 << 20).auto_vacuum(auto_vacuum)
            });
            prepare(&rig);
            let mut tx = rig.db.begin().unwrap();
            let pins = pins_for(|| {
                for row in tx.scan(&rig.by_id).rows() {
                    rewrite(&rig, &mut tx, number(&row.unwrap()[0])).unwrap();
                }
            });
            tx.commit().unwrap();
            assert_eq!(rig.value(0), Some(rows - 1));
            assert_sound(&rig.db);
            pins
        });
        println!("{}: {small} pins, then {large}", std::thread::current().name().unwrap());
        assert!(large <= 15 * small, "{small} pins, then {large}");
    }
}

#[test]
fn a_column_that_no_index_has() {
    assert_linear(2000, |_| (), |rig, tx, n| rig.set(tx, 0, n));
}

#[test]
fn an_indexed_column() {
    let rewrite: Rewrite = |rig, tx, n| {
        tx.update(&rig.by_id, 0, |row| (row[1], row[2]) = (n.into(), name(n, 1))).map(drop)
    };
    assert_linear(1000, |_| (), rewrite);
}

#[test]
fn through_a_second_scan() {
    let rewrite: Rewrite = |rig, tx, n| {
        let first = tx.scan(&rig.by_id).prefix(0);
        tx.update_all(first, |row| (row[1], row[2]) = (n.into(), name(n, 1))).map(drop)
    };
    assert_linear(1000, |_| (), rewrite);
}

#[test]
fn by_deleting_and_inserting() {
    let rewrite: Rewrite = |rig, tx, n| {
        tx.delete(&rig.by_id, 0)?;
        tx.insert(&rig.table, &row(0, n, 0))
    };
    assert_linear(1000, |_| (), rewrite);
}

#[test]
fn a_long_row() {
    let rewrite: Rewrite =
        |rig, tx, n| tx.update(&rig.by_id, 0, |long| *long = row(0, n, 20_000)).map(drop);
    assert_linear(200, |rig| rig.table.drop_index("by_name").unwrap(), rewrite);
}

#[test]
fn each_open_scan_keeps_the_versions_that_it_sees_and_no_others_stay() {
    for (seed, width) in seeds(2).flat_map(|seed| [(seed, 0), (seed, 20_000)]) {
        let rig = Rig::with(0..3, 0, |settings| settings.cache_size(8 << 20));
        rig.table.drop_index("by_name").unwrap();
        if seed % 2 == 0 {
            rig.table.index("by_value").on(["value"]).create().unwrap();
        }
        let (mut random, mut tx) = (fastrand::Rng::with_seed(seed), rig.db.begin().unwrap());
        let (mut model, mut open) = (Vec::from_iter((0..3).map(|id| rig.row(id))), Vec::new());
        for n in 0..2000 {
            let id = random.usize(..3);
            model[id] = row(id as i64, n, width);
            tx.update(&rig.by_id, id as i64, |row| row.clone_from(&model[id])).unwrap();
            if random.u8(..20) == 0 {
                open.push((tx.scan(&rig.by_id), model.clone()));
            }
            if open.len() > 4 {
                let (scan, expected) = open.swap_remove(random.usize(..open.len()));
                assert!(scan.collect().unwrap() == expected, "seed {seed}, write {n}");
            }
        }
        tx.commit().unwrap();
        let pages = rig.table.pages().count();
        assert!(pages <= if width == 0 { 6 } else { 80 }, "seed {seed}: {pages} pages");
        assert_sound(&rig.db);
    }
}
