//! A reader and a writer that go at different speeds: neither holds the other up more than it must.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Once;

use fastrand::Rng;
use forescan::Durability::{Deferred, Durable};
use forescan::{Database, Durability, Value};
use forescan_aio::sim::SimDisk;
use forescan_bufmgr::pause;
use forescan_tests::{FOLDER, builder, seeds};

use crate::{reader, reading, writer};

fn with_table(db: Database) -> Database {
    db.create_table("t", "pad:text".parse().unwrap()).unwrap();
    db
}

/// Commits some rows of a kilobyte each.
fn add(db: &Database, rows: usize, durability: Durability) {
    let (table, mut tx) = (db.open_table("t").unwrap(), db.begin().unwrap());
    tx.set_durability(durability);
    (0..rows).for_each(|_| tx.insert(&table, &vec![Value::from("x".repeat(1000))]).unwrap());
    tx.commit().unwrap();
}

fn count(db: &Database) -> u64 {
    db.snapshot().scan(&db.open_table("t").unwrap()).count().unwrap()
}

/// For how many commits the writer keeps old versions.
fn held_back(db: &Database) -> Option<u64> {
    db.info().unwrap().oldest_snapshot_age
}

#[test]
fn vacuum_follows_a_reader_that_always_has_an_old_snapshot() {
    let sim = SimDisk::new(0);
    let (db, auditor) = (with_table(writer(&sim)), reader(&sim));
    let mut snapshots = VecDeque::from([auditor.snapshot()]);
    for _ in 0..6 {
        (0..500).for_each(|_| add(&db, 1, Durable));
        snapshots.push_back(auditor.snapshot());
        snapshots.pop_front();
    }
    (0..500).for_each(|_| add(&db, 1, Durable));
    // It tells the writer of its oldest snapshot whenever it takes another.
    auditor.snapshot();
    let commits = held_back(&db).unwrap();
    assert!((500..600).contains(&commits), "{commits}");
}

#[test]
fn a_writer_holds_nothing_back_before_a_reader_comes_or_after_it_goes() {
    for durability in [Durable, Deferred] {
        let sim = SimDisk::new(0);
        let db = with_table(writer(&sim));
        let after_a_commit = || {
            add(&db, 1, durability);
            held_back(&db)
        };
        assert_eq!(after_a_commit(), None);
        db.sync().unwrap();
        let auditor = reader(&sim);
        assert_eq!(after_a_commit(), Some(1));
        drop(auditor);
        assert_eq!(after_a_commit(), None);
    }
}

/// Commits one short row, durably.
fn add_short(db: &Database) {
    let table = db.open_table("t").unwrap();
    db.write(|tx| tx.insert(&table, &vec![Value::from("x")])).unwrap();
}

#[test]
fn small_inserts_share_a_look_for_readers() {
    let sim = SimDisk::new(0);
    let db = with_table(writer(&sim));
    sim.reset_stats();
    (0..1000).for_each(|_| add_short(&db));
    let looks = sim.stats().lock_tests;
    assert!((10..100).contains(&looks), "{looks}");
}

#[test]
fn readers_that_come_between_two_looks_keep_their_snapshots() {
    for seed in seeds(20) {
        let (sim, mut random) = (SimDisk::new(seed), Rng::with_seed(seed));
        let db = with_table(writer(&sim));
        let (table, mut rows, mut held) = (db.open_table("t").unwrap(), 0, None);
        for _ in 0..200 {
            match random.u8(..12) {
                0..5 => {
                    add_short(&db);
                    rows += 1;
                }
                5 => {
                    add(&db, 1, Deferred);
                    add_short(&db);
                    rows += 2;
                }
                6 => rows -= db.write(|tx| tx.delete_all(tx.scan(&table).limit(2))).unwrap(),
                7 | 8 => {
                    // With no floor, this shows the new rows to everyone.
                    db.vacuum().unwrap();
                    db.sync().unwrap();
                }
                _ if held.is_some() => held = None,
                _ => {
                    let auditor = reader(&sim);
                    held = Some((auditor.snapshot(), rows, auditor));
                }
            }
            if let Some((snapshot, rows_then, auditor)) = &held {
                assert_eq!(count(auditor), rows, "seed {seed}");
                let then = snapshot.scan(&auditor.open_table("t").unwrap()).count().unwrap();
                assert_eq!(then, *rows_then, "seed {seed}");
            }
        }
    }
}

#[test]
fn a_reader_that_is_known_keeps_no_row_that_was_deleted_before_its_snapshot() {
    let sim = SimDisk::new(0);
    let (db, auditor) = (with_table(writer(&sim)), reader(&sim));
    let table = db.open_table("t").unwrap();
    add_short(&db);
    db.write(|tx| tx.delete_all(tx.scan(&table))).unwrap();
    add_short(&db);
    let _held = auditor.snapshot();
    add_short(&db);
    db.vacuum().unwrap();
    assert_eq!(db.info().unwrap().tables[0].dead_rows, 0);
}

#[test]
fn a_look_that_was_put_off_keeps_no_deleted_row() {
    for durability in [Durable, Deferred] {
        let sim = SimDisk::new(0);
        let db = with_table(writer(&sim));
        let table = db.open_table("t").unwrap();
        let index = table.index("pad").on(["pad"]).create().unwrap();
        add_short(&db);
        let mut tx = db.begin().unwrap();
        tx.set_durability(durability);
        tx.delete_all(tx.scan(&table)).unwrap();
        tx.commit().unwrap();
        // The first scan marks the entry of a row that nobody can see, and so the second skips it.
        let fetches = || {
            let mut rows = db.snapshot().scan(&index).cursor().unwrap();
            assert!(rows.next().unwrap().is_none());
            rows.stats().heap_fetches
        };
        assert_eq!([fetches(), fetches()], [1, 0]);
    }
}

#[test]
fn a_snapshot_does_not_chase_a_writer_that_is_quicker() {
    fn outrun(db: Database, rounds: Rc<Cell<u32>>) {
        pause::once_at("follower: after a stretch", move || {
            add(&db, 1200, Durable);
            rounds.set(rounds.get() + 1);
            if rounds.get() < 8 {
                outrun(db, rounds);
            }
        });
    }
    let sim = SimDisk::new(0);
    let (db, auditor) = (with_table(builder(&sim).create(FOLDER).unwrap()), reader(&sim));
    let (table, rounds) = (auditor.open_table("t").unwrap(), Rc::default());
    add(&db, 1200, Durable);
    outrun(db, Rc::clone(&rounds));
    let snapshot = auditor.snapshot();
    assert_eq!(rounds.get(), 2);
    assert_eq!(snapshot.scan(&table).count().unwrap(), 1200);
}

#[test]
fn a_writer_may_come_and_go_while_a_reader_opens() {
    let sim = SimDisk::new(0);
    let db = with_table(writer(&sim));
    add(&db, 100, Durable);
    sim.kill();
    drop(db);
    let (machine, once) = (sim.clone(), Once::new());
    let interrupted = reading(&sim).on_progress(move |_| {
        once.call_once(|| {
            let db = writer(&machine);
            add(&db, 1000, Durable);
            db.close().unwrap();
        })
    });
    assert_eq!(count(&interrupted.open(FOLDER).unwrap()), 1100);
}

#[test]
fn a_reader_does_without_the_log_that_it_read_when_it_opened() {
    let sim = SimDisk::new(0);
    let db = with_table(writer(&sim));
    let mut loader = db.load_table("loaded", "id:u64,pad:text".parse().unwrap()).unwrap();
    (0..100u64).for_each(|id| loader.push(&vec![id.into(), "x".repeat(1000).into()]).unwrap());
    let by_id = loader.commit().unwrap().index("id").on(["id"]).unique().create().unwrap();
    // The visibility map's image is in the first segment, and the reader starts in a later one.
    db.write(|tx| tx.delete(&by_id, 0u64)).unwrap();
    add(&db, 150, Durable);
    let auditor = reader(&sim);
    let ids = auditor.open_table("loaded").unwrap().open_index("id").unwrap();
    ids.table().pages().evict().unwrap();
    db.write(|tx| tx.delete(&by_id, 50u64)).unwrap();
    db.checkpoint().unwrap();

    let stats = auditor.snapshot().scan(&ids).select(["id"]).for_each(|_| Ok(()));
    assert!(stats.unwrap().heap_fetches < 20);
}
