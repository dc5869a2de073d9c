//! The manifest: the one file that says what the database consists of.
//!
//! It is replaced atomically by each checkpoint and each change to the catalog. docs/format.md has
//! its layout.
//!
//! It is read in any version of the format, and always written in the latest. All else that version 1
//! stored is still valid, so replacing the manifest is the whole of an upgrade.

use std::path::Path;

use bytes::{Buf, BufMut};
use forescan_aio::Disk;
use forescan_bufmgr::{FileId, Lsn, PagedFile};
use forescan_heap::Xid;

use crate::{Error, FORMAT_VERSION, IndexColumn, IndexMethod, Result, Schema};

pub(crate) const FILE_NAME: &str = "manifest";
const MAGIC: &[u8; 8] = b"forescan";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Manifest {
    /// The version that it has on the disk.
    pub(crate) version: u32,
    pub(crate) id: u64,
    pub(crate) redo_point: Lsn,
    pub(crate) next_file: u32,
    pub(crate) status: CommitStatus,
    pub(crate) tables: Vec<TableEntry>,
}

/// Every transaction below `next` has committed, except those listed, in ascending order.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CommitStatus {
    pub(crate) next: Xid,
    pub(crate) running: Vec<Xid>,
    pub(crate) aborted: Vec<Xid>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FileEntry {
    pub(crate) id: FileId,
    pub(crate) pages: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TableEntry {
    pub(crate) name: String,
    pub(crate) schema: Schema,
    pub(crate) fill_factor: u8,
    pub(crate) rows: u64,
    /// The file of rows and the file of overflow chunks, each with its count of garbage.
    pub(crate) heaps: [(FileEntry, u64); 2],
    pub(crate) indexes: Vec<IndexEntry>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct IndexEntry {
    pub(crate) name: String,
    pub(crate) file: FileEntry,
    pub(crate) definition: IndexDefinition,
    /// A random number for its method to hash with.
    pub(crate) seed: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct IndexDefinition {
    pub(crate) method: IndexMethod,
    pub(crate) is_unique: bool,
    pub(crate) key: Vec<IndexColumn>,
    pub(crate) included: Vec<String>,
}

impl IndexDefinition {
    /// The name of each column, the key's first, and whether it is descending.
    pub(crate) fn columns(&self) -> impl Iterator<Item = (&str, bool)> {
        let key = self.key.iter().map(|column| (column.name(), column.is_descending()));
        key.chain(self.included.iter().map(|name| (&name[..], false)))
    }

    /// The same, with each column's position in its table.
    pub(crate) fn positions(&self, schema: &Schema) -> Vec<(usize, bool)> {
        let position = |name| schema.position(name).expect("a column is never dropped or renamed");
        self.columns().map(|(name, descending)| (position(name), descending)).collect()
    }

    /// The key, as `(customer, total desc)`.
    pub(crate) fn key_text(&self) -> String {
        format!("({})", self.key.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
    }
}

impl Manifest {
    pub(crate) fn files(&self) -> impl Iterator<Item = FileEntry> {
        let of_table = |table: &TableEntry| {
            let indexes = table.indexes.iter().map(|index| index.file);
            table.heaps.iter().map(|&(file, _)| file).chain(indexes).collect::<Vec<_>>()
        };
        self.tables.iter().flat_map(of_table)
    }

    pub(crate) fn write(&self, disk: &Disk, folder: &Path) -> forescan_aio::Result<()> {
        disk.replace(&folder.join(FILE_NAME), &self.encode())
    }

    pub(crate) fn read(disk: &Disk, folder: &Path) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let bytes = disk.read(&path)?;
        let corrupt =
            |detail: &str| Error::Corrupt { path: path.clone(), page: None, detail: detail.into() };
        let body = bytes
            .split_last_chunk()
            .filter(|(body, sum)| crc32c::crc32c(body).to_le_bytes() == **sum);
        let body = body.ok_or_else(|| corrupt("the checksum does not match"))?.0;
        let mut body =
            body.strip_prefix(MAGIC).ok_or_else(|| corrupt("the magic number is wrong"))?;
        match body.try_get_u32_le() {
            Ok(version @ 1..=FORMAT_VERSION) => {
                Self::decode(&mut body, version).ok_or_else(|| corrupt("it is malformed"))
            }
            Ok(version) => Err(Error::NotADatabase {
                path: folder.into(),
                reason: format!(
                    "its format is version {version}, and this forescan reads versions 1 to {FORMAT_VERSION}"
                ),
            }),
            Err(_) => Err(corrupt("it is malformed")),
        }
    }

    /// Whether the file begins as a manifest does.
    pub(crate) fn is_ours(disk: &Disk, folder: &Path) -> bool {
        disk.read(&folder.join(FILE_NAME)).is_ok_and(|bytes| bytes.starts_with(MAGIC))
    }

    fn encode(&self) -> Vec<u8> {
        let mut out = MAGIC.to_vec();
        out.put_u32_le(FORMAT_VERSION);
        out.put_u64_le(self.id);
        out.put_u64_le(self.redo_point.0);
        out.put_u32_le(self.next_file);
        out.put_u64_le(self.status.next.0);
        for xids in [&self.status.running, &self.status.aborted] {
            put_list(&mut out, xids, |out, xid| out.put_u64_le(xid.0));
        }
        put_list(&mut out, &self.tables, |out, table| table.encode(out));
        out.put_u32_le(crc32c::crc32c(&out));
        out
    }

    fn decode(bytes: &mut &[u8], version: u32) -> Option<Self> {
        let xid = |bytes: &mut &[u8]| bytes.try_get_u64_le().ok().map(Xid);
        let manifest = Self {
            version,
            id: bytes.try_get_u64_le().ok()?,
            redo_point: Lsn(bytes.try_get_u64_le().ok()?),
            next_file: bytes.try_get_u32_le().ok()?,
            status: CommitStatus {
                next: xid(bytes)?,
                running: get_list(bytes, xid)?,
                aborted: get_list(bytes, xid)?,
            },
            tables: get_list(bytes, |bytes| TableEntry::decode(bytes, version))?,
        };
        let mut files: Vec<_> = manifest.files().map(|file| file.id.0).chain([0]).collect();
        files.sort_unstable();
        let sound = bytes.is_empty()
            && files.into_iter().chain([manifest.next_file]).is_sorted_by(|a, b| a < b)
            && manifest.files().all(|file| file.pages <= PagedFile::MOST_PAGES)
            && manifest.redo_point.0 < 1 << 62
            && (Xid::FIRST..Xid(1 << 62)).contains(&manifest.status.next);
        sound.then_some(manifest)
    }
}

impl TableEntry {
    fn encode(&self, out: &mut Vec<u8>) {
        put_text(out, &self.name);
        put_text(out, &self.schema.to_string());
        out.put_u8(self.fill_factor);
        out.put_u64_le(self.rows);
        for (file, garbage) in self.heaps {
            file.encode(out);
            out.put_u64_le(garbage);
        }
        put_list(out, &self.indexes, |out, index| index.encode(out, &self.schema));
    }

    fn decode(bytes: &mut &[u8], version: u32) -> Option<Self> {
        let (name, schema): (_, Schema) = (get_text(bytes)?, get_text(bytes)?.parse().ok()?);
        let (fill_factor, rows) = (bytes.try_get_u8().ok()?, bytes.try_get_u64_le().ok()?);
        let mut heap = || Some((FileEntry::decode(bytes)?, bytes.try_get_u64_le().ok()?));
        let heaps = [heap()?, heap()?];
        let indexes = get_list(bytes, |bytes| IndexEntry::decode(bytes, &schema, version))?;
        Some(Self { name, schema, fill_factor, rows, heaps, indexes })
    }
}

impl IndexEntry {
    fn encode(&self, out: &mut Vec<u8>, schema: &Schema) {
        put_text(out, &self.name);
        self.file.encode(out);
        out.put_u8(self.definition.is_unique.into());
        out.put_u8(self.definition.key.len() as u8);
        put_list(out, &self.definition.positions(schema), |out, &(position, descending)| {
            out.put_u16_le(position as u16);
            out.put_u8(descending.into());
        });
        out.put_u8(match self.definition.method {
            IndexMethod::BTree => 0,
            IndexMethod::Hash => 1,
        });
        out.put_u64_le(self.seed);
    }

    fn decode(bytes: &mut &[u8], schema: &Schema, version: u32) -> Option<Self> {
        let column = |bytes: &mut &[u8]| {
            let name = schema.columns().get(usize::from(bytes.try_get_u16_le().ok()?))?.name();
            let descending = bytes.try_get_u8().ok()? != 0;
            Some(if descending { IndexColumn::desc(name) } else { IndexColumn::asc(name) })
        };
        let (name, file) = (get_text(bytes)?, FileEntry::decode(bytes)?);
        let (is_unique, key_len) = (bytes.try_get_u8().ok()? != 0, bytes.try_get_u8().ok()?.into());
        let mut key = get_list(bytes, column).filter(|all| (1..=all.len()).contains(&key_len))?;
        let included: Vec<_> = key.drain(key_len..).map(|column| column.name().into()).collect();
        let (method, seed) = match version {
            1 => (0, 0),
            _ => (bytes.try_get_u8().ok()?, bytes.try_get_u64_le().ok()?),
        };
        let method = match method {
            0 => IndexMethod::BTree,
            1 if included.is_empty() => IndexMethod::Hash,
            _ => return None,
        };
        let definition = IndexDefinition { method, is_unique, key, included };
        Some(Self { name, file, definition, seed })
    }
}

impl FileEntry {
    pub(crate) fn of(file: &PagedFile) -> Self {
        Self { id: file.id(), pages: file.settled_pages() }
    }

    fn encode(self, out: &mut Vec<u8>) {
        out.put_u32_le(self.id.0);
        out.put_u32_le(self.pages);
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self { id: FileId(bytes.try_get_u32_le().ok()?), pages: bytes.try_get_u32_le().ok()? })
    }
}

fn put_list<T>(out: &mut Vec<u8>, items: &[T], put: impl Fn(&mut Vec<u8>, &T)) {
    out.put_u32_le(items.len() as u32);
    items.iter().for_each(|item| put(out, item));
}

fn get_list<T>(bytes: &mut &[u8], mut get: impl FnMut(&mut &[u8]) -> Option<T>) -> Option<Vec<T>> {
    (0..bytes.try_get_u32_le().ok()?).map(|_| get(bytes)).collect()
}

fn put_text(out: &mut Vec<u8>, text: &str) {
    put_list(out, text.as_bytes(), |out, &byte| out.push(byte));
}

fn get_text(bytes: &mut &[u8]) -> Option<String> {
    String::from_utf8(get_list(bytes, |bytes| bytes.try_get_u8().ok())?).ok()
}
