//! Writes many rows, and reads the pages that they need ahead of them.
//!
//! An insert into a cold index waits for its leaf, so inserts of random keys wait once each. But the
//! keys of the coming rows say which leaves are next. So once a row has had to wait, the rows after it
//! are queued. Each index is asked which pages they lack, the read stream fetches those together, and
//! then the rows are written in order.
//!
//! ```text
//! row 1          written at once       it waits 2 ms for a leaf
//! rows 2–1001    queued                two inner pages are read together, and then 900 leaves
//!                written               no wait
//! ```
//!
//! Waiting earns the queue its length. While all pages are in the pool, nothing is looked for, updates
//! are written at once, and inserts are held back only to fill an operation.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use forescan_bufmgr::{PageNo, PageSequence, PagedFile, PinSet};
use forescan_heap::CommandId;
use forescan_index::Load;

use super::changes::{Changes, Target};
use super::operation::MOST_INSERTS;
use super::{Old, TransactionState};
use crate::kernel::catalog::TableState;
use crate::types::value::made_row;
use crate::{Result, Row, ValueRef};

/// Each such time spent waiting for pages lets one more row be queued. It is several times what it
/// costs to look for a row's pages, so looking ahead in vain loses little.
const WAIT_PER_ROW: Duration = Duration::from_micros(2);
/// Fewer reads than this gain too little from being issued together.
const FEWEST_ROWS: usize = 8;
/// The queue is written out once it takes this much memory.
const MOST_BYTES: usize = 4 << 20;
/// A round of reads goes down one level. An index with more cold levels has the rest read on demand.
const MOST_ROUNDS: usize = 8;

/// Either inserts or updates for one table. After an error it is empty.
pub(crate) struct WriteQueue {
    target: Target,
    changes: Changes,
    /// How many rows to write next, and whether to read their pages first.
    length: usize,
    reads_ahead: bool,
    /// How long the transaction had waited for pages when that was chosen.
    waited: Duration,
    /// The first command of the rows that were written last.
    last_began: CommandId,
    /// How many rows have been written. They are the first that were pushed.
    pub(crate) written: u64,
}

impl WriteQueue {
    pub(crate) fn new(tx: &mut TransactionState, table: &Arc<TableState>) -> Result<Self> {
        Ok(Self {
            target: tx.target(table)?,
            changes: Changes::default(),
            length: 1,
            reads_ahead: false,
            waited: tx.pins.time_waited(),
            last_began: tx.command_id(),
            written: 0,
        })
    }

    /// Writes a row, now or later. It has values for the columns at `positions`. An error may be that of
    /// an earlier row.
    #[inline]
    pub(crate) fn push<'v, I: Iterator<Item = ValueRef<'v>>>(
        &mut self,
        tx: &mut TransactionState,
        old: Option<Old<'_>>,
        positions: &[usize],
        values: impl Fn() -> I,
    ) -> Result<()> {
        let held = self.hold(tx, old, positions, values);
        if held.is_err()
            || self.changes.rows.len() >= self.length
            || self.changes.size() >= MOST_BYTES
        {
            self.flush(tx)?;
        }
        held
    }

    /// Like [`push`](Self::push), but writes nothing until the flush.
    #[inline]
    pub(crate) fn hold<'v, I: Iterator<Item = ValueRef<'v>>>(
        &mut self,
        tx: &mut TransactionState,
        old: Option<Old<'_>>,
        positions: &[usize],
        values: impl Fn() -> I,
    ) -> Result<()> {
        tx.check_open()?;
        match made_row(&values) {
            None => self.changes.push(tx, &self.target, old, Some((positions, values()))),
            Some(made) => {
                self.changes.push(tx, &self.target, old, Some((positions, made.to_values())))
            }
        }
    }

    /// Writes the rows that are queued, as far as the first that fails.
    pub(crate) fn flush(&mut self, tx: &mut TransactionState) -> Result<()> {
        let outcome = self.write(tx);
        self.changes.clear();
        // Not sooner: the key of a row that is still to be written would seem sound.
        tx.thin_out_references();
        outcome
    }

    fn write(&mut self, tx: &mut TransactionState) -> Result<()> {
        let mut rows = 0..0;
        while let Some(first) = self.changes.rows.get(rows.end) {
            let together = if first.old.is_none() { MOST_INSERTS } else { 1 };
            rows = rows.end..self.changes.rows.len().min(rows.end + self.length);
            if self.reads_ahead {
                self.read_ahead(tx, rows.clone());
            }
            self.last_began = tx.command_id();
            for start in rows.clone().step_by(together) {
                let operation = start..rows.end.min(start + together);
                tx.operate(&self.target, &mut self.changes, operation, &mut self.written)?;
            }
            self.choose_length(tx, together);
        }
        Ok(())
    }

    fn choose_length(&mut self, tx: &TransactionState, together: usize) {
        let waited = tx.pins.time_waited() - self.waited;
        self.waited += waited;
        let earned = waited.div_duration_f32(WAIT_PER_ROW) as usize;
        let pool = &tx.storage.pool;
        self.reads_ahead = pool.settings().prefetch && earned >= FEWEST_ROWS;
        self.length = if self.reads_ahead {
            // A row may need a page of each file, and that must still be in the pool at the row's turn.
            let files = self.target.shape.indexes.len() + usize::from(together == 1);
            earned.min(pool.window_pages() / files.max(1)).max(1)
        } else {
            // By steps, as each of these rows may turn out to wait by itself.
            together.min(2 * self.length)
        };
    }

    /// Brings in the pages that some rows need. It is only a forecast, so it reports no error: the row
    /// that has one meets it again.
    fn read_ahead(&self, tx: &TransactionState, rows: Range<usize>) {
        let (Target { table, shape, .. }, changes) = (&self.target, &self.changes);
        let old_pages = changes.rows[rows.clone()].iter().filter_map(|row| Some(row.old?.page));
        read_pages(&tx.pins, shape.heap.rows.file(), old_pages.collect());
        // An update that keeps its keys and stays on its page touches no index. The next updates
        // are likely to do as the last did.
        let rows_move = tx.has_moved_rows(table, self.last_began);
        for (number, index) in shape.indexes.iter().enumerate() {
            let mut rows = Vec::from_iter(rows.clone());
            rows.retain(|&row| rows_move || !changes.rows[row].same_keys);
            for _ in 0..MOST_ROUNDS {
                let mut missing = Vec::new();
                rows.retain(|&row| {
                    let entry = changes.entry(row, number).entry;
                    let load = index.index.method.prepare_insert(&tx.pins, entry);
                    let Ok(Load::Missing(page)) = load else { return false };
                    missing.push(page);
                    true
                });
                if missing.is_empty() || !read_pages(&tx.pins, index.file(), missing) {
                    break;
                }
            }
        }
    }
}

/// Reads pages into the pool, in the order of their file, so that neighbours share a read. Returns
/// whether all could be read.
fn read_pages(pins: &PinSet, file: &Arc<PagedFile>, mut pages: Vec<PageNo>) -> bool {
    pages.sort_unstable();
    pages.dedup();
    let mut sequence = PageSequence::new(pins, file, pages.iter().copied());
    pages.iter().all(|_| sequence.next_pin().is_ok())
}
