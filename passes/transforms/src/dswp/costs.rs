//! Estimates in the machine's cycles: of functions, of a loop's instructions, and of a partition.

use kerf_ir::address::Evolution;
use kerf_ir::control::{Control, Frequencies, LoopId};
use kerf_ir::memory::{Analysis, Callee};
use kerf_ir::{BinaryOp, FuncId, InstId, Op, Table};
use kerf_machine::{Class, Machine, Size, lower};
use rustc_hash::FxHashMap;

use crate::staging::{Body, Layout, Partition};
use crate::walks::callees_first;

/// Guesses: the bytes that a library call works on, and the calls that a recursion makes.
const USUAL_SIZE: u64 = 32;
const USUAL_RECURSION: f64 = 32.0;
const MOST_CYCLES: f64 = 1e15;
/// The instructions that the runtime spends on each batch of a stage: in a ring, and on a lane.
const RING_HANDOVER: f64 = 300.0;
const LANE_HANDOVER: f64 = 100.0;
/// The instructions with which a stage counts an iteration, and with which it keeps its position.
const COUNTING: f64 = 2.0;
const POSITION: f64 = 3.0;

/// One call of a function or of a set of them.
#[derive(Clone, Copy, Default)]
pub struct Call {
    pub cycles: f64,
    /// What the pipelines in it save.
    pub saved: f64,
    /// It holds a loop or a recursion whose length is a guess.
    pub is_guess: bool,
}

/// Functions must be weighed after those that they call.
pub struct Costs<'a> {
    pub analysis: &'a Analysis<'a>,
    pub machine: &'a Machine,
    calls: FxHashMap<Callee, Call>,
}

/// For one call of a function.
pub struct Weights {
    pub frequencies: Frequencies,
    /// Each time the instruction runs, with what it calls.
    pub insts: Table<InstId, Call>,
    /// The iterations for each entry into a loop, where that is more than a guess.
    pub trips: Table<LoopId, Option<f64>>,
}

pub fn entries(control: &Control, frequencies: &Frequencies, id: LoopId) -> f64 {
    let header = control.loops[id].header;
    control.entries(id).map(|from| frequencies.edge(from, header)).sum()
}

fn known_trips(evolution: &Evolution, frequencies: &Frequencies, id: LoopId) -> Option<f64> {
    let (program, control) = (evolution.program, &evolution.control);
    let is_profiled = program[evolution.function].entry_count.is_some()
        && control.loops.exits(&control.cfg, id).any(|exit| program[exit.0].weights.is_some());
    let mean = || {
        frequencies.block(control.loops[id].header) / entries(control, frequencies, id).max(f64::MIN_POSITIVE)
    };
    evolution.trips(id).constant().map(|trips| trips as f64).or(is_profiled.then(mean))
}

impl<'a> Costs<'a> {
    pub fn new(analysis: &'a Analysis<'a>, machine: &'a Machine) -> Self {
        Self { analysis, machine, calls: FxHashMap::default() }
    }

    /// With every function weighed.
    pub fn of_all(analysis: &'a Analysis<'a>, machine: &'a Machine) -> Self {
        let mut costs = Self::new(analysis, machine);
        for (function, is_recursive) in callees_first(analysis) {
            let call = costs.weigh(function).total(analysis.evolution(function), None);
            costs.record(function, call, is_recursive);
        }
        costs
    }

    pub fn weigh(&self, function: FuncId) -> Weights {
        let (program, evolution) = (self.analysis.program, self.analysis.evolution(function));
        let lowered = lower(self.machine, program, function);
        let mut insts = Table::filled(program[function].insts, Call::default());
        for &block in &evolution.control.cfg.order {
            // The cost model times whole blocks.
            let total: f64 = program[block].insts.iter().map(|inst| self.share(inst)).sum();
            for inst in program[block].insts {
                insts[inst] =
                    self.analysis.bodies_called(inst).map(|callee| self.call(callee)).unwrap_or_default();
                insts[inst].cycles +=
                    lowered.blocks[block].cost.cycles as f64 * self.share(inst) / total.max(1.0);
            }
        }
        // Allocations gain little from threads, and what the program does next may lose by their scattering.
        let allocates = |inst| program.callee(inst).is_some_and(|callee| self.analysis.is_allocator(callee));
        for call in lowered.library_calls.into_iter().filter(|call| !allocates(call.inst)) {
            let size = match call.cost.size {
                Some(Size::Argument(at)) => {
                    program[call.inst].operands.get(at).and_then(|&size| program.int(size))
                }
                _ => None,
            };
            insts[call.inst].is_guess |= call.cost.size.is_some() && size.is_none();
            insts[call.inst].cycles +=
                call.cost.of(size.map_or(USUAL_SIZE, |size| size as u64)).cycles as f64;
        }
        let frequencies = evolution.frequencies();
        let trips = Table::from_fn(evolution.control.loops.loops.ids(), |id| {
            known_trips(evolution, &frequencies, id)
        });
        Weights { frequencies, insts, trips }
    }

    pub fn record(&mut self, function: FuncId, call: Call, is_recursive: bool) {
        let times = if is_recursive { USUAL_RECURSION } else { 1.0 };
        let cycles = (call.cycles * times).min(MOST_CYCLES);
        self.calls.insert(
            Callee::Function(function),
            Call {
                cycles,
                saved: cycles * call.saved / call.cycles.max(1.0),
                is_guess: call.is_guess || is_recursive,
            },
        );
    }

    fn call(&self, callee: Callee) -> Call {
        let Callee::Set(set) = callee else { return self.calls.get(&callee).copied().unwrap_or_default() };
        let bodies = &self.analysis.calls.sets[set].bodies;
        let mean = |part: fn(Call) -> f64| {
            bodies.iter().map(|&body| part(self.call(Callee::Function(body)))).sum::<f64>()
                / bodies.len() as f64
        };
        Call { cycles: mean(|call| call.cycles), saved: mean(|call| call.saved), is_guess: true }
    }

    fn share(&self, inst: InstId) -> f64 {
        use BinaryOp::*;
        let program = self.analysis.program;
        let class = match &program[inst].op {
            Op::Phi(_) | Op::Alloca { .. } | Op::Freeze => return 0.0,
            Op::Br if program[inst].operands.is_empty() => return 0.0,
            Op::Call(_) if program.calls_intrinsic(inst, &["lifetime"]) => {
                return 0.0;
            }
            Op::Binary(Mul) => Class::Multiply,
            Op::Binary(UDiv | SDiv | URem | SRem) => Class::Divide,
            Op::Binary(FAdd | FSub) | Op::FCmp | Op::FNeg => Class::Float,
            Op::Binary(FMul) | Op::Call(_) => Class::FloatMultiply,
            Op::Binary(FDiv | FRem) => Class::FloatDivide,
            Op::Load(_) => Class::Load,
            Op::Store(_) => Class::Store,
            _ => Class::Alu,
        };
        self.machine.latency.of(class).into()
    }
}

impl Weights {
    /// Of a loop or of the whole function, for one call of the function. The loop's own length is no guess here.
    pub fn total(&self, evolution: &Evolution, scope: Option<LoopId>) -> Call {
        let (program, loops) = (evolution.program, &evolution.control.loops);
        let blocks = scope.map_or(&evolution.control.cfg.order, |id| &loops[id].blocks);
        let mut inner =
            blocks.iter().filter_map(|&block| loops.headed_by(block)).filter(|&id| Some(id) != scope);
        let is_short =
            |id| evolution.trips(id).most_iterations().is_some_and(|most| most <= Frequencies::USUAL_TRIPS);
        let is_guess = inner.any(|id| self.trips[id].is_none() && !is_short(id));
        program.insts_of(blocks).fold(Call { is_guess, ..Call::default() }, |sum, inst| {
            let (own, times) = (self.insts[inst], self.frequencies.block(program[inst].block));
            Call {
                cycles: sum.cycles + own.cycles * times,
                saved: sum.saved + own.saved * times,
                is_guess: sum.is_guess || own.is_guess,
            }
        })
    }
}

/// For one iteration of a loop.
pub struct Load {
    /// How often each node runs, and what it costs in all.
    pub times: Vec<f64>,
    pub cycles: Vec<f64>,
    pub total: f64,
}

/// For one iteration of a partition.
#[derive(Clone, Debug)]
pub struct Estimate {
    /// With its sends and receives.
    pub stages: Vec<f64>,
    /// The time from one iteration to the next on the machine's cores.
    pub cycles: f64,
    /// What the solver minimises. Beside `cycles` it minds what would matter on more cores, or on fewer.
    pub score: f64,
}

impl Load {
    pub fn new(body: &Body, weights: &Weights) -> Self {
        let header = weights.frequencies.block(body.blocks[0]).max(f64::MIN_POSITIVE);
        let times: Vec<_> = body
            .nodes
            .iter()
            .map(|node| weights.frequencies.block(body.blocks[node.block]) / header)
            .collect();
        let cycles: Vec<_> = body
            .nodes
            .iter()
            .zip(&times)
            .map(|(node, times)| weights.insts[node.inst].cycles * times)
            .collect();
        Self { total: cycles.iter().sum(), times, cycles }
    }

    pub fn estimate(
        &self,
        body: &Body,
        partition: &Partition,
        layout: &Layout,
        machine: &Machine,
    ) -> Estimate {
        let batch_cycles = f64::from(machine.queue.batch_cycles);
        let (send, receive, batch) = match partition.lanes {
            Some(_) if partition.replicated.contains(&true) => {
                (1, 1, layout.iterations_in_queue(body, machine.queue.depth) as f64)
            }
            Some(_) => (1, 1, f64::INFINITY),
            None if partition.runs_singly(body) => (machine.latency.store, machine.latency.load, 1.0),
            None => (machine.latency.store, machine.latency.load, (batch_cycles / self.total).max(1.0)),
        };
        let position = if body.is_ordered() && partition.lanes.is_none() { POSITION } else { 0.0 };
        let handover = if partition.lanes.is_none() { RING_HANDOVER } else { LANE_HANDOVER };
        let overhead = COUNTING + position + handover / batch;
        let work = |runs: &fixedbitset::FixedBitSet| {
            overhead + runs.ones().map(|node| self.cycles[node]).sum::<f64>()
        };
        let mut stages: Vec<_> = layout.runs.iter().map(work).collect();
        for flow in &layout.flows {
            let words = flow.words(body) as f64 * self.times[flow.node];
            stages[flow.from] += words * f64::from(send);
            stages[flow.to] += words * f64::from(receive);
        }
        let copied =
            partition.scratch.iter().filter(|scratch| scratch.outlives).map(|scratch| scratch.bytes).sum();
        if let (Some(last), 1..) = (stages.last_mut(), copied) {
            *last += machine.library_cost("memcpy").of(copied).cycles as f64 / batch.min(batch_cycles);
        }
        let sequential = stages.iter().zip(&partition.replicated).filter(|stage| !stage.1);
        let slowest = sequential.map(|stage| *stage.0).fold(0.0, f64::max);
        let shared = stages.iter().sum::<f64>() / f64::from(machine.cores.max(2));
        let cycles = slowest.max(shared);
        Estimate { stages, cycles, score: cycles + (slowest + shared) / 16.0 }
    }
}
