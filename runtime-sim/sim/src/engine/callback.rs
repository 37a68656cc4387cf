//! How the engine calls the program.
//!
//! The stack is aligned first. Otherwise the sizes of the engine's own frames, which follow the compiler that
//! built kerf, would decide in which banks of L1 the program's locals lie. To the unwinder the stack ends
//! there, so an exception that the program does not catch never meets the engine.

use std::arch::naked_asm;
use std::num::NonZeroU64;

use crate::threads;

/// A function of the program's that takes at most three integers or pointers.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Callback(pub NonZeroU64);

impl Callback {
    pub fn call<const N: usize>(self, arguments: [u64; N]) -> u64 {
        let [a, b, c] = std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0));
        // Frames that lay alike in every thread would all begin in one bank.
        let stagger = 16 * (threads::current() as u64 % 64);
        unsafe { call_aligned(a, b, c, self, stagger) }
    }
}

#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn call_aligned(a: u64, b: u64, c: u64, function: Callback, stagger: u64) -> u64 {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        "push rbp; mov rbp, rsp",
        "and rsp, -1024; sub rsp, r8; call rcx",
        "leave; ret",
        ".cfi_endproc",
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn call_aligned(a: u64, b: u64, c: u64, function: Callback, stagger: u64) -> u64 {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined x30",
        "stp x29, x30, [sp, #-16]!; mov x29, sp",
        "and x9, x29, #-1024; sub x9, x9, x4; mov sp, x9; blr x3",
        "mov sp, x29; ldp x29, x30, [sp], #16; ret",
        ".cfi_endproc",
    )
}
