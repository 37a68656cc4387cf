//! Metadata on instructions, functions and modules. The C API hands it over wrapped in values, any of which may be null.

use std::ptr::null_mut;

use llvm_sys::core::*;
use llvm_sys::debuginfo::{LLVMGetMetadataKind, LLVMMetadataKind};
use llvm_sys::prelude::*;

use super::{Module, Type, Value, c_string, counted_text};
use crate::annotation::Mark;

pub(super) const LOOP: &str = "llvm.loop";

pub(super) fn metadata_kind(context: LLVMContextRef, name: &str) -> u32 {
    unsafe { LLVMGetMDKindIDInContext(context, name.as_ptr().cast(), name.len() as u32) }
}

pub(super) fn is_node(raw: LLVMValueRef) -> bool {
    !raw.is_null() && unsafe { !LLVMIsAMDNode(raw).is_null() && LLVMIsAValueAsMetadata(raw).is_null() }
}

pub(super) fn is_location(raw: LLVMValueRef) -> bool {
    // As a number, since the enum may not list every kind of node.
    is_node(raw)
        && unsafe { LLVMGetMetadataKind(LLVMValueAsMetadata(raw)) } as u32
            == LLVMMetadataKind::LLVMDILocationMetadataKind as u32
}

/// The operands of a node, null ones included; empty for anything else.
pub(super) fn operands(node: LLVMValueRef) -> Vec<LLVMValueRef> {
    if !is_node(node) {
        return Vec::new();
    }
    let mut operands = vec![null_mut(); unsafe { LLVMGetMDNodeNumOperands(node) } as usize];
    unsafe { LLVMGetMDNodeOperands(node, operands.as_mut_ptr()) };
    operands
}

pub(super) fn number(raw: LLVMValueRef) -> Option<u64> {
    Value::new(raw)?.as_int()
}

/// Empty for an operand that is no string.
pub(super) fn text(raw: LLVMValueRef) -> Option<String> {
    (!raw.is_null()).then(|| unsafe { counted_text(|length| LLVMGetMDString(raw, length)) })
}

fn new_text(context: LLVMContextRef, text: &str) -> LLVMMetadataRef {
    unsafe { LLVMMDStringInContext2(context, text.as_ptr().cast(), text.len()) }
}

pub(super) fn new_node(
    context: LLVMContextRef,
    parts: impl IntoIterator<Item = LLVMMetadataRef>,
) -> LLVMMetadataRef {
    let mut parts = Vec::from_iter(parts);
    unsafe { LLVMMDNodeInContext2(context, parts.as_mut_ptr(), parts.len()) }
}

impl Value<'_> {
    /// Null if the instruction has none of this kind.
    pub(super) fn metadata(self, kind: &str) -> LLVMValueRef {
        unsafe { LLVMGetMetadata(self.checked(LLVMIsAInstruction), metadata_kind(self.raw_context(), kind)) }
    }

    /// Of an instruction or a function.
    pub(super) fn set_metadata(self, kind: &str, node: LLVMMetadataRef) {
        let (context, kind) = (self.raw_context(), metadata_kind(self.raw_context(), kind));
        unsafe {
            if self.is(LLVMIsAGlobalObject) {
                LLVMGlobalSetMetadata(self.raw, kind, node);
            } else {
                LLVMSetMetadata(self.checked(LLVMIsAInstruction), kind, LLVMMetadataAsValue(context, node));
            }
        }
    }

    pub fn has_metadata(self, kind: &str) -> bool {
        !self.metadata(kind).is_null()
    }

    pub fn remove_metadata(self, kind: &str) {
        let kind = metadata_kind(self.raw_context(), kind);
        unsafe { LLVMSetMetadata(self.checked(LLVMIsAInstruction), kind, null_mut()) }
    }

    /// Sets the metadata `kind` of an instruction or function to `!{!"label", numbers...}`.
    pub fn set_labelled_metadata(self, kind: &str, label: &str, numbers: &[Self]) {
        let context = self.raw_context();
        let numbers = numbers.iter().map(|number| unsafe { LLVMValueAsMetadata(number.raw) });
        self.set_metadata(kind, new_node(context, [new_text(context, label)].into_iter().chain(numbers)));
    }

    pub fn set_mark(self, kind: &str, mark: &Mark) {
        let word = Type::of(unsafe { LLVMInt64TypeInContext(self.raw_context()) });
        let numbers: Vec<_> = mark.numbers.iter().map(|&number| word.int(number)).collect();
        self.set_labelled_metadata(kind, &mark.label, &numbers);
    }

    /// Sets the odds of a conditional branch.
    pub fn set_odds(self, taken: u32, not_taken: u32) {
        let word = Type::of(unsafe { LLVMInt32TypeInContext(self.raw_context()) });
        self.set_labelled_metadata(
            "prof",
            "branch_weights",
            &[taken, not_taken].map(|odds| word.int(odds.into())),
        );
    }

    /// Gives a load a type that no typed access under this root of TBAA's can alias, not even a character's.
    pub fn set_own_type(self, root: &str, name: &str) {
        let context = self.raw_context();
        let zero = unsafe { LLVMValueAsMetadata(LLVMConstInt(LLVMInt64TypeInContext(context), 0, 0)) };
        let ty =
            new_node(context, [new_text(context, name), new_node(context, [new_text(context, root)]), zero]);
        self.set_metadata("tbaa", new_node(context, [ty, ty, zero]));
    }
}

/// The branches that are back edges.
impl Value<'_> {
    /// The names of the properties of the loop whose back edge this is, without `llvm.loop.`.
    pub fn loop_hints(self) -> Vec<String> {
        operands(self.metadata(LOOP)).into_iter().skip(1).filter_map(hint_name).collect()
    }

    /// Removes the loop's properties that `unwanted` accepts by name.
    pub fn remove_loop_hints(self, unwanted: impl Fn(&str) -> bool) {
        let (context, node) = (self.raw_context(), self.metadata(LOOP));
        for (at, property) in operands(node).into_iter().enumerate().skip(1) {
            if hint_name(property).is_some_and(|name| unwanted(&name)) {
                // A node cannot shrink, and LLVM wants a name on each property.
                let nothing = new_node(context, [new_text(context, "kerf.removed")]);
                unsafe { LLVMReplaceMDNodeOperandWith(node, at as u32, nothing) }
            }
        }
    }

    /// Gives the loop's properties to another branch, which has become its back edge.
    pub fn move_loop_hints(self, to: Self) {
        let node = self.metadata(LOOP);
        if !node.is_null() {
            self.remove_metadata(LOOP);
            to.set_metadata(LOOP, unsafe { LLVMValueAsMetadata(node) });
        }
    }
}

fn hint_name(property: LLVMValueRef) -> Option<String> {
    text(*operands(property).first()?)?.strip_prefix("llvm.loop.").map(str::to_owned)
}

impl Module<'_> {
    fn named_nodes(&self, name: &str) -> Vec<LLVMValueRef> {
        let name = c_string(name);
        unsafe {
            let mut nodes =
                vec![null_mut(); LLVMGetNamedMetadataNumOperands(self.raw, name.as_ptr()) as usize];
            LLVMGetNamedMetadataOperands(self.raw, name.as_ptr(), nodes.as_mut_ptr());
            nodes
        }
    }

    /// The nodes of some named metadata, each as its strings.
    pub fn notes(&self, name: &str) -> Vec<Vec<String>> {
        let strings = |node| operands(node).into_iter().filter_map(text).collect();
        self.named_nodes(name).into_iter().map(strings).collect()
    }

    pub fn add_note(&self, name: &str, strings: &[String]) {
        let context = self.context.raw;
        let node = new_node(context, strings.iter().map(|text| new_text(context, text)));
        unsafe {
            LLVMAddNamedMetadataOperand(self.raw, c_string(name).as_ptr(), LLVMMetadataAsValue(context, node))
        }
    }

    /// The node of a module flag: how it is merged, its name and its value.
    fn flag(&self, name: &str) -> Option<LLVMValueRef> {
        let is_named = |&flag: &LLVMValueRef| matches!(operands(flag)[..], [_, key, _] if text(key).as_deref() == Some(name));
        self.named_nodes("llvm.module.flags").into_iter().find(is_named)
    }

    pub(super) fn has_flag(&self, name: &str) -> bool {
        self.flag(name).and_then(|flag| number(operands(flag)[2])).is_some_and(|value| value != 0)
    }

    pub(super) fn clear_flag(&self, name: &str) {
        if let Some(flag) = self.flag(name) {
            let zero = self.context.int_type(32).zero();
            unsafe { LLVMReplaceMDNodeOperandWith(flag, 2, LLVMValueAsMetadata(zero.raw)) }
        }
    }
}
