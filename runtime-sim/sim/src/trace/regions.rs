//! The writes after exposed reads that a run made within a region.

use std::fmt;

use serde::Serialize;

use super::{Instruction, Trace};

#[derive(Debug, Serialize)]
pub struct Regions {
    pub regions: u64,
    /// In the order in which they first happened.
    pub clobbers: Vec<Clobber>,
    /// The same between two library calls on the library's own state, as between any two of `printf`. The
    /// program's memory is safe from them, but its output or the library may not be.
    pub library_clobbers: Vec<Clobber>,
}

#[derive(Debug, Serialize)]
pub struct Clobber {
    pub read: Instruction,
    pub write: Instruction,
    /// Where it first happened.
    pub storage: String,
    pub count: u64,
}

/// The regions of a run in which each goes on for as long as it can.
#[derive(Debug, Serialize)]
pub struct IdealRegions {
    pub regions: u64,
}

impl Trace<'_> {
    pub fn ideal_regions(&self) -> IdealRegions {
        IdealRegions { regions: self.seen.regions }
    }

    pub fn regions(&self) -> Regions {
        let program = &self.subject.program;
        let clobbers = |in_library_state| {
            let chosen =
                self.seen.clobbers.iter().filter(|(pair, _)| pair.in_library_state == in_library_state);
            let clobbers = chosen.map(|(pair, seen)| Clobber {
                read: Instruction::new(program, pair.read),
                write: Instruction::new(program, pair.write),
                storage: seen.storage.describe(program),
                count: seen.count,
            });
            clobbers.collect()
        };
        Regions { regions: self.seen.regions, clobbers: clobbers(false), library_clobbers: clobbers(true) }
    }
}

impl fmt::Display for Clobber {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { read, write, storage, .. } = self;
        write!(
            f,
            "the {} in {} overwrites {storage}, which the {} in {} read earlier in the region",
            write.description, write.function, read.description, read.function
        )
    }
}
