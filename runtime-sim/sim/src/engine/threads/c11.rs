//! C11's threads, which are POSIX's with other results.

use std::ffi::c_int;

use libc::timespec;

use super::locks::{self, Condition, Mutex};
use super::posix;
use crate::engine::{Callback, stand_ins};

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "thrd_create" => create,
        "thrd_join" => join,
        "thrd_detach" => detach,
        "mtx_lock" => lock,
        "mtx_trylock" => try_lock,
        "mtx_timedlock" => timed_lock,
        "mtx_unlock" => unlock,
        "cnd_init" => init_condition,
        "cnd_timedwait" => timed_wait,
    }
}

fn outcome(error: c_int) -> c_int {
    match error {
        0 => 0,
        libc::EBUSY => 1,
        libc::ETIMEDOUT => 4,
        _ => 2,
    }
}

extern "C" fn create(handle: &mut u64, function: Callback, argument: u64) -> c_int {
    outcome(posix::create(handle, None, function, argument))
}

extern "C-unwind" fn join(handle: u64, result: Option<&mut c_int>) -> c_int {
    let mut wide = 0;
    let error = posix::join(handle, Some(&mut wide));
    result.into_iter().for_each(|result| *result = wide as c_int);
    outcome(error)
}

extern "C" fn detach(handle: u64) -> c_int {
    outcome(posix::detach(handle))
}

extern "C" fn lock(mutex: &Mutex) -> c_int {
    outcome(locks::lock(mutex))
}

extern "C" fn try_lock(mutex: &Mutex) -> c_int {
    outcome(locks::try_lock(mutex))
}

extern "C" fn timed_lock(mutex: &Mutex, limit: Option<&timespec>) -> c_int {
    outcome(locks::timed_lock(mutex, limit))
}

extern "C" fn unlock(mutex: &Mutex) -> c_int {
    outcome(locks::unlock(mutex))
}

extern "C" fn init_condition(condition: &Condition) -> c_int {
    locks::init_condition(condition, None)
}

extern "C-unwind" fn timed_wait(condition: &Condition, mutex: &Mutex, limit: Option<&timespec>) -> c_int {
    outcome(locks::timed_wait(condition, mutex, limit))
}
