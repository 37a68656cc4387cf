//! Splits a loop into stages that run on several threads, given a [`Partition`] that someone else has chosen.
//!
//! Each stage is a function that follows the loop's control flow as far as its own instructions need, and does
//! their work for a batch of iterations. Values and branch conditions go one way, from where they are defined to
//! the later stages that use them. So every stage sees the values of the sequential program, and memory does too
//! as long as no dependence runs backwards, or from one iteration of a replicated stage to another.
//!
//! [`Body`] and [`Dependences`] describe a loop, [`Layout`] says what a partition sends, [`check`] that it is
//! legal, and [`Rewriter`] makes the code.

mod body;
mod checker;
mod dependences;
mod emit;
mod layout;
mod marked;
mod outline;
pub mod redirect;
mod reductions;

pub use body::{Body, Node, Obstacle, Repeats};
pub use checker::check;
pub use dependences::{Cause, Dependence, Dependences, Relief, Tie};
pub use emit::{Launch, Rewriter};
use kerf_ir::guard::Guard;
use kerf_ir::memory::{Conduct, Scratch};
pub use kerf_runtime::pipeline::MOST_STAGES;
pub use layout::{Cargo, Flow, Layout};
pub use marked::{Entry, Marked, Move, Use, Version};
pub use outline::outline;
pub use reductions::Reduction;

pub use crate::edit::{library_function, withdraw_promises};

/// Which stage runs each instruction of a [`Body`], and what is done to make that legal.
#[derive(Clone, Debug, Default)]
pub struct Partition {
    /// For each stage, whether several workers run it at once.
    pub replicated: Vec<bool>,
    /// The stage of each node. A branch is also followed by any later stage that needs it.
    pub stage_of: Vec<usize>,
    /// Stages compute cheap values again rather than receive them.
    pub recomputes: bool,
    /// Values go through hardware queues, to so many threads of a replicated stage.
    pub lanes: Option<u32>,
    /// Each iteration gets its own copy of these.
    pub scratch: Vec<Scratch>,
    /// Each batch of a replicated stage computes its own part of these.
    pub reductions: Vec<Reduction>,
    /// The pipeline runs only if this passes.
    pub guard: Guard,
    /// Input may be read before the output of earlier iterations is written.
    pub reads_ahead: bool,
    pub marked: Option<Marked>,
}

impl Partition {
    pub fn stages(&self) -> usize {
        self.replicated.len()
    }

    /// Whether the last stage, and not the first, says by which exit the loop was left and with what values.
    pub fn leaves_late(&self) -> bool {
        self.marked.as_ref().is_some_and(|marked| marked.leaves_late)
    }

    /// Whether what is done for this partition removes the dependence.
    pub fn relieves(&self, dependences: &Dependences, dependence: &Dependence) -> bool {
        match &dependence.unless {
            None => false,
            Some(Relief::Scratch(needed)) => {
                needed.iter().all(|&at| self.scratch.contains(&dependences.scratch[at]))
            }
            Some(Relief::Reduction(at)) => self.reductions.contains(&dependences.reductions[*at]),
            Some(Relief::Apart(tests)) => tests.iter().all(|test| self.guard.implies(test)),
            Some(Relief::ReadingAhead) => self.reads_ahead,
        }
    }

    pub fn conduct(&self, body: &Body, stage: usize) -> Conduct {
        body.nodes
            .iter()
            .zip(&self.stage_of)
            .filter(|node| *node.1 == stage)
            .map(|node| node.0.conduct)
            .collect()
    }

    /// Whether a batch must be one iteration, because a stage may wait for ever in the next, for input or in a
    /// loop, while a later stage owes the world something for this one.
    pub fn runs_singly(&self, body: &Body) -> bool {
        let conducts: Vec<_> = (0..self.stages()).map(|stage| self.conduct(body, stage)).collect();
        let before = |first: Conduct, second: Conduct| {
            let waiting = conducts.iter().position(|conduct| conduct.intersects(first));
            waiting
                .is_some_and(|stage| conducts[stage + 1..].iter().any(|conduct| conduct.intersects(second)))
        };
        self.lanes.is_none()
            && (before(Conduct::INPUT, Conduct::OUTPUT)
                || before(Conduct::INPUT | Conduct::UNBOUNDED, Conduct::ENDS))
    }

    /// Whether the last stage has to copy scratch storage back to the original.
    pub fn copies_out(&self) -> bool {
        self.scratch.iter().any(|scratch| scratch.outlives || !scratch.written_at.is_empty())
    }
}
