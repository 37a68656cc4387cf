//! The most that blocks and calls can take.

use kerf_ir::address::View;
use kerf_ir::llvm::Module;
use kerf_ir::memory::{Callee, FunctionMemory};
use kerf_ir::{BlockId, FuncId, InstId, Op, Program, Table};
use kerf_machine::{Class, FunctionCost, LibraryCall, Machine, Size, lower};
use rustc_hash::FxHashMap;

use super::{Limit, Unbounded};
use crate::idem::BLOCK_WRITES;
use crate::idem::memmove::can_loop;

/// The span of each function that has been cut; `None` for one that is left without the cuts that would give it one.
pub type Spans = FxHashMap<FuncId, Option<u64>>;

/// What each block takes, with the edge into it. A cut or a meter may add a stall, and the fuel a spill.
pub fn block_cycles(
    machine: &Machine,
    program: &Program,
    function: FuncId,
) -> (Table<BlockId, u64>, FunctionCost) {
    let mut tighter = machine.clone();
    let file = &mut tighter.registers.integer;
    (file.count, file.saved) =
        (file.count.saturating_sub(1).max(file.arguments), file.saved.saturating_sub(1));
    let costs = [machine, &tighter].map(|machine| lower(machine, program, function));
    let mut cycles = Table::filled(program[function].blocks, 0);
    for cost in &costs {
        cost.blocks.iter().for_each(|(block, own)| cycles[block] = cycles[block].max(own.cost.cycles));
        for edge in &cost.edges {
            cycles[edge.to] = cycles[edge.to].max(cost.blocks[edge.to].cost.cycles + edge.cost.cycles);
        }
    }
    let slack = u64::from(machine.pipeline.taken_branch + machine.latency.of(Class::Load));
    cycles.ids().iter().for_each(|block| cycles[block] += slack);
    let [own, _] = costs;
    (cycles, own)
}

/// Splits blocks until each is short enough to be counted whole.
pub fn split_long_blocks(
    module: &Module,
    machine: &Machine,
    limit: Limit,
    may_cut: impl Fn(&Program) -> Table<FuncId, bool>,
) {
    let builder = module.context().builder();
    loop {
        let (program, handles) = module.read();
        let (may_cut, mut split) = (may_cut(&program), false);
        for function in program.bodies().filter(|&function| may_cut[function]) {
            for (block, &cycles) in
                block_cycles(machine, &program, function).0.iter().filter(|block| *block.1 > limit.block)
            {
                let insts = program[block].insts;
                let is_pinned = |&inst: &InstId| {
                    matches!(program[inst].op, Op::Phi(_) | Op::LandingPad | Op::Funclet | Op::Alloca { .. })
                };
                let first = insts.iter().rev().find(is_pinned).map_or(insts.first().0, |inst| inst.0 + 1);
                let last = insts.iter().find(|&inst| program[inst].is_must_tail()).unwrap_or(insts.last());
                let step = (u64::from(last.0 - first) / (cycles / limit.block + 1)).max(1);
                for at in (first..last.0).step_by(step as usize).skip(1).collect::<Vec<_>>().into_iter().rev()
                {
                    builder.split_before(handles.insts[InstId(at)]);
                    split = true;
                }
            }
        }
        if !split {
            return;
        }
    }
}

/// The span of each instruction that runs other code. One that has none gets the longest, and joins `unbounded`.
pub fn call_spans(
    memory: &FunctionMemory,
    (machine, cost): (&Machine, &FunctionCost),
    (limit, spans): (Limit, &Spans),
    unbounded: &mut Vec<(InstId, Unbounded)>,
) -> FxHashMap<InstId, u64> {
    let (program, analysis) = (memory.program, memory.analysis);
    // A function that is not listed yet is part of this recursion.
    let of_body = |body: &FuncId| {
        spans.get(body).copied().unwrap_or(Some(limit.longest_span())).ok_or(Unbounded::Unknown)
    };
    let of_bodies = |inst: InstId| match (program.callee(inst), analysis.bodies_called(inst)) {
        (Some(callee), _) if program[callee].has_body() => Some(of_body(&callee)),
        (_, Some(Callee::Set(set))) if !analysis.may_run_no_body(inst) => Some(
            analysis.calls.sets[set].bodies.iter().try_fold(0, |most, body| Ok(of_body(body)?.max(most))),
        ),
        (Some(_), None) => None,
        (_, called) => (called.is_some() || !analysis.is_replayable(inst)).then_some(Err(Unbounded::Unknown)),
    };
    let calls = memory.insts().filter(|&inst| program[inst].call().is_some() && !program.is_cut(inst));
    let of_library = cost.library_calls.iter().map(|call| (call.inst, library_span(memory, machine, call)));
    let mut found = FxHashMap::<InstId, u64>::default();
    for (inst, span) in of_library.chain(calls.filter_map(|inst| Some((inst, of_bodies(inst)?)))) {
        let span =
            span.and_then(
                |span| if span > limit.longest_span() { Err(Unbounded::Cycles(span)) } else { Ok(span) },
            );
        unbounded.extend(span.err().map(|why| (inst, why)));
        *found.entry(inst).or_default() += span.unwrap_or(limit.longest_span());
    }
    found
}

/// For a copy or a fill that may take too long, the size of the pieces to do it in.
pub fn piece_bytes(memory: &FunctionMemory, machine: &Machine, limit: Limit, inst: InstId) -> Option<u64> {
    /// It fits any target's `size_t`, and makes the loop's cost slight.
    const LARGEST_LOG2: u32 = 12;
    let program = memory.program;
    let callee = &program[program.callee(inst)?];
    let is_called = |name: &&str| match callee.intrinsic() {
        Some(_) => callee.is_intrinsic(name) && !callee.name.contains(".element."),
        None => callee.name == *name && !callee.has_body() && program[inst].arguments().len() == 3,
    };
    let name = BLOCK_WRITES.into_iter().find(is_called)?;
    let call = LibraryCall { inst, name: name.to_owned(), cost: machine.library_cost(name) };
    let fits = library_span(memory, machine, &call).is_ok_and(|span| span <= limit.longest_span());
    let mut sizes = (3..=LARGEST_LOG2).rev().map(|log2| 1 << log2);
    (!fits && can_loop(memory, inst))
        .then(|| sizes.find(|&bytes| call.cost.of(bytes).cycles <= limit.block).unwrap_or(8))
}

fn library_span(memory: &FunctionMemory, machine: &Machine, call: &LibraryCall) -> Result<u64, Unbounded> {
    let (inst, evolution) = (&memory.program[call.inst], memory.evolution);
    let most = |position: usize| {
        let size = evolution.form(*inst.arguments().get(position)?, View::Unsigned)?;
        u32::try_from(evolution.range_at(&size, inst.block).max).ok().map(u64::from)
    };
    let is_named =
        memory.program.callee(call.inst).is_some_and(|callee| memory.program[callee].name == call.name);
    let size = match call.cost.size {
        None if is_named && !machine.prices_call(&call.name) => return Err(Unbounded::Unknown),
        None => Some(0),
        Some(
            Size::Argument(at) | Size::Searched { limit: Some(at) } | Size::Match { limit: Some(at), .. },
        ) => most(at),
        Some(Size::Product(first, second)) => {
            most(first).zip(most(second)).map(|(first, second)| first * second)
        }
        Some(_) => None,
    };
    size.map(|size| call.cost.of(size).cycles).ok_or(Unbounded::Size)
}
