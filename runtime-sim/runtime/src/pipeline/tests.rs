//! The ring with stages written here, and the governor with made-up times.

// The stages below use their pointers as generated ones do.
#![allow(clippy::undocumented_unsafe_blocks)]

use core::sync::atomic::Ordering::Relaxed;

use super::governor::{Decision, account, decide};
use super::*;

/// Stands for `optional.ll`.
pub mod optional {
    use core::ffi::c_void;

    pub fn optional_libm() -> i32 {
        0
    }
    pub unsafe fn optional_fegetenv(_: *mut [u64; 8]) {}
    pub unsafe fn optional_fesetenv(_: *const [u64; 8]) {}
    pub fn raised_exceptions() -> i32 {
        0
    }
    pub fn raise_exceptions(_: i32) {}
    pub fn optional_tsan_acquire(_: *const c_void) {}
    pub fn optional_tsan_release(_: *const c_void) {}
    pub fn kerf_v1_pipeline_mark(_: *const u8, _: u32, _: u64) {}
}

/// Numbers are counted, squared and folded in order. 0 in a batch ends the loop.
#[repr(C)]
struct Frame {
    invocation: Invocation,
    left: u64,
    sum: u64,
}

unsafe fn each(turn: *mut Turn, mut step: impl FnMut(&mut u64)) -> u32 {
    let values =
        unsafe { core::slice::from_raw_parts_mut((*turn).memory.cast(), (*turn).iterations as usize) };
    let goes_on = values.iter_mut().all(|value| {
        step(value);
        *value != 0
    });
    if goes_on { GOES_ON } else { LEFT }
}

unsafe extern "C" fn count(frame: *mut Invocation, turn: *mut Turn) -> u32 {
    let left = unsafe { &mut (*frame.cast::<Frame>()).left };
    unsafe { each(turn, |value| *value = core::mem::replace(left, left.wrapping_sub(1))) }
}

unsafe extern "C" fn square(_: *mut Invocation, turn: *mut Turn) -> u32 {
    unsafe { each(turn, |value| *value *= *value) }
}

unsafe extern "C" fn fold(frame: *mut Invocation, turn: *mut Turn) -> u32 {
    let sum = unsafe { &mut (*frame.cast::<Frame>()).sum };
    unsafe { each(turn, |value| *sum = sum.wrapping_mul(31).wrapping_add(*value)) }
}

/// An iteration is thought to take 100 ns, a batch 10 µs and a start 20 µs.
fn invocation() -> Invocation {
    let stages =
        [(count as unsafe extern "C" fn(_, _) -> _, 0), (square, REPLICATED), (fold, PREFERS_CALLER)];
    Invocation {
        name: c"test".as_ptr().cast(),
        history: core::ptr::null(),
        flags: 0,
        bytes_per_iteration: 8,
        most_batch: u64::MAX,
        lanes: 0,
        picoseconds: 100_000,
        depth: 32,
        batch_nanoseconds: 10_000,
        start_nanoseconds: 20_000,
        spins: 8,
        iterations_left: UNCOUNTED,
        probe: 0,
        probe_start: 0,
        stage_count: 3,
        stages: core::array::from_fn(|at| Stage { run: stages[at % 3].0, flags: stages[at % 3].1 }),
    }
}

#[test]
fn a_ring_keeps_order_for_any_batch_depth_and_workers() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let (length, depth) = (random.u64(..200), random.u64(1..6));
        let mut frame = Frame { invocation: Invocation { depth, ..invocation() }, left: length, sum: 0 };
        let (workers, batch, most_batches) = (random.usize(1..6), random.u64(1..9), random.u64(1..40));
        let episode = Episode { invocation: (&raw mut frame).cast(), workers, batch, most_batches };
        while !pool::exclusively(|| episode.run(&mut 0)).unwrap().left {}
        let expected =
            (0..=length).rev().fold(0u64, |sum, value| sum.wrapping_mul(31).wrapping_add(value * value));
        assert_eq!(frame.sum, expected);
    }
}

/// The nanoseconds that so many entries into a loop take on two workers, at these paces.
fn governed(entries: u64, iterations: u64, sequential: u64, pipelined: u64) -> u64 {
    const START: u64 = 5_000;
    let (history, mut now) = (History::default(), 1);
    for _ in 0..entries {
        let mut invocation = Invocation { iterations_left: iterations, ..invocation() };
        let mut left = iterations;
        while left > 0 {
            let is_long = iterations >= history.least_iterations.load(Relaxed) || left < iterations;
            let decision = if is_long { decide(&mut invocation, &history, 2, now) } else { Decision::GiveUp };
            let (count, nanoseconds) = match decision {
                Decision::GiveUp => (left, left * sequential),
                Decision::Probe(count) => {
                    (invocation.probe, invocation.probe_start) = (count, now);
                    (count.min(left), count.min(left) * sequential)
                }
                Decision::Pipeline { batch, most_batches } => {
                    let count = batch.saturating_mul(most_batches).min(left);
                    account(
                        &mut invocation,
                        &history,
                        count.div_ceil(batch),
                        count,
                        START + count * pipelined,
                    );
                    (count, START + count * pipelined)
                }
            };
            (left, now) = (left - count, now + nanoseconds);
        }
    }
    now
}

#[test]
fn the_governor_keeps_a_gain_and_bounds_a_loss() {
    // The entries, their iterations, and the two paces, which may be far from the compiler's guess.
    for (entries, iterations, sequential, pipelined) in [
        (1, 10_000_000, 100, 52),
        (1, 10_000_000, 100, 300),
        (1, 100_000_000, 4, 9),
        (1, 2_000, 1_000_000, 510_000),
        (1_000, 10_000, 100, 52),
        (1_000, 10_000, 100, 200),
        (100_000, 300, 100, 99),
        (1_000_000, 20, 10, 5),
    ] {
        let best = entries * (iterations * sequential).min(5_000 + iterations * pipelined);
        let taken = governed(entries, iterations, sequential, pipelined);
        assert!(
            taken <= best + best * 3 / 100,
            "{entries} x {iterations} at {sequential}, {pipelined}: {taken} for {best}"
        );
    }
}
