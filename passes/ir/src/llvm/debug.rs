//! Functions made from the code of others, and the debug scopes of what is copied into them.

use std::ptr::null_mut;

use llvm_sys::core::*;
use llvm_sys::debuginfo::*;
use llvm_sys::prelude::*;

use super::metadata::{LOOP, is_location, new_node, operands};
use super::{Linkage, Module, Type, Value};

/// The operand of a `DISubprogram` that is its compile unit.
const UNIT: u32 = 5;

/// LLVM's attributes that say how to compile a function rather than what it does.
const INHERITED: &[&str] = &[
    "minsize",
    "nobuiltin",
    "noimplicitfloat",
    "noredzone",
    "null_pointer_is_valid",
    "optsize",
    "safestack",
    "sanitize_address",
    "sanitize_hwaddress",
    "sanitize_memory",
    "sanitize_thread",
    "shadowcallstack",
    "speculative_load_hardening",
    "ssp",
    "sspreq",
    "sspstrong",
    "strictfp",
    "uwtable",
    "vscale_range",
];

impl<'c> Module<'c> {
    /// Adds an internal function, with no body yet, that can hold code copied from `original`. It has the same
    /// target attributes, and a debug scope of its own if `original` has one.
    pub fn add_function_like(&self, original: Value<'c>, name: &str, ty: Type<'c>) -> Value<'c> {
        let function = self.add_function(name, ty);
        function.set_linkage(Linkage::LLVMInternalLinkage);
        let inherited: Vec<_> =
            INHERITED.iter().filter_map(|name| super::attributes::builtin_kind(name)).collect();
        let (raw, index) = (original.checked(LLVMIsAFunction), llvm_sys::LLVMAttributeFunctionIndex);
        unsafe {
            let mut attributes = vec![null_mut(); LLVMGetAttributeCountAtIndex(raw, index) as usize];
            LLVMGetAttributesAtIndex(raw, index, attributes.as_mut_ptr());
            for attribute in attributes {
                if LLVMIsStringAttribute(attribute) != 0
                    || inherited.contains(&LLVMGetEnumAttributeKind(attribute))
                {
                    LLVMAddAttributeAtIndex(function.raw, index, attribute);
                }
            }
            let scope = LLVMGetSubprogram(raw);
            if !scope.is_null() {
                LLVMSetSubprogram(function.raw, self.subprogram_beside(scope, &function.name()));
            }
        }
        function
    }

    unsafe fn subprogram_beside(&self, original: LLVMMetadataRef, name: &str) -> LLVMMetadataRef {
        unsafe {
            let builder = LLVMCreateDIBuilder(self.raw);
            let (file, line) = (LLVMDIScopeGetFile(original), LLVMDISubprogramGetLine(original));
            let ty = LLVMDIBuilderCreateSubroutineType(builder, file, null_mut(), 0, LLVMDIFlagZero);
            let (text, length) = (name.as_ptr().cast(), name.len());
            let flags = LLVMDIFlagArtificial;
            let scope = LLVMDIBuilderCreateFunction(
                builder, file, text, length, text, 0, file, line, ty, 1, 1, line, flags, 1,
            );
            LLVMDIBuilderFinalizeSubprogram(builder, scope);
            LLVMDisposeDIBuilder(builder);
            // The C API gives a builder no existing unit.
            let [original_node, node] =
                [original, scope].map(|node| LLVMMetadataAsValue(self.context.raw, node));
            LLVMReplaceMDNodeOperandWith(
                node,
                UNIT,
                LLVMValueAsMetadata(operands(original_node)[UNIT as usize]),
            );
            scope
        }
    }
}

/// `location` as if its function had been inlined into the one of `scope`.
unsafe fn inlined(
    context: LLVMContextRef,
    location: LLVMMetadataRef,
    scope: LLVMMetadataRef,
) -> LLVMMetadataRef {
    unsafe {
        let outer = |&location: &LLVMMetadataRef| {
            Some(LLVMDILocationGetInlinedAt(location)).filter(|at| !at.is_null())
        };
        let chain: Vec<_> = std::iter::successors(Some(location), outer).collect();
        let root =
            LLVMDIBuilderCreateDebugLocation(context, LLVMDISubprogramGetLine(scope), 0, scope, null_mut());
        chain.into_iter().rev().fold(root, |site, link| {
            let (line, column) = (LLVMDILocationGetLine(link), LLVMDILocationGetColumn(link));
            LLVMDIBuilderCreateDebugLocation(context, line, column, LLVMDILocationGetScope(link), site)
        })
    }
}

/// The location of `inst` as it must read in `function`, which may be another.
pub(super) fn location_in(inst: Value, function: Value) -> LLVMMetadataRef {
    unsafe {
        let location = LLVMInstructionGetDebugLoc(inst.checked(LLVMIsAInstruction));
        match LLVMGetSubprogram(function.checked(LLVMIsAFunction)) {
            _ if location.is_null() || function == inst.block().function() => location,
            scope if scope.is_null() => null_mut(),
            scope => inlined(inst.raw_context(), location, scope),
        }
    }
}

/// Gives a new copy its own identity as a loop and, if it `moved` to another function, that function's scope.
pub(super) fn settle(copy: Value, moved: bool) {
    unsafe {
        let (context, scope) = (copy.raw_context(), LLVMGetSubprogram(copy.block().function().raw));
        let relocate = |location: LLVMMetadataRef| match () {
            _ if location.is_null() || !moved => location,
            _ if scope.is_null() => null_mut(),
            _ => inlined(context, location, scope),
        };
        LLVMInstructionSetDebugLoc(copy.raw, relocate(LLVMInstructionGetDebugLoc(copy.raw)));

        let properties = copy.metadata(LOOP);
        if properties.is_null() {
            return;
        }
        let itself = LLVMTemporaryMDNode(context, null_mut(), 0);
        let rest = operands(properties).into_iter().skip(1).filter(|node| !node.is_null());
        let rest = rest.map(|node| match is_location(node) {
            true => relocate(LLVMValueAsMetadata(node)),
            false => LLVMValueAsMetadata(node),
        });
        let node = new_node(context, [itself].into_iter().chain(rest.filter(|node| !node.is_null())));
        LLVMMetadataReplaceAllUsesWith(itself, node);
        copy.set_metadata(LOOP, node);
    }
}
