//! Which values may differ with the number of threads, or with which of them runs an iteration.
//!
//! A cause spreads through operands, branches, calls and memory, with no regard to order. Memory that the module
//! can name carries it anywhere. Memory from outside carries it only within a function, its regions and its
//! callers, and into the callees that are given a way to it; to any other function that is input like the rest.

use std::collections::{BTreeMap, BTreeSet};

use kerf_ir::control::ControlDependence;
use kerf_ir::llvm::Handles;
use kerf_ir::memory::{Access, Analysis, Behaviour, FunctionMemory, Mode, Object, ObjectId, Targets};
use kerf_ir::{BlockId, FuncId, InstId, Op, Operand, Program, Table, TypeKind};
use rustc_hash::FxHashMap;

use super::carried::{carried, lent_parameters, taken_in_turn};
use super::facts::{bodies, called_from, runs_unseen_code};
use super::families::{Families, Family};
use crate::reduce::remarks::Refusal;
use crate::reduce::survey::{Code, Regions, Survey, Turn, callee_name, is_task_body};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Code in another module, which may or may not ask about its thread.
    Unseen,
    /// What a thread keeps between the iterations that it happens to run.
    Carried,
    Thread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cause {
    pub kind: Kind,
    pub origin: InstId,
}

impl From<Cause> for Refusal {
    fn from(Cause { kind, origin }: Cause) -> Self {
        [Self::Unseen, Self::Carried, Self::ThreadDependent][kind as usize](origin)
    }
}

const QUESTIONS: [&str; 13] = [
    "omp_get_thread_num",
    "omp_get_num_threads",
    "omp_get_max_threads",
    "omp_get_ancestor_thread_num",
    "omp_get_team_size",
    "omp_get_team_num",
    "omp_get_num_teams",
    "omp_get_num_procs",
    "omp_get_place_num",
    "omp_in_parallel",
    "pthread_self",
    "gettid",
    "sched_getcpu",
];
/// These differ only where several threads call them.
const GENERATORS: [&str; 8] = [
    "rand",
    "random",
    "drand48",
    "lrand48",
    "mrand48",
    "_FortranARandomNumber",
    "__kmpc_threadprivate_cached",
    "llvm.threadlocal.address.p0",
];

fn asks_about_threads(name: &str) -> bool {
    QUESTIONS.contains(&name.trim_end_matches('_'))
}

pub fn has_threads(program: &Program, regions: &Regions) -> bool {
    !regions.threads.is_empty()
        || program.functions.values().any(|function| {
            function.name.starts_with("__kmpc_")
                || function.name.starts_with("omp_")
                || function.name == "sched_getcpu"
        })
}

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
pub struct Variation {
    /// The phis, loads and calls through which a thread brings something from its earlier iterations.
    pub kept: BTreeSet<InstId>,
    values: FxHashMap<Operand, Cause>,
    results: FxHashMap<FuncId, Cause>,
    /// The writes of varying values, by each object that they name.
    objects: FxHashMap<ObjectId, Vec<(Access, Cause)>>,
    /// The rest of them, by the function in which they count.
    outside: FxHashMap<FuncId, Causes>,
    tasks: BTreeSet<FuncId>,
    pub families: Families,
    /// The same by the family of their pointers, apart for those that a family has only from a caller. These do not
    /// go back up, where they would reach the other callers.
    held: FxHashMap<(Family, Source), Causes>,
    /// For each block, the branches on varying values that decide whether it runs.
    controls: FxHashMap<BlockId, BTreeSet<BlockId>>,
    /// For each function with such a branch, the blocks that each of its branches decides directly.
    dependents: FxHashMap<FuncId, Table<BlockId, Vec<BlockId>>>,
    written: FxHashMap<InstId, Kind>,
    spread: BTreeSet<BlockId>,
    grew: bool,
}

impl Variation {
    pub fn new<'s, 'c: 's>(
        analysis: &Analysis,
        handles: &Handles,
        regions: &Regions,
        turns: &[Turn],
        parallel: &BTreeSet<FuncId>,
        surveys: impl Iterator<Item = (&'s Code<'s, 'c>, &'s Survey)>,
    ) -> Self {
        let (program, mut variation) = (analysis.program, Self::default());
        if !has_threads(program, regions) {
            return variation;
        }
        for function in program.bodies() {
            let is_parallel = parallel.contains(&function);
            for inst in program[function].insts {
                let name = callee_name(program, inst);
                let is_foreign = || {
                    !["__kmpc_", "_Fortran", "omp_", "__cxa_"].iter().any(|family| name.starts_with(family))
                };
                let is_fetch = matches!(program[inst].op, Op::AtomicRmw | Op::CmpXchg);
                let kind = match () {
                    () if asks_about_threads(name) || is_parallel && GENERATORS.contains(&name) => {
                        Kind::Thread
                    }
                    () if is_parallel && is_fetch => Kind::Carried,
                    () if is_parallel && runs_unseen_code(analysis, inst) && is_foreign() => Kind::Unseen,
                    () => continue,
                };
                variation.values.insert(Operand::Inst(inst), Cause { kind, origin: inst });
            }
        }
        variation.families = Families::new(analysis);
        let lent = lent_parameters(analysis, handles, regions, parallel);
        for (code, survey) in surveys {
            // What an update fetches only tells it to try again.
            survey
                .updates
                .iter()
                .for_each(|update| _ = variation.values.remove(&Operand::Inst(update.store)));
            let carried = carried(code, survey, &analysis.function(code.id), &lent).into_iter();
            carried.for_each(|origin| {
                variation.kept.insert(origin);
                variation.raise(Operand::Inst(origin), Some(Cause { kind: Kind::Carried, origin }))
            });
        }
        // What a thread is given may be its share of the work.
        for &(origin, entry) in &regions.threads {
            for param in program[entry].params {
                variation.raise(Operand::Param(param), Some(Cause { kind: Kind::Thread, origin }));
            }
        }
        let mut locked = BTreeMap::<_, BTreeSet<_>>::new();
        let turns = || turns.iter().filter(|turn| !turn.is_clause);
        turns().for_each(|turn| locked.entry(turn.function).or_default().extend(&turn.inside));
        let callees = turns().flat_map(|turn| &turn.inside).flat_map(|&inst| bodies(analysis, inst));
        for function in called_from(analysis, callees.collect()) {
            locked.entry(function).or_default().extend(program[function].insts);
        }
        for (function, inside) in locked {
            for origin in
                taken_in_turn(&Code::new(program, handles, function), &analysis.function(function), &inside)
            {
                variation.raise(Operand::Inst(origin), Some(Cause { kind: Kind::Thread, origin }));
            }
        }
        let memories: Vec<_> = program.bodies().map(|function| analysis.function(function)).collect();
        variation.grew = !variation.values.is_empty();
        while std::mem::take(&mut variation.grew) {
            for memory in &memories {
                let is_parallel = parallel.contains(&memory.function);
                memory.insts().for_each(|inst| variation.visit(memory, regions, is_parallel, inst));
            }
        }
        variation
    }

    pub fn of(&self, value: Operand) -> Option<Cause> {
        self.values.get(&value).copied()
    }

    /// The cause of each branch that decides whether the block runs.
    pub fn deciding<'a>(
        &'a self,
        program: &'a Program,
        block: BlockId,
    ) -> impl Iterator<Item = (BlockId, Cause)> + 'a {
        let branches = self.controls.get(&block).into_iter().flatten();
        branches.filter_map(|&branch| Some((branch, self.of(Operand::Inst(program.terminator(branch)))?)))
    }

    fn raise(&mut self, value: Operand, cause: Option<Cause>) {
        if let Some(cause) = cause.filter(|cause| self.of(value).is_none_or(|old| old.kind < cause.kind)) {
            self.values.insert(value, cause);
            self.grew = true;
        }
    }

    fn visit(&mut self, memory: &FunctionMemory, regions: &Regions, is_parallel: bool, id: InstId) {
        let (program, analysis, inst) = (memory.program, memory.analysis, &memory.program[id]);
        let name = callee_name(program, id);
        // A task reads what it was given from memory that the runtime owns.
        for &operand in &inst.operands {
            if let Operand::Function(task) = operand
                && (regions.others.contains(&task) || is_task_body(&program[task].name))
            {
                self.grew |= self.tasks.insert(task);
                self.share_outside(memory.function, task);
            }
        }
        // What the runtime deals out are numbers of iterations, which mean the same to every thread.
        if name.starts_with("__kmpc_") && !GENERATORS.contains(&name) {
            return;
        }
        let called = bodies(analysis, id);
        let mut cause = self.of(Operand::Inst(id));
        for &body in &called {
            for (param, &argument) in program[body].params.iter().zip(inst.arguments()) {
                self.raise(Operand::Param(param), self.of(argument));
            }
            cause = cause.max(self.results.get(&body).copied());
            self.share_outside(body, memory.function);
            for (inner, outer) in self.families.passed(program, id, body) {
                self.share_held((inner, Source::Within), (outer, Source::Within));
                self.share_held((outer, Source::Within), (inner, Source::Caller));
                self.share_held((outer, Source::Caller), (inner, Source::Caller));
            }
            if regions.is_fork(id) {
                self.share_outside(memory.function, body);
            }
        }
        let is_body =
            program.callee(id).is_some_and(|callee| matches!(analysis.behaviour(callee), Behaviour::Body));
        if !is_body {
            cause = cause.max(inst.operands.iter().filter_map(|&operand| self.of(operand)).max());
            // A call that does I/O or may run anything is not taken to return all that it could read.
            let accesses = memory.accesses(id).iter().filter(|access| access.place.is_some());
            let (reads, writes): (Vec<_>, Vec<_>) = accesses.partition(|access| access.mode == Mode::Read);
            cause = cause.max(reads.into_iter().filter_map(|access| self.read(memory, access)).max());
            let decided = self
                .deciding(program, inst.block)
                .map(|(_, cause)| cause)
                .filter(|cause| cause.kind == Kind::Thread);
            // A place that an atomic counter gave out holds the value of whichever thread came first.
            let ticket = inst
                .operands
                .get(1)
                .filter(|_| matches!(inst.op, Op::Store(_)))
                .and_then(|&pointer| self.of(pointer));
            let ticket = ticket.filter(|cause| matches!(program[cause.origin].op, Op::AtomicRmw));
            let ticket = ticket.map(|cause| Cause { kind: Kind::Thread, ..cause });
            self.write_all(memory, id, writes, cause.max(decided.filter(|_| is_parallel).max()).max(ticket));
        } else if is_parallel && !regions.is_fork(id) {
            // The lesser causes do not follow a callee's own writes, so the call carries them.
            let (reads, writes): (Vec<_>, Vec<_>) =
                memory.accesses(id).iter().partition(|access| access.mode == Mode::Read);
            let given = inst.arguments().iter().filter_map(|&argument| self.of(argument));
            let causes =
                given.chain(reads.into_iter().filter_map(|access| self.read(memory, access))).chain(cause);
            let lesser = causes.filter(|cause| cause.kind != Kind::Thread).max();
            self.write_all(memory, id, writes, lesser);
        }
        match inst.op {
            Op::Phi(_) => cause = cause.max(self.chosen(memory, id)),
            Op::Br | Op::Switch(_) if cause.is_some() && self.spread.insert(inst.block) => {
                self.spread_control(memory, inst.block)
            }
            Op::Ret => {
                let decided = self.deciding(program, inst.block).map(|(_, cause)| cause).max();
                if let Some(cause) = cause.max(decided).filter(|cause| {
                    self.results.get(&memory.function).is_none_or(|old| old.kind < cause.kind)
                }) {
                    self.results.insert(memory.function, cause);
                    self.grew = true;
                }
            }
            _ => {}
        }
        self.raise(Operand::Inst(id), cause);
    }

    /// What decides among the edges into a phi, or when a loop is left.
    fn chosen(&self, memory: &FunctionMemory, phi: InstId) -> Option<Cause> {
        let (program, loops) = (memory.program, &memory.control.loops);
        let block = program[phi].block;
        let is_outer = |branch| self.controls.get(&block).is_some_and(|branches| branches.contains(&branch));
        let is_left = |branch| loops.innermost(branch).is_some_and(|id| !loops.contains(id, block));
        let causes = program[phi].incoming().flat_map(|(_, from)| {
            let own = self
                .of(Operand::Inst(program.terminator(from)))
                .filter(|_| program[program.terminator(from)].call().is_none());
            self.deciding(program, from).chain(own.map(|cause| (from, cause)))
        });
        let is_header = loops.headed_by(block).is_some();
        causes
            .filter(|&(branch, _)| !is_header && (!is_outer(branch) || is_left(branch)))
            .map(|(_, cause)| cause)
            .max()
    }

    fn spread_control(&mut self, memory: &FunctionMemory, branch: BlockId) {
        let (cfg, loops) = (&memory.control.cfg, &memory.control.loops);
        // A branch to a failure decides nothing about a run that has a result.
        let fails = |&&block: &&BlockId| {
            matches!(memory.program[memory.program.terminator(block)].op, Op::Unreachable)
        };
        if cfg.successors[branch].iter().filter(|block| !fails(block)).count() < 2 {
            return;
        }
        let dependents = self.dependents.entry(memory.function).or_insert_with(|| {
            let mut dependents = Table::filled(cfg.blocks, Vec::new());
            for (block, controllers) in ControlDependence::new(cfg, loops).controllers.iter() {
                controllers.iter().for_each(|above| dependents[above.branch].push(block));
            }
            dependents
        });
        let mut pending = dependents[branch].clone();
        while let Some(block) = pending.pop() {
            if self.controls.entry(block).or_default().insert(branch) {
                pending.extend(&dependents[block]);
            }
        }
        self.grew = true;
    }

    fn write_all(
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
                        && bodies(memory.analysis, access.inst).is_empty()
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

    fn read(&self, memory: &FunctionMemory, access: &Access) -> Option<Cause> {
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

    fn share_outside(&mut self, from: FuncId, to: FuncId) {
        if let Some(causes) = self.outside.get(&from).cloned() {
            self.grew |= add_causes(self.outside.entry(to).or_default(), causes);
        }
    }

    fn share_held(&mut self, from: (Family, Source), to: (Family, Source)) {
        if let Some(causes) = self.held.get(&from).cloned() {
            self.grew |= add_causes(self.held.entry(to).or_default(), causes);
        }
    }
}
