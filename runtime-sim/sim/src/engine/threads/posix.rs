//! Starting, joining and describing POSIX threads. Attributes are the host's own.

use std::ffi::c_int;
use std::mem::zeroed;

use libc::{clockid_t, pthread_attr_t, timespec};

use super::{ending, fibers};
use crate::engine::{Callback, cores, processors, program, stand_ins, time};
use crate::threads::{self, ThreadId};

/// A `pthread_t` is this plus the thread's number, and so is never null.
const FIRST_HANDLE: u64 = 0x1000;

unsafe extern "C" {
    static mut __libc_single_threaded: u8;
    fn pthread_attr_getdetachstate(attributes: &pthread_attr_t, state: &mut c_int) -> c_int;
}

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "pthread_create" => create,
        "pthread_self" | "thrd_current" => own_handle,
        "pthread_join" => join,
        "pthread_tryjoin_np" => try_join,
        "pthread_timedjoin_np" => timed_join,
        "pthread_clockjoin_np" => clock_join,
        "pthread_detach" => detach,
        "pthread_getattr_np" => get_attributes,
        "pthread_getaffinity_np" => get_affinity,
        "pthread_setaffinity_np" => set_affinity,
        "pthread_getcpuclockid" => clock_of,
        "pthread_getschedparam" => get_priority,
        "pthread_setschedparam" | "pthread_setschedprio" => not_permitted,
        "pthread_setname_np" => set_name,
        "pthread_getname_np" => get_name,
    }
}

pub fn thread_of(handle: u64) -> ThreadId {
    handle.wrapping_sub(FIRST_HANDLE) as ThreadId
}

/// Runs `action` on a thread that exists.
pub fn with_thread(handle: u64, action: impl FnOnce(ThreadId) -> c_int) -> c_int {
    Some(thread_of(handle)).filter(|&thread| ending::exists(thread)).map_or(libc::ESRCH, action)
}

/// Libraries leave their atomics out while they believe that there is one thread.
pub(super) fn admit_threads() {
    unsafe { __libc_single_threaded = 0 };
}

pub extern "C" fn create(
    handle: &mut u64,
    attributes: Option<&pthread_attr_t>,
    function: Callback,
    argument: u64,
) -> c_int {
    cores::take_turn();
    let (mut stack_bytes, mut state, mut allowed) = (0, 0, Some(threads::affinity(threads::current())));
    if let Some(attributes) = attributes {
        unsafe {
            let mut set: libc::cpu_set_t = zeroed();
            libc::pthread_attr_getstacksize(attributes, &mut stack_bytes);
            pthread_attr_getdetachstate(attributes, &mut state);
            libc::pthread_attr_getaffinity_np(attributes, size_of_val(&set), &mut set);
            // Attributes that name no cores give all of them.
            if libc::CPU_COUNT(&set) < libc::CPU_SETSIZE {
                allowed = processors::read_set(size_of_val(&set), (&raw const set) as u64);
            }
        }
    }
    let Some(allowed) = allowed else { return libc::EINVAL };
    let body = move || ending::set_result(function.call([argument]));
    let Some(thread) = threads::spawn(stack_bytes as u64, allowed, body) else { return libc::EAGAIN };
    *handle = FIRST_HANDLE + thread as u64;
    if state == libc::PTHREAD_CREATE_DETACHED {
        ending::detach(thread);
    }
    0
}

extern "C" fn own_handle() -> u64 {
    FIRST_HANDLE + threads::current() as u64
}

fn join_until(handle: u64, result: Option<&mut u64>, until: Option<u64>) -> c_int {
    let store = |value| result.into_iter().for_each(|result| *result = value);
    ending::join(thread_of(handle), until).map(store).err().unwrap_or(0)
}

pub extern "C-unwind" fn join(handle: u64, result: Option<&mut u64>) -> c_int {
    join_until(handle, result, None)
}

extern "C-unwind" fn try_join(handle: u64, result: Option<&mut u64>) -> c_int {
    super::locks::as_attempt(join_until(handle, result, Some(0)))
}

extern "C-unwind" fn timed_join(handle: u64, result: Option<&mut u64>, limit: Option<&timespec>) -> c_int {
    clock_join(handle, result, libc::CLOCK_REALTIME, limit)
}

extern "C-unwind" fn clock_join(
    handle: u64,
    result: Option<&mut u64>,
    clock: clockid_t,
    limit: Option<&timespec>,
) -> c_int {
    time::with_deadline(clock, limit, |until| join_until(handle, result, until))
}

pub extern "C" fn detach(handle: u64) -> c_int {
    cores::take_turn();
    ending::detach(thread_of(handle))
}

extern "C" fn get_attributes(handle: u64, attributes: *mut pthread_attr_t) -> c_int {
    let Some(stack) = fibers::stack_of(thread_of(handle)) else { return libc::ESRCH };
    unsafe {
        libc::pthread_attr_init(attributes);
        libc::pthread_attr_setstack(attributes, stack.start as *mut _, (stack.end - stack.start) as usize)
    }
}

extern "C" fn get_affinity(handle: u64, bytes: usize, set: u64) -> c_int {
    with_thread(handle, |thread| processors::describe_affinity(thread, bytes, set))
}

extern "C" fn set_affinity(handle: u64, bytes: usize, set: u64) -> c_int {
    with_thread(handle, |thread| processors::restrict(thread, bytes, set))
}

extern "C" fn clock_of(handle: u64, clock: &mut clockid_t) -> c_int {
    if handle != own_handle() {
        program::refuse("cannot simulate `pthread_getcpuclockid` of another thread");
    }
    *clock = libc::CLOCK_THREAD_CPUTIME_ID;
    0
}

extern "C" fn get_priority(_: u64, policy: &mut c_int, priority: &mut c_int) -> c_int {
    (*policy, *priority) = (libc::SCHED_OTHER, 0);
    0
}

/// As for a process without privileges.
extern "C" fn not_permitted() -> c_int {
    libc::EPERM
}

extern "C" fn set_name(handle: u64, name: u64) -> c_int {
    const LONGEST: usize = 15;
    let name = program::text(name);
    if name.len() > LONGEST {
        return libc::ERANGE;
    }
    with_thread(handle, |thread| {
        ending::with_life(thread, |life| life.name = name);
        0
    })
}

extern "C" fn get_name(handle: u64, buffer: u64, bytes: usize) -> c_int {
    with_thread(handle, |thread| {
        let name = ending::with_life(thread, |life| life.name.clone()) + "\0";
        if name.len() > bytes {
            return libc::ERANGE;
        }
        program::copy(buffer, name.as_ptr() as u64, name.len() as u64);
        0
    })
}
