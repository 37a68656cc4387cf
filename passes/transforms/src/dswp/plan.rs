//! Decides which loops of a module become pipelines. Callees come first, so that a loop knows what it would take
//! from the pipelines that it calls.

use kerf_ir::address::Symbol;
use kerf_ir::control::LoopId;
use kerf_ir::memory::{Analysis, Conduct, FunctionMemory};
use kerf_ir::{FuncId, Table};
use kerf_machine::Machine;
use rustc_hash::FxHashSet;

use super::Method;
use super::costs::{Call, Costs, Load, Weights, entries};
use super::division::{Divider, Division, Form};
use super::explanation::Explanation;
use super::refusal::Refusal;
use super::reshape::Change;
use crate::staging::{Body, Dependences, Launch, Partition};
use crate::walks::callees_first;

/// The least cycles in an iteration. Below them, counting the iterations of a loop would cost over 3%.
pub const LIGHTEST: f64 = 64.0;
const LIGHTEST_COUNTED: f64 = 32.0;
/// The least speed-up that is worth the estimates' errors.
pub const LEAST_GAIN: f64 = 1.2;
/// An outer loop starts less often, so it wins over those inside it even if they seem to save a little more.
const OUTER_BONUS: f64 = 1.1;
/// Loops with more instructions are not examined.
pub const MOST_INSTRUCTIONS: usize = 8000;
const RANDOM_BATCHES: [u64; 8] = [1, 1, 2, 3, 4, 7, 16, 64];

pub struct Pipelined {
    pub dependences: Dependences,
    pub division: Division,
    pub launch: Launch,
    /// Of a sequential iteration.
    pub cycles: f64,
}

pub struct LoopPlan {
    pub id: LoopId,
    pub verdict: Result<Pipelined, Refusal>,
    /// What might let it do better.
    pub wishes: Vec<Change>,
    /// For one call of the function.
    pub cycles: f64,
    pub explanation: Option<Explanation>,
}

pub struct FunctionPlan {
    pub function: FuncId,
    /// Each before those inside it.
    pub loops: Vec<LoopPlan>,
    pub call: Call,
}

pub struct Planner<'a> {
    pub analysis: &'a Analysis<'a>,
    pub machine: &'a Machine,
    pub method: Method,
    pub only_loop: Option<&'a str>,
    pub explains: bool,
    /// Only what the plans save is wanted, and neither their remarks nor their code.
    pub is_trial: bool,
}

impl Planner<'_> {
    /// In the order of the module. A function that `wanted` rejects is only weighed.
    pub fn plan(&self, wanted: impl Fn(FuncId) -> bool) -> Vec<FunctionPlan> {
        let (analysis, program) = (self.analysis, self.analysis.program);
        let mut insts = program.bodies().flat_map(|function| analysis.evolution(function).insts());
        let errno_is_read =
            analysis.points_to.open || insts.any(|inst| analysis.conduct(inst).contains(Conduct::USES_ERRNO));
        let recursive = &callees_first(analysis).filter_map(|(id, recurs)| recurs.then_some(id)).collect();
        let (mut costs, mut plans) = (Costs::new(analysis, self.machine), Vec::new());
        for (function, is_recursive) in callees_first(analysis) {
            let (weights, evolution) = (costs.weigh(function), analysis.evolution(function));
            let mut plan = FunctionPlan { function, loops: Vec::new(), call: weights.total(evolution, None) };
            if wanted(function) && !evolution.control.loops.loops.is_empty() {
                FunctionPlanner {
                    planner: self,
                    memory: &analysis.function(function),
                    weights: &weights,
                    errno_is_read,
                    recursive,
                }
                .plan(&mut plan);
            }
            costs.record(function, plan.call, is_recursive);
            plans.push(plan);
        }
        plans.sort_by_key(|plan| plan.function);
        plans
    }
}

struct FunctionPlanner<'a> {
    planner: &'a Planner<'a>,
    memory: &'a FunctionMemory<'a>,
    weights: &'a Weights,
    errno_is_read: bool,
    recursive: &'a FxHashSet<FuncId>,
}

impl FunctionPlanner<'_> {
    fn plan(&self, plan: &mut FunctionPlan) {
        let (program, loops) = (self.memory.program, &self.memory.control.loops);
        let is_wanted =
            |&id: &LoopId| self.planner.only_loop.is_none_or(|place| loops.is_at(program, id, place));
        plan.loops = loops.loops.ids().iter().filter(is_wanted).map(|id| self.examine(id)).collect();

        // What each loop's best choice saves beyond the pipelines that it calls.
        let mut inner_savings = Table::filled(loops.loops.ids(), 0.0);
        let mut saved = 0.0;
        for each in plan.loops.iter_mut().rev() {
            let (id, called) = (each.id, self.total(each.id).saved);
            let (inner, mut best) = (inner_savings[id] + called, inner_savings[id]);
            if let Ok(Pipelined { launch, division, cycles, .. }) = &mut each.verdict {
                let own = each.cycles * (1.0 - division.estimate.cycles / *cycles) - self.starts(id);
                if !self.planner.method.force && inner > 0.0 && own * OUTER_BONUS < inner {
                    each.verdict = Err(Refusal::InnerIsBetter);
                } else {
                    best = best.max(own - called);
                    // With fewer iterations than that, the loops inside it use the cores better.
                    if let Launch::IfFaster { least, .. } = launch {
                        *least = (each.cycles / (each.cycles - inner).max(1.0))
                            .min(self.planner.machine.cores.into()) as u64;
                    }
                }
            }
            *loops[id].parent.map_or(&mut saved, |parent| &mut inner_savings[parent]) += best;
        }
        plan.call.saved += saved;

        let mut chosen = Vec::new();
        for each in plan.loops.iter_mut() {
            let Ok(pipelined) = &each.verdict else { continue };
            let is_long = |outer| {
                self.weights.trips[outer].is_some_and(|trips| trips >= self.planner.machine.cores.into())
            };
            let conflicts = |&outer: &LoopId| {
                loops.encloses(outer, each.id)
                    && (!self.planner.method.force && is_long(outer)
                        || self.needs_counter(each.id, &pipelined.division.partition, outer))
            };
            match chosen.iter().any(conflicts) {
                true => each.verdict = Err(Refusal::OuterIsBetter),
                false => chosen.push(each.id),
            }
        }
    }

    /// Whether starting the loop takes the number of an outer loop's iteration, which a pipeline does not keep.
    fn needs_counter(&self, id: LoopId, partition: &Partition, outer: LoopId) -> bool {
        let (evolution, loops) = (self.memory.evolution, &self.memory.control.loops);
        let trips: Vec<_> = loops.numbers(id).map(|id| evolution.trips(LoopId(id))).collect();
        let distances = trips.iter().flat_map(|trips| &trips.bounds).map(|bound| &bound.distance);
        let sweeps = partition
            .guard
            .tests()
            .iter()
            .flat_map(|test| &test.sweeps)
            .flat_map(|sweep| [&sweep.first, &sweep.last]);
        distances
            .chain(sweeps)
            .flat_map(|form| form.atoms())
            .any(|atom| atom.symbol == Symbol::Counter(outer))
    }

    fn total(&self, id: LoopId) -> Call {
        self.weights.total(self.memory.evolution, Some(id))
    }

    fn iterations(&self, id: LoopId) -> f64 {
        self.weights.frequencies.block(self.memory.control.loops[id].header).max(f64::MIN_POSITIVE)
    }

    fn starts(&self, id: LoopId) -> f64 {
        entries(self.memory.control, &self.weights.frequencies, id)
            * f64::from(self.planner.machine.queue.start_cycles)
            / 2.0
    }

    fn examine(&self, id: LoopId) -> LoopPlan {
        let Call { cycles, is_guess, .. } = self.total(id);
        let (mut wishes, mut explanation) = (Vec::new(), None);
        let verdict = self.screen(id, cycles / self.iterations(id), is_guess).and_then(|()| {
            let body =
                Body::new(self.memory, id).map_err(|obstacle| Refusal::obstacle(self.memory, obstacle))?;
            let find = if self.planner.is_trial { Dependences::thinned } else { Dependences::new };
            let (dependences, load) = (find(&body, self.errno_is_read), Load::new(&body, self.weights));
            let (method, machine) = (self.planner.method, self.planner.machine);
            let divider = Divider { body: &body, dependences: &dependences, load: &load, machine };
            // Each loop has a sequence of its own, so that `loop=` leaves its partition as it was.
            let salt = u64::from(self.memory.function.0) << 32 ^ u64::from(id.0);
            let mut random = method
                .seed
                .map(|seed| fastrand::Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ salt));
            let division = divider.divide(method, random.as_mut());
            let gain = division.as_ref().map_or(1.0, |division| load.total / division.estimate.cycles);
            if self.planner.explains {
                explanation = Some(Explanation::new(&divider, division.as_ref(), method));
            }
            if !method.paper && gain < f64::from(machine.cores.max(2)) * 0.75 {
                wishes = super::reshape::wishes(&divider, Form::freest(method), self.recursive);
            }
            let division = match division {
                Some(division) if method.force => division,
                Some(_) if machine.isa.vectorize && is_for_vectors(&divider) => {
                    return Err(Refusal::Vectorisable);
                }
                Some(division) if gain >= LEAST_GAIN => division,
                _ => return Err(Refusal::indivisible(&divider, method, gain)),
            };
            let launch = match &mut random {
                _ if !method.force => Launch::IfFaster { cycles: load.total, is_guess, least: 0 },
                Some(random) => {
                    Launch::Always { batch: RANDOM_BATCHES[random.usize(..RANDOM_BATCHES.len())] }
                }
                None => Launch::Always {
                    batch: (f64::from(machine.queue.batch_cycles) / load.total).clamp(1.0, 256.0) as u64,
                },
            };
            Ok(Pipelined { division, launch, cycles: load.total, dependences })
        });
        LoopPlan { id, verdict, wishes, cycles, explanation }
    }

    /// The refusals that need no dependences. An iteration takes `cycles`.
    fn screen(&self, id: LoopId, cycles: f64, is_guess: bool) -> Result<(), Refusal> {
        let (program, machine, trips) =
            (self.memory.program, self.planner.machine, self.memory.evolution.trips(id));
        let function = &program[self.memory.function];
        let size: usize =
            self.memory.control.loops[id].blocks.iter().map(|&block| program[block].insts.len()).sum();
        let most_trips = self.weights.trips[id].or(trips.most_iterations().map(|most| most as f64));
        Err(match most_trips {
            _ if !crate::runtime::supports(&program.triple) => Refusal::Target,
            _ if function.attributes.optnone => Refusal::Optnone,
            _ if size > MOST_INSTRUCTIONS => Refusal::TooLarge(size),
            _ if self.planner.method.force => return Ok(()),
            _ if machine.cores == 1 => Refusal::OneCore,
            _ if function.entry_count == Some(0) => Refusal::Cold,
            _ if cycles < if trips.exact { LIGHTEST_COUNTED } else { LIGHTEST } => Refusal::TooLight(cycles),
            Some(most) if most < 2.0 || !is_guess && most * cycles < machine.queue.start_cycles.into() => {
                Refusal::TooShort(most * cycles)
            }
            _ => return Ok(()),
        })
    }
}

/// Whether the compiler may well vectorise the loop, which neither the stages nor the timed copy would be.
fn is_for_vectors(divider: &Divider) -> bool {
    let (body, program) = (divider.body, divider.body.program);
    let is_plain = |node: &crate::staging::Node| {
        node.nest.is_none() && (program[node.inst].call().is_none() || program.is_intrinsic_call(node.inst))
    };
    let problem = divider.problem(Form { modern: true, versions: true, cuts_inner_loops: true });
    let mut sequential = problem
        .components
        .iter()
        .filter(|component| component.sequential)
        .flat_map(|component| &component.nodes);
    body.count().is_some()
        && body.nodes.iter().all(is_plain)
        && sequential.all(|&node| body.nodes[node].is_cheap || body.is_branch(node))
}
