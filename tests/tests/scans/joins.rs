//! Both methods of joining, and every kind, against nested loops over lists.

use fastrand::Rng;
use forescan::{JoinKind, Record, Value, asc, desc};
use forescan_tests::seeds;

use crate::{database, load};

#[test]
fn joins_match_nested_loops() {
    for seed in seeds(30) {
        let (mut random, db) = (Rng::with_seed(seed), database());
        let (distinct, columns) = (random.choice([2, 30, 2000]).unwrap(), random.usize(1..=2));
        let order: fn(&'static str) -> _ = if random.bool() { asc } else { desc };
        let mut side = |name: &str| {
            let (nullable, count) = (random.bool(), random.choice([0, 5, 300, 900]).unwrap());
            let mut row = |id: i32| -> Record {
                let key = (!nullable || random.u8(..9) > 0)
                    .then(|| format!("k{}", random.u32(..distinct)));
                vec![key.into(), random.i32(0..2).into(), id.into(), "x".repeat(200).into()]
            };
            let rows: Vec<_> = (0..count).map(&mut row).collect();
            let table = load(
                &db,
                name,
                &format!("a:text{},b:i32,id:i32,pad:text", if nullable { "?" } else { "" }),
                &rows,
            );
            table.index("ab").on([order("a"), asc("b")]).create().unwrap()
        };
        let (left, right) = (side("left"), side("right"));
        let scan = |index| {
            db.snapshot()
                .scan(index)
                .select(["a", "b", "id"])
                .filter(|row| row.get::<i32>(2).unwrap() % 5 > 0)
        };
        let (outer, inner) = (scan(&left).collect().unwrap(), scan(&right).collect().unwrap());

        for kind in [JoinKind::Inner, JoinKind::Left, JoinKind::Semi, JoinKind::Anti] {
            let mut expected = Vec::new();
            for row in &outer {
                let matches: Vec<_> = inner
                    .iter()
                    .filter(|other| row[0] != Value::Null && row[..columns] == other[..columns])
                    .collect();
                match (kind, matches.is_empty()) {
                    (JoinKind::Inner | JoinKind::Left, false) => expected.extend(
                        matches.into_iter().map(|other| (row.clone(), Some(other.clone()))),
                    ),
                    (JoinKind::Left | JoinKind::Anti, true) | (JoinKind::Semi, false) => {
                        expected.push((row.clone(), None))
                    }
                    _ => {}
                }
            }
            let nested = scan(&left).join(kind, scan(&right), &["a", "b"][..columns]).unwrap();
            assert!(
                nested.map(Result::unwrap).eq(expected.clone()),
                "seed {seed}: nested loop, {kind:?}"
            );
            let merged = scan(&left).merge_join(kind, scan(&right), columns).unwrap();
            assert!(merged.map(Result::unwrap).eq(expected), "seed {seed}: merge, {kind:?}");
        }
    }
}
