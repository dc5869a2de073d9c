//! Power losses while writers, checkpoints, evictions and vacuum run on threads of their own.

use forescan::{Database, Durability, Record, Result, Value};
use forescan_aio::sim::{Fault, Operation, PowerLoss, SimDisk};
use forescan_tests::{FOLDER, assert_sound, eventually, seeds};

use crate::client::settings;

const WRITERS: i64 = 3;
const ROWS_EACH: i64 = 12;

fn row(id: i64, round: i64) -> Record {
    vec![id.into(), round.into(), vec![round as u8; (id * round * 997 % 20_000) as usize].into()]
}

/// Rewrites all of one writer's rows, again and again. Returns the last round acknowledged.
fn write_until_failure(db: &Database, writer: i64, mut round: i64) -> i64 {
    let by_id = db.open_table("t").unwrap().open_index("id").unwrap();
    let rewrite = |round| -> Result<()> {
        db.write(|tx| {
            let mut ids = (0..ROWS_EACH).map(|n| n * WRITERS + writer);
            ids.try_for_each(|id| tx.update(&by_id, id, |old| *old = row(id, round)).map(drop))
        })
    };
    while rewrite(round + 1).is_ok() {
        round += 1;
    }
    round
}

#[test]
fn commits_that_race_with_upkeep_survive() {
    for seed in seeds(2) {
        let (sim, mut random) = (SimDisk::new(seed), fastrand::Rng::with_seed(seed));
        let open = || settings(&sim).background_threads(true).create(FOLDER).unwrap();
        let (mut db, mut rounds) = (open(), [0; WRITERS as usize]);
        let mut loader =
            db.load_table("t", "id:i64,round:i64,body:bytes".parse().unwrap()).unwrap();
        (0..WRITERS * ROWS_EACH).for_each(|id| loader.push(&row(id, 0)).unwrap());
        let table = loader.commit().unwrap();
        table.index("id").on(["id"]).unique().create().unwrap();
        table.index("round").on(["round"]).create().unwrap();
        for _ in 0..8 {
            sim.inject(Fault::crash().only(Operation::CHANGES).after(random.u64(..400)));
            std::thread::scope(|scope| {
                for (writer, round) in (0..).zip(&mut rounds) {
                    let db = &db;
                    scope.spawn(move || *round = write_until_failure(db, writer, *round));
                }
            });
            sim.power_loss(PowerLoss::Random);
            db = open();

            let by_id = db.open_table("t").unwrap().open_index("id").unwrap();
            let rows = db.snapshot().scan(&by_id).collect().unwrap();
            for (first, round) in rows.iter().zip(&mut rounds) {
                // The commit that failed is in doubt.
                *round += i64::from(first[1] == Value::I64(*round + 1));
            }
            let expected =
                (0..WRITERS * ROWS_EACH).map(|id| row(id, rounds[(id % WRITERS) as usize]));
            assert!(rows.into_iter().eq(expected), "seed {seed}");
            assert_sound(&db);
        }
    }
}

#[test]
fn a_deferred_commit_becomes_durable_while_a_checkpoint_runs() {
    let sim = SimDisk::new(0);
    let deferring = settings(&sim).background_threads(true).durability(Durability::Deferred);
    let db = deferring.auto_vacuum(false).create(FOLDER).unwrap();
    let table = db.create_table("t", "id:i64,round:i64,body:bytes".parse().unwrap()).unwrap();
    let (log, checkpoint) = (db.pool().log().unwrap(), sim.hold_syncs(".pages"));
    // Enough for the background thread to start a checkpoint, and too little for a writer to help.
    let mut rows = 0;
    while log.end().0 < 300 << 10 {
        db.write(|tx| tx.insert(&table, &row(1, 1))).unwrap();
        rows += 1;
    }
    checkpoint.wait_for_blocked(1);
    db.write(|tx| tx.insert(&table, &row(1, 1))).unwrap();
    eventually("the log was flushed", || log.durable() == log.end());
    sim.power_loss(PowerLoss::AllLost);
    drop(checkpoint);
    assert_eq!(settings(&sim).open(FOLDER).unwrap().info().unwrap().tables[0].rows, rows + 1);
}
