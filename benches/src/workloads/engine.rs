//! The workloads in forescan's terms, for the benchmark and the tests alike.

use forescan::{Database, Result, RowRef, Stats, ValueRef};

use super::{Answer, Kind, Row, Scan, Table, Value};

/// A row's values, in a buffer that is reused.
#[inline]
pub fn values<'b>(row: &Row, buffer: &'b mut Vec<ValueRef<'static>>) -> &'b [ValueRef<'static>] {
    buffer.clear();
    buffer.extend(row.iter().map(|value| match *value {
        Value::I32(value) => ValueRef::I32(value),
        Value::I64(value) => ValueRef::I64(value),
        Value::F64(value) => ValueRef::F64(value),
        Value::Text(value) => ValueRef::Text(value),
    }));
    buffer
}

/// Creates a table from its rows.
pub fn load(
    db: &Database,
    table: &Table,
    rows: impl Iterator<Item = Row>,
) -> Result<forescan::Table> {
    let mut loader =
        db.load_table(table.name, table.schema().parse()?)?.fill_factor(table.fill_factor)?;
    let mut buffer = Vec::new();
    rows.into_iter().try_for_each(|row| loader.push_values(values(&row, &mut buffer)))?;
    loader.commit()
}

/// Builds a table's indexes.
pub fn create_indexes(stored: &forescan::Table, table: &Table) -> Result<()> {
    table.indexes.iter().try_for_each(|index| {
        let described = stored.index(index.name).on([table.columns[index.column].name]);
        if index.unique { described.unique() } else { described }.create().map(drop)
    })
}

/// The number in a row's one column.
#[inline(always)]
pub fn term(row: RowRef<'_>, kind: Kind) -> Result<i64> {
    if kind == Kind::F64 { row.get::<f64>(0).map(|term| term as i64) } else { row.get(0) }
}

/// Runs a scan.
pub fn run(db: &Database, scan: &Scan) -> Result<(Answer, Stats)> {
    let (index, column) =
        (db.open_table(scan.table.name)?.open_index(scan.index.name)?, scan.sum_column());
    let mut described = db.snapshot().scan(&index).range(scan.from..=scan.to).select([column.name]);
    if scan.reverse {
        described = described.reverse();
    }
    if scan.unordered {
        described = described.unordered();
    }
    if let Some(limit) = scan.limit {
        described = described.limit(limit as u64);
    }
    let mut answer = Answer::default();
    // The type is settled before the loop, as it is in a program that knows its table.
    let stats = match column.kind {
        Kind::F64 => described.for_each(|row| term(row, Kind::F64).map(|term| answer.add(term))),
        _ => described.for_each(|row| term(row, Kind::I64).map(|term| answer.add(term))),
    }?;
    Ok((answer, stats))
}
