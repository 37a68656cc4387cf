//! What training runs have seen of a program's marked loops. This is the content of a flows file.

mod file;
mod missed;
mod parts;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::graph::Kind;
pub use file::FORMAT;
pub use missed::Missed;
pub use parts::Part;

/// So many of the latest blocks from one chain of calls are told apart.
pub const MOST_AGES: u32 = 8;
/// How the place of a call that names no function begins.
pub const INDIRECT_CALL: &str = "call through a pointer";

/// Why the library call at `place` cannot be given a version of a buffer.
pub fn why_pinned(place: &str) -> String {
    match place.starts_with(INDIRECT_CALL) {
        true => format!("the {place} hands it to a library, which must be called by name"),
        false => format!("the {place} keeps its address or finds it in memory"),
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flows {
    pub format: u32,
    pub runs: u64,
    /// By key: the code that the loops run, that leads to them, or that allocates their buffers.
    pub functions: BTreeMap<String, Role>,
    pub loops: Vec<LoopFlows>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Role {
    /// A marked loop may call it.
    pub inside: bool,
    /// Any file may have a copy of it.
    pub inline: bool,
    /// It was compiled with strict aliasing, which the proof of what touches each buffer took for granted.
    #[serde(default)]
    pub typed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoopFlows {
    pub function: String,
    /// Among the function's marked loops.
    pub ordinal: u32,
    pub place: String,
    /// Those that reached the last marker: in all, and the most at one go.
    pub iterations: u64,
    pub longest: u64,
    /// It ran within a marked loop, where it cannot be followed.
    pub nested: bool,
    pub uses_errno: bool,
    pub stages: Vec<StageFlows>,
    pub buffers: Vec<Buffer>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StageFlows {
    pub parallel: bool,
    pub cycles: u64,
    /// The most bytes that it had allocated at once, in blocks of up to a mebibyte.
    #[serde(default)]
    pub allocated: u64,
    pub reads: bool,
    /// The place of some output, of an ending of the program, and of an exit from the loop.
    pub writes: Option<String>,
    pub ends: Option<String>,
    pub leaves: Option<String>,
}

/// Memory that the loop touches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Buffer {
    pub name: Name,
    /// For people.
    pub label: String,
    pub bytes: u64,
    /// Why it can have no versions.
    pub fixed: Option<String>,
    /// The stages in which a library reaches it other than through an argument, or keeps its address; with where.
    pub pinned: BTreeMap<usize, String>,
    /// The stages in which a library writes bytes of it that cannot be told from the call; with where.
    pub untracked: BTreeMap<usize, String>,
    /// Whether `fgets` may write it, on any path.
    #[serde(default)]
    pub takes_lines: bool,
    /// The functions whose accesses have to be redirected, that may free it, and that must have had the pass.
    pub redirected: BTreeSet<String>,
    pub freed_in: BTreeSet<String>,
    pub required: BTreeSet<String>,
    pub dependences: Vec<Dependence>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub enum Name {
    Global {
        name: String,
        bytes: u64,
    },
    /// Of the loop's function, or of one that calls it.
    Local {
        function: String,
        ordinal: u32,
    },
    /// When the loop began, `age` later blocks had come from the same chain of calls.
    Heap {
        calls: Vec<Call>,
        age: u32,
    },
    /// A local that is declared in the body, of which each iteration has its own.
    Scoped {
        ordinal: u32,
    },
    /// Blocks that the loop allocates.
    Allocated(String),
    ThreadLocal(String),
    Errno,
    /// A library's state, a file, or memory with no better name.
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    pub function: String,
    pub callee: String,
    pub ordinal: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Point {
    Before,
    Stage(usize),
    /// Code that ends the program from within a stage.
    Ending(usize),
    After,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dependence {
    pub kind: Kind,
    pub from: Point,
    pub to: Point,
    /// From one iteration to a later one.
    pub carried: bool,
    /// It only ever came from the first iteration, as when a table is made on first use.
    pub first_only: bool,
    /// The first offset in the buffer, and the end.
    pub span: [u64; 2],
    /// In all iterations together.
    pub bytes: u64,
    /// One pair of accesses that made it.
    pub places: [String; 2],
}

impl Point {
    pub fn stage(self) -> Option<usize> {
        if let Self::Stage(stage) = self { Some(stage) } else { None }
    }
}

impl Buffer {
    pub fn new(name: Name, label: String, bytes: u64) -> Self {
        let (pinned, untracked, redirected, freed_in, required, dependences) = Default::default();
        Self {
            name,
            label,
            bytes,
            fixed: None,
            pinned,
            untracked,
            takes_lines: false,
            redirected,
            freed_in,
            required,
            dependences,
        }
    }

    /// Whether it may get versions: it can have them, and stages that its flows leave apart would collide in it.
    pub fn is_candidate(&self, parallel: &[bool]) -> bool {
        let colliding = || {
            self.dependences.iter().filter(|each| each.collides(parallel) && !self.is_warming(each, parallel))
        };
        let stages =
            |each: &Dependence| each.to.stage().zip(each.from.stage()).map(|(to, from)| to..=from.max(to));
        let tied: Vec<_> = colliding().filter(|each| each.kind == Kind::Flow).filter_map(stages).collect();
        let is_left = |own: RangeInclusive<usize>| {
            !tied.iter().any(|tied| tied.contains(own.start()) && tied.contains(own.end()))
        };
        matches!(self.name, Name::Global { .. } | Name::Local { .. } | Name::Heap { .. })
            && self.fixed.is_none()
            && colliding().filter_map(stages).any(is_left)
    }

    /// Whether a dependence goes away if the first iteration runs alone. That is granted only to what a parallel
    /// stage or a library sets up for itself: feedback that happened to come early must not be forgotten.
    pub fn is_warming(&self, dependence: &Dependence, parallel: &[bool]) -> bool {
        dependence.first_only
            && dependence.kind == Kind::Flow
            && dependence.collides(parallel)
            && (dependence.from == dependence.to || matches!(self.name, Name::Other(_)))
    }
}

impl Dependence {
    /// Whether a pipeline of such stages would not keep it by itself.
    pub fn collides(&self, parallel: &[bool]) -> bool {
        match (self.from, self.to) {
            (Point::Stage(from), Point::Stage(to)) => {
                from > to || self.carried && !parallel[from..=to].contains(&false)
            }
            // What the ending reads, an earlier stage or another replica may have overwritten.
            (Point::Stage(from), Point::Ending(to)) => from < to || from == to && parallel[to],
            _ => false,
        }
    }

    fn route(&self) -> (Kind, Point, Point, bool) {
        (self.kind, self.from, self.to, self.carried)
    }
}

impl LoopFlows {
    pub fn parallel(&self) -> Vec<bool> {
        self.stages.iter().map(|stage| stage.parallel).collect()
    }

    /// Why it says too little to be trusted.
    pub fn doubt(&self) -> Option<&'static str> {
        match self.longest {
            _ if self.nested => Some("it ran within a marked loop"),
            0 => Some("no training run went through it"),
            1 => Some("no training run went through it twice"),
            _ => None,
        }
    }

    /// A stage whose output would be ahead of the ending of the program in `stage`.
    pub fn output_ahead_of(&self, stage: usize) -> Option<usize> {
        (0..stage + usize::from(self.stages[stage].parallel))
            .find(|&earlier| self.stages[earlier].writes.is_some())
    }
}
