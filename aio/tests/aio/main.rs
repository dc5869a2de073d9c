//! Tests of file access and read queues on every kind of disk, and of the simulator itself.

mod files;
mod queues;
mod rig;
mod sim_faults;
mod sim_time;
