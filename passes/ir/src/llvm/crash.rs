//! A last message for the failures from which LLVM does not return.
//!
//! LLVM ends the process on a fatal error, and damaged bitcode or very deep nesting crashes its readers.
//! Neither can be unwound, so the process says what it was doing and exits with a chosen status.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use llvm_sys::error_handling::{LLVMInstallFatalErrorHandler, LLVMResetFatalErrorHandler};

const SIGNALS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGTRAP];

struct LastWords {
    prefix: String,
    status: u8,
}

static CURRENT: AtomicPtr<LastWords> = AtomicPtr::new(null_mut());

/// While a guard lives, a fatal error or a crash prints a line and exits. Guards are process-wide and
/// do not nest.
pub struct CrashGuard {
    /// Boxed, because the handlers hold its address.
    _words: Box<LastWords>,
    previous: [libc::sigaction; SIGNALS.len()],
}

impl CrashGuard {
    /// The line is `prefix` followed by the cause.
    pub fn new(prefix: String, status: u8) -> Self {
        let mut words = Box::new(LastWords { prefix, status });
        assert!(CURRENT.swap(&raw mut *words, Ordering::SeqCst).is_null(), "crash guards do not nest");
        unsafe {
            LLVMInstallFatalErrorHandler(Some(on_fatal_error));
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_signal as *const () as usize;
            // Rust's runtime has set up the alternate stack, which an overflow of the main one needs.
            action.sa_flags = libc::SA_ONSTACK;
            let previous = SIGNALS.map(|signal| {
                let mut previous = std::mem::zeroed();
                libc::sigaction(signal, &action, &mut previous);
                previous
            });
            Self { _words: words, previous }
        }
    }
}

impl Drop for CrashGuard {
    fn drop(&mut self) {
        unsafe {
            for (signal, previous) in SIGNALS.into_iter().zip(&self.previous) {
                libc::sigaction(signal, previous, null_mut());
            }
            LLVMResetFatalErrorHandler();
        }
        CURRENT.store(null_mut(), Ordering::SeqCst);
    }
}

extern "C" fn on_fatal_error(reason: *const c_char) {
    exit_with(unsafe { CStr::from_ptr(reason) }.to_bytes().trim_ascii());
}

extern "C" fn on_signal(signal: c_int) {
    exit_with(match signal {
        libc::SIGSEGV | libc::SIGBUS => b"crashed on an invalid address or a stack overflow",
        libc::SIGABRT => b"aborted",
        _ => b"crashed on an invalid operation",
    });
}

/// Allocates nothing, so a signal handler may call it.
fn exit_with(cause: &[u8]) -> ! {
    unsafe {
        let words = &*CURRENT.load(Ordering::SeqCst);
        for part in [words.prefix.as_bytes(), cause, b"\n"] {
            libc::write(libc::STDERR_FILENO, part.as_ptr().cast(), part.len());
        }
        libc::_exit(words.status.into())
    }
}
