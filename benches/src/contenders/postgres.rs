//! PostgreSQL, as a private server with one cluster for each table.
//!
//! | Setting | Why |
//! |---|---|
//! | `shared_buffers` | Holds the data |
//! | `io_method=io_uring`, `effective_io_concurrency=128` | Asynchronous I/O, as deep as forescan's |
//! | `debug_io_direct=data` | In the cold-direct state only |
//! | Sequential scans, sorts and parallel scans off | The benchmark is of index scans |
//! | Bitmap scans for an unordered scan alone, with `work_mem` for an exact bitmap | Its best plan there |
//! | `jit=off` | Disabled plan types inflate costs, which would compile queries too simple to gain |
//! | `wal_level=minimal`, binary `COPY FREEZE`, indexes last | Its advice for loading; pages end all-visible |
//! | `maintenance_work_mem`, `max_wal_size` | Sorts in memory, and no checkpoint in mid-load |
//!
//! A scan is planned before the clock starts. Look-ups are one query, and a transaction's rows one
//! `COPY`, so that neither pays a round trip for each row.

use std::{cell::OnceCell, ops::RangeInclusive, path::Path, time::Instant};

use anyhow::{Context, Result, ensure};
use postgres::binary_copy::BinaryCopyInWriter;
use postgres::types::{ToSql, Type};
use postgres::{Client, Statement};

use super::postgres_server::{Programs, Server};
use super::{CACHE_BYTES, Cache, Contender, LoadTimes, Scanned, Session, Setup, names, sql};
use crate::workloads::{Answer, Kind, Row, Scan, Table, Value};

const SETTINGS: &str = "effective_io_concurrency=128 enable_seqscan=off enable_bitmapscan=off \
    enable_sort=off enable_hashjoin=off enable_mergejoin=off max_parallel_workers_per_gather=0 \
    jit=off wal_level=minimal max_wal_senders=0 maintenance_work_mem=1GB max_wal_size=4GB \
    autovacuum=off max_connections=4";
const BITMAP_SCANS: &str =
    "SET enable_bitmapscan=on; SET enable_indexscan=off; SET work_mem='64MB'";
const IO_URING: &str = "io_method=io_uring";

pub fn contenders(setup: &Setup) -> Result<Vec<Box<dyn Contender>>> {
    let Some(folder) = &setup.pg_bin else { return Ok(Vec::new()) };
    let programs = Programs(std::path::absolute(folder)?);
    eprintln!("{}", programs.version()?);
    Ok(vec![Box::new(Postgres { programs, has_io_uring: OnceCell::new() })])
}

struct Postgres {
    programs: Programs,
    has_io_uring: OnceCell<bool>,
}

impl Postgres {
    fn start(&self, folder: &Path, table: &Table, cache: Cache) -> Result<Open> {
        let mut settings: Vec<_> = SETTINGS.split_whitespace().map(String::from).collect();
        settings.push(format!("shared_buffers={}MB", CACHE_BYTES >> 20));
        let has_io_uring = self.has_io_uring.get_or_init(|| {
            let accepted = self.programs.accepts(folder, IO_URING);
            if !accepted {
                eprintln!("warning: this PostgreSQL has no io_uring, and runs without it");
            }
            accepted
        });
        settings.extend(has_io_uring.then(|| IO_URING.into()));
        settings.extend((cache == Cache::ColdDirect).then(|| "debug_io_direct=data".into()));
        let (client, _server) = self.programs.start(folder, &settings)?;
        Ok(Open { table: *table, prepared: None, client, _server })
    }
}

impl Contender for Postgres {
    fn name(&self) -> &'static str {
        names::POSTGRES
    }

    fn supports(&self, _: Cache) -> bool {
        true
    }

    fn load(&self, folder: &Path, table: &Table, rows: &[Row]) -> Result<LoadTimes> {
        self.programs.create_cluster(folder)?;
        let mut open = self.start(folder, table, Cache::Warm)?;
        let (name, columns, fill) = (table.name, sql::columns(table), table.fill_factor);

        let start = Instant::now();
        let create = format!("BEGIN; CREATE TABLE {name} ({columns}) WITH (fillfactor = {fill})");
        open.client.batch_execute(&create)?;
        open.copy(rows, ", FREEZE")?;
        open.client.batch_execute("COMMIT")?;
        let loaded = Instant::now();
        for index in table.indexes {
            open.client.batch_execute(&sql::create_index(table, index))?;
        }
        let times = LoadTimes { rows: loaded - start, indexes: loaded.elapsed() };
        open.client.batch_execute(&format!("VACUUM (FREEZE, ANALYZE) {name}"))?;
        Ok(times)
    }

    fn open(&self, folder: &Path, table: &Table, cache: Cache) -> Result<Box<dyn Session>> {
        Ok(Box::new(self.start(folder, table, cache)?))
    }
}

/// The fields drop in order, so the client leaves before the server stops.
struct Open {
    table: Table,
    prepared: Option<(String, Statement)>,
    client: Client,
    _server: Server,
}

impl Open {
    /// Prepares a statement, unless it was the last to be prepared.
    fn statement(&mut self, text: String) -> Result<Statement> {
        let statement = match self.prepared.take() {
            Some((last, statement)) if last == text => statement,
            _ => self.client.prepare(&text)?,
        };
        self.prepared = Some((text, statement.clone()));
        Ok(statement)
    }

    fn answer(&mut self, query: String, parameters: &[&(dyn ToSql + Sync)]) -> Result<Answer> {
        let query = self.statement(query)?;
        let row = self.client.query_one(&query, parameters)?;
        Ok(Answer { rows: row.try_get::<_, i64>(0)?.try_into()?, total: row.try_get(1)? })
    }

    fn copy(&mut self, rows: &[Row], options: &str) -> Result<()> {
        let types = self.table.columns.iter().map(|column| match column.kind {
            Kind::I32 => Type::INT4,
            Kind::I64 => Type::INT8,
            Kind::F64 => Type::FLOAT8,
            Kind::Text => Type::TEXT,
        });
        let types: Vec<_> = types.collect();
        let copy = format!("COPY {} FROM STDIN (FORMAT binary{options})", self.table.name);
        let copy = self.statement(copy)?;
        let mut writer = BinaryCopyInWriter::new(self.client.copy_in(&copy)?, &types);
        for row in rows {
            writer.write_raw(row.iter().map(parameter))?;
        }
        writer.finish()?;
        Ok(())
    }
}

fn parameter(value: &Value) -> &(dyn ToSql + Sync) {
    match value {
        Value::I32(value) => value,
        Value::I64(value) => value,
        Value::F64(value) => value,
        Value::Text(value) => value,
    }
}

impl Session for Open {
    fn prepare(&mut self, scan: &Scan) -> Result<()> {
        let query = sql::scan(scan, self.table.name);
        if scan.unordered {
            self.client.batch_execute(BITMAP_SCANS)?;
        }
        self.client.batch_execute(&format!("PREPARE scan AS {query}"))?;
        let plan = self.client.query("EXPLAIN EXECUTE scan", &[])?;
        let plan = plan.iter().map(|line| line.get(0)).collect::<Vec<&str>>().join("\n");
        let wanted = match scan {
            _ if scan.unordered => "Bitmap Heap Scan",
            _ if scan.is_index_only() => "Index Only Scan",
            _ => "Index Scan",
        };
        ensure!(plan.contains(wanted), "the plan has no {wanted}:\n{plan}");
        self.statement("EXECUTE scan".into()).map(drop)
    }

    fn scan(&mut self, _: &Scan) -> Result<Scanned> {
        Ok(self.answer("EXECUTE scan".into(), &[]).context("running the prepared scan")?.into())
    }

    fn look_up(&mut self, scan: &Scan, keys: &[i64]) -> Result<Answer> {
        let (table, key, sum) = (self.table.name, scan.key_column().name, scan.sum_column().name);
        let query = format!(
            "SELECT count(*), coalesce(sum({sum}), 0)::bigint
             FROM unnest($1::bigint[]) AS wanted JOIN {table} ON {key} = wanted"
        );
        self.answer(query, &[&keys])
    }

    fn count(&mut self, scan: &Scan, keys: RangeInclusive<i64>) -> Result<u64> {
        let (table, key) = (self.table.name, scan.key_column().name);
        let query = format!(
            "SELECT count(*), 0::bigint FROM {table} WHERE {key} BETWEEN $1::bigint AND $2::bigint"
        );
        Ok(self.answer(query, &[keys.start(), keys.end()])?.rows)
    }

    fn insert(&mut self, rows: &[Row]) -> Result<()> {
        let [row] = rows else { return self.copy(rows, "") };
        let places: Vec<_> = (1..=row.len()).map(|place| format!("${place}")).collect();
        let insert = format!("INSERT INTO {} VALUES ({})", self.table.name, places.join(","));
        let insert = self.statement(insert)?;
        self.client.execute(&insert, &row.iter().map(parameter).collect::<Vec<_>>())?;
        Ok(())
    }
}
