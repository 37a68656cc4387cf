//! From what the follower saw to flows: names for the buffers, dependences by offset, and the functions concerned.

use std::collections::{BTreeMap, BTreeSet};

use kerf_ir::graph::Kind;
use kerf_ir::memory::{Analysis, Callee, FunctionMemory, Mode, Object, Targets};
use kerf_ir::stream::flows::{
    Buffer, Call, Dependence, FORMAT, Flows, INDIRECT_CALL, LoopFlows, Name, Point, Role, StageFlows,
};
use kerf_ir::stream::{MarkedLoop, functions_within, has_types, library, may_touch, reads_line, scatters};
use kerf_ir::{FuncId, InstId, Op};

use super::follower::{Origin, Record, Seen, SeenBuffer};
use super::marks::Census;
use super::{Probe, Subject, Training};
use crate::Error;
use crate::trace::all_unseen;

/// With fewer iterations, what came only from the first may well come from any.
const LEAST_TO_TELL_THE_FIRST: u64 = 4;

struct Summary<'a> {
    subject: &'a Subject,
    census: &'a Census,
    analysis: &'a Analysis<'a>,
    seen: &'a Seen,
    /// Those of each of its buffers.
    records: Vec<Vec<&'a Record>>,
    /// The functions whose code the flows rest on, and whether a loop may call them.
    listed: BTreeMap<FuncId, bool>,
}

pub fn summarise(subject: &Subject, seen: Seen) -> Result<Training, Error> {
    if seen.overflowed {
        return Err(Error::Trace(format!("its marked loops ran more than {} iterations", u32::MAX)));
    }
    let (census, analysis) = (&subject.census, Analysis::for_c(&subject.census.program));
    let listed = census.above.iter().map(|&function| (function, false)).collect();
    let mut records = vec![Vec::new(); seen.buffers.len()];
    seen.records.iter().for_each(|record| records[record.finding.buffer as usize].push(record));
    let mut summary = Summary { subject, census, analysis: &analysis, seen: &seen, records, listed };
    let loops = census
        .loops
        .iter()
        .enumerate()
        .map(|(number, (marked, ordinal))| summary.of_loop(number, marked, *ordinal))
        .collect();
    // A file by itself cannot tell its static function from another's of the same name, except by the hash.
    let name = |function: FuncId| kerf_ir::stream::stem(&census.program[function].name);
    let names: BTreeSet<_> = summary.listed.keys().copied().map(name).collect();
    let mut functions = BTreeMap::<String, Role>::new();
    for function in census.program.bodies().filter(|&function| names.contains(&name(function))) {
        let (key, inline) = census.functions[&function].clone();
        let role = functions.entry(key).or_insert(Role { inline, ..Role::default() });
        role.typed |= has_types(&census.program, function);
        role.inside |= summary.listed.get(&function) == Some(&true);
    }
    let unseen = all_unseen(&seen.unseen);
    Ok(Training { flows: Flows { format: FORMAT, runs: 1, functions, loops }, unseen })
}

impl Summary<'_> {
    fn key(&self, function: FuncId) -> String {
        self.census.functions[&function].0.clone()
    }

    fn describe(&self, site: u32) -> String {
        let program = &self.subject.optimised;
        match self.subject.probes[site as usize] {
            Probe::Call(inst) if program.callee(inst).is_none() => {
                format!("{INDIRECT_CALL} at {}", program.show_place(inst))
            }
            Probe::Access { inst, .. } | Probe::Call(inst) => program.describe(inst),
            _ => "call of a library".into(),
        }
    }

    fn of_loop(&mut self, number: usize, marked: &MarkedLoop, ordinal: u32) -> LoopFlows {
        let (program, seen) = (&self.census.program, &self.seen.loops[number]);
        let control = &self.analysis.evolution(marked.function).control;
        let within = functions_within(self.analysis, marked.insts(program, control));
        self.listed.extend(within.iter().map(|&function| (function, true)));
        let mut buffers = Vec::<Buffer>::new();
        for (at, each) in self.seen.buffers.iter().enumerate().filter(|(_, each)| each.marked_loop == number)
        {
            let mut buffer = self.named(each.origin);
            self.add_facts(&mut buffer, each);
            buffer.dependences = self.dependences(at, &buffer.name, seen.longest >= LEAST_TO_TELL_THE_FIRST);
            if matches!(buffer.name, Name::ThreadLocal(_)) {
                // Each thread's own will do as scratch storage, or while it is as it began.
                let is_written = buffer.dependences.iter().any(|each| each.kind != Kind::Flow);
                let differs = is_written || seen.changed.contains(&each.origin);
                buffer
                    .dependences
                    .retain(|each| each.kind == Kind::Flow && (differs || each.from != Point::Before));
            }
            if let Origin::Heap { context, .. } = each.origin {
                for &call in &self.seen.contexts[context] {
                    self.listed.entry(program.function_of(self.census.calls[call].inst)).or_default();
                }
            }
            if buffer.dependences.iter().any(|each| each.collides(&marked.parallel)) {
                self.add_functions(&mut buffer, each.origin, &within, marked);
            }
            match buffers.iter_mut().find(|known| known.name == buffer.name) {
                Some(known) => known.dependences.extend(buffer.dependences),
                None => buffers.push(buffer),
            }
        }
        for dead in seen
            .dead
            .iter()
            .map(|&origin| self.named(origin))
            .filter(|dead| !matches!(dead.name, Name::Scoped { .. }))
        {
            let at = buffers.iter().position(|known| known.name == dead.name).unwrap_or(buffers.len());
            buffers.extend((at == buffers.len()).then_some(dead));
            buffers[at].fixed = Some(
                "a library has sometimes freed it, or an exception ended it, when the loop begins".into(),
            );
        }
        if buffers.iter().any(|buffer| buffer.is_candidate(&marked.parallel)) {
            self.list_suppliers(within.iter().copied().chain([marked.function]));
        }
        let place = |inst: Option<InstId>| inst.map(|inst| program.show_place(inst));
        let stages = seen.stages.iter().zip(&marked.parallel).map(|(stage, &parallel)| StageFlows {
            parallel,
            cycles: stage.cycles,
            allocated: stage.allocated,
            reads: stage.reads,
            writes: stage.writes.map(|site| self.describe(site)),
            ends: place(stage.ends),
            leaves: place(stage.leaves),
        });
        LoopFlows {
            function: self.key(marked.function),
            ordinal,
            place: control.loops.place(program, marked.id),
            iterations: seen.iterations,
            longest: seen.longest,
            nested: seen.nested,
            uses_errno: seen.uses_errno,
            stages: stages.collect(),
            buffers,
        }
    }

    /// Which functions touch a buffer also rests on the code that stores the pointers which these may load.
    fn list_suppliers(&mut self, readers: impl Iterator<Item = FuncId>) {
        let (analysis, program) = (self.analysis, &self.census.program);
        let moves_pointer = |&inst: &InstId| match program[inst].op {
            Op::Load(_) => program[program[inst].ty].is_pointer(),
            Op::Store(_) => program.type_of(program[inst].operands[0]).is_pointer(),
            _ => program.calls_intrinsic(inst, &["memcpy", "memmove"]),
        };
        let reached = |function: FuncId, mode: Mode| {
            let (memory, mut all) = (analysis.function(function), Targets::default());
            let accesses = memory.insts().filter(moves_pointer).flat_map(|inst| memory.own_accesses(inst));
            accesses.filter(|access| access.mode == mode).for_each(|access| all.add(&access.targets));
            all
        };
        let mut loaded = Targets::default();
        readers.for_each(|function| loaded.add(&reached(function, Mode::Read)));
        for function in program.bodies().filter(|&function| reached(function, Mode::Write).may_meet(&loaded))
        {
            self.listed.entry(function).or_default();
        }
    }

    fn named(&self, origin: Origin) -> Buffer {
        let (program, calls) = (&self.census.program, &self.census.calls);
        let from = |call: usize| match calls[call].call.callee.starts_with("_Z") {
            true => format!("memory allocated at {}", program.show_place(calls[call].inst)),
            false => Object::Heap(calls[call].inst).describe(program),
        };
        let site = |call: usize| {
            let Call { function, callee, ordinal } = &calls[call].call;
            format!("{function} {callee} {ordinal}")
        };
        let other = |label: &str| (Name::Other(label.into()), label.to_owned());
        let (name, label) = match origin {
            Origin::Variable(at) => {
                let variable = &self.census.variables[at];
                let buffer = Buffer::new(variable.name.clone(), variable.object.describe(program), 0);
                return Buffer { fixed: variable.fixed.map(Into::into), ..buffer };
            }
            Origin::Outer(at) => {
                other(&format!("{} in an outer call", self.census.variables[at].object.describe(program)))
            }
            Origin::Heap { context, age } => {
                let chain = &self.seen.contexts[context];
                let label = from(self.census.telling(chain))
                    + &if age == 0 { String::new() } else { format!(" (the last but {age})") };
                (
                    Name::Heap { calls: chain.iter().map(|&call| calls[call].call.clone()).collect(), age },
                    label,
                )
            }
            Origin::Many(call) => (Name::Other(site(call)), format!("one of many blocks of {}", from(call))),
            Origin::Allocated(Some(call)) => (Name::Allocated(site(call)), from(call)),
            Origin::Allocated(None) => {
                (Name::Allocated("library".into()), "memory that a library allocates".into())
            }
            Origin::Errno => (Name::Errno, "errno".into()),
            Origin::Library => other("a stream, or a library's state"),
            Origin::Output => other("standard output and error"),
            Origin::Files => other("a file"),
        };
        Buffer::new(name, label, 0)
    }

    fn add_facts(&self, buffer: &mut Buffer, seen: &SeenBuffer) {
        let described = |sites: &BTreeMap<usize, u32>| {
            sites.iter().map(|(&stage, &site)| (stage, self.describe(site))).collect()
        };
        (buffer.bytes, buffer.pinned, buffer.untracked) =
            (seen.bytes, described(&seen.pinned), described(&seen.untracked));
        if let Some(site) = seen.freed.filter(|_| matches!(buffer.name, Name::Heap { .. })) {
            buffer.fixed = Some(format!("the {} frees it within the loop", self.describe(site)));
        }
    }

    fn dependences(&self, buffer: usize, name: &Name, tells_first: bool) -> Vec<Dependence> {
        let has_offsets = matches!(name, Name::Global { .. } | Name::Local { .. } | Name::Heap { .. });
        // What one site touches in one stage is taken to be one variable.
        let mut reach = BTreeMap::new();
        for Record { finding, span, .. } in &self.records[buffer] {
            let known = reach.entry((finding.site, finding.to)).or_insert(*span);
            *known = [known[0].min(span[0]), known[1].max(span[1])];
        }
        let mut all = Vec::new();
        for Record { finding, write_site, read_sites, bytes, .. } in &self.records[buffer] {
            let span = if has_offsets { reach[&(finding.site, finding.to)] } else { [0, 1] };
            let mut add = |kind, from, carried, site| {
                let places = [
                    if from == Point::Before { String::new() } else { self.describe(site) },
                    self.describe(finding.site),
                ];
                let first_only = kind == Kind::Flow && finding.from_first && tells_first;
                all.push(Dependence {
                    kind,
                    from,
                    to: finding.to,
                    carried,
                    first_only,
                    span,
                    bytes: *bytes,
                    places,
                });
            };
            add(
                if finding.writes { Kind::Output } else { Kind::Flow },
                finding.from,
                finding.carried,
                *write_site,
            );
            for (readers, carried) in finding.readers.into_iter().zip([true, false]) {
                (0..16)
                    .filter(|stage| readers >> stage & 1 != 0)
                    .for_each(|stage| add(Kind::Anti, Point::Stage(stage), carried, read_sites[stage]));
            }
        }
        all.retain(|each| match name {
            Name::Errno => each.kind == Kind::Flow && !matches!(each.to, Point::Ending(_)),
            Name::ThreadLocal(_) => true,
            Name::Allocated(_) if matches!(each.to, Point::Ending(_)) => each.carried,
            _ => has_offsets || each.from != Point::Before && each.to != Point::After,
        });
        all
    }

    /// Which functions may touch the buffer is proved, on the whole program, so a new path needs no training.
    fn add_functions(
        &mut self,
        buffer: &mut Buffer,
        origin: Origin,
        within: &BTreeSet<FuncId>,
        marked: &MarkedLoop,
    ) {
        let (analysis, program) = (self.analysis, &self.census.program);
        let (objects, makers): (Vec<_>, Vec<_>) = match origin {
            _ if matches!(buffer.name, Name::Scoped { .. } | Name::ThreadLocal(_) | Name::Other(_)) => return,
            Origin::Heap { context, .. } => {
                let sites = self.seen.contexts[context].iter().map(|&call| self.census.calls[call].inst);
                sites.map(|inst| (Object::Heap(inst), program.function_of(inst))).unzip()
            }
            Origin::Variable(at) => {
                let object = self.census.variables[at].object;
                (vec![object], Vec::from_iter(object.frame(program)))
            }
            _ => return,
        };
        let known = analysis.points_to.objects.iter().filter(|(_, facts)| objects.contains(&facts.object));
        let ids: Vec<_> = known.map(|(id, _)| id).collect();
        let touches = |memory: &FunctionMemory, inst: InstId| {
            let mut accesses = memory.own_accesses(inst).into_iter().filter(|access| access.place.is_some());
            let resumes = |callee: FuncId| library::resumes(&program[callee].name).is_some();
            program.callee(inst).is_some_and(resumes)
                || accesses
                    .any(|access| ids.is_empty() || ids.iter().any(|&id| may_touch(analysis, &access, id)))
        };
        let mut pending = makers;
        let frees =
            |inst: InstId| program.callee(inst).is_some_and(|callee| library::frees(&program[callee].name));
        for function in program
            .bodies()
            .filter(|&id| matches!(origin, Origin::Heap { .. }) && program[id].insts.iter().any(frees))
        {
            let memory = analysis.function(function);
            if memory.insts().any(|inst| frees(inst) && touches(&memory, inst)) {
                buffer.freed_in.insert(self.key(function));
                self.listed.entry(function).or_default();
                pending.push(function);
            }
        }
        for &function in within.iter().chain([&marked.function]) {
            let memory = analysis.function(function);
            let touching: Vec<_> = memory.insts().filter(|&inst| touches(&memory, inst)).collect();
            if let Some(&inst) = touching.iter().find(|&&inst| scatters(program, inst)) {
                buffer.fixed =
                    Some(format!("the {} may reach it through a vector of pointers", program.describe(inst)));
            }
            buffer.takes_lines |= touching.iter().any(|&inst| reads_line(program, inst));
            if !touching.is_empty() && within.contains(&function) {
                buffer.redirected.insert(self.key(function));
                pending.push(function);
            }
        }
        // The copy of an inline function that counts is that of its caller's file.
        let (mut seen, mut pending) =
            (rustc_hash::FxHashSet::default(), Vec::from_iter(pending.into_iter().map(Callee::Function)));
        while let Some(callee) = pending.pop() {
            match callee {
                Callee::Function(function) if !self.listed.contains_key(&function) => {}
                Callee::Function(function) if !self.census.functions[&function].1 => {
                    _ = buffer.required.insert(self.key(function))
                }
                _ if seen.insert(callee) => pending.extend(analysis.calls.callers(callee)),
                _ => {}
            }
        }
    }
}
