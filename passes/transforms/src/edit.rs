//! The edits of IR that several passes make.

use kerf_ir::BinaryOp;
use kerf_ir::llvm::{Block, Builder, Module, Opcode, PassOptions, Position, Type, Value};
use rustc_hash::FxHashSet;

use crate::Error;

/// Runs a fixed pipeline of LLVM's passes, which must not depend on the machine. Outdates every handle.
pub fn run_passes(module: &mut Module, pipeline: &str) -> Result<(), Error> {
    module.run_passes(pipeline, PassOptions::default()).map_err(|error| Error::Bug(error.0))
}

/// Runs function passes on the functions that are `chosen`, `optnone` or not, and on no others.
pub fn run_passes_on<'c>(
    module: &mut Module<'c>,
    passes: &str,
    chosen: impl Fn(Value<'c>) -> bool,
) -> Result<(), Error> {
    let bodies = module.functions().into_iter().filter(|function| !function.is_declaration());
    let (mut chosen, mut others): (Vec<_>, Vec<_>) = bodies.partition(|&function| chosen(function));
    if chosen.is_empty() {
        return Ok(());
    }
    // LLVM's passes skip what is `optnone`, and one run is far cheaper than a run for each function.
    chosen.retain(|function| function.has_attribute(Position::Function, "optnone"));
    others.retain(|function| !function.has_attribute(Position::Function, "optnone"));
    let move_optnone = |from: &[Value], to: &[Value]| {
        from.iter().for_each(|function| function.remove_attribute(Position::Function, "optnone"));
        to.iter().for_each(|function| function.add_attribute(Position::Function, "optnone"));
    };
    move_optnone(&chosen, &others);
    let outcome = run_passes(module, &format!("function({passes})"));
    move_optnone(&others, &chosen);
    outcome
}

/// A function of the C library, which throws nothing. It is declared if it was not there.
pub fn library_function<'c>(module: &Module<'c>, name: &str, ty: Type<'c>) -> Value<'c> {
    module.function(name).unwrap_or_else(|| {
        let function = module.add_function(name, ty);
        function.add_attribute(Position::Function, "nounwind");
        function
    })
}

/// Calls a library's function with the types of these arguments, whatever type the module has declared it with.
pub fn call_by_name<'c>(
    module: &Module<'c>,
    builder: &Builder<'c>,
    name: &str,
    result: Type<'c>,
    arguments: &[Value<'c>],
) -> Value<'c> {
    let ty = result.function(&Vec::from_iter(arguments.iter().map(|argument| argument.ty())));
    builder.call_pointer(ty, module.declare(name, ty), arguments)
}

/// The calls that name a function.
pub fn calls_of(function: Value) -> impl Iterator<Item = Value> {
    function.used_by().into_iter().filter(move |user| user.named_callee() == Some(function))
}

/// Whether nothing takes the function's address.
pub fn is_only_called(function: Value) -> bool {
    let is_named_once = |call: &Value| call.operands().iter().filter(|&&used| used == function).count() == 1;
    function.used_by().iter().all(|user| user.named_callee() == Some(function) && is_named_once(user))
}

/// These functions now use threads and the runtime's memory, and so do all that call them.
pub fn withdraw_promises(mut pending: Vec<Value>) {
    let withdraw = |holder: Value| {
        ["memory", "nosync", "nofree", "speculatable"]
            .iter()
            .for_each(|name| holder.remove_attribute(Position::Function, name));
    };
    let mut seen = FxHashSet::default();
    while let Some(function) = pending.pop() {
        if seen.insert(function) {
            withdraw(function);
            for call in function.used_by().into_iter().filter(|user| user.is_call()) {
                withdraw(call);
                pending.push(call.block().function());
            }
        }
    }
}

/// Lets a local live as long as its function.
pub fn erase_lifetime_markers(local: Value) {
    local.used_by().into_iter().filter(|user| user.is_lifetime_marker()).for_each(Value::erase);
}

/// What a phi takes from a predecessor of its block.
pub fn incoming_from<'c>(phi: Value<'c>, from: Block<'c>) -> Value<'c> {
    phi.incoming().into_iter().find(|entry| entry.1 == from).expect("a phi covers every edge").0
}

/// Has a block's phis forget a predecessor that no longer leads there.
pub fn forget_predecessor<'c>(block: Block<'c>, from: Block<'c>) {
    for phi in block.phis() {
        phi.set_incoming(phi.incoming().into_iter().filter(|entry| entry.1 != from));
    }
}

/// Sends the edges from `sources` to `target` through one new block, with phis of its own. The builder is left at the
/// end of that block, for the jump to `target`.
pub fn merge_edges<'c>(
    builder: &Builder<'c>,
    sources: &[Block<'c>],
    target: Block<'c>,
    name: &str,
) -> Block<'c> {
    let merged = target.function().append_block(name);
    sources.iter().for_each(|source| source.redirect(target, merged));
    builder.position_at_end(merged);
    for phi in target.phis() {
        let (moved, mut kept): (Vec<_>, Vec<_>) =
            phi.incoming().into_iter().partition(|entry| sources.contains(&entry.1));
        let own = builder.phi(phi.ty());
        own.set_incoming(moved);
        kept.push((own, merged));
        phi.set_incoming(kept);
    }
    merged
}

pub fn opcode(op: BinaryOp) -> Opcode {
    match op {
        BinaryOp::Add => Opcode::LLVMAdd,
        BinaryOp::Sub => Opcode::LLVMSub,
        BinaryOp::Mul => Opcode::LLVMMul,
        BinaryOp::UDiv => Opcode::LLVMUDiv,
        BinaryOp::SDiv => Opcode::LLVMSDiv,
        BinaryOp::URem => Opcode::LLVMURem,
        BinaryOp::SRem => Opcode::LLVMSRem,
        BinaryOp::Shl => Opcode::LLVMShl,
        BinaryOp::LShr => Opcode::LLVMLShr,
        BinaryOp::AShr => Opcode::LLVMAShr,
        BinaryOp::And => Opcode::LLVMAnd,
        BinaryOp::Or => Opcode::LLVMOr,
        BinaryOp::Xor => Opcode::LLVMXor,
        BinaryOp::FAdd => Opcode::LLVMFAdd,
        BinaryOp::FSub => Opcode::LLVMFSub,
        BinaryOp::FMul => Opcode::LLVMFMul,
        BinaryOp::FDiv => Opcode::LLVMFDiv,
        BinaryOp::FRem => Opcode::LLVMFRem,
    }
}
