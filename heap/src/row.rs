//! How a row's values are laid out in bytes.
//!
//! ```text
//! number of columns u16 │ a cell for each column, in order │ texts and byte strings
//! ```
//!
//! A cell holds a fixed-size value, or the u32 offset of a length (LEB128) and its bytes. Before the
//! first of every eight columns that allow NULL there is a byte of their NULL bits. So a column's
//! place depends only on the columns before it: reading one is a single load, and adding one
//! rewrites nothing, since a row with fewer columns is read as having the defaults.

use forescan_bufmgr::Damage;

/// Short values come first, so that they stay in the head of a long row.
const SHORT_VALUE: usize = 128;
pub(crate) const MALFORMED: Damage = Damage("a row is malformed");

/// How a column's values are stored. Dates, timestamps and decimals are stored as integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is named for its Rust type")]
pub enum Kind {
    Bool,
    I32,
    I64,
    U64,
    F64,
    I128,
    Text,
    Bytes,
}

impl Kind {
    fn cell_size(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::I32 | Self::Text | Self::Bytes => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
            Self::I128 => 16,
        }
    }
}

/// A stored value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Datum<'a> {
    /// No value.
    Null,
    /// The bits of a value of up to eight bytes, sign-extended.
    Word(u64),
    /// A value of [`Kind::I128`].
    Wide(i128),
    /// Text.
    Text(&'a str),
    /// A byte string.
    Bytes(&'a [u8]),
}

impl<'a> Datum<'a> {
    /// The bytes of a text or a byte string.
    #[inline]
    pub fn as_bytes(self) -> Option<&'a [u8]> {
        match self {
            Self::Text(text) => Some(text.as_bytes()),
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }
}

/// Where one column is in a row.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// How the column is stored.
    pub kind: Kind,
    column: u16,
    at: u16,
    null_at: u16,
    /// Zero if the column does not allow NULL.
    null_bit: u8,
}

#[inline(always)]
fn load<const N: usize>(row: &[u8], at: usize) -> Option<[u8; N]> {
    row.get(at..at + N)?.first_chunk().copied()
}

impl Field {
    /// Whether the column allows NULL.
    pub fn is_nullable(self) -> bool {
        self.null_bit != 0
    }

    /// The same field, read as bytes if it is text. That saves checking that it is UTF-8.
    pub fn as_bytes(self) -> Self {
        Self { kind: if self.kind == Kind::Text { Kind::Bytes } else { self.kind }, ..self }
    }

    fn offset(self) -> usize {
        self.at.into()
    }

    /// The last byte of a row that reading the column is likely to need.
    #[inline]
    pub(crate) fn reach(self) -> usize {
        match self.kind {
            Kind::Text | Kind::Bytes => self.offset() + SHORT_VALUE,
            _ => self.offset() + self.kind.cell_size() - 1,
        }
    }

    /// Where the column is to be read from: `row`, or `defaults` if the row is older than the column.
    #[inline(always)]
    pub(crate) fn source<'a>(self, row: &'a [u8], defaults: &'a [u8]) -> Option<&'a [u8]> {
        Some(if self.column < u16::from_le_bytes(load(row, 0)?) { row } else { defaults })
    }

    #[inline(always)]
    pub(crate) fn is_null(self, row: &[u8]) -> bool {
        self.is_nullable()
            && load(row, self.null_at.into()).is_some_and(|[bits]| bits & self.null_bit != 0)
    }

    #[inline(always)]
    pub(crate) fn cell<const N: usize>(self, row: &[u8]) -> Option<[u8; N]> {
        load(row, self.offset())
    }

    /// The bytes of a text or a byte string.
    #[inline(always)]
    pub(crate) fn string(self, row: &[u8]) -> Option<&[u8]> {
        let (start, mut length) = (u32::from_le_bytes(self.cell(row)?) as usize, 0);
        for index in 0..4 {
            let [byte] = load(row, start + index)?;
            length |= usize::from(byte & 0x7F) << (7 * index);
            if byte < 0x80 {
                return row[start + index + 1..].get(..length);
            }
        }
        None
    }

    /// Reads the column from one row.
    #[inline]
    pub fn read<'a>(self, row: &'a [u8], defaults: &'a [u8]) -> Result<Datum<'a>, Damage> {
        let read = |row| {
            Some(match self.kind {
                _ if self.is_null(row) => Datum::Null,
                Kind::I64 | Kind::U64 | Kind::F64 => {
                    Datum::Word(u64::from_le_bytes(self.cell(row)?))
                }
                Kind::I32 => Datum::Word(i32::from_le_bytes(self.cell(row)?) as u64),
                Kind::Bool => Datum::Word(u8::from_le_bytes(self.cell(row)?).into()),
                Kind::I128 => Datum::Wide(i128::from_le_bytes(self.cell(row)?)),
                Kind::Text => Datum::Text(str::from_utf8(self.string(row)?).ok()?),
                Kind::Bytes => Datum::Bytes(self.string(row)?),
            })
        };
        self.source(row, defaults).and_then(read).ok_or(MALFORMED)
    }
}

/// The places of a table's columns.
#[derive(Clone, Debug)]
pub struct Layout {
    fields: Vec<Field>,
    cells_end: usize,
    defaults: Vec<u8>,
}

impl Layout {
    /// Lays out at most 1,000 columns, each given as its kind, whether it allows NULL, and the value
    /// that it has in rows written before it was added.
    pub fn new<'a>(columns: impl IntoIterator<Item = (Kind, bool, Datum<'a>)>) -> Self {
        let mut layout = Self { fields: Vec::new(), cells_end: 2, defaults: Vec::new() };
        let (mut null_at, mut next_bit, mut defaults) = (0, 0u8, Vec::new());
        for (column, (kind, nullable, default)) in (0..).zip(columns) {
            if nullable && next_bit == 0 {
                (null_at, next_bit) = (layout.cells_end as u16, 1);
                layout.cells_end += 1;
            }
            let null_bit = if nullable { next_bit } else { 0 };
            next_bit <<= u8::from(nullable);
            layout.fields.push(Field {
                kind,
                column,
                at: layout.cells_end as u16,
                null_at,
                null_bit,
            });
            layout.cells_end += kind.cell_size();
            defaults.push(default);
        }
        let mut row = Vec::new();
        layout.encode(&defaults, &mut row);
        Self { defaults: row, ..layout }
    }

    /// Each column's place.
    #[inline]
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// A row of every column's default, for [`Field::read`].
    #[inline]
    pub fn defaults(&self) -> &[u8] {
        &self.defaults
    }

    /// Replaces `row` with the encoding of one value for each column, each of that column's kind.
    pub fn encode(&self, values: &[Datum<'_>], row: &mut Vec<u8>) {
        row.clear();
        row.resize(self.cells_end, 0);
        row[..2].copy_from_slice(&(self.fields.len() as u16).to_le_bytes());
        let mut has_long_values = false;
        for (field, value) in self.fields.iter().zip(values) {
            let cell = &mut row[field.offset()..];
            match (*value, field.kind) {
                (Datum::Null, _) => row[usize::from(field.null_at)] |= field.null_bit,
                (Datum::Word(word), Kind::Bool) => cell[0] = word as u8,
                (Datum::Word(word), Kind::I32) => {
                    cell[..4].copy_from_slice(&(word as u32).to_le_bytes())
                }
                (Datum::Word(word), _) => cell[..8].copy_from_slice(&word.to_le_bytes()),
                (Datum::Wide(wide), _) => cell[..16].copy_from_slice(&wide.to_le_bytes()),
                (Datum::Text(_) | Datum::Bytes(_), _) => match value.as_bytes() {
                    Some(bytes) if bytes.len() <= SHORT_VALUE => append(row, *field, bytes),
                    _ => has_long_values = true,
                },
            }
        }
        if has_long_values {
            for (field, value) in self.fields.iter().zip(values) {
                if let Some(bytes) = value.as_bytes().filter(|bytes| bytes.len() > SHORT_VALUE) {
                    append(row, *field, bytes);
                }
            }
        }
    }
}

#[inline]
fn append(row: &mut Vec<u8>, field: Field, bytes: &[u8]) {
    let start = (row.len() as u32).to_le_bytes();
    row[field.offset()..][..4].copy_from_slice(&start);
    let mut length = bytes.len();
    while length >= 0x80 {
        row.push(length as u8 | 0x80);
        length >>= 7;
    }
    row.push(length as u8);
    row.extend_from_slice(bytes);
}
