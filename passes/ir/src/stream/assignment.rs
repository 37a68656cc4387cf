//! Which stage runs each instruction of a marked loop.
//!
//! Whatever touches memory, calls, may trap or is in an inner loop runs in the stage where it stands. The rest is
//! arithmetic and branching, whose place makes no difference to anyone, and moves where values need it to: a
//! counter's step goes to the first stage, and a sum that a parallel stage keeps to the stage after.

use rustc_hash::FxHashMap;

use super::MarkedLoop;
use crate::control::{Control, Iteration};
use crate::graph::components;
use crate::{InstId, Op, Program};

/// `to` uses the value of `from`, or runs only if that branches its way.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub from: InstId,
    pub to: InstId,
    pub carried: bool,
}

pub struct Assignment {
    pub stage_of: FxHashMap<InstId, usize>,
    /// Those that run backwards are for the client to resolve. No exit counts as a branch here.
    pub links: Vec<Link>,
}

/// Instructions that depend on each other, or a single one.
struct Group {
    members: Vec<InstId>,
    sources: Vec<usize>,
    /// The last stage in which a member that cannot move stands.
    pinned: Option<usize>,
    carried: bool,
    earliest: usize,
    latest: usize,
    wanted: usize,
}

impl Assignment {
    /// The loop must have one latch.
    pub fn new(program: &Program, control: &Control, marked: &MarkedLoop) -> Self {
        let (loops, links) = (&control.loops, links(program, control, marked));
        let is_pinned = |inst: InstId| {
            let block = program[inst].block;
            let is_inner = |&block: &_| {
                loops.innermost(block).is_some_and(|id| id != marked.id && loops.encloses(marked.id, id))
            };
            let is_result = program[inst].is_phi() && control.cfg.predecessors[block].iter().any(is_inner);
            is_inner(&block) || is_result || !is_pure(program, inst)
        };
        let position = |inst| marked.position(program, inst);
        let mut groups = groups(marked.insts(program, control).collect(), &links);
        for at in 0..groups.len() {
            let members = || groups[at].members.iter().copied();
            let pinned = members().filter(|&inst| is_pinned(inst)).map(position).max();
            let standing =
                members().filter(|&inst| !program[inst].is_phi() && !matches!(program[inst].op, Op::Br));
            let earliest =
                groups[at].sources.iter().map(|&source| groups[source].earliest).max().unwrap_or(0);
            let leaves = |inst: InstId| {
                let block = program[inst].block;
                inst == program.terminator(block)
                    && program[block].successors.iter().any(|&to| !loops.contains(marked.id, to))
            };
            let ends_first = earliest == 0 && members().any(leaves);
            let wanted = standing.map(position).max().unwrap_or(0).max(earliest);
            let group = &mut groups[at];
            (group.pinned, group.earliest, group.wanted) =
                (pinned, pinned.unwrap_or(earliest), pinned.unwrap_or(wanted));
            group.latest = pinned.unwrap_or(if ends_first { 0 } else { marked.parallel.len() - 1 });
        }
        for at in (0..groups.len()).rev() {
            groups[at].avoid_replication(&marked.parallel);
            for source in groups[at].sources.clone() {
                groups[source].latest = groups[source].latest.min(groups[at].latest);
            }
        }
        let (mut stages, mut stage_of) = (Vec::<usize>::new(), FxHashMap::default());
        for group in &groups {
            let after = group.sources.iter().map(|&source| stages[source]).max().unwrap_or(0);
            let stage = group.pinned.unwrap_or(group.wanted.min(group.latest).max(after));
            stage_of.extend(
                group
                    .members
                    .iter()
                    .map(|&inst| (inst, if is_pinned(inst) { position(inst) } else { stage })),
            );
            stages.push(stage);
        }
        Self { stage_of, links }
    }
}

impl Group {
    /// State belongs in a sequential stage, before the parallel one if it can be computed there.
    fn avoid_replication(&mut self, parallel: &[bool]) {
        let stage = self.wanted.min(self.latest);
        if self.carried && self.pinned.is_none() && parallel[stage] {
            match (self.earliest..stage).rfind(|&earlier| !parallel[earlier]) {
                Some(earlier) => self.latest = earlier,
                None => self.wanted = (stage..=self.latest).find(|&later| !parallel[later]).unwrap_or(stage),
            }
        }
    }
}

/// Each after those that it depends on.
fn groups(insts: Vec<InstId>, links: &[Link]) -> Vec<Group> {
    let group = |members| Group {
        members,
        sources: Vec::new(),
        pinned: None,
        carried: false,
        earliest: 0,
        latest: 0,
        wanted: 0,
    };
    let found = components(&insts, links.iter().map(|link| (link.from, link.to)));
    let mut groups: Vec<_> = found.into_iter().map(group).collect();
    let numbered = groups.iter().enumerate();
    let group_of: FxHashMap<_, _> =
        numbered.flat_map(|(at, group)| group.members.iter().map(move |&inst| (inst, at))).collect();
    for link in links {
        let (from, to) = (group_of[&link.from], group_of[&link.to]);
        groups[to].carried |= link.carried;
        groups[to].sources.extend((from != to).then_some(from));
    }
    groups
}

fn links(program: &Program, control: &Control, marked: &MarkedLoop) -> Vec<Link> {
    let (loops, iteration) = (&control.loops, Iteration::with_exits(control, marked.id, |_| false));
    let blocks = &loops[marked.id].blocks;
    let mut links = Vec::new();
    for to in marked.insts(program, control).filter(|&inst| !only_informs(program, inst)) {
        let inst = &program[to];
        let carried = inst.is_phi() && inst.block == blocks[0];
        let values = inst.operands.iter().filter_map(|value| value.inst());
        let values = values.filter(|&from| loops.contains(marked.id, program[from].block));
        // A header's phi is state even if its next value does not depend on it.
        links.extend(values.chain(carried.then_some(to)).map(|from| Link { from, to, carried }));
        let controllers =
            iteration.controllers[iteration.positions[&inst.block]].iter().map(|&at| blocks[at]);
        let choices = inst.incoming().filter(|_| !carried).map(|entry| entry.1);
        links.extend(controllers.chain(choices).map(|block| Link {
            from: program.terminator(block),
            to,
            carried: false,
        }));
    }
    links
}

fn only_informs(program: &Program, inst: InstId) -> bool {
    program.calls_intrinsic(inst, &["lifetime", "assume", "experimental.noalias.scope.decl", "fake.use"])
}

/// Whether it may run at any time, and in an iteration that the program would not have reached.
pub fn is_pure(program: &Program, id: InstId) -> bool {
    let inst = &program[id];
    match &inst.op {
        Op::Binary(op) if op.divides() => program.int(inst.operands[1]).is_some_and(|divisor| divisor > 0),
        Op::Call(call) => {
            program.is_intrinsic_call(id)
                && !program.calls_intrinsic(id, &["threadlocal"])
                && !call.attributes.memory.all().any()
        }
        Op::Load(_)
        | Op::Store(_)
        | Op::AtomicRmw
        | Op::CmpXchg
        | Op::Fence
        | Op::VaArg
        | Op::Alloca { .. } => false,
        _ => true,
    }
}
