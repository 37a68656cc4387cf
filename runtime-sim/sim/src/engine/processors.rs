//! The cores as the program sees them: how many there are, and which a thread may use.

use std::ffi::{c_int, c_long};

use super::{ChildState, as_errno, cores, process, program, stand_ins};
use crate::threads::{self, CoreSet, ThreadId};

static COUNT: ChildState<usize> = ChildState::new();

pub fn start(cores: u32) {
    COUNT.set(cores as usize);
}

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "get_nprocs" | "get_nprocs_conf" => count,
        "sysconf" => sysconf,
        "sched_getcpu" => current,
        "sched_getaffinity" => get_affinity,
        "sched_setaffinity" => set_affinity,
        "sched_yield" | "thrd_yield" | "pthread_yield" => give_way,
    }
}

pub extern "C" fn count() -> c_int {
    COUNT.with(|count| *count as c_int)
}

extern "C" fn sysconf(name: c_int) -> c_long {
    match name {
        libc::_SC_NPROCESSORS_CONF | libc::_SC_NPROCESSORS_ONLN => count().into(),
        _ => unsafe { libc::sysconf(name) },
    }
}

extern "C" fn current() -> c_int {
    if threads::are_simulated() { cores::current() as c_int } else { 0 }
}

extern "C" fn give_way() -> c_int {
    if threads::are_simulated() {
        cores::settle();
        threads::offer_turn(true);
    }
    0
}

/// The machine's cores among those of a `cpu_set_t`, if there are any.
pub fn read_set(bytes: usize, set: u64) -> Option<CoreSet> {
    let mut words = [0u64; 4];
    program::copy(words.as_mut_ptr() as u64, set, bytes.min(size_of_val(&words)) as u64);
    let all = CoreSet::first(count() as usize).0;
    Some(CoreSet(std::array::from_fn(|at| words[at] & all[at]))).filter(|set| set.0 != [0; 4])
}

/// These two return an error number.
pub fn describe_affinity(thread: ThreadId, bytes: usize, set: u64) -> c_int {
    if 8 * bytes < count() as usize {
        return libc::EINVAL;
    }
    let cores =
        if threads::are_simulated() { threads::affinity(thread) } else { CoreSet::first(count() as usize) };
    program::zero(set, bytes as u64);
    program::copy(set, cores.0.as_ptr() as u64, bytes.min(size_of::<CoreSet>()) as u64);
    0
}

pub fn restrict(thread: ThreadId, bytes: usize, set: u64) -> c_int {
    let Some(cores) = read_set(bytes, set) else { return libc::EINVAL };
    if threads::are_simulated() {
        cores::take_turn();
        threads::set_affinity(thread, cores);
    }
    0
}

fn for_thread(id: c_int, action: impl FnOnce(ThreadId) -> c_int) -> c_int {
    as_errno(process::thread_with_id(id).map_or(libc::ESRCH, action))
}

extern "C" fn get_affinity(id: c_int, bytes: usize, set: u64) -> c_int {
    for_thread(id, |thread| describe_affinity(thread, bytes, set))
}

extern "C" fn set_affinity(id: c_int, bytes: usize, set: u64) -> c_int {
    for_thread(id, |thread| restrict(thread, bytes, set))
}
