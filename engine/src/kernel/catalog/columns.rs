//! A table's columns, now and as its older rows have them, and the checking of rows against them.
//!
//! A column has an id, which stays when its name, its place or its type changes. A change that
//! moves values about in a row starts a new *generation*, and leaves the older rows as they are:
//!
//! ```text
//!                    ids:  0       1          2        3
//! generation 0           id:u64  note:text  n:i32
//! generation 1           id:u64             n:i64?   done:bool=false
//! ```

use std::sync::Arc;

use forescan_heap::{Datum, Layout, StoredColumn};
use smallvec::SmallVec;

use crate::{Column, Error, Result, Schema, Type, ValueRef};

/// A value for each of some columns.
pub(crate) type Datums<'a> = SmallVec<[Datum<'a>; 16]>;

/// Columns with their ids.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Generation {
    pub(crate) schema: Schema,
    pub(crate) ids: Vec<u16>,
    /// No id is used twice, so nothing can take a new column for one that was dropped.
    pub(crate) next_id: u16,
}

impl Generation {
    pub(crate) fn first(schema: Schema) -> Self {
        let next_id = schema.columns().len() as u16;
        Self { schema, ids: (0..next_id).collect(), next_id }
    }

    pub(crate) fn position(&self, column: &str) -> Result<usize> {
        let names = self.schema.columns().iter().map(Column::name);
        self.schema.position(column).ok_or_else(|| Error::not_found("column", column, names))
    }

    pub(crate) fn position_of_id(&self, id: u16) -> Option<usize> {
        self.ids.iter().position(|&other| other == id)
    }

    /// All of the column at `position` that decides how its values are stored.
    pub(crate) fn storage_of(&self, position: usize) -> (u16, Type, bool) {
        let column = &self.schema.columns()[position];
        (self.ids[position], column.ty(), column.is_nullable())
    }

    /// Other columns. Those whose names are here keep their ids.
    pub(crate) fn with_schema(&self, schema: Schema) -> Result<Self> {
        let (mut ids, mut next_id) = (Vec::new(), self.next_id);
        for column in schema.columns() {
            let known = self.schema.position(column.name());
            ids.push(known.map_or(next_id, |position| self.ids[position]));
            next_id = (next_id.checked_add(known.is_none().into()))
                .ok_or_else(|| Error::invalid("the table has used up its column ids"))?;
        }
        Ok(Self { schema, ids, next_id })
    }

    /// The same, with one more column at the end.
    pub(crate) fn with_added(&self, column: Column) -> Result<Self> {
        ensure!(
            column.is_nullable() || column.default().is_some(),
            "the new column {:?} needs a default, or must allow NULL",
            column.name()
        );
        self.check_name_is_free(column.name())?;
        self.with_schema(Schema::new(self.schema.columns().iter().cloned().chain([column]))?)
    }

    pub(crate) fn check_name_is_free(&self, name: &str) -> Result<()> {
        match self.schema.position(name) {
            Some(_) => Err(Error::AlreadyExists { what: "column", name: name.into() }),
            None => Ok(()),
        }
    }

    /// Whether the heap can read the values of an `earlier` generation as this one has them.
    fn can_read(&self, earlier: &Self) -> bool {
        earlier.storage().into_iter().all(|(id, was, _)| {
            let ty = self.position_of_id(id).map(|position| self.storage_of(position).1);
            ty.is_none_or(|ty| ty == was || (was, ty) == (Type::I32, Type::I64))
        })
    }

    fn stored(&self) -> Vec<StoredColumn<'_>> {
        self.ids.iter().zip(self.schema.columns()).map(|(&id, column)| column.stored(id)).collect()
    }

    fn storage(&self) -> Vec<(u16, Type, bool)> {
        (0..self.ids.len()).map(|position| self.storage_of(position)).collect()
    }
}

/// Every generation that a table's rows may be of.
#[derive(Clone, Debug)]
pub(crate) struct Columns {
    /// Oldest first, and never empty.
    generations: Vec<Generation>,
    pub(crate) layout: Arc<Layout>,
}

impl Columns {
    pub(crate) fn new(generations: Vec<Generation>) -> Self {
        let layout = Layout::new(&Vec::from_iter(generations.iter().map(Generation::stored)));
        Self { generations, layout: Arc::new(layout) }
    }

    pub(crate) fn generations(&self) -> &[Generation] {
        &self.generations
    }

    #[inline]
    pub(crate) fn current(&self) -> &Generation {
        &self.generations[self.generations.len() - 1]
    }

    #[inline]
    pub(crate) fn schema(&self) -> &Schema {
        &self.current().schema
    }

    /// Columns that read the same rows as `next` describes them, unless that takes a rewrite.
    pub(crate) fn followed_by(&self, next: &Generation) -> Option<Self> {
        let mut generations = self.generations.clone();
        if next.storage().starts_with(&self.current().storage()) {
            generations.pop();
        } else if generations.len() == Layout::MOST_GENERATIONS || !next.can_read(self.current()) {
            return None;
        }
        generations.push(next.clone());
        Some(Self::new(generations))
    }

    /// Puts `values` into `row` at `positions`, checks the whole, and appends its encoding.
    #[inline]
    pub(crate) fn append<'v>(
        &self,
        positions: &[usize],
        mut values: impl Iterator<Item = ValueRef<'v>>,
        row: &mut Datums<'v>,
        encoded: &mut Vec<u8>,
    ) -> Result<()> {
        let (columns, mut given) = (self.schema().columns(), 0);
        for (&position, value) in positions.iter().zip(&mut values) {
            row[position] = columns[position].datum(value)?;
            given += 1;
        }
        given += values.count();
        let wanted = positions.len();
        ensure!(given == wanted, "a row has {given} values, and the table {wanted} columns");
        let mut size = 0;
        for (value, column) in row.iter().zip(columns) {
            let is_allowed = !matches!(value, Datum::Null) || column.is_nullable();
            ensure!(is_allowed, "column {:?} does not allow NULL", column.name());
            size += value.as_bytes().map_or(0, <[u8]>::len);
        }
        Error::check_size(size, crate::MAX_ROW_BYTES, || "the size of a row in bytes".into())?;
        self.layout.append(row, encoded);
        Ok(())
    }
}
