//! What a pipeline costs besides its kernel, estimated before it is emitted.

use kerf_ir::Table;
use kerf_ir::guard::Guard;
use kerf_machine::Machine;
use kerf_machine::vliw::Action;

use super::body::{Body, Kind};
use super::graph::{Graph, Schedule};

/// The instructions that an overlap test takes, of which about two can issue together.
const TEST_INSTRUCTIONS: f64 = 24.0;
const TEST_WIDTH: u32 = 2;

pub fn guard_cycles(machine: &Machine, guard: &Guard) -> f64 {
    let counts: Vec<_> = machine.vliw.units.values().collect();
    let adders = machine.timing(Action::MOVE).each_kind().map(|kind| counts[kind]).sum::<u32>()
        * machine.vliw.clusters;
    let tests = guard.len() as f64 / f64::from(adders.min(TEST_WIDTH));
    if guard.is_empty() { 0.0 } else { TEST_INSTRUCTIONS * (1.0 + tests) }
}

/// From entry to exit, for so many iterations of the body.
pub fn run_cycles(
    machine: &Machine,
    body: &Body,
    graph: &Graph,
    schedule: &Schedule,
    iterations: f64,
) -> f64 {
    let ii = i64::from(schedule.ii);
    let spans =
        schedule.slots.iter().map(|slot| (slot.time, i64::from(machine.timing(slot.action(graph)).latency)));
    let first = spans.clone().map(|span| span.0).min().unwrap_or(0);
    let length = spans.clone().map(|(time, latency)| time + latency - first).max().unwrap_or(0).max(ii);
    // Each block waits for what its last round left under way.
    let wait = spans.map(|(time, latency)| time.rem_euclid(ii) + latency - ii).max().unwrap_or(0).max(0);
    let blocks = match schedule.stage_count(graph, machine.latency.branch) {
        1 => 0,
        _ if body.count.is_some() => 2,
        _ => schedule.filling(graph, machine.latency.branch) as i64 + 1,
    };
    (iterations - 1.0) * ii as f64
        + (length + blocks * wait.max(1)) as f64
        + f64::from(setup_cycles(machine, body))
}

/// Counting the iterations, choosing the exit, and a frame for the sink of guarded accesses. The loop as it stands
/// sets up its pointers and constants too.
fn setup_cycles(machine: &Machine, body: &Body) -> u32 {
    // `None` for a constant.
    let mut depths = Table::filled(body.nodes.ids(), None);
    for (id, node) in body.nodes.iter().filter(|(_, node)| node.invariant) {
        let own = node.form.map_or(0, |form| machine.latency.of(form.class) * form.count);
        let inputs = node.inputs().map(|input| depths[input]).max().flatten();
        depths[id] =
            if matches!(node.kind, Kind::Outside(_)) { Some(0) } else { inputs.map(|depth| depth + own) };
    }
    let (branch, alu) = (machine.latency.branch, machine.latency.alu);
    // After the count come the guard's range test, and then the end that the exit test compares with.
    let counting = body
        .count
        .as_ref()
        .and_then(|count| depths[count.groups])
        .map_or(0, |depth| depth + branch + 6 * alu);
    let guarded = body.nodes.values().any(|node| node.guard.is_some());
    counting + (body.exits.len() as u32 - 1) * (branch + alu) + u32::from(guarded) * 2 * alu
}
