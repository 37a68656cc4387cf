//! Checks an answer with nothing that a solver uses: that a schedule computes its graph, that the machine can
//! run it, and that the MII is what the graph says.

use kerf_machine::Machine;
use kerf_machine::vliw::{self, Issue, Kept, Kernel, Read, Usage, Violation};

use super::graph::{Graph, Input, Role, Schedule, Slot, Subject};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("operation {0} is missing")]
    Missing(usize),
    #[error("operation {0} must not be replicated")]
    Replicated(usize),
    #[error("slot {0} does not read what it should")]
    WrongInput(usize),
    #[error(transparent)]
    Machine(#[from] Violation),
}

/// What a slot must read. A copy takes its subject from the same iteration, so a chain of copies that passes the
/// machine's check, in which each takes time, begins at the operation itself.
fn wanted(graph: &Graph, slot: &Slot) -> Option<Vec<Input>> {
    Some(match (slot.role, slot.subject) {
        (Role::Compute, Subject::Operation(at)) => graph.operations.get(at)?.inputs.clone(),
        (Role::Compute, Subject::Invariant(_)) => return None,
        (_, Subject::Operation(from)) => vec![Input::Value { from, distance: 0 }],
        (_, Subject::Invariant(invariant)) => vec![Input::Invariant { invariant }],
    })
}

pub fn check(machine: &Machine, graph: &Graph, schedule: &Schedule) -> Result<Usage, Fault> {
    let mut kernel = Kernel { ii: schedule.ii, ..Kernel::default() };
    let mut instances = vec![Vec::new(); graph.operations.len()];
    for (at, slot) in schedule.slots.iter().enumerate() {
        let inputs = wanted(graph, slot).filter(|inputs| inputs.len() == slot.inputs.len());
        let inputs = inputs.ok_or(Fault::WrongInput(at))?;
        let (action, mut reads) = (slot.action(graph), Vec::new());
        for (input, &supplier) in inputs.into_iter().zip(&slot.inputs) {
            let (subject, distance) = match input {
                Input::Invariant { invariant } if supplier.is_none() => {
                    reads.push(Read::Invariant(invariant));
                    continue;
                }
                Input::Invariant { invariant } => (Subject::Invariant(invariant), 0),
                Input::Value { from, distance } | Input::Kept { kept: from, distance } => {
                    (Subject::Operation(from), distance)
                }
            };
            let carries =
                |&from: &usize| schedule.slots.get(from).is_some_and(|source| source.subject == subject);
            let from = supplier.filter(carries).ok_or(Fault::WrongInput(at))?;
            if matches!(input, Input::Kept { .. }) {
                let wait = i64::from(machine.timing(action).latency) + i64::from(distance * schedule.ii);
                kernel.kept.push(Kept { from, until: slot.time + wait });
            } else {
                reads.push(Read::Value { from, distance });
            }
        }
        slot.operation().into_iter().for_each(|operation| instances[operation].push(at));
        kernel.issues.push(Issue { action, cluster: slot.cluster, unit: slot.unit, time: slot.time, reads });
    }
    for (at, (operation, instances)) in graph.operations.iter().zip(&instances).enumerate() {
        match instances.len() {
            0 => return Err(Fault::Missing(at)),
            2.. if !operation.may_be_copied() => return Err(Fault::Replicated(at)),
            _ => {}
        }
    }
    for order in &graph.orders {
        for &from in &instances[order.from] {
            let pair = |&to| vliw::Order { from, to, distance: order.distance, delay: order.delay };
            kernel.orders.extend(instances[order.to].iter().map(pair));
        }
    }
    Ok(vliw::check(machine, &kernel)?)
}

/// Whether `mii` is the least interval that leaves room for the operations and time for the recurrences.
pub fn is_mii(machine: &Machine, graph: &Graph, mii: u32) -> bool {
    let timings: Vec<_> =
        graph.operations.iter().map(|operation| machine.timing(operation.action())).collect();
    let counts: Vec<_> = machine.vliw.units.values().map(|&count| u64::from(count)).collect();
    let has_room = |ii: u64| {
        (1..1usize << counts.len()).all(|kinds| {
            let units: u64 =
                (0..counts.len()).filter(|kind| kinds >> kind & 1 != 0).map(|kind| counts[kind]).sum();
            let confined = timings.iter().filter(|timing| usize::from(timing.kinds) & !kinds == 0);
            let work: u64 = confined.map(|timing| u64::from(timing.occupancy)).sum();
            work <= units * u64::from(machine.vliw.clusters) * ii
        })
    };
    let mut edges: Vec<_> =
        graph.orders.iter().map(|order| (order.from, order.to, order.delay, order.distance)).collect();
    for (to, operation) in graph.operations.iter().enumerate() {
        edges.extend(operation.inputs.iter().filter_map(|input| match *input {
            Input::Value { from, distance } => Some((from, to, timings[from].latency, distance)),
            _ => None,
        }));
    }
    edges.sort_unstable();
    let has_time = |ii: u64| {
        let mut times = vec![0; timings.len()];
        (0..=timings.len()).any(|_| {
            let before = times.clone();
            for &(from, to, delay, distance) in &edges {
                times[to] = times[to].max(times[from] + i64::from(delay) - i64::from(distance) * ii as i64);
            }
            times == before
        })
    };
    let suffices = |ii: u32| ii > 0 && has_room(ii.into()) && has_time(ii.into());
    suffices(mii) && !suffices(mii - 1)
}
