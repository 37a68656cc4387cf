//! The runtime's IR, put to use: called and inlined by passes, linked for the simulator, and compiled into
//! the native library.

mod native;

use kerf_ir::annotation::{UNREPLAYABLE, VERSION};
use kerf_ir::llvm::{Context, Linkage, Module, Position, Value};
use kerf_machine::Machine;
use kerf_runtime::{PARTS, Part};

use crate::Error;
use crate::edit::run_passes;
pub use native::{NativePart, native_parts, native_sources};

/// The source that symbol tables name for the runtime.
pub const SOURCE_NAME: &str = "kerf-runtime";

/// Stands for the number of doubles in a vector register until that is known.
const VECTOR_LANES: &str = "kerf_vector_lanes";
const BASELINE_LANES: u64 = 2;

/// Whether the runtime's layouts, which are those of 64-bit little-endian Linux, hold on `triple`. A module
/// that names no target is for the host.
pub fn supports(triple: &str) -> bool {
    const ARCHITECTURES: [&str; 7] =
        ["x86_64", "amd64", "aarch64", "arm64", "riscv64", "powerpc64le", "loongarch64"];
    let known = triple.split('-').next().is_some_and(|name| ARCHITECTURES.contains(&name));
    let narrow = triple.ends_with("x32") || triple.ends_with("ilp32");
    let other_system = ["windows", "apple", "darwin", "uefi", "bsd"].iter().any(|name| triple.contains(name));
    triple.is_empty() || known && !narrow && !other_system
}

/// The runtime's function `name`, declared in `module` if it was not there.
pub fn declare<'c>(module: &Module<'c>, name: &str) -> Value<'c> {
    module.function(name).unwrap_or_else(|| {
        let part = PARTS.iter().find(|part| defines(part, name));
        let ir = part.unwrap_or_else(|| panic!("the runtime has no {name}")).ir;
        // Parsing the whole part would take longer than compiling a small source.
        let head = format!("@{name}(");
        let declaration = |line: &str| match line.strip_prefix("define ") {
            Some(rest) => rest.contains(&head).then(|| format!("declare {}\n", rest.trim_end_matches('{'))),
            None => line.starts_with("attributes ").then(|| format!("{line}\n")),
        };
        let text: String = ir.lines().filter_map(declaration).collect();
        let part = module.context().parse(text.as_bytes(), name).expect("the runtime's IR is valid");
        let original = part.function(name).expect("the part defines it");
        let function = module.add_function(name, original.symbol_type());
        for attribute in ["nounwind", "noreturn", "cold"] {
            if original.has_attribute(Position::Function, attribute) {
                function.add_attribute(Position::Function, attribute);
            }
        }
        function
    })
}

/// Replaces each call of these runtime functions with its body. Outdates every handle into `module`.
///
/// The variables that those bodies write must be exported, or the module would get copies of its own.
pub fn inline(module: &mut Module, names: &[&str]) -> Result<(), Error> {
    for part in PARTS {
        let wanted: Vec<_> =
            names.iter().copied().filter(|name| is_missing(module, name) && defines(part, name)).collect();
        if wanted.is_empty() {
            continue;
        }
        let mut bodies = parse(module.context(), part);
        for symbol in exports(&bodies).into_iter().filter(|symbol| !names.contains(&&*symbol.name())) {
            symbol.set_linkage(Linkage::LLVMAvailableExternallyLinkage);
        }
        run_passes(&mut bodies, "elim-avail-extern,globaldce")?;
        let (program, _) = bodies.read();
        if let Some(state) = program.globals.values().find(|global| !global.exported && !global.constant) {
            return Err(Error::Bug(format!("inlining {wanted:?} would copy the variable {}", state.name)));
        }
        set_lanes(&bodies, |_| BASELINE_LANES);
        let linked: Vec<_> = exports(&bodies).iter().map(|symbol| symbol.name()).collect();
        add(module, bodies)?;
        for function in linked.iter().filter_map(|name| module.function(name)) {
            function.set_linkage(Linkage::LLVMInternalLinkage);
            inline_everywhere(function);
        }
        run_passes(module, "always-inline")?;
    }
    Ok(())
}

/// Adds the parts that a whole program calls, after its own functions, so that the simulator charges for
/// them as for any code. Outdates every handle into `module`.
pub fn link(module: &mut Module, machine: &Machine) -> Result<(), Error> {
    let called = undefined(module);
    if called.is_empty() {
        return Ok(());
    }
    let mut runtime = module.context().parse(b"", "runtime").expect("an empty module is valid");
    let mut needed = called.clone();
    while let Some(part) = PARTS.iter().find(|part| needed.iter().any(|name| defines(part, name))) {
        add(&mut runtime, parse(module.context(), part))?;
        needed.extend(undefined(&runtime));
        needed.retain(|name| !exports(&runtime).iter().any(|symbol| symbol.name() == *name));
    }
    let is_called = |name: &str| called.iter().any(|called| called == name);
    set_lanes(&runtime, |_| if machine.isa.vectorize { BASELINE_LANES } else { 1 });
    runtime.close(is_called);
    run_passes(&mut runtime, "function(sccp,simplifycfg),globaldce")?;
    for function in runtime.functions().into_iter().filter(|function| !function.is_declaration()) {
        function.add_string_attribute(Position::Function, UNREPLAYABLE, VERSION);
    }
    add(module, runtime)?;
    module.close(|name| !is_called(name));
    Ok(())
}

/// The runtime's symbols that `module` uses and lacks.
pub fn undefined(module: &Module) -> Vec<String> {
    let symbols = [module.functions(), module.globals()].concat().into_iter();
    let names = symbols.filter(|symbol| symbol.is_declaration() && symbol.is_used()).map(Value::name);
    names.filter(|name| name.starts_with("kerf_") && PARTS.iter().any(|part| defines(part, name))).collect()
}

fn is_missing(module: &Module, name: &str) -> bool {
    module.function(name).is_some_and(|function| function.is_declaration())
}

/// Looks at the text, since most programs need no part parsed.
fn defines(part: &Part, name: &str) -> bool {
    let (function, variable) = (format!("@{name}("), format!("@{name} = "));
    part.ir.lines().any(|line| {
        line.starts_with("define ") && line.contains(&function)
            || line.strip_prefix(&variable).is_some_and(|rest| !rest.starts_with("extern"))
    })
}

fn parse<'c>(llvm: &'c Context, part: &Part) -> Module<'c> {
    llvm.parse(part.ir.as_bytes(), SOURCE_NAME).expect("the runtime's IR is valid")
}

fn exports<'c>(part: &Module<'c>) -> Vec<Value<'c>> {
    let symbols = [part.functions(), part.globals(), part.aliases()].concat().into_iter();
    let defined = symbols.filter(|symbol| !symbol.is_declaration() && !symbol.name().starts_with("llvm."));
    defined.filter(|symbol| symbol.linkage() == Linkage::LLVMExternalLinkage).collect()
}

fn add<'c>(module: &mut Module<'c>, part: Module<'c>) -> Result<(), Error> {
    part.set_triple(&module.triple());
    module.link(part).map_err(|error| Error::Input(format!("cannot link kerf's runtime: {error}")))
}

fn inline_everywhere(function: Value) {
    function.remove_attribute(Position::Function, "noinline");
    function.add_attribute(Position::Function, "alwaysinline");
}

/// Answers each question for the width of vectors, given the function that asks.
fn set_lanes(part: &Module, lanes_in: impl Fn(Value) -> u64) {
    let Some(question) = part.function(VECTOR_LANES) else { return };
    for function in part.functions() {
        for call in function.instructions().filter(|inst| inst.operands().last() == Some(&question)) {
            call.replace_uses_with(call.ty().int(lanes_in(function)));
            call.erase();
        }
    }
}
