//! Internal to forescan: file access, asynchronous reads and a simulated disk.
