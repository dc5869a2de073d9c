//! Damage to what was durable is an error, and a torn tail is not.

use std::path::{Path, PathBuf};

use forescan_aio::sim::{Damage, PowerLoss, SimDisk};
use forescan_wal::record::{self, Salt};
use forescan_wal::{Error, Lsn, Wal};

use crate::{commit, create, has_records, recover, recovered_lsns, replay, root};

/// Twenty commits in three segments, after a power loss.
fn three_segments() -> (SimDisk, Lsn, Vec<Lsn>) {
    let (sim, wal, start) = create(1024);
    let lsns = (0..20).map(|byte| commit(&wal, &[byte; 100])).collect();
    sim.power_loss(PowerLoss::AllLost);
    assert_eq!(sim.files().len(), 3);
    (sim, start, lsns)
}

/// The file that recovery blames, having handed out no record.
#[track_caller]
fn blamed(sim: &SimDisk, from: Lsn, path: &Path, damage: Damage) -> PathBuf {
    let sim = sim.fork(0);
    sim.damage(path, damage.clone()).unwrap();
    assert!(has_records(&sim.disk(), root(), from).is_err(), "{path:?} {damage:?}");
    match replay(&sim.disk(), root(), from, |_, _| panic!("handed out too early")) {
        Err(Error::Corrupt { path, .. }) => path,
        other => panic!("{path:?} {damage:?}: {other:?}"),
    }
}

#[test]
fn a_flipped_bit_anywhere_before_the_last_flush_loses_no_record_silently() {
    let (sim, start, lsns) = three_segments();
    let last_flush = lsns[18].0 - 2 * (1024 - 64);
    for (index, (path, length)) in sim.files().into_iter().enumerate() {
        for offset in 0..if index == 2 { last_flush } else { length } {
            let flip = Damage::FlipBits { offset, mask: 1 << (offset % 8) };
            if (48..64).contains(&offset) {
                // Recovery can do without the header's note.
                let sim = sim.fork(0);
                sim.damage(&path, flip).unwrap();
                assert_eq!(recovered_lsns(&sim, start), lsns);
            } else {
                blamed(&sim, start, &path, flip);
            }
        }
    }
    let path = &sim.files()[2].0;
    sim.damage(path, Damage::FlipBits { offset: last_flush, mask: 1 }).unwrap();
    assert_eq!(recovered_lsns(&sim, start), lsns[..19]);
}

#[test]
fn a_missing_or_short_segment_is_corruption() {
    let (sim, start, _) = three_segments();
    for (path, length) in sim.files() {
        assert_eq!(blamed(&sim, start, &path, Damage::Remove), path);
        for length in [0, 63, 64, 200, length - 1] {
            assert_eq!(blamed(&sim, start, &path, Damage::Truncate(length)), path);
        }
    }
}

#[test]
fn a_segment_of_another_log_is_corruption() {
    let (sim, start, _) = three_segments();
    let other = SimDisk::new(1);
    commit(&Wal::create(&other.disk(), root(), 1024).unwrap(), &[0; 2400]);
    let path = &sim.files()[2].0;
    let bytes = other.contents(path).unwrap();
    assert_eq!(&blamed(&sim, start, path, Damage::Overwrite { offset: 0, bytes }), path);
}

#[test]
fn a_zeroed_segment_is_caught_by_records_in_the_next() {
    let (sim, start, _) = three_segments();
    let path = &sim.files()[0].0;
    assert_eq!(&blamed(&sim, start, path, Damage::Zero(64..1024)), path);
}

#[test]
fn damage_before_the_checkpoint_does_not_matter_but_a_wild_checkpoint_does() {
    let (sim, _, lsns) = three_segments();
    sim.damage(&sim.files()[0].0, Damage::Truncate(3)).unwrap();
    assert_eq!(recovered_lsns(&sim, lsns[10]), lsns[11..]);
    for from in [0, 1 << 40, u64::MAX] {
        assert!(matches!(recover(&sim, root(), Lsn(from)), Err(Error::Corrupt { .. })));
    }
}

#[test]
fn a_damaged_log_is_not_backed_up() {
    let (sim, wal, start) = create(1 << 20);
    commit(&wal, b"soon damaged");
    sim.damage(&sim.files()[0].0, Damage::FlipBits { offset: start.0 + 25, mask: 1 }).unwrap();
    sim.disk().create_dir(Path::new("/backup")).unwrap();
    assert!(matches!(wal.copy_to(Path::new("/backup"), start), Err(Error::Corrupt { .. })));
}

#[test]
fn a_payload_cannot_pass_for_a_record() {
    let (sim, wal, start) = create(1 << 20);
    let path = &sim.files()[0].0;
    let kept = commit(&wal, b"kept");
    // Were this taken for a record, it would claim that the torn one had been durable.
    let inside = Lsn(kept.0 + record::HEADER_BYTES as u64);
    let end = commit(&wal, &record::encode(b"forged", inside, inside, Salt(0)));
    assert_eq!(recovered_lsns(&sim, start), [kept, end]);
    sim.damage(path, Damage::Zero(kept.0..inside.0)).unwrap();
    assert_eq!(recovered_lsns(&sim, start), [kept]);
}
