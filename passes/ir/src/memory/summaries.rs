//! What each function reads, writes and captures, with all that it calls.
//!
//! Callees come first. Functions that call each other all reach the same memory, apart from what they reach
//! through their arguments, so that part is gathered once and only the rest is iterated. An argument whose
//! bytes keep growing, as in a recursion that walks along it, comes to stand for its whole object.

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::calls::Component;
use super::objects::{Beyond, Spans};
use super::{Analysis, CallGraph, Callee, Effects, FunctionMemory, Mode};
use crate::address::Span;
use crate::{FuncId, Operand, Program, Table};

/// How often a recursive function's summary may grow by single spans.
const PRECISE_VISITS: u32 = 4;

pub(super) struct Summaries {
    effects: FxHashMap<Callee, Effects>,
    /// The effects of a callee that has none yet.
    missing: Effects,
    /// For each parameter, whether a copy of it may be made. Empty until known.
    captured: Table<FuncId, Vec<bool>>,
}

impl Summaries {
    pub fn new(program: &Program) -> Self {
        let captured = Table::filled(program.functions.ids(), Vec::new());
        let mut missing = Effects::default();
        for side in [&mut missing.reads, &mut missing.writes] {
            Rc::make_mut(&mut side.elsewhere).reach(Beyond::Everything);
        }
        Self { effects: FxHashMap::default(), missing, captured }
    }

    pub fn effects(&self, callee: Callee) -> &Effects {
        self.effects.get(&callee).unwrap_or(&self.missing)
    }

    pub fn captures(&self, function: FuncId, position: usize) -> bool {
        self.captured[function].get(position).copied().unwrap_or(true)
    }
}

impl Analysis<'_> {
    /// All that a function, or any of a set, may do.
    pub fn effects(&self, callee: Callee) -> &Effects {
        self.summaries.effects(callee)
    }

    pub(super) fn with_summaries(mut self) -> Self {
        // A recursion starts from nothing.
        self.summaries.missing = Effects::default();
        let components = std::mem::take(&mut self.calls.components);
        for component in &components {
            if component.recursive {
                self.summarize_recursion(component);
            } else if let Some(mut effects) = self.visit(component.members[0]) {
                if let Callee::Function(function) = component.members[0] {
                    self.drop_own_frame(function, &mut effects);
                }
                self.summaries.effects.insert(component.members[0], effects);
            }
        }
        self.calls.components = components;
        self
    }

    /// A function that is not recursive takes its locals with it when it returns.
    fn drop_own_frame(&self, function: FuncId, effects: &mut Effects) {
        let own = |object| self.points_to.objects[object].object.frame(self.program) == Some(function);
        for side in [&mut effects.reads, &mut effects.writes] {
            if side.elsewhere.iter().any(|(object, _)| own(object)) {
                Rc::make_mut(&mut side.elsewhere).retain(|object| !own(object));
            }
        }
    }

    fn summarize_recursion(&mut self, component: &Component) {
        let mut shared = Effects::default();
        // For each member: its visits so far, and whether it is waiting for another.
        let mut state: FxHashMap<_, _> =
            component.members.iter().map(|&member| (member, (0, true))).collect();
        let mut queue: VecDeque<_> = component.members.iter().copied().collect();
        while let Some(member) = queue.pop_front() {
            let visits = state[&member].0 + 1;
            state.insert(member, (visits, false));
            let mut found = self.visit(member).unwrap_or_default();
            let known = self.summaries.effects.entry(member).or_default();
            let before = known.clone();
            for mode in [Mode::Read, Mode::Write] {
                shared.side_mut(mode).add_elsewhere(&std::mem::take(&mut found.side_mut(mode).elsewhere));
                known.side_mut(mode).add(found.side(mode));
                for through in known.side_mut(mode).arguments.iter_mut().filter(|_| visits > PRECISE_VISITS) {
                    if !before.side(mode).arguments.contains(through) {
                        through.spans = Spans::of(Span::EVERYTHING);
                    }
                }
            }
            for caller in self.calls.callers(member).filter(|_| *known != before) {
                if let Some((_, waiting @ false)) = state.get_mut(&caller) {
                    *waiting = true;
                    queue.push_back(caller);
                }
            }
        }
        for &member in &component.members {
            self.summaries.effects.entry(member).or_default().add(&shared);
        }
    }

    /// The effects of a function or set, given those known of its callees.
    fn visit(&mut self, member: Callee) -> Option<Effects> {
        let mut effects = Effects::default();
        match member {
            Callee::Set(set) => {
                self.calls.sets[set]
                    .bodies
                    .iter()
                    .for_each(|&body| effects.add(self.effects(Callee::Function(body))));
                for mode in [Mode::Read, Mode::Write].into_iter().filter(|_| set == CallGraph::OUTSIDE) {
                    // Outside code passes pointers to what has escaped.
                    effects.side_mut(mode).arguments.clear();
                    Rc::make_mut(&mut effects.side_mut(mode).elsewhere).reach(Beyond::Escaped);
                }
            }
            Callee::Function(function) => {
                self.program[function].has_body().then_some(())?;
                let memory = FunctionMemory::new(self, function);
                for access in memory.insts().flat_map(|inst| memory.accesses(inst)) {
                    memory.record(access, effects.side_mut(access.mode));
                }
                let params = self.program[function].params.iter();
                let captured =
                    params.map(|param| memory.roots.captured.contains(&Operand::Param(param))).collect();
                drop(memory);
                self.summaries.captured[function] = captured;
            }
        }
        Some(effects)
    }
}
