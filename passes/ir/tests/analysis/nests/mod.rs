//! Random loop nests against brute force. Each is run, and all that the analyses say of it must be true.

mod generate;
mod interpret;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use generate::Style;
use interpret::{Event, Iteration, State};
use kerf_ir::address::{Bound, Interval, Level, OverlapTest, View};
use kerf_ir::control::{Control, LoopId};
use kerf_ir::graph::{Edge, Graph, Kind};
use kerf_ir::memory::{Analysis, FunctionMemory};
use kerf_ir::{FuncId, InstId, Op, Operand};

type Key = (InstId, InstId, Level);

struct Touch {
    inst: InstId,
    bytes: Interval,
    iterations: Vec<Iteration>,
}

/// How much was checked, and how much of it the analysis had exactly right.
#[derive(Debug, Default)]
struct Tally {
    runs: usize,
    edges: usize,
    real_edges: usize,
    fixed_distances: usize,
    fixed_distances_known: usize,
    loop_runs: usize,
    trip_counts_known: usize,
    tests_passed: usize,
}

/// The most back edges that a bound allows, if its conditions hold or are said to.
fn back_edges(state: &State, bound: &Bound) -> Option<i128> {
    let distance = state.now(&bound.distance)?;
    let holds = distance >= 0 && (!bound.must_hit || distance % bound.step == 0);
    (holds || bound.proved).then(|| distance.div_euclid(bound.step))
}

fn passes(state: &State, test: &OverlapTest, space: Interval) -> Option<bool> {
    let last = |id| match test.bounds.iter().find(|bound| bound.0 == id) {
        Some((_, bound)) => back_edges(state, bound),
        None => Some(state.iterations[id.0 as usize].counter),
    };
    let [first, second] = test.sweeps.each_ref().map(|sweep| {
        let sweep =
            Interval { min: state.evaluate(&sweep.first, last)?, max: state.evaluate(&sweep.last, last)? };
        Some(sweep).filter(|sweep| sweep.within(space))
    });
    Some(first?.meet(second?).is_empty())
}

/// Watches one run.
struct Checker<'a> {
    memory: &'a FunctionMemory<'a>,
    edges: &'a BTreeMap<Key, Edge>,
    tally: &'a mut Tally,
    touches: Vec<Touch>,
    /// The edges that an overlap test ruled out, each with the entry into its loop.
    excused: BTreeSet<(Key, usize)>,
}

impl Checker<'_> {
    fn check_value(&self, state: &State, inst: InstId) {
        let (evolution, value) = (self.memory.evolution, Operand::Inst(inst));
        let Some(actual) = state.signed(value) else { return };
        for view in [View::Modular, View::Signed, View::Unsigned] {
            let Some(form) = evolution.form(value, view) else { continue };
            let Some(claimed) = state.now(&form) else { continue };
            let right = match view {
                View::Modular => claimed.wrapping_sub(actual) % (1 << state.bits(value)) == 0,
                View::Signed => claimed == actual,
                View::Unsigned => Some(claimed) == state.unsigned(value),
            };
            let range = evolution.range_at(&form, self.memory.program[inst].block);
            let name = || self.memory.program.show_operand(value);
            assert!(right, "{} is {actual}, not {claimed} = {} ({view:?})", name(), evolution.show(&form));
            assert!(range.contains(claimed), "{} is {claimed}, not in {range:?} ({view:?})", name());
        }
    }

    fn check_trips(&mut self, state: &State, id: LoopId) {
        let (trips, actual) = (self.memory.evolution.trips(id), state.iterations[id.0 as usize].counter);
        assert!(actual <= trips.most_back_edges, "{id:?} took {actual}: {trips:?}");
        self.tally.loop_runs += 1;
        for most in trips.bounds.iter().filter_map(|bound| back_edges(state, bound)) {
            assert!(
                if trips.exact { actual == most } else { actual <= most },
                "{id:?} took {actual}: {trips:?}"
            );
            self.tally.trip_counts_known += usize::from(trips.exact);
        }
    }

    fn watch(&mut self, state: &State, event: Event) {
        match event {
            Event::Ran(inst) => {
                self.check_value(state, inst);
                self.touches.extend(state.bytes(inst).map(|bytes| Touch {
                    inst,
                    bytes,
                    iterations: state.iterations.clone(),
                }));
            }
            Event::Left(id) => self.check_trips(state, id),
            Event::Entered(id) => {
                let space = Interval::unsigned(8 * self.memory.program.pointer_bytes as u32);
                for (&key, edge) in self.edges.iter().filter(|(key, _)| key.2 == Level::CarriedBy(id)) {
                    let tests = self.memory.overlap_tests(edge, id);
                    if tests.is_some_and(|tests| {
                        tests.iter().all(|test| passes(state, test, space) == Some(true))
                    }) {
                        self.excused.insert((key, state.iterations[id.0 as usize].entry));
                        self.tally.tests_passed += 1;
                    }
                }
            }
        }
    }

    /// Checks that two touches of one byte have their edge, and returns it with the carried distance.
    fn check_pair(&self, first: &Touch, second: &Touch) -> Option<(Key, Option<i128>)> {
        let (program, loops) = (self.memory.program, &self.memory.control.loops);
        let kind = match [first, second].map(|touch| matches!(program[touch.inst].op, Op::Store(_))) {
            [true, true] => Kind::Output,
            [true, false] => Kind::Flow,
            [false, true] => Kind::Anti,
            [false, false] => return None,
        };
        let mut nest: Vec<_> =
            loops.outwards(loops.common(program[first.inst].block, program[second.inst].block)).collect();
        let distance =
            |id: &LoopId| second.iterations[id.0 as usize].counter - first.iterations[id.0 as usize].counter;
        nest.reverse();
        let nest: Vec<_> = nest.into_iter().skip_while(|id| distance(id) == 0).collect();
        let distances: Vec<_> = nest.iter().map(distance).collect();
        let key =
            (first.inst, second.inst, nest.first().map_or(Level::SameIteration, |&id| Level::CarriedBy(id)));
        let edge = self.edges.get(&key).unwrap_or_else(|| panic!("{key:?} at {distances:?} is missing"));
        assert_eq!((edge.kind, edge.distances.len()), (kind, distances.len()));
        assert!(
            edge.distances.iter().zip(&distances).all(|(range, &at)| range.contains(at)),
            "{edge:?} lacks {distances:?}"
        );
        let entry = nest.first().map(|id| first.iterations[id.0 as usize].entry);
        assert!(entry.is_none_or(|entry| !self.excused.contains(&(key, entry))), "{edge:?} passed its test");
        Some((key, distances.first().copied()))
    }
}

fn check_nest(ir: &str, runs: usize, random: &mut Rng, tally: &mut Tally) {
    let program =
        crate::read_after(ir.as_bytes(), random.choice(["mem2reg", "mem2reg,lcssa"]).unwrap(), false);
    let loops = &Control::new(&program, FuncId(0)).loops;
    let input = |_| {
        let (first, apart) = (20_000, random.choice([0, 0, 4, -8, 40, 4000]).unwrap());
        ([first, first + apart, random.i128(-1..8), random.i128(-6..12)], random.fork())
    };
    let mut inputs: Vec<_> = (0..runs).map(input).collect();
    inputs.retain(|(arguments, data)| {
        State::run(&program, loops, arguments, data.clone(), |_, _| {}).is_some()
    });
    if inputs.is_empty() {
        return;
    }
    let analysis = Analysis::new(&program);
    let memory = &analysis.function(FuncId(0));
    let edges = Graph::new(memory, None).edges.into_iter().filter(|edge| edge.kind.is_memory());
    let edges = &edges.map(|edge| ((edge.from, edge.to, edge.level), edge)).collect();
    for (arguments, data) in inputs {
        let mut checker = Checker { memory, edges, tally, touches: Vec::new(), excused: BTreeSet::new() };
        State::run(&program, loops, &arguments, data, |state, event| checker.watch(state, event));
        let mut seen = BTreeMap::<_, BTreeSet<_>>::new();
        for (at, second) in checker.touches.iter().enumerate() {
            let earlier =
                checker.touches[..at].iter().filter(|first| !first.bytes.meet(second.bytes).is_empty());
            for (key, distance) in earlier.filter_map(|first| checker.check_pair(first, second)) {
                seen.entry(key).or_default().extend(distance);
            }
        }
        tally.runs += 1;
        tally.edges += edges.len();
        tally.real_edges += seen.len();
        for (key, _) in seen.iter().filter(|(_, distances)| distances.len() == 1) {
            tally.fixed_distances += 1;
            tally.fixed_distances_known += usize::from(edges[key].distances[0].single().is_some());
        }
    }
}

/// Prints the nest at fault.
struct OnFailure<'a>(&'a str);

impl Drop for OnFailure<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0);
        }
    }
}

/// `KERF_NESTS` asks for a longer run than `usual`.
fn check_nests(style: Style, usual: u64, runs: usize) -> Tally {
    let mut tally = Tally::default();
    for seed in 0..std::env::var("KERF_NESTS").map_or(usual, |count| count.parse().unwrap()) {
        let random = &mut Rng::with_seed(seed);
        let ir = generate::nest(random, style);
        let _report = OnFailure(&ir);
        check_nest(&ir, runs, random, &mut tally);
    }
    println!("{tally:?}");
    tally
}

#[test]
fn plain_nests_are_nearly_exact() {
    let tally = check_nests(Style::Plain, 200, 1);
    assert!(tally.runs >= 180);
    assert!(tally.real_edges * 100 >= tally.edges * 80);
    assert!(tally.fixed_distances_known * 100 >= tally.fixed_distances * 65);
    assert_eq!(tally.trip_counts_known, tally.loop_runs);
}

#[test]
fn wild_nests_are_sound() {
    let tally = check_nests(Style::Wild, 700, 3);
    assert!(tally.runs >= 700 && tally.real_edges >= 500 && tally.tests_passed >= 200);
    assert!(tally.trip_counts_known * 100 >= tally.loop_runs * 50);
}
