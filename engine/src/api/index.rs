//! The handle of an index, and how one is described.

use std::sync::Arc;

use crate::kernel::catalog::{IndexKeys, IndexState, Shape};
use crate::kernel::manifest::IndexDefinition;
use crate::types::schema::check_name;
use crate::{Column, Error, IndexColumn, IndexMethod, Pages, Record, Result, Table};

const MOST_COLUMNS: usize = 32;

/// An index of a table of `R`s. It is cheap to clone, and does not keep the database open.
///
#[doc = shop!()]
/// let largest = orders.index("largest").on([asc("customer"), desc("total")]).include(["id"]).create()?;
/// assert_eq!(db.snapshot().get(&largest, 3)?.unwrap().total, 93.0);
/// # Ok::<(), forescan::Error>(())
/// ```
pub struct Index<R = Record> {
    table: Table<R>,
    state: Arc<IndexState>,
}

impl<R> Index<R> {
    pub(crate) fn new(table: Table<R>, state: Arc<IndexState>) -> Self {
        Self { table, state }
    }

    /// The index's name.
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// Its table.
    #[inline]
    pub fn table(&self) -> &Table<R> {
        &self.table
    }

    /// The columns of its key, in order.
    pub fn key_columns(&self) -> &[Column] {
        &self.state.columns[..self.state.codec.key_len]
    }

    /// The index's pages, to bring them into the cache or drop them from it.
    pub fn pages(&self) -> Pages {
        Pages::new(self.table.database().clone(), vec![self.state.file().clone()])
    }

    #[inline]
    pub(crate) fn state(&self) -> &Arc<IndexState> {
        &self.state
    }
}

impl<R> Clone for Index<R> {
    fn clone(&self) -> Self {
        Self { table: self.table.clone(), state: self.state.clone() }
    }
}

impl<R> std::fmt::Debug for Index<R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Index").field(&self.table.name()).field(&self.name()).finish()
    }
}

/// The description of an index, from [`Table::index`].
#[must_use = "nothing is built until `create` is called"]
#[derive(Debug)]
pub struct IndexBuilder<R = Record> {
    table: Table<R>,
    name: String,
    key: Vec<IndexColumn>,
    included: Vec<String>,
    is_unique: bool,
    method: IndexMethod,
}

impl<R> IndexBuilder<R> {
    pub(crate) fn new(table: Table<R>, name: &str) -> Self {
        let (key, included, is_unique, method) = Default::default();
        Self { table, name: name.into(), key, included, is_unique, method }
    }

    /// The columns of the key: names, or [`asc`](crate::asc) and [`desc`](crate::desc) of names.
    pub fn on(self, columns: impl IntoIterator<Item = impl Into<IndexColumn>>) -> Self {
        Self { key: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Columns to keep in the index besides, so that scans of them need not read the table.
    pub fn include(self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { included: columns.into_iter().map(|name| name.as_ref().into()).collect(), ..self }
    }

    /// Allows no two rows to have the same key, unless it holds a NULL.
    pub fn unique(self) -> Self {
        Self { is_unique: true, ..self }
    }

    /// The kind of index, which is a B-tree unless this says otherwise.
    ///
    /// A [hash index](IndexMethod::Hash) serves all that gives whole keys: `get`, `get_many`, `update`,
    /// `delete`, `prefix`, `prefixes` and the inner side of a `join`. It has no order, so it refuses
    /// ranges, `reverse`, cursors, tokens and merge joins, as well as descending and included columns.
    ///
    #[doc = shop!()]
    /// use forescan::IndexMethod;
    ///
    /// let by_customer = orders.index("hashed").on(["customer"]).using(IndexMethod::Hash).create()?;
    /// assert_eq!(db.snapshot().scan(&by_customer).prefixes([3, 5]).count()?, 20);
    /// assert!(db.snapshot().scan(&by_customer).range(3..5).count().is_err());
    /// # Ok::<(), forescan::Error>(())
    /// ```
    pub fn using(self, method: IndexMethod) -> Self {
        Self { method, ..self }
    }

    /// Builds the index, or returns the one of this name if it is just as described.
    ///
    /// Readers go on during a build. The table's writers wait, and transactions that had already
    /// used the table get [`Error::Conflict`].
    ///
    /// # Errors
    /// [`Error::Duplicate`] names a key that is not unique, and [`Error::Mismatch`] says how an
    /// existing index differs. Either way, nothing has changed.
    pub fn create(self) -> Result<Index<R>> {
        let (db, shape) = (self.table.database().upgrade()?, self.table.state().shape());
        let definition = self.definition(&shape)?;
        let index = match shape.index(&self.name) {
            Ok(existing) => existing.clone(),
            Err(_) => {
                db.storage().create_index(self.table.state(), &self.name, definition.clone())?
            }
        };
        if index.definition != definition {
            let (stored, wanted) = (
                describe(&index),
                describe(&IndexKeys::new(self.name.clone(), definition, &shape.schema)),
            );
            return Err(Error::Mismatch {
                name: self.name,
                differences: vec![format!("it is {stored}, not {wanted}")],
            });
        }
        Ok(Index::new(self.table, index))
    }

    fn definition(&self, shape: &Shape) -> Result<IndexDefinition> {
        check_name(&self.name)?;
        if self.key.is_empty() {
            return Err(Error::invalid(format!(
                "the index {:?} needs at least one key column",
                self.name
            )));
        }
        Error::check_size(self.key.len() + self.included.len(), MOST_COLUMNS, || {
            "the number of columns in an index".into()
        })?;
        self.check_method()?;
        let key = self.key.iter().map(|column| (column.name(), column.is_descending()));
        let mut columns = Vec::new();
        for (name, descending) in key.chain(self.included.iter().map(|name| (&name[..], false))) {
            let position = shape.position(name)?;
            if columns.iter().any(|&(other, _)| other == position) {
                return Err(Error::invalid(format!(
                    "the index {:?} names the column {name:?} twice",
                    self.name
                )));
            }
            columns.push((position, descending));
        }
        let Self { method, is_unique, .. } = *self;
        Ok(IndexDefinition { method, is_unique, key_len: self.key.len(), columns })
    }

    fn check_method(&self) -> Result<()> {
        let (method, can) = (self.method, self.method.capabilities());
        if !can.returns_keys && !self.included.is_empty() {
            return Err(Error::invalid(format!(
                "a {method} index stores no values, so {:?} cannot include columns: leave them out, \
                 or use a B-tree index",
                self.name
            )));
        }
        match self.key.iter().find(|column| column.is_descending() && !can.is_ordered) {
            Some(column) => Err(Error::invalid(format!(
                "a {method} index has no order, so the column {:?} of {:?} cannot be descending: \
                 leave that out, or use a B-tree index",
                column.name(),
                self.name
            ))),
            None => Ok(()),
        }
    }
}

fn describe(keys: &IndexKeys) -> String {
    let key: Vec<_> = keys.key_columns().iter().map(ToString::to_string).collect();
    let (unique, included) =
        (if keys.definition.is_unique { "unique " } else { "" }, keys.included_columns());
    let including = if included.is_empty() {
        String::new()
    } else {
        format!(" including ({})", included.join(", "))
    };
    let using = match keys.definition.method {
        IndexMethod::BTree => String::new(),
        method => format!(" using {method}"),
    };
    format!("{unique}on ({}){including}{using}", key.join(", "))
}
