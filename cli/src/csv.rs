//! Reads CSV files as people really save them.
//!
//! A file gives the same rows as its clean twin, or an error that names the line and the option
//! that settles it. A silent misread is the worst outcome, so whatever has two readings is refused.
//!
//! ```text
//! source ──▶ lines ──▶ record ──▶ rows ──▶ cell ──▶ convert ──▶ reader     values
//!  bytes     text      fields      ▲        ▲ └───▶ infer                  types
//!                          layout, header   number, moment
//! ```
//!
//! Every stage streams, so memory is bounded by the longest row.
//!
//! ```
//! use forescan_cli::csv::{Options, Reader, Source};
//!
//! let source = Source::stream("id;price\r\n1;12,5\r\n".as_bytes());
//! let mut reader = Reader::infer(source, &Options::default(), |_bytes_read| {})?;
//! assert_eq!(reader.schema().to_string(), "id:i64,price:f64");
//! while let Some(row) = reader.next_row()? {
//!     assert_eq!((row.line(), row[1]), (2, 12.5.into()));
//! }
//! # Ok::<(), forescan_cli::csv::Error>(())
//! ```

mod cell;
mod convert;
mod error;
mod header;
mod infer;
mod layout;
mod lines;
mod moment;
mod number;
mod options;
mod reader;
mod record;
mod rows;
mod source;

pub(crate) use cell::{is_totals_label, needs_quotes};
pub use error::Error;
pub(crate) use header::signature;
pub use options::{Options, Quote};
pub use reader::{Reader, Row};
pub use source::Source;
