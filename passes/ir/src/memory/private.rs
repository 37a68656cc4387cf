//! Storage that is private to an iteration: no value passes through it from one iteration to the next, so
//! each could have a copy of its own. Until it does, its carried dependences are real and stay in the graph.
//!
//! Either its lifetime begins in the iteration, or each byte that is read has certainly been written before:
//! by a store or a fill, or by an inner loop of such with a constant trip count.

use fixedbitset::FixedBitSet;

use super::{Access, FunctionMemory, Mode, Object};
use crate::address::{Interval, Symbol};
use crate::control::LoopId;
use crate::{BlockId, InstId, Op, Operand};

/// An object with more accesses than this in a loop is not examined.
const MOST_ACCESSES: usize = 1024;
/// Bytes further into an object than this are never taken to be filled.
pub(super) const MOST_BYTES: i128 = 1 << 22;

/// The accesses that a loop makes to one object by name.
pub(super) struct Group<'a> {
    pub object: Object,
    pub base: Operand,
    pub accesses: Vec<&'a Access>,
    pub fills: Vec<Fill>,
}

/// Bytes that are certainly written by the time that `done` is reached.
pub(super) struct Fill {
    done: InstId,
    first: Interval,
    stride: i128,
    count: i128,
}

impl FunctionMemory<'_> {
    /// The objects that every iteration writes before it reads them, or whose lifetime begins in the iteration.
    pub fn private_storage(&self, id: LoopId) -> Vec<Object> {
        let private = |group: &Group| {
            (self.birth(group, id).is_some() || self.is_written_first(group)) && self.is_whole(group, id)
        };
        self.groups(id).into_iter().filter(private).map(|group| group.object).collect()
    }

    /// The local, global or allocation that an access goes to by name.
    pub fn named_object(&self, access: &Access) -> Option<Object> {
        let named = match access.place.as_ref()?.roots[..] {
            [root @ Operand::Inst(site)] if self.is_allocation(root) => Object::Heap(site),
            [Operand::Inst(local)] => Object::Local(local),
            [Operand::Global(global)] => Object::Global(global),
            _ => return None,
        };
        self.sole_object(access).filter(|&object| object == named)
    }

    pub(super) fn loop_insts(&self, id: LoopId) -> impl Iterator<Item = InstId> {
        self.program.insts_of(&self.control.loops[id].blocks)
    }

    /// The objects from before the loop that it writes by name.
    pub(super) fn groups(&self, id: LoopId) -> Vec<Group<'_>> {
        let mut groups = Vec::<Group>::new();
        for access in self.loop_insts(id).flat_map(|inst| self.accesses(inst)).filter(|_| !self.jumps_back) {
            let (Some(object), Some(place)) = (self.named_object(access), &access.place) else { continue };
            let at = groups.iter().position(|group| group.object == object).unwrap_or_else(|| {
                groups.push(Group { object, base: place.roots[0], accesses: Vec::new(), fills: Vec::new() });
                groups.len() - 1
            });
            let group = &mut groups[at];
            group.fills.extend(self.fill(access, group.base, id));
            group.accesses.push(access);
        }
        groups.retain(|group| {
            group.accesses.len() <= MOST_ACCESSES
                && group.accesses.iter().any(|access| access.mode == Mode::Write)
                && self.evolution.is_invariant(&Symbol::Unsigned(group.base).into(), id)
        });
        groups
    }

    /// Whether the loop reaches the object by name alone.
    pub(super) fn is_whole(&self, group: &Group, id: LoopId) -> bool {
        let all = self.loop_insts(id).flat_map(|inst| self.accesses(inst));
        all.filter(|other| self.named_object(other).is_none()).all(|other| {
            group.accesses.iter().all(|own| self.conflicts(own, other, super::Precision::Full).is_empty())
        })
    }

    pub(super) fn is_marker(&self, inst: InstId, family: &str, local: Operand) -> bool {
        self.program.calls_intrinsic(inst, &[family]) && self.program[inst].arguments().contains(&local)
    }

    /// The marker that begins the object's lifetime before any access of the iteration.
    pub(super) fn birth(&self, group: &Group, id: LoopId) -> Option<InstId> {
        let mut starts =
            self.loop_insts(id).filter(|&inst| self.is_marker(inst, "lifetime.start", group.base));
        starts.find(|&start| group.accesses.iter().all(|access| self.comes_first(start, access.inst)))
    }

    pub(super) fn is_written_first(&self, group: &Group) -> bool {
        let mut reads = group.accesses.iter().filter(|access| access.mode == Mode::Read);
        reads.all(|read| self.reach(group, read).is_some_and(|bytes| self.is_filled(group, bytes, read.inst)))
    }

    /// The size of the object, where that is a constant.
    pub(super) fn size(&self, group: &Group) -> Option<i128> {
        let program = self.program;
        let number = |inst: InstId, at: usize| program.int(*program[inst].operands.get(at)?).map(i128::from);
        match group.object {
            Object::Global(global) if program[global].definition == crate::Definition::Exact => {
                program[global].bytes.map(i128::from)
            }
            Object::Local(local) => program.local_bytes(local).map(i128::from),
            Object::Heap(site) => match program[program.callee(site)?].name.as_str() {
                "malloc" | "_Znam" | "_Znwm" => number(site, 0),
                "calloc" => Some(number(site, 0)? * number(site, 1)?),
                _ => None,
            },
            _ => None,
        }
    }

    /// The first and last byte of the object that an access may touch.
    pub(super) fn reach(&self, group: &Group, access: &Access) -> Option<Interval> {
        let spans = access.targets.iter().flat_map(|(_, spans)| spans.iter());
        let object = self.size(group).map_or(Interval::at_least(0), |size| Interval::new(0, size - 1));
        let bytes = spans.map(|span| span.extent()).reduce(Interval::join)?.meet(object);
        (bytes.max < MOST_BYTES && !bytes.is_empty()).then_some(bytes)
    }

    /// Whether every iteration that runs `inst` has written these bytes before.
    pub(super) fn is_filled(&self, group: &Group, bytes: Interval, inst: InstId) -> bool {
        if group.fills.is_empty() {
            return false;
        }
        let mut written = FixedBitSet::with_capacity((bytes.max - bytes.min + 1) as usize);
        for fill in group.fills.iter().filter(|fill| fill.done == inst || self.comes_first(fill.done, inst)) {
            let dense = fill.stride.abs() <= fill.first.max - fill.first.min + 1;
            let moved = |times: i128| fill.first.plus(Interval::exactly(times * fill.stride));
            let whole = moved(0).join(moved(fill.count - 1));
            for piece in
                (0..if dense { 1 } else { fill.count }).map(|at| if dense { whole } else { moved(at) })
            {
                let piece = piece.meet(bytes);
                if !piece.is_empty() {
                    written
                        .insert_range((piece.min - bytes.min) as usize..(piece.max - bytes.min) as usize + 1);
                }
            }
        }
        written.is_full()
    }

    /// For two instructions of a loop, whether every iteration that runs `second` has run `first` before.
    pub(super) fn comes_first(&self, first: InstId, second: InstId) -> bool {
        self.control.precedes(self.program, first, second)
    }

    fn fill(&self, write: &Access, base: Operand, id: LoopId) -> Option<Fill> {
        let place = write.place.as_ref().filter(|place| place.certain && write.mode == Mode::Write)?;
        let (bytes, program) = (&place.bytes, self.program);
        (bytes.pointer.base == base && !matches!(program[write.inst].op, Op::AtomicRmw)).then_some(())?;
        let at = |offset| bytes.extent.plus(Interval::exactly(offset));
        if let Some(offset) = bytes.pointer.modular.as_constant() {
            return Some(Fill { done: InstId(write.inst.0 + 1), first: at(offset), stride: 0, count: 1 });
        }
        let inner = self.control.loops.innermost(bytes.block).filter(|&inner| inner != id)?;
        let (stride, offset) = bytes.pointer.modular.linear_in(Symbol::Counter(inner).into())?;
        let count = i128::from(self.evolution.trips(inner).constant()?);
        let done = program[self.sure_exit(inner, bytes.block)?].insts.first();
        let (first, stride) = (at(offset.as_constant()?), stride.as_constant()?);
        (stride.abs().saturating_mul(count) <= MOST_BYTES).then_some(Fill { done, first, stride, count })
    }

    /// Where a loop with one exit leads, if nothing else does and `block` runs in each of its iterations.
    fn sure_exit(&self, id: LoopId, block: BlockId) -> Option<BlockId> {
        let control = self.control;
        let (from, to) = control.loops.exits(&control.cfg, id).next()?;
        (control.dominators.dominates(block, from) && control.cfg.predecessors[to] == [from]).then_some(to)
    }
}
