//! What a loop whose stages the programmer has marked adds to a [`Partition`](super::Partition).

use kerf_ir::{FuncId, InstId};
use rustc_hash::FxHashSet;

#[derive(Clone, Debug, Default)]
pub struct Marked {
    /// Locals that live and die within one stage, which declares its own.
    pub locals: Vec<InstId>,
    pub versions: Vec<Version>,
    /// The thread-local table in which a stage tells the functions that it calls where its versions are.
    pub table: String,
    /// The functions that have no redirected body, and so are given a version's address.
    pub libraries: FxHashSet<FuncId>,
    /// For each stage, whether it must run on the thread that reached the loop. Empty to go by its conduct.
    pub on_caller: Vec<bool>,
    /// The caller may hold a stream's lock.
    pub locks_streams: bool,
    /// The pipeline runs only if other files have defined these symbols.
    pub required: Vec<String>,
    /// The first iteration runs alone.
    pub warms_up: bool,
    /// Some exit is decided after the first stage, and the stages before it may be further on when it is taken.
    pub leaves_late: bool,
    /// Code that is not seen may read errno, so noting it must not clear it.
    pub keeps_errno: bool,
    /// The versions' memory is mapped, which keeps it out of a cluster's L1.
    pub maps_versions: bool,
    /// It does not run on one worker, even if it is always to run otherwise.
    pub needs_help: bool,
}

/// A buffer of which each iteration in flight has its own version. Pointers to it keep their values, and only
/// accesses are sent to the version.
#[derive(Clone, Debug, Default)]
pub struct Version {
    pub entry: Entry,
    /// The variable that holds the buffer's address and size, and where in it.
    pub record: (String, u64),
    /// The spans that each version starts with a copy of.
    pub seeds: Vec<[u64; 2]>,
    /// By stage.
    pub uses: Vec<Use>,
}

/// A buffer's place in the table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub number: usize,
    /// Its name, if it is a global.
    pub global: Option<String>,
    /// A version may have a mark for each byte, which says that the iteration has written it.
    pub has_marks: bool,
    /// As many bytes again follow the marks, for `fgets` to read into.
    pub has_spare: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Use {
    /// Otherwise the stage works on the original, if at all.
    pub redirected: bool,
    pub marks: bool,
    /// In each iteration, before and after the stage's own work.
    pub before: Vec<(Move, [u64; 2])>,
    pub after: Vec<(Move, [u64; 2])>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    ClearMarks,
    /// The marked bytes, to the original.
    Merge,
    /// From the original, and to it.
    Load,
    Store,
}
