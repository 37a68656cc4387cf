//! Finds what is out of reach but depends on an order all the same, so that it can be reported.

use std::collections::BTreeSet;

use kerf_ir::{BinaryOp, InstId, Op, Operand, Program};

use super::marks::Marks;
use super::{Planner, Scope};
use crate::reduce::Reduce;
use crate::reduce::operations::rounds;
use crate::reduce::remarks::{Finding, Outcome, Refusal};
use crate::reduce::survey::{Overlap, Update, is_combiner};

/// So many additions in a row, in optimised code, are taken for a loop.
const UNROLLED: usize = 4;

/// Whether a call has a library sum reals in an order of its own.
fn is_library_sum(program: &Program, call: InstId) -> bool {
    const STANDARD: [&str; 4] =
        ["_ZSt6reduce", "_ZSt16transform_reduce", "_ZNSt3__16reduce", "_ZNSt3__116transform_reduce"];
    const FORTRAN: [&str; 7] =
        ["SumReal", "SumDim", "CppSumComplex", "DotProductReal", "CppDotProductComplex", "Norm2", "Matmul"];
    const MPI: [&str; 5] = ["mpi_allreduce", "mpi_iallreduce", "mpi_reduce", "mpi_ireduce", "mpi_scan"];
    let (name, caller) = (program.callee_name(call), &program[program.function_of(call)].name);
    let is_standard = |name: &str| STANDARD.iter().any(|family| name.starts_with(family));
    let is_tbb = |name: &str| name.contains("3tbb") && name.contains("15parallel_reduce");
    let is_real = program[program[call].ty].is_float();
    // Open MPI names its types and operations; another implementation's numbers say nothing.
    let is_exact = |&argument: &Operand| match argument {
        Operand::Global(global) => ["_int", "_long", "_unsigned", "_op_max", "_op_min"].iter().any(|word| {
            program[global].name.starts_with("ompi_")
                && program[global].name.contains(word)
                && !program[global].name.contains("double")
        }),
        _ => false,
    };
    is_real && (is_standard(name) && !is_standard(caller) || is_tbb(name) && !is_tbb(caller))
        || name.strip_prefix("_FortranA").is_some_and(|name| {
            FORTRAN.iter().any(|family| name.starts_with(family))
                && !name.contains("Integer")
                && !name.contains("Logical")
        })
        || name.len() < 32
            && MPI.iter().any(|family| name.to_lowercase().starts_with(family))
            && !program[call].arguments().iter().any(is_exact)
}

pub fn in_module(options: &Reduce, program: &Program, marks: &Marks) -> Vec<Finding> {
    let calls = program.insts.ids().iter().filter(|&inst| {
        options.scope != Scope::Marked && program[inst].call().is_some() && is_library_sum(program, inst)
    });
    let left = |at, shape, refusal| Finding { at, shape, outcome: Outcome::Left(refusal), matters: true };
    let calls = calls.map(|call| left(call, "library", Refusal::Library(call)));
    calls.chain(marks.idle.iter().map(|&mark| left(mark, "loop", Refusal::NoLoop))).collect()
}

impl Planner<'_, '_> {
    /// `updates` have all been decided.
    pub(super) fn report_others(&mut self, updates: &[&Update]) {
        let (code, program, constructs) = (self.code, self.code.program, &self.survey.constructs);
        let has_closed_clause = code.insts().any(|inst| code.callee(inst).starts_with("__kmpc_reduce"));
        let (mut found, owned) =
            (Vec::new(), BTreeSet::from_iter(updates.iter().flat_map(|update| [update.load, update.store])));
        for inst in code.insts().filter(|inst| !owned.contains(inst)) {
            let (shape, is_sensitive) = match (&program[inst].op, constructs.section_around(inst)) {
                (Op::AtomicRmw, _) => ("atomic", code.handles.insts[inst].atomic_arithmetic().is_some()),
                (Op::CmpXchg, _) => (
                    "atomic",
                    code.is_worked_out(program[inst].operands[2], |old| {
                        Operand::Inst(old) == program[inst].operands[1]
                    }),
                ),
                (Op::Store(_), Some(section)) => {
                    let is_old = |old| {
                        code.is_plain_load(old)
                            && section.inside.contains(&old)
                            && code.overlap(old, inst) == Overlap::Evident
                    };
                    (
                        if section.is_clause { "clause" } else { "critical" },
                        code.is_worked_out(program[inst].operands[0], is_old),
                    )
                }
                _ if code.callee(inst).starts_with("__atomic_compare_exchange") => {
                    let mut retried = code.loops_around(inst).take(1).flat_map(|id| code.loop_insts(id));
                    ("atomic", retried.any(|inst| rounds(code.handles.insts[inst])))
                }
                _ => continue,
            };
            if is_sensitive {
                found.push((
                    inst,
                    shape,
                    if has_closed_clause && shape == "atomic" { Refusal::Teams } else { Refusal::NotASum },
                ));
            }
        }
        for section in &constructs.sections {
            let shape = if section.is_clause { "clause" } else { "critical" };
            found.extend(code.chooses_by_reals(&section.inside).map(|inst| (inst, shape, Refusal::Choice)));
            // A fold that stays a call, as one of a large type does.
            let combines = |&&inst: &&InstId| is_combiner(code.callee(inst));
            found.extend(section.inside.iter().find(combines).map(|&inst| (inst, shape, Refusal::NotASum)));
        }
        // Such a function's partial sums have been reported where they begin.
        let is_told =
            self.has_warned()
                && (has_closed_clause
                    || self.survey.refused.iter().any(|cycle| {
                        matches!(cycle.2, Refusal::Type(_) | Refusal::Vector | Refusal::Strict)
                    }));
        for (inst, shape, refusal) in found.into_iter().filter(|_| !is_told) {
            self.leave(inst, shape, true, self.marks.has(code, inst), refusal);
        }
        if self.input.optimised {
            self.report_unrolled();
        }
    }

    fn report_unrolled(&mut self) {
        let (code, program) = (self.code, self.code.program);
        let is_add = |inst: InstId| matches!(program[inst].op, Op::Binary(BinaryOp::FAdd | BinaryOp::FSub));
        let next = |&inst: &InstId| match code.users(inst) {
            &[user] if is_add(user) && program[user].location == program[inst].location => Some(user),
            _ => None,
        };
        let mut seen = BTreeSet::new();
        for first in code.insts().filter(|&inst| is_add(inst)) {
            let chain: Vec<_> =
                std::iter::successors(Some(first), next).take_while(|&inst| seen.insert(inst)).collect();
            let is_in_cycle = self.survey.webs.iter().any(|web| web.values.contains(&first))
                || self.findings.iter().any(|finding| chain.contains(&finding.at));
            if chain.len() >= UNROLLED && !is_in_cycle && self.iteration_around(first).is_none() {
                self.leave(first, "loop", false, self.marks.has(code, first), Refusal::Unrolled);
            }
        }
    }
}
