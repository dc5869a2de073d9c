//! Benchmarks of forescan and its peers.
//!
//! [`workloads`] needs only the standard library, so that tests can use it too.

pub mod workloads;
