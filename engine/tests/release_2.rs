//! What release 2 added to the public API, as the compiler sees it. If this file stops compiling, so
//! does somebody's program. So never edit it to fit a change.

#![allow(dead_code, reason = "it spells out signatures, and runs none")]

#[macro_use]
#[path = "release_1.rs"]
mod release_1;

use std::borrow::Borrow;
use std::fmt::{Debug, Display};
use std::iter::FusedIterator;
use std::time::{Duration, SystemTime};

use forescan::*;

functions! {
    Builder::io_workers(builder: Builder, threads: usize) -> Builder;
    Builder::window_pages(builder: Builder, pages: usize) -> Builder;
    Builder::read_pages(builder: Builder, pages: usize) -> Builder;
    Builder::policy(builder: Builder, policy: Policy) -> Builder;
    Builder::least_distance(builder: Builder, requests: usize) -> Builder;
    Builder::lock_timeout(builder: Builder, timeout: Duration) -> Builder;
    Builder::in_memory(builder: Builder) -> Result<Database>;

    Database::in_memory() -> Result<Database>;
    Database::compact(db: &Database) -> Result<()>;
    Database::migrate(db: &Database, version: u64, steps: impl FnOnce(&mut Migration<'_, '_>) -> Result<()>) -> Result<bool>;
    Database::migrate_back(db: &Database, from: u64, to: u64, steps: impl FnOnce(&mut Migration<'_, '_>) -> Result<()>) -> Result<bool>;
    Database::alter(db: &Database, steps: impl FnOnce(&mut Migration<'_, '_>) -> Result<()>) -> Result<()>;
    Database::schema_version(db: &Database) -> u64;
    Database::write_once::<T>[T](db: &Database, work: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T>;
    Database::last_conflict(db: &Database) -> Option<ConflictReport>;

    Migration::has_table(change: &Migration<'_, '_>, name: &str) -> bool;
    Migration::rename_table(change: &mut Migration<'_, '_>, table: &str, name: &str) -> Result<()>;
    Migration::rename_index(change: &mut Migration<'_, '_>, table: &str, index: &str, name: &str) -> Result<()>;
    Migration::drop_index(change: &mut Migration<'_, '_>, table: &str, index: &str) -> Result<()>;
    Migration::add_column(change: &mut Migration<'_, '_>, table: &str, column: Column) -> Result<()>;
    Migration::rename_column(change: &mut Migration<'_, '_>, table: &str, column: &str, name: &str) -> Result<()>;
    Migration::drop_column(change: &mut Migration<'_, '_>, table: &str, column: &str) -> Result<()>;
    Migration::allow_null(change: &mut Migration<'_, '_>, table: &str, column: &str) -> Result<()>;
    Migration::widen_column(change: &mut Migration<'_, '_>, table: &str, column: &str, ty: Type) -> Result<()>;
    Migration::rewrite::<Old, New>[Old: TypedRow, New: TypedRow](change: &mut Migration<'_, '_>, table: &str, convert: impl FnMut(Old) -> Result<New>) -> Result<()>;
    Migration::rewrite_values(change: &mut Migration<'_, '_>, table: &str, schema: Schema, convert: impl FnMut(Record) -> Result<Record>) -> Result<()>;

    Table::compact[R](table: &Table<R>) -> Result<()>;
    Table::compact_by::<T>[R, T](table: &Table<R>, order: &Index<T>) -> Result<()>;
    Table::compacted_bytes[R](table: &Table<R>) -> Result<u64>;
    Table::inspect_overflow_page[R](table: &Table<R>, number: u32) -> Result<PageReport>;

    Index::storage_order[R](index: &Index<R>) -> Result<f64>;
    Index::next_id::<T>[R, T: for<'a> FromValue<'a>](index: &Index<R>) -> Result<T>;
    Index::key[R](index: &Index<R>) -> &[IndexColumn];
    Index::included[R](index: &Index<R>) -> &[String];
    Index::method[R](index: &Index<R>) -> IndexMethod;

    IndexBuilder::using[R](builder: IndexBuilder<R>, method: IndexMethod) -> IndexBuilder<R>;
    IndexBuilder::references::<P>[R, P](builder: IndexBuilder<R>, parent: &Index<P>, on_delete: OnDelete) -> IndexBuilder<R>;

    IndexColumn::ignore_case(column: IndexColumn) -> IndexColumn;
    IndexColumn::ignores_case(column: &IndexColumn) -> bool;

    Scan::not_equal[R](scan: Scan<R>, column: &str, value: impl AsValue) -> Scan<R>;
    Scan::is_null[R](scan: Scan<R>, column: &str) -> Scan<R>;
    Scan::is_not_null[R](scan: Scan<R>, column: &str) -> Scan<R>;
    Scan::try_filter[R](scan: Scan<R>, keep: impl FnMut(RowRef<'_>) -> Result<bool> + Send + 'static) -> Scan<R>;
    Scan::unordered[R](scan: Scan<R>) -> Scan<R>;
    Scan::and::<T>[R, T](scan: Scan<R>, other: Scan<T>) -> Scan<R>;
    Scan::or::<T>[R, T](scan: Scan<R>, other: Scan<T>) -> Scan<R>;
    Scan::split[R](scan: Scan<R>, parts: usize) -> Result<Vec<Scan<R>>>;
    Scan::estimate[R](scan: Scan<R>) -> Result<Estimate>;
    Scan::first[R: Row](scan: Scan<R>) -> Result<Option<R>>;
    Scan::batches[R](scan: Scan<R>) -> ColumnBatches;

    ColumnBatches::stats(batches: &mut ColumnBatches) -> Stats;
    ColumnData::get(column: &ColumnData, row: usize) -> ValueRef<'_>;

    Replay::run_batches(replay: Replay, batches: impl IntoIterator<Item = impl IntoIterator<Item = u32>>) -> Result<Stats>;

    Transaction::insert_all[R: Row](tx: &mut Transaction, table: &Table<R>, rows: impl IntoIterator<Item = impl Borrow<R>>) -> Result<u64>;
    Transaction::inserter::<R>['t, R](tx: &'t mut Transaction, table: &Table<R>) -> Result<Inserter<'t, R>>;
    Transaction::upsert::<R>[R: Row](tx: &mut Transaction, index: &Index<R>, row: &R) -> Result<bool>;
    Transaction::try_update::<R, E>[R: Row, E: From<Error>](tx: &mut Transaction, index: &Index<R>, key: impl Key, change: impl FnOnce(&mut R) -> Result<(), E>) -> Result<bool, E>;
    Transaction::try_update_all::<R, E>[R: Row, E: From<Error>](tx: &mut Transaction, scan: Scan<R>, change: impl FnMut(&mut R) -> Result<(), E>) -> Result<u64, E>;

    Inserter::push[R: Row](inserter: &mut Inserter<'_, R>, row: &R) -> Result<()>;
    Inserter::push_values[R](inserter: &mut Inserter<'_, R>, values: &[ValueRef<'_>]) -> Result<()>;
    Inserter::flush[R](inserter: &mut Inserter<'_, R>) -> Result<()>;
    Inserter::inserted[R](inserter: &Inserter<'_, R>) -> u64;

    ValueRef::deferred(maker: &impl MakeValue) -> ValueRef<'_>;

    ColumnValues::Bool(values: Vec<bool>) -> ColumnValues;
    ColumnValues::I32(values: Vec<i32>) -> ColumnValues;
    ColumnValues::I64(values: Vec<i64>) -> ColumnValues;
    ColumnValues::U64(values: Vec<u64>) -> ColumnValues;
    ColumnValues::F64(values: Vec<f64>) -> ColumnValues;
    ColumnValues::Date(values: Vec<Date>) -> ColumnValues;
}

traits! {
    IndexMethod, OnDelete, Policy, Estimate => [Copy + Debug + Eq + Send + Sync];
    IndexMethod, Policy, Estimate => [Default];
    IndexMethod, ConflictReport => [Display + Eq];
    ColumnBatch, ColumnData, ColumnValues, ConflictReport => [Clone + Debug + PartialEq + Send + Sync];
    ForeignKeyInfo => [Clone + Debug + Send + Sync];
    ColumnBatches => [FusedIterator<Item = Result<ColumnBatch>> + Debug + Send + 'static];
    Inserter<'static>, Migration<'static, 'static> => [Debug];
    f32, usize, SystemTime => [Field];
}

#[cfg(feature = "uuid")]
traits! {
    uuid::Uuid => [Field + Key];
}

#[cfg(feature = "json")]
traits! {
    Json<i64> => [Field + MakeValue + Copy + Debug + Default + Eq + std::hash::Hash];
    Json<i64> => [std::ops::DerefMut<Target = i64> + serde::Serialize + serde::de::DeserializeOwned];
}

#[cfg(feature = "json")]
functions! {
    Json[T](value: T) -> Json<T>;
}

fields! {
    ColumnBatch { rows: usize, columns: Vec<ColumnData> }
    ColumnData { values: ColumnValues, nulls: Option<Vec<bool>> }
    ConflictReport { table: String, key: Option<String>, attempts: u32 }
    Estimate { rows: u64, index_pages: u64, table_pages: u64 }
    ForeignKeyInfo { table: String, index: String, on_delete: OnDelete }
    IndexInfo { method: IndexMethod, references: Option<ForeignKeyInfo> }
    Info { reader_lag_bytes: Option<u64> }
    Stats { mean_in_flight: f64, mean_distance: f64 }

    ColumnValues::Decimal { digits: Vec<i128>, scale: u8 }
    ColumnValues::Timestamp { nanoseconds: Vec<i128> }
    ColumnValues::Text { text: String, offsets: Vec<u32> }
    ColumnValues::Bytes { bytes: Vec<u8>, offsets: Vec<u32> }
    Error::ForeignKey { table: String, index: String, parent: String, key: String }
    Event::Load { start: Duration, end: Duration }
}

const _: [IndexMethod; 2] = [IndexMethod::BTree, IndexMethod::Hash];
const _: [OnDelete; 2] = [OnDelete::Refuse, OnDelete::Cascade];
const _: [Policy; 4] =
    [Policy::Forescan, Policy::Postgres, Policy::PostgresDedup, Policy::PostgresYield];

/// Implements the new open trait with only what release 2 asked for.
struct ByHand;

impl MakeValue for ByHand {
    fn make_value(&self) -> Result<Value> {
        Ok(Value::Null)
    }
}

#[derive(Field)]
enum State {
    #[row(rename = "new")]
    New,
}

#[derive(Field)]
struct Id(u64);

#[derive(Row)]
#[row(allow_extra_columns)]
struct Derived {
    id: Id,
    state: State,
}

const _: () = assert!(Derived::ALLOWS_EXTRA_COLUMNS);
