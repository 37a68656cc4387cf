//! How the stages of a pipeline pass values.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    pub kind: QueueKind,
    /// The cycles from a send on a hardware queue until the word can be received.
    pub latency: u32,
    /// The words that a hardware queue holds, or the most batches in a ring for each worker of a stage.
    pub depth: u32,
    /// The work that makes handing over a batch worth its cost.
    pub batch_cycles: u32,
    /// The work that makes starting a pipeline worth its cost.
    pub start_cycles: u32,
    /// How often an idle worker looks for work before it sleeps.
    pub spins: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum QueueKind {
    /// Rings in memory, which run anywhere.
    Software,
    /// Instructions that send and receive a word, which only the simulator has.
    Hardware,
}
