//! Reads attributes.

use llvm_sys::core::{LLVMGetEnumAttributeValue, LLVMGetTypeAttributeValue};

use super::Reader;
use crate::llvm::attributes::builtin_kind;
use crate::llvm::{Position, Value};
use crate::{FunctionAttributes, MemoryEffects, ParamAttributes, annotation};

macro_rules! kinds {
    ($($name:ident)*) => {
        /// LLVM's numbers for the attributes read here, looked up once.
        pub(super) struct Kinds {
            $($name: u32,)*
        }

        impl Default for Kinds {
            fn default() -> Self {
                Self { $($name: builtin_kind(stringify!($name)).expect("LLVM knows the attribute"),)* }
            }
        }
    };
}

kinds! {
    memory nounwind willreturn noreturn returns_twice naked optnone optsize minsize cold null_pointer_is_valid
    mustprogress noinline align noalias byval captures readnone readonly writeonly
}

impl Reader {
    /// The attributes of a function or call, added to those `known` already.
    pub(super) fn function_attributes(&self, owner: Value, known: FunctionAttributes) -> FunctionAttributes {
        let kinds = &self.attribute_kinds;
        let has = |kind| owner.builtin_attribute(Position::Function, kind).is_some();
        let memory = owner.builtin_attribute(Position::Function, kinds.memory);
        let memory = memory.map_or(u64::MAX, |attribute| unsafe { LLVMGetEnumAttributeValue(attribute) });
        FunctionAttributes {
            memory: MemoryEffects(known.memory.0 & memory),
            no_unwind: known.no_unwind || has(kinds.nounwind),
            will_return: known.will_return || has(kinds.willreturn),
            must_progress: has(kinds.mustprogress),
            no_inline: known.no_inline || has(kinds.noinline),
            no_return: known.no_return || has(kinds.noreturn),
            returns_twice: known.returns_twice || has(kinds.returns_twice),
            naked: has(kinds.naked),
            null_is_valid: has(kinds.null_pointer_is_valid),
            optnone: has(kinds.optnone),
            optsize: has(kinds.optsize) || has(kinds.minsize),
            cold: known.cold || has(kinds.cold),
            allocates: known.allocates
                || owner.builtin_attribute(Position::Result, kinds.noalias).is_some()
                || owner.string_attribute(Position::Result, annotation::NOALIAS).is_some(),
            reexecutes: owner.string_attribute(Position::Function, annotation::REEXECUTE).is_some(),
            hook: owner.string_attribute(Position::Function, annotation::HOOK).is_some(),
            interrupt: owner.is(llvm_sys::core::LLVMIsAFunction) && owner.handles_interrupts(),
            uncut: owner.string_attribute(Position::Function, annotation::UNCUT).is_some(),
        }
    }

    /// The attributes of a parameter or argument, added to those `known` already.
    pub(super) fn param_attributes(
        &mut self,
        owner: Value,
        at: Position,
        known: ParamAttributes,
    ) -> ParamAttributes {
        let byval = owner.builtin_attribute(at, self.attribute_kinds.byval).and_then(|attribute| {
            let ty = self.ty(unsafe { LLVMGetTypeAttributeValue(attribute) });
            self.program[ty].bytes
        });
        let kinds = &self.attribute_kinds;
        let has = |kind| owner.builtin_attribute(at, kind).is_some();
        let captures = owner.builtin_attribute(at, kinds.captures);
        ParamAttributes {
            noalias: has(kinds.noalias) || owner.string_attribute(at, annotation::NOALIAS).is_some(),
            byval: byval.or(known.byval),
            no_capture: known.no_capture
                || captures.is_some_and(|attribute| unsafe { LLVMGetEnumAttributeValue(attribute) } == 0),
            no_read: known.no_read || has(kinds.readnone) || has(kinds.writeonly),
            no_write: known.no_write || has(kinds.readnone) || has(kinds.readonly),
            alignment_log2: owner
                .builtin_attribute(at, kinds.align)
                .map_or(known.alignment_log2, |attribute| {
                    unsafe { LLVMGetEnumAttributeValue(attribute) }.trailing_zeros() as u8
                }),
        }
    }
}
