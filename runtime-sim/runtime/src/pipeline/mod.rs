//! Runs the stages of a loop on several threads.
//!
//! A stage is a function that does its part of a batch of consecutive iterations, and the [`ring`] hands each
//! batch from stage to stage. No stage ever waits inside a batch, so any number of them run on any number of
//! workers. With hardware queues, stages wait for each other's words instead, and [`lanes`] gives each a thread.
//! The [`governor`] decides when either is worth it. One pipeline runs at a time in a process.

mod faults;
mod governor;
mod lanes;
mod marks;
mod pool;
mod ring;
mod system;
#[cfg(test)]
mod tests;

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

pub const MOST_STAGES: usize = 8;
pub const MOST_WORKERS: usize = 256;
/// Of [`Turn::memory`].
pub const ALIGNMENT: u64 = 64;

/// Bits of [`Stage::flags`].
pub const REPLICATED: u64 = 1;
/// It must run on the thread that reached the loop.
pub const ON_CALLER: u64 = 2;
/// It should, unless the program is ending.
pub const PREFERS_CALLER: u64 = 4;

/// Bits of [`Invocation::flags`]: run pipelined at once and to the end, in batches of `most_batch`.
pub const FORCED: u64 = 1;
/// The stages keep [`Turn::position`], so that a crash or an ending can wait for its turn.
pub const ORDERED: u64 = 2;
/// The stages call [`kerf_v1_pipeline_note_errno`].
pub const NOTES_ERRNO: u64 = 4;
/// The programmer chose the stages, so a batch may hold whole buffers, and any stage may leave the loop.
pub const MARKED: u64 = 8;
/// Even if forced, it does not run on one worker.
pub const NEEDS_HELP: u64 = 16;
/// The first stage is to be called with no iterations for the memory of each batch, before any runs.
pub const SEEDS: u64 = 32;
/// Batches with blocks of their own leave the heap, and so a cluster's L1, to the stages.
pub const MAPS_BLOCKS: u64 = 64;

/// What a stage returns: the loop goes on; it has left by an exit; or, on a lane, no batch is left.
pub const GOES_ON: u32 = 0;
pub const LEFT: u32 = 1;
pub const DISMISSED: u32 = 2;

/// What [`kerf_v1_pipeline_run`] returns, unless it is a number of iterations.
pub const FINISHED: i64 = 0;
pub const GIVE_UP: i64 = -1;

/// [`Invocation::iterations_left`] for a loop with no known count.
pub const UNCOUNTED: u64 = u64::MAX;

#[repr(C)]
pub struct Stage {
    pub run: unsafe extern "C" fn(*mut Invocation, *mut Turn) -> u32,
    pub flags: u64,
}

/// One entry into a loop. The caller fills it, and keeps the loop's own values behind it.
#[repr(C)]
pub struct Invocation {
    /// The loop's place in the source, ending in a NUL.
    pub name: *const u8,
    pub history: *const History,
    pub flags: u64,
    /// Of queues and private storage.
    pub bytes_per_iteration: u64,
    pub most_batch: u64,
    /// With hardware queues, the threads of a replicated stage. Otherwise 0.
    pub lanes: u64,
    /// The compiler's guess at one iteration.
    pub picoseconds: u64,
    /// The machine's `queue` keys.
    pub depth: u64,
    pub batch_nanoseconds: u64,
    pub start_nanoseconds: u64,
    pub spins: u64,
    /// The caller keeps this and the next two from one call to the next.
    pub iterations_left: u64,
    /// How many iterations the caller was last told to run, at first 0, and when.
    pub probe: u64,
    pub probe_start: u64,
    pub stage_count: u64,
    pub stages: [Stage; MOST_STAGES],
}

/// What is known of a loop from one entry to the next. It starts as zero.
#[repr(C)]
#[derive(Default)]
pub struct History {
    /// Fewer iterations than this are not worth a call. Until it is measured, the compiler's guess stands.
    pub least_iterations: AtomicU64,
    /// Of a sequential iteration, as last measured.
    picoseconds: AtomicU64,
    /// What ran pipelined since then.
    iterations: AtomicU64,
    nanoseconds: AtomicU64,
    /// The batches that have run, and the count at which to measure again.
    batches: AtomicU64,
    next_probe: AtomicU64,
    /// The nanoseconds that pipelining has saved.
    credit: AtomicU64,
    /// How often in a row it proved slower, and until when it is not tried again.
    strikes: AtomicU64,
    rest_until: AtomicU64,
}

/// One batch, as the stages see it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Turn {
    /// On a lane, 0 tells a stage to dismiss the replicas that it feeds.
    pub iterations: u64,
    /// `capacity` times `bytes_per_iteration` bytes.
    pub memory: *mut u8,
    pub capacity: u64,
    /// The iterations before this batch.
    pub first: u64,
    /// The lane that has this batch.
    pub lane: u64,
    /// How far into the batch the running stage is. It must return on reaching `limit`.
    pub position: u64,
    pub limit: u64,
}

/// The latest errno of the running pipeline, below the time at which it was set.
static NOTED_ERRNO: AtomicU64 = AtomicU64::new(0);
const ERRNO_BITS: u32 = 12;

impl Invocation {
    fn has(&self, flag: u64) -> bool {
        self.flags & flag != 0
    }

    fn stages(&self) -> &[Stage] {
        &self.stages[..(self.stage_count as usize).min(MOST_STAGES)]
    }
}

/// Goes on with a loop from the start of an iteration. Returns [`FINISHED`] if it left by an exit, [`GIVE_UP`] if
/// the caller is to run the rest, or a number of iterations that the caller is to run before it calls again.
///
/// # Safety
/// The invocation must describe stages that are safe to run as its flags say.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kerf_v1_pipeline_run(invocation: *mut Invocation) -> i64 {
    let mut errno = system::errno();
    // SAFETY: the caller's promise.
    let answer = unsafe { governor::run(invocation, &mut errno) };
    system::set_errno(errno);
    answer
}

/// Records that a stage has set errno, at a time that never falls in the order of the sequential program.
#[unsafe(no_mangle)]
#[cold]
pub extern "C" fn kerf_v1_pipeline_note_errno(time: u64) {
    let note = time << ERRNO_BITS | system::errno() as u64 & ((1 << ERRNO_BITS) - 1);
    _ = NOTED_ERRNO
        .fetch_update(Relaxed, Relaxed, |old| (note >> ERRNO_BITS >= old >> ERRNO_BITS).then_some(note));
    system::set_errno(0);
}

/// Called where the program can only go on to end. In a stage, returns once all earlier output is written, and
/// never if the program ends in an earlier iteration.
#[unsafe(no_mangle)]
#[cold]
pub extern "C" fn kerf_v1_pipeline_settle() {
    faults::settle();
}

/// Copies to `original` those bytes of `version` whose byte in `marks` is 1. The others' are 0.
///
/// # Safety
/// Each of the three must have so many bytes, and no two may overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kerf_v1_pipeline_merge(
    original: *mut u8,
    version: *const u8,
    marks: *const u8,
    bytes: usize,
) {
    // SAFETY: the caller's promise.
    unsafe { marks::merge(original, version, marks, bytes) }
}

/// The stretch of a loop that one start of its pipeline runs.
struct Episode {
    invocation: *mut Invocation,
    workers: usize,
    /// Iterations in a batch.
    batch: u64,
    most_batches: u64,
}

/// What an episode did: the batches that it began, and whether the last of them left the loop.
struct Outcome {
    batches: u64,
    left: bool,
}

impl Episode {
    fn invocation(&self) -> &Invocation {
        // SAFETY: the invocation outlives its episodes, during which only what lies behind it is written.
        unsafe { &*self.invocation }
    }

    /// `None` if it could not start. `errno` is the caller's.
    fn run(&self, errno: &mut i32) -> Option<Outcome> {
        let invocation = self.invocation();
        let _handlers = faults::Handlers::install(invocation)?;
        pool::log(invocation.name);
        NOTED_ERRNO.store(0, Relaxed);
        let before = *errno;
        system::mark(invocation.name, system::Mark::Begin, invocation.stage_count);
        let outcome = if invocation.lanes == 0 { ring::run(self, errno) } else { lanes::run(self, errno) };
        system::mark(invocation.name, system::Mark::End, 0);
        if invocation.has(NOTES_ERRNO) {
            let noted = NOTED_ERRNO.load(Relaxed) & ((1 << ERRNO_BITS) - 1);
            *errno = if noted == 0 { before } else { noted as i32 };
        }
        outcome
    }

    /// Runs a stage on a batch. A stage finds in errno what the last one on this thread left there.
    fn run_stage(&self, stage: usize, turn: *mut Turn, errno: &mut i32) -> u32 {
        let invocation = self.invocation();
        let Some(code) = invocation.stages().get(stage) else { return DISMISSED };
        system::set_errno(if invocation.has(NOTES_ERRNO) { 0 } else { *errno });
        system::mark(invocation.name, system::Mark::StageBegin, stage as u64);
        // SAFETY: the promise made to `kerf_v1_pipeline_run`; the batch is this thread's until it hands it on.
        let answer = unsafe { (code.run)(self.invocation, turn) };
        system::mark(invocation.name, system::Mark::StageEnd, stage as u64);
        *errno = system::errno();
        answer
    }

    fn turn(&self, batch: u64, memory: *mut u8) -> Turn {
        let (iterations, first) = (self.batch, batch.wrapping_mul(self.batch));
        Turn { iterations, memory, capacity: iterations, first, lane: 0, position: 0, limit: u64::MAX }
    }

    /// The memory of one batch.
    fn batch_bytes(&self) -> u64 {
        self.invocation().bytes_per_iteration.saturating_mul(self.batch).saturating_add(ALIGNMENT - 1)
            & !(ALIGNMENT - 1)
    }
}
