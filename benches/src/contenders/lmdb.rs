//! LMDB, through `heed`, with a tree of rows by position and a tree for each index.
//!
//! | Setting | Why |
//! |---|---|
//! | `MDB_INTEGERKEY`, `MDB_INTEGERDUP` | Keys compare as machine words |
//! | `MDB_DUPSORT`, `MDB_DUPFIXED` | Its own form for an index with repeated keys |
//! | `MDB_APPEND` | Loads need no search, and leave pages full |
//! | Read-ahead left on | `MDB_NORDAHEAD` is for databases larger than memory |
//!
//! Commits are durable, which is its default. The OS cache is its pool, so it has no os-warm state.

use std::{ops::RangeInclusive, path::Path, time::Instant};

use anyhow::{Context, Result};
use heed::byteorder::NativeEndian;
use heed::types::{Bytes, U64};
use heed::{CommitOrAbort, Database, DatabaseFlags, Env, EnvOpenOptions, IntegerComparator};
use heed::{PutFlags, RoTxn, RwTxn};

use super::record::{self, Field};
use super::{Cache, Contender, LoadTimes, Scanned, Session, names};
use crate::workloads::{Answer, Row, Scan, Table};

type Word = U64<NativeEndian>;
type Tree = Database<'static, Word, Bytes, IntegerComparator>;
type IndexTree = Database<'static, Word, Word, IntegerComparator>;

/// Address space, not disk: the file grows as it is filled.
const MAP_BYTES: usize = 16 << 30;

/// Integer keys are unsigned. Flipping the sign bit keeps the order of signed ones.
fn to_word(key: i64) -> u64 {
    (key ^ i64::MIN).cast_unsigned()
}

fn from_word(word: u64) -> i64 {
    word.cast_signed() ^ i64::MIN
}

pub struct Lmdb;

impl Contender for Lmdb {
    fn name(&self) -> &'static str {
        names::LMDB
    }

    fn supports(&self, cache: Cache) -> bool {
        matches!(cache, Cache::Warm | Cache::Cold)
    }

    fn load(&self, folder: &Path, table: &Table, rows: &[Row]) -> Result<LoadTimes> {
        let open = Open::new(folder, table)?;
        let start = Instant::now();
        let mut transaction = open.env.write_txn()?;
        open.append_rows(&mut transaction, rows)?;
        transaction.commit()?;

        let loaded = Instant::now();
        let mut transaction = open.env.write_txn()?;
        for (index, tree) in table.indexes.iter().zip(&open.indexes) {
            let mut previous = None;
            for (key, position) in record::index_entries(index, rows) {
                let repeated = previous.replace(key) == Some(key);
                let flags = if repeated { PutFlags::APPEND_DUP } else { PutFlags::APPEND };
                tree.put_with_flags(&mut transaction, flags, &to_word(key), &position)?;
            }
        }
        transaction.commit()?;
        Ok(LoadTimes { rows: loaded - start, indexes: loaded.elapsed() })
    }

    fn open(&self, folder: &Path, table: &Table, _: Cache) -> Result<Box<dyn Session>> {
        Ok(Box::new(Open::new(folder, table)?))
    }
}

struct Open {
    table: Table,
    env: Env,
    rows: Tree,
    indexes: Vec<IndexTree>,
}

impl Open {
    fn new(folder: &Path, table: &Table) -> Result<Self> {
        #[expect(unsafe_code, reason = "heed has no safe way to map a file")]
        // SAFETY: the folder is the harness's own, and nothing but LMDB writes to it.
        let env = unsafe { EnvOpenOptions::new().map_size(MAP_BYTES).max_dbs(8).open(folder)? };
        let tree = |name, unique: bool| -> heed::Result<Tree> {
            let made = env.create_databases_and_commit(env.write_txn()?, |opener, transaction| {
                let options = opener.database_options().types::<Word, Bytes>();
                let mut options = options.key_comparator::<IntegerComparator>();
                if !unique {
                    #[expect(deprecated, reason = "its replacement would change the tree's type")]
                    let integers = DatabaseFlags::INTEGER_DUP;
                    options.flags(DatabaseFlags::DUP_SORT | DatabaseFlags::DUP_FIXED | integers);
                }
                options.name(name).create(transaction).map(CommitOrAbort::<_, ()>::Commit)
            });
            Ok(made?.unwrap_commit())
        };
        let rows = tree("rows", true)?;
        let indexes = table.indexes.iter().map(|i| Ok(tree(i.name, i.unique)?.remap_data_type()));
        let indexes = indexes.collect::<Result<_>>()?;
        Ok(Self { table: *table, env, rows, indexes })
    }

    fn index(&self, scan: &Scan) -> Result<IndexTree> {
        let position = self.table.indexes.iter().position(|index| *index == scan.index);
        Ok(self.indexes[position.context("no such index")?])
    }

    /// Returns the position of the first row.
    fn append_rows(&self, transaction: &mut RwTxn, rows: &[Row]) -> Result<u64> {
        let first = self.rows.len(transaction)?;
        let mut buffer = Vec::new();
        for (row, position) in rows.iter().zip(first..) {
            record::encode(row, &mut buffer);
            self.rows.put_with_flags(transaction, PutFlags::APPEND, &position, &buffer)?;
        }
        Ok(first)
    }

    fn fetch(&self, transaction: &RoTxn, position: u64, field: Field) -> Result<i64> {
        let row = self.rows.get(transaction, &position)?;
        row.and_then(|row| field.read(row)).context("a row is missing")
    }
}

impl Session for Open {
    fn scan(&mut self, scan: &Scan) -> Result<Scanned> {
        let (transaction, index) = (self.env.read_txn()?, self.index(scan)?);
        let (field, limit) = (Field::summed_by(scan), scan.limit.unwrap_or(usize::MAX));
        let term = |entry: heed::Result<(u64, u64)>| match entry? {
            (key, _) if scan.is_index_only() => Ok(from_word(key)),
            (_, position) => self.fetch(&transaction, position, field),
        };
        let keys = to_word(scan.from)..=to_word(scan.to);
        let answer: Result<Answer> = if scan.unordered {
            let positions = record::in_storage_order(index.range(&transaction, &keys)?)?;
            positions.map(|position| self.fetch(&transaction, position, field)).collect()
        } else if scan.reverse {
            index.rev_range(&transaction, &keys)?.take(limit).map(term).collect()
        } else {
            index.range(&transaction, &keys)?.take(limit).map(term).collect()
        };
        Ok(answer?.into())
    }

    fn look_up(&mut self, scan: &Scan, keys: &[i64]) -> Result<Answer> {
        let (transaction, index) = (self.env.read_txn()?, self.index(scan)?);
        let field = Field::summed_by(scan);
        let found = keys.iter().filter_map(|&k| index.get(&transaction, &to_word(k)).transpose());
        found.map(|position| self.fetch(&transaction, position?, field)).collect()
    }

    fn count(&mut self, scan: &Scan, keys: RangeInclusive<i64>) -> Result<u64> {
        let transaction = self.env.read_txn()?;
        let keys = to_word(*keys.start())..=to_word(*keys.end());
        let mut entries = self.index(scan)?.range(&transaction, &keys)?;
        Ok(entries.try_fold(0, |count, entry| entry.map(|_| count + 1))?)
    }

    fn insert(&mut self, rows: &[Row]) -> Result<()> {
        let mut transaction = self.env.write_txn()?;
        let first = self.append_rows(&mut transaction, rows)?;
        for (index, tree) in self.table.indexes.iter().zip(&self.indexes) {
            for (row, position) in rows.iter().zip(first..) {
                tree.put(&mut transaction, &to_word(row[index.column].number()), &position)?;
            }
        }
        Ok(transaction.commit()?)
    }
}
