//! Private storage that a transformation can really replace, by moving every pointer into it to a copy.
//!
//! That needs more than privacy. The loop must not learn the address in any other way or keep it past the
//! copy's life, and it must be known what the original has to hold when the loop ends.

use rustc_hash::FxHashSet;

use super::private::{Group, MOST_BYTES};
use super::{Behaviour, FunctionMemory, Mode, Object};
use crate::address::Interval;
use crate::control::LoopId;
use crate::{BlockId, ConstantKind, InstId, Op, Operand};

#[derive(Clone, Debug, PartialEq)]
pub struct Scratch {
    pub object: Object,
    pub base: Operand,
    /// The part that the loop uses.
    pub offset: u64,
    pub bytes: u64,
    /// Every iteration writes it all, and the original must hold what the last of them left. Otherwise its
    /// lifetime ends with the iteration.
    pub outlives: bool,
    /// The exits after which the original must hold what the unfinished iteration wrote.
    pub written_at: Vec<(BlockId, BlockId)>,
}

impl Scratch {
    /// A copy that is aligned like this will do.
    pub const MOST_ALIGNMENT: u64 = 64;
}

impl FunctionMemory<'_> {
    pub fn scratch(&self, id: LoopId) -> Vec<Scratch> {
        let scratch = |group: Group| self.short_lived(&group, id).or_else(|| self.refilled(&group, id));
        let is_ordinary =
            |inst: InstId| 1u64 << self.program[inst].flags.alignment_log2.min(63) <= Scratch::MOST_ALIGNMENT;
        let is_plainly_aligned = |group: &Group| {
            !matches!(group.object, Object::Local(local) if !is_ordinary(local))
                && group.accesses.iter().all(|access| is_ordinary(access.inst))
        };
        self.groups(id).into_iter().filter(is_plainly_aligned).filter_map(scratch).collect()
    }

    /// Whether a value is a pointer that is plainly derived from `base`, and from nothing else.
    pub fn points_into(&self, value: Operand, base: Operand) -> bool {
        self.program.type_of(value).is_pointer() && self.roots.of(self.program, value)[..] == [base]
    }

    fn may_point_into(&self, value: Operand, base: Operand) -> bool {
        self.program.type_of(value).is_pointer() && self.roots.of(self.program, value).contains(&base)
    }

    /// The exits after which a local whose lifetime begins at `start` may still be used. `None` unless that
    /// lifetime ends before the next iteration.
    pub(super) fn exits_alive(
        &self,
        start: InstId,
        base: Operand,
        id: LoopId,
    ) -> Option<Vec<(BlockId, BlockId)>> {
        let (program, loops) = (self.program, &self.control.loops);
        let ends = |inst| self.is_marker(inst, "lifetime.end", base);
        let inert = |inst: InstId| program[inst].is_phi() || program.calls_intrinsic(inst, &["lifetime"]);
        let (mut alive, mut exits, mut next) = (vec![program[start].block], Vec::new(), 0);
        let mut seen = FxHashSet::from_iter([program[start].block]);
        while let Some(&block) = alive.get(next) {
            let ended = program[block].insts.iter().any(|inst| ends(inst) && (next > 0 || inst > start));
            for &to in self.control.cfg.successors[block].iter().filter(|_| !ended) {
                (to != loops[id].header).then_some(())?;
                if loops.contains(id, to) {
                    alive.extend(seen.insert(to).then_some(to));
                } else if !program[to].insts.iter().take_while(|&inst| inert(inst)).any(ends) {
                    self.comes_first(start, program.terminator(block)).then(|| exits.push((block, to)))?;
                }
            }
            next += 1;
        }
        Some(exits)
    }

    fn short_lived(&self, group: &Group, id: LoopId) -> Option<Scratch> {
        let (program, loops, base) = (self.program, &self.control.loops, group.base);
        let bytes = self.size(group).filter(|bytes| (1..=MOST_BYTES).contains(bytes))? as u64;
        let start = self.birth(group, id)?;
        let written_at = self.exits_alive(start, base, id)?;
        // A pointer that an iteration stores is to its own copy, and dies with it.
        let leaked_before = self.roots.captured.contains(&base)
            && self.insts().any(|inst| !loops.contains(id, program[inst].block) && self.leaks(inst, base));
        let moves = self.can_move(base, id, written_at.is_empty() && !leaked_before);
        (moves && (!leaked_before || self.is_whole(group, id))).then_some(Scratch {
            object: group.object,
            base,
            offset: 0,
            bytes,
            outlives: false,
            written_at,
        })
    }

    fn refilled(&self, group: &Group, id: LoopId) -> Option<Scratch> {
        let (program, control) = (self.program, self.control);
        let mut reaches = group.accesses.iter().map(|access| self.reach(group, access));
        let used = reaches
            .try_fold(None, |all: Option<Interval>, own| Some(Some(all.unwrap_or(own?).join(own?))))??;
        let filled_at = |block| self.is_filled(group, used, program.terminator(block));
        let untouched_at = |block| {
            let mut writes = group.accesses.iter().filter(|access| access.mode == Mode::Write);
            writes.all(|write| !self.can_follow(write.inst, program.terminator(block)))
        };
        control.loops[id].latches.iter().all(|&latch| filled_at(latch)).then_some(())?;
        let (written_at, early): (Vec<_>, Vec<_>) =
            control.loops.exits(&control.cfg, id).partition(|exit| filled_at(exit.0));
        let has_other_names = matches!(group.object, Object::Global(global) if program[global].thread_local || program.uses_aliases);
        let sound = !has_other_names
            && early.iter().all(|exit| untouched_at(exit.0))
            && self.is_written_first(group)
            && self.can_move(group.base, id, false)
            && self.is_whole(group, id);
        let (offset, bytes) = (used.min as u64, (used.max - used.min + 1) as u64);
        sound.then_some(Scratch {
            object: group.object,
            base: group.base,
            offset,
            bytes,
            outlives: true,
            written_at,
        })
    }

    /// Whether an instruction may keep the address, other than in a result that is only tested for null.
    fn leaks(&self, inst: InstId, base: Operand) -> bool {
        let program = self.program;
        let mut captured = self.roots.captured_operands(self.analysis, inst).into_iter();
        let only_returns = || {
            let stateless = |callee| matches!(self.analysis.behaviour(callee), Behaviour::Library(model) if model.only_returns_pointers());
            let mut users =
                self.insts().filter(|&user| program[user].operands.contains(&Operand::Inst(inst)));
            program.callee(inst).is_some_and(stateless) && users.all(|user| self.is_null_test(user))
        };
        captured.any(|at| self.may_point_into(program[inst].operands[at], base)) && !only_returns()
    }

    fn is_null_test(&self, inst: InstId) -> bool {
        let inst = &self.program[inst];
        matches!(inst.op, Op::ICmp(_))
            && matches!(self.program.constant(inst.operands[1]), Some(ConstantKind::Zero))
    }

    /// Whether the loop would work the same on a copy at another address. With `contained`, the loop is the only
    /// source of pointers to the object, and none is used after it.
    fn can_move(&self, base: Operand, id: LoopId, contained: bool) -> bool {
        let (program, control) = (self.program, self.control);
        let is_inside = |value: &Operand| matches!(*value, Operand::Inst(inst) if control.loops.contains(id, program[inst].block));
        let plain = |value: &Operand| self.points_into(*value, base) || !self.may_point_into(*value, base);
        let is_known = matches!(base, Operand::Global(_)) || self.roots.captured.contains(&base);
        let keeps = |inst: InstId| {
            let operands = &program[inst].operands;
            let derived = operands.iter().filter(|&&value| self.may_point_into(value, base)).count();
            // A callee could compare its argument with the address that it knows.
            let compares =
                matches!(program[inst].op, Op::ICmp(_)) && derived == 1 && !self.is_null_test(inst)
                    || is_known && self.analysis.bodies_called(inst).is_some();
            let carries = program[inst].is_phi() && program[inst].block == control.loops[id].header;
            derived > 0 && (compares || carries || self.leaks(inst, base))
        };
        let exit_phis = control.loops.exits(&control.cfg, id).flat_map(|exit| program[exit.1].insts);
        let mut leaving =
            exit_phis.flat_map(|inst| program[inst].incoming()).map(|entry| entry.0).filter(is_inside);
        self.loop_insts(id)
            .all(|inst| program[inst].operands.iter().all(|value| is_inside(value) || plain(value)))
            && (contained
                || !self.loop_insts(id).any(keeps) && !leaving.any(|value| self.may_point_into(value, base)))
    }
}
