//! What threads and the OpenMP runtime cost. Every amount is in cycles unless it says otherwise.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scheduler {
    /// The simulator knows the names.
    pub policy: String,
    /// Adding a task to a queue or taking one, besides the accesses.
    pub queue: u32,
    pub tlv: Tlv,
    pub earliest_finish: EarliestFinish,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tlv {
    /// A core escapes a task whose vulnerability on it is higher.
    pub threshold: f64,
    /// How many times in a row it may do so.
    pub escapes: u32,
    /// How long it then waits, unless the queue changes.
    pub retry: u32,
    /// Testing an entry of the table, and updating one, besides the accesses.
    pub check: u32,
    pub update: u32,
}

/// Besides the accesses.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarliestFinish {
    /// Testing whether there is anything to do, before and after each task.
    pub check: u32,
    /// Taking in one task's counters.
    pub learn: u32,
    /// Choosing a task.
    pub decide: u32,
    /// For each type or core that either of those looks at.
    pub visit: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Threads {
    pub create: u32,
    /// From waking a thread until it runs.
    pub wake: u32,
    /// Changing the thread on a core.
    pub switch: u32,
    /// How long a thread keeps its core while others have none.
    pub time_slice: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenMp {
    /// A call that only reads or notes something.
    pub query: u32,
    pub fork: u32,
    /// For each thread that a region gets, besides the first.
    pub fork_thread: u32,
    pub barrier: u32,
    /// Beginning a loop or sections, or taking a chunk.
    pub worksharing: u32,
    /// Taking or releasing a lock.
    pub lock: u32,
    pub task_create: u32,
    /// For each four bytes of its pattern that a task of a `taskloop` is given a copy of.
    pub task_copy: u32,
    pub task_start: u32,
    pub task_finish: u32,
    /// For each dependence of a task, when it is submitted and when it completes.
    pub dependence: u32,
    /// How many tasks may wait in a team. Beyond that, whoever makes a task runs it.
    pub pending_tasks: u32,
}
