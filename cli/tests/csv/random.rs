//! Seeded values, tables and mutations that lean towards the awkward.

use std::time::{Duration, Instant};

use fastrand::Rng;
use forescan::{Column, Date, Decimal, Schema, Timestamp, Type, Value};

pub const TYPES: [Type; 11] = {
    use Type::*;
    [Bool, I32, I64, U64, F64, Decimal(0), Decimal(28), Date, Timestamp, Text, Bytes]
};

const PIECES: &str = "~ ~\t~\n~\r~\r\n~\"~\"\"~,~;~|~\u{feff}~\u{a0}~é~漢~a~A~NA~NULL~Total~sep=~1~0~-~+~.~e9~1.50~1,234~000~\
    99999999999999999999~true~NaN~2024-01-31~01/02/2024~Jan~T08:30~Z~\\x~ff~=~?~:~(~%~−~ desc";

/// Runs `case` on `quick` seeds, or on as many as fit in `FORESCAN_FUZZ_SECONDS`.
pub fn for_seeds(quick: u64, mut case: impl FnMut(&mut Rng)) {
    let seconds =
        std::env::var("FORESCAN_FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let deadline = Instant::now() + Duration::from_secs(seconds);
    for seed in (0..).take_while(|&seed| seed < quick || Instant::now() < deadline) {
        let run = std::panic::AssertUnwindSafe(|| case(&mut Rng::with_seed(seed)));
        assert!(std::panic::catch_unwind(run).is_ok(), "seed {seed}");
    }
}

fn piece(rng: &mut Rng) -> &'static str {
    rng.choice(PIECES.split('~').collect::<Vec<_>>()).unwrap()
}

pub fn text(rng: &mut Rng) -> String {
    (0..rng.usize(1..=3)).map(|_| piece(rng)).collect()
}

pub fn value(rng: &mut Rng, ty: Type) -> Value {
    let shift = rng.u32(..64);
    match ty {
        Type::Bool => rng.bool().into(),
        Type::I32 => (rng.i32(..) >> (shift / 2)).into(),
        Type::I64 => (rng.i64(..) >> shift).into(),
        Type::U64 => (rng.u64(..) >> shift).into(),
        Type::F64 if rng.bool() => f64::from_bits(rng.u64(..)).into(),
        Type::F64 => rng.choice([1.234, 1.0, 0.0, -12.5, f64::NAN, f64::NEG_INFINITY]).into(),
        Type::Decimal(scale) => {
            Decimal::from_i128_with_scale(rng.i128(..) >> (33 + shift), scale.into()).into()
        }
        Type::Date => {
            Date::new(rng.i16(-9999..=9999), rng.i8(1..=12), rng.i8(1..=28)).unwrap().into()
        }
        Type::Timestamp => {
            let second = rng.i64(Timestamp::MIN.as_second()..Timestamp::MAX.as_second());
            Timestamp::new(second, rng.i32(0..1_000_000_000) >> (shift / 2)).unwrap().into()
        }
        Type::Bytes => (0..rng.usize(..4)).map(|_| rng.u8(..)).collect::<Vec<_>>().into(),
        _ => text(rng).into(),
    }
}

/// A schema in which every column allows NULL, and some rows of it.
pub fn table(rng: &mut Rng) -> (Schema, Vec<Vec<Value>>) {
    let schema = loop {
        let columns = (0..rng.usize(1..=4)).map(|_| {
            let ty = if rng.bool() { Type::Text } else { rng.choice(TYPES).unwrap() };
            Column::new(text(rng), ty).nullable()
        });
        if let Ok(schema) = Schema::new(columns) {
            break schema;
        }
    };
    let rows = (0..rng.usize(..6)).map(|_| {
        let cell =
            |column: &Column| if rng.u8(..4) == 0 { Value::Null } else { value(rng, column.ty()) };
        schema.columns().iter().map(cell).collect()
    });
    let rows = rows.collect();
    (schema, rows)
}

pub fn mutate(rng: &mut Rng, text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..rng.usize(1..=4) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..4));
        let replacement = match rng.u8(..16) {
            0 => vec![rng.u8(..)],
            1..4 => Vec::new(),
            4..6 => bytes[rng.usize(..=start)..end].to_vec(),
            _ => piece(rng).into(),
        };
        bytes.splice(start..end, replacement);
    }
    bytes
}
