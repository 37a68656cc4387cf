//! A clause whose variable is a thread's own partial sum, as when both levels of a nest reduce into one name.
//!
//! The inner team does not round. Its first thread, which is the outer one, leaves the terms with the runtime as a
//! task would, and takes them into its table once the region is over.

use std::collections::BTreeSet;

use kerf_ir::{InstId, Op, Operand, ParamId};

use crate::reduce::survey::{Code, Regions, Survey};

/// The parameters of regions through which only their clauses add, to a local that a caller folds in turn.
pub fn relayed(regions: &Regions, surveyed: &[(&Code, &Survey)]) -> BTreeSet<ParamId> {
    let mut found = BTreeSet::new();
    for &(fork, region) in &regions.forks {
        let of = |function| surveyed.iter().find(|(code, _)| code.id == function);
        let Some(&(inner, inner_survey)) = of(region) else { continue };
        let program = inner.program;
        let Some(&(outer, outer_survey)) = of(program.function_of(fork)) else { continue };
        for (param, &argument) in program[region].params.iter().zip(program[fork].arguments()) {
            let is_read = |inst: &InstId| {
                outer.is_plain_load(*inst) && outer.address(program[*inst].operands[0]).base == argument
            };
            let is_folded =
                outer_survey.constructs.sections.iter().any(|section| section.inside.iter().any(is_read));
            let is_local =
                matches!(argument, Operand::Inst(local) if matches!(program[local].op, Op::Alloca { .. }));
            let is_fold = |inst| {
                inner_survey.updates.iter().any(|update| update.owns(inst))
                    && inner_survey.constructs.section_around(inst).is_some_and(|section| section.is_clause)
            };
            let uses = |&inst: &InstId| {
                program[inst]
                    .operands
                    .iter()
                    .any(|&operand| inner.address(operand).base == Operand::Param(param))
            };
            let mut uses =
                inner.insts().filter(uses).filter(|&inst| !matches!(program[inst].op, Op::Gep(_))).peekable();
            if is_local && is_folded && uses.peek().is_some() && uses.all(is_fold) {
                found.insert(param);
            }
        }
    }
    found
}

/// The local that a call passes for such a parameter, if `wanted` accepts it.
pub fn passed(
    code: &Code,
    relayed: &BTreeSet<ParamId>,
    call: InstId,
    wanted: impl Fn(InstId) -> bool,
) -> Option<Operand> {
    let program = code.program;
    let params = program[program.callee(call)?].params;
    let mut own = params
        .iter()
        .zip(program[call].arguments())
        .filter(|(_, argument)| matches!(argument, Operand::Inst(local) if wanted(*local)));
    let ((param, &local), None) = (own.next()?, own.next()) else { return None };
    (relayed.contains(&param) && program.terminator(program[call].block) != call).then_some(local)
}
