//! What is known of the whole module's threads.

use std::collections::BTreeSet;

use kerf_ir::llvm::Handles;
use kerf_ir::memory::{Access, Analysis, Behaviour, Callee, FunctionMemory, Object};
use kerf_ir::{FuncId, InstId, Op, Operand};

use super::variation::Variation;
use crate::reduce::survey::{Code, Regions, Survey, Turn, callee_name};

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

/// Functions of numbers alone, which the table of the C library lacks.
fn is_mathematics(name: &str) -> bool {
    const NAMES: &str = "cabs cacos cacosh carg casin casinh catan catanh ccos ccosh cexp clog cpow csin csinh csqrt \
                         ctan ctanh j0 j1 jn y0 y1 yn lgamma";
    let is_listed = |name| NAMES.split_whitespace().any(|listed| listed == name);
    is_listed(name) || name.strip_suffix(['f', 'l']).is_some_and(is_listed)
}

/// The bodies that a call may run.
pub fn bodies(analysis: &Analysis, site: InstId) -> Vec<FuncId> {
    match analysis.program[site].call().and_then(|_| analysis.bodies_called(site)) {
        Some(Callee::Function(function)) => vec![function],
        Some(Callee::Set(set)) => analysis.calls.sets[set].bodies.clone(),
        None => Vec::new(),
    }
}

/// These functions and all that they may call.
pub fn called_from(analysis: &Analysis, mut pending: Vec<FuncId>) -> BTreeSet<FuncId> {
    let mut reached = BTreeSet::new();
    while let Some(function) = pending.pop() {
        if reached.insert(function) {
            pending.extend(analysis.program[function].insts.iter().flat_map(|inst| bodies(analysis, inst)));
        }
    }
    reached
}

/// Whether the access is to memory that this call made and no other thread is given.
pub fn is_private(code: &Code, memory: &FunctionMemory, access: &Access) -> bool {
    let (program, objects) = (code.program, &memory.analysis.points_to.objects);
    let base = access.place.as_ref().map(|place| code.address(place.pointer).base);
    // An allocation that is reached through a shared pointer, as after `omp single`, is the whole team's.
    let is_fetched = matches!(base, Some(Operand::Inst(load)) if matches!(program[load].op, Op::Load(_))
        && !memory.accesses(load).iter().all(|holder| memory.is_to_own_frame(holder)));
    access.targets.is_complete()
        && access.targets.iter().all(|(object, _)| match objects[object].object {
            Object::Local(site) => program.function_of(site) == code.id,
            Object::Heap(site) => program.function_of(site) == code.id && !is_fetched,
            _ => false,
        })
}

/// Whether a call may run code of which nothing is known, and which may use memory beyond its arguments.
pub fn runs_unseen_code(analysis: &Analysis, site: InstId) -> bool {
    let program = analysis.program;
    let Some(call) = program[site].call() else { return false };
    let is_opaque = match program.callee(site) {
        Some(callee) => {
            let function = &program[callee];
            matches!(analysis.behaviour(callee), Behaviour::Opaque)
                && function.intrinsic().is_none()
                && !is_mathematics(&function.name)
        }
        None => analysis.may_run_no_body(site),
    };
    is_opaque && call.attributes.memory.other().any()
}

/// Whether a call is of a function of the C library that touches nothing of the program's.
pub fn only_computes(analysis: &Analysis, site: InstId) -> bool {
    let program = analysis.program;
    let Some(callee) = program.callee(site) else { return false };
    let is_known = matches!(analysis.behaviour(callee), Behaviour::Library(model) if model.is_stateless())
        || !program[callee].has_body() && is_mathematics(&program[callee].name);
    is_known && program[site].arguments().iter().all(|&argument| !program.type_of(argument).is_pointer())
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
        let parallel = called_from(analysis, entries.iter().copied().collect());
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
                    || callee_name(program, inst).contains("longjmp")
                    || FAMILIES.iter().any(|family| callee_name(program, inst).starts_with(family))
                    || runs_unseen_code(self.analysis, inst)
                    || bodies(self.analysis, inst).iter().any(|body| self.synchronising.contains(body))
            }
            _ => program[inst].flags.volatile || handles.insts[inst].orders_memory(),
        }
    }
}
