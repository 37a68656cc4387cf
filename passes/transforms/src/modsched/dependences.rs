//! The dependence graph of a body: its instructions, what they read, and the orders that memory and the exit
//! test impose.

use kerf_ir::address::{Level, OverlapTest};
use kerf_ir::control::LoopId;
use kerf_ir::guard::Guard;
use kerf_ir::memory::{FunctionMemory, Mode, Precision};
use kerf_ir::{InstId, Op, Program};
use kerf_machine::vliw::{Form, needs_register};
use kerf_machine::{Class, Machine};
use rustc_hash::FxHashMap;

use super::body::{Body, Kind, Node, NodeId};
use super::graph::{Graph, Input, LONGEST_DISTANCE, MOST_OPERATIONS, Operation, Order};

/// A guard of more tests than this would cost a short loop more than it gains.
const MOST_TESTS: usize = 24;

/// `to` may touch what `from` did, between `least` and `most` iterations of the source later.
pub struct Dependence {
    pub from: InstId,
    pub to: InstId,
    least: u32,
    most: u32,
    /// If this passes before the loop, there is no dependence.
    test: Option<OverlapTest>,
    /// The same for [`Testing::InPlace`].
    in_place: Option<OverlapTest>,
}

#[derive(Clone, Copy)]
pub enum Testing {
    /// The arrays must be apart.
    Apart,
    /// Two accesses that move in step keep the order of the body, so only a dependence against it needs a test.
    InPlace,
}

/// Asks about the same iteration and about later ones separately.
pub fn dependences(memory: &FunctionMemory, id: LoopId) -> Vec<Dependence> {
    let (program, evolution) = (memory.program, memory.evolution);
    let insts = program.insts_of(&memory.control.loops[id].blocks);
    let insts = insts.filter(|&inst| matches!(program[inst].op, Op::Load(_) | Op::Store(_)));
    let accesses: Vec<_> = insts.flat_map(|inst| memory.accesses(inst)).collect();
    let mut found = Vec::new();
    for (at, first) in accesses.iter().enumerate() {
        for (other, second) in
            accesses.iter().enumerate().filter(|pair| first.mode == Mode::Write || pair.1.mode == Mode::Write)
        {
            let mut test = None;
            for conflict in memory.conflicts(first, second, Precision::Full) {
                let (least, most) = match (conflict.level, conflict.distances.first()) {
                    (Level::SameIteration, _) if at < other && memory.can_follow(first.inst, second.inst) => {
                        (0, 0)
                    }
                    (Level::CarriedBy(carrier), Some(distance)) if carrier == id => {
                        let longest = i128::from(LONGEST_DISTANCE);
                        (
                            distance.min.clamp(1, longest) as u32,
                            if distance.max < longest { distance.max as u32 } else { u32::MAX },
                        )
                    }
                    _ => continue,
                };
                let test = test.get_or_insert_with(|| {
                    let (from, to) = first
                        .place
                        .as_ref()
                        .zip(second.place.as_ref())
                        .filter(|_| at != other && !memory.jumps_back)?;
                    // Within one array, a known distance is the truth and not a doubt.
                    let known = from
                        .bytes
                        .pointer
                        .modular
                        .minus(&to.bytes.pointer.modular)
                        .and_then(|gap| gap.as_constant());
                    (from.bytes.pointer.base != to.bytes.pointer.base || known.is_none()).then_some(())?;
                    evolution
                        .overlap_test(id, &from.bytes, &to.bytes)
                        .filter(|test| evolution.can_test(test, id))
                });
                let places = first.place.as_ref().zip(second.place.as_ref()).filter(|_| test.is_some());
                let in_place =
                    match places.and_then(|(from, to)| evolution.carried_test(id, &from.bytes, &to.bytes)) {
                        Some(carried) => (at > other).then_some(carried),
                        None => test.clone(),
                    };
                found.push(Dependence {
                    from: first.inst,
                    to: second.inst,
                    least,
                    most,
                    test: test.clone(),
                    in_place,
                });
            }
        }
    }
    found
}

/// The tests that can be made, and the dependences that are left if they pass.
pub fn version(all: &[Dependence], testing: Testing) -> Option<(Guard, Vec<&Dependence>)> {
    let (mut guard, mut left) = (Guard::default(), Vec::new());
    for dependence in all {
        let test = match testing {
            Testing::Apart => &dependence.test,
            Testing::InPlace => &dependence.in_place,
        };
        guard.add(test.clone());
        left.extend(test.is_none().then_some(dependence));
        (guard.len() <= MOST_TESTS).then_some(())?;
    }
    (!guard.is_empty()).then_some((guard, left))
}

/// How a graph's operations correspond to a body's nodes. The branch is the last operation, and has no node.
pub struct Layout {
    pub nodes: Vec<NodeId>,
    /// For each operation, the input that each of the node's is, unless the instruction holds it. The branch's are
    /// the exit test and then the body's results.
    pub inputs: Vec<Vec<Option<usize>>>,
}

fn name(program: &Program, node: &Node) -> String {
    match node.kind {
        Kind::Like(inst) | Kind::Effect { inst, .. } => {
            let intrinsic =
                program.callee(inst).and_then(|callee| program[callee].intrinsic()?.split('.').next());
            intrinsic.map_or_else(|| program[inst].mnemonic(), str::to_owned)
        }
        Kind::Binary(op) => format!("{op:?}").to_lowercase(),
        Kind::Compare(_) => "icmp".into(),
        Kind::Select => "select".into(),
        Kind::Offset(_) | Kind::Index(_) => "address".into(),
        _ => "move".into(),
    }
}

/// `None` if it is too large.
pub fn graph(
    machine: &Machine,
    program: &Program,
    body: &Body,
    dependences: &[&Dependence],
    unroll: u32,
) -> Option<(Graph, Layout)> {
    let live = body.live();
    let issues = |&(id, node): &(NodeId, &Node)| live[id] && !node.invariant && node.form.is_some();
    let nodes: Vec<_> = body.nodes.iter().filter(issues).map(|(id, _)| id).collect();
    (nodes.len() < MOST_OPERATIONS).then_some(())?;
    let input = |node: NodeId, kept: bool| {
        let (source, distance) = body.source(node);
        let in_register = match (nodes.binary_search(&source), body.nodes[source].kind) {
            (Ok(from), _) => {
                return Some(if kept {
                    Input::Kept { kept: from, distance }
                } else {
                    Input::Value { from, distance }
                });
            }
            (_, Kind::Number { value, .. }) => !machine.is_immediate(value),
            (_, Kind::Outside(operand)) => needs_register(machine, program, operand),
            _ => true,
        };
        (in_register && !kept).then_some(Input::Invariant { invariant: source.0 as usize })
    };
    let (mut graph, mut positions) = (Graph::default(), Vec::new());
    let mut add = |name: String, node: &Node, Form { class, count }, wanted: Vec<Option<Input>>| {
        let mut next = 0..;
        positions.push(wanted.iter().map(|input| input.and_then(|_| next.next())).collect());
        let location = program.location_near(node.origin).map(|location| program.show_location(location));
        let (inputs, unique) = (wanted.into_iter().flatten().collect(), node.kind == Kind::Freeze);
        graph.operations.push(Operation { name, location, class, count, inputs, unique });
    };
    for node in nodes.iter().map(|&id| &body.nodes[id]) {
        add(name(program, node), node, node.form?, node.inputs().map(|id| input(id, false)).collect());
    }
    let results = body.results().into_iter().map(|result| input(result, true));
    let wanted = [input(body.again, false)].into_iter().chain(results).collect();
    add("branch".into(), &body.nodes[body.again], Form::of(Class::Branch), wanted);

    let effect = |(at, &id): (usize, &NodeId)| match body.nodes[id].kind {
        Kind::Effect { inst, copy, .. } => Some((at, inst, copy)),
        _ => None,
    };
    let effects: Vec<_> = nodes.iter().enumerate().filter_map(effect).collect();
    graph.orders = memory_orders(machine, &graph, &effects, dependences, unroll);
    // Nothing that may fault or store begins before it is certain that its iteration does.
    let (from, delay) = (nodes.len(), machine.latency.branch);
    graph.orders.extend(effects.iter().map(|effect| Order { from, to: effect.0, distance: 1, delay }));
    graph.validate().ok()?;
    Some((graph, Layout { nodes, inputs: positions }))
}

/// The shortest distance between each two accesses, without those that a store between them implies.
fn memory_orders(
    machine: &Machine,
    graph: &Graph,
    effects: &[(usize, InstId, u32)],
    dependences: &[&Dependence],
    unroll: u32,
) -> Vec<Order> {
    const NONE: u32 = u32::MAX / 2;
    let mut copies = FxHashMap::<InstId, Vec<(usize, u32)>>::default();
    effects
        .iter()
        .enumerate()
        .for_each(|(at, &(_, inst, copy))| copies.entry(inst).or_default().push((at, copy)));
    let mut distances = vec![vec![NONE; effects.len()]; effects.len()];
    for dependence in dependences {
        let [sources, targets] =
            [dependence.from, dependence.to].map(|inst| copies.get(&inst).map_or(&[][..], Vec::as_slice));
        for (&(from, early), &(to, late)) in
            sources.iter().flat_map(|source| targets.iter().map(move |target| (source, target)))
        {
            let rounds = (dependence.least + early).saturating_sub(late).div_ceil(unroll);
            if from != to && rounds * unroll + late - early <= dependence.most {
                distances[from][to] = distances[from][to].min(rounds);
            }
        }
    }
    let class = |at: usize| graph.operations[effects[at].0].class;
    let stores: Vec<_> = (0..effects.len()).filter(|&at| class(at) == Class::Store).collect();
    let mut orders = Vec::new();
    for (from, row) in distances.iter().enumerate() {
        for (to, &distance) in row.iter().enumerate().filter(|entry| *entry.1 != NONE) {
            if !stores.iter().any(|&between| row[between] + distances[between][to] <= distance) {
                let delay = machine.memory_delay(class(from), class(to));
                orders.push(Order { from: effects[from].0, to: effects[to].0, distance, delay });
            }
        }
    }
    orders
}
