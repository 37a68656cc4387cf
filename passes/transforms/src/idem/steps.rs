//! What each instruction means for a region.

use kerf_ir::memory::{Access, Behaviour, FunctionMemory, Mode, Precision};
use kerf_ir::{InstId, Op, Program};

use super::BLOCK_WRITES;
use super::exposure::Exposures;
use super::firmware::{is_saved_exclusive, machine_instruction};
use super::prices::Model;

/// An instruction that matters. Its writes come before its reads, if both are a callee's.
pub struct Step {
    pub inst: InstId,
    pub kind: StepKind,
    /// A new region may begin inside it.
    pub may_cut: bool,
    /// Of persistent memory only.
    pub reads: Vec<Access>,
    pub writes: Vec<Access>,
}

impl Step {
    /// Whether it needs a cut on each side.
    pub fn is_fenced(&self) -> bool {
        matches!(self.kind, StepKind::Isolated(_) | StepKind::Boundary)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    /// A region may run through it.
    Passes,
    /// A call whose every path holds a cut.
    Stops,
    /// A cut that is already there.
    Cut,
    /// A call of which the published method knows nothing, or that frees stack that no cut saves. It has a cut on each side.
    Boundary,
    /// It cannot be replayed, so it has a cut on each side.
    Isolated(Unreplayable),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreplayable {
    Volatile,
    Atomic,
    Library,
    Assembly,
    Unseen,
    /// A call of a weak or inline function.
    Replaceable,
    Unwinding,
    /// A call of a function that is left uncut.
    Uncut,
    /// A call that overwrites what it reads.
    Overlap,
}

impl Unreplayable {
    /// A stable word, and the reason as a clause.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Volatile => ("volatile", "a device may see it"),
            Self::Atomic => ("atomic", "other threads may see it"),
            Self::Library => ("library", "it does input or output, or uses memory that the library keeps"),
            Self::Assembly => ("assembly", "its assembly may do anything"),
            Self::Unseen => {
                ("unknown", "it may run code that is not in this module (link that in, or declare it pure)")
            }
            Self::Replaceable => {
                ("unknown", "the linker may pick another module's copy (--whole-program rules that out)")
            }
            Self::Unwinding => ("unwinding", "it runs the unwinder"),
            Self::Uncut => ("uncut", "it runs code that has no cuts"),
            Self::Overlap => ("overlap", "it may overwrite what it reads"),
        }
    }
}

pub struct Classifier<'a> {
    pub memory: &'a FunctionMemory<'a>,
    pub precision: Precision,
    pub model: Model,
}

impl Classifier<'_> {
    pub fn step(&self, inst: InstId, exposures: &Exposures) -> Option<Step> {
        let (memory, program) = (self.memory, self.memory.program);
        let bare = |kind| Some(Step { inst, kind, may_cut: true, reads: Vec::new(), writes: Vec::new() });
        if program.is_cut(inst) {
            return bare(StepKind::Cut);
        }
        let frees_stack = program.calls_intrinsic(inst, &["stackrestore"]);
        if frees_stack && self.model == Model::Reexecute {
            return bare(StepKind::Boundary);
        }
        if self.model == Model::Checkpoint && is_saved_exclusive(memory, inst) {
            return None;
        }
        let own = memory.own_accesses(inst);
        // A constant has no access, and may still be a device's register.
        let touches = !own.is_empty() && program[inst].call().is_none();
        let mut accesses = self.persistent(own);
        if let Some(why) = self.unreplayable(inst, &accesses, touches && accesses.is_empty()) {
            return bare(StepKind::Isolated(why));
        }
        let mut kind = StepKind::Passes;
        let exposure = memory.analysis.bodies_called(inst).map(|callee| exposures.of(callee));
        if exposure.as_ref().is_some_and(|exposure| exposure.unsafe_to_replay) {
            return bare(StepKind::Isolated(Unreplayable::Uncut));
        }
        if self.precision == Precision::Local && is_real_call(memory, inst) {
            return bare(StepKind::Boundary);
        }
        let may_cut = exposure.as_ref().is_some_and(|exposure| exposure.may_cut);
        if let Some(exposure) = exposure {
            let exposed = self.persistent(memory.accesses_of(inst, exposure.effects));
            let copies = program[inst]
                .call()
                .is_some_and(|call| call.arguments.iter().any(|passing| passing.byval.is_some()));
            if copies && self.clobbers(&accesses, &exposed) {
                return bare(StepKind::Isolated(Unreplayable::Overlap));
            }
            accesses.extend(exposed);
            // Through a pointer it may also be a library function, which has no cut.
            let only_bodies = !memory.analysis.may_run_no_body(inst);
            kind = if !exposure.passes && only_bodies { StepKind::Stops } else { kind };
        }
        let (reads, writes): (Vec<_>, Vec<_>) =
            accesses.into_iter().partition(|access| access.mode == Mode::Read);
        let makes_frame = program[inst].call().is_some() && !program.is_intrinsic_call(inst);
        let matters = kind != StepKind::Passes
            || may_cut
            || !reads.is_empty()
            || !writes.is_empty()
            || must_return(program, inst)
            || self.model == Model::Reexecute && makes_frame;
        matters.then_some(Step { inst, kind, may_cut, reads, writes })
    }

    /// Leaves out what the hook saves.
    pub fn persistent(&self, accesses: Vec<Access>) -> Vec<Access> {
        if self.model == Model::Reexecute {
            return accesses;
        }
        let persistent = |access: Access| match self.precision {
            Precision::Local if !self.memory.is_to_own_frame(&access) => Some(access),
            _ => self.memory.off_private_stack(access),
        };
        accesses.into_iter().filter_map(persistent).filter_map(|access| self.memory.unsaved(access)).collect()
    }

    /// Whether one instruction's `later` writes may touch what it read `earlier`.
    fn clobbers(&self, earlier: &[Access], later: &[Access]) -> bool {
        let at_once = |read, write| {
            let conflicts = self.memory.conflicts(read, write, self.precision);
            conflicts.iter().any(|conflict| conflict.level == kerf_ir::address::Level::SameIteration)
        };
        let writes = || later.iter().filter(|access| access.mode == Mode::Write);
        earlier.iter().any(|read| read.mode == Mode::Read && writes().any(|write| at_once(read, write)))
    }

    /// Whether the instruction is a `memmove` that may overwrite persistent memory that it reads.
    pub fn overlaps_itself(&self, inst: InstId) -> bool {
        is_move(self.memory.analysis, inst) && {
            let accesses = self.persistent(self.memory.own_accesses(inst));
            self.clobbers(&accesses, &accesses)
        }
    }

    fn unreplayable(&self, id: InstId, persistent: &[Access], on_stack: bool) -> Option<Unreplayable> {
        let (analysis, program) = (self.memory.analysis, self.memory.program);
        let inst = &program[id];
        let why = match inst.op {
            Op::Fence => return Some(Unreplayable::Atomic),
            Op::Resume => return Some(Unreplayable::Unwinding),
            _ if is_volatile(program, id) => Unreplayable::Volatile,
            _ if inst.flags.atomic => Unreplayable::Atomic,
            Op::VaArg => Unreplayable::Overlap,
            Op::Call(_) if !analysis.is_replayable(id) => {
                let assembly = program.assembly(id).is_some();
                return Some(match program.callee(id).map(|callee| analysis.behaviour(callee)) {
                    Some(Behaviour::Library(model)) if model.is_stateless() => {
                        self.clobbers(persistent, persistent).then_some(Unreplayable::Overlap)?
                    }
                    Some(Behaviour::Library(_)) => Unreplayable::Library,
                    _ if program.callee(id).is_some_and(|callee| program[callee].has_body()) => {
                        Unreplayable::Replaceable
                    }
                    _ if assembly || machine_instruction(program, id).is_some() => Unreplayable::Assembly,
                    _ => Unreplayable::Unseen,
                });
            }
            _ => return None,
        };
        // On the saved stack even these are undone by a restart.
        (!on_stack).then_some(why)
    }
}

fn is_move(analysis: &kerf_ir::memory::Analysis, inst: InstId) -> bool {
    let behaviour = analysis.program.callee(inst).map(|callee| analysis.behaviour(callee));
    matches!(behaviour, Some(Behaviour::Library(model)) if model.overlap)
}

pub fn is_volatile(program: &Program, inst: InstId) -> bool {
    let flagged = || program[inst].arguments().get(3).is_some_and(|&flag| program.int(flag) != Some(0));
    program[inst].flags.volatile || program.calls_intrinsic(inst, &BLOCK_WRITES) && flagged()
}

/// Whether only a `ret` may follow the instruction.
pub fn must_return(program: &Program, inst: InstId) -> bool {
    program[inst].is_must_tail() || program.calls_intrinsic(inst, &["experimental.deoptimize"])
}

/// A call that is no intrinsic, and that LLVM does not know to leave memory alone.
fn is_real_call(memory: &FunctionMemory, inst: InstId) -> bool {
    let program = memory.program;
    program.assembly(inst).is_none()
        && !program.is_intrinsic_call(inst)
        && program[inst].call().is_some_and(|call| call.attributes.memory.all().any())
}
