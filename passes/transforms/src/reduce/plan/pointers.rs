//! Sums that a loop keeps at one place in memory.
//!
//! The place is written once, when the loop is left. An access in the loop that the analysis cannot tell from it
//! is tested at run time, and if it overlaps, the sum so far is rounded and stored first. So whatever reads the
//! place finds there the sum of the terms before it.

use kerf_ir::control::LoopId;
use kerf_ir::memory::{Access, FunctionMemory, Mode, Precision};
use kerf_ir::{InstId, Op};

use super::effects::only_computes;
use super::variation::Kind;
use super::{Bytes, Cell, Home, Length, Planner};
use crate::reduce::remarks::Refusal;
use crate::reduce::survey::{Add, Code, Overlap, Survey, Update};

const MOST_GUARDS: usize = 48;

/// Whether an update is worth the dependence analysis.
pub fn may_be_sum(code: &Code, survey: &Survey, update: &Update) -> bool {
    update.is_atomic
        || survey.constructs.section_around(update.store).is_some()
        || code.loops_around(update.store).next().is_some_and(|id| code.seems_invariant(update.pointer, id))
}

/// Whether nothing comes between the update's load and its store.
pub fn holds(code: &Code, memory: &FunctionMemory, update: &Update) -> bool {
    update.hazards.iter().all(|&(load, write)| {
        only_computes(memory.analysis, write)
            || code.overlap(load, write) == Overlap::Never
                && code.is_plain_load(load)
                && !code.program[write].flags.atomic
            || memory
                .accesses(load)
                .iter()
                .all(|read| !conflicting(memory, read, write).any(|access| access.mode == Mode::Write))
    })
}

/// The accesses of `inst` that may share a byte with `own` on one thread.
pub fn conflicting<'a>(
    memory: &'a FunctionMemory,
    own: &'a Access,
    inst: InstId,
) -> impl Iterator<Item = &'a Access> {
    let meet = |first, second| !memory.conflicts(first, second, Precision::Full).is_empty();
    memory.accesses(inst).iter().filter(move |&other| meet(own, other) || meet(other, own))
}

/// What an instruction accesses, if that can be tested at run time.
pub fn bytes(code: &Code, inst: InstId) -> Option<Vec<Bytes>> {
    let (program, operands) = (code.program, &code.program[inst].operands);
    let (pointers, length) = match (code.access(inst), code.callee(inst).split('.').nth(1)) {
        (Some((pointer, value)), _) => (vec![pointer], Length::Fixed(program.type_of(value).bytes?)),
        (_, Some("memcpy" | "memmove")) if code.callee(inst).starts_with("llvm.") => {
            (operands[..2].to_vec(), Length::Given(operands[2]))
        }
        (_, Some("memset")) if code.callee(inst).starts_with("llvm.") => {
            (vec![operands[0]], Length::Given(operands[2]))
        }
        _ => return None,
    };
    let bytes =
        |pointer| program.type_of(pointer).is_flat_pointer().then_some(Bytes { inst, pointer, length });
    pointers.into_iter().map(bytes).collect()
}

pub fn adds_of<'a>(updates: impl IntoIterator<Item = &'a Update>) -> Vec<Add> {
    updates
        .into_iter()
        .flat_map(|update| update.terms.iter().map(|&term| Add { inst: update.store, term }))
        .collect()
}

impl<'a> Planner<'a, '_> {
    /// What an update writes. Nothing, if that can only be undefined.
    pub(super) fn target(&self, update: &Update) -> Option<&'a Access> {
        self.memory().accesses(update.store).iter().find(|access| access.mode == Mode::Write)
    }

    pub(super) fn plan_pointers(&mut self) {
        let (code, constructs) = (self.code, &self.survey.constructs);
        while let Some(&update) = self.open.first() {
            let at = update.store;
            let mut loops: Vec<_> =
                code.loops_around(at).take_while(|&id| code.seems_invariant(update.pointer, id)).collect();
            loops.reverse();
            let is_slot = |planner: &Self| {
                planner.facts().variation.of(update.pointer).is_some_and(|cause| cause.kind == Kind::Thread)
            };
            if constructs.ordered.contains(&at) {
                loops.clear();
            } else if self.iteration_around(at).is_some() && is_slot(self) && !self.is_overwritten(update) {
                self.leave(at, "pointer", true, self.is_marked(at, true), Refusal::ThreadSlot);
                loops.clear();
            }
            let (mut refusal, mut decided) = (None, vec![update]);
            for id in loops {
                let group = self.group(update, id);
                let guards = self.guards(&group, id);
                if constructs.is_shared(code, id) {
                    if guards.is_ok()
                        && constructs.loops.iter().any(|shared| shared.id == id && !shared.is_sections)
                    {
                        self.leave(at, "pointer", true, self.is_marked(at, true), Refusal::ThreadSlot);
                        (refusal, decided) = (None, group);
                        break;
                    }
                    continue;
                }
                let is_marked = self.is_marked(at, false);
                let veto = match self.iteration_around(at) {
                    Some(_) if !is_marked => Some(Refusal::SourceOrder),
                    _ if self.input.optimised && self.goes_on_outside(update, id) => Some(Refusal::Unrolled),
                    _ => self.veto(code.is_simd(id), is_marked),
                };
                decided = group;
                match veto.map_or(guards, Err) {
                    Ok(guards) => {
                        let adds = adds_of(decided.iter().copied());
                        let doubt = self.doubt(&adds, &[update.pointer], Some(&[id]));
                        let sum = self.add_cell(&decided, id, guards, None);
                        self.cover(at, "pointer", self.edits.sums[sum].mode, doubt.map(Into::into));
                        refusal = None;
                        break;
                    }
                    Err(cause) => refusal = Some(cause),
                }
            }
            if let Some(refusal) = refusal {
                self.leave(at, "pointer", false, self.is_marked(at, false), refusal);
            }
            decided.into_iter().for_each(|update| self.close(update));
        }
    }

    /// Whether the place is added to outside the loop too, as it is in the remainder of an unrolled one.
    fn goes_on_outside(&self, update: &Update, id: LoopId) -> bool {
        let mut outside = self.survey.updates.iter().filter(|other| !self.code.in_loop(id, other.store));
        outside.any(|other| self.code.look_alike(other.pointer, update.pointer, &mut Vec::new()))
    }

    /// Whether each iteration of the parallel loop sets the place first, as it does with scratch space.
    fn is_overwritten(&self, update: &Update) -> bool {
        let Some(shared) = self.iteration_around(update.store) else { return false };
        let is_update = |inst| self.survey.updates.iter().any(|other| other.store == inst);
        let sets = |inst: InstId| {
            matches!(self.code.program[inst].op, Op::Store(_))
                && !is_update(inst)
                && self.code.overlap(inst, update.store) == Overlap::Evident
        };
        self.code
            .loop_insts(shared.id)
            .any(|inst| sets(inst) || self.code.callee(inst).starts_with("llvm.memset."))
    }

    /// The open updates of the loop that go to the same place as `update`.
    pub(super) fn group(&self, update: &'a Update, id: LoopId) -> Vec<&'a Update> {
        let is_same = |other: &&Update| {
            self.code.in_loop(id, other.store)
                && other.narrow == update.narrow
                && self.code.look_alike(other.pointer, update.pointer, &mut Vec::new())
        };
        let others = self.open.iter().copied().filter(|other| other.store != update.store).filter(is_same);
        [update].into_iter().chain(others).collect()
    }

    pub(super) fn add_cell(
        &mut self,
        group: &[&Update],
        id: LoopId,
        guards: Vec<Bytes>,
        table: Option<usize>,
    ) -> usize {
        let may_move = group
            .iter()
            .any(|update| self.code.loads_behind(update.pointer, id).is_none_or(|loads| !loads.is_empty()));
        let cell = Cell { id, updates: group.iter().copied().cloned().collect(), may_move, guards, table };
        let mode = if table.is_some() { crate::reduce::Mode::Exact } else { self.options.mode };
        self.add_sum(
            Home::Memory(cell),
            adds_of(group.iter().copied()),
            group[0].narrow,
            mode,
            Some((id, None)),
        )
    }

    fn guards(&self, group: &[&Update], id: LoopId) -> Result<Vec<Bytes>, Refusal> {
        let (code, memory, facts) = (self.code, self.memory(), self.facts());
        code.preheader(id).filter(|_| !memory.jumps_back).ok_or(Refusal::Irregular)?;
        let target = self.target(group[0]).ok_or(Refusal::Irregular)?;
        let is_hidden = memory.off_private_stack(target.clone()).is_none()
            && !self.regions.forks.iter().any(|fork| code.program.function_of(fork.0) == code.id);
        let mut guards = Vec::new();
        for inst in code.loop_insts(id).filter(|&inst| !group.iter().any(|update| update.owns(inst))) {
            if facts.synchronises(code.handles, inst)
                && !is_hidden
                && !self.survey.constructs.is_shared(code, id)
            {
                return Err(Refusal::Touched(inst));
            }
            if only_computes(facts.analysis, inst) || code.is_modest(inst) {
                continue;
            }
            let is_same = |(pointer, _)| code.look_alike(pointer, group[0].pointer, &mut Vec::new());
            if code.access(inst).is_some_and(is_same) {
                return Err(if code.may_write(inst) {
                    Refusal::Restarted(inst)
                } else {
                    Refusal::Read(inst)
                });
            }
            if conflicting(memory, target, inst).next().is_some() {
                guards.extend(bytes(code, inst).ok_or(Refusal::Touched(inst))?);
            }
            if guards.len() > MOST_GUARDS {
                return Err(Refusal::ManyAliases(MOST_GUARDS));
            }
        }
        Ok(guards)
    }
}
