//! Random graphs through every scheduler and the checker, and the exact search against brute force.

mod brute;
mod faults;

use fastrand::Rng;
use kerf_machine::{Class, Machine};

use super::exact::{Answer, decide};
use super::{Algorithm, Problem, Search, Unrolled};
use crate::modsched::checker::{check, is_mii};
use crate::modsched::graph::{Graph, Input, Operation, Order, Role};

fn machine(line: &str) -> Machine {
    let mut words = line.split(' ');
    Machine::load(words.next().unwrap(), &words.map(|key| format!("vliw.{key}")).collect::<Vec<_>>()).unwrap()
}

/// `KERF_GRAPHS` multiplies the cases.
fn cases(usual: u64) -> std::ops::Range<u64> {
    0..usual * std::env::var("KERF_GRAPHS").map_or(1, |times| times.parse().unwrap())
}

fn operation(class: Class, inputs: Vec<Input>) -> Operation {
    Operation { name: class.name(), location: None, class, count: 1, inputs, unique: false }
}

/// One input in `carried` comes from an earlier iteration.
fn random_graph(rng: &mut Rng, size: usize, classes: &[Class], carried: u8) -> Graph {
    let classes: Vec<_> = (0..size).map(|_| *rng.choice(classes).unwrap()).collect();
    let writers = |end: usize| (0..end).filter(|&at| classes[at] != Class::Store).collect::<Vec<_>>();
    let mut graph = Graph::default();
    for (at, &class) in classes.iter().enumerate() {
        let input = |_| {
            let distance = if rng.u8(..carried) == 0 { rng.u32(1..3) } else { 0 };
            let candidates = writers(if distance == 0 { at } else { size.min(at + 4) });
            let from =
                rng.choice(&candidates[candidates.len().saturating_sub(8)..]).filter(|_| rng.u8(..8) > 0);
            from.map_or(Input::Invariant { invariant: rng.usize(..6) }, |&from| Input::Value {
                from,
                distance,
            })
        };
        graph
            .operations
            .push(operation(class, (0..if class == Class::Load { 1 } else { 2 }).map(input).collect()));
    }
    for _ in 0..size / 4 {
        let (from, to) = (rng.usize(..size), rng.usize(..size));
        graph.orders.push(Order {
            from,
            to,
            distance: u32::from(from >= to) * rng.u32(1..4),
            delay: rng.u32(..3),
        });
    }
    graph
}

fn search(machine: &Machine, graph: Graph, algorithm: Algorithm) -> Search<'_> {
    let problem = Problem::new(machine, graph);
    let limit = problem.serial_length();
    Search::new(vec![Unrolled { problem, factor: 1, overhead: 0.0 }], algorithm, limit)
}

#[test]
fn every_scheduler_satisfies_the_checker() {
    use Class::*;
    let machines = [
        "vliw1 registers=12",
        "vliw2",
        "vliw4 registers=6 buses=1 bus_latency=2",
        "vliw4 registers=8 rotating_registers=false",
        "vliw2 cross_paths=1 occupancy.float_multiply=3",
        "c6x registers=10",
    ]
    .map(machine);
    let (mut roles, mut replicas, mut gains) = (Vec::new(), 0, 0);
    for seed in cases(24) {
        let (mut rng, machine) = (Rng::with_seed(seed), &machines[seed as usize % machines.len()]);
        let size = rng.usize(3..28);
        let mut graph =
            random_graph(&mut rng, size, &[Alu, Alu, Load, Load, Store, Float, FloatMultiply, Double], 12);
        let kept = (0..size).filter(|&at| graph.operations[at].class != Store && rng.u8(..8) == 0);
        let branch = operation(Branch, kept.map(|kept| Input::Kept { kept, distance: 0 }).collect());
        graph.operations.push(branch);
        graph.validate().unwrap();
        for algorithm in [Algorithm::Uracam, Algorithm::Gp, Algorithm::Full] {
            let mut search = search(machine, graph.clone(), algorithm);
            assert!(is_mii(machine, &graph, search.source().bounds.mii() as u32), "seed {seed}");
            let mut intervals = Vec::new();
            for round in 0..2 {
                if round > 0 && search.is_open() {
                    search.improve(150_000);
                }
                let Some((_, _, schedule)) = search.best() else { continue };
                check(machine, &graph, schedule)
                    .unwrap_or_else(|fault| panic!("seed {seed}, {algorithm:?}: {fault}"));
                assert!(search.bounds().all(|(_, bound)| bound <= schedule.ii), "seed {seed}");
                roles.extend(schedule.slots.iter().map(|slot| slot.role));
                replicas += schedule.count(Role::Compute) - graph.operations.len();
                intervals.push(schedule.ii);
            }
            assert!(intervals.is_sorted_by(|first, second| first >= second), "seed {seed}");
            gains += usize::from(intervals.first() > intervals.last());
        }
    }
    assert!([Role::Move, Role::Transfer, Role::Spill, Role::Reload].iter().all(|role| roles.contains(role)));
    assert!(replicas > 0 && gains > 0);
}

#[test]
fn the_exact_search_equals_brute_force() {
    let machines = [
        "vliw2 units.integer=1 units.memory=1 registers=1024 buses=1 bus_latency=2",
        "vliw2 units.integer=1 units.memory=1 registers=1024 buses=1 bus_latency=6",
        "vliw2 units.integer=1 units.memory=1 registers=1024 buses=1 occupancy.multiply=2",
        "vliw2 units.integer=1 units.memory=1 registers=1024 buses=0 cross_paths=1 cross_path_delay=1",
        "vliw1 units.integer=1 units.memory=1 registers=1024 occupancy.multiply=2",
    ]
    .map(machine);
    let mut above_mii = 0;
    for seed in cases(50) {
        let (mut rng, machine) = (Rng::with_seed(seed), &machines[seed as usize % machines.len()]);
        let size = rng.usize(3..5);
        let graph = random_graph(
            &mut rng,
            size,
            &[Class::Alu, Class::Alu, Class::Alu, Class::Multiply, Class::Load],
            3,
        );
        let problem = Problem::new(machine, graph.clone());
        for ii in problem.bounds.mii().. {
            let feasible = match decide(&problem, ii, u64::MAX / 2, &mut 0) {
                Answer::Feasible(draft) => {
                    check(machine, &graph, &draft.schedule())
                        .unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
                    true
                }
                Answer::Infeasible => false,
                Answer::OutOfBudget => panic!("seed {seed} is undecided"),
            };
            assert_eq!(feasible, brute::exists(machine, &graph, ii as u32), "seed {seed}, II {ii}");
            if feasible {
                break;
            }
            above_mii += 1;
        }
    }
    assert!(above_mii >= 3, "only {above_mii} intervals were infeasible");
}

#[test]
fn a_spent_budget_proves_nothing() {
    let machine = machine("vliw4 buses=1 bus_latency=2");
    let graph = random_graph(&mut Rng::with_seed(1), 40, &[Class::Alu, Class::Float], 40);
    let problem = Problem::new(&machine, graph);
    assert!(matches!(decide(&problem, problem.bounds.mii(), 100, &mut 0), Answer::OutOfBudget));
}
