//! What every scan is given, and what it reports.

use std::sync::Arc;

use forescan_btree::KeyRange;
use forescan_bufmgr::{Demand, IoStats, Pool};
use forescan_heap::{Layout, Snapshot, Snapshots, Stamp, Table, Viewer};

/// Told which keys a serializable transaction has read, gaps included.
pub trait ReadObserver: Send + Sync {
    /// The scan's result depends on this range of entries.
    fn read(&self, range: KeyRange<'_>);
}

/// Who is reading.
#[derive(Clone)]
pub struct Reader {
    /// What others have done.
    pub snapshot: Snapshot,
    /// The reader's own next operation, when the scan was opened.
    pub own: Stamp,
    /// Who else is reading, which says what may be tidied away in passing.
    pub snapshots: Arc<Snapshots>,
    /// Where the pages are.
    pub pool: Arc<Pool>,
}

impl Reader {
    #[inline]
    pub(crate) fn viewer(&self) -> Viewer<'_> {
        Viewer { view: &self.snapshot, own: self.own }
    }
}

/// What a scan reads, whether or not through an index.
pub struct Plan {
    /// Who is reading.
    pub reader: Reader,
    /// The rows.
    pub table: Arc<Table>,
    /// Their columns.
    pub layout: Arc<Layout>,
    /// The columns to return, by position in the table.
    pub columns: Vec<usize>,
    /// Whether to go from the last row to the first.
    pub reverse: bool,
    /// The most rows to return.
    pub limit: Option<u64>,
    /// Whether the caller will take every row.
    pub to_the_end: bool,
}

impl Plan {
    pub(crate) fn demand(&self) -> Demand {
        if self.to_the_end || self.limit.is_some() { Demand::All } else { Demand::Unknown }
    }
}

/// A scan's counters.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScanStats {
    /// Reads and waits.
    pub io: IoStats,
    /// Rows returned.
    pub rows: u64,
    /// Rows looked up in the heap.
    pub heap_fetches: u64,
    /// Descents from the root.
    pub index_searches: u64,
}
