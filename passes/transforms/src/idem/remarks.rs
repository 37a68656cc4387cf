//! Says what `idem` did, and why.

use kerf_ir::memory::Analysis;
use kerf_ir::{FuncId, InstId, Program};

use super::NAME;
use super::bound::Unbounded;
use super::plan::{Cause, Cut, FunctionPlan, Isolation, Plan, Position};
use super::roles::Exemption;
use crate::remark::{counted, rounded};
use crate::{Remark, RemarkKind};

pub fn expanded(program: &Program, site: InstId) -> Remark {
    let message = "a memmove that may overlap itself became a loop, so that it can be cut".to_owned();
    Remark::on_inst(NAME, RemarkKind::Passed, "Expanded", program, site, message)
}

pub fn split(program: &Program, site: InstId, piece: u64) -> Remark {
    let message = format!(
        "the {} became a loop over {piece} bytes at a time, to fit max-region",
        program.name_of(site)
    );
    Remark::on_inst(NAME, RemarkKind::Passed, "Expanded", program, site, message)
}

pub fn inlined(program: &Program, site: InstId) -> Remark {
    let message = format!("the {} was inlined, so that its loop's stores can wait", program.name_of(site));
    Remark::on_inst(NAME, RemarkKind::Passed, "Inlined", program, site, message)
}

pub fn growth(program: &Program, function: FuncId, before: usize) -> Remark {
    let after = program[function].insts.len();
    let message = format!("to need fewer cuts it went from {before} to {after} IR instructions");
    Remark::on_function(NAME, RemarkKind::Analysis, "Growth", program, function, message)
        .arg("before", before)
        .arg("after", after)
}

pub fn simulated_only(program: &Program) -> Option<Remark> {
    let message =
        "model=reexecute is for the simulator: a native back end does not keep the inputs of a region"
            .to_owned();
    Some(
        Remark::on_function(
            NAME,
            RemarkKind::Missed,
            "SimulatedOnly",
            program,
            program.bodies().next()?,
            message,
        )
        .unasked(),
    )
}

fn unbounded(program: &Program, inst: InstId, why: Unbounded) -> Remark {
    let (cause, why) = match why {
        Unbounded::Size => ("size", "its time depends on a size that has no known bound".to_owned()),
        Unbounded::Unknown => ("unknown", "it runs code whose time is not known".to_owned()),
        Unbounded::Cycles(cycles) => ("long", format!("it may take {cycles} cycles and cannot be split")),
    };
    let message = format!("the region of the {} may exceed max-region, as {why}", program.name_of(inst));
    let callee = program.callee(inst).map(|callee| &*program[callee].name);
    Remark::on_inst(NAME, RemarkKind::Missed, "Unbounded", program, inst, message)
        .arg("cause", cause)
        .arg("callee", callee)
        .unasked()
}

/// In one module of many it is usual for a pattern to match nothing.
pub fn unused_pattern(program: &Program, pattern: &str, whole_program: bool) -> Option<Remark> {
    let message =
        format!("exclude={pattern} matches no function of the module; C++ names are matched as mangled");
    let remark =
        Remark::on_function(NAME, RemarkKind::Missed, "NoMatch", program, program.bodies().next()?, message)
            .arg("pattern", pattern);
    Some(if whole_program { remark.unasked() } else { remark })
}

pub fn explain(analysis: &Analysis, plan: &Plan, remarks: &mut Vec<Remark>) {
    let program = analysis.program;
    for (function, planned) in plan.iter() {
        if let Some((exemption, needs_cuts)) = planned.exemption {
            remarks.push(exempt(program, function, exemption, needs_cuts));
            continue;
        }
        remarks.push(summary(program, function, planned));
        let id = |position| plan.id(function, position);
        remarks.extend(
            planned.cuts.iter().enumerate().map(|(position, planned)| cut(analysis, planned, id(position))),
        );
        remarks.extend(planned.isolations.iter().map(|isolation| isolated(program, isolation, id)));
        remarks.extend(planned.bounds.unbounded.iter().map(|&(inst, why)| unbounded(program, inst, why)));
        if planned.horizons > 0 {
            let message = format!(
                "for {} writes the search for earlier reads ran out of budget, so some cuts may be needless; splitting the function would help",
                planned.horizons
            );
            remarks.push(
                Remark::on_function(NAME, RemarkKind::Missed, "Coarsened", program, function, message)
                    .arg("writes", planned.horizons),
            );
        }
    }
    let coarsened = analysis.points_to.coarsened;
    if let Some(function) = program.bodies().next().filter(|_| coarsened > 0) {
        let message = format!(
            "{coarsened} pointers in the module had too many targets to follow, so some cuts may be needless"
        );
        remarks.push(
            Remark::on_function(NAME, RemarkKind::Missed, "Coarsened", program, function, message)
                .arg("pointers", coarsened),
        );
    }
}

fn summary(program: &Program, function: FuncId, plan: &FunctionPlan) -> Remark {
    let (count, expected) = (plan.cuts.len(), plan.cuts.iter().map(|cut| cut.frequency).sum::<f64>());
    // A weight as so many of these cuts.
    let per_call = |weight: u64| rounded(expected * (weight.max(1) as f64 / plan.weight.max(1) as f64));
    let (cost, bound, optimal) =
        (per_call(plan.weight), per_call(plan.lower_bound), plan.weight <= plan.lower_bound);
    let message = match count {
        0 => "no cut is needed".to_owned(),
        _ => format!(
            "{}, of which a call is expected to pass {cost} ({})",
            counted(count, "cut"),
            if optimal { "optimal".to_owned() } else { format!("at least {bound} are needed") }
        ),
    };
    (Remark::on_function(NAME, RemarkKind::Passed, "Cuts", program, function, message).arg("cuts", count))
        .arg("cost", cost)
        .arg("lower_bound", bound)
        .arg("greedy_cost", per_call(plan.greedy_cost))
        .arg("optimal", optimal)
}

fn cut(analysis: &Analysis, cut: &Cut, id: u32) -> Remark {
    let program = analysis.program;
    let (cause, why) = match cut.cause {
        Cause::Clobber { read, write, reason, certain } => {
            let (read, write) = (program.describe(read), program.describe(write));
            (
                "clobber",
                match certain {
                    true => format!("the {write} overwrites what the {read} read"),
                    false => format!(
                        "the {write} may overwrite what the {read} read: {}",
                        reason.describe(program, &analysis.points_to)
                    ),
                },
            )
        }
        Cause::Horizon(write) => {
            ("budget", format!("the {} may overwrite what was read long before", program.describe(write)))
        }
        Cause::Before(inst) => ("before", format!("before the {}", program.describe(inst))),
        Cause::After(inst) => ("after", format!("after the {}", program.describe(inst))),
        Cause::LandingPad => ("landing", "after the unwinder, which cannot be replayed".to_owned()),
        Cause::Entry => {
            ("entry", "on entry, after reads that the caller could not put a cut behind".to_owned())
        }
        Cause::Frame(inst) => {
            ("frame", format!("after the {}, whose frame a region may have read", program.describe(inst)))
        }
        Cause::Second => {
            ("second", "so that a loop's next iteration overwrites no input of a region".to_owned())
        }
        Cause::Length => ("length", "to keep a region within max-region".to_owned()),
        Cause::Meter => ("counter", "whenever a counter says that a region nears max-region".to_owned()),
        Cause::Return => ("return", "before returning to code that may have no cuts".to_owned()),
    };
    let (inst, place) = match cut.position {
        Position::Before(inst) => (inst, String::new()),
        Position::Edge { from, to } => {
            (program.terminator(from), format!(", on the edge to %{}", program.block_label(to)))
        }
    };
    let remark = (Remark::on_inst(
        NAME,
        RemarkKind::Analysis,
        "Cut",
        program,
        inst,
        format!("cut {id}{place}: {why}"),
    )
    .arg("id", id))
    .arg("cause", cause)
    .arg("weight", rounded(cut.frequency))
    .arg("isolates", cut.isolates);
    match cut.cause {
        Cause::Clobber { read, write, certain, .. } => (remark.arg("load", program.show_place(read)))
            .arg("store", program.show_place(write))
            .arg("alias", if certain { "must" } else { "may" }),
        _ => remark,
    }
}

fn isolated(program: &Program, isolation: &Isolation, id: impl Fn(usize) -> u32) -> Remark {
    let (before, after) =
        (isolation.before.map(&id), isolation.after.iter().map(|&at| id(at)).collect::<Vec<_>>());
    let ids: Vec<_> = before.iter().chain(&after).map(u32::to_string).collect();
    let between = match ids.len() {
        0 => "the cuts that were there".to_owned(),
        1 => format!("cut {}", ids[0]),
        count => format!("cuts {} and {}", ids[..count - 1].join(", "), ids[count - 1]),
    };
    let (cause, why) = isolation.why.words();
    let message = format!(
        "the {} cannot be replayed, as {why}; it is isolated by {between}",
        program.name_of(isolation.inst)
    );
    let remark = Remark::on_inst(NAME, RemarkKind::Missed, "Isolated", program, isolation.inst, message)
        .arg("cause", cause);
    let remark = remark.arg("before", before).arg("after", after.first().copied()).unasked();
    if after.len() > 1 { remark.arg("unwind", after[1]) } else { remark }
}

fn exempt(program: &Program, function: FuncId, exemption: Exemption, needs_cuts: bool) -> Remark {
    let (cause, why) = match exemption {
        Exemption::Hook => ("hook", "it is the hook, or the hook calls it"),
        Exemption::Naked => ("naked", "it is naked"),
        Exemption::Excluded => ("excluded", "it is excluded"),
        Exemption::Uncut(kind) => kind.words(),
        Exemption::Funclets => {
            ("funclets", "it uses Windows exception handling; build it with -fno-exceptions")
        }
    };
    let warns = needs_cuts
        && !program[function].is_hook()
        && !matches!(exemption, Exemption::Uncut(_))
        && !program[function].attributes.uncut;
    let outcome = if warns { "; it cannot be replayed, so calls of it are isolated" } else { "" };
    let remark = Remark::on_function(
        NAME,
        RemarkKind::Missed,
        "NotCut",
        program,
        function,
        format!("not cut, as {why}{outcome}"),
    );
    let remark = remark.arg("cause", cause).arg("replayable", !needs_cuts);
    if warns { remark.unasked() } else { remark }
}
