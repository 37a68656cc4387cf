//! Decides the cuts of one function, given what its callees expose.
//!
//! The cuts around what cannot be replayed come first, since they end many hazards for free. The solver adds those that
//! the remaining hazards need. All later ones only shorten regions, and so cannot make a hazard.

use std::collections::BTreeMap;

use kerf_ir::{Id, InstId, Op};
use rustc_hash::FxHashSet;

use super::{Cause, Cut, FunctionPlan, Isolation, Position, Settings};
use crate::idem::bound::{self, Bounds, Spans};
use crate::idem::exposure::{Exposure, Exposures};
use crate::idem::hazards::{add_hazards, conflicts};
use crate::idem::layout::{ENTRY, Layout, Place};
use crate::idem::prices::Model;
use crate::idem::problem::{Cuts, PointId};
use crate::idem::roles::{Role, Roles};
use crate::idem::solver::solve;
use crate::idem::steps::{Classifier, Step, StepKind};
use crate::idem::{checker, reexecute};

pub struct Planner<'a> {
    classifier: &'a Classifier<'a>,
    layout: Layout,
    cuts: BTreeMap<PointId, Cut>,
}

impl<'a> Planner<'a> {
    pub fn new(classifier: &'a Classifier<'a>, exposures: &Exposures) -> Self {
        Self { classifier, layout: Layout::new(classifier, exposures), cuts: BTreeMap::new() }
    }

    pub fn plan(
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
                || self.layout.steps.iter().any(Step::is_fenced);
            plan.exemption = Some((exemption, needs_cuts));
            plan.bounds = self.bounds(settings, spans);
            return (plan, self.layout.exposure(memory, &none, needs_cuts));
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
        if inner.needs_entry_cut(role) || copies && !inner.effects.writes.is_empty() {
            self.require(ENTRY, Cause::Entry, false);
        }
        // Another module may have registered a handler that overwrites what `main` read last.
        let is_open_main = function.name == "main" && memory.analysis.points_to.open;
        if exposure(self).needs_return_cut(role) || is_open_main && !inner.effects.reads.is_empty() {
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
        let exposure = self.layout.exposure(self.classifier.memory, &self.chosen(), role.leaves_open);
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

    fn require_behind(&mut self, step: usize, cause: fn(InstId) -> Cause) {
        for point in self.behind(step) {
            self.require(point, cause(self.layout.steps[step].inst), false);
        }
    }

    fn require_around_steps(&mut self) {
        let program = self.classifier.memory.program;
        // What threw was isolated, and this is where its region ends.
        for &block in &self.classifier.memory.control.cfg.order {
            if program[block].insts.iter().any(|inst| matches!(program[inst].op, Op::LandingPad)) {
                self.require(self.layout.block_starts[block], Cause::LandingPad, false);
            }
        }
        let fenced: Vec<_> =
            (0..self.layout.steps.len()).filter(|&step| self.layout.steps[step].is_fenced()).collect();
        // Closing cuts first: where one also opens the next region, it must come early.
        fenced.iter().for_each(|&step| self.require_behind(step, Cause::After));
        if self.classifier.model == Model::Reexecute {
            for step in 0..self.layout.steps.len() {
                if reexecute::leaves_a_frame(&self.layout.steps[step]) {
                    self.require_behind(step, Cause::Frame);
                }
            }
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
        let isolation = |(index, step): (usize, &Step)| {
            let StepKind::Isolated(why) = step.kind else { return None };
            let after = self.behind(index).into_iter().filter_map(position).collect();
            Some(Isolation { inst: step.inst, why, before: position(self.layout.fronts[index]), after })
        };
        self.layout.steps.iter().enumerate().filter_map(isolation).collect()
    }
}
