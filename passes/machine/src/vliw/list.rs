//! Times ordinary code on a clustered VLIW.
//!
//! Operations are taken longest path first, and each goes to the cluster in which it can issue soonest, with
//! the transfers that this takes. A value that crosses blocks has one home cluster, chosen by the most frequent
//! block that touches it. Loads never pass a store, and a block ends once all its results are ready.

use std::cmp::Reverse;

use kerf_ir::Table;
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Action, Form, Timing};
use crate::code::{AccessOrder, Code, Input, NodeId, Operation, Reg, Role};
use crate::{Class, Cost, Machine};

/// Nothing issues further than this before the latest operation, which keeps the work linear.
const WINDOW: u64 = 256;

/// The registers that a phi joins, which share a home.
pub struct PhiGroups(UnionFind<u32>);

impl PhiGroups {
    /// To be taken before allocation removes the phis.
    pub fn new(code: &Code) -> Self {
        let mut sets = UnionFind::new(code.registers.len());
        for phi in &code.phis {
            for (_, input) in &phi.inputs {
                if let Input::Reg(reg) = input {
                    sets.union(phi.def.0, reg.0);
                }
            }
        }
        Self(sets)
    }
}

/// The cost of each node.
pub fn schedule(machine: &Machine, code: &Code, groups: PhiGroups) -> Table<NodeId, Cost> {
    let groups = groups.0.into_labeling();
    let mut homes =
        Homes { of: vec![None; groups.len()], groups, count: vec![0; machine.vliw.clusters as usize] };
    let mut order: Vec<_> = code.nodes.ids().iter().collect();
    order.sort_by(|&first, &second| code.nodes[second].frequency.total_cmp(&code.nodes[first].frequency));
    let mut costs = Table::filled(code.nodes.ids(), Cost::default());
    for id in order {
        for operations in code.nodes[id].operations.split_inclusive(Operation::is_barrier) {
            costs[id] += Stretch::new(machine, operations, &mut homes)
                .cost(operations.last().is_some_and(Operation::is_barrier));
        }
    }
    costs
}

struct Homes {
    groups: Vec<u32>,
    of: Vec<Option<usize>>,
    count: Vec<u32>,
}

impl Homes {
    fn get(&self, reg: Reg) -> Option<usize> {
        self.of[self.groups[reg.0 as usize] as usize]
    }

    fn settle(&mut self, reg: Reg, cluster: usize) -> usize {
        *self.of[self.groups[reg.0 as usize] as usize].get_or_insert(cluster)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Resource {
    Unit { cluster: usize, kind: usize },
    CrossPath(usize),
    Bus,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Operation(usize),
    LiveIn(Reg),
}

#[derive(Clone, Copy)]
struct Claim {
    resource: Resource,
    start: u64,
    length: u64,
}

/// How an operation would issue in one cluster.
#[derive(Default)]
struct Plan {
    cluster: usize,
    time: u64,
    /// The operation's unit comes last.
    claims: SmallVec<[Claim; 4]>,
    /// Each value that is sent, with its departure and its arrival.
    sent: SmallVec<[(Source, u64, u64); 2]>,
}

/// The operations between two calls or branches.
struct Stretch<'a> {
    machine: &'a Machine,
    operations: &'a [Operation],
    homes: &'a mut Homes,
    timings: Vec<Timing>,
    sources: Vec<SmallVec<[Source; 3]>>,
    /// The accesses that each must not pass.
    after: Vec<SmallVec<[usize; 2]>>,
    /// The cluster and the cycle of each operation so far.
    placed: Vec<(usize, u64)>,
    taken: FxHashMap<(Resource, u64), u32>,
    /// When a value that was sent arrives, by the cluster that a move took it to or `None` for a bus.
    arrivals: FxHashMap<(Source, Option<usize>), u64>,
    /// The first and last cycle of each value in each cluster.
    lives: FxHashMap<(Source, usize), (u64, u64)>,
    latest: u64,
    done: u64,
    transfers: u64,
}

impl<'a> Stretch<'a> {
    fn new(machine: &'a Machine, operations: &'a [Operation], homes: &'a mut Homes) -> Self {
        let (mut writers, mut accesses) = (FxHashMap::default(), AccessOrder::default());
        let (mut sources, mut after) = (Vec::new(), Vec::new());
        for (at, operation) in operations.iter().enumerate() {
            let source =
                |reg: &Reg| writers.get(reg).map_or(Source::LiveIn(*reg), |&at| Source::Operation(at));
            sources.push(operation.uses.iter().map(source).collect());
            after.push(accesses.add(at, operation.class));
            writers.extend(operation.def.map(|def| (def, at)));
        }
        let timing = |&Operation { class, count, .. }: &Operation| {
            machine.timing(Action::Compute(Form { class, count }))
        };
        Self {
            machine,
            operations,
            homes,
            timings: operations.iter().map(timing).collect(),
            sources,
            after,
            placed: vec![(0, 0); operations.len()],
            taken: FxHashMap::default(),
            arrivals: FxHashMap::default(),
            lives: FxHashMap::default(),
            latest: 0,
            done: 0,
            transfers: 0,
        }
    }

    fn cost(mut self, ends_in_barrier: bool) -> Cost {
        let count = self.operations.len();
        let mut heights: Vec<_> = self.timings.iter().map(|timing| u64::from(timing.latency)).collect();
        for at in (0..count).rev() {
            for source in &self.sources[at] {
                if let &Source::Operation(from) = source {
                    heights[from] = heights[from].max(heights[at] + u64::from(self.timings[from].latency));
                }
            }
            self.after[at].iter().for_each(|&before| heights[before] = heights[before].max(heights[at]));
        }
        let mut order: Vec<_> = (0..count).collect();
        order[..count - usize::from(ends_in_barrier)].sort_by_key(|&at| Reverse(heights[at]));
        for &at in &order {
            // What follows a branch fills its delay slots.
            let earliest = match ends_in_barrier && at + 1 == count {
                true => self.done.saturating_sub(self.timings[at].latency.into()),
                false => self.after[at].iter().map(|&before| self.placed[before].1).max().unwrap_or(0),
            };
            self.place(at, earliest.max(self.latest.saturating_sub(WINDOW)));
        }
        let calls = self.operations.last().is_some_and(|last| matches!(last.role, Role::Call | Role::Leave));
        let instructions = self.operations.iter().map(|operation| u64::from(operation.count)).sum::<u64>();
        let own = Cost { instructions: instructions + self.transfers, cycles: self.done };
        own + self.spills() + self.machine.taken_branch() * calls.into()
    }

    fn place(&mut self, at: usize, earliest: u64) {
        let def = self.operations[at].def;
        let home = def.and_then(|def| self.homes.get(def));
        let link = u64::from(self.machine.vliw.bus_latency.max(1));
        let plans = (0..self.homes.count.len()).map(|cluster| self.plan(at, cluster, earliest));
        let best = plans.min_by_key(|plan| {
            let returns = u64::from(home.is_some_and(|home| home != plan.cluster));
            let links = plan.claims.len() as u64 + returns;
            (plan.time + returns * link + plan.sent.len() as u64, links, self.homes.count[plan.cluster])
        });
        let plan = best.expect("there is a cluster");
        let (cluster, time) = (plan.cluster, plan.time);
        self.commit(&plan);
        self.homes.count[cluster] += 1;
        for source in self.sources[at].clone() {
            let (home, ready) = self.origin(source, cluster);
            if let Source::LiveIn(reg) = source {
                self.homes.settle(reg, cluster);
            }
            match self.arrival(source, cluster, &plan).filter(|_| home != cluster) {
                Some(arrival) => self.live(source, cluster, arrival, time),
                None => self.live(source, home, ready, time),
            }
        }
        self.placed[at] = (cluster, time);
        self.latest = self.latest.max(time);
        self.done = self.done.max(time + u64::from(self.timings[at].latency));
        if let Some(home) = def.map(|def| self.homes.settle(def, cluster)).filter(|&home| home != cluster) {
            let mut back = Plan { cluster: home, ..Plan::default() };
            self.done = self.done.max(self.send(Source::Operation(at), &mut back));
            self.commit(&back);
        }
    }

    fn commit(&mut self, plan: &Plan) {
        for claim in &plan.claims {
            (claim.start..claim.start + claim.length)
                .for_each(|time| *self.taken.entry((claim.resource, time)).or_default() += 1);
        }
        for &(source, departure, arrival) in &plan.sent {
            let (home, ready) = self.origin(source, plan.cluster);
            self.live(source, home, ready, departure);
            self.arrivals.insert((source, (self.machine.vliw.buses == 0).then_some(plan.cluster)), arrival);
            self.transfers += 1;
        }
    }

    fn live(&mut self, source: Source, cluster: usize, from: u64, to: u64) {
        let life = self.lives.entry((source, cluster)).or_insert((from, to));
        life.1 = life.1.max(to);
    }

    /// Where and when a value is first in a register. One with no home yet will be where it is wanted.
    fn origin(&self, source: Source, wanted: usize) -> (usize, u64) {
        match source {
            Source::Operation(at) => {
                (self.placed[at].0, self.placed[at].1 + u64::from(self.timings[at].latency))
            }
            Source::LiveIn(reg) => (self.homes.get(reg).unwrap_or(wanted), 0),
        }
    }

    fn arrival(&self, source: Source, cluster: usize, plan: &Plan) -> Option<u64> {
        let known = [None, Some(cluster)].into_iter().find_map(|to| self.arrivals.get(&(source, to)));
        known.copied().or_else(|| plan.sent.iter().find(|sent| sent.0 == source).map(|sent| sent.2))
    }

    fn plan(&self, at: usize, cluster: usize, earliest: u64) -> Plan {
        let vliw = &self.machine.vliw;
        let (mut plan, mut crossings) = (Plan { cluster, time: earliest, ..Plan::default() }, 0);
        for &source in &self.sources[at] {
            let (home, ready) = self.origin(source, cluster);
            let arrival = match self.arrival(source, cluster, &plan) {
                _ if home == cluster => ready,
                Some(arrival) => arrival,
                None if crossings < vliw.cross_paths => {
                    crossings += 1;
                    ready + u64::from(vliw.cross_path_delay)
                }
                None => self.send(source, &mut plan),
            };
            plan.time = plan.time.max(arrival);
        }
        plan.time = self.issue(self.timings[at], crossings, plan.time, &mut plan);
        plan
    }

    /// Adds a transfer, or a move over a cross path, and says when the value arrives.
    fn send(&self, source: Source, plan: &mut Plan) -> u64 {
        let vliw = &self.machine.vliw;
        let ready = self.origin(source, plan.cluster).1.max(self.latest.saturating_sub(WINDOW));
        let (action, crossings, delay) =
            if vliw.buses > 0 { (Action::Transfer, 0, 0) } else { (Action::MOVE, 1, vliw.cross_path_delay) };
        let timing = self.machine.timing(action);
        let departure = self.issue(timing, crossings, ready + u64::from(delay), plan);
        plan.sent.push((source, departure, departure + u64::from(timing.latency)));
        departure + u64::from(timing.latency)
    }

    /// Claims the first cycle from `earliest` on that has a unit and enough cross paths.
    fn issue(&self, timing: Timing, crossings: u32, earliest: u64, plan: &mut Plan) -> u64 {
        let (vliw, cluster) = (&self.machine.vliw, plan.cluster);
        let length = u64::from(timing.occupancy).min(WINDOW);
        let units = vliw.units.values().enumerate().filter(|(kind, _)| timing.kinds >> kind & 1 != 0);
        let mut choices: SmallVec<[_; 4]> =
            units.map(|(kind, &count)| (Resource::Unit { cluster, kind }, count)).collect();
        choices.extend((timing.kinds == 0).then_some((Resource::Bus, vliw.buses)));
        let taken = |resource, time| {
            let planned = plan.claims.iter().filter(|claim| claim.resource == resource);
            let planned = planned.filter(|claim| (claim.start..claim.start + claim.length).contains(&time));
            self.taken.get(&(resource, time)).copied().unwrap_or(0) + planned.count() as u32
        };
        let free = |start: u64| {
            let paths =
                crossings == 0 || taken(Resource::CrossPath(cluster), start) + crossings <= vliw.cross_paths;
            let mut choices = choices.iter().filter(|_| paths);
            let choice = choices.find(|&&(resource, count)| {
                (start..start + length).all(|time| taken(resource, time) < count)
            });
            choice.map(|choice| Claim { resource: choice.0, start, length })
        };
        let claim = (earliest..).find_map(free).expect("some cycle is free");
        let path = Claim { resource: Resource::CrossPath(cluster), start: claim.start, length: 1 };
        plan.claims.extend(std::iter::repeat_n(path, crossings as usize).chain([claim]));
        claim.start
    }

    /// A store and a load for each value that a cluster has no room for. The allocator has kept the total within
    /// the machine's, in the order of the source, so only what one cluster holds beyond its share of that counts.
    fn spills(&self) -> Cost {
        let vliw = &self.machine.vliw;
        let mut events: Vec<_> = self
            .lives
            .iter()
            .flat_map(|(&(_, cluster), &(from, to))| [(from, 1, cluster), (to + 1, -1, cluster)])
            .collect();
        events.sort_unstable();
        let (mut live, mut most) = (vec![0i64; self.homes.count.len()], vec![0i64; self.homes.count.len()]);
        let (mut total, mut most_total) = (0, 0);
        for (_, change, cluster) in events {
            (live[cluster], total) = (live[cluster] + change, total + change);
            (most[cluster], most_total) = (most[cluster].max(live[cluster]), most_total.max(total));
        }
        let room = i64::from(vliw.registers).max(most_total / i64::from(vliw.clusters));
        let excess = most.iter().map(|&most| (most - room).max(0) as u64);
        let each = u64::from(vliw.occupancy[&Class::Store] + vliw.occupancy[&Class::Load]);
        Cost { instructions: 2 * excess.clone().sum::<u64>(), cycles: each * excess.max().unwrap_or(0) }
    }
}
