//! One remark for each loop.

use kerf_ir::memory::Analysis;
use kerf_ir::{FuncId, Program};
use kerf_machine::Machine;

use super::plan::{LoopPlan, Pipelined};
use super::refusal::Refusal;
use crate::remark::{counted, rounded};
use crate::{Remark, RemarkKind};

pub const PASS: &str = "dswp";

pub fn verdict(analysis: &Analysis, function: FuncId, plan: &LoopPlan, machine: &Machine) -> Remark {
    let (program, name) = (analysis.program, &analysis.program[function].name);
    let remark = match &plan.verdict {
        Ok(pipelined) => success(program, name, pipelined, machine),
        Err(refusal) => {
            let remark = Remark::new(
                PASS,
                RemarkKind::Missed,
                refusal.name(),
                name,
                format!("not pipelined: {}", refusal.message()),
            );
            match refusal {
                Refusal::Cycle(cycle) => remark
                    .arg("share", rounded(cycle.share))
                    .arg("dependence", cycle.kind)
                    .arg("from", &*cycle.from)
                    .arg("to", &*cycle.to)
                    .arg("remedy", &*cycle.remedy),
                _ => remark,
            }
        }
    };
    let loops = &analysis.evolution(function).control.loops;
    remark
        .arg("header", program.block_label(loops[plan.id].header))
        .at(program, loops.location(program, plan.id))
}

fn success(program: &Program, function: &str, pipelined: &Pipelined, machine: &Machine) -> Remark {
    let (partition, estimate) = (&pipelined.division.partition, &pipelined.division.estimate);
    let kinds: Vec<_> = partition
        .replicated
        .iter()
        .map(|&replicated| if replicated { "replicated" } else { "sequential" })
        .collect();
    let (speedup, cores) = (rounded(pipelined.cycles / estimate.cycles), machine.cores.max(2));
    let private: Vec<_> = partition.scratch.iter().map(|scratch| scratch.object.describe(program)).collect();
    let if_any = |count: usize, noun| (count > 0).then(|| counted(count, noun));
    let means = [
        match &private[..] {
            [] => None,
            [_] | [_, _] => Some(format!("a copy of {} for each iteration", private.join(" and "))),
            many => Some(format!("copies of {} objects for each iteration", many.len())),
        },
        if_any(partition.reductions.len(), "split reduction"),
        if_any(partition.guard.len(), "overlap test"),
        partition.reads_ahead.then(|| "input read ahead of output, which must be another file".into()),
    ];
    let means: String = means.into_iter().flatten().map(|means| format!("; {means}")).collect();
    let message = format!(
        "pipelined in {} stages ({}), about {speedup:.1} times as fast on {cores} cores{means}",
        kinds.len(),
        kinds.join(", ")
    );
    Remark::new(PASS, RemarkKind::Passed, "Pipelined", function, message)
        .arg("stages", kinds.len())
        .arg("replicated", partition.replicated.clone())
        .arg("stage_cycles", Vec::from_iter(estimate.stages.iter().copied().map(rounded)))
        .arg("cycles", rounded(pipelined.cycles))
        .arg("speedup", speedup)
        .arg("private", private)
        .arg("reductions", partition.reductions.len())
        .arg("overlap_tests", partition.guard.len())
        .arg("reads_ahead", partition.reads_ahead)
}

/// Another file of the program may well hold the loop.
pub fn no_such_loop(place: &str, whole_program: bool) -> Remark {
    let remark = Remark::new(
        PASS,
        RemarkKind::Missed,
        "NoSuchLoop",
        "the module",
        format!("no loop begins at '{place}'"),
    );
    if whole_program { remark.unasked() } else { remark }
}
