//! Either kind of scan, for callers that only want rows.

use std::time::Duration;

use forescan_bufmgr::{Listener, Result, Tid};

use crate::chunk::Chunk;
use crate::{IndexScan, Plan, Row, ScanStats, TableScan};

/// A source of rows.
pub enum Scan {
    /// Through an index.
    Index(Box<IndexScan>),
    /// In the order of storage.
    Table(Box<TableScan>),
}

impl Scan {
    #[inline(always)]
    fn chunk(&mut self) -> &mut Chunk {
        match self {
            Self::Index(scan) => &mut scan.chunk,
            Self::Table(scan) => &mut scan.chunk,
        }
    }

    pub(crate) fn plan(&self) -> &Plan {
        match self {
            Self::Index(scan) => scan.plan(),
            Self::Table(scan) => &scan.plan,
        }
    }

    /// Gives `listener` all that the scan does, timed from `opened` on the disk's clock.
    pub fn trace(&mut self, opened: Duration, listener: Listener) {
        match self {
            Self::Index(scan) => scan.trace(opened, listener),
            Self::Table(scan) => scan.pins.trace(opened, listener),
        }
    }

    /// Moves to the next row. After an error the scan has no more.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<bool> {
        match self {
            Self::Index(scan) => scan.advance(),
            Self::Table(scan) => Ok(scan.chunk.take() || scan.refill()?),
        }
    }

    /// The current row.
    #[inline(always)]
    pub fn row(&self) -> Row<'_> {
        match self {
            Self::Index(scan) => scan.chunk.row(),
            Self::Table(scan) => scan.chunk.row(),
        }
    }

    /// Lends up to `most` rows that have been copied already, from the current on, each with
    /// `context`. The last becomes current.
    #[inline(always)]
    pub fn lend_rows<C: ?Sized, E>(
        &mut self,
        most: usize,
        context: &C,
        each: impl FnMut(Row<'_>, &C) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.chunk().lend(most, context, each)
    }

    /// The current row failed the caller's filter, and does not count towards a limit.
    pub fn refuse(&mut self) {
        self.chunk().refuse();
    }

    /// The TID that the current row is indexed under.
    #[inline]
    pub fn tid(&self) -> Option<Tid> {
        match self {
            Self::Index(scan) => scan.tid(),
            Self::Table(scan) => scan.tid(),
        }
    }

    /// The counters so far.
    pub fn stats(&mut self) -> ScanStats {
        match self {
            Self::Index(scan) => scan.stats(),
            Self::Table(scan) => scan.stats(),
        }
    }
}
