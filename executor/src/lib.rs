//! Internal to forescan: scans that prefetch.
