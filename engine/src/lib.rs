//! An embedded relational storage engine whose index scans prefetch.

#![forbid(unsafe_code)]

mod schema;
mod value;

pub use jiff::Timestamp;
pub use jiff::civil::Date;
pub use rust_decimal::Decimal;
pub use schema::{Column, IndexColumn, InvalidSchema, Schema, Type};
pub use value::{InvalidValue, Value, ValueRef};
