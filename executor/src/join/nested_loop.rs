//! The batched index nested-loop join.
//!
//! The keys of a block of outer rows become the ranges of one inner scan, so their probes overlap.
//! Blocks double in size, so a caller that stops early has wasted no more than it has used.

use std::convert::Infallible;
use std::ops::Bound;

use forescan_bufmgr::Result;
use forescan_heap::{Cells, Datum};
use smallvec::SmallVec;

use super::{Input, JoinKind, Output};
use crate::{KeyColumn, Plan, Row};

/// Enough probes that the few round trips between two blocks do not show.
const MOST_ROWS: usize = 8192;
const MOST_BYTES: usize = 1 << 20;

pub(super) struct NestedLoopJoin {
    kind: JoinKind,
    key: Vec<usize>,
    block: Cells,
    width: usize,
    rows: usize,
    block_size: usize,
    /// The outer row being matched, which is also the number of its range.
    current: usize,
    is_finished_with_current: bool,
    matched: bool,
    /// The range of the inner row that has not been given yet.
    inner_ahead: Option<usize>,
}

impl NestedLoopJoin {
    pub(super) fn new(outer: &Plan, kind: JoinKind, key: Vec<usize>) -> Self {
        Self {
            kind,
            key,
            block: Cells::default(),
            width: outer.columns.len(),
            rows: 0,
            block_size: if outer.to_the_end { MOST_ROWS } else { 1 },
            current: 0,
            is_finished_with_current: true,
            matched: false,
            inner_ahead: None,
        }
    }

    pub(super) fn outer_row(&self) -> Row<'_> {
        Row::new(&self.block, self.width, self.current)
    }

    pub(super) fn advance(&mut self, outer: &mut Input, inner: &mut Input) -> Result<Output> {
        loop {
            if self.is_finished_with_current {
                self.current += 1;
                if self.current >= self.rows && !self.next_block(outer, inner)? {
                    return Ok(Output::End);
                }
                (self.is_finished_with_current, self.matched) = (false, false);
            }
            if self.inner_ahead.is_none() && inner.advance()? {
                self.inner_ahead = inner.index_scan().range();
            }
            if self.inner_ahead.take_if(|range| *range == self.current).is_some() {
                self.matched = true;
                if self.kind.gives_pairs() {
                    return Ok(Output::Pair);
                }
            } else {
                self.is_finished_with_current = true;
                if self.kind.gives_alone(self.matched) {
                    return Ok(Output::Alone);
                }
            }
        }
    }

    fn next_block(&mut self, outer: &mut Input, inner: &mut Input) -> Result<bool> {
        self.block.clear();
        (self.rows, self.current) = (0, 0);
        let size = |block: &Cells| block.buffered_bytes() + size_of_val(block.cells());
        while self.rows < self.block_size && size(&self.block) < MOST_BYTES && outer.advance()? {
            outer.scan.row().values().for_each(|value| self.block.push(value));
            self.rows += 1;
        }
        self.block_size = (self.block_size * 2).min(MOST_ROWS);
        let inner = inner.index_scan();
        let columns =
            SmallVec::<[KeyColumn; 32]>::from_slice(&inner.index().codec.columns[..self.key.len()]);
        let Ok(()) = inner.rescan::<Infallible>(|ranges| {
            for row in (0..self.rows).map(|index| Row::new(&self.block, self.width, index)) {
                let key: SmallVec<[Datum<'_>; 32]> =
                    self.key.iter().filter_map(|&column| row.get(column)).collect();
                ranges.push(&columns, &key, [Bound::Unbounded; 2]);
            }
            Ok(())
        });
        Ok(self.rows > 0)
    }
}
