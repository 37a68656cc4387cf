//! End-to-end tests of the `kerf` binary, one module for each area.

mod analyze;
mod audit;
mod bad_input;
mod builds;
mod cc;
mod check;
mod cluster;
mod compare;
mod corpus;
mod firmware;
mod idem;
mod openmp;
mod opt;
mod outputs;
mod policies;
mod profile;
mod reduce;
mod remarks;
mod runtime;
mod sim;
mod sim_command;
mod support;
mod sweep;
mod threads;
mod tracer;
