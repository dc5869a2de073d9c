//! One file of the log: a header, then a stretch of the stream of records.
//!
//! A segment is named `log-` and the position of its first byte, in 16 hexadecimal digits. It is
//! created atomically and never shrinks, so a bad header or a short file is always damage.
//!
//! | Offset | Bytes | Field (little-endian) |
//! |---|---|---|
//! | 0 | 8 | `forescnL` |
//! | 8 | 8 | The format's version, 1 |
//! | 16 | 8 | The log's salt |
//! | 24 | 8 | The length of a full segment file |
//! | 32 | 8 | The position of the first byte after this header |
//! | 40 | 8 | CRC-32C of the bytes above |
//! | 48 | 4 | A length that this file has durably reached |
//! | 52 | 4 | 1 if the next segment durably exists, and otherwise 0 |
//! | 56 | 8 | CRC-32C of all the bytes above |
//!
//! The last 16 bytes are a note that is rewritten in place, and serves only to detect a short or
//! missing file. Any version of it is true, and one that a failed write has torn is ignored.

use std::path::{Path, PathBuf};

use forescan_aio::{Content, Disk, Draft, File, Mode};

use crate::record::Salt;
use crate::{Error, Lsn, Result};

pub(crate) const HEADER_BYTES: u64 = 64;
/// The least and the greatest length of a full segment file.
pub(crate) const MIN_BYTES: u64 = 1 << 10;
pub(crate) const MAX_BYTES: u64 = 1 << 30;

const MAGIC: u64 = u64::from_le_bytes(*b"forescnL");
const VERSION: u64 = 1;

/// Whether a name is that of a segment, or of one that a crash left half made.
pub fn is_log_file(name: &str) -> bool {
    parse_name(name.strip_suffix(".new").unwrap_or(name)).is_some()
}

fn parse_name(name: &str) -> Option<Lsn> {
    let digits = name.strip_prefix("log-")?;
    let is_hex = |digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f');
    let start = u64::from_str_radix(digits, 16).ok()?;
    // No log gets near the bound, which keeps sums of positions from overflowing.
    (digits.len() == 16 && digits.bytes().all(is_hex) && start < 1 << 63).then_some(Lsn(start))
}

/// The folder that holds a log.
#[derive(Clone)]
pub(crate) struct Folder {
    pub disk: Disk,
    pub dir: PathBuf,
}

impl Folder {
    pub fn new(disk: &Disk, dir: &Path) -> Self {
        Self { disk: disk.clone(), dir: dir.to_owned() }
    }

    pub fn path(&self, start: Lsn) -> PathBuf {
        self.dir.join(format!("log-{:016x}", start.0))
    }

    /// Where each segment starts, in order.
    pub fn starts(&self) -> Result<Vec<Lsn>> {
        Ok(self.disk.list(&self.dir)?.iter().filter_map(|name| parse_name(name)).collect())
    }

    pub fn open_file(&self, start: Lsn, mode: Mode) -> Result<File> {
        Ok(self.disk.open_file(&self.path(start), mode, Content::Bytes)?)
    }

    /// Opens what it takes to create a segment. No segment starts at 0, so the name is free.
    pub fn draft(&self) -> Result<Draft> {
        Ok(self.disk.draft(&self.path(Lsn(0)))?)
    }

    pub fn corrupt(&self, start: Lsn, offset: u64, detail: impl Into<String>) -> Error {
        Error::Corrupt { path: self.path(start), offset, detail: detail.into() }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub salt: Salt,
    pub full_length: u64,
    pub start: Lsn,
    pub durable_length: u64,
    pub has_successor: bool,
}

impl Header {
    pub fn new(salt: Salt, full_length: u64, start: Lsn) -> Self {
        Self { salt, full_length, start, durable_length: HEADER_BYTES, has_successor: false }
    }

    /// Where the next segment starts.
    pub fn end(&self) -> Lsn {
        self.position(self.full_length)
    }

    pub fn offset(&self, position: Lsn) -> u64 {
        position.0 - self.start.0 + HEADER_BYTES
    }

    pub fn position(&self, offset: u64) -> Lsn {
        Lsn(self.start.0 + offset - HEADER_BYTES)
    }

    fn encode(&self) -> Vec<u8> {
        let Self { salt, full_length, start, durable_length, has_successor } = *self;
        let mut bytes = Vec::new();
        let note = durable_length | u64::from(has_successor) << 32;
        for fields in [&[MAGIC, VERSION, salt.0, full_length, start.0][..], &[note]] {
            bytes.extend(fields.iter().flat_map(|field| field.to_le_bytes()));
            bytes.extend(checksum(&bytes).to_le_bytes());
        }
        bytes
    }

    fn decode(bytes: &[u8; HEADER_BYTES as usize], named: Lsn) -> Result<Self, String> {
        let [magic, version, salt, full_length, start, fixed_checksum, note, note_checksum] =
            std::array::from_fn(|field| u64::from_le_bytes(bytes.as_chunks().0[field]));
        if magic != MAGIC {
            return Err("it does not start like a log file".into());
        }
        if fixed_checksum != checksum(&bytes[..40]) {
            return Err("its header fails its checksum".into());
        }
        if version != VERSION {
            return Err(format!("its format is version {version}, not {VERSION}"));
        }
        if start != named.0 || !(MIN_BYTES..=MAX_BYTES).contains(&full_length) {
            return Err("its header belongs to another file".into());
        }
        let note = if note_checksum == checksum(&bytes[..56]) { note } else { 0 };
        let (durable_length, has_successor) = (u64::from(note as u32), note >> 32 != 0);
        Ok(Self { salt: Salt(salt), full_length, start: named, durable_length, has_successor })
    }
}

fn checksum(bytes: &[u8]) -> u64 {
    crc32c::crc32c(bytes).into()
}

pub(crate) struct Segment {
    pub file: File,
    pub header: Header,
    pub length: u64,
}

impl Segment {
    /// Durably creates an empty segment, in place of any that has its name.
    pub fn create(folder: &Folder, draft: Draft, header: Header) -> Result<Self> {
        let file = draft.publish(&folder.path(header.start), &header.encode())?;
        Ok(Self { file, header, length: HEADER_BYTES })
    }

    pub fn open(folder: &Folder, start: Lsn, mode: Mode) -> Result<Self> {
        let file = folder.open_file(start, mode)?;
        let length = file.size()?;
        if length < HEADER_BYTES {
            return Err(folder.corrupt(start, length, "it ends inside its header"));
        }
        let mut bytes = [0; HEADER_BYTES as usize];
        file.read_exact_at(&mut bytes, 0)?;
        let header = Header::decode(&bytes, start).map_err(|why| folder.corrupt(start, 0, why))?;
        if length < header.durable_length {
            let detail = format!("it has been cut short of {} bytes", header.durable_length);
            return Err(folder.corrupt(start, length, detail));
        }
        Ok(Self { file, header, length: length.min(header.full_length) })
    }

    pub fn write(&mut self, bytes: &[u8], offset: u64) -> Result<()> {
        self.file.write_all_at(bytes, offset)?;
        self.length = self.length.max(offset + bytes.len() as u64);
        Ok(())
    }

    pub fn write_header(&mut self) -> Result<()> {
        self.write(&self.header.encode(), 0)
    }

    /// Syncs, and notes in the header any new length that this made durable.
    #[track_caller]
    pub fn sync(&mut self) -> Result<()> {
        self.file.sync()?;
        if self.length > self.header.durable_length {
            self.header.durable_length = self.length;
            self.write_header()?;
        }
        Ok(())
    }
}
