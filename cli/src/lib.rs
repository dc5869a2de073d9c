//! The command line of the forescan storage engine. This library is internal to the `forescan`
//! program.

#![forbid(unsafe_code)]

pub mod csv;
pub mod output;
