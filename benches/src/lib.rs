//! Benchmarks of forescan and its peers.
