//! The faults that the simulator injects, and what recovering from one costs.

use serde::{Deserialize, Serialize};

use crate::Machine;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Faults {
    pub kind: FaultKind,
    /// The mean cycles between two faults of a core; 0 for no faults.
    pub interval: u64,
    pub arrival: Arrival,
    /// The most faults in a run; 0 for no limit.
    pub count: u64,
    /// The most faults in one execution of a region; 0 for no limit.
    pub per_region: u64,
    /// The cycles from a fault until the hardware knows of it.
    pub detection_latency: u64,
    /// The cycles from then until the region runs again.
    pub restart_cycles: u64,
    /// How often a region may be run again before the run is given up.
    pub retries: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    None,
    /// All cores lose their registers and stacks.
    Power,
    /// One bit of a value flips.
    Transient,
    /// A load or a division traps, and later instructions run on with garbage for its result.
    Exception,
    /// A branch goes the wrong way, or a load gives a wrong value.
    MisSpeculation,
    /// The errors of `variation`, recovered by region and not by instruction.
    Timing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Arrival {
    /// Each cycle is as likely as any other.
    Random,
    Periodic,
}

impl Machine {
    pub fn has_faults(&self) -> bool {
        self.faults.kind != FaultKind::None
    }

    /// The same machine, on which nothing goes wrong that a program must recover from.
    pub fn without_faults(&self) -> Self {
        Self { faults: Faults { kind: FaultKind::None, ..self.faults.clone() }, ..self.clone() }
    }

    /// The same machine, on which no fault comes and no cut waits, but a program is charged as it is with faults.
    pub fn spared(&self) -> Self {
        // Timing errors cannot be switched off, so their instructions are replayed.
        let kind = if self.replays_instructions() { self.faults.kind } else { FaultKind::Transient };
        let faults = Faults { kind, interval: 0, detection_latency: 0, ..self.faults.clone() };
        if self.has_faults() { Self { faults, ..self.clone() } } else { self.clone() }
    }

    /// Whether a core repeats an errant instruction by itself.
    pub fn replays_instructions(&self) -> bool {
        self.faults.kind != FaultKind::Timing
    }

    /// The cycles that it then loses.
    pub fn replay_cycles(&self) -> u64 {
        if self.replays_instructions() { self.variation.replay_cycles.into() } else { 0 }
    }
}
