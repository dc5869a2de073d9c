//! Appending, flushing, discarding and copying, and what each costs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use forescan_aio::sim::{Fault, Operation, PowerLoss};
use forescan_aio::{Disk, Options};
use forescan_wal::record::MAX_PAYLOAD_BYTES;
use forescan_wal::{Error, Lsn, Wal, is_log_file};

use crate::{append, commit, create, has_records, recover, recovered_lsns, replay, root};

const LARGE: u64 = 16 << 20;
const SMALL: u64 = 16 << 10;

#[test]
fn records_of_every_size_come_back_from_real_files() {
    let (dir, disk) = (tempfile::tempdir().unwrap(), Disk::open(Options::default()).unwrap());
    let wal = Wal::create(&disk, dir.path(), 300_000).unwrap();
    let start = wal.end();
    let expected = [0, 1, 200, MAX_PAYLOAD_BYTES, 8192].map(|bytes| {
        let payload: Vec<_> = (0..bytes).map(|index| (index % 251) as u8).collect();
        (commit(&wal, &payload), payload)
    });
    drop(wal);
    let mut found = Vec::new();
    let wal = replay(&disk, dir.path(), start, |lsn, payload| {
        found.push((lsn, payload.to_vec()));
        Ok::<_, Error>(())
    });
    assert!(start > Lsn(0) && found == expected);
    assert_eq!(wal.unwrap().durable(), expected[4].0);
    assert!(disk.list(dir.path()).unwrap().iter().all(|name| is_log_file(name)));
    assert!(!["log-1", "log-+000000000000001", "control"].into_iter().any(is_log_file));
}

#[test]
fn a_small_commit_is_one_write_and_one_sync_within_the_file() {
    let (sim, wal, _) = create(LARGE);
    commit(&wal, &[1; 200]);
    assert!(sim.stats().bytes_stored <= 20 << 10);
    sim.reset_stats();
    let mut growths = 0;
    for _ in 0..5000 {
        let before = sim.stats();
        commit(&wal, &[1; 200]);
        let after = sim.stats();
        assert_eq!(after.syncs, before.syncs + 1);
        if after.bytes_stored > before.bytes_stored {
            growths += 1;
        } else {
            assert_eq!(after.writes, before.writes + 1);
        }
    }
    assert!(growths < 10, "{growths}");
}

#[test]
fn bulk_records_are_written_once_and_do_not_pile_up() {
    let (sim, wal, start) = create(LARGE);
    sim.reset_stats();
    for _ in 0..1000 {
        append(&wal, &[1; 8192]);
        wal.relieve().unwrap();
        assert!(wal.backlog() <= 1 << 20);
    }
    assert_eq!((sim.stats().syncs, sim.stats().writes, wal.durable()), (0, 7, start));
    wal.flush(Lsn(u64::MAX)).unwrap();
    assert_eq!((wal.durable(), wal.backlog()), (wal.end(), 0));
    assert!(sim.stats().bytes_written < wal.end().0 + 1000);
}

#[test]
fn opening_a_cleanly_closed_log_writes_nothing() {
    let (sim, wal, start) = create(LARGE);
    let end = commit(&wal, b"last");
    let changes = sim.io_points_of(Operation::CHANGES);
    assert!(has_records(&sim.disk(), root(), start).unwrap());
    assert!(!has_records(&sim.disk(), root(), end).unwrap());
    let points = sim.io_points();
    let (wal, records) = recover(&sim, root(), end).unwrap();
    wal.flush(wal.end()).and_then(|()| wal.discard_before(end)).unwrap();
    assert_eq!((records.len(), wal.end()), (0, end));
    assert_eq!(sim.io_points_of(Operation::CHANGES), changes);
    assert!(sim.io_points() - points <= 10);
}

#[test]
fn a_backlog_waits_for_another_threads_sync_only_once_it_has_doubled() {
    let (sim, wal, _) = create(LARGE);
    let (hold, (sender, backlogs)) = (sim.hold_syncs("log-"), mpsc::channel());
    thread::scope(|scope| {
        scope.spawn(|| commit(&wal, b"leader"));
        hold.wait_for_blocked(1);
        scope.spawn(|| {
            for _ in 0..3 {
                append(&wal, &vec![1; 700 << 10]);
                wal.relieve().unwrap();
                sender.send(wal.backlog() >> 10).unwrap();
            }
        });
        let next = || backlogs.recv_timeout(Duration::from_secs(60)).ok();
        let during = [next(), next(), backlogs.recv_timeout(Duration::from_millis(50)).ok()];
        hold.release();
        assert_eq!((during, next()), ([Some(700), Some(1400), None], Some(0)));
    });
}

#[test]
fn appends_go_on_during_a_sync_and_share_the_next() {
    let (sim, wal, start) = create(LARGE);
    sim.reset_stats();
    let hold = sim.hold_syncs("log-");
    thread::scope(|scope| {
        scope.spawn(|| commit(&wal, b"leader"));
        hold.wait_for_blocked(1);
        for lsn in [0; 8].map(|_| append(&wal, b"follower")) {
            let wal = &wal;
            scope.spawn(move || {
                wal.flush(lsn).unwrap();
                assert!(wal.durable() >= lsn);
            });
        }
        assert_eq!(wal.durable(), start);
        hold.release();
    });
    assert_eq!(sim.stats().syncs, 2);
    sim.power_loss(PowerLoss::AllLost);
    assert_eq!(recovered_lsns(&sim, start).len(), 9);
}

#[test]
fn a_failed_sync_fails_its_followers_and_stops_the_log() {
    let (sim, wal, _) = create(LARGE);
    let safe = commit(&wal, b"safe");
    let hold = sim.hold_syncs("log-");
    sim.inject(Fault::io_error().only(&[Operation::Sync]));
    let doomed = append(&wal, b"doomed");
    thread::scope(|scope| {
        scope.spawn(|| assert!(matches!(wal.flush(doomed), Err(Error::Io(_)))));
        hold.wait_for_blocked(1);
        scope.spawn(|| assert!(matches!(wal.flush(doomed), Err(Error::Stopped { .. }))));
        hold.release();
    });
    wal.stop("a later cause".into());
    assert!(wal.relieve().unwrap_err().to_string().contains("cannot sync /log-"));
    assert!(wal.flush(safe).is_ok() && wal.durable() == safe);
}

#[test]
fn an_encoder_that_panics_or_overflows_cannot_corrupt_the_log() {
    let (sim, wal, start) = create(SMALL);
    let panics = || wal.append(|_, _| panic!("half way"));
    let first = append(&wal, b"first");
    assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
    let second = append(&wal, b"second");
    assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
    wal.flush(second).unwrap();
    let too_long = append(&wal, &vec![0; MAX_PAYLOAD_BYTES + 1]);
    assert!(matches!(wal.flush(too_long), Err(Error::Stopped { .. })));
    assert_eq!(recovered_lsns(&sim, start), [first, second]);
}

#[test]
fn an_encoder_is_told_the_redo_point() {
    let (sim, wal, start) = create(SMALL);
    let first = wal.append(|_, redo_point| assert_eq!(redo_point, start));
    assert_eq!(wal.mark_redo_point(), first);
    let second = wal.append(|_, redo_point| assert_eq!(redo_point, first));
    wal.flush(second).unwrap();
    let (wal, _) = recover(&sim, root(), first).unwrap();
    wal.append(|_, redo_point| assert_eq!(redo_point, first));
}

#[test]
fn discarding_keeps_only_what_recovery_needs() {
    let (sim, wal, _) = create(SMALL);
    let lsns = [0; 10].map(|_| commit(&wal, &[1; 10_000]));
    wal.discard_before(lsns[7]).unwrap();
    assert_eq!((sim.files().len(), recovered_lsns(&sim, lsns[7])), (3, lsns[8..].to_vec()));

    let (sim, wal, _) = create(LARGE);
    let end = commit(&wal, &vec![1; 500_000]);
    wal.discard_before(end).unwrap();
    assert!(sim.stats().bytes_stored < 100);
    let next = commit(&wal, b"next");
    assert_eq!(recovered_lsns(&sim, end), [next]);
}

#[test]
fn a_copy_is_durable_and_does_not_hold_up_commits() {
    let (sim, wal, _) = create(SMALL);
    let (disk, backup) = (sim.disk(), Path::new("/backup"));
    disk.create_dir(backup).and_then(|()| disk.sync_dir(root())).unwrap();
    let from = commit(&wal, &[0; 20_000]);
    let expected = [1, 2, 3].map(|byte| (append(&wal, &[byte; 9000]), vec![byte; 9000]));
    let hold = sim.hold_syncs("backup");
    thread::scope(|scope| {
        scope.spawn(|| wal.copy_to(backup, from).unwrap());
        hold.wait_for_blocked(1);
        commit(&wal, &[4; 40_000]);
        hold.release();
    });
    sim.power_loss(PowerLoss::AllLost);
    let (restored, records) = recover(&sim, backup, from).unwrap();
    assert!(records == expected);
    commit(&restored, b"and goes on");
    assert_eq!(recover(&sim, backup, from).unwrap().1.len(), 4);
}

#[test]
fn concurrent_commits_all_survive_in_order() {
    let (sim, wal, start) = create(SMALL);
    thread::scope(|scope| {
        for writer in 0..4 {
            let wal = &wal;
            scope.spawn(move || (0..200).map(|n| commit(wal, &[writer, n].repeat(99))).max());
        }
    });
    sim.power_loss(PowerLoss::AllLost);
    let records = recover(&sim, root(), start).unwrap().1;
    for writer in 0..4 {
        let own = records.iter().filter(|(_, payload)| payload[0] == writer);
        assert!(own.map(|(_, payload)| payload[1]).eq(0..200));
    }
}

#[test]
fn a_segment_that_cannot_be_opened_fails_one_flush_and_loses_nothing() {
    // The first record spans four more segments, and each takes two descriptors.
    for point in 0..8 {
        let (sim, wal, start) = create(1024);
        let first = append(&wal, &[1; 4000]);
        sim.inject(Fault::no_descriptor().after(point));
        assert!(wal.flush(first).is_err() && !wal.is_stopped());
        let second = append(&wal, &[2; 4000]);
        // A commit that is in the log already waits for the fault to pass.
        sim.inject(Fault::no_descriptor().after(point));
        wal.flush_reserved(second).unwrap();
        sim.power_loss(PowerLoss::AllLost);
        let expected = [(first, vec![1; 4000]), (second, vec![2; 4000])];
        assert!(recover(&sim, root(), start).unwrap().1 == expected);
    }
}
