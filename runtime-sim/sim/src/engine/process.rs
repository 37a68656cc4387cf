//! The program as a process: its identity, its ways to end, and what cannot be simulated.

use std::ffi::{c_int, c_long, c_void};
use std::ptr::null_mut;

use super::{as_errno, child, mappings, program, redirect, stand_ins};
use crate::threads::{self, ThreadId};

/// Above the largest id that Linux gives out, so no real process has it.
const PID: c_int = 5_000_000;

static NO_FEATURES: [u32; 4] = [0; 4];

pub const STARTS_THREAD: &str = "a library may start threads only if the program itself does";

const REFUSED: [(&[&str], &str); 5] = [
    (
        &[
            "fork",
            "vfork",
            "_Fork",
            "clone",
            "clone3",
            "daemon",
            "forkpty",
            "system",
            "popen",
            "posix_spawn",
            "posix_spawnp",
        ],
        "it starts another process",
    ),
    (
        &["execl", "execle", "execlp", "execv", "execve", "execveat", "execvp", "execvpe", "fexecve"],
        "it runs another program",
    ),
    (&["pthread_create", "thrd_create"], STARTS_THREAD),
    (&["ualarm", "setitimer", "timer_create", "timerfd_create"], "it needs a real-time timer"),
    (&["pause"], "it waits for a signal that nothing can send"),
];

/// The functions that end a run, each with the reason.
pub fn refused() -> impl Iterator<Item = (&'static str, &'static str)> {
    REFUSED.iter().flat_map(|&(names, why)| names.iter().map(move |&name| (name, why)))
}

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "getpid" => pid,
        "gettid" => thread_id,
        "getppid" => parent_pid,
        "kill" => kill,
        "killpg" => kill_group,
        "syscall" => syscall,
        "dlopen" => redirect::open_library,
        "_exit" | "_Exit" => child::exit_now,
        "pthread_exit" | "thrd_exit" => exit_last_thread,
        // A native program gets these from the static part of the C library.
        "atexit" => atexit,
        "at_quick_exit" => at_quick_exit,
        "pthread_atfork" => do_nothing,
        // And these from the compiler's. A processor with no optional features is the same on every host.
        "__cpu_indicator_init" => do_nothing,
        "__cpu_model" | "__cpu_features2" => NO_FEATURES.as_ptr(),
    }
}

unsafe extern "C" {
    fn __cxa_atexit(handler: *const c_void, argument: *mut c_void, library: *mut c_void) -> c_int;
    fn __cxa_at_quick_exit(handler: *const c_void, library: *mut c_void) -> c_int;
}

extern "C" fn pid() -> c_int {
    PID
}

extern "C" fn thread_id() -> c_int {
    PID + threads::current() as c_int
}

/// 0 means the running one.
pub fn thread_with_id(id: c_int) -> Option<ThreadId> {
    let thread = usize::try_from(if id == 0 { thread_id() } else { id }.checked_sub(PID)?).ok()?;
    (thread == threads::MAIN || threads::are_simulated() && threads::is_live(thread)).then_some(thread)
}

extern "C" fn parent_pid() -> c_int {
    PID - 1
}

/// The program is alone in its world: it cannot signal kerf, or anything else.
extern "C" fn kill(target: c_int, signal: c_int) -> c_int {
    if [PID, 0, -PID].contains(&target) { unsafe { libc::raise(signal) } } else { as_errno(libc::ESRCH) }
}

extern "C" fn kill_group(group: c_int, signal: c_int) -> c_int {
    if group < 0 { as_errno(libc::EINVAL) } else { kill(-group, signal) }
}

/// The host passes variadic integers as it does fixed ones.
extern "C-unwind" fn syscall(number: c_long, a: u64, b: u64, c: u64, d: u64, e: u64, f: u64) -> c_long {
    let name = syscalls::Sysno::new(number as usize).map_or("", |call| call.name());
    // Most calls take what the function of the same name does.
    let call_function = || {
        type Function = extern "C-unwind" fn(u64, u64, u64, u64, u64, u64) -> c_long;
        let address = redirect::replacement(name).expect("it has a stand-in");
        (unsafe { std::mem::transmute::<u64, Function>(address) })(a, b, c, d, e, f)
    };
    match name {
        "futex" if threads::are_simulated() => {
            super::threads::futex(unsafe { &*(a as *const _) }, b as c_int, c as u32, d as usize, e, f as u32)
        }
        "getrandom" | "mmap" | "mremap" | "time" | "times" => call_function(),
        "getpid" | "getppid" | "gettid" | "kill" | "munmap" | "open" | "openat" => {
            (call_function() as c_int).into()
        }
        "clock_gettime" | "gettimeofday" | "getrusage" | "nanosleep" => (call_function() as c_int).into(),
        "sched_setaffinity" | "sched_yield" => (call_function() as c_int).into(),
        "sched_getaffinity" => {
            if call_function() as c_int == 0 {
                b as c_long
            } else {
                -1
            }
        }
        "brk" => {
            mappings::brk(a);
            mappings::sbrk(0)
        }
        "exit" if threads::have_started() => {
            program::refuse("cannot simulate the `exit` system call among threads")
        }
        "exit" | "exit_group" => child::exit_now(a as c_int),
        _ if refused().any(|(refused, _)| refused == name) => redirect::refuse(name),
        _ => unsafe { libc::syscall(number, a, b, c, d, e, f) },
    }
}

extern "C" fn exit_last_thread() -> ! {
    unsafe { libc::exit(0) }
}

extern "C" fn atexit(handler: *const c_void) -> c_int {
    unsafe { __cxa_atexit(handler, null_mut(), null_mut()) }
}

pub extern "C" fn at_quick_exit(handler: *const c_void) -> c_int {
    unsafe { __cxa_at_quick_exit(handler, null_mut()) }
}

pub extern "C" fn do_nothing() -> c_int {
    0
}
