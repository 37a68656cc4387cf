//! A schedule in the making, at one interval: nodes in clusters and cycles, wired to their suppliers. Every edit
//! keeps the reservation table up to date and can be undone.

use kerf_machine::vliw::Timing;
use smallvec::{SmallVec, smallvec};

use super::problem::{Problem, Want};
use super::table::Table;
use crate::modsched::graph::{Role, Schedule, Slot};

/// A node, and one of its inputs.
pub type Port = (usize, usize);

#[derive(Clone, Copy)]
pub struct Spot {
    pub role: Role,
    pub value: usize,
    pub cluster: usize,
    pub unit: Option<usize>,
    pub time: i32,
}

/// A stretch of time, the end excluded, in a cluster's registers.
#[derive(Clone, Copy, PartialEq)]
pub struct Life {
    pub cluster: usize,
    pub start: i32,
    pub end: i32,
}

pub struct Node {
    pub spot: Spot,
    pub timing: Timing,
    pub alive: bool,
    /// `None` for an invariant in its register, or a value that is not wired yet.
    pub inputs: SmallVec<[Option<usize>; 3]>,
    pub readers: SmallVec<[Port; 3]>,
    /// As booked, which is as of the last [`Draft::settle`].
    pub lives: SmallVec<[Life; 2]>,
    stale: bool,
}

/// Positions are kept so that undoing restores every list exactly.
enum Change {
    Added(usize),
    Removed { node: usize, spot: Spot, position: usize },
    Moved { node: usize, time: i32, unit: Option<usize> },
    Wired { port: Port, supplier: Option<usize>, position: usize },
}

pub struct Draft<'a> {
    pub problem: &'a Problem<'a>,
    pub ii: i32,
    pub table: Table,
    pub nodes: Vec<Node>,
    /// The living nodes that compute or carry each value.
    pub carriers: Vec<SmallVec<[usize; 4]>>,
    /// By invariant and cluster, the inputs that read it from a register.
    holders: Vec<i32>,
    /// The cycles by which values outlast registers that do not rotate.
    pub overlong: i32,
    /// The nodes that only carry a value.
    pub copies: i32,
    /// Counts edits, for budgets.
    pub work: u64,
    unused: Vec<usize>,
    stale: Vec<usize>,
    log: Vec<Change>,
}

impl<'a> Draft<'a> {
    pub fn new(problem: &'a Problem<'a>, ii: i32) -> Self {
        Self {
            problem,
            ii,
            table: Table::new(problem, ii),
            nodes: Vec::new(),
            carriers: vec![SmallVec::new(); problem.users.len()],
            holders: vec![0; problem.users.len() * problem.clusters],
            overlong: 0,
            copies: 0,
            work: 0,
            unused: Vec::new(),
            stale: Vec::new(),
            log: Vec::new(),
        }
    }

    pub fn spot(&self, node: usize) -> Spot {
        self.nodes[node].spot
    }

    pub fn living(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|&node| self.nodes[node].alive)
    }

    pub fn with_role(&self, value: usize, role: Role) -> impl Iterator<Item = usize> {
        self.carriers[value].iter().copied().filter(move |&node| self.nodes[node].spot.role == role)
    }

    pub fn instances(&self, operation: usize) -> impl Iterator<Item = usize> {
        self.with_role(operation, Role::Compute)
    }

    pub fn want(&self, (node, input): Port) -> Want {
        match self.nodes[node].spot {
            Spot { role: Role::Compute, value, .. } => self.problem.wants[value][input],
            Spot { value, .. } => Want { value, distance: 0, kept: false },
        }
    }

    /// When a node's result arrives.
    pub fn ready(&self, node: usize) -> i32 {
        self.nodes[node].spot.time + self.nodes[node].timing.latency as i32
    }

    /// When an input is read, on the clock of its supplier's iteration.
    pub fn needed(&self, port: Port) -> i32 {
        let want = self.want(port);
        want.distance * self.ii + if want.kept { self.ready(port.0) } else { self.nodes[port.0].spot.time }
    }

    /// Whether reading `supplier` takes a cross path.
    pub fn crosses(&self, port: Port, supplier: usize) -> bool {
        let from = &self.nodes[supplier].spot;
        from.cluster != self.nodes[port.0].spot.cluster
            && !matches!(from.role, Role::Transfer | Role::Spill)
            && !self.want(port).kept
    }

    /// Whether the invariant holds a register in the cluster.
    pub fn holds(&self, value: usize, cluster: usize) -> bool {
        self.holders[value * self.problem.clusters + cluster] > 0
    }

    pub fn add(&mut self, spot: Spot) -> usize {
        let node = self.create(spot, usize::MAX);
        self.log.push(Change::Added(node));
        node
    }

    /// Removes a node that nothing else reads.
    pub fn remove(&mut self, node: usize) {
        (0..self.nodes[node].inputs.len()).for_each(|input| self.wire((node, input), None));
        let position = self.destroy(node);
        self.log.push(Change::Removed { node, spot: self.spot(node), position });
    }

    pub fn retime(&mut self, node: usize, (time, unit): (i32, Option<usize>)) {
        let before = self.spot(node);
        self.log.push(Change::Moved { node, time: before.time, unit: before.unit });
        self.shift(node, time, unit);
    }

    pub fn wire(&mut self, port: Port, supplier: Option<usize>) {
        let before = self.nodes[port.0].inputs[port.1];
        if before != supplier {
            let position = self.connect(port, supplier, usize::MAX);
            self.log.push(Change::Wired { port, supplier: before, position });
        }
    }

    pub fn mark(&self) -> usize {
        self.log.len()
    }

    /// Makes the edits so far final.
    pub fn commit(&mut self) {
        self.log.clear();
    }

    /// The living nodes that were added, moved or rewired since `mark`.
    pub fn edited(&self, mark: usize) -> impl Iterator<Item = usize> {
        let node = |change: &Change| match *change {
            Change::Added(node) | Change::Removed { node, .. } | Change::Moved { node, .. } => node,
            Change::Wired { port, .. } => port.0,
        };
        self.log[mark..].iter().map(node).filter(|&node| self.nodes[node].alive)
    }

    pub fn undo(&mut self, mark: usize) {
        while self.log.len() > mark {
            match self.log.pop().expect("the log is longer than the mark") {
                Change::Added(node) => _ = self.destroy(node),
                Change::Removed { spot, position, .. } => _ = self.create(spot, position),
                Change::Moved { node, time, unit } => self.shift(node, time, unit),
                Change::Wired { port, supplier, position } => _ = self.connect(port, supplier, position),
            }
        }
    }

    fn create(&mut self, spot: Spot, position: usize) -> usize {
        let timing = self.problem.timing(spot.role, spot.value);
        let inputs = smallvec![None; if spot.role == Role::Compute { self.problem.wants[spot.value].len() } else { 1 }];
        let node = self.unused.pop().unwrap_or_else(|| {
            let (inputs, readers, lives) = Default::default();
            self.nodes.push(Node { spot, timing, alive: false, inputs, readers, lives, stale: false });
            self.nodes.len() - 1
        });
        let entry = &mut self.nodes[node];
        (entry.spot, entry.timing, entry.alive, entry.inputs) = (spot, timing, true, inputs);
        let carriers = &mut self.carriers[spot.value];
        carriers.insert(position.min(carriers.len()), node);
        self.exist(node, 1);
        node
    }

    fn destroy(&mut self, node: usize) -> usize {
        self.exist(node, -1);
        self.nodes[node].alive = false;
        self.unused.push(node);
        let carriers = &mut self.carriers[self.nodes[node].spot.value];
        let position = carriers.iter().position(|&carrier| carrier == node).expect("a living node is listed");
        carriers.remove(position);
        position
    }

    fn exist(&mut self, node: usize, sign: i32) {
        self.book_unit(node, sign);
        (0..self.nodes[node].inputs.len()).for_each(|input| self.book_input((node, input), sign));
        self.copies += sign * i32::from(self.spot(node).role != Role::Compute);
    }

    fn shift(&mut self, node: usize, time: i32, unit: Option<usize>) {
        for sign in [-1, 1] {
            self.book_unit(node, sign);
            for input in 0..self.nodes[node].inputs.len() {
                if self.nodes[node].inputs[input].is_some() {
                    self.book_input((node, input), sign);
                }
            }
            (self.nodes[node].spot.time, self.nodes[node].spot.unit) = (time, unit);
        }
    }

    fn connect(&mut self, port: Port, supplier: Option<usize>, position: usize) -> usize {
        self.work += 1;
        self.book_input(port, -1);
        let before = std::mem::replace(&mut self.nodes[port.0].inputs[port.1], supplier);
        let was_at = before.map_or(0, |before| {
            let readers = &mut self.nodes[before].readers;
            let was_at = readers.iter().position(|&reader| reader == port).expect("a reader is listed");
            readers.remove(was_at);
            was_at
        });
        if let Some(supplier) = supplier {
            let readers = &mut self.nodes[supplier].readers;
            readers.insert(position.min(readers.len()), port);
        }
        self.book_input(port, 1);
        was_at
    }

    fn book_unit(&mut self, node: usize, sign: i32) {
        let Node { spot, timing, .. } = self.nodes[node];
        self.work += 1;
        self.table.book(self.table.unit(spot.cluster, spot.unit), spot.time, timing.occupancy as i32, sign);
        self.outdate(node);
    }

    fn book_input(&mut self, port: Port, sign: i32) {
        let spot = self.spot(port.0);
        if let Some(supplier) = self.nodes[port.0].inputs[port.1] {
            self.outdate(supplier);
            if self.crosses(port, supplier) {
                self.table.book(self.table.cross_path(spot.cluster), spot.time, 1, sign);
            }
        } else if spot.role == Role::Compute && self.problem.is_invariant(self.want(port).value) {
            let at = self.want(port).value * self.problem.clusters + spot.cluster;
            self.holders[at] += sign;
            if self.holders[at] == i32::from(sign > 0) {
                self.table.book(self.table.registers(spot.cluster), 0, self.ii, sign);
            }
        }
    }

    fn outdate(&mut self, node: usize) {
        if !std::mem::replace(&mut self.nodes[node].stale, true) {
            self.stale.push(node);
        }
    }

    /// Books the lifetimes that edits have changed.
    pub fn settle(&mut self) {
        while let Some(node) = self.stale.pop() {
            self.nodes[node].stale = false;
            let now = self.lives(node);
            self.work += 1 + (self.nodes[node].readers.len() as u64 + self.ii as u64 / 4) / 4;
            if now == self.nodes[node].lives {
                continue;
            }
            let before = std::mem::take(&mut self.nodes[node].lives);
            for (life, sign) in before.iter().map(|life| (life, -1)).chain(now.iter().map(|life| (life, 1))) {
                self.table.book(self.table.registers(life.cluster), life.start, life.end - life.start, sign);
                if !self.problem.vliw.rotating_registers {
                    self.overlong += sign * (life.end - life.start - self.ii).max(0);
                }
            }
            self.nodes[node].lives = now;
        }
    }

    fn lives(&self, node: usize) -> SmallVec<[Life; 2]> {
        let (Node { spot, alive, readers, .. }, start) = (&self.nodes[node], self.ready(node));
        let mut lives = SmallVec::<[Life; 2]>::new();
        let writes = match spot.role {
            Role::Compute => self.problem.graph.operations[spot.value].action().writes_register(),
            role => role != Role::Spill,
        };
        if !alive || !writes {
            return lives;
        }
        if spot.role != Role::Transfer {
            let end = readers.iter().map(|&port| self.needed(port)).fold(start, i32::max) + 1;
            return smallvec![Life { cluster: spot.cluster, start, end }];
        }
        for &port in readers {
            let (cluster, end) = (self.spot(port.0).cluster, self.needed(port).max(start) + 1);
            match lives.iter_mut().find(|life| life.cluster == cluster) {
                Some(life) => life.end = life.end.max(end),
                None => lives.push(Life { cluster, start, end }),
            }
        }
        lives
    }

    pub fn register_excess(&self) -> i32 {
        (0..self.problem.clusters).map(|cluster| self.table.excess[self.table.registers(cluster)]).sum()
    }

    /// Of units, buses and cross paths.
    pub fn slot_excess(&self) -> i32 {
        self.table.excess.iter().sum::<i32>() - self.register_excess()
    }

    pub fn schedule(&self) -> Schedule {
        let mut order: Vec<_> = self.living().collect();
        order.sort_by_key(|&node| (self.spot(node).time, self.spot(node).cluster));
        let mut position = vec![0; self.nodes.len()];
        order.iter().enumerate().for_each(|(at, &node)| position[node] = at);
        let slot = |&node: &usize| {
            let Spot { role, value, cluster, unit, time } = self.spot(node);
            let inputs =
                self.nodes[node].inputs.iter().map(|input| input.map(|from| position[from])).collect();
            Slot { role, subject: self.problem.subject(value), cluster, unit, time: time.into(), inputs }
        };
        let mut schedule = Schedule { ii: self.ii as u32, slots: order.iter().map(slot).collect() };
        schedule.align(&self.problem.graph, self.problem.machine.latency.branch);
        schedule
    }
}
