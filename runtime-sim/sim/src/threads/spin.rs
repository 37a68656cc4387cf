//! Notices when threads spin on memory that nothing can change.
//!
//! What an iteration of a [wait loop](super::wait_loops) does follows from the memory that it reads. An
//! epoch ends whenever memory may have changed: a thread has run outside such a loop, or has changed a
//! value within one. A thread that makes a whole iteration within one epoch will repeat it until the epoch
//! ends. If every thread does so or waits with no time limit, the epoch never ends.

use super::{SCHEDULE, ThreadId, current, end_in_deadlock};
use crate::engine::{ChildState, cores};

/// `void (i64 uses)`: an iteration begins.
pub const ITERATION: &str = "kerf.spin.iteration";
/// `void ()`
pub const EXIT: &str = "kerf.spin.exit";
/// `void (i64 changed)`
pub const WROTE: &str = "kerf.spin.wrote";

/// The loop takes and releases a lock, or tries one. The one may let the other succeed some day.
pub const LOCKS: u64 = 1;
pub const TRIES: u64 = 2;

/// Having begun this many iterations, a thread has finished one.
const STUCK: u64 = 2;
/// Spinners that share a lock can all come to rest without any beginning its second iteration last.
const RECHECK: u64 = 1024;

#[derive(Clone, Copy)]
struct Spinner {
    epoch: u64,
    iterations: u64,
    uses: u64,
}

#[derive(Default)]
struct Spinning {
    epoch: u64,
    /// For each thread that is in a wait loop.
    threads: Vec<Option<Spinner>>,
}

static SPINNING: ChildState<Spinning> = ChildState::new();

pub(super) fn start() {
    SPINNING.set(Spinning::default());
}

impl Spinning {
    fn of(&mut self, thread: ThreadId) -> &mut Option<Spinner> {
        if self.threads.len() <= thread {
            self.threads.resize(thread + 1, None);
        }
        &mut self.threads[thread]
    }
}

pub(super) fn progress() {
    SPINNING.with(|spinning| spinning.epoch += 1);
}

pub(super) fn leaving(thread: ThreadId) {
    SPINNING.with(|spinning| spinning.epoch += u64::from(spinning.of(thread).is_none()));
}

pub(super) fn is_stuck(thread: ThreadId) -> bool {
    SPINNING.with(|spinning| {
        let epoch = spinning.epoch;
        spinning.of(thread).is_some_and(|spinner| spinner.epoch == epoch && spinner.iterations >= STUCK)
    })
}

pub extern "C" fn iteration(uses: u64) {
    if crate::faults::injector::is_astray() {
        return;
    }
    let me = current();
    leaving(me);
    let iterations = SPINNING.with(|spinning| {
        let epoch = spinning.epoch;
        let earlier = spinning.of(me).filter(|spinner| spinner.epoch == epoch);
        let iterations = earlier.map_or(0, |spinner| spinner.iterations) + 1;
        *spinning.of(me) = Some(Spinner { epoch, iterations, uses });
        iterations
    });
    if iterations % RECHECK == STUCK && is_hopeless() {
        end_in_deadlock();
    }
    // Otherwise spinners would change places at every atomic load.
    if iterations >= STUCK && uses == 0 {
        SCHEDULE.with(|schedule| schedule.overtake(is_stuck));
    }
    if iterations >= STUCK && SCHEDULE.with(|schedule| schedule.running().keeps_turn > 0) {
        cores::settle();
        super::offer_turn(false);
    }
}

fn is_hopeless() -> bool {
    let uses = || SPINNING.with(|all| all.threads.iter().flatten().fold(0, |uses, one| uses | one.uses));
    SCHEDULE.with(|schedule| schedule.live().all(|(id, thread)| thread.waits_for_ever() || is_stuck(id)))
        && uses() != LOCKS | TRIES
}

pub extern "C" fn exit() {
    let me = current();
    SPINNING.with(|spinning| *spinning.of(me) = None);
}

pub extern "C" fn wrote(changed: u64) {
    if changed != 0 {
        progress();
    }
}
