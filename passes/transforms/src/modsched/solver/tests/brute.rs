//! Tries every set of clusters, every route and every cycle, and lets the checker judge.

use kerf_machine::Machine;

use crate::modsched::checker::check;
use crate::modsched::graph::{Graph, Input, Role, Schedule, Slot, Subject};

struct Brute<'a> {
    machine: &'a Machine,
    graph: &'a Graph,
    ii: i64,
}

pub fn exists(machine: &Machine, graph: &Graph, ii: u32) -> bool {
    Brute { machine, graph, ii: ii.into() }.place(Vec::new(), 0)
}

impl Brute<'_> {
    fn shares_a_cycle(&self, operation: usize) -> bool {
        let sources = |to: usize| {
            let inputs = self.graph.operations[to].inputs.iter().filter_map(|input| match input {
                Input::Value { from, .. } => Some(*from),
                _ => None,
            });
            let orders = self.graph.orders.iter().filter(move |order| order.to == to).map(|order| order.from);
            inputs.chain(orders).filter(move |&from| from != to)
        };
        let mut seen: Vec<_> = sources(operation).collect();
        for _ in &self.graph.operations {
            seen = seen.iter().flat_map(|&to| sources(to).chain([to])).collect();
            seen.sort_unstable();
            seen.dedup();
        }
        seen.contains(&operation)
    }

    fn place(&self, slots: Vec<Slot>, at: usize) -> bool {
        let Some(operation) = self.graph.operations.get(at) else { return self.route(slots) };
        let (clusters, replicable) = (self.machine.vliw.clusters as usize, !self.shares_a_cycle(at));
        (1..1u32 << clusters).filter(|mask| replicable || mask.count_ones() == 1).any(|mask| {
            let slot = |cluster| Slot {
                role: Role::Compute,
                subject: Subject::Operation(at),
                cluster,
                unit: None,
                time: 0,
                inputs: vec![None; operation.inputs.len()],
            };
            let added = (0..clusters).filter(|cluster| mask >> cluster & 1 != 0).map(slot);
            self.place(slots.iter().cloned().chain(added).collect(), at + 1)
        })
    }

    /// Each value that a slot reads: the input, its operation and its distance.
    fn wants(&self, slot: &Slot) -> Vec<(usize, usize, i64)> {
        let Some(at) = slot.operation() else { return vec![(0, usize::MAX, 0)] };
        let value = |(input, wanted): (usize, &Input)| match *wanted {
            Input::Value { from, distance } => Some((input, from, distance.into())),
            _ => None,
        };
        self.graph.operations[at].inputs.iter().enumerate().filter_map(value).collect()
    }

    fn route(&self, mut slots: Vec<Slot>) -> bool {
        let open = |(at, slot): (usize, &Slot)| {
            self.wants(slot).into_iter().find(|want| slot.inputs[want.0].is_none()).map(|want| (at, want))
        };
        let Some((reader, (input, from, _))) = slots.iter().enumerate().find_map(open) else {
            let transfers = slots.iter().filter(|slot| slot.role == Role::Transfer).count() as u32;
            let fits = transfers * self.machine.vliw.bus_latency <= self.ii as u32;
            return fits && self.delay(&mut slots.clone(), 1) && self.time(&mut slots, 0);
        };
        let (vliw, here) = (&self.machine.vliw, slots[reader].cluster);
        let instances = (0..slots.len()).filter(|&at| slots[at].operation() == Some(from));
        let source = instances.min_by_key(|&at| slots[at].cluster != here).unwrap();
        let there = slots[source].cluster;
        let ways = [
            (here == there || vliw.cross_paths > 0, vec![]),
            (here != there && vliw.buses > 0, vec![(Role::Transfer, there)]),
            (here != there && vliw.cross_paths > 0, vec![(Role::Move, here)]),
            (here != there, vec![(Role::Spill, there), (Role::Reload, here)]),
        ];
        ways.into_iter().filter(|way| way.0).any(|(_, copies)| {
            let (mut slots, mut supplier) = (slots.clone(), source);
            for (role, cluster) in copies {
                let copy = Slot { role, cluster, inputs: vec![Some(supplier)], ..slots[source].clone() };
                supplier = slots.iter().position(|slot| *slot == copy).unwrap_or(slots.len());
                slots.extend((supplier == slots.len()).then_some(copy));
            }
            slots[reader].inputs[input] = Some(supplier);
            self.route(slots)
        })
    }

    /// Gives each slot from `at` on a cycle. The test machines have one unit for each class, and one bus.
    fn time(&self, slots: &mut [Slot], at: usize) -> bool {
        let Some(slot) = slots.get(at) else {
            let mut schedule = Schedule { ii: self.ii as u32, slots: slots.to_vec() };
            return self.delay(&mut schedule.slots, self.ii)
                && check(self.machine, self.graph, &schedule).is_ok();
        };
        slots[at].unit = self.machine.timing(slot.action(self.graph)).each_kind().next();
        (0..if at == 0 { 1 } else { self.ii }).any(|cycle| {
            slots[at].time = cycle;
            let own = &slots[at];
            let clashes =
                |other: &Slot| (other.time, other.unit, other.cluster) == (own.time, own.unit, own.cluster);
            !slots[..at].iter().any(clashes) && self.time(slots, at + 1)
        })
    }

    /// Delays slots by multiples of `step` until their dependences hold, if that ever ends.
    fn delay(&self, slots: &mut [Slot], step: i64) -> bool {
        let mut gaps = Vec::new();
        for (to, slot) in slots.iter().enumerate() {
            for (input, _, distance) in self.wants(slot) {
                let (from, vliw) = (slot.inputs[input].unwrap(), &self.machine.vliw);
                let crosses = slots[from].cluster != slot.cluster && slots[from].role == Role::Compute;
                let latency = self.machine.timing(slots[from].action(self.graph)).latency
                    + u32::from(crosses) * vliw.cross_path_delay;
                gaps.push((from, to, i64::from(latency) - distance * self.ii));
            }
            for order in self.graph.orders.iter().filter(|order| slot.operation() == Some(order.to)) {
                let sources = (0..slots.len()).filter(|&from| slots[from].operation() == Some(order.from));
                gaps.extend(
                    sources
                        .map(|from| (from, to, i64::from(order.delay) - i64::from(order.distance) * self.ii)),
                );
            }
        }
        (0..=slots.len()).any(|_| {
            let delays = gaps.iter().filter(|&&(from, to, gap)| {
                let lacking = (slots[from].time + gap - slots[to].time).max(0);
                slots[to].time += (lacking + step - 1) / step * step;
                lacking > 0
            });
            delays.count() == 0
        })
    }
}
