//! The index access methods: one suite that each must pass, and what is special to hash indexes.

mod conformance;
mod hash_api;
mod hash_shapes;
mod rig;
