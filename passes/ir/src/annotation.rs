//! The marks that passes leave in the IR for the simulator and for later runs of kerf.

/// The value of each attribute that has no other, and the label of each mark that is not a slot.
pub const VERSION: &str = "1";

/// Metadata of the form `!{!"label", numbers...}`.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub label: String,
    pub numbers: Vec<u64>,
}

/// Function attribute: every call of this function is a cut.
pub const HOOK: &str = "kerf-hook";

/// Function attribute of the hook: a cut saves nothing, not even the stack, and a region keeps its inputs.
pub const REEXECUTE: &str = "kerf-reexecute";

/// Function attribute: it was cut for a hook that saves all memory outside these sections.
pub const PERSISTENT: &str = "kerf-persistent";
pub const PERSISTENT_SEPARATOR: &str = ",";

/// Function attribute: it must hold no cut.
pub const UNCUT: &str = "kerf-uncut";

/// Function attribute: it has no cuts and cannot be run twice, so a fault in it waits as in a library call.
pub const UNREPLAYABLE: &str = "kerf-unreplayable";

/// Attribute of a parameter or result: it was `noalias`. The fact still holds, but LLVM must not use it to
/// move an access across a cut.
pub const NOALIAS: &str = "kerf-noalias";

/// Function attribute: its sums have been rewritten, so what additions remain are to be left as they are.
pub const SUMS: &str = "kerf-sums";

/// Function attribute: the function is a stage of a pipeline, or has loops that are.
pub const PIPELINED: &str = "kerf-pipelined";

/// Metadata on the phis at the head of an innermost loop, and on loads and stores in it: a test before the loop has
/// shown that, in one run of it, no such store overwrites what such a load has read.
pub const TESTED: &str = "kerf.tested";

/// Metadata on the store that completes an entry of the undo log.
pub const LOGGED: &str = "kerf.logged";

/// Metadata on a `select` that takes the majority of three copies, or a branch that compares two.
pub const VOTE: &str = "kerf.vote";

/// Metadata on the branch of a software-pipelined kernel: its interval, and what it was scheduled for.
pub const KERNEL: &str = "kerf.kernel";

/// Metadata on each operation of a kernel: its unit, cycle, cluster and stage.
pub const SLOT: &str = "kerf.slot";

/// Named metadata: a version, a hash of the module and the machine, and the passes that have nothing left to do there.
pub const DONE: &str = "kerf.done";

/// What `KERF_NO_CHECKPOINT` annotates a function with.
pub const NO_CHECKPOINT: &str = "kerf.no_checkpoint";

/// The function that a cut calls unless the user names another.
pub const DEFAULT_HOOK: &str = "kerf_checkpoint";

/// How many bytes of the undo log are in use; up to date whenever control passes between functions.
pub const UNDO_USED: &str = "kerf_undo_used";

/// What `dmr` calls when two copies differ. It does not return.
pub const FAULT_DETECTED: &str = "kerf_fault_detected";

/// `void (i32 queue, i64 word)` and `i64 (i32 queue)`: one instruction each on a machine with hardware queues.
pub const QUEUE_SEND: &str = "kerf_queue_send";
pub const QUEUE_RECEIVE: &str = "kerf_queue_receive";
