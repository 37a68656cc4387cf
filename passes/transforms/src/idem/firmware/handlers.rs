//! Finds the functions that must never checkpoint.
//!
//! A checkpoint in start-up code would overwrite the one about to be restored, and one in an interrupt handler
//! would be restored outside that interrupt. Nothing in their bodies tells them from other functions.

use kerf_ir::annotation::NO_CHECKPOINT;
use kerf_ir::{ConstantKind, FuncId, Function, Global, Operand, Program, Table, is_firmware};

use crate::idem::BLOCK_WRITES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Uncut {
    StartUp,
    Interrupt,
    /// It has `KERF_NO_CHECKPOINT`.
    Marked,
    /// The code generator calls it, in handlers too, where the IR shows no call.
    Helper,
    /// One of the others calls it.
    Callee,
}

impl Uncut {
    /// A stable word, and the reason as a clause.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::StartUp => ("start-up", "it is start-up code"),
            Self::Interrupt => ("interrupt", "it handles an interrupt"),
            Self::Marked => ("marked", "it is marked KERF_NO_CHECKPOINT"),
            Self::Helper => ("helper", "the compiler calls it from any code"),
            Self::Callee => ("callee", "code that must not checkpoint calls it"),
        }
    }
}

const START_UP: [&str; 12] = [
    "Reset_Handler",
    "ResetISR",
    "SystemInit",
    "__libc_init_array",
    "__low_level_init",
    "_c_int00",
    "_reset",
    "_start",
    "_system_pre_init",
    "hardware_init_hook",
    "reset_handler",
    "software_init_hook",
];

/// CMSIS's names before `_Handler`, apart from those of a device, which are in capitals.
const EXCEPTIONS: [&str; 9] = [
    "BusFault",
    "DebugMon",
    "Default",
    "HardFault",
    "MemManage",
    "PendSV",
    "SecureFault",
    "SysTick",
    "UsageFault",
];

/// Why each function must not checkpoint, if it must not. Declarations are judged too.
pub fn uncut_functions(program: &Program) -> Table<FuncId, Option<Uncut>> {
    let firmware = is_firmware(&program.triple);
    let mut found = Table::from_fn(program.functions.ids(), |id| match &program[id] {
        function if function.attributes.interrupt => Some(Uncut::Interrupt),
        function if firmware => by_name(function),
        _ => None,
    });
    let mut add = |functions: Vec<FuncId>, kind| {
        for function in functions.into_iter().filter(|&function| program[function].name != "main") {
            found[function].get_or_insert(kind);
        }
    };
    if firmware {
        add(program.listed_functions("llvm.global_ctors"), Uncut::StartUp);
        add(vectors(program), Uncut::Interrupt);
    }
    add(functions_in(program, program.annotated(NO_CHECKPOINT).collect()), Uncut::Marked);
    add(program.bodies().filter(|&id| program[id].attributes.uncut).collect(), Uncut::Callee);
    found
}

/// What another module would find of its own definition, with no vector table to go by.
pub fn by_name(function: &Function) -> Option<Uncut> {
    let name = function.name.as_str();
    let is_exception = |source: &str| EXCEPTIONS.contains(&source) || !source.contains(char::is_lowercase);
    match name {
        _ if START_UP.contains(&name) => Some(Uncut::StartUp),
        _ if is_helper(name) => Some(Uncut::Helper),
        _ if !function.params.is_empty() => None,
        _ if name.ends_with("_IRQHandler") || name.strip_suffix("_Handler").is_some_and(is_exception) => {
            Some(Uncut::Interrupt)
        }
        _ => None,
    }
}

/// Callers cut around these as around the C library's, so they need no cuts of their own.
pub fn is_helper(name: &str) -> bool {
    BLOCK_WRITES.contains(&name) || ["__aeabi_", "__mspabi_"].iter().any(|prefix| name.starts_with(prefix))
}

/// The functions that the module's vector tables name.
pub fn vectors(program: &Program) -> Vec<FuncId> {
    let tables = program.globals.values().filter(|global| is_vector_table(global));
    functions_in(program, tables.filter_map(|table| table.initializer).collect())
}

fn is_vector_table(global: &Global) -> bool {
    let section = global.section.as_deref().unwrap_or_default().to_lowercase();
    ["vector", "intvec", "resetvec"].iter().any(|word| section.contains(word))
        || ["__VECTOR_TABLE", "__Vectors", "__isr_vector", "g_pfnVectors", "vector_table"]
            .contains(&&*global.name)
}

fn functions_in(program: &Program, mut constants: Vec<Operand>) -> Vec<FuncId> {
    let mut functions = Vec::new();
    while let Some(operand) = constants.pop() {
        match operand {
            Operand::Function(function) => functions.push(function),
            _ => constants.extend(program.constant(operand).into_iter().flat_map(ConstantKind::parts)),
        }
    }
    functions.sort_unstable();
    functions.dedup();
    functions
}
