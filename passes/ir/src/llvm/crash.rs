//! Last words for the failures from which nothing returns.
//!
//! LLVM ends the process on a fatal error, and damaged bitcode or very deep nesting crashes its readers.
//! Neither can be unwound, so the process reports on the spot and exits with a chosen status.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use llvm_sys::error_handling::LLVMResetFatalErrorHandler;

const SIGNALS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGTRAP];

/// The report runs on a stack of its own, since the usual one may have overflowed.
const STACK_BYTES: usize = 1 << 20;
/// The report may wait for a lock that the crash has left held.
const PATIENCE_SECONDS: u32 = 30;

// The C API's handler is not told whose fault an error is.
unsafe extern "C" {
    #[link_name = "_ZN4llvm27install_fatal_error_handlerEPFvPvPKcbES0_"]
    fn install_fatal_error_handler(
        handler: extern "C" fn(*mut c_void, *const c_char, bool),
        data: *mut c_void,
    );
}

#[derive(Clone, Copy, PartialEq)]
pub enum Crash {
    /// LLVM will not do what it was asked.
    Refusal,
    /// LLVM has met something that it cannot handle.
    Fatal,
    OutOfMemory,
    Signal,
}

/// Takes the kind of crash and its cause, and returns the exit status.
type Report = fn(Crash, &str) -> u8;

static REPORT: OnceLock<Report> = OnceLock::new();

/// Has `report` called on a fatal error or a crash, anywhere in this process but not in its forks. The heap may
/// be damaged by then, so it should say what matters before it allocates.
pub fn report_crashes(report: Report) {
    assert!(REPORT.set(report).is_ok(), "a process has one report");
    let stack = Vec::<u8>::with_capacity(STACK_BYTES).leak();
    let stack = libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: STACK_BYTES };
    unsafe {
        install_fatal_error_handler(on_fatal_error, null_mut());
        libc::sigaltstack(&stack, null_mut());
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_signal as *const () as usize;
        action.sa_flags = libc::SA_ONSTACK | libc::SA_RESETHAND;
        for signal in SIGNALS {
            libc::sigaction(signal, &action, null_mut());
        }
        libc::pthread_atfork(None, None, Some(forget));
    }
}

unsafe extern "C" fn forget() {
    unsafe {
        for signal in SIGNALS {
            libc::signal(signal, libc::SIG_DFL);
        }
        LLVMResetFatalErrorHandler();
    }
}

extern "C" fn on_fatal_error(_: *mut c_void, reason: *const c_char, is_unexpected: bool) {
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy();
    exit_with(if is_unexpected { Crash::Fatal } else { Crash::Refusal }, reason.trim());
}

extern "C" fn on_signal(signal: c_int) {
    // Rust and C++ both abort when an allocation fails.
    let lacks_memory = std::io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM);
    match signal {
        libc::SIGABRT if lacks_memory => exit_with(Crash::OutOfMemory, "ran out of memory"),
        libc::SIGABRT => exit_with(Crash::Signal, "aborted"),
        libc::SIGSEGV | libc::SIGBUS => {
            exit_with(Crash::Signal, "crashed on an invalid address or a stack overflow")
        }
        _ => exit_with(Crash::Signal, "crashed on an invalid operation"),
    }
}

fn exit_with(crash: Crash, cause: &str) -> ! {
    unsafe { libc::alarm(PATIENCE_SECONDS) };
    let status = REPORT.get().expect("it was set before the handlers")(crash, cause);
    unsafe { libc::_exit(status.into()) }
}
