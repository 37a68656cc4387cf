//! Questions about a program that several parts of the simulator ask.

use kerf_ir::llvm::Module;
use kerf_ir::{Definition, Function, Global, InstId, Program};

/// The size of a `va_list` on the host, which is the only 64-bit target whose variadic functions can run.
pub const VA_LIST_BYTES: u64 = if cfg!(target_arch = "x86_64") { 24 } else { 32 };

pub fn reads_cycles(function: &Function) -> bool {
    ["readcyclecounter", "readsteadycounter", "x86.rdtsc"].iter().any(|name| function.is_intrinsic(name))
}

/// Whether the program defines the global, and may write it.
pub fn is_variable(global: &Global) -> bool {
    !global.constant && global.definition != Definition::Absent && !global.name.starts_with("llvm.")
}

/// Whether `inst` copies or fills a block, with the destination first and the length third.
pub fn is_block_write(program: &Program, inst: InstId) -> bool {
    program.calls_intrinsic(inst, &["memcpy", "memmove", "memset"])
}

/// Whether `inst` is a call like `setjmp`.
pub fn returns_twice(program: &Program, inst: InstId) -> bool {
    program[inst].call().is_some_and(|call| call.attributes.returns_twice)
        || program.calls_intrinsic(inst, &["eh.sjlj.setjmp"])
}

/// The tracer and rollbacks follow one stack for each thread. The error says what takes the program to another.
pub fn keeps_to_its_stack(module: &Module) -> Result<(), String> {
    let is_used = |name: &&str| module.function(name).is_some_and(|function| function.is_used());
    let switcher = ["makecontext", "swapcontext"].into_iter().find(is_used);
    switcher.map_or(Ok(()), |name| Err(format!("`{name}` switches stacks")))
}
