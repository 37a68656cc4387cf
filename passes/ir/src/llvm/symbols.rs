//! Functions, globals and aliases: finding and adding them, and what the linker and the processor are told of them.

use std::ptr::null_mut;

use llvm_sys::comdat::{LLVMGetComdat, LLVMGetOrInsertComdat, LLVMSetComdat};
use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::{LLVMCallConv, LLVMUnnamedAddr, LLVMVisibility};

use super::{Block, Linkage, Module, Position, Type, Value, borrowed_text, c_string, list, owned_text};

// A method that the C API lacks. It takes only pointers, and a library in which it changed would fail to load.
unsafe extern "C" {
    #[link_name = "_ZN4llvm14GlobalVariable18copyAttributesFromEPKS0_"]
    fn copy_variable_attributes(variable: LLVMValueRef, original: LLVMValueRef);
}

impl<'c> Module<'c> {
    pub fn functions(&self) -> Vec<Value<'c>> {
        Value::all(unsafe { list(LLVMGetFirstFunction(self.raw), LLVMGetNextFunction) })
    }

    pub fn globals(&self) -> Vec<Value<'c>> {
        Value::all(unsafe { list(LLVMGetFirstGlobal(self.raw), LLVMGetNextGlobal) })
    }

    pub fn aliases(&self) -> Vec<Value<'c>> {
        Value::all(unsafe { list(LLVMGetFirstGlobalAlias(self.raw), LLVMGetNextGlobalAlias) })
    }

    pub fn function(&self, name: &str) -> Option<Value<'c>> {
        Value::new(unsafe { LLVMGetNamedFunctionWithLength(self.raw, name.as_ptr().cast(), name.len()) })
    }

    pub fn global(&self, name: &str) -> Option<Value<'c>> {
        Value::new(unsafe { LLVMGetNamedGlobalWithLength(self.raw, name.as_ptr().cast(), name.len()) })
    }

    /// Adds a function with no body. LLVM changes a name that is taken.
    pub fn add_function(&self, name: &str, ty: Type<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMAddFunction(self.raw, c_string(name).as_ptr(), ty.raw) })
    }

    /// The function `name`, which is declared if it was not there.
    pub fn declare(&self, name: &str, ty: Type<'c>) -> Value<'c> {
        self.function(name).unwrap_or_else(|| self.add_function(name, ty))
    }

    /// Declares the intrinsic `name`, such as `llvm.umin`, for the types on which it is overloaded.
    pub fn intrinsic(&self, name: &str, overloads: &[Type<'c>]) -> Value<'c> {
        let mut types: Vec<_> = overloads.iter().map(|ty| ty.raw).collect();
        unsafe {
            let id = LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len());
            assert_ne!(id, 0, "{name} is not an intrinsic");
            Value::of(LLVMGetIntrinsicDeclaration(self.raw, id, types.as_mut_ptr(), types.len()))
        }
    }

    /// Adds a global with no initializer. LLVM changes a name that is taken.
    pub fn add_global(&self, name: &str, ty: Type<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMAddGlobal(self.raw, ty.raw, c_string(name).as_ptr()) })
    }

    /// Adds an internal variable that starts as zero.
    pub fn add_variable(&self, name: &str, ty: Type<'c>) -> Value<'c> {
        let global = self.add_global(name, ty);
        global.set_initializer(ty.zero());
        global.set_linkage(Linkage::LLVMInternalLinkage);
        global
    }

    /// Adds a private constant that holds `text` and a NUL.
    pub fn add_text(&self, name: &str, text: &str) -> Value<'c> {
        let text = Value::of(unsafe {
            LLVMConstStringInContext2(self.context.raw, text.as_ptr().cast(), text.len(), 0)
        });
        let global = self.add_variable(name, text.ty());
        global.set_initializer(text);
        global.set_linkage(Linkage::LLVMPrivateLinkage);
        unsafe {
            LLVMSetGlobalConstant(global.raw, 1);
            LLVMSetUnnamedAddress(global.raw, LLVMUnnamedAddr::LLVMGlobalUnnamedAddr);
        }
        global
    }

    /// Moves a function or global to the group `name`, or out of any.
    pub fn set_group(&self, symbol: Value<'c>, name: Option<&str>) {
        unsafe {
            let group = name.map(|name| LLVMGetOrInsertComdat(self.raw, c_string(name).as_ptr()));
            LLVMSetComdat(symbol.checked(LLVMIsAGlobalObject), group.unwrap_or(null_mut()))
        }
    }

    /// Makes the module a whole program: every definition becomes internal, except those that `keep`
    /// accepts by name. Nothing is deleted.
    pub fn close(&self, keep: impl Fn(&str) -> bool) {
        for symbol in [self.functions(), self.globals(), self.aliases()].concat() {
            let name = symbol.name();
            let elsewhere =
                symbol.is_declaration() || symbol.linkage() == Linkage::LLVMAvailableExternallyLinkage;
            if elsewhere || name.starts_with("llvm.") || keep(&name) {
                continue;
            }
            if symbol.linkage() != Linkage::LLVMPrivateLinkage {
                symbol.set_linkage(Linkage::LLVMInternalLinkage);
            }
            if symbol.is(LLVMIsAGlobalObject) {
                self.set_group(symbol, None);
            }
        }
    }
}

/// Any symbol.
impl<'c> Value<'c> {
    /// Whether this is a function, a global or an alias.
    pub fn is_symbol(self) -> bool {
        self.is(LLVMIsAGlobalValue)
    }

    pub fn is_declaration(self) -> bool {
        unsafe { LLVMIsDeclaration(self.checked(LLVMIsAGlobalValue)) != 0 }
    }

    pub fn linkage(self) -> Linkage {
        unsafe { LLVMGetLinkage(self.checked(LLVMIsAGlobalValue)) }
    }

    pub fn set_linkage(self, linkage: Linkage) {
        unsafe { LLVMSetLinkage(self.checked(LLVMIsAGlobalValue), linkage) }
    }

    /// Keeps a symbol within its program or shared library.
    pub fn hide(self) {
        unsafe { LLVMSetVisibility(self.checked(LLVMIsAGlobalValue), LLVMVisibility::LLVMHiddenVisibility) }
    }

    /// The type of what the symbol names: a function's signature, a global's contents.
    pub fn symbol_type(self) -> Type<'c> {
        Type::of(unsafe { LLVMGlobalGetValueType(self.checked(LLVMIsAGlobalValue)) })
    }

    /// Empty if the symbol names none.
    pub fn section(self) -> String {
        unsafe { borrowed_text(LLVMGetSection(self.checked(LLVMIsAGlobalValue))) }
    }

    pub fn set_section(self, name: &str) {
        unsafe { LLVMSetSection(self.checked(LLVMIsAGlobalObject), c_string(name).as_ptr()) }
    }

    /// For a function or global, a number that it shares with the rest of its group. It varies between runs.
    pub fn group(self) -> Option<usize> {
        Some(unsafe { LLVMGetComdat(self.checked(LLVMIsAGlobalObject)) } as usize).filter(|&group| group != 0)
    }

    /// Whether a program may compare the symbol's address with another module's.
    pub fn has_identity(self) -> bool {
        let mark = unsafe { LLVMGetUnnamedAddress(self.checked(LLVMIsAGlobalValue)) };
        mark == LLVMUnnamedAddr::LLVMNoUnnamedAddr
    }

    /// Whether LLVM's optimiser has marked the symbol's address as of no meaning within the module.
    pub fn has_local_unnamed_address(self) -> bool {
        let mark = unsafe { LLVMGetUnnamedAddress(self.checked(LLVMIsAGlobalValue)) };
        mark == LLVMUnnamedAddr::LLVMLocalUnnamedAddr
    }
}

/// Functions.
impl<'c> Value<'c> {
    pub fn params(self) -> Vec<Self> {
        Self::all(unsafe { list(LLVMGetFirstParam(self.checked(LLVMIsAFunction)), LLVMGetNextParam) })
    }

    pub fn blocks(self) -> Vec<Block<'c>> {
        let first = unsafe { LLVMGetFirstBasicBlock(self.checked(LLVMIsAFunction)) };
        unsafe { list(first, LLVMGetNextBasicBlock) }.into_iter().map(Block::of).collect()
    }

    /// Those of all its blocks.
    pub fn instructions(self) -> impl Iterator<Item = Self> {
        self.blocks().into_iter().flat_map(Block::instructions)
    }

    pub fn append_block(self, name: &str) -> Block<'c> {
        let function = self.checked(LLVMIsAFunction);
        Block::of(unsafe {
            LLVMAppendBasicBlockInContext(self.raw_context(), function, c_string(name).as_ptr())
        })
    }

    /// The function that decides what this one catches.
    pub fn personality(self) -> Option<Self> {
        let raw = self.checked(LLVMIsAFunction);
        unsafe { (LLVMHasPersonalityFn(raw) != 0).then(|| Self::of(LLVMGetPersonalityFn(raw))) }
    }

    pub fn set_personality(self, personality: Self) {
        unsafe { LLVMSetPersonalityFn(self.checked(LLVMIsAFunction), personality.checked(LLVMIsAConstant)) }
    }

    /// Whether the function returns as from an interrupt.
    pub fn handles_interrupts(self) -> bool {
        use LLVMCallConv::*;
        let convention = unsafe { LLVMGetFunctionCallConv(self.checked(LLVMIsAFunction)) };
        [LLVMMSP430INTRCallConv, LLVMX86INTRCallConv, LLVMAVRINTRCallConv, LLVMAVRSIGNALCallConv]
            .into_iter()
            .any(|special| convention == special as u32)
            || ["interrupt", "signal"].iter().any(|name| self.has_attribute(Position::Function, name))
    }

    /// Deletes a function that nothing uses.
    pub fn erase_function(self) {
        assert!(!self.is_used(), "erasing a function that is in use");
        unsafe { LLVMDeleteFunction(self.checked(LLVMIsAFunction)) }
    }
}

/// Global variables.
impl Value<'_> {
    pub fn set_initializer(self, value: Self) {
        unsafe { LLVMSetInitializer(self.checked(LLVMIsAGlobalVariable), value.checked(LLVMIsAConstant)) }
    }

    pub fn is_thread_local(self) -> bool {
        unsafe { LLVMIsThreadLocal(self.checked(LLVMIsAGlobalVariable)) != 0 }
    }

    pub fn set_thread_local(self, is_per_thread: bool) {
        unsafe { LLVMSetThreadLocal(self.checked(LLVMIsAGlobalVariable), is_per_thread.into()) }
    }

    pub fn make_writable(self) {
        unsafe { LLVMSetGlobalConstant(self.checked(LLVMIsAGlobalVariable), 0) }
    }

    /// The section that `#pragma clang section` gives a variable.
    pub(super) fn section_by_pragma(self) -> Option<String> {
        let initializer = Self::new(unsafe { LLVMGetInitializer(self.checked(LLVMIsAGlobalVariable)) })?;
        if unsafe { LLVMIsGlobalConstant(self.raw) != 0 || LLVMIsThreadLocal(self.raw) != 0 } {
            return None;
        }
        // The C API cannot read a variable's attributes, but prints them with its module.
        let text = unsafe {
            let scratch = LLVMModuleCreateWithNameInContext(c"".as_ptr(), self.raw_context());
            let stand_in = LLVMAddGlobal(scratch, self.ty().raw, c"".as_ptr());
            copy_variable_attributes(stand_in, self.raw);
            let text = owned_text(LLVMPrintModuleToString(scratch));
            LLVMDisposeModule(scratch);
            text
        };
        let named = |kind: &str| text.split_once(&format!("\"{kind}-section\"=\""))?.1.split('"').next();
        let is_zero = initializer.is_undefined() || unsafe { LLVMIsNull(initializer.raw) } != 0;
        named("bss").filter(|_| is_zero).or_else(|| named("data")).map(str::to_owned)
    }

    /// Deletes a global variable that nothing uses.
    pub fn erase_global(self) {
        assert!(!self.is_used(), "erasing a global that is in use");
        unsafe { LLVMDeleteGlobal(self.checked(LLVMIsAGlobalVariable)) }
    }
}
