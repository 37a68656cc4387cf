//! A function as steps and the points between them.
//!
//! All places between two steps of a block run equally often and cut the same paths, so they are one
//! point. Every edge between blocks is a point too.

use kerf_ir::control::Frequencies;
use kerf_ir::memory::{Effects, FunctionMemory};
use kerf_ir::{BlockId, Id, InstId, Op, Program, Table};
use rustc_hash::FxHashMap;

use super::exposure::{Exposure, Exposures};
use super::liveness::{Liveness, Registers};
use super::prices::Prices;
use super::problem::{Cuts, Point, PointId, Problem};
use super::steps::{Classifier, Step, StepKind, must_return};

/// The weight of a point that is passed once in a call, and where a cut has nothing to save.
const ONCE: f64 = 16384.0;
/// A cut that comes earlier than it must waits for a load, which costs as much as saving this many registers.
const STALL: u32 = 2;
const HEAVIEST: u64 = 1 << 44;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Before any instruction from `first` to `last`.
    Gap {
        first: InstId,
        last: InstId,
    },
    Edge {
        from: BlockId,
        to: BlockId,
    },
}

pub struct Spot {
    pub place: Place,
    /// How often it is passed in a call.
    pub frequency: f64,
    /// The steps on either side, by position.
    pub before: Option<usize>,
    pub after: Option<usize>,
    /// Whatever the steps and cuts.
    pub successors: Vec<PointId>,
}

pub struct Layout {
    pub steps: Vec<Step>,
    /// The point before each step.
    pub fronts: Vec<PointId>,
    pub spots: Table<PointId, Spot>,
    /// With no hazards yet.
    pub problem: Problem,
    pub block_starts: Table<BlockId, PointId>,
    /// The points before each `ret`.
    pub returns: Vec<PointId>,
    /// The values that are live before each instruction, once cuts are weighed by them.
    live: Option<Table<InstId, Registers>>,
}

pub const ENTRY: PointId = PointId(0);

impl Layout {
    pub fn new(classifier: &Classifier, exposures: &Exposures) -> Self {
        let memory = classifier.memory;
        let (program, control) = (memory.program, memory.control);
        let frequencies = Frequencies::new(program, &control.cfg, &control.loops);
        let mut layout = Self {
            steps: Vec::new(),
            fronts: Vec::new(),
            spots: Table::default(),
            problem: Problem::default(),
            block_starts: Table::filled(control.cfg.blocks, ENTRY),
            returns: Vec::new(),
            live: None,
        };
        let mut block_ends = FxHashMap::default();
        let mut edges = Vec::new();
        for &block in &control.cfg.order {
            let end = program.terminator(block);
            let frequency = frequencies.block(block);
            let in_block = Point {
                weight: Some(weight(frequency)),
                in_loop: control.loops.innermost(block).map(|id| id.0),
                depth: control.loops.depth(block),
                ..Point::default()
            };
            let first = first_free(program, block);
            let dominator = control.dominators.parent(block).map(|above| block_ends[&above]);
            let mut current = layout.add(
                Place::Gap { first, last: end },
                frequency,
                Point { dominator, ..in_block.clone() },
            );
            layout.block_starts[block] = current;
            for step in (first.0..=end.0).filter_map(|inst| classifier.step(InstId(inst), exposures)) {
                let inst = step.inst;
                layout.close(current, step);
                if inst != end {
                    let weight = in_block.weight.filter(|_| !must_return(program, inst));
                    let place = Place::Gap { first: InstId(inst.0 + 1), last: end };
                    current = layout.follow(current, place, frequency, Point { weight, ..in_block.clone() });
                }
            }
            block_ends.insert(block, current);
            if matches!(program[end].op, Op::Ret) {
                layout.returns.push(current);
            }
            for &to in &control.cfg.successors[block] {
                let (around, frequency) = (control.loops.common(block, to), frequencies.edge(block, to));
                let point = Point {
                    // A new block costs a jump, so an edge loses a tie.
                    weight: needs_splitting(memory, block, to).then(|| weight(frequency) + 1),
                    in_loop: around.map(|id| id.0),
                    back_edge: control.loops.back_edge(block, to).is_some(),
                    depth: around.map_or(0, |id| control.loops[id].depth),
                    ..Point::default()
                };
                edges.push((layout.follow(current, Place::Edge { from: block, to }, frequency, point), to));
            }
        }
        for (edge, to) in edges {
            layout.spots[edge].successors.push(layout.block_starts[to]);
            layout.problem.points[layout.block_starts[to]].predecessors.push(edge);
        }
        layout
    }

    /// Weighs each point by what a cut there must save.
    pub fn weigh(&mut self, memory: &FunctionMemory, prices: Prices) {
        let (program, cfg) = (memory.program, &memory.control.cfg);
        self.live = Some(Liveness::new(program, memory.function, cfg).counts(memory.function, cfg));
        for point in self.spots.ids() {
            let Spot { place, frequency, .. } = self.spots[point];
            let (inst, jump) = match place {
                Place::Gap { first, last } => (self.leanest(first, last), 0),
                Place::Edge { to, .. } => (first_free(program, to), 1),
            };
            let live = self.live.as_ref().map_or([0, 0], |live| live[inst]);
            let dearer = prices.cut(live).max(1.0) / prices.cut([0, 0]).max(1.0);
            self.problem.points[point]
                .weight
                .iter_mut()
                .for_each(|own| *own = weight(frequency * dearer) + jump);
        }
    }

    /// Of these instructions, the one before which the fewest values are live.
    pub fn leanest(&self, first: InstId, last: InstId) -> InstId {
        let Some(live) = &self.live else { return last };
        (first.0..=last.0)
            .rev()
            .map(InstId)
            .min_by_key(|&inst| live[inst][0] + live[inst][1] + if inst == last { 0 } else { STALL })
            .unwrap_or(last)
    }

    /// The point that lies before an instruction.
    pub fn point_before(&self, program: &Program, inst: InstId) -> PointId {
        let gaps = (self.block_starts[program[inst].block].0..).map(PointId);
        let holds =
            |&point: &PointId| !matches!(self.spots[point].place, Place::Gap { last, .. } if last < inst);
        gaps.into_iter().find(holds).expect("the last gap ends at the terminator")
    }

    fn add(&mut self, place: Place, frequency: f64, point: Point) -> PointId {
        self.spots.push(Spot { place, frequency, before: None, after: None, successors: Vec::new() });
        self.problem.points.push(point)
    }

    /// Ends a gap at a step.
    fn close(&mut self, gap: PointId, step: Step) {
        if let Place::Gap { last, .. } = &mut self.spots[gap].place {
            *last = step.inst;
        }
        self.spots[gap].after = Some(self.steps.len());
        self.fronts.push(gap);
        self.steps.push(step);
    }

    fn follow(&mut self, previous: PointId, place: Place, frequency: f64, point: Point) -> PointId {
        let step = self.spots[previous].after;
        let open = step.is_none_or(|step| self.steps[step].kind == StepKind::Passes);
        let predecessors = if open { vec![previous] } else { Vec::new() };
        let id = self.add(place, frequency, Point { predecessors, dominator: Some(previous), ..point });
        self.spots[id].before = step;
        self.spots[previous].successors.push(id);
        id
    }

    pub fn step_before(&self, point: PointId) -> Option<&Step> {
        self.spots[point].before.map(|step| &self.steps[step])
    }

    pub fn step_after(&self, point: PointId) -> Option<&Step> {
        self.spots[point].after.map(|step| &self.steps[step])
    }

    /// The cut that is already in the function at this point.
    pub fn existing_cut(&self, point: PointId) -> Option<InstId> {
        let mut sides = [self.step_before(point), self.step_after(point)].into_iter().flatten();
        sides.find(|step| step.kind == StepKind::Cut).map(|step| step.inst)
    }

    /// What the function leaves for its callers once it has these cuts.
    pub fn exposure(&self, memory: &FunctionMemory, cuts: &Cuts, unsafe_to_replay: bool) -> Exposure {
        let mut effects = Effects::default();
        let (mut seen, mut pending) = (cuts.clone(), vec![ENTRY]);
        while let Some(point) = pending.pop() {
            if !seen.put(point.index()) {
                let step = self.step_after(point);
                step.iter()
                    .flat_map(|step| &step.writes)
                    .for_each(|write| memory.record(write, &mut effects.writes));
                if step.is_none_or(|step| step.kind == StepKind::Passes) {
                    pending.extend(&self.spots[point].successors);
                }
            }
        }
        let passes =
            self.returns.iter().any(|point| seen.contains(point.index()) && !cuts.contains(point.index()));

        let (mut seen, mut pending) = (cuts.clone(), self.returns.clone());
        while let Some(point) = pending.pop() {
            if !seen.put(point.index()) {
                let reads = self.step_before(point).into_iter().flat_map(|step| &step.reads);
                reads.for_each(|read| memory.record(read, &mut effects.reads));
                pending.extend(&self.problem.points[point].predecessors);
            }
        }
        let may_cut = !cuts.is_clear() || self.steps.iter().any(|step| step.may_cut);
        Exposure { effects, passes, may_cut, unsafe_to_replay }
    }

    /// An instruction at the point, for its source location.
    pub fn landmark(&self, program: &Program, point: PointId) -> InstId {
        match self.spots[point].place {
            Place::Gap { last, .. } => last,
            Place::Edge { from, .. } => program.terminator(from),
        }
    }
}

/// One is added so that of equally frequent choices, that of fewer cuts wins.
fn weight(frequency: f64) -> u64 {
    ((frequency * ONCE).round() as u64).min(HEAVIEST) + 1
}

/// The first instruction that a call may precede. Leading allocas stay at the head of their block.
pub fn first_free(program: &Program, block: BlockId) -> InstId {
    let pinned = |&inst: &InstId| matches!(program[inst].op, Op::Phi(_) | Op::LandingPad | Op::Alloca { .. });
    program[block].insts.iter().find(|inst| !pinned(inst)).expect("a block ends in a terminator")
}

/// Whether no point of either block stands for the edge alone, and the edge can have a block of its own.
fn needs_splitting(memory: &FunctionMemory, from: BlockId, to: BlockId) -> bool {
    let (program, cfg) = (memory.program, &memory.control.cfg);
    let splittable = match program[program.terminator(from)].op {
        Op::Br | Op::Switch(_) => cfg.successors[from].len() > 1,
        Op::Call(_) => program[from].successors[0] == to && !program[from].successors[1..].contains(&to),
        _ => false,
    };
    splittable && cfg.predecessors[to].len() > 1
}
