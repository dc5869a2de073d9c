//! The ten anomalies that Martin Kleppmann's Hermitage names, and how exactly reads are registered.

use std::time::Duration;

use forescan::{Error, Transaction};

use crate::rig::{Rig, ids};
use crate::transcript::{Way, play};

fn play_every_way(script: &str) {
    play(Way::INDEXED.into_iter().chain([Way::Table]), script);
}

#[test]
fn g0_writes_do_not_interleave() {
    play_every_way(
        "ann: set 1=11          => ok
         bob: set 1=12          => Conflict
         ann: set 2=21; commit  => ok
         bob: set 2=22          => Conflict
         bob: rollback          => ok
         cat: read 1-2          => 1=11 2=21",
    );
}

#[test]
fn g1a_aborted_writes_are_never_read() {
    play_every_way(
        "ann: set 1=99; insert 3=30; delete 2  => ok
         bob: read 1-3                         => 1=10 2=20
         ann: rollback                         => ok
         bob: read 1-3                         => 1=10 2=20
         bob: set 1=11; commit                 => ok
         cat: read 1-3                         => 1=11 2=20",
    );
}

#[test]
fn g1b_intermediate_writes_are_never_read() {
    play_every_way(
        "ann: set 1=99          => ok
         bob: read 1            => 1=10
         ann: set 1=11; commit  => ok
         bob: read 1            => 1=10
         cat: read 1            => 1=11",
    );
}

#[test]
fn g1c_information_does_not_flow_in_a_circle() {
    play_every_way(
        "ann: set 1=11  => ok
         bob: set 2=22  => ok
         ann: read 2    => 2=20
         bob: read 1    => 1=10
         ann: commit    => ok
         bob: commit    => Conflict | ok",
    );
}

#[test]
fn otv_an_observed_transaction_does_not_vanish() {
    play_every_way(
        "ann: set 1=11; set 2=19; commit  => ok
         bob: set 1=12                    => ok
         cat: read 1                      => 1=11
         bob: set 2=18; commit            => ok
         cat: read 2                      => 2=19
         cat: read 1-2                    => 1=11 2=19
         cat: commit                      => ok",
    );
}

#[test]
fn pmp_a_predicate_keeps_its_answer() {
    play_every_way(
        "ann: read 3-5                       => nothing
         bob: insert 4=40; delete 2; commit  => ok
         ann: read 2-5                       => 2=20
         ann: delete 2                       => Conflict",
    );
}

#[test]
fn p4_no_update_is_lost() {
    play_every_way(
        "ann: read 1            => 1=10
         bob: read 1            => 1=10
         ann: set 1=11; commit  => ok
         bob: set 1=11          => Conflict",
    );
}

#[test]
fn g_single_reads_are_not_skewed() {
    play_every_way(
        "ann: read 1                      => 1=10
         bob: set 1=12; set 2=18; commit  => ok
         ann: read 2                      => 2=20
         ann: commit                      => ok",
    );
}

#[test]
fn g2_item_write_skew_commits_only_under_snapshot_isolation() {
    play_every_way(
        "ann: read 1-2         => 1=10 2=20
         bob: read 1-2         => 1=10 2=20
         ann: set 1=0; commit  => ok
         bob: set 2=0; commit  => Conflict | ok
         cat: read 1-2         => 1=0 2=20 | 1=0 2=0",
    );
}

#[test]
fn g2_skew_through_an_empty_range_commits_only_under_snapshot_isolation() {
    play_every_way(
        "ann: read 3-5             => nothing
         bob: read 3-5             => nothing
         ann: insert 3=30; commit  => ok
         bob: insert 5=50; commit  => Conflict | ok
         cat: read 3-5             => 3=30 | 3=30 5=50",
    );
}

#[test]
fn transactions_on_disjoint_keys_both_commit() {
    play(
        Way::INDEXED,
        "ann: read 0-1                       => 1=10
         bob: read 2-3                       => 2=20
         ann: set 1=11; insert 0=5; commit   => ok
         bob: set 2=22; insert 3=30; commit  => ok",
    );
}

#[test]
fn a_unique_key_goes_to_its_first_writer() {
    play(
        [Way::Plain, Way::KeyList],
        "ann: insert 3=30; delete 1  => ok
         bob: insert 3=31            => Conflict
         bob: insert 1=11            => Conflict
         bob: insert 2=21            => Duplicate
         cat: begin                  => ok
         ann: commit                 => ok
         cat: insert 3=32            => Conflict
         dan: insert 3=33            => Duplicate
         dan: insert 1=13; rollback  => ok
         eve: insert 1=14; commit    => ok
         fay: read 1-3               => 1=14 2=20 3=30",
    );
}

/// The odd keys whose insertion conflicts with `read`, among rows with the even keys from 10 to 50.
fn gaps_read_by(read: impl Fn(&Rig, &Transaction)) -> Vec<i64> {
    let (rig, mut gaps) = (Rig::new((10..=50).step_by(2), 0), Vec::new());
    for gap in (9..=51).step_by(2) {
        rig.db.vacuum().unwrap();
        let mut tx = rig.db.begin().unwrap();
        read(&rig, &tx);
        tx.insert(&rig.table, &rig.row(1000 + gap)).unwrap();
        rig.insert([gap]);
        match tx.commit() {
            Ok(()) => rig.delete([gap, 1000 + gap]),
            Err(Error::Conflict) => {
                gaps.push(gap);
                rig.delete([gap]);
            }
            Err(other) => panic!("{other}"),
        }
    }
    gaps
}

#[test]
fn a_limited_scan_conflicts_only_as_far_as_it_read() {
    let forward = gaps_read_by(|rig, tx| {
        assert_eq!(ids(tx.scan(&rig.by_id).range(19..).limit(2).rows()), [20, 22]);
    });
    assert_eq!(forward, [19, 21]);
    let backward = gaps_read_by(|rig, tx| {
        assert_eq!(ids(tx.scan(&rig.by_id).range(..=31).reverse().limit(2).rows()), [30, 28]);
    });
    assert_eq!(backward, [29, 31]);
    let each = gaps_read_by(|rig, tx| {
        assert_eq!(
            ids(tx.scan(&rig.by_id).ranges([11..20, 31..40]).limit_each(1).rows()),
            [12, 32]
        );
    });
    assert_eq!(each, [11, 31]);
}

#[test]
fn a_cursor_registers_the_gaps_that_it_crossed_either_way() {
    let gaps = gaps_read_by(|rig, tx| {
        let mut cursor = tx.scan(&rig.by_id).cursor().unwrap();
        cursor.seek(21).unwrap();
        assert_eq!(cursor.next().unwrap().unwrap().get::<i64>("id").unwrap(), 22);
        assert_eq!(cursor.previous().unwrap().unwrap().get::<i64>("id").unwrap(), 20);
        cursor.seek(42).unwrap();
        assert_eq!(cursor.previous().unwrap().unwrap().get::<i64>("id").unwrap(), 40);
    });
    assert_eq!(gaps, [21, 41]);
}

#[test]
fn a_coarsened_read_set_still_catches_a_conflict() {
    let rig = Rig::new([], 1900);
    let mut tx = rig.db.begin().unwrap();
    // About 8 MiB of keys, four times what a set keeps.
    for id in 0..2000 {
        assert_eq!(tx.get(&rig.by_name, &rig.row(2 * id)[2]).unwrap(), None);
    }
    tx.insert(&rig.table, &rig.row(9000)).unwrap();
    rig.insert([102]);
    assert!(matches!(tx.commit(), Err(Error::Conflict)));
}

#[test]
fn a_merged_history_still_catches_a_conflict() {
    let rig = Rig::new(1..=3, 0);
    let [mut stale, mut apart] = [1, 0].map(|id| {
        let tx = rig.db.begin().unwrap();
        tx.get(&rig.by_id, id).unwrap();
        tx
    });
    rig.db.write(|tx| rig.set(tx, 1, 11)).unwrap();
    (0..5000).for_each(|value| rig.db.write(|tx| rig.set(tx, 2, value)).unwrap());
    rig.set(&mut stale, 3, 0).unwrap();
    assert!(matches!(stale.commit(), Err(Error::Conflict)));
    rig.set(&mut apart, 3, 0).unwrap();
    apart.commit().unwrap();
}

#[test]
fn racing_threads_never_break_a_rule_that_each_checks_by_a_scan() {
    const MOST_ROWS: usize = 3;
    let rig = &Rig::with([0], 0, |settings| settings.write_timeout(Duration::from_secs(120)));
    let step = |tx: &mut Transaction, random: &mut fastrand::Rng| {
        let scans = [
            tx.scan(&rig.by_id),
            tx.scan(&rig.by_name).select(["name"]).reverse(),
            tx.scan(&rig.table),
        ];
        let present = ids(random.choice(scans).unwrap().rows());
        assert!((1..=MOST_ROWS).contains(&present.len()), "{present:?}");
        std::thread::yield_now();
        if present.len() == MOST_ROWS || present.len() > 1 && random.bool() {
            tx.delete(&rig.by_id, random.choice(present).unwrap()).map(drop)
        } else {
            let absent = (random.i64(0..1000)..).find(|id| !present.contains(id)).unwrap();
            tx.insert(&rig.table, &rig.row(absent))
        }
    };
    std::thread::scope(|threads| {
        for mut random in (0..4).map(fastrand::Rng::with_seed) {
            threads.spawn(move || {
                (0..300).for_each(|_| rig.db.write(|tx| step(tx, &mut random)).unwrap())
            });
        }
    });
}
