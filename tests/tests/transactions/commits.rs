//! How transactions end: retries, shared syncs, aborts, and what recovery then costs.

use std::sync::mpsc;
use std::time::Duration;

use forescan::{Durability, Error, Result, Transaction};
use forescan_aio::sim::PowerLoss;
use forescan_bufmgr::pause;
use forescan_tests::{FOLDER, builder};

use crate::rig::{PAGE, Rig, give_head_start, number};

#[test]
fn write_runs_its_work_again_after_a_conflict() {
    let (rig, mut attempts) = (Rig::new([1, 2], 0), 0);
    let copy = rig.db.write(|tx| {
        attempts += 1;
        let first = tx.get(&rig.by_id, 1)?.unwrap();
        if attempts == 1 {
            rig.db.write(|rival| rig.set(rival, 1, 11))?;
        }
        rig.set(tx, 2, number(&first[1]))
    });
    assert_eq!((copy.ok(), attempts, rig.value(2)), (Some(()), 2, Some(11)));
}

#[test]
fn write_gives_up_on_a_winner_that_never_ends() {
    let rig = Rig::with([1], 0, |settings| settings.write_timeout(Duration::from_millis(20)));
    let (mut winner, mut attempts) = (rig.db.begin().unwrap(), 0);
    rig.set(&mut winner, 1, 11).unwrap();
    let outcome = rig.db.write(|tx| {
        attempts += 1;
        rig.set(tx, 1, 12)
    });
    assert!(matches!(outcome, Err(Error::Conflict)));
    assert_eq!(attempts, 3, "it waits for the winner, and does not spin");
    let report = rig.db.last_conflict().unwrap();
    assert_eq!(report.to_string(), r#"attempt 3 met a conflict in table "t" at id = 1"#);
}

#[test]
fn each_kind_of_conflict_reports_its_table_and_key() {
    type Step = fn(&Rig, &mut Transaction) -> Result<()>;
    type Rival = fn(&Rig);
    let set_two: Rival = |rig| rig.db.write(|tx| rig.set(tx, 2, 0)).unwrap();
    let cases: [(Step, Rival, Option<&str>); 6] = [
        (|rig, tx| rig.set(tx, 2, 1), set_two, Some("id = 2")),
        (|rig, tx| tx.insert(&rig.table, &rig.row(7)), |rig| rig.insert([7]), Some("id = 7")),
        (|rig, tx| tx.scan(&rig.by_id).count().map(drop), set_two, Some("id = 2")),
        (|rig, tx| tx.scan(&rig.by_name).count().map(drop), set_two, Some(r#"name = "00000002""#)),
        (|rig, tx| tx.scan(&rig.table).count().map(drop), set_two, None),
        (|_, _| Ok(()), |rig| rig.table.drop_index("by_name").unwrap(), None),
    ];
    for (step, rival, key) in cases {
        let rig = Rig::new(1..=3, 0);
        let mut tx = rig.db.begin().unwrap();
        rig.set(&mut tx, 1, 0).unwrap();
        rival(&rig);
        assert!(matches!(step(&rig, &mut tx).and_then(|()| tx.commit()), Err(Error::Conflict)));
        let report = rig.db.last_conflict().unwrap();
        assert_eq!((&report.table[..], report.key.as_deref(), report.attempts), ("t", key, 1));
        assert_eq!(std::thread::spawn(move || rig.db.last_conflict()).join().unwrap(), None);
    }
}

#[test]
fn a_conflict_within_a_run_of_ids_names_the_very_key_and_one_beside_it_is_none() {
    for (read, key) in [(15, Some("id = 15")), (19, Some("id = 19")), (20, None), (9, None)] {
        let rig = Rig::new([1], 0);
        let mut tx = rig.db.begin().unwrap();
        assert_eq!(tx.get(&rig.by_id, read).unwrap(), None);
        rig.set(&mut tx, 1, 0).unwrap();
        rig.insert(10..20);
        let report = tx.commit().err().map(|_| rig.db.last_conflict().unwrap().key.unwrap());
        assert_eq!(report.as_deref(), key);
    }
}

#[test]
fn an_open_transaction_is_checked_exactly_against_twenty_thousand_commits() {
    let rig = Rig::with([2, 4], 0, |settings| settings.durability(Durability::Deferred));
    rig.table.drop_index("by_name").unwrap();
    let mut even = rig.db.begin().unwrap();
    [2, 4].into_iter().for_each(|id| rig.set(&mut even, id, 0).unwrap());
    (0..20_000).for_each(|n| rig.insert([2 * n + 1]));
    even.commit().unwrap();
}

#[test]
fn write_does_not_retry_other_errors() {
    let (rig, mut attempts) = (Rig::new([1], 0), 0);
    let outcome = rig.db.write(|tx| {
        attempts += 1;
        [2, 1].into_iter().try_for_each(|id| tx.insert(&rig.table, &rig.row(id)))
    });
    assert!(matches!((outcome, attempts), (Err(Error::Duplicate { .. }), 1)));
    rig.assert_holds([1]);
}

#[test]
fn threads_that_fight_over_a_counter_lose_no_increment() {
    let rig = Rig::with([0], 0, |settings| settings.write_timeout(Duration::from_secs(120)));
    let increment = |row: &mut forescan::Record| row[1] = (number(&row[1]) + 1).into();
    let count =
        || (0..500).all(|_| rig.db.write(|tx| tx.update(&rig.by_id, 0, increment)).unwrap());
    std::thread::scope(|threads| (0..4).for_each(|_| drop(threads.spawn(count))));
    assert_eq!(rig.value(0), Some(2000));
}

#[test]
fn commits_that_arrive_during_a_sync_share_the_next() {
    let rig = &Rig::new([], 0);
    rig.insert([0]);
    rig.sim.reset_stats();
    std::thread::scope(|threads| {
        let (hold, (logged, arrivals)) = (rig.sim.hold_syncs("log-"), mpsc::channel());
        for id in 1..=8 {
            let logged = logged.clone();
            threads.spawn(move || {
                pause::once_at("commit: before sync", move || logged.send(()).unwrap());
                rig.insert([id]);
            });
            arrivals.recv().unwrap();
            hold.wait_for_blocked(1);
        }
    });
    assert_eq!(rig.sim.stats().syncs, 2);
    rig.sim.power_loss(PowerLoss::AllLost);
    rig.reopened().assert_holds(0..=8);
}

#[test]
fn a_deferred_commit_does_not_overtake_a_durable_one() {
    let rig = &Rig::new([], 0);
    std::thread::scope(|threads| {
        let hold = rig.sim.hold_syncs("log-");
        threads.spawn(|| rig.insert([1]));
        hold.wait_for_blocked(1);
        let mut tx = rig.db.begin().unwrap();
        tx.set_durability(Durability::Deferred);
        tx.insert(&rig.table, &rig.row(2)).unwrap();
        let deferred = give_head_start(|| tx.commit().unwrap());
        assert_eq!((rig.value(1), rig.value(2), deferred.is_finished()), (None, None, false));
        hold.release();
        deferred.join().unwrap();
        assert_eq!((rig.value(1), rig.value(2)), (Some(10), Some(20)));
    });
}

#[test]
fn aborted_ids_are_forgotten_even_while_an_older_writer_runs() {
    let rig = Rig::with([1, 2], 0, |settings| settings);
    let mut older = rig.db.begin().unwrap();
    rig.set(&mut older, 2, 22).unwrap();
    // The manifest lists the aborted ids, as every snapshot does.
    let manifest_bytes = || {
        rig.db.checkpoint().unwrap();
        rig.sim.contents(format!("{FOLDER}/manifest").as_ref()).unwrap().len()
    };
    let at_first = manifest_bytes();
    for id in 10..5000 {
        let mut tx = rig.db.begin().unwrap();
        tx.delete(&rig.by_id, 1).unwrap();
        tx.insert(&rig.table, &rig.row(id)).unwrap();
    }
    assert!((at_first + 1..=at_first + 1024 * 8).contains(&manifest_bytes()));
    rig.db.vacuum().unwrap();
    assert_eq!(manifest_bytes(), at_first);
    rig.assert_holds([1, 2]);
    assert_eq!(rig.value(2), Some(20));
    rig.sim.power_loss(PowerLoss::Random);
    let rig = rig.reopened();
    rig.assert_holds([1, 2]);
    assert_eq!(rig.value(2), Some(20));
}

#[test]
fn recovery_reads_what_the_log_names_however_large_the_database() {
    let [small, large] = [500, 20_000].map(|rows| {
        let rig = Rig::new(0..rows, 200);
        (0..20).for_each(|id| rig.db.write(|tx| rig.set(tx, id * 20, -1)).unwrap());
        rig.sim.power_loss(PowerLoss::AllLost);
        rig.sim.reset_stats();
        let db = builder(&rig.sim).open(FOLDER).unwrap();
        let bytes_read = rig.sim.stats().bytes_read;
        let by_id = db.open_table("t").unwrap().open_index("by_id").unwrap();
        assert_eq!(db.snapshot().get(&by_id, 380).unwrap().unwrap()[1], (-1i64).into());
        bytes_read
    });
    assert!(large <= small + 8 * PAGE && large < 40 * PAGE, "{small} and {large} bytes");
}

#[test]
fn a_small_row_takes_little_log() {
    let db = forescan_tests::builder(&forescan_aio::sim::SimDisk::new(0))
        .create(forescan_tests::FOLDER)
        .unwrap();
    let table = db.create_table("t", "id:i64,customer:i64,total:f64".parse().unwrap()).unwrap();
    table.index("by_id").on(["id"]).unique().create().unwrap();
    let row = |id: i64| vec![id.into(), (id % 1000).into(), (id as f64 / 4.0).into()];
    db.write(|tx| (0..10_000).try_for_each(|id| tx.insert(&table, &row(id)))).unwrap();
    let bytes = db.info().unwrap().log_bytes / 10_000;
    assert!(bytes <= 120, "{bytes} bytes a row");
}
