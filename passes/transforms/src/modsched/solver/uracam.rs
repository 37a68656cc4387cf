//! URACAM (Codina, Sánchez and González, PACT 2001): clusters, cycles and registers in one step.
//!
//! Operations are placed once each, in swing order. Each is tried in every cluster, and the placement that takes
//! the smallest share of what is left of the buses, the memory units and the registers wins. Where a bus is
//! lacking a value goes through memory, and where registers are, one is spilled.
//!
//! `gp` and `psp` schedule with it too. They try the partition's cluster first, and the others only if it fails.

use std::cmp::Reverse;

use super::Obstacle;
use super::draft::{Draft, Life, Port, Spot};
use super::problem::Problem;
use super::routes::Mode;
use crate::modsched::graph::{Role, Schedule};

/// Shares that differ by less than this many thousandths count as equal.
const THRESHOLD: i32 = 50;
/// After an operation has failed this often for want of registers, ever more cycles are skipped between tries.
const REGISTER_TRIES: i32 = 3;
/// How many of the best candidates are tried for one spill.
const SPILL_TRIES: usize = 6;

pub fn schedule(
    problem: &Problem,
    order: &[usize],
    ii: i32,
    partition: Option<&[u8]>,
    work: &mut u64,
) -> Result<Schedule, Obstacle> {
    let mut draft = Draft::new(problem, ii);
    let depths = problem.longest_paths(true, |edge| edge.gap(ii));
    let placed = order.iter().try_for_each(|&operation| {
        let home = partition.map(|masks| masks[operation].trailing_zeros() as usize);
        let placed = draft.place_somewhere(operation, home, depths[operation]);
        draft.commit();
        placed
    });
    *work += draft.work;
    placed.map(|()| draft.schedule())
}

/// The thousandths of what was left of each critical resource that a placement takes, the largest first.
struct Merit(Vec<i32>);

impl Merit {
    fn beats(&self, other: &Self) -> bool {
        let differing = self.0.iter().zip(&other.0).find(|(own, theirs)| (*own - *theirs).abs() >= THRESHOLD);
        differing
            .map_or_else(|| self.0.iter().sum::<i32>() < other.0.iter().sum(), |(own, theirs)| own < theirs)
    }
}

impl Draft<'_> {
    fn critical_resources(&self) -> Vec<usize> {
        let (table, memory) = (&self.table, self.problem.timing(Role::Reload, 0));
        let of_cluster = |cluster| {
            let units = memory.each_kind().map(move |kind| table.unit(cluster, Some(kind)));
            units.chain([table.registers(cluster), table.cross_path(cluster)])
        };
        (0..self.problem.clusters).flat_map(of_cluster).chain([table.bus()]).collect()
    }

    fn place_somewhere(&mut self, operation: usize, home: Option<usize>, depth: i32) -> Result<(), Obstacle> {
        let mut obstacle = Obstacle::Units;
        if let Some(home) = home.or((self.problem.clusters == 1).then_some(0)) {
            match self.place(operation, home, depth) {
                Err(found) if self.problem.clusters > 1 => obstacle = found,
                outcome => return outcome,
            }
        }
        self.settle();
        let (resources, mark) = (self.critical_resources(), self.mark());
        let before: Vec<_> = resources.iter().map(|&resource| self.table.left(resource)).collect();
        let mut best: Option<(Merit, usize)> = None;
        for cluster in (0..self.problem.clusters).filter(|&cluster| Some(cluster) != home) {
            if let Err(found) = self.place(operation, cluster, depth) {
                obstacle = obstacle.max(found);
                continue;
            }
            let share =
                |(&resource, &left): (&usize, &i32)| 1000 * (left - self.table.left(resource)) / left.max(1);
            let mut merit = Merit(resources.iter().zip(&before).map(share).collect());
            merit.0.sort_unstable_by_key(|&share| Reverse(share));
            best = best.filter(|best| !merit.beats(&best.0)).or(Some((merit, cluster)));
            self.undo(mark);
        }
        self.place(operation, best.ok_or(obstacle)?.1, depth)
    }

    /// The earliest and latest times that the placed neighbours leave an operation in a cluster.
    pub fn window(&self, operation: usize, cluster: usize) -> (Option<i32>, Option<i32>) {
        let (problem, link) = (self.problem, self.problem.link_delay());
        let (mut early, mut late) = (None, None::<i32>);
        for edge in problem.into[operation].iter().filter(|edge| edge.from != operation) {
            let local =
                self.instances(edge.from).find(|&node| edge.carries && self.spot(node).cluster == cluster);
            let remote = self
                .instances(edge.from)
                .map(|node| self.spot(node).time + if edge.carries { link } else { 0 });
            early = early.max(
                local.map(|node| self.spot(node).time).or(remote.max()).map(|time| time + edge.gap(self.ii)),
            );
        }
        for edge in problem.out_of[operation].iter().filter(|edge| edge.to != operation) {
            for spot in self.instances(edge.to).map(|node| self.spot(node)) {
                let time = spot.time
                    - edge.gap(self.ii)
                    - if edge.carries && spot.cluster != cluster { link } else { 0 };
                late = Some(late.map_or(time, |late| late.min(time)));
            }
        }
        (early, late)
    }

    /// Places an operation as near to its neighbours as the cluster allows, or changes nothing.
    fn place(&mut self, operation: usize, cluster: usize, depth: i32) -> Result<(), Obstacle> {
        let problem = self.problem;
        // A round has every row; the rest gives a value time to wait for a link, or to go through memory.
        let detour = problem.copy_latency(Role::Spill) + problem.copy_latency(Role::Reload);
        let span = self.ii + if problem.clusters > 1 { detour } else { 0 };
        let (start, step, count) = match self.window(operation, cluster) {
            (Some(early), Some(late)) => (early, 1, span.min(late - early + 1)),
            (None, Some(late)) => (late, -1, span),
            (early, None) => (early.unwrap_or(depth), 1, span),
        };
        let (mark, mut register_tries, mut next) = (self.mark(), 0, 0);
        let mut obstacle = if count < self.ii { Obstacle::Recurrence } else { Obstacle::Units };
        while next < count {
            let time = start + step * next;
            next += 1;
            let Some(unit) = self.table.free_unit(cluster, problem.timings[operation], time) else {
                continue;
            };
            let node = self.add(Spot { role: Role::Compute, value: operation, cluster, unit, time });
            if !self.route_all(node) {
                obstacle = obstacle.max(Obstacle::Links);
            } else if self.relieve() {
                return Ok(());
            } else {
                (obstacle, register_tries) = (Obstacle::Registers, register_tries + 1);
                next += (register_tries - REGISTER_TRIES).max(0);
            }
            self.undo(mark);
        }
        Err(obstacle)
    }

    fn route_all(&mut self, node: usize) -> bool {
        let (problem, operation) = (self.problem, self.spot(node).value);
        let placed = |value: usize| !problem.is_invariant(value) && self.instances(value).next().is_some();
        let inputs = (0..problem.wants[operation].len())
            .filter(|&input| placed(problem.wants[operation][input].value));
        let users = problem.users[operation].iter().filter(|user| user.0 != operation);
        let mut outputs: Vec<Port> =
            users.filter_map(|&(user, input)| Some((self.instances(user).next()?, input))).collect();
        outputs.sort_by_key(|&port| self.needed(port));
        let ports: Vec<_> = inputs.map(|input| (node, input)).chain(outputs).collect();
        ports
            .into_iter()
            .all(|port| self.route(port, Mode::Fail) || self.free_bus(port) && self.route(port, Mode::Fail))
    }

    /// Sends some other value through memory, if its transfer holds a bus when `port` could use it.
    fn free_bus(&mut self, port: Port) -> bool {
        let (source, latency) =
            (self.instances(self.want(port).value).next(), self.problem.copy_latency(Role::Transfer));
        let Some(first) = source.map(|source| self.ready(source)) else { return false };
        let span = self.needed(port) - latency - first;
        let blocks =
            |spot: Spot| spot.role == Role::Transfer && (spot.time - first).rem_euclid(self.ii) <= span;
        let blockers: Vec<_> =
            self.living().filter(|&node| blocks(self.spot(node))).take(SPILL_TRIES).collect();
        self.work += self.nodes.len() as u64 / 16;
        blockers.into_iter().any(|transfer| {
            let (mark, mut ports) = (self.mark(), self.nodes[transfer].readers.clone());
            ports.sort_by_key(|&port| self.needed(port));
            let direct = ports.iter().all(|port| self.spot(port.0).role == Role::Compute);
            let freed = direct && self.read_from_memory(&ports, i32::MIN / 2, Mode::Fail);
            if !freed {
                self.undo(mark);
            }
            freed
        })
    }

    /// Moves and spills values until the registers suffice.
    fn relieve(&mut self) -> bool {
        loop {
            self.settle();
            let lives = || {
                self.living().flat_map(|node| self.nodes[node].lives.iter().map(move |&life| (node, life)))
            };
            let overlong =
                (self.overlong > 0).then(|| lives().find(|(_, life)| life.end - life.start > self.ii));
            let crowded = (0..self.problem.clusters)
                .find(|&cluster| self.table.excess[self.table.registers(cluster)] > 0);
            let eased = match (overlong.flatten(), crowded) {
                (Some((node, life)), _) => {
                    self.split(node, life, Mode::Fail) || self.spill_overlong(node, life)
                }
                (None, Some(cluster)) => self.spill_one(cluster),
                (None, None) => return true,
            };
            if !eased {
                return false;
            }
        }
    }

    fn spill_overlong(&mut self, node: usize, life: Life) -> bool {
        let mut late = self.reads(node, life.cluster);
        late.retain(|&mut port| self.needed(port) >= life.start + self.ii);
        !late.is_empty() && self.read_from_memory(&late, self.needed(late[0]) - self.ii, Mode::Fail)
    }

    /// Spills the longest wait between uses that spans the cluster's fullest cycle.
    fn spill_one(&mut self, cluster: usize) -> bool {
        let (problem, ii, registers) = (self.problem, self.ii, self.table.registers(cluster));
        let fullest = (0..ii).min_by_key(|&row| self.table.room(registers, row)).expect("there is a row");
        // Each with its worth, the node or the invariant, and the time of the last use that keeps its register.
        let mut candidates = Vec::new();
        for node in self.living() {
            for life in self.nodes[node]
                .lives
                .iter()
                .filter(|life| life.cluster == cluster && life.end - life.start > 2)
            {
                let mut previous = life.start;
                for needed in self.reads(node, cluster).into_iter().map(|port| self.needed(port)) {
                    if (fullest - previous - 1).rem_euclid(ii) < needed - previous - 1 {
                        candidates.push((needed - previous, Ok(node), previous));
                    }
                    previous = previous.max(needed);
                }
            }
        }
        for value in (problem.len()..problem.users.len()).filter(|&value| self.holds(value, cluster)) {
            candidates.push((2 * ii / self.invariant_reads(value, cluster).len() as i32, Err(value), 0));
        }
        self.work += self.nodes.len() as u64 / 2;
        candidates.sort_by_key(|candidate| Reverse(candidate.0));
        let (mark, excess) = (self.mark(), self.register_excess());
        candidates.into_iter().take(SPILL_TRIES).any(|(_, victim, after)| {
            let spilled = match victim {
                Ok(node) => {
                    let mut later = self.reads(node, cluster);
                    later.retain(|&mut port| self.needed(port) > after);
                    self.read_from_memory(&later, after + 1, Mode::Fail)
                }
                Err(invariant) => self.reload_invariant(invariant, cluster, Mode::Fail),
            };
            self.settle();
            let eased = spilled && self.register_excess() < excess && self.overlong == 0;
            if !eased {
                self.undo(mark);
            }
            eased
        })
    }
}
