//! POSIX's mutexes, conditions, semaphores, barriers and the like, within the bytes that glibc gives them.
//! glibc still initialises mutexes, read-write locks and semaphores, so its static initialisers hold too.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint};
use std::rc::Rc;

use libc::{CLOCK_REALTIME, EBUSY, ETIMEDOUT, clockid_t, timespec};

use super::ending::{cancellable_wait, test_cancel};
use crate::engine::time::with_deadline;
use crate::engine::{ChildState, as_errno, stand_ins};
use crate::threads::cost::{address_of, begin_on};
use crate::threads::{self, Lock, RecursiveLock, waiting};

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "pthread_mutex_lock" => lock,
        "pthread_mutex_trylock" => try_lock,
        "pthread_mutex_timedlock" => timed_lock,
        "pthread_mutex_clocklock" => clock_lock,
        "pthread_mutex_unlock" => unlock,
        "pthread_spin_init" => init_spin_lock,
        "pthread_spin_lock" => spin_lock,
        "pthread_spin_trylock" => try_spin_lock,
        "pthread_spin_unlock" => spin_unlock,
        "pthread_cond_init" => init_condition,
        "pthread_cond_wait" | "cnd_wait" => wait,
        "pthread_cond_timedwait" => timed_wait,
        "pthread_cond_clockwait" => clock_wait,
        "pthread_cond_signal" | "cnd_signal" => signal,
        "pthread_cond_broadcast" | "cnd_broadcast" => broadcast,
        "pthread_rwlock_rdlock" => share::<READER>,
        "pthread_rwlock_wrlock" => share::<WRITER>,
        "pthread_rwlock_tryrdlock" => try_share::<READER>,
        "pthread_rwlock_trywrlock" => try_share::<WRITER>,
        "pthread_rwlock_timedrdlock" => timed_share::<READER>,
        "pthread_rwlock_timedwrlock" => timed_share::<WRITER>,
        "pthread_rwlock_clockrdlock" => clock_share::<READER>,
        "pthread_rwlock_clockwrlock" => clock_share::<WRITER>,
        "pthread_rwlock_unlock" => unshare,
        "sem_wait" => take,
        "sem_trywait" => try_take,
        "sem_timedwait" => timed_take,
        "sem_clockwait" => clock_take,
        "sem_post" => post,
        "pthread_barrier_init" => init_barrier,
        "pthread_barrier_wait" => arrive,
        "pthread_cond_destroy" | "cnd_destroy" | "pthread_barrier_destroy" => crate::engine::process::do_nothing,
        "pthread_once" | "call_once" => once,
        "flockfile" => lock_stream,
        "ftrylockfile" => try_lock_stream,
        "funlockfile" => unlock_stream,
    }
}

type Limit<'a> = Option<&'a timespec>;

/// The deadline of a call that only tries.
const AT_ONCE: Option<u64> = Some(0);

fn timed(succeeded: bool) -> c_int {
    if succeeded { 0 } else { ETIMEDOUT }
}

pub fn as_attempt(error: c_int) -> c_int {
    if error == ETIMEDOUT { EBUSY } else { error }
}

#[repr(C)]
pub struct Mutex {
    state: RecursiveLock,
    unused: [Cell<u32>; 2],
    kind: c_int,
}

impl Mutex {
    fn kind(&self) -> c_int {
        self.kind & 3
    }

    fn is_mine(&self) -> bool {
        self.state.lock.is_held_by(Lock::this_thread())
    }

    fn lock(&self, until: Option<u64>) -> c_int {
        const WHAT: &str = "a mutex";
        match self.kind() {
            libc::PTHREAD_MUTEX_RECURSIVE => timed(self.state.acquire(Lock::this_thread(), WHAT, until)),
            libc::PTHREAD_MUTEX_ERRORCHECK if self.is_mine() && until != AT_ONCE => libc::EDEADLK,
            _ => timed(self.state.lock.acquire(Lock::this_thread(), WHAT, until)),
        }
    }
}

pub extern "C" fn lock(mutex: &Mutex) -> c_int {
    mutex.lock(None)
}

pub extern "C" fn try_lock(mutex: &Mutex) -> c_int {
    as_attempt(mutex.lock(AT_ONCE))
}

pub extern "C" fn timed_lock(mutex: &Mutex, limit: Limit) -> c_int {
    clock_lock(mutex, CLOCK_REALTIME, limit)
}

extern "C" fn clock_lock(mutex: &Mutex, clock: clockid_t, limit: Limit) -> c_int {
    with_deadline(clock, limit, |until| mutex.lock(until))
}

pub extern "C" fn unlock(mutex: &Mutex) -> c_int {
    if [libc::PTHREAD_MUTEX_RECURSIVE, libc::PTHREAD_MUTEX_ERRORCHECK].contains(&mutex.kind())
        && !mutex.is_mine()
    {
        return libc::EPERM;
    }
    mutex.state.release();
    0
}

extern "C" fn init_spin_lock(lock: &Lock) -> c_int {
    lock.reset();
    0
}

extern "C" fn spin_lock(lock: &Lock) -> c_int {
    timed(lock.acquire(Lock::this_thread(), "a spin lock", None))
}

extern "C" fn try_spin_lock(lock: &Lock) -> c_int {
    as_attempt(timed(lock.acquire(Lock::this_thread(), "a spin lock", AT_ONCE)))
}

extern "C" fn spin_unlock(lock: &Lock) -> c_int {
    lock.release();
    0
}

#[repr(C)]
pub struct Condition {
    clock: Cell<clockid_t>,
}

pub extern "C" fn init_condition(
    condition: &Condition,
    attributes: Option<&libc::pthread_condattr_t>,
) -> c_int {
    condition.clock.set(CLOCK_REALTIME);
    attributes.map_or(0, |attributes| unsafe {
        libc::pthread_condattr_getclock(attributes, condition.clock.as_ptr())
    })
}

extern "C-unwind" fn wait(condition: &Condition, mutex: &Mutex) -> c_int {
    timed_wait(condition, mutex, None)
}

pub extern "C-unwind" fn timed_wait(condition: &Condition, mutex: &Mutex, limit: Limit) -> c_int {
    clock_wait(condition, mutex, condition.clock.get(), limit)
}

extern "C-unwind" fn clock_wait(
    condition: &Condition,
    mutex: &Mutex,
    clock: clockid_t,
    limit: Limit,
) -> c_int {
    with_deadline(clock, limit, |until| {
        // Nothing else runs between the release and the wait.
        let refused = unlock(mutex);
        if refused != 0 {
            return refused;
        }
        let was_signalled = cancellable_wait(address_of(condition), "a condition variable", until);
        mutex.lock(None);
        if !was_signalled {
            test_cancel();
        }
        timed(was_signalled)
    })
}

extern "C" fn signal(condition: &Condition) -> c_int {
    begin_on(condition);
    waiting::wake_one(address_of(condition));
    0
}

extern "C" fn broadcast(condition: &Condition) -> c_int {
    begin_on(condition);
    waiting::wake_all(address_of(condition));
    0
}

/// The masks with which they wait.
const READER: u32 = 1;
const WRITER: u32 = 2;

/// As glibc's, it lets a reader in whenever no writer holds it.
#[repr(C)]
struct SharedLock {
    readers: Cell<u32>,
    writer: Cell<u32>,
}

impl SharedLock {
    fn acquire(&self, role: u32, until: Option<u64>) -> c_int {
        begin_on(self);
        if self.writer.get() == Lock::this_thread() && until != AT_ONCE {
            return libc::EDEADLK;
        } else if self.writer.get() != 0 || role == WRITER && self.readers.get() != 0 {
            // Whoever wakes it has let it in.
            return timed(waiting::wait_masked(address_of(self), role, "a read-write lock", until));
        } else if role == READER {
            self.readers.update(|count| count + 1);
        } else {
            self.writer.set(Lock::this_thread());
        }
        0
    }
}

extern "C" fn share<const ROLE: u32>(lock: &SharedLock) -> c_int {
    lock.acquire(ROLE, None)
}

extern "C" fn try_share<const ROLE: u32>(lock: &SharedLock) -> c_int {
    as_attempt(lock.acquire(ROLE, AT_ONCE))
}

extern "C" fn timed_share<const ROLE: u32>(lock: &SharedLock, limit: Limit) -> c_int {
    clock_share::<ROLE>(lock, CLOCK_REALTIME, limit)
}

extern "C" fn clock_share<const ROLE: u32>(lock: &SharedLock, clock: clockid_t, limit: Limit) -> c_int {
    with_deadline(clock, limit, |until| lock.acquire(ROLE, until))
}

extern "C" fn unshare(lock: &SharedLock) -> c_int {
    begin_on(lock);
    lock.writer.set(0);
    lock.readers.update(|count| count.saturating_sub(1));
    while waiting::wake_masked(address_of(lock), READER).is_some() {
        lock.readers.update(|count| count + 1);
    }
    if lock.readers.get() == 0 {
        lock.writer.set(waiting::wake_masked(address_of(lock), WRITER).map_or(0, Lock::owner_for));
    }
    0
}

fn take_until(count: &Cell<u32>, until: Option<u64>) -> c_int {
    begin_on(count);
    if count.get() > 0 {
        count.update(|count| count - 1);
        return 0;
    }
    let was_posted = cancellable_wait(address_of(count), "a semaphore", until);
    if !was_posted && until != AT_ONCE {
        test_cancel();
    }
    timed(was_posted)
}

extern "C-unwind" fn take(count: &Cell<u32>) -> c_int {
    timed_take(count, None)
}

extern "C" fn try_take(count: &Cell<u32>) -> c_int {
    as_errno(if take_until(count, AT_ONCE) == 0 { 0 } else { libc::EAGAIN })
}

extern "C-unwind" fn timed_take(count: &Cell<u32>, limit: Limit) -> c_int {
    clock_take(count, CLOCK_REALTIME, limit)
}

extern "C-unwind" fn clock_take(count: &Cell<u32>, clock: clockid_t, limit: Limit) -> c_int {
    test_cancel();
    as_errno(with_deadline(clock, limit, |until| take_until(count, until)))
}

extern "C" fn post(count: &Cell<u32>) -> c_int {
    begin_on(count);
    if count.get() == i32::MAX as u32 {
        return as_errno(libc::EOVERFLOW);
    } else if waiting::wake_one(address_of(count)).is_none() {
        count.update(|count| count + 1);
    }
    0
}

#[repr(C)]
struct Barrier {
    size: Cell<u32>,
    arrived: Cell<u32>,
}

extern "C" fn init_barrier(barrier: &Barrier, _: u64, size: c_uint) -> c_int {
    barrier.size.set(size);
    barrier.arrived.set(0);
    if size == 0 { libc::EINVAL } else { 0 }
}

extern "C" fn arrive(barrier: &Barrier) -> c_int {
    begin_on(barrier);
    barrier.arrived.update(|count| count + 1);
    if barrier.arrived.get() < barrier.size.get() {
        return timed(waiting::wait(address_of(barrier), "a barrier", None));
    }
    barrier.arrived.set(0);
    waiting::wake_all(address_of(barrier));
    libc::PTHREAD_BARRIER_SERIAL_THREAD
}

/// The states of a `pthread_once_t`, as glibc has them.
const RUNNING: u32 = 1;
const DONE: u32 = 2;

extern "C-unwind" fn once(state: &Cell<u32>, function: extern "C-unwind" fn()) -> c_int {
    /// If the function throws, another thread may try.
    struct Attempt<'a>(&'a Cell<u32>, u32);
    impl Drop for Attempt<'_> {
        fn drop(&mut self) {
            begin_on(self.0);
            self.0.set(self.1);
            waiting::wake_all(address_of(self.0));
        }
    }
    begin_on(state);
    while state.get() == RUNNING {
        waiting::wait(address_of(state), "another thread's `call_once`", None);
    }
    if state.get() != DONE {
        state.set(RUNNING);
        let mut attempt = Attempt(state, 0);
        function();
        attempt.1 = DONE;
        drop(attempt);
    }
    0
}

/// The lock of each stream that `flockfile` has been given. The C library's own calls do not look at it, so
/// its holder also keeps its turn.
static STREAMS: ChildState<BTreeMap<u64, Rc<RecursiveLock>>> = ChildState::new();

pub(super) fn start() {
    STREAMS.set(BTreeMap::new());
}

fn stream_lock(stream: u64) -> Rc<RecursiveLock> {
    STREAMS.with(|streams| streams.entry(stream).or_default().clone())
}

fn lock_stream_until(stream: u64, until: Option<u64>) -> c_int {
    let acquired = stream_lock(stream).acquire(Lock::this_thread(), "a stream", until);
    if acquired {
        threads::keep_turn(true);
    }
    as_attempt(timed(acquired))
}

extern "C" fn lock_stream(stream: u64) {
    lock_stream_until(stream, None);
}

extern "C" fn try_lock_stream(stream: u64) -> c_int {
    lock_stream_until(stream, AT_ONCE)
}

extern "C" fn unlock_stream(stream: u64) {
    threads::keep_turn(false);
    stream_lock(stream).release();
}
