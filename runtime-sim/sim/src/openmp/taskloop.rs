//! `taskloop`: copies of one pattern task, each with a part of the iterations.

use super::task::Code;
use super::{Location, begin, groups, keys, tasks};
use crate::engine::{Callback, cores, program, stand_ins};
use crate::threads::cost;

/// What the amount in the call is.
const GRAIN_SIZE: i32 = 1;
const TASK_COUNT: i32 = 2;
/// With neither clause, as libomp does.
const TASKS_A_THREAD: u64 = 10;

/// Constructs the copy's private variables, and tells it whether it has the last iteration.
type Duplicator = Option<Callback>;

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "__kmpc_taskloop" => taskloop,
        "__kmpc_taskloop_5" => taskloop_with_modifier,
    }
}

/// How many of `trips` iterations each task gets.
fn shares(trips: u64, clause: i32, amount: u64, is_strict: bool, threads: u64) -> impl Iterator<Item = u64> {
    let (amount, is_strict) = (amount.max(1), is_strict && clause == GRAIN_SIZE);
    let count = match clause {
        GRAIN_SIZE if is_strict => trips.div_ceil(amount),
        GRAIN_SIZE => (trips / amount).max(1),
        TASK_COUNT => amount,
        _ => threads * TASKS_A_THREAD,
    };
    (0..count.min(trips)).map(move |task| match is_strict {
        true => amount.min(trips - task * amount),
        false => trips / count + u64::from(task < trips % count),
    })
}

extern "C" fn taskloop(
    location: Location,
    thread: i32,
    pattern: u64,
    may_defer: i32,
    lower: u64,
    upper: u64,
    step: i64,
    has_no_group: i32,
    clause: i32,
    amount: u64,
    duplicate: Duplicator,
) {
    taskloop_with_modifier(
        location,
        thread,
        pattern,
        may_defer,
        lower,
        upper,
        step,
        has_no_group,
        clause,
        amount,
        0,
        duplicate,
    );
}

/// `lower` and `upper` are the addresses of the bounds within the pattern.
extern "C" fn taskloop_with_modifier(
    _: Location,
    _: i32,
    pattern: u64,
    may_defer: i32,
    lower: u64,
    upper: u64,
    step: i64,
    has_no_group: i32,
    clause: i32,
    amount: u64,
    is_strict: i32,
    duplicate: Duplicator,
) {
    if has_no_group == 0 {
        groups::begin_group();
    }
    let (member, model) = (begin(|keys| keys.worksharing), tasks::task_at(pattern));
    let code = model.code.expect("an explicit task has code");
    let (mut next, last) = (program::read::<u64>(lower), program::read::<u64>(upper));
    let span = if step < 0 { next.wrapping_sub(last) } else { last.wrapping_sub(next) } as i64;
    let mut left = if span < 0 { 0 } else { span as u64 / step.unsigned_abs().max(1) + 1 };
    for share in shares(left, clause, amount, is_strict != 0, member.team.size as u64) {
        let descriptor = code.descriptor.duplicate();
        cost::work(keys().task_copy.saturating_mul((descriptor.bytes() / 4) as u32));
        let task = tasks::register(&member.task(), Code { descriptor, ..code }, model.flags);
        program::write(descriptor.address() + (lower - pattern), next);
        next = next.wrapping_add(share.wrapping_mul(step as u64));
        program::write(descriptor.address() + (upper - pattern), next.wrapping_sub(step as u64));
        left -= share;
        duplicate
            .inspect(|duplicate| _ = duplicate.call([descriptor.address(), pattern, (left == 0).into()]));
        cores::take_turn();
        tasks::submit(&member, task, Vec::new(), may_defer == 0);
    }
    tasks::destroy_privates(&model);
    tasks::free(&model);
    if has_no_group == 0 {
        groups::end_group();
    }
}
