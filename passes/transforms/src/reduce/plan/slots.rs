//! The calls by which a loop adds to a place that belongs to its thread, such as `add(parts + thread, x)`.
//!
//! What such a place holds depends on which iterations the thread ran. One that the same iteration clears first is
//! only scratch space.

use std::collections::{BTreeMap, BTreeSet};

use kerf_ir::llvm::Handles;
use kerf_ir::{FuncId, InstId, Op, Operand};

use super::facts::Facts;
use super::families::Family;
use super::variation::Kind;
use crate::reduce::survey::{Code, Overlap};
use crate::walks::callees_first;

/// The families of a thread's places that an instruction or a function adds to, and those that it clears.
#[derive(Default)]
struct Uses {
    adds: BTreeSet<Family>,
    clears: BTreeSet<Family>,
    /// It finds out by itself which thread runs it.
    asks: bool,
}

pub fn adding_calls(facts: &Facts, handles: &Handles) -> Vec<InstId> {
    let (program, mut known, mut found) = (facts.analysis.program, BTreeMap::new(), Vec::new());
    for (function, _) in
        callees_first(facts.analysis).filter(|(function, _)| facts.parallel.contains(function))
    {
        let code = Code::new(program, handles, function);
        let uses = code.insts().map(|inst| (inst, uses_of(facts, &code, &known, inst)));
        let uses: Vec<_> =
            uses.filter(|(_, uses)| uses.asks || !uses.adds.is_empty() || !uses.clears.is_empty()).collect();
        // A loop of any other function lies within one of its caller's iterations.
        let shares_work = facts.entries.contains(&function)
            || code.insts().any(|inst| code.callee(inst).starts_with("__kmpc_"));
        let mut whole = Uses::default();
        for (inst, own) in &uses {
            let outermost = code.loops_around(*inst).last().filter(|_| shares_work);
            for family in &own.adds {
                let mut clearing = uses.iter().filter(|(_, other)| other.clears.contains(family));
                if let Some(id) = outermost.filter(|_| program[*inst].call().is_some())
                    && !clearing.clone().any(|&(clear, _)| code.in_loop(id, clear))
                {
                    found.push(*inst);
                } else if clearing.next().is_none() {
                    whole.adds.insert(*family);
                }
            }
            whole.clears.extend(&own.clears);
            whole.asks |= own.asks;
        }
        known.insert(function, whole);
    }
    found.dedup();
    found
}

fn uses_of(facts: &Facts, code: &Code, known: &BTreeMap<FuncId, Uses>, inst: InstId) -> Uses {
    let (program, variation, mut uses) = (code.program, &facts.variation, Uses::default());
    let varies = |value| variation.of(value).is_some_and(|cause| cause.kind == Kind::Thread);
    let slot = |pointer| variation.stores.families.of(program, pointer).filter(|_| varies(pointer));
    match (&program[inst].op, &program[inst].operands[..]) {
        (Op::Store(_), &[value, pointer]) if code.holds_reals(value) && slot(pointer).is_some() => {
            let is_old = |old| code.is_plain_load(old) && code.overlap(old, inst) == Overlap::Evident;
            let side = if code.is_worked_out(value, is_old) { &mut uses.adds } else { &mut uses.clears };
            side.extend(slot(pointer));
        }
        (_, &[pointer, ..]) if code.callee(inst).starts_with("llvm.mem") => uses.clears.extend(slot(pointer)),
        _ => {}
    }
    for body in facts.analysis.bodies(inst) {
        let Some(inner) = known.get(&body) else { continue };
        let passed = variation.stores.families.passed(program, inst, body);
        let outer =
            |family: &Family| passed.iter().find(|pair| pair.0 == *family).map_or(*family, |pair| pair.1);
        // The callee may also serve other callers, which are the ones that give it a thread's place.
        let is_slot = |&value: &Operand| !code.holds_reals(value) && varies(value);
        if program[inst].arguments().iter().any(is_slot) || inner.asks {
            uses.adds.extend(inner.adds.iter().map(outer));
            uses.clears.extend(inner.clears.iter().map(outer));
        }
        uses.asks |= inner.asks;
    }
    uses.asks |= variation.of(Operand::Inst(inst)).is_some_and(|cause| cause.origin == inst);
    uses
}
