//! The head of a queue stays cheap with no vacuum, as scans delete the dead leaves before it.
//!
//! `FORESCAN_QUEUE` sets the number of rows. `--nocapture` shows the costs.

use forescan::{Durability, Error, Scan};
use forescan_aio::sim::{Fault, Operation, PowerLoss};
use forescan_bufmgr::pause;
use forescan_tests::{assert_sound, pins_for};

use crate::rig::{Rig, WIDE, ids, interrupt, scale};

const DIRECTIONS: [fn(Scan) -> Scan; 2] = [|scan| scan, Scan::reverse];

/// A long queue, and the number of rows that can go before vacuum is due.
fn queue(cache_size: usize) -> (Rig, i64) {
    let rows = scale("FORESCAN_QUEUE", 200_000);
    let rig = Rig::with(0..rows, 0, |settings| {
        settings.cache_size(cache_size).durability(Durability::Deferred)
    });
    (rig, rows * 9 / 100)
}

/// The pins that the first row takes, once the rows that died last have been marked.
fn head_cost(head: impl Fn() -> Scan) -> u64 {
    for _ in 0..3 {
        head().limit(1).count().unwrap();
    }
    pins_for(|| assert_eq!(head().limit(1).collect().unwrap().len(), 1))
}

#[track_caller]
fn assert_within_five_times(first: u64, last: u64) {
    println!("{}: {first} pins, then {last}", std::thread::current().name().unwrap());
    assert!(last <= 5 * first, "{first} pins, then {last}");
}

#[test]
fn deleting_from_either_end_leaves_the_head_cheap() {
    for direct in DIRECTIONS {
        for cache_size in [1 << 20, 64 << 20] {
            let (rig, gone) = queue(cache_size);
            let head = || direct(rig.db.snapshot().scan(&rig.by_id));
            let first = head_cost(head);
            for _ in 0..gone / 100 {
                rig.db.write(|tx| tx.delete_all(direct(tx.scan(&rig.by_id)).limit(100))).unwrap();
            }
            assert_within_five_times(first, head_cost(head));
            assert_sound(&rig.db);
        }
    }
}

#[test]
fn moving_rows_from_ready_to_done_leaves_the_head_cheap() {
    for done in [-1i64, 1] {
        let (rig, gone) = queue(64 << 20);
        rig.db.write(|tx| tx.update_all(tx.scan(&rig.table), |row| row[1] = 0i64.into())).unwrap();
        let by_state = rig.table.index("by_state").on(["value", "id"]).create().unwrap();
        let head = || rig.db.snapshot().scan(&by_state).prefix(0);
        let first = head_cost(head);
        for _ in 0..gone / 100 {
            let mut tx = rig.db.begin().unwrap();
            let ready = tx.scan(&by_state).prefix(0).limit(100);
            tx.update_all(ready, |row| row[1] = done.into()).unwrap();
            tx.commit().unwrap();
        }
        assert_within_five_times(first, head_cost(head));
        assert_sound(&rig.db);
    }
}

#[test]
fn readers_alone_clear_a_deep_tree_in_either_direction() {
    for (direct, gone) in DIRECTIONS.into_iter().zip([0..200, 100..300]) {
        let rig = Rig::new(0..300, WIDE);
        let first = head_cost(|| direct(rig.names()));
        rig.delete(gone.clone());
        assert_within_five_times(first, head_cost(|| direct(rig.names())));
        rig.assert_holds((0..300).filter(|id| !gone.contains(id)));
    }
}

#[test]
fn look_ups_alone_clear_the_way_to_a_keys_first_row() {
    let rig = Rig::new(0..20_000, 0);
    rig.db.write(|tx| tx.update_all(tx.scan(&rig.table), |row| row[1] = 0i64.into())).unwrap();
    let by_state = rig.table.index("by_state").on(["value", "id"]).create().unwrap();
    by_state.pages().prewarm().unwrap();
    let costs = || [(); 3].map(|()| pins_for(|| rig.db.snapshot().get(&by_state, 0).unwrap()));
    let first = costs()[2];
    rig.delete(0..15_000);
    assert_within_five_times(first, costs()[2]);
}

/// How many pages of `by_name` are out of the tree, and how many of those are on the free list.
fn deleted_and_listed(rig: &Rig) -> (usize, usize) {
    let report = |page| rig.by_name.inspect_page(page).unwrap().to_string();
    let link = |page, name: &str| {
        report(page).lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u32>().ok())
    };
    let pages = 1..rig.by_name.pages().count() as u32;
    let listed = std::iter::successors(link(0, "first free"), |&page| link(page, "next free"));
    (pages.filter(|&page| report(page).contains("deleted")).count(), listed.count())
}

#[test]
fn a_reader_reads_and_writes_nothing_for_a_deletion_and_closing_finishes_it() {
    let rig = Rig::new(0..100, WIDE);
    rig.delete(0..60);
    // The free list's ends, and the leaves up to the one before the scan's first.
    rig.by_name.pages().range(..1).evict().unwrap();
    rig.by_name.pages().range(2..6).evict().unwrap();
    rig.sim.inject(Fault::io_error().for_good());
    for _ in 0..3 {
        assert_eq!(ids(rig.names().range("00000030"..).limit(1).rows()), [60]);
    }
    rig.sim.heal();
    rig.db.clone().close().unwrap();
    let (deleted, listed) = deleted_and_listed(&rig);
    assert!(deleted >= 5 && listed == deleted, "{deleted} deleted, {listed} listed");
    rig.sim.power_loss(PowerLoss::AllLost);
    rig.reopened().assert_holds(60..100);
}

#[test]
fn a_scan_deletes_no_leaf_under_a_vacuum_and_the_next_writer_does() {
    let rig = Rig::with(0..100, WIDE, |settings| settings.cache_size(8 << 20));
    rig.delete([99]);
    let other = rig.clone();
    let meanwhile = move || {
        other.delete(20..80);
        assert_eq!(other.names().count().unwrap(), 39);
        deleted_and_listed(&other)
    };
    // The vacuum has passed those rows' leaves by then, so it is not what deletes them.
    (0..22).for_each(|_| pause::once_at("vacuum: between leaves", || ()));
    let ((), during) = interrupt(|| rig.db.vacuum().unwrap(), "vacuum: between leaves", meanwhile);
    assert_eq!([during, deleted_and_listed(&rig)], [(0, 0); 2]);
    rig.insert([100]);
    let (deleted, listed) = deleted_and_listed(&rig);
    assert!(deleted >= 10 && listed == deleted, "{deleted} deleted, {listed} listed");
    rig.assert_holds((0..20).chain(80..99).chain([100]));
}

/// Invariants 7 to 9.
#[test]
fn a_paused_scan_resumes_through_leaves_that_another_scan_has_deleted() {
    for direct in DIRECTIONS {
        for rows_before in 1..=12 {
            let rig = Rig::new(100..160, WIDE);
            rig.delete(110..150);
            let mut rows = direct(rig.names()).rows();
            let mut seen = ids(rows.by_ref().take(rows_before));
            assert_eq!(rig.names().count().unwrap(), 20);
            assert!(deleted_and_listed(&rig).0 > 0);
            // New leaves at both ends would take the deleted pages, if they could.
            rig.insert((0..10).chain(200..220));
            seen.extend(ids(rows));
            assert_eq!(seen, ids(direct(rig.names().range("000001".."000002")).rows()));
            assert_eq!(seen.len(), 20);
        }
    }
}

#[test]
fn a_split_that_fails_gives_its_new_page_back() {
    let rig = Rig::new((0..40).map(|n| 10 * n), WIDE);
    let (other, mut tx) = (rig.clone(), rig.db.begin().unwrap());
    let lose_the_parent = move || {
        other.by_name.pages().evict().unwrap();
        other.sim.inject(Fault::io_error().only(&[Operation::Read]).for_good());
    };
    let insert = || (101..110).try_for_each(|id| tx.insert(&rig.table, &rig.row(id)));
    let (outcome, ()) = interrupt(insert, "split: after allocating", lose_the_parent);
    assert!(matches!(outcome, Err(Error::Io { .. })), "{outcome:?}");
    drop(tx);
    rig.sim.heal();
    rig.db.vacuum().unwrap();
    assert_eq!(deleted_and_listed(&rig), (1, 1));
    rig.assert_holds((0..40).map(|n| 10 * n));
}
