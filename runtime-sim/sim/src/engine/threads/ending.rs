//! How a thread ends: cancellation, unwinding for `pthread_exit`, its destructors, and those who wait for it.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};

use super::specific;
use crate::engine::{Callback, ChildState, cores, program, stand_ins};
use crate::threads::{self, MAIN, ThreadId, waiting};

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "pthread_exit" | "thrd_exit" => exit_thread,
        "__cxa_thread_atexit_impl" => add_destructor,
        "__pthread_register_cancel" => push_cleanup,
        "__pthread_unregister_cancel" => pop_cleanup,
        "__pthread_unwind_next" => unwind,
        "pthread_cancel" => cancel,
        "pthread_testcancel" => test_cancel,
        "pthread_setcancelstate" => set_cancel_state,
        "pthread_setcanceltype" => set_cancel_type,
    }
}

type Stop = extern "C-unwind" fn(c_int, c_int, u64, *mut c_void, *mut c_void, u64) -> c_int;

unsafe extern "C-unwind" {
    fn _Unwind_ForcedUnwind(exception: *mut Exception, stop: Stop, argument: u64) -> c_int;
    fn _Unwind_GetCFA(frame: *mut c_void) -> u64;
    fn siglongjmp(buffer: u64, value: c_int) -> !;
    fn __cxa_thread_atexit_impl(destructor: Callback, object: u64, library: u64) -> c_int;
}

#[repr(C, align(16))]
struct Exception {
    class: u64,
    when_caught: extern "C" fn(),
    private: [u64; 2],
}

#[derive(Default)]
pub(super) struct Life {
    pub name: String,
    pub blocked_signals: u64,
    is_cancelled: bool,
    ignores_cancel: bool,
    is_asynchronous: bool,
    /// It is in a wait that a cancellation ends.
    is_interruptible: bool,
    result: u64,
    is_detached: bool,
    has_ended: bool,
    /// The last runs first.
    destructors: Vec<Box<dyn FnOnce()>>,
    /// The `setjmp` buffer of each `pthread_cleanup_push` in C.
    cleanups: Vec<u64>,
    /// The address of the code that it was last given, for when none of that is on its stack.
    pub origin: u64,
    exception: Option<Box<Exception>>,
}

/// Those that are running, or can be joined.
static LIVES: ChildState<BTreeMap<ThreadId, Life>> = ChildState::new();

pub(super) fn start() {
    LIVES.set(BTreeMap::from([(MAIN, Life::default())]));
}

pub(super) fn begin(thread: ThreadId) {
    super::posix::admit_threads();
    let (name, blocked_signals) = own(|life| (life.name.clone(), life.blocked_signals));
    LIVES.with(|lives| lives.insert(thread, Life { name, blocked_signals, ..Life::default() }));
}

pub(super) fn exists(thread: ThreadId) -> bool {
    LIVES.with(|lives| lives.contains_key(&thread))
}

pub(super) fn with_life<R>(thread: ThreadId, action: impl FnOnce(&mut Life) -> R) -> R {
    LIVES.with(|lives| action(lives.get_mut(&thread).expect("the thread exists")))
}

fn own<R>(action: impl FnOnce(&mut Life) -> R) -> R {
    with_life(threads::current(), action)
}

pub fn set_origin(address: u64) {
    own(|life| life.origin = address);
}

pub(super) fn set_result(result: u64) {
    own(|life| life.result = result);
}

pub fn at_thread_end(destructor: impl FnOnce() + 'static) {
    own(|life| life.destructors.push(Box::new(destructor)));
}

extern "C" fn add_destructor(destructor: Callback, object: u64, library: u64) -> c_int {
    // The first thread's run when the process exits.
    if threads::current() == MAIN {
        return unsafe { __cxa_thread_atexit_impl(destructor, object, library) };
    }
    at_thread_end(move || _ = destructor.call([object]));
    0
}

pub(super) fn end_thread() -> ! {
    own(|life| life.ignores_cancel = true);
    let destroy =
        || std::iter::from_fn(|| own(|life| life.destructors.pop())).for_each(|destructor| destructor());
    destroy();
    specific::destroy_values();
    destroy();
    cores::take_turn();
    let me = threads::current();
    threads::end(|| {
        own(|life| life.has_ended = true);
        waiting::wake_all(place_of(me));
        if own(|life| life.is_detached) {
            forget(me);
        }
    })
}

/// How far past [`place_of`] a thread sleeps, where nothing wakes it.
const SLEEPERS: u64 = 1 << 32;

/// Where joiners wait: at an address that is never mapped.
fn place_of(thread: ThreadId) -> u64 {
    crate::layout::REFUSED.start + thread as u64
}

fn forget(thread: ThreadId) -> u64 {
    let life = LIVES.with(|lives| lives.remove(&thread));
    if life.is_some() && thread != MAIN {
        threads::forget(thread);
    }
    life.map_or(0, |life| life.result)
}

/// Whether a thread that can be joined has ended, or else an error number.
fn has_ended(thread: ThreadId) -> Result<bool, c_int> {
    LIVES.with(|lives| match lives.get(&thread) {
        None => Err(libc::ESRCH),
        Some(life) if life.is_detached => Err(libc::EINVAL),
        Some(life) => Ok(life.has_ended),
    })
}

pub(super) fn join(thread: ThreadId, until: Option<u64>) -> Result<u64, c_int> {
    cores::take_turn();
    if thread == threads::current() {
        return Err(libc::EDEADLK);
    }
    if !has_ended(thread)? && !cancellable_wait(place_of(thread), "another thread to end", until) {
        test_cancel();
        return Err(libc::ETIMEDOUT);
    }
    Ok(forget(thread))
}

/// Returns an error number.
pub fn detach(thread: ThreadId) -> c_int {
    match has_ended(thread) {
        Err(error) => return error,
        Ok(true) => _ = forget(thread),
        Ok(false) => with_life(thread, |life| life.is_detached = true),
    }
    0
}

extern "C" fn push_cleanup(buffer: u64) {
    own(|life| life.cleanups.push(buffer));
}

extern "C" fn pop_cleanup() {
    own(|life| life.cleanups.pop());
}

pub(super) extern "C-unwind" fn exit_thread(result: u64) -> ! {
    own(|life| (life.result, life.ignores_cancel) = (result, true));
    unwind()
}

extern "C" fn cancel(handle: u64) -> c_int {
    cores::take_turn();
    super::posix::with_thread(handle, |thread| {
        let life = |life: &mut Life| {
            life.is_cancelled = true;
            (life.is_interruptible, life.is_asynchronous && !life.has_ended)
        };
        match with_life(thread, life) {
            (true, _) => waiting::interrupt(thread),
            (false, true) => {
                program::refuse("cannot simulate the asynchronous cancellation of a running thread")
            }
            (false, false) => {}
        }
        0
    })
}

pub extern "C-unwind" fn test_cancel() {
    const CANCELLED: u64 = u64::MAX;
    if own(|life| life.is_cancelled && !life.ignores_cancel) {
        exit_thread(CANCELLED);
    }
}

/// Like [`waiting::wait`], but a cancellation ends it as the time limit would.
pub(super) fn cancellable_wait(address: u64, what: &'static str, until: Option<u64>) -> bool {
    let is_due = own(|life| {
        life.is_interruptible = !life.ignores_cancel;
        life.is_interruptible && life.is_cancelled
    });
    let was_woken = !is_due && waiting::wait(address, what, until);
    own(|life| life.is_interruptible = false);
    was_woken
}

pub fn sleep_until(time: u64) {
    cores::take_turn();
    cancellable_wait(place_of(threads::current()) + SLEEPERS, "a time", Some(time));
    test_cancel();
}

fn exchange(flag: fn(&mut Life) -> &mut bool, new: c_int, old: Option<&mut c_int>) -> c_int {
    if !(0..=1).contains(&new) {
        return libc::EINVAL;
    }
    let was = own(|life| std::mem::replace(flag(life), new == 1));
    old.into_iter().for_each(|old| *old = was.into());
    0
}

extern "C" fn set_cancel_state(new: c_int, old: Option<&mut c_int>) -> c_int {
    exchange(|life| &mut life.ignores_cancel, new, old)
}

extern "C" fn set_cancel_type(new: c_int, old: Option<&mut c_int>) -> c_int {
    exchange(|life| &mut life.is_asynchronous, new, old)
}

extern "C-unwind" fn unwind() -> ! {
    extern "C" fn when_caught() {
        program::crash("caught the unwinding of `pthread_exit`, and did not rethrow it");
    }
    let exception = Exception { class: 0, when_caught, private: [0; 2] };
    let exception = own(|life| &raw mut **life.exception.insert(Box::new(exception)));
    unsafe { _Unwind_ForcedUnwind(exception, before_frame, 0) };
    program::crash("`pthread_exit` could not unwind the stack")
}

extern "C-unwind" fn before_frame(
    _: c_int,
    actions: c_int,
    _: u64,
    _: *mut c_void,
    frame: *mut c_void,
    _: u64,
) -> c_int {
    const END_OF_STACK: c_int = 16;
    let position = if actions & END_OF_STACK == 0 { unsafe { _Unwind_GetCFA(frame) } } else { u64::MAX };
    if let Some(buffer) = own(|life| life.cleanups.pop_if(|&mut buffer| buffer < position)) {
        unsafe { siglongjmp(buffer, 1) }
    }
    if position == u64::MAX {
        end_thread();
    }
    0
}
