//! Brings a way out that can only end the program into the loop, where a stage can take it.

use kerf_ir::llvm::{Handles, Module, Opcode, Position, ValueMap};
use kerf_ir::stream::stem;
use kerf_ir::{BlockId, Operand, Program};
use rustc_hash::FxHashSet;

use crate::edit::{forget_predecessor, incoming_from, library_function};
use crate::walks::breadth_first;

/// Replaces the edge to a doomed block with a call of a copy of it, after which the loop seems to go on.
/// Where it returns from `main`, the copy calls `exit`.
pub fn outline<'c>(
    module: &Module<'c>,
    program: &Program,
    handles: &Handles<'c>,
    from: BlockId,
    to: BlockId,
) {
    let (context, builder, parent) =
        (module.context(), module.context().builder(), handles.blocks[from].function());
    let blocks = breadth_first(to, |block| program[block].successors.iter().copied());
    let region = &FxHashSet::from_iter(blocks.iter().copied());
    let used = program.insts_of(&blocks).flat_map(|inst| {
        let entries = program[inst]
            .incoming()
            .filter(move |entry| entry.1 == from && program[inst].block == to || region.contains(&entry.1));
        entries
            .map(|entry| entry.0)
            .chain(program[inst].operands.iter().copied().filter(move |_| !program[inst].is_phi()))
    });
    let mut seen = FxHashSet::default();
    let is_outside = |value: &Operand| match *value {
        Operand::Inst(inst) => !region.contains(&program[inst].block),
        other => matches!(other, Operand::Param(_)),
    };
    let arguments: Vec<_> = used
        .filter(|value| is_outside(value) && seen.insert(*value))
        .map(|value| handles.value(value))
        .collect();

    let ty = context.void_type().function(&Vec::from_iter(arguments.iter().map(|argument| argument.ty())));
    let function = module.add_function_like(parent, &format!("{}.ending", stem(&parent.name())), ty);
    ["cold", "noinline"].iter().for_each(|name| function.add_attribute(Position::Function, name));
    let (entry, mut map) = (function.append_block("entry"), ValueMap::default());
    arguments.iter().zip(function.params()).for_each(|(&argument, param)| map.insert(argument, param));
    map.insert_block(handles.blocks[from], entry);
    let copies = builder.clone_blocks(
        &Vec::from_iter(blocks.iter().map(|&block| handles.blocks[block])),
        function,
        "",
        &mut map,
    );
    builder.position_at_end(entry);
    builder.jump(copies[0]);
    for (&block, inst) in
        copies.iter().flat_map(|block| block.instructions().into_iter().map(move |inst| (block, inst)))
    {
        if inst.opcode() == Opcode::LLVMPHI {
            inst.set_incoming(
                inst.incoming()
                    .into_iter()
                    .filter(|own| copies.contains(&own.1) || own.1 == entry && block == copies[0]),
            );
        } else if inst.is_lifetime_marker() {
            inst.erase();
        } else if inst.opcode() == Opcode::LLVMRet {
            let status = inst.operands()[0];
            builder.position_before(inst);
            let exit = builder.call(
                library_function(module, "exit", context.void_type().function(&[status.ty()])),
                &[status],
            );
            exit.add_attribute(Position::Function, "noreturn");
            builder.unreachable();
            inst.erase();
        }
    }

    let (from, to) = (handles.blocks[from], handles.blocks[to]);
    let stay =
        from.successors().into_iter().find(|&block| block != to).expect("an exit's branch may also stay");
    let call = parent.append_block("ending");
    builder.position_at_end(call);
    builder.locate_like(from.terminator());
    builder.call(function, &arguments);
    builder.jump(stay);
    from.redirect(to, call);
    forget_predecessor(to, from);
    stay.phis().into_iter().for_each(|phi| phi.add_incoming(incoming_from(phi, from), call));
}
