//! Gives each iteration its own copy of the locals that the body declares and several stages use.
//!
//! Such a local moves to the heap: its life begins with `malloc` and ends with `free`. Its address is then a value
//! like any other, so it may be kept anywhere, given to any library, and used on the way out of the loop. If memory
//! runs out the program crashes, as it would if the stack did.

use kerf_ir::control::Control;
use kerf_ir::llvm::{Builder, Module, Opcode, Value};
use kerf_ir::stream::MarkedLoop;
use kerf_ir::{InstId, Program};

use super::shape::marked_functions;
use crate::Error;
use crate::staging::library_function;

/// The name of such an allocation is this and the local's.
const PREFIX: &str = "stage.local.";
/// What `malloc` promises.
const USUAL_ALIGNMENT: u64 = 16;

/// The name of the local that a call allocates.
pub fn local_made_by(program: &Program, inst: InstId) -> Option<&str> {
    program[inst].name.strip_prefix(PREFIX).filter(|_| program[inst].call().is_some())
}

pub fn move_to_heap(module: &Module) -> Result<(), Error> {
    let (program, handles) = module.read();
    for function in marked_functions(&program) {
        let control = Control::new(&program, function);
        for marked in MarkedLoop::all(&program, function, &control) {
            let header = control.loops[marked.id].header;
            let early: Vec<_> =
                control.dominators.chain(header).skip(1).map(|block| handles.blocks[block]).collect();
            for local in marked
                .scoped_locals(&program, &control)
                .into_iter()
                .filter(|&local| !marked.is_within_a_stage(&program, &control, local))
            {
                let Some(bytes) = program.local_bytes(local) else { continue };
                let is_early = |inst: Value| early.contains(&inst.block());
                move_local(
                    module,
                    handles.insts[local],
                    bytes,
                    1 << program[local].flags.alignment_log2,
                    &is_early,
                );
            }
        }
        module
            .run_function_passes(handles.functions[function], "mem2reg,dce,lcssa")
            .map_err(|error| Error::Bug(error.0))?;
    }
    Ok(())
}

fn move_local<'c>(
    module: &Module<'c>,
    local: Value<'c>,
    bytes: u64,
    alignment: u64,
    is_early: &dyn Fn(Value<'c>) -> bool,
) {
    let (context, builder) = (module.context(), module.context().builder());
    let (pointer, word) = (context.pointer_type(), context.int_type(64));
    // The optimiser may have hoisted offsets out of the loop. Each user gets them anew.
    let (mut derived, mut next) = (vec![local], 0);
    while let Some(&value) = derived.get(next) {
        for user in value.used_by().into_iter().filter(|&user| is_early(user)) {
            if user.is_call()
                || matches!(user.opcode(), Opcode::LLVMLoad | Opcode::LLVMStore | Opcode::LLVMPHI)
            {
                return;
            }
            derived.extend((!derived.contains(&user)).then_some(user));
        }
        next += 1;
    }
    builder.position_before(local);
    let slot = builder.alloca(pointer);
    builder.store(pointer.zero(), slot);
    let all = local.block().function().instructions();
    for user in Vec::from_iter(
        all.filter(|&inst| !is_early(inst) && inst.operands().iter().any(|value| derived.contains(value))),
    ) {
        builder.position_before(user);
        if !user.is_lifetime_marker() {
            for (at, value) in
                user.operands().into_iter().enumerate().filter(|(_, value)| derived.contains(value))
            {
                builder.position_before(if user.opcode() == Opcode::LLVMPHI {
                    user.incoming()[at].1.terminator()
                } else {
                    user
                });
                user.set_operand(at, again(&builder, value, &derived, slot));
            }
            continue;
        }
        let address = if user.named_callee().is_some_and(|callee| callee.name().contains(".start")) {
            let size = word.int(bytes.max(1).next_multiple_of(alignment));
            let block = match alignment {
                ..=USUAL_ALIGNMENT => {
                    builder.call(library_function(module, "malloc", pointer.function(&[word])), &[size])
                }
                _ => builder.call(
                    library_function(module, "aligned_alloc", pointer.function(&[word; 2])),
                    &[word.int(alignment), size],
                ),
            };
            block.set_name(&format!("{PREFIX}{}", local.name()));
            block.add_attribute(kerf_ir::llvm::Position::Function, "nounwind");
            block
        } else {
            let free = builder.call(
                library_function(module, "free", context.void_type().function(&[pointer])),
                &[builder.load(pointer, slot)],
            );
            free.add_attribute(kerf_ir::llvm::Position::Function, "nounwind");
            pointer.zero()
        };
        builder.store(address, slot);
        user.erase();
    }
}

/// Computes one of `derived` from the address in `slot`, which takes the place of the first.
fn again<'c>(builder: &Builder<'c>, value: Value<'c>, derived: &[Value<'c>], slot: Value<'c>) -> Value<'c> {
    if value == derived[0] {
        return builder.load(value.ty(), slot);
    }
    let operands = value.operands().into_iter().enumerate().filter(|(_, operand)| derived.contains(operand));
    let operands: Vec<_> =
        operands.map(|(at, operand)| (at, again(builder, operand, derived, slot))).collect();
    let copy = builder.copy(value);
    operands.into_iter().for_each(|(at, operand)| copy.set_operand(at, operand));
    copy
}
