//! Decides every cut of a module, before anything is edited.

use std::collections::BTreeMap;

use kerf_ir::memory::{Analysis, Callee, Precision, Reason};
use kerf_ir::{BlockId, FuncId, Id, InstId, Op, Table};
use rustc_hash::FxHashSet;

use super::bound::{self, Bounds, Limit, Spans};
use super::checker;
use super::exposure::{Exposure, Exposures, is_small};
use super::hazards::{add_hazards, conflicts};
use super::layout::{ENTRY, Layout, Place};
use super::prices::{Model, Prices};
use super::problem::{Cuts, PointId};
use super::reexecute;
use super::roles::{Exemption, Role, Roles};
use super::solver::{Method, solve};
use super::steps::{Classifier, StepKind, Unreplayable};
use crate::Error;

#[derive(Clone, Copy, Debug)]
pub enum Position {
    Before(InstId),
    Edge { from: BlockId, to: BlockId },
}

#[derive(Clone, Copy, Debug)]
pub enum Cause {
    Clobber {
        read: InstId,
        write: InstId,
        reason: Reason,
        certain: bool,
    },
    /// The search for reads that this write may clobber met its horizon.
    Horizon(InstId),
    Before(InstId),
    After(InstId),
    LandingPad,
    /// The caller may be code with no cuts, or has just copied an argument.
    Entry,
    Return,
    /// A region that began in this call may not outlive its frame.
    Frame(InstId),
    /// The second cut of a loop, before which inputs can be copied.
    Second,
    /// A region would otherwise get too long.
    Length,
    /// The same, for one that is only made once a meter says so.
    Meter,
}

/// How a module is to be cut.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub method: Method,
    pub precision: Precision,
    pub prices: Prices<'a>,
    /// A cut counts by what it must save.
    pub weighs: bool,
    pub limit: Option<Limit>,
}

#[derive(Clone, Copy)]
pub struct Cut {
    pub position: Position,
    pub cause: Cause,
    /// The region that it opens holds something that cannot be replayed.
    pub isolates: bool,
    /// How often it runs in a call.
    pub frequency: f64,
}

/// Something that cannot be replayed, with the new cuts around it by their position in the function's list.
pub struct Isolation {
    pub inst: InstId,
    pub why: Unreplayable,
    pub before: Option<usize>,
    pub after: Vec<usize>,
}

#[derive(Default)]
pub struct FunctionPlan {
    pub cuts: Vec<Cut>,
    pub isolations: Vec<Isolation>,
    /// The weight of the cuts, of the greedy solver's, and of the lightest that there can be.
    pub weight: u64,
    pub greedy_cost: u64,
    pub lower_bound: u64,
    pub bounds: Bounds,
    pub horizons: usize,
    /// Why it has no cuts, and whether it would need some.
    pub exemption: Option<(Exemption, bool)>,
    /// What the checker found wrong.
    fault: Option<checker::Fault>,
}

pub struct Plan {
    /// `None` for a declaration.
    pub functions: Table<FuncId, Option<FunctionPlan>>,
    /// Whatever may reach a cut.
    pub cutting: FxHashSet<Callee>,
    /// The number of each function's first cut.
    pub first_ids: Table<FuncId, u32>,
}

impl Plan {
    /// The stores that are `released` have been brought together to follow a cut.
    pub fn new(
        analysis: &Analysis,
        roles: &Roles,
        settings: Settings,
        released: &FxHashSet<InstId>,
    ) -> Result<Self, Error> {
        let (program, calls) = (analysis.program, &analysis.calls);
        let mut functions = Table::from_fn(program.functions.ids(), |_| None);
        let (mut exposures, mut cutting) = (Exposures::new(analysis, roles), FxHashSet::default());
        let mut spans = Spans::default();
        for component in &calls.components {
            let mut cuts = component
                .members
                .iter()
                .any(|&member| calls.callees(member).any(|callee| cutting.contains(&callee)));
            let planned = exposures.settle(component, is_small(program, component), |function, exposures| {
                let memory = analysis.function(function);
                let classifier = Classifier {
                    memory: &memory,
                    precision: settings.precision,
                    model: settings.prices.model,
                };
                Planner::new(&classifier, exposures).plan(roles, settings, &spans, released)
            });
            for (function, plan) in planned {
                if let Some(fault) = &plan.fault {
                    return Err(Error::Bug(format!(
                        "idem chose wrong cuts for {}: {fault:?}",
                        program[function].name
                    )));
                }
                cuts |=
                    !plan.cuts.is_empty() || program[function].insts.iter().any(|inst| program.is_cut(inst));
                let is_bounded =
                    plan.exemption.is_none() || !plan.bounds.may_cut() && plan.bounds.unbounded.is_empty();
                spans.insert(function, is_bounded.then_some(plan.bounds.span));
                functions[function] = Some(plan);
            }
            cutting.extend(component.members.iter().filter(|_| cuts));
        }

        let taken = program.insts.ids().iter().filter(|&inst| program.is_cut(inst));
        let mut next = taken
            .filter_map(|inst| program.int(*program[inst].arguments().first()?))
            .max()
            .map_or(0, |id| id.saturating_add(1) as u32);
        let first_ids = Table::from_fn(functions.ids(), |function| {
            let count = functions[function].as_ref().map_or(0, |plan: &FunctionPlan| plan.cuts.len() as u32);
            next = next.wrapping_add(count);
            next.wrapping_sub(count)
        });
        Ok(Self { functions, cutting, first_ids })
    }

    pub fn iter(&self) -> impl Iterator<Item = (FuncId, &FunctionPlan)> {
        self.functions.iter().filter_map(|(id, plan)| Some((id, plan.as_ref()?)))
    }

    /// The number of a function's cut.
    pub fn id(&self, function: FuncId, position: usize) -> u32 {
        self.first_ids[function].wrapping_add(position as u32)
    }
}

struct Planner<'a> {
    classifier: &'a Classifier<'a>,
    layout: Layout,
    cuts: BTreeMap<PointId, Cut>,
}

impl<'a> Planner<'a> {
    fn new(classifier: &'a Classifier<'a>, exposures: &Exposures) -> Self {
        Self { classifier, layout: Layout::new(classifier, exposures), cuts: BTreeMap::new() }
    }

    fn plan(
        &mut self,
        roles: &Roles,
        settings: Settings,
        spans: &Spans,
        released: &FxHashSet<InstId>,
    ) -> (FunctionPlan, Exposure) {
        let memory = self.classifier.memory;
        let role = roles[memory.function];
        let mut plan = FunctionPlan::default();
        if let Some(exemption) = role.exemption {
            add_hazards(&mut self.layout, self.classifier, 1, released);
            let none = self.layout.problem.no_cuts();
            let needs_cuts = checker::faults(&self.layout.problem, &none).next().is_some()
                || self
                    .layout
                    .steps
                    .iter()
                    .any(|step| matches!(step.kind, StepKind::Isolated(_) | StepKind::Boundary));
            plan.exemption = Some((exemption, needs_cuts));
            plan.bounds = self.bounds(settings, spans);
            return (plan, Exposure::new(memory, &self.layout, &none, needs_cuts));
        }

        self.require_around_steps();
        self.settle();
        plan.horizons = add_hazards(&mut self.layout, self.classifier, 1, released);
        if settings.weighs && !self.layout.problem.hazards.is_empty() {
            self.layout.weigh(memory, settings.prices);
        }
        let solution = solve(&self.layout.problem, settings.method);
        plan.fault = checker::faults(&self.layout.problem, &solution.cuts).next();
        for (point, (hazard, read)) in solution.cuts.ones().map(PointId::new).zip(solution.causes) {
            let cut = self.cut_at(point, self.clobber(hazard, read));
            self.cuts.entry(point).or_insert(cut);
        }

        // No hazard's path runs through the entry or a return, so these cuts can come last.
        plan.bounds = self.bounds(settings, spans);
        let exposure = |planner: &Self| planner.exposure(role, plan.bounds.may_cut());
        let inner = exposure(self);
        let function = &memory.program[memory.function];
        let copies = function.params.iter().any(|param| memory.program[param].attributes.byval.is_some());
        if role.needs_entry_cut(&inner) || copies && !inner.effects.writes.is_empty() {
            self.require(ENTRY, Cause::Entry, false);
        }
        // Another module may have registered a handler that overwrites what `main` read last.
        let is_open_main = function.name == "main" && memory.analysis.points_to.open;
        if role.needs_return_cut(&exposure(self)) || is_open_main && !inner.effects.reads.is_empty() {
            self.layout
                .returns
                .clone()
                .into_iter()
                .for_each(|point| self.require(point, Cause::Return, true));
        }
        plan.weight = self.layout.problem.cost(&self.chosen());
        let required = plan.weight - self.layout.problem.cost(&solution.cuts);
        (plan.greedy_cost, plan.lower_bound) =
            (required + solution.greedy_cost, required + solution.lower_bound);
        let exposure = exposure(self);
        let further = self.further_cuts(&plan.bounds);
        plan.isolations = self.isolations();
        plan.cuts = std::mem::take(&mut self.cuts).into_values().chain(further).collect();
        (plan, exposure)
    }

    fn chosen(&self) -> Cuts {
        let mut cuts = self.layout.problem.no_cuts();
        cuts.extend(self.cuts.keys().map(|point| point.index()));
        cuts
    }

    fn exposure(&self, role: Role, has_further_cuts: bool) -> Exposure {
        let exposure = Exposure::new(self.classifier.memory, &self.layout, &self.chosen(), role.leaves_open);
        Exposure { may_cut: exposure.may_cut || has_further_cuts, ..exposure }
    }

    fn bounds(&self, settings: Settings, spans: &Spans) -> Bounds {
        let cuts = self
            .cuts
            .values()
            .filter_map(|cut| if let Position::Before(inst) = cut.position { Some(inst) } else { None });
        let place = |limit| bound::place(self.classifier.memory, settings.prices.machine, limit, spans, cuts);
        settings.limit.map(place).unwrap_or_default()
    }

    /// The cuts that no hazard needs: those that bound regions, and the second ones of loops. One that follows an
    /// isolating cut takes over what that isolates.
    fn further_cuts(&self, bounds: &Bounds) -> Vec<Cut> {
        let (program, layout) = (self.classifier.memory.program, &self.layout);
        let before = |inst: InstId, cause| {
            let point = layout.point_before(program, inst);
            let isolates = self.cuts.get(&point).is_some_and(|cut| cut.isolates);
            let frequency = if matches!(cause, Cause::Meter) { 0.0 } else { layout.spots[point].frequency };
            Cut { position: Position::Before(inst), cause, isolates, frequency }
        };
        let fixed = bounds.cuts.iter().map(|&inst| before(inst, Cause::Length));
        let metered = bounds.meters.iter().map(|meter| meter.0).chain(bounds.returns.iter().copied());
        let mut cuts: Vec<_> = fixed.chain(metered.map(|inst| before(inst, Cause::Meter))).collect();
        if self.classifier.model == Model::Reexecute {
            let in_loop =
                |&inst: &InstId| self.classifier.memory.control.loops.depth(program[inst].block) > 0;
            cuts.extend(bounds.cuts.iter().copied().filter(in_loop).map(|inst| before(inst, Cause::Second)));
            cuts.extend(bounds.meters.iter().map(|meter| before(meter.0, Cause::Meter)));
            cuts.extend(reexecute::lone_cuts(layout, &self.chosen()).into_iter().map(|point| {
                match self
                    .cuts
                    .get(&point)
                    .map_or(Position::Before(layout.landmark(program, point)), |cut| cut.position)
                {
                    Position::Before(inst) => {
                        before(layout.leanest(inst, program.terminator(program[inst].block)), Cause::Second)
                    }
                    position => Cut { position, cause: Cause::Second, ..self.cuts[&point] },
                }
            }));
        }
        cuts
    }

    fn cut_at(&self, point: PointId, cause: Cause) -> Cut {
        // A cut closes what went before at once, and otherwise waits for the next step, if there is one.
        let waits = self.layout.spots[point].after.is_some()
            && !matches!(cause, Cause::After(_) | Cause::Frame(_) | Cause::LandingPad | Cause::Entry);
        let position = match self.layout.spots[point].place {
            Place::Gap { first, last } if matches!(cause, Cause::Clobber { .. }) && waits => {
                Position::Before(self.layout.leanest(first, last))
            }
            Place::Gap { first, last } => {
                Position::Before(if waits || matches!(cause, Cause::Return) { last } else { first })
            }
            Place::Edge { from, to } => Position::Edge { from, to },
        };
        Cut { position, cause, isolates: false, frequency: self.layout.spots[point].frequency }
    }

    fn require(&mut self, point: PointId, cause: Cause, isolates: bool) {
        if self.layout.problem.points[point].weight.is_some() && self.layout.existing_cut(point).is_none() {
            let cut = self.cut_at(point, cause);
            self.cuts.entry(point).or_insert(cut).isolates |= isolates;
        }
    }

    /// Where the cuts after a step go: on its edges, or where they end if they cannot be split.
    fn behind(&self, step: usize) -> Vec<PointId> {
        let successors = self.layout.spots[self.layout.fronts[step]].successors.iter();
        let program = self.classifier.memory.program;
        let places = successors.filter_map(|&point| match self.layout.spots[point].place {
            Place::Edge { to, .. } if self.layout.problem.points[point].weight.is_none() => {
                Some(self.layout.block_starts[to])
            }
            Place::Gap { first, .. } if matches!(program[first].op, Op::Unreachable) => None,
            _ => Some(point),
        });
        places.collect()
    }

    fn require_around_steps(&mut self) {
        let program = self.classifier.memory.program;
        // What threw was isolated, and this is where its region ends.
        for &block in &self.classifier.memory.control.cfg.order {
            if program[block].insts.iter().any(|inst| matches!(program[inst].op, Op::LandingPad)) {
                self.require(self.layout.block_starts[block], Cause::LandingPad, false);
            }
        }
        let fenced = |&step: &usize| {
            matches!(self.layout.steps[step].kind, StepKind::Isolated(_) | StepKind::Boundary)
        };
        let fenced: Vec<_> = (0..self.layout.steps.len()).filter(fenced).collect();
        // Closing cuts first: where one also opens the next region, it must come early.
        for &step in &fenced {
            self.behind(step)
                .into_iter()
                .for_each(|point| self.require(point, Cause::After(self.layout.steps[step].inst), false));
        }
        let reexecutes = self.classifier.model == Model::Reexecute;
        for step in (0..self.layout.steps.len()).filter(|_| reexecutes) {
            let (inst, leaves) =
                (self.layout.steps[step].inst, reexecute::leaves_a_frame(&self.layout.steps[step]));
            self.behind(step)
                .into_iter()
                .filter(|_| leaves)
                .for_each(|point| self.require(point, Cause::Frame(inst), false));
        }
        for &step in &fenced {
            let (inst, kind) = (self.layout.steps[step].inst, self.layout.steps[step].kind);
            self.require(self.layout.fronts[step], Cause::Before(inst), kind != StepKind::Boundary);
        }
    }

    /// Takes the required cuts out of the problem.
    fn settle(&mut self) {
        for &point in self.cuts.keys() {
            self.layout.problem.points[point].predecessors.clear();
            self.layout.spots[point].before = None;
        }
    }

    fn clobber(&self, hazard: usize, read: PointId) -> Cause {
        let writer = self
            .layout
            .step_after(self.layout.problem.hazards[hazard].write)
            .expect("a hazard ends at a write");
        let first = self
            .layout
            .step_before(read)
            .and_then(|reader| conflicts(self.classifier, reader, writer).next());
        first.map_or(Cause::Horizon(writer.inst), |(read, write, conflict)| Cause::Clobber {
            read: read.inst,
            write: write.inst,
            reason: conflict.reason,
            certain: self.classifier.memory.must_overlap(read, write),
        })
    }

    fn isolations(&self) -> Vec<Isolation> {
        let points: Vec<_> = self.cuts.keys().copied().collect();
        let position = |point| points.binary_search(&point).ok();
        let isolation = |(index, step): (usize, &super::steps::Step)| {
            let StepKind::Isolated(why) = step.kind else { return None };
            let after = self.behind(index).into_iter().filter_map(position).collect();
            Some(Isolation { inst: step.inst, why, before: position(self.layout.fronts[index]), after })
        };
        self.layout.steps.iter().enumerate().filter_map(isolation).collect()
    }
}
