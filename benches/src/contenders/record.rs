//! The row format of the key-value peers, which have none of their own.
//!
//! Numbers are little-endian at fixed offsets and text runs to the end, so reading a column is one
//! load. These peers keep a tree of rows by position, and a tree from key to position for each index.

use crate::workloads::{Index, Kind, Row, Scan, Value};

/// Replaces the buffer's content with the row.
pub fn encode(row: &Row, buffer: &mut Vec<u8>) {
    buffer.clear();
    for value in row.iter() {
        match value {
            Value::I32(value) => buffer.extend(value.to_le_bytes()),
            Value::I64(value) => buffer.extend(value.to_le_bytes()),
            Value::F64(value) => buffer.extend(value.to_le_bytes()),
            Value::Text(value) => buffer.extend(value.as_bytes()),
        }
    }
}

/// An index's keys with their rows' positions, sorted.
pub fn index_entries(index: &Index, rows: &[Row]) -> Vec<(i64, u64)> {
    let mut entries: Vec<_> = rows.iter().map(|row| row[index.column].number()).zip(0..).collect();
    entries.sort_unstable();
    entries
}

/// The positions of an index's entries, sorted, which is the best order to fetch their rows in.
pub fn in_storage_order<K, E>(
    entries: impl Iterator<Item = Result<(K, u64), E>>,
) -> Result<impl Iterator<Item = u64>, E> {
    let mut positions = entries.map(|entry| Ok(entry?.1)).collect::<Result<Vec<_>, E>>()?;
    positions.sort_unstable();
    Ok(positions.into_iter())
}

/// The place in a record of the column that a scan adds up.
#[derive(Clone, Copy)]
pub struct Field {
    offset: usize,
    kind: Kind,
}

impl Field {
    pub fn summed_by(scan: &Scan) -> Self {
        let before = scan.table.columns[..scan.sum].iter();
        let offset = before.map(|column| if column.kind == Kind::I32 { 4 } else { 8 }).sum();
        Self { offset, kind: scan.sum_column().kind }
    }

    #[inline]
    pub fn read(self, record: &[u8]) -> Option<i64> {
        let bytes = record.get(self.offset..)?;
        match self.kind {
            Kind::I32 => Some(i32::from_le_bytes(*bytes.first_chunk()?).into()),
            Kind::I64 => Some(i64::from_le_bytes(*bytes.first_chunk()?)),
            Kind::F64 => Some(f64::from_le_bytes(*bytes.first_chunk()?) as i64),
            Kind::Text => None,
        }
    }
}
