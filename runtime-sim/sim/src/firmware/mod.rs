//! Runs IR for 32-bit Arm and RISC-V on a 64-bit host.
//!
//! Memory keeps the target's layout, with pointers of four bytes. In registers a pointer is the host's, and its low
//! half is the target's: the program's code, globals and heap lie below 2 GiB, and [`addresses`] restores the high
//! half for the stack and for devices. Costs are taken before any of this, from the IR as it was given.

mod addresses;
mod calls;
mod devices;
mod memory;

use std::collections::BTreeSet;

use kerf_ir::llvm::{Builder, Handles, Module, Position, Type};
use kerf_ir::{ConstantKind, Definition, FuncId, InstId, Op, Operand, Program, annotation, gate};

pub use addresses::of_pointer;
pub use devices::{Device, Devices, Read};

/// Whether the triple is of a little-endian target with 32-bit pointers that can be simulated.
pub fn is_narrow(triple: &str) -> bool {
    let architecture = triple.split('-').next().unwrap_or_default();
    let is_arm = ["arm", "thumb"].iter().any(|family| architecture.starts_with(family));
    is_arm && !architecture.contains("eb") && !architecture.starts_with("arm64") || architecture == "riscv32"
}

/// Leaves out the parts of a cut that the machine's price of one stands for.
pub fn simplify_cuts(module: &Module, entry: &str) {
    drop_machine_specific_hooks(module);
    let Some(byte) = module.global(gate::GATE) else { return };
    // No start-up code comes first, and with no interrupts only a callee of the entry can shut the gate.
    byte.set_initializer(byte.symbol_type().int(1));
    let program = module.read().0;
    let shuts = |function: FuncId| {
        program[function].attributes.uncut
            && program[function].insts.iter().any(|inst| gate::is_access(&program, inst))
    };
    if !program.function_named(entry).is_some_and(|entry| named_from(&program, entry).into_iter().any(shuts))
    {
        gate::remove(module);
    }
}

/// `root` and the functions that it names, directly or not, short of another hook.
fn named_from(program: &Program, root: FuncId) -> BTreeSet<FuncId> {
    let (mut seen, mut pending) = (BTreeSet::from([root]), vec![root]);
    while let Some(function) = pending.pop() {
        for &operand in program[function].insts.iter().flat_map(|inst| &program[inst].operands) {
            if let Operand::Function(named) = operand
                && !program[named].is_hook()
                && seen.insert(named)
            {
                pending.push(named);
            }
        }
    }
    seen
}

/// A real hook is made of assembly and the linker's symbols.
fn drop_machine_specific_hooks(module: &Module) {
    if !is_narrow(&module.triple()) {
        return;
    }
    let (program, handles) = module.read();
    for hook in program.bodies().filter(|&id| program[id].is_hook() && needs_its_machine(&program, id)) {
        let (defined, name) = (handles.functions[hook], &program[hook].name);
        let declared = module.add_function("", defined.symbol_type());
        declared.add_string_attribute(Position::Function, annotation::HOOK, annotation::VERSION);
        defined.replace_uses_with(declared);
        defined.erase_function();
        declared.set_name(name);
    }
}

fn needs_its_machine(program: &Program, root: FuncId) -> bool {
    let insts = named_from(program, root).into_iter().flat_map(|function| program[function].insts);
    insts.flat_map(|inst| &program[inst].operands).any(|&operand| {
        match (operand, program.constant(operand)) {
            (_, Some(ConstantKind::InlineAsm { text, .. })) => !calls::is_idle_assembly(text),
            (Operand::Global(global), _) => program[global].definition == Definition::Absent,
            _ => false,
        }
    })
}

/// What became of an instruction.
pub enum Outcome {
    /// Its handle is still good.
    Kept,
    Replaced,
    Refused(String),
}

pub struct Narrowing<'a, 'c> {
    module: &'a Module<'c>,
    program: &'a Program,
    handles: &'a Handles<'c>,
    builder: Builder<'c>,
    /// The integers of the target's pointers, and of the host's.
    half: Type<'c>,
    word: Type<'c>,
}

impl<'a, 'c> Narrowing<'a, 'c> {
    /// The module must still have its own data layout, and keep it until [`Narrowing::finish`].
    pub fn start(module: &'a Module<'c>, program: &'a Program, handles: &'a Handles<'c>) -> Self {
        let context = module.context();
        let (half, word) = (context.int_type(32), context.int_type(64));
        // What instrumentation has added names the program's addresses too.
        for inst in module.functions().into_iter().flat_map(|function| function.instructions()) {
            for (position, operand) in inst.operands().into_iter().enumerate() {
                let fixed = module.in_bytes(operand, &addresses::of_constant);
                if fixed != operand {
                    inst.set_operand(position, fixed);
                }
            }
        }
        let narrowing = Self { module, program, handles, builder: context.builder(), half, word };
        program.functions.ids().iter().for_each(|function| narrowing.function(function));
        narrowing
    }

    pub fn instruction(&self, id: InstId) -> Outcome {
        let (program, inst) = (self.program, &self.program[id]);
        let is_vector_of_pointers = |ty: &kerf_ir::Type| matches!(ty.kind, kerf_ir::TypeKind::Vector { element, .. } if program[element].is_pointer());
        let mut types =
            inst.operands.iter().map(|&operand| program.type_of(operand)).chain([&program[inst.ty]]);
        if !inst.is_phi() && id != program.terminator(inst.block) && types.any(is_vector_of_pointers) {
            return Outcome::Refused(
                "cannot simulate a vector of 32-bit pointers; compile with -fno-vectorize".into(),
            );
        }
        match inst.op {
            Op::Call(_) => self.call(id),
            Op::Load(_) | Op::Store(_) | Op::AtomicRmw | Op::CmpXchg => self.access(id),
            Op::Gep(_) | Op::Cast(_) | Op::ICmp(_) | Op::IndirectBr => self.address_arithmetic(id),
            _ => Outcome::Kept,
        }
    }

    /// Outdates the handles of globals.
    pub fn finish(self) {
        let globals = self.module.globals().into_iter();
        let is_data =
            |global: &kerf_ir::llvm::Value| !global.is_declaration() && !global.name().starts_with("llvm.");
        globals.filter(is_data).for_each(|global| self.module.pack_global(global));
    }

    fn replace(&self, id: InstId, value: Option<kerf_ir::llvm::Value<'c>>) -> Outcome {
        let inst = self.handles.insts[id];
        value.inspect(|&value| inst.replace_uses_with(value));
        inst.erase();
        Outcome::Replaced
    }
}
