//! What an access or a call can touch, as far as sums are concerned.

use kerf_ir::memory::{Access, Analysis, Behaviour, FunctionMemory, Object};
use kerf_ir::{InstId, Op, Operand};

use crate::reduce::survey::Code;

/// Functions of numbers alone, which the table of the C library lacks.
fn is_mathematics(name: &str) -> bool {
    const NAMES: &str = "cabs cacos cacosh carg casin casinh catan catanh ccos ccosh cexp clog cpow csin csinh csqrt \
                         ctan ctanh j0 j1 jn y0 y1 yn lgamma";
    let is_listed = |name| NAMES.split_whitespace().any(|listed| listed == name);
    is_listed(name) || name.strip_suffix(['f', 'l']).is_some_and(is_listed)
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
