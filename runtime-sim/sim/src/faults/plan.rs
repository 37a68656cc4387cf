//! Where faults can strike, and what each instruction means for a rollback. Plain data.

use std::collections::BTreeSet;

use kerf_ir::annotation::{FAULT_DETECTED, LOGGED, UNDO_USED, UNREPLAYABLE};
use kerf_ir::llvm::{Handles, Position};
use kerf_ir::memory::{Analysis, Behaviour};
use kerf_ir::{BinaryOp, BlockId, ConstantKind, FuncId, InstId, Op, Operand, Program, Table, TypeKind};
use kerf_machine::{FaultKind, Machine, RegionMark};
use rustc_hash::FxHashSet;

use super::Recovery;
use super::inputs::find_sources;
use super::lanes::faulty_copies;
use crate::Error;
use crate::cluster::SiteId;
use crate::layout::Slot;
use crate::plan::FunctionPlan;
use crate::trace::{STACK_SWITCHERS, VA_LIST_BYTES};

/// The most values of one stretch that a fault may corrupt.
pub const MOST_VICTIMS: usize = 32;

/// What it takes to go past an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Passage {
    #[default]
    Free,
    Cut,
    /// It can be run again, but not with corrupt operands: a library call with no state, or a computed jump.
    Guarded,
    /// It cannot be run again.
    Irrevocable,
    /// A call through a pointer, which is one or the other.
    Pointer,
    /// The program has found that two copies differ.
    Alarm,
}

/// A stretch, as faults see it.
#[derive(Clone, Debug, Default)]
pub struct Point {
    pub is_entry: bool,
    /// The values that a fault may corrupt, with their bits.
    pub victims: Vec<(InstId, u32)>,
    /// The function is left at its end.
    pub returns: bool,
    /// It is left by a `musttail` call.
    pub jumps: bool,
    /// It ends in a call of a library that can be run again.
    pub calls_library: bool,
    /// It ends in a cut whose hook has a body.
    pub runs_hook: bool,
    pub passage: Passage,
    /// After a cut that saves nothing, the stretches that compute what is live there, in order.
    pub sources: Vec<SiteId>,
}

pub struct FaultPlan {
    pub kind: FaultKind,
    pub recovery: Recovery,
    /// The program has votes, which this kind of fault passes by, and nothing else to recover with.
    pub has_idle_votes: bool,
    /// The functions in which faults strike.
    pub exposed: Table<FuncId, bool>,
    pub passages: Table<InstId, Passage>,
    /// The stores that complete an entry of the undo log.
    pub logging: FxHashSet<InstId>,
    /// With [`Recovery::Vote`], the instructions that it covers and that may go wrong.
    pub faulty_copies: Option<Table<InstId, bool>>,
    /// If only some sections persist, those of them that hold a variable.
    pub persistent_sections: Option<BTreeSet<String>>,
    pub is_narrow: bool,
    /// By site.
    pub points: Vec<Point>,
    /// The first of the masks with which the running stretch's victims are corrupted.
    pub masks: Slot,
}

impl FaultPlan {
    /// `None` on a machine without faults. The points are added once there are stretches.
    pub fn new(program: &Program, handles: &Handles, machine: &Machine) -> Result<Option<Self>, Error> {
        let kind = machine.faults.kind;
        if !machine.has_faults() {
            return Ok(None);
        }
        if kind == FaultKind::Power && program.reexecutes() {
            return Err(Error::Faults(
                "a power failure wipes the registers, and cuts with model=reexecute save nothing; use model=checkpoint"
                    .into(),
            ));
        }
        let is_used =
            |name: &&str| program.function_named(name).is_some_and(|id| handles.functions[id].is_used());
        if let Some(name) = STACK_SWITCHERS.into_iter().find(is_used) {
            return Err(Error::Faults(format!("`{name}` switches stacks")));
        }

        let insts = || program.insts.ids().iter();
        let is_logging = |&inst: &InstId| {
            matches!(program[inst].op, Op::Store(_)) && handles.insts[inst].has_metadata(LOGGED)
        };
        let logging: FxHashSet<_> = insts().filter(is_logging).collect();
        let copies = faulty_copies(program, handles);
        let (has_votes, faulty_copies) = (copies.is_some(), copies.filter(|_| kind == FaultKind::Transient));
        let recovery = match () {
            () if faulty_copies.is_some() => Recovery::Vote,
            () if !logging.is_empty() => Recovery::UndoLog,
            () if program.reexecutes() => Recovery::Reexecute,
            () if insts().any(|inst| program.is_cut(inst)) => Recovery::Checkpoint,
            () => Recovery::None,
        };
        let (exposed, analysis) = (exposed_functions(program, handles), Analysis::without_summaries(program));
        let isolated = isolated(program);
        let persistent = program.globals.iter().filter(|&(id, _)| program.is_in_persistent_section(id));
        Ok(Some(Self {
            kind,
            recovery,
            has_idle_votes: has_votes && recovery == Recovery::None,
            passages: Table::from_fn(program.insts.ids(), |inst| match exposed[program.function_of(inst)] {
                true => passage(&analysis, &exposed, inst, isolated.contains(&inst)),
                false => Passage::Free,
            }),
            exposed,
            logging,
            faulty_copies,
            persistent_sections: (!program.persistent_sections.is_empty())
                .then(|| persistent.filter_map(|(_, global)| global.section.clone()).collect()),
            is_narrow: program.pointer_bytes < 8,
            points: Vec::new(),
            masks: Slot::DISCARD,
        }))
    }

    pub fn add_points(&mut self, program: &Program, function: &FunctionPlan) {
        let insts = || program[function.id].insts.iter().map(|inst| &program[inst]);
        let branches = insts().filter(|inst| matches!(inst.op, Op::Br | Op::Switch(_)));
        let conditions: FxHashSet<_> = branches.filter_map(|inst| inst.operands.first().copied()).collect();
        for stretch in &function.stretches {
            let mut victims: Vec<_> = (stretch.start.0..stretch.end.0)
                .map(InstId)
                .filter(|&inst| self.may_corrupt(program, inst, &conditions))
                .filter_map(|inst| Some((inst, register_bits(program, inst)?)))
                .collect();
            let step = victims.len().div_ceil(MOST_VICTIMS).max(1);
            victims = victims.into_iter().step_by(step).collect();
            let (site, end) =
                (stretch.site.expect("with faults, every stretch has one"), &program[stretch.end]);
            self.points.resize_with(self.points.len().max(site + 1), Point::default);
            let (passage, jumps) =
                (self.passages[stretch.end], end.call().is_some_and(|call| call.must_tail));
            self.points[site] = Point {
                is_entry: stretch.start == program[function.id].insts.first(),
                victims,
                returns: matches!(end.op, Op::Ret) || jumps,
                jumps,
                calls_library: passage == Passage::Guarded && end.call().is_some(),
                runs_hook: passage == Passage::Cut
                    && program.callee(stretch.end).is_some_and(|hook| program[hook].has_body()),
                passage,
                sources: Vec::new(),
            };
        }
        if self.recovery == Recovery::Reexecute && !function.cost.cuts.is_empty() {
            find_sources(program, function, &mut self.points);
        }
    }

    fn may_corrupt(&self, program: &Program, inst: InstId, conditions: &FxHashSet<Operand>) -> bool {
        let op = &program[inst].op;
        let computes = matches!(
            op,
            Op::Binary(_) | Op::FNeg | Op::ICmp(_) | Op::FCmp | Op::Cast(_) | Op::Select | Op::Gep(_)
        );
        let loads = matches!(op, Op::Load(_));
        match self.kind {
            FaultKind::Transient => {
                self.faulty_copies.as_ref().map_or(computes || loads, |faulty| computes && faulty[inst])
            }
            FaultKind::Exception => loads || divides(op),
            FaultKind::MisSpeculation => loads || computes && conditions.contains(&Operand::Inst(inst)),
            FaultKind::None | FaultKind::Power | FaultKind::Timing => false,
        }
    }

    /// Whether `inst` is a division that a fault could make trap before any vote sees it.
    pub fn may_divide_wrongly(&self, program: &Program, inst: InstId) -> bool {
        divides(&program[inst].op) && self.faulty_copies.as_ref().is_some_and(|faulty| faulty[inst])
    }
}

fn divides(op: &Op) -> bool {
    matches!(op, Op::Binary(BinaryOp::UDiv | BinaryOp::SDiv | BinaryOp::URem | BinaryOp::SRem))
}

/// `None` for a value that does not fit one register.
fn register_bits(program: &Program, inst: InstId) -> Option<u32> {
    match program[program[inst].ty].kind {
        TypeKind::Int { bits: bits @ ..=64 } | TypeKind::Float { bits: bits @ (32 | 64) } => Some(bits),
        TypeKind::Pointer { address_space: 0 } => Some(8 * program.pointer_bytes as u32),
        _ => None,
    }
}

/// All with a body but the hook, what it calls, and code that was left without the cuts that it needs.
fn exposed_functions(program: &Program, handles: &Handles) -> Table<FuncId, bool> {
    let mut exposed = Table::from_fn(program.functions.ids(), |id| {
        let (function, handle) = (&program[id], handles.functions[id]);
        function.has_body()
            && !function.attributes.uncut
            && !handle.has_attribute(Position::Function, UNREPLAYABLE)
    });
    let mut pending: Vec<_> = program.bodies().filter(|&id| program[id].is_hook()).collect();
    while let Some(function) = pending.pop() {
        exposed[function] = false;
        let callees = program[function].insts.iter().filter_map(|inst| program.callee(inst));
        pending.extend(callees.filter(|&callee| exposed[callee]));
    }
    exposed
}

fn calls_any(program: &Program, inst: InstId, families: &[&str]) -> bool {
    program.callee(inst).is_some_and(|callee| families.iter().any(|name| program[callee].is_intrinsic(name)))
}

const BLOCK_WRITES: [&str; 3] = ["memcpy", "memmove", "memset"];

/// The position of the pointer through which `inst` writes, and how many bytes: a number, or an operand's position.
pub fn written(program: &Program, inst: InstId) -> Option<(usize, Result<u64, usize>)> {
    match program[inst].op {
        Op::Store(_) => Some((1, Ok(program.type_of(program[inst].operands[0]).bytes?))),
        _ if calls_any(program, inst, &BLOCK_WRITES) => Some((0, Err(2))),
        _ if calls_any(program, inst, &["va_start", "va_copy"]) => {
            Some((0, Ok(if program.pointer_bytes < 8 { program.pointer_bytes } else { VA_LIST_BYTES })))
        }
        _ => None,
    }
}

/// The operations that are all that their regions do to memory.
fn isolated(program: &Program) -> FxHashSet<InstId> {
    let cuts = program.insts.ids().iter().filter(|&inst| program.is_cut(inst));
    let is_last = |&inst: &InstId| {
        inst == program.terminator(program[inst].block)
            || next_operation(program, inst).is_some_and(|next| program.is_cut(next))
    };
    cuts.filter_map(|cut| next_operation(program, cut)).filter(is_last).collect()
}

/// The first call, access or branch after `inst`. The bookkeeping of an undo log or of copies does not count.
fn next_operation(program: &Program, mut inst: InstId) -> Option<InstId> {
    let is_alarm = |block: BlockId| {
        program
            .callee(program[block].insts.first())
            .is_some_and(|callee| program[callee].name == FAULT_DETECTED)
    };
    // Only a comparison leads to another block, and never round a loop of nothing else.
    let mut blocks = FxHashSet::default();
    loop {
        let block = &program[program[inst].block];
        inst = match block.successors[..] {
            _ if inst != block.insts.last() => InstId(inst.0 + 1),
            [differ, agree] if is_alarm(differ) && blocks.insert(agree) => program[agree].insts.first(),
            _ => return None,
        };
        let data = &program[inst];
        let counts = match &data.op {
            Op::Store(_) => !counts_log(program, inst),
            Op::Load(_) => data.flags.volatile,
            Op::Call(_) => !matches!(program.constant(data.called()?), Some(ConstantKind::InlineAsm { .. })),
            _ => false,
        };
        if counts {
            return Some(inst);
        }
    }
}

/// Whether `inst` notes how much of the undo log is in use.
pub fn counts_log(program: &Program, inst: InstId) -> bool {
    matches!(program[inst].operands[..], [_, Operand::Global(global)] if program[global].name == UNDO_USED)
}

fn passage(analysis: &Analysis, exposed: &Table<FuncId, bool>, id: InstId, is_isolated: bool) -> Passage {
    let (program, inst) = (analysis.program, &analysis.program[id]);
    let irrevocable_if = |holds: bool, otherwise| if holds { Passage::Irrevocable } else { otherwise };
    let call = match &inst.op {
        Op::Call(call) => call,
        Op::AtomicRmw | Op::CmpXchg | Op::Fence | Op::VaArg | Op::Resume => return Passage::Irrevocable,
        Op::IndirectBr => return Passage::Guarded,
        _ if inst.flags.volatile && !inst.flags.atomic => {
            return irrevocable_if(is_isolated || !is_local(program, id), Passage::Free);
        }
        // An undo log has no room for it.
        Op::Store(_)
            if is_isolated && program.type_of(inst.operands[0]).bytes > Some(program.pointer_bytes) =>
        {
            return Passage::Irrevocable;
        }
        _ => return irrevocable_if(inst.flags.atomic, Passage::Free),
    };
    // The copy of an argument is made in the same step as the callee's first writes.
    if is_isolated && call.arguments.iter().any(|passing| passing.byval.is_some()) {
        return Passage::Irrevocable;
    }
    let Some(callee) = program.callee(id) else {
        return match inst.called().and_then(|called| program.constant(called)) {
            Some(ConstantKind::InlineAsm { .. }) => irrevocable_if(
                RegionMark::at(program, id).is_some() || !analysis.is_replayable(id),
                Passage::Free,
            ),
            _ => Passage::Pointer,
        };
    };
    let function = &program[callee];
    match analysis.behaviour(callee) {
        _ if function.is_hook() => Passage::Cut,
        _ if function.name == FAULT_DETECTED => Passage::Alarm,
        _ if function.has_body() => irrevocable_if(!exposed[callee], Passage::Free),
        Behaviour::Inert => Passage::Free,
        _ if calls_any(program, id, &BLOCK_WRITES) => {
            let is_volatile = inst.arguments().get(3).is_some_and(|&flag| program.int(flag) != Some(0));
            irrevocable_if(is_isolated || is_volatile, Passage::Free)
        }
        _ if written(program, id).is_some() => Passage::Free,
        _ => {
            // Nothing could tell which bytes to restore.
            let has_pointer = inst.arguments().iter().any(|&argument| program.type_of(argument).is_pointer());
            let writes = has_pointer && call.attributes.memory.arguments().write;
            match function.intrinsic() {
                Some(_) => irrevocable_if(writes || !analysis.is_replayable(id), Passage::Free),
                None => {
                    irrevocable_if(writes || is_isolated || !analysis.is_replayable(id), Passage::Guarded)
                }
            }
        }
    }
}

/// Whether a load or a store is of one of its function's own locals.
fn is_local(program: &Program, access: InstId) -> bool {
    // Code that is never reached may hold a cycle of offsets.
    const MOST_OFFSETS: usize = 8;
    let inst = |operand: Option<&Operand>| match operand {
        Some(&Operand::Inst(inst)) => Some(&program[inst]),
        _ => None,
    };
    let bases = std::iter::successors(inst(program[access].operands.last()), |pointer| {
        inst(pointer.operands.first().filter(|_| matches!(pointer.op, Op::Gep(_))))
    });
    bases.take(MOST_OFFSETS).any(|base| matches!(base.op, Op::Alloca { .. }))
}
