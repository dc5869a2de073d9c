//! Internal to forescan: scans that prefetch.
//!
//! This crate ties an index to a heap.
//!
//! ```text
//! btree ──batch per leaf──▶ ring ──▶ scan position ──▶ copy visible rows ──▶ chunk ──▶ caller
//!   ▲                        │                                ▲
//!   │ next leaves,           ▼                                │ pages
//!   └── the scout     prefetch position ──page numbers──▶ read stream
//! ```
//!
//! A scan holds no latch between calls, and no pin either unless it is reading ahead.

#![forbid(unsafe_code)]

mod chunk;
mod fetch;
mod index_scan;
mod join;
mod key;
mod probe;
mod ranges;
mod reader;
mod scan;
mod table_scan;

pub use chunk::Row;
pub use index_scan::{IndexPlan, IndexScan};
pub use join::{Filter, Input, Join, JoinKind};
pub use key::{Condition, Encoded, Index, KeyCodec, KeyColumn};
pub use probe::{Located, probe, read_row};
pub use ranges::{Ranges, increment};
pub use reader::{Plan, ReadObserver, Reader, ScanStats};
pub use scan::Scan;
pub use table_scan::TableScan;
