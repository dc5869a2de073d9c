//! The description of a scan, and how it is opened.

mod cursor;
mod join;
mod rows;
mod stats;
mod token;

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

pub use cursor::Cursor;
use forescan_btree::KeyRange;
use forescan_bufmgr::FileId;
use forescan_executor::{
    Condition, IndexPlan, IndexScan, Input, Plan, Ranges, ReadObserver, TableScan,
};
use forescan_heap::{Datum, Stamp};
pub use join::{Join, JoinKind};
pub use rows::Rows;
use rows::Running;
pub use stats::Stats;
pub use token::Token;

use crate::storage::catalog::IndexState;
use crate::transaction::Shared;
use crate::{
    AsValue, Column, Database, Error, Index, Key, Record, Result, Row, RowRef, Table, Value,
    ValueRef,
};

/// Something that can be scanned: an [`Index`] in key order, or a [`Table`] in the order of storage.
pub trait Scannable<R>: sealed::Parts<R> {}

impl<R> Scannable<R> for Table<R> {}
impl<R> Scannable<R> for Index<R> {}

pub(crate) mod sealed {
    use crate::{Index, Table};

    pub trait Parts<R> {
        fn parts(&self) -> (&Table<R>, Option<&Index<R>>);
    }

    impl<R> Parts<R> for Table<R> {
        fn parts(&self) -> (&Table<R>, Option<&Index<R>>) {
            (self, None)
        }
    }

    impl<R> Parts<R> for Index<R> {
        fn parts(&self) -> (&Table<R>, Option<&Index<R>>) {
            (self.table(), Some(self))
        }
    }
}

type Filter = Box<dyn FnMut(RowRef<'_>) -> bool + Send>;

/// A scan that is being described. Nothing is read until it is opened, and any mistake in the
/// description is reported then.
///
/// It owns all that it needs, its snapshot included, so it and its rows can be returned from a
/// function or sent to another thread.
#[must_use = "nothing is read until the scan is opened"]
pub struct Scan<R = Record> {
    table: Table<R>,
    request: Request,
}

struct Request {
    snapshot: forescan_heap::Snapshot,
    transaction: Option<(Stamp, Arc<Shared>)>,
    index: Option<Arc<IndexState>>,
    /// Whether the table existed in the snapshot.
    has_rows: bool,
    /// The values of all prefixes, and where each ends. None is the same as one empty prefix.
    prefixes: Option<(Vec<Value>, Vec<usize>)>,
    bounds: Option<Vec<[Bound<Value>; 2]>>,
    conditions: Vec<Condition>,
    filter: Option<Filter>,
    reverse: bool,
    limit: Option<u64>,
    limit_each: Option<u64>,
    after: Option<Token>,
    to_the_end: bool,
    error: Option<Error>,
    db: Database,
}

/// What a scan is opened for, where that changes how it is set up.
#[derive(Clone, Copy, Default)]
struct Purpose {
    /// Only the number or the addresses of the rows are wanted.
    no_columns: bool,
    keep_entries: bool,
    /// Ranges stay in the order given, one for each prefix.
    as_given: bool,
}

impl<R> Scan<R> {
    pub(crate) fn new(
        db: &Database,
        snapshot: forescan_heap::Snapshot,
        source: &impl Scannable<R>,
        transaction: Option<(Stamp, Arc<Shared>)>,
    ) -> Self {
        let (table, index) = source.parts();
        let readable = db.check_readable(snapshot.serial, table, index);
        let request = Request {
            snapshot,
            transaction,
            index: index.map(|index| index.state().clone()),
            has_rows: matches!(readable, Ok(true)),
            prefixes: None,
            bounds: None,
            conditions: Vec::new(),
            filter: None,
            reverse: false,
            limit: None,
            limit_each: None,
            after: None,
            to_the_end: false,
            error: readable.err(),
            db: db.clone(),
        };
        Self { table: table.clone(), request }
    }

    pub(crate) fn fail(&mut self, error: Error) {
        self.request.error.get_or_insert(error);
    }

    /// Only rows whose first index columns have these values.
    pub fn prefix(self, key: impl Key) -> Self {
        self.prefixes([key])
    }

    /// Only rows that have one of these prefixes, like SQL's `IN`. Rows come in index order, each
    /// once, and the reads of all the prefixes overlap.
    pub fn prefixes(mut self, keys: impl IntoIterator<Item = impl Key>) -> Self {
        let (mut values, mut ends) = (Vec::new(), Vec::new());
        for key in keys {
            values.extend(key.values().map(ValueRef::to_value));
            ends.push(values.len());
        }
        self.request.prefixes = Some((values, ends));
        self
    }

    /// Only rows whose next index column, after any prefix, lies in this range of values. The range
    /// runs from low to high even on a descending column, and NULL is in none.
    pub fn range<V: AsValue>(self, range: impl RangeBounds<V>) -> Self {
        self.ranges([range])
    }

    /// Like [`range`](Self::range), for rows that lie in any of several.
    pub fn ranges<V: AsValue>(
        mut self,
        ranges: impl IntoIterator<Item = impl RangeBounds<V>>,
    ) -> Self {
        let owned = |bound: Bound<&V>| bound.map(|value| value.as_value().to_value());
        self.request.bounds = Some(
            ranges
                .into_iter()
                .map(|range| [owned(range.start_bound()), owned(range.end_bound())])
                .collect(),
        );
        self
    }

    /// Only rows where some column of the index, included ones too, lies in this range. It is checked
    /// in the index, so the table is not read for the others.
    pub fn within<V: AsValue>(mut self, column: &str, range: impl RangeBounds<V>) -> Self {
        let bounds = [range.start_bound(), range.end_bound()].map(|bound| bound.map(V::as_value));
        match self.request.condition(column, bounds) {
            Ok(condition) => self.request.conditions.push(condition),
            Err(error) => self.fail(error),
        }
        self
    }

    /// Only rows that pass a test of the columns that the scan returns. Limits count those that pass.
    pub fn filter(mut self, mut keep: impl FnMut(RowRef<'_>) -> bool + Send + 'static) -> Self {
        self.request.filter = Some(match self.request.filter.take() {
            Some(mut earlier) => Box::new(move |row| earlier(row) && keep(row)),
            None => Box::new(keep),
        });
        self
    }

    /// From the last row to the first.
    pub fn reverse(mut self) -> Self {
        self.request.reverse = true;
        self
    }

    /// At most this many rows. Unlike `Iterator::take`, this tells the scan how far to read ahead.
    pub fn limit(mut self, rows: u64) -> Self {
        self.request.limit = Some(rows);
        self
    }

    /// At most this many rows for each prefix and range.
    pub fn limit_each(mut self, rows: u64) -> Self {
        self.request.limit_each = Some(rows);
        self
    }

    /// Only rows after the one that [`Rows::token`] was taken at, in this scan's direction.
    pub fn after(mut self, token: &Token) -> Self {
        self.request.after = Some(token.clone());
        self
    }

    /// Promises that every row will be read, so the scan starts at full speed rather than feeling its
    /// way. [`for_each`](Self::for_each), [`collect`](Self::collect) and [`count`](Self::count) imply it.
    pub fn read_all(mut self) -> Self {
        self.request.to_the_end = true;
        self
    }

    /// Only these columns, in this order. If the index has them all, the table is not read.
    pub fn select(mut self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Scan<Record> {
        let positions = columns.into_iter().map(|name| self.table.shape().position(name.as_ref()));
        let positions = positions.collect::<Result<Vec<_>>>().map_err(|error| self.fail(error));
        Scan { table: self.table.narrowed(positions.unwrap_or_default()), request: self.request }
    }

    /// The columns that the scan returns.
    pub fn columns(&self) -> &[Column] {
        self.table.columns()
    }

    /// Opens the scan, as an iterator of rows.
    pub fn rows(self) -> Rows<R> {
        Rows::new(self.open(Purpose { keep_entries: true, ..Purpose::default() }))
    }

    /// All rows.
    pub fn collect(self) -> Result<Vec<R>>
    where
        R: Row,
    {
        let mut rows = Vec::new();
        self.for_each(|row| R::from_ref(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// The number of rows.
    pub fn count(self) -> Result<u64> {
        let mut running =
            self.read_all().open(Purpose { no_columns: true, ..Purpose::default() })?;
        running.for_each(|_| Ok::<_, Error>(()))?;
        Ok(running.stats().rows)
    }

    /// Lends each row to `each`, which is the quickest way to read many.
    #[inline]
    pub fn for_each(self, each: impl FnMut(RowRef<'_>) -> Result<()>) -> Result<Stats> {
        self.try_for_each(each)
    }

    /// Like [`for_each`](Self::for_each), for work that can fail with errors of your own.
    #[inline]
    pub fn try_for_each<E: From<Error>>(
        self,
        each: impl FnMut(RowRef<'_>) -> Result<(), E>,
    ) -> Result<Stats, E> {
        let mut running = self.read_all().open(Purpose::default())?;
        running.for_each(each)?;
        Ok(running.stats())
    }

    /// The first row for each key, in the order given.
    pub(crate) fn first_of_each(
        self,
        keys: impl IntoIterator<Item = impl Key>,
    ) -> Result<Vec<Option<R>>>
    where
        R: Row,
    {
        let scan = self.prefixes(keys).limit_each(1).read_all();
        let count = scan.request.prefixes.as_ref().map_or(0, |(_, ends)| ends.len());
        let mut rows: Vec<_> = std::iter::repeat_with(|| None).take(count).collect();
        let mut running = scan.open(Purpose { as_given: true, ..Purpose::default() })?;
        while running.advance()? {
            if let Some(key) = running.input.index_scan().range() {
                rows[key] = Some(R::from_ref(running.row())?);
            }
        }
        Ok(rows)
    }

    /// Opens the scan for its own transaction, which means to change its rows.
    pub(crate) fn open_to_change(self, transaction: &Arc<Shared>) -> Result<(Table<R>, Running)> {
        if !self.request.transaction.as_ref().is_some_and(|(_, own)| Arc::ptr_eq(own, transaction))
        {
            return Err(Error::invalid("a transaction can change only the rows of its own scans"));
        }
        // The heap pages are going to be needed, so the scan should read them ahead.
        Ok((self.table.clone(), self.read_all().open(Purpose::default())?))
    }

    fn open(self, purpose: Purpose) -> Result<Running> {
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
    fn index(&self, needed_for: &str) -> Result<&Arc<IndexState>> {
        self.index.as_ref().ok_or_else(|| {
            Error::invalid(format!("{needed_for} needs a scan of an index, not of a table"))
        })
    }

    fn condition(&self, column: &str, bounds: [Bound<ValueRef<'_>>; 2]) -> Result<Condition> {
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
        let scan = match &self.index {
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
        let filter = self.filter.map(|mut keep| {
            let columns = columns.clone();
            Box::new(move |row: forescan_executor::Row<'_>| keep(RowRef::new(row, &columns))) as _
        });
        Ok(Running {
            input: Input { scan, filter },
            context: rows::Context {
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
fn push_range(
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

impl<R> std::fmt::Debug for Scan<R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let index = self.request.index.as_ref().map(|index| &index.name);
        f.debug_struct("Scan")
            .field("table", &self.table.name())
            .field("index", &index)
            .finish_non_exhaustive()
    }
}
