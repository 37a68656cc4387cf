//! What each stage of a partition holds, and what flows between them.
//!
//! A stage needs the operands of what it runs, and must reach the block of each thing that it runs or receives.
//! To reach a block it follows the branches that the block depends on, whose conditions it needs in turn. A value
//! is sent and received where it is defined, so the two happen equally often on every path. The exception is an
//! inner loop that one stage has to itself: the others are only told where it came out.

use fixedbitset::FixedBitSet;
use kerf_ir::control::{Iteration, LoopId};

use super::{Body, Cause, Dependences, Partition};

/// A transfer at a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow {
    pub node: usize,
    pub from: usize,
    pub to: usize,
    pub cargo: Cargo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cargo {
    /// The node's, just after it.
    Value,
    /// Just before the node, only that `from` has got this far.
    Token,
    /// The node is the jump into this inner loop, which `from` runs alone: the number of the way out that it takes.
    Exit(LoopId),
}

impl Flow {
    pub fn words(&self, body: &Body) -> u64 {
        if self.cargo == Cargo::Value { body.nodes[self.node].bytes.unwrap_or(0) / 8 } else { 1 }
    }
}

pub struct Layout {
    /// For each stage, the nodes that it runs.
    pub runs: Vec<FixedBitSet>,
    /// In the order of their nodes.
    pub flows: Vec<Flow>,
    /// At the start of each batch: the header phis that a later stage goes on to compute for itself.
    pub seeds: Vec<Flow>,
    /// Where exits are decided late, each stage's view of an iteration, which lacks those of later stages.
    views: Vec<Iteration>,
}

struct Closure<'a> {
    body: &'a Body<'a>,
    partition: &'a Partition,
    stage: usize,
    view: &'a Iteration,
    runs: FixedBitSet,
    receives: FixedBitSet,
    reaches: FixedBitSet,
    pending: Vec<usize>,
    /// For each block, the outermost inner loop around it that one stage has to itself.
    whole: &'a [Option<LoopId>],
    skips: Vec<LoopId>,
}

impl Layout {
    pub fn new(body: &Body, dependences: &Dependences, partition: &Partition) -> Self {
        let tokens =
            if partition.lanes.is_some() { tokens(body, dependences, partition) } else { Vec::new() };
        let mut layout =
            Self { runs: Vec::new(), flows: tokens.clone(), seeds: Vec::new(), views: Vec::new() };
        let view = |stage: usize| {
            let is_known = |block| partition.stage_of[body.branch(body.iteration.positions[&block])] <= stage;
            Iteration::with_exits(body.memory.control, body.id, is_known)
        };
        let views: Vec<_> = (0..partition.stages()).filter(|_| partition.leaves_late()).map(view).collect();
        let whole = whole_loops(body, partition);
        for stage in 0..partition.stages() {
            let mut closure =
                Closure::new(body, partition, stage, views.get(stage).unwrap_or(&body.iteration), &whole);
            let own = tokens.iter().filter(|token| token.from == stage || token.to == stage);
            own.for_each(|token| closure.reach(body.nodes[token.node].block));
            closure.close();
            let flow =
                |node: usize| Flow { node, from: partition.stage_of[node], to: stage, cargo: Cargo::Value };
            layout.flows.extend(closure.skips.iter().map(|&inner| {
                let from = partition.stage_of[body.branch(body.header_of(inner))];
                Flow { node: body.entry_of(inner), from, to: stage, cargo: Cargo::Exit(inner) }
            }));
            layout.flows.extend(closure.receives.ones().map(flow));
            let borrowed = |&phi: &usize| closure.runs.contains(phi) && partition.stage_of[phi] != stage;
            layout.seeds.extend(body.carried().filter(borrowed).map(flow));
            layout.runs.push(closure.runs);
        }
        layout.flows.sort_unstable();
        Self { views, ..layout }
    }

    pub fn view<'a>(&'a self, body: &'a Body, stage: usize) -> &'a Iteration {
        self.views.get(stage).unwrap_or(&body.iteration)
    }

    /// How many iterations fit every hardware queue at once, at least 1.
    pub fn iterations_in_queue(&self, body: &Body, depth: u32) -> u64 {
        let words = |from, to| {
            let flows = self.flows.iter().filter(|flow| (flow.from, flow.to) == (from, to));
            flows
                .map(
                    |flow| if body.nodes[flow.node].nest.is_some() { depth.into() } else { flow.words(body) },
                )
                .sum::<u64>()
        };
        let most = self.flows.iter().map(|flow| words(flow.from, flow.to)).max().unwrap_or(0);
        // Half the queue, so that one batch can be sent while another is received.
        (u64::from(depth) / 2 / most.max(1)).max(1)
    }

    pub fn flows_at(&self, node: usize) -> &[Flow] {
        let start = self.flows.partition_point(|flow| flow.node < node);
        &self.flows[start..start + self.flows[start..].partition_point(|flow| flow.node == node)]
    }
}

impl<'a> Closure<'a> {
    fn new(
        body: &'a Body,
        partition: &'a Partition,
        stage: usize,
        view: &'a Iteration,
        whole: &'a [Option<LoopId>],
    ) -> Self {
        let nodes = || FixedBitSet::with_capacity(body.nodes.len());
        let reaches = FixedBitSet::with_capacity(body.blocks.len());
        let own = (0..body.nodes.len()).filter(|&node| {
            partition.stage_of[node] == stage && !body.is_branch(node) && !body.nodes[node].is_marker
        });
        let exits = body
            .exit_branches()
            .filter(|&exit| !partition.leaves_late() || partition.stage_of[exit] <= stage);
        let pending = own.chain(exits).chain([body.branch(body.latch)]).collect();
        Self {
            body,
            partition,
            stage,
            view,
            runs: nodes(),
            receives: nodes(),
            reaches,
            pending,
            whole,
            skips: Vec::new(),
        }
    }

    fn reach(&mut self, block: usize) {
        if !self.reaches.put(block) {
            self.pending.extend(self.view.controllers[block].iter().map(|&branch| self.body.branch(branch)));
        }
    }

    fn close(&mut self) {
        let (body, partition, stage) = (self.body, self.partition, self.stage);
        let closes = partition.leaves_late() && stage + 1 == partition.stages();
        for output in body.outputs().filter(|&output| closes && partition.stage_of[output] != stage) {
            self.receives.insert(output);
            self.reach(body.nodes[output].block);
        }
        while let Some(user) = self.pending.pop() {
            if let Some(inner) =
                self.whole[body.nodes[user].block].filter(|_| partition.stage_of[user] != stage)
            {
                if !self.skips.contains(&inner) {
                    self.skips.push(inner);
                    self.pending.push(body.entry_of(inner));
                }
                continue;
            }
            if self.runs.put(user) {
                continue;
            }
            self.reach(body.nodes[user].block);
            self.pending.extend(body.nodes[user].choices.iter().map(|&block| body.branch(block)));
            for &operand in
                body.nodes[user].operands.iter().filter(|&&operand| partition.stage_of[operand] != stage)
            {
                if partition.recomputes && body.nodes[operand].is_cheap && body.runs_alongside(operand, user)
                {
                    self.pending.push(operand);
                } else {
                    self.receives.insert(operand);
                    self.reach(body.nodes[operand].block);
                }
            }
        }
        self.receives.difference_with(&self.runs);
        for node in self.receives.clone().ones().filter(|_| partition.recomputes) {
            let is_here = |&operand: &usize| self.runs.contains(operand) || self.receives.contains(operand);
            if body.nodes[node].is_simple && body.nodes[node].operands.iter().all(is_here) {
                self.receives.remove(node);
                self.runs.insert(node);
            }
        }
    }
}

/// A stage has an inner loop to itself if it has all its instructions, and the phis that its exits lead to.
fn whole_loops(body: &Body, partition: &Partition) -> Vec<Option<LoopId>> {
    let loops = &body.memory.control.loops;
    let mut whole = vec![None; body.blocks.len()];
    for inner in loops.numbers(body.id).skip(1).map(LoopId) {
        let header = body.header_of(inner);
        let stage = partition.stage_of[body.branch(header)];
        if whole[header].is_none()
            && body.nodes_with_results(inner).all(|node| partition.stage_of[node] == stage)
        {
            loops[inner].blocks.iter().for_each(|block| whole[body.iteration.positions[block]] = Some(inner));
        }
    }
    whole
}

/// On hardware queues nothing else keeps an access of a later stage behind the one that it depends on.
fn tokens(body: &Body, dependences: &Dependences, partition: &Partition) -> Vec<Flow> {
    let (control, mut tokens, mut waiting) = (body.memory.control, Vec::new(), Vec::new());
    let ordering = dependences.all.iter().filter(|dependence| {
        matches!(dependence.cause, Cause::Memory(_) | Cause::HiddenExit | Cause::Output)
            && partition.stage_of[dependence.from] < partition.stage_of[dependence.to]
            && !partition.relieves(dependences, dependence)
    });
    for dependence in ordering {
        let [source, target] = [dependence.from, dependence.to].map(|node| &body.nodes[node]);
        // A load or a store that would crash ends the simulation, whatever has been written by then.
        if matches!(dependence.cause, Cause::Output)
            && !source.conduct.intersects(kerf_ir::memory::Conduct::ENDLESS)
        {
            continue;
        }
        let (from, to) = (partition.stage_of[dependence.from], partition.stage_of[dependence.to]);
        let token = |node| Flow { node, from, to, cargo: Cargo::Token };
        waiting.push((dependence.to, to));
        // One token after an inner loop stands for all its iterations.
        let around = control
            .loops
            .outwards(source.inner)
            .take_while(|&id| !control.loops.contains(id, body.blocks[target.block]));
        match around.last() {
            None => tokens.push(token((dependence.from + 1).min(body.branch(source.block)))),
            Some(inner) => {
                let exits = control
                    .loops
                    .exits(&control.cfg, inner)
                    .filter_map(|exit| body.iteration.positions.get(&exit.1));
                tokens.extend(exits.map(|&block| token(body.nodes_in(block).start)));
            }
        }
    }
    waiting.sort_unstable();
    tokens.sort_unstable_by_key(|token| (token.from, token.to, std::cmp::Reverse(token.node)));
    // A later token in the block will do, if nothing in between waits for this one.
    tokens.dedup_by(|earlier, later| {
        let waits = |node| waiting.binary_search(&(node, later.to)).is_ok();
        (earlier.from, earlier.to, body.nodes[earlier.node].block)
            == (later.from, later.to, body.nodes[later.node].block)
            && !(earlier.node..later.node).any(waits)
    });
    tokens
}
