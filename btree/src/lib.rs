//! Internal to forescan: B-link tree indexes.
//!
//! The tree is a B+ tree: an ordered set of entries, all of them in its leaves. It is an
//! [`AccessMethod`], which hands a scan one leaf's matches at a time. A [`Leaf`] stores only the bytes
//! in which its entries differ.
//!
//! ```text
//!                 ┌──────── root ────────┐           page 1, never a leaf
//!            ┌─ inner ─┐   ◀──▶    ┌─ inner ─┐
//!          leaf ◀──▶ leaf  ◀──▶  leaf ◀──▶ leaf
//! ```
//!
//! It is Lehman and Yao's *B-link* variant. Every page links to its neighbours, and has a *high
//! key*, which is above all that it may hold. Keys only ever move right. So a reader latches one
//! page at a time, and need not hold the parent while it goes to the child. Say that it seeks 30,
//! and the leaf splits just before it gets there:
//!
//! ```text
//!  the parent said     │ 10 20 30 40   high key 50 │
//!  the reader finds    │ 10 20   high key 30 │ ──right──▶ │ 30 40   high key 50 │
//! ```
//!
//! Its key is not below the high key, so it knows that it came too late, and follows the right
//! link.
//!
//! Writers latch parents before children and left before right, so they cannot deadlock. They log a
//! split or a merge as one record, so no crash leaves half of one.
//!
//! Read `node` first, and then `search`, `scan`, `insert` and `split`.
//!
//! This crate knows nothing of rows, types or visibility.

#![forbid(unsafe_code)]

mod build;
mod check;
mod dead_leaves;
mod describe;
mod free_list;
mod insert;
mod leaf;
mod look_up;
mod merge;
mod node;
mod scan;
mod search;
mod split;
mod upcoming;
mod vacuum;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use dead_leaves::DeadLeaves;
use forescan_bufmgr::{Damage, Lsn, Page, PageNo, PagedFile, PinSet, Pool, Result, Tid};
use forescan_index::{AccessMethod, Batch, Capabilities, Load, MAX_KEY, Search, SortedEntries};
use forescan_index::{EachEntry, LeafSample, LookUp, NewEntry, Upcoming, WhileLatched};
pub use leaf::Leaf;
pub use node::Node;
use parking_lot::Mutex;

const META: PageNo = PageNo(0);
const ROOT: PageNo = PageNo(1);

/// An index's tree. Whoever uses it must hold a snapshot, which keeps deleted pages from reuse.
pub struct BTree {
    file: Arc<PagedFile>,
    /// Held by whoever merges pages, and by a check, during which no page may leave the tree.
    vacuuming: Mutex<()>,
    dead_leaves: Mutex<DeadLeaves>,
    /// Pages that are marked deleted, and are not on the free list yet.
    unlisted: Mutex<Vec<PageNo>>,
    /// The last leaf, if the latest single insert went there, and else 0. It is a hint, checked at each use.
    last_leaf: AtomicU32,
}

impl BTree {
    /// What every tree can do.
    pub const CAPABILITIES: Capabilities = Capabilities {
        is_ordered: true,
        scans_backward: true,
        returns_keys: true,
        longest_key: MAX_KEY,
    };

    /// The tree in a file, which is empty if the tree is still to be built.
    pub fn open(file: Arc<PagedFile>) -> Self {
        Self {
            file,
            vacuuming: Mutex::default(),
            dead_leaves: Mutex::default(),
            unlisted: Mutex::default(),
            last_leaf: AtomicU32::new(0),
        }
    }
}

impl AccessMethod for BTree {
    fn file(&self) -> &Arc<PagedFile> {
        &self.file
    }

    fn capabilities(&self) -> Capabilities {
        Self::CAPABILITIES
    }

    fn next_batch(
        &self,
        pins: &PinSet,
        search: &Search<'_>,
        batch: &mut Batch,
        while_latched: WhileLatched<'_>,
    ) -> Result<Load> {
        self.load(pins, search, batch, while_latched)
    }

    fn find_first(&self, pins: &PinSet, keys: &mut [LookUp<'_>]) -> Result<()> {
        self.descend_together(pins, keys)
    }

    fn upcoming_pages(
        &self,
        pins: &PinSet,
        search: &Search<'_>,
        each: &mut dyn FnMut(Upcoming<'_>),
    ) -> Result<()> {
        self.list_leaves(pins, search, each)
    }

    fn kill_items(&self, pins: &PinSet, batch: &Batch, dead: &mut [Tid]) {
        self.remove_dead(pins, batch, dead);
    }

    fn insert(
        &self,
        pins: &PinSet,
        entry: &[u8],
        prefix: usize,
        reusable_up_to: &dyn Fn() -> Lsn,
    ) -> Result<bool> {
        self.add(pins, entry, prefix, reusable_up_to)
    }

    fn insert_neighbours(&self, pins: &PinSet, entries: &[NewEntry<'_>]) -> Result<usize> {
        self.add_neighbours(pins, entries)
    }

    fn prepare_insert(&self, pins: &PinSet, entry: &[u8]) -> Result<Load> {
        self.try_reach_leaf(pins, entry)
    }

    fn bulk_delete(&self, pins: &PinSet, is_dead: &dyn Fn(Tid) -> bool) -> Result<()> {
        self.vacuum(pins, is_dead)
    }

    fn tidy(&self, pins: &PinSet) -> Result<()> {
        self.delete_postponed_leaves(pins)
    }

    fn build(&self, pool: &Pool, entries: &mut dyn SortedEntries) -> Result<()> {
        build::build(pool, self.file.clone(), entries)
    }

    fn check(&self, pins: &PinSet, each: EachEntry<'_>) -> Result<()> {
        self.check_pages(pins, each)
    }

    fn sample(&self, page: &Page) -> Result<Option<LeafSample>, Damage> {
        build::sample(page)
    }

    fn describe(
        &self,
        page: &Page,
        number: PageNo,
        values: &dyn Fn(&[u8]) -> String,
    ) -> Result<(String, Vec<String>), Damage> {
        describe::describe(page, number, values)
    }
}
