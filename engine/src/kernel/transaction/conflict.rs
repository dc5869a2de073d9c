//! What a conflict was about, for the application and for the closure's next attempt.

use std::cell::RefCell;
use std::fmt;

use forescan_bufmgr::FileId;
use forescan_heap::Xid;

use super::TransactionState;
use crate::Error;
use crate::kernel::Storage;
use crate::kernel::catalog::{IndexState, TableState};

thread_local! {
    /// The last conflict, with its database's id. Each thread has its own, so a caller never sees another's.
    static LAST: RefCell<Option<(u64, ConflictReport)>> = const { RefCell::new(None) };
}

/// What a transaction collided on, from [`Database::last_conflict`](crate::Database::last_conflict).
/// `Display` words it for people.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConflictReport {
    /// The table.
    pub table: String,
    /// The row's key in one of the table's indexes, as `column = value, …`. There is none if the
    /// table has no index, if all of it was read, or if the catalog changed. Where either
    /// transaction had very many keys, it may be one nearby, or none.
    pub key: Option<String>,
    /// How many times the closure had run by then; 1 for a transaction from
    /// [`Database::begin`](crate::Database::begin).
    pub attempts: u32,
}

impl fmt::Display for ConflictReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "attempt {} met a conflict in table {:?}", self.attempts, self.table)?;
        self.key.as_ref().map_or(Ok(()), |key| write!(f, " at {key}"))
    }
}

impl ConflictReport {
    pub(crate) fn last(storage: &Storage) -> Option<Self> {
        let (id, report) = LAST.try_with(|last| last.borrow().clone()).ok()??;
        (id == storage.id).then_some(report)
    }
}

/// A lost conflict.
#[derive(Clone, Copy)]
pub(super) struct Loss {
    /// None if it was a change of the catalog that won.
    pub(super) winner: Option<Xid>,
    pub(super) table: FileId,
}

impl TransactionState {
    /// Records a conflict, and gives its error. `entry` begins with a key of that index.
    #[cold]
    pub(super) fn conflict(
        &self,
        winner: Option<Xid>,
        table: &TableState,
        entry: Option<(&IndexState, &[u8])>,
    ) -> Error {
        self.loss.set(Some(Loss { winner, table: table.id() }));
        let key = entry.and_then(|(index, entry)| index.describe(entry));
        let table = table.name();
        tracing::debug!(table, key, attempts = self.attempt, "conflict");
        let report = ConflictReport { table, key, attempts: self.attempt };
        let _ = LAST.try_with(|last| last.replace(Some((self.storage.id, report))));
        Error::Conflict
    }
}
