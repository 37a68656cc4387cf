//! The checker, on one good schedule broken in each way that there is.

use kerf_machine::Class;
use kerf_machine::vliw::Violation;

use super::{machine, operation};
use crate::modsched::checker::{Fault, check, is_mii};
use crate::modsched::graph::{Graph, Input, Order, Role, Schedule, Slot, Subject};

/// `*p = *p * c`, with the load in one cluster and the rest in another, and the product kept past the loop.
fn example() -> (Graph, Schedule) {
    let (value, invariant) =
        (|from| Input::Value { from, distance: 0 }, |invariant| Input::Invariant { invariant });
    let operations = vec![
        operation(Class::Load, vec![invariant(0)]),
        operation(Class::Multiply, vec![value(0), invariant(1)]),
        operation(Class::Store, vec![value(1), invariant(0)]),
        operation(Class::Branch, vec![Input::Kept { kept: 1, distance: 0 }]),
    ];
    let graph = Graph { operations, orders: vec![Order { from: 2, to: 0, distance: 2, delay: 2 }] };
    // Units are in the order of their names.
    let (integer, memory) = (Some(1), Some(2));
    let slot = |role, operation, cluster, unit, time, inputs: &[Option<usize>]| Slot {
        role,
        subject: Subject::Operation(operation),
        cluster,
        unit,
        time,
        inputs: inputs.to_vec(),
    };
    let slots = vec![
        slot(Role::Compute, 0, 0, memory, 0, &[None]),
        slot(Role::Transfer, 0, 0, None, 2, &[Some(0)]),
        slot(Role::Compute, 1, 1, integer, 3, &[Some(1), None]),
        slot(Role::Compute, 2, 1, memory, 5, &[Some(2), None]),
        slot(Role::Compute, 3, 1, integer, 6, &[Some(2)]),
    ];
    (graph, Schedule { ii: 4, slots })
}

#[test]
fn the_checker_names_each_fault() {
    use Violation::*;
    type Case = (&'static str, fn(&mut Vec<Slot>), Result<(), Fault>);
    let fails = |violation| Err(Fault::Machine(violation));
    let cases: Vec<Case> = vec![
        ("vliw4", |_| {}, Ok(())),
        ("vliw4", |slots| _ = slots.pop(), Err(Fault::Missing(3))),
        ("vliw4", |slots| slots.push(slots[3].clone()), Err(Fault::Replicated(2))),
        ("vliw4", |slots| slots[3].inputs[0] = Some(1), Err(Fault::WrongInput(3))),
        ("vliw4", |slots| slots[3].inputs[0] = None, Err(Fault::WrongInput(3))),
        ("vliw4", |slots| slots[3].inputs[0] = Some(9), Err(Fault::WrongInput(3))),
        ("vliw4", |slots| slots[3].inputs[1] = Some(2), Err(Fault::WrongInput(3))),
        ("vliw4", |slots| _ = slots[3].inputs.pop(), Err(Fault::WrongInput(3))),
        ("vliw4", |slots| slots[0].cluster = 4, fails(Placement(0))),
        ("vliw4", |slots| slots[0].unit = Some(1), fails(Placement(0))),
        ("vliw4", |slots| slots[0].unit = None, fails(Placement(0))),
        ("vliw4", |slots| slots[1].time = 1, fails(TooEarly { reader: 1, writer: 0 })),
        ("vliw4", |slots| slots[1].inputs[0] = Some(1), fails(TooEarly { reader: 1, writer: 1 })),
        ("vliw4 bus_latency=2", |_| {}, fails(TooEarly { reader: 2, writer: 1 })),
        ("vliw4", |slots| slots[2].inputs[0] = Some(0), fails(Unreachable { reader: 2, writer: 0 })),
        ("vliw4 cross_paths=1", |slots| slots[1].cluster = 2, fails(Unreachable { reader: 1, writer: 0 })),
        (
            "vliw4",
            |slots| (slots[1].role, slots[1].unit) = (Role::Spill, Some(2)),
            fails(NoSuchValue { reader: 2, writer: 1 }),
        ),
        (
            "vliw4",
            |slots| (slots[1].role, slots[1].unit) = (Role::Reload, Some(2)),
            fails(NoSuchValue { reader: 1, writer: 0 }),
        ),
        ("vliw4", |slots| slots[3].time = 7, fails(Violation::Order { from: 3, to: 0 })),
        ("vliw4", |slots| slots[4].time = 7, fails(Units { cycle: 3, cluster: 1, unit: "integer".into() })),
        ("vliw4 occupancy.multiply=4", |_| {}, fails(Units { cycle: 2, cluster: 1, unit: "integer".into() })),
        ("vliw4 buses=1", |slots| slots.push(slots[1].clone()), fails(Buses { cycle: 2 })),
        (
            "vliw4 cross_paths=1 cross_path_delay=2",
            |slots| slots[2].inputs[0] = Some(0),
            fails(TooEarly { reader: 2, writer: 0 }),
        ),
        (
            "vliw4 cross_paths=1 units.integer=2",
            |slots| {
                slots[2].inputs[0] = Some(0);
                slots.push(slots[2].clone());
            },
            fails(CrossPaths { cycle: 3, cluster: 1 }),
        ),
        ("vliw4 registers=4", |_| {}, Ok(())),
        ("vliw4 registers=4", |slots| slots[4].time = 10, fails(Registers { cycle: 3, cluster: 1 })),
        ("vliw4 rotating_registers=false", |_| {}, Ok(())),
        ("vliw4 rotating_registers=false", |slots| slots[4].time = 8, fails(Overwritten(2))),
    ];
    for (at, (line, damage, expected)) in cases.into_iter().enumerate() {
        let (graph, mut schedule) = example();
        damage(&mut schedule.slots);
        assert_eq!(check(&machine(line), &graph, &schedule).map(drop), expected, "case {at}");
    }
    let (graph, schedule) = example();
    assert_eq!(
        check(&machine("vliw4"), &graph, &Schedule { ii: 0, ..schedule }).map(drop),
        fails(NoInterval)
    );
}

#[test]
fn only_the_true_mii_is_accepted() {
    let (graph, _) = example();
    for (line, mii) in [("vliw4", 3), ("vliw1 units.memory=1 occupancy.load=4", 5)] {
        assert_eq!(
            (0..9).filter(|&claimed| is_mii(&machine(line), &graph, claimed)).collect::<Vec<_>>(),
            [mii]
        );
    }
}
