//! Readings of a core's counters, and their differences.

use crate::engine::cores;

/// What a core's counters say, or what they advanced by over some time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub core: usize,
    pub cycles: u64,
    pub instructions: u64,
    pub errant_instructions: u64,
}

impl Sample {
    pub(super) fn of_running_core() -> Self {
        let core = cores::current();
        let cores::Counters { instructions, errant_instructions, .. } = cores::counters(core);
        Self { core, cycles: cores::now(), instructions, errant_instructions }
    }

    pub fn since(self, earlier: Self) -> Self {
        self.combined(earlier, u64::wrapping_sub)
    }

    pub fn plus(self, other: Self) -> Self {
        self.combined(other, u64::wrapping_add)
    }

    fn combined(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            core: self.core,
            cycles: combine(self.cycles, other.cycles),
            instructions: combine(self.instructions, other.instructions),
            errant_instructions: combine(self.errant_instructions, other.errant_instructions),
        }
    }
}
