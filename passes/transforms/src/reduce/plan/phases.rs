//! Proves that an update of shared memory can wait for the next barrier.
//!
//! Running it just before that barrier is an order that the threads could have taken, unless something between is
//! ordered after it and touches the place. That is either the same thread's later code, which is tested at run
//! time where an alias is merely possible, or code that another thread runs after synchronising, which is not.

use std::collections::BTreeSet;

use kerf_ir::memory::{Access, Precision};
use kerf_ir::{InstId, Op};

use super::effects::{is_private, only_computes};
use super::pointers::bytes;
use super::{Bytes, Planner};
use crate::reduce::remarks::Refusal;
use crate::reduce::survey::{Overlap, Update};

#[derive(Default)]
pub struct Wait {
    /// The barriers and returns before which the update is to be settled.
    pub ends: BTreeSet<InstId>,
    pub guards: Vec<Bytes>,
}

impl Planner<'_, '_> {
    /// `waiting` are the updates that are to wait too.
    pub(super) fn wait_for_barrier(&self, update: &Update, waiting: &[&Update]) -> Result<Wait, Refusal> {
        let (code, program, memory, facts) = (self.code, self.code.program, self.memory(), self.facts());
        let is_barrier = |inst| code.callee(inst) == "__kmpc_barrier";
        let is_return = |inst: InstId| matches!(program[inst].op, Op::Ret);
        let is_region = self.regions.is_region(code.id);
        // A clause's variables may not be touched while it runs, and its lock guards nothing else.
        let clauses = || self.survey.constructs.sections.iter().filter(|section| section.is_clause);
        let is_clause = |inst| clauses().any(|clause| clause.enter == inst || clause.inside.contains(&inst));
        let synchronises =
            |&inst: &InstId| !is_barrier(inst) && !is_clause(inst) && facts.synchronises(code.handles, inst);

        let target = self.target(update).ok_or(Refusal::Irregular)?;
        let later = code.reach([update.store], |inst| !is_barrier(inst));
        let mut wait = Wait {
            ends: later.iter().copied().filter(|&inst| is_barrier(inst)).collect(),
            guards: Vec::new(),
        };
        let returns = later.iter().any(|&inst| is_return(inst));
        if returns && !is_region
            || !returns && wait.ends.is_empty()
            || self.may_be_own(target)
            || memory.jumps_back
        {
            return Err(Refusal::NoBarrier);
        }
        if returns {
            wait.ends.extend(code.insts().filter(|&inst| is_return(inst)));
        }
        let mut acquired = BTreeSet::new();
        if let Some(&release) = later.iter().find(|inst| synchronises(inst)) {
            let earlier = code.reach_back([update.store], |inst| !is_barrier(inst));
            if !is_region && earlier.contains(&program[code.id].insts.first()) {
                return Err(Refusal::Touched(release));
            }
            let phase = code.reach(earlier.iter().copied(), |inst| !is_barrier(inst));
            acquired = code.reach_from(phase.into_iter().filter(synchronises), |inst| !is_barrier(inst));
        }
        let owned: BTreeSet<_> = waiting.iter().flat_map(|other| [other.load, other.store]).collect();
        // What cannot reach a barrier or a return ends the program, since nothing may unwind out of a construct.
        let goes_on =
            code.reach_back(code.insts().filter(|&inst| is_barrier(inst) || is_return(inst)), |_| true);
        for &inst in later.union(&acquired) {
            let is_harmless = !goes_on.contains(&inst)
                || is_clause(inst)
                || code.is_modest(inst)
                || only_computes(facts.analysis, inst)
                || owned.contains(&inst);
            let mut accesses = memory
                .accesses(inst)
                .iter()
                .filter(|access| memory.may_conflict(target, access, Precision::Full));
            let Some(access) = accesses.next().filter(|_| !is_harmless) else { continue };
            let is_ordered = acquired.contains(&inst)
                || program[inst].flags.atomic
                || matches!(program[inst].op, Op::AtomicRmw | Op::CmpXchg);
            match code.overlap(update.store, inst) {
                Overlap::Never => continue,
                Overlap::Evident => return Err(Refusal::Touched(inst)),
                Overlap::Unknown
                    if is_one_object(target, access) || is_ordered && self.may_hold(update, inst) =>
                {
                    return Err(Refusal::Touched(inst));
                }
                Overlap::Unknown => {}
            }
            let guards = bytes(code, inst).ok_or(Refusal::Touched(inst))?;
            if later.contains(&inst) {
                wait.guards.extend(guards);
            }
        }
        Ok(wait)
    }

    /// Whether the type of an access allows it to be to the update's place.
    fn may_hold(&self, update: &Update, inst: InstId) -> bool {
        let (code, program) = (self.code, self.code.program);
        let Some((_, value)) = code.access(inst) else { return true };
        let width = if update.narrow { 32 } else { 64 };
        // An atomic access to a real is written as one to an integer.
        let is_disguised = program[inst].flags.atomic && !matches!(program[inst].op, Op::AtomicRmw)
            || matches!(program[inst].op, Op::CmpXchg);
        match (code.real_bits(value), program.type_of(value).int_bits()) {
            (Some(bits), _) => bits == width,
            (_, Some(bits)) => bits == 8 || bits == width && is_disguised,
            _ => !program.type_of(value).is_pointer(),
        }
    }

    /// Whether the access may be to a local, which could be gone by the barrier.
    fn may_be_own(&self, access: &Access) -> bool {
        let objects = &self.facts().analysis.points_to.objects;
        access
            .targets
            .iter()
            .any(|(object, _)| objects[object].object.frame(self.code.program) == Some(self.code.id))
    }

    pub(super) fn is_private(&self, access: &Access) -> bool {
        is_private(self.code, self.memory(), access)
    }
}

fn is_one_object(first: &Access, second: &Access) -> bool {
    let sole = |access: &Access| {
        let mut objects = access.targets.iter().map(|(object, _)| object);
        objects.next().filter(|_| objects.next().is_none() && access.targets.is_complete())
    };
    sole(first).is_some() && sole(first) == sole(second)
}
