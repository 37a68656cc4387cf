//! Injects faults, and recovers from them as the program's own scheme would.
//!
//! A run with faults is detailed, and its code tells [`injector`] where each stretch begins and ends and what it
//! writes. The program's locals are moved off the host's stack, which then holds nothing but what the simulated
//! machine has in registers and spill slots. To roll back is to restore that stack, and to undo only the writes
//! that the scheme can undo. Everything else stays as the failed attempt left it, so a missing cut shows.
//!
//! What cannot be run twice is never rolled back over: a region also begins after it. That is sound, since the rest
//! of a region in which no write follows a read has no such write either.

mod arrivals;
pub mod injector;
mod inputs;
mod journal;
mod lanes;
mod outages;
mod passage;
mod plan;
mod region;

use kerf_machine::FaultKind;
use serde::Serialize;

pub use inputs::Loss;
pub use passage::{Length, Passage, counts_log, written};
pub use plan::{FaultPlan, MOST_VICTIMS};

/// The code in which faults strike. To them, all other code is a library's.
pub const EXPOSED_SECTION: &str = "kerf_exposed";

/// How a program survives a fault, as its IR shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Recovery {
    /// It has no cuts, and is rolled back as if it had checkpoints at its library calls.
    None,
    Checkpoint,
    Reexecute,
    UndoLog,
    Vote,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FaultFigures {
    pub kind: FaultKind,
    pub recovery: Recovery,
    #[serde(flatten)]
    pub counts: FaultCounts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct FaultCounts {
    pub injected: u64,
    /// Those that fell into something that cannot be replayed, which real hardware would repeat.
    pub waited: u64,
    /// Those that were left to a vote.
    pub masked: u64,
    pub rollbacks: u64,
    /// Those of the rollbacks that a comparison of copies began.
    pub caught_by_comparison: u64,
    /// The time that threads spent on their cores in attempts that failed, and in restarts.
    pub lost_cycles: u64,
    /// The instructions of those attempts, and the cuts at which they failed.
    pub lost_instructions: u64,
    pub lost_cuts: u64,
    /// The time that cuts waited for their regions to be verified.
    pub verifying_cycles: u64,
    /// Stores that never left the buffer.
    pub discarded_stores: u64,
    /// Entries of the undo log.
    pub undone_entries: u64,
}
