//! The arguments of the remarks of `stages`.

use crate::Arguments;
use crate::Values::{self, Number, Other};

pub const ARGUMENTS: &[Arguments] = &[
    (&[], &["header", "assumptions"], Other),
    (&["Pipelined"], &["stages", "speedup"], Number),
    (&["Pipelined"], &["replicated", "stage_locations", "versions"], Other),
    (&["Pipelined"], &["trained"], Values::FLAG),
];
