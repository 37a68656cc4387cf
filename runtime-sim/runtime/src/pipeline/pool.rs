//! The threads that help the caller. They start when first needed, and end when idle for long or when the
//! code that holds them is unloaded. A ring needs none of them, so one that is late or missing costs only time.

use core::ffi::c_void;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU64, AtomicUsize};

use super::MOST_WORKERS;
use super::ring::{Ring, Role};
use super::system::{self, Environment, Padded, Semaphore};

/// Idle threads would keep alive a process whose main thread has left by `pthread_exit`.
const IDLE_SECONDS: i64 = 1;

static BUSY: AtomicBool = AtomicBool::new(false);
/// 0 until it is known.
static WORKERS: AtomicUsize = AtomicUsize::new(0);
static LOG: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static PREPARED: AtomicBool = AtomicBool::new(false);
static REGISTERED: AtomicBool = AtomicBool::new(false);
static QUITTING: AtomicBool = AtomicBool::new(false);

/// 0 where there is no thread to join.
static THREADS: [AtomicUsize; MOST_WORKERS] = [const { AtomicUsize::new(0) }; MOST_WORKERS];
static ALIVE: [AtomicBool; MOST_WORKERS] = [const { AtomicBool::new(false) }; MOST_WORKERS];

static JOB: AtomicPtr<Job> = AtomicPtr::new(null_mut());
static JOBS: AtomicU64 = AtomicU64::new(0);
static SPINS: AtomicU64 = AtomicU64::new(0);
/// The helpers that may be looking at [`JOB`].
static ATTENDING: Padded<AtomicUsize> = Padded(AtomicUsize::new(0));

static HELPERS: Waiters = Waiters::new();
static CALLER: Waiters = Waiters::new();

struct Job {
    ring: *const Ring<'static>,
    number: u64,
    environment: Environment,
    /// The floating-point exceptions that helpers have raised.
    exceptions: AtomicI32,
}

/// Threads that have found no work. One counts itself in, looks for work once more, and only then waits; so
/// whoever makes work ready either is seen by it or sees it.
struct Waiters {
    idle: Padded<AtomicUsize>,
    semaphore: Padded<Semaphore>,
}

impl Waiters {
    const fn new() -> Self {
        Self { idle: Padded(AtomicUsize::new(0)), semaphore: Padded(Semaphore::new()) }
    }

    fn reset(&self) {
        self.idle.0.store(0, SeqCst);
        self.semaphore.0.reset();
    }

    fn any(&self) -> bool {
        self.idle.0.load(SeqCst) > 0
    }

    fn count_in(&self) {
        self.idle.0.fetch_add(1, SeqCst);
    }

    fn count_out(&self) -> bool {
        self.idle.0.fetch_update(SeqCst, SeqCst, |idle| idle.checked_sub(1)).is_ok()
    }

    fn wake(&self) -> bool {
        let any = self.count_out();
        if any {
            self.semaphore.0.post();
        }
        any
    }
}

/// From `KERF_THREADS`, or else the affinity mask.
pub fn workers() -> usize {
    if WORKERS.load(Relaxed) == 0 {
        let count = system::number_from(c"KERF_THREADS").unwrap_or_else(system::processors);
        WORKERS.store(count.min(MOST_WORKERS), Relaxed);
    }
    WORKERS.load(Relaxed).max(1)
}

pub fn has_helpers() -> bool {
    ALIVE[0].load(Relaxed)
}

pub fn is_busy() -> bool {
    BUSY.load(Relaxed)
}

/// `None` if another pipeline is running, further out or on another thread.
pub fn exclusively<T>(run: impl FnOnce() -> Option<T>) -> Option<T> {
    BUSY.compare_exchange(false, true, SeqCst, Relaxed).ok()?;
    if !PREPARED.swap(true, Relaxed) {
        HELPERS.reset();
        CALLER.reset();
    }
    if !REGISTERED.swap(true, Relaxed) {
        system::register(quit, forget_threads);
        LOG.store(system::append_to(c"KERF_PIPELINE_LOG"), Relaxed);
    }
    let result = run();
    BUSY.store(false, SeqCst);
    result
}

pub fn log(name: *const u8) {
    system::write_line(LOG.load(Relaxed), name);
}

/// In the child of a `fork`, which has none of them.
extern "C" fn forget_threads() {
    for (thread, alive) in THREADS.iter().zip(&ALIVE) {
        thread.store(0, Relaxed);
        alive.store(false, Relaxed);
    }
    JOB.store(null_mut(), Relaxed);
    ATTENDING.0.store(0, Relaxed);
    WORKERS.store(0, Relaxed);
    PREPARED.store(false, Relaxed);
    BUSY.store(false, Relaxed);
}

/// At `exit` or `dlclose`. A program that ends within a loop just takes its threads with it.
extern "C" fn quit() {
    exclusively(|| {
        QUITTING.store(true, SeqCst);
        while HELPERS.wake() {}
        THREADS.iter().take(workers()).for_each(|thread| system::join(thread.swap(0, Relaxed)));
        QUITTING.store(false, SeqCst);
        Some(())
    });
}

/// Wakes a thread for work that is ready, and the caller if the ring has finished.
pub fn rouse(ring: &Ring) {
    if CALLER.any() && (ring.has_work(Role::CALLER) || ring.is_finished()) {
        CALLER.wake();
    }
    if HELPERS.any() && ring.has_work(Role::HELPER) {
        HELPERS.wake();
    }
}

/// Runs `visit` on the ring that is being served, if there is one.
pub fn attend(visit: impl FnOnce(&Ring)) {
    // SAFETY: the ring outlives its job.
    attend_job(|job| visit(unsafe { &*job.ring }));
}

fn attend_job(visit: impl FnOnce(&Job)) {
    ATTENDING.0.fetch_add(1, SeqCst);
    // SAFETY: `serve` does not return while anyone who may have seen its job is attending.
    if let Some(job) = unsafe { JOB.load(SeqCst).as_ref() } {
        visit(job);
    }
    ATTENDING.0.fetch_sub(1, SeqCst);
}

/// Works on the ring, with the help of so many threads, until it has finished.
pub fn serve(ring: &Ring, helpers: usize, errno: &mut i32) {
    let (number, spins) = (JOBS.fetch_add(1, Relaxed) + 1, ring.episode.invocation().spins);
    let environment = Environment::of_this_thread();
    let job =
        Job { ring: core::ptr::from_ref(ring).cast(), number, environment, exceptions: AtomicI32::new(0) };
    SPINS.store(spins, Relaxed);
    system::releasing(&JOB);
    JOB.store((&raw const job).cast_mut(), SeqCst);
    for (thread, alive) in THREADS.iter().zip(&ALIVE).take(helpers) {
        if !alive.swap(true, SeqCst) {
            system::join(thread.swap(0, Relaxed));
            let started = system::spawn(help, core::ptr::from_ref(alive).cast_mut().cast());
            thread.store(started.unwrap_or(0), Relaxed);
            alive.store(started.is_some(), SeqCst);
        }
    }
    loop {
        ring.work(Role::CALLER, errno);
        if ring.is_finished() {
            break;
        }
        CALLER.count_in();
        rouse(ring);
        while !CALLER.semaphore.0.take(spins, None) {}
    }
    JOB.store(null_mut(), SeqCst);
    system::wait_until(spins, || ATTENDING.0.load(SeqCst) == 0);
    system::acquired(&ATTENDING);
    system::raise_exceptions(job.exceptions.load(Relaxed));
}

extern "C" fn help(alive: *mut c_void) -> *mut c_void {
    let (mut adopted, mut fits) = (0, false);
    while !QUITTING.load(SeqCst) {
        let mut counted = false;
        attend_job(|job| {
            // SAFETY: the ring outlives its job.
            let ring = unsafe { &*job.ring };
            if core::mem::replace(&mut adopted, job.number) != job.number {
                system::acquired(&JOB);
                fits = job.environment.adopt();
            }
            if fits {
                ring.work(Role::HELPER, &mut 0);
                job.exceptions.fetch_or(system::raised_exceptions(), Relaxed);
                system::releasing(&ATTENDING);
                HELPERS.count_in();
                counted = true;
                rouse(ring);
            }
        });
        if !counted {
            HELPERS.count_in();
        }
        // A job that began just now, or the order to quit, may have missed this thread.
        if QUITTING.load(SeqCst) || !counted && JOBS.load(SeqCst) != adopted && !JOB.load(SeqCst).is_null() {
            HELPERS.wake();
        }
        if !wait_for_work() {
            break;
        }
    }
    // SAFETY: `serve` passed one of `ALIVE`.
    unsafe { &*alive.cast::<AtomicBool>() }.store(false, SeqCst);
    null_mut()
}

/// False if none came, and the thread is no longer counted as idle.
fn wait_for_work() -> bool {
    loop {
        if HELPERS.semaphore.0.take(SPINS.load(Relaxed), Some(IDLE_SECONDS)) {
            return true;
        }
        if JOB.load(SeqCst).is_null() && HELPERS.count_out() {
            return false;
        }
    }
}
