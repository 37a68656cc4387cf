//! The groups of symbols of which the linker keeps one copy.

use llvm_sys::comdat::{LLVMGetComdat, LLVMGetOrInsertComdat, LLVMSetComdat};
use llvm_sys::core::*;

use super::{Module, Value, c_string};

impl<'c> Value<'c> {
    /// Whether LLVM's optimiser has marked the symbol's address as of no meaning within the module.
    pub fn has_local_unnamed_address(self) -> bool {
        let mark = unsafe { LLVMGetUnnamedAddress(self.checked(LLVMIsAGlobalValue)) };
        mark == llvm_sys::LLVMUnnamedAddr::LLVMLocalUnnamedAddr
    }

    /// Whether this is a function, a global or an alias.
    pub fn is_symbol(self) -> bool {
        self.is(LLVMIsAGlobalValue)
    }

    /// For a function or global, a number that it shares with the rest of its group. It varies between runs.
    pub fn group(self) -> Option<usize> {
        Some(unsafe { LLVMGetComdat(self.checked(LLVMIsAGlobalObject)) } as usize).filter(|&group| group != 0)
    }
}

impl<'c> Module<'c> {
    /// Moves a function or global to the group `name`, or out of any.
    pub fn set_group(&self, symbol: Value<'c>, name: Option<&str>) {
        unsafe {
            let group = name.map(|name| LLVMGetOrInsertComdat(self.raw, c_string(name).as_ptr()));
            LLVMSetComdat(symbol.checked(LLVMIsAGlobalObject), group.unwrap_or(std::ptr::null_mut()))
        }
    }
}
