//! One marked loop, from its stages as marked to the partition that the code generator is given.

use kerf_ir::graph::Kind;
use kerf_ir::memory::{Conduct, Object};
use kerf_ir::stream::flows::LoopFlows;
use kerf_ir::stream::{Assignment, MarkedLoop};
use kerf_ir::{InstId, Op, Operand};
use kerf_machine::Machine;

use super::graph::{Edge, StreamGraph};
use super::locals::local_made_by;
use super::plan::{Plan, Problem, Tie};
use super::proof::Proof;
use super::trust;
use crate::Error;
use crate::staging::{Body, Cause, Dependence, Dependences, Marked, Partition};

pub struct Staged<'a> {
    pub marked: &'a MarkedLoop,
    /// The marked stage of each node.
    pub stage_of: Vec<usize>,
    /// Through registers and branches.
    links: Vec<Dependence>,
    /// Those that live and die within one stage.
    pub locals: Vec<InstId>,
}

/// What is to be done with a loop. The partition still lacks its versions' symbols.
pub struct Decision {
    pub plan: Plan,
    pub graph: StreamGraph,
    pub partition: Partition,
    pub dependences: Dependences,
}

impl<'a> Staged<'a> {
    pub fn new(body: &Body, marked: &'a MarkedLoop) -> Self {
        let (program, control) = (body.program, body.memory.control);
        let Assignment { stage_of, links } = Assignment::new(program, control, marked);
        let node = |inst| body.node_of(Operand::Inst(inst)).expect("it is in the loop");
        let mut stage_of: Vec<_> = body.nodes.iter().map(|node| stage_of[&node.inst]).collect();
        stage_of[body.branch(body.latch)] = 0;
        let link = |link: kerf_ir::stream::Link| {
            let cause = if body.is_branch(node(link.from)) { Cause::Control } else { Cause::Data };
            Dependence {
                from: node(link.from),
                to: node(link.to),
                carried: link.carried,
                cause,
                unless: None,
            }
        };
        let links = links.into_iter().map(link).filter(|link| !body.nodes[link.to].is_marker).collect();
        let mut locals = marked.scoped_locals(program, control);
        locals.retain(|&local| {
            marked.is_within_a_stage(program, control, local)
                && program.int(program[local].operands[0]).is_some()
        });
        Self { marked, stage_of, links, locals }
    }

    /// A local of the body that is neither one stage's nor on the heap. A training takes it for private.
    pub fn unmoved_local(&self, body: &Body) -> Option<InstId> {
        self.marked
            .scoped_locals(body.program, body.memory.control)
            .into_iter()
            .find(|local| !self.locals.contains(local))
    }

    pub fn collides(&self, from: usize, to: usize, carried: bool) -> bool {
        let (from, to) = (self.stage_of[from], self.stage_of[to]);
        from > to || carried && !self.marked.parallel[from..=to].contains(&false)
    }

    /// The name of a value in the source, as far as it shows.
    fn variable(&self, body: &Body, node: usize) -> String {
        let (program, inst) = (body.program, body.nodes[node].inst);
        let is_phi = |&user: &usize| {
            body.nodes[user].operands.contains(&node) && program[body.nodes[user].inst].is_phi()
        };
        let phi = (0..body.nodes.len())
            .find(is_phi)
            .filter(|_| !program[inst].is_phi())
            .map_or(inst, |phi| body.nodes[phi].inst);
        let name = program[phi].name.split('.').next().unwrap_or_default();
        match local_made_by(program, inst) {
            Some(local) => format!("the address of %{local}"),
            None if body.is_branch(node) => format!("the branch at {}", program.show_place(inst)),
            None if program[phi].is_phi() && !name.is_empty() => format!("%{name}"),
            None => format!("the {}", program.describe(inst)),
        }
    }

    pub fn describe_link(&self, body: &Body, from: usize, to: usize) -> String {
        let uses = |user: usize, node: usize| body.nodes[user].operands.contains(&node) && user != node;
        let is_phi = |node: usize| body.program[body.nodes[node].inst].is_phi();
        let user =
            (0..body.nodes.len()).find(|&user| is_phi(to) && uses(user, to) && !is_phi(user)).unwrap_or(to);
        let place = |node: usize| {
            format!("{} in stage {}", body.program.show_place(body.nodes[node].inst), self.stage_of[node])
        };
        let variable = self.variable(body, if is_phi(to) { to } else { from });
        format!(
            "{variable}, which is set at {} and needed by a later iteration at {}",
            place(from),
            place(user)
        )
    }

    fn link_ties(&self, body: &Body) -> Vec<Tie> {
        let mut colliding: Vec<_> =
            self.links.iter().filter(|link| self.collides(link.from, link.to, link.carried)).collect();
        colliding.sort_by_key(|link| {
            (self.stage_of[link.to], std::cmp::Reverse(self.stage_of[link.from]), link.from == link.to)
        });
        let tie = |link: &Dependence| {
            Tie::keeping(
                self.stage_of[link.from],
                self.stage_of[link.to],
                self.describe_link(body, link.from, link.to),
                None,
            )
        };
        colliding.into_iter().map(tie).collect()
    }

    fn solve(
        &self,
        body: &Body,
        problem: &Problem,
        machine: &Machine,
    ) -> Result<(Plan, StreamGraph, Partition), Error> {
        let (program, plan) = (body.program, problem.solve());
        super::checker::check(problem, &plan).map_err(|fault| {
            Error::Bug(format!(
                "the plan for the loop at {} is wrong: {fault}",
                program.show_place(body.nodes[0].inst)
            ))
        })?;
        let location = |stage| match self.marked.marker_of(stage) {
            Some(marker) => program[marker.inst].location,
            None => body.memory.control.loops.location(program, body.id),
        };
        let locations =
            (0..self.marked.parallel.len()).map(|stage| location(stage).map(|at| program.show_location(at)));
        let mut graph = StreamGraph::new(problem, &plan, locations.collect(), machine.cores);
        for link in self.links.iter().filter(|link| matches!(link.cause, Cause::Data) && link.from != link.to)
        {
            let (from, to, inst) =
                (self.stage_of[link.from], self.stage_of[link.to], body.nodes[link.from].inst);
            if (from != to || link.carried) && local_made_by(program, inst).is_none() {
                let (variable, bytes) = (
                    self.variable(body, link.from),
                    program[program[inst].ty].bytes.map(|bytes| bytes as f64),
                );
                graph.add(Edge {
                    from,
                    to,
                    carried: link.carried,
                    variable,
                    bytes,
                    proved: true,
                    by: "queue".into(),
                });
            }
        }
        let stage_of: Vec<_> = self.stage_of.iter().map(|&stage| plan.groups.of[stage]).collect();
        let leaves_late = body.exit_branches().any(|exit| stage_of[exit] > 0);
        let locks_streams = body.program.function_named("flockfile").is_some();
        let marked = Marked {
            locals: self.locals.clone(),
            warms_up: plan.warms_up,
            leaves_late,
            locks_streams,
            ..Marked::default()
        };
        let replicated = plan.groups.replicated.clone();
        Ok((
            plan,
            graph,
            Partition {
                replicated,
                stage_of,
                recomputes: true,
                marked: Some(marked),
                ..Partition::default()
            },
        ))
    }

    fn closes(&self) -> bool {
        self.marked.markers.last().is_some_and(|marker| marker.parallel)
    }

    /// `cycles` are those of each node. Returns the proof too, less its dependences.
    pub fn by_proof(
        &self,
        body: &Body,
        cycles: &[f64],
        machine: &Machine,
    ) -> Result<(Decision, Proof), Error> {
        let (mut proof, mut by_stage) = (Proof::new(body, self), vec![0.0; self.marked.parallel.len()]);
        self.stage_of.iter().zip(cycles).for_each(|(&stage, cycles)| by_stage[stage] += cycles);
        let ties = [self.link_ties(body), proof.ties.clone()].concat();
        let problem = Problem {
            parallel: self.marked.parallel.clone(),
            cycles: by_stage,
            ties,
            buffers: &proof.buffers,
            iterations: 0,
        };
        let (plan, mut graph, mut partition) = self.solve(body, &problem, machine)?;
        let versioned: Vec<_> = plan.versions.iter().map(|each| proof.objects[each.buffer].0).collect();
        self.add_possible_flows(body, &proof, &versioned, &mut graph);
        graph.finish(self.closes());
        proof.drop_removed(body, &versioned);
        (partition.scratch, partition.guard, partition.reads_ahead) =
            (proof.scratch.clone(), proof.guard.clone(), proof.reads_ahead);
        let blank =
            Dependences { all: Vec::new(), scratch: Vec::new(), reductions: Vec::new(), notes_errno: false };
        let dependences = std::mem::replace(&mut proof.dependences, blank);
        Ok((Decision { plan, graph, partition, dependences }, proof))
    }

    fn add_possible_flows(&self, body: &Body, proof: &Proof, versioned: &[Object], graph: &mut StreamGraph) {
        let (program, objects) = (body.program, &body.memory.analysis.points_to.objects);
        for each in &proof.dependences.all {
            let (Cause::Memory(edge), from, to) =
                (&each.cause, self.stage_of[each.from], self.stage_of[each.to])
            else {
                continue;
            };
            for id in super::proof::shared_objects(body, edge)
                .into_iter()
                .filter(|_| edge.kind == Kind::Flow && (from != to || each.carried))
            {
                let object = objects[id].object;
                let local = if let Object::Heap(site) = object { local_made_by(program, site) } else { None };
                let is_private = proof.is_private(object);
                let by = if versioned.contains(&object) {
                    "versions"
                } else if is_private {
                    "private"
                } else {
                    "shared"
                };
                if !(is_private && each.carried
                    || object == Object::Streams && from != to && proof.reads_ahead)
                {
                    let variable = local.map_or_else(
                        || object.describe(program),
                        |name| format!("local %{name} of {}", program[body.memory.function].name),
                    );
                    let bytes = objects[id].bytes.or_else(|| match object {
                        Object::Heap(site)
                            if matches!(program[site].op, Op::Call(_))
                                && program[site].arguments().len() == 1 =>
                        {
                            program.int(program[site].operands[0]).map(|bytes| bytes as u64)
                        }
                        _ => None,
                    });
                    graph.add(Edge {
                        from,
                        to,
                        carried: each.carried,
                        variable,
                        bytes: bytes.map(|bytes| bytes as f64),
                        proved: true,
                        by: by.into(),
                    });
                }
            }
        }
    }

    /// `is_proved` says whether the analysis alone would treat a buffer with this label as well.
    pub fn by_trust(
        &self,
        body: &mut Body,
        trained: &LoopFlows,
        machine: &Machine,
        is_proved: impl Fn(&str) -> bool,
    ) -> Result<Decision, Error> {
        trust::adopt_conduct(body, trained, &self.stage_of);
        let (bound, iterations) = (trust::thread_ties(trained), trained.iterations.max(1));
        let problem = Problem {
            parallel: trained.parallel(),
            cycles: trained.stages.iter().map(|stage| stage.cycles as f64 / iterations as f64).collect(),
            ties: [trust::exit_ties(trained), self.link_ties(body), bound.clone()].concat(),
            buffers: &trust::shared_buffers(trained),
            iterations,
        };
        let (plan, mut graph, mut partition) = self.solve(body, &problem, machine)?;
        for (at, buffer) in trained.buffers.iter().enumerate() {
            graph.add_buffer(
                buffer,
                iterations,
                plan.versions.iter().any(|each| each.buffer == at),
                is_proved(&buffer.label),
            );
        }
        graph.finish(self.closes());
        let on_caller =
            (0..plan.groups.count()).map(|group| bound.iter().any(|tie| plan.groups.of[tie.first] == group));
        let on_caller: Vec<_> = on_caller.collect();
        let notes_errno = body.conduct.contains(Conduct::SETS_ERRNO) && bound.is_empty();
        let maps_versions = trust::versions_crowd_l1(trained, &plan, machine);
        partition.marked =
            partition.marked.map(|marked| Marked { on_caller, keeps_errno: true, maps_versions, ..marked });
        let dependences =
            Dependences { all: self.links.clone(), scratch: Vec::new(), reductions: Vec::new(), notes_errno };
        Ok(Decision { plan, graph, partition, dependences })
    }
}
