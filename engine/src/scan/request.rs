//! Checks the description of a scan, and turns it into the executor's plan.

use std::ops::Bound;
use std::sync::Arc;

use forescan_btree::KeyRange;
use forescan_bufmgr::{FileId, Listener};
use forescan_executor::{
    Condition, IndexPlan, IndexScan, Input, Plan, Ranges, ReadObserver, TableScan,
};
use forescan_heap::{Datum, Stamp};

use super::rows::{Context, Running};
use super::{Scan, Token};
use crate::storage::catalog::IndexState;
use crate::transaction::Shared;
use crate::{Column, Database, Error, Key, Result, RowRef, Value, ValueRef};

type Filter = Box<dyn FnMut(RowRef<'_>) -> bool + Send>;

/// All that has been said about a scan, apart from its table and row type.
pub(super) struct Request {
    pub(super) snapshot: forescan_heap::Snapshot,
    pub(super) transaction: Option<(Stamp, Arc<Shared>)>,
    pub(super) index: Option<Arc<IndexState>>,
    /// Whether the table existed in the snapshot.
    pub(super) has_rows: bool,
    /// The values of all prefixes, and where each ends. None is the same as one empty prefix.
    pub(super) prefixes: Option<(Vec<Value>, Vec<usize>)>,
    pub(super) bounds: Option<Vec<[Bound<Value>; 2]>>,
    pub(super) conditions: Vec<Condition>,
    pub(super) filter: Option<Filter>,
    pub(super) reverse: bool,
    pub(super) limit: Option<u64>,
    pub(super) limit_each: Option<u64>,
    pub(super) after: Option<Token>,
    pub(super) to_the_end: bool,
    pub(super) listener: Option<Listener>,
    pub(super) error: Option<Error>,
    pub(super) db: Database,
}

/// What a scan is opened for, where that changes how it is set up.
#[derive(Clone, Copy, Default)]
pub(super) struct Purpose {
    /// Only the number or the addresses of the rows are wanted.
    pub(super) no_columns: bool,
    pub(super) keep_entries: bool,
    /// Ranges stay in the order given, one for each prefix.
    pub(super) as_given: bool,
}

impl<R> Scan<R> {
    pub(super) fn open(self, purpose: Purpose) -> Result<Running> {
        let no_columns = purpose.no_columns && self.request.filter.is_none();
        let positions = if no_columns { Vec::new() } else { self.table.positions().to_vec() };
        let storage = self.request.db.storage();
        let (own, snapshot) =
            (self.request.transaction.as_ref().map(|(own, _)| *own), self.request.snapshot.clone());
        let plan = Plan {
            reader: storage.reader(snapshot, own.unwrap_or_default()),
            table: self.table.state().heap.clone(),
            layout: self.table.shape().layout.clone(),
            columns: positions,
            reverse: self.request.reverse,
            limit: if self.request.has_rows { self.request.limit } else { Some(0) },
            to_the_end: self.request.to_the_end,
        };
        self.request.open(plan, self.table.shared_columns(), purpose)
    }
}

/// Tells a serializable transaction what one of its scans has read.
struct Observer(Arc<Shared>, FileId);

impl ReadObserver for Observer {
    fn read(&self, range: KeyRange<'_>) {
        self.0.note_read(self.1, range);
    }
}

impl Request {
    pub(super) fn index(&self, needed_for: &str) -> Result<&Arc<IndexState>> {
        self.index.as_ref().ok_or_else(|| {
            Error::invalid(format!("{needed_for} needs a scan of an index, not of a table"))
        })
    }

    pub(super) fn condition(
        &self,
        column: &str,
        bounds: [Bound<ValueRef<'_>>; 2],
    ) -> Result<Condition> {
        let index = self.index("a condition on a column")?;
        let place = index.columns.iter().position(|candidate| candidate.name() == column);
        let place = place.ok_or_else(|| {
            Error::not_found("column in the index", column, index.columns.iter().map(Column::name))
        })?;
        let mut range = Ranges::default();
        range.push(
            &index.codec.columns[place..],
            &[],
            convert(bounds, |value| index.columns[place].datum(value))?,
        );
        Ok(Condition { place, range })
    }

    fn ranges(&self, index: &IndexState, purpose: Purpose) -> Result<Ranges> {
        let (values, ends) =
            self.prefixes.as_ref().map_or((&[][..], &[0][..]), |(values, ends)| (values, ends));
        let (mut ranges, mut start) = (Ranges::default(), 0);
        for &end in ends {
            let prefix = &values[std::mem::replace(&mut start, end)..end];
            for bounds in self.bounds.as_deref().unwrap_or(&[[Bound::Unbounded, Bound::Unbounded]])
            {
                push_range(
                    index,
                    prefix,
                    bounds.each_ref().map(|bound| bound.as_ref().map(Value::as_ref)),
                    &mut ranges,
                )?;
            }
        }
        if !purpose.as_given {
            ranges.normalize();
        }
        Ok(ranges)
    }

    fn open(mut self, plan: Plan, columns: Arc<[Column]>, purpose: Purpose) -> Result<Running> {
        let opened = self.db.storage().disk().now();
        self.error.take().map_or(Ok(()), Err)?;
        let transaction = self.transaction.take().map(|(_, shared)| shared);
        let serializable = transaction.clone().filter(|shared| shared.is_serializable());
        if self.prefixes.is_some()
            || self.bounds.is_some()
            || self.limit_each.is_some()
            || self.after.is_some()
        {
            self.index("a prefix, a range, a limit for each or a token")?;
        }
        let mut scan = match &self.index {
            None => {
                serializable.inspect(|shared| {
                    shared.note_read(plan.table.rows.file().id(), KeyRange::default())
                });
                forescan_executor::Scan::Table(Box::new(TableScan::new(plan)))
            }
            Some(index) => {
                let how = IndexPlan {
                    index: index.index.clone(),
                    conditions: std::mem::take(&mut self.conditions),
                    limit_each: self.limit_each,
                    keep_entries: purpose.keep_entries || self.after.is_some(),
                    observer: serializable
                        .map(|shared| Arc::new(Observer(shared, index.file().id())) as _),
                };
                let mut scan = Box::new(IndexScan::new(plan, how, self.ranges(index, purpose)?));
                if let Some(token) = &self.after {
                    if self.limit_each.is_some() {
                        return Err(Error::invalid(
                            "a token cannot be combined with a limit for each range",
                        ));
                    }
                    scan.seek(token.boundary(self.db.storage().id, index, self.reverse)?);
                }
                forescan_executor::Scan::Index(scan)
            }
        };
        if let Some(listener) = self.listener {
            scan.trace(opened, listener);
        }
        let filter = self.filter.map(|mut keep| {
            let columns = columns.clone();
            Box::new(move |row: forescan_executor::Row<'_>| keep(RowRef::new(row, &columns))) as _
        });
        Ok(Running {
            input: Input { scan, filter },
            context: Context {
                columns,
                index: self.index,
                transaction,
                opened,
                closed: None,
                db: self.db,
            },
        })
    }
}

fn convert<'v>(
    bounds: [Bound<ValueRef<'v>>; 2],
    datum: impl Fn(ValueRef<'v>) -> Result<Datum<'v>>,
) -> Result<[Bound<Datum<'v>>; 2]> {
    let one = |bound| -> Result<_> {
        Ok(match bound {
            Bound::Included(value) => Bound::Included(datum(value)?),
            Bound::Excluded(value) => Bound::Excluded(datum(value)?),
            Bound::Unbounded => Bound::Unbounded,
        })
    };
    Ok([one(bounds[0])?, one(bounds[1])?])
}

/// Checks a prefix and the bounds on the column after it, and adds their range.
pub(super) fn push_range(
    index: &IndexState,
    prefix: impl Key,
    bounds: [Bound<ValueRef<'_>>; 2],
    ranges: &mut Ranges,
) -> Result<()> {
    let prefix = index.datums(0, prefix.values())?;
    let bounds =
        convert(bounds, |value| Ok(index.datums(prefix.len(), std::iter::once(value))?[0]))?;
    ranges.push(&index.codec.columns, &prefix, bounds);
    Ok(())
}
