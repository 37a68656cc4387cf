//! Decides when a loop runs pipelined, by timing it both ways.
//!
//! The caller runs a few iterations itself, a probe, which gives the sequential pace and so the size of a batch.
//! The pipeline then runs in episodes of growing length, with a probe after each. If it has lost more than it
//! ever saved, it rests for many times as long as it lost, which bounds the loss to a small share of the run.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::{Episode, FINISHED, FORCED, GIVE_UP, History, Invocation, NEEDS_HELP, UNCOUNTED, pool, system};

/// Batches for each worker: in the first episode, and the fewest that a counted loop is cut into.
const FIRST_EPISODE: u64 = 64;
const FEWEST_BATCHES: u64 = 4;
/// The factor by which episodes grow, and probes that were too short to trust.
const GROWTH: u64 = 4;
/// A rest lasts this many times the loss, and twice as long with each strike.
const REST: u64 = 64;
const MOST_STRIKES: u64 = 3;
/// Old gains excuse no more than this many nanoseconds.
const MOST_CREDIT: u64 = 50_000_000;
/// In starts: what may be lost before the first gain, mostly to creating threads.
const FIRST_CREDIT: u64 = 16;
/// Batches are made smaller until each has at most this many bytes.
const BATCH_BYTES: u64 = 1 << 15;

fn get(number: &AtomicU64) -> u64 {
    number.load(Relaxed)
}

fn set(number: &AtomicU64, value: u64) {
    number.store(value, Relaxed);
}

fn add(number: &AtomicU64, value: u64) {
    set(number, get(number).saturating_add(value));
}

/// How many iterations of this pace take so long, at least 1.
fn iterations_in(nanoseconds: u64, picoseconds: u64) -> u64 {
    (nanoseconds.saturating_mul(1000) / picoseconds.max(1)).max(1)
}

/// # Safety
/// That of `kerf_v1_pipeline_run`.
pub unsafe fn run(pointer: *mut Invocation, errno: &mut i32) -> i64 {
    // SAFETY: no other thread has the invocation outside an episode, and its history is a static.
    let (invocation, history) = unsafe { (|| &mut *pointer, &*(*pointer).history) };
    let workers = pool::workers();
    if invocation().has(FORCED) && !(workers == 1 && invocation().has(NEEDS_HELP)) {
        let episode =
            Episode { invocation: pointer, workers, batch: invocation().most_batch, most_batches: u64::MAX };
        return pool::exclusively(|| episode.run(errno)).map_or(GIVE_UP, |_| FINISHED);
    }
    if workers == 1 {
        set(&history.least_iterations, u64::MAX);
    }
    if workers == 1 || pool::is_busy() {
        return GIVE_UP;
    }
    let mut now = system::nanoseconds();
    loop {
        let (batch, most_batches) = match decide(invocation(), history, workers as u64, now) {
            Decision::GiveUp => return GIVE_UP,
            Decision::Probe(iterations) => {
                (invocation().probe, invocation().probe_start) = (iterations, system::nanoseconds());
                return iterations as i64;
            }
            Decision::Pipeline { batch, most_batches } => (batch, most_batches),
        };
        let episode = Episode { invocation: pointer, workers, batch, most_batches };
        let Some(outcome) = pool::exclusively(|| episode.run(errno)) else { return GIVE_UP };
        let before = core::mem::replace(&mut now, system::nanoseconds());
        let iterations = (outcome.batches.saturating_mul(batch)).min(invocation().iterations_left);
        account(invocation(), history, outcome.batches, iterations, now.wrapping_sub(before));
        if outcome.left {
            return FINISHED;
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    GiveUp,
    Probe(u64),
    Pipeline { batch: u64, most_batches: u64 },
}

fn advance(invocation: &mut Invocation, iterations: u64) {
    if invocation.iterations_left != UNCOUNTED {
        invocation.iterations_left = invocation.iterations_left.saturating_sub(iterations);
    }
}

pub fn account(
    invocation: &mut Invocation,
    history: &History,
    batches: u64,
    iterations: u64,
    nanoseconds: u64,
) {
    advance(invocation, iterations);
    add(&history.iterations, iterations);
    add(&history.nanoseconds, nanoseconds);
    add(&history.batches, batches.max(FIRST_EPISODE / FEWEST_BATCHES));
}

/// The nanoseconds that pipelining has saved and lost, given the sequential pace.
fn balance(invocation: &Invocation, history: &History, picoseconds: u64) -> (u64, u64) {
    let expected = get(&history.iterations).saturating_mul(picoseconds) / 1000;
    let unjudged = get(&history.credit) == 0 && get(&history.strikes) == 0;
    let credit = if unjudged { FIRST_CREDIT * invocation.start_nanoseconds } else { get(&history.credit) };
    let (allowed, spent) = (expected.saturating_add(credit), get(&history.nanoseconds));
    (allowed.saturating_sub(spent), spent.saturating_sub(allowed))
}

/// Takes in a probe that has just ended.
fn judge(invocation: &Invocation, history: &History, picoseconds: u64, workers: u64, now: u64) {
    // Iterations differ, so the pipeline gets the benefit of the slower probe.
    let (saved, lost) = balance(invocation, history, picoseconds.max(get(&history.picoseconds)));
    if lost > 0 {
        let rest = lost.saturating_mul(REST << get(&history.strikes).min(16));
        set(&history.rest_until, now.saturating_add(rest));
        add(&history.strikes, 1);
        set(&history.batches, 0);
    } else if get(&history.iterations) > 0 {
        set(&history.strikes, 0);
    }
    set(&history.credit, saved.min(MOST_CREDIT));
    set(&history.picoseconds, picoseconds);
    set(&history.least_iterations, iterations_in(invocation.start_nanoseconds, picoseconds).max(2));
    set(&history.iterations, 0);
    set(&history.nanoseconds, 0);
    set(&history.next_probe, get(&history.batches).saturating_mul(GROWTH).max(FIRST_EPISODE * workers));
}

pub fn decide(invocation: &mut Invocation, history: &History, workers: u64, now: u64) -> Decision {
    let probed = core::mem::take(&mut invocation.probe);
    if let Some(picoseconds) =
        now.wrapping_sub(invocation.probe_start).saturating_mul(1000).checked_div(probed)
    {
        advance(invocation, probed);
        if probed.saturating_mul(GROWTH) <= iterations_in(invocation.batch_nanoseconds, picoseconds) {
            return probe(history, probed.saturating_mul(GROWTH));
        }
        judge(invocation, history, picoseconds.max(1), workers, now);
    }
    let measured = get(&history.picoseconds);
    let pace = if measured == 0 { invocation.picoseconds } else { measured };
    let (batch, left) = (iterations_in(invocation.batch_nanoseconds, pace), invocation.iterations_left);
    if let Some(rest) = get(&history.rest_until).checked_sub(now) {
        let rest = iterations_in(rest, pace);
        let for_good = rest >= left || get(&history.strikes) >= MOST_STRIKES;
        return if for_good { Decision::GiveUp } else { Decision::Probe(rest.min(i64::MAX as u64)) };
    }
    if measured != 0 && left < get(&history.least_iterations) {
        return Decision::GiveUp;
    }
    // An iteration that is a batch by itself dwarfs the overheads, and a probe would leave the workers idle.
    if measured == 0 && batch == 1 && get(&history.next_probe) == 0 {
        set(&history.next_probe, FIRST_EPISODE * workers);
    }
    let most_batches = get(&history.next_probe).saturating_sub(get(&history.batches));
    if measured != 0 && balance(invocation, history, measured).1 > 0 {
        return probe(history, batch.max(get(&history.iterations) / 16));
    }
    if most_batches == 0 {
        return probe(history, if measured == 0 { 1 } else { batch.div_ceil(2) });
    }
    // A loop of unknown length may end soon, and large batches would leave workers without any.
    let batch = if left == UNCOUNTED && get(&history.batches) == 0 { batch / GROWTH } else { batch };
    let fits = BATCH_BYTES / invocation.bytes_per_iteration.max(1);
    let batch =
        batch.min(invocation.most_batch).min(fits).min(left / (FEWEST_BATCHES * workers).max(1)).max(1);
    // A short remainder is not worth a probe and another start.
    let most_batches =
        if left / batch / 2 < most_batches { u64::MAX } else { most_batches.max(FIRST_EPISODE * workers) };
    Decision::Pipeline { batch, most_batches }
}

/// If the loop ends before the probe does, the next one has to be longer to get here.
fn probe(history: &History, iterations: u64) -> Decision {
    let iterations = iterations.clamp(1, 1 << 40);
    let least = get(&history.least_iterations);
    set(&history.least_iterations, least.saturating_add(least.min(iterations)).max(iterations + 1));
    Decision::Probe(iterations)
}
