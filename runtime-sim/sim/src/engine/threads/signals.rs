//! Signals, which belong to the first thread. The others only remember their masks.

use std::ffi::c_int;

use super::ending::with_life;
use super::posix::with_thread;
use crate::engine::{program, stand_ins};
use crate::threads::{self, MAIN};

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "pthread_sigmask" => change_mask,
        "sigprocmask" => change_mask_or_fail,
        "pthread_kill" => signal_thread,
        "sigwait" | "sigwaitinfo" | "sigtimedwait" | "sigsuspend" | "pthread_sigqueue" => refuse,
    }
}

/// The signals that Linux has are the first word of a `sigset_t`.
extern "C" fn change_mask(how: c_int, new: *const u64, old: *mut u64) -> c_int {
    let me = threads::current();
    let before = with_life(me, |life| life.blocked_signals);
    let after = match (unsafe { new.as_ref() }, how) {
        (None, _) => before,
        (Some(set), libc::SIG_BLOCK) => before | set,
        (Some(set), libc::SIG_UNBLOCK) => before & !set,
        (Some(&set), libc::SIG_SETMASK) => set,
        _ => return libc::EINVAL,
    };
    with_life(me, |life| life.blocked_signals = after);
    unsafe { old.as_mut() }.into_iter().for_each(|old| *old = before);
    if me == MAIN {
        // Other threads' faults must still be caught.
        let faults = crate::engine::fatal::FATAL.iter().fold(0, |set, number| set | 1 << (number - 1));
        let mut set: libc::sigset_t = unsafe { std::mem::zeroed() };
        program::write::<u64>((&raw mut set) as u64, after & !faults);
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &set, std::ptr::null_mut()) };
    }
    0
}

extern "C" fn change_mask_or_fail(how: c_int, new: *const u64, old: *mut u64) -> c_int {
    crate::engine::as_errno(change_mask(how, new, old))
}

extern "C" fn signal_thread(handle: u64, number: c_int) -> c_int {
    with_thread(handle, |thread| match number {
        0 => 0,
        _ if thread != threads::current() => refuse(),
        _ if unsafe { libc::raise(number) } == 0 => 0,
        _ => libc::EINVAL,
    })
}

extern "C" fn refuse() -> ! {
    program::refuse("cannot simulate signals between threads (`pthread_kill`, `sigwait`, `sigsuspend`)")
}
