//! Inlines the small functions and copies that are all that keeps a loop's stores from being delayed.

use kerf_ir::control::{Cfg, LoopForest};
use kerf_ir::llvm::{Handles, Module, Position};
use kerf_ir::{Definition, FuncId, InstId, Op, Program, Table};
use kerf_machine::Machine;

use crate::idem::steps::is_volatile;

const LARGEST_CALLEE: usize = 64;
const LARGEST_LOOP: usize = 320;

fn is_real_call(program: &Program, inst: InstId) -> bool {
    program[inst].call().is_some() && !program.is_intrinsic_call(inst)
}

fn growing<'a>(program: &'a Program, may_cut: &'a Table<FuncId, bool>) -> impl Iterator<Item = FuncId> {
    program
        .bodies()
        .filter(|&id| super::may_grow(&program[id]) && !program[id].attributes.optnone && may_cut[id])
}

/// A `memcpy` or `memmove` of a few words.
pub struct SmallCopy {
    site: InstId,
    bytes: u64,
    piece: u64,
}

/// The copies in loops that the machine would make with loads and stores anyway.
pub fn copies(program: &Program, machine: &Machine, may_cut: &Table<FuncId, bool>) -> Vec<SmallCopy> {
    let small = |site: InstId| {
        program.calls_intrinsic(site, &["memcpy", "memmove"]).then_some(())?;
        let (arguments, bytes) =
            (&program[site].call()?.arguments, u64::try_from(program.int(program[site].operands[2])?).ok()?);
        let aligned =
            arguments[0].alignment_log2.min(arguments[1].alignment_log2).min(bytes.trailing_zeros() as u8);
        let piece = program.pointer_bytes.min(1 << aligned.min(3));
        let fits = piece.is_power_of_two() && bytes / piece <= machine.isa.inline_copy_stores.into();
        (fits && !is_volatile(program, site)).then_some(SmallCopy { site, bytes, piece })
    };
    let in_loops = |function: FuncId| {
        let mut copies: Vec<_> = program[function].insts.iter().filter_map(small).collect();
        if !copies.is_empty() {
            let loops = LoopForest::new(&Cfg::new(program, function));
            copies.retain(|copy| loops.depth(program[copy.site].block) > 0);
        }
        copies
    };
    growing(program, may_cut).flat_map(in_loops).collect()
}

impl SmallCopy {
    pub fn expand<'c>(&self, module: &Module<'c>, handles: &Handles<'c>) {
        let (context, builder, site) =
            (module.context(), module.context().builder(), handles.insts[self.site]);
        builder.position_before(site);
        let pieces = |pointer| {
            let offsets =
                (0..self.bytes).step_by(self.piece as usize).map(|offset| context.int_type(64).int(offset));
            offsets.map(|offset| builder.element(context.int_type(8), pointer, offset)).collect::<Vec<_>>()
        };
        let load = |from| builder.load(context.int_type(8 * self.piece as u32), from).aligned(self.piece);
        let values: Vec<_> = pieces(site.operands()[1]).into_iter().map(load).collect();
        for (value, to) in values.into_iter().zip(pieces(site.operands()[0])) {
            builder.store(value, to).aligned(self.piece);
        }
        site.erase();
    }
}

/// The calls to inline.
pub fn calls(program: &Program, handles: &Handles, may_cut: &Table<FuncId, bool>) -> Vec<InstId> {
    let has_loop = |function| !LoopForest::new(&Cfg::new(program, function)).loops.is_empty();
    let is_small = Table::from_fn(program.functions.ids(), |id| {
        let function = &program[id];
        function.definition == Definition::Exact
            && (1..=LARGEST_CALLEE).contains(&function.insts.len())
            && !function.variadic
            && !function
                .insts
                .iter()
                .any(|inst| is_real_call(program, inst) || matches!(program[inst].op, Op::Alloca { .. }))
            && !handles.functions[id].has_attribute(Position::Function, "noinline")
            && may_cut[id]
            && !has_loop(id)
    });
    let target = |function: FuncId| {
        ["target-features", "target-cpu"]
            .map(|name| handles.functions[function].string_attribute(Position::Function, name))
    };
    let callee = |site: InstId| {
        let is_allowed = |&callee: &FuncId| {
            !handles.insts[site].has_attribute(Position::Function, "noinline")
                && target(callee) == target(program.function_of(site))
        };
        program.callee(site).filter(|&callee| is_small[callee]).filter(is_allowed)
    };
    let mut sites = Vec::new();
    for function in
        growing(program, may_cut).filter(|&id| program[id].insts.iter().any(|inst| callee(inst).is_some()))
    {
        let loops = LoopForest::new(&Cfg::new(program, function));
        for (_, each) in loops.loops.iter().filter(|(id, _)| loops.is_innermost(*id)) {
            let own = || program.insts_of(&each.blocks);
            let calls: Vec<_> = own().filter(|&inst| is_real_call(program, inst)).collect();
            let Some(callees) = calls.iter().map(|&site| callee(site)).collect::<Option<Vec<_>>>() else {
                continue;
            };
            let all = || {
                own()
                    .chain(callees.iter().flat_map(|&callee| program[callee].insts))
                    .map(|inst| &program[inst].op)
            };
            if all().count() <= LARGEST_LOOP
                && all().any(|op| matches!(op, Op::Load(_)))
                && all().any(|op| matches!(op, Op::Store(_)))
            {
                sites.extend(calls);
            }
        }
    }
    sites
}
