//! Makes a module into an object file that runs on one thread of this host.
//!
//! The processor is the one that the IR names, or the architecture's first, and never the host's, so
//! results do not depend on where they are computed.

use kerf_ir::llvm::{
    CodegenLevel, Handles, Linkage, Module, Opcode, PassOptions, Position, TargetMachine, Value,
};
use kerf_ir::{Function, InstId, Op, Program, TypeKind};

use crate::Error;
use crate::engine::{CYCLES, ROUTE, START};
use crate::firmware::{self, Narrowing, Outcome};
use crate::instrument::call_named;
use crate::layout::refused_address;
use crate::queries::reads_cycles;

/// 64-bit little-endian architectures, which lay out C's types alike, with their intrinsics' prefixes.
const ARCHITECTURES: [(&str, &str); 5] = [
    ("x86_64", "x86."),
    ("aarch64", "aarch64."),
    ("riscv64", "riscv."),
    ("powerpc64le", "ppc."),
    ("loongarch64", "loongarch."),
];

/// What differs between those architectures without showing in a signature: the layout of `struct stat`,
/// the floating-point environment, a complex argument that is passed as two numbers, and a `long double` that is a `double`.
const UNPORTABLE: &str = "
    stat fstat lstat fstatat stat64 fstat64 lstat64 fstatat64
    feclearexcept fedisableexcept feenableexcept fegetenv fegetexcept fegetexceptflag fegetmode fegetround
    feholdexcept feraiseexcept fesetenv fesetexcept fesetexceptflag fesetmode fesetround fetestexcept
    fetestexceptflag feupdateenv
    cabs cabsf carg cargf cimag cimagf creal crealf
    nexttoward nexttowardf nexttowardl";

pub struct Host {
    target: TargetMachine,
    /// The prefix of the intrinsics of the module's architecture, if that is not the host's.
    foreign: Option<&'static str>,
    /// The module's pointers have 32 bits.
    pub is_narrow: bool,
}

#[derive(Default)]
pub struct Adapted {
    pub weak_symbols: Vec<String>,
    /// The message for each refused address that the code now calls.
    pub refusals: Vec<String>,
}

fn architecture(triple: &str) -> &str {
    match triple.split('-').next().unwrap_or_default() {
        "arm64" => "aarch64",
        "amd64" => "x86_64",
        name => name,
    }
}

impl Host {
    /// Gives a module that has no data layout the host's.
    pub fn for_module(module: &Module) -> Result<Self, Error> {
        let (triple, host_triple) = (module.triple(), TargetMachine::host_triple());
        let refuse = |reason| Error::Target { triple: triple.clone(), reason };
        let (mut foreign, is_narrow) = (None, firmware::is_narrow(&triple));
        if is_narrow {
            foreign = Some(if triple.starts_with("riscv") { "riscv." } else { "arm." });
        } else if !triple.is_empty() {
            if ["windows", "apple", "darwin", "uefi"].iter().any(|system| triple.contains(system)) {
                return Err(refuse("it needs Linux's C library; compile the program for this host"));
            }
            let known = ARCHITECTURES.iter().find(|known| known.0 == architecture(&triple));
            let is_mixed = triple.ends_with("x32") || triple.ends_with("ilp32");
            let &(name, prefix) = known.filter(|_| !is_mixed).ok_or_else(|| {
                refuse("only 64-bit little-endian targets and 32-bit Arm and RISC-V can run; compile the program for this host")
            })?;
            foreign = (name != architecture(&host_triple)).then_some(prefix);
        }
        // With no optimisation, code takes a quarter of the time to make and half as long again to run.
        let level = CodegenLevel::LLVMCodeGenLevelLess;
        let target = TargetMachine::for_codegen(&host_triple, "", "", level)?;
        if module.data_layout().is_empty() {
            target.adopt(module);
        }
        Ok(Self { target, foreign, is_narrow })
    }

    /// Outdates `handles`.
    pub fn adapt<'c>(&self, module: &Module<'c>, program: &Program, handles: &Handles<'c>) -> Adapted {
        let mut adapted = Adapted::default();
        let narrowing = self.is_narrow.then(|| Narrowing::start(module, program, handles));
        for inst in program.insts.ids() {
            let refusal = match narrowing
                .as_ref()
                .filter(|_| !calls_unportable(program, inst))
                .map(|narrowing| narrowing.instruction(inst))
            {
                Some(Outcome::Replaced) => continue,
                Some(Outcome::Refused(message)) => Some(message),
                Some(Outcome::Kept) | None => self.refusal(program, inst),
            };
            match refusal {
                Some(message) => refuse(module, handles.insts[inst], &mut adapted.refusals, message),
                None => adapt_instruction(module, program, handles, inst),
            }
        }
        for (id, function) in program.functions.iter() {
            self.adapt_function(module, function, handles.functions[id]);
        }
        for &global in handles.globals.values() {
            adapt_global(module, global);
        }
        narrowing.into_iter().for_each(Narrowing::finish);
        module.remove_assembly();
        module.close(|name| name == START);
        let symbols = [module.functions(), module.globals()].concat();
        let weak = symbols.iter().filter(|symbol| symbol.linkage() == Linkage::LLVMExternalWeakLinkage);
        adapted.weak_symbols = weak.map(|symbol| symbol.name()).collect();
        adapted
    }

    /// `quickly` gives up the code's speed for that of compiling.
    pub fn compile(&self, module: &mut Module, quickly: bool) -> Result<Vec<u8>, Error> {
        self.target.adopt(module);
        // Only lines are read back, and describing variables can take as long as the code.
        module.run_passes("globaldce,strip-nonlinetable-debuginfo", PassOptions::default())?;
        pin_loads(module);
        module.verify().map_err(Error::Bug)?;
        if !quickly {
            return Ok(self.target.compile(module)?);
        }
        let quick = TargetMachine::for_codegen(&module.triple(), "", "", CodegenLevel::LLVMCodeGenLevelNone)?;
        Ok(quick.compile(module)?)
    }

    /// Why the run must end if it comes to `inst`.
    fn refusal(&self, program: &Program, inst: InstId) -> Option<String> {
        let data = &program[inst];
        let for_target = |what: &str| {
            format!("cannot simulate {what} in IR for {}; compile the program for this host", program.triple)
        };
        if matches!(data.op, Op::VaArg) && self.foreign.is_some() {
            return Some(for_target("`va_arg`"));
        }
        if let Some(text) = program.assembly(inst) {
            let first =
                text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'))?;
            return Some(format!("cannot simulate the inline assembly `{first}`"));
        }
        let callee = &program[program.callee(inst)?];
        let is_intrinsic_of = |prefix| callee.intrinsic().is_some_and(|name| name.starts_with(prefix));
        if ["x86.rdrand", "x86.rdseed", "x86.rdtscp", "x86.rdpid", "x86.rdpmc"]
            .into_iter()
            .any(is_intrinsic_of)
        {
            return Some(format!("cannot simulate `{}`: it reads the host's processor", callee.name));
        }
        let passes_unportably = is_passed_unportably(program, &program[data.ty])
            || data
                .arguments()
                .iter()
                .any(|&argument| is_passed_unportably(program, program.type_of(argument)));
        let is_library = !callee.has_body() && callee.intrinsic().is_none();
        let differs = is_intrinsic_of(self.foreign?)
            || ["va_start", "va_copy", "read_register"].iter().any(|name| callee.is_intrinsic(name))
            || is_library && passes_unportably
            || calls_unportable(program, inst);
        differs.then(|| for_target(&format!("this call of `{}`", callee.name)))
    }

    fn adapt_function<'c>(&self, module: &Module<'c>, function: &Function, handle: Value<'c>) {
        if function.is_hook() && !function.has_body() {
            let builder = module.context().builder();
            let supplied = module.add_function("kerf.hook", module.context().void_type().function(&[]));
            builder.position_at_end(supplied.append_block(""));
            builder.ret(None);
            handle.replace_uses_with(supplied);
        } else if !function.has_body() && function.intrinsic().is_none() && module.function(ROUTE).is_some() {
            // Its address is taken now, and is far from the code whatever the old declaration promised.
            let fresh = module.add_function("", handle.symbol_type());
            handle.replace_uses_with(fresh);
            handle.set_name("");
            fresh.set_name(&function.name);
            fresh.set_linkage(handle.linkage());
            handle.set_linkage(Linkage::LLVMExternalLinkage);
        } else if function.has_body() {
            // A private function has no symbol, so a crash in it could not be named.
            handle.set_linkage(Linkage::LLVMInternalLinkage);
            forget_purity(handle);
            handle.remove_attribute(Position::Function, "naked");
            for name in
                ["target-cpu", "tune-cpu", "target-features"].iter().filter(|_| self.foreign.is_some())
            {
                handle.remove_attribute(Position::Function, name);
            }
        }
    }
}

/// LLVM's unoptimised code generator folds a load into the next instruction if single uses lead there, even through a
/// phi and so into the next iteration. A second use of the phi ends that chain.
fn pin_loads<'c>(module: &Module<'c>) {
    let builder = module.context().builder();
    for block in module.functions().into_iter().flat_map(|function| function.blocks()) {
        let is_from_here = |&(value, _): &(Value<'c>, _)| value.is_instruction() && value.block() == block;
        for phi in block.phis().into_iter().filter(|phi| phi.incoming().iter().any(is_from_here)) {
            builder.position_before(block.first_insertion_point());
            builder.freeze(phi);
        }
    }
}

fn calls_unportable(program: &Program, inst: InstId) -> bool {
    let callee = program.callee(inst).map(|callee| &program[callee]).filter(|callee| !callee.has_body());
    callee.is_some_and(|callee| UNPORTABLE.split_whitespace().any(|name| name == callee.name))
}

/// Each architecture has its own `long double`, and its own registers for floating-point aggregates.
fn is_passed_unportably(program: &Program, ty: &kerf_ir::Type) -> bool {
    match ty.kind {
        TypeKind::Float { bits } => bits > 64,
        _ => holds_float(program, ty),
    }
}

fn holds_float(program: &Program, ty: &kerf_ir::Type) -> bool {
    match &ty.kind {
        TypeKind::Float { .. } => true,
        TypeKind::Vector { element, .. } | TypeKind::Array { element, .. } => {
            holds_float(program, &program[*element])
        }
        TypeKind::Struct(fields) => fields.iter().any(|&(_, field)| holds_float(program, &program[field])),
        _ => false,
    }
}

/// Counters are side effects, and the code generator drops an unused call that has none.
fn forget_purity(function_or_call: Value) {
    for name in ["memory", "speculatable"] {
        function_or_call.remove_attribute(Position::Function, name);
    }
}

fn replace<'c>(inst: Value<'c>, value: impl FnOnce() -> Value<'c>) {
    if inst.is_used() {
        inst.replace_uses_with(value());
    }
    inst.erase();
}

fn refuse<'c>(module: &Module<'c>, handle: Value<'c>, refusals: &mut Vec<String>, message: String) {
    let (context, builder) = (module.context(), module.context().builder());
    let index = refusals.iter().position(|known| *known == message).unwrap_or_else(|| {
        refusals.push(message);
        refusals.len() - 1
    });
    builder.position_before(handle);
    let address = context.int_type(64).int(refused_address(index));
    let callee = builder.cast(Opcode::LLVMIntToPtr, address, context.pointer_type());
    builder.call_pointer(context.void_type().function(&[]), callee, &[]);
    match handle.opcode() {
        Opcode::LLVMCallBr => handle.blank_assembly(),
        Opcode::LLVMInvoke => {}
        _ => replace(handle, || handle.ty().poison()),
    }
}

fn adapt_instruction<'c>(module: &Module<'c>, program: &Program, handles: &Handles<'c>, inst: InstId) {
    if !matches!(program[inst].op, Op::Unreachable | Op::Call(_)) {
        return;
    }
    let (handle, builder) = (handles.insts[inst], module.context().builder());
    builder.position_before(handle);
    let Some(call) = program[inst].call() else {
        // Otherwise the program would run on into whatever code comes next.
        builder.call(module.intrinsic("llvm.trap", &[]), &[]).add_attribute(Position::Function, "nomerge");
        return;
    };
    let is_plain_call = handle.opcode() == Opcode::LLVMCall;
    match program.callee(inst).map(|callee| &program[callee]) {
        Some(callee) if callee.is_intrinsic("threadlocal.address") => {
            replace(handle, || handle.operands()[0])
        }
        Some(callee) if reads_cycles(callee) => {
            replace(handle, || call_named(module, &builder, CYCLES, handle.ty(), &[]));
        }
        Some(callee) if callee.is_hook() && !callee.has_body() && is_plain_call => {
            replace(handle, || handle.ty().zero())
        }
        // A failure in a library is reported at its call, which must keep its frame and its line.
        Some(callee) if !callee.has_body() => {
            if is_plain_call && !call.must_tail {
                handle.set_must_tail(false);
            }
            if call.attributes.no_return {
                handle.add_attribute(Position::Function, "nomerge");
            }
        }
        _ => forget_purity(handle),
    }
}

fn adapt_global<'c>(module: &Module<'c>, global: Value<'c>) {
    global.set_thread_local(false);
    let (name, linkage) = (global.name(), global.linkage());
    if !global.is_declaration() && linkage != Linkage::LLVMAvailableExternallyLinkage {
        return;
    }
    // A library's variable is far from the code, whatever the old declaration promised.
    let fresh = module.add_global("", module.context().int_type(8));
    global.replace_uses_with(fresh);
    global.erase_global();
    fresh.set_name(&name);
    if name == "__dso_handle" {
        fresh.set_initializer(fresh.symbol_type().zero());
    } else if linkage == Linkage::LLVMExternalWeakLinkage {
        fresh.set_linkage(linkage);
    }
}
