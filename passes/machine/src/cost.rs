//! What lowering says of a function.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul};

use kerf_ir::{BlockId, InstId, Table};
use serde::{Deserialize, Serialize};

use crate::{Class, LibraryCost};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cost {
    pub instructions: u64,
    pub cycles: u64,
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            instructions: self.instructions.saturating_add(other.instructions),
            cycles: self.cycles.saturating_add(other.cycles),
        }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Mul<u64> for Cost {
    type Output = Self;

    fn mul(self, times: u64) -> Self {
        Self {
            instructions: self.instructions.saturating_mul(times),
            cycles: self.cycles.saturating_mul(times),
        }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}

/// A run costs the sum of the blocks, edges, cuts and library calls that it executes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FunctionCost {
    pub blocks: Table<BlockId, BlockCost>,
    /// In the order of their cycles.
    pub issues: Table<BlockId, Vec<Issue>>,
    /// The critical edges that cost something, sorted by target and then source. What any other edge
    /// costs is part of one of its blocks.
    pub edges: Vec<EdgeCost>,
    /// In the order of their instructions.
    pub cuts: Vec<CutCost>,
    /// In the order of their instructions.
    pub library_calls: Vec<LibraryCall>,
    /// Locals of fixed size, spill slots and saved registers.
    pub frame_words: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BlockCost {
    /// Without the block's cuts, and without the bodies of the functions that it calls.
    pub cost: Cost,
    /// The words that the next cut must save although no store in the IR writes them: spills, saved
    /// registers, and the registers that a call leaves waiting.
    pub stack_writes: u64,
}

/// When a block issues an access, a multiplication or a division, or has finished a call, a cut or a mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Issue {
    pub class: Class,
    /// How many instructions it is.
    pub count: u32,
    /// `None` for a spill or a saved register.
    pub inst: Option<InstId>,
    /// What the block has cost until then.
    pub after: Cost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EdgeCost {
    pub from: BlockId,
    pub to: BlockId,
    pub cost: Cost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CutCost {
    pub inst: InstId,
    /// How many registers are live across the cut.
    pub registers: u64,
    /// The fixed part and the registers. Only a run can tell how many stack words to add.
    pub cost: Cost,
}

/// A call of a function that the module does not define. The back end makes some of them, so the
/// instruction may be an intrinsic or arithmetic; it is a call whenever the cost has a size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LibraryCall {
    pub inst: InstId,
    pub name: String,
    pub cost: LibraryCost,
}
