//! Internal to forescan: the write-ahead log.
