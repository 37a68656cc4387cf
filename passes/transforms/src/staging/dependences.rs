//! All that orders a loop's instructions among stages: the dependence graph, and what threads add to it.

use kerf_ir::address::{Level, OverlapTest};
use kerf_ir::graph::{Edge, Graph, Kind};
use kerf_ir::memory::{Conduct, Object, Reason, Scratch};
use kerf_ir::{InstId, Operand};

use super::{Body, Reduction};

/// `to` must not be in an earlier stage than `from`; nor, if `carried`, in the same replicated one.
#[derive(Clone, Debug)]
pub struct Dependence {
    pub from: usize,
    pub to: usize,
    pub carried: bool,
    pub cause: Cause,
    pub unless: Option<Relief>,
}

#[derive(Clone, Debug)]
pub enum Cause {
    Data,
    Control,
    /// Whether there is a next iteration.
    Exit,
    /// A call that may not return.
    HiddenExit,
    Memory(Edge),
    /// Nothing may be written for an iteration until all before it is sure to finish.
    Output,
    Tie(Tie),
}

/// Why instructions stay in one stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tie {
    Thread,
    Errno,
    Volatile,
    Reduction,
    /// The order of effects is kept only from one inner loop to the next.
    InnerLoop,
    /// A value that no queue can hold.
    Unsendable,
}

/// What would remove a dependence.
#[derive(Clone, Debug)]
pub enum Relief {
    /// Copies of these, by position in [`Dependences::scratch`].
    Scratch(Vec<usize>),
    Reduction(usize),
    Apart(Vec<OverlapTest>),
    ReadingAhead,
}

pub struct Dependences {
    pub all: Vec<Dependence>,
    pub scratch: Vec<Scratch>,
    pub reductions: Vec<Reduction>,
    /// Stages record when they set errno, so that the caller can be left with the last.
    pub notes_errno: bool,
}

impl Dependences {
    /// `errno_is_read` by something after the loop, as far as anyone knows.
    pub fn new(body: &Body, errno_is_read: bool) -> Self {
        Self::find(body, errno_is_read, false)
    }

    /// Without dependences that others make needless. It allows the same partitions, but cannot name the shortest cycle.
    pub fn thinned(body: &Body, errno_is_read: bool) -> Self {
        Self::find(body, errno_is_read, true)
    }

    fn find(body: &Body, errno_is_read: bool, thins: bool) -> Self {
        let (sets, uses) =
            (body.conduct.contains(Conduct::SETS_ERRNO), body.conduct.contains(Conduct::USES_ERRNO));
        let mut found = Self {
            all: Vec::new(),
            scratch: body.memory.scratch(body.id),
            reductions: body.reductions(),
            notes_errno: errno_is_read && sets && !uses,
        };
        found.add_registers(body);
        found.add_graph(body, thins);
        found.add_threads(body);
        found
    }

    fn add(&mut self, from: usize, to: usize, carried: bool, cause: Cause) {
        self.all.push(Dependence { from, to, carried, cause, unless: None });
    }

    /// Joins the nodes in a cycle.
    fn tie(&mut self, nodes: impl IntoIterator<Item = usize>, carried: bool, cause: Cause) {
        let nodes: Vec<_> = nodes.into_iter().collect();
        for (at, &from) in nodes.iter().enumerate() {
            let next = nodes.get(at + 1);
            self.add(from, *next.unwrap_or(&nodes[0]), carried && next.is_none(), cause.clone());
        }
    }

    fn add_registers(&mut self, body: &Body) {
        let carried = body.carried().count();
        for (to, node) in body.nodes.iter().enumerate() {
            let unless =
                self.reductions.iter().position(|reduction| reduction.chain[0] == to).map(Relief::Reduction);
            // A header's phi is state even if its next value does not depend on it.
            for &from in node.operands.iter().chain((to < carried).then_some(&to)) {
                self.all.push(Dependence {
                    from,
                    to,
                    carried: to < carried,
                    cause: Cause::Data,
                    unless: unless.clone(),
                });
                if body.nodes[from].bytes.is_none() {
                    self.add(to, from, false, Cause::Tie(Tie::Unsendable));
                }
            }
            for &block in body.iteration.controllers[node.block].iter().chain(&node.choices) {
                self.add(body.branch(block), to, false, Cause::Control);
            }
        }
        for at in 0..self.reductions.len() {
            self.tie(self.reductions[at].chain.clone(), false, Cause::Tie(Tie::Reduction));
        }
        // Every stage follows every branch that leads to an exit or to the next iteration.
        let deciding: Vec<_> = body.exit_branches().chain([body.branch(body.latch)]).collect();
        self.tie(deciding.iter().copied(), true, Cause::Exit);
        (0..body.nodes.len()).for_each(|to| self.add(deciding[0], to, true, Cause::Exit));
    }

    fn add_graph(&mut self, body: &Body, thins: bool) {
        let node = |inst: InstId| body.node_of(Operand::Inst(inst)).expect("the graph is of this loop");
        let ends = |edge: &Edge| ([node(edge.from), node(edge.to)], edge.level == Level::CarriedBy(body.id));
        let is_firm = |edge: &Edge| {
            let (ends @ [_, to], carried) = ends(edge);
            match edge.kind {
                Kind::Control => true,
                Kind::Data => {
                    !body.nodes[to].is_marker && self.reductions.iter().all(|each| each.chain[0] != to)
                }
                _ => self.relief(body, edge, ends, carried).is_none(),
            }
        };
        for edge in Graph::thinned(body.memory, Some(body.id), |edge| thins && is_firm(edge)).edges {
            let ([from, to], carried) = ends(&edge);
            if edge.kind.is_memory() {
                let unless = self.relief(body, &edge, [from, to], carried);
                self.all.push(Dependence { from, to, carried, cause: Cause::Memory(edge), unless });
            } else if edge.kind == Kind::Control && !body.is_branch(from) {
                self.add(from, to, carried, Cause::HiddenExit);
            }
        }
    }

    fn relief(&self, body: &Body, edge: &Edge, ends: [usize; 2], carried: bool) -> Option<Relief> {
        let memory = body.memory;
        let objects: Vec<_> = self.scratch.iter().map(|scratch| scratch.object).collect();
        if carried && !objects.is_empty() && memory.is_through(edge, &objects) {
            let alone = (0..objects.len()).find(|&at| memory.is_through(edge, &objects[at..=at]));
            return Some(Relief::Scratch(alone.map_or_else(|| (0..objects.len()).collect(), |at| vec![at])));
        }
        if carried && Self::may_read_ahead(body, ends) && memory.is_through(edge, &[Object::Streams]) {
            return Some(Relief::ReadingAhead);
        }
        // Offsets from one pointer that meet within an iteration cannot be shown apart.
        (carried || !matches!(edge.reason, Some(Reason::Offsets(_) | Reason::Budget))).then_some(())?;
        let tests = memory.overlap_tests(edge, body.id)?;
        tests.iter().all(|test| memory.evolution.can_test(test, body.id)).then_some(Relief::Apart(tests))
    }

    /// Whether the first node writes and the second reads, and a standard stream on one side lets them be taken
    /// for different files.
    pub fn may_read_ahead(body: &Body, ends: [usize; 2]) -> bool {
        let [from, to] = ends.map(|node| body.nodes[node].conduct);
        let confused = Conduct::SYSTEM | Conduct::THREAD_BOUND | Conduct::VOLATILE;
        let distinct = !body.conduct.intersects(confused)
            && !body.conduct.contains(Conduct::READS_FILE | Conduct::WRITES_FILE);
        let writes = from.intersects(Conduct::OUTPUT) && !from.intersects(Conduct::INPUT);
        distinct && writes && to.intersects(Conduct::INPUT) && !to.intersects(Conduct::OUTPUT)
    }

    fn add_threads(&mut self, body: &Body) {
        let with = |conduct: Conduct| {
            (0..body.nodes.len()).filter(move |&node| body.nodes[node].conduct.intersects(conduct))
        };
        let errno = if body.conduct.contains(Conduct::USES_ERRNO) {
            Conduct::SETS_ERRNO | Conduct::USES_ERRNO
        } else {
            Conduct::empty()
        };
        self.tie(with(errno), true, Cause::Tie(Tie::Errno));
        self.tie(
            with(Conduct::THREAD_BOUND | Conduct::VOLATILE | Conduct::USES_ERRNO),
            true,
            Cause::Tie(Tie::Thread),
        );
        if body.conduct.contains(Conduct::VOLATILE) {
            self.tie(
                with(Conduct::VOLATILE | Conduct::OUTPUT | Conduct::INPUT),
                true,
                Cause::Tie(Tie::Volatile),
            );
        }
        if let Some(output) = with(Conduct::OUTPUT).next() {
            let effects = (0..body.nodes.len())
                .filter(|&node| !body.nodes[node].is_marker && body.memory.has_effect(body.nodes[node].inst));
            effects.for_each(|from| self.add(from, output, from == output, Cause::Output));
            with(Conduct::OUTPUT).for_each(|to| self.add(output, to, false, Cause::Output));
        }
        for from in with(Conduct::ENDS) {
            let follows = |&to: &usize| body.memory.can_follow(body.nodes[from].inst, body.nodes[to].inst);
            with(Conduct::UNBOUNDED)
                .filter(follows)
                .for_each(|to| self.add(from, to, false, Cause::HiddenExit));
        }
        let loops = &body.memory.control.loops;
        for nest in loops
            .numbers(body.id)
            .map(kerf_ir::control::LoopId)
            .filter(|&id| loops[id].parent == Some(body.id))
        {
            let inside = |node: &usize| body.nodes[*node].nest == Some(nest);
            if with(Conduct::OUTPUT | Conduct::ENDS).any(|node| inside(&node)) {
                self.tie((0..body.nodes.len()).filter(inside), false, Cause::Tie(Tie::InnerLoop));
            } else if self.notes_errno {
                self.tie(with(Conduct::SETS_ERRNO).filter(inside), false, Cause::Tie(Tie::Errno));
            }
        }
    }
}
