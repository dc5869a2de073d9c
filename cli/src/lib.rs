//! The command line of the forescan storage engine.
