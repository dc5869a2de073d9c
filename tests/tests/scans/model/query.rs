//! Random descriptions of which rows a scan wants, and what they mean for one row.

use std::cmp::Ordering;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use fastrand::Rng;
use forescan::{Decimal, Record, Scan, Value};

use super::Reader;
use super::world::{ID, NAMES, Values, World};
use crate::keys::compare;

/// With this many more sides to share `work_memory`, a bitmap of a few hundred rows is lossy.
const EMPTY_SIDES: usize = 200;

type Range = (Bound<Value>, Bound<Value>);

#[derive(Debug)]
pub struct Query {
    pub source: Source,
    conditions: Vec<(usize, Test)>,
}

#[derive(Debug)]
pub enum Source {
    Table,
    Index { number: usize, prefixes: Vec<Record>, ranges: Vec<Range> },
    And(Box<[Query; 2]>),
    Or(Box<[Query; 2]>),
    Lossy(Box<Query>),
}

#[derive(Debug)]
enum Test {
    Within(Range),
    NotEqual(Value),
    IsNull,
    IsNotNull,
}

impl Query {
    pub fn random(world: &World, random: &mut Rng) -> Self {
        match random.u8(..10) {
            0 => Self::of(Source::Table, &[], &world.values, random),
            1 | 2 => Self::combined(world, 2, random),
            3 | 4 => {
                let depth = random.usize(..3);
                let lossy = Source::Lossy(Box::new(Self::combined(world, depth, random)));
                Self::of(lossy, &[], &world.values, random)
            }
            _ => Self::of_index(world, random),
        }
    }

    fn combined(world: &World, depth: usize, random: &mut Rng) -> Self {
        if depth == 0 {
            return Self::of_index(world, random);
        }
        let sides =
            Box::new([(); 2].map(|()| Self::combined(world, random.usize(..depth), random)));
        let source = if random.bool() { Source::And(sides) } else { Source::Or(sides) };
        Self::of(source, &[], &world.values, random)
    }

    fn of_index(world: &World, random: &mut Rng) -> Self {
        let number = random.usize(..7).div_ceil(2);
        let (index, values) = (&world.indexes[number], &world.values);
        let columns = Vec::from_iter(index.columns.iter().map(|&(column, _)| column));
        let fixed = if random.bool() { 0 } else { random.usize(..=index.key_len) };
        let prefixes = (0..random.usize(1..12))
            .map(|_| columns[..fixed].iter().map(|&column| values.pick(column, random)).collect())
            .collect();
        let ranges = if fixed < index.key_len { random.choice([0, 0, 1, 3]).unwrap() } else { 0 };
        let ranges = (0..ranges).map(|_| range(columns[fixed], values, random)).collect();
        Self::of(Source::Index { number, prefixes, ranges }, &columns, values, random)
    }

    /// Adds conditions, most of them on the `favoured` columns.
    fn of(source: Source, favoured: &[usize], values: &Values, random: &mut Rng) -> Self {
        let most = if matches!(source, Source::Table | Source::Index { .. }) { 3 } else { 1 };
        let count = random.usize(..=most).min(random.usize(..=most + 1));
        let condition = |_| {
            let column = random.choice(favoured).copied().filter(|_| random.u8(..4) > 0);
            let column = column.unwrap_or_else(|| random.usize(..=ID));
            let test = match random.u8(..10) {
                0 => Test::IsNull,
                1 => Test::IsNotNull,
                2 | 3 => Test::NotEqual(operand(column, values, random)),
                4 | 5 => {
                    let value = operand(column, values, random);
                    Test::Within((Included(value.clone()), Included(value)))
                }
                _ => Test::Within(range(column, values, random)),
            };
            (column, test)
        };
        Self { source, conditions: (0..count).map(condition).collect() }
    }

    pub fn scan(&self, world: &World, reader: &Reader<'_>) -> Scan {
        let mut scan = match &self.source {
            Source::Table => reader.scan(&world.table),
            Source::Index { number, prefixes, ranges } => {
                let scan = reader.scan(&world.indexes[*number].index).prefixes(prefixes);
                if ranges.is_empty() { scan } else { scan.ranges::<Value>(ranges.clone()) }
            }
            Source::And(sides) => sides[0].scan(world, reader).and(sides[1].scan(world, reader)),
            Source::Or(sides) => sides[0].scan(world, reader).or(sides[1].scan(world, reader)),
            Source::Lossy(query) => (0..EMPTY_SIDES).fold(query.scan(world, reader), |scan, _| {
                scan.or(reader.scan(&world.indexes[0].index).prefixes([0; 0]))
            }),
        };
        for (column, test) in &self.conditions {
            scan = match test {
                Test::Within(range) => scan.within::<Value>(NAMES[*column], range.clone()),
                Test::NotEqual(value) => scan.not_equal(NAMES[*column], value),
                Test::IsNull => scan.is_null(NAMES[*column]),
                Test::IsNotNull => scan.is_not_null(NAMES[*column]),
            };
        }
        scan
    }

    pub fn holds(&self, world: &World, row: &Record) -> bool {
        let is_in_source = match &self.source {
            Source::Table => true,
            Source::Index { number, prefixes, ranges } => {
                let value = |place: usize| &row[world.indexes[*number].columns[place].0];
                let matches = |prefix: &Record| {
                    (0..prefix.len())
                        .all(|at| order(value(at), &prefix[at]) == Some(Ordering::Equal))
                };
                let is_in = |range| is_within(value(prefixes[0].len()), range);
                prefixes.iter().any(matches) && (ranges.is_empty() || ranges.iter().any(is_in))
            }
            Source::And(sides) => sides.iter().all(|side| side.holds(world, row)),
            Source::Or(sides) => sides.iter().any(|side| side.holds(world, row)),
            Source::Lossy(query) => query.holds(world, row),
        };
        let passes = |(column, test): &(usize, Test)| match test {
            Test::Within(range) => is_within(&row[*column], range),
            Test::NotEqual(value) => order(&row[*column], value).is_some_and(Ordering::is_ne),
            Test::IsNull => row[*column].is_null(),
            Test::IsNotNull => !row[*column].is_null(),
        };
        is_in_source && self.conditions.iter().all(passes)
    }
}

fn range(column: usize, values: &Values, random: &mut Rng) -> Range {
    let mut ends = [(); 2].map(|()| operand(column, values, random));
    if random.u8(..8) > 0 {
        ends.sort_by(|a, b| order(a, b).unwrap_or(Ordering::Equal));
    }
    ends.map(|end| [Included, Excluded, |_| Unbounded][random.usize(..3)](end)).into()
}

/// A value of the column, or a number of any type at or near one.
fn operand(column: usize, values: &Values, random: &mut Rng) -> Value {
    let value = values.pick(column, random);
    if !values.is_numeric(column) || value.is_null() || random.bool() {
        return value;
    }
    let near = thousandths(&value).clamp(-(1 << 80), 1 << 80);
    let near = near + random.choice([0, 0, -1, 1, -500, 500, -1000, 1000]).unwrap();
    let (whole, is_small) = (near / 1000, near.abs() < 1 << 40);
    match random.u8(..8) {
        0 => random.choice([f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e300]).unwrap().into(),
        1 | 2 if is_small => (near as f64 / 1000.0).into(),
        1 | 2 => (whole as f64).into(),
        3 => (whole as i64).into(),
        4 => (whole as u64).into(),
        _ => Decimal::from_i128_with_scale(near, 3).into(),
    }
}

/// A number in thousandths. No fraction here has more places, apart from the tiniest floats.
fn thousandths(number: &Value) -> i128 {
    match *number {
        Value::I32(number) => 1000 * i128::from(number),
        Value::I64(number) => 1000 * i128::from(number),
        Value::U64(number) => 1000 * i128::from(number),
        Value::Decimal(number) => number.mantissa() * 10i128.pow(3 - number.scale()),
        Value::F64(number) if number.is_nan() => i128::MAX,
        Value::F64(number) if number.fract() == 0.0 => (number as i128).saturating_mul(1000),
        Value::F64(number) => (number * 1000.0).round() as i128,
        _ => unreachable!("{number:?} is no number"),
    }
}

/// How a column's value compares with an operand, by arithmetic rather than by rounding a bound.
fn order(value: &Value, operand: &Value) -> Option<Ordering> {
    Some(match (value, operand) {
        (Value::Null, _) | (_, Value::Null) => return None,
        _ if std::mem::discriminant(value) == std::mem::discriminant(operand) => {
            compare(value, operand)
        }
        // A decimal fraction stands for the float that is nearest to it.
        (Value::F64(_), Value::Decimal(fraction)) if !fraction.fract().is_zero() => {
            compare(value, &Value::F64(fraction.to_string().parse().unwrap()))
        }
        (&Value::F64(tiny), _) if tiny.is_subnormal() && thousandths(operand) == 0 => {
            tiny.total_cmp(&0.0)
        }
        _ => thousandths(value).cmp(&thousandths(operand)),
    })
}

fn is_within(value: &Value, (low, high): &Range) -> bool {
    let passes = |bound: &Bound<Value>, inside: Ordering| match bound {
        Unbounded => true,
        Included(end) => order(value, end).is_some_and(|order| order != inside.reverse()),
        Excluded(end) => order(value, end) == Some(inside),
    };
    passes(low, Ordering::Greater) && passes(high, Ordering::Less)
}
