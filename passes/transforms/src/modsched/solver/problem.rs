//! A graph on a machine, with what every solver wants to know of the two.

use kerf_machine::Machine;
use kerf_machine::vliw::{Action, Timing, Vliw};
use petgraph::algo::toposort;

use super::bounds::Bounds;
use crate::modsched::graph::{Graph, Input, Role, Subject};
use crate::walks::{components, digraph};

/// An input. Values are numbered with the operations first and the invariants after them.
#[derive(Clone, Copy)]
pub struct Want {
    pub value: usize,
    pub distance: i32,
    pub kept: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub delay: i32,
    pub distance: i32,
    /// Whether a value flows along it, rather than only an order.
    pub carries: bool,
}

impl Edge {
    /// The least that `to`'s time exceeds `from`'s.
    pub fn gap(&self, ii: i32) -> i32 {
        self.delay - self.distance * ii
    }
}

/// Kinds of unit that some operations cannot do without.
pub struct Pool {
    pub kinds: u8,
    /// In one cluster.
    pub units: i32,
}

pub struct Problem<'m> {
    pub machine: &'m Machine,
    pub vliw: &'m Vliw,
    pub graph: Graph,
    pub clusters: usize,
    /// Of each kind, in one cluster.
    pub units: Vec<i32>,
    pub pools: Vec<Pool>,
    pub timings: Vec<Timing>,
    /// Of a move, a transfer, a spill and a reload.
    copies: [Timing; 4],
    pub wants: Vec<Vec<Want>>,
    /// For each value, the operations and inputs that want it.
    pub users: Vec<Vec<(usize, usize)>>,
    /// The graph's number for each invariant.
    invariants: Vec<usize>,
    pub into: Vec<Vec<Edge>>,
    pub out_of: Vec<Vec<Edge>>,
    /// The strongly connected components, each after those that it depends on.
    pub components: Vec<Vec<usize>>,
    pub component: Vec<usize>,
    /// Respects every edge but those that close a recurrence.
    pub topological: Vec<usize>,
    pub bounds: Bounds,
}

impl<'m> Problem<'m> {
    pub fn new(machine: &'m Machine, graph: Graph) -> Self {
        let count = graph.operations.len();
        let timings: Vec<_> =
            graph.operations.iter().map(|operation| machine.timing(operation.action())).collect();
        let (mut invariants, mut wants, mut edges) = (Vec::new(), Vec::new(), Vec::new());
        for (to, operation) in graph.operations.iter().enumerate() {
            let want = |&input: &Input| match input {
                Input::Value { from, distance } => {
                    let (delay, distance) = (timings[from].latency as i32, distance as i32);
                    edges.push(Edge { from, to, delay, distance, carries: true });
                    Want { value: from, distance, kept: false }
                }
                Input::Kept { kept, distance } => Want { value: kept, distance: distance as i32, kept: true },
                Input::Invariant { invariant } => {
                    let known =
                        invariants.iter().position(|&known| known == invariant).unwrap_or(invariants.len());
                    invariants.extend((known == invariants.len()).then_some(invariant));
                    Want { value: count + known, distance: 0, kept: false }
                }
            };
            wants.push(operation.inputs.iter().map(want).collect::<Vec<_>>());
        }
        edges.extend(graph.orders.iter().map(|order| Edge {
            from: order.from,
            to: order.to,
            delay: order.delay as i32,
            distance: order.distance as i32,
            carries: false,
        }));
        let mut users = vec![Vec::new(); count + invariants.len()];
        for (user, wants) in wants.iter().enumerate() {
            wants.iter().enumerate().for_each(|(input, want)| users[want.value].push((user, input)));
        }
        let (mut into, mut out_of) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        for &edge in &edges {
            into[edge.to].push(edge);
            out_of[edge.from].push(edge);
        }

        let ends = |edge: &Edge| (edge.from, edge.to);
        let (mut components, component) = components(&digraph(count, edges.iter().map(ends)));
        let forward =
            edges.iter().filter(|edge| edge.distance == 0 || component[edge.from] != component[edge.to]);
        let topological =
            toposort(&digraph(count, forward.map(ends)), None).expect("an iteration has no cycle");
        let topological: Vec<_> = topological.iter().map(|node| node.index()).collect();
        components.iter_mut().for_each(Vec::clear);
        topological.iter().for_each(|&operation| components[component[operation]].push(operation));

        let units: Vec<_> = machine.vliw.units.values().map(|&count| count as i32).collect();
        let mut problem = Self {
            machine,
            vliw: &machine.vliw,
            clusters: machine.vliw.clusters as usize,
            pools: pools(&timings, &units),
            copies: [Action::MOVE, Action::Transfer, Action::Spill, Action::Reload]
                .map(|action| machine.timing(action)),
            bounds: Bounds::default(),
            graph,
            units,
            timings,
            wants,
            users,
            invariants,
            into,
            out_of,
            components,
            component,
            topological,
        };
        problem.bounds = Bounds::new(&problem);
        problem
    }

    pub fn len(&self) -> usize {
        self.timings.len()
    }

    pub fn edges(&self) -> impl Iterator<Item = &Edge> {
        self.out_of.iter().flatten()
    }

    pub fn is_invariant(&self, value: usize) -> bool {
        value >= self.len()
    }

    pub fn subject(&self, value: usize) -> Subject {
        value
            .checked_sub(self.len())
            .map_or(Subject::Operation(value), |at| Subject::Invariant(self.invariants[at]))
    }

    pub fn value(&self, subject: Subject) -> usize {
        match subject {
            Subject::Operation(operation) => operation,
            Subject::Invariant(id) => {
                self.len() + self.invariants.iter().take_while(|&&known| known != id).count()
            }
        }
    }

    pub fn timing(&self, role: Role, value: usize) -> Timing {
        if role == Role::Compute { self.timings[value] } else { self.copies[role as usize - 1] }
    }

    pub fn copy_latency(&self, role: Role) -> i32 {
        self.timing(role, 0).latency as i32
    }

    /// Whether the operation shares a cycle with another.
    pub fn recurs(&self, operation: usize) -> bool {
        self.components[self.component[operation]].len() > 1
    }

    pub fn is_replicable(&self, operation: usize) -> bool {
        self.graph.operations[operation].may_be_copied() && !self.recurs(operation)
    }

    /// Whether the edge does not close a recurrence.
    pub fn is_forward(&self, edge: &Edge) -> bool {
        edge.distance == 0 || self.component[edge.from] != self.component[edge.to]
    }

    /// The least that it costs a value to be read in another cluster.
    pub fn link_delay(&self) -> i32 {
        let vliw = self.vliw;
        let ways = [(vliw.buses, vliw.bus_latency), (vliw.cross_paths, vliw.cross_path_delay)];
        let through_memory = self.copy_latency(Role::Spill) + self.copy_latency(Role::Reload);
        ways.iter().filter(|way| way.0 > 0).map(|way| way.1 as i32).fold(through_memory, i32::min)
    }

    /// An interval at which one iteration could end before the next begins.
    pub fn serial_length(&self) -> u32 {
        let orders = self.graph.orders.iter().map(|order| order.delay).max().unwrap_or(0);
        let each = |(timing, wants): (&Timing, &Vec<Want>)| {
            timing.latency.max(timing.occupancy).max(orders)
                + wants.len() as u32 * self.link_delay().max(1) as u32
        };
        self.timings.iter().zip(&self.wants).map(each).sum()
    }
}

/// Each operation's choice of units, and the unions of those that overlap.
fn pools(timings: &[Timing], units: &[i32]) -> Vec<Pool> {
    let mut sets: Vec<u8> = Vec::new();
    for timing in timings {
        let unions: Vec<_> =
            sets.iter().filter(|&set| set & timing.kinds != 0).map(|set| set | timing.kinds).collect();
        sets.extend(unions.into_iter().chain([timing.kinds]));
        sets.sort_unstable();
        sets.dedup();
    }
    let pool = |kinds: u8| Pool {
        kinds,
        units: (0..units.len()).filter(|kind| kinds >> kind & 1 != 0).map(|kind| units[kind]).sum(),
    };
    sets.into_iter().map(pool).collect()
}

impl Pool {
    /// The cycles that an operation must take from this pool.
    pub fn share(&self, timing: Timing) -> i32 {
        if timing.kinds & !self.kinds == 0 { timing.occupancy as i32 } else { 0 }
    }
}
