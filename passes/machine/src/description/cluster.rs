//! What surrounds the cores: their memories, and how the simulator interleaves them.

use serde::{Deserialize, Serialize};

pub const MOST_L1_BYTES: u64 = 32 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    /// Without it there are no caches or banks, and every load takes `latency.load`.
    pub hierarchy: bool,
    pub placement: Placement,
    pub l1: L1,
    pub l3: L3,
    /// One test-and-set, or one release.
    pub semaphore_cycles: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Placement {
    /// L1 holds what fits, and L3 the rest.
    Auto,
    /// All data is charged as L1.
    L1,
}

/// Its latency is `latency.load`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct L1 {
    pub bytes: u64,
    /// The part that stands for the stacks and the runtime's data.
    pub reserved_bytes: u64,
    pub banks: u32,
    /// How many consecutive bytes lie in one bank.
    pub bank_bytes: u32,
}

impl L1 {
    /// What is left for globals and the heap.
    pub fn room(&self) -> u64 {
        self.bytes - self.reserved_bytes
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct L3 {
    pub latency: u32,
    /// What one access moves for `memcpy`, `memmove` and `memset`.
    pub burst_bytes: u32,
}

/// Each core's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InstructionCache {
    pub bytes: u32,
    pub line_bytes: u32,
    pub ways: u32,
    /// A hit takes one cycle.
    pub miss_cycles: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Simulation {
    pub mode: Mode,
    /// How many cycles a core may run ahead of the others in the fast mode.
    pub quantum: u64,
    /// A long run in the fast mode arbitrates the banks for one part in so many of its time.
    pub sampling: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    Fast,
    /// Every access to L1 is timed in the order of simulated time.
    LockStep,
}
