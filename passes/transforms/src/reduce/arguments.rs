//! The arguments of the remarks of `reduce`.

use crate::Arguments;
use crate::Values::{self, Words};

const MODES: Values = Words(&["exact", "tree", "quad"]);

pub const ARGUMENTS: &[Arguments] = &[
    (&[], &["shape"], Words(&["loop", "pointer", "clause", "critical", "atomic", "task", "library"])),
    (&[], &["rewritten_as"], MODES),
    (&["Rewritten"], &["mode"], MODES),
];
