//! How many registers of one bank are taken in each slot.

use fixedbitset::FixedBitSet;

use super::liveness::Segment;
use crate::RegisterFile;

pub struct Pressure {
    file: RegisterFile,
    taken: Vec<u32>,
    /// The slots across calls, where only saved registers survive.
    calls: FixedBitSet,
    full: FixedBitSet,
}

impl Pressure {
    pub fn new(file: RegisterFile, calls: FixedBitSet) -> Self {
        let full = if file.saved == 0 { calls.clone() } else { FixedBitSet::with_capacity(calls.len()) };
        Self { file, taken: vec![0; calls.len()], calls, full }
    }

    pub fn at(&self, slot: usize) -> u32 {
        self.taken[slot]
    }

    pub fn is_call(&self, slot: usize) -> bool {
        self.calls[slot]
    }

    pub fn has_room(&self, segment: &Segment) -> bool {
        !self.full.contains_any_in_range(segment.clone())
    }

    pub fn crosses_call(&self, segment: &Segment) -> bool {
        self.calls.contains_any_in_range(segment.clone())
    }

    pub fn full_slots(&self, segment: &Segment) -> impl Iterator<Item = usize> {
        segment.clone().filter(|&slot| self.full[slot])
    }

    /// Takes a register in those slots of `segment` that have one.
    pub fn take(&mut self, segment: &Segment) {
        for slot in segment.clone() {
            if !self.full[slot] {
                self.taken[slot] += 1;
                self.full.set(
                    slot,
                    self.taken[slot] >= if self.calls[slot] { self.file.saved } else { self.file.count },
                );
            }
        }
    }

    /// How many saved registers `segment` needs.
    pub fn saved_in(&self, segment: Segment) -> u32 {
        let scratch = |slot| if self.calls[slot] { 0 } else { self.file.count - self.file.saved };
        segment.map(|slot| self.taken[slot].saturating_sub(scratch(slot))).max().unwrap_or(0)
    }
}
