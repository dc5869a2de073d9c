//! The bytes of one record. Everything here is pure, so a fuzzer can drive it.
//!
//! Records follow each other with no padding, and may span segments. Numbers are little-endian.
//!
//! | Offset | Bytes | Field |
//! |---|---|---|
//! | 0 | 1 | The tag `0xD7`, so that zeros are never a record |
//! | 1 | 3 | The length of the payload |
//! | 4 | 8 | The position up to which the log was durable when this record was written |
//! | 12 | 4 | CRC-32C of the payload, continued from the salt's high half |
//! | 16 | 4 | CRC-32C of bytes 0 to 15 and the record's position, continued from its low half |
//! | 20 | | The payload |
//!
//! Most records are small changes to pages, for which that header is too much. A *brief* one has the tag
//! `0xB5`, the length in one byte, and a CRC-32C of the payload that is continued from its position and
//! the salt. It does not say what was durable, so each write begins with a record that does.
//!
//! After a bad record, recovery searches for good ones, and so looks inside payloads, which hold
//! whatever users store. The position makes a copy of a real record invalid anywhere else, and the
//! salt, which users do not know, keeps them from making one up.

use crc32c::crc32c_append;

use crate::Lsn;

/// The bytes that a record takes besides its payload.
pub const HEADER_BYTES: usize = 20;
/// The longest payload.
pub const MAX_PAYLOAD_BYTES: usize = 1 << 20;

pub(crate) const TAG: u8 = 0xD7;
const BRIEF_TAG: u8 = 0xB5;
const BRIEF_HEADER_BYTES: usize = 6;

/// A random number, chosen when a log is created, on which its checksums depend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Salt(pub u64);

/// A valid record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// The position of its end.
    pub lsn: Lsn,
    /// How far the log was durable when it was written, or 0 if it is brief.
    pub durable: Lsn,
    /// What was appended.
    pub payload: &'a [u8],
}

/// Why some bytes do not start with a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// They might, if there were this many.
    Needs(usize),
    /// They cannot.
    Invalid,
}

/// Checks the record at the start of `bytes`, which lie at position `start` of a log.
pub fn decode(bytes: &[u8], start: Lsn, salt: Salt) -> Result<Record<'_>, Rejection> {
    if let [BRIEF_TAG, length, rest @ ..] = bytes {
        let total = BRIEF_HEADER_BYTES + usize::from(*length);
        let (checksum, payload) = rest.get(..total - 2).ok_or(Rejection::Needs(total))?.split_at(4);
        let end = start.0.checked_add(total as u64);
        let end = end.filter(|_| checksum == brief_checksum(payload, start, salt));
        return Ok(Record { lsn: Lsn(end.ok_or(Rejection::Invalid)?), durable: Lsn(0), payload });
    }
    let header: &[u8; HEADER_BYTES] = bytes.first_chunk().ok_or(Rejection::Needs(HEADER_BYTES))?;
    let durable = Lsn(u64::from_le_bytes(*header[4..].first_chunk().expect("8 of 16 bytes")));
    let total = total_bytes(header);
    if header[0] != TAG
        || total > HEADER_BYTES + MAX_PAYLOAD_BYTES
        || durable > start
        || header[16..] != header_checksum(header, start, salt)
    {
        return Err(Rejection::Invalid);
    }
    let payload = bytes.get(HEADER_BYTES..total).ok_or(Rejection::Needs(total))?;
    match start.0.checked_add(total as u64) {
        Some(end) if header[12..16] == payload_checksum(payload, salt) => {
            Ok(Record { lsn: Lsn(end), durable, payload })
        }
        _ => Err(Rejection::Invalid),
    }
}

/// The bytes of a record for position `start`, which [`decode`] accepts if `durable <= start`
/// and the payload is not too long. If nothing is durable, it is brief if it can be.
pub fn encode(payload: &[u8], start: Lsn, durable: Lsn, salt: Salt) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame(&mut bytes, durable == Lsn(0), |bytes| bytes.extend_from_slice(payload));
    seal(&mut bytes, start, durable, salt);
    bytes
}

/// Appends a record that has only its tag and length, and returns the length of its payload.
#[inline(always)]
pub(crate) fn frame(
    bytes: &mut Vec<u8>,
    may_be_brief: bool,
    write_payload: impl FnOnce(&mut Vec<u8>),
) -> usize {
    let start = bytes.len();
    bytes.extend_from_slice(&[BRIEF_TAG, 0, 0, 0, 0, 0]);
    write_payload(bytes);
    let length = bytes.len() - start - BRIEF_HEADER_BYTES;
    match u8::try_from(length) {
        Ok(length) if may_be_brief => bytes[start + 1] = length,
        _ => {
            // This takes a tenth of the instructions of `splice`.
            let payload = start + BRIEF_HEADER_BYTES..bytes.len();
            bytes.extend_from_slice(&[0; HEADER_BYTES - BRIEF_HEADER_BYTES]);
            bytes.copy_within(payload, start + HEADER_BYTES);
            let tag_and_length = (length as u32) << 8 | u32::from(TAG);
            bytes[start..start + 4].copy_from_slice(&tag_and_length.to_le_bytes());
        }
    }
    length
}

/// Completes a run of framed records. This is left to the thread that writes them, which knows
/// what is durable by then, and does not hold up appends while it computes checksums.
pub(crate) fn seal(mut records: &mut [u8], mut start: Lsn, durable: Lsn, salt: Salt) {
    loop {
        let total = if let [BRIEF_TAG, length, rest @ ..] = records {
            let (checksum, payload) = rest[..4 + usize::from(*length)].split_at_mut(4);
            checksum.copy_from_slice(&brief_checksum(payload, start, salt));
            BRIEF_HEADER_BYTES + payload.len()
        } else if let Some((header, rest)) = records.split_first_chunk_mut::<HEADER_BYTES>() {
            let payload = &rest[..total_bytes(header) - HEADER_BYTES];
            header[4..12].copy_from_slice(&durable.0.to_le_bytes());
            header[12..16].copy_from_slice(&payload_checksum(payload, salt));
            let checksum = header_checksum(header, start, salt);
            header[16..].copy_from_slice(&checksum);
            HEADER_BYTES + payload.len()
        } else {
            return;
        };
        start.0 = start.0.wrapping_add(total as u64);
        records = &mut records[total..];
    }
}

fn brief_checksum(payload: &[u8], start: Lsn, salt: Salt) -> [u8; 4] {
    let seed = start.0 ^ salt.0;
    crc32c_append((seed ^ seed >> 32) as u32, payload).to_le_bytes()
}

fn total_bytes(header: &[u8; HEADER_BYTES]) -> usize {
    HEADER_BYTES + u32::from_le_bytes([header[1], header[2], header[3], 0]) as usize
}

fn payload_checksum(payload: &[u8], salt: Salt) -> [u8; 4] {
    crc32c_append((salt.0 >> 32) as u32, payload).to_le_bytes()
}

fn header_checksum(header: &[u8; HEADER_BYTES], start: Lsn, salt: Salt) -> [u8; 4] {
    let mut covered = [0; 24];
    covered[..16].copy_from_slice(&header[..16]);
    covered[16..].copy_from_slice(&start.0.to_le_bytes());
    crc32c_append(salt.0 as u32, &covered).to_le_bytes()
}
