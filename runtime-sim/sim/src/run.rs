//! What a run did and what it cost.

use std::fmt;

use serde::Serialize;

use crate::private_files::FileChanges;
use crate::{Activity, PlacementFigures, RegionFigures, TaskFigures, Timeline, Vulnerability};

#[derive(Debug, Serialize)]
pub struct Run {
    #[serde(flatten)]
    pub ending: Ending,
    /// From the start until the last core stopped.
    pub cycles: u64,
    pub instructions: u64,
    /// Those that variation made go wrong; none on a machine without variation.
    pub errant_instructions: u64,
    /// How many cuts were executed.
    pub cuts: u64,
    /// The cycles of all cores spent in cuts.
    pub cut_cycles: u64,
    /// Those charged for library calls.
    pub library_cycles: u64,
    #[serde(flatten)]
    pub activity: Activity,
    /// If the program marked one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<RegionFigures>,
    /// If the machine has variation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vulnerability: Option<Vulnerability>,
    /// If the machine has faults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub faults: Option<crate::FaultFigures>,
    /// If the machine has data in both L1 and L3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<PlacementFigures>,
    /// If the program made OpenMP tasks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<TaskFigures>,
    /// Those that ran, in the order in which they first did.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pipelines: Vec<crate::PipelineFigures>,
    #[serde(skip)]
    pub timeline: Timeline,
    /// The functions that ran. This list and the next two are sorted by cycles, most first.
    pub functions: Vec<FunctionFigures>,
    pub loops: Vec<LoopFigures>,
    pub library_calls: Vec<LibraryFigures>,
    #[serde(skip)]
    pub profile: Profile,
    /// What the program did to its private view of the files.
    #[serde(skip)]
    pub files: FileChanges,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Ending {
    #[serde(rename = "exit_code")]
    Exit(i32),
    #[serde(rename = "failure")]
    Failure(Failure),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// The innermost of the program's own functions that was running.
    pub function: Option<String>,
    /// `file:line:column`, if the IR has debug information.
    pub location: Option<String>,
    /// In a deadlock, where each thread is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<StuckThread>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StuckThread {
    /// The first thread is 0.
    pub thread: usize,
    /// `None` if it spins.
    pub waits_for: Option<String>,
    pub function: Option<String>,
    pub location: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    Crash,
    /// The reader of the program's output went away.
    ClosedPipe,
    /// Every thread waits, or spins on memory that nothing can change.
    Deadlock,
    MaxCycles,
    MaxMemory,
    MaxFileSize,
    /// Faults keep a region from ever ending.
    NoProgress,
    /// A region must run again, and has overwritten an input that its cut did not save.
    LostInput,
    /// Execution reached something that cannot be simulated.
    Refused,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let place = |function: &Option<String>, location: &Option<String>| {
            let function = function.iter().map(|function| format!("in {function}: "));
            location.iter().map(|location| format!("{location}: ")).chain(function).collect::<String>()
        };
        write!(f, "{}{}", place(&self.function, &self.location), self.message)?;
        self.threads.iter().try_for_each(|StuckThread { thread, waits_for, function, location }| {
            let state = waits_for.as_ref().map_or("spins".into(), |what| format!("waits for {what}"));
            write!(f, "\n  {}thread {thread} {state}", place(function, location))
        })
    }
}

/// A function's own work, with its cuts and library calls, without the program's functions that it calls.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FunctionFigures {
    pub name: String,
    pub location: Option<String>,
    pub calls: u64,
    pub cycles: u64,
    /// Part of `cycles`, as are the replays of the errant instructions.
    pub stall_cycles: u64,
    pub instructions: u64,
    pub errant_instructions: u64,
    pub cuts: u64,
}

/// Counted like a function, inner loops included.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LoopFigures {
    pub function: String,
    /// The label of the loop's first block.
    pub header: String,
    pub location: Option<String>,
    /// 1 for an outermost loop.
    pub depth: u32,
    pub entries: u64,
    /// How often the header ran.
    pub iterations: u64,
    pub cycles: u64,
    pub stall_cycles: u64,
    pub instructions: u64,
    pub errant_instructions: u64,
    pub cuts: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LibraryFigures {
    pub name: String,
    pub calls: u64,
    pub cycles: u64,
    pub instructions: u64,
}

/// How often each function was called and each edge taken.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// One for each function with a body, in the module's order.
    pub functions: Vec<FunctionProfile>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FunctionProfile {
    pub name: String,
    pub calls: u64,
    /// `(from, to, count)`, with blocks by their position in the function, sorted.
    pub edges: Vec<(usize, usize, u64)>,
}
