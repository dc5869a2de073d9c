//! Random writes against a model. Long keys and a tiny pool force splits, deletions and evictions.

use std::collections::BTreeMap;

use forescan::{Database, Error, Index, Record, Value, desc};
use forescan_aio::sim::{PowerLoss, SimDisk};
use forescan_tests::{FOLDER, assert_sound, builder, seeds};

type Model = BTreeMap<i64, (String, Vec<u8>)>;

fn record(id: i64, (tag, body): &(String, Vec<u8>)) -> Record {
    vec![id.into(), tag.into(), body.clone().into()]
}

fn indexes(db: &Database) -> [Index; 2] {
    let table = db.open_table("t").unwrap();
    [
        table.index("id").on(["id"]).unique().create(),
        table.index("tag").on([desc("tag"), desc("id")]).create(),
    ]
    .map(Result::unwrap)
}

fn assert_equal(db: &Database, model: &Model, seed: u64) {
    let ([by_id, by_tag], snapshot) = (indexes(db), db.snapshot());
    let mut rows: Vec<_> = model.iter().map(|(&id, rest)| record(id, rest)).collect();
    assert!(snapshot.scan(&by_id).collect().unwrap() == rows, "seed {seed}");
    let ids: Vec<Record> = model.keys().rev().map(|&id| vec![Value::I64(id)]).collect();
    assert_eq!(
        snapshot.scan(&by_id).reverse().select(["id"]).collect().unwrap(),
        ids,
        "seed {seed}"
    );
    rows.sort_by_key(|row| row[1].to_string());
    assert!(snapshot.scan(&by_tag).reverse().collect().unwrap() == rows, "seed {seed}");
    assert_eq!(snapshot.scan(by_id.table()).count().unwrap(), rows.len() as u64, "seed {seed}");
    drop(snapshot);
    assert_sound(db);
}

#[test]
fn writes_rollbacks_vacuums_and_crashes_match_a_model() {
    for seed in seeds(4) {
        let (sim, mut random, mut model) =
            (SimDisk::new(seed), fastrand::Rng::with_seed(seed), Model::new());
        builder(&sim)
            .create(FOLDER)
            .unwrap()
            .create_table("t", "id:i64,tag:text,body:bytes".parse().unwrap())
            .unwrap();
        let longest_tag = [1900, 300, 8][seed as usize % 3];
        for round in 0..6 {
            let db = builder(&sim).checkpoint_after(1 << 20).open(FOLDER).unwrap();
            let [by_id, _] = indexes(&db);
            for _ in 0..30 {
                let (mut tx, mut next) = (db.begin().unwrap(), model.clone());
                for _ in 0..random.u32(..60) {
                    let id = random.i64(-300..300);
                    let tag =
                        format!("{}{}", "x".repeat(random.usize(..longest_tag)), random.u8(..));
                    let body = vec![
                        random.u8(..);
                        [10, 100, 3000, 20_000][random.usize(..16).saturating_sub(12)]
                    ];
                    // Every third round nearly empties the table.
                    match if round % 3 == 2 { 0 } else { random.u8(..5) } {
                        0 => assert_eq!(tx.delete(&by_id, id).unwrap(), next.remove(&id).is_some()),
                        1 => {
                            let found =
                                tx.update(&by_id, id, |row| row[2] = body.clone().into()).unwrap();
                            assert_eq!(found, next.get_mut(&id).map(|row| row.1 = body).is_some());
                        }
                        2 => {
                            let found =
                                tx.update(&by_id, id, |row| row[1] = tag.clone().into()).unwrap();
                            assert_eq!(found, next.get_mut(&id).map(|row| row.0 = tag).is_some());
                        }
                        _ => match tx
                            .insert(by_id.table(), &record(id, &(tag.clone(), body.clone())))
                        {
                            Ok(()) => {
                                assert!(next.insert(id, (tag, body)).is_none(), "seed {seed}")
                            }
                            Err(Error::Duplicate { .. }) => {
                                assert!(next.contains_key(&id), "seed {seed}")
                            }
                            Err(error) => panic!("seed {seed}: {error}"),
                        },
                    }
                }
                if random.u8(..5) > 0 {
                    tx.commit().unwrap();
                    model = next;
                }
            }
            assert_equal(&db, &model, seed);
            if random.bool() {
                db.vacuum().unwrap();
                assert_eq!(db.info().unwrap().tables[0].dead_rows, 0, "seed {seed}");
                assert_equal(&db, &model, seed);
            }
            if random.bool() {
                sim.power_loss(PowerLoss::Random);
            }
        }
    }
}
