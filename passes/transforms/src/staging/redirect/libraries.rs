//! Calls of libraries that are given a version: marking what they write, and moving back the pointers that they make.

use kerf_ir::llvm::{Opcode, Type, Value};
use kerf_ir::stream::library::{self, Extent};
use kerf_ir::{InstId, Predicate};

use super::{Redirector, Twin};
use crate::edit::call_by_name;

impl<'c> Redirector<'_, 'c> {
    fn call_library(&self, name: &str, result: Type<'c>, arguments: &[Value<'c>]) -> Value<'c> {
        call_by_name(self.module, &self.builder, name, result, arguments)
    }

    fn extreme(&self, name: &str, values: [Value<'c>; 2]) -> Value<'c> {
        self.builder.call(self.module.intrinsic(name, &[self.word(0).ty()]), &values)
    }

    fn plus(&self, value: Value<'c>, more: u64) -> Value<'c> {
        self.builder.binary(Opcode::LLVMAdd, value, self.word(more))
    }

    fn distance(&self, from: Value<'c>, to: Value<'c>) -> Value<'c> {
        let [from, to] =
            [from, to].map(|end| self.builder.cast(Opcode::LLVMPtrToInt, end, self.word(0).ty()));
        self.builder.binary(Opcode::LLVMSub, to, from)
    }

    /// Gives a call's users another value, which `make` may compute from the call's own.
    fn replace_result(&self, call: Value<'c>, make: impl FnOnce() -> Value<'c>) {
        self.builder.position_before(self.after(call));
        let stand_in = self.builder.freeze(call.ty().poison());
        call.replace_uses_with(stand_in);
        self.builder.position_before(stand_in);
        stand_in.set_operand(0, make());
    }

    /// The call already has the `twin` as its argument `at`.
    pub(super) fn mark_call(&self, id: InstId, call: Value<'c>, at: usize, twin: Twin<'c>) {
        let name = self.program.callee_name(id);
        let Some((_, extent)) = library::exact_write(name).filter(|written| written.0 == at) else { return };
        let (builder, word) = (&self.builder, self.word(0).ty());
        let argument = |at: usize| builder.resize(call.operands()[at], word);
        let result = || builder.resize_signed(call, word);
        let mark = |bytes: &dyn Fn() -> Value<'c>| self.mark_if_wanted(twin, self.after(call), bytes);
        match extent {
            Extent::Argument(at) => mark(&|| argument(at)),
            Extent::Count => mark(&|| self.extreme("llvm.smax", [result(), self.word(0)])),
            Extent::Items => {
                self.read_bytes_for_items(call);
                mark(&result);
            }
            Extent::Line => self.mark_line(call, twin),
            Extent::Text => mark(&|| self.plus(self.call_library("strlen", word, &[twin.pointer]), 1)),
            Extent::Printed(limit) => mark(&|| {
                let limit = limit.map_or(self.word(i64::MAX as u64), argument);
                let failed = builder.compare(Predicate::Slt, result(), self.word(0));
                let reach = builder.select(failed, limit, self.word(0));
                let left = self.call_library("strnlen", word, &[twin.pointer, reach]);
                self.extreme("llvm.umin", [self.plus(builder.select(failed, left, result()), 1), limit])
            }),
            Extent::Token => mark(&|| {
                let place = call.operands()[library::reports_end(name).expect("a token has an end")];
                let bytes = self.distance(twin.pointer, builder.load(place.ty(), place));
                self.extreme("llvm.smax", [bytes, self.word(0)])
            }),
        }
    }

    /// Has `fread` count bytes, and gives the program the whole items among them.
    fn read_bytes_for_items(&self, call: Value<'c>) {
        let (builder, word) = (&self.builder, self.word(0).ty());
        if call.operands()[1].as_int() == Some(1) {
            return;
        }
        builder.position_before(call);
        let [size, count] = [1, 2].map(|at| builder.resize(call.operands()[at], word));
        for (at, value) in [(1, self.word(1)), (2, builder.binary(Opcode::LLVMMul, size, count))] {
            call.set_operand(at, builder.resize(value, call.operands()[at].ty()));
        }
        self.replace_result(call, || {
            let divisor = self.extreme("llvm.umax", [size, self.word(1)]);
            builder.resize(builder.binary(Opcode::LLVMUDiv, builder.resize(call, word), divisor), call.ty())
        });
    }

    /// Has `fgets` read into the spare bytes, which are filled with newlines, and copies what it wrote. The first
    /// newline there is the line's own if a zero follows it, and otherwise the first byte that was left alone. That
    /// holds after a failure too.
    fn mark_line(&self, call: Value<'c>, twin: Twin<'c>) {
        let (builder, context) = (&self.builder, self.module.context());
        let (byte, newline) = (context.int_type(8), u64::from(b'\n'));
        builder.position_before(call);
        let spare = builder.moved(builder.moved(twin.pointer, twin.to_marks), twin.to_marks);
        // The limit that it is given may be more than the buffer has.
        let room = self.windows.iter().fold(self.word(0), |so_far, window| {
            let offset = self.distance(window.copy, twin.pointer);
            let rest = builder.binary(Opcode::LLVMSub, self.plus(window.span, u64::MAX), offset);
            builder.select(builder.compare(Predicate::Ult, offset, window.span), rest, so_far)
        });
        let limit = builder.resize_signed(call.operands()[1], self.word(0).ty());
        let limit = self.extreme("llvm.umin", [self.extreme("llvm.smax", [limit, self.word(0)]), room]);
        call.set_operand(0, spare);
        // A version has room past its end, so there are always two newlines that stay.
        builder.only_if(builder.compare(Predicate::Ne, twin.to_marks, self.word(0)), call, |_| {
            builder.memset(spare, byte.int(newline), self.plus(limit, 2));
        });
        self.mark_if_wanted(twin, self.after(call), || {
            let arguments = [spare, context.int_type(32).int(newline), self.plus(limit, 1)];
            let first = self.call_library("memchr", spare.ty(), &arguments);
            let next = builder.load(byte, builder.moved(first, self.word(1)));
            let (is_own, length) =
                (builder.compare(Predicate::Eq, next, byte.zero()), self.distance(spare, first));
            let bytes = builder.select(is_own, self.plus(length, 2), length);
            builder.memcpy(twin.pointer, spare, bytes);
            bytes
        });
    }

    /// A call that would find its string in memory is given it as an argument, which can be redirected.
    pub(super) fn name_the_string(&mut self, id: InstId, call: Value<'c>) {
        let Some(at) = library::resumes(self.program.callee_name(id)) else { return };
        let (given, place) = (call.operands()[0], self.twin(call.operands()[at]).pointer);
        let builder = &self.builder;
        builder.position_before(call);
        let is_null = builder.compare(Predicate::Eq, given, given.ty().zero());
        call.set_operand(0, builder.select(is_null, builder.load(given.ty(), place), given));
    }

    /// A pointer that a library makes from its argument goes back to the original before the program sees it.
    pub(super) fn restore_results(&mut self, id: InstId, call: Value<'c>) {
        let (program, operands, name) = (self.program, call.operands(), self.program.callee_name(id));
        if !self.pointers(id).any(|at| self.may_move(operands[at])) || program[id].is_must_tail() {
            return;
        }
        if program[program[id].ty].is_pointer() && call.is_used() {
            self.replace_result(call, || match library::exact_write(name) {
                Some((at, Extent::Line)) => {
                    let null = call.ty().zero();
                    self.builder.select(self.builder.compare(Predicate::Eq, call, null), null, operands[at])
                }
                _ => self.restored(call),
            });
        }
        let end = library::reports_end(name).map(|at| operands[at]);
        if let Some(place) = end.filter(|&place| place != place.ty().zero()) {
            let (moved, anchor) = (self.twin(place).pointer, self.after(call));
            let builder = &self.builder;
            builder.position_before(anchor);
            builder.only_if(builder.compare(Predicate::Ne, place, place.ty().zero()), anchor, |_| {
                builder.store(self.restored(builder.load(place.ty(), moved)), moved);
            });
        }
    }

    fn restored(&self, pointer: Value<'c>) -> Value<'c> {
        self.windows.iter().fold(pointer, |so_far, window| {
            let (is_within, moved) = self.shifted(pointer, window.copy, window.base, window);
            self.builder.select(is_within, moved, so_far)
        })
    }
}
