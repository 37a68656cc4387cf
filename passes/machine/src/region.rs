//! The marks around a program's region of interest.

use kerf_ir::{InstId, Program};

/// kerf.h writes them as comments in assembly, so that a native build needs no library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegionMark {
    Begin,
    End,
}

impl RegionMark {
    pub fn at(program: &Program, inst: InstId) -> Option<Self> {
        match program.assembly(inst)? {
            "# kerf.roi.begin" => Some(Self::Begin),
            "# kerf.roi.end" => Some(Self::End),
            _ => None,
        }
    }
}
