//! The edits that let a program's threads share one host thread.

use kerf_ir::llvm::{Opcode, Value, ValueMap};
use kerf_ir::{InstId, Predicate};

use super::Editor;
use crate::layout::{Slot, THREAD_LOCALS_SECTION};
use crate::threads::spin;
use crate::threads::wait_loops::{Finder, WaitLoop, written};

impl<'c> Editor<'_, 'c> {
    /// Comes after the counters and records, so that those see each thread's own variables too.
    pub(super) fn support_threads(&self) {
        let program = self.program;
        let mut finder = Finder::new(program);
        for function in &self.plan.functions {
            for wait_loop in finder.in_function(&function.cfg, &function.loops) {
                self.watch_wait_loop(&wait_loop);
            }
        }
        if let Some(fork) =
            program.function_named("__kmpc_fork_call").filter(|&fork| !program[fork].has_body())
        {
            let calls = program.insts.ids().iter().filter(|&inst| program.callee(inst) == Some(fork));
            calls.for_each(|call| self.pack_arguments(call));
        }
        for (id, global) in program.globals.iter() {
            if global.thread_local && global.initializer.is_some() {
                self.separate(self.handles.globals[id]);
            }
        }
    }

    fn watch_wait_loop(&self, wait_loop: &WaitLoop) {
        self.at_start(self.handles.blocks[wait_loop.header]);
        self.call_engine(spin::ITERATION, &[self.word.int(wait_loop.uses)]);
        for &block in &wait_loop.exits {
            self.at_start(self.handles.blocks[block]);
            self.call_engine(spin::EXIT, &[]);
        }
        for &write in &wait_loop.writes {
            let (inst, (pointer, value)) = (self.handles.insts[write], written(self.program, write));
            let bytes = self.program.type_of(value).bytes.expect("a wait loop's writes have sizes");
            let (bits, pointer) =
                (self.module.context().int_type(8 * bytes as u32), self.handles.value(pointer));
            self.builder.position_before(inst);
            let before = self.builder.load(bits, pointer).aligned(1);
            self.builder.position_before(inst.next().expect("a write does not end its block"));
            let changed =
                self.builder.compare(Predicate::Ne, before, self.builder.load(bits, pointer).aligned(1));
            self.call_engine(spin::WROTE, &[self.builder.resize(changed, self.word)]);
        }
    }

    /// Rust can neither define nor call a function of any number of arguments. So the region's arguments go
    /// into an array, and the runtime gets a function that unpacks it. The call's first operands
    /// become (unpacker, count, array).
    fn pack_arguments(&self, inst: InstId) {
        let (context, builder, call) = (self.module.context(), &self.builder, self.handles.insts[inst]);
        let (operands, count) = (call.operands(), self.program[inst].arguments().len());
        let Some(packed @ [_, ..]) = operands[..count].get(2..) else { return };
        let place = |array, at: usize| builder.element(self.word, array, self.word.int(at as u64));

        self.at_start(call.block().function().blocks()[0]);
        let array = builder.alloca(self.word.array(packed.len() as u64));
        let pointer = context.pointer_type();
        let unpacker = self.module.add_function("kerf.region", context.void_type().function(&[pointer; 3]));
        builder.position_at_end(unpacker.append_block(""));
        let mut arguments = unpacker.params();
        let unpack = |(at, value): (usize, &Value<'c>)| builder.load(value.ty(), place(arguments[2], at));
        let unpacked: Vec<_> = packed.iter().enumerate().map(unpack).collect();
        arguments.splice(2.., unpacked[1..].iter().copied());
        let types: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
        builder.call_pointer(context.void_type().function(&types), unpacked[0], &arguments);
        builder.ret(None);

        builder.position_before(call);
        for (at, &value) in packed.iter().enumerate() {
            builder.store(value, place(array, at));
        }
        call.set_operand(0, unpacker);
        call.set_operand(2, array);
    }

    /// Makes every instruction that names the variable use the running thread's copy.
    fn separate(&self, variable: Value<'c>) {
        let builder = &self.builder;
        variable.make_writable();
        variable.set_section(THREAD_LOCALS_SECTION);
        let mut users = variable.instructions_using();
        while let Some(function) = users.last().map(|user| user.block().function()) {
            // An activation stays on one thread.
            self.at_start(function.blocks()[0]);
            let address = builder.cast(Opcode::LLVMPtrToInt, variable, self.word);
            let address = self.sum(address, self.load(Slot::THREAD_LOCALS));
            let mut map = ValueMap::default();
            map.insert(variable, builder.cast(Opcode::LLVMIntToPtr, address, variable.ty()));
            while let Some(user) = users.pop_if(|user| user.block().function() == function) {
                map.apply(user);
            }
        }
    }
}
