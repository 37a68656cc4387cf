//! `verify<idem>`: checks the cuts that a module has, whoever placed them.
//!
//! It asks what `idem` asks, and adds no cut.

use kerf_ir::annotation::{HOOK, VERSION};
use kerf_ir::llvm::{Module, Position};
use kerf_ir::memory::{Analysis, Precision};
use kerf_ir::{FuncId, InstId, Program, gate};

use super::checker::{Fault, faults};
use super::exposure::{Exposure, Exposures, is_small};
use super::hazards::{add_hazards, conflicts};
use super::layout::{ENTRY, Layout};
use super::prices::Model;
use super::problem::PointId;
use super::roles::Roles;
use super::steps::{Classifier, Step, StepKind};
use super::{Scope, VERIFY_IDEM, reexecute};
use crate::{Error, Pass, PassContext, Remark, RemarkKind};

/// Cuts add points, so the search must see further than the one that placed them.
const REACH: usize = 4;

pub struct Verify(pub Scope);

impl Pass for Verify {
    fn run(&self, module: &mut Module, context: &mut PassContext) -> Result<(), Error> {
        let unmarked =
            module.function(&self.0.hook).filter(|hook| !hook.has_attribute(Position::Function, HOOK));
        unmarked.iter().for_each(|hook| hook.add_string_attribute(Position::Function, HOOK, VERSION));
        let gated = module.global(gate::GATE).map(|_| module.read().0);
        let program = match gated {
            Some(_) => {
                let plain = module.clone();
                gate::remove(&plain);
                plain.read().0
            }
            None => module.read().0,
        };
        unmarked.iter().for_each(|hook| hook.remove_attribute(Position::Function, HOOK));

        let analysis = Analysis::new(&program);
        let roles = Roles::new(&analysis, &self.0.excluded);
        let mut exposures = Exposures::new(&analysis, &roles);
        let model = if program.reexecutes() { Model::Reexecute } else { Model::Checkpoint };
        let mut failures =
            super::firmware::stray_cuts(gated.as_ref().map(Analysis::new).as_ref().unwrap_or(&analysis));
        for component in &analysis.calls.components {
            let mut examine = |hopeful| {
                let examined = exposures.settle(component, hopeful, |function, exposures| {
                    check(&analysis, &roles, exposures, function, model)
                });
                examined.into_iter().flat_map(|(_, found)| found).collect::<Vec<_>>()
            };
            // Callers were cut for what `idem` found exposed, which this must not exceed.
            let hopeful = is_small(&program, component);
            let found = examine(hopeful);
            failures.extend(if component.recursive && !hopeful && !found.is_empty() {
                examine(true)
            } else {
                found
            });
        }
        failures.sort_by_key(|failure| failure.0);
        let count = failures.len();
        context.remarks.extend(failures.into_iter().map(|(_, remark)| remark.unasked()));
        match count {
            0 => Ok(()),
            1 => Err(Error::CheckFailed("1 place is not safe to run again".into())),
            _ => Err(Error::CheckFailed(format!("{count} places are not safe to run again"))),
        }
    }

    fn symbols(&self) -> Vec<&str> {
        vec![&self.0.hook]
    }
}

fn check(
    analysis: &Analysis,
    roles: &Roles,
    exposures: &Exposures,
    function: FuncId,
    model: Model,
) -> (Vec<(InstId, Remark)>, Exposure) {
    let (program, memory) = (analysis.program, analysis.function(function));
    let classifier = Classifier { memory: &memory, precision: Precision::Full, model };
    let mut layout = Layout::new(&classifier, exposures);
    add_hazards(&mut layout, &classifier, REACH, &Default::default());
    let none = layout.problem.no_cuts();
    let mut found: Vec<_> = (faults(&layout.problem, &none))
        .filter_map(|fault| {
            if let Fault::Uncut { path, .. } = fault {
                Some(uncut(&classifier, &layout, &path))
            } else {
                None
            }
        })
        .collect();
    // A write that has several routes is reported once.
    found.dedup_by_key(|failure| failure.0);

    let role = roles[function];
    let isolated = layout.steps.iter().enumerate().filter_map(|(index, step)| match step.kind {
        StepKind::Isolated(why) => Some((index, step.inst, why.words().1)),
        _ => None,
    });
    if role.exemption.is_some() {
        let needs_cuts = !found.is_empty() || isolated.count() > 0;
        return (Vec::new(), layout.exposure(&memory, &none, needs_cuts));
    }
    for (index, inst, why) in isolated {
        let sides = [
            (cut_before(program, &layout, layout.fronts[index]), "before"),
            (cut_after(program, &layout, index), "after"),
        ];
        let open: Vec<_> = sides.iter().filter(|side| !side.0).map(|side| side.1).collect();
        if !open.is_empty() {
            let message = format!(
                "the {} cannot be replayed, as {why}, and needs a cut right {} it",
                program.name_of(inst),
                open.join(" and ")
            );
            found.push((
                inst,
                Remark::on_inst(VERIFY_IDEM.name, RemarkKind::Missed, "NotIsolated", program, inst, message),
            ));
        }
    }
    if model == Model::Reexecute {
        found.extend(lost_inputs(&classifier, &layout));
    }
    let exposure = layout.exposure(&memory, &none, role.leaves_open);
    let mut unfenced = |point, what: &str| {
        let (inst, message) = (
            layout.landmark(program, point),
            format!("the library calls this function, which needs a cut {what}"),
        );
        found.push((
            inst,
            Remark::on_inst(VERIFY_IDEM.name, RemarkKind::Missed, "NotIsolated", program, inst, message),
        ));
    };
    if exposure.needs_entry_cut(role) {
        unfenced(ENTRY, "before its first write");
    }
    for &point in layout.returns.iter().filter(|_| exposure.needs_return_cut(role)) {
        if layout.problem.points[point].weight.is_some() && !cut_before(program, &layout, point) {
            unfenced(point, "right before it returns");
        }
    }
    (found, exposure)
}

/// Where a region whose cut saves nothing could lose an input.
fn lost_inputs(classifier: &Classifier, layout: &Layout) -> Vec<(InstId, Remark)> {
    let program = classifier.memory.program;
    let frees = |step: &Step| reexecute::leaves_a_frame(step) || step.kind == StepKind::Boundary;
    let open = layout
        .steps
        .iter()
        .enumerate()
        .filter(|&(index, step)| frees(step) && !cut_after(program, layout, index));
    let open = open.map(|(_, step)| {
        (step.inst, "frees stack that a region may have read, and needs a cut right after it")
    });
    let lone = reexecute::lone_cuts(layout, &layout.problem.no_cuts()).into_iter();
    let lone =
        lone.map(|point| (layout.landmark(program, point), "is the only cut of a cycle, which needs two"));
    let is_marker = |&inst: &InstId| program.calls_intrinsic(inst, &["lifetime.end"]);
    let markers = classifier
        .memory
        .insts()
        .filter(is_marker)
        .map(|inst| (inst, "lets another local take the same slot"));
    let remark = |(inst, fault)| {
        (
            inst,
            Remark::on_inst(
                VERIFY_IDEM.name,
                RemarkKind::Missed,
                "LostInput",
                program,
                inst,
                format!("the {} {fault}", program.name_of(inst)),
            ),
        )
    };
    open.chain(lone).chain(markers).map(remark).collect()
}

fn uncut(classifier: &Classifier, layout: &Layout, path: &[PointId]) -> (InstId, Remark) {
    let (program, analysis) = (classifier.memory.program, classifier.memory.analysis);
    let writer = layout.step_after(path[path.len() - 1]).expect("a path ends at a write");
    let blocks: Vec<_> = (path.iter().enumerate())
        .filter(|&(position, &point)| {
            position == 0 || layout.block_starts[program[layout.landmark(program, point)].block] == point
        })
        .map(|(_, &point)| program[layout.landmark(program, point)].block)
        .map(|block| match program.location_near(program[block].insts.first()) {
            Some(location) => format!("%{} (line {})", program.block_label(block), location.line),
            None => format!("%{}", program.block_label(block)),
        })
        .collect();
    let write = program.describe(writer.inst);
    let conflict =
        layout.step_before(path[0]).and_then(|reader| conflicts(classifier, reader, writer).next());
    let message = match &conflict {
        Some((read, _, conflict)) => format!(
            "no cut lies between the {} and the {write}, and {}; uncut path: {}",
            program.describe(read.inst),
            conflict.reason.describe(program, &analysis.points_to),
            blocks.join(" -> ")
        ),
        None => format!("the {write} is too far from a cut to be checked within the budget"),
    };
    let remark =
        Remark::on_inst(VERIFY_IDEM.name, RemarkKind::Missed, "UncutPath", program, writer.inst, message);
    let load = conflict.map(|(read, ..)| program.show_place(read.inst));
    (writer.inst, remark.arg("load", load).arg("store", program.show_place(writer.inst)).arg("path", blocks))
}

/// Whether every way from `start` meets a cut before any other step. `next` gives the points beyond one
/// that has no step on that side, or `None` where the function ends with the region still open.
fn meets_cut(
    start: Vec<PointId>,
    side: impl Fn(PointId) -> Option<StepKind>,
    next: impl Fn(PointId) -> Option<Vec<PointId>>,
) -> bool {
    let (mut seen, mut pending) = (rustc_hash::FxHashSet::default(), start);
    while let Some(point) = pending.pop() {
        match side(point) {
            Some(StepKind::Cut) => {}
            Some(_) => return false,
            None if !seen.insert(point) => {}
            None => match next(point) {
                Some(points) => pending.extend(points),
                None => return false,
            },
        }
    }
    true
}

/// The program's start and end need no cut.
fn is_main(program: &Program, layout: &Layout) -> bool {
    program[program.function_of(layout.landmark(program, ENTRY))].name == "main"
}

fn cut_before(program: &Program, layout: &Layout, point: PointId) -> bool {
    let side = |point| layout.step_before(point).map(|step| step.kind);
    let next = |point| {
        (point != ENTRY || is_main(program, layout))
            .then(|| layout.problem.points[point].predecessors.clone())
    };
    meets_cut(vec![point], side, next)
}

fn cut_after(program: &Program, layout: &Layout, step: usize) -> bool {
    let side = |point| layout.step_after(point).map(|step| step.kind);
    // After a `musttail` call, the cut is the caller's to make.
    let open = |point| {
        layout.returns.contains(&point)
            && layout.problem.points[point].weight.is_some()
            && !is_main(program, layout)
    };
    let next = |point| (!open(point)).then(|| layout.spots[point].successors.clone());
    meets_cut(layout.spots[layout.fronts[step]].successors.clone(), side, next)
}
