//! The simulator: runs a whole program, and says what it would cost on a machine.
//!
//! [`prepare`] asks the cost model what each block costs, adds counters to the IR and compiles it for the
//! host. [`Prepared::run`] executes that code in a child process and multiplies the counts by the costs. A
//! *detailed* run also leaves records as it goes, from which the time of each core follows.

mod cluster;
#[allow(unsafe_code)]
mod engine;
mod entry;
mod failure;
mod faults;
mod figures;
mod firmware;
mod flow;
mod host;
mod instrument;
mod layout;
mod locate;
mod observer;
mod openmp;
mod options;
mod pipelines;
mod plan;
mod policy;
mod prepared;
pub mod private_files;
mod profile;
mod queries;
mod run;
mod tasking;
mod threads;
pub mod trace;

pub use cluster::{
    Activity, ClassVulnerability, CodeVulnerability, CoreFigures, CoreVulnerability, Level, LevelFigures,
    Measured, PlacedGlobal, PlacementFigures, RegionFigures, Vulnerability,
};
pub use faults::{FaultCounts, FaultFigures, Recovery};
pub use firmware::Device;
use observer::{Observer, event_function};
pub use options::{Launch, Options, Progress};
pub use pipelines::{PipelineFigures, StageFigures};
pub use policy::check_policy;
use prepared::prepare_with;
pub use prepared::{Prepared, prepare};
pub use run::*;
pub use tasking::*;

/// Why a program could not be run at all. What goes wrong while it runs is a [`Failure`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot simulate IR for {triple}: {reason}")]
    Target { triple: String, reason: &'static str },
    #[error("cannot start at `{name}`: {reason}")]
    Entry { name: String, reason: String },
    #[error("cannot compile the program for this host: {0}")]
    Compile(#[from] kerf_ir::llvm::Error),
    #[error("instrumenting the program left invalid IR: {0}")]
    Bug(kerf_ir::llvm::Error),
    #[error("cannot place `{name}` in L1: {reason}")]
    Placement { name: String, reason: String },
    #[error("the program was compiled for a machine with other costs")]
    OtherMachine,
    #[error(
        "the program was pipelined for hardware queues, and the machine has none; set queue.kind=hardware"
    )]
    NoHardwareQueues,
    #[error("unknown `scheduler.policy` \"{name}\"; the policies are {known}")]
    Policy { name: String, known: String },
    #[error("{name} must be {wanted}, not \"{value}\"")]
    Variable { name: &'static str, value: String, wanted: &'static str },
    #[error("{0}")]
    Schedule(String),
    #[error("cannot load the program: {0}")]
    Load(String),
    #[error("cannot trace the program: {0}")]
    Trace(String),
    #[error("cannot inject faults: {0}")]
    Faults(String),
    #[error("cannot run the program: {0}")]
    System(#[from] std::io::Error),
}
