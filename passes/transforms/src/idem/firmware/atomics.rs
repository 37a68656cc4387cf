//! Refuses the atomic updates that no cut makes safe.
//!
//! A failure right after an update of persistent memory would repeat it. A checkpoint between an exclusive load and
//! its store may clear the reservation, so that the store never succeeds.

use kerf_ir::llvm::Handles;
use kerf_ir::memory::{Analysis, FunctionMemory};
use kerf_ir::{FuncId, InstId, Op, Program};
use rustc_hash::FxHashSet;

use super::audit::persistent_writes;
use crate::Error;

/// How the names of instructions begin, on Arm, AArch64 and RISC-V.
const LOADS: [&str; 8] = ["ldrex", "ldaex", "ldxr", "ldaxr", "ldxp", "ldaxp", "lr.w", "lr.d"];
const STORES: [&str; 8] = ["strex", "stlex", "stxr", "stlxr", "stxp", "stlxp", "sc.w", "sc.d"];
const UPDATES: [&str; 3] = ["amoadd.", "amoxor.", "amocas."];
const REPEATABLE_UPDATES: [&str; 5] = ["amoswap.", "amoand.", "amoor.", "amomin", "amomax"];

/// The name of the machine's instruction that an intrinsic stands for.
pub fn machine_instruction(program: &Program, inst: InstId) -> Option<&str> {
    let name = program[program.callee(inst)?].intrinsic()?;
    ["arm.", "aarch64.", "riscv."].iter().find_map(|target| name.strip_prefix(target))
}

/// Whether an intrinsic or inline assembly holds an instruction whose name begins with one of these.
pub fn holds(program: &Program, inst: InstId, names: &[&str]) -> bool {
    let text = program.assembly(inst).or_else(|| machine_instruction(program, inst));
    let mut words = text.into_iter().flat_map(|text| text.split([' ', '\t', '\n', ';', ':']));
    words.any(|word| {
        names.iter().any(|name| word.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name)))
    })
}

/// Whether the hook saves all that the pointers given to an intrinsic or to assembly lead to.
fn is_of_saved_memory(memory: &FunctionMemory, inst: InstId) -> bool {
    let program = memory.program;
    let is_saved = |&pointer| {
        let access = memory.write_through(inst, pointer);
        !access.targets.is_empty()
            && memory.off_private_stack(access).and_then(|access| memory.unsaved(access)).is_none()
    };
    let pointers =
        || program[inst].arguments().iter().filter(|&&argument| program.type_of(argument).is_pointer());
    pointers().next().is_some() && pointers().all(is_saved)
}

/// Whether this is one exclusive load or store, which a restart undoes.
pub fn is_saved_exclusive(memory: &FunctionMemory, inst: InstId) -> bool {
    let program = memory.program;
    holds(program, inst, &LOADS) != holds(program, inst, &STORES)
        && !program.assembly(inst).is_some_and(|text| text.trim().contains(['\n', ';']))
        && is_of_saved_memory(memory, inst)
}

fn refuse(program: &Program, insts: &[InstId], fault: &str, advice: &str) -> Result<(), Error> {
    let line = |&inst: &InstId| {
        format!("{}: in {}: {fault}\n", program.show_place(inst), program[program.function_of(inst)].name)
    };
    // An unrolled loop has one fault many times.
    let mut lines: Vec<_> = insts.iter().map(line).collect();
    lines.dedup();
    if lines.is_empty() { Ok(()) } else { Err(Error::Input(lines.concat() + advice)) }
}

pub fn check_atomics(
    analysis: &Analysis,
    handles: &Handles,
    gets_cuts: impl Fn(FuncId) -> bool,
) -> Result<(), Error> {
    let program = analysis.program;
    if program.persistent_sections.is_empty() {
        return Ok(());
    }
    let is_by_hand = |inst: InstId| {
        holds(program, inst, &STORES)
            || holds(program, inst, &UPDATES)
            || holds(program, inst, &REPEATABLE_UPDATES) && handles.insts[inst].is_used()
    };
    let is_update = |&inst: &InstId| match program[inst].op {
        Op::AtomicRmw => handles.insts[inst].is_used() || !handles.insts[inst].is_idempotent_update(),
        Op::CmpXchg => true,
        _ if is_by_hand(inst) => true,
        _ => (program.callee(inst).map(|callee| &program[callee].name))
            .and_then(|name| name.strip_prefix("__atomic_").or(name.strip_prefix("__sync_")))
            .is_some_and(|operation| {
                ["fetch", "exchange", "swap"].iter().any(|word| operation.contains(word))
            }),
    };
    let mut faults = Vec::new();
    for function in program.bodies().filter(|&function| gets_cuts(function)) {
        let updates: Vec<_> = analysis.evolution(function).insts().filter(is_update).collect();
        let Some(memory) = (!updates.is_empty()).then(|| analysis.function(function)) else { continue };
        faults.extend(updates.into_iter().filter(|&inst| match is_by_hand(inst) {
            true => !is_of_saved_memory(&memory, inst),
            false => persistent_writes(&memory, inst).next().is_some(),
        }));
    }
    refuse(
        program,
        &faults,
        "this atomic update may be of persistent memory, and a failure after it would repeat it",
        "use a plain update, which gets a cut, or keep the variable out of the persistent section",
    )
}

/// After the cuts are placed.
pub fn check_reservations(program: &Program) -> Result<(), Error> {
    let in_cut_code =
        program.bodies().filter(|&id| !program[id].attributes.uncut).flat_map(|id| program[id].insts);
    let loads = in_cut_code.filter(|&inst| holds(program, inst, &LOADS) && !holds(program, inst, &STORES));
    refuse(
        program,
        &loads.filter(|&load| is_cut_from_its_store(program, load)).collect::<Vec<_>>(),
        "a checkpoint would come between this exclusive load and its store, which might then never succeed",
        "use an atomic operation of the language, or move the loop to a function that is marked KERF_NO_CHECKPOINT",
    )
}

fn is_cut_from_its_store(program: &Program, load: InstId) -> bool {
    let (mut seen, mut pending) = (FxHashSet::default(), vec![(load, false)]);
    while let Some((inst, is_cut)) = pending.pop() {
        for next in program
            .following(inst)
            .filter(|&next| !holds(program, next, &LOADS) && seen.insert((next, is_cut)))
        {
            match holds(program, next, &STORES) {
                true if is_cut => return true,
                true => {}
                false => pending.push((next, is_cut || program.is_cut(next))),
            }
        }
    }
    false
}
