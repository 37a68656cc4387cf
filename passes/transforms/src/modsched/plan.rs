//! Decides everything for a module before any of it is edited: each loop's graphs, the search among them, and
//! whether the result is worth having.

use kerf_ir::BlockId;
use kerf_ir::address::Evolution;
use kerf_ir::control::{Control, Frequencies, LoopId};
use kerf_ir::guard::Guard;
use kerf_ir::memory::FunctionMemory;
use kerf_machine::{FunctionCost, Machine};
use rustc_hash::FxHashMap;

use super::Settings;
use super::body::{Body, convert};
use super::dependences::{Dependence, Layout, Testing, dependences, graph, version};
use super::graph::{Order, Schedule};
use super::overhead::{guard_cycles, run_cycles};
use super::shape::{Refusal, Shape};
use super::solver::{Algorithm, Problem, Search, Unrolled};

/// A loop whose trip count is unknown must be no slower than it was at this many iterations.
const SHORT_RUN: f64 = 100.0;
/// Unrolling must pay for its remainder within this many.
const LONG_RUN: f64 = 250.0;
/// No body is unrolled beyond this many operations, nor to fewer than this many iterations.
const MOST_UNROLLED: usize = 128;
const FEWEST_GROUPS: f64 = 16.0;
/// Effort doubles with each round, so this bounds what one loop can take of a large budget.
const MOST_ROUNDS: u32 = 12;

/// A loop that can be pipelined.
pub struct Candidate<'m> {
    pub shape: Shape,
    pub guard: Guard,
    /// One for each unroll factor of the search.
    pub bodies: Vec<(Body, Layout)>,
    pub search: Search<'m>,
    /// The most iterations, if that is known.
    pub most_trips: Option<u64>,
    /// The cycles of an iteration as the loop stands: the mean if a profile gives it, or else the least.
    pub baseline: u64,
    pub profiled: bool,
    /// The iterations at which it is compared with that.
    trips: f64,
    /// How often its header is expected to run for each call of its function.
    pub heat: f64,
    dependences: Vec<Dependence>,
}

fn edge_cycles(cost: &FunctionCost, from: BlockId, to: BlockId) -> u64 {
    let found = cost.edges.binary_search_by_key(&(to, from), |edge| (edge.to, edge.from));
    found.map_or(0, |at| cost.edges[at].cost.cycles)
}

/// The cycles of the loop as it stands, for each time that its header runs.
fn mean_cycles(control: &Control, cost: &FunctionCost, frequencies: &Frequencies, id: LoopId) -> f64 {
    let cycles = |&block: &BlockId| {
        let inner = control.cfg.successors[block].iter().filter(|&&to| control.loops.contains(id, to));
        let edges = inner.map(|&to| frequencies.edge(block, to) * edge_cycles(cost, block, to) as f64);
        frequencies.block(block) * cost.blocks[block].cost.cycles as f64 + edges.sum::<f64>()
    };
    control.loops[id].blocks.iter().map(cycles).sum::<f64>() / frequencies.block(control.loops[id].header)
}

/// The cycles of the shortest way round the loop as it stands, and of the longest.
fn iteration_cycles(memory: &FunctionMemory, cost: &FunctionCost, id: LoopId, shape: &Shape) -> (u64, u64) {
    let (control, edge) = (memory.control, |from, to| edge_cycles(cost, from, to));
    let mut ends = FxHashMap::<BlockId, (u64, u64)>::default();
    for &block in &control.loops[id].blocks {
        let before = control.cfg.predecessors[block].iter().filter(|_| block != shape.header);
        let ways = before.map(|&from| (ends[&from].0 + edge(from, block), ends[&from].1 + edge(from, block)));
        let (least, most) =
            ways.reduce(|one, other| (one.0.min(other.0), one.1.max(other.1))).unwrap_or((0, 0));
        ends.insert(block, (least + cost.blocks[block].cost.cycles, most + cost.blocks[block].cost.cycles));
    }
    let back = edge(shape.latch, shape.header);
    (ends[&shape.latch].0 + back, ends[&shape.latch].1 + back)
}

impl<'m> Candidate<'m> {
    pub fn new(
        machine: &'m Machine,
        settings: &Settings,
        memory: &FunctionMemory,
        (cost, frequencies): &(FunctionCost, Frequencies),
        id: LoopId,
        shape: Shape,
    ) -> Result<Self, Refusal> {
        let (program, evolution) = (memory.program, memory.evolution);
        let most_trips = evolution.trips(id).most_iterations();
        let heat = frequencies.block(shape.header);
        let profiled = shape.exits.iter().any(|exit| program[exit.0].weights.is_some())
            && program[memory.function].entry_count.is_some();
        let expected =
            profiled.then(|| heat / frequencies.block(shape.preheader)).filter(|trips| trips.is_finite());
        let expected = expected.unwrap_or(LONG_RUN).min(most_trips.map_or(f64::MAX, |most| most as f64));
        let trips = expected.min(SHORT_RUN);
        let (shortest, longest) = iteration_cycles(memory, cost, id, &shape);
        let mean = profiled.then(|| mean_cycles(memory.control, cost, frequencies, id) as u64);
        let baseline = mean.unwrap_or(0).clamp(shortest, longest);

        let body = convert(machine, evolution, id, &shape, Some(1)).expect("only unrolling can fail");
        let all = dependences(memory, id);
        let problem = |body: &Body, left: &[&Dependence], unroll| {
            graph(machine, program, body, left, unroll)
                .map(|(graph, layout)| (Problem::new(machine, graph), layout))
        };
        let (mut guard, mut left) = (Guard::default(), all.iter().collect::<Vec<_>>());
        let (mut source, layout) = problem(&body, &left, 1).ok_or_else(Refusal::too_large)?;
        let testings = [Testing::InPlace, Testing::Apart].into_iter();
        let versions =
            testings.filter(|_| source.bounds.recurrence() > source.bounds.resources).filter_map(|testing| {
                let (tests, fewer) = version(&all, testing)?;
                Some((problem(&body, &fewer, 1)?.0, tests, fewer))
            });
        let cost = |(freer, tests, _): &(Problem, Guard, _)| (freer.bounds.mii(), tests.len());
        if let Some((freer, tests, fewer)) = versions.min_by_key(cost)
            && f64::from(source.bounds.mii() - freer.bounds.mii()) * trips
                > if settings.force { 0.0 } else { guard_cycles(machine, &tests) }
        {
            (guard, left, source) = (tests, fewer, freer);
        }

        let limit = if settings.force {
            source.serial_length().max(source.bounds.mii() as u32)
        } else {
            baseline as u32
        };
        let size = source.len();
        let mut unrolled = vec![Unrolled { problem: source, factor: 1, overhead: 0.0 }];
        let mut bodies = vec![(body, layout)];
        let allowed = |&factor: &u32| {
            let fits =
                size * factor as usize <= MOST_UNROLLED && expected >= FEWEST_GROUPS * f64::from(factor);
            settings.algorithm == Algorithm::Full && u64::from(factor) <= settings.unroll && fits
        };
        for factor in (1..).map(|power| 1 << power).take_while(allowed) {
            let Some(body) = convert(machine, evolution, id, &shape, Some(factor)) else { break };
            let Some((problem, layout)) = problem(&body, &left, factor) else { break };
            // Half of the factor is left over on average, and setting up takes about another iteration.
            let exact = most_trips.filter(|&most| most < 1 << 24 && evolution.trips(id).exact);
            let left_over =
                exact.map_or(f64::from(factor - 1) / 2.0, |most| (most % u64::from(factor)) as f64);
            let overhead = (left_over + 1.0) * longest as f64 / exact.map_or(expected, |most| most as f64);
            unrolled.push(Unrolled { problem, factor, overhead });
            bodies.push((body, layout));
        }
        let search = Search::new(unrolled, settings.algorithm, limit);
        Ok(Self {
            shape,
            guard,
            bodies,
            search,
            most_trips,
            baseline,
            profiled,
            trips,
            heat,
            dependences: all,
        })
    }

    /// If the pipeline would cost more to fill than it gains, looks for the same interval in one stage, which needs no
    /// guard and no prologue.
    pub fn fall_back(&mut self, evolution: &Evolution, id: LoopId) -> Option<()> {
        let (_, unrolled, schedule) = self.search.best().filter(|_| self.choice(false).is_err())?;
        let limit = schedule.ii.div_ceil(unrolled.factor);
        let machine = self.search.source().machine;
        let body = convert(machine, evolution, id, &self.shape, None)?;
        let (mut graph, layout) =
            graph(machine, evolution.program, &body, &self.dependences.iter().collect::<Vec<_>>(), 1)?;
        let branch = layout.nodes.len();
        for at in 0..branch {
            let begins = Order { from: branch, to: at, distance: 1, delay: machine.latency.branch };
            graph.orders.extend([begins, Order { from: at, to: branch, distance: 0, delay: 0 }]);
        }
        let problem = Problem::new(machine, graph);
        (problem.bounds.mii() as u32 <= limit).then_some(())?;
        self.guard = Guard::default();
        self.bodies.push((body, layout));
        self.search.restart(vec![Unrolled { problem, factor: 1, overhead: 0.0 }], limit);
        Some(())
    }

    /// The body to emit and its schedule, or why the loop stays as it is.
    pub fn choice(&self, force: bool) -> Result<(&(Body, Layout), &Unrolled<'m>, &Schedule), Refusal> {
        let (source, baseline) = (self.search.source(), self.baseline);
        let as_it_is = match self.profiled {
            true => format!("by its profile an iteration takes only {baseline} cycles as it is"),
            false => {
                format!("an iteration may take only {baseline} cycles as it is; kerf profile gives the mean")
            }
        };
        let Some((at, unrolled, schedule)) = self.search.best() else {
            let mii = source.bounds.mii();
            return Err(match self.search.attempts.is_empty() {
                true => Refusal::new("Unprofitable", format!("its MII is {mii}, and {as_it_is}")),
                false => Refusal::no_schedule(&self.search),
            });
        };
        let (machine, graph) = (source.machine, &unrolled.problem.graph);
        let (body, factor) = (&self.bodies[at].0, f64::from(unrolled.factor));
        let filling = schedule.filling(graph, machine.latency.branch);
        if let Some(most) = self.most_trips.filter(|&most| most < filling * u64::from(unrolled.factor)) {
            let message = format!(
                "it runs at most {most} times, and its pipeline needs {filling} iterations to fill; unroll it fully"
            );
            return Err(Refusal::new("TooFewIterations", message));
        }
        let left_over = (factor - 1.0) * 2.0 * baseline as f64;
        let cycles = run_cycles(machine, body, graph, schedule, self.trips / factor)
            + guard_cycles(machine, &self.guard)
            + left_over;
        if !force && cycles > self.trips * baseline as f64 {
            let (trips, ii) = (self.trips.ceil(), schedule.ii);
            let message =
                format!("{trips} iterations would take about {cycles:.0} cycles at II {ii}, and {as_it_is}");
            return Err(Refusal::new("Unprofitable", message));
        }
        Ok((&self.bodies[at], unrolled, schedule))
    }
}

/// Shares `budget` among the searches, round after round, the hottest first.
pub fn improve(searches: &mut [&mut Search], budget: u64) {
    // What the published scheduler took counts, but cannot take it all.
    let mut left = budget.saturating_sub(searches.iter().map(|search| search.work).sum()).max(budget / 4 * 3);
    for _ in 0..MOST_ROUNDS {
        let mut open: Vec<_> = searches.iter_mut().filter(|search| search.is_open()).collect();
        for (behind, search) in (0..open.len() as u64).rev().zip(&mut open) {
            let before = search.work;
            // Most need less than their share, so each may take a few shares.
            search.improve(left.min(left.saturating_mul(3) / (behind + 1)));
            left = left.saturating_sub(search.work - before);
        }
    }
}
