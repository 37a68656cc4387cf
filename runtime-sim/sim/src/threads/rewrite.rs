//! The edits that let a program's threads share one host thread. They cost no cycles.

use kerf_ir::llvm::{Builder, Handles, Module, Opcode, Type, Value, ValueMap};
use kerf_ir::{InstId, Predicate, Program};

use super::spin;
use super::wait_loops::{Finder, WaitLoop, written};
use crate::instrument::declare;
use crate::layout::Slot;
use crate::plan::Plan;

/// Holds every thread-local variable that the program defines. The first thread uses it in place, and any
/// other a copy at the distance in [`Slot::THREAD_LOCALS`].
pub const LOCALS_SECTION: &str = "kerf_thread_locals";

struct Rewriter<'a, 'c> {
    module: &'a Module<'c>,
    program: &'a Program,
    handles: &'a Handles<'c>,
    builder: Builder<'c>,
    word: Type<'c>,
}

impl<'a, 'c> Rewriter<'a, 'c> {
    fn new(module: &'a Module<'c>, program: &'a Program, handles: &'a Handles<'c>) -> Self {
        let context = module.context();
        Self { module, program, handles, builder: context.builder(), word: context.int_type(64) }
    }
}

/// Comes after instrumentation, so that what that added sees each thread's own variables too.
pub fn rewrite<'c>(module: &Module<'c>, program: &Program, handles: &Handles<'c>, plan: &Plan) {
    let rewriter = Rewriter::new(module, program, handles);
    let mut finder = Finder::new(program);
    for function in &plan.functions {
        for wait_loop in finder.in_function(&function.cfg, &function.loops) {
            rewriter.watch(&wait_loop);
        }
    }
    if let Some(fork) = program.function_named("__kmpc_fork_call").filter(|&fork| !program[fork].has_body()) {
        let calls = program.insts.ids().iter().filter(|&inst| program.callee(inst) == Some(fork));
        calls.for_each(|call| rewriter.pack_arguments(call));
    }
    for (id, global) in program.globals.iter() {
        if global.thread_local && global.initializer.is_some() {
            rewriter.separate(handles.globals[id]);
        }
    }
}

impl<'c> Rewriter<'_, 'c> {
    fn call(&self, name: &str, arguments: &[Value<'c>]) {
        let types: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
        let signature = self.module.context().void_type().function(&types);
        self.builder.call(declare(self.module, name, signature), arguments);
    }

    fn at_entry(&self, function: Value<'c>) {
        self.builder.position_before(function.blocks()[0].first_insertion_point());
    }

    fn watch(&self, wait_loop: &WaitLoop) {
        let at_start =
            |block| self.builder.position_before(self.handles.blocks[block].first_insertion_point());
        at_start(wait_loop.header);
        self.call(spin::ITERATION, &[self.word.int(wait_loop.uses)]);
        for &block in &wait_loop.exits {
            at_start(block);
            self.call(spin::EXIT, &[]);
        }
        for &write in &wait_loop.writes {
            let (inst, (pointer, value)) = (self.handles.insts[write], written(self.program, write));
            let bytes = self.program.type_of(value).bytes.expect("a wait loop's writes have sizes");
            let (bits, pointer) =
                (self.module.context().int_type(8 * bytes as u32), self.handles.value(pointer));
            self.builder.position_before(inst);
            let before = self.builder.load_unaligned(bits, pointer);
            self.builder.position_before(inst.next().expect("a write does not end its block"));
            let changed =
                self.builder.compare(Predicate::Ne, before, self.builder.load_unaligned(bits, pointer));
            self.call(spin::WROTE, &[self.builder.resize(changed, self.word)]);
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

        self.at_entry(call.block().function());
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
        let (builder, pointer) = (&self.builder, self.module.context().pointer_type());
        variable.make_writable();
        variable.set_section(LOCALS_SECTION);
        let mut users = variable.instructions_using();
        while let Some(function) = users.last().map(|user| user.block().function()) {
            // An activation stays on one thread.
            self.at_entry(function);
            let slot =
                builder.cast(Opcode::LLVMIntToPtr, self.word.int(Slot::THREAD_LOCALS.address()), pointer);
            let address = builder.cast(Opcode::LLVMPtrToInt, variable, self.word);
            let address = builder.binary(Opcode::LLVMAdd, address, builder.load(self.word, slot));
            let mut map = ValueMap::default();
            map.insert(variable, builder.cast(Opcode::LLVMIntToPtr, address, variable.ty()));
            while let Some(user) = users.pop_if(|user| user.block().function() == function) {
                map.apply(user);
            }
        }
    }
}
