//! SQLite, as bundled by `rusqlite`.
//!
//! | Setting | Why |
//! |---|---|
//! | `page_size=8192` | As many rows a read as the others get |
//! | `cache_size` | Holds the data |
//! | `mmap_size` | Saves a copy, but is not always faster, so it runs both ways and the better counts |
//! | `locking_mode=EXCLUSIVE`, no mutex | No system call or lock for each transaction |
//! | `journal_mode=WAL`, `synchronous=FULL` | Its fastest durable commit |
//! | A rollback journal while loading | New pages are written once, where the WAL writes them twice |
//! | Indexes last, `threads`, `temp_store=MEMORY` | A parallel sort in memory |
//!
//! Statements are prepared once. SQLite has no fill factor, so its tables are always packed.

use std::{ops::RangeInclusive, path::Path, time::Instant};

use anyhow::Result;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension, params_from_iter};

use super::{CACHE_BYTES, Cache, Contender, LoadTimes, Scanned, Session, names, sql};
use crate::workloads::{Answer, Index, Row, Scan, Table, Value};

pub fn contenders() -> Vec<Box<dyn Contender>> {
    vec![Box::new(Sqlite::Cached), Box::new(Sqlite::Mapped), Box::new(Sqlite::Clustered)]
}

#[derive(Clone, Copy, PartialEq)]
enum Sqlite {
    Cached,
    Mapped,
    /// In place of each index, a copy of the table in that index's order and under its name.
    Clustered,
}

impl Sqlite {
    fn connect(self, folder: &Path) -> Result<Connection> {
        let connection = Connection::open(folder.join("data.sqlite"))?;
        let map_bytes = if self == Self::Mapped { CACHE_BYTES } else { 0 };
        let cache_kib = CACHE_BYTES >> 10;
        let threads = std::thread::available_parallelism()?;
        connection.execute_batch(&format!(
            "PRAGMA page_size=8192; PRAGMA locking_mode=EXCLUSIVE; PRAGMA synchronous=FULL;
             PRAGMA cache_size=-{cache_kib}; PRAGMA mmap_size={map_bytes};
             PRAGMA temp_store=MEMORY; PRAGMA threads={threads};"
        ))?;
        Ok(connection)
    }
}

impl Contender for Sqlite {
    fn name(&self) -> &'static str {
        match self {
            Self::Cached => names::SQLITE,
            Self::Mapped => names::SQLITE_MMAP,
            Self::Clustered => names::SQLITE_CLUSTERED,
        }
    }

    fn store(&self) -> &'static str {
        if *self == Self::Mapped { names::SQLITE } else { self.name() }
    }

    fn writes(&self) -> bool {
        *self != Self::Clustered
    }

    fn load(&self, folder: &Path, table: &Table, rows: &[Row]) -> Result<LoadTimes> {
        let mut session = Open { kind: *self, table: *table, connection: self.connect(folder)? };
        let clustered = *self == Self::Clustered;
        let temporary = if clustered { "TEMP" } else { "" };
        let create = format!("CREATE {temporary} TABLE {} ({})", table.name, sql::columns(table));
        session.connection.execute_batch(&create)?;

        let start = Instant::now();
        session.insert(rows)?;
        let loaded = Instant::now();
        for index in table.indexes {
            let build = if clustered { clustered_copy } else { sql::create_index };
            session.connection.execute_batch(&build(table, index))?;
        }
        let times = LoadTimes { rows: loaded - start, indexes: loaded.elapsed() };
        // VACUUM packs a clustered copy's pages, as CREATE INDEX does an index's.
        let tidy = if clustered { "VACUUM;" } else { "" };
        session.connection.execute_batch(&format!("{tidy} PRAGMA journal_mode=WAL"))?;
        Ok(times)
    }

    fn open(&self, folder: &Path, table: &Table, _: Cache) -> Result<Box<dyn Session>> {
        Ok(Box::new(Open { kind: *self, table: *table, connection: self.connect(folder)? }))
    }
}

fn clustered_copy(table: &Table, index: &Index) -> String {
    let (key, number) = (table.columns[index.column].name, table.columns[0].name);
    let mut columns = sql::columns(table);
    let (order, layout) = if index.unique {
        // Only a primary key of exactly this type becomes the rowid.
        columns = columns.replace("bigint", "integer");
        (key.to_owned(), "")
    } else {
        (format!("{key}, {number}"), "WITHOUT ROWID")
    };
    let (copy, source) = (index.name, table.name);
    format!(
        "CREATE TABLE {copy} ({columns}, PRIMARY KEY ({order})) {layout};
         INSERT INTO {copy} SELECT * FROM {source} ORDER BY {order}"
    )
}

struct Open {
    kind: Sqlite,
    table: Table,
    connection: Connection,
}

impl Open {
    fn source(&self, scan: &Scan) -> String {
        match self.kind {
            Sqlite::Clustered => scan.index.name.to_owned(),
            _ => format!("{} INDEXED BY {}", self.table.name, scan.index.name),
        }
    }

    fn query(&self, scan: &Scan) -> String {
        let (table, key, source) = (self.table.name, scan.key_column().name, self.source(scan));
        if !scan.unordered || self.kind == Sqlite::Clustered {
            return sql::scan(scan, &source);
        }
        // It sorts the list of an `IN`, and so visits the rows in storage order.
        let (from, to, sum) = (scan.from, scan.to, scan.sum_column().name);
        format!(
            "SELECT count(*), coalesce(sum({sum}), 0) FROM {table} NOT INDEXED
             WHERE rowid IN (SELECT rowid FROM {source} WHERE {key} BETWEEN {from} AND {to})"
        )
    }

    fn execute(&self, statement: &str) -> Result<()> {
        self.connection.prepare_cached(statement)?.execute([])?;
        Ok(())
    }
}

impl Session for Open {
    fn prepare(&mut self, scan: &Scan) -> Result<()> {
        self.connection.prepare_cached(&self.query(scan))?;
        Ok(())
    }

    fn scan(&mut self, scan: &Scan) -> Result<Scanned> {
        let mut query = self.connection.prepare_cached(&self.query(scan))?;
        let (rows, total): (i64, i64) = query.query_row([], |row| row.try_into())?;
        Ok(Answer { rows: rows.try_into()?, total }.into())
    }

    fn look_up(&mut self, scan: &Scan, keys: &[i64]) -> Result<Answer> {
        let (key, sum, source) =
            (scan.key_column().name, scan.sum_column().name, self.source(scan));
        let query = format!("SELECT {sum} FROM {source} WHERE {key} = ?");
        let mut query = self.connection.prepare_cached(&query)?;
        let mut answer = Answer::default();
        self.execute("BEGIN")?;
        for key in keys {
            if let Some(term) = query.query_row([key], |row| row.get::<_, f64>(0)).optional()? {
                answer.add(term as i64);
            }
        }
        self.execute("COMMIT")?;
        Ok(answer)
    }

    fn count(&mut self, scan: &Scan, keys: RangeInclusive<i64>) -> Result<u64> {
        let (key, source) = (scan.key_column().name, self.source(scan));
        let query = format!("SELECT count(*) FROM {source} WHERE {key} BETWEEN ? AND ?");
        let mut query = self.connection.prepare_cached(&query)?;
        Ok(query.query_row(keys.into_inner(), |row| row.get::<_, i64>(0))?.try_into()?)
    }

    fn insert(&mut self, rows: &[Row]) -> Result<()> {
        let places = vec!["?"; self.table.columns.len()].join(",");
        let insert = format!("INSERT INTO {} VALUES ({places})", self.table.name);
        let mut insert = self.connection.prepare_cached(&insert)?;
        self.execute("BEGIN")?;
        for row in rows {
            insert.execute(params_from_iter(row.iter().map(|value| match *value {
                Value::F64(value) => ValueRef::Real(value),
                Value::Text(value) => ValueRef::Text(value.as_bytes()),
                integer => ValueRef::Integer(integer.number()),
            })))?;
        }
        self.execute("COMMIT")
    }
}
