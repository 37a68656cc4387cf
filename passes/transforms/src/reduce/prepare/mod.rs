//! The one fixed preparation. None of it uses type tags, lifetime markers or a cost model, so it gives the same
//! sums from what a front end writes for `-O0` and for `-O3`. It touches only functions that may hold a sum.

mod borrowed;
mod clauses;
mod inline;
mod loops;
mod pin;
mod shapes;
mod twins;

use std::collections::BTreeSet;

use kerf_ir::llvm::{Handles, Module, Position, Value};
use kerf_ir::{Program, annotation};

use super::operations::{callee_name, is_addition, is_order_sensitive, may_loop, uses_threads};
use super::survey::is_mark;
use crate::Error;
use crate::edit::{calls_of, run_passes_on};
pub use clauses::has_clauses;
pub use inline::expose;
pub use pin::pin;

/// What is known of a module before it is pinned.
pub struct Input {
    /// LLVM has already optimised it, so its loops need not be those of the source.
    pub optimised: bool,
    /// The functions in which LLVM has then been free to reorder additions.
    pub reassociated: Names,
    /// The runtime exists for its target.
    pub supported: bool,
}

impl Input {
    pub fn of(module: &Module, supported: bool) -> Self {
        let functions = module.functions();
        let optimised = functions.iter().any(|function| function.has_local_unnamed_address());
        let reassociates = |inst: Value| is_addition(inst) && inst.may_reassociate();
        let loose =
            functions.into_iter().filter(|&function| optimised && function.instructions().any(reassociates));
        Self { optimised, reassociated: loose.map(Value::name).collect(), supported }
    }
}

pub fn forbid_inlining(function: Value) {
    function.add_attribute(Position::Function, "noinline");
    for site in calls_of(function) {
        site.remove_attribute(Position::Function, "alwaysinline");
    }
}

/// Whether a function is worth a survey.
pub fn may_hold_sum(function: Value) -> bool {
    let any = |test: fn(Value) -> bool| function.instructions().any(test);
    !function.is_declaration()
        && !function.has_attribute(Position::Function, annotation::SUMS)
        && !borrowed::is_borrowed(function)
        && (may_loop(function) && any(is_addition)
            || any(is_order_sensitive) && any(uses_threads)
            || any(|inst| callee_name(inst) == "__kmpc_taskred_init")
            || function.has_local_unnamed_address() && any(is_addition))
}

/// Functions by their names, which outlast LLVM's passes as handles do not.
pub type Names = BTreeSet<String>;

pub fn run_on(module: &mut Module, names: &Names, passes: &str) -> Result<(), Error> {
    run_passes_on(module, passes, |function| names.contains(&function.name()))
}

fn summing_functions(module: &Module) -> Names {
    module.functions().into_iter().filter(|&function| may_hold_sum(function)).map(Value::name).collect()
}

/// Brings every sum to the form that the survey knows. Returns the functions whose reduction clauses it opened.
pub fn normalise(module: &mut Module, input: &Input, keeping_clauses: &Names) -> Result<Names, Error> {
    const TIDY: &str = "sroa,instsimplify,jump-threading,unreachableblockelim,adce";
    let names = summing_functions(module);
    if names.is_empty() {
        return Ok(names);
    }
    let opened = clauses::open(module, &names, keeping_clauses);
    run_on(module, &opened, TIDY)?;
    // Where no path leads, a value may be its own operand.
    run_on(module, &names, "unreachableblockelim")?;
    for function in names.iter().filter_map(|name| module.function(name)) {
        shapes::simplify(module, function, input.optimised);
    }
    run_on(module, &names, &format!("{TIDY},correlated-propagation,sroa"))?;
    if input.optimised {
        names.iter().filter_map(|name| module.function(name)).for_each(twins::merge);
    }
    loops::untangle(module, &names);
    run_on(module, &names, "loop-simplify,lcssa")?;
    if loops::pin_order(module, &names) {
        run_on(module, &names, "lcssa")?;
    }
    Ok(opened)
}

/// Erases what `KERF_PRECISE_REDUCTION` left.
pub fn remove_marks(program: &Program, handles: &Handles) {
    for mark in
        program.insts.ids().iter().filter(|&inst| is_mark(program, inst)).map(|inst| handles.insts[inst])
    {
        mark.replace_uses_with(mark.operands()[0]);
        mark.erase();
    }
}
