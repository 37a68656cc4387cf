//! `max-region`: adds cuts until no region can take more than a number of cycles, not counting the hook.
//!
//! The head of each loop that can go round without a cut is a *meter*. It takes from the function's fuel what the
//! longest path from there to the next meter or cut costs; when the fuel runs out it cuts, and refills. Fixed cuts keep
//! every such path, and every path from a cut, within a *stretch*. So a region is at most a stretch and a full tank.
//!
//! A function starts with little fuel, and cuts before it returns if it has refilled. To its callers it is therefore
//! an operation of a known cost, its *span*. A call whose span does not fit a stretch stands between two cuts. A block
//! counts in full on both sides of a cut, and long blocks are split beforehand.

mod costs;
mod place;

use kerf_ir::llvm::{Handles, Module, Opcode, Value};
use kerf_ir::{InstId, Predicate};

pub use costs::{Spans, piece_bytes, split_long_blocks};
pub use place::place;

pub const LEAST_LIMIT: u64 = 256;
/// Larger limits are taken as this, so that the fuel fits 32 bits.
const MOST_LIMIT: u64 = 1 << 29;

/// The parts of the limit, in cycles.
#[derive(Clone, Copy)]
pub struct Limit {
    block: u64,
    stretch: u64,
    tank: u64,
    first_fuel: u64,
}

impl Limit {
    pub fn new(cycles: u64) -> Self {
        let eighth = cycles.min(MOST_LIMIT) / 8;
        Self { block: eighth, stretch: 3 * eighth, tank: 9 * eighth / 2, first_fuel: eighth }
    }

    fn longest_span(self) -> u64 {
        self.stretch + self.first_fuel + self.block
    }
}

/// Why the time of an instruction has no bound within the limit.
#[derive(Clone, Copy)]
pub enum Unbounded {
    Size,
    Unknown,
    Cycles(u64),
}

#[derive(Default)]
pub struct Bounds {
    pub cuts: Vec<InstId>,
    /// The first instruction of each, with the cycles that it pays for.
    pub meters: Vec<(InstId, u64)>,
    /// The returns that cut if the fuel has been refilled.
    pub returns: Vec<InstId>,
    pub unbounded: Vec<(InstId, Unbounded)>,
    /// The most that a call adds to the region before it, or to the one after.
    pub span: u64,
}

impl Bounds {
    pub fn may_cut(&self) -> bool {
        !self.cuts.is_empty() || !self.meters.is_empty()
    }

    /// Builds the meters, which call `cut` with their own instruction and the one to cut before. The function then needs
    /// `mem2reg`. The fuel counts half cycles, and is odd once it has been refilled.
    pub fn add_meters<'c>(
        &self,
        module: &Module<'c>,
        handles: &Handles<'c>,
        limit: Limit,
        mut cut: impl FnMut(InstId, Value<'c>),
    ) {
        let Some(&(first, _)) = self.meters.first() else { return };
        let (builder, word) = (module.context().builder(), module.context().int_type(32));
        builder.position_before(handles.insts[first].block().function().blocks()[0].first_insertion_point());
        let fuel = builder.alloca(word);
        builder.store(word.int(2 * limit.first_fuel), fuel);
        for &(inst, cycles) in &self.meters {
            builder.position_before(handles.insts[inst]);
            let left = builder.binary(Opcode::LLVMSub, builder.load(word, fuel), word.int(2 * cycles));
            builder.store(left, fuel);
            builder.rarely(
                builder.compare(Predicate::Slt, left, word.zero()),
                handles.insts[inst],
                |anchor| {
                    builder.store(word.int(2 * (limit.tank - cycles) + 1), fuel);
                    cut(inst, anchor);
                },
            );
        }
        for &inst in &self.returns {
            builder.position_before(handles.insts[inst]);
            let refilled = builder.binary(Opcode::LLVMAnd, builder.load(word, fuel), word.int(1));
            builder.rarely(
                builder.compare(Predicate::Ne, refilled, word.zero()),
                handles.insts[inst],
                |anchor| cut(inst, anchor),
            );
        }
    }
}
