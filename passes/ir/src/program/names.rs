//! Symbols, values and places as people read them.

use cpp_demangle::{DemangleOptions, Symbol};

use super::{BlockId, InstId, Location, Operand, Program};

/// A symbol as the source names it.
pub fn demangled(symbol: &str) -> String {
    if symbol.starts_with("_R") {
        return format!("{:#}", rustc_demangle::demangle(symbol));
    }
    let brief = DemangleOptions::new().no_params().no_return_type();
    // Without the prefix a short C name, such as `f`, would be read as a type.
    let mangled = symbol.starts_with("_Z").then(|| Symbol::new(symbol).ok()).flatten();
    mangled.and_then(|parsed| parsed.demangle_with_options(&brief).ok()).unwrap_or_else(|| symbol.to_owned())
}

impl Program {
    /// The instruction's own source location, or else that of the nearest one in its block, or else its
    /// function's.
    pub fn location_near(&self, inst: InstId) -> Option<Location> {
        const REACH: u32 = 16;
        let block = &self[self[inst].block];
        (0..=REACH)
            .flat_map(|distance| [inst.0.checked_add(distance), inst.0.checked_sub(distance)])
            .filter_map(|id| id.map(InstId).filter(|&id| block.insts.contains(id)))
            .find_map(|id| self[id].location)
            .or(self[block.function].location)
    }

    /// `file:line:column`, or `file:line` when the column is unknown.
    pub fn show_location(&self, location: Location) -> String {
        let file = &self.metadata.files[location.file];
        match location.column {
            0 => format!("{file}:{}", location.line),
            column => format!("{file}:{}:{column}", location.line),
        }
    }

    /// A value as the IR names it; an unnamed one by its kind and its position in its function.
    pub fn show_operand(&self, operand: Operand) -> String {
        match operand {
            Operand::Inst(id) if self[id].name.is_empty() => {
                format!("%{}.{}", self[id].mnemonic(), self[self.function_of(id)].insts.position(id))
            }
            Operand::Inst(id) => format!("%{}", self[id].name),
            Operand::Param(id) if self[id].name.is_empty() => {
                format!("%arg{}", self[self[id].function].params.position(id))
            }
            Operand::Param(id) => format!("%{}", self[id].name),
            Operand::Global(id) => format!("@{}", self[id].name),
            Operand::Function(id) => format!("@{}", self[id].name),
            Operand::Const(_) => self.int(operand).map_or("constant".into(), |value| value.to_string()),
        }
    }

    /// An instruction in a word or two, for people: `call of puts`.
    pub fn name_of(&self, inst: InstId) -> String {
        match self.callee(inst) {
            Some(callee) => format!("call of {}", demangled(&self[callee].name)),
            None if self[inst].flags.volatile => format!("volatile {}", self[inst].mnemonic()),
            None => self[inst].mnemonic(),
        }
    }

    /// An instruction with its place: `call of puts at a.c:3:5`.
    pub fn describe(&self, inst: InstId) -> String {
        format!("{} at {}", self.name_of(inst), self.show_place(inst))
    }

    /// An instruction's source location, or without one its block and its position there.
    pub fn show_place(&self, inst: InstId) -> String {
        let block = self[inst].block;
        match self.location_near(inst) {
            Some(location) => self.show_location(location),
            None => format!("%{}+{}", self.block_label(block), self[block].insts.position(inst)),
        }
    }

    /// The block's name, or its position in its function.
    pub fn block_label(&self, block: BlockId) -> String {
        match self[block].name.as_str() {
            "" => format!("bb{}", self[self[block].function].blocks.position(block)),
            name => name.to_owned(),
        }
    }
}
