//! Internal to forescan: the buffer pool and the read stream.
//!
//! ```text
//!  PinSet ──pin──▶ Pin ──latch──▶ ReadLatch / WriteLatch ──log──▶ wal
//!                                      │
//!  ReadStream ──reads ahead──▶ Pool: frames, page table, clock ◀──▶ aio
//! ```
//!
//! The pool is a fixed array of *frames*, each of which caches one page of some file. A *pin* keeps
//! a page in its frame, and may be held for long. A *latch* keeps its bytes still, and is held
//! briefly. An [`OptimisticRead`] does both, more cheaply, for pages that rarely change. A change
//! goes like this:
//!
//! ```text
//! let pin = pins.pin(&file, page)?;    finds the page's frame, or reads the page into one
//! let mut latch = pin.write();         waits for the page's readers
//! latch.put(offset, bytes);            edits the page, and remembers the edit
//! latch.log();                         appends the edits to the log, and marks the page dirty
//! ```
//!
//! Guards are the only way to a page's bytes, and a latch borrows its pin, so using a page after
//! letting go of it does not compile. A dirty page is written later, and never before its log
//! record is durable.
//!
//! A [`ReadStream`] is told which pages a scan will need, and has them in the pool by then.
//!
//! Read `pins` and `latch` first, then `frames` for eviction, and then `stream`. This crate knows
//! nothing of rows or keys.

mod bulk;
mod cleaner;
mod error;
mod file;
mod finder;
mod follow;
mod frame;
mod frames;
mod hazard;
mod ids;
mod latch;
mod load;
mod optimistic;
mod overlay;
pub mod page;
pub mod pause;
mod pins;
mod pool;
pub mod redo;
mod refcounts;
mod scan_io;
pub mod slotted;
mod stamp;
mod stats;
mod stream;
mod sync;
mod trace;
mod write_back;

pub use bulk::BulkWriter;
pub use error::{At, Damage, Error, Result};
pub use file::{PagedFile, Role};
pub use finder::PageFinder;
pub use follow::Pause;
pub use forescan_aio::cpu_prefetch;
pub use forescan_wal::Lsn;
pub use hazard::MOST_OPTIMISTIC_PAGES;
pub use ids::{FileId, PageId, PageNo, SlotNo, Tid};
pub use latch::{ReadLatch, WriteLatch};
pub use optimistic::{OpenPage, OptimisticRead};
pub use page::{PAGE_SIZE, Page, PageKind, PageMut};
pub use pins::{Pin, PinSet};
pub use pool::{Pool, Settings};
pub use scan_io::ScanIo;
pub use stamp::{MARK_RECORD, Mark, Stamp};
pub use stats::IoStats;
pub use stream::{Demand, Intake, PageSequence, Policy, ReadStream, Stop};
pub use trace::{Event, Listener};
