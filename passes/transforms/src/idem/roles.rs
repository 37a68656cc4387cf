//! The functions that need more than cuts between their own accesses, or may have none.

use globset::GlobSet;
use kerf_ir::memory::{Analysis, CallGraph, Callee};
use kerf_ir::{FuncId, InstId, Op, Table};

use super::BLOCK_WRITES;

use super::firmware::{Uncut, uncut_functions};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exemption {
    /// The hook, or something that it calls: a cut there would recurse.
    Hook,
    Naked,
    Excluded,
    Uncut(Uncut),
    /// Windows exception handling, where a call needs a funclet's token.
    Funclets,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Role {
    pub exemption: Option<Exemption>,
    /// Code with no cuts may call it, so a region that it opens must not run on past its return.
    pub returns_to_uncut: bool,
    /// It runs before or after `main`, with the library's start-up or exit code on either side.
    pub outside_main: bool,
    /// It is `main`, and exit handlers follow it.
    pub before_handlers: bool,
    /// It may end in a `musttail` call that cannot be replayed, which leaves the closing cut to its caller.
    pub leaves_open: bool,
}

pub struct Roles(Table<FuncId, Role>);

impl std::ops::Index<FuncId> for Roles {
    type Output = Role;

    fn index(&self, function: FuncId) -> &Role {
        &self.0[function]
    }
}

impl Roles {
    pub fn new(analysis: &Analysis, excluded: &GlobSet) -> Self {
        let (program, calls) = (analysis.program, &analysis.calls);
        let uncut = uncut_functions(program);
        let mut roles = Table::from_fn(program.functions.ids(), |id| {
            let function = &program[id];
            let exemption = match function {
                _ if function.attributes.naked => Some(Exemption::Naked),
                _ if function.has_body() && excluded.is_match(&function.name) => Some(Exemption::Excluded),
                _ if function.insts.iter().any(|inst| matches!(program[inst].op, Op::Funclet)) => {
                    Some(Exemption::Funclets)
                }
                _ => uncut[id].filter(|_| function.has_body()).map(Exemption::Uncut),
            };
            Role {
                exemption,
                before_handlers: function.name == "main" && calls.has_exit_handlers,
                ..Role::default()
            }
        });

        // Among named callees are also those that the linker might replace, and usually does not.
        let callees = |function: FuncId| {
            let through_pointers =
                calls.callees(Callee::Function(function)).filter_map(|callee| match callee {
                    Callee::Set(set) if set != CallGraph::OUTSIDE => {
                        Some(calls.sets[set].bodies.iter().copied())
                    }
                    _ => None,
                });
            program[function]
                .insts
                .iter()
                .filter_map(|inst| program.callee(inst))
                .chain(through_pointers.flatten())
        };
        let mut pending: Vec<_> = program.bodies().filter(|&id| program[id].is_hook()).collect();
        while let Some(function) = pending.pop() {
            if roles[function].exemption.replace(Exemption::Hook) != Some(Exemption::Hook) {
                pending.extend(callees(function).filter(|&callee| program[callee].has_body()));
                // The code generator turns these intrinsics into calls, which the module may define.
                if callees(function).any(|callee| program[callee].name.starts_with("llvm.mem")) {
                    let copies = |name: &str| BLOCK_WRITES.contains(&name) || name.starts_with("__aeabi_mem");
                    pending.extend(program.bodies().filter(|&id| copies(&program[id].name)));
                }
            }
        }

        let uncut: Vec<_> = program.bodies().filter(|&id| roles[id].exemption.is_some()).collect();
        for function in
            uncut.into_iter().flat_map(callees).chain(analysis.points_to.callbacks.iter().copied())
        {
            roles[function].returns_to_uncut = true;
        }
        calls.outside_main.iter().for_each(|&function| roles[function].outside_main = true);

        let must_tail = |&inst: &InstId| program[inst].is_must_tail();
        let tail_calls: Vec<_> =
            program.bodies().flat_map(|id| analysis.evolution(id).insts()).filter(must_tail).collect();
        let exempt_callee =
            |site| program.callee(site).is_none_or(|callee| roles[callee].exemption.is_some());
        let any_exempt = roles.values().any(|role| role.exemption.is_some());
        if tail_calls.iter().any(|&site| !analysis.is_replayable(site) || any_exempt && exempt_callee(site)) {
            tail_calls.iter().for_each(|&site| roles[program.function_of(site)].leaves_open = true);
        }
        Self(roles)
    }
}
