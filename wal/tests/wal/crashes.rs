//! Faults at every I/O point, and again during the recovery from them, checked against a model.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use forescan_aio::sim::{Damage, Fault, FaultKind, Fired, Noise, Operation, PowerLoss};
use forescan_aio::sim::{SimDisk, SyncSite};
use forescan_wal::record::HEADER_BYTES;
use forescan_wal::{Error, Lsn, Result, Wal};

use crate::{Records, append, commit, create, has_records, recover, recovered_lsns, replay, root};

/// What the log may hold, and what it must.
#[derive(Clone)]
struct Model {
    checkpoint: Lsn,
    /// Every record since the checkpoint, but for those that a recovery has ruled out.
    records: Records,
    promised: Lsn,
}

#[derive(Clone, Copy, Debug)]
struct Workload {
    segment_bytes: u64,
    /// Records take a multiple of this, so that new ones often end where stale ones start.
    unit_bytes: usize,
    steps: usize,
}

const WORKLOADS: [Workload; 3] = [
    // Records span several segments, and often end exactly with one.
    Workload { segment_bytes: 64 + 2048, unit_bytes: 512, steps: 8 },
    Workload { segment_bytes: 16 << 10, unit_bytes: 700, steps: 14 },
    // Segments grow long enough to be replaced at a checkpoint.
    Workload { segment_bytes: 1 << 20, unit_bytes: 9000, steps: 8 },
];

impl Model {
    /// Recovers, checks the records, and then goes on working.
    fn live(&mut self, sim: &SimDisk, workload: Workload, seed: u64) -> Result<()> {
        let mut expected = self.records.iter();
        let mut promised = self.promised;
        let wal = replay(&sim.disk(), root(), self.checkpoint, |lsn, payload| {
            assert!(expected.next().is_some_and(|r| r.0 == lsn && r.1 == payload), "wrong {lsn}");
            // The engine writes pages as soon as it has been handed their records.
            promised = promised.max(lsn);
            Ok::<_, Error>(())
        });
        self.promised = promised;
        let wal = wal?;
        assert!(wal.end() >= self.promised, "lost {} to {}", wal.end(), self.promised);
        self.records.retain(|&(lsn, _)| lsn <= wal.end());

        let mut rng = Rng::with_seed(seed);
        for _ in 0..workload.steps {
            for _ in 0..rng.usize(1..4) {
                let units = [1, 1, 1, 2, 9][rng.usize(..5)];
                let mut payload = vec![0; units * workload.unit_bytes - HEADER_BYTES];
                // Zeros matter, since they are also what an unwritten sector holds.
                let filled = [0, 8, payload.len()][rng.usize(..3)];
                rng.fill(&mut payload[..filled]);
                self.records.push((append(&wal, &payload), payload));
            }
            let redo_point = wal.mark_redo_point();
            if rng.bool() {
                self.records.push((append(&wal, b""), Vec::new()));
                let padding = vec![7; workload.unit_bytes - 2 * HEADER_BYTES];
                self.records.push((append(&wal, &padding), padding));
            }
            wal.flush(wal.end())?;
            self.promised = wal.end();
            if rng.u8(..4) == 0 {
                self.checkpoint = redo_point;
                self.records.retain(|&(lsn, _)| lsn > redo_point);
                wal.discard_before(redo_point)?;
            }
        }
        Ok(())
    }

    /// Lives until a fault strikes, then dies.
    fn suffer(&mut self, sim: &SimDisk, workload: Workload, seed: u64, point: u64, rng: &mut Rng) {
        let fault = match rng.u8(..6) {
            0 => Fault::no_space().for_good(),
            1 | 2 => Fault::io_error(),
            _ => Fault::crash(),
        };
        sim.inject(fault.only(Operation::CHANGES).after(point));
        let result = self.live(sim, workload, seed);
        assert!(matches!(result, Ok(()) | Err(Error::Io(_))), "{result:?}");
        sim.heal();
        match rng.usize(..10) {
            0..3 => sim.kill(),
            mode @ 3..7 => sim.power_loss(PowerLoss::ALL[mode - 3]),
            _ => sim.power_loss(PowerLoss::Random),
        }
    }
}

fn start(workload: Workload) -> (SimDisk, Model) {
    let (sim, _, start) = create(workload.segment_bytes);
    (sim, Model { checkpoint: start, records: Vec::new(), promised: start })
}

/// Strikes every I/O point of a workload, and then early points of the next few lives.
fn strike_everywhere((start, model): &(SimDisk, Model), workload: Workload, seed: u64) -> Fired {
    let rehearsal = start.fork(seed);
    model.clone().live(&rehearsal, workload, seed).unwrap();
    let mut fired = Fired::default();
    for point in 0..=rehearsal.io_points_of(Operation::CHANGES) {
        let mut rng = Rng::with_seed(seed << 32 | point);
        let (sim, mut model) = (start.fork(rng.u64(..)), model.clone());
        let run = AssertUnwindSafe(|| {
            model.suffer(&sim, workload, seed, point, &mut rng);
            sim.set_noise(Noise { short_transfers: rng.f64() / 8.0, ..Noise::default() });
            let short = Workload { steps: 2, ..workload };
            for _ in 0..3 {
                model.suffer(&sim, short, rng.u64(..), rng.u64(..14), &mut rng);
            }
            for steps in [1, 0] {
                model.live(&sim, Workload { steps, ..workload }, seed).unwrap();
                sim.power_loss(PowerLoss::AllLost);
            }
        });
        assert!(catch_unwind(run).is_ok(), "{workload:?}, seed {seed}, point {point}");
        fired += sim.fired();
    }
    fired
}

#[test]
fn every_promised_record_survives_and_no_dropped_one_returns() {
    let seeds = std::env::var("FORESCAN_SEEDS").map_or(25, |seeds| seeds.parse().unwrap());
    let mut fired = Fired::default();
    for workload in WORKLOADS {
        let start = start(workload);
        (0..seeds).for_each(|seed| fired += strike_everywhere(&start, workload, seed));
    }
    // The log queues no reads, and the other two have tests of their own.
    use FaultKind::{Damage, FailedQueuedRead, NoDescriptor, ReadInFlightAtCrash, ReorderedRead};
    assert_eq!(
        fired.never(),
        [NoDescriptor, FailedQueuedRead, ReorderedRead, ReadInFlightAtCrash, Damage]
    );
}

#[test]
fn every_sync_is_needed() {
    let workload = WORKLOADS[0];
    let (rehearsal, mut model) = start(workload);
    for seed in 0..20 {
        model.suffer(&rehearsal, workload, seed, seed, &mut Rng::with_seed(seed));
    }
    assert_eq!(rehearsal.sync_sites().len(), 7);
    for site in rehearsal.sync_sites() {
        let start = start(workload);
        start.0.skip_syncs_at(site);
        let run = AssertUnwindSafe(|| {
            check_that_a_lost_last_segment_is_missed(Some(site));
            check_that_a_torn_tail_stays_dead(HOLE, Some(site));
            check_that_a_torn_tail_stays_dead(JUNK, Some(site));
            (0..10).for_each(|seed| _ = strike_everywhere(&start, workload, seed));
        });
        assert!(catch_unwind(run).is_err(), "nothing needs the {site}");
    }
}

fn check_that_a_lost_last_segment_is_missed(skipped: Option<SyncSite>) {
    let (sim, wal, start) = create(1024);
    skipped.inspect(|&site| sim.skip_syncs_at(site));
    commit(&wal, &[1; 1500]);
    sim.power_loss(PowerLoss::AllLost);
    sim.damage(&sim.files()[1].0, Damage::Remove).unwrap();
    assert!(matches!(recover(&sim, root(), start), Err(Error::Corrupt { .. })));
}

#[test]
fn losing_the_last_segment_after_a_power_loss_is_not_the_end_of_the_log() {
    check_that_a_lost_last_segment_is_missed(None);
}

#[test]
fn a_failure_to_read_is_never_taken_for_the_end_of_the_log() {
    let workload = WORKLOADS[1];
    let (start, mut model) = start(workload);
    model.live(&start, workload, 0).unwrap();
    let only_recover = Workload { steps: 0, ..workload };
    let rehearsal = start.fork(0);
    model.live(&rehearsal, only_recover, 0).unwrap();
    for point in 0..rehearsal.io_points() {
        let sim = start.fork(point);
        sim.inject(Fault::io_error().after(point));
        assert!(matches!(model.live(&sim, only_recover, 0), Err(Error::Io(_))));
        model.live(&sim, only_recover, 0).unwrap();
    }
}

#[test]
fn creation_can_be_tried_again_after_a_crash_at_any_point() {
    let points = create(1024).0.io_points();
    for (point, mode) in (0..points).flat_map(|point| PowerLoss::ALL.map(|mode| (point, mode))) {
        let sim = SimDisk::new(point);
        sim.inject(Fault::crash().after(point));
        assert!(Wal::create(&sim.disk(), root(), 1024).is_err());
        sim.power_loss(mode);
        let start = Wal::create(&sim.disk(), root(), 1024).unwrap().end();
        sim.power_loss(PowerLoss::AllLost);
        assert!(!has_records(&sim.disk(), root(), start).unwrap());
        assert_eq!(sim.files().len(), 1);
    }
}

const HOLE: Damage = Damage::Zero(91..111);
const JUNK: Damage = Damage::FlipBits { offset: 1000, mask: 1 };

/// Tears the first of two records, then crashes at each point of committing one of its length.
fn check_that_a_torn_tail_stays_dead(tear: Damage, skipped: Option<SyncSite>) {
    let (torn, wal, _) = create(1 << 20);
    let from = commit(&wal, b"earlier");
    append(&wal, &[0; 2000]);
    commit(&wal, b"stale");
    torn.damage(&torn.files()[0].0, tear).unwrap();
    skipped.inspect(|&site| torn.skip_syncs_at(site));
    let mut new = [0; 2000];
    new[0] = 1;
    for (point, seed) in (0..7).flat_map(|point| (0..200).map(move |seed| (point, seed))) {
        let sim = torn.fork(seed);
        let (wal, _) = recover(&sim, root(), from).unwrap();
        sim.inject(Fault::crash().only(Operation::CHANGES).after(point));
        let is_promised = wal.flush(append(&wal, &new)).is_ok();
        sim.heal();
        sim.power_loss(PowerLoss::Random);
        match &recover(&sim, root(), from).unwrap().1[..] {
            [] => assert!(!is_promised),
            [(_, payload)] => assert!(*payload == new),
            _ => panic!("the stale record came back: point {point}, seed {seed}"),
        }
    }
}

#[test]
fn filling_a_hole_does_not_revive_the_records_past_it() {
    check_that_a_torn_tail_stays_dead(HOLE, None);
}

#[test]
fn erasing_junk_does_not_mend_a_torn_record_of_zeros() {
    check_that_a_torn_tail_stays_dead(JUNK, None);
}

#[test]
fn a_segment_is_removed_only_once_its_replacement_is_durable() {
    let (sim, wal, _) = create(1 << 20);
    let end = commit(&wal, &[1; 100_000]);
    sim.inject(Fault::crash().only(&[Operation::SyncDir]));
    assert!(wal.discard_before(end).is_err());
    recover(&sim, root(), end).unwrap().0.discard_before(end).unwrap();
    sim.power_loss(PowerLoss::OnlyLastKept);
    assert_eq!((sim.files().len(), recovered_lsns(&sim, end)), (1, vec![]));
}

#[test]
fn a_checkpoint_copes_with_a_segment_left_past_the_end() {
    let (sim, wal, _) = create(100_000);
    let end = commit(&wal, &[1; 80_000]);
    sim.inject(Fault::crash().only(&[Operation::SyncDir]));
    assert!(wal.flush(append(&wal, &[2; 40_000])).is_err());
    assert_eq!(sim.files().len(), 2);
    let (wal, _) = recover(&sim, root(), end).unwrap();
    wal.discard_before(end).unwrap();
    let next = commit(&wal, b"next");
    sim.power_loss(PowerLoss::AllLost);
    assert_eq!(recovered_lsns(&sim, end), [next]);
}
