//! Simulated threads: who runs, who waits, and for what.
//!
//! Each thread is a fiber of the child's one host thread, and the earliest core runs next. Every operation
//! of the runtime begins with [`cores::take_turn`] and is not interrupted until it waits. So operations are atomic,
//! and happen in the order of simulated time.

pub mod cost;
mod lock;
mod sample;
mod schedule;
pub mod spin;
pub mod timeline;
pub mod wait_loops;
pub mod waiting;

use kerf_ir::Program;
use kerf_machine::Machine;

pub use cost::Word;
pub use lock::{Lock, RecursiveLock};
pub use sample::Sample;
pub use schedule::{CoreSet, ThreadId};

use crate::engine::threads::fibers;
use crate::engine::{ChildState, cores};

use schedule::Schedule;

pub const MAIN: ThreadId = 0;

/// What a worker waits for between regions. The report of a deadlock leaves such threads out.
pub const NEXT_REGION: &str = "the next parallel region";

/// The functions that start a thread. The last is `std::thread`'s, under several signatures.
const STARTERS: [&str; 3] = ["pthread_create", "thrd_create", "_ZNSt6thread15_M_start_thread"];

pub fn may_be_started(program: &Program) -> bool {
    program.functions.values().filter(|function| !function.has_body()).any(|function| {
        let name = &function.name;
        // Rust's `std::sys::...::Thread::new`, if its standard library is not in the IR.
        let is_rusts = name.contains("3std3sys") && name.contains("6Thread3new");
        is_rusts || STARTERS.iter().any(|start| name.starts_with(start))
    })
}

/// Whether the program may read or change the floating-point environment.
pub fn uses_float_environment(program: &Program) -> bool {
    const PARTS: [&str; 8] = ["except", "round", "env", "mode", "mxcsr", "fpcr", "fpsr", "Exception"];
    let is_access = |name: &str| {
        ["fe", "llvm.get.", "llvm.set.", "llvm.reset.", "llvm.x86.sse.", "llvm.aarch64.", "_Fortran"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
            && PARTS.iter().any(|part| name.contains(part))
    };
    program.functions.values().any(|function| !function.has_body() && is_access(&function.name))
}

static SCHEDULE: ChildState<Schedule> = ChildState::new();

pub fn start(machine: &Machine, records_timeline: bool) {
    SCHEDULE.set(Schedule::new(machine));
    cost::start();
    waiting::start();
    spin::start();
    timeline::start(records_timeline);
    cores::set_scheduler(|| {
        if !SCHEDULE.with(|schedule| schedule.running().keeps_turn > 0) {
            offer_turn(false);
        }
    });
}

pub fn current() -> ThreadId {
    SCHEDULE.if_set(|schedule| schedule.current).unwrap_or(MAIN)
}

pub fn are_simulated() -> bool {
    SCHEDULE.is_set()
}

/// Until the first thread is started, a program costs what it would without threads.
pub fn have_started() -> bool {
    SCHEDULE.if_set(|schedule| schedule.has_spawned).unwrap_or(false)
}

/// Starts a thread with at least `stack_bytes` of stack, unless there is no room for that.
pub fn spawn(stack_bytes: u64, cores: CoreSet, body: impl FnOnce() + 'static) -> Option<ThreadId> {
    let stack = fibers::take_stack(stack_bytes)?;
    let thread = SCHEDULE.with(|schedule| schedule.add(cores));
    fibers::create(thread, stack, body);
    Some(thread)
}

/// Ends the running thread, and with the last one the process. `announce` is called unless it is the last.
pub fn end(announce: impl FnOnce()) -> ! {
    spin::progress();
    if SCHEDULE.with(|schedule| schedule.live().nth(1).is_none()) {
        fibers::end_process();
    }
    announce();
    SCHEDULE.with(Schedule::end_current);
    fibers::leave_for(next())
}

/// Lets a new thread have the number of one that has ended.
pub fn forget(thread: ThreadId) {
    SCHEDULE.with(|schedule| schedule.forget(thread));
}

/// Gives up the core until [`unpark`] or the time `until`. `what` completes "it waits for".
pub fn park(what: &'static str, until: Option<u64>) {
    let since = cores::now();
    timeline::begins_waiting(what, since);
    SCHEDULE.with(|schedule| schedule.park(what, until));
    switch();
    timeline::waited(what, since);
}

/// Does nothing to a thread that is not parked.
pub fn unpark(thread: ThreadId) {
    SCHEDULE.with(|schedule| schedule.unpark(thread, None));
}

/// Has hardware wake a thread, at no cost, at `time`.
pub fn unpark_at(thread: ThreadId, time: u64) {
    SCHEDULE.with(|schedule| schedule.unpark(thread, Some(time)));
}

/// Lets earlier cores run. A thread that has no core gets this one if it is `given` or its time is up.
pub fn offer_turn(given: bool) {
    SCHEDULE.with(|schedule| schedule.requeue(given));
    switch();
}

/// While a thread has more calls with `true` than with `false`, others run only when it waits.
pub fn keep_turn(keep: bool) {
    SCHEDULE.if_set(|schedule| {
        let count = &mut schedule.running().keeps_turn;
        *count = if keep { *count + 1 } else { count.saturating_sub(1) };
    });
}

pub fn is_live(thread: ThreadId) -> bool {
    SCHEDULE.with(|schedule| schedule.live().any(|live| live.0 == thread))
}

pub fn affinity(thread: ThreadId) -> CoreSet {
    SCHEDULE.with(|schedule| schedule.threads[thread].allowed)
}

pub fn set_affinity(thread: ThreadId, cores: CoreSet) {
    SCHEDULE.with(|schedule| schedule.threads[thread].allowed = cores);
    offer_turn(false);
}

/// The running thread's share of the counters of the cores that it has run on.
pub fn counters() -> Sample {
    SCHEDULE.if_set(|schedule| schedule.counters()).unwrap_or_else(Sample::of_running_core)
}

/// All the timing errors that the running thread has had, or that were made in putting it on a core.
pub fn errors() -> u64 {
    counters().errant_instructions
        + SCHEDULE.if_set(|schedule| schedule.running().errors_in_switches).unwrap_or(0)
}

fn switch() {
    let from = current();
    spin::leaving(from);
    let to = next();
    if to != from {
        fibers::switch_to(to);
    }
}

fn next() -> ThreadId {
    SCHEDULE.with(Schedule::dispatch).unwrap_or_else(|| end_in_deadlock())
}

fn end_in_deadlock() -> ! {
    let stuck = SCHEDULE.with(|schedule| {
        let stuck = schedule.live().filter(|(_, thread)| thread.waits_for() != Some(NEXT_REGION));
        stuck.map(|(id, thread)| (id, thread.waits_for().filter(|_| !spin::is_stuck(id)))).collect()
    });
    timeline::close_waits();
    fibers::report_stuck(stuck)
}
