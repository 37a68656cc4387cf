//! Makes an exception that leaves a marked loop an ordinary way out of it, since none may leave a stage.
//!
//! The call moves to a function that catches everything, and returns the unwinder's record beside the result. Just
//! outside the loop it is thrown again, to where it would have gone. Neither step is a handler of the language's, so
//! only the thread's count of exceptions in flight has to be moved along.

use kerf_ir::llvm::{Block, Builder, Module, Opcode, Position, Value, ValueMap};
use kerf_ir::stream::{Marker, stem};
use kerf_ir::{InstId, Operand, Predicate};

use super::Subject;
use crate::staging::library_function;

const PERSONALITY: &str = "__gxx_personality_v0";
const RETHROW: &str = "kerf.rethrow";
/// Of `uncaughtExceptions` in the C++ ABI's `__cxa_eh_globals`.
const IN_FLIGHT_OFFSET: u64 = 8;

pub fn catch_in_loops(subject: &Subject) {
    let (program, handles, loops) = (subject.program, subject.handles, &subject.control.loops);
    let is_cxx =
        match handles.functions[subject.function].personality() {
            Some(personality) => personality.name() == PERSONALITY,
            None => {
                program[subject.function].insts.iter().any(|inst| {
                    program.callee(inst).is_some_and(|callee| program[callee].name.starts_with("_Z"))
                }) || subject.has_mangled_pin()
            }
        };
    for marked in subject.loops() {
        for inst in marked.insts(program, &subject.control).filter(|&inst| program[inst].call().is_some()) {
            let (call, block) = (handles.insts[inst], program[inst].block);
            let is_quiet = call.has_attribute(Position::Function, "nounwind")
                || Marker::at(program, inst).is_some()
                || program.callee(inst).is_some_and(|callee| program[callee].intrinsic().is_some());
            match call.opcode() {
                _ if is_quiet => {}
                Opcode::LLVMCall if program[subject.function].attributes.no_unwind => {
                    call.add_attribute(Position::Function, "nounwind")
                }
                Opcode::LLVMCall if is_cxx => subject.catch(inst),
                Opcode::LLVMInvoke if is_cxx && !loops.contains(marked.id, program[block].successors[1]) => {
                    subject.catch(inst)
                }
                _ => {}
            }
        }
    }
}

fn count_in_flight<'c>(module: &Module<'c>, builder: &Builder<'c>, change: i64) {
    let (context, int) = (module.context(), module.context().int_type(32));
    let globals = builder
        .call(library_function(module, "__cxa_get_globals", context.pointer_type().function(&[])), &[]);
    let count = builder.moved(globals, context.int_type(64).int(IN_FLIGHT_OFFSET));
    builder.store(builder.binary(Opcode::LLVMAdd, builder.load(int, count), int.int(change as u64)), count);
}

impl<'c> Subject<'_, 'c> {
    fn has_mangled_pin(&self) -> bool {
        self.program
            .functions
            .values()
            .any(|function| function.name.starts_with("_Z") && function.name.contains(kerf_ir::stream::PIN))
    }

    fn rethrower(&self) -> Value<'c> {
        let (module, context, builder) =
            (self.module, self.module.context(), self.module.context().builder());
        let (pointer, void) = (context.pointer_type(), context.void_type());
        let function = module.add_function_like(
            self.handles.functions[self.function],
            RETHROW,
            void.function(&[pointer]),
        );
        ["cold", "noreturn", "noinline"]
            .iter()
            .for_each(|name| function.add_attribute(Position::Function, name));
        builder.position_at_end(function.append_block(""));
        count_in_flight(module, &builder, 1);
        let raise = "_Unwind_Resume_or_Rethrow";
        let raise = module
            .function(raise)
            .unwrap_or_else(|| module.add_function(raise, context.int_type(32).function(&[pointer])));
        builder.call(raise, &function.params());
        // Nothing catches it.
        builder.call(
            library_function(module, "__cxa_begin_catch", pointer.function(&[pointer])),
            &function.params(),
        );
        builder.call(library_function(module, "_ZSt9terminatev", void.function(&[])), &[]);
        builder.unreachable();
        function
    }

    /// A function of `arguments` that makes the call. It returns the exception or null, after the result if any.
    fn catcher(&self, inst: InstId, arguments: &[Value<'c>]) -> Value<'c> {
        let (module, context, builder) =
            (self.module, self.module.context(), self.module.context().builder());
        let (call, parent) = (self.handles.insts[inst], self.handles.functions[self.function]);
        let (types, pointer): (Vec<_>, _) =
            (arguments.iter().map(|argument| argument.ty()).collect(), context.pointer_type());
        let has_result = call.ty() != context.void_type();
        let returned = if has_result { context.struct_type(&[call.ty(), pointer]) } else { pointer };
        let add = |suffix: &str, ty| {
            module.add_function_like(parent, &format!("{}.{suffix}", stem(&parent.name())), ty)
        };
        let copy_into = |function: Value<'c>, mut map: ValueMap<'c>| {
            arguments
                .iter()
                .zip(function.params())
                .for_each(|(&argument, param)| map.insert(argument, param));
            builder.clone_instruction(call, &mut map)
        };
        let function = add("catching", returned.function(&types));
        let personality = library_function(module, PERSONALITY, context.int_type(32).variadic_function());
        function.set_personality(personality);
        function.add_attribute(Position::Function, "nounwind");
        let [entry, normal, thrown] = ["", "returned", "thrown"].map(|name| function.append_block(name));
        let result = if call.opcode() == Opcode::LLVMInvoke {
            let mut map = ValueMap::default();
            call.block()
                .successors()
                .into_iter()
                .zip([normal, thrown])
                .for_each(|(old, new)| map.insert_block(old, new));
            builder.position_at_end(entry);
            copy_into(function, map)
        } else {
            // Inlining this makes an `invoke` of the call, with all its attributes.
            let plain = add("throwing", call.ty().function(&types));
            plain.add_attribute(Position::Function, "alwaysinline");
            builder.position_at_end(plain.append_block(""));
            let copy = copy_into(plain, ValueMap::default());
            builder.ret(has_result.then_some(copy));
            builder.position_at_end(entry);
            builder.locate_like(call);
            builder.invoke(plain, &function.params(), [normal, thrown])
        };
        let finish = |result: Value<'c>, exception: Value<'c>| {
            builder.ret(Some(match has_result {
                true => builder.with_part(builder.with_part(returned.zero(), 0, result), 1, exception),
                false => exception,
            }))
        };
        builder.position_at_end(normal);
        finish(result, pointer.zero());
        builder.position_at_end(thrown);
        let exception = builder.catch_all(context, personality);
        count_in_flight(module, &builder, -1);
        finish(if has_result { call.ty().zero() } else { exception }, exception);
        function
    }

    fn catch(&self, inst: InstId) {
        let (context, builder, call) =
            (self.module.context(), self.module.context().builder(), self.handles.insts[inst]);
        // An earlier call's result may have been replaced, so the operands are taken from the call as it is now.
        let is_local =
            |at: &usize| matches!(self.program[inst].operands[*at], Operand::Inst(_) | Operand::Param(_));
        let (mut operands, count) = (call.operands(), self.program[inst].operands.len());
        operands.drain(count - 1..operands.len() - 1);
        let mut arguments = Vec::new();
        for value in (0..count).filter(is_local).map(|at| operands[at]) {
            arguments.extend((!arguments.contains(&value)).then_some(value));
        }
        let catcher = self.catcher(inst, &arguments);
        let rethrower = self.module.function(RETHROW).unwrap_or_else(|| self.rethrower());
        let block = call.block();
        let (onwards, pad): (Block<'c>, _) = match call.next() {
            Some(next) => (builder.split_before(next), None),
            None => (block.successors()[0], Some(block.successors()[1])),
        };
        builder.position_before(call);
        let outcome = builder.call(catcher, &arguments);
        outcome.add_attribute(Position::Function, "nounwind");
        let has_result = call.ty() != context.void_type();
        has_result.then(|| call.replace_uses_with(builder.part(outcome, 0)));
        let exception = if has_result { builder.part(outcome, 1) } else { outcome };
        let thrown = block.function().append_block("rethrow");
        builder
            .branch(builder.compare(Predicate::Ne, exception, exception.ty().zero()), thrown, onwards)
            .set_odds(1, 1 << 20);
        builder.position_at_end(thrown);
        builder.locate_like(call);
        match pad {
            Some(pad) => {
                let never = block.function().append_block("");
                builder.invoke(rethrower, &[exception], [never, pad]);
                builder.position_at_end(never);
            }
            None => {
                builder.call(rethrower, &[exception]);
                block.terminator().erase();
            }
        }
        builder.unreachable();
        call.erase();
    }
}
