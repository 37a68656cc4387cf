//! What a function that has been cut leaves for its callers to handle: the writes before its first cut, and
//! the reads after its last. Until that is known, as in a recursion, all that it does counts as exposed.

use kerf_ir::memory::{Analysis, Callee, Effects, FunctionMemory};
use kerf_ir::{FuncId, Id};
use rustc_hash::FxHashMap;

use super::layout::{ENTRY, Layout};
use super::problem::Cuts;
use super::roles::Roles;
use super::steps::StepKind;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exposure<E = Effects> {
    pub effects: E,
    /// Some path from its entry to a return holds no cut.
    pub passes: bool,
    /// Some path may hold one.
    pub may_cut: bool,
    /// It is left uncut where it needs cuts, so a call of it must be isolated.
    pub unsafe_to_replay: bool,
}

pub struct Exposures<'a> {
    analysis: &'a Analysis<'a>,
    roles: &'a Roles,
    known: FxHashMap<Callee, Exposure>,
}

impl<'a> Exposures<'a> {
    pub fn new(analysis: &'a Analysis<'a>, roles: &'a Roles) -> Self {
        Self { analysis, roles, known: FxHashMap::default() }
    }

    pub fn of(&self, callee: Callee) -> Exposure<&Effects> {
        if let Some(&Exposure { ref effects, passes, may_cut, unsafe_to_replay }) = self.known.get(&callee) {
            return Exposure { effects, passes, may_cut, unsafe_to_replay };
        }
        let doubtful =
            |&function: &FuncId| self.roles[function].exemption.is_some() || self.roles[function].leaves_open;
        let unsafe_to_replay = match callee {
            Callee::Function(function) => doubtful(&function),
            Callee::Set(set) => self.analysis.calls.sets[set].bodies.iter().any(doubtful),
        };
        Exposure { effects: self.analysis.effects(callee), passes: true, may_cut: true, unsafe_to_replay }
    }

    /// Says whether that is news.
    pub fn set(&mut self, callee: Callee, exposure: Exposure) -> bool {
        self.known.insert(callee, exposure).as_ref() != self.known.get(&callee)
    }

    /// The exposure of a call that may go to any function of a set.
    pub fn of_any(&self, bodies: &[FuncId]) -> Exposure {
        let mut union = Exposure::<Effects>::default();
        for member in bodies.iter().map(|&body| self.of(Callee::Function(body))) {
            union.effects.add(member.effects);
            union.passes |= member.passes;
            union.may_cut |= member.may_cut;
            union.unsafe_to_replay |= member.unsafe_to_replay;
        }
        union
    }
}

impl Exposure {
    pub fn new(memory: &FunctionMemory, layout: &Layout, cuts: &Cuts, unsafe_to_replay: bool) -> Self {
        let mut effects = Effects::default();
        let (mut seen, mut pending) = (cuts.clone(), vec![ENTRY]);
        while let Some(point) = pending.pop() {
            if !seen.put(point.index()) {
                let step = layout.step_after(point);
                step.iter()
                    .flat_map(|step| &step.writes)
                    .for_each(|write| memory.record(write, &mut effects.writes));
                if step.is_none_or(|step| step.kind == StepKind::Passes) {
                    pending.extend(&layout.spots[point].successors);
                }
            }
        }
        let passes =
            layout.returns.iter().any(|point| seen.contains(point.index()) && !cuts.contains(point.index()));

        let (mut seen, mut pending) = (cuts.clone(), layout.returns.clone());
        while let Some(point) = pending.pop() {
            if !seen.put(point.index()) {
                let reads = layout.step_before(point).into_iter().flat_map(|step| &step.reads);
                reads.for_each(|read| memory.record(read, &mut effects.reads));
                pending.extend(&layout.problem.points[point].predecessors);
            }
        }
        let may_cut = !cuts.is_clear() || layout.steps.iter().any(|step| step.may_cut);
        Self { effects, passes, may_cut, unsafe_to_replay }
    }
}
