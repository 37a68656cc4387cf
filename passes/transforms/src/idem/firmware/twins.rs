//! Gives code that must not checkpoint its own copies of what it calls, so that the originals keep their cuts.
//!
//! The twin of `f` is `f.uncut`. A call of another module's function takes the twin if the link has one. It has
//! none if that function holds no cut, or was not built by kerf, and then the function itself will do.

use kerf_ir::annotation::{UNCUT, VERSION};
use kerf_ir::llvm::{Handles, Linkage, Module, Opcode, Position, Value, ValueMap};
use kerf_ir::memory::Analysis;
use kerf_ir::{Definition, FuncId, InstId, Operand, Predicate, Program, Table, is_firmware};

use super::copies::can_copy;
use super::{Firmware, Uncut, uncut_functions};

const SUFFIX: &str = ".uncut";

/// Before any cut is placed. With `links_later`, other modules may supply twins.
pub fn give_to_handlers(module: &Module, firmware: &Firmware, links_later: bool) {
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
            fresh = reached_through_pointers(&program, firmware);
        }
        if fresh.is_empty() {
            return;
        }
        let needs_twin = Table::from_fn(uncut.ids(), |id| uncut[id].is_none() && !fresh.contains(&id));
        let mut twins = Twins {
            module,
            program: &program,
            handles: &handles,
            firmware,
            uncut,
            needs_twin,
            links_later,
            pending: Vec::new(),
        };
        fresh.into_iter().for_each(|function| twins.adopt(function));
        twins.finish();
    }
}

/// A pointer cannot be made to name a twin for some of its users, so its targets lose their cuts.
fn reached_through_pointers(program: &Program, firmware: &Firmware) -> Vec<FuncId> {
    let uncut = program.bodies().filter(|&id| program[id].attributes.uncut);
    let pointers: Vec<_> =
        uncut.flat_map(|id| program[id].insts).filter_map(|inst| called_pointer(program, inst)).collect();
    if pointers.is_empty() {
        return Vec::new();
    }
    let analysis = Analysis::without_summaries(program);
    let mut targets: Vec<_> =
        pointers.into_iter().flat_map(|pointer| analysis.points_to.functions(pointer).0).collect();
    targets.retain(|&id| {
        program[id].has_body() && !program[id].attributes.uncut && !firmware.starts_at(&program[id].name)
    });
    targets.sort_unstable();
    targets.dedup();
    targets
}

/// The pointer that `inst` calls, unless that is a choice between a function and its twin.
pub fn called_pointer(program: &Program, inst: InstId) -> Option<Operand> {
    program[inst].called().filter(|&called| match called {
        Operand::Inst(choice) => !program[choice].operands.iter().any(
            |&operand| matches!(operand, Operand::Function(twin) if program[twin].name.ends_with(SUFFIX)),
        ),
        _ => matches!(called, Operand::Param(_)),
    })
}

/// After the cuts are placed.
pub fn export(module: &Module, firmware: &Firmware) {
    let (program, handles) = module.read();
    let (uncut, cutting) = (uncut_functions(&program), reaching_cuts(&program));
    let needs_twin = Table::from_fn(uncut.ids(), |id| cutting[id] && uncut[id].is_none());
    let mut twins = Twins {
        module,
        program: &program,
        handles: &handles,
        firmware,
        uncut,
        needs_twin,
        links_later: true,
        pending: Vec::new(),
    };
    for function in
        program.bodies().filter(|&id| handles.functions[id].linkage() == Linkage::LLVMExternalLinkage)
    {
        if twins.needs_twin[function]
            && !firmware.starts_at(&program[function].name)
            && can_copy(handles.functions[function])
        {
            let twin = twins.twin(function);
            twin.set_linkage(Linkage::LLVMExternalLinkage);
        }
    }
    twins.finish();
}

/// Whether each function holds a cut, or calls one by name that does.
fn reaching_cuts(program: &Program) -> Table<FuncId, bool> {
    let mut callers = Table::filled(program.functions.ids(), Vec::new());
    for inst in program.insts.ids() {
        program.callee(inst).inspect(|&callee| callers[callee].push(program.function_of(inst)));
    }
    let mut reaches = Table::filled(program.functions.ids(), false);
    let mut pending: Vec<_> = program.functions.ids().iter().filter(|&id| program[id].is_hook()).collect();
    while let Some(function) = pending.pop() {
        reaches[function] = !program[function].is_hook();
        pending.append(&mut callers[function]);
    }
    reaches
}

struct Twins<'a, 'c> {
    module: &'a Module<'c>,
    program: &'a Program,
    handles: &'a Handles<'c>,
    firmware: &'a Firmware,
    uncut: Table<FuncId, Option<Uncut>>,
    needs_twin: Table<FuncId, bool>,
    links_later: bool,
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
                    redirections.extend(self.substitute(call, callee).map(|substitute| (call, substitute)));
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

    /// What `call` is to call instead of `callee`.
    fn substitute(&mut self, call: Value<'c>, callee: FuncId) -> Option<Value<'c>> {
        let (function, original) = (&self.program[callee], self.handles.functions[callee]);
        let is_exempt =
            self.uncut[callee].is_some() || function.attributes.naked || function.intrinsic().is_some();
        if is_exempt || self.firmware.starts_at(&function.name) {
            None
        } else if function.definition != Definition::Exact {
            self.links_later.then(|| self.twin_if_linked(call, original))
        } else if self.needs_twin[callee] && can_copy(original) {
            Some(self.twin(callee))
        } else {
            if self.needs_twin[callee] {
                self.adopt(callee);
            }
            None
        }
    }

    fn twin_if_linked(&self, call: Value<'c>, original: Value<'c>) -> Value<'c> {
        let (name, builder) = (original.name() + SUFFIX, self.module.context().builder());
        let twin = self.module.function(&name).unwrap_or_else(|| {
            let twin = self.module.add_function(&name, original.symbol_type());
            twin.set_linkage(Linkage::LLVMExternalWeakLinkage);
            twin
        });
        builder.position_before(call);
        builder.select(builder.compare(Predicate::Ne, twin, twin.ty().zero()), twin, original)
    }
}
