//! `idem`: cuts a program into idempotent regions.
//!
//! A cut calls a hook that saves the registers and the stack. All other memory persists, so a region can
//! be run again from its cut as long as it never overwrites persistent memory that it has read. The pass
//! therefore puts a cut on every path from a read to a write that may touch the same byte, and isolates
//! between two cuts whatever cannot be run twice at all.
//!
//! Functions are cut callees first. A call then stands for the reads and writes that its callee leaves
//! exposed. A call of another module's function is isolated, so separately cut modules fit together.

mod arguments;
mod bound;
mod checker;
mod cutter;
mod exposure;
mod firmware;
mod hazards;
mod hook;
mod layout;
mod liveness;
mod memmove;
mod plan;
mod prices;
mod problem;
mod reexecute;
mod remarks;
mod reshape;
mod rewrite;
mod roles;
mod solver;
mod steps;
mod verify;

use std::collections::BTreeSet;
use std::rc::Rc;

use globset::GlobSet;
use kerf_ir::annotation::DEFAULT_HOOK;
use kerf_ir::memory::Analysis;
use kerf_ir::{FuncId, Program};

use crate::{OptionInfo, OptionKind, Options, PassInfo, Place};
use cutter::Idem;

pub use hook::{Hook, drop_stale_promises};
pub use steps::is_volatile;

const NAME: &str = "idem";
/// The functions and intrinsics that copy or fill a number of bytes.
pub const BLOCK_WRITES: [&str; 3] = ["memcpy", "memmove", "memset"];

const HOOK: OptionInfo = OptionInfo {
    name: "hook",
    kind: OptionKind::Text { placeholder: "NAME", default: DEFAULT_HOOK },
    summary: "the function that a cut calls",
};

const EXCLUDE: OptionInfo = OptionInfo {
    name: "exclude",
    kind: OptionKind::Repeated { placeholder: "GLOB" },
    summary: "leave the functions with such names alone",
};

pub const IDEM: PassInfo = PassInfo {
    name: NAME,
    summary: "cut the program into regions that can be run again",
    options: &[
        HOOK,
        OptionInfo::flag("ids", "pass the hook each cut's number, as an int32_t"),
        EXCLUDE,
        firmware::PERSISTENT_OPTION,
        firmware::PURE_OPTION,
        firmware::START_OPTION,
        OptionInfo {
            name: "solver",
            kind: OptionKind::Choice(&["ilp", "greedy"]),
            summary: "how cuts are chosen",
        },
        OptionInfo {
            name: "budget",
            kind: OptionKind::Number { default: 2000 },
            summary: "the ILP's branch-and-bound nodes for each function",
        },
        OptionInfo {
            name: "model",
            kind: OptionKind::Choice(&["checkpoint", "reexecute"]),
            summary: "whether a cut saves registers and stack, or nothing; the latter is for the simulator",
        },
        OptionInfo::flag(
            "fake-uses",
            "with model=reexecute, keep the inputs of regions alive with llvm.fake.use",
        ),
        OptionInfo {
            name: "max-region",
            kind: OptionKind::Text { placeholder: "CYCLES", default: "none" },
            summary: "the most cycles from one cut to the next",
        },
        OptionInfo::flag("keep-order", "never delay a store to share a later one's cut"),
        OptionInfo::flag("no-guards", "never delay a store past a load that may read it"),
        OptionInfo::flag("no-unroll", "never unroll a loop so that iterations share a cut"),
        OptionInfo::flag("no-promote", "never keep a location in a register across a loop"),
        OptionInfo::flag("no-version", "never copy a loop for when a test finds no overlap"),
        OptionInfo::flag("no-inline", "never inline a call"),
        OptionInfo::flag("no-weigh", "count all cuts alike, whatever they must save"),
        OptionInfo::flag(
            "paper",
            "the published method, as a baseline: greedy, local alias facts, cuts at calls",
        ),
    ],
    remarks: &[
        "Clustered",
        "Coarsened",
        "Cut",
        "Cuts",
        "Expanded",
        "Growth",
        "Inlined",
        "Isolated",
        "NoMatch",
        "NoStart",
        "NotCut",
        "Promoted",
        "SimulatedOnly",
        "Unbounded",
        "UncutWrites",
        "UnknownHandler",
        "Unrolled",
        "Versioned",
    ],
    arguments: arguments::ARGUMENTS,
    place: Place::Ranked { rank: 40, undone_by_llvm: Some("move an access across a cut") },
    build: Idem::build,
};

pub const VERIFY_IDEM: PassInfo = PassInfo {
    name: "verify<idem>",
    summary: "check that every region can be run again, whoever placed the cuts",
    options: &[HOOK, EXCLUDE],
    remarks: &["LostInput", "NotIsolated", "StrayCut", "UncutPath"],
    arguments: arguments::OF_VERIFIER,
    place: Place::Anywhere,
    build: |options| Ok(Rc::new(verify::Verify(Scope::new(options)?))),
};

/// Which calls are cuts, and which functions are to have none.
struct Scope {
    hook: String,
    excluded: GlobSet,
    patterns: Vec<String>,
}

impl Scope {
    fn new(options: &Options) -> Result<Self, String> {
        let patterns = options.all("exclude").into_iter().map(str::to_owned).collect();
        Ok(Self { hook: Hook::name_in(options)?, excluded: options.globs("exclude")?, patterns })
    }

    /// A misspelt pattern would leave an interrupt handler to be cut.
    fn unused_patterns(&self, program: &Program) -> Vec<&str> {
        let used: Vec<_> =
            program.bodies().flat_map(|function| self.excluded.matches(&program[function].name)).collect();
        self.patterns
            .iter()
            .enumerate()
            .filter(|(at, _)| !used.contains(at))
            .map(|(_, pattern)| &**pattern)
            .collect()
    }
}

/// The functions that may have no cuts, whatever the options.
pub fn exempt_functions(analysis: &Analysis) -> BTreeSet<FuncId> {
    let roles = roles::Roles::new(analysis, &GlobSet::empty());
    analysis.program.bodies().filter(|&function| roles[function].exemption.is_some()).collect()
}
