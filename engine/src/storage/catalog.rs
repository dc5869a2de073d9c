//! The tables and indexes of an open database.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use forescan_btree::{BTree, MAX_KEY};
use forescan_bufmgr::{FileId, PagedFile};
use forescan_executor::{Encoded, KeyCodec, KeyColumn};
use forescan_heap::{Cells, Datum, Layout};
use parking_lot::{Mutex, MutexGuard, RwLock};
use smallvec::SmallVec;

use super::manifest::{FileEntry, IndexDefinition, IndexEntry, TableEntry};
use super::records::RowCounts;
use super::vacuum::Debt;
use crate::{Column, Error, IndexColumn, Result, Schema, ValueRef};

const UNIQUE_LOCKS: usize = 64;
/// The serial number of a view that will never be.
pub(crate) const NEVER: u64 = u64::MAX;

/// A value for each of some columns.
pub(crate) type Datums<'a> = SmallVec<[Datum<'a>; 16]>;

pub(crate) struct TableState {
    pub(crate) name: String,
    pub(crate) heap: Arc<forescan_heap::Table>,
    pub(crate) fill_factor: u8,
    shape: RwLock<Arc<Shape>>,
    /// Shared by each write of a row; held alone to change the shape, or to check the table.
    pub(crate) gate: RwLock<()>,
    /// Held by vacuum, and by whoever must exclude it.
    pub(crate) upkeep: Mutex<()>,
    pub(crate) debt: Debt,
    /// The rows of all transactions whose commit has been logged.
    pub(crate) rows: AtomicU64,
    /// The first view that sees the table's loaded rows.
    pub(crate) created_at: u64,
    /// A transaction with an older view that has used the table cannot commit.
    pub(crate) changed_at: AtomicU64,
    pub(crate) dropped_at: AtomicU64,
}

/// A table's columns and indexes. A change makes a new one; an old one still reads every row.
#[derive(Clone)]
pub(crate) struct Shape {
    pub(crate) schema: Schema,
    pub(crate) layout: Arc<Layout>,
    pub(crate) indexes: Vec<Arc<IndexState>>,
}

impl Shape {
    pub(crate) fn new(schema: Schema, indexes: Vec<Arc<IndexState>>) -> Self {
        let columns = schema.columns().iter();
        let layout = Layout::new(
            columns
                .map(|column| (column.ty().kind(), column.is_nullable(), column.default_datum())),
        );
        Self { schema, layout: Arc::new(layout), indexes }
    }

    pub(crate) fn position(&self, column: &str) -> Result<usize> {
        let names = self.schema.columns().iter().map(Column::name);
        self.schema.position(column).ok_or_else(|| Error::not_found("column", column, names))
    }

    pub(crate) fn index(&self, name: &str) -> Result<&Arc<IndexState>> {
        let names = self.indexes.iter().map(|index| &index.name);
        self.indexes
            .iter()
            .find(|index| index.name == name)
            .ok_or_else(|| Error::not_found("index", name, names))
    }

    /// Puts `values` into `row` at `positions`, checks the whole, and encodes it.
    #[inline]
    pub(crate) fn encode<'v>(
        &self,
        (positions, mut values): (&[usize], impl Iterator<Item = ValueRef<'v>>),
        row: &mut Datums<'v>,
        encoded: &mut Vec<u8>,
    ) -> Result<()> {
        let (columns, mut given) = (self.schema.columns(), 0);
        for (&position, value) in positions.iter().zip(&mut values) {
            row[position] = columns[position].datum(value)?;
            given += 1;
        }
        given += values.count();
        if given != positions.len() {
            return Err(Error::invalid(format!(
                "a row has {given} values, and the table {} columns",
                positions.len()
            )));
        }
        let mut size = 0;
        for (value, column) in row.iter().zip(columns) {
            if matches!(value, Datum::Null) && !column.is_nullable() {
                return Err(Error::invalid(format!(
                    "column {:?} does not allow NULL",
                    column.name()
                )));
            }
            size += value.as_bytes().map_or(0, <[u8]>::len);
        }
        Error::check_size(size, crate::MAX_ROW_BYTES, || "the size of a row in bytes".into())?;
        self.layout.encode(row, encoded);
        Ok(())
    }
}

impl TableState {
    pub(crate) fn new(
        name: String,
        heap: forescan_heap::Table,
        fill_factor: u8,
        shape: Shape,
        rows: u64,
    ) -> Self {
        Self {
            name,
            heap: Arc::new(heap),
            fill_factor,
            shape: RwLock::new(Arc::new(shape)),
            gate: RwLock::new(()),
            upkeep: Mutex::new(()),
            debt: Debt::default(),
            rows: AtomicU64::new(rows),
            created_at: 0,
            changed_at: AtomicU64::new(0),
            dropped_at: AtomicU64::new(NEVER),
        }
    }

    /// A table goes by the id of its file of rows.
    #[inline]
    pub(crate) fn id(&self) -> FileId {
        self.heap.rows.file().id()
    }

    #[inline]
    pub(crate) fn shape(&self) -> Arc<Shape> {
        self.shape.read().clone()
    }

    pub(crate) fn set_shape(&self, shape: Shape) {
        *self.shape.write() = Arc::new(shape);
    }

    /// Fails if the table had been dropped when view number `serial` was made.
    #[inline]
    pub(crate) fn check_exists(&self, serial: u64) -> Result<()> {
        let dropped_at = self.dropped_at.load(SeqCst);
        if dropped_at > serial || dropped_at == NEVER {
            Ok(())
        } else {
            Err(dropped("table", &self.name))
        }
    }

    pub(crate) fn count_commit(&self, counts: RowCounts) {
        self.rows.fetch_add(counts.added.wrapping_sub(counts.removed), Relaxed);
        self.heap.rows.add_garbage(counts.removed);
        self.debt.count_inserts(counts.added.saturating_sub(counts.removed));
    }

    pub(crate) fn count_abort(&self, counts: RowCounts) {
        self.heap.rows.add_garbage(counts.added);
    }

    /// Every file of the table and its indexes.
    pub(crate) fn files(&self) -> Vec<Arc<PagedFile>> {
        let shape = self.shape();
        let indexes = shape.indexes.iter().map(|index| index.file());
        self.heap.heaps().map(|heap| heap.file()).into_iter().chain(indexes).cloned().collect()
    }

    /// The table as it is now, given its number of rows.
    pub(crate) fn entry(&self, rows: u64) -> TableEntry {
        let shape = self.shape();
        TableEntry {
            name: self.name.clone(),
            schema: shape.schema.clone(),
            fill_factor: self.fill_factor,
            rows,
            heaps: self.heap.heaps().map(|heap| (file_entry(heap.file()), heap.garbage())),
            indexes: shape.indexes.iter().map(|index| index.entry()).collect(),
        }
    }
}

fn file_entry(file: &PagedFile) -> FileEntry {
    FileEntry { id: file.id(), pages: file.settled_pages() }
}

fn dropped(what: &str, name: &str) -> Error {
    Error::invalid(format!("the {what} {name:?} has been dropped"))
}

/// An index without its tree: what its entries are made of.
pub(crate) struct IndexKeys {
    pub(crate) name: String,
    pub(crate) definition: IndexDefinition,
    /// The key's columns, then the included ones.
    pub(crate) columns: Vec<Column>,
    pub(crate) codec: KeyCodec,
}

impl IndexKeys {
    pub(crate) fn new(name: String, definition: IndexDefinition, schema: &Schema) -> Self {
        let columns: Vec<_> = definition
            .columns
            .iter()
            .map(|&(position, _)| schema.columns()[position].clone())
            .collect();
        let key_columns =
            definition.columns.iter().zip(&columns).map(|(&(position, descending), column)| {
                KeyColumn {
                    column: position,
                    kind: column.ty().kind(),
                    nullable: column.is_nullable(),
                    descending,
                }
            });
        let codec = KeyCodec { columns: key_columns.collect(), key_len: definition.key_len };
        Self { name, definition, columns, codec }
    }

    pub(crate) fn key_columns(&self) -> Vec<IndexColumn> {
        let named = self.columns.iter().zip(&self.codec.columns).take(self.codec.key_len);
        named
            .map(|(column, key)| {
                if key.descending {
                    IndexColumn::desc(column.name())
                } else {
                    IndexColumn::asc(column.name())
                }
            })
            .collect()
    }

    pub(crate) fn included_columns(&self) -> Vec<String> {
        self.columns[self.codec.key_len..].iter().map(|column| column.name().into()).collect()
    }

    /// Appends an entry without its TID. `value` gives the value of the nth column of the index.
    #[inline]
    pub(crate) fn encode<'v>(
        &self,
        value: impl Fn(usize) -> Datum<'v>,
        key: &mut Vec<u8>,
    ) -> Result<Encoded> {
        let start = key.len();
        let encoded = self.codec.encode(value, key);
        Error::check_size(key.len() - start, MAX_KEY, || {
            format!(
                "the size in bytes of an entry of index {:?} (its values, plus 1 for each text or \
                 bytes column, each column that allows NULL, and each byte 0 or 1 within a value)",
                self.name
            )
        })?;
        Ok(encoded)
    }

    /// Checks values against the key's columns, from the `first`th on.
    #[inline]
    pub(crate) fn datums<'v>(
        &self,
        first: usize,
        values: impl Iterator<Item = ValueRef<'v>>,
    ) -> Result<Datums<'v>> {
        let mut datums = Datums::new();
        for (place, value) in (first..).zip(values) {
            if place >= self.codec.key_len {
                let columns: Vec<_> = self.key_columns().iter().map(ToString::to_string).collect();
                let (name, columns) = (&self.name, columns.join(", "));
                return Err(Error::invalid(format!(
                    "too many values for the key of index {name:?}, which is ({columns})"
                )));
            }
            datums.push(self.columns[place].datum(value)?);
        }
        Ok(datums)
    }

    /// The error for a second entry like this one.
    #[cold]
    pub(crate) fn duplicate(&self, entry: &[u8]) -> Error {
        let (mut cells, places) = (Cells::default(), Vec::from_iter(0..self.codec.key_len));
        // It was encoded a moment ago.
        let _ = self.codec.decode(&places, entry, &mut cells);
        let parts =
            cells.cells().iter().zip(&self.columns).map(
                |(&cell, column)| match ValueRef::from_datum(cells.get(cell), column.ty()) {
                    ValueRef::Text(text) => format!("{} = {text:?}", column.name()),
                    value => format!("{} = {value}", column.name()),
                },
            );
        Error::Duplicate { index: self.name.clone(), key: parts.collect::<Vec<_>>().join(", ") }
    }
}

pub(crate) struct IndexState {
    keys: IndexKeys,
    pub(crate) index: Arc<forescan_executor::Index>,
    /// Older views may see versions that have no entry, so they cannot use the index.
    pub(crate) created_at: u64,
    dropped_at: AtomicU64,
    unique_locks: [Mutex<()>; UNIQUE_LOCKS],
}

impl std::ops::Deref for IndexState {
    type Target = IndexKeys;

    #[inline]
    fn deref(&self) -> &IndexKeys {
        &self.keys
    }
}

impl IndexState {
    pub(crate) fn new(keys: IndexKeys, tree: BTree, created_at: u64) -> Arc<Self> {
        let index = Arc::new(forescan_executor::Index {
            tree,
            codec: keys.codec.clone(),
            is_dropped: false.into(),
        });
        Arc::new(Self {
            keys,
            index,
            created_at,
            dropped_at: NEVER.into(),
            unique_locks: [const { Mutex::new(()) }; _],
        })
    }

    #[inline]
    pub(crate) fn file(&self) -> &Arc<PagedFile> {
        self.index.tree.file()
    }

    pub(crate) fn entry(&self) -> IndexEntry {
        IndexEntry {
            name: self.name.clone(),
            file: file_entry(self.file()),
            definition: self.definition.clone(),
        }
    }

    /// Fails unless view number `serial` can use the index.
    #[inline]
    pub(crate) fn check_usable(&self, serial: u64) -> Result<()> {
        if self.dropped_at.load(SeqCst) <= serial {
            return Err(dropped("index", &self.name));
        }
        if self.created_at <= serial { Ok(()) } else { Err(Error::Conflict) }
    }

    pub(crate) fn mark_dropped(&self, serial: u64) {
        self.dropped_at.store(serial, SeqCst);
        self.index.is_dropped.store(true, SeqCst);
    }

    /// Makes writers of one unique key take turns, so that the second always sees the first.
    pub(crate) fn lock_key(&self, key: &[u8]) -> MutexGuard<'_, ()> {
        let hash = key.iter().fold(0u8, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte));
        self.unique_locks[usize::from(hash) % UNIQUE_LOCKS].lock()
    }
}
