//! Mends a draft that takes more than the machine has, by annealing. Dependences always hold. A step moves a node
//! in time or to another cluster, replicates an operation, or changes the way that a value travels, spills
//! included. The arithmetic is on integers, so that a seed gives the same schedule everywhere.

use fastrand::Rng;
use smallvec::SmallVec;

use super::Obstacle;
use super::draft::{Draft, Port, Spot};
use super::push::Stride;
use super::routes::Mode;
use crate::modsched::graph::Role;

/// What a cycle of each flaw costs. A cycle of any lifetime costs 1.
const SLOT_EXCESS: i32 = 48;
const REGISTER_EXCESS: i32 = 12;
const OVERLONG: i32 = 24;
const COPY: i32 = 6;
/// The temperatures of the first step and of the last.
const HOT: i32 = 10;
const COLD: i32 = 3;
/// The work of polishing, for each node.
const POLISH: u64 = 200;
const PUSHES: usize = 24;
/// How many nodes are drawn in search of one that has a part in a flaw.
const DRAWS: usize = 6;

/// Whether to take a step that costs `rise`: half as often for each `temperature` of it.
pub fn accepts(rise: i32, temperature: i32, rng: &mut Rng) -> bool {
    rise <= 0 || rise <= temperature * rng.u32(..).leading_zeros() as i32 + rng.i32(0..temperature)
}

impl Draft<'_> {
    /// Spends up to `budget` of work, and says what is still in the way if that was not enough.
    pub fn anneal(&mut self, budget: u64, rng: &mut Rng) -> Result<(), Obstacle> {
        let mut cost = self.cost();
        while let Some(obstacle) = self.obstacle() {
            if self.work >= budget {
                return Err(obstacle);
            }
            let temperature = HOT - ((HOT - COLD) as u64 * self.work / budget) as i32;
            cost = self.step(cost, rng, |_, rise, rng| accepts(rise, temperature, rng));
        }
        Ok(())
    }

    /// Drops the copies and the waiting that a schedule which fits can do without.
    pub fn polish(&mut self, rng: &mut Rng) {
        let (mut cost, end) = (self.cost(), self.work + POLISH * self.nodes.len() as u64);
        while self.work < end {
            cost = self.step(cost, rng, |draft, rise, _| rise <= 0 && draft.obstacle().is_none());
        }
    }

    /// Makes an edit and keeps it if `keeps` says so of its rise in cost. Gives the cost after that.
    fn step(&mut self, cost: i32, rng: &mut Rng, keeps: impl Fn(&Self, i32, &mut Rng) -> bool) -> i32 {
        self.work += 2;
        let kept = self.vary(rng).then(|| self.cost()).filter(|now| keeps(self, now - cost, rng));
        if kept.is_none() {
            self.undo(0);
            self.settle();
        }
        self.commit();
        kept.unwrap_or(cost)
    }

    fn cost(&mut self) -> i32 {
        self.settle();
        let lifetimes: i32 =
            (0..self.problem.clusters).map(|cluster| self.table.used[self.table.registers(cluster)]).sum();
        SLOT_EXCESS * self.slot_excess()
            + REGISTER_EXCESS * self.register_excess()
            + OVERLONG * self.overlong
            + COPY * self.copies
            + lifetimes
    }

    fn obstacle(&self) -> Option<Obstacle> {
        let paths = (0..self.problem.clusters).map(|cluster| self.table.cross_path(cluster));
        if self.register_excess() + self.overlong > 0 {
            Some(Obstacle::Registers)
        } else if paths.chain([self.table.bus()]).any(|link| self.table.excess[link] > 0) {
            Some(Obstacle::Links)
        } else {
            (self.slot_excess() > 0).then_some(Obstacle::Units)
        }
    }

    fn collides(&self, node: usize) -> bool {
        let spot = self.spot(node);
        let unit = self.table.unit(spot.cluster, spot.unit);
        (0..self.nodes[node].timing.occupancy as i32)
            .take(self.ii as usize)
            .any(|step| self.table.room(unit, spot.time + step) < 0)
            || self.table.room(self.table.cross_path(spot.cluster), spot.time) < 0
    }

    /// Whether a node's result is in a register where there is none to spare.
    fn crowds(&self, node: usize, rng: &mut Rng) -> bool {
        self.nodes[node].lives.iter().any(|life| {
            self.overlong > 0 && life.end - life.start > self.ii
                || self.table.room(self.table.registers(life.cluster), rng.i32(life.start..life.end)) < 0
        })
    }

    /// Takes a step, and says whether the dependences hold after it.
    fn vary(&mut self, rng: &mut Rng) -> bool {
        let mut node = rng.usize(..self.nodes.len());
        for _ in 0..DRAWS {
            if self.nodes[node].alive && self.collides(node) {
                break;
            }
            if self.nodes[node].alive && self.crowds(node, rng) {
                // A life has two ends.
                node =
                    rng.choice(&self.nodes[node].readers).filter(|_| rng.bool()).map_or(node, |port| port.0);
                break;
            }
            node = rng.usize(..self.nodes.len());
        }
        if !self.nodes[node].alive {
            return false;
        }
        let (clustered, tight) = (self.problem.clusters > 1, self.register_excess() + self.overlong > 0);
        let edited = match rng.u8(..20) {
            0..3 if clustered => self.relocate(node, rng),
            3 if clustered => self.replicate(node, rng),
            4 | 5 if self.copies > 0 => self.reroute(node, rng),
            6 | 7 if tight || self.spot(node).role == Role::Transfer => self.ease(node, rng),
            _ => return self.reschedule(node, rng),
        };
        edited && self.push(0, rng.bool(), stride(rng), PUSHES)
    }

    fn reschedule(&mut self, node: usize, rng: &mut Rng) -> bool {
        let now = self.spot(node).time;
        let early = self.limit(node, false).unwrap_or(now - self.ii);
        let late = self.limit(node, true).unwrap_or(now + self.ii);
        let (time, forwards) = match rng.u8(..8) {
            0 => (early, true),
            1 => (late, false),
            2 => (early - 1 - rng.i32(0..3), false),
            3 => (late + 1 + rng.i32(0..3), true),
            _ => (rng.i32(early.max(now - self.ii)..=late.min(now + self.ii)), rng.bool()),
        };
        self.slide(node, time, forwards, stride(rng));
        if !self.push(0, self.spot(node).time > now, stride(rng), PUSHES) {
            return false;
        }
        if self.collides(node) && rng.bool() { self.evict(node, rng) } else { true }
    }

    /// Sends another node that has the same unit in the same cycle to a free one.
    fn evict(&mut self, node: usize, rng: &mut Rng) -> bool {
        let own = self.spot(node);
        let unit = self.table.unit(own.cluster, own.unit);
        let rival = |&other: &usize| {
            let (entry, spot) = (&self.nodes[other], self.spot(other));
            self.table.unit(spot.cluster, spot.unit) == unit
                && entry.alive
                && other != node
                && (own.time - spot.time).rem_euclid(self.ii) < entry.timing.occupancy as i32
        };
        let first = rng.usize(..self.nodes.len());
        let Some(other) = (first..self.nodes.len()).chain(0..first).find(rival) else { return true };
        let (mark, forwards) = (self.mark(), rng.bool());
        self.work += self.nodes.len() as u64 / 16;
        self.slide(other, self.spot(other).time, forwards, Stride::ToFreeUnit);
        self.push(mark, forwards, Stride::ToFreeUnit, PUSHES)
    }

    fn instance_in(&mut self, value: usize, cluster: usize, time: i32, forwards: bool) -> usize {
        let known = self.instances(value).find(|&node| self.spot(node).cluster == cluster);
        known.unwrap_or_else(|| {
            let (time, unit) = self.table.nearest(cluster, self.problem.timings[value], time, forwards);
            self.add(Spot { role: Role::Compute, value, cluster, unit, time })
        })
    }

    /// Moves an operation to another cluster, where it may merge with a replica.
    fn relocate(&mut self, mut node: usize, rng: &mut Rng) -> bool {
        while self.spot(node).role != Role::Compute {
            let entry = &self.nodes[node];
            let reader = rng.choice(&entry.readers).map(|port| port.0);
            let Some(next) = entry.inputs[0].filter(|_| rng.bool()).or(reader) else { return false };
            node = next;
        }
        let (spot, problem) = (self.spot(node), self.problem);
        let edges = if rng.bool() { &problem.into[spot.value] } else { &problem.out_of[spot.value] };
        let neighbour =
            rng.choice(edges).and_then(|edge| self.instances(edge.from + edge.to - spot.value).last());
        let near = neighbour.map(|other| self.spot(other).cluster).filter(|&cluster| cluster != spot.cluster);
        let cluster =
            near.unwrap_or_else(|| (spot.cluster + rng.usize(1..problem.clusters)) % problem.clusters);
        let other = self.rival_in(node, cluster, rng).filter(|_| rng.bool());
        self.move_to(node, cluster, rng);
        if let Some(other) = other.filter(|&other| {
            self.nodes[other].alive
                && self.spot(other).role == Role::Compute
                && self.spot(other).cluster == cluster
        }) {
            self.move_to(other, spot.cluster, rng);
        }
        true
    }

    /// An operation to trade places with, if the cluster has no unit to spare.
    fn rival_in(&self, node: usize, cluster: usize, rng: &mut Rng) -> Option<usize> {
        let own = self.spot(node);
        (self.table.left(self.table.unit(cluster, own.unit)) <= 0).then_some(())?;
        let alike = |&other: &usize| {
            let spot = self.spot(other);
            self.nodes[other].alive
                && (spot.role, spot.cluster, spot.unit) == (Role::Compute, cluster, own.unit)
                && spot.value != own.value
        };
        let first = rng.usize(..self.nodes.len());
        (first..self.nodes.len()).chain(0..first).find(alike)
    }

    fn move_to(&mut self, node: usize, cluster: usize, rng: &mut Rng) {
        let Spot { value, time, .. } = self.spot(node);
        let (mut ports, mut doomed) =
            (SmallVec::<[Port; 8]>::new(), SmallVec::<[usize; 8]>::from_slice(&[node]));
        let mut at = 0;
        while let Some(&carrier) = doomed.get(at) {
            for port in self.nodes[carrier].readers.clone() {
                self.wire(port, None);
                match self.spot(port.0).role {
                    Role::Compute => ports.extend((port.0 != node).then_some(port)),
                    _ => doomed.push(port.0),
                }
            }
            at += 1;
        }
        let suppliers = self.nodes[node].inputs.clone();
        doomed.into_iter().for_each(|carrier| self.remove(carrier));
        // Copies go first, to free their slots. Replicas stay until nothing is left to wire.
        let (replicas, copies): (SmallVec<[_; 3]>, SmallVec<[_; 3]>) =
            suppliers.into_iter().flatten().partition(|&from| self.spot(from).role == Role::Compute);
        let mut upstream = replicas;
        for mut copy in copies {
            while self.nodes[copy].alive
                && self.spot(copy).role != Role::Compute
                && self.nodes[copy].readers.is_empty()
            {
                let source = self.nodes[copy].inputs[0];
                self.remove(copy);
                copy = source.unwrap_or(copy);
            }
            upstream.push(copy);
        }
        let merges = self.instances(value).any(|other| self.spot(other).cluster == cluster);
        let moved = self.instance_in(value, cluster, time, rng.bool());
        if !merges {
            self.route_inputs(moved);
        }
        ports.sort_by_key(|&port| self.needed(port));
        ports.into_iter().for_each(|port| _ = self.route(port, Mode::Force));
        upstream.into_iter().chain([moved]).for_each(|node| self.prune(node));
    }

    /// An input of an operation that reads a node, or one of the node's own.
    fn port_near(&self, node: usize, rng: &mut Rng) -> Option<Port> {
        let entry = &self.nodes[node];
        let port = match entry.spot.role {
            Role::Compute => (node, rng.choice(0..entry.inputs.len())?),
            _ => *rng.choice(&entry.readers)?,
        };
        if self.spot(port.0).role == Role::Compute { Some(port) } else { self.port_near(port.0, rng) }
    }

    /// Computes a value where it is read, rather than sending it there.
    fn replicate(&mut self, node: usize, rng: &mut Rng) -> bool {
        let Some(port) = self.port_near(node, rng) else { return false };
        let (want, cluster) = (self.want(port), self.spot(port.0).cluster);
        let problem = self.problem;
        let is_here = self.instances(want.value).any(|node| self.spot(node).cluster == cluster);
        let supplier = self.nodes[port.0].inputs[port.1];
        let Some(supplier) = supplier.filter(|_| {
            !is_here && !want.kept && !problem.is_invariant(want.value) && problem.is_replicable(want.value)
        }) else {
            return false;
        };
        let mut ports = self.reads(supplier, cluster);
        ports.retain(|&mut port| self.spot(port.0).cluster == cluster && !self.want(port).kept);
        let time = self.needed(ports[0]) - problem.timings[want.value].latency as i32;
        let replica = self.instance_in(want.value, cluster, time, false);
        ports.into_iter().for_each(|port| self.wire(port, Some(replica)));
        self.route_inputs(replica);
        self.prune(supplier);
        true
    }

    /// Gives an input another supplier: one that is there already, or the cheapest new one.
    fn reroute(&mut self, node: usize, rng: &mut Rng) -> bool {
        let Some(port) = self.port_near(node, rng) else { return false };
        let (want, cluster) = (self.want(port), self.spot(port.0).cluster);
        let before = self.nodes[port.0].inputs[port.1];
        let readable = |&other: &usize| match self.spot(other) {
            Spot { role: Role::Spill, .. } => want.kept,
            Spot { role: Role::Transfer, cluster: from, .. } => !want.kept && from != cluster,
            spot => want.kept || spot.cluster == cluster || self.problem.vliw.cross_paths > 0,
        };
        let others: SmallVec<[_; 8]> = self.carriers[want.value]
            .iter()
            .copied()
            .filter(readable)
            .filter(|&other| Some(other) != before)
            .collect();
        let supplier = match rng.choice(others) {
            Some(other) => Some(other),
            None if self.problem.is_invariant(want.value) => None,
            None if self
                .instances(want.value)
                .any(|node| want.kept || self.spot(node).cluster == cluster) =>
            {
                return false;
            }
            None => self.link(port, Mode::Force),
        };
        self.rewire(port, supplier);
        supplier != before
    }

    /// Frees a register or a bus: by a move, or by taking the value, or an invariant beside it, from memory.
    fn ease(&mut self, node: usize, rng: &mut Rng) -> bool {
        let cluster = self.spot(node).cluster;
        let port = rng.choice(0..self.nodes[node].inputs.len()).map(|input| (node, input));
        if let Some(value) =
            port.map(|port| self.want(port).value).filter(|&value| self.holds(value, cluster))
        {
            return self.reload_invariant(value, cluster, Mode::Force);
        }
        let Some(&life) = rng.choice(&self.nodes[node].lives) else { return false };
        if self.overlong > 0 && life.end - life.start > self.ii && rng.u8(..4) > 0 {
            return self.split(node, life, Mode::Force);
        }
        let ports = self.reads(node, life.cluster);
        let Some(first) = rng.choice(0..ports.len()).map(|first| if rng.bool() { first } else { 0 }) else {
            return false;
        };
        self.read_from_memory(
            &ports[first..],
            life.start.min(self.needed(ports[first]) - self.ii),
            Mode::Force,
        )
    }
}

fn stride(rng: &mut Rng) -> Stride {
    if rng.u8(..3) > 0 { Stride::ToFreeUnit } else { Stride::Least }
}
