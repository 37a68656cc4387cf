//! Takes a training's word for what a loop does to memory, and does this file's share for the loops that do so.
//!
//! Which buffers get versions is decided in the loop's own file. Every other file prepares for all that may: the
//! candidates, which follow from the flows alone.

use std::collections::{BTreeMap, BTreeSet};

use kerf_ir::llvm::{Linkage, Module, Position};
use kerf_ir::memory::Conduct;
use kerf_ir::stream::flows::{Buffer, Call, Flows, LoopFlows, MOST_AGES, Name, Point};
use kerf_ir::stream::{Keys, digest, has_types, library};
use kerf_ir::{Definition, FuncId, Program};
use kerf_machine::Machine;

use super::functions::Duties;
use super::plan::{Plan, Tie};
use super::registry::{RECORD_BYTES, Registry, variable};
use crate::staging::redirect::ENTRY_WORDS;
use crate::staging::{Body, Entry};

/// The buffers of one loop that may get versions.
pub struct Table<'a> {
    pub symbol: String,
    /// Each with its position among the loop's buffers.
    pub entries: Vec<(usize, &'a Buffer, Entry)>,
}

pub fn entry_for(number: usize, buffer: &Buffer, has_marks: bool) -> Entry {
    let global = if let Name::Global { name, .. } = &buffer.name { Some(name.clone()) } else { None };
    Entry { number, global, has_marks, has_spare: has_marks && buffer.takes_lines }
}

pub fn declare_table(module: &Module, symbol: &str, entries: usize, shared: bool) {
    variable(module, symbol, (8 * ENTRY_WORDS * entries) as u64, shared, true);
}

impl<'a> Table<'a> {
    pub fn of(trained: &'a LoopFlows) -> Self {
        let parallel = trained.parallel();
        let candidates = trained
            .buffers
            .iter()
            .enumerate()
            .filter(|(_, buffer)| trained.doubt().is_none() && buffer.is_candidate(&parallel));
        let entries: Vec<_> = candidates
            .enumerate()
            .map(|(number, (at, buffer))| {
                (at, buffer, entry_for(number, buffer, buffer.may_need_marks(&parallel)))
            })
            .collect();
        let contents = entries.iter().map(|(_, buffer, entry)| {
            format!("{:?}", (&buffer.name, &buffer.redirected, &buffer.freed_in, entry.has_marks))
        });
        let text = format!("{} {} {}", trained.function, trained.ordinal, contents.collect::<String>());
        Self { symbol: format!("kerf.versions.{}", digest(&text)), entries }
    }

    /// The symbols that say that the files concerned with a buffer were built with these flows.
    pub fn requirements(&self, buffer: &Buffer) -> Vec<String> {
        let global = matches!(buffer.name, Name::Global { .. }).then(|| format!("{:?}", buffer.name));
        buffer.required.iter().chain(&global).map(|key| self.ready(key)).collect()
    }

    fn ready(&self, key: &str) -> String {
        format!("kerf.ready.{}", digest(&format!("{} {key}", self.symbol)))
    }
}

/// The name of a buffer's record, and its offset there.
pub fn record_of(name: &Name) -> (String, u64) {
    match name {
        Name::Heap { calls, age } => {
            (format!("kerf.buffer.{}", digest(&format!("{calls:?}"))), RECORD_BYTES * u64::from(*age))
        }
        _ => (format!("kerf.buffer.{}", digest(&format!("{name:?}"))), 0),
    }
}

pub fn declare_record<'c>(module: &Module<'c>, name: &Name, shared: bool) -> kerf_ir::llvm::Value<'c> {
    let ages = if matches!(name, Name::Heap { .. }) { MOST_AGES } else { 1 };
    variable(
        module,
        &record_of(name).0,
        RECORD_BYTES * u64::from(ages),
        shared,
        matches!(name, Name::Local { .. }),
    )
}

/// Whether a function is none of the trained program's, or one whose body this file cannot count on.
pub fn is_library(flows: &Flows, program: &Program, function: FuncId) -> bool {
    let has_one_body = || flows.role_of(&program[function].name).is_some_and(|role| !role.inline);
    !(has_one_body() || program[function].has_body() && flows.knows(&program[function].name))
}

/// What this file has been prepared for.
#[derive(Default)]
pub struct Share {
    /// The key of each function, by its name.
    pub keys: BTreeMap<String, String>,
    pub duties: Duties,
}

/// Checks that the flows are of this code, and has it record its buffers. With `shares` there are other files.
pub fn take_part(module: &Module, flows: &Flows, shares: bool) -> Result<Share, String> {
    let (program, handles) = module.read();
    let keys = Keys::new(&program);
    flows.ensure_fresh(&program, &keys, !shares)?;
    let listed: Vec<_> =
        program.bodies().filter(|&id| flows.functions.contains_key(keys.function(id))).collect();
    let mut share = Share::default();
    for &id in &listed {
        // At -O0 every function has one of these, and none has types.
        let is_optimised = !["noinline", "alwaysinline"]
            .iter()
            .any(|name| handles.functions[id].has_attribute(Position::Function, name));
        if is_optimised && flows.functions[keys.function(id)].typed && !has_types(&program, id) {
            let name = &program[id].name;
            return Err(format!(
                "`{name}` was trained with strict aliasing; remove it and train with -fno-strict-aliasing too"
            ));
        }
        share.keys.insert(program[id].name.clone(), keys.function(id).to_owned());
        share
            .duties
            .settles
            .extend(flows.functions[keys.function(id)].inside.then(|| program[id].name.clone()));
    }
    let tables: Vec<_> =
        flows.loops.iter().map(Table::of).filter(|table| !table.entries.is_empty()).collect();
    let mut ready = BTreeSet::new();
    for table in &tables {
        for (_, buffer, entry) in &table.entries {
            for &id in listed.iter().filter(|&&id| buffer.redirected.contains(keys.function(id))) {
                declare_table(module, &table.symbol, table.entries.len(), shares);
                share.duties.redirect(&program[id].name, &table.symbol, entry);
            }
            ready.extend(
                listed
                    .iter()
                    .map(|&id| keys.function(id))
                    .filter(|key| buffer.required.contains(*key))
                    .map(|key| table.ready(key)),
            );
            let is_here = program
                .globals
                .iter()
                .any(|(id, global)| global.definition == Definition::Exact && keys.global(id) == buffer.name);
            ready.extend(is_here.then(|| table.ready(&format!("{:?}", buffer.name))));
        }
    }
    ready.iter().filter(|_| shares).for_each(|symbol| _ = variable(module, symbol, 8, true, false));
    // Another file's copy of an inline function may have been built without the pass.
    for function in listed.iter().filter(|_| !tables.is_empty()).map(|&id| handles.functions[id]) {
        let is_changed =
            function.name().starts_with("_Z") || share.duties.redirects.contains_key(&function.name());
        if function.linkage() == Linkage::LLVMLinkOnceODRLinkage
            || function.linkage() == Linkage::LLVMAvailableExternallyLinkage && is_changed
        {
            function.set_linkage(Linkage::LLVMInternalLinkage);
            module.set_group(function, None);
        }
    }
    let names = tables.iter().flat_map(|table| &table.entries).map(|entry| match &entry.1.name {
        Name::Heap { calls, .. } => Name::Heap { calls: calls.clone(), age: 0 },
        name => name.clone(),
    });
    let registry = Registry { module, program: &program, handles: &handles, shares };
    for (_, buffer, _) in tables.iter().flat_map(|table| &table.entries) {
        let Name::Heap { age, .. } = buffer.name else { continue };
        let freeing = listed.iter().filter(|&&id| buffer.freed_in.contains(keys.function(id)));
        let frees =
            |&inst: &_| program.callee(inst).is_some_and(|callee| library::frees(&program[callee].name));
        for call in freeing.flat_map(|&id| program[id].insts).filter(frees) {
            let record = declare_record(module, &buffer.name, shares);
            (0..=age).for_each(|younger| registry.release(call, record, RECORD_BYTES * u64::from(younger)));
        }
    }
    register(&registry, &keys, &listed, &names.collect());
    Ok(share)
}

fn register(registry: &Registry, keys: &Keys, listed: &[FuncId], names: &BTreeSet<Name>) {
    let record = |name: &Name| declare_record(registry.module, name, registry.shares);
    let flag = |call: &Call| format!("kerf.calling.{}", digest(&format!("{call:?}")));
    let chains = || {
        names.iter().filter_map(|name| {
            if let Name::Heap { calls, .. } = name { Some((name, calls.split_last()?)) } else { None }
        })
    };
    for &function in listed.iter().filter(|_| !names.is_empty()) {
        for (inst, call) in keys.calls(function) {
            if chains().any(|(_, (_, leading))| leading.contains(&call)) {
                registry.leading_call(inst, &flag(&call));
            }
            for (name, (_, leading)) in chains().filter(|(_, (last, _))| **last == call) {
                registry.allocation(inst, &Vec::from_iter(leading.iter().map(flag)), record(name));
            }
        }
        let is_owner =
            |name: &Name| matches!(name, Name::Local { function: key, .. } if key == keys.function(function));
        for (local, name) in names.iter().any(is_owner).then(|| keys.locals(function)).into_iter().flatten() {
            names.contains(&name).then(|| registry.local(local, record(&name)));
        }
    }
    for (id, global) in registry.program.globals.iter() {
        // A static of another file may have the same name and size, if the loop has nothing to do with it.
        let is_wanted = global.definition == Definition::Exact && !global.constant && !global.thread_local;
        if is_wanted && names.contains(&keys.global(id)) {
            registry.global(id, record(&keys.global(id)));
        }
    }
}

/// The loop's buffers, with no dependences for those of which each iteration has its own.
pub fn shared_buffers(trained: &LoopFlows) -> Vec<Buffer> {
    let mut all = trained.buffers.clone();
    all.iter_mut()
        .filter(|buffer| matches!(buffer.name, Name::Scoped { .. }))
        .for_each(|buffer| buffer.dependences.clear());
    all
}

/// The stages that errno and thread-locals bind to the thread that reached the loop, and why.
pub fn thread_ties(trained: &LoopFlows) -> Vec<Tie> {
    let mut ties = Vec::new();
    for buffer in &trained.buffers {
        let stages =
            || buffer.dependences.iter().flat_map(|each| [each.from, each.to]).filter_map(Point::stage);
        // The errno that the loop leaves is kept anyway, if only libraries set it and in one stage.
        let only_leaves =
            buffer.dependences.iter().all(|each| each.to == Point::After) && !trained.uses_errno;
        let binds = matches!(buffer.name, Name::ThreadLocal(_))
            || buffer.name == Name::Errno && !(only_leaves && stages().min() == stages().max());
        if let Some((first, last)) = stages().min().zip(stages().max()).filter(|_| binds) {
            let cause =
                format!("the {}, which belongs to one thread", buffer.dependences[0].describe(&buffer.label));
            ties.push(Tie { first, last, cause, assumption: None });
        }
    }
    ties
}

/// Whether versions had better stay out of the cluster's L1. They last for the whole loop, so they would end up with
/// all of it, and leave none for the larger memory that the stages allocate to work in.
pub fn versions_crowd_l1(trained: &LoopFlows, plan: &Plan, machine: &Machine) -> bool {
    let versions: f64 = plan.versions.iter().map(|each| trained.buffers[each.buffer].bytes as f64).sum();
    let working = trained.stages.iter().map(|stage| stage.allocated).max().unwrap_or(0) as f64;
    let overflows = f64::from(machine.cores) * (versions + working) > machine.memory.l1.room() as f64;
    machine.memory.hierarchy && overflows && 0.0 < versions && versions < working
}

/// What the training saw of ways out.
pub fn exit_ties(trained: &LoopFlows) -> Vec<Tie> {
    let mut ties = Vec::new();
    for (last, stage) in trained.stages.iter().enumerate().rev() {
        if let Some(place) = stage.leaves.as_ref().filter(|_| last > 0) {
            let cause = format!(
                "the exit at {place}, which is decided in stage {last}; decide it in the first stage"
            );
            ties.push(Tie { first: 0, last, cause, assumption: None });
        }
        if let Some((place, first)) = stage.ends.as_ref().zip(trained.output_ahead_of(last)) {
            let output = trained.stages[first].writes.as_deref().unwrap_or_default();
            ties.push(Tie {
                first,
                last,
                cause: format!("the end of the program at {place}, which the {output} would pass"),
                assumption: None,
            });
        }
    }
    ties
}

/// Replaces what the analysis fears of each call with what the training saw. Any call may still write or end the
/// program, so a crash or an ending waits for those before it.
pub fn adopt_conduct(body: &mut Body, trained: &LoopFlows, stage_of: &[usize]) {
    for (node, &stage) in body.nodes.iter_mut().zip(stage_of) {
        let program = body.program;
        let is_call = program[node.inst].call().is_some()
            && program.callee(node.inst).is_none_or(|callee| program[callee].intrinsic().is_none());
        node.conduct &= Conduct::SETS_ERRNO | Conduct::INPUT;
        if is_call && !node.is_marker {
            node.conduct |= Conduct::PRINTS
                | if trained.stages[stage].reads { Conduct::READS_FILE } else { Conduct::empty() };
        }
    }
    body.conduct = body.nodes.iter().map(|node| node.conduct).collect();
}
