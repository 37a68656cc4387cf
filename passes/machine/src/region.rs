//! The marks around a program's region of interest.

use kerf_ir::{ConstantKind, InstId, Program};

/// kerf.h writes them as comments in assembly, so that a native build needs no library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegionMark {
    Begin,
    End,
}

impl RegionMark {
    pub fn at(program: &Program, inst: InstId) -> Option<Self> {
        match program.constant(program[inst].called()?)? {
            ConstantKind::InlineAsm { text, .. } if text == "# kerf.roi.begin" => Some(Self::Begin),
            ConstantKind::InlineAsm { text, .. } if text == "# kerf.roi.end" => Some(Self::End),
            _ => None,
        }
    }
}
