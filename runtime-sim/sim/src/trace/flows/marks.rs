//! Names a program's loops, variables and allocations, and adds the calls that announce them.

use std::collections::BTreeSet;

use kerf_ir::llvm::{Block, Builder, Handles, Linkage, Module, Opcode, PassOptions, Position, Value};
use kerf_ir::memory::{Analysis, Callee, Object};
use kerf_ir::stream::flows::{Call, Name};
use kerf_ir::stream::{Assignment, Keys, MarkedLoop, endings, library};
use kerf_ir::{Definition, FuncId, InstId, Op, Operand, Program};
use rustc_hash::FxHashMap;

use super::Probe;
use crate::Error;
use crate::instrument::stack_pointer;
use crate::queries::is_variable;

/// `void (i64 probe, ptr, i64)`. It is weak and empty, so the optimiser must assume the worst, and it costs little.
pub const MARK: &str = "kerf.mark";
const FAKE_USE: &str = "llvm.fake.use";

/// The program before it was optimised, with its locals in registers, and the names of what is in it.
pub struct Census {
    pub program: Program,
    /// Each function's key, and whether any file may have a copy.
    pub functions: FxHashMap<FuncId, (String, bool)>,
    /// Each with its ordinal.
    pub loops: Vec<(MarkedLoop, u32)>,
    /// The functions that hold a marked loop or lead to one.
    pub above: BTreeSet<FuncId>,
    pub variables: Vec<Variable>,
    pub calls: Vec<Site>,
}

impl Census {
    /// The one of a chain of calls by which a reader would know it.
    pub fn telling(&self, chain: &[usize]) -> usize {
        *chain.iter().rfind(|&&call| self.calls[call].is_telling).unwrap_or(&chain[chain.len() - 1])
    }
}

pub struct Variable {
    pub object: Object,
    pub name: Name,
    /// Why it can have no versions.
    pub fixed: Option<&'static str>,
}

/// A call that may allocate.
pub struct Site {
    pub inst: InstId,
    pub call: Call,
    pub allocates: bool,
    /// It says more to a reader than the calls within it: it is the user's code, and no wrapper of an allocator.
    pub is_telling: bool,
}

/// What must be read before locals become registers and symbols internal.
#[derive(Default)]
struct Names<'c> {
    functions: FxHashMap<Value<'c>, (String, bool)>,
    variables: FxHashMap<Value<'c>, (Name, Option<&'static str>)>,
    calls: FxHashMap<Value<'c>, Call>,
}

impl<'c> Names<'c> {
    fn read(module: &Module<'c>) -> Self {
        let (program, handles) = module.read();
        let (keys, mut names) = (Keys::new(&program), Self::default());
        for id in program.bodies() {
            let is_inline = program[id].definition != Definition::Exact;
            names.functions.insert(handles.functions[id], (keys.function(id).to_owned(), is_inline));
            names.variables.extend(
                keys.locals(id).into_iter().map(|(local, name)| (handles.insts[local], (name, None))),
            );
            names.calls.extend(keys.calls(id).into_iter().map(|(inst, call)| (handles.insts[inst], call)));
        }
        let variables: Vec<_> = program
            .globals
            .ids()
            .iter()
            .filter(|&id| is_variable(&program[id]))
            .map(|id| (id, keys.global(id)))
            .collect();
        let mut namesakes = FxHashMap::<&Name, usize>::default();
        variables.iter().for_each(|(_, name)| *namesakes.entry(name).or_default() += 1);
        for (id, name) in &variables {
            let global = &program[*id];
            let fixed = match global.definition {
                Definition::Replaceable => Some("it is weak, common or inline"),
                _ if global.section.is_some() => Some("it must stay in its section"),
                _ => (namesakes[name] > 1).then_some("another variable has the same name and size"),
            };
            let name =
                if global.thread_local { Name::ThreadLocal(global.name.clone()) } else { name.clone() };
            names.variables.insert(handles.globals[*id], (name, fixed));
        }
        names
    }
}

pub fn add(module: &mut Module, entry: &str) -> Result<(Census, Vec<Probe>), Error> {
    let names = Names::read(module);
    module.close(|name| name == entry);
    for function in module.functions().into_iter().filter(|function| !function.is_declaration()) {
        if function.linkage() == Linkage::LLVMAvailableExternallyLinkage && function.name().starts_with("_Z")
        {
            function.set_linkage(Linkage::LLVMInternalLinkage);
        }
        if function.has_attribute(Position::Function, "optnone") {
            ["optnone", "noinline"]
                .iter()
                .for_each(|name| function.remove_attribute(Position::Function, name));
        }
        // With `restrict`, an access could pass a mark.
        (0..function.params().len()).for_each(|at| function.remove_attribute(Position::Param(at), "noalias"));
    }
    // This deletes only loads, stores and locals, and makes only phis, so the other handles stay.
    module.run_passes("function(mem2reg)", PassOptions::default())?;
    let (program, handles) = module.read();
    let analysis = Analysis::without_summaries(&program);
    keep_reads(module, &program, &handles);
    let mut marker = Marker::new(module, &handles, &analysis, &names);
    let loops = marker.mark_loops();
    let above = callers(&analysis, loops.iter().map(|each| each.0.function));
    marker.mark_allocations();
    marker.mark_variables(&loops, &above, entry);
    for block in program.bodies().flat_map(|function| endings(&program, function)) {
        marker.at_start(handles.blocks[block], Probe::Ending(program.terminator(block)));
    }
    keep_library_calls(&program, &handles);
    let functions =
        program.bodies().map(|id| (id, names.functions[&handles.functions[id]].clone())).collect();
    let Marker { probes, variables, calls, .. } = marker;
    drop(analysis);
    Ok((Census { program, functions, loops, above, variables, calls }, probes))
}

/// These functions, and all from which a call may lead to one.
fn callers(analysis: &Analysis, start: impl Iterator<Item = FuncId>) -> BTreeSet<FuncId> {
    let (mut seen, mut pending) =
        (rustc_hash::FxHashSet::default(), Vec::from_iter(start.map(Callee::Function)));
    while let Some(callee) = pending.pop() {
        if seen.insert(callee) {
            pending.extend(analysis.calls.callers(callee));
        }
    }
    seen.into_iter()
        .filter_map(|callee| if let Callee::Function(id) = callee { Some(id) } else { None })
        .collect()
}

/// The pass must find the calls that the training saw, so none that takes a pointer may become another.
fn keep_library_calls(program: &Program, handles: &Handles) {
    for (id, inst) in program.insts.iter() {
        let is_library =
            |callee: FuncId| !program[callee].has_body() && program[callee].intrinsic().is_none();
        if program.callee(id).is_some_and(is_library)
            && inst.arguments().iter().any(|&value| program.type_of(value).is_pointer())
        {
            handles.insts[id].remove_attribute(Position::Function, "builtin");
            handles.insts[id].add_attribute(Position::Function, "nobuiltin");
        }
    }
}

/// A build may keep a read whose result goes unused, and crash on a value from the wrong iteration. So the optimiser
/// must drop none here, until [`release_reads`].
fn keep_reads<'c>(module: &Module<'c>, program: &Program, handles: &Handles<'c>) {
    let (builder, fake_use) = (module.context().builder(), module.intrinsic(FAKE_USE, &[]));
    for (id, inst) in program.insts.iter() {
        let calls_library = program.callee(id).is_some_and(|callee| !program[callee].has_body())
            && !program.is_intrinsic_call(id)
            && !inst.is_must_tail()
            && !program[inst.ty].is_void();
        if let Some(next) =
            handles.insts[id].next().filter(|_| calls_library || matches!(inst.op, Op::Load(_)))
        {
            builder.position_before(next);
            builder.call(fake_use, &[handles.insts[id]]);
        }
    }
}

pub fn release_reads(module: &Module) {
    module.function(FAKE_USE).into_iter().flat_map(Value::used_by).for_each(Value::erase);
}

struct Marker<'a, 'c> {
    module: &'a Module<'c>,
    handles: &'a Handles<'c>,
    analysis: &'a Analysis<'a>,
    names: &'a Names<'c>,
    builder: Builder<'c>,
    mark: Value<'c>,
    probes: Vec<Probe>,
    variables: Vec<Variable>,
    calls: Vec<Site>,
}

impl<'a, 'c> Marker<'a, 'c> {
    fn new(
        module: &'a Module<'c>,
        handles: &'a Handles<'c>,
        analysis: &'a Analysis<'a>,
        names: &'a Names<'c>,
    ) -> Self {
        let (context, builder) = (module.context(), module.context().builder());
        let ty = context.void_type().function(&[
            context.int_type(64),
            context.pointer_type(),
            context.int_type(64),
        ]);
        let mark = module.add_function(MARK, ty);
        mark.set_linkage(Linkage::LLVMWeakAnyLinkage);
        ["nounwind", "noinline", "nomerge"]
            .iter()
            .for_each(|name| mark.add_attribute(Position::Function, name));
        builder.position_at_end(mark.append_block(""));
        builder.ret(None);
        let (probes, variables, calls) = Default::default();
        Self { module, handles, analysis, names, builder, mark, probes, variables, calls }
    }

    fn word(&self, value: u64) -> Value<'c> {
        self.module.context().int_type(64).int(value)
    }

    fn emit(&mut self, probe: Probe, range: Option<(Value<'c>, Value<'c>)>) {
        let (address, bytes) = range.unwrap_or((self.module.context().pointer_type().zero(), self.word(0)));
        self.builder.call(self.mark, &[self.word(self.probes.len() as u64), address, bytes]);
        self.probes.push(probe);
    }

    fn before(&mut self, inst: Value<'c>, probe: Probe) {
        self.builder.position_before(inst);
        self.emit(probe, None);
    }

    fn at_start(&mut self, block: Block<'c>, probe: Probe) {
        self.before(block.first_insertion_point(), probe);
    }

    fn mark_loops(&mut self) -> Vec<(MarkedLoop, u32)> {
        let (program, mut all) = (self.analysis.program, Vec::new());
        for function in program.bodies() {
            all.extend(
                MarkedLoop::all(program, function, &self.analysis.evolution(function).control)
                    .into_iter()
                    .zip(0..),
            );
        }
        all.iter().enumerate().for_each(|(number, (marked, _))| self.mark_loop(number, marked));
        all
    }

    fn mark_loop(&mut self, number: usize, marked: &MarkedLoop) {
        let (program, handles) = (self.analysis.program, self.handles);
        let control = &self.analysis.evolution(marked.function).control;
        let (header, assignment) =
            (control.loops[marked.id].header, Assignment::new(program, control, marked));
        for &entry in
            control.cfg.predecessors[header].iter().filter(|&&from| !control.loops.contains(marked.id, from))
        {
            self.builder.position_before(handles.blocks[entry].terminator());
            self.emit(Probe::Enter(number), Some((stack_pointer(self.module, &self.builder), self.word(0))));
        }
        for (at, marker) in marked.markers.iter().enumerate() {
            let (stage, counts) = (marked.position(program, marker.inst), at + 1 == marked.markers.len());
            self.before(handles.insts[marker.inst], Probe::Stage { stage, counts });
        }
        for &block in &control.loops[marked.id].blocks[1..] {
            let stage_after = |&from| marked.position(program, program.terminator(from));
            let mut stages: Vec<_> = control.cfg.predecessors[block].iter().map(stage_after).collect();
            stages.sort_unstable();
            if let Some(&stage) = stages.last().filter(|&last| *last != stages[0]) {
                self.at_start(handles.blocks[block], Probe::Stage { stage, counts: false });
            }
        }
        self.at_start(handles.blocks[header], Probe::Iterate);
        for (from, to) in BTreeSet::from_iter(control.loops.exits(&control.cfg, marked.id)) {
            let (branch, ends_in_call) =
                (program.terminator(from), program[program.terminator(from)].call().is_some());
            let block = match ends_in_call {
                true => handles.blocks[to],
                false => handles.blocks[from].split_edge(handles.blocks[to], "", &self.builder),
            };
            self.at_start(block, Probe::Leave { stage: assignment.stage_of[&branch], branch });
        }
    }

    fn mark_allocations(&mut self) {
        let (analysis, program, handles) = (self.analysis, self.analysis.program, self.handles);
        let allocates = |inst: InstId| {
            program.callee(inst).is_some_and(|callee| {
                !program[callee].has_body() && library::allocator(&program[callee].name).is_some()
            })
        };
        let allocating =
            callers(analysis, program.bodies().filter(|&id| program[id].insts.iter().any(allocates)));
        for (inst, call) in program
            .insts
            .ids()
            .iter()
            .filter_map(|inst| Some((inst, self.names.calls.get(&handles.insts[inst])?)))
        {
            let leads_on = match analysis.bodies_called(inst) {
                Some(Callee::Function(callee)) => allocating.contains(&callee),
                Some(Callee::Set(set)) => {
                    analysis.calls.sets[set].bodies.iter().any(|body| allocating.contains(body))
                }
                None => false,
            };
            if program[inst].call().is_none_or(|call| call.must_tail) || !leads_on && !allocates(inst) {
                continue;
            }
            let (handle, number) = (handles.insts[inst], self.calls.len());
            self.before(handle, Probe::Push(number));
            match handle.next() {
                Some(next) => self.before(next, Probe::Pop(number)),
                None => handle
                    .block()
                    .successors()
                    .into_iter()
                    .for_each(|to| self.at_start(to, Probe::Pop(number))),
            }
            let is_system = program[inst]
                .location
                .is_some_and(|at| program.metadata.files[at.file].contains("/include/"));
            let is_telling = !is_system && !analysis.is_allocator(program.function_of(inst));
            self.calls.push(Site { inst, call: call.clone(), allocates: allocates(inst), is_telling });
        }
    }

    fn announce(
        &mut self,
        object: Object,
        (name, fixed): (Name, Option<&'static str>),
        range: (Value<'c>, Value<'c>),
    ) {
        self.emit(Probe::Variable(self.variables.len()), Some(range));
        self.variables.push(Variable { object, name, fixed });
    }

    fn mark_variables(&mut self, loops: &[(MarkedLoop, u32)], above: &BTreeSet<FuncId>, entry: &str) {
        let (program, handles) = (self.analysis.program, self.handles);
        for &function in above {
            let known = self.variables.len();
            self.mark_locals(function, loops);
            for exit in program[function].insts.iter().filter(|&inst| matches!(program[inst].op, Op::Ret)) {
                (known..self.variables.len())
                    .for_each(|number| self.before(handles.insts[exit], Probe::Gone(number)));
            }
        }
        let Some(start) = self.module.function(entry).filter(|entry| !entry.is_declaration()) else { return };
        self.builder.position_before(start.blocks()[0].first_insertion_point());
        for (id, global) in program.globals.iter() {
            if let Some(name) = self.names.variables.get(&handles.globals[id]) {
                self.announce(
                    Object::Global(id),
                    name.clone(),
                    (handles.globals[id], self.word(global.bytes.unwrap_or(0))),
                );
            }
        }
    }

    fn mark_locals(&mut self, function: FuncId, loops: &[(MarkedLoop, u32)]) {
        let (program, handles) = (self.analysis.program, self.handles);
        let control = &self.analysis.evolution(function).control;
        for local in program[function].insts {
            let (Op::Alloca { element_bytes }, handle) = (&program[local].op, handles.insts[local]) else {
                continue;
            };
            let Some(name) = self.names.variables.get(&handle).cloned() else { continue };
            self.builder.position_before(handle.next().expect("a local is no terminator"));
            let count = self.builder.resize(handle.operands()[0], self.word(0).ty());
            let range =
                (handle, self.builder.binary(Opcode::LLVMMul, count, self.word(element_bytes.unwrap_or(0))));
            let markers = handle.used_by().into_iter().filter(|user| user.is_lifetime_marker());
            if !matches!(name.0, Name::Scoped { .. }) {
                self.announce(Object::Local(local), name, range);
                markers.for_each(Value::erase);
                continue;
            }
            let mut own = loops.iter().map(|each| &each.0).filter(|marked| marked.function == function);
            if own.any(|marked| {
                marked.scoped_locals(program, control).contains(&local)
                    && !marked.is_within_a_stage(program, control, local)
            }) {
                let is_start = |marker: &Value| {
                    marker.named_callee().is_some_and(|callee| callee.name().contains(".start"))
                };
                let markers: Vec<_> = markers.collect();
                for start in markers.iter().copied().filter(is_start) {
                    self.builder.position_before(start.next().expect("a marker is no terminator"));
                    self.announce(Object::Local(local), name.clone(), range);
                }
                // Another local could otherwise share its bytes.
                markers.into_iter().for_each(Value::erase);
            }
        }
        for param in program[function].params {
            let Some(bytes) = program[param].attributes.byval else { continue };
            self.builder
                .position_before(handles.blocks[program[function].blocks.first()].first_insertion_point());
            let name = Name::Other(format!("argument {}", program.show_operand(Operand::Param(param))));
            self.announce(Object::Copy(param), (name, None), (handles.params[param], self.word(bytes)));
        }
    }
}
