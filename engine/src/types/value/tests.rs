//! Tests of the text form of values, and of coercion.

use super::*;

fn reparsed(text: &str, ty: &str) -> String {
    Value::parse(text, ty.parse().unwrap())
        .map_or_else(|error| error.to_string(), |value| value.to_string())
}

fn coerced<'a>(value: impl Into<ValueRef<'a>>, to: Type) -> Option<ValueRef<'a>> {
    value.into().coerce(to).ok()
}

#[test]
fn text_is_read_into_its_canonical_form() {
    for (ty, text, canonical) in [
        ("bool", "true", "true"),
        ("i32", "+7", "7"),
        ("i64", "-9223372036854775808", "-9223372036854775808"),
        ("u64", "18446744073709551615", "18446744073709551615"),
        ("i64", "NULL", "NULL"),
        ("f64", "1", "1.0"),
        ("f64", "-0.0", "0.0"),
        ("f64", "1E300", "1e300"),
        ("f64", "5e-324", "5e-324"),
        ("f64", "-inf", "-inf"),
        ("f64", "nan", "NaN"),
        ("decimal(2)", "-.5", "-0.50"),
        ("decimal(2)", "-0", "0.00"),
        ("decimal(0)", "12.000000000000000000000000000000000000000000", "12"),
        ("date", "2024-02-29", "2024-02-29"),
        ("timestamp", "2024-01-31", "2024-01-31T00:00:00Z"),
        ("timestamp", "2024-01-31 08:30", "2024-01-31T08:30:00Z"),
        ("timestamp", "2024-01-31T08:30:00.000000001+01:00", "2024-01-31T07:30:00.000000001Z"),
        ("bytes", r"\x00Ff", r"\x00ff"),
        ("bytes", r"\x", r"\x"),
    ] {
        assert_eq!(reparsed(text, ty), canonical);
    }
    assert_eq!(Value::parse("NULL", Type::Text), Ok("NULL".into()));
}

#[test]
fn text_that_would_lose_something_is_refused() {
    for (ty, text, reason) in [
        ("i32", "2147483648", "out of range"),
        ("u64", "-1", "out of range"),
        ("i64", "1.5", "whole number"),
        ("f64", "1e999", "out of range"),
        ("f64", "1e-999", "out of range"),
        ("decimal(2)", "1.005", "decimal places"),
        ("decimal(28)", "8", "out of range"),
        ("decimal(2)", ".", "expected a number"),
        ("date", "2023-02-29", "day of the calendar"),
        ("date", "2024-01-31T08:30", "time of day"),
        ("timestamp", "2024-01-31T08:30[Asia/Tokyo]", "offset"),
        ("bytes", r"\x0", "hexadecimal"),
    ] {
        let message = reparsed(text, ty);
        assert!(
            message.contains(&format!("is not a valid {ty}")) && message.contains(reason),
            "{message}"
        );
    }
    assert!(reparsed(&"é".repeat(10_000), "i64").len() < 200);
}

#[test]
fn extremes_read_back() {
    let values: [(Value, Type); 7] = [
        (Date::MIN.into(), Type::Date),
        (Date::MAX.into(), Type::Date),
        (Timestamp::MIN.into(), Type::Timestamp),
        (Timestamp::MAX.into(), Type::Timestamp),
        (Decimal::MIN.into(), Type::Decimal(0)),
        (Decimal::new(1, 28).into(), Type::Decimal(28)),
        (f64::MAX.into(), Type::F64),
    ];
    for (value, ty) in values {
        assert_eq!(Value::parse(&value.to_string(), ty), Ok(value));
    }
}

#[test]
fn coercion_is_exact_or_refused() {
    assert_eq!(coerced(7, Type::U64), Some(ValueRef::U64(7)));
    assert_eq!(coerced(-1, Type::U64), None);
    assert_eq!(coerced(u64::MAX, Type::I64), None);
    assert_eq!(coerced(1i64 << 53, Type::F64), Some(ValueRef::F64(9007199254740992.0)));
    assert_eq!(coerced((1i64 << 53) + 1, Type::F64), None);
    assert_eq!(coerced(u64::MAX, Type::F64), None);
    assert_eq!(coerced(7, Type::Decimal(2)).unwrap().to_string(), "7.00");
    assert_eq!(coerced(Decimal::new(1500, 3), Type::Decimal(1)).unwrap().to_string(), "1.5");
    assert_eq!(coerced(Decimal::new(1501, 3), Type::Decimal(1)), None);
    assert_eq!(coerced(Decimal::MAX, Type::Decimal(28)), None);
    assert_eq!(coerced(1.0, Type::I64), None);
    assert_eq!(coerced("1", Type::I64), None);
    assert_eq!(coerced(None::<i32>, Type::Text), Some(ValueRef::Null));
}

#[test]
fn coercion_leaves_one_zero_and_one_nan() {
    let bits = |float: f64| match coerced(float, Type::F64) {
        Some(ValueRef::F64(float)) => float.to_bits(),
        other => panic!("{other:?}"),
    };
    assert_eq!(bits(-0.0), 0);
    assert_eq!(bits(f64::from_bits(u64::MAX)), 0x7ff8 << 48);
    assert_eq!(coerced(-Decimal::new(0, 1), Type::Decimal(1)).unwrap().to_string(), "0.0");
}
