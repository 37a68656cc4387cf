//! What a function's instructions say of its sums, with no question about memory asked.

mod addresses;
mod code;
mod locks;
mod openmp;
mod updates;
mod webs;

use kerf_ir::control::LoopId;
use kerf_ir::{InstId, Program};

pub use addresses::Overlap;
pub use code::Code;
pub use locks::{Turn, turns};
pub use openmp::{Constructs, Dealing, Regions, Section, Worksharing, is_combiner, is_task_body};
pub use updates::Update;
pub use webs::{Add, Term, Web};

use super::remarks::Refusal;

pub struct Survey {
    pub constructs: Constructs,
    /// The sums that are kept in values.
    pub webs: Vec<Web>,
    /// The cycles of additions that are no such sums, each with its loop and its phi.
    pub refused: Vec<(LoopId, InstId, Refusal)>,
    /// The additions to memory.
    pub updates: Vec<Update>,
}

impl Survey {
    pub fn new(code: &Code, regions: &Regions) -> Self {
        let (webs, refused) = webs::find(code);
        Self { constructs: Constructs::new(code, regions), webs, refused, updates: updates::find(code) }
    }
}

/// Whether this is what `KERF_PRECISE_REDUCTION` becomes.
pub fn is_mark(program: &Program, inst: InstId) -> bool {
    program.callee_name(inst).starts_with("llvm.annotation.")
        && program.string(program[inst].operands[1]) == Some(b"kerf.precise_reduction\0")
}
