//! Reading and editing the attributes of functions and calls.

use llvm_sys::LLVMCallConv;
use llvm_sys::core::*;
use llvm_sys::prelude::*;

use super::{Type, Value, counted_text};

/// The part of a function or call that an attribute describes.
#[derive(Clone, Copy, Debug)]
pub enum Position {
    Function,
    Result,
    Param(usize),
}

impl Position {
    fn index(self) -> u32 {
        match self {
            Self::Function => llvm_sys::LLVMAttributeFunctionIndex,
            Self::Result => llvm_sys::LLVMAttributeReturnIndex,
            Self::Param(position) => position as u32 + 1,
        }
    }
}

/// LLVM's number for one of its own attributes; any other name is a string attribute.
pub(super) fn builtin_kind(name: &str) -> Option<u32> {
    Some(unsafe { LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()) })
        .filter(|&kind| kind != 0)
}

impl Value<'_> {
    /// Whether this is a function rather than a call. Panics if it is neither.
    fn owns_attributes_as_function(self) -> bool {
        let function = self.is(LLVMIsAFunction);
        assert!(
            function
                || [LLVMIsACallInst, LLVMIsAInvokeInst, LLVMIsACallBrInst].iter().any(|&kind| self.is(kind))
        );
        function
    }

    pub(super) fn builtin_attribute(self, at: Position, kind: u32) -> Option<LLVMAttributeRef> {
        let get = match self.owns_attributes_as_function() {
            true => LLVMGetEnumAttributeAtIndex,
            false => LLVMGetCallSiteEnumAttribute,
        };
        Some(unsafe { get(self.raw, at.index(), kind) }).filter(|attribute| !attribute.is_null())
    }

    /// The value of a string attribute.
    pub fn string_attribute(self, at: Position, name: &str) -> Option<String> {
        let get = match self.owns_attributes_as_function() {
            true => LLVMGetStringAttributeAtIndex,
            false => LLVMGetCallSiteStringAttribute,
        };
        let attribute = unsafe { get(self.raw, at.index(), name.as_ptr().cast(), name.len() as u32) };
        (!attribute.is_null()).then(|| unsafe { counted_text(|n| LLVMGetStringAttributeValue(attribute, n)) })
    }

    pub fn has_attribute(self, at: Position, name: &str) -> bool {
        match builtin_kind(name) {
            Some(kind) => self.builtin_attribute(at, kind).is_some(),
            None => self.string_attribute(at, name).is_some(),
        }
    }

    /// Adds one of LLVM's attributes that take no value, such as `noinline`.
    pub fn add_attribute(self, at: Position, name: &str) {
        let kind = builtin_kind(name).expect("an attribute that LLVM knows");
        self.attach(at, unsafe { LLVMCreateEnumAttribute(self.raw_context(), kind, 0) });
    }

    pub fn add_string_attribute(self, at: Position, name: &str, value: &str) {
        let (name_length, value_length) = (name.len() as u32, value.len() as u32);
        let (name, value) = (name.as_ptr().cast(), value.as_ptr().cast());
        self.attach(at, unsafe {
            LLVMCreateStringAttribute(self.raw_context(), name, name_length, value, value_length)
        });
    }

    fn attach(self, at: Position, attribute: LLVMAttributeRef) {
        let add = if self.owns_attributes_as_function() {
            LLVMAddAttributeAtIndex
        } else {
            LLVMAddCallSiteAttribute
        };
        unsafe { add(self.raw, at.index(), attribute) }
    }

    pub fn remove_attribute(self, at: Position, name: &str) {
        let (index, text, length) = (at.index(), name.as_ptr().cast(), name.len() as u32);
        unsafe {
            match (builtin_kind(name), self.owns_attributes_as_function()) {
                (Some(kind), true) => LLVMRemoveEnumAttributeAtIndex(self.raw, index, kind),
                (Some(kind), false) => LLVMRemoveCallSiteEnumAttribute(self.raw, index, kind),
                (None, true) => LLVMRemoveStringAttributeAtIndex(self.raw, index, text, length),
                (None, false) => LLVMRemoveCallSiteStringAttribute(self.raw, index, text, length),
            }
        }
    }

    /// Gives a function `memory(read)`.
    pub fn promise_only_to_read(self) {
        /// The lower of each kind of memory's two bits.
        const READ_ALL: u64 = 0x555;
        let kind = builtin_kind("memory").expect("LLVM knows the attribute");
        self.attach(Position::Function, unsafe {
            LLVMCreateEnumAttribute(self.raw_context(), kind, READ_ALL)
        });
    }

    /// Makes the argument at `position` a copy of a `ty`.
    pub fn pass_by_value(self, position: usize, ty: Type) {
        let kind = builtin_kind("byval").expect("LLVM knows the attribute");
        self.attach(Position::Param(position), unsafe {
            LLVMCreateTypeAttribute(self.raw_context(), kind, ty.raw)
        });
    }

    pub fn use_c_convention(self) {
        let set = if self.owns_attributes_as_function() {
            LLVMSetFunctionCallConv
        } else {
            LLVMSetInstructionCallConv
        };
        unsafe { set(self.raw, LLVMCallConv::LLVMCCallConv as u32) }
    }
}
