//! Expands a `memmove` whose two ranges may overlap, since no cut outside it would make it safe.
//!
//! The expansion moves one piece at a time through a buffer on the stack, in the direction that reads every
//! byte before overwriting it. That is ordinary code, in which the pass then finds its cut. A copy or a
//! fill that is too long for `max-region` is split in the same way, with no buffer.

use kerf_ir::llvm::{Builder, Linkage, Module, Opcode, Position, Value};
use kerf_ir::memory::FunctionMemory;
use kerf_ir::{InstId, Predicate};

use super::steps::{Classifier, is_volatile, must_return};

/// Large enough to spread the cost of a cut, and small enough for a microcontroller's stack.
const PIECE_BYTES: u64 = 64;

/// The forms that are left out here are isolated instead.
pub fn needs_expanding(classifier: &Classifier, inst: InstId) -> bool {
    classifier.overlaps_itself(inst) && can_loop(classifier.memory, inst)
}

/// Whether a loop can stand for this call of `memcpy`, `memmove` or `memset`.
pub fn can_loop(memory: &FunctionMemory, inst: InstId) -> bool {
    let program = memory.program;
    let same_space = |to, from| std::ptr::eq(program.type_of(to), program.type_of(from));
    program.callee(inst).is_some_and(|callee| !program[callee].name.ends_with("_chk"))
        && !is_volatile(program, inst)
        && !must_return(program, inst)
        && inst != program.terminator(program[inst].block)
        && matches!(*program[inst].arguments(), [to, from, _, ..] if same_space(to, from) || !program.type_of(from).is_pointer())
}

/// Replaces a `memmove`, and returns the call that does its work.
pub fn expand<'c>(module: &Module<'c>, site: Value<'c>) -> Value<'c> {
    let byte = module.context().int_type(8);
    in_pieces(module, site, "memmove", PIECE_BYTES, |builder, [to, from, offset, length]| {
        let here = builder.block();
        builder.position_before(here.function().blocks()[0].first_insertion_point());
        let buffer = builder.alloca(byte.array(PIECE_BYTES));
        builder.position_at_end(here);
        builder.memcpy(buffer, builder.element(byte, from, offset), length);
        builder.memcpy(builder.element(byte, to, offset), buffer, length);
    })
}

/// Replaces a call of `memcpy`, `memmove` or `memset` by calls for `piece` bytes each.
pub fn split<'c>(module: &Module<'c>, site: Value<'c>, piece: u64) -> Value<'c> {
    let operands = site.operands();
    let (&callee, flags) = operands[3..].split_last().expect("a call has a callee");
    let name = callee.name();
    let family = name.trim_start_matches("llvm.").split('.').next().unwrap_or_default();
    in_pieces(module, site, family, piece, |builder, [to, from, offset, length]| {
        let at = |start| builder.element(module.context().int_type(8), start, offset);
        let from = if family == "memset" { from } else { at(from) };
        builder.call(callee, &[&[at(to), from, length], flags].concat());
    })
}

/// Each site gets a function of its own, so that their pointers are not confused with one another. `work` is given the
/// first two arguments, and one piece's offset and length.
fn in_pieces<'c>(
    module: &Module<'c>,
    site: Value<'c>,
    family: &str,
    piece_bytes: u64,
    work: impl FnOnce(&Builder<'c>, [Value<'c>; 4]),
) -> Value<'c> {
    let (context, arguments) = (module.context(), site.operands());
    let types = [0, 1, 2].map(|at| arguments[at].ty());
    let function = module.add_function(&format!("kerf.{family}"), context.void_type().function(&types));
    function.set_linkage(Linkage::LLVMInternalLinkage);
    function.add_attribute(Position::Function, "nounwind");
    let [to, from, bytes] = function.params()[..] else { unreachable!("it has three parameters") };
    let [entry, piece, done] = ["entry", "piece", "done"].map(|name| function.append_block(name));
    let (builder, size) = (context.builder(), bytes.ty());

    builder.position_at_end(entry);
    let backwards = (family == "memmove").then(|| builder.compare(Predicate::Ugt, to, from));
    builder.branch(builder.compare(Predicate::Eq, bytes, size.zero()), done, piece);

    builder.position_at_end(piece);
    let left = builder.phi(size);
    let length = builder.call(module.intrinsic("llvm.umin", &[size]), &[left, size.int(piece_bytes)]);
    let rest = builder.binary(Opcode::LLVMSub, left, length);
    let forwards = builder.binary(Opcode::LLVMSub, bytes, left);
    let offset = backwards.map_or(forwards, |backwards| builder.select(backwards, rest, forwards));
    work(&builder, [to, from, offset, length]);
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
