//! Has a program note where its buffers are, so that a loop can find them when it starts.
//!
//! Each buffer has a record of its address and size, which is zero until it exists. A heap block is known by the
//! chain of calls that allocates it: each call on the way raises a flag of its thread while it runs.

use kerf_ir::llvm::{Builder, Handles, Linkage, Module, Opcode, Value};
use kerf_ir::stream::flows::MOST_AGES;
use kerf_ir::stream::library;
use kerf_ir::{GlobalId, InstId, Op, Predicate, Program};

use crate::staging::redirect::address_of;

/// Of the record of one buffer.
pub const RECORD_BYTES: u64 = 16;

pub struct Registry<'a, 'c> {
    pub module: &'a Module<'c>,
    pub program: &'a Program,
    pub handles: &'a Handles<'c>,
    /// Other files may use the same variables.
    pub shares: bool,
}

/// A variable of zeros, which every file that needs it defines.
pub fn variable<'c>(
    module: &Module<'c>,
    name: &str,
    bytes: u64,
    shared: bool,
    per_thread: bool,
) -> Value<'c> {
    module.global(name).unwrap_or_else(|| {
        let variable = module.add_variable(name, module.context().int_type(64).array(bytes / 8)).aligned(8);
        variable.set_thread_local(per_thread);
        if shared {
            variable.set_linkage(Linkage::LLVMWeakAnyLinkage);
            variable.hide();
        }
        variable
    })
}

impl<'c> Registry<'_, 'c> {
    fn word(&self, value: u64) -> Value<'c> {
        self.module.context().int_type(64).int(value)
    }

    fn flag(&self, builder: &Builder<'c>, name: &str) -> Value<'c> {
        address_of(self.module, builder, variable(self.module, name, 8, self.shares, true))
    }

    fn write(&self, builder: &Builder<'c>, record: Value<'c>, address: Value<'c>, bytes: Value<'c>) {
        let record = address_of(self.module, builder, record);
        builder.store(address, record);
        builder.store(bytes, builder.moved(record, self.word(8)));
    }

    /// Kills the global's handle. Its record is a constant, which overrides the other files' zeros.
    pub fn global(&self, global: GlobalId, record: Value<'c>) {
        let (address, bytes) =
            (self.module.pad_global(self.handles.globals[global]), self.program[global].bytes.unwrap_or(0));
        let contents = self.module.context().constant_struct(&[address, self.word(bytes)]);
        let (name, filled) = (record.name(), self.module.add_variable("", contents.ty()).aligned(8));
        filled.set_initializer(contents);
        record.replace_uses_with(filled);
        record.erase_global();
        filled.set_name(&name);
        if self.shares {
            filled.set_linkage(Linkage::LLVMExternalLinkage);
            filled.hide();
        }
    }

    /// It gets unused bytes on both sides, and lives as long as its function.
    pub fn local(&self, local: InstId, record: Value<'c>) {
        let (old, builder) = (self.handles.insts[local], self.module.context().builder());
        let Op::Alloca { element_bytes: Some(each) } = self.program[local].op else { return };
        old.used_by().into_iter().filter(|user| user.is_lifetime_marker()).for_each(Value::erase);
        let alignment = 1 << self.program[local].flags.alignment_log2;
        builder.position_before(old);
        let count = builder.resize(old.operands()[0], self.word(0).ty());
        let bytes = builder.binary(Opcode::LLVMMul, count, self.word(each));
        let room = builder.binary(Opcode::LLVMAdd, bytes, self.word(alignment + 1));
        let padded = builder.alloca(self.module.context().int_type(8)).aligned(alignment);
        padded.set_operand(0, room);
        padded.set_name(&format!("{}.padded", old.name()));
        let address = builder.moved(padded, self.word(alignment));
        old.replace_uses_with(address);
        self.write(&builder, record, address, bytes);
        let ends = old.block().function().blocks().into_iter().map(|block| block.terminator());
        for end in ends.filter(|end| end.opcode() == Opcode::LLVMRet) {
            builder.position_before(end);
            self.write(&builder, record, address.ty().zero(), self.word(0));
        }
    }

    /// Before a call that frees its first argument, empties the record at `offset` if it is of that block.
    pub fn release(&self, call: InstId, record: Value<'c>, offset: u64) {
        let (call, builder) = (self.handles.insts[call], self.module.context().builder());
        builder.position_before(call);
        let (block, own) = (call.operands()[0], builder.moved(record, self.word(offset)));
        let is_recorded = builder.compare(Predicate::Eq, builder.load(block.ty(), own), block);
        let is_block = builder.binary(
            Opcode::LLVMAnd,
            is_recorded,
            builder.compare(Predicate::Ne, block, block.ty().zero()),
        );
        builder.only_if(is_block, call, |_| {
            builder.store(block.ty().zero(), own);
            builder.store(self.word(0), builder.moved(own, self.word(8)));
        });
    }

    /// A call on the way to an allocation.
    pub fn leading_call(&self, call: InstId, flag: &str) {
        let (call, builder) = (self.handles.insts[call], self.module.context().builder());
        let after = call.next().map_or_else(
            || call.block().successors().into_iter().map(|to| to.first_insertion_point()).collect(),
            |next| vec![next],
        );
        for (anchor, value) in [(call, 1)].into_iter().chain(after.into_iter().map(|anchor| (anchor, 0))) {
            builder.position_before(anchor);
            builder.store(self.word(value), self.flag(&builder, flag));
        }
    }

    /// If all the `flags` are up, the block becomes the first in the record, and the others each get one older.
    pub fn allocation(&self, site: InstId, flags: &[String], record: Value<'c>) {
        let (call, builder, word) =
            (self.handles.insts[site], self.module.context().builder(), self.word(0).ty());
        let Some(allocator) =
            self.program.callee(site).and_then(|callee| library::allocator(&self.program[callee].name))
        else {
            return;
        };
        let anchor = call.next().unwrap_or_else(|| {
            call.block().split_edge(call.block().successors()[0], "allocated", &builder).terminator()
        });
        builder.position_before(anchor);
        let succeeded = builder.compare(
            if allocator.stores { Predicate::Eq } else { Predicate::Ne },
            call,
            call.ty().zero(),
        );
        let is_wanted = flags.iter().fold(succeeded, |all, flag| {
            let is_up =
                builder.compare(Predicate::Ne, builder.load(word, self.flag(&builder, flag)), self.word(0));
            builder.binary(Opcode::LLVMAnd, all, is_up)
        });
        builder.only_if(is_wanted, anchor, |_| {
            let (pointer, arguments) = (self.module.context().pointer_type(), call.operands());
            let older = self.word(RECORD_BYTES * u64::from(MOST_AGES - 1));
            let shift = self.module.intrinsic("llvm.memmove", &[pointer, pointer, word]);
            builder.call(
                shift,
                &[
                    builder.moved(record, self.word(RECORD_BYTES)),
                    record,
                    older,
                    self.module.context().int_type(1).zero(),
                ],
            );
            let factors = allocator.factors.iter().map(|&at| builder.resize(arguments[at], word));
            let bytes = factors
                .fold(self.word(1), |product, factor| builder.binary(Opcode::LLVMMul, product, factor));
            self.write(
                &builder,
                record,
                if allocator.stores { builder.load(pointer, arguments[0]) } else { call },
                bytes,
            );
        });
    }
}
