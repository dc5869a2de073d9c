//! An embedded relational storage engine whose index scans prefetch.
//!
#![doc = include_str!("guide.md")]
#![forbid(unsafe_code)]

#[macro_use]
mod shop;

mod builder;
mod database;
mod error;
mod field;
mod index;
mod info;
mod inspect;
#[cfg(feature = "internals")]
#[doc(hidden)]
mod internals;
mod loader;
mod look_up;
mod pages;
mod row;
mod scan;
mod schema;
mod snapshot;
mod storage;
mod table;
mod transaction;
mod value;

pub use builder::{Builder, IoMethod, Progress};
pub use database::Database;
pub use error::{Error, Result};
pub use field::Field;
#[doc(hidden)]
pub use field::derived as __derived;
pub use forescan_derive::{Field, Row};
pub use index::{Index, IndexBuilder};
pub use info::{IndexInfo, Info, TableInfo};
pub use inspect::PageReport;
pub use jiff::Timestamp;
pub use jiff::civil::Date;
pub use loader::Loader;
pub use pages::Pages;
pub use row::{ColumnRef, Record, Row, RowRef, TypedRow};
pub use rust_decimal::Decimal;
#[cfg(feature = "stream")]
pub use scan::RowStream;
pub use scan::{ColumnBatch, ColumnBatches, ColumnData, ColumnValues};
pub use scan::{Cursor, Event, Join, JoinKind, Replay, Rows, Scan, Scannable, Stats, Token};
pub use schema::{Column, IndexColumn, InvalidSchema, Schema, Type};
pub use snapshot::Snapshot;
pub use storage::check::CheckReport;
pub use table::Table;
pub use transaction::{ConflictReport, Durability, Isolation, Transaction};
pub use value::{AsValue, FromValue, InvalidValue, Key, Value, ValueRef};

/// The version of the file format that this forescan writes.
pub const FORMAT_VERSION: u32 = 1;

/// The most bytes of text and byte strings in one row.
const MAX_ROW_BYTES: usize = 64 << 20;

/// An index column in ascending order.
pub fn asc(column: impl Into<String>) -> IndexColumn {
    IndexColumn::asc(column)
}

/// An index column in descending order. NULL still comes last.
pub fn desc(column: impl Into<String>) -> IndexColumn {
    IndexColumn::desc(column)
}
