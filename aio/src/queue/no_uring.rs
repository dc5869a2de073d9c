//! Stands in for the `uring` method on the systems for which it is not built.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::QueuePool;

impl QueuePool {
    pub(crate) fn rings(_latency: Duration) -> io::Result<Arc<Self>> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "it is not built for this system"))
    }
}
