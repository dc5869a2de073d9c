//! A list of byte strings that is written once and read once, and goes to disk if it grows.

use std::path::{Path, PathBuf};

use forescan_aio::{Disk, File};
use forescan_bufmgr::Result;

/// What a tape keeps in memory.
pub(crate) const BUFFER: usize = 64 << 10;

/// The list, while it is being written.
pub struct Tape {
    disk: Disk,
    folder: PathBuf,
    file: Option<File>,
    spilled: u64,
    buffer: Vec<u8>,
}

impl Tape {
    /// An empty tape, whose file would be a nameless one in `folder`.
    pub fn new(disk: &Disk, folder: &Path) -> Self {
        Self {
            disk: disk.clone(),
            folder: folder.into(),
            file: None,
            spilled: 0,
            buffer: Vec::new(),
        }
    }

    /// Adds a string of less than 64 KiB, given in two parts.
    #[inline]
    pub fn push(&mut self, parts: [&[u8]; 2]) -> Result<()> {
        self.buffer.extend_from_slice(&((parts[0].len() + parts[1].len()) as u16).to_le_bytes());
        parts.iter().for_each(|part| self.buffer.extend_from_slice(part));
        if self.buffer.len() >= BUFFER { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(self.disk.spill_file(&self.folder)?),
        };
        file.write_all_at(&self.buffer, self.spilled)?;
        self.spilled += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    /// Ends the writing, and starts to read.
    pub fn rewind(mut self) -> Result<TapeReader> {
        if self.file.is_some() {
            self.spill()?;
        }
        Ok(TapeReader { tape: self, fetched: 0, current: 0..0 })
    }
}

/// The list, while it is being read.
pub struct TapeReader {
    tape: Tape,
    fetched: u64,
    current: std::ops::Range<usize>,
}

impl TapeReader {
    /// The string that the last [`advance`](Self::advance) came to.
    #[inline]
    pub fn current(&self) -> &[u8] {
        &self.tape.buffer[self.current.clone()]
    }

    /// Moves to the next string, if there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        loop {
            let (buffer, start) = (&mut self.tape.buffer, self.current.end + 2);
            if let Some(&length) = buffer[self.current.end..].first_chunk()
                && let end = start + usize::from(u16::from_le_bytes(length))
                && end <= buffer.len()
            {
                self.current = start..end;
                return Ok(true);
            }
            let more = (self.tape.spilled - self.fetched).min(BUFFER as u64) as usize;
            let Some(file) = self.tape.file.as_ref().filter(|_| more > 0) else { return Ok(false) };
            buffer.drain(..std::mem::take(&mut self.current).end);
            let kept = buffer.len();
            buffer.resize(kept + more, 0);
            file.read_exact_at(&mut buffer[kept..], self.fetched)?;
            self.fetched += more as u64;
        }
    }
}
