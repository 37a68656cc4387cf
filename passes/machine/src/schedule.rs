//! Times a block on an in-order core that issues `issue_width` instructions a cycle, of any classes.
//!
//! Between calls, cuts and the final branch, a list scheduler issues the ready operation with the longest
//! path after it. Loads pass each other but never a store. A block ends once all its results are ready.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::code::{AccessOrder, Operation, Role};
use crate::{Class, Cost, Exposure, Issue, Machine};

impl Machine {
    /// `count` instructions, each of which waits for the one before.
    pub(crate) fn sequence(&self, class: Class, count: u32) -> Cost {
        Cost { instructions: 1, cycles: self.latency.of(class).into() } * count.into()
    }

    /// Instructions that do not wait for each other, given what they cost one at a time.
    pub(crate) fn side_by_side(&self, cost: Cost) -> Cost {
        Cost { cycles: cost.cycles.div_ceil(self.issue_width.into()), ..cost }
    }

    pub(crate) fn taken_branch(&self) -> Cost {
        Cost { instructions: 0, cycles: self.pipeline.taken_branch.into() }
    }
}

pub fn schedule(machine: &Machine, operations: &[Operation]) -> (Cost, Vec<Issue>) {
    let (mut total, mut issues) = (Cost::default(), Vec::new());
    for stretch in operations.split_inclusive(Operation::is_barrier) {
        let barrier = stretch.last().filter(|last| last.is_barrier());
        let cycles = cycles(machine, stretch, barrier.is_some(), |operation, cycle| {
            if Exposure::of(operation.class) != Exposure::Alu {
                issues.push(issue(operation, total + Cost { instructions: 0, cycles: cycle }));
            }
            total.instructions += u64::from(operation.count);
        });
        total.cycles += cycles;
        issues.extend(
            barrier
                .filter(|last| last.role != Role::Effect || last.count == 0)
                .map(|last| issue(last, total)),
        );
    }
    (total, issues)
}

fn issue(operation: &Operation, after: Cost) -> Issue {
    Issue { class: operation.class, count: operation.count, inst: operation.inst, after }
}

#[derive(Default)]
struct Task {
    /// The cycles until the next instruction can issue on a core that issues one at a time.
    busy: u64,
    /// Whether a wider core has to wait as long.
    blocks: bool,
    latency: u64,
    /// Each with the cycles that it must follow this one by.
    dependents: SmallVec<[(usize, u64); 4]>,
    waiting_for: usize,
    earliest: u64,
    /// The longest path from here to the end.
    height: u64,
}

fn task(machine: &Machine, operation: &Operation) -> Task {
    let Cost { instructions, cycles } = machine.sequence(operation.class, operation.count);
    let blocks =
        machine.pipeline.blocking_divide && matches!(operation.class, Class::Divide | Class::FloatDivide);
    let penalty = match operation.role {
        Role::Call | Role::Leave => machine.taken_branch().cycles,
        // The branch of a select is taken half the time, and then skips the move.
        _ if operation.class == Class::Branch && operation.def.is_some() => machine.taken_branch().cycles / 2,
        _ => 0,
    };
    Task {
        busy: penalty + if blocks { cycles } else { instructions },
        blocks: blocks || penalty > 0,
        latency: penalty + cycles,
        ..Task::default()
    }
}

fn dependences(machine: &Machine, operations: &[Operation], ends_in_barrier: bool) -> Vec<Task> {
    let mut tasks: Vec<_> = operations.iter().map(|operation| task(machine, operation)).collect();
    let mut writers = FxHashMap::default();
    let mut accesses = AccessOrder::default();
    for (at, operation) in operations.iter().enumerate() {
        let mut follow = |before: usize, needs_result: bool| {
            let delay = if needs_result { tasks[before].latency } else { 0 };
            tasks[before].dependents.push((at, delay));
            tasks[at].waiting_for += 1;
        };
        operation.uses.iter().filter_map(|reg| writers.get(reg)).for_each(|&writer| follow(writer, true));
        if ends_in_barrier && at + 1 == operations.len() {
            (0..at).for_each(|before| follow(before, false));
        } else {
            accesses.add(at, operation.class).into_iter().for_each(|before| follow(before, false));
        }
        writers.extend(operation.def.map(|def| (def, at)));
    }
    for at in (0..tasks.len()).rev() {
        let through =
            tasks[at].dependents.iter().map(|&(next, delay)| delay.max(tasks[at].busy) + tasks[next].height);
        tasks[at].height = through.fold(tasks[at].latency, u64::max);
    }
    tasks
}

/// Tells `issued` of each operation and its cycle, in order.
fn cycles(
    machine: &Machine,
    operations: &[Operation],
    ends_in_barrier: bool,
    mut issued: impl FnMut(&Operation, u64),
) -> u64 {
    let mut tasks = dependences(machine, operations, ends_in_barrier);
    let mut pending: BinaryHeap<_> =
        (0..tasks.len()).filter(|&at| tasks[at].waiting_for == 0).map(|at| Reverse((0, at))).collect();
    let mut ready = BinaryHeap::new();
    let width = u64::from(machine.issue_width);
    // `taken` counts the issue slots that are in use in cycle `now`.
    let (mut now, mut taken, mut done) = (0, 0, 0);
    loop {
        while let Some(&Reverse((earliest, at))) =
            pending.peek().filter(|next| ready.is_empty() || next.0.0 <= now)
        {
            pending.pop();
            if earliest > now {
                (now, taken) = (earliest, 0);
            }
            ready.push((tasks[at].height, Reverse(at)));
        }
        let Some((_, Reverse(at))) = ready.pop() else { return done.max(now) };
        issued(&operations[at], now);
        done = done.max(now + tasks[at].latency);
        for (next, delay) in std::mem::take(&mut tasks[at].dependents) {
            let dependent = &mut tasks[next];
            dependent.earliest = dependent.earliest.max(now + delay);
            dependent.waiting_for -= 1;
            if dependent.waiting_for == 0 {
                pending.push(Reverse((dependent.earliest, next)));
            }
        }
        let slots = if tasks[at].blocks { tasks[at].busy * width } else { taken + tasks[at].busy };
        (now, taken) = (now + slots / width, slots % width);
    }
}
