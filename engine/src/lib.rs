//! An embedded relational storage engine whose index scans prefetch.
