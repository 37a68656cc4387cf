//! The arguments of the remarks of `idem`.

use crate::Arguments;
use crate::Values::{self, Number, Other, Words};

pub const ARGUMENTS: &[Arguments] = &[
    (&["Clustered"], &["stores", "guards"], Number),
    (&["Coarsened"], &["writes", "pointers"], Number),
    (&["Cut"], &["id", "weight"], Number),
    (&["Cut"], &["isolates"], Values::FLAG),
    (&["Cut"], &["load", "store"], Other),
    (&["Cut"], &["alias"], Words(&["must", "may"])),
    (&["Cut"], &["cause"], Words(&["clobber", "budget", "before", "after", "landing", "entry"])),
    (&["Cut"], &["cause"], Words(&["frame", "second", "length", "counter", "return"])),
    (&["Cuts"], &["cuts", "cost", "lower_bound", "greedy_cost"], Number),
    (&["Cuts"], &["optimal"], Values::FLAG),
    (&["Growth", "Isolated"], &["before", "after"], Number),
    (&["Isolated"], &["unwind"], Number),
    (&["Isolated"], &["cause"], Words(&["volatile", "atomic", "library", "assembly"])),
    (&["Isolated"], &["cause"], Words(&["unknown", "unwinding", "uncut", "overlap"])),
    (&["NoMatch"], &["pattern"], Other),
    (&["NotCut"], &["replayable"], Values::FLAG),
    (&["NotCut"], &["cause"], Words(&["hook", "naked", "excluded", "funclets"])),
    (&["NotCut", "UncutWrites"], &["cause"], Words(&["start-up", "interrupt", "marked", "helper", "callee"])),
    (&["Unbounded"], &["cause"], Words(&["size", "unknown", "long"])),
    (&["Unbounded"], &["callee"], Other),
    (&["UncutWrites"], &["variables"], Other),
    (&["Unrolled"], &["copies"], Number),
    (&["Versioned"], &["tests"], Number),
];

pub const OF_VERIFIER: &[Arguments] = &[(&["UncutPath"], &["load", "store", "path"], Other)];
