//! Sends library calls through the engine's stepper, so that an observer sees what they touch.

use kerf_ir::llvm::{Position, Value};
use kerf_ir::{InstId, Op};

use super::{Editor, call_named, return_slot};
use crate::engine::{BEFORE_RETURN, ROUTE};
use crate::queries::returns_twice;

/// Attribute of a call: the observer has no use for what the library does.
pub const UNWATCHED: &str = "kerf-unwatched";

impl<'c> Editor<'_, 'c> {
    pub(super) fn watch_libraries(&self) {
        let program = self.program;
        for (id, inst) in program.insts.iter() {
            if self.may_call_library(id)
                && !self.handles.insts[id].has_attribute(Position::Function, UNWATCHED)
            {
                let call = self.handles.insts[id];
                let operands = call.operands();
                self.before(id);
                call.set_operand(operands.len() - 1, self.routed(operands[operands.len() - 1]));
                if returns_twice(program, id) {
                    call.add_attribute(Position::Function, "returns_twice");
                }
            }
            if matches!(inst.op, Op::Ret)
                && !program[inst.block].insts.iter().any(|inst| program[inst].is_must_tail())
            {
                self.before(id);
                self.call_engine(BEFORE_RETURN, &[return_slot(self.module, &self.builder)]);
            }
        }
    }

    fn may_call_library(&self, inst: InstId) -> bool {
        let program = self.program;
        match program.callee(inst).map(|callee| &program[callee]) {
            Some(callee) => !callee.has_body() && !callee.is_hook() && callee.intrinsic().is_none(),
            None => program[inst].call().is_some() && program.assembly(inst).is_none(),
        }
    }

    /// What to call in order to reach `callee`.
    pub(super) fn routed(&self, callee: Value<'c>) -> Value<'c> {
        if !self.watches_libraries {
            return callee;
        }
        let pointer = self.module.context().pointer_type();
        call_named(self.module, &self.builder, ROUTE, pointer, &[callee])
    }
}
