//! Takes a thread back to where a stretch began: the host's registers and stack, as they were then.
//!
//! [`BEGIN`] pushes the registers that a call preserves, so that the stack holds the whole state. Only the frames
//! that have run since the last snapshot are copied, which keeps the work in proportion to the program's own.

use std::arch::naked_asm;
use std::ops::Range;

use super::fatal::{self, FATAL};
use super::{Cause, memory, program, stand_ins};
use crate::faults::injector;

/// `void (i64 site, ptr top, i64 returns_to)`
pub const BEGIN: &str = "kerf.fault.begin";
/// `void (ptr callee)`
pub const END: &str = "kerf.fault.end";
/// `void ()`
pub const VERIFY: &str = "kerf.fault.verify";
/// `void (ptr, i64 bytes, i64 is_saved)`
pub const WRITE: &str = "kerf.fault.write";
/// `void (ptr)`
pub const LOG: &str = "kerf.fault.log";

/// Between a thread's locals and its host stack.
const GUARD: u64 = 1 << 20;

pub fn symbol(name: &str) -> Option<u64> {
    stand_ins! { name;
        BEGIN => begin,
        END => injector::ended,
        VERIFY => injector::verify,
        WRITE => injector::writes,
        LOG => injector::logs,
    }
}

/// The part of a stack that is for locals, and the part that is for the host's frames.
pub fn divide(stack: &Range<u64>) -> (Range<u64>, Range<u64>) {
    let middle = stack.start.midpoint(stack.end) / GUARD * GUARD;
    if let Err(error) = memory::protect(middle - GUARD..middle, libc::PROT_NONE) {
        super::child::give_up(error.to_string());
    }
    (stack.start..middle - GUARD, middle..stack.end)
}

/// Comes before a jump out of one of the program's handlers.
pub fn leave_signal_handler() {
    unsafe {
        let mut signals = std::mem::zeroed();
        FATAL.iter().for_each(|&number| _ = libc::sigaddset(&mut signals, number));
        libc::sigprocmask(libc::SIG_UNBLOCK, &signals, std::ptr::null_mut());
    }
}

pub struct Snapshot {
    stack: Range<u64>,
    /// Laid out like the stack. Every frame of the program's is here as it was at the snapshot.
    copy: Vec<u8>,
    pointer: u64,
    /// The end of the frames that have run since.
    reached: u64,
}

/// A restoration that is yet to be made.
pub struct Jump {
    to: u64,
    from: u64,
    bytes: u64,
}

impl Snapshot {
    pub fn new(stack: Range<u64>) -> Self {
        Self { copy: vec![0; (stack.end - stack.start) as usize], pointer: 0, reached: 0, stack }
    }

    /// A frame that ends at `top` is running.
    #[inline]
    pub fn reach(&mut self, top: u64) {
        self.reached = self.reached.max(top);
    }

    pub fn take(&mut self, pointer: u64, top: u64) {
        self.pointer = pointer;
        let Jump { to, from, bytes } = self.jump();
        program::copy(from, to, bytes);
        self.reached = top;
    }

    pub fn jump(&mut self) -> Jump {
        let from = self.copy[(self.pointer - self.stack.start) as usize..].as_mut_ptr() as u64;
        Jump { to: self.pointer, from, bytes: self.reached.min(self.stack.end) - self.pointer }
    }

    /// Ends the run, and places the failure where the snapshot was taken.
    pub fn give_up(&mut self, cause: Cause) -> ! {
        let returns_to = program::read::<u64>(self.jump().from + RETURN_ADDRESS);
        fatal::stop_at(cause, returns_to - 1)
    }
}

impl Jump {
    /// The frames that this abandons must own nothing.
    pub fn go(self) -> ! {
        unsafe { restore(self.to, self.from, self.bytes) }
    }
}

/// Where [`begin`]'s lies, from its stack pointer.
const RETURN_ADDRESS: u64 = if cfg!(target_arch = "x86_64") { 56 } else { 8 };

#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn begin() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp; push rbx; push r12; push r13; push r14; push r15; sub rsp, 8",
        ".cfi_def_cfa_offset 64",
        "stmxcsr [rsp]; fnstcw [rsp + 4]",
        "mov rcx, rsp; call {began}",
        "add rsp, 56; ret",
        ".cfi_endproc",
        began = sym injector::began,
    )
}

/// Returns from the call of [`begin`] whose stack is at `from`.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn restore(to: u64, from: u64, bytes: u64) -> ! {
    naked_asm!(
        "mov rsp, rdi; mov rcx, rdx; rep movsb",
        "ldmxcsr [rsp]; fldcw [rsp + 4]; add rsp, 8",
        "pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp",
        "ret",
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn begin() {
    naked_asm!(include_str!("aarch64/begin.s"), began = sym injector::began)
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn restore(to: u64, from: u64, bytes: u64) -> ! {
    naked_asm!(include_str!("aarch64/restore.s"))
}
