//! Exit statuses, and the messages that go with failures.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::panic::{UnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use anyhow::Result;
use kerf_ir::llvm::{Crash, report_crashes};

use crate::bug;
use crate::text::printable_lines;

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

/// Writes a line to standard error, with nothing in it that a terminal would obey. If that fails there is nowhere left to say so.
pub fn say(line: impl Display) {
    let _ = std::io::stderr().write_all(printable_lines(&format!("{line}\n")).as_bytes());
}

/// Each warning is given once, however many versions of a program a command builds.
pub fn warn(message: impl Display) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if GIVEN.lock().expect("inserting does not panic").insert(message.to_string()) {
        say(format_args!("kerf: warning: {message}"));
    }
}

/// What this thread has asked of LLVM, and which crashes the input can be blamed for.
struct Task {
    failure: String,
    excuses: &'static [Crash],
}

thread_local! {
    static TASK: RefCell<Option<Task>> = const { RefCell::new(None) };
}

/// Names the work for a crash's message, until it is dropped.
pub struct Guard(Option<Task>);

impl Drop for Guard {
    fn drop(&mut self) {
        TASK.set(self.0.take());
    }
}

fn guard(failure: impl Display, excuses: &'static [Crash]) -> Guard {
    Guard(TASK.replace(Some(Task { failure: failure.to_string(), excuses })))
}

/// For LLVM's readers, which bad input can crash.
pub fn guard_llvm(failure: impl Display) -> Guard {
    guard(failure, &[Crash::Fatal, Crash::Signal])
}

/// For LLVM's code generator, which gives up on what the host has no instructions for.
pub fn guard_code_generator(failure: impl Display) -> Guard {
    guard(failure, &[Crash::Fatal])
}

/// For passes, which no valid IR should crash.
pub fn guard_passes(failure: impl Display) -> Guard {
    guard(failure, &[])
}

fn report_crash(crash: Crash, cause: &str) -> u8 {
    TASK.with_borrow(|task| {
        let is_excused = matches!(crash, Crash::Refusal | Crash::OutOfMemory)
            || task.as_ref().is_some_and(|task| task.excuses.contains(&crash));
        let label = if is_excused { "error" } else { "internal error" };
        let (failure, colon) = task.as_ref().map_or(("", ""), |task| (&task.failure, ": "));
        let _ = writeln!(std::io::stderr(), "kerf: {label}: {failure}{colon}{cause}");
        if is_excused {
            return own(BAD_INPUT);
        }
        say(bug::admit(&format!("{failure}{colon}{cause}")));
        own(BUG)
    })
}

/// Runs a command, and turns its error, panic or crash into a message and a status.
pub fn status_of(command: impl FnOnce() -> Result<u8> + UnwindSafe) -> u8 {
    static PANIC: OnceLock<String> = OnceLock::new();
    report_crashes(report_crash);
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANIC.get_or_init(|| panic.to_string());
        print_panic(panic);
    }));
    match catch_unwind(command) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => explain(&name_full_folder(error)),
        Err(_) => {
            say("kerf: internal error: the panic above");
            say(bug::admit(PANIC.get().map_or("", String::as_str)));
            own(BUG)
        }
    }
}

/// Prints an error, and returns the status that goes with it.
pub fn explain(error: &anyhow::Error) -> u8 {
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        let printed = usage.print().is_ok();
        return if printed && !usage.use_stderr() { SUCCESS } else { own(BAD_INPUT) };
    }
    let (label, status) = match error.downcast_ref() {
        Some(kerf_transforms::Error::CheckFailed(_)) => ("check failed", CHECK_FAILED),
        _ if is_bug(error) => ("internal error", BUG),
        _ => ("error", BAD_INPUT),
    };
    say(format_args!("kerf: {label}: {}", describe(error)));
    own(status)
}

/// An error's message. For a bug it says so, and names the reproducer that it has written.
pub fn describe(error: &anyhow::Error) -> String {
    let message = with_nearest(format!("{error:#}"));
    if is_bug(error) { format!("{message}\n{}", bug::admit(&message)) } else { message }
}

/// serde lists the keys or words that it knows, and does not say which was meant.
fn with_nearest(message: String) -> String {
    let complaint = ["unknown field `", "unknown variant `"].iter().find_map(|lead| message.split_once(lead));
    let mut quoted = complaint.into_iter().flat_map(|(_, rest)| rest.split('`').step_by(2));
    match quoted.next().and_then(|name| kerf_machine::nearest(name, quoted)) {
        Some(nearest) => format!("{message}; the nearest is `{nearest}`"),
        None => message,
    }
}

pub fn is_out_of_room(error: &anyhow::Error) -> bool {
    let kind = error.root_cause().downcast_ref().map(std::io::Error::kind);
    matches!(kind, Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
}

/// Any other place that kerf writes to is named by its error, so a bare lack of room is the temporary folder's.
pub fn name_full_folder(error: anyhow::Error) -> anyhow::Error {
    if !is_out_of_room(&error) || error.chain().len() > 1 {
        return error;
    }
    error.context(format!(
        "cannot write in {}; set TMPDIR to a folder with room",
        std::env::temp_dir().display()
    ))
}

fn is_bug(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kerf_transforms::Error::Bug(_)))
        || matches!(error.downcast_ref(), Some(kerf_sim::Error::Bug(_)))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    /// The handlers are the process's, so the test starts itself again.
    #[test]
    fn a_panic_is_a_bug_with_a_reproducer() {
        const INNER: &str = "KERF_TEST_PANICS";
        if std::env::var_os(INNER).is_some() {
            std::process::exit(super::status_of(|| panic!("the cause")).into());
        }
        let folder = tempfile::tempdir().unwrap();
        let mut inner = Command::new(std::env::current_exe().unwrap());
        let ended =
            inner.arg("a_panic_is_a_bug").env(INNER, "").env("TMPDIR", folder.path()).output().unwrap();
        assert_eq!(ended.status.code(), Some(70));
        let reproducer = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
        assert!(String::from_utf8_lossy(&ended.stderr).contains(reproducer.to_str().unwrap()));
        assert!(std::fs::read_to_string(reproducer.join("failure.txt")).unwrap().contains("the cause"));
    }
}
