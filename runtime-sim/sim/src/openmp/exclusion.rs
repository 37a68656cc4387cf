//! What one thread does for its team or at a time: `single`, `masked`, `critical`, reductions and locks.

use super::regions::barrier;
use super::routines::zero;
use super::{Location, begin, begin_query};
use crate::engine::{Callback, stand_ins};
use crate::threads::{Lock, RecursiveLock};

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name.strip_suffix('_').unwrap_or(name);
        "__kmpc_single" => single,
        "__kmpc_master" => master,
        "__kmpc_masked" => masked,
        "__kmpc_end_single" | "__kmpc_end_master" | "__kmpc_end_masked" => zero,
        "__kmpc_copyprivate" => copy_private,
        "__kmpc_critical" | "__kmpc_critical_with_hint" => begin_critical,
        "__kmpc_end_critical" | "__kmpc_end_reduce_nowait" => end_critical,
        "__kmpc_reduce" | "__kmpc_reduce_nowait" => begin_reduction,
        "__kmpc_end_reduce" => end_reduction,
        "__kmpc_flush" => flush,
        "omp_init_lock" | "omp_init_lock_with_hint" => init_lock,
        "omp_init_nest_lock" | "omp_init_nest_lock_with_hint" => init_nest_lock,
        "omp_destroy_lock" | "omp_destroy_nest_lock" => zero,
        "omp_set_lock" => set_lock,
        "omp_unset_lock" => unset_lock,
        "omp_test_lock" => test_lock,
        "omp_set_nest_lock" => set_nest_lock,
        "omp_unset_nest_lock" => unset_nest_lock,
        "omp_test_nest_lock" => test_nest_lock,
    }
}

const A_LOCK: &str = "an OpenMP lock";

extern "C" fn single() -> i32 {
    let member = begin(|keys| keys.query);
    let (team, reached) = (&member.team, member.singles.get() + 1);
    member.singles.set(reached);
    team.word.locked(|| team.word.update());
    (team.singles.replace(team.singles.get().max(reached)) < reached).into()
}

extern "C" fn master(location: Location, thread: i32) -> i32 {
    masked(location, thread, 0)
}

extern "C" fn masked(_: Location, _: i32, filter: i32) -> i32 {
    (begin_query().number as i32 == filter).into()
}

extern "C" fn copy_private(_: Location, _: i32, _: usize, own: u64, copy: Callback, is_source: i32) {
    let team = &begin_query().team;
    if is_source != 0 {
        team.broadcast.set(own);
    }
    barrier();
    if is_source == 0 {
        copy.call([own, team.broadcast.get()]);
    }
    barrier();
}

extern "C" fn flush() {
    begin(|keys| keys.query);
}

fn acquire(lock: &Lock, what: &'static str, until: Option<u64>) -> bool {
    begin(|keys| keys.lock);
    lock.acquire(Lock::this_thread(), what, until)
}

extern "C" fn begin_critical(_: Location, _: i32, lock: &Lock) {
    acquire(lock, "a `critical` section", None);
}

extern "C" fn end_critical(_: Location, _: i32, lock: &Lock) {
    unset_lock(lock);
}

/// Tells each thread in turn to combine its own values into the shared ones.
extern "C" fn begin_reduction(_: Location, _: i32, _: i32, _: usize, _: u64, _: u64, lock: &Lock) -> i32 {
    acquire(lock, "its turn in a reduction", None).into()
}

extern "C" fn end_reduction(_: Location, _: i32, lock: &Lock) {
    unset_lock(lock);
    barrier();
}

extern "C" fn init_lock(lock: &Lock) {
    begin_query();
    lock.reset();
}

extern "C" fn set_lock(lock: &Lock) {
    acquire(lock, A_LOCK, None);
}

extern "C" fn test_lock(lock: &Lock) -> i32 {
    acquire(lock, A_LOCK, Some(0)).into()
}

extern "C" fn unset_lock(lock: &Lock) {
    begin(|keys| keys.lock);
    lock.release();
}

extern "C" fn init_nest_lock(lock: &RecursiveLock) {
    init_lock(&lock.lock);
    lock.depth.set(0);
}

/// A nestable lock belongs to a task, which may change threads. Returns the new depth, or 0.
fn acquire_nested(lock: &RecursiveLock, until: Option<u64>) -> i32 {
    let owner = (begin(|keys| keys.lock).task().number % u64::from(u32::MAX - 1)) as u32 + 1;
    if lock.acquire(owner, A_LOCK, until) { lock.depth.get() as i32 } else { 0 }
}

extern "C" fn set_nest_lock(lock: &RecursiveLock) {
    acquire_nested(lock, None);
}

extern "C" fn test_nest_lock(lock: &RecursiveLock) -> i32 {
    acquire_nested(lock, Some(0))
}

extern "C" fn unset_nest_lock(lock: &RecursiveLock) {
    begin(|keys| keys.lock);
    lock.release();
}
