//! Reads the value that a column is compared with. Unlike a stored value, it may be one that the
//! column cannot hold: 3.333 for a `decimal(2)`, or a time after the last.

use std::cmp::Ordering;
use std::ops::Bound;

use anyhow::Result;
use forescan::{Column, Decimal, Timestamp, Type, Value};
use jiff::fmt::temporal::Pieces;

/// A point among a column's values.
pub struct Operand {
    /// The column has no value between this and the point.
    nearest: Value,
    /// Which side of that the point is on.
    side: Ordering,
}

impl Operand {
    pub fn parse(text: &str, column: &Column) -> Result<Self> {
        let refusal = match super::parse(text, column) {
            Ok(nearest) => return Ok(Self { nearest, side: Ordering::Equal }),
            Err(refusal) => refusal,
        };
        let rounded = match column.ty() {
            Type::I32 | Type::I64 | Type::U64 => round_number(text.trim(), 0),
            Type::Decimal(scale) => round_number(text.trim(), scale),
            Type::F64 => round_float(text.trim()),
            Type::Timestamp => round_time(text.trim()),
            _ => None,
        };
        rounded.ok_or(refusal)
    }

    /// The point itself, if it is a value.
    pub fn exact(&self) -> Option<&Value> {
        self.side.is_eq().then_some(&self.nearest)
    }

    /// The lower bound of the values above the point, or also at it.
    pub fn lower_bound(&self, is_included: bool) -> Bound<Value> {
        self.bound(self.side.is_lt() || (self.side.is_eq() && is_included))
    }

    /// The upper bound of the values below the point, or also at it.
    pub fn upper_bound(&self, is_included: bool) -> Bound<Value> {
        self.bound(self.side.is_gt() || (self.side.is_eq() && is_included))
    }

    fn bound(&self, includes_nearest: bool) -> Bound<Value> {
        let nearest = self.nearest.clone();
        if includes_nearest { Bound::Included(nearest) } else { Bound::Excluded(nearest) }
    }
}

/// Cuts a number such as `-3.333` or `1e30` off after `scale` decimal places. This works on its
/// digits, since a float or a `Decimal` would round a long number before we could.
fn round_number(text: &str, scale: u8) -> Option<Operand> {
    let (sign, unsigned) = match text.strip_prefix('-') {
        Some(unsigned) => (-1, unsigned),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    let (number, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = format!("{whole}{fraction}");
    if digits.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let places = whole.len() as i64 + i64::from(exponent.parse::<i16>().ok()?) + i64::from(scale);
    let places = places.max(0) as usize;
    let (kept, lost) = digits.split_at(places.min(digits.len()));
    let mantissa = format!("0{kept}{}", "0".repeat(places - kept.len())).parse::<i128>().ok();
    let nearest = mantissa
        .and_then(|mantissa| Decimal::try_from_i128_with_scale(sign * mantissa, scale.into()).ok());
    // The engine fits a bound that is out of range to its column.
    let nearest = nearest.map_or(Value::F64(sign as f64 * f64::INFINITY), Value::from);
    let is_cut = lost.bytes().any(|digit| digit != b'0');
    Some(Operand { nearest, side: if is_cut { sign.cmp(&0) } else { Ordering::Equal } })
}

/// For a number that is too large or too small to be a float.
fn round_float(text: &str) -> Option<Operand> {
    let float: f64 = text.parse().ok()?;
    let side = if float.is_sign_negative() { Ordering::Less } else { Ordering::Greater };
    Some(Operand { nearest: float.clamp(f64::MIN, f64::MAX).into(), side })
}

/// For a time before the first timestamp, or after the last.
fn round_time(text: &str) -> Option<Operand> {
    let pieces = Pieces::parse(text).ok().filter(|it| it.time_zone_annotation().is_none())?;
    match pieces.date().year() {
        9999 => Some(Operand { nearest: Timestamp::MAX.into(), side: Ordering::Greater }),
        -9999 => Some(Operand { nearest: Timestamp::MIN.into(), side: Ordering::Less }),
        _ => None,
    }
}
