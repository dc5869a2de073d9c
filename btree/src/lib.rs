//! Internal to forescan: B-link tree indexes.
//!
//! The tree is an ordered set of *entries*: byte strings whose last six bytes are a TID. A scan
//! gets one leaf's matches at a time, as a [`Batch`], and holds nothing between batches.
//!
//! ```text
//!                 ┌──────── root ────────┐           page 1, never a leaf
//!            ┌─ inner ─┐   ◀──▶    ┌─ inner ─┐
//!          leaf ◀──▶ leaf  ◀──▶  leaf ◀──▶ leaf
//! ```
//!
//! Every page has a *high key*, above all that it may hold. Keys only ever move right, so a reader
//! latches one page at a time, and follows the right link if it finds that it came too late. Writers
//! latch parents before children and left before right, and log a split or a deletion as one record.
//!
//! This crate knows nothing of rows, types or visibility.

#![forbid(unsafe_code)]

mod batch;
mod build;
mod check;
mod dead_leaves;
mod delete;
mod describe;
mod free_list;
mod insert;
mod node;
mod search;
mod sort;
mod tape;
mod vacuum;

use std::sync::Arc;

pub use batch::{Batch, Item};
pub use build::Builder;
use dead_leaves::DeadLeaves;
pub use describe::describe;
use forescan_bufmgr::{PageNo, PagedFile, Tid};
pub use node::Node;
use parking_lot::Mutex;
pub use search::{Direction, KeyRange, Step};
pub use sort::{Sorted, Sorter};

/// The longest key. A page holds three entries of this size, and a high key.
pub const MAX_KEY: usize = 2000;

/// A key above every entry.
pub const ABOVE_ALL: &[u8] = &[0xFF; MAX_KEY + Tid::SIZE + 1];

const META: PageNo = PageNo(0);
const ROOT: PageNo = PageNo(1);

/// An index's tree. Whoever uses it must hold a snapshot, which keeps deleted pages from reuse.
pub struct BTree {
    file: Arc<PagedFile>,
    /// Held by whoever deletes leaves, and by a check, which needs them to stay.
    vacuuming: Mutex<()>,
    dead_leaves: Mutex<DeadLeaves>,
    /// Pages that are marked deleted, and are not on the free list yet.
    unlisted: Mutex<Vec<PageNo>>,
}

impl BTree {
    /// The tree in a file that a [`Builder`] wrote.
    pub fn open(file: Arc<PagedFile>) -> Self {
        Self {
            file,
            vacuuming: Mutex::default(),
            dead_leaves: Mutex::default(),
            unlisted: Mutex::default(),
        }
    }

    /// The tree's file.
    #[inline]
    pub fn file(&self) -> &Arc<PagedFile> {
        &self.file
    }
}

/// An entry's key and TID.
#[inline]
pub fn split_entry(entry: &[u8]) -> Option<(&[u8], Tid)> {
    entry.split_last_chunk().map(|(key, tid)| (key, Tid::from_bytes(tid)))
}
