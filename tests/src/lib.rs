//! Whole-engine tests of forescan.
