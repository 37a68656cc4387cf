//! Expands a `memmove` whose two ranges may overlap, since no cut outside it would make it safe.
//!
//! The expansion moves one piece at a time through a buffer on the stack, in the direction that reads every
//! byte before overwriting it. That is ordinary code, in which the pass then finds its cut.

use kerf_ir::llvm::{Linkage, Module, Opcode, Position, Value};
use kerf_ir::{InstId, Predicate};

use super::steps::{Classifier, is_volatile, must_return};

/// Large enough to spread the cost of a cut, and small enough for a microcontroller's stack.
const PIECE_BYTES: u64 = 64;

/// The forms that are left out here are isolated instead.
pub fn needs_expanding(classifier: &Classifier, inst: InstId) -> bool {
    let program = classifier.memory.program;
    let same_space = |to, from| std::ptr::eq(program.type_of(to), program.type_of(from));
    classifier.overlaps_itself(inst)
        && program.callee(inst).is_some_and(|callee| !program[callee].name.ends_with("_chk"))
        && !is_volatile(program, inst)
        && !must_return(classifier.memory, inst)
        && inst != program.terminator(program[inst].block)
        && matches!(*program[inst].arguments(), [to, from, _, ..] if same_space(to, from))
}

/// Each site gets a function of its own, so that their pointers are not confused with one another. Returns the call of it.
pub fn expand<'c>(module: &Module<'c>, site: Value<'c>) -> Value<'c> {
    let (context, arguments) = (module.context(), site.operands());
    let (pointer, size, byte) = (arguments[0].ty(), arguments[2].ty(), context.int_type(8));
    let function =
        module.add_function("kerf.memmove", context.void_type().function(&[pointer, pointer, size]));
    function.set_linkage(Linkage::LLVMInternalLinkage);
    function.add_attribute(Position::Function, "nounwind");
    let [to, from, bytes] = function.params()[..] else { unreachable!("it has three parameters") };
    let [entry, piece, done] = ["entry", "piece", "done"].map(|name| function.append_block(name));
    let builder = context.builder();

    builder.position_at_end(entry);
    let buffer = builder.alloca(byte.array(PIECE_BYTES));
    let backwards = builder.compare(Predicate::Ugt, to, from);
    builder.branch(builder.compare(Predicate::Eq, bytes, size.zero()), done, piece);

    builder.position_at_end(piece);
    let left = builder.phi(size);
    let length = builder.call(module.intrinsic("llvm.umin", &[size]), &[left, size.int(PIECE_BYTES)]);
    let rest = builder.binary(Opcode::LLVMSub, left, length);
    let offset = builder.select(backwards, rest, builder.binary(Opcode::LLVMSub, bytes, left));
    builder.memcpy(buffer, builder.element(byte, from, offset), length);
    builder.memcpy(builder.element(byte, to, offset), buffer, length);
    builder.branch(builder.compare(Predicate::Eq, rest, size.zero()), done, piece);
    left.add_incoming(bytes, entry);
    left.add_incoming(rest, piece);

    builder.position_at_end(done);
    builder.ret(None);

    builder.position_before(site);
    let call = builder.call(function, &arguments[..3]);
    if site.is_used() {
        site.replace_uses_with(arguments[0]);
    }
    site.erase();
    call
}
