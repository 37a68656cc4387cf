//! How a cause gets from a write to the reads of the same memory.
//!
//! Memory that the module can name carries it anywhere. Memory from outside carries it only within a function, its
//! regions and its callers, and into the callees that are given a way to it; to any other function that is input like
//! the rest.

use std::collections::{BTreeMap, BTreeSet};

use kerf_ir::memory::{Access, FunctionMemory, Object, ObjectId, Targets};
use kerf_ir::{FuncId, InstId, Op, Operand, Program, TypeKind};
use rustc_hash::FxHashMap;

use super::{Cause, Kind};
use crate::reduce::plan::families::{Families, Family};

/// A value is taken to be read back as the type that it was written as. `None` is any.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Real,
    Integer,
    Pointer,
}

fn class(program: &Program, inst: InstId) -> Option<Class> {
    let value = match program[inst].op {
        Op::Load(_) => Operand::Inst(inst),
        Op::Store(_) => program[inst].operands[0],
        Op::AtomicRmw => program[inst].operands[1],
        _ => return None,
    };
    match program.type_of(value).kind {
        TypeKind::Float { .. } => Some(Class::Real),
        TypeKind::Int { bits: 9.. } => Some(Class::Integer),
        TypeKind::Pointer { .. } => Some(Class::Pointer),
        _ => None,
    }
}

/// Whether an access may be to memory from outside, or to a local or an allocation that was given to other code.
fn reaches_outside(memory: &FunctionMemory, access: &Access) -> bool {
    let objects = &memory.analysis.points_to.objects;
    let is_lent = |object| {
        objects[object].escaped && matches!(objects[object].object, Object::Local(_) | Object::Heap(_))
    };
    !access.targets.is_complete() || access.targets.iter().any(|(object, _)| is_lent(object))
}

fn agree(one: Option<Class>, other: Option<Class>) -> bool {
    one.is_none() || other.is_none() || one == other
}

type Causes = BTreeMap<Option<Class>, Cause>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Within,
    Caller,
}

/// Returns whether any was new.
fn add_causes(known: &mut Causes, causes: Causes) -> bool {
    let before = known.len();
    causes.into_iter().for_each(|(class, cause)| _ = known.entry(class).or_insert(cause));
    known.len() > before
}

#[derive(Default)]
pub struct Stores {
    /// The writes of varying values, by each object that they name.
    objects: FxHashMap<ObjectId, Vec<(Access, Cause)>>,
    /// The rest of them, by the function in which they count.
    outside: FxHashMap<FuncId, Causes>,
    tasks: BTreeSet<FuncId>,
    pub families: Families,
    /// The same by the family of their pointers, apart for those that a family has only from a caller. These do not
    /// go back up, where they would reach the other callers.
    held: FxHashMap<(Family, Source), Causes>,
    /// The gravest cause that each instruction has written so far.
    written: FxHashMap<InstId, Kind>,
    pub(super) grew: bool,
}

impl Stores {
    pub(super) fn write_all(
        &mut self,
        memory: &FunctionMemory,
        inst: InstId,
        writes: Vec<&Access>,
        cause: Option<Cause>,
    ) {
        if let Some(cause) = cause.filter(|cause| self.written.get(&inst).is_none_or(|&old| old < cause.kind))
        {
            self.written.insert(inst, cause.kind);
            writes.into_iter().for_each(|access| self.write(memory, access, cause));
        }
    }

    fn write(&mut self, memory: &FunctionMemory, access: &Access, cause: Cause) {
        let objects = &memory.analysis.points_to.objects;
        // The lesser causes are reported where they arise, so they need not follow a sum's result.
        let carries = |object: ObjectId| match objects[object].object {
            Object::Local(local) => {
                cause.kind == Kind::Thread
                    || memory.program.function_of(local) == memory.function
                    || memory.program[access.inst].call().is_some()
                        && memory.analysis.bodies(access.inst).is_empty()
            }
            Object::Heap(site) => {
                cause.kind == Kind::Thread || memory.program.function_of(site) == memory.function
            }
            Object::Global(_) | Object::Copy(_) => cause.kind == Kind::Thread,
            _ => false,
        };
        for (object, _) in access.targets.iter().filter(|&(object, _)| carries(object)) {
            self.objects.entry(object).or_default().push((access.clone(), cause));
        }
        if cause.kind == Kind::Thread && reaches_outside(memory, access) {
            let causes = Causes::from([(class(memory.program, access.inst), cause)]);
            if let Some(family) = self.family(memory.program, access) {
                add_causes(self.held.entry((family, Source::Within)).or_default(), causes.clone());
            }
            add_causes(self.outside.entry(memory.function).or_default(), causes);
        }
        self.grew = true;
    }

    pub(super) fn read(&self, memory: &FunctionMemory, access: &Access) -> Option<Cause> {
        let (program, own) = (memory.program, class(memory.program, access.inst));
        let meets = |write: &Targets, object| {
            let spans = |targets: &Targets| {
                targets.iter().find(|entry| entry.0 == object).map(|entry| entry.1.clone())
            };
            spans(write).zip(spans(&access.targets)).is_some_and(|(one, other)| one.overlaps(&other))
        };
        let named = access.targets.iter().flat_map(|(object, _)| {
            let writes = self.objects.get(&object).into_iter().flatten();
            writes.filter(move |(write, _)| {
                agree(own, class(program, write.inst)) && meets(&write.targets, object)
            })
        });
        let family = self.family(program, access);
        let held = [Source::Within, Source::Caller].map(|source| self.held.get(&(family?, source)));
        // Unrelated pointers may lead to the same reals. Other data is far more often a count or a stream.
        let is_task = self.tasks.contains(&memory.function);
        let aliases = self.outside.get(&memory.function).into_iter().flatten();
        let aliases = aliases.filter(|(class, _)| is_task || [own, **class] == [Some(Class::Real); 2]);
        let outside = held.into_iter().flatten().flatten().chain(aliases);
        let outside = outside.filter(|_| reaches_outside(memory, access));
        named
            .map(|write| write.1)
            .chain(outside.filter(|(class, _)| agree(own, **class)).map(|(_, &cause)| cause))
            .max()
    }

    fn family(&self, program: &Program, access: &Access) -> Option<Family> {
        self.families.of(program, access.place.as_ref()?.pointer)
    }

    pub(super) fn share_outside(&mut self, from: FuncId, to: FuncId) {
        if let Some(causes) = self.outside.get(&from).cloned() {
            self.grew |= add_causes(self.outside.entry(to).or_default(), causes);
        }
    }

    fn share_held(&mut self, from: (Family, Source), to: (Family, Source)) {
        if let Some(causes) = self.held.get(&from).cloned() {
            self.grew |= add_causes(self.held.entry(to).or_default(), causes);
        }
    }

    /// A task reads what `creator` gave it from memory that the runtime owns.
    pub(super) fn add_task(&mut self, creator: FuncId, task: FuncId) {
        self.grew |= self.tasks.insert(task);
        self.share_outside(creator, task);
    }

    /// Shares between a caller and a callee what the arguments lead to.
    pub(super) fn share_passed(&mut self, program: &Program, call: InstId, body: FuncId) {
        for (inner, outer) in self.families.passed(program, call, body) {
            self.share_held((inner, Source::Within), (outer, Source::Within));
            self.share_held((outer, Source::Within), (inner, Source::Caller));
            self.share_held((outer, Source::Caller), (inner, Source::Caller));
        }
    }
}
