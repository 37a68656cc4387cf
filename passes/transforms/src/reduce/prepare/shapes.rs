//! Turns the other spellings of a sum into chains of scalar additions. No result changes.

use kerf_ir::llvm::{Builder, Module, Opcode, Value};

use crate::reduce::operations::{callee_name, is_addition};

/// A conditional may skip so many additions.
const MOST_SKIPPED: usize = 8;

pub fn simplify<'c>(module: &Module<'c>, function: Value<'c>, is_optimised: bool) {
    let builder = module.context().builder();
    // Only LLVM's packing of two separate sums is undone. Lanes that are parts of one sum are its author's order.
    let adds_vectors = function.instructions().any(|inst| is_addition(inst) && inst.ty().lanes().is_some())
        && (!is_optimised || function.instructions().any(joins_lanes));
    let is_pair =
        |value: Value| value.ty().is_pair_of_reals() && !(adds_vectors && value.ty().lanes().is_some());
    let word = module.context().int_type(64);
    let place = |access: Value<'c>, pointer, part: Value<'c>, at: u32| {
        let bytes = if part.ty() == module.context().real_type(true) { 4 } else { 8 };
        (builder.element(part.ty(), pointer, word.int(at.into())), access.alignment().min(bytes))
    };
    for inst in function.instructions().collect::<Vec<_>>() {
        let operands = inst.operands();
        builder.position_before(inst);
        let simpler = match inst.opcode() {
            Opcode::LLVMPHI if is_pair(inst) => split_pair(&builder, inst),

            opcode @ (Opcode::LLVMFAdd | Opcode::LLVMFSub) if is_pair(inst) => {
                Some(pair(&builder, inst, |at| {
                    builder.binary(opcode, builder.part(operands[0], at), builder.part(operands[1], at))
                }))
            }
            Opcode::LLVMLoad if is_pair(inst) && inst.is_plain_access() => Some(pair(&builder, inst, |at| {
                let part = builder.part(inst.ty().poison(), at);
                let (pointer, alignment) = place(inst, operands[0], part, at);
                builder.load(part.ty(), pointer).aligned(alignment)
            })),
            Opcode::LLVMStore if is_pair(operands[0]) && inst.is_plain_access() => {
                for at in 0..2 {
                    let part = builder.part(operands[0], at);
                    let (pointer, alignment) = place(inst, operands[1], part, at);
                    builder.store(part, pointer).aligned(alignment);
                }
                inst.erase();
                None
            }
            // flang tests a pointer as an integer, which looks like giving it away.
            Opcode::LLVMICmp if is_address(operands[0]) && operands[1] == word.zero() => {
                let pointer = operands[0].operands()[0];
                inst.set_operand(0, pointer);
                inst.set_operand(1, pointer.ty().zero());
                None
            }
            // It copies descriptors to locals that it makes on the spot, which LLVM would leave in memory.
            Opcode::LLVMAlloca
                if !operands[0].is_instruction() && !function.params().contains(&operands[0]) =>
            {
                let entry = function.blocks()[0];
                if inst.block() != entry && is_only_accessed(inst) {
                    builder.move_before(inst, entry.first_insertion_point());
                }
                None
            }
            Opcode::LLVMSelect if inst.ty().is_real() => select_terms(&builder, inst),
            Opcode::LLVMCall if callee_name(inst).starts_with("llvm.vector.reduce.fadd.") => {
                add_lanes(&builder, inst)
            }
            _ => None,
        };
        if let Some(simpler) = simpler {
            inst.replace_uses_with(simpler);
            inst.erase();
        }
    }
    // A pair that is put together in a loop and used after it would seem to read the running sums.
    for user in function.instructions().filter(|user| user.opcode() != Opcode::LLVMPHI).collect::<Vec<_>>() {
        for (position, whole) in user.operands().into_iter().enumerate() {
            if is_pair(whole) && whole.is_instruction() && whole.block() != user.block() {
                builder.position_before(user);
                user.set_operand(position, pair(&builder, whole, |at| builder.part(whole, at)));
            }
        }
    }
}

/// Whether an instruction adds the lanes of one vector together.
fn joins_lanes<'c>(inst: Value<'c>) -> bool {
    let vector = |mut value: Value<'c>| {
        while value.is_instruction()
            && matches!(value.opcode(), Opcode::LLVMExtractElement | Opcode::LLVMShuffleVector)
        {
            value = value.operands()[0];
        }
        Some(value).filter(|value| value.ty().lanes().is_some())
    };
    let operands = inst.operands();
    callee_name(inst).starts_with("llvm.vector.reduce.fadd.")
        || inst.opcode() == Opcode::LLVMFAdd
            && operands[0] != operands[1]
            && vector(operands[0]).is_some()
            && vector(operands[0]) == vector(operands[1])
}

fn is_address(value: Value) -> bool {
    value.is_instruction() && value.opcode() == Opcode::LLVMPtrToInt
}

/// Whether a local's address goes nowhere, so that nothing can tell one instance of it from the next.
fn is_only_accessed(local: Value) -> bool {
    let mut pending = vec![local];
    while let Some(pointer) = pending.pop() {
        for user in pointer.used_by() {
            match user.opcode() {
                Opcode::LLVMLoad => {}
                Opcode::LLVMStore if user.operands()[0] != pointer => {}
                Opcode::LLVMGetElementPtr => pending.push(user),
                _ if callee_name(user).starts_with("llvm.memcpy.") => {}
                _ => return false,
            }
        }
    }
    true
}

/// A value of the type of `like`, with these parts.
fn pair<'c>(builder: &Builder<'c>, like: Value<'c>, part: impl Fn(u32) -> Value<'c>) -> Value<'c> {
    let parts = [0, 1].map(part);
    builder.with_part(builder.with_part(like.ty().poison(), 0, parts[0]), 1, parts[1])
}

/// The two parts of a complex number are separate sums.
fn split_pair<'c>(builder: &Builder<'c>, phi: Value<'c>) -> Option<Value<'c>> {
    let incoming = phi.incoming();
    if incoming.is_empty() || incoming.iter().any(|&(value, block)| value == block.terminator()) {
        return None;
    }
    let parts = [0, 1].map(|at| {
        // Several edges from one block must bring the same value.
        let mut entries: Vec<(Value, _)> = Vec::new();
        for &(value, block) in &incoming {
            builder.position_before(block.terminator());
            let known = entries.iter().find(|entry| entry.1 == block).map(|entry| entry.0);
            entries.push((known.unwrap_or_else(|| builder.part(value, at)), block));
        }
        builder.position_before(phi);
        let part = builder.phi(entries[0].0.ty());
        part.set_incoming(entries);
        part
    });
    builder.position_before(phi.block().first_insertion_point());
    Some(pair(builder, phi, |at| parts[at as usize]))
}

/// An ordered reduction of a vector, which the vectoriser makes for AArch64.
fn add_lanes<'c>(builder: &Builder<'c>, call: Value<'c>) -> Option<Value<'c>> {
    let operands = call.operands();
    builder.position_before(call);
    let lanes = 0..operands[1].ty().lanes()?;
    Some(
        lanes.fold(operands[0], |sum, at| {
            builder.binary(Opcode::LLVMFAdd, sum, builder.part(operands[1], at))
        }),
    )
}

/// An addition or a subtraction, and its term.
type Step<'c> = (Opcode, Value<'c>);

/// Each value from which `value` is reached by additions that nothing else uses, with those additions.
fn bases(value: Value) -> Vec<(Value, Vec<Step>)> {
    let (mut found, mut next) = (vec![(value, Vec::new())], 0);
    while let Some((sum, later)) = found.get(next).cloned().filter(|_| next < 4 * MOST_SKIPPED) {
        next += 1;
        let adds = sum.is_instruction() && matches!(sum.opcode(), Opcode::LLVMFAdd | Opcode::LLVMFSub);
        if adds && sum.used_by().len() == 1 && later.len() < MOST_SKIPPED {
            let (opcode, operands) = (sum.opcode(), sum.operands());
            for base in 0..if opcode == Opcode::LLVMFAdd { 2 } else { 1 } {
                found.push((operands[base], [&[(opcode, operands[1 - base])], &later[..]].concat()));
            }
        }
    }
    found
}

/// Turns `c ? s + x : s` into `s + (c ? x : -0)`.
fn select_terms<'c>(builder: &Builder<'c>, select: Value<'c>) -> Option<Value<'c>> {
    let operands = select.operands();
    let (taken, other) = (bases(operands[1]), bases(operands[2]));
    let (base, arms) = taken
        .iter()
        .filter(|(base, _)| base.is_instruction())
        .find_map(|(base, steps)| Some((*base, [steps, &other.iter().find(|other| other.0 == *base)?.1])))?;
    builder.position_before(select);
    let mut sum = base;
    for (arm, steps) in arms.into_iter().enumerate() {
        for &(opcode, term) in steps {
            let mut choices = [term.ty().real(if opcode == Opcode::LLVMFAdd { -0.0 } else { 0.0 }); 2];
            choices[arm] = term;
            sum = builder.binary(opcode, sum, builder.select(operands[0], choices[0], choices[1]));
        }
    }
    Some(sum)
}
