//! Changes to the tables' names and columns, and the version that says which have been made.

use forescan_heap::{Chunk, Datum};

use super::binding::match_columns;
use crate::kernel::catalog::{Datums, Generation};
use crate::kernel::migration::Drafts;
use crate::types::schema::check_name;
use crate::types::value::Made;
use crate::{Column, Database, Error, Record, Result, Row, RowRef, Schema, Type, TypedRow};

/// Changes to some tables that are made together or not at all, from [`Database::migrate`] or
/// [`Database::alter`]. Each step sees the names and columns that the steps before it have left.
///
/// Readers go on, and a snapshot from before keeps the tables as they were. The writers of each table
/// wait from its first step to the end, and transactions that had used it get [`Error::Conflict`].
///
/// A handle from before goes on working if all its columns are still there with the same types,
/// whatever their names are now. Otherwise it gives [`Error::Invalid`], and the table must be opened
/// again.
pub struct Migration<'m, 'db>(&'m mut Drafts<'db>);

impl Database {
    /// Runs a migration and stores its `version`, in one atomic change. If the database has reached that
    /// version already it does nothing, so a program can call all its migrations at each start, in order.
    /// Returns whether it ran this one.
    ///
    /// A database with no tables only takes the version. So a program that migrates first, and then
    /// opens its tables, creates them in their latest form.
    ///
    #[doc = shop!()]
    /// #[derive(Row)]
    /// struct Sale { id: u64, buyer: u64, cents: i64 }
    /// #[derive(Row)]
    /// struct OldSale { id: u64, buyer: u64, total: f64 }
    ///
    /// for _start in 0..2 {
    ///     db.migrate(1, |change| {
    ///         change.rename_table("orders", "sales")?;
    ///         change.rename_column("sales", "customer", "buyer")?;
    ///         change.rewrite("sales", |OldSale { id, buyer, total }| {
    ///             Ok(Sale { id, buyer, cents: (total * 100.0).round() as i64 })
    ///         })
    ///     })?;
    /// }
    /// let by_id = db.table::<Sale>("sales")?.open_index("by_id")?;
    /// assert_eq!(db.snapshot().get(&by_id, 7)?.unwrap().cents, 700);
    /// assert_eq!(db.schema_version(), 1);
    /// # Ok::<(), forescan::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `steps` or the commit fails, nothing has changed. `steps` can read the database, but any
    /// other way to write it gives [`Error::Invalid`].
    pub fn migrate(
        &self,
        version: u64,
        steps: impl FnOnce(&mut Migration<'_, '_>) -> Result<()>,
    ) -> Result<bool> {
        ensure!(version > 0, "a new database has version 0, so migrations begin at 1");
        self.migrate_to(|stored| Ok((stored < version).then_some(version)), steps)
    }

    /// Takes the database from version `from` back to version `to` by `steps`, so that an older program
    /// can run again. It does nothing if the database is below `from`, and fails if it is above: later
    /// migrations must be undone first.
    ///
    #[doc = shop!()]
    /// db.migrate(1, |change| change.rename_column("orders", "customer", "buyer"))?;
    /// db.migrate_back(1, 0, |change| change.rename_column("orders", "buyer", "customer"))?;
    /// assert!(db.table::<Order>("orders").is_ok());
    /// assert_eq!(db.schema_version(), 0);
    /// # Ok::<(), forescan::Error>(())
    /// ```
    pub fn migrate_back(
        &self,
        from: u64,
        to: u64,
        steps: impl FnOnce(&mut Migration<'_, '_>) -> Result<()>,
    ) -> Result<bool> {
        ensure!(to < from, "going back from version {from} cannot lead to version {to}");
        let next_version = |stored| {
            ensure!(
                stored <= from,
                "the database has version {stored}, not {from}: undo that first"
            );
            Ok((stored == from).then_some(to))
        };
        self.migrate_to(next_version, steps)
    }

    fn migrate_to(
        &self,
        next_version: impl Fn(u64) -> Result<Option<u64>>,
        steps: impl FnOnce(&mut Migration<'_, '_>) -> Result<()>,
    ) -> Result<bool> {
        let mut has_tables = false;
        let is_stored = self.storage().migrate(next_version, |drafts| {
            has_tables = drafts.names().next().is_some();
            if has_tables { steps(&mut Migration(drafts)) } else { Ok(()) }
        })?;
        Ok(is_stored && has_tables)
    }

    /// Like [`migrate`](Self::migrate), for a change that has no version and is always made.
    ///
    #[doc = shop!()]
    /// db.alter(|change| change.drop_column("orders", "total"))?;
    /// assert_eq!(orders.schema().to_string(), "id:u64,customer:u64");
    /// # Ok::<(), forescan::Error>(())
    /// ```
    pub fn alter(&self, steps: impl FnOnce(&mut Migration<'_, '_>) -> Result<()>) -> Result<()> {
        self.storage().alter(|drafts| steps(&mut Migration(drafts)))
    }

    /// The version of the last [migration](Self::migrate), or 0.
    pub fn schema_version(&self) -> u64 {
        self.storage().schema_version()
    }
}

impl Migration<'_, '_> {
    /// Whether there is a table of this name.
    pub fn has_table(&self, name: &str) -> bool {
        self.0.names().any(|(its_name, _)| its_name == name)
    }

    /// Gives a table another name.
    pub fn rename_table(&mut self, table: &str, name: &str) -> Result<()> {
        check_name(name)?;
        let is_taken = self.has_table(name);
        let draft = self.0.of(table)?;
        if is_taken {
            return Err(Error::AlreadyExists { what: "table", name: name.into() });
        }
        draft.name = name.into();
        Ok(())
    }

    /// Gives an index another name. Its tokens stay valid.
    pub fn rename_index(&mut self, table: &str, index: &str, name: &str) -> Result<()> {
        check_name(name)?;
        let draft = self.0.of(table)?;
        let place = draft.index_named(index)?;
        if draft.index_named(name).is_ok() {
            return Err(Error::AlreadyExists { what: "index", name: name.into() });
        }
        draft.indexes[place].name = name.into();
        Ok(())
    }

    /// Drops an index, as one must before dropping a column that it has.
    pub fn drop_index(&mut self, table: &str, index: &str) -> Result<()> {
        let draft = self.0.of(table)?;
        draft.indexes.remove(draft.index_named(index)?);
        Ok(())
    }

    /// Adds a column at the end, as [`Table::add_column`](crate::Table::add_column) does.
    pub fn add_column(&mut self, table: &str, column: Column) -> Result<()> {
        let draft = self.0.of(table)?;
        draft.columns = draft.columns.with_added(column)?;
        Ok(())
    }

    /// Gives a column another name, in the table and in its indexes.
    pub fn rename_column(&mut self, table: &str, column: &str, name: &str) -> Result<()> {
        self.0.of(table)?.columns.position(column)?;
        self.0.of(table)?.columns.check_name_is_free(name)?;
        self.change_column(table, column, |old| Ok(old.renamed(name)))?;
        let indexes = &mut self.0.of(table)?.indexes;
        indexes.iter_mut().for_each(|index| index.definition.rename_column(column, name));
        Ok(())
    }

    /// Drops a column that no index has. No row is rewritten: its values stay in the file, unseen,
    /// until their rows are updated or the table is [compacted](crate::Table::compact).
    pub fn drop_column(&mut self, table: &str, column: &str) -> Result<()> {
        let draft = self.0.of(table)?;
        let mut columns = draft.columns.schema.columns().to_vec();
        columns.remove(draft.columns.position(column)?);
        let columns = draft.columns.with_schema(Schema::new(columns)?)?;
        draft.check_indexes_fit(&columns)?;
        draft.columns = columns;
        Ok(())
    }

    /// Lets a column hold NULL. No row is rewritten, but the indexes that have the column are rebuilt.
    pub fn allow_null(&mut self, table: &str, column: &str) -> Result<()> {
        self.change_column(table, column, |old| Ok(old.nullable()))
    }

    /// Gives a column a type that holds its values exactly, and rebuilds the indexes that have it.
    ///
    /// | From | To | The rows |
    /// |---|---|---|
    /// | `i32` | `i64` | stay as they are |
    /// | `i32` | `f64` | are rewritten |
    /// | `i32`, `i64`, `u64` | `decimal(S)` | are rewritten |
    /// | `decimal(S)` | more decimal places | are rewritten |
    ///
    /// A value that would need more than 28 digits fails the migration. For any other change of type,
    /// use [`rewrite`](Self::rewrite).
    pub fn widen_column(&mut self, table: &str, column: &str, ty: Type) -> Result<()> {
        self.change_column(table, column, |old| {
            let is_wider = match (old.ty(), ty) {
                (Type::I32, Type::I64 | Type::F64) => true,
                (Type::I32 | Type::I64 | Type::U64, Type::Decimal(_)) => true,
                (Type::Decimal(from), Type::Decimal(to)) => from <= to,
                (from, to) => from == to,
            };
            ensure!(
                is_wider,
                "the column {column:?} is {}, and {ty} cannot hold every such value: rewrite the \
                 table to convert them",
                old.ty()
            );
            Ok(old.with_type(ty))
        })
    }

    fn change_column(
        &mut self,
        table: &str,
        column: &str,
        change: impl FnOnce(Column) -> Result<Column>,
    ) -> Result<()> {
        let draft = self.0.of(table)?;
        let (position, mut columns) =
            (draft.columns.position(column)?, draft.columns.schema.columns().to_vec());
        columns[position] = change(columns[position].clone())?;
        draft.columns.schema = Schema::new(columns)?;
        Ok(())
    }

    /// Replaces each row with what `convert` makes of it, and gives the table the columns of `New`.
    ///
    /// `Old` must have exactly the table's columns, so that none is lost by oversight. The indexes are
    /// rebuilt on the columns of the same names. It needs room for a second copy of the table.
    ///
    /// # Errors
    /// The first that `convert` returns, or [`Error::Duplicate`] if a unique index refuses the new rows.
    pub fn rewrite<Old: TypedRow, New: TypedRow>(
        &mut self,
        table: &str,
        convert: impl FnMut(Old) -> Result<New>,
    ) -> Result<()> {
        self.rewrite_as(table, Schema::new(Old::columns())?, Schema::new(New::columns())?, convert)
    }

    /// Like [`rewrite`](Self::rewrite), with rows as lists of values. The new ones are of `schema`.
    pub fn rewrite_values(
        &mut self,
        table: &str,
        schema: Schema,
        convert: impl FnMut(Record) -> Result<Record>,
    ) -> Result<()> {
        let stored = self.0.of(table)?.columns.schema.clone();
        self.rewrite_as(table, stored, schema, convert)
    }

    fn rewrite_as<Old: Row, New: Row>(
        &mut self,
        table: &str,
        old: Schema,
        new: Schema,
        mut convert: impl FnMut(Old) -> Result<New>,
    ) -> Result<()> {
        let stored: &Generation = &self.0.of(table)?.columns;
        let sources = match_columns(table, &old, &stored.schema, Default::default())?;
        let targets: Vec<_> = (0..new.columns().len()).collect();
        let (columns, mut chunk) = (stored.with_schema(new)?, Chunk::default());
        self.0.convert(table, columns, |whole, columns, encoded| {
            let new = convert(Old::from_ref(RowRef::picked(
                whole,
                &sources,
                old.columns(),
                &mut chunk,
            ))?)?;
            let made = Made::default();
            let mut row = Datums::from_elem(Datum::Null, targets.len());
            encoded.clear();
            columns.append(&targets, made.all(new.to_values()), &mut row, encoded)
        })
    }
}

impl std::fmt::Debug for Migration<'_, '_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Migration").finish_non_exhaustive()
    }
}
