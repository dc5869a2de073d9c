//! Scans give the right rows.

mod churn;
