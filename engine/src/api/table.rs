//! The handle of a table.

use std::borrow::Cow;
use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::Arc;

use forescan_bufmgr::Tid;
use forescan_executor::with_spare;
use forescan_heap::{Chunk, Field};

use crate::api::binding::{Binding, Leeway, match_columns};
use crate::api::database::WeakDatabase;
use crate::kernel::catalog::{Shape, TableState};
use crate::{Column, Database, Error, Index, IndexBuilder, Pages, Record, Result, Row, RowRef};
use crate::{Schema, TypedRow};

/// A table whose rows are `R`s. It is cheap to clone, and does not keep the database open.
///
/// [`Database::table`](crate::Database::table) gives one for a struct. A plain `Table` has lists of
/// values as its rows, for columns that are known only at run time; every operation works on both.
///
#[doc = shop!()]
/// let notes = db.create_table("notes", "id:u64,text:text?".parse()?)?;
/// db.write(|tx| tx.insert(&notes, &vec![1.into(), "call back".into()]))?;
///
/// let notes = notes.add_column(Column::new("done", Type::Bool).with_default(false))?;
/// let rows = db.snapshot().scan(&notes).collect()?;
/// assert_eq!(rows, [[Value::U64(1), "call back".into(), false.into()]]);
/// # Ok::<(), forescan::Error>(())
/// ```
pub struct Table<R = Record> {
    binding: Arc<Binding>,
    row: PhantomData<fn(R) -> R>,
}

impl<R> Table<R> {
    pub(crate) fn with(binding: impl Into<Arc<Binding>>) -> Self {
        Self { binding: binding.into(), row: PhantomData }
    }

    pub(crate) fn in_stored_order(db: WeakDatabase, state: Arc<TableState>) -> Self {
        let shape = state.shape();
        let positions = (0..shape.schema().columns().len()).collect();
        Self::with(Binding::new(db, state, shape, positions))
    }

    /// This handle as view number `serial` needs it, which differs after a compaction or a migration.
    #[inline]
    pub(crate) fn at(&self, serial: u64) -> Result<Cow<'_, Self>> {
        if self.state().still_has(self.shape(), serial) {
            return Ok(Cow::Borrowed(self));
        }
        Ok(Cow::Owned(Self::with(self.binding.at(serial)?)))
    }

    /// The index of this name in one of the table's shapes.
    pub(crate) fn index_in(&self, shape: Arc<Shape>, name: &str) -> Result<Index<R>> {
        let index = shape.index(name)?.clone();
        Ok(Index::new(Self::with(self.binding.moved_to(shape)?), index))
    }

    /// The table's name, as it was when this handle was made.
    pub fn name(&self) -> &str {
        &self.shape().name
    }

    /// The columns of this handle's rows, in their order.
    pub fn columns(&self) -> &[Column] {
        &self.binding.columns
    }

    /// The table's columns as they are stored now.
    pub fn schema(&self) -> Schema {
        self.state().shape().schema().clone()
    }

    /// The same table, with rows as lists of values.
    pub fn untyped(&self) -> Table {
        Table::in_stored_order(self.binding.db.clone(), self.state().clone())
    }

    /// The same table, with rows of type `T`. Columns are matched by name.
    ///
    /// # Errors
    /// [`Error::Mismatch`] names each difference between `T` and the stored columns.
    pub fn typed<T: TypedRow>(&self) -> Result<Table<T>> {
        let (wanted, shape) = (Schema::new(T::columns())?, self.state().shape());
        let leeway = Leeway { may_add: false, allows_extra: T::ALLOWS_EXTRA_COLUMNS };
        let positions = match_columns(&shape.name, &wanted, shape.schema(), leeway)?;
        Ok(Table::with(Binding::new(
            self.database().clone(),
            self.state().clone(),
            shape,
            positions,
        )))
    }

    /// Adds the columns that `T` has and the table lacks, unless the two differ in some other way.
    pub(crate) fn upgraded<T: TypedRow>(&self) -> Result<Table<T>> {
        let (wanted, stored) = (Schema::new(T::columns())?, self.schema());
        let leeway = Leeway { may_add: true, allows_extra: T::ALLOWS_EXTRA_COLUMNS };
        match_columns(self.name(), &wanted, &stored, leeway)?;
        for column in wanted.columns().iter().filter(|new| stored.position(new.name()).is_none()) {
            match self.add_column(column.clone()) {
                // Another thread may be doing the same.
                Ok(_) | Err(Error::AlreadyExists { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        self.typed()
    }

    /// Starts to describe an index, to create it or to open it.
    pub fn index(&self, name: &str) -> IndexBuilder<R> {
        IndexBuilder::new(self.clone(), name)
    }

    /// An existing index.
    pub fn open_index(&self, name: &str) -> Result<Index<R>> {
        let shape = self.state().shape();
        self.database().upgrade().iter().for_each(Database::await_view);
        self.index_in(shape, name)
    }

    /// The names of the table's indexes.
    pub fn index_names(&self) -> Vec<String> {
        self.state().shape().indexes.iter().map(|index| index.name.clone()).collect()
    }

    /// Drops an index. Snapshots from before can go on using it.
    pub fn drop_index(&self, name: &str) -> Result<()> {
        self.database().upgrade()?.storage().drop_index(self.state(), name)
    }

    /// Adds a column at the end, at once: existing rows are not rewritten, but read as having its
    /// default, or NULL. Returns a handle that has the column. Older handles go on working: they
    /// insert its default, and their updates leave it alone.
    pub fn add_column(&self, column: Column) -> Result<Table> {
        self.database().upgrade()?.storage().add_column(self.state(), column)?;
        Ok(self.untyped())
    }

    /// Frees the space of this table's dead rows for reuse.
    pub fn vacuum(&self) -> Result<()> {
        let db = self.database().upgrade()?;
        db.storage().log()?;
        db.storage().vacuum_if(self.state(), true, || true)
    }

    /// The table's pages, to bring them into the cache or drop them from it.
    pub fn pages(&self) -> Pages {
        let files = self.state().shape().heap.heaps().map(|heap| heap.file().clone());
        Pages::new(self.database().clone(), files.into())
    }

    #[inline]
    pub(crate) fn database(&self) -> &WeakDatabase {
        &self.binding.db
    }

    #[inline]
    pub(crate) fn state(&self) -> &Arc<TableState> {
        &self.binding.state
    }

    /// The handle's shape, with any columns that have been added to it since.
    pub(crate) fn full_shape(&self) -> Arc<Shape> {
        self.state().shape_at(self.shape().since)
    }

    #[inline]
    pub(crate) fn shape(&self) -> &Shape {
        &self.binding.shape
    }

    #[inline]
    pub(crate) fn positions(&self) -> &[usize] {
        &self.binding.positions
    }

    pub(crate) fn shared_columns(&self) -> Arc<[Column]> {
        self.binding.columns.clone()
    }

    #[inline]
    pub(crate) fn binding(&self) -> &Arc<Binding> {
        &self.binding
    }

    /// The row that `look_up` puts into a chunk, given the shape and the fields that this handle wants.
    #[inline]
    pub(crate) fn get(
        &self,
        look_up: impl for<'a> FnOnce(&'a Shape, &'a [Field], &mut Chunk) -> Result<Option<Tid>>,
    ) -> Result<Option<R>>
    where
        R: Row,
    {
        let Binding { fields, shape, columns, .. } = &*self.binding;
        with_spare(&ROW, |chunk| {
            let found = look_up(shape, fields, chunk)?;
            let row = found.map(|_| R::from_ref(RowRef::new(chunk.row(0), columns)));
            chunk.clear();
            row.transpose()
        })
    }

    /// This handle's row, out of one that has all the table's columns.
    pub(crate) fn narrow(&self, whole: forescan_heap::Row<'_>) -> Result<R>
    where
        R: Row,
    {
        let Binding { positions, columns, .. } = &*self.binding;
        with_spare(&ROW, |chunk| {
            let row = R::from_ref(RowRef::picked(whole, positions, columns, chunk));
            chunk.clear();
            row
        })
    }
}

thread_local! {
    static ROW: Cell<Chunk> = Cell::default();
}

impl<R> Clone for Table<R> {
    fn clone(&self) -> Self {
        Self { binding: self.binding.clone(), row: PhantomData }
    }
}

impl<R> std::fmt::Debug for Table<R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Table").field(&self.name()).finish()
    }
}
