//! An index's columns, and the checking of keys against them.

use forescan_executor::{Encoded, KeyCodec, KeyColumn};
use forescan_heap::{Datum, Vector};
use forescan_index::MAX_KEY;

use super::Datums;
use crate::kernel::manifest::IndexDefinition;
use crate::{Column, Error, IndexColumn, Result, Schema, ValueRef};

/// An index without its file: what its entries are made of.
pub(crate) struct IndexKeys {
    pub(crate) name: String,
    pub(crate) definition: IndexDefinition,
    /// The key's columns, then the included ones.
    pub(crate) columns: Vec<Column>,
    pub(crate) codec: KeyCodec,
    longest_key: usize,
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
        let longest_key = definition.method.capabilities().longest_key;
        Self { name, definition, columns, codec, longest_key }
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
        Error::check_size(key.len() - start, self.longest_key, || {
            format!(
                "the size in bytes of an entry of index {:?} (its values, plus 1 for each text or \
                 bytes column, each column that allows NULL, and each byte 0 or 1 within a value)",
                self.name
            )
        })?;
        Ok(encoded)
    }

    /// Checks values against the key's first columns.
    #[inline]
    pub(crate) fn datums<'v>(
        &self,
        values: impl Iterator<Item = ValueRef<'v>>,
    ) -> Result<Datums<'v>> {
        let mut datums = Datums::new();
        for (place, value) in values.enumerate() {
            datums.push(self.key_column(place)?.datum(value)?);
        }
        Ok(datums)
    }

    /// The key's nth column, for which a value has been given.
    #[inline]
    pub(crate) fn key_column(&self, place: usize) -> Result<&Column> {
        self.columns[..self.codec.key_len].get(place).ok_or_else(|| {
            Error::invalid(format!("too many values for the key of index {}", self.name_and_key()))
        })
    }

    /// The error for a search that an index with no order cannot make.
    #[cold]
    pub(crate) fn needs_whole_key(&self) -> Error {
        Error::invalid(format!(
            "the {} index {}, finds only whole keys: look up a value for each of its columns, or use a \
             B-tree index to scan a range, a part of a key, all keys, or by conditions alone",
            self.definition.method,
            self.name_and_key()
        ))
    }

    #[cold]
    fn name_and_key(&self) -> String {
        let columns: Vec<_> = self.key_columns().iter().map(ToString::to_string).collect();
        format!("{:?}, which is ({})", self.name, columns.join(", "))
    }

    /// The error for a second entry like this one.
    #[cold]
    pub(crate) fn duplicate(&self, entry: &[u8]) -> Error {
        // It was encoded a moment ago, so it can be described.
        Error::Duplicate { index: self.name.clone(), key: self.describe(entry).unwrap_or_default() }
    }

    /// An entry's key, as `column = value, …`.
    pub(crate) fn describe(&self, entry: &[u8]) -> Option<String> {
        let mut parts = Vec::new();
        for (place, column) in self.columns[..self.codec.key_len].iter().enumerate() {
            let mut values = Vector::new(column.ty().kind());
            self.codec.decode(place, entry, &mut values).ok()?;
            let length = values.get(0).as_bytes().map_or(0, <[u8]>::len);
            parts.push(match ValueRef::from_datum(values.get(0), column.ty()) {
                // A key of a hash index can be megabytes long, which no message should be.
                _ if length > MAX_KEY => format!("{} = a value of {length} bytes", column.name()),
                ValueRef::Text(text) => format!("{} = {text:?}", column.name()),
                value => format!("{} = {value}", column.name()),
            });
        }
        Some(parts.join(", "))
    }
}
