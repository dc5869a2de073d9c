//! Conditions, skip scans, bitmap scans and split scans are serializable, and beside vacuum a bitmap
//! count takes no dead row for a live one.

use forescan::{
    Database, Error, Index, Isolation, Record, Result, Scan, Table, Transaction, Value,
};
use forescan_aio::sim::SimDisk;
use forescan_tests::{FOLDER, builder};

use crate::rig::{Rig, give_head_start, interrupt};

/// Five wards with a shift on each of 1,000 days. On day 500, wards 0 and 8 have somebody on call.
struct Rota {
    db: Database,
    table: Table,
    by_ward: Index,
    by_day: Index,
}

fn shift(ward: i64, day: i64, doctor: Option<&str>) -> Record {
    vec![ward.into(), day.into(), doctor.map_or(Value::Null, Value::from)]
}

impl Rota {
    fn new() -> Self {
        let db = builder(&SimDisk::new(0)).auto_vacuum(false).create(FOLDER).unwrap();
        let mut loader =
            db.load_table("t", "ward:i64,day:i64,doctor:text?".parse().unwrap()).unwrap();
        for (ward, day) in (0..5000).map(|n| (n / 1000 * 2, n % 1000)) {
            loader.push(&shift(ward, day, (day == 500 && ward % 8 == 0).then_some("ann"))).unwrap();
        }
        let table = loader.commit().unwrap();
        let by_ward = table.index("by_ward").on(["ward", "day"]).unique().create().unwrap();
        let by_day = table.index("by_day").on(["day"]).create().unwrap();
        Self { db, table, by_ward, by_day }
    }
}

type Find = fn(&Rota, &Transaction) -> Scan;
type Count = fn(Scan) -> u64;

/// Ways to find the shifts of day 500.
const FINDS: [(&str, Find); 7] = [
    ("table", |rota, tx| tx.scan(&rota.table).within("day", 500..=500)),
    ("condition", |rota, tx| tx.scan(&rota.by_day).within("day", 499.5..500.5)),
    ("skip", |rota, tx| tx.scan(&rota.by_ward).within("day", 500..=500)),
    ("skip back", |rota, tx| tx.scan(&rota.by_ward).within("day", 500..=500).reverse()),
    ("bitmap", |rota, tx| tx.scan(&rota.by_ward).within("day", 500..=500).unordered()),
    ("and", |rota, tx| tx.scan(&rota.by_day).range(500..).and(tx.scan(&rota.by_day).range(..=500))),
    ("or", |rota, tx| {
        tx.scan(&rota.by_ward).prefix((0, 500)).or(tx.scan(&rota.by_day).prefix(500))
    }),
];

const COUNTS: [(&str, Count); 4] = [
    ("count", |scan| scan.count().unwrap()),
    ("rows", |scan| scan.collect().unwrap().len() as u64),
    ("batches", |scan| scan.batches().map(|batch| batch.unwrap().rows as u64).sum()),
    ("parts", |scan| {
        let on_a_thread = |part: Scan| std::thread::spawn(|| part.count().unwrap()).join().unwrap();
        scan.split(3).unwrap().into_iter().map(on_a_thread).sum()
    }),
];

/// Two transactions each find `rows` rows, and each then makes a change that the other would have
/// seen. That commits only under snapshot isolation.
fn assert_skew_conflicts(
    narrow: fn(Scan) -> Scan,
    rows: u64,
    change: impl Fn(&Rota, &mut Transaction, usize) -> Result<()>,
) {
    for ((find_name, find), (count_name, count)) in
        FINDS.into_iter().flat_map(|find| COUNTS.map(|count| (find, count)))
    {
        for isolation in [Isolation::Serializable, Isolation::Snapshot] {
            let rota = Rota::new();
            let mut both = [(); 2].map(|()| rota.db.begin_with(isolation).unwrap());
            for tx in &both {
                assert_eq!(count(narrow(find(&rota, tx))), rows, "{find_name}, {count_name}");
            }
            for (who, tx) in both.iter_mut().enumerate() {
                change(&rota, tx, who).unwrap();
            }
            match (both.map(Transaction::commit), isolation) {
                ([Ok(()), Err(Error::Conflict)], Isolation::Serializable) => {}
                ([Ok(()), Ok(())], Isolation::Snapshot) => {}
                outcome => panic!("{find_name}, {count_name}: {outcome:?}"),
            }
        }
    }
}

#[test]
fn write_skew_on_rows_that_satisfy_a_condition_conflicts() {
    assert_skew_conflicts(
        |scan| scan.is_not_null("doctor"),
        2,
        |rota, tx, who| {
            tx.update(&rota.by_ward, ([8, 0][who], 500), |row| row[2] = Value::Null).map(drop)
        },
    );
}

#[test]
fn a_row_that_comes_to_satisfy_a_condition_conflicts() {
    assert_skew_conflicts(
        |scan| scan.within("doctor", "bob"..),
        0,
        |rota, tx, who| {
            tx.update(&rota.by_ward, ([2, 4][who], 500), |row| row[2] = "bob".into()).map(drop)
        },
    );
}

#[test]
fn a_phantom_conflicts_even_under_a_leading_value_that_was_skipped() {
    for ward in [-1, 3, 9] {
        assert_skew_conflicts(
            |scan| scan,
            5,
            |rota, tx, who| tx.insert(&rota.table, &shift([ward, 5][who], 500, None)),
        );
    }
}

#[test]
fn a_change_outside_the_ranges_that_were_read_does_not_conflict() {
    for way in [|scan| scan, Scan::unordered] {
        for (name, count) in COUNTS {
            let rota = Rota::new();
            let mut reader = rota.db.begin().unwrap();
            assert_eq!(count(way(reader.scan(&rota.by_day).within("day", 500..=500))), 5);
            rota.db.write(|tx| tx.insert(&rota.table, &shift(3, 501, None))).unwrap();
            reader.insert(&rota.table, &shift(5, 0, None)).unwrap();
            reader.commit().expect(name);
        }
    }
}

/// Invariant 2. A bitmap outlives its leaves' latches by far, so it must carry the bits with it.
#[test]
fn a_bitmap_count_goes_by_the_vm_bits_that_it_read_under_the_latch() {
    let rig = Rig::new(1..=3, 0);
    rig.delete([2]);
    let parts = rig.db.snapshot().scan(&rig.by_id).unordered().split(1).unwrap();
    rig.db.vacuum().unwrap();
    assert_eq!(rig.heap_fetches_for_names(), 0, "vacuum has set the bit");
    assert_eq!(parts.into_iter().map(|part| part.count().unwrap()).sum::<u64>(), 2);

    rig.delete([3]);
    let db = rig.db.clone();
    let vacuum = move || give_head_start(move || db.vacuum().unwrap());
    let count = || rig.db.snapshot().scan(&rig.by_id).unordered().count().unwrap();
    let (rows, vacuum) = interrupt(count, "scan: before reading VM bits", vacuum);
    vacuum.join().unwrap();
    assert_eq!((rows, rig.heap_fetches_for_names()), (1, 0));
}
