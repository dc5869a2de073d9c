//! Internal to forescan: B-link tree indexes.
