//! What is known of the whole module's threads.

use std::collections::BTreeSet;

use kerf_ir::llvm::Handles;
use kerf_ir::memory::{Analysis, Callee};
use kerf_ir::{FuncId, InstId, Op};

use super::effects::runs_unseen_code;
use super::variation::Variation;
use crate::reduce::survey::{Code, Regions, Survey, Turn};
use crate::walks::called_from;

pub struct Facts<'a> {
    pub analysis: &'a Analysis<'a>,
    /// The functions that may exchange memory with another thread, or leave by unwinding.
    synchronising: BTreeSet<FuncId>,
    /// Those that several threads are known to run at once.
    pub parallel: BTreeSet<FuncId>,
    /// Those of them in which a thread begins, or that have a parallel loop.
    pub entries: BTreeSet<FuncId>,
    pub variation: Variation,
}

impl<'a> Facts<'a> {
    pub fn new<'s, 'c: 's>(
        analysis: &'a Analysis<'a>,
        handles: &Handles,
        regions: &Regions,
        turns: &[Turn],
        surveys: impl Iterator<Item = (&'s Code<'s, 'c>, &'s Survey)> + Clone,
    ) -> Self {
        let program = analysis.program;
        let orphans = surveys
            .clone()
            .filter(|(_, survey)| !survey.constructs.loops.is_empty())
            .map(|(code, _)| code.id);
        let entries: BTreeSet<_> = regions
            .forks
            .iter()
            .chain(&regions.threads)
            .map(|fork| fork.1)
            .chain(regions.others.iter().copied())
            .chain(orphans)
            .collect();
        let parallel = called_from(analysis, entries.iter().copied());
        let variation = Variation::new(analysis, handles, regions, turns, &parallel, surveys);
        let mut facts = Self { analysis, synchronising: BTreeSet::new(), parallel, entries, variation };
        // Callees come first, and the members of a cycle all do what one does.
        for component in &analysis.calls.components {
            let members = component.members.iter().filter_map(|&member| match member {
                Callee::Function(function) => Some(function),
                Callee::Set(_) => None,
            });
            if members
                .clone()
                .flat_map(|function| program[function].insts)
                .any(|inst| facts.synchronises(handles, inst))
            {
                facts.synchronising.extend(members);
            }
        }
        facts
    }

    /// Whether another thread's accesses could be ordered before or after this thread's by the instruction.
    pub fn synchronises(&self, handles: &Handles, inst: InstId) -> bool {
        const FAMILIES: [&str; 10] = [
            "__kmpc_barrier",
            "__kmpc_critical",
            "__kmpc_end_critical",
            "__kmpc_flush",
            "__kmpc_ordered",
            "__kmpc_end_ordered",
            "omp_set_lock",
            "omp_unset_",
            "omp_set_nest_lock",
            "__atomic_",
        ];
        let program = self.analysis.program;
        match &program[inst].op {
            Op::Call(call) => {
                call.attributes.returns_twice
                    || program.callee_name(inst).contains("longjmp")
                    || FAMILIES.iter().any(|family| program.callee_name(inst).starts_with(family))
                    || runs_unseen_code(self.analysis, inst)
                    || self.analysis.bodies(inst).iter().any(|body| self.synchronising.contains(body))
            }
            _ => program[inst].flags.volatile || handles.insts[inst].orders_memory(),
        }
    }
}
