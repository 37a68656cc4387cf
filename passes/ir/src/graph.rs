//! The dependence graph of a loop or a function.
//!
//! If one execution of an instruction depends on another, a path of edges leads from the first to the second. It need
//! not be one edge: what a store overwrites and what follows a call that may not return depend through those.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::address::{Interval, Level, OverlapTest};
use crate::control::LoopId;
use crate::memory::{Access, Conduct, Conflict, FunctionMemory, Mode, Object, Precision, Reason};
use crate::{BlockId, InstId, Op, Operand};

/// With more pairs of memory instructions than this, they are chained in order instead of compared.
const MOST_PAIRS: usize = 4_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A value and its use.
    Data,
    /// A branch, and an instruction that it decides whether to run or which input to take. A call that may not
    /// return is such a branch.
    Control,
    /// A write, then a read.
    Flow,
    /// A read, then a write.
    Anti,
    /// A write, then a write.
    Output,
}

impl Kind {
    pub fn is_memory(self) -> bool {
        self >= Self::Flow
    }

    pub fn name(self) -> &'static str {
        ["data", "control", "flow", "anti", "output"][self as usize]
    }

    fn between(first: Mode, second: Mode) -> Option<Self> {
        match (first, second) {
            (Mode::Write, Mode::Read) => Some(Self::Flow),
            (Mode::Read, Mode::Write) => Some(Self::Anti),
            (Mode::Write, Mode::Write) => Some(Self::Output),
            (Mode::Read, Mode::Read) => None,
        }
    }
}

/// `to` may have to wait for an earlier execution of `from`.
#[derive(Clone, Debug, PartialEq)]
pub struct Edge {
    pub from: InstId,
    pub to: InstId,
    pub kind: Kind,
    pub level: Level,
    /// Iterations from `from` to `to`, for the carrying loop; for a memory edge, also for each loop inside
    /// it that holds both. Empty in the same iteration.
    pub distances: Vec<Interval>,
    /// For a memory edge, why it could not be ruled out.
    pub reason: Option<Reason>,
}

impl Edge {
    /// An edge of data or control, to the next iteration of `carrier` if there is one.
    fn between(from: InstId, to: InstId, kind: Kind, carrier: Option<LoopId>) -> Self {
        let level = carrier.map_or(Level::SameIteration, Level::CarriedBy);
        let distances = carrier.map(|_| Interval::exactly(1)).into_iter().collect();
        Self { from, to, kind, level, distances, reason: None }
    }
}

impl FunctionMemory<'_> {
    /// Each pair of accesses of two instructions that makes a dependence.
    fn access_pairs(&self, from: InstId, to: InstId) -> impl Iterator<Item = (Kind, &Access, &Access)> {
        self.accesses(from).iter().flat_map(move |first| {
            self.accesses(to)
                .iter()
                .filter_map(move |second| Some((Kind::between(first.mode, second.mode)?, first, second)))
        })
    }

    /// The memory edges from one reachable instruction to another, one for each kind and level.
    pub fn memory_edges(&self, from: InstId, to: InstId) -> Vec<Edge> {
        self.memory_edges_in(None, from, to)
    }

    /// Without those that a loop around `scope` carries.
    fn memory_edges_in(&self, scope: Option<LoopId>, from: InstId, to: InstId) -> Vec<Edge> {
        let mut edges = Vec::<Edge>::new();
        for (kind, first, second) in self.access_pairs(from, to) {
            let wanted = |level| match level {
                Level::SameIteration => self.can_follow(from, to),
                Level::CarriedBy(id) => {
                    scope.is_none_or(|scope| self.control.loops.encloses(scope, id))
                        && !self.is_killed(first, second, id)
                        && !self.share_only_fresh(first, second, id)
                }
            };
            for Conflict { level, distances, reason } in
                self.conflicts_among(first, second, Precision::Full, wanted)
            {
                match edges.iter_mut().find(|edge| (edge.kind, edge.level) == (kind, level)) {
                    Some(edge) => edge
                        .distances
                        .iter_mut()
                        .zip(distances)
                        .for_each(|(known, new)| *known = known.join(new)),
                    None => edges.push(Edge { from, to, kind, level, distances, reason: Some(reason) }),
                }
            }
        }
        edges
    }

    /// The pairs of accesses behind a memory edge.
    fn causes<'a>(&'a self, edge: &'a Edge) -> impl Iterator<Item = (&'a Access, &'a Access)> {
        let pairs = || {
            self.access_pairs(edge.from, edge.to)
                .filter(|pair| pair.0 == edge.kind)
                .map(|pair| (pair.1, pair.2))
        };
        let is_only = pairs().nth(1).is_none();
        pairs().filter(move |(first, second)| {
            if is_only {
                return true;
            }
            let fresh =
                matches!(edge.level, Level::CarriedBy(id) if self.share_only_fresh(first, second, id));
            !fresh
                && !self
                    .conflicts_among(first, second, Precision::Full, |level| level == edge.level)
                    .is_empty()
        })
    }

    /// Tests to make before the loop; if all pass, the memory edge does not occur in that run of it.
    pub fn overlap_tests(&self, edge: &Edge, id: LoopId) -> Option<Vec<OverlapTest>> {
        let test = |(first, second): (&Access, &Access)| {
            self.evolution.overlap_test(id, &first.place.as_ref()?.bytes, &second.place.as_ref()?.bytes)
        };
        self.causes(edge)
            .map(test)
            .collect::<Option<Vec<_>>>()
            .filter(|tests| !tests.is_empty() && !self.jumps_back)
    }

    /// Whether a memory edge would go if each iteration had its own copy of `storage`.
    pub fn is_through(&self, edge: &Edge, storage: &[Object]) -> bool {
        let stored =
            |access: &Access| self.named_object(access).is_some_and(|object| storage.contains(&object));
        let listed = |object| storage.contains(&self.analysis.points_to.objects[object].object);
        let through = |(first, second): (&Access, &Access)| {
            stored(first) || stored(second) || first.targets.shares_only(&second.targets, listed)
        };
        edge.kind.is_memory() && edge.reason != Some(Reason::Budget) && self.causes(edge).all(through)
    }

    /// Whether running an instruction when the program would not have may do harm: it may write, trap or
    /// take for ever. A loop counts through its back edge.
    pub fn has_effect(&self, id: InstId) -> bool {
        let (program, inst) = (self.program, &self.program[id]);
        match inst.op {
            Op::Binary(op) if op.divides() => {
                program.int(inst.operands[1]).is_none_or(|divisor| divisor == 0 || divisor == -1)
            }
            Op::Call(ref call) => !program.is_intrinsic_call(id) || call.attributes.memory.all().any(),
            Op::Br | Op::Switch(_) => program[inst.block]
                .successors
                .iter()
                .any(|&to| self.control.loops.back_edge(inst.block, to).is_some()),
            Op::Load(_) | Op::Store(_) | Op::AtomicRmw | Op::CmpXchg | Op::Fence | Op::VaArg => true,
            _ => false,
        }
    }
}

pub struct Graph {
    /// `None` for the whole function.
    pub scope: Option<LoopId>,
    /// In reverse postorder.
    pub nodes: Vec<InstId>,
    /// For a loop, those within one run of it: edges that loops around it carry are left out.
    pub edges: Vec<Edge>,
    /// There were too many pairs to compare. Every memory instruction then depends on every other, which
    /// the edges give as one cycle through them all.
    pub coarse: bool,
}

impl Graph {
    pub fn new(memory: &FunctionMemory, scope: Option<LoopId>) -> Self {
        Self::thinned(memory, scope, |_| false)
    }

    /// For a client that needs only the components, and which of them the loop carries something round. Two memory
    /// instructions are not compared once they share such a component by edges that the client never removes, which
    /// `is_firm` tells. A loop that is mostly one cycle then takes few comparisons, where it took the square of its size.
    pub fn thinned(memory: &FunctionMemory, scope: Option<LoopId>, is_firm: impl Fn(&Edge) -> bool) -> Self {
        let (program, control) = (memory.program, memory.control);
        let blocks = scope.map_or(&control.cfg.order, |id| &control.loops[id].blocks);
        let nodes: Vec<_> = program.insts_of(blocks).collect();
        let mut graph = Self { scope, nodes, edges: Vec::new(), coarse: false };
        graph.add_data_and_control(memory);
        graph.add_hidden_exits(memory, blocks);
        let inside = |inst: InstId| scope.is_none_or(|id| control.loops.contains(id, program[inst].block));
        graph.edges.retain(|edge| {
            let outer = matches!((edge.level, scope), (Level::CarriedBy(carrier), Some(id)) if !control.loops.encloses(id, carrier));
            inside(edge.from) && !outer
        });
        graph.add_memory(memory, is_firm);
        graph.edges.sort_by_key(|edge| (edge.from, edge.to, edge.kind, edge.level));
        graph.edges.dedup();
        graph
    }

    fn add_data_and_control(&mut self, memory: &FunctionMemory) {
        let (program, control) = (memory.program, memory.control);
        let dependence = control.dependence();
        for &to in &self.nodes {
            let mut add = |from, kind, carrier| self.edges.push(Edge::between(from, to, kind, carrier));
            let inst = &program[to];
            for controller in &dependence.controllers[inst.block] {
                add(program.terminator(controller.branch), Kind::Control, controller.carried_by);
            }
            if !inst.is_phi() {
                inst.operands
                    .iter()
                    .filter_map(|value| value.inst())
                    .for_each(|from| add(from, Kind::Data, None));
            }
            for (value, block) in inst.incoming().filter(|&(_, block)| control.cfg.is_reachable(block)) {
                let carrier = control.loops.back_edge(block, inst.block);
                if let Operand::Inst(from) = value {
                    add(from, Kind::Data, carrier);
                }
                if control.cfg.predecessors[inst.block].len() > 1 {
                    add(program.terminator(block), Kind::Control, carrier);
                }
            }
        }
    }

    /// A call that may not return decides whether the effects after it happen. Each effect gets an edge from the
    /// last such call on every path to it; those before follow.
    fn add_hidden_exits(&mut self, memory: &FunctionMemory, blocks: &[BlockId]) {
        let (program, control) = (memory.program, memory.control);
        let is_exit = |inst: InstId| {
            program[inst].call().is_some()
                && memory.analysis.conduct(inst).intersects(Conduct::MAY_NOT_RETURN)
        };
        let inside = |block| self.scope.is_none_or(|id| control.loops.contains(id, block));
        let mut edges = Vec::new();
        for from in program.insts_of(blocks).filter(|&inst| is_exit(inst)) {
            let mut seen = FxHashSet::default();
            let mut pending = vec![(program[from].block, Some(from), None)];
            while let Some((block, after, carrier)) = pending.pop() {
                let mut rest =
                    program[block].insts.iter().filter(|&inst| after.is_none_or(|after| inst > after));
                let stopped = rest.any(|to| {
                    edges.extend(
                        memory.has_effect(to).then(|| Edge::between(from, to, Kind::Control, carrier)),
                    );
                    is_exit(to)
                });
                for &next in control.cfg.successors[block].iter().filter(|&&next| !stopped && inside(next)) {
                    let around = |&id: &LoopId| {
                        [program[from].block, next].iter().all(|&end| control.loops.contains(id, end))
                    };
                    // The outermost loop has the lowest number.
                    let carrier =
                        carrier.into_iter().chain(control.loops.back_edge(block, next)).filter(around).min();
                    pending.extend(seen.insert((next, carrier)).then_some((next, None, carrier)));
                }
            }
        }
        self.edges.extend(edges);
    }

    fn add_memory(&mut self, memory: &FunctionMemory, is_firm: impl Fn(&Edge) -> bool) {
        let touching: Vec<_> =
            self.nodes.iter().copied().filter(|&inst| !memory.accesses(inst).is_empty()).collect();
        self.coarse = touching.len().saturating_mul(touching.len()) > MOST_PAIRS;
        if !self.coarse {
            return self.compare_pairs(memory, &touching, is_firm);
        }
        for (&from, &to) in touching.iter().zip(touching.iter().cycle().skip(1)) {
            let carrier = self.scope.filter(|_| to == touching[0]);
            let level = carrier.map_or(Level::SameIteration, Level::CarriedBy);
            let distances = carrier.map(|_| Interval::at_least(1)).into_iter().collect();
            self.edges.push(Edge {
                from,
                to,
                kind: Kind::Output,
                level,
                distances,
                reason: Some(Reason::Budget),
            });
        }
    }

    /// Neighbours come first and ever more distant pairs later, so that most cycles are known early.
    fn compare_pairs(
        &mut self,
        memory: &FunctionMemory,
        touching: &[InstId],
        is_firm: impl Fn(&Edge) -> bool,
    ) {
        let (mut firm, mut judged, mut gaps) = (Vec::new(), 0, 0..2);
        while gaps.start < touching.len() {
            let carried = self.scope.map(Level::CarriedBy);
            let found = self.edges[judged..].iter().filter(|edge| is_firm(edge));
            firm.extend(found.map(|edge| (edge.from, edge.to, Some(edge.level) == carried)));
            judged = self.edges.len();
            let cycles = carried_cycles(&firm);
            for (&first, &second) in
                gaps.clone().flat_map(|gap| touching.iter().zip(touching.iter().skip(gap)))
            {
                if first == second {
                    self.edges.extend(memory.memory_edges_in(self.scope, first, first));
                } else if cycles.get(&first).is_none_or(|own| cycles.get(&second) != Some(own)) {
                    self.edges.extend(memory.memory_edges_in(self.scope, first, second));
                    self.edges.extend(memory.memory_edges_in(self.scope, second, first));
                }
            }
            gaps = gaps.end..2 * gaps.end;
        }
    }

    /// The strongly connected components, each after those that it depends on.
    pub fn components(&self) -> Vec<Vec<InstId>> {
        components(&self.nodes, self.edges.iter().map(|edge| (edge.from, edge.to)))
    }
}

/// The strongly connected components, each after those with an edge to it, and within itself in the order of `nodes`.
pub(crate) fn components(
    nodes: &[InstId],
    edges: impl Iterator<Item = (InstId, InstId)>,
) -> Vec<Vec<InstId>> {
    let mut graph = DiGraph::<InstId, ()>::new();
    let index: FxHashMap<_, _> = nodes.iter().map(|&inst| (inst, graph.add_node(inst))).collect();
    edges.for_each(|(from, to)| _ = graph.add_edge(index[&from], index[&to], ()));
    let in_order = |mut nodes: Vec<_>| {
        nodes.sort_unstable();
        nodes.into_iter().map(|node| graph[node]).collect()
    };
    kosaraju_scc(&graph).into_iter().rev().map(in_order).collect()
}

/// A number for each component that holds a carried edge, by its instructions. Each edge is `(from, to, carried)`.
fn carried_cycles(edges: &[(InstId, InstId, bool)]) -> FxHashMap<InstId, usize> {
    let (mut graph, mut nodes) = (DiGraph::<InstId, ()>::new(), FxHashMap::default());
    for &(from, to, _) in edges {
        let [from, to] = [from, to].map(|inst| *nodes.entry(inst).or_insert_with(|| graph.add_node(inst)));
        graph.add_edge(from, to, ());
    }
    let mut numbers = FxHashMap::default();
    for (number, members) in kosaraju_scc(&graph).into_iter().enumerate() {
        numbers.extend(members.into_iter().map(|member| (graph[member], number)));
    }
    let within = edges.iter().filter(|(from, to, carried)| *carried && numbers[from] == numbers[to]);
    let carrying: FxHashSet<_> = within.map(|edge| numbers[&edge.0]).collect();
    numbers.retain(|_, number| carrying.contains(number));
    numbers
}
