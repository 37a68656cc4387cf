//! What a function that has been cut leaves for its callers to handle: the writes before its first cut, and
//! the reads after its last.
//!
//! In a recursion a function must be cut under an assumption of what its callees expose. All that they do
//! is a safe one. So is any that the results turn out to stay within, by induction on the depth of calls.

use kerf_ir::FuncId;
use kerf_ir::memory::{Analysis, Callee, Component, Effects};
use rustc_hash::FxHashMap;

use super::roles::{Role, Roles};

/// After this many rounds a recursion falls back on all that it does being exposed.
const HOPEFUL_ROUNDS: usize = 8;

/// Whether a component is small enough to be examined several times.
pub fn is_small(program: &kerf_ir::Program, component: &Component) -> bool {
    const MOST_INSTRUCTIONS: usize = 4000;
    let size =
        |&member| if let Callee::Function(function) = member { program[function].insts.len() } else { 0 };
    component.members.iter().map(size).sum::<usize>() <= MOST_INSTRUCTIONS
}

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
        if let Some(known) = self.known.get(&callee) {
            return known.borrowed();
        }
        let doubtful =
            |&function: &FuncId| self.roles[function].exemption.is_some() || self.roles[function].leaves_open;
        let unsafe_to_replay = match callee {
            Callee::Function(function) => doubtful(&function),
            Callee::Set(set) => self.analysis.calls.sets[set].bodies.iter().any(doubtful),
        };
        Exposure { effects: self.analysis.effects(callee), passes: true, may_cut: true, unsafe_to_replay }
    }

    /// Examines each function of a component, and records what it exposes. With `hopeful`, a recursion starts
    /// from nothing being exposed, and is examined again for as long as that grows.
    pub fn settle<T>(
        &mut self,
        component: &Component,
        hopeful: bool,
        mut examine: impl FnMut(FuncId, &Self) -> (T, Exposure),
    ) -> Vec<(FuncId, T)> {
        let rounds = if hopeful && component.recursive { HOPEFUL_ROUNDS } else { 0 };
        self.known.extend(component.members.iter().map(|&member| (member, Exposure::default())));
        for round in 0.. {
            if round == rounds {
                component.members.iter().for_each(|member| _ = self.known.remove(member));
            }
            let (mut results, mut grew) = (Vec::new(), false);
            for &member in &component.members {
                let mut exposure = self.known.get(&member).cloned().unwrap_or_default();
                match member {
                    Callee::Set(set) => {
                        let bodies = &self.analysis.calls.sets[set].bodies;
                        bodies.iter().for_each(|&body| exposure.add(self.of(Callee::Function(body))));
                    }
                    Callee::Function(function) if self.analysis.program[function].has_body() => {
                        let (result, found) = examine(function, self);
                        results.push((function, result));
                        exposure.add(found.borrowed());
                    }
                    Callee::Function(_) => {}
                }
                grew |= self.known.insert(member, exposure).as_ref() != self.known.get(&member);
            }
            if !grew || round == rounds {
                return results;
            }
        }
        unreachable!("the last round returns")
    }
}

impl Exposure {
    fn borrowed(&self) -> Exposure<&Effects> {
        let Self { ref effects, passes, may_cut, unsafe_to_replay } = *self;
        Exposure { effects, passes, may_cut, unsafe_to_replay }
    }

    fn add(&mut self, other: Exposure<&Effects>) {
        self.effects.add(other.effects);
        self.passes |= other.passes;
        self.may_cut |= other.may_cut;
        self.unsafe_to_replay |= other.unsafe_to_replay;
    }

    /// Whether it writes before its first cut where its caller cannot have put one.
    pub fn needs_entry_cut(&self, role: Role) -> bool {
        role.outside_main && !self.effects.writes.is_empty()
    }

    /// Whether its last region must end with it.
    pub fn needs_return_cut(&self, role: Role) -> bool {
        let follows_library = role.outside_main || role.before_handlers;
        (follows_library || role.returns_to_uncut) && self.may_cut
            || follows_library && !self.effects.reads.is_empty()
    }
}
