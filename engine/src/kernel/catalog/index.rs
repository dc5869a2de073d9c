//! An index of an open database: who may use it, and the checking of keys against its columns.

use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use forescan_bufmgr::{FileId, PagedFile};
use forescan_executor::{Index, KeyCodec, KeyColumn, Ranges};
use forescan_heap::{Datum, Vector};
use forescan_index::MAX_KEY;
use parking_lot::{Mutex, MutexGuard};

use super::{Datums, NEVER, dropped};
use crate::kernel::manifest::{FileEntry, IndexDefinition, IndexEntry};
use crate::kernel::settings::Settings;
use crate::{Column, Error, Result, Schema, ValueRef};

const UNIQUE_LOCKS: usize = 64;

pub(crate) struct IndexState {
    /// The id of its first file, which it keeps when it is rebuilt.
    pub(crate) id: FileId,
    /// As [`IndexEntry::keys_since`].
    pub(crate) keys_since: FileId,
    pub(crate) name: String,
    pub(crate) definition: IndexDefinition,
    /// The key's columns, then the included ones.
    pub(crate) columns: Vec<Column>,
    pub(crate) index: Arc<Index>,
    /// As [`IndexEntry::seed`].
    seed: u64,
    /// Older views may see versions that have no entry, so they cannot use the index.
    pub(crate) created_at: AtomicU64,
    dropped_at: AtomicU64,
    unique_locks: [Mutex<()>; UNIQUE_LOCKS],
}

impl IndexState {
    pub(crate) fn new(
        entry: IndexEntry,
        file: Arc<PagedFile>,
        schema: &Schema,
        settings: &Settings,
    ) -> Arc<Self> {
        let method = entry.definition.method.open(file, entry.seed, settings.hash_mask);
        Self::with_codec(entry, schema, |codec| Index::new(method, codec))
    }

    /// The same entries in the same file, for a new shape that names or places things otherwise.
    pub(crate) fn reshaped(&self, entry: IndexEntry, schema: &Schema) -> Arc<Self> {
        Self::with_codec(entry, schema, |codec| Index { codec, ..Index::clone(&self.index) })
    }

    fn with_codec(
        IndexEntry { id, keys_since, name, definition, seed, .. }: IndexEntry,
        schema: &Schema,
        index: impl FnOnce(KeyCodec) -> Index,
    ) -> Arc<Self> {
        let mut columns = Vec::new();
        let mut codec = KeyCodec { columns: Vec::new(), key_len: definition.key.len() };
        for (position, key) in definition.positions(schema) {
            let column = &schema.columns()[position];
            let (kind, nullable) = (column.ty().kind(), column.is_nullable());
            let (descending, ignores_case) = (key.is_descending(), key.ignores_case());
            codec.columns.push(KeyColumn {
                column: position,
                kind,
                nullable,
                descending,
                ignores_case,
            });
            columns.push(column.clone());
        }
        Arc::new(Self {
            id,
            keys_since,
            name,
            definition,
            columns,
            index: Arc::new(index(codec)),
            seed,
            created_at: 0.into(),
            dropped_at: NEVER.into(),
            unique_locks: [const { Mutex::new(()) }; _],
        })
    }

    #[inline]
    pub(crate) fn codec(&self) -> &KeyCodec {
        &self.index.codec
    }

    #[inline]
    pub(crate) fn file(&self) -> &Arc<PagedFile> {
        self.index.method.file()
    }

    pub(crate) fn entry(&self) -> IndexEntry {
        let (name, definition) = (self.name.clone(), self.definition.clone());
        let Self { id, keys_since, seed, .. } = *self;
        IndexEntry { id, keys_since, name, file: FileEntry::of(self.file()), definition, seed }
    }

    /// Fails unless view number `serial` can use the index.
    #[inline]
    pub(crate) fn check_usable(&self, serial: u64) -> Result<()> {
        if self.dropped_at.load(SeqCst) <= serial {
            return Err(dropped("index", &self.name));
        }
        if self.created_at.load(SeqCst) <= serial { Ok(()) } else { Err(Error::Conflict) }
    }

    pub(crate) fn mark_dropped(&self, serial: u64) {
        self.dropped_at.store(serial, SeqCst);
        self.index.is_dropped.store(true, SeqCst);
    }

    /// Lets one writer of a unique key through at a time, so that the second always sees the first.
    pub(crate) fn lock_key(&self, key: &[u8]) -> MutexGuard<'_, ()> {
        let hash = key.iter().fold(0u8, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte));
        self.unique_locks[usize::from(hash) % UNIQUE_LOCKS].lock()
    }

    /// Checks a prefix of the key, and the bounds on the column after it, and adds their range.
    #[inline]
    pub(crate) fn push_range<'v>(
        &self,
        values: impl Iterator<Item = ValueRef<'v>>,
        bounds: [Bound<ValueRef<'_>>; 2],
        ranges: &mut Ranges,
    ) -> Result<()> {
        let mut prefix = Datums::new();
        self.push_datums(values, &mut prefix)?;
        let has_bounds = !matches!(bounds, [Bound::Unbounded, Bound::Unbounded]);
        if !self.index.capabilities.is_ordered
            && (has_bounds || prefix.len() < self.codec().key_len)
        {
            return Err(self.needs_whole_key());
        }
        let bounds = match has_bounds {
            true => self.key_column(prefix.len())?.bounds(bounds)?,
            false => Some([Bound::Unbounded; 2]),
        };
        match bounds {
            Some(bounds) => ranges.push(&self.codec().columns, &prefix, bounds),
            None => ranges.push_empty(),
        }
        Ok(())
    }

    /// As [`KeyCodec::encode`], but refuses a key that is too long.
    #[inline(always)]
    pub(crate) fn encode<'v>(
        &self,
        value: impl Fn(usize) -> Datum<'v>,
        key: &mut Vec<u8>,
    ) -> Result<Option<usize>> {
        let start = key.len();
        let unique_prefix = self.codec().encode(value, key);
        Error::check_size(key.len() - start, self.index.capabilities.longest_key, || {
            format!(
                "the size in bytes of an entry of index {:?} (its values, plus 1 for each text or \
                 bytes column, each column that allows NULL, and each byte 0 or 1 within a value)",
                self.name
            )
        })?;
        Ok(unique_prefix)
    }

    /// Checks values against the key's first columns. The list is large, so it is filled where it stands.
    #[inline]
    pub(crate) fn push_datums<'v>(
        &self,
        values: impl Iterator<Item = ValueRef<'v>>,
        datums: &mut Datums<'v>,
    ) -> Result<()> {
        for (place, value) in values.enumerate() {
            datums.push(self.key_column(place)?.datum(value)?);
        }
        Ok(())
    }

    /// The key's nth column, for which a value has been given.
    #[inline]
    fn key_column(&self, place: usize) -> Result<&Column> {
        self.columns[..self.codec().key_len].get(place).ok_or_else(|| {
            let (name, key) = (&self.name, self.definition.key_text());
            Error::invalid(format!("too many values for the key of index {name:?}, which is {key}"))
        })
    }

    /// The error for a search that an index with no order cannot make.
    #[cold]
    pub(crate) fn needs_whole_key(&self) -> Error {
        let (name, method, key) = (&self.name, self.definition.method, self.definition.key_text());
        Error::invalid(format!(
            "the {method} index {name:?}, which is {key}, finds only whole keys: look up a value for \
             each of its columns, or use a B-tree index to scan a range, a part of a key or all keys"
        ))
    }

    /// The error for a second entry like this one.
    #[cold]
    pub(crate) fn duplicate(&self, entry: &[u8]) -> Error {
        // It was encoded a moment ago, so it can be described.
        Error::Duplicate { index: self.name.clone(), key: self.describe(entry).unwrap_or_default() }
    }

    /// An entry's key, as `column = value, …`.
    pub(crate) fn describe(&self, entry: &[u8]) -> Option<String> {
        let mut vectors = Vec::new();
        for (place, column) in self.columns[..self.codec().key_len].iter().enumerate() {
            let mut values = Vector::new(column.ty().kind());
            self.codec().decode(place, entry, &mut values).ok()?;
            vectors.push((values, column.ty()));
        }
        Some(self.describe_values(
            vectors.iter().map(|(values, ty)| ValueRef::from_datum(values.get(0), *ty)),
        ))
    }

    /// The same, for the values of its first columns.
    pub(crate) fn describe_values<'v>(&self, values: impl Iterator<Item = ValueRef<'v>>) -> String {
        let part = |(column, value): (&Column, ValueRef<'_>)| {
            let length = match value {
                ValueRef::Text(text) => text.len(),
                ValueRef::Bytes(bytes) => bytes.len(),
                _ => 0,
            };
            match value {
                // A key of a hash index can be megabytes long, which no message should be.
                _ if length > MAX_KEY => format!("{} = a value of {length} bytes", column.name()),
                ValueRef::Text(text) => format!("{} = {text:?}", column.name()),
                value => format!("{} = {value}", column.name()),
            }
        };
        Vec::from_iter(self.columns.iter().zip(values).map(part)).join(", ")
    }
}
