//! Loads a new table in bulk.

use std::marker::PhantomData;

use forescan_bufmgr::Role;
use forescan_heap::{BulkTable, Datum};

use crate::kernel::catalog::{Columns, Datums, Generation, Shape, TableState};
use crate::kernel::ddl::NewFiles;
use crate::types::schema::check_name;
use crate::types::value::made_row;
use crate::{Database, Error, Record, Result, Row, Schema, Table, ValueRef};

/// A new table that is being filled, from [`Database::load`] or [`Database::load_table`].
///
/// Rows go straight to the table's file, in the order given, with no log. The table comes to exist
/// at [`commit`](Self::commit), whole; a loader that is dropped, or a crash, leaves nothing.
///
/// Build its indexes afterwards. To add rows to a table that exists, insert them in a transaction.
///
#[doc = shop!()]
/// let mut loader = db.load::<Order>("archive")?;
/// for order in db.snapshot().scan(&by_id).range(..50).rows() {
///     loader.push(&order?)?;
/// }
/// let archive = loader.commit()?;
/// assert_eq!(db.snapshot().scan(&archive).count()?, 50);
/// # Ok::<(), forescan::Error>(())
/// ```
#[must_use = "the table does not exist until `commit` is called"]
pub struct Loader<R = Record> {
    name: String,
    columns: Columns,
    positions: Vec<usize>,
    fill_factor: u8,
    /// Gone after a failed write, which leaves the file incomplete.
    table: Option<BulkTable>,
    rows: u64,
    encoded: Vec<u8>,
    files: NewFiles,
    db: Database,
    row: PhantomData<fn(R) -> R>,
}

impl<R> Loader<R> {
    pub(crate) fn new(db: &Database, name: &str, schema: Schema) -> Result<Self> {
        let storage = db.storage();
        storage.check_process()?;
        check_name(name)?;
        storage.check_name_is_free(name)?;
        let mut files = NewFiles::new(storage);
        let (rows, overflow) =
            (files.create(storage, Role::Heap)?, files.create(storage, Role::Heap)?);
        let positions = (0..schema.columns().len()).collect();
        let columns = Columns::new(vec![Generation::first(schema)]);
        let table = BulkTable::new(rows, overflow, columns.layout.clone())?;
        Ok(Self {
            name: name.into(),
            positions,
            columns,
            fill_factor: 100,
            table: Some(table),
            rows: 0,
            encoded: Vec::new(),
            files,
            db: db.clone(),
            row: PhantomData,
        })
    }

    /// How full this load, and later inserts, make each page: 10 to 100 percent, and 100 by default.
    /// The room left over lets updates stay on their page, and so add no index entries.
    pub fn fill_factor(mut self, percent: u8) -> Result<Self> {
        ensure!(
            matches!(percent, 10..=100),
            "the fill factor must be from 10 to 100, not {percent}"
        );
        self.fill_factor = percent;
        self.table.iter_mut().for_each(|table| table.set_fill_percent(percent));
        Ok(self)
    }

    /// Adds a row. One that does not fit the schema is refused, and the load can go on.
    #[inline]
    pub fn push(&mut self, row: &R) -> Result<()>
    where
        R: Row,
    {
        self.add(|| row.to_values())
    }

    /// Adds a row from borrowed values, one for each column.
    #[inline]
    pub fn push_values(&mut self, values: &[ValueRef<'_>]) -> Result<()> {
        self.add(|| values.iter().copied())
    }

    #[inline]
    fn add<'v, I: Iterator<Item = ValueRef<'v>>>(&mut self, values: impl Fn() -> I) -> Result<()> {
        match made_row(&values) {
            None => self.store(values()),
            Some(made) => self.store(made.to_values()),
        }
    }

    fn store<'v>(&mut self, values: impl Iterator<Item = ValueRef<'v>>) -> Result<()> {
        let mut row = Datums::from_elem(Datum::Null, self.positions.len());
        self.encoded.clear();
        self.columns.append(&self.positions, values, &mut row, &mut self.encoded)?;
        let stored = self.table.as_mut().ok_or(Error::Ended { what: "load" })?.push(&self.encoded);
        stored.inspect_err(|_| self.table = None)?;
        self.rows += 1;
        Ok(())
    }

    /// Creates the table, durably. Snapshots from before see it as empty.
    pub fn commit(self) -> Result<Table<R>> {
        self.db.storage().check_process()?;
        let heap = self.table.ok_or(Error::Ended { what: "load" })?.finish()?;
        let id = heap.rows.file().id();
        let shape = Shape::new(self.name, self.columns, heap.into(), self.fill_factor, Vec::new());
        let table = TableState::new(id, shape, self.rows);
        let table = self.db.storage().add_table(self.files, table)?;
        Ok(Table::in_stored_order(self.db.downgrade(), table))
    }
}

impl<R> std::fmt::Debug for Loader<R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Loader")
            .field("name", &self.name)
            .field("rows", &self.rows)
            .finish_non_exhaustive()
    }
}
