//! Internal to forescan: the buffer pool and the read stream.
