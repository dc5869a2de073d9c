//! forescan, through its public API, with its default settings apart from the cache's size.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use forescan::{Database, Index, IoMethod};

use super::{CACHE_BYTES, Cache, Contender, LoadTimes, Scanned, Session, names};
use crate::workloads::{Answer, Row, Scan, Table, engine};

#[derive(Clone, Copy)]
struct Forescan {
    name: &'static str,
    io: IoMethod,
    prefetch: bool,
}

pub fn contenders() -> Vec<Box<dyn Contender>> {
    let configurations = [
        (names::FORESCAN, IoMethod::Auto, true),
        (names::DIRECT, IoMethod::Auto, true),
        (names::WORKER, IoMethod::Worker, true),
        (names::SYNC, IoMethod::Sync, true),
        (names::NO_PREFETCH, IoMethod::Auto, false),
        (names::WORKER_NO_PREFETCH, IoMethod::Worker, false),
        (names::SYNC_NO_PREFETCH, IoMethod::Sync, false),
    ];
    configurations.map(|(name, io, prefetch)| Box::new(Forescan { name, io, prefetch }) as _).into()
}

impl Contender for Forescan {
    fn name(&self) -> &'static str {
        self.name
    }

    fn store(&self) -> &'static str {
        names::FORESCAN
    }

    fn supports(&self, cache: Cache) -> bool {
        match self.name {
            names::FORESCAN => cache != Cache::ColdDirect,
            names::DIRECT => cache == Cache::ColdDirect,
            _ => true,
        }
    }

    fn load(&self, folder: &Path, table: &Table, rows: &[Row]) -> Result<LoadTimes> {
        let db = Database::create(folder)?;
        let started = Instant::now();
        let stored = engine::load(&db, table, rows.iter().copied())?;
        let rows = started.elapsed();
        engine::create_indexes(&stored, table)?;
        let indexes = started.elapsed() - rows;
        db.close()?;
        Ok(LoadTimes { rows, indexes })
    }

    fn open(&self, folder: &Path, table: &Table, cache: Cache) -> Result<Box<dyn Session>> {
        let settings =
            Database::builder().cache_size(CACHE_BYTES).io_method(self.io).prefetch(self.prefetch);
        let db = settings.direct_io(cache == Cache::ColdDirect).open(folder)?;
        Ok(Box::new(Open { table: db.open_table(table.name)?, db }))
    }
}

#[derive(Clone)]
struct Open {
    db: Database,
    table: forescan::Table,
}

impl Open {
    fn index(&self, scan: &Scan) -> Result<Index> {
        Ok(self.table.open_index(scan.index.name)?)
    }
}

impl Session for Open {
    fn scan(&mut self, scan: &Scan) -> Result<Scanned> {
        let (answer, stats) = engine::run(&self.db, scan)?;
        Ok(Scanned { answer, pages_read: Some(stats.heap_pages_read + stats.index_pages_read) })
    }

    fn look_up(&mut self, scan: &Scan, keys: &[i64]) -> Result<Answer> {
        let (snapshot, index, mut answer) =
            (self.db.snapshot(), self.index(scan)?, Answer::default());
        let mut cursor = snapshot.scan(&index).select([scan.sum_column().name]).cursor()?;
        for key in keys {
            cursor.rescan(key)?;
            if let Some(row) = cursor.next()? {
                answer.add(engine::term(row, scan.sum_column().kind)?);
            }
        }
        Ok(answer)
    }

    fn count(&mut self, scan: &Scan, keys: RangeInclusive<i64>) -> Result<u64> {
        Ok(self.db.snapshot().scan(&self.index(scan)?).range(keys).count()?)
    }

    fn insert(&mut self, rows: &[Row]) -> Result<()> {
        let mut values = Vec::new();
        Ok(self.db.write(|tx| {
            rows.iter()
                .try_for_each(|row| tx.insert_values(&self.table, engine::values(row, &mut values)))
        })?)
    }

    fn share(&self) -> Option<Box<dyn Session>> {
        Some(Box::new(self.clone()))
    }
}
