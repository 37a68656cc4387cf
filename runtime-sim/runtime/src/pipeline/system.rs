//! The C library, as 64-bit Linux lays it out.

// Each `unsafe` block here calls the C library as its manual says.
#![allow(clippy::undocumented_unsafe_blocks)]

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_int, c_void};
use core::hint::black_box;
use core::mem::MaybeUninit;
use core::ptr::{null, null_mut};

const SIGILL: c_int = 4;
const SIGTRAP: c_int = 5;
const SIGABRT: c_int = 6;
const SIGBUS: c_int = 7;
const SIGFPE: c_int = 8;
const SIGSEGV: c_int = 11;
pub const CRASHES: [c_int; 6] = [SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV];
/// `SIGPIPE`, `SIGXFSZ` and `SIGSYS`, which also go to the thread that causes them.
const OTHER_SYNCHRONOUS: [c_int; 3] = [13, 25, 31];
const SIG_BLOCK: c_int = 0;
const SIG_SETMASK: c_int = 2;
const SA_SIGINFO: c_int = 4;
const SA_ONSTACK: c_int = 0x0800_0000;
const SA_NODEFER: c_int = 0x4000_0000;
const CLOCK_REALTIME: c_int = 0;
const CLOCK_MONOTONIC: c_int = 1;
const READ_AND_WRITE: c_int = 3;
const PRIVATE_AND_ANONYMOUS: c_int = 0x22;
const RLIMIT_STACK: c_int = 3;
const STACK_BYTES: core::ops::RangeInclusive<u64> = 8 << 20..=1 << 30;
const YIELDS: u64 = 4;

type SignalSet = [u64; 16];
type Time = [i64; 2];
type FloatState = [u64; 8];
pub type Routine = extern "C" fn(*mut c_void) -> *mut c_void;

unsafe extern "C" {
    safe fn __errno_location() -> *mut c_int;
    safe fn pthread_self() -> usize;
    safe fn sched_yield() -> c_int;
    safe fn raise(signal: c_int) -> c_int;
    safe fn atexit(handler: extern "C" fn()) -> c_int;
    fn pthread_atfork(prepare: *const c_void, parent: *const c_void, child: extern "C" fn()) -> c_int;
    fn pthread_attr_init(attributes: *mut c_void) -> c_int;
    fn pthread_attr_setstacksize(attributes: *mut c_void, bytes: usize) -> c_int;
    fn pthread_attr_destroy(attributes: *mut c_void) -> c_int;
    fn pthread_create(
        thread: *mut usize,
        attributes: *const c_void,
        run: Routine,
        argument: *mut c_void,
    ) -> c_int;
    fn pthread_join(thread: usize, result: *mut *mut c_void) -> c_int;
    fn pthread_sigmask(how: c_int, set: *const SignalSet, old: *mut SignalSet) -> c_int;
    fn sigaction(signal: c_int, action: *const Action, old: *mut Action) -> c_int;
    fn sem_init(semaphore: *mut c_void, shared: c_int, value: u32) -> c_int;
    fn sem_post(semaphore: *mut c_void) -> c_int;
    fn sem_wait(semaphore: *mut c_void) -> c_int;
    fn sem_trywait(semaphore: *mut c_void) -> c_int;
    fn sem_timedwait(semaphore: *mut c_void, deadline: *const Time) -> c_int;
    fn sched_getaffinity(process: c_int, bytes: usize, mask: *mut u64) -> c_int;
    fn getrlimit(resource: c_int, limits: *mut [u64; 2]) -> c_int;
    fn clock_gettime(clock: c_int, time: *mut Time) -> c_int;
    fn nanosleep(time: *const Time, left: *mut Time) -> c_int;
    fn getenv(name: *const u8) -> *const u8;
    fn strtol(text: *const u8, end: *mut *const u8, base: c_int) -> i64;
    fn fopen(path: *const u8, mode: *const u8) -> *mut c_void;
    fn fputs(text: *const u8, file: *mut c_void) -> c_int;
    fn fflush(file: *mut c_void) -> c_int;
    fn uselocale(locale: *mut c_void) -> *mut c_void;
    fn aligned_alloc(alignment: usize, bytes: usize) -> *mut u8;
    fn free(memory: *mut c_void);
    fn mmap(at: *mut u8, bytes: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> *mut u8;
    fn munmap(start: *mut u8, bytes: usize) -> c_int;
}

// From `optional.ll`.
#[cfg(not(test))]
unsafe extern "C" {
    safe fn optional_libm() -> i32;
    fn optional_fegetenv(state: *mut FloatState);
    fn optional_fesetenv(state: *const FloatState);
    #[link_name = "optional_fetestexcept"]
    pub safe fn raised_exceptions() -> i32;
    #[link_name = "optional_feraiseexcept"]
    pub safe fn raise_exceptions(exceptions: i32);
    safe fn optional_tsan_acquire(address: *const c_void);
    safe fn optional_tsan_release(address: *const c_void);
    safe fn kerf_v1_pipeline_mark(name: *const u8, mark: u32, number: u64);
}
#[cfg(test)]
pub use super::tests::optional::*;

/// Shares no cache line with anything else, nor the pair of lines that is fetched together.
#[repr(align(128))]
#[derive(Default)]
pub struct Padded<T>(pub T);

pub fn errno() -> i32 {
    unsafe { *__errno_location() }
}

pub fn set_errno(errno: i32) {
    unsafe { *__errno_location() = errno }
}

/// What a simulator is told, with the number of stages or of a stage.
#[repr(u32)]
pub enum Mark {
    Begin,
    End,
    StageBegin,
    StageEnd,
}

pub fn mark(name: *const u8, mark: Mark, number: u64) {
    kerf_v1_pipeline_mark(name, mark as u32, number);
}

/// These two tell ThreadSanitizer, which does not see this library's atomics, what they order.
pub fn releasing<T>(word: &T) {
    optional_tsan_release(core::ptr::from_ref(word).cast());
}

pub fn acquired<T>(word: &T) {
    optional_tsan_acquire(core::ptr::from_ref(word).cast());
}

fn time(clock: c_int) -> Time {
    let mut time = [0; 2];
    unsafe { clock_gettime(clock, &mut time) };
    time
}

pub fn nanoseconds() -> u64 {
    let [seconds, nanoseconds] = time(CLOCK_MONOTONIC);
    (seconds as u64).wrapping_mul(1_000_000_000).wrapping_add(nanoseconds as u64)
}

pub fn nap() {
    unsafe { nanosleep(&[0, 20_000], null_mut()) };
}

pub fn wait_until(spins: u64, is_done: impl Fn() -> bool) {
    let mut tries = 0u64;
    while !is_done() {
        tries += 1;
        match tries.checked_sub(spins) {
            Some(1..=1000) => _ = sched_yield(),
            Some(1001..) => nap(),
            _ => {}
        }
    }
}

/// The positive number in an environment variable.
pub fn number_from(variable: &CStr) -> Option<usize> {
    let (text, mut end) = (unsafe { getenv(variable.as_ptr().cast()) }, null());
    let number = (!text.is_null()).then(|| unsafe { strtol(text, &mut end, 10) })?;
    (number > 0 && unsafe { *end } == 0).then_some(number as usize)
}

pub fn processors() -> usize {
    let mut mask = [0u64; 128];
    unsafe { sched_getaffinity(0, size_of_val(&mask), mask.as_mut_ptr()) };
    mask.iter().filter(|&&word| word != 0).map(|word| word.count_ones() as usize).sum()
}

/// The file that an environment variable names, or null.
pub fn append_to(variable: &CStr) -> *mut c_void {
    let path = unsafe { getenv(variable.as_ptr().cast()) };
    if path.is_null() { null_mut() } else { unsafe { fopen(path, c"ae".as_ptr().cast()) } }
}

pub fn write_line(file: *mut c_void, text: *const u8) {
    if !file.is_null() {
        unsafe {
            fputs(text, file);
            fputs(c"\n".as_ptr().cast(), file);
            fflush(file);
        }
    }
}

pub fn register(at_exit: extern "C" fn(), in_child: extern "C" fn()) {
    atexit(at_exit);
    unsafe { pthread_atfork(null(), null(), in_child) };
}

pub fn this_thread() -> usize {
    pthread_self()
}

/// Starts a thread with a stack like the main one's, which no asynchronous signal is delivered to.
pub fn spawn(run: Routine, argument: *mut c_void) -> Option<usize> {
    let (mut blocked, mut old): (SignalSet, SignalSet) = ([0; 16], [0; 16]);
    blocked[0] =
        CRASHES.iter().chain(&OTHER_SYNCHRONOUS).fold(u64::MAX, |set, signal| set & !(1 << (signal - 1)));
    let (mut attributes, mut limits, mut thread) = (MaybeUninit::<[u64; 16]>::uninit(), [0; 2], 0);
    let attributes = attributes.as_mut_ptr().cast();
    unsafe {
        getrlimit(RLIMIT_STACK, &mut limits);
        pthread_attr_init(attributes);
        pthread_attr_setstacksize(
            attributes,
            limits[0].max(*STACK_BYTES.start()).min(*STACK_BYTES.end()) as usize,
        );
        pthread_sigmask(SIG_BLOCK, &blocked, &mut old);
        let failure = pthread_create(&mut thread, attributes, run, argument);
        pthread_sigmask(SIG_SETMASK, &old, null_mut());
        pthread_attr_destroy(attributes);
        (failure == 0).then_some(thread)
    }
}

/// Does nothing for 0.
pub fn join(thread: usize) {
    if thread != 0 {
        unsafe { pthread_join(thread, null_mut()) };
    }
}

/// Of no use until it is reset, after which it must not move.
pub struct Semaphore(UnsafeCell<[u64; 4]>);

unsafe impl Sync for Semaphore {}

impl Semaphore {
    pub const fn new() -> Self {
        Self(UnsafeCell::new([0; 4]))
    }

    pub fn reset(&self) {
        unsafe { sem_init(self.0.get().cast(), 0, 0) };
    }

    pub fn post(&self) {
        unsafe { sem_post(self.0.get().cast()) };
    }

    /// Spins, yields, then sleeps. False if the time ran out or a signal came.
    pub fn take(&self, spins: u64, seconds: Option<i64>) -> bool {
        let (semaphore, errno) = (self.0.get().cast(), errno());
        let spin = |_| {
            let taken = (0..spins / YIELDS).any(|_| unsafe { sem_trywait(semaphore) } == 0);
            if !taken {
                sched_yield();
            }
            taken
        };
        let taken = spins > 0 && (0..YIELDS).any(spin)
            || 0 == match seconds {
                None => unsafe { sem_wait(semaphore) },
                Some(seconds) => {
                    let [now, nanoseconds] = time(CLOCK_REALTIME);
                    unsafe { sem_timedwait(semaphore, &[now + seconds, nanoseconds]) }
                }
            };
        set_errno(errno);
        taken
    }
}

/// Aligned for [`Padded`].
pub struct Memory {
    pub start: *mut u8,
    source: Source,
}

enum Source {
    Borrowed,
    Heap,
    /// Of so many bytes.
    Mapping(usize),
}

impl Memory {
    /// Takes `spare` if it is large enough.
    pub fn new(bytes: u64, spare: *mut u8, spare_bytes: usize) -> Option<Self> {
        const ALIGNMENT: usize = align_of::<Padded<()>>();
        if bytes <= spare_bytes as u64 {
            return Some(Self { start: spare, source: Source::Borrowed });
        }
        let start =
            unsafe { aligned_alloc(ALIGNMENT, (bytes as usize).checked_next_multiple_of(ALIGNMENT)?) };
        (!start.is_null()).then(|| Self { start, source: Source::Heap })
    }

    pub fn mapped(bytes: u64) -> Option<Self> {
        let start = unsafe { mmap(null_mut(), bytes as usize, READ_AND_WRITE, PRIVATE_AND_ANONYMOUS, -1, 0) };
        (start as isize != -1).then(|| Self { start, source: Source::Mapping(bytes as usize) })
    }
}

impl Default for Memory {
    fn default() -> Self {
        Self { start: null_mut(), source: Source::Borrowed }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        match self.source {
            Source::Borrowed => {}
            Source::Heap => unsafe { free(self.start.cast()) },
            Source::Mapping(bytes) => _ = unsafe { munmap(self.start, bytes) },
        }
    }
}

/// What a computation takes from its thread: the floating-point modes and the locale.
pub struct Environment {
    float: FloatState,
    arithmetic: Option<[u32; 4]>,
    locale: *mut c_void,
}

/// Results that differ between the rounding modes, and if subnormal numbers are flushed.
#[inline(never)]
fn arithmetic() -> [u32; 4] {
    let [one, most_of_a_step, small] = black_box([1.0, 0.75 * f32::EPSILON, f32::MIN_POSITIVE]);
    let subnormal = black_box(small * 0.5);
    [one + most_of_a_step, -one - most_of_a_step, subnormal, subnormal + subnormal].map(f32::to_bits)
}

impl Environment {
    pub fn of_this_thread() -> Self {
        let mut float = [0; 8];
        unsafe { optional_fegetenv(&mut float) };
        // With libm the state says it all, and arithmetic would raise exceptions that the program can see.
        let arithmetic = (optional_libm() == 0).then(arithmetic);
        Self { float, arithmetic, locale: unsafe { uselocale(null_mut()) } }
    }

    /// Whether this thread now computes alike. It may not, if the program has no libm to set the modes with.
    pub fn adopt(&self) -> bool {
        unsafe {
            uselocale(self.locale);
            optional_fesetenv(&self.float);
        }
        self.arithmetic.is_none_or(|results| results == arithmetic())
    }
}

#[repr(C)]
pub struct SignalDetails {
    signal: c_int,
    errno: c_int,
    code: c_int,
}

/// Has a signal happen again after its handler. A fault does so by itself.
pub fn repeat(signal: c_int, details: &SignalDetails) {
    if details.code <= 0 || signal == SIGTRAP {
        raise(signal);
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Action {
    handler: usize,
    mask: SignalSet,
    flags: c_int,
    restorer: usize,
}

impl Action {
    pub const DEFAULT: Self = Self { handler: 0, mask: [0; 16], flags: 0, restorer: 0 };

    /// The handler may be entered again while it runs.
    pub fn calling(handler: extern "C" fn(c_int, *const SignalDetails, *mut c_void)) -> Self {
        Self { handler: handler as usize, flags: SA_SIGINFO | SA_NODEFER, ..Self::DEFAULT }
    }

    pub fn of(signal: c_int) -> Self {
        let mut action = Self::DEFAULT;
        unsafe { sigaction(signal, null(), &mut action) };
        action
    }

    pub fn set(self, signal: c_int) {
        unsafe { sigaction(signal, &self, null_mut()) };
    }

    pub fn calls_like(self, other: Self) -> bool {
        self.handler == other.handler
    }

    pub fn is_default(self) -> bool {
        self.handler == 0
    }

    pub fn is_on_own_stack(self) -> bool {
        self.flags & SA_ONSTACK != 0
    }
}
