//! Unfolds a schedule into a prologue, a kernel and epilogues.
//!
//! Round `k` runs stage `s` of iteration `k - s`. The prologue is the rounds before every stage is busy. When the
//! branch of some iteration leaves, an epilogue finishes that iteration and those before it, and drops the later
//! ones, which have done nothing but compute. Copies are instructions only in the kernel; elsewhere the list
//! scheduler decides what must be moved.

use kerf_ir::Table;
use kerf_ir::annotation::{KERNEL, SLOT};
use kerf_ir::llvm::{Block, Value};
use kerf_machine::vliw::{self, Issue, kernel_mark, slot_mark};
use kerf_machine::{Class, Machine};
use rustc_hash::FxHashMap;

use super::body::{Body, Kind, NodeId};
use super::dependences::Layout;
use super::emit::NodeEmitter;
use super::graph::{Graph, Schedule, Subject};

/// An iteration: by its number up to the kernel, and from there by how many have begun since.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Iteration {
    Number(i64),
    Age(i64),
}

/// What a phi of the kernel carries, at some age.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Carried {
    Slot(usize),
    /// A phi of the body in the last stage, which the first round finds at its start, and the slot that feeds it.
    Phi(usize, Option<usize>),
}

/// A block in which an epilogue ends, and the body's results there.
pub type Ending<'c> = (Block<'c>, Vec<Value<'c>>);

pub struct Pipeline<'a, 'c> {
    machine: &'a Machine,
    emitter: NodeEmitter<'a, 'c>,
    body: &'a Body,
    layout: &'a Layout,
    graph: &'a Graph,
    schedule: &'a Schedule,
    stages: Vec<i64>,
    last_stage: i64,
    branch: usize,
    /// The other slots, in the order in which a round issues them.
    order: Vec<usize>,
    invariants: Table<NodeId, Option<Value<'c>>>,
    values: FxHashMap<(usize, Iteration), Value<'c>>,
    /// The kernel and the block before it, once they exist.
    kernel: Option<(Block<'c>, Block<'c>)>,
    phis: FxHashMap<(Carried, i64), Value<'c>>,
    /// Those that still lack their value from the round before.
    open: Vec<(Carried, i64)>,
}

impl<'a, 'c> Pipeline<'a, 'c> {
    pub fn new(
        machine: &'a Machine,
        emitter: NodeEmitter<'a, 'c>,
        (body, layout): &'a (Body, Layout),
        graph: &'a Graph,
        schedule: &'a Schedule,
    ) -> Self {
        let stages = schedule.stages(graph, machine.latency.branch);
        let branch = schedule.branch(graph).expect("the branch is scheduled");
        let mut order: Vec<_> = (0..stages.len()).filter(|&at| at != branch).collect();
        order.sort_by_key(|&at| {
            let slot = &schedule.slots[at];
            let stores =
                slot.operation().is_some_and(|operation| graph.operations[operation].class == Class::Store);
            (slot.time % i64::from(schedule.ii), stores, slot.cluster)
        });
        let (values, phis, open) = Default::default();
        let (last_stage, invariants) =
            (stages.iter().copied().max().unwrap_or(0), Table::filled(body.nodes.ids(), None));
        Self {
            machine,
            emitter,
            body,
            layout,
            graph,
            schedule,
            stages,
            last_stage,
            branch,
            order,
            invariants,
            values,
            kernel: None,
            phis,
            open,
        }
    }

    /// Computes a node that the loop does not change, where the builder stands, unless that has been done.
    pub fn invariant(&mut self, id: NodeId) -> Value<'c> {
        self.invariants[id].unwrap_or_else(|| {
            let node = &self.body.nodes[id];
            let inputs: Vec<_> = node.inputs().map(|input| self.invariant(input)).collect();
            *self.invariants[id].insert(self.emitter.emit(node, &inputs))
        })
    }

    /// Emits it all, from where the builder stands. If `counted`, the kernel is sure to be reached.
    pub fn emit(&mut self, counted: bool, new_block: impl Fn(&str) -> Block<'c>) -> Vec<Ending<'c>> {
        let (builder, live, branch_stage) =
            (self.emitter.builder, self.body.live(), self.stages[self.branch]);
        for (id, _) in self.body.nodes.iter().filter(|(id, node)| live[*id] && node.invariant) {
            self.invariant(id);
        }
        let mut endings = Vec::new();
        for round in 0..self.last_stage {
            self.round(|stage| (stage <= round).then_some(Iteration::Number(round - stage)));
            if round >= branch_stage && !counted {
                let (last, [early, next]) = (round - branch_stage, ["drain", "prologue"].map(&new_block));
                self.branch(Iteration::Number(last), next, early);
                builder.position_at_end(early);
                // The rounds to come compute each of these values again before they read it.
                for round in round + 1..=last + self.last_stage {
                    self.round(|stage| {
                        (0..=last).contains(&(round - stage)).then_some(Iteration::Number(round - stage))
                    });
                }
                endings.push((early, self.results(Iteration::Number(last))));
                builder.position_at_end(next);
            }
        }

        let [kernel, epilogue] = ["kernel", "epilogue"].map(&new_block);
        self.kernel = Some((kernel, builder.block()));
        builder.jump(kernel);
        builder.position_at_end(kernel);
        let mut issued: Vec<_> = self
            .order
            .clone()
            .into_iter()
            .map(|slot| self.issue(slot, Iteration::Age(self.stages[slot]), true))
            .collect();
        let end = self.branch(Iteration::Age(branch_stage), kernel, epilogue);
        issued.push(end);
        self.annotate(&issued);

        builder.position_at_end(epilogue);
        for round in 1..=self.last_stage - branch_stage {
            self.round(|stage| (stage - round >= branch_stage).then_some(Iteration::Age(stage - round)));
        }
        endings.push((epilogue, self.results(Iteration::Age(branch_stage))));
        builder.position_before(end);
        while let Some((carried, age)) = self.open.pop() {
            let value = match carried {
                Carried::Slot(slot) => self.supplied(slot, Iteration::Age(age - 1)),
                Carried::Phi(phi, supplier) => {
                    self.value(self.body.phis[phi].next, supplier, Iteration::Age(age))
                }
            };
            self.phis[&(carried, age)].add_incoming(value, kernel);
        }
        endings
    }

    /// A round outside the kernel, given the iteration that each stage works on.
    fn round(&mut self, iteration: impl Fn(i64) -> Option<Iteration>) {
        for slot in self.order.clone() {
            iteration(self.stages[slot])
                .into_iter()
                .for_each(|iteration| _ = self.issue(slot, iteration, false));
        }
    }

    fn issue(&mut self, at: usize, iteration: Iteration, in_kernel: bool) -> Value<'c> {
        let slot = &self.schedule.slots[at];
        let value = if let Some(operation) = slot.operation() {
            let node = &self.body.nodes[self.layout.nodes[operation]];
            let inputs: Vec<_> = node
                .inputs()
                .enumerate()
                .map(|(position, id)| self.input(at, position, id, iteration))
                .collect();
            self.emitter.emit(node, &inputs)
        } else {
            let source = match (slot.inputs[0], slot.subject) {
                (Some(supplier), _) => self.supplied(supplier, iteration),
                (None, Subject::Invariant(id) | Subject::Operation(id)) => self.invariant(NodeId(id as u32)),
            };
            if in_kernel { self.emitter.builder.freeze(source) } else { source }
        };
        self.values.insert((at, iteration), value);
        value
    }

    fn branch(&mut self, iteration: Iteration, again: Block<'c>, leave: Block<'c>) -> Value<'c> {
        let condition = self.input(self.branch, 0, self.body.again, iteration);
        let (emitter, origin) = (&self.emitter, self.body.nodes[self.body.again].origin);
        emitter.builder.locate_like(emitter.handles.insts[origin]);
        emitter.builder.branch(condition, again, leave)
    }

    fn results(&mut self, last: Iteration) -> Vec<Value<'c>> {
        (1..)
            .zip(self.body.results())
            .map(|(position, id)| self.input(self.branch, position, id, last))
            .collect()
    }

    fn input(&mut self, at: usize, position: usize, id: NodeId, iteration: Iteration) -> Value<'c> {
        let slot = &self.schedule.slots[at];
        let operation = slot.operation().expect("only operations have nodes");
        self.value(
            id,
            self.layout.inputs[operation][position].and_then(|input| slot.inputs[input]),
            iteration,
        )
    }

    /// A node's value in an iteration, when the instruction behind it is read from `supplier`.
    fn value(&mut self, id: NodeId, supplier: Option<usize>, iteration: Iteration) -> Value<'c> {
        let (body, node) = (self.body, &self.body.nodes[id]);
        match (node.kind, iteration, supplier) {
            (_, _, None) => self.invariant(id),
            (Kind::Phi(phi), Iteration::Number(0), _) => self.invariant(body.phis[phi].start),
            (Kind::Phi(phi), Iteration::Number(number), _) => {
                self.value(body.phis[phi].next, supplier, Iteration::Number(number - 1))
            }
            (Kind::Phi(phi), Iteration::Age(age), _) if age < self.last_stage => {
                self.value(body.phis[phi].next, supplier, Iteration::Age(age + 1))
            }
            (Kind::Phi(phi), Iteration::Age(age), _) => {
                let start = self.invariant(body.phis[phi].start);
                self.carried(Carried::Phi(phi, supplier), age, start)
            }
            (_, _, Some(slot)) if node.invariant || node.form.is_some() => self.supplied(slot, iteration),
            _ => {
                let operand = self.value(node.operands[0], supplier, iteration);
                self.emitter.emit(node, &[operand])
            }
        }
    }

    fn supplied(&mut self, slot: usize, iteration: Iteration) -> Value<'c> {
        match iteration {
            Iteration::Age(age) if age > self.stages[slot] => self.carried(
                Carried::Slot(slot),
                age,
                self.values[&(slot, Iteration::Number(self.last_stage - age))],
            ),
            _ => self.values[&(slot, iteration)],
        }
    }

    fn carried(&mut self, carried: Carried, age: i64, start: Value<'c>) -> Value<'c> {
        let (kernel, before) = self.kernel.expect("ages count from the kernel");
        *self.phis.entry((carried, age)).or_insert_with(|| {
            let builder = self.emitter.module.context().builder();
            builder.position_at_end(kernel);
            kernel.first_instruction().into_iter().for_each(|first| builder.position_before(first));
            let phi = builder.phi(start.ty());
            phi.add_incoming(start, before);
            self.open.push((carried, age));
            phi
        })
    }

    /// `issued` are the kernel's instructions in order, the branch last.
    fn annotate(&self, issued: &[Value<'c>]) {
        let (machine, slots, ii) = (self.machine, &self.schedule.slots, self.schedule.ii);
        let mut instances = vec![Vec::new(); self.graph.operations.len()];
        for (position, (&at, inst)) in self.order.iter().chain([&self.branch]).zip(issued).enumerate() {
            let slot = &slots[at];
            let issue = Issue {
                action: slot.action(self.graph),
                cluster: slot.cluster,
                unit: slot.unit,
                time: slot.time,
                reads: Vec::new(),
            };
            inst.set_mark(SLOT, &slot_mark(machine, &issue, ii));
            slot.operation()
                .filter(|_| at != self.branch)
                .into_iter()
                .for_each(|operation| instances[operation].push((position, self.stages[at])));
        }
        let mut orders = Vec::new();
        for order in &self.graph.orders {
            for (&(from, early), &(to, late)) in instances[order.from]
                .iter()
                .flat_map(|from| instances[order.to].iter().map(move |to| (from, to)))
            {
                orders.push(vliw::Order {
                    from,
                    to,
                    distance: (i64::from(order.distance) + late - early) as u32,
                    delay: order.delay,
                });
            }
        }
        issued[issued.len() - 1].set_mark(KERNEL, &kernel_mark(machine, ii, &orders));
    }
}
