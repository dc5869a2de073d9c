//! Rows and their values, which are made and copied without allocating.

use std::{fmt, ops::Deref};

/// The type of a column. No column holds NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A 32-bit integer.
    I32,
    /// A 64-bit integer.
    I64,
    /// A 64-bit float. The workloads store only whole numbers in one, so that sums are exact.
    F64,
    /// Text, which the workloads use as padding.
    Text,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::F64 => "f64",
            Self::Text => "text",
        })
    }
}

/// One field of a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// Of [`Kind::I32`].
    I32(i32),
    /// Of [`Kind::I64`].
    I64(i64),
    /// Of [`Kind::F64`].
    F64(f64),
    /// Of [`Kind::Text`].
    Text(&'static str),
}

impl Value {
    /// The value as a key or as a term of a sum.
    ///
    /// # Panics
    ///
    /// On text, which no workload indexes or adds up.
    pub fn number(self) -> i64 {
        match self {
            Self::I32(value) => value.into(),
            Self::I64(value) => value,
            Self::F64(value) => value as i64,
            Self::Text(_) => panic!("text is not a number"),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::I32(value) => value.fmt(f),
            Self::I64(value) => value.fmt(f),
            Self::F64(value) => value.fmt(f),
            Self::Text(value) => value.fmt(f),
        }
    }
}

/// The widest table's width.
const MAX_COLUMNS: usize = 5;

/// A row, which dereferences to its values in column order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    values: [Value; MAX_COLUMNS],
    len: usize,
}

impl Row {
    pub(super) fn new<const N: usize>(given: [Value; N]) -> Self {
        let mut values = [Value::I32(0); MAX_COLUMNS];
        values[..N].copy_from_slice(&given);
        Self { values, len: N }
    }
}

impl Deref for Row {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.values[..self.len]
    }
}
