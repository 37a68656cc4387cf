//! What each instruction means for a rollback: whether it can be run again, and what it overwrites.

use kerf_ir::annotation::{FAULT_DETECTED, UNDO_USED};
use kerf_ir::memory::{Analysis, Behaviour};
use kerf_ir::{BlockId, FuncId, InstId, Op, Operand, Program, Table};
use kerf_machine::RegionMark;
use rustc_hash::FxHashSet;

use crate::queries::{VA_LIST_BYTES, is_block_write};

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

/// How many bytes are written.
pub enum Length {
    Fixed(u64),
    /// As many as the operand at this position says.
    Operand(usize),
}

/// Outside the `exposed` functions, every one is free.
pub fn passages(program: &Program, exposed: &Table<FuncId, bool>) -> Table<InstId, Passage> {
    let (analysis, isolated) = (Analysis::without_summaries(program), isolated(program));
    Table::from_fn(program.insts.ids(), |inst| match exposed[program.function_of(inst)] {
        true => passage(&analysis, exposed, inst, isolated.contains(&inst)),
        false => Passage::Free,
    })
}

/// The position of the pointer through which `inst` writes, and how much.
pub fn written(program: &Program, inst: InstId) -> Option<(usize, Length)> {
    match program[inst].op {
        Op::Store(_) => Some((1, Length::Fixed(program.type_of(program[inst].operands[0]).bytes?))),
        _ if is_block_write(program, inst) => Some((0, Length::Operand(2))),
        _ if program.calls_intrinsic(inst, &["va_start", "va_copy"]) => Some((
            0,
            Length::Fixed(if program.pointer_bytes < 8 { program.pointer_bytes } else { VA_LIST_BYTES }),
        )),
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
    let is_alarm = |block: BlockId| program.callee_name(program[block].insts.first()) == FAULT_DETECTED;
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
            Op::Call(_) => program.assembly(inst).is_none(),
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
    if program.assembly(id).is_some() {
        return irrevocable_if(
            RegionMark::at(program, id).is_some() || !analysis.is_replayable(id),
            Passage::Free,
        );
    }
    let Some(callee) = program.callee(id) else { return Passage::Pointer };
    let function = &program[callee];
    match analysis.behaviour(callee) {
        _ if function.is_hook() => Passage::Cut,
        _ if function.name == FAULT_DETECTED => Passage::Alarm,
        _ if function.has_body() => irrevocable_if(!exposed[callee], Passage::Free),
        Behaviour::Inert => Passage::Free,
        _ if is_block_write(program, id) => {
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
    let inst = |operand: Option<&Operand>| Some(&program[operand?.inst()?]);
    let bases = std::iter::successors(inst(program[access].operands.last()), |pointer| {
        inst(pointer.operands.first().filter(|_| matches!(pointer.op, Op::Gep(_))))
    });
    bases.take(MOST_OFFSETS).any(|base| matches!(base.op, Op::Alloca { .. }))
}
