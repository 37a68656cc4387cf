//! The plain loads and stores of a stretch of code, and which of them can meet.

use std::cell::OnceCell;
use std::cmp::Ordering;

use kerf_ir::address::{Interval, Level};
use kerf_ir::control::LoopId;
use kerf_ir::memory::{Access, FunctionMemory, Mode, Precision};
use kerf_ir::{InstId, Op, Operand};

use super::streams::{Streams, Test};
use crate::idem::steps::Classifier;

pub enum Kind {
    /// A store may wait until after it.
    Harmless,
    Plain,
    /// It may see whether a store has been made.
    Barrier,
}

pub fn kind(memory: &FunctionMemory, id: InstId) -> Kind {
    let (program, inst) = (memory.program, &memory.program[id]);
    match &inst.op {
        Op::Load(_) | Op::Store(_) if !inst.flags.volatile && !inst.flags.atomic => {
            let (pointer, value) = parts(memory, id);
            let in_memory = program.type_of(pointer).is_flat_pointer();
            let is_sized = program.type_of(value).bytes.is_some_and(|bytes| bytes > 0);
            if in_memory && is_sized { Kind::Plain } else { Kind::Barrier }
        }
        Op::Call(call) => {
            let is_hint = program.calls_intrinsic(id, &["assume", "experimental.noalias.scope.decl"]);
            let attributes = call.attributes;
            let is_pure = !attributes.memory.all().any() && attributes.will_return && attributes.no_unwind;
            if is_hint || is_pure && !call.must_tail && id != program.terminator(inst.block) {
                Kind::Harmless
            } else {
                Kind::Barrier
            }
        }
        Op::Load(_) | Op::Store(_) | Op::AtomicRmw | Op::CmpXchg | Op::Fence | Op::VaArg => Kind::Barrier,
        _ => Kind::Harmless,
    }
}

/// The pointer and the value of a load or a store.
fn parts(memory: &FunctionMemory, inst: InstId) -> (Operand, Operand) {
    match memory.program[inst].operands[..] {
        [value, pointer] => (pointer, value),
        ref operands => (operands[0], Operand::Inst(inst)),
    }
}

pub struct Item {
    pub access: Access,
    pub pointer: Operand,
    pub value: Operand,
    pub bytes: u64,
    pub persists: bool,
}

impl Item {
    /// `None` for a load of a constant.
    pub fn new(classifier: &Classifier, inst: InstId) -> Option<Self> {
        let memory = classifier.memory;
        let access = memory.own_accesses(inst).into_iter().next()?;
        let (pointer, value) = parts(memory, inst);
        let persists = !classifier.persistent(vec![access.clone()]).is_empty();
        Some(Self { access, pointer, value, bytes: memory.program.type_of(value).bytes?, persists })
    }

    pub fn is_store(&self) -> bool {
        self.access.mode == Mode::Write
    }
}

/// When a second access may touch what a first one did.
#[derive(Clone, Copy, Default)]
struct Meeting {
    at_once: bool,
    /// How many iterations later.
    later: Option<Interval>,
}

pub struct Window<'a> {
    pub memory: &'a FunctionMemory<'a>,
    /// The innermost loop that it is the body of. Otherwise it is part of one block.
    pub body_of: Option<LoopId>,
    /// In the order in which they can run.
    pub items: Vec<Item>,
    pub streams: Streams,
    meetings: Vec<OnceCell<Meeting>>,
}

impl<'a> Window<'a> {
    pub fn new(memory: &'a FunctionMemory<'a>, body_of: Option<LoopId>, items: Vec<Item>) -> Self {
        let streams = Streams::new(memory, body_of, &items);
        Self { memory, body_of, streams, meetings: vec![OnceCell::new(); items.len().pow(2)], items }
    }

    pub fn inst(&self, item: usize) -> InstId {
        self.items[item].access.inst
    }

    fn meeting(&self, first: usize, second: usize, tests: &[Test]) -> Meeting {
        let meeting = self.meetings[first * self.items.len() + second].get_or_init(|| {
            let mut meeting = Meeting::default();
            for conflict in
                self.memory.conflicts(&self.items[first].access, &self.items[second].access, Precision::Full)
            {
                match conflict.level {
                    Level::SameIteration => meeting.at_once = true,
                    Level::CarriedBy(id) if Some(id) == self.body_of => {
                        meeting.later = conflict.distances.first().copied()
                    }
                    Level::CarriedBy(_) => {}
                }
            }
            meeting
        });
        let clobbers = !self.items[first].is_store() && self.items[second].is_store();
        if self.streams.are_separated(first, second, clobbers, tests) { Meeting::default() } else { *meeting }
    }

    /// Whether `second` may touch what `first` did `distance` iterations before, once the tests have passed.
    pub fn meet(&self, first: usize, second: usize, distance: usize, tests: &[Test]) -> bool {
        let meeting = self.meeting(first, second, tests);
        let [first_bytes, second_bytes] = [first, second].map(|item| i128::from(self.items[item].bytes));
        let may_meet = match distance {
            0 => meeting.at_once,
            _ => meeting.later.is_some_and(|later| later.contains(distance as i128)),
        };
        may_meet
            && self
                .streams
                .gap(first, second, distance)
                .is_none_or(|gap| -second_bytes < gap && gap < first_bytes)
    }

    /// Whether `second` may touch what `first` did in any earlier iteration.
    pub fn meet_later(&self, first: usize, second: usize, tests: &[Test]) -> bool {
        self.meeting(first, second, tests).later.is_some()
    }

    /// Whether `second` may touch what `first` did before it, in one run of the loop.
    pub fn ever_meet(&self, first: usize, second: usize, tests: &[Test]) -> bool {
        self.meet_later(first, second, tests)
            || first < second
                && self.meet(first, second, 0, tests)
                && self.memory.can_follow(self.inst(first), self.inst(second))
    }

    /// For each item, the first of the stores that can wait in the same registers: those of one type that never run in
    /// the same iteration. In the order of these, stores that may overlap keep their own.
    pub fn sharers(&self, gone: &[usize]) -> Vec<usize> {
        let mut firsts: Vec<_> = (0..self.items.len()).collect();
        let stores: Vec<_> = (0..self.items.len())
            .filter(|item| self.items[*item].is_store() && !gone.contains(item))
            .collect();
        let alignment = |item| self.memory.program[self.inst(item)].flags.alignment_log2;
        for (at, &store) in stores.iter().enumerate() {
            let precedes = |other| self.memory.can_follow(self.inst(other), self.inst(store));
            let allows = |first: usize, other: usize| match firsts[other].cmp(&first) {
                Ordering::Less => true,
                Ordering::Equal => !precedes(other),
                Ordering::Greater => !precedes(other) || !self.meet(other, store, 0, &[]),
            };
            let fits = |&first: &usize| {
                firsts[first] == first
                    && self.have_one_type(first, store)
                    && alignment(first) == alignment(store)
                    && stores[..at].iter().all(|&other| allows(first, other))
            };
            firsts[store] = stores[..at].iter().copied().find(fits).unwrap_or(store);
        }
        firsts
    }

    pub fn have_one_type(&self, first: usize, second: usize) -> bool {
        let [first, second] = [first, second].map(|item| self.memory.program.type_of(self.items[item].value));
        std::ptr::eq(first, second)
    }

    /// Whether both are certain to access one value.
    pub fn coincide(&self, first: usize, second: usize, distance: usize) -> bool {
        self.have_one_type(first, second) && self.streams.gap(first, second, distance) == Some(0)
    }

    /// Whether the two can only overlap by being the same.
    pub fn are_congruent(&self, first: usize, second: usize) -> bool {
        self.have_one_type(first, second) && self.is_aligned(first) && self.is_aligned(second)
    }

    pub fn is_aligned(&self, item: usize) -> bool {
        let bytes = self.items[item].bytes;
        bytes.is_power_of_two() && 1 << self.memory.program[self.inst(item)].flags.alignment_log2 >= bytes
    }
}
