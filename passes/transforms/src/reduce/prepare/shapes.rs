//! Turns the other spellings of a sum into chains of scalar additions. No result changes.

use kerf_ir::llvm::{Builder, Module, Opcode, Value};

use super::{callee_name, instructions, is_addition};

/// A conditional may skip so many additions.
const MOST_SKIPPED: usize = 8;

pub fn simplify<'c>(module: &Module<'c>, function: Value<'c>) {
    let builder = module.context().builder();
    let adds_vectors = instructions(function).any(|inst| is_addition(inst) && inst.ty().lanes().is_some());
    for inst in instructions(function).collect::<Vec<_>>() {
        let simpler = match inst.opcode() {
            Opcode::LLVMPHI
                if inst.ty().is_pair_of_reals() && !(adds_vectors && inst.ty().lanes().is_some()) =>
            {
                split_pair(&builder, inst)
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
    let first = builder.with_part(phi.ty().poison(), 0, parts[0]);
    Some(builder.with_part(first, 1, parts[1]))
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
