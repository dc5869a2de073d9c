//! Forces the races between scans, writers and vacuum. A scan holds no latch between rows, so one
//! that has merely been left idle is paused.

use std::ops::Range;

use forescan::{Durability, Error, Scan};
use forescan_aio::sim::PowerLoss;

use crate::rig::{Rig, WIDE, give_head_start, ids, interrupt};

fn tens(range: Range<i64>) -> impl DoubleEndedIterator<Item = i64> + Clone {
    range.map(|n| 10 * n)
}

/// The ids that a scan gives, if it stops for `meanwhile` after some of them.
fn paused(scan: Scan, rows_before: usize, meanwhile: impl FnOnce()) -> Vec<i64> {
    let mut rows = scan.rows();
    let before = ids(rows.by_ref().take(rows_before));
    meanwhile();
    [before, ids(rows)].concat()
}

/// Invariant 1.
#[test]
fn a_split_carries_no_dead_entry_behind_vacuum() {
    let rig = Rig::new(tens(0..40), WIDE);
    rig.delete(tens(0..40).step_by(2));
    let (other, added) = (rig.clone(), tens(0..40).flat_map(|id| [id + 1, id + 2]));
    let kept = tens(1..40).step_by(2).chain(added.clone());
    interrupt(|| rig.db.vacuum().unwrap(), "vacuum: between leaves", move || other.insert(added));
    rig.assert_holds(kept);
}

/// Invariant 1.
#[test]
fn a_slot_is_not_reused_while_an_entry_points_at_it() {
    for point in
        ["vacuum: before indexes", "vacuum: between leaves", "vacuum: before freeing slots"]
    {
        let rig = Rig::new(1..=3, 0);
        rig.delete([2]);
        let other = rig.clone();
        let insert_and_scan = move || {
            other.insert([9]);
            ids(other.db.snapshot().scan(&other.by_id).rows())
        };
        let ((), seen) = interrupt(|| rig.db.vacuum().unwrap(), point, insert_and_scan);
        assert_eq!(seen, [1, 3, 9], "{point}");
        rig.assert_holds([1, 3, 9]);
    }
}

/// Invariant 1.
#[test]
fn an_index_only_scan_does_not_return_a_pruned_row() {
    let rig = Rig::new(1..=3, 0);
    rig.delete([2]);
    assert_eq!(rig.db.snapshot().scan(&rig.table).count().unwrap(), 2);
    assert_eq!(ids(rig.names().rows()), [1, 3]);
}

/// Invariant 2.
#[test]
fn vacuum_cannot_set_a_vm_bit_under_a_scan_that_has_copied_a_dead_entry() {
    let rig = Rig::new(1..=3, 0);
    rig.delete([2]);
    let db = rig.db.clone();
    let vacuum = move || give_head_start(move || db.vacuum().unwrap());
    let (seen, vacuum) =
        interrupt(|| ids(rig.names().rows()), "scan: before reading VM bits", vacuum);
    vacuum.join().unwrap();
    assert_eq!(seen, [1, 3]);
    assert_eq!(rig.heap_fetches_for_names(), 0, "vacuum went on to set the bit");
}

/// Invariant 3.
#[test]
fn the_vm_bit_is_cleared_before_any_index_is_touched() {
    let rig = Rig::new(1..=3, 0);
    assert_eq!(rig.heap_fetches_for_names(), 0);
    let (mut tx, other) = (rig.db.begin().unwrap(), rig.clone());
    let insert = || tx.insert(&rig.table, &rig.row(4)).unwrap();
    let ((), fetches) =
        interrupt(insert, "write: before indexes", move || other.heap_fetches_for_names());
    assert_eq!(fetches, 3);
    assert_eq!(ids(rig.names().rows()), [1, 2, 3]);
}

/// Invariant 3.
#[test]
fn a_vm_bit_is_not_remembered_from_one_leaf_to_the_next() {
    // The last heap page has the first key, and room for the insert.
    let rig = Rig::new((0..21).rev(), WIDE);
    let (mut tx, pages) = (rig.db.begin().unwrap(), rig.table.pages().count());
    let seen = paused(rig.names(), 1, || tx.insert(&rig.table, &rig.row(99)).unwrap());
    assert_eq!(rig.table.pages().count(), pages);
    assert_eq!(seen, Vec::from_iter(0..21));
}

/// Invariant 5.
#[test]
fn a_read_that_skips_the_heap_conflicts_with_a_delete_that_skips_the_index() {
    let rig = Rig::new([1, 2], 0);
    let mut ann = rig.db.begin().unwrap();
    let mut on_call = ann.scan(&rig.by_name).select(["name"]).rows();
    assert_eq!(ids(on_call.by_ref().take(1)), [1]);
    rig.delete([2]);
    assert_eq!(ids(on_call.by_ref()), [2]);
    assert_eq!(on_call.stats().heap_fetches, 0);
    assert!(ann.delete(&rig.by_id, 1).unwrap());
    assert!(matches!(ann.commit(), Err(Error::Conflict)));
}

/// Invariant 6.
#[test]
fn a_scan_does_not_mark_an_entry_whose_tid_has_been_reused() {
    let rig = Rig::new(1..=9, 0);
    rig.delete([2]);
    let seen = paused(rig.db.snapshot().scan(&rig.by_id), 3, || {
        rig.db.vacuum().unwrap();
        rig.insert([2]);
    });
    assert_eq!(seen, [1, 3, 4, 5, 6, 7, 8, 9]);
    rig.assert_holds(1..=9);
}

/// Invariant 6.
#[test]
fn a_scan_marks_an_entry_only_once_its_whole_chain_is_dead_to_all() {
    let rig = Rig::new(1..=3, 0);
    let older = rig.db.snapshot();
    rig.db.write(|tx| rig.set(tx, 2, 0)).unwrap();
    rig.delete([2]);
    assert_eq!([(); 2].map(|()| rig.heap_fetches_for_names()), [3, 3]);
    assert_eq!(ids(older.scan(&rig.by_name).rows()), [1, 2, 3]);
    drop(older);
    assert_eq!([(); 2].map(|()| rig.heap_fetches_for_names()), [3, 2]);
}

/// Splits every leaf under a paused scan, wherever in a leaf it stands.
fn assert_splits_are_unseen(direct: fn(Scan) -> Scan) {
    for rows_before in 1..8 {
        let rig = Rig::new(tens(0..20), WIDE);
        let expected = ids(direct(rig.names()).rows());
        let split_all = || rig.insert(tens(0..20).flat_map(|id| id + 1..id + 4));
        assert_eq!(paused(direct(rig.names()), rows_before, split_all), expected);
    }
}

/// Invariant 7.
#[test]
fn a_forward_scan_repeats_no_row_after_its_leaf_splits() {
    assert_splits_are_unseen(|scan| scan);
}

/// Invariant 8.
#[test]
fn a_backward_scan_skips_no_row_after_its_left_neighbour_splits() {
    assert_splits_are_unseen(Scan::reverse);
}

/// Invariants 7 and 9.
#[test]
fn a_paused_scan_resumes_through_deleted_leaves() {
    for direct in [|scan| scan, Scan::reverse] as [fn(Scan) -> Scan; 2] {
        for rows_before in 1..=12 {
            let rig = Rig::new(100..140, WIDE);
            rig.delete(110..130);
            let seen = paused(direct(rig.names()), rows_before, || {
                rig.db.vacuum().unwrap();
                // New leaves at both ends would take the deleted pages, if they could.
                rig.insert((0..10).chain(200..220));
            });
            assert_eq!(seen, ids(direct(rig.names().range("000001".."000002")).rows()));
            assert_eq!(seen.len(), 20);
        }
    }
}

/// Invariant 18.
#[test]
fn a_page_reaches_the_disk_only_after_its_log() {
    let rig = Rig::new(1..=3, 0);
    let mut tx = rig.db.begin().unwrap();
    tx.set_durability(Durability::Deferred);
    tx.insert(&rig.table, &rig.row(4)).unwrap();
    tx.commit().unwrap();
    rig.by_name.pages().evict_everywhere().unwrap();
    rig.sim.power_loss(PowerLoss::AllLost);
    rig.reopened().assert_holds(1..=4);
}

/// Invariant 18.
#[test]
fn a_commit_is_neither_visible_nor_acknowledged_before_its_sync() {
    let rig = Rig::new([1], 0);
    std::thread::scope(|threads| {
        let hold = rig.sim.hold_syncs("log-");
        let writer = threads.spawn(|| rig.insert([2]));
        hold.wait_for_blocked(1);
        assert_eq!((rig.value(2), writer.is_finished()), (None, false));
    });
    assert_eq!(rig.value(2), Some(20));
}

/// Invariant 19.
#[test]
fn a_commit_is_validated_against_one_that_waits_for_its_sync() {
    let rig = Rig::new([1, 2], 0);
    let [ann, bob] = [1, 2].map(|id| {
        let mut tx = rig.db.begin().unwrap();
        assert_eq!(tx.scan(&rig.by_id).count().unwrap(), 2);
        assert!(tx.delete(&rig.by_id, id).unwrap());
        tx
    });
    let (ann, bob) = interrupt(|| ann.commit(), "commit: before sync", || bob.commit());
    assert!(matches!((ann, bob), (Ok(()), Err(Error::Conflict))));
    rig.assert_holds([2]);
}
