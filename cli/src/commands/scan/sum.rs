//! Adds up a scan's one column, skipping NULLs. Integers and decimals are summed exactly.
//!
//! Benchmarks time this loop, so the column's type is looked at once and not for each row.

use anyhow::{Context, Result, bail};
use forescan::{Decimal, FromValue, Scan, Stats, Type, ValueRef};

/// The sum, which is zero if there are no values.
pub fn of(scan: Scan) -> Result<(ValueRef<'static>, Stats)> {
    let [column] = scan.columns() else {
        // The column is unknown, as opening the scan will say.
        scan.limit(0).count()?;
        bail!("--sum takes one column");
    };
    let column = column.clone();
    let exact = |sum, scale| Decimal::try_from_i128_with_scale(sum, scale).ok().map(ValueRef::from);
    let (sum, stats) = match column.ty() {
        // Fewer than 2^63 integers of 64 bits cannot overflow 128.
        Type::I32 | Type::I64 => {
            let (sum, stats) = fold(scan, 0, |sum, value: i64| sum + i128::from(value))?;
            (exact(sum, 0), stats)
        }
        Type::U64 => {
            let (sum, stats) = fold(scan, 0, |sum, value: u64| sum + i128::from(value))?;
            (exact(sum, 0), stats)
        }
        // Every value has its column's scale. `Decimal`'s own addition would round a large sum.
        Type::Decimal(scale) => {
            let add = |sum: Option<i128>, value: Decimal| sum?.checked_add(value.mantissa());
            let (sum, stats) = fold(scan, Some(0), add)?;
            (sum.and_then(|sum| exact(sum, scale.into())), stats)
        }
        Type::F64 => {
            let (sum, stats) = fold(scan, FloatSum::default(), FloatSum::add)?;
            (sum.total().map(ValueRef::from), stats)
        }
        other => bail!("--sum needs numbers, and the column {:?} is {other}", column.name()),
    };
    Ok((sum.with_context(|| format!("the sum of {:?} overflows", column.name()))?, stats))
}

#[inline]
fn fold<T: for<'a> FromValue<'a>, S: Copy>(
    scan: Scan,
    mut sum: S,
    add: impl Fn(S, T) -> S,
) -> forescan::Result<(S, Stats)> {
    let stats = scan.for_each(|row| {
        if let Some(value) = row.get::<Option<T>>(0)? {
            sum = add(sum, value);
        }
        Ok(())
    })?;
    Ok((sum, stats))
}

/// Neumaier's summation, which keeps what each addition rounds away.
#[derive(Clone, Copy, Default)]
struct FloatSum {
    sum: f64,
    lost: f64,
    /// The sum of the infinities and NaNs, kept apart so that an overflow can be told from them.
    not_finite: f64,
}

impl FloatSum {
    fn add(self, value: f64) -> Self {
        if !value.is_finite() {
            return Self { not_finite: self.not_finite + value, ..self };
        }
        let sum = self.sum + value;
        let (large, small) =
            if self.sum.abs() >= value.abs() { (self.sum, value) } else { (value, self.sum) };
        Self { sum, lost: self.lost + ((large - sum) + small), ..self }
    }

    fn total(self) -> Option<f64> {
        if !self.not_finite.is_finite() {
            return Some(self.not_finite);
        }
        Some(self.sum + self.lost).filter(|total| total.is_finite())
    }
}
