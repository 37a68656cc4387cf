//! The arguments of the remarks of `dswp`.

use crate::Arguments;
use crate::Values::{self, Number, Other, Words};

pub const ARGUMENTS: &[Arguments] = &[
    (&[], &["header"], Other),
    (&["Cycle"], &["share"], Number),
    (&["Cycle"], &["dependence"], Words(&["data", "control", "flow", "anti", "output", "thread"])),
    (&["Cycle"], &["from", "to", "remedy"], Other),
    (&["Pipelined"], &["stages", "cycles", "speedup", "reductions", "overlap_tests"], Number),
    (&["Pipelined"], &["replicated", "stage_cycles", "private"], Other),
    (&["Pipelined"], &["reads_ahead"], Values::FLAG),
];
