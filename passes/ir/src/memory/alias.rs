//! Whether two accesses, one of them a write, can touch the same byte.
//!
//! Objects, roots and types keep accesses apart for a whole call of the function. Offsets and scopes do so
//! only while what they rest on stays the same, so they are asked once for each [`Level`].

use smallvec::SmallVec;

use super::access::Place;
use super::objects::{Beyond, Shared, Spans};
use super::tags::types_may_alias;
use super::{Access, FunctionMemory, Mode, Object, ObjectId, PointsTo};
use crate::address::{Interval, Level};
use crate::control::LoopId;
use crate::{Operand, Program, TypeKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// What LLVM's basic, scoped and type-based analyses know: nothing from other functions, and no strides.
    Local,
    Full,
}

/// Why a dependence could not be ruled out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Both addresses are offsets from this pointer, and the offsets can meet.
    Offsets(Operand),
    Object(ObjectId),
    Escaped,
    /// Nothing known within the function tells the two pointers apart.
    Unrelated,
    Budget,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Conflict {
    pub level: Level,
    /// Iterations from the first access to the second, for the carrying loop and then each loop inside it
    /// that holds both. Empty in the same iteration.
    pub distances: Vec<Interval>,
    pub reason: Reason,
}

impl Reason {
    pub fn describe(self, program: &Program, points_to: &PointsTo) -> String {
        match self {
            Self::Offsets(base) => {
                format!("both are offsets from {} that can meet", program.show_operand(base))
            }
            Self::Object(object) => {
                format!("both may touch {}", points_to.objects[object].object.describe(program))
            }
            Self::Escaped if points_to.open => {
                "both may touch memory that code outside the module can reach".into()
            }
            Self::Escaped => "both may touch memory whose address was lost track of".into(),
            Self::Unrelated => "nothing in the function tells the pointers apart".into(),
            Self::Budget => "the analysis ran out of budget".into(),
        }
    }
}

impl FunctionMemory<'_> {
    /// The levels at which `second`, running after `first`, may touch a byte that it touched. Whether it
    /// can follow within an iteration is not asked.
    pub fn conflicts(
        &self,
        first: &Access,
        second: &Access,
        precision: Precision,
    ) -> SmallVec<[Conflict; 2]> {
        self.conflicts_among(first, second, precision, |_| true)
    }

    /// Only at the levels that are `wanted`, which spares the proofs for the others. They come in this order: the same
    /// iteration, then each loop that holds both accesses, outwards.
    pub(crate) fn conflicts_among(
        &self,
        first: &Access,
        second: &Access,
        precision: Precision,
        wanted: impl Fn(Level) -> bool,
    ) -> SmallVec<[Conflict; 2]> {
        let Some(reason) = self.may_share(first, second, precision) else { return SmallVec::new() };
        let loops = &self.control.loops;
        let common = loops.common(self.program[first.inst].block, self.program[second.inst].block);
        let levels =
            std::iter::once(Level::SameIteration).chain(loops.outwards(common).map(Level::CarriedBy));
        let levels = levels.filter(|&level| wanted(level));
        levels.filter_map(|level| self.conflict_at(first, second, level, reason, precision)).collect()
    }

    /// Whether both touch the same bytes in one iteration, for certain.
    pub fn must_overlap(&self, first: &Access, second: &Access) -> bool {
        first.place.as_ref().zip(second.place.as_ref()).is_some_and(|(first, second)| {
            let (left, right) = (&first.bytes, &second.bytes);
            let gap = right.pointer.modular.minus(&left.pointer.modular).and_then(|gap| gap.as_constant());
            let meets = |gap| !left.extent.meet(right.extent.plus(Interval::exactly(gap))).is_empty();
            first.certain
                && second.certain
                && left.pointer.base == right.pointer.base
                && gap.is_some_and(meets)
        })
    }

    /// Whether the accesses may touch one byte at some level, without asking at which.
    pub fn may_conflict(&self, first: &Access, second: &Access, precision: Precision) -> bool {
        self.may_share(first, second, precision).is_some()
    }

    fn may_share(&self, first: &Access, second: &Access, precision: Precision) -> Option<Reason> {
        let reason = match precision {
            Precision::Local => Reason::Unrelated,
            Precision::Full => match first.targets.shared_with(&second.targets)? {
                Shared::Object(object) => Reason::Object(object),
                Shared::Beyond(Beyond::Everything) => Reason::Budget,
                Shared::Beyond(_) => Reason::Escaped,
            },
        };
        let apart = match (&first.place, &second.place) {
            (Some(first), Some(second)) => self.roots_differ(first, second),
            (Some(place), None) | (None, Some(place)) => {
                !place.roots.is_empty() && place.roots.iter().all(|&root| self.is_hidden(root))
            }
            (None, None) => false,
        };
        let typed_apart = || {
            let tags = first.tags.tbaa.zip(second.tags.tbaa);
            tags.is_some_and(|(left, right)| !types_may_alias(&self.program.metadata, left, right))
                && !self.is_punned(first, second, precision)
                && !(precision == Precision::Full && self.may_retype(first, second))
        };
        (!apart && !typed_apart()).then_some(reason)
    }

    /// Whether the accesses plainly reach the same bytes, whatever their types promise. Real programs do
    /// that, through unions and casts, and work.
    fn is_punned(&self, first: &Access, second: &Access, precision: Precision) -> bool {
        let meet = |[left, right]: [&Spans; 2]| {
            left.iter().any(|left| {
                left.is_single() && right.iter().any(|right| right.is_single() && left.overlaps(right))
            })
        };
        // One allocation site may well serve objects of different types.
        let declared = |object| !matches!(self.analysis.points_to.objects[object].object, Object::Heap(_));
        self.must_overlap(first, second)
            || precision == Precision::Full
                && first
                    .targets
                    .common(&second.targets)
                    .any(|(object, spans)| declared(object) && meet(spans))
    }

    /// Whether `second` may give a new type to bytes that `first` used, as a store does to memory from a pool
    /// or an arena. Types then rule out a flow dependence, and no other.
    ///
    /// For memory from outside an open module the types are trusted, as LLVM trusts them, unless the module
    /// shows that it recycles some.
    fn may_retype(&self, first: &Access, second: &Access) -> bool {
        let (program, points_to) = (self.program, &self.analysis.points_to);
        let is_overlaid = |object| match points_to.objects[object].object {
            Object::Global(global) => {
                program[global].initializer.is_some_and(|value| program.type_of(value).overlaid)
            }
            Object::Local(local) => program[program.local_types[&local]].overlaid,
            _ => false,
        };
        // An array of integers is the usual way to declare an aligned arena.
        let is_of_integers = |value| matches!(program.type_of(value).kind, TypeKind::Array { element, .. } if program[element].int_bits().is_some());
        let is_untyped = |object| match points_to.objects[object].object {
            _ if is_overlaid(object) => true,
            Object::Global(global) => program[global].initializer.is_some_and(is_of_integers),
            other => matches!(other, Object::Heap(_)),
        };
        let names_overlaid = |access: &Access| access.targets.iter().any(|(object, _)| is_overlaid(object));
        let is_lost = !first.targets.is_complete() || !second.targets.is_complete();
        let mut common = first.targets.common(&second.targets);
        second.mode == Mode::Write
            && (self.analysis.recycles_memory
                || is_lost && (!points_to.open || names_overlaid(first) || names_overlaid(second))
                || common.any(|(object, [left, right])| is_untyped(object) && left.overlaps(right)))
    }

    /// Whether a root is memory that no pointer from before this call could reach.
    fn is_new(&self, root: Operand) -> bool {
        let restricted = matches!(root, Operand::Param(param) if self.program[param].attributes.noalias);
        restricted || self.is_in_frame(root) || self.is_allocation(root)
    }

    /// Whether only pointers that are plainly derived from a root can reach it.
    fn is_hidden(&self, root: Operand) -> bool {
        self.is_new(root) && !self.roots.captured.contains(&root)
    }

    fn roots_differ(&self, first: &Place, second: &Place) -> bool {
        let excludes = |root: Operand, other: Operand| match other {
            _ if self.is_hidden(root) => true,
            Operand::Global(_) => self.is_new(root) || matches!(root, Operand::Global(_)),
            _ => self.is_new(root) && (self.is_new(other) || matches!(other, Operand::Param(_))),
        };
        let differ = |&left: &Operand| {
            second
                .roots
                .iter()
                .all(|&right| left != right && (excludes(left, right) || excludes(right, left)))
        };
        !first.roots.is_empty() && !second.roots.is_empty() && first.roots.iter().all(differ)
    }

    fn conflict_at(
        &self,
        first: &Access,
        second: &Access,
        level: Level,
        reason: Reason,
        precision: Precision,
    ) -> Option<Conflict> {
        let (evolution, blocks) =
            (self.evolution, [first, second].map(|access| self.program[access.inst].block));
        let vague = |reason| {
            Some(Conflict { level, distances: evolution.possible_distances(blocks, level)?, reason })
        };
        if self.jumps_back {
            return vague(reason);
        }
        if self.scopes.separate(evolution, [first.tags, second.tags], blocks, level)
            || self.was_tested(first, second, level)
        {
            return None;
        }
        let places = first.place.as_ref().zip(second.place.as_ref());
        if let (Some((from, to)), Level::CarriedBy(id), Precision::Full) = (places, level, precision) {
            let follows = |block| {
                block == blocks[0]
                    || self.control.loops.common(block, blocks[0]) != Some(id)
                    || self.can_follow(first.inst, self.program.terminator(block))
            };
            (!evolution.has_moved_on(&from.bytes, &to.bytes, id, follows)).then_some(())?;
        }
        let Some((from, to)) = places.filter(|(from, to)| from.bytes.pointer.base == to.bytes.pointer.base)
        else {
            let fresh = |id| {
                places.is_some_and(|(from, to)| {
                    self.is_from_iteration(from, id) && self.is_from_iteration(to, id)
                })
            };
            return if matches!(level, Level::CarriedBy(id) if precision == Precision::Full && fresh(id)) {
                None
            } else {
                vague(reason)
            };
        };
        let base = from.bytes.pointer.base;
        if matches!(base, Operand::Inst(inst) if !evolution.is_steady(self.program[inst].block, blocks, level))
        {
            let fresh =
                precision == Precision::Full && self.is_allocation(base) && level != Level::SameIteration;
            return if fresh { None } else { vague(reason) };
        }
        from.from_base.overlaps(&to.from_base).then_some(())?;
        if precision == Precision::Local && level != Level::SameIteration {
            return vague(Reason::Offsets(base));
        }
        let distances = evolution.distances(&from.bytes, &to.bytes, level)?;
        Some(Conflict { level, distances, reason: Reason::Offsets(base) })
    }

    /// Whether a test before their loop has shown that `write` leaves alone what `read` read. Code that a later
    /// optimiser peels off the loop keeps its marks, but lies in a loop whose phis have none.
    fn was_tested(&self, read: &Access, write: &Access, level: Level) -> bool {
        let (program, loops) = (self.program, &self.control.loops);
        let [first, second] = [read, write].map(|access| &program[access.inst]);
        let marked = first.flags.tested && second.flags.tested;
        let shared =
            loops.innermost(first.block).filter(|&id| marked && loops.innermost(second.block) == Some(id));
        shared.is_some_and(|id| {
            (read.mode, write.mode) == (Mode::Read, Mode::Write)
                && (level == Level::SameIteration || level == Level::CarriedBy(id))
                && loops.is_innermost(id)
                && program.phis(loops[id].header).any(|phi| program[phi].flags.tested)
        })
    }

    /// Whether the access goes to memory that the present iteration of the loop allocated.
    fn is_from_iteration(&self, place: &Place, id: LoopId) -> bool {
        let base = place.bytes.pointer.base;
        self.is_allocation(base)
            && matches!(base, Operand::Inst(inst) if self.control.loops.contains(id, self.program[inst].block))
    }
}
