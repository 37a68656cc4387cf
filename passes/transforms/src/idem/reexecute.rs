//! What regions need when a cut saves nothing.
//!
//! The stack then persists like other memory, and the registers that are live at a cut are its region's inputs,
//! which must last until the region ends. Three things would still overwrite an input:
//!
//! - A later frame, if a region that began in a callee ran on in the caller. So a cut follows each such call.
//! - Another local in the same slot. So lifetime markers go, and a `stackrestore` stands between two cuts.
//! - The next iteration of a loop. An input can be copied just before its cut, but if a cycle holds only that cut
//!   the next copy is made within the region too. So every cycle holds no cut, or at least two.

use kerf_ir::control::Cfg;
use kerf_ir::llvm::{Module, Position};
use kerf_ir::{Id, InstId, Op, Operand, Program, Table};
use rustc_hash::FxHashMap;

use super::layout::Layout;
use super::liveness::Liveness;
use super::problem::{Cuts, PointId};
use super::steps::{Step, StepKind};
use crate::walks::reachable;

pub fn drop_lifetime_markers(module: &Module) {
    let markers =
        module.functions().into_iter().filter(|function| function.name().starts_with("llvm.lifetime."));
    markers.flat_map(|marker| marker.used_by()).for_each(|call| call.erase());
}

/// Whether a region may begin inside the step, in a frame that is gone afterwards.
pub fn leaves_a_frame(step: &Step) -> bool {
    step.may_cut && matches!(step.kind, StepKind::Passes | StepKind::Stops)
}

/// The cuts that control can come back to without passing another: of `cuts`, and then of the steps, each by the
/// point before it.
pub fn lone_cuts(layout: &Layout, cuts: &Cuts) -> Vec<PointId> {
    let is_cut_step = |point| layout.step_after(point).is_some_and(|step| step.kind == StepKind::Cut);
    let ends_region = |point| {
        layout.step_after(point).is_some_and(|step| matches!(step.kind, StepKind::Cut | StepKind::Stops))
    };
    let mut seen = Table::filled(layout.spots.ids(), None);
    let mut is_lone = |start: PointId| {
        let mut pending = layout.spots[start].successors.clone();
        while let Some(point) = pending.pop() {
            if point == start {
                return true;
            }
            let in_loop = layout.problem.points[point].in_loop.is_some();
            if in_loop
                && !cuts.contains(point.index())
                && !ends_region(point)
                && seen[point].replace(start) != Some(start)
            {
                pending.extend(&layout.spots[point].successors);
            }
        }
        false
    };
    let single = |&point: &PointId| {
        if cuts.contains(point.index()) { !ends_region(point) } else { is_cut_step(point) }
    };
    layout.spots.ids().iter().filter(single).filter(|&point| is_lone(point)).collect()
}

/// Has each region use its inputs where it ends, so that a real back end keeps them.
///
/// An input waits in a local from its cut on, and is undefined on paths from other cuts. The functions then need `mem2reg`.
pub fn add_fake_uses(module: &Module) {
    let (program, handles) = module.read();
    let (builder, fake_use) = (module.context().builder(), module.intrinsic("llvm.fake.use", &[]));
    for function in program.bodies().filter(|&id| program[id].insts.iter().any(|inst| program.is_cut(inst))) {
        let cfg = Cfg::new(&program, function);
        let (liveness, mut inputs) = (Liveness::new(&program, function, &cfg), Vec::new());
        for &block in &cfg.order {
            liveness.walk(block, |inst, live, _| {
                inputs.extend(program.is_cut(inst).then(|| (inst, live.iter().copied().collect::<Vec<_>>())));
            });
        }
        let mut locals = FxHashMap::default();
        let mut local = |value: Operand| {
            *locals.entry(value).or_insert_with(|| {
                let builder = module.context().builder();
                builder.position_before(handles.blocks[cfg.entry()].first_insertion_point());
                builder.alloca(handles.value(value).ty())
            })
        };
        let ends = inputs.iter().flat_map(|(cut, live)| {
            region_ends(&program, *cut)
                .into_iter()
                .flat_map(move |end| live.iter().map(move |&value| (end, value)))
        });
        let mut ends: Vec<_> = ends.collect();
        ends.sort_unstable();
        ends.dedup();
        for (end, value) in ends {
            let ty = handles.value(value).ty();
            builder.position_before(handles.insts[end]);
            builder.call(fake_use, &[builder.load(ty, local(value))]);
            builder.store(ty.poison(), local(value));
        }
        for (cut, mut live) in inputs {
            live.sort_unstable();
            builder.position_before(handles.insts[cut]);
            live.into_iter().for_each(|value| _ = builder.store(handles.value(value), local(value)));
        }
        handles.functions[function].add_string_attribute(Position::Function, "disable-tail-calls", "true");
    }
}

/// The cuts and returns that control reaches from a cut without passing another.
fn region_ends(program: &Program, cut: InstId) -> Vec<InstId> {
    let is_end = |&inst: &InstId| {
        program.is_cut(inst) || matches!(program[inst].op, Op::Ret) || program[inst].is_must_tail()
    };
    let onwards = |inst| program.following(inst).filter(move |_| !is_end(&inst));
    reachable(program.following(cut), onwards).into_iter().filter(is_end).collect()
}
