//! What the analysis alone can say of a marked loop, in the terms of a training.
//!
//! Each dependence that the stages would break is removed, by a copy of scratch storage, a test, or versions of the
//! buffers that it runs through; or else it ties its stages. A buffer is given every dependence that it may have, so
//! a plan for it holds on any input.

use std::collections::BTreeSet;

use kerf_ir::address::Level;
use kerf_ir::graph::{Edge, Kind};
use kerf_ir::guard::Guard;
use kerf_ir::memory::{Access, Analysis, Behaviour, Callee, Conduct, Mode, Object, ObjectId, Scratch};
use kerf_ir::stream::flows::{Buffer, Call, Dependence as Through, Name, Point};
use kerf_ir::stream::{functions_within, library, may_touch, reads_line, scatters, stem};
use kerf_ir::{Definition, FuncId, InstId, Op};

use super::Staged;
use super::locals::local_made_by;
use super::plan::Tie;
use crate::staging::{Body, Cause, Dependence, Dependences, Relief, Tie as Bond};

const MOST_TESTS: usize = 24;

pub struct Proof {
    pub dependences: Dependences,
    pub ties: Vec<Tie>,
    /// Those that may need versions, each with its object and the functions that may touch it.
    pub buffers: Vec<Buffer>,
    pub objects: Vec<(Object, BTreeSet<FuncId>)>,
    pub scratch: Vec<Scratch>,
    /// The objects of which each iteration has its own anyway.
    private: Vec<Object>,
    pub guard: Guard,
    pub reads_ahead: bool,
}

impl Proof {
    pub fn new(body: &Body, staged: &Staged) -> Self {
        let (analysis, program) = (body.memory.analysis, body.program);
        let mut insts = program.bodies().flat_map(|function| analysis.evolution(function).insts());
        let errno_is_read =
            analysis.points_to.open || insts.any(|inst| analysis.conduct(inst).contains(Conduct::USES_ERRNO));
        let made = body
            .nodes
            .iter()
            .filter(|node| local_made_by(program, node.inst).is_some())
            .map(|node| Object::Heap(node.inst));
        let private = staged.locals.iter().copied().map(Object::Local).chain(made).collect();
        let (ties, buffers, objects, scratch, guard, reads_ahead) = Default::default();
        let mut proof = Self {
            dependences: Dependences::new(body, errno_is_read),
            ties,
            buffers,
            objects,
            scratch,
            private,
            guard,
            reads_ahead,
        };
        let all = std::mem::take(&mut proof.dependences.all);
        let mut wanted = Vec::new();
        for each in all.iter().filter(|each| staged.collides(each.from, each.to, each.carried)) {
            if let Err(why) = proof.remove(body, each, &mut wanted) {
                proof.ties.push(staged.tie(body, each, &why));
            }
        }
        for id in wanted {
            let (buffer, functions) = describe(body, staged, &all, id);
            proof.buffers.push(buffer);
            proof.objects.push((analysis.points_to.objects[id].object, functions));
        }
        // The widest first, since only those that add something are shown.
        proof.ties.sort_by_key(|tie| (tie.first, std::cmp::Reverse(tie.last), tie.assumption.is_none()));
        proof.dependences.all = all;
        proof
    }

    pub fn is_private(&self, object: Object) -> bool {
        self.private.contains(&object) || self.scratch.iter().any(|scratch| scratch.object == object)
    }

    /// The objects that have a copy for each iteration, besides those with versions.
    fn copied(&self, body: &Body, each: &Dependence) -> Vec<Object> {
        let streams = Dependences::may_read_ahead(body, [each.from, each.to]).then_some(Object::Streams);
        self.private
            .iter()
            .copied()
            .chain(self.scratch.iter().map(|scratch| scratch.object))
            .chain(streams)
            .collect()
    }

    /// Fails with what can be added to the dependence's description.
    fn remove(&mut self, body: &Body, each: &Dependence, wanted: &mut Vec<ObjectId>) -> Result<(), String> {
        let (Cause::Memory(edge), memory) = (&each.cause, body.memory) else { return Err(String::new()) };
        let (mut removed, mut versioned, mut scratch, mut why) =
            (self.private.clone(), Vec::new(), Vec::new(), String::new());
        for id in shared_objects(body, edge).into_iter().filter(|_| each.carried) {
            let object = memory.analysis.points_to.objects[id].object;
            match (
                self.dependences.scratch.iter().find(|scratch| scratch.object == object),
                why_fixed(body, id),
            ) {
                _ if self.private.contains(&object) => continue,
                _ if object == Object::Streams && Dependences::may_read_ahead(body, [each.from, each.to]) => {
                }
                (Some(own), _) => scratch.push(own.clone()),
                (None, None) => versioned.push(id),
                (None, Some(cause)) => {
                    why = if cause.is_empty() {
                        why
                    } else {
                        format!(", which can have no versions since {cause}")
                    };
                    continue;
                }
            }
            removed.push(object);
        }
        let tests = if let Some(Relief::Apart(tests)) = &each.unless { Some(tests) } else { None };
        if each.carried && memory.is_through(edge, &removed) {
            self.reads_ahead |= removed.contains(&Object::Streams);
            scratch
                .into_iter()
                .for_each(|own| self.scratch.extend((!self.scratch.contains(&own)).then_some(own)));
            versioned.into_iter().for_each(|id| wanted.extend((!wanted.contains(&id)).then_some(id)));
        } else {
            self.guard.add(
                tests
                    .filter(|tests| self.guard.len() + tests.len() <= MOST_TESTS)
                    .ok_or(why)?
                    .iter()
                    .cloned(),
            );
        }
        Ok(())
    }

    /// Leaves the dependences that the stages must keep, given versions of these objects.
    pub fn drop_removed(&mut self, body: &Body, versioned: &[Object]) {
        let mut all = std::mem::take(&mut self.dependences.all);
        all.retain(|each| {
            let Cause::Memory(edge) = &each.cause else { return true };
            let mut copied = self.copied(body, each);
            copied.retain(|&object| object != Object::Streams || self.reads_ahead);
            !each.carried || !body.memory.is_through(edge, &[&copied, versioned].concat())
        });
        self.dependences.all = all;
    }
}

impl Staged<'_> {
    fn tie(&self, body: &Body, each: &Dependence, why: &str) -> Tie {
        let (program, [from, to]) = (body.program, [each.from, each.to].map(|node| self.stage_of[node]));
        let [first, second] = [each.from, each.to].map(|node| {
            format!("the {} in stage {}", program.describe(body.nodes[node].inst), self.stage_of[node])
        });
        let (cause, assumption) = match &each.cause {
            Cause::Control | Cause::Exit if body.exit_branches().any(|exit| exit == each.from) => {
                let place = program.show_place(body.nodes[each.from].inst);
                (
                    format!("the exit at {place}, which is decided in stage {from}"),
                    Some(format!("the exit at {place} is not taken")),
                )
            }
            Cause::Data | Cause::Control | Cause::Exit => {
                (self.describe_link(body, each.from, each.to), None)
            }
            Cause::Memory(edge) => {
                let reason = edge
                    .reason
                    .map(|reason| reason.describe(program, &body.memory.analysis.points_to))
                    .unwrap_or_default();
                let later = if each.carried { " of a later iteration" } else { "" };
                let text = format!("{} dependence from {first} to {second}{later}", edge.kind.name());
                (format!("a possible {text}, as {reason}{why}"), Some(format!("there is no {text}")))
            }
            Cause::HiddenExit => (format!("{first}, which may not return"), Some(format!("{first} returns"))),
            Cause::Output => (
                format!("{second}, which must wait until {first} is sure to finish"),
                Some(format!("{first} does not fail")),
            ),
            Cause::Tie(bond) => {
                let what = match bond {
                    Bond::Thread | Bond::Errno => "errno or another variable of the thread's",
                    Bond::Volatile => "a volatile access",
                    _ => "a value that cannot be sent",
                };
                (
                    format!("{what}, which binds {first} to {second}"),
                    Some(format!("{first} and {second} share nothing of their thread's")),
                )
            }
        };
        Tie::keeping(from, to, cause, assumption)
    }
}

/// Those that both ends of an edge may touch, and that at least one of them names.
pub fn shared_objects(body: &Body, edge: &Edge) -> BTreeSet<ObjectId> {
    let (memory, modes) = (body.memory, modes(edge.kind));
    let accesses = |end: usize| {
        memory.accesses([edge.from, edge.to][end]).iter().filter(move |access| access.mode == modes[end])
    };
    let listed = (0..2).flat_map(accesses).flat_map(|access| access.targets.iter().map(|target| target.0));
    listed
        .filter(|&id| (0..2).all(|end| accesses(end).any(|access| may_touch(memory.analysis, access, id))))
        .collect()
}

fn modes(kind: Kind) -> [Mode; 2] {
    [Kind::Anti, Kind::Flow].map(|reading| if kind == reading { Mode::Read } else { Mode::Write })
}

/// Why an object cannot have versions, if there is anything to say. All of it must be the one block, local or global
/// that is recorded when the loop starts.
fn why_fixed(body: &Body, id: ObjectId) -> Option<&'static str> {
    let (analysis, program, function) = (body.memory.analysis, body.program, body.memory.function);
    let facts = &analysis.points_to.objects[id];
    let is_recursive = |function| {
        analysis
            .calls
            .components
            .iter()
            .any(|each| each.recursive && each.members.contains(&Callee::Function(function)))
    };
    match facts.object {
        Object::Global(global) => {
            let global = &program[global];
            let is_plain =
                global.definition == Definition::Exact && !global.thread_local && global.section.is_none();
            (!is_plain).then_some("it is not an ordinary variable of this file")
        }
        Object::Local(local) => {
            let owner = program.function_of(local);
            let is_there = owner == function && !is_recursive(function)
                || program[owner].name == "main" && runs_once(analysis, local) && !analysis.points_to.open;
            let is_static = program[local].block == program[owner].blocks.first()
                && matches!(program[local].op, Op::Alloca { element_bytes: Some(_) });
            (!is_there || !is_static).then_some("it is not known to be one local throughout the loop")
        }
        Object::Heap(site) => {
            let is_known = program.callee(site).is_some_and(|callee| {
                !program[callee].has_body() && library::allocator(&program[callee].name).is_some()
            });
            let is_kept = !((facts.escaped && analysis.points_to.open) || may_be_freed(body, id));
            (!is_known || !runs_once(analysis, site) || !is_kept)
                .then_some("it is not known to be one block throughout the loop")
        }
        _ => Some(""),
    }
}

fn runs_once(analysis: &Analysis, mut inst: InstId) -> bool {
    let program = analysis.program;
    for _ in program.bodies() {
        let function = program.function_of(inst);
        let named = kerf_ir::Operand::Function(function);
        let mut users =
            program.insts.iter().filter(|(_, user)| user.operands.contains(&named)).map(|user| user.0);
        let is_pointed_to = analysis.points_to.callbacks.contains(&function) || analysis.calls.callers(Callee::Function(function)).any(|caller| {
            matches!(caller, Callee::Set(set) if set != kerf_ir::memory::CallGraph::OUTSIDE || program[function].name != "main")
        });
        if analysis.evolution(function).control.loops.innermost(program[inst].block).is_some()
            || is_pointed_to
            || analysis.function(function).jumps_back
        {
            return false;
        }
        inst = match (users.next(), users.next()) {
            (None, _) => return program[function].name == "main",
            (Some(call), None) if program.callee(call) == Some(function) && !program[function].exported => {
                call
            }
            _ => return false,
        };
    }
    false
}

/// Whether it may be freed before the loop has run for the last time.
fn may_be_freed(body: &Body, id: ObjectId) -> bool {
    let (analysis, program, control) = (body.memory.analysis, body.program, body.memory.control);
    let frees = |inst: InstId| match program.callee(inst) {
        Some(callee) => library::frees(&program[callee].name),
        None => {
            program[inst].call().is_some()
                && analysis.may_run_no_body(inst)
                && !program[inst].arguments().is_empty()
        }
    };
    let (mut before, mut next) = (vec![body.blocks[0]], 0);
    while let Some(&block) = before.get(next) {
        for from in &control.cfg.predecessors[block] {
            before.extend((!before.contains(from)).then_some(from));
        }
        next += 1;
    }
    let is_last_call = program[body.memory.function]
        .blocks
        .iter()
        .take(1)
        .all(|entry| runs_once(analysis, program.terminator(entry)));
    program.bodies().filter(|&function| analysis.evolution(function).insts().any(frees)).any(|function| {
        let memory = analysis.function(function);
        memory.insts().filter(|&inst| frees(inst)).any(|inst| {
            let is_after =
                function == body.memory.function && is_last_call && !before.contains(&program[inst].block);
            !is_after
                && !analysis.is_doomed(program[inst].block)
                && memory.own_accesses(inst).iter().any(|access| may_touch(analysis, access, id))
        })
    })
}

/// The offsets in an object that an access may touch.
fn spans(analysis: &Analysis, access: &Access, id: ObjectId) -> Vec<[u64; 2]> {
    let offset = |offset: i128| offset.clamp(0, u64::MAX.into()) as u64;
    match access.targets.iter().find(|target| target.0 == id) {
        Some((_, spans)) => spans
            .iter()
            .map(|span| [offset(span.extent().min), offset(span.extent().max.saturating_add(1))])
            .collect(),
        None => Vec::from_iter(may_touch(analysis, access, id).then_some([0, u64::MAX])),
    }
}

fn describe(body: &Body, staged: &Staged, all: &[Dependence], id: ObjectId) -> (Buffer, BTreeSet<FuncId>) {
    let (memory, analysis, program) = (body.memory, body.memory.analysis, body.program);
    let facts = &analysis.points_to.objects[id];
    let (key, ordinal) = (program[memory.function].name.clone(), id.0);
    let name = match facts.object {
        Object::Global(global) => Name::Global { name: stem(&program[global].name), bytes: ordinal.into() },
        Object::Local(_) => Name::Local { function: key, ordinal },
        _ => Name::Heap { calls: vec![Call { function: key, callee: String::new(), ordinal }], age: 0 },
    };
    let mut buffer = Buffer::new(name, facts.object.describe(program), facts.bytes.unwrap_or(0));
    let touched = |node: usize, mode: Mode| {
        let accesses = memory.accesses(body.nodes[node].inst).iter().filter(|access| access.mode == mode);
        let mut all: Vec<_> = accesses
            .flat_map(|access| spans(analysis, access, id))
            .filter(|span| span[0] < span[1])
            .collect();
        all.sort_unstable();
        all.dedup();
        all
    };
    let end = |node: usize| (Point::Stage(staged.stage_of[node]), program.describe(body.nodes[node].inst));
    let mut add = |kind, [from, to]: [(Point, String); 2], carried, span| {
        let new = Through {
            kind,
            from: from.0,
            to: to.0,
            carried,
            first_only: false,
            span,
            bytes: 0,
            places: [from.1, to.1],
        };
        let is_like = |known: &Through| {
            (known.kind, known.from, known.to, known.carried, known.span)
                == (kind, new.from, new.to, carried, span)
        };
        buffer.dependences.extend((!buffer.dependences.iter().any(is_like)).then_some(new));
    };
    let is_written_first = memory.private_storage(body.id).contains(&facts.object);
    for node in 0..body.nodes.len() {
        for span in touched(node, Mode::Read).into_iter().filter(|_| !is_written_first) {
            add(Kind::Flow, [(Point::Before, String::new()), end(node)], false, span);
        }
        for span in touched(node, Mode::Write) {
            add(Kind::Output, [(Point::Before, String::new()), end(node)], false, span);
            add(Kind::Flow, [end(node), (Point::After, "rest of the program".into())], false, span);
        }
    }
    for each in all {
        let Cause::Memory(edge) = &each.cause else { continue };
        let [from, to] = modes(edge.kind);
        // Past the analysis's budget, edges say nothing of what flows.
        let is_coarse = edge.reason == Some(kerf_ir::memory::Reason::Budget);
        let is_impossible =
            edge.kind == Kind::Flow && edge.level == Level::CarriedBy(body.id) && is_written_first;
        for (first, second) in touched(each.from, from)
            .into_iter()
            .flat_map(|first| touched(each.to, to).into_iter().map(move |second| (first, second)))
        {
            let span = [first[0].max(second[0]), first[1].min(second[1])];
            if span[0] < span[1] && !is_impossible {
                add(
                    if is_coarse { Kind::Flow } else { edge.kind },
                    [end(each.from), end(each.to)],
                    each.carried,
                    span,
                );
            }
        }
    }
    let functions = add_libraries(body, staged, id, &mut buffer);
    (buffer, functions)
}

/// Finds the calls that could not be given a version. Returns the functions in the loop that may touch the object.
fn add_libraries(body: &Body, staged: &Staged, id: ObjectId, buffer: &mut Buffer) -> BTreeSet<FuncId> {
    let (analysis, program, mut functions) = (body.memory.analysis, body.program, BTreeSet::new());
    for stage in 0..staged.marked.parallel.len() {
        let own = || {
            body.nodes
                .iter()
                .zip(&staged.stage_of)
                .filter(move |node| *node.1 == stage)
                .map(|node| node.0.inst)
        };
        let mut look = |memory: &kerf_ir::memory::FunctionMemory, inst: InstId| {
            let accesses: Vec<_> = memory
                .own_accesses(inst)
                .into_iter()
                .filter(|access| may_touch(analysis, access, id))
                .collect();
            let Some(call) = program[inst].call().filter(|_| analysis.may_run_no_body(inst)) else {
                return !accesses.is_empty();
            };
            let callee = program.callee(inst);
            let exact = callee
                .and_then(|callee| library::exact_write(&program[callee].name))
                .map(|write| program[inst].operands[write.0]);
            for access in &accesses {
                buffer.takes_lines |= reads_line(program, inst);
                let pointer = access.place.as_ref().map(|place| place.pointer);
                let is_modelled =
                    callee.is_some_and(|callee| matches!(analysis.behaviour(callee), Behaviour::Library(_)));
                let mut passings = program[inst]
                    .arguments()
                    .iter()
                    .zip(&call.arguments)
                    .filter(|argument| Some(*argument.0) == pointer);
                let is_bodiless = callee.is_some_and(|callee| !program[callee].has_body());
                if pointer.is_none()
                    || !is_bodiless
                    || scatters(program, inst)
                    || !is_modelled && passings.any(|argument| !argument.1.no_capture)
                {
                    buffer.pinned.entry(stage).or_insert_with(|| program.describe(inst));
                }
                if access.mode == Mode::Write && pointer != exact {
                    buffer.untracked.entry(stage).or_insert_with(|| program.describe(inst));
                }
            }
            !accesses.is_empty()
        };
        own().for_each(|inst| _ = look(body.memory, inst));
        for function in functions_within(analysis, own()) {
            let memory = analysis.function(function);
            functions
                .extend((memory.insts().filter(|&inst| look(&memory, inst)).count() > 0).then_some(function));
        }
    }
    functions
}
