//! The simulated device's clock, statistics and holds.

use std::thread;
use std::time::Duration;

use forescan_aio::sim::{Device, FaultKind, LoggedRead, Noise, SimDisk};

use crate::rig::{Outcome, PAGE, Rig, buffer, single_pages};

const MS: Duration = Duration::from_millis(1);

fn rig(device: Device) -> (SimDisk, Rig) {
    let sim = SimDisk::new(0);
    sim.set_device(device);
    let rig = Rig::simulated(&sim);
    (sim, rig)
}

#[test]
fn latencies_overlap_up_to_the_depth() {
    let (sim, rig) = rig(Device { latency: MS, max_depth: 4, ..Device::default() });
    let queue = rig.disk.queue().unwrap();
    rig.submit(&queue, single_pages(12));
    queue.drain();
    let stats = sim.stats();
    assert_eq!((rig.disk.now(), stats.reads, stats.peak_in_flight), (3 * MS, 12, 12));
    assert_eq!(stats.mean_in_flight, (12.0 + 8.0 + 4.0) / 3.0);

    sim.reset_stats();
    (0..5).for_each(|_| rig.file.read_exact_at(&mut buffer(PAGE), 0).unwrap());
    let stats = sim.stats();
    assert_eq!((stats.elapsed, stats.blocking_reads, stats.peak_in_flight), (5 * MS, 5, 1));
    assert_eq!((stats.mean_in_flight, stats.bytes_read), (1.0, 5 * PAGE as u64));
}

#[test]
fn the_slow_device_has_its_stated_ceilings() {
    let pages_a_second = |reads: usize, pages: usize| {
        let (sim, rig) = rig(Device::slow());
        let queue = rig.disk.queue().unwrap();
        rig.submit(&queue, vec![(0, pages); reads]);
        queue.drain();
        (reads * pages) as f64 / (sim.now() - MS).as_secs_f64()
    };
    assert_eq!(pages_a_second(1000, 1).round(), 40_000.0);
    assert_eq!((pages_a_second(100, 16) / 128.0).round(), 1300.0);
}

#[test]
fn computing_hides_a_read() {
    let (sim, rig) = rig(Device { latency: 2 * MS, ..Device::default() });
    let queue = rig.disk.queue().unwrap();
    sim.log_reads();
    let outcome = rig.submit(&queue, [(3, 2)]).remove(0);
    for is_due in [false, true] {
        sim.charge(MS);
        queue.reap();
        assert_eq!((outcome.is_done(), sim.stats().mean_in_flight), (is_due, 1.0));
    }
    let logged = LoggedRead { path: "/pages".into(), offset: 3 * PAGE as u64, bytes: 2 * PAGE };
    assert_eq!(sim.logged_reads(), [logged]);
}

#[test]
fn jitter_reorders_reads_and_noise_fails_some() {
    let (sim, rig) = rig(Device { jitter: MS, ..Device::default() });
    sim.set_noise(Noise { failed_queued_reads: 0.3, ..Noise::default() });
    let queue = rig.disk.queue().unwrap();
    let outcomes = rig.submit(&queue, single_pages(100));
    queue.wait(&|| false);
    assert!(outcomes.iter().position(Outcome::is_done).unwrap() > 0);
    queue.drain();
    let (failed, good): (Vec<_>, Vec<_>) = outcomes.iter().partition(|o| o.error().is_some());
    good.into_iter().for_each(Outcome::assert_right);
    assert!((15..45).contains(&failed.len()));
    assert_eq!(sim.fired()[FaultKind::FailedQueuedRead], failed.len() as u64);
}

#[test]
fn a_held_read_stays_in_flight_and_sees_the_file_as_it_is_at_the_end() {
    let (sim, rig) = rig(Device::default());
    let hold = sim.hold_reads();
    let lease = rig.disk.queue().unwrap();
    let (outcome, queue) = (rig.submit(&lease, [(1, 1)]).remove(0), lease.clone());
    drop(lease);
    thread::scope(|scope| {
        scope.spawn(|| outcome.wait(&queue));
        hold.wait_for_blocked(1);
        queue.reap();
        assert!(!outcome.is_done());
        rig.file.set_size(0).unwrap();
        hold.release();
    });
    assert_eq!(outcome.error().unwrap().kind(), std::io::ErrorKind::UnexpectedEof);
}

#[test]
fn reads_in_flight_fail_at_a_crash_even_if_held() {
    let (sim, rig) = rig(Device::slow());
    let hold = sim.hold_reads();
    let queue = rig.disk.queue().unwrap();
    let outcomes = rig.submit(&queue, single_pages(3));
    thread::scope(|scope| {
        scope.spawn(|| queue.drain());
        hold.wait_for_blocked(1);
        sim.kill();
    });
    assert!(outcomes.iter().all(|outcome| outcome.error().is_some()));
    assert_eq!(sim.fired()[FaultKind::ReadInFlightAtCrash], 3);
}
