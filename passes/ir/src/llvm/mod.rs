//! The one place that touches LLVM, through its C API.
//!
//! Handles are `Copy` and borrow their [`Context`]. LLVM frees what they point to when it is erased,
//! when its module is dropped and when passes run, so read the module again after any of those.
//! Methods for one kind of value check the kind, since LLVM's own assertions are compiled out.

// Every `unsafe` block here rests on the one argument above: a live handle of a checked kind.
#![allow(clippy::undocumented_unsafe_blocks)]

mod attributes;
mod block;
mod builder;
mod clone;
mod context;
mod crash;
mod debug;
mod instruction;
mod layout;
mod load;
mod loader;
mod metadata;
mod module;
mod passes;
mod read;
mod symbols;
mod target;
mod types;
mod value;

use std::ffi::{CStr, CString, c_char};

pub use attributes::Position;
pub use block::Block;
pub use builder::Builder;
pub use clone::{ValueMap, Versions};
pub use context::Context;
pub use crash::{Crash, report_crashes};
pub use llvm_sys::{LLVMLinkage as Linkage, LLVMOpcode as Opcode};
pub use module::Module;
pub use passes::{PassOptions, enable_remarks};
pub use read::Handles;
pub use target::{CodegenLevel, TargetMachine};
pub use types::Type;
pub use value::Value;

/// What LLVM said when it refused something.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

/// The version of the LLVM library that is loaded.
pub fn version() -> [u32; 3] {
    let [mut major, mut minor, mut patch] = [0; 3];
    unsafe { llvm_sys::core::LLVMGetVersion(&mut major, &mut minor, &mut patch) };
    [major, minor, patch]
}

/// `text` up to its first NUL, as LLVM would read it.
fn c_string(text: &str) -> CString {
    CString::new(text.split('\0').next().unwrap_or_default()).expect("cut at the first NUL")
}

/// Copies a string that LLVM keeps.
unsafe fn borrowed_text(text: *const c_char) -> String {
    if text.is_null() {
        String::new()
    } else {
        unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
    }
}

/// Copies and frees a string that LLVM handed over.
unsafe fn owned_text(text: *mut c_char) -> String {
    unsafe {
        let copy = borrowed_text(text);
        llvm_sys::core::LLVMDisposeMessage(text);
        copy
    }
}

/// Copies the bytes that `get` returns, along with their length.
unsafe fn counted_bytes<N: Default + TryInto<usize>>(get: impl FnOnce(*mut N) -> *const c_char) -> Vec<u8> {
    let mut length = N::default();
    let start = get(&mut length);
    match length.try_into() {
        Ok(length) if !start.is_null() => {
            unsafe { std::slice::from_raw_parts(start.cast(), length) }.to_vec()
        }
        _ => Vec::new(),
    }
}

unsafe fn counted_text<N: Default + TryInto<usize>>(get: impl FnOnce(*mut N) -> *const c_char) -> String {
    String::from_utf8_lossy(&unsafe { counted_bytes(get) }).into_owned()
}

/// Copies and frees a memory buffer.
unsafe fn owned_buffer(buffer: llvm_sys::prelude::LLVMMemoryBufferRef) -> Vec<u8> {
    use llvm_sys::core::{LLVMDisposeMemoryBuffer, LLVMGetBufferSize, LLVMGetBufferStart};
    unsafe {
        let bytes = std::slice::from_raw_parts(LLVMGetBufferStart(buffer).cast(), LLVMGetBufferSize(buffer));
        let bytes = bytes.to_vec();
        LLVMDisposeMemoryBuffer(buffer);
        bytes
    }
}

/// Walks one of LLVM's linked lists. The whole list is taken first, so the caller may edit it.
unsafe fn list<T>(first: *mut T, next: unsafe extern "C" fn(*mut T) -> *mut T) -> Vec<*mut T> {
    let present = |item: *mut T| (!item.is_null()).then_some(item);
    std::iter::successors(present(first), |&item| present(unsafe { next(item) })).collect()
}
