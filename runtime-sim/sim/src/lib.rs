//! The simulator.

pub mod private_files;
