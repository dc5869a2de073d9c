//! Where the bytes come from: a file, which can be read twice, or a stream, which must be copied to
//! be.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use super::error::{Error, Result};

/// The bytes of a CSV file.
pub struct Source(Bytes);

enum Bytes {
    File(File),
    Stream(Box<dyn Read + Send>),
}

impl Source {
    /// Opens a file or a named pipe, or standard input for `-`.
    pub fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::stream(io::stdin()));
        }
        let failed = |error| Error::new(format!("cannot open the file: {error}"));
        let file = File::open(path).map_err(failed)?;
        Ok(if file.metadata().map_err(failed)?.is_file() {
            Self(Bytes::File(file))
        } else {
            Self::stream(file)
        })
    }

    /// Bytes that can be read only once.
    pub fn stream(bytes: impl Read + Send + 'static) -> Self {
        Self(Bytes::Stream(Box::new(bytes)))
    }

    /// The size in bytes, unless this is a stream.
    pub fn size(&self) -> Option<u64> {
        match &self.0 {
            Bytes::File(file) => file.metadata().ok().map(|metadata| metadata.len()),
            Bytes::Stream(_) => None,
        }
    }

    /// Reads the bytes through `pass`, and gives them back to be read again.
    pub(super) fn preview<T>(self, pass: impl FnOnce(Self) -> Result<T>) -> Result<(T, Self)> {
        let mut file = match self.0 {
            Bytes::File(file) => file,
            Bytes::Stream(stream) => spool(stream).map_err(|error| {
                Error::new(format!(
                    "cannot copy the input to a temporary file in {}: {error}; set TMPDIR, or \
                     give --schema",
                    std::env::temp_dir().display()
                ))
            })?,
        };
        let failed =
            |error| Error::new(format!("cannot read the file twice: {error}; give --schema"));
        let result = pass(Self(Bytes::File(file.try_clone().map_err(failed)?)))?;
        file.rewind().map_err(failed)?;
        Ok((result, Self(Bytes::File(file))))
    }

    pub(super) fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        loop {
            let result = match &mut self.0 {
                Bytes::File(file) => file.read(buffer),
                Bytes::Stream(stream) => stream.read(buffer),
            };
            if !matches!(&result, Err(error) if error.kind() == io::ErrorKind::Interrupted) {
                return result
                    .map_err(|error| Error::new(format!("cannot read the file: {error}")));
            }
        }
    }
}

/// The copy has no name, so it disappears however the process ends.
fn spool(mut stream: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut stream, &mut file)?;
    file.rewind()?;
    Ok(file)
}
