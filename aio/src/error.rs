//! An I/O error that says what was being done, and to which file.

use std::io;
use std::path::{Path, PathBuf};

/// A file operation failed.
#[derive(Debug, thiserror::Error)]
#[error("cannot {operation} {}: {source}", path.display())]
pub struct Error {
    /// What was tried, as a verb: "read", "sync".
    pub operation: &'static str,
    /// The file or folder.
    pub path: PathBuf,
    /// The reason.
    pub source: io::Error,
}

/// The result of a file operation.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// The kind of the underlying error.
    pub fn kind(&self) -> io::ErrorKind {
        self.source.kind()
    }

    /// Whether a file or folder could not be opened or created. That leaves nothing in doubt, so
    /// the operation can be tried again. A lack of space does not count, as it is no passing fault.
    pub fn is_failed_open(&self) -> bool {
        let is_full =
            matches!(self.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
        matches!(self.operation, "open" | "create") && !is_full
    }
}

/// Whether the process or the system has run out of descriptors, which usually passes.
pub(crate) fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

pub(crate) trait WithPath<T> {
    fn with_path(self, operation: &'static str, path: &Path) -> Result<T>;
}

impl<T> WithPath<T> for io::Result<T> {
    fn with_path(self, operation: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error { operation, path: path.to_owned(), source })
    }
}
