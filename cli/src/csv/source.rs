//! Where the bytes come from: a file, which can be read again, or a stream, which must be copied to
//! be.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::error::{Error, Result};

/// The bytes of a CSV file.
pub struct Source {
    /// If there is no file, the bytes come from `stream`.
    pub(super) file: Option<Arc<File>>,
    stream: Box<dyn Read + Send>,
    /// How many have been read. It is shared, because the decoder takes the source for itself.
    pub(super) position: Arc<AtomicU64>,
}

impl Source {
    /// Opens a file or a named pipe, or standard input for `-`.
    pub fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::stream(io::stdin()));
        }
        let failed = |error| Error(format!("cannot open the file: {error}"));
        let file = File::open(path).map_err(failed)?;
        let is_regular = file.metadata().map_err(failed)?.is_file();
        Ok(if is_regular { Self::file(file.into()) } else { Self::stream(file) })
    }

    /// Bytes that can be read only once.
    pub fn stream(bytes: impl Read + Send + 'static) -> Self {
        Self { file: None, stream: Box::new(bytes), position: Arc::default() }
    }

    pub(super) fn file(file: Arc<File>) -> Self {
        Self { file: Some(file), ..Self::stream(io::empty()) }
    }

    /// The size in bytes, unless this is a stream.
    pub fn size(&self) -> Option<u64> {
        Some(self.file.as_ref()?.metadata().ok()?.len())
    }

    /// The file, or a copy of the stream, which has no name and so goes however the process ends.
    pub(super) fn into_file(mut self) -> Result<Arc<File>> {
        if let Some(file) = self.file {
            return Ok(file);
        }
        let copy = tempfile::tempfile()
            .and_then(|mut copy| io::copy(&mut self.stream, &mut copy).map(|_| copy.into()));
        copy.map_err(|error| {
            let cause = format!("cannot copy the input into {}", std::env::temp_dir().display());
            Error(format!("{cause}: {error}; set TMPDIR, or give --schema"))
        })
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let result = match &self.file {
            Some(file) => file.read_at(buffer, self.position.load(Ordering::Relaxed)),
            None => self.stream.read(buffer),
        };
        match result {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => self.read(buffer),
            _ => result
                .inspect(|&bytes| _ = self.position.fetch_add(bytes as u64, Ordering::Relaxed)),
        }
    }
}
