//! One core's instruction cache. Each set replaces its oldest line, so a hit changes nothing.

use std::ops::Range;

use kerf_machine::Machine;

pub struct InstructionCache {
    /// For each set, its lines' numbers plus one, newest first. Empty on a machine without caches.
    lines: Vec<u32>,
    ways: usize,
    instruction_bytes: u64,
    line_bits: u32,
    version: u64,
    cores: u64,
}

impl InstructionCache {
    pub fn new(machine: &Machine, core: usize) -> Self {
        let cache = &machine.icache;
        let lines = if machine.memory.hierarchy { cache.bytes / cache.line_bytes } else { 0 };
        Self {
            lines: vec![0; lines as usize],
            ways: cache.ways as usize,
            instruction_bytes: machine.isa.instruction_bytes.into(),
            line_bits: cache.line_bytes.ilog2(),
            version: core as u64 + 1,
            cores: machine.cores.into(),
        }
    }

    /// Changes with the contents. It is never zero, and no two cores share one.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// How many lines miss when these instructions are fetched.
    pub fn fetch(&mut self, instructions: Range<u32>) -> u64 {
        if instructions.is_empty() || self.lines.is_empty() {
            return 0;
        }
        let [start, end] =
            [instructions.start, instructions.end].map(|at| u64::from(at) * self.instruction_bytes);
        let mut misses = 0;
        for line in start >> self.line_bits..=(end - 1) >> self.line_bits {
            let first = (line as usize * self.ways) & (self.lines.len() - 1);
            let (set, tag) = (&mut self.lines[first..first + self.ways], line as u32 + 1);
            if !set.contains(&tag) {
                set.iter_mut().fold(tag, |newer, held| std::mem::replace(held, newer));
                misses += 1;
            }
        }
        self.version += misses * self.cores;
        misses
    }
}
