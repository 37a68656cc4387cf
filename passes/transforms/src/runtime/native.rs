//! The runtime as object files, with its kernels compiled once for each instruction set.

use kerf_ir::Predicate;
use kerf_ir::llvm::{CodegenLevel, Context, Linkage, Module, Position, TargetMachine, Value};
use kerf_runtime::PARTS;

use super::{BASELINE_LANES, add, exports, inline_everywhere, parse, set_lanes, supports};
use crate::Error;
use crate::edit::run_passes;

/// Ends the name of a function that is compiled for each instruction set.
const PER_ISA: &str = "_per_isa";

/// Defines [`WIDEST`].
const X86_DETECTION: &str = include_str!("x86_64.ll");
/// Returns the `lanes` of the best instruction set that the processor has and `KERF_ISA` allows.
const WIDEST: &str = "widest_vectors";

struct InstructionSet {
    name: &'static str,
    lanes: u64,
    features: &'static str,
}

const X86_SETS: [InstructionSet; 3] = [
    InstructionSet { name: "avx512", lanes: 8, features: "+avx512f,+avx512dq,+avx512vl,+avx2,+fma" },
    InstructionSet { name: "avx2", lanes: 4, features: "+avx2,+fma" },
    InstructionSet { name: "baseline", lanes: BASELINE_LANES, features: "+sse2" },
];

/// A part of the runtime, ready to be compiled for one target.
pub struct NativePart<'c> {
    pub name: &'static str,
    pub module: Module<'c>,
}

/// The texts that decide what [`native_parts`] returns for a target, this file's among them.
pub fn native_sources() -> Vec<&'static str> {
    PARTS.iter().map(|part| part.ir).chain([X86_DETECTION, include_str!("native.rs")]).collect()
}

/// Every part for `triple`, not yet optimised for it.
pub fn native_parts<'c>(llvm: &'c Context, triple: &str) -> Result<Vec<NativePart<'c>>, Error> {
    if !supports(triple) {
        return Err(Error::Input(format!(
            "kerf's runtime needs 64-bit little-endian Linux, which {triple} is not"
        )));
    }
    let target = TargetMachine::for_codegen(triple, "", "", CodegenLevel::LLVMCodeGenLevelDefault);
    let target = target.map_err(|error| Error::Input(error.0))?;
    let prepare = |part: &kerf_runtime::Part| {
        let mut module = parse(llvm, part);
        target.adopt(&module);
        let sets = if triple.starts_with("x86_64") { &X86_SETS[..] } else { &[] };
        if !sets.is_empty() {
            specialise(&mut module, sets)?;
        }
        set_lanes(&module, |function| {
            let features = function.string_attribute(Position::Function, "target-features");
            let set = sets.iter().find(|set| Some(set.features) == features.as_deref());
            set.map_or(BASELINE_LANES, |set| set.lanes)
        });
        Ok(NativePart { name: part.name, module })
    };
    PARTS.iter().map(prepare).collect()
}

/// Gives each kernel a copy for every one of `sets`, and a body that chooses among them.
fn specialise(module: &mut Module, sets: &[InstructionSet]) -> Result<(), Error> {
    let names = exports(module).into_iter().map(Value::name);
    let kernels: Vec<_> = names.filter(|name| name.ends_with(PER_ISA)).collect();
    if kernels.is_empty() {
        return Ok(());
    }
    let llvm = module.context();
    add(module, llvm.parse(X86_DETECTION.as_bytes(), "x86_64.ll").expect("it is valid"))?;
    let widest = module.function(WIDEST).expect("just linked");
    widest.set_linkage(Linkage::LLVMInternalLinkage);
    let builder = llvm.builder();
    let forward = |from: Value, to: Value| {
        let result = builder.call(to, &from.params());
        builder.ret((result.ty() != llvm.void_type()).then_some(result));
    };
    for name in &kernels {
        let kernel = module.function(name).expect("listed above");
        let add_function = |name: &str| {
            let function = module.add_function(name, kernel.symbol_type());
            function.add_attribute(Position::Function, "nounwind");
            function
        };
        kernel.set_name("");
        kernel.set_linkage(Linkage::LLVMInternalLinkage);
        inline_everywhere(kernel);
        let chooser = add_function(name);
        kernel.replace_uses_with(chooser);
        let mut choosing = chooser.append_block("");
        builder.position_at_end(choosing);
        let lanes = builder.call(widest, &[]);
        for set in sets {
            let copy = add_function(&format!("{name}.{}", set.name));
            copy.set_linkage(Linkage::LLVMInternalLinkage);
            copy.add_attribute(Position::Function, "noinline");
            copy.add_string_attribute(Position::Function, "target-features", set.features);
            copy.add_string_attribute(
                Position::Function,
                "prefer-vector-width",
                &(set.lanes * 64).to_string(),
            );
            builder.position_at_end(copy.append_block(""));
            forward(copy, kernel);

            let (chosen, next) = (chooser.append_block(""), chooser.append_block(""));
            builder.position_at_end(choosing);
            builder.branch(builder.compare(Predicate::Eq, lanes, lanes.ty().int(set.lanes)), chosen, next);
            builder.position_at_end(chosen);
            forward(chooser, copy);
            choosing = next;
        }
        builder.position_at_end(choosing);
        builder.unreachable();
    }
    run_passes(module, "always-inline")
}
