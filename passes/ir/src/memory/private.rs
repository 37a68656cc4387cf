//! Storage that is private to an iteration: no value passes through it from one iteration to the next, so
//! each could have a copy of its own. Until it does, its carried dependences are real and stay in the graph.

use rustc_hash::FxHashMap;

use super::{Access, FunctionMemory, Mode, Object};
use crate::address::Interval;
use crate::control::LoopId;
use crate::{InstId, Operand};

/// An object with more accesses than this in a loop is not examined.
const MOST_ACCESSES: usize = 1024;

impl FunctionMemory<'_> {
    /// The locals and globals that every iteration writes before it reads them, or whose lifetime begins
    /// in the iteration.
    pub fn private_storage(&self, id: LoopId) -> Vec<Object> {
        let program = self.program;
        let insts = || self.control.loops[id].blocks.iter().flat_map(|&block| program[block].insts);
        let (named, vague): (Vec<_>, Vec<_>) = insts()
            .flat_map(|inst| self.accesses(inst))
            .partition(|access| self.named_object(access).is_some());
        let mut groups = FxHashMap::<_, Vec<_>>::default();
        let mut objects = Vec::new();
        for (object, access) in
            named.into_iter().filter_map(|access| Some((self.named_object(access)?, access)))
        {
            groups
                .entry(object)
                .or_insert_with(|| {
                    objects.push(object);
                    Vec::new()
                })
                .push(access);
        }
        let starts: Vec<_> = insts()
            .filter(|&inst| {
                program.callee(inst).is_some_and(|callee| program[callee].is_intrinsic("lifetime.start"))
            })
            .collect();
        objects.retain(|object| {
            let group = &groups[object];
            let born = |access: &Access| {
                let own = |&&start: &&InstId| matches!(*object, Object::Local(local) if program[start].arguments().contains(&Operand::Inst(local)));
                starts.iter().filter(own).any(|&start| self.comes_first(start, access.inst))
            };
            let writes = || group.iter().filter(|access| access.mode == Mode::Write);
            let filled = |read: &Access| writes().any(|write| self.comes_first(write.inst, read.inst) && self.covers(write, read, id));
            group.len() <= MOST_ACCESSES
                && !self.jumps_back
                && writes().next().is_some()
                && group.iter().all(|access| access.mode == Mode::Write || born(access) || filled(access))
                && vague.iter().all(|other| group.iter().all(|own| self.conflicts(own, other, super::Precision::Full).is_empty()))
        });
        objects
    }

    /// The local or global that an access goes to by name.
    pub fn named_object(&self, access: &Access) -> Option<Object> {
        let named = match access.place.as_ref()?.roots[..] {
            [Operand::Inst(local)] => Object::Local(local),
            [Operand::Global(global)] => Object::Global(global),
            _ => return None,
        };
        self.sole_object(access).filter(|&object| object == named)
    }

    /// For two instructions of a loop, whether every iteration that runs `second` has run `first` before.
    fn comes_first(&self, first: InstId, second: InstId) -> bool {
        let (upper, lower) = (self.program[first].block, self.program[second].block);
        if upper == lower { first < second } else { self.control.dominators.dominates(upper, lower) }
    }

    fn covers(&self, write: &Access, read: &Access, id: LoopId) -> bool {
        write.place.as_ref().zip(read.place.as_ref()).is_some_and(|(write, read)| {
            let written = write
                .bytes
                .pointer
                .modular
                .as_constant()
                .map(|at| write.bytes.extent.plus(Interval::exactly(at)));
            let within = |written| read.from_base.iter().all(|span| span.extent().within(written));
            let base = write.bytes.pointer.base;
            let steady = self.evolution.is_invariant(&crate::address::Symbol::Unsigned(base).into(), id);
            write.certain && steady && base == read.bytes.pointer.base && written.is_some_and(within)
        })
    }
}
