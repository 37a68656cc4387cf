//! The instructions and parameters at which a value begins to vary.

use std::collections::{BTreeMap, BTreeSet};

use kerf_ir::llvm::Handles;
use kerf_ir::memory::Analysis;
use kerf_ir::{FuncId, Op, Operand, Program};

use super::{Cause, Kind, Variation};
use crate::reduce::plan::carried::{carried, taken_in_turn};
use crate::reduce::plan::effects::runs_unseen_code;
use crate::reduce::survey::{Code, Regions, Survey, Turn};
use crate::walks::called_from;

const QUESTIONS: [&str; 13] = [
    "omp_get_thread_num",
    "omp_get_num_threads",
    "omp_get_max_threads",
    "omp_get_ancestor_thread_num",
    "omp_get_team_size",
    "omp_get_team_num",
    "omp_get_num_teams",
    "omp_get_num_procs",
    "omp_get_place_num",
    "omp_in_parallel",
    "pthread_self",
    "gettid",
    "sched_getcpu",
];

/// These differ only where several threads call them.
pub const GENERATORS: [&str; 8] = [
    "rand",
    "random",
    "drand48",
    "lrand48",
    "mrand48",
    "_FortranARandomNumber",
    "__kmpc_threadprivate_cached",
    "llvm.threadlocal.address.p0",
];

fn asks_about_threads(name: &str) -> bool {
    QUESTIONS.contains(&name.trim_end_matches('_'))
}

pub fn has_threads(program: &Program, regions: &Regions) -> bool {
    !regions.threads.is_empty()
        || program.functions.values().any(|function| {
            function.name.starts_with("__kmpc_")
                || function.name.starts_with("omp_")
                || function.name == "sched_getcpu"
        })
}

impl Variation {
    /// Questions about threads, generators, atomic fetches and code that is not seen.
    pub(super) fn add_calls(&mut self, analysis: &Analysis, parallel: &BTreeSet<FuncId>) {
        let program = analysis.program;
        for function in program.bodies() {
            let is_parallel = parallel.contains(&function);
            for inst in program[function].insts {
                let name = program.callee_name(inst);
                let is_foreign = || {
                    !["__kmpc_", "_Fortran", "omp_", "__cxa_"].iter().any(|family| name.starts_with(family))
                };
                let is_fetch = matches!(program[inst].op, Op::AtomicRmw | Op::CmpXchg);
                let kind = match () {
                    () if asks_about_threads(name) || is_parallel && GENERATORS.contains(&name) => {
                        Kind::Thread
                    }
                    () if is_parallel && is_fetch => Kind::Carried,
                    () if is_parallel && runs_unseen_code(analysis, inst) && is_foreign() => Kind::Unseen,
                    () => continue,
                };
                self.values.insert(Operand::Inst(inst), Cause { kind, origin: inst });
            }
        }
    }

    /// What threads bring from their earlier iterations. `lent` are the parameters that lead to a caller's own memory.
    pub(super) fn add_carried<'s, 'c: 's>(
        &mut self,
        analysis: &Analysis,
        lent: &BTreeSet<Operand>,
        surveys: impl Iterator<Item = (&'s Code<'s, 'c>, &'s Survey)>,
    ) {
        for (code, survey) in surveys {
            // What an update fetches only tells it to try again.
            survey.updates.iter().for_each(|update| _ = self.values.remove(&Operand::Inst(update.store)));
            let carried = carried(code, survey, &analysis.function(code.id), lent).into_iter();
            carried.for_each(|origin| {
                self.kept.insert(origin);
                self.raise(Operand::Inst(origin), Some(Cause { kind: Kind::Carried, origin }))
            });
        }
    }

    /// What a thread is given may be its share of the work.
    pub(super) fn add_shares(&mut self, program: &Program, regions: &Regions) {
        for &(origin, entry) in &regions.threads {
            for param in program[entry].params {
                self.raise(Operand::Param(param), Some(Cause { kind: Kind::Thread, origin }));
            }
        }
    }

    /// What a thread finds under a lock depends on which threads had it before.
    pub(super) fn add_turns(&mut self, analysis: &Analysis, handles: &Handles, turns: &[Turn]) {
        let program = analysis.program;
        let mut locked = BTreeMap::<_, BTreeSet<_>>::new();
        let turns = || turns.iter().filter(|turn| !turn.is_clause);
        turns().for_each(|turn| locked.entry(turn.function).or_default().extend(&turn.inside));
        let callees = turns().flat_map(|turn| &turn.inside).flat_map(|&inst| analysis.bodies(inst));
        for function in called_from(analysis, callees) {
            locked.entry(function).or_default().extend(program[function].insts);
        }
        for (function, inside) in locked {
            for origin in
                taken_in_turn(&Code::new(program, handles, function), &analysis.function(function), &inside)
            {
                self.raise(Operand::Inst(origin), Some(Cause { kind: Kind::Thread, origin }));
            }
        }
    }
}
