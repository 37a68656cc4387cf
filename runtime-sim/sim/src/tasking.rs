//! What a run's tasks and threads did.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TaskFigures {
    /// The explicit tasks that finished.
    pub count: u64,
    /// How often a core passed a task over.
    pub escapes: u64,
    pub escapes_per_task: f64,
    /// The share of the tasks' instructions that were errant.
    pub tlv: f64,
    /// One for each `task` or `taskloop` directive, in the order in which they were first reached.
    pub types: Vec<TaskTypeFigures>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TaskTypeFigures {
    /// The function that holds the directive or, without line tables, the task's own.
    pub name: String,
    pub location: Option<String>,
    pub count: u64,
    pub escapes: u64,
    pub cycles: u64,
    pub tlv: f64,
    /// The cores that ran any of them.
    pub cores: Vec<TaskCoreFigures>,
}

/// The tasks' own work: without their waits, and the other tasks that ran within those.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskCoreFigures {
    pub core: usize,
    /// Those that finished on this core.
    pub tasks: u64,
    pub cycles: u64,
    pub instructions: u64,
    pub errant_instructions: u64,
    pub tlv: f64,
}

/// What each thread did when. One thread's slices nest.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    /// In the order of their ends, for each thread.
    pub slices: Vec<Slice>,
    /// What threads waited for.
    pub waits: Vec<String>,
    /// How many later slices there was no room for.
    pub left_out: u64,
    pub stays: Vec<Stay>,
    /// If there was no room for them all, the cycle up to which they are complete.
    pub stays_end: Option<u64>,
}

/// A thread, a core, and the cycles at which the thread took that core and left it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stay(pub usize, pub usize, pub u64, pub u64);

/// Times are in cycles. The short names keep millions of these within the child's mailbox.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Slice {
    #[serde(rename = "t")]
    pub thread: usize,
    /// Where it ended.
    #[serde(rename = "c")]
    pub core: usize,
    #[serde(rename = "s")]
    pub start: u64,
    #[serde(rename = "e")]
    pub end: u64,
    #[serde(rename = "a")]
    pub occupation: Occupation,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Occupation {
    /// A part of a task, whose type is at `kind` in [`TaskFigures::types`].
    Task { kind: usize, number: u64 },
    /// A batch of a stage of the pipeline at this position in [`Run::pipelines`](crate::Run::pipelines).
    Stage { pipeline: usize, stage: usize },
    /// An index into [`Timeline::waits`].
    Wait(usize),
}
