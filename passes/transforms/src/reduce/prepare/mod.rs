//! The one fixed preparation. None of it uses type tags, lifetime markers or a cost model, so it gives the same
//! sums from what a front end writes for `-O0` and for `-O3`. It touches only functions that may hold a sum.

mod borrowed;
mod clauses;
mod inline;
mod loops;
mod pin;
mod shapes;
mod twins;

use kerf_ir::llvm::{Handles, Module, Opcode, PassOptions, Position, Value};
use kerf_ir::{Program, annotation};
use rustc_hash::FxHashSet;

use super::survey::is_mark;
use crate::Error;
pub use clauses::has_clauses;
pub use inline::expose;
pub use pin::pin;

/// What is known of a module before it is pinned.
pub struct Input {
    /// LLVM has already optimised it, so its loops need not be those of the source.
    pub optimised: bool,
    /// The functions in which LLVM has then been free to reorder additions.
    pub reassociated: FxHashSet<String>,
    /// The runtime exists for its target.
    pub supported: bool,
}

impl Input {
    pub fn of(module: &Module, supported: bool) -> Self {
        let functions = module.functions();
        let optimised = functions.iter().any(|function| function.has_local_unnamed_address());
        let reassociates = |inst: Value| is_addition(inst) && inst.may_reassociate();
        let loose =
            functions.into_iter().filter(|&function| optimised && instructions(function).any(reassociates));
        Self { optimised, reassociated: loose.map(Value::name).collect(), supported }
    }
}

pub fn instructions(function: Value) -> impl Iterator<Item = Value> {
    function.blocks().into_iter().flat_map(|block| block.instructions())
}

fn callee_name(inst: Value) -> String {
    inst.named_callee().map(Value::name).unwrap_or_default()
}

pub fn is_addition(inst: Value) -> bool {
    const INTRINSICS: [&str; 6] = [
        "llvm.fmuladd.",
        "llvm.fma.",
        "llvm.vector.reduce.fadd.",
        "llvm.experimental.constrained.fadd.",
        "llvm.experimental.constrained.fsub.",
        "llvm.experimental.constrained.fmuladd.",
    ];
    match inst.opcode() {
        Opcode::LLVMFAdd | Opcode::LLVMFSub => true,
        Opcode::LLVMAtomicRMW => inst.atomic_arithmetic().is_some(),
        Opcode::LLVMCall => {
            let name = callee_name(inst);
            INTRINSICS.iter().any(|family| name.starts_with(family))
        }
        _ => false,
    }
}

pub fn rounds(inst: Value) -> bool {
    const STRICT: [&str; 3] = ["fmul.", "fdiv.", "fma."];
    is_addition(inst)
        || matches!(inst.opcode(), Opcode::LLVMFMul | Opcode::LLVMFDiv)
        || callee_name(inst)
            .strip_prefix("llvm.experimental.constrained.")
            .is_some_and(|name| STRICT.iter().any(|family| name.starts_with(family)))
}

pub fn forbid_inlining(function: Value) {
    function.add_attribute(Position::Function, "noinline");
    for site in function.used_by().into_iter().filter(|user| user.named_callee() == Some(function)) {
        site.remove_attribute(Position::Function, "alwaysinline");
    }
}

/// Whether the order in which threads get to an instruction could affect a real result.
fn is_order_sensitive(inst: Value) -> bool {
    rounds(inst) || inst.opcode() == Opcode::LLVMFCmp
}

fn uses_threads(inst: Value) -> bool {
    const FAMILIES: [&str; 4] = ["__kmpc_", "omp_set_", "pthread_", "__atomic_"];
    let name = callee_name(inst);
    matches!(inst.opcode(), Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg)
        || FAMILIES.iter().any(|family| name.starts_with(family))
}

/// Whether a branch goes back in the text, as one of any loop must.
fn may_loop(function: Value) -> bool {
    let mut passed = FxHashSet::default();
    function.blocks().into_iter().any(|block| {
        passed.insert(block);
        block.successors().iter().any(|successor| passed.contains(successor))
    })
}

/// Whether a function is worth a survey.
pub fn may_hold_sum(function: Value) -> bool {
    let any = |test: fn(Value) -> bool| instructions(function).any(test);
    !function.is_declaration()
        && !function.has_attribute(Position::Function, annotation::SUMS)
        && !borrowed::is_borrowed(function)
        && (may_loop(function) && any(is_addition)
            || any(is_order_sensitive) && any(uses_threads)
            || any(|inst| callee_name(inst) == "__kmpc_taskred_init")
            || function.has_local_unnamed_address() && any(is_addition))
}

fn summing_functions(module: &Module) -> Vec<String> {
    module.functions().into_iter().filter(|&function| may_hold_sum(function)).map(Value::name).collect()
}

/// Runs LLVM's function passes on the named functions, `optnone` or not, and on no others.
pub fn run_on(module: &mut Module, names: &[String], pipeline: &str) -> Result<(), Error> {
    if names.is_empty() {
        return Ok(());
    }
    let names: FxHashSet<_> = names.iter().collect();
    let bodies = module.functions().into_iter().filter(|function| !function.is_declaration());
    let toggled: Vec<_> = bodies
        .filter(|function| {
            names.contains(&function.name()) == function.has_attribute(Position::Function, "optnone")
        })
        .collect();
    let toggle = || {
        for function in &toggled {
            match function.has_attribute(Position::Function, "optnone") {
                true => function.remove_attribute(Position::Function, "optnone"),
                false => function.add_attribute(Position::Function, "optnone"),
            }
        }
    };
    toggle();
    let outcome = module.run_passes(&format!("function({pipeline})"), PassOptions::default());
    toggle();
    outcome.map_err(|error| Error::Bug(error.0))
}

/// Brings every sum to the form that the survey knows. Returns the functions whose reduction clauses it opened.
pub fn normalise(
    module: &mut Module,
    input: &Input,
    keeping_clauses: &[String],
) -> Result<Vec<String>, Error> {
    const TIDY: &str = "sroa,instsimplify,jump-threading,unreachableblockelim,adce";
    let names = summing_functions(module);
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let opened = clauses::open(module, &names, keeping_clauses);
    if !opened.is_empty() {
        run_on(module, &opened, TIDY)?;
    }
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
