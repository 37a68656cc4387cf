//! A machine: every cost that the model charges, as its TOML file gives them.

mod cluster;
mod conflicts;
mod effect;
mod faults;
mod keys;
mod load;
mod queue;
mod threading;
mod variation;
pub(crate) mod vliw;

use std::collections::BTreeMap;

pub use cluster::*;
pub use faults::*;
pub use load::{Error, PRESETS};
pub use queue::*;
use serde::{Deserialize, Serialize};
pub use threading::*;
pub use variation::*;

use self::vliw::Vliw;
use crate::Cost;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// The preset's name, or the file's without its folder and extension.
    pub name: String,
    pub cores: u32,
    pub clock_mhz: f64,
    /// How many instructions a core issues a cycle.
    pub issue_width: u32,
    pub isa: Isa,
    pub registers: Registers,
    pub latency: Latencies,
    pub pipeline: Pipeline,
    pub vliw: Vliw,
    pub cut: Cut,
    pub simulation: Simulation,
    pub memory: Memory,
    pub icache: InstructionCache,
    pub variation: Variation,
    pub energy: Energy,
    pub faults: Faults,
    pub scheduler: Scheduler,
    pub threads: Threads,
    pub openmp: OpenMp,
    pub queue: Queue,
    pub library: Library,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Isa {
    /// What one instruction takes of the instruction cache.
    pub instruction_bytes: u32,
    /// The width of a signed constant or offset within an instruction.
    pub immediate_bits: u32,
    /// The width of the constant that one instruction places above those bits.
    pub upper_immediate_bits: u32,
    /// The widest floating-point numbers that the hardware handles; wider ones take a library call.
    pub float_bits: u32,
    /// Whether one load or store can reach a misaligned address.
    pub unaligned_access: bool,
    /// The most stores that a `memcpy`, `memmove` or `memset` of constant size is expanded into.
    pub inline_copy_stores: u32,
    /// The fewest cases for which a switch gets a jump table.
    pub jump_table_cases: u32,
    /// Whether code compiled for this machine may be vectorised.
    pub vectorize: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Registers {
    pub integer: RegisterFile,
    pub float: RegisterFile,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Bank {
    Integer,
    Float,
}

impl Machine {
    /// Whether an instruction can hold the number.
    pub fn is_immediate(&self, number: i64) -> bool {
        matches!(number >> (self.isa.immediate_bits - 1), 0 | -1)
    }

    /// A VLIW keeps values of both banks in its clusters' registers, of which a call preserves at most half.
    pub(crate) fn allocatable(&self, bank: Bank) -> RegisterFile {
        let (file, count) = (self.registers.of(bank), self.vliw.clusters * self.vliw.registers);
        let saved = (self.registers.integer.saved + self.registers.float.saved).min(count / 2);
        if self.is_vliw() { RegisterFile { count, saved, ..file } } else { file }
    }
}

impl Registers {
    pub(crate) fn of(&self, bank: Bank) -> RegisterFile {
        match bank {
            Bank::Integer => self.integer,
            Bank::Float => self.float,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RegisterFile {
    /// How many can hold values.
    pub count: u32,
    /// How many of those a call preserves.
    pub saved: u32,
    /// How many of the others carry arguments.
    pub arguments: u32,
}

/// The kinds of machine operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Alu,
    Multiply,
    Divide,
    Load,
    Store,
    Atomic,
    Float,
    FloatMultiply,
    FloatDivide,
    Branch,
    /// Only a VLIW tells these two from `Float` and `FloatMultiply`.
    Double,
    DoubleMultiply,
}

impl Class {
    /// As machine files spell it.
    pub fn name(self) -> String {
        toml::Value::try_from(self)
            .ok()
            .and_then(|name| name.as_str().map(str::to_owned))
            .expect("a class is a word")
    }
}

/// For each [`Class`], the cycles from issue until the result can be used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latencies {
    pub alu: u32,
    pub multiply: u32,
    pub divide: u32,
    pub load: u32,
    pub store: u32,
    pub atomic: u32,
    pub float: u32,
    pub float_multiply: u32,
    pub float_divide: u32,
    pub branch: u32,
    /// 0 for the same as in single precision.
    pub double: u32,
    pub double_multiply: u32,
}

impl Latencies {
    pub fn of(&self, class: Class) -> u32 {
        match class {
            Class::Alu => self.alu,
            Class::Multiply => self.multiply,
            Class::Divide => self.divide,
            Class::Load => self.load,
            Class::Store => self.store,
            Class::Atomic => self.atomic,
            Class::Float => self.float,
            Class::FloatMultiply => self.float_multiply,
            Class::FloatDivide => self.float_divide,
            Class::Branch => self.branch,
            Class::Double if self.double > 0 => self.double,
            Class::Double => self.float,
            Class::DoubleMultiply if self.double_multiply > 0 => self.double_multiply,
            Class::DoubleMultiply => self.float_multiply,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pipeline {
    /// The cycles lost to a taken branch, a jump, a call or a return.
    pub taken_branch: u32,
    /// Whether nothing else issues during a division.
    pub blocking_divide: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cut {
    pub fixed: Cost,
    /// For each register that is live across the cut.
    pub register: Cost,
    /// For each word of stack that the cut saves.
    pub stack_word: Cost,
    pub stack: StackSaving,
    /// In place of all that, for a cut that saves nothing.
    pub boundary: Cost,
}

/// Which words of the stack a cut saves. Either way it can restore all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StackSaving {
    /// One for each word written since the previous cut, and no more than are in use.
    Written,
    /// Every frame of every active call.
    Whole,
}

/// The instructions that functions outside the module execute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Library {
    pub cycles_per_instruction: f64,
    /// For a call of a function that `call` does not list.
    pub default: u32,
    pub call: BTreeMap<String, u32>,
    /// For each byte or element, on top of `call`.
    pub unit: BTreeMap<String, f64>,
}
