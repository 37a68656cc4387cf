//! Gives code that must not checkpoint its own copies of what it calls, so that the originals keep their cuts.
//!
//! The twin of `f` is `f.uncut`. What the module cannot see or copy is left to the [gates](super::gates).

use kerf_ir::annotation::{UNCUT, VERSION};
use kerf_ir::llvm::{Handles, Module, Opcode, Position, Value, ValueMap};
use kerf_ir::memory::Analysis;
use kerf_ir::{ConstantKind, Definition, FuncId, InstId, Operand, Program, Table, is_firmware};

use super::copies::can_copy;
use super::{Firmware, Uncut, uncut_functions};

const SUFFIX: &str = ".uncut";

/// Before any cut is placed.
pub fn give_to_handlers(module: &Module, firmware: &Firmware) {
    // Reading a large module takes a while, and most have no handler.
    let is_marked =
        |function: Value| function.handles_interrupts() || function.has_attribute(Position::Function, UNCUT);
    let has_marks =
        module.global("llvm.global.annotations").is_some() || module.functions().into_iter().any(is_marked);
    if !has_marks && !is_firmware(&module.triple()) {
        return;
    }
    loop {
        let (program, handles) = module.read();
        let uncut = uncut_functions(&program);
        let is_firmware_hook = |id: FuncId| program[id].is_hook() && is_firmware(&program.triple);
        let mut fresh: Vec<_> = (program.bodies())
            .filter(|&id| (uncut[id].is_some() || is_firmware_hook(id)) && !program[id].attributes.uncut)
            .collect();
        if fresh.is_empty() {
            fresh = reached_indirectly(&program, firmware);
        }
        if fresh.is_empty() {
            return;
        }
        let needs_twin = Table::from_fn(uncut.ids(), |id| uncut[id].is_none());
        let mut twins = Twins {
            module,
            program: &program,
            handles: &handles,
            firmware,
            uncut,
            needs_twin,
            pending: Vec::new(),
        };
        fresh.into_iter().for_each(|function| twins.adopt(function));
        twins.finish();
    }
}

/// Neither a pointer nor assembly can be made to name a twin, so their targets lose their cuts.
fn reached_indirectly(program: &Program, firmware: &Firmware) -> Vec<FuncId> {
    let uncut = || program.bodies().filter(|&id| program[id].attributes.uncut);
    let pointers: Vec<_> =
        uncut().flat_map(|id| program[id].insts).filter_map(|inst| called_pointer(program, inst)).collect();
    let mut targets = Vec::new();
    if !pointers.is_empty() {
        let analysis = Analysis::without_summaries(program);
        targets.extend(pointers.into_iter().flat_map(|pointer| analysis.points_to.functions(pointer).0));
    }
    // A naked function has no room to shut the gate.
    let naked = uncut().filter(|&id| program[id].attributes.naked && is_firmware(&program.triple));
    for &operand in naked.flat_map(|id| program[id].insts).flat_map(|inst| &program[inst].operands) {
        match (operand, program.constant(operand)) {
            (Operand::Function(function), _) => targets.push(function),
            (_, Some(ConstantKind::InlineAsm { text, .. })) => {
                let last_words = text
                    .split(['\n', ';'])
                    .filter_map(|line| line.trim().rsplit_once([' ', '\t', ',', '=', '#']));
                targets.extend(last_words.filter_map(|(_, word)| program.function_named(word)));
            }
            _ => {}
        }
    }
    targets.retain(|&id| {
        program[id].has_body() && !program[id].attributes.uncut && !firmware.starts_at(&program[id].name)
    });
    targets.sort_unstable();
    targets.dedup();
    targets
}

pub fn called_pointer(program: &Program, inst: InstId) -> Option<Operand> {
    program[inst].called().filter(|called| matches!(called, Operand::Inst(_) | Operand::Param(_)))
}

struct Twins<'a, 'c> {
    module: &'a Module<'c>,
    program: &'a Program,
    handles: &'a Handles<'c>,
    firmware: &'a Firmware,
    uncut: Table<FuncId, Option<Uncut>>,
    needs_twin: Table<FuncId, bool>,
    /// The functions whose calls are yet to be redirected, each with the way to its twin if it has one.
    pending: Vec<(FuncId, Option<ValueMap<'c>>)>,
}

impl<'c> Twins<'_, 'c> {
    /// Leaves the function itself without cuts.
    fn adopt(&mut self, function: FuncId) {
        self.needs_twin[function] = false;
        self.handles.functions[function].add_string_attribute(Position::Function, UNCUT, VERSION);
        self.pending.push((function, None));
    }

    fn twin(&mut self, function: FuncId) -> Value<'c> {
        let name = self.program[function].name.clone() + SUFFIX;
        self.module.function(&name).unwrap_or_else(|| {
            let (twin, map) = self.module.copy_function(self.handles.functions[function], &name);
            twin.add_string_attribute(Position::Function, UNCUT, VERSION);
            if twin.section().is_empty() && is_firmware(&self.program.triple) {
                // So that the linker can drop it.
                twin.set_section(&format!(".text.{name}"));
            }
            self.pending.push((function, Some(map)));
            twin
        })
    }

    fn finish(mut self) {
        let (program, mut copied) = (self.program, Vec::new());
        // Every copy is made from an original whose calls are as the program has them.
        let mut redirections = Vec::new();
        while let Some((function, map)) = self.pending.pop() {
            copied.extend(map.is_some().then_some(function));
            for (inst, callee) in
                program[function].insts.iter().filter_map(|inst| Some((inst, program.callee(inst)?)))
            {
                let call =
                    map.as_ref().map_or(self.handles.insts[inst], |map| map.value(self.handles.insts[inst]));
                if !program[callee].is_hook() {
                    redirections.extend(self.substitute(callee).map(|substitute| (call, substitute)));
                } else if map.is_some() && call.opcode() == Opcode::LLVMCall {
                    call.erase();
                }
            }
        }
        for (call, substitute) in redirections {
            call.set_operand(call.operands().len() - 1, substitute);
        }
        // Callers were copied before their callees, so those that only handlers used go in one sweep.
        for function in copied.into_iter().filter(|&function| !program[function].exported) {
            let original = self.handles.functions[function];
            if !original.is_used() {
                original.erase_function();
            }
        }
    }

    /// What to call instead of `callee`.
    fn substitute(&mut self, callee: FuncId) -> Option<Value<'c>> {
        let (function, original) = (&self.program[callee], self.handles.functions[callee]);
        let is_exempt =
            self.uncut[callee].is_some() || function.attributes.naked || function.intrinsic().is_some();
        if is_exempt || self.firmware.starts_at(&function.name) || function.definition != Definition::Exact {
            None
        } else if self.needs_twin[callee] && can_copy(original) {
            Some(self.twin(callee))
        } else {
            if self.needs_twin[callee] {
                self.adopt(callee);
            }
            None
        }
    }
}
