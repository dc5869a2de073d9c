//! Internal to forescan: heap tables.
