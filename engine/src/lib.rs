//! An embedded relational storage engine whose index scans prefetch.
//!
//! An index knows every page that a scan is going to need, so forescan asks the disk for them
//! early. A cold scan then runs at the speed of the disk, and a cached or short one pays nothing.
//!
//! ```
//! use forescan::{Database, Value};
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("shop");
//!
//! let db = Database::create(path)?;
//! let orders = db.create_table("orders", "id:u64,customer:text,total:f64".parse()?)?;
//! let by_customer = orders.index("by_customer").on(["customer"]).create()?;
//!
//! db.write(|tx| {
//!     tx.insert(&orders, &vec![1.into(), "ann".into(), 9.5.into()])?;
//!     tx.insert(&orders, &vec![2.into(), "bob".into(), 20.0.into()])
//! })?;
//!
//! let rows = db.snapshot().scan(&by_customer).prefix("ann").select(["total"]).collect()?;
//! assert_eq!(rows, [[Value::F64(9.5)]]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod builder;
mod database;
mod error;
mod field;
mod index;
mod info;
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
pub use jiff::Timestamp;
pub use jiff::civil::Date;
pub use loader::Loader;
pub use pages::Pages;
pub use row::{ColumnRef, Record, Row, RowRef, TypedRow};
pub use rust_decimal::Decimal;
#[cfg(feature = "stream")]
pub use scan::RowStream;
pub use scan::{Cursor, Join, JoinKind, Rows, Scan, Scannable, Stats, Token};
pub use schema::{Column, IndexColumn, InvalidSchema, Schema, Type};
pub use snapshot::Snapshot;
pub use storage::check::CheckReport;
pub use table::Table;
pub use transaction::{Durability, Isolation, Transaction};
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
