//! The index access methods: one suite that each must pass, and what is special to each.

mod conformance;
mod hash_api;
mod hash_shapes;
mod rig;
mod tree_shapes;
