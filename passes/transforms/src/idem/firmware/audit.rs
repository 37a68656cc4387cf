//! Says what cuts cannot make safe in firmware.

use std::collections::BTreeSet;

use kerf_ir::memory::{Access, Analysis, FunctionMemory, Mode, Object};
use kerf_ir::{FuncId, InstId, Operand, Program, gate, is_firmware, is_part_of_section};

use super::handlers::{by_name, vectors};
use super::twins::called_pointer;
use super::{Firmware, Uncut, uncut_functions};
use crate::idem::{NAME, VERIFY_IDEM};
use crate::walks::reachable;
use crate::{Error, Remark, RemarkKind};

pub fn persistent_writes(memory: &FunctionMemory, inst: InstId) -> impl Iterator<Item = Access> {
    let writes = memory.own_accesses(inst).into_iter().filter(|access| access.mode == Mode::Write);
    writes.filter_map(|write| memory.unsaved(memory.off_private_stack(write)?))
}

/// With a misspelt section nothing would be cut. One module of many can only tell by a section of nearly that name.
pub fn check_sections(program: &Program, whole_program: bool) -> Result<(), Error> {
    let placed = || {
        let variables = program.globals.iter().filter(|(_, global)| !global.name.starts_with("llvm."));
        variables
            .filter_map(|(id, global)| Some((id, global.section.as_deref().filter(|_| !global.constant)?)))
    };
    let bare = |name: &str| name.trim_matches(['.', '_']).to_lowercase();
    for wanted in &program.persistent_sections {
        let is_alone =
            whole_program && !program.globals.ids().iter().any(|id| program.is_in_persistent_section(id));
        let is_meant = |&(id, section): &(_, &str)| {
            !program.is_in_persistent_section(id)
                && (is_alone || is_part_of_section(&bare(section), &bare(wanted)))
        };
        let is_used = placed().any(|(_, section)| is_part_of_section(section, wanted));
        if let Some((variable, section)) = placed().find(is_meant).filter(|_| !is_used) {
            let user = program
                .insts
                .ids()
                .iter()
                .find(|&inst| program[inst].operands.contains(&Operand::Global(variable)));
            return Err(Error::Input(format!(
                "{}no variable is in the section of persistent={wanted}, and {} is in '{section}'; did you mean persistent={section}?",
                user.map(|inst| program.show_place(inst) + ": ").unwrap_or_default(),
                program[variable].name
            )));
        }
    }
    Ok(())
}

/// `root` and the functions that it reaches by the calls that are to be followed.
fn closure(
    analysis: &Analysis,
    root: FuncId,
    follows: impl Fn(InstId) -> bool,
    stops_at: impl Fn(FuncId) -> bool,
) -> BTreeSet<FuncId> {
    let program = analysis.program;
    let is_entered = |&function: &FuncId| program[function].has_body() && !stops_at(function);
    let callees = |inst| {
        let pointed_to = called_pointer(program, inst).map(|pointer| analysis.points_to.functions(pointer).0);
        program.callee(inst).into_iter().chain(pointed_to.into_iter().flatten())
    };
    reachable(Some(root).filter(is_entered), |function| {
        program[function].insts.iter().filter(|&inst| follows(inst)).flat_map(callees).filter(is_entered)
    })
}

fn roots(program: &Program) -> impl Iterator<Item = (FuncId, Uncut)> {
    let uncut = uncut_functions(program);
    program.bodies().filter_map(move |id| {
        Some((id, uncut[id].filter(|kind| !matches!(kind, Uncut::Callee | Uncut::Helper))?))
    })
}

pub fn report(analysis: &Analysis, firmware: &Firmware, remarks: &mut Vec<Remark>) {
    let program = analysis.program;
    for (root, kind) in roots(program) {
        let functions = closure(
            analysis,
            root,
            |_| true,
            |id| firmware.starts_at(&program[id].name) || program[id].is_hook(),
        );
        remarks.extend(writes(analysis, root, kind, &functions));
        let insts = || functions.iter().flat_map(|&function| program[function].insts);
        let starts = |inst| {
            program.callee(inst).is_some_and(|callee| {
                firmware.starts_at(&program[callee].name)
                    || ["_start", "__main"].contains(&&*program[callee].name)
            })
        };
        if program[root].name.to_lowercase().contains("reset")
            && kind == Uncut::StartUp
            && !program[root].attributes.naked
            && !insts().any(starts)
        {
            let message = "this start-up code does not call main, so nothing that it calls will checkpoint; \
                           name the application's first function with start=NAME, and keep that from being inlined";
            remarks.push(
                Remark::on_function(NAME, RemarkKind::Missed, "NoStart", program, root, message.into())
                    .unasked(),
            );
        }
        // Firmware has the gate for this.
        let is_unknown = |&inst: &InstId| {
            !is_firmware(&program.triple)
                && called_pointer(program, inst)
                    .is_some_and(|pointer| analysis.points_to.functions(pointer).1)
        };
        for inst in insts().filter(is_unknown) {
            let message = format!(
                "{} must not checkpoint, but calls through a pointer that is set elsewhere; mark its targets KERF_NO_CHECKPOINT",
                program[root].name
            );
            remarks.push(
                Remark::on_inst(NAME, RemarkKind::Missed, "UnknownHandler", program, inst, message).unasked(),
            );
        }
    }
    let elsewhere =
        vectors(program).into_iter().filter(|&id| !program[id].has_body() && is_firmware(&program.triple));
    let marked: Vec<_> = program.annotated(kerf_ir::annotation::NO_CHECKPOINT).collect();
    for handler in elsewhere.filter(|&id| {
        by_name(&program[id]).is_none()
            && !marked.contains(&Operand::Function(id))
            && !firmware.starts_at(&program[id].name)
    }) {
        let message = "the vector table names this function, which its own module cannot know; declare it KERF_NO_CHECKPOINT";
        remarks.push(
            Remark::on_function(NAME, RemarkKind::Missed, "UnknownHandler", program, handler, message.into())
                .unasked(),
        );
    }
}

/// The persistent variables that `functions` write by name. It is for the programmer to keep those consistent.
fn writes(analysis: &Analysis, root: FuncId, kind: Uncut, functions: &BTreeSet<FuncId>) -> Option<Remark> {
    let program = analysis.program;
    let (mut names, mut first) = (BTreeSet::new(), None);
    let persists =
        |global| program.persistent_sections.is_empty() || program.is_in_persistent_section(global);
    for memory in functions.iter().map(|&function| analysis.function(function)) {
        for write in memory.insts().flat_map(|inst| persistent_writes(&memory, inst)) {
            for (object, _) in write.targets.iter() {
                if let Object::Global(global) = analysis.points_to.objects[object].object
                    && persists(global)
                {
                    names.insert(program[global].name.as_str());
                    first.get_or_insert(write.inst);
                }
            }
        }
    }
    let names: Vec<_> = names.into_iter().collect();
    let (cause, why) = kind.words();
    let message = format!(
        "{} never checkpoints, as {why}, but writes persistent data, which a restart does not undo: {}",
        program[root].name,
        names.join(", ")
    );
    let remark = Remark::on_inst(NAME, RemarkKind::Missed, "UncutWrites", program, first?, message);
    Some(
        Remark { function: program[root].name.clone(), ..remark }
            .arg("cause", cause)
            .arg("variables", names)
            .unasked(),
    )
}

/// The cuts that code which must not checkpoint reaches in its callees. One in its own body is meant.
pub fn stray_cuts(analysis: &Analysis) -> Vec<(InstId, Remark)> {
    let program = analysis.program;
    let mut found = Vec::new();
    for (root, kind) in roots(program).filter(|root| root.1 != Uncut::StartUp) {
        let stops_at = |id: FuncId| program[id].name == "main" || program[id].is_hook();
        let is_gated = |inst: InstId| inst.0 > 0 && gate::is_access(program, InstId(inst.0 - 1));
        let with_gate_open = closure(analysis, root, |call| !is_gated(call), stops_at);
        let callees = closure(analysis, root, |_| true, stops_at);
        let insts =
            callees.into_iter().filter(|&callee| callee != root).flat_map(|callee| program[callee].insts);
        let is_taken = |cut: InstId| !is_gated(cut) || with_gate_open.contains(&program.function_of(cut));
        for cut in insts.filter(|&inst| program.is_cut(inst) && is_taken(inst)) {
            let message =
                format!("{} reaches this cut, and must not, as {}", program[root].name, kind.words().1);
            found.push((
                cut,
                Remark::on_inst(VERIFY_IDEM.name, RemarkKind::Missed, "StrayCut", program, cut, message),
            ));
        }
    }
    found
}
