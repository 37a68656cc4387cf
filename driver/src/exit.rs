//! Exit statuses, and the messages that go with failures.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::Write;
use std::panic::{UnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use kerf_ir::llvm::CrashGuard;

pub const SUCCESS: u8 = 0;
pub const CHECK_FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
const BUG: u8 = 70;
/// Every failure of `kerf sim` itself, since the low statuses are the program's.
const SIMULATOR_FAILED: u8 = 125;
/// What a shell shows for a process that `SIGPIPE` ended.
pub const CLOSED_PIPE: u8 = 141;

static PROGRAM_OWNS_STATUSES: AtomicBool = AtomicBool::new(false);

pub fn leave_statuses_to_the_program() {
    PROGRAM_OWNS_STATUSES.store(true, Ordering::Relaxed);
}

fn own(status: u8) -> u8 {
    if PROGRAM_OWNS_STATUSES.load(Ordering::Relaxed) { SIMULATOR_FAILED } else { status }
}

/// Writes a line to standard error. If that fails there is nowhere left to say so.
pub fn say(line: impl Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Each warning is given once, however many versions of a program a command builds.
pub fn warn(message: impl Display) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if GIVEN.lock().expect("inserting does not panic").insert(message.to_string()) {
        say(format_args!("kerf: warning: {message}"));
    }
}

/// Until the guard is dropped, a fatal error or a crash in LLVM ends kerf with `what` and the cause.
pub fn guard_llvm(what: impl Display) -> CrashGuard {
    CrashGuard::new(format!("kerf: error: {what}: "), own(BAD_INPUT))
}

/// Runs a command, and turns its error into a message and a status.
pub fn status_of(command: impl FnOnce() -> Result<u8> + UnwindSafe) -> ExitCode {
    ExitCode::from(match catch_unwind(command) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => explain(&error),
        Err(_) => {
            say("kerf: internal error: the panic above is a bug in kerf");
            own(BUG)
        }
    })
}

/// Prints an error, and returns the status that goes with it.
pub fn explain(error: &anyhow::Error) -> u8 {
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        let printed = usage.print().is_ok();
        return if printed && !usage.use_stderr() { SUCCESS } else { own(BAD_INPUT) };
    }
    let (label, status) = match error.downcast_ref() {
        Some(kerf_transforms::Error::CheckFailed(_)) => ("check failed", CHECK_FAILED),
        Some(kerf_transforms::Error::Bug(_)) => ("internal error", BUG),
        Some(kerf_transforms::Error::Input(_)) | None => ("error", BAD_INPUT),
    };
    say(format_args!("kerf: {label}: {error:#}"));
    own(status)
}
