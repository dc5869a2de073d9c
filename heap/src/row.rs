//! How a row's values are laid out in bytes.
//!
//! ```text
//! label u16 │ a cell for each column, in order │ texts and byte strings
//! ```
//!
//! A cell holds a fixed-size value, or the u32 offset of a length (LEB128) and its bytes. Before the
//! first of every eight columns that allow NULL there is a byte of their NULL bits. So a column's
//! place depends only on the columns before it, and reading one is a single load.
//!
//! That is how a row is written. A [packed](crate::packing) row has the same strings, and narrower cells.

use forescan_bufmgr::Damage;

use crate::StoredColumn;
use crate::packing::{BILLION, LEAD_IN, Packing};

/// Short values come first, so that they stay in the head of a long row.
pub(crate) const SHORT_VALUE: usize = 128;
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

    fn packed_cells(self) -> u16 {
        if self == Self::I128 { 2 } else { 1 }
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

/// Which columns a row has: their number in the low 10 bits, and their generation in the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Label(u16);

impl Label {
    pub(crate) const SIZE: usize = 2;
    const COUNT_BITS: u32 = 10;
    const MOST_COLUMNS: u16 = (1 << Self::COUNT_BITS) - 1;
    pub(crate) const MOST_GENERATIONS: usize = 1 << (u16::BITS - Self::COUNT_BITS);

    fn new(generation: usize, columns: usize) -> Self {
        Self((generation << Self::COUNT_BITS | columns) as u16)
    }

    #[inline(always)]
    pub(crate) fn from_bytes(bytes: [u8; Self::SIZE]) -> Self {
        Self(u16::from_le_bytes(bytes))
    }

    pub(crate) fn to_bytes(self) -> [u8; Self::SIZE] {
        self.0.to_le_bytes()
    }

    #[inline(always)]
    pub(crate) fn generation(self) -> usize {
        (self.0 >> Self::COUNT_BITS).into()
    }

    #[inline(always)]
    pub(crate) fn columns(self) -> usize {
        (self.0 & Self::MOST_COLUMNS).into()
    }
}

/// A row where it is stored, packed or not.
#[derive(Clone, Copy, Default)]
pub struct StoredRow<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) packing: Option<Packing<'a>>,
}

impl<'a> From<&'a [u8]> for StoredRow<'a> {
    /// A row as [`Layout::encode`](crate::Layout::encode) makes it.
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Self { bytes, packing: None }
    }
}

impl<'a> StoredRow<'a> {
    /// Its bytes as they are stored.
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// Whether it is packed.
    #[inline]
    pub fn is_packed(self) -> bool {
        self.packing.is_some()
    }

    #[inline(always)]
    pub(crate) fn label(self) -> Option<Label> {
        match self.packing {
            Some(packing) => Some(packing.label()),
            None => load(self.bytes, 0).map(Label::from_bytes),
        }
    }

    /// Appends the numbers that stand for the values of all its `fields` in a packed row, and gives its
    /// strings. `None` if it is malformed, or has a value that is too large.
    #[inline]
    pub(crate) fn take_apart(
        self,
        fields: &[Field],
        numbers: &mut Vec<Option<i64>>,
    ) -> Option<&'a [u8]> {
        let strings_at = match self.packing {
            Some(packing) => {
                LEAD_IN + usize::from(packing.cell(Field::count_cells(fields) - 1).end)
            }
            None => Field::label_and_end(fields).1,
        };
        for field in fields {
            let number = match field.kind {
                Kind::I128 if field.is_null(self) => {
                    numbers.push(None);
                    Some(0)
                }
                _ if field.is_null(self) => None,
                Kind::I128 => {
                    let wide = field.wide(self)?;
                    let billions = match i64::try_from(wide) {
                        // Dividing an `i128` is many times slower.
                        Ok(small) => small / BILLION,
                        Err(_) => (wide / i128::from(BILLION)).try_into().ok()?,
                    };
                    numbers.push(Some(billions));
                    Some((wide as i64).wrapping_sub(billions.wrapping_mul(BILLION)))
                }
                Kind::Text | Kind::Bytes => {
                    Some(field.string_at(self)?.checked_sub(strings_at)? as i64)
                }
                Kind::F64 => Some(field.word(self)?.swap_bytes() as i64),
                _ => Some(field.word(self)? as i64),
            };
            numbers.push(number);
        }
        self.bytes.get(strings_at..)
    }
}

/// Where one column is in the rows of one generation.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// How the column is stored.
    pub kind: Kind,
    /// The label of a row that ends with this column.
    label: Label,
    at: u16,
    null_at: u16,
    /// Zero if the column does not allow NULL.
    null_bit: u8,
    /// The number of its first cell in a packed row.
    cell: u16,
    /// See [`known_to_be_in_packed_rows`](Self::known_to_be_in_packed_rows).
    is_in_packed_rows: bool,
}

#[inline(always)]
fn load<const N: usize>(row: &[u8], at: usize) -> Option<[u8; N]> {
    row.get(at..at + N)?.first_chunk().copied()
}

impl Field {
    /// The place of each of a generation's columns.
    pub(crate) fn lay_out(generation: usize, columns: &[StoredColumn<'_>]) -> Vec<Self> {
        let (mut fields, mut at, mut null_at, mut next_bit) = (Vec::new(), Label::SIZE, 0, 0u8);
        let mut cell = 0;
        for &StoredColumn { kind, nullable, .. } in columns {
            if nullable && next_bit == 0 {
                (null_at, next_bit) = (at as u16, 1);
                at += 1;
            }
            let null_bit = if nullable { next_bit } else { 0 };
            next_bit <<= u8::from(nullable);
            let label = Label::new(generation, fields.len() + 1);
            fields.push(Self {
                kind,
                label,
                at: at as u16,
                null_at,
                null_bit,
                cell,
                is_in_packed_rows: false,
            });
            cell += kind.packed_cells();
            at += kind.cell_size();
        }
        fields
    }

    /// The label of a row that has these fields, and where its cells end.
    #[inline]
    pub(crate) fn label_and_end(fields: &[Self]) -> (Label, usize) {
        let of_last = |last: &Self| (last.label, last.offset() + last.kind.cell_size());
        fields.last().map_or((Label(0), Label::SIZE), of_last)
    }

    /// How many cells a packed row with these fields has.
    #[inline]
    pub(crate) fn count_cells(fields: &[Self]) -> usize {
        fields.last().map_or(0, |last| last.cell + last.kind.packed_cells()).into()
    }

    /// Where in a page the packing describes the column.
    #[inline]
    pub(crate) fn offset_in_packing(self) -> usize {
        Packing::offset_of(self.cell.into())
    }

    /// The number of its cell in a packed row, if that holds the offset of a string.
    pub(crate) fn cell_of_string(self) -> Option<usize> {
        matches!(self.kind, Kind::Text | Kind::Bytes).then_some(self.cell.into())
    }

    /// Whether the column allows NULL.
    #[inline(always)]
    pub fn is_nullable(self) -> bool {
        self.null_bit != 0
    }

    /// The same field, read as bytes if it is text. That saves checking that it is UTF-8.
    #[inline(always)]
    pub fn as_bytes(self) -> Self {
        self.as_kind(if self.kind == Kind::Text { Kind::Bytes } else { self.kind })
    }

    #[inline(always)]
    pub(crate) fn as_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    /// The column's position in its generation.
    #[inline(always)]
    pub(crate) fn position(self) -> usize {
        self.label.columns() - 1
    }

    #[inline(always)]
    pub(crate) fn offset(self) -> usize {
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

    /// The first and the last byte of a packed row that reading the column is likely to need.
    #[inline]
    pub(crate) fn packed_reach(self, packing: Packing<'_>) -> [usize; 2] {
        let first = usize::from(packing.cell(self.cell.into()).end);
        match self.kind {
            // A string's bytes follow all the cells, and where is known only from the row.
            Kind::Text | Kind::Bytes => [first, first + SHORT_VALUE / 2],
            Kind::I128 => {
                [first, usize::from(packing.cell(usize::from(self.cell) + 1).end) + LEAD_IN - 1]
            }
            _ => [first, first + LEAD_IN - 1],
        }
    }

    /// The same field, for a caller who may have checked that it [is in](Self::is_in) every packed row
    /// that it will be read from. Those rows' labels, which are in their pages' headers, are then not read.
    #[inline]
    pub(crate) fn known_to_be_in_packed_rows(self, is_known: bool) -> Self {
        Self { is_in_packed_rows: is_known, ..self }
    }

    /// The label of `row`, or one that does as well for finding this field.
    #[inline(always)]
    pub(crate) fn label_of(self, row: StoredRow<'_>) -> Option<Label> {
        if self.is_in_packed_rows && row.is_packed() { Some(self.label) } else { row.label() }
    }

    /// Whether a row is of the field's generation, and was written after its column was added.
    #[inline(always)]
    pub(crate) fn is_in(self, row: Label) -> bool {
        row.0.wrapping_sub(self.label.0) <= !self.label.0 & Label::MOST_COLUMNS
    }

    #[inline]
    pub(crate) fn set_null(self, row: &mut [u8]) {
        row[usize::from(self.null_at)] |= self.null_bit;
    }

    #[inline(always)]
    pub(crate) fn is_null(self, row: StoredRow<'_>) -> bool {
        self.is_nullable()
            && match row.packing {
                Some(packing) => packing.cell(self.cell.into()).is_null(row.bytes),
                None => load(row.bytes, self.null_at.into())
                    .is_some_and(|[bits]| bits & self.null_bit != 0),
            }
    }

    /// The value, as in [`Datum::Word`]. For a NULL it means nothing.
    #[inline(always)]
    pub(crate) fn word(self, row: StoredRow<'_>) -> Option<u64> {
        let Some(packing) = row.packing else {
            return match self.kind {
                Kind::Bool => load(row.bytes, self.offset()).map(|[byte]| byte.into()),
                Kind::I32 => load(row.bytes, self.offset()).map(|it| i32::from_le_bytes(it) as u64),
                _ => load(row.bytes, self.offset()).map(u64::from_le_bytes),
            };
        };
        let number = packing.cell(self.cell.into()).number(row.bytes)?;
        Some(match self.kind {
            Kind::Bool => (number as u8).into(),
            Kind::I32 => number as i32 as u64,
            // The bytes are stored reversed. A round float ends in zeros, and so becomes a small number.
            Kind::F64 => number.swap_bytes() as u64,
            _ => number as u64,
        })
    }

    #[inline(always)]
    pub(crate) fn wide(self, row: StoredRow<'_>) -> Option<i128> {
        let Some(packing) = row.packing else {
            return load(row.bytes, self.offset()).map(i128::from_le_bytes);
        };
        let part = |index: u16| packing.cell(index.into()).number(row.bytes).map(i128::from);
        Some(part(self.cell)? * i128::from(BILLION) + part(self.cell + 1)?)
    }

    /// Where in the row the length of a text or a byte string is.
    #[inline(always)]
    fn string_at(self, row: StoredRow<'_>) -> Option<usize> {
        match row.packing {
            Some(packing) => packing.cell(self.cell.into()).number(row.bytes)?.try_into().ok(),
            None => load(row.bytes, self.offset()).map(|cell| u32::from_le_bytes(cell) as usize),
        }
    }

    /// The bytes of a text or a byte string.
    #[inline(always)]
    pub(crate) fn string(self, row: StoredRow<'_>) -> Option<&[u8]> {
        let (mut rest, mut length) = (row.bytes.get(self.string_at(row)?..)?, 0);
        for index in 0..4 {
            let &byte = rest.split_off_first()?;
            length |= usize::from(byte & 0x7F) << (7 * index);
            if byte < 0x80 {
                return rest.get(..length);
            }
        }
        None
    }

    /// The value, as one of `kind`, which the column has been widened to.
    #[inline(always)]
    pub(crate) fn datum(self, row: StoredRow<'_>, kind: Kind) -> Option<Datum<'_>> {
        Some(match kind {
            _ if self.is_null(row) => Datum::Null,
            Kind::I128 => Datum::Wide(self.wide(row)?),
            Kind::Text => Datum::Text(str::from_utf8(self.string(row)?).ok()?),
            Kind::Bytes => Datum::Bytes(self.string(row)?),
            _ => Datum::Word(self.word(row)?),
        })
    }
}
