//! The calls after which a block may not go on: those that may end in `exit`, `longjmp` or an exception.

use kerf_ir::{FuncId, InstId, Op, Program, Table};

use crate::queries::returns_twice;

pub struct Leaving<'a> {
    program: &'a Program,
    /// The functions with a body whose calls may end otherwise than by returning once.
    functions: Table<FuncId, bool>,
    /// The program can go on afterwards, so a block may be left any number of times.
    pub may_recur: bool,
}

impl<'a> Leaving<'a> {
    pub fn new(program: &'a Program) -> Self {
        let resumes =
            |inst: InstId| matches!(program[inst].op, Op::LandingPad) || returns_twice(program, inst);
        let mut leaving = Self {
            program,
            functions: Table::filled(program.functions.ids(), false),
            may_recur: program.insts.ids().iter().any(resumes),
        };
        let mut callers = Table::filled(program.functions.ids(), Vec::new());
        let mut pending = Vec::new();
        for (inst, data) in program.insts.iter() {
            if leaving.at(inst) || matches!(data.op, Op::Resume) {
                pending.push(program.function_of(inst));
            } else if let Some(callee) = program.callee(inst) {
                callers[callee].push(program.function_of(inst));
            }
        }
        while let Some(function) = pending.pop() {
            leaving.functions[function] = true;
            pending.append(&mut callers[function]);
        }
        leaving
    }

    /// Whether control may fail to reach the next instruction, or reach it twice.
    pub fn at(&self, inst: InstId) -> bool {
        let Some(call) = self.program[inst].call() else { return false };
        match self.program.callee(inst) {
            _ if call.attributes.returns_twice || call.attributes.no_return => true,
            Some(callee) if self.program[callee].has_body() => self.functions[callee],
            Some(callee) if self.program[callee].is_hook() => false,
            _ => !(call.attributes.will_return && call.attributes.no_unwind),
        }
    }
}
