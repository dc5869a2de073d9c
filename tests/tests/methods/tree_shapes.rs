//! What is special to trees: underfull pages merge, and no scan notices.

use std::collections::BTreeSet;

use fastrand::Rng;
use forescan_bufmgr::PAGE_SIZE;
use forescan_index::Direction;
use forescan_tests::{pins_for, seeds};

use crate::rig::{Method, Rig};

#[test]
fn under_churn_a_tree_stays_near_its_built_size() {
    for (padding, rows) in [(0, 20_000), (300, 2000), (1900, 600)] {
        let rig = Rig::new(Method::BTree(padding), 512, 0..rows);
        let (built, mut live, mut random) =
            (rig.pages(), Vec::from_iter(0..rows), Rng::with_seed(1));
        // The next id comes and a random one goes, with a vacuum when a tenth are dead.
        let mut dead = BTreeSet::new();
        for id in rows..12 * rows {
            dead.insert(std::mem::replace(&mut live[random.usize(..rows as usize)], id));
            rig.insert(id, id);
            if dead.len() == rows as usize / 10 {
                rig.bulk_delete(|row| dead.contains(&row));
                dead.clear();
            }
        }
        println!("keys of {padding}: {built} pages, then {}", rig.pages());
        assert!(rig.pages() <= built * 5 / 2, "keys of {padding}: {built}, then {}", rig.pages());
        rig.check();
    }
}

#[test]
fn a_backward_scan_finds_entries_that_were_split_off_and_merged_behind_it() {
    // Two leaves, with room between their keys. A row's number is its key.
    let rig = Rig::of(Method::BTree(300), 64, (0..50).map(|n| (n * 100, n * 100)));
    rig.hold_snapshot(true);
    let mut scan = rig.scan_all(Direction::Backward);
    assert!((1..10).contains(&scan.load().len()));
    let pages = rig.pages();
    // The left leaf splits in the middle. Its lower half is then filled, so that only the upper merges.
    (1..=10).for_each(|key| _ = rig.insert(key, key));
    assert_eq!(rig.pages(), pages + 1);
    rig.bulk_delete(|_| false);
    let mut again = rig.scan_all(Direction::Backward);
    assert!(again.load().len() > scan.rows.len(), "the last leaf has taken entries over");
    let lasting = Vec::from_iter(scan.finish().into_iter().filter(|row| row % 100 == 0));
    assert_eq!(lasting, Vec::from_iter((0..50).rev().map(|n| n * 100)));
}

#[test]
fn scans_either_way_see_each_lasting_entry_once_across_splits_and_merges() {
    const KEYS: u32 = 4000;
    let lasts = |key: u32| key.is_multiple_of(16);
    for seed in seeds(6) {
        let mut random = Rng::with_seed(seed);
        let lasting = Vec::from_iter((0..KEYS).filter(|&key| lasts(key)));
        let method = Method::BTree([300, 1200][seed as usize % 2]);
        let rig = Rig::of(method, 64, lasting.iter().map(|&key| (key, key)));
        rig.hold_snapshot(true);
        let mut scans = [Direction::Forward, Direction::Backward].map(|way| rig.scan_all(way));
        let mut passing = BTreeSet::new();
        while scans.iter().any(|scan| !scan.has_ended()) {
            for scan in scans.iter_mut().filter(|scan| !scan.has_ended()) {
                // The pages change where the scan stands.
                scan.load();
                let near = scan.rows.last().copied().unwrap_or_default();
                let keys = near.saturating_sub(300)..near + 300;
                for key in (0..random.usize(..60)).map(|_| random.u32(keys.clone())) {
                    if !lasts(key) && passing.insert(key) {
                        rig.insert(key, key);
                    }
                }
            }
            let gone = BTreeSet::from_iter(passing.extract_if(.., |_| random.u8(..4) > 0));
            rig.bulk_delete(|row| gone.contains(&row));
        }
        let [forward, mut backward] = scans.map(|scan| scan.finish());
        backward.reverse();
        for rows in [forward, backward] {
            assert!(rows.is_sorted_by(|a, b| a < b), "seed {seed}");
            let seen = Vec::from_iter(rows.into_iter().filter(|&row| lasts(row)));
            assert_eq!(seen, lasting, "seed {seed}");
        }
        rig.check();
    }
}

/// The bytes that each entry of a tree takes.
fn bytes_per_entry(rig: &Rig, entries: u32) -> f64 {
    rig.check();
    f64::from(rig.pages()) * PAGE_SIZE as f64 / f64::from(entries)
}

#[test]
fn an_entry_of_a_small_key_takes_a_few_bytes() {
    const ROWS: u32 = 60_000;
    let built = |key: fn(u32) -> u32| Rig::new(Method::BTree(0), 64, (0..ROWS).map(key));
    assert!(bytes_per_entry(&built(|row| row), ROWS) < 5.0);
    assert!(bytes_per_entry(&built(|row| row % 7), ROWS) < 4.0);
    // Equal keys are stored once, however long they are.
    let repeated = Rig::new(Method::BTree(100), 64, (0..ROWS).map(|row| row / 100));
    assert!(bytes_per_entry(&repeated, ROWS) < 6.0);

    // Keys that come in order fill their leaves, and so do those that come nearly in order.
    for jitter in [1, 20] {
        let (rig, mut random) = (Rig::new(Method::BTree(0), 64, []), Rng::with_seed(1));
        let start = rig.pool.log().unwrap().end();
        (0..ROWS).for_each(|row| _ = rig.insert(row + random.u32(..jitter), row));
        assert!(bytes_per_entry(&rig, ROWS) < 5.5, "jitter of {jitter}");
        let logged = (rig.pool.log().unwrap().end().0 - start.0) / u64::from(ROWS);
        assert!(logged < 64, "jitter of {jitter}: {logged} bytes of log for each");
    }
}

#[test]
fn a_scan_that_asks_for_few_items_gets_few_and_goes_on_from_there() {
    let rig = Rig::new(Method::BTree(0), 64, (0..5000).map(|row| row / 3));
    for direction in [Direction::Forward, Direction::Backward] {
        let mut scan = rig.scan_all(direction);
        scan.enough_items = Some(10);
        assert_eq!(scan.load().len(), 10);
        // Though the leaf splits just there, the rest come once each.
        let (key, first_row) = (scan.rows[9] / 3, 5000 + 3000 * direction as u32);
        (first_row..first_row + 3000).for_each(|row| _ = rig.insert(key, row));
        let mut rows = scan.finish();
        rows.retain(|&row| row < 5000);
        if direction == Direction::Backward {
            rows.reverse();
        }
        assert_eq!(rows, Vec::from_iter(0..5000));
    }
}

#[test]
fn keys_that_arrive_in_order_skip_the_descent() {
    const ROWS: u32 = 10_000;
    let rig = Rig::new(Method::BTree(0), 64, []);
    let pins = pins_for(|| (0..ROWS).for_each(|row| _ = rig.insert(row, row)));
    assert!(pins < u64::from(ROWS) * 11 / 10, "{pins}");
    assert!(!rig.insert(ROWS, ROWS) && rig.insert(ROWS, ROWS + 1), "a twin is still noticed");
    rig.check();
}

#[test]
fn a_key_that_comes_late_goes_to_its_own_leaf_and_not_to_the_last() {
    // Short keys, so that a late one can suit the last leaf's layout.
    let (rig, mut random) = (Rig::new(Method::BTree(0), 64, []), Rng::with_seed(1));
    for row in 0..20_000 {
        rig.insert(if row % 3 == 0 { random.u32(..=row) } else { row }, row);
        if row % 5000 == 4000 {
            // The last leaf is emptied, and pages are freed and used again.
            rig.bulk_delete(|dead| dead > row - 3000);
        }
    }
    rig.check();
}
