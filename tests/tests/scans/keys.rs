//! Index order is value order, and a range holds exactly the values between its bounds.

use std::cmp::Ordering;
use std::ops::{Bound, RangeBounds};

use fastrand::Rng;
use forescan::{Date, Decimal, IndexColumn, Record, Timestamp, Value, asc, desc};
use forescan_tests::seeds;

use crate::{database, load};

pub const TYPES: [&str; 10] =
    ["bool", "i32", "i64", "u64", "f64", "decimal(2)", "date", "timestamp", "text", "bytes"];

/// Mostly values at the edges of the encoding, and few enough of them to collide.
pub fn value(ty: &str, random: &mut Rng) -> Value {
    let edge = random
        .choice([i64::MIN, i64::MIN + 1, -256, -1, 0, 1, 255, 256, i64::MAX - 1, i64::MAX])
        .unwrap();
    let string: Vec<u8> = (0..random.usize(..3))
        .map(|_| random.choice([0, 1, 2, 0x7F, 0xFE, 0xFF]).unwrap())
        .collect();
    match ty {
        "bool" => random.bool().into(),
        "i32" => (edge.clamp(i32::MIN.into(), i32::MAX.into()) as i32).into(),
        "i64" => edge.into(),
        "u64" => (edge as u64).into(),
        "f64" => random
            .choice([
                f64::NEG_INFINITY,
                -1.5,
                -5e-324,
                -0.0,
                0.0,
                5e-324,
                2.0,
                f64::INFINITY,
                f64::NAN,
                -f64::NAN,
            ])
            .unwrap()
            .into(),
        "decimal(2)" => Decimal::new(edge, 2).into(),
        "date" => Date::new(edge.clamp(-9999, 9999) as i16, random.i8(1..=12), 28).unwrap().into(),
        "timestamp" => Timestamp::from_nanosecond(edge.into()).unwrap().into(),
        "text" => string.into_iter().map(char::from).collect::<String>().into(),
        _ => string.into(),
    }
}

/// The order of values, written without the encoding. NaN is above every number.
pub fn compare(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
        (Value::I32(a), Value::I32(b)) => a.cmp(b),
        (Value::I64(a), Value::I64(b)) => a.cmp(b),
        (Value::U64(a), Value::U64(b)) => a.cmp(b),
        (Value::F64(a), Value::F64(b)) => a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan())),
        (Value::Decimal(a), Value::Decimal(b)) => a.cmp(b),
        (Value::Date(a), Value::Date(b)) => a.cmp(b),
        (Value::Timestamp(a), Value::Timestamp(b)) => a.cmp(b),
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        (Value::Bytes(a), Value::Bytes(b)) => a.cmp(b),
        _ => a.is_null().cmp(&b.is_null()),
    }
}

fn is_within(value: &Value, range: &(Bound<Value>, Bound<Value>)) -> bool {
    let passes = |bound: Bound<&Value>, side: Ordering| match bound {
        Bound::Unbounded => true,
        Bound::Included(limit) | Bound::Excluded(limit) if value.is_null() || limit.is_null() => {
            false
        }
        Bound::Included(limit) => compare(value, limit) != side.reverse(),
        Bound::Excluded(limit) => compare(value, limit) == side,
    };
    passes(range.start_bound(), Ordering::Greater) && passes(range.end_bound(), Ordering::Less)
}

#[test]
fn scans_of_composite_keys_match_a_model() {
    for seed in seeds(150) {
        let mut random = Rng::with_seed(seed);
        let columns =
            [(); 3].map(|()| (random.choice(TYPES).unwrap(), random.bool(), random.bool()));
        let pick = |column: usize, random: &mut Rng| match columns[column] {
            (_, true, _) if random.u8(..8) == 0 => Value::Null,
            (ty, ..) => value(ty, random),
        };
        let mut rows: Vec<Record> = (0..900)
            .map(|id| {
                (0..3).map(|column| pick(column, &mut random)).chain([Value::I32(id)]).collect()
            })
            .collect();
        let schema = columns
            .iter()
            .zip(["a", "b", "c"])
            .map(|(&(ty, null, _), name)| format!("{name}:{ty}{},", if null { "?" } else { "" }));
        let db = database();
        let table = load(&db, "t", &format!("{}id:i32", schema.collect::<String>()), &rows);
        let key: Vec<IndexColumn> = columns
            .iter()
            .zip(["a", "b", "c"])
            .map(|(column, name)| if column.2 { desc(name) } else { asc(name) })
            .collect();
        let index = table.index("abc").on(key).create().unwrap();

        rows.sort_by(|a, b| {
            let by = |column: usize| match compare(&a[column], &b[column]) {
                order if columns[column].2 && !a[column].is_null() && !b[column].is_null() => {
                    order.reverse()
                }
                order => order,
            };
            by(0).then(by(1)).then(by(2))
        });
        for _ in 0..20 {
            let range_on = |column: usize, random: &mut Rng| {
                let mut bound = || {
                    [Bound::Included, Bound::Excluded, |_| Bound::Unbounded][random.usize(..3)](
                        pick(column, random),
                    )
                };
                (bound(), bound())
            };
            let (fixed, other) = (random.usize(..3), random.usize(..3));
            let prefixes: Vec<Record> = (0..random.usize(1..5))
                .map(|_| (0..fixed).map(|column| pick(column, &mut random)).collect())
                .collect();
            let ranges: Vec<_> =
                (0..random.usize(1..4)).map(|_| range_on(fixed, &mut random)).collect();
            let condition = if random.bool() {
                range_on(other, &mut random)
            } else {
                (Bound::Unbounded, Bound::Unbounded)
            };
            let mut expected = rows.clone();
            expected.retain(|row| {
                prefixes
                    .iter()
                    .any(|prefix| row[..fixed] == prefix[..] && !prefix.contains(&Value::Null))
                    && ranges.iter().any(|range| is_within(&row[fixed], range))
                    && is_within(&row[other], &condition)
            });
            let scan = || {
                db.snapshot()
                    .scan(&index)
                    .prefixes(&prefixes)
                    .ranges(ranges.clone())
                    .within(["a", "b", "c"][other], condition.clone())
            };
            let context =
                format!("seed {seed}: {columns:?} {prefixes:?} {ranges:?} {other} {condition:?}");
            assert!(scan().collect().unwrap() == expected, "{context}");
            // Backwards, and from the index alone.
            let shown: Vec<_> = (0..3).filter(|_| random.bool()).collect();
            let from_index = scan()
                .reverse()
                .select(shown.iter().map(|&column| ["a", "b", "c"][column]))
                .collect()
                .unwrap();
            let narrowed = expected
                .iter()
                .rev()
                .map(|row| shown.iter().map(|&column| row[column].clone()).collect::<Record>());
            assert!(narrowed.eq(from_index), "{context}");
        }
    }
}
