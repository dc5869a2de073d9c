//! Encodes values so that byte order is value order.
//!
//! | Value | Bytes |
//! |---|---|
//! | In a column that allows NULL | 0 and then the value, or 1 for NULL, which so sorts last |
//! | Integer | Big-endian, with the sign bit flipped |
//! | Float | Big-endian, with the sign bit flipped, or all bits if it is negative |
//! | Text, bytes | Each 0 as 1 1 and each 1 as 1 2, then a 0 |
//! | In a descending column | The value's bytes inverted |
//!
//! No encoding is the start of another, so columns can simply follow each other. Included columns
//! follow the key's, and the TID comes last.

use std::sync::atomic::AtomicBool;

use forescan_btree::{BTree, KeyRange};
use forescan_bufmgr::Damage;
use forescan_heap::{Cells, Datum, Kind};
use smallvec::SmallVec;

pub(crate) const PRESENT: u8 = 0;
const NULL: u8 = 1;
const SIGN: u64 = 1 << 63;
const MALFORMED: Damage = Damage("an index key is malformed");

/// An index: a tree, and the meaning of its keys.
pub struct Index {
    /// The entries.
    pub tree: BTree,
    /// How they are made from rows.
    pub codec: KeyCodec,
    /// Set before vacuum first passes the index by. Its entries then say nothing without the heap.
    pub is_dropped: AtomicBool,
}

/// One column of an index.
#[derive(Clone, Copy, Debug)]
pub struct KeyColumn {
    /// Its position in the table.
    pub column: usize,
    /// How it is stored.
    pub kind: Kind,
    /// Whether it allows NULL.
    pub nullable: bool,
    /// Whether high values come first.
    pub descending: bool,
}

impl KeyColumn {
    /// Appends a value of this column's kind.
    #[inline]
    pub fn encode(self, value: Datum<'_>, key: &mut Vec<u8>) {
        if self.nullable {
            key.push(if value == Datum::Null { NULL } else { PRESENT });
        }
        let start = key.len();
        match (value, self.kind) {
            (Datum::Null, _) => {}
            (Datum::Word(word), Kind::Bool) => key.push(word as u8),
            (Datum::Word(word), Kind::I32) => key.extend((word as u32 ^ 1 << 31).to_be_bytes()),
            (Datum::Word(word), Kind::U64) => key.extend(word.to_be_bytes()),
            (Datum::Word(word), Kind::F64) if word & SIGN != 0 => key.extend((!word).to_be_bytes()),
            (Datum::Word(word), _) => key.extend((word ^ SIGN).to_be_bytes()),
            (Datum::Wide(wide), _) => key.extend((wide ^ i128::MIN).to_be_bytes()),
            (Datum::Text(_) | Datum::Bytes(_), _) => {
                for part in value.as_bytes().unwrap_or_default().split_inclusive(|&byte| byte <= 1)
                {
                    key.extend_from_slice(part);
                    if let Some(low) = key.pop_if(|byte| *byte <= 1) {
                        key.extend([1, low + 1]);
                    }
                }
                key.push(0);
            }
        }
        if self.descending {
            key[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }

    fn width(self) -> Option<usize> {
        match self.kind {
            Kind::Bool => Some(1),
            Kind::I32 => Some(4),
            Kind::I64 | Kind::U64 | Kind::F64 => Some(8),
            Kind::I128 => Some(16),
            Kind::Text | Kind::Bytes => None,
        }
    }

    fn inversion(self) -> u8 {
        if self.descending { 0xFF } else { 0 }
    }

    /// Takes this column off the front of `key`: its bytes without the NULL marker, or `None` for NULL.
    #[inline]
    pub(crate) fn take<'k>(self, key: &mut &'k [u8]) -> Result<Option<&'k [u8]>, Damage> {
        if self.nullable && *key.split_off_first().ok_or(MALFORMED)? != PRESENT {
            return Ok(None);
        }
        let terminated = || Some(key.iter().position(|&byte| byte == self.inversion())? + 1);
        let width = self.width().or_else(terminated);
        width.and_then(|width| key.split_off(..width)).map(Some).ok_or(MALFORMED)
    }

    /// The word whose encoding is the big-endian number `raw`.
    fn word(self, raw: u64) -> u64 {
        let raw = if self.descending { !raw } else { raw };
        match self.kind {
            Kind::Bool => raw & 1,
            Kind::I32 => i64::from(raw as i32 ^ i32::MIN) as u64,
            Kind::U64 => raw,
            Kind::F64 if raw & SIGN == 0 => !raw,
            _ => raw ^ SIGN,
        }
    }

    fn decode(self, bytes: &[u8], cells: &mut Cells) -> Result<(), Damage> {
        let raw = || bytes.iter().fold(0, |raw, &byte| raw << 8 | u128::from(byte));
        match self.kind {
            Kind::I128 => cells.push(Datum::Wide(
                (if self.descending { !raw() } else { raw() }) as i128 ^ i128::MIN,
            )),
            Kind::Text | Kind::Bytes => {
                let mut escaped =
                    bytes[..bytes.len() - 1].iter().map(|byte| byte ^ self.inversion());
                let mut value = SmallVec::<[u8; 128]>::new();
                while let Some(byte) = escaped.next() {
                    value.push(if byte == 1 {
                        escaped.next().ok_or(MALFORMED)?.wrapping_sub(1)
                    } else {
                        byte
                    });
                }
                cells.push(match self.kind {
                    Kind::Text => Datum::Text(str::from_utf8(&value).map_err(|_| MALFORMED)?),
                    _ => Datum::Bytes(&value),
                });
            }
            _ => cells.push(Datum::Word(self.word(raw() as u64))),
        }
        Ok(())
    }
}

/// The columns of an index: those of its key, then the included ones.
#[derive(Clone, Debug)]
pub struct KeyCodec {
    /// All of them.
    pub columns: Vec<KeyColumn>,
    /// How many make up the key.
    pub key_len: usize,
}

/// A row's entry, apart from its TID.
#[derive(Clone, Copy, Debug)]
pub struct Encoded {
    /// The length of the part that a unique index keeps unique; `None` if that part holds a NULL.
    pub unique_prefix: Option<usize>,
}

impl KeyCodec {
    /// Appends a row's entry without its TID. `value` gives the value of the nth column of the index.
    #[inline]
    pub fn encode<'v>(&self, value: impl Fn(usize) -> Datum<'v>, key: &mut Vec<u8>) -> Encoded {
        let (start, mut unique_prefix) = (key.len(), Some(0));
        for (place, column) in self.columns.iter().enumerate() {
            let value = value(place);
            column.encode(value, key);
            if place < self.key_len {
                unique_prefix =
                    unique_prefix.filter(|_| value != Datum::Null).map(|_| key.len() - start);
            }
        }
        Encoded { unique_prefix }
    }

    /// What [`encode`](Self::encode) said of an entry.
    pub fn unique_prefix(&self, entry: &[u8]) -> Option<usize> {
        let mut rest = entry;
        self.columns[..self.key_len]
            .iter()
            .try_for_each(|column| column.take(&mut rest).ok()?.map(drop))?;
        Some(entry.len() - rest.len())
    }

    /// Where in the index a column of the table is.
    pub fn place_of(&self, column: usize) -> Option<usize> {
        self.columns.iter().position(|candidate| candidate.column == column)
    }

    /// The entry from the nth column on.
    #[inline]
    pub(crate) fn skip_to<'k>(
        &self,
        place: usize,
        mut entry: &'k [u8],
    ) -> Result<&'k [u8], Damage> {
        self.columns[..place].iter().try_for_each(|column| column.take(&mut entry).map(drop))?;
        Ok(entry)
    }

    /// For an integer column that is never NULL and always at the same offset: that offset, and the
    /// bits to flip in the eight bytes from there on. A TID follows, so there are always eight.
    #[inline]
    pub(crate) fn integer_at(&self, place: usize) -> Option<(usize, u64)> {
        let (column, width) =
            (self.columns[place], |column: &KeyColumn| column.width().filter(|_| !column.nullable));
        let flipped = match column.kind {
            Kind::I32 | Kind::I64 => SIGN,
            Kind::U64 => 0,
            _ => return None,
        };
        let flipped = if column.descending { !flipped } else { flipped };
        let offset = width(&column).and(self.columns[..place].iter().map(width).sum())?;
        Some((offset, flipped))
    }

    /// Adds the values of some of an entry's columns to `cells`: all of them, or on damage none.
    pub fn decode(&self, places: &[usize], entry: &[u8], cells: &mut Cells) -> Result<(), Damage> {
        let before = cells.cells().len();
        let decoded = places.iter().try_for_each(|&place| {
            let column = self.columns[place];
            match column.take(&mut self.skip_to(place, entry)?)? {
                Some(bytes) => column.decode(bytes, cells)?,
                None => cells.push(Datum::Null),
            }
            Ok(())
        });
        decoded.inspect_err(|_| cells.truncate(before))
    }
}

/// A range that one column of an index must lie in. It is checked before any heap page is touched.
#[derive(Clone, Debug)]
pub struct Condition {
    /// The column's place in the index.
    pub place: usize,
    /// One range, made for that column alone.
    pub range: crate::Ranges,
}

impl Condition {
    #[inline]
    pub(crate) fn holds(&self, codec: &KeyCodec, entry: &[u8]) -> Result<bool, Damage> {
        let (rest, range): (_, KeyRange<'_>) =
            (codec.skip_to(self.place, entry)?, self.range.get(0));
        Ok(range.low <= rest && range.ends_after(rest))
    }
}
