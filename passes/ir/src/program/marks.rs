//! What a module says of its symbols: `annotate` attributes, and which memory survives a power failure.

use super::{ConstantKind, Definition, FuncId, GlobalId, Operand, Program};

/// Whether code for `triple` runs with no operating system.
pub fn is_firmware(triple: &str) -> bool {
    let mut parts = triple.split('-');
    let architecture = parts.next().unwrap_or_default();
    ["msp430", "avr"].contains(&architecture)
        || parts.all(|part| ["none", "unknown", "elf", "eabi", "eabihf"].contains(&part))
            && ["arm", "thumb", "riscv", "aarch64"].iter().any(|family| architecture.starts_with(family))
}

/// Whether `section` is `whole`, or a part of it such as `.fram.log`.
pub fn is_part_of_section(section: &str, whole: &str) -> bool {
    section.strip_prefix(whole).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Program {
    /// The elements of a constant struct or array that may hold addresses, each at its offset.
    pub fn members(&self, operand: Operand) -> &[(u64, Operand)] {
        match self.constant(operand) {
            Some(ConstantKind::Aggregate(members)) => members,
            _ => &[],
        }
    }

    /// The entries of one of LLVM's lists, such as `llvm.global_ctors`.
    fn entries(&self, list: &str) -> impl Iterator<Item = &[(u64, Operand)]> {
        let lists = self.globals.values().filter(move |global| global.name == list);
        lists
            .flat_map(|list| list.initializer)
            .flat_map(|list| self.members(list))
            .map(|entry| self.members(entry.1))
    }

    /// The functions in `llvm.global_ctors` or `llvm.global_dtors`.
    pub fn listed_functions(&self, list: &str) -> Vec<FuncId> {
        let function = |field: &(u64, Operand)| match field.1 {
            Operand::Function(function) => Some(function),
            _ => None,
        };
        self.entries(list).flatten().filter_map(function).collect()
    }

    /// The symbols that clang's `annotate` attribute gave this text.
    pub fn annotated(&self, wanted: &str) -> impl Iterator<Item = Operand> {
        self.entries("llvm.global.annotations").filter_map(move |entry| {
            let [(_, symbol), (_, text), ..] = *entry else { return None };
            (self.string(text)?.strip_suffix(b"\0") == Some(wanted.as_bytes())).then_some(symbol)
        })
    }

    /// Whether the global may be in one of the sections that persist. If it names none, the code generator picks one.
    pub fn is_in_persistent_section(&self, global: GlobalId) -> bool {
        let global = &self[global];
        self.persistent_sections.iter().any(|wanted| match &global.section {
            Some(section) => is_part_of_section(section, wanted),
            None => [".bss", ".data", ".sbss", ".sdata"].iter().any(|usual| {
                let rest = wanted.strip_prefix(usual);
                rest.is_some_and(|rest| rest.is_empty() || rest.strip_prefix('.') == Some(&global.name))
            }),
        })
    }

    /// Whether a checkpoint is sure to save the global. A declaration need not repeat its section.
    pub fn is_saved(&self, global: GlobalId) -> bool {
        !self.persistent_sections.is_empty()
            && !self.is_in_persistent_section(global)
            && (self[global].definition == Definition::Exact || self[global].section.is_some())
    }

    /// The bytes of the variables that a checkpoint saves.
    pub fn saved_bytes(&self) -> u64 {
        let variables =
            self.globals.iter().filter(|(_, global)| !global.constant && !global.name.starts_with("llvm."));
        variables
            .filter(|&(id, _)| self.is_saved(id))
            .filter_map(|(_, global)| global.bytes)
            .fold(0, u64::saturating_add)
    }
}
