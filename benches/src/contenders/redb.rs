//! redb, with a tree of rows by position and a tree for each index.
//!
//! Its cache holds the data. Loads go through a cursor at the end of each tree, as its documentation
//! shows for ascending keys. A unique index is keyed by the key alone, so that a look-up is one `get`.
//! Commits are durable, which is its default.

use std::ops::{Bound, RangeInclusive};
use std::{path::Path, time::Instant};

use anyhow::{Context, Result};
use redb::{Builder, Database, ReadOnlyTable, ReadableDatabase, ReadableTable};
use redb::{ReadableTableMetadata, TableDefinition, WriteTransaction};

use super::record::{self, Field};
use super::{CACHE_BYTES, Cache, Contender, LoadTimes, Scanned, Session, names};
use crate::workloads::{Answer, Index, Row, Scan, Table};

const ROWS: TableDefinition<u64, &[u8]> = TableDefinition::new("rows");

fn unique(index: &Index) -> TableDefinition<'static, i64, u64> {
    TableDefinition::new(index.name)
}

fn with_duplicates(index: &Index) -> TableDefinition<'static, (i64, u64), ()> {
    TableDefinition::new(index.name)
}

fn connect(folder: &Path) -> Result<Database> {
    Ok(Builder::new().set_cache_size(CACHE_BYTES).create(folder.join("data.redb"))?)
}

pub struct Redb;

impl Contender for Redb {
    fn name(&self) -> &'static str {
        names::REDB
    }

    fn load(&self, folder: &Path, table: &Table, rows: &[Row]) -> Result<LoadTimes> {
        let database = connect(folder)?;
        let start = Instant::now();
        let transaction = database.begin_write()?;
        append_rows(&transaction, rows)?;
        transaction.commit()?;

        let loaded = Instant::now();
        let transaction = database.begin_write()?;
        for index in table.indexes {
            let mut entries = record::index_entries(index, rows).into_iter();
            if index.unique {
                let mut tree = transaction.open_table(unique(index))?;
                let mut end = tree.upper_bound_mut(Bound::<i64>::Unbounded)?;
                entries.try_for_each(|(key, position)| end.insert_before(key, position))?;
                end.close()?;
            } else {
                let mut tree = transaction.open_table(with_duplicates(index))?;
                let mut end = tree.upper_bound_mut(Bound::<(i64, u64)>::Unbounded)?;
                entries.try_for_each(|entry| end.insert_before(entry, ()))?;
                end.close()?;
            }
        }
        transaction.commit()?;
        Ok(LoadTimes { rows: loaded - start, indexes: loaded.elapsed() })
    }

    fn open(&self, folder: &Path, table: &Table, _: Cache) -> Result<Box<dyn Session>> {
        Ok(Box::new(Open { table: *table, database: connect(folder)? }))
    }
}

/// Returns the position of the first row.
fn append_rows(transaction: &WriteTransaction, rows: &[Row]) -> Result<u64> {
    let mut tree = transaction.open_table(ROWS)?;
    let first = tree.len()?;
    let mut end = tree.upper_bound_mut(Bound::<u64>::Unbounded)?;
    let mut buffer = Vec::new();
    for (row, position) in rows.iter().zip(first..) {
        record::encode(row, &mut buffer);
        end.insert_before(position, buffer.as_slice())?;
    }
    end.close()?;
    Ok(first)
}

fn fetch(rows: &ReadOnlyTable<u64, &[u8]>, position: u64, field: Field) -> Result<i64> {
    rows.get(position)?.and_then(|row| field.read(row.value())).context("a row is missing")
}

fn add_up(
    scan: &Scan,
    rows: &ReadOnlyTable<u64, &[u8]>,
    mut entries: impl DoubleEndedIterator<Item = redb::Result<(i64, u64)>>,
) -> Result<Answer> {
    let field = Field::summed_by(scan);
    if scan.unordered {
        return record::in_storage_order(entries)?.map(|row| fetch(rows, row, field)).collect();
    }
    std::iter::from_fn(|| if scan.reverse { entries.next_back() } else { entries.next() })
        .take(scan.limit.unwrap_or(usize::MAX))
        .map(|entry| match entry? {
            (key, _) if scan.is_index_only() => Ok(key),
            (_, position) => fetch(rows, position, field),
        })
        .collect()
}

struct Open {
    table: Table,
    database: Database,
}

impl Session for Open {
    fn scan(&mut self, scan: &Scan) -> Result<Scanned> {
        let transaction = self.database.begin_read()?;
        let rows = transaction.open_table(ROWS)?;
        let answer = if scan.index.unique {
            let index = transaction.open_table(unique(&scan.index))?;
            let entries = index.range(scan.from..=scan.to)?;
            add_up(scan, &rows, entries.map(|e| e.map(|(key, row)| (key.value(), row.value()))))?
        } else {
            let index = transaction.open_table(with_duplicates(&scan.index))?;
            let entries = index.range((scan.from, 0)..=(scan.to, u64::MAX))?;
            add_up(scan, &rows, entries.map(|entry| entry.map(|(key, _)| key.value())))?
        };
        Ok(answer.into())
    }

    fn look_up(&mut self, scan: &Scan, keys: &[i64]) -> Result<Answer> {
        let transaction = self.database.begin_read()?;
        let rows = transaction.open_table(ROWS)?;
        let index = transaction.open_table(unique(&scan.index))?;
        let field = Field::summed_by(scan);
        let found = keys.iter().filter_map(|key| index.get(key).transpose());
        found.map(|position| fetch(&rows, position?.value(), field)).collect()
    }

    fn count(&mut self, scan: &Scan, keys: RangeInclusive<i64>) -> Result<u64> {
        let index = self.database.begin_read()?.open_table(unique(&scan.index))?;
        Ok(index.range(keys)?.try_fold(0, |count, entry| entry.map(|_| count + 1))?)
    }

    fn insert(&mut self, rows: &[Row]) -> Result<()> {
        let transaction = self.database.begin_write()?;
        let first = append_rows(&transaction, rows)?;
        for index in self.table.indexes {
            let mut entries = rows.iter().map(|row| row[index.column].number()).zip(first..);
            if index.unique {
                let mut tree = transaction.open_table(unique(index))?;
                entries.try_for_each(|(key, position)| tree.insert(key, position).map(drop))?;
            } else {
                let mut tree = transaction.open_table(with_duplicates(index))?;
                entries.try_for_each(|entry| tree.insert(entry, ()).map(drop))?;
            }
        }
        Ok(transaction.commit()?)
    }
}
