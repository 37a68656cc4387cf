//! The arguments of the remarks of `modsched`.

use crate::Arguments;
use crate::Values::{self, Number, Other};

pub const ARGUMENTS: &[Arguments] = &[
    (&[], &["header"], Other),
    (&[], &["mii", "operations"], Number),
    (&["Scheduled"], &["ii", "unroll", "stages", "lower_bound", "overlap_tests"], Number),
    (&["Scheduled"], &["transfers", "replicas", "spills", "reloads"], Number),
    (&["Scheduled"], &["registers"], Other),
    (&["Scheduled"], &["proven_optimal"], Values::FLAG),
];
