//! What the tracer sends from the child, and how it is put in words.

use std::collections::BTreeSet;

use kerf_ir::address::Level;
use kerf_ir::graph::Kind;
use kerf_ir::{GlobalId, InstId, Operand, ParamId, Program};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Observations {
    /// Sorted.
    pub dependences: Vec<(Dependence, Occurrences)>,
    /// In the order in which they first happened.
    pub clobbers: Vec<(WriteAfterRead, Occurrences)>,
    /// The calls and accesses that ran, sorted.
    pub executed: Vec<InstId>,
    pub regions: u64,
    pub unseen: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Dependence {
    pub from: InstId,
    pub to: InstId,
    pub kind: Kind,
    pub level: Level,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WriteAfterRead {
    pub read: InstId,
    pub write: InstId,
    /// Both are library calls, and the byte is the library's own.
    pub in_library_state: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Occurrences {
    /// How many executions of the second instruction it was seen at, and the time of the last.
    pub count: u64,
    pub time: u64,
    /// The least and the greatest, for the carrying loop and each loop inside it that holds both.
    pub distances: Vec<[i64; 2]>,
    /// Where it was first seen.
    pub storage: Storage,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Storage {
    Global(GlobalId, u64),
    Local(InstId, u64),
    Byval(ParamId, u64),
    Heap(InstId, u64),
    Errno,
    /// Seen before the program's entry said where its globals are, or in none of the above.
    Address(u64),
}

impl Storage {
    pub fn describe(self, program: &Program) -> String {
        use crate::layout::{DATA, HEAP, L1_HEAP, STACK_AREA, STARTUP};
        let (object, offset) = match self {
            Self::Global(id, offset) => (program.show_operand(Operand::Global(id)), offset),
            Self::Local(id, offset) => {
                let function = &program[program.function_of(id)].name;
                (format!("the local {} of {function}", program.show_operand(Operand::Inst(id))), offset)
            }
            Self::Byval(id, offset) => {
                let function = &program[program[id].function].name;
                (format!("the parameter {} of {function}", program.show_operand(Operand::Param(id))), offset)
            }
            Self::Heap(id, offset) => (format!("a block from the {}", program.describe(id)), offset),
            Self::Errno => return "errno".into(),
            Self::Address(address) => {
                let places = [
                    (STACK_AREA, "the stack"),
                    (DATA, "static data"),
                    (HEAP, "the heap, outside any block"),
                    (L1_HEAP, "the heap, outside any block"),
                    (STARTUP, "the arguments, the environment or a standard stream's buffer"),
                ];
                let place = places.into_iter().find(|(range, _)| range.contains(&address));
                return place.map_or("a library's memory or a mapping", |(_, name)| name).into();
            }
        };
        format!("byte {offset} of {object}")
    }
}

/// An instruction, for people and for scripts.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Instruction {
    pub function: String,
    /// From 0, in the order of the function's text.
    pub position: usize,
    /// What it is and where, such as `load at a.c:3:5`.
    pub description: String,
}

impl Instruction {
    pub(super) fn new(program: &Program, inst: InstId) -> Self {
        let function = &program[program.function_of(inst)];
        Self {
            function: function.name.clone(),
            position: function.insts.position(inst),
            description: program.describe(inst),
        }
    }
}
