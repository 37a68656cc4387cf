//! Simulated time: the cycles so far at the machine's frequency, plus what the program has slept.

use std::ffi::{c_int, c_uint};

use kerf_machine::Machine;
use libc::{clockid_t, timespec, timeval};

use super::{Cause, ChildState, Image, as_errno, cores, fatal, stand_ins};
use crate::layout::Slot;
use crate::threads;

const NANOS: i64 = 1_000_000_000;
/// Every run begins on 1 January 2000, at midnight UTC.
const START_OF_RUN: i64 = 946_684_800 * NANOS;
const TICKS_A_SECOND: i64 = 100;

fn reader(name: &str) -> Option<u64> {
    stand_ins! { name;
        "time" => time,
        "clock" => clock,
        "alarm" => alarm,
        "clock_gettime" => clock_gettime,
        "gettimeofday" => gettimeofday,
        "timespec_get" => timespec_get,
        "times" => times,
        "getrusage" => getrusage,
        "clock_nanosleep" => clock_nanosleep,
    }
}

pub fn stand_in(name: &str) -> Option<u64> {
    reader(name).or(stand_ins! { name;
        "sleep" => sleep,
        "usleep" => usleep,
        "nanosleep" | "thrd_sleep" => nanosleep,
    })
}

/// Whether a program that calls the standard libraries' function `name` can learn the time from it.
pub fn may_read_clock(name: &str) -> bool {
    const FAMILIES: [&str; 5] =
        ["_ZNSt6chrono", "omp_get_wtime", "_FortranACpuTime", "_FortranASystemClock", "_FortranADateAndTime"];
    reader(name).is_some()
        || ["syscall", "dlopen", super::CYCLES].contains(&name)
        || FAMILIES.iter().any(|prefix| name.starts_with(prefix))
}

struct Clock {
    first_budget: u64,
    nanos_a_cycle: f64,
    slept: i64,
    /// When the alarm is due, on the monotonic clock.
    alarm: Option<i64>,
    /// The cycles taken out of the budget, so that it runs out when the alarm is due.
    withheld: i64,
}

static CLOCK: ChildState<Clock> = ChildState::new();

pub fn start(image: &Image, machine: &Machine) {
    CLOCK.set(Clock {
        first_budget: image.budget(),
        nanos_a_cycle: 1000.0 / machine.clock_mhz,
        slept: 0,
        alarm: None,
        withheld: 0,
    });
}

/// Ends a detailed run that has passed its limit at `cycles`, or whose alarm is due.
pub fn check_limits(cycles: u64) {
    let (limit, has_alarm) = CLOCK.with(|clock| (clock.first_budget, clock.alarm.is_some()));
    if has_alarm {
        watch_alarm();
    }
    if cycles > limit {
        fatal::stop(Cause::MaxCycles);
    }
}

pub extern "C" fn cycles() -> u64 {
    if cores::are_timed() {
        cores::settle();
        return cores::now();
    }
    let budget = unsafe { *(Slot::BUDGET.address() as *const u64) };
    CLOCK.with(|clock| clock.first_budget.wrapping_sub(budget).wrapping_sub(clock.withheld as u64))
}

/// In nanoseconds.
pub fn now(id: clockid_t) -> i64 {
    let cycles = cycles();
    let cycles = match id {
        libc::CLOCK_THREAD_CPUTIME_ID if threads::have_started() => threads::counters().cycles,
        libc::CLOCK_PROCESS_CPUTIME_ID if threads::have_started() => {
            (0..cores::count()).map(cores::counters).map(|core| core.time - core.idle).sum()
        }
        _ => cycles,
    } as f64;
    let (busy, slept) = CLOCK.with(|clock| ((cycles * clock.nanos_a_cycle) as i64, clock.slept));
    match id {
        libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID => busy,
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE | libc::CLOCK_TAI => {
            START_OF_RUN.saturating_add(busy).saturating_add(slept)
        }
        _ => busy.saturating_add(slept),
    }
}

pub fn nanos_a_cycle() -> f64 {
    CLOCK.with(|clock| clock.nanos_a_cycle)
}

/// A time in cycles by which the clocks have surely advanced by `nanos`.
pub fn cycle_after(nanos: i64) -> u64 {
    /// A later time is as good as never, and could overflow.
    const LONGEST: u64 = 1 << 61;
    let span = if nanos > 0 { ((nanos as f64 + 1.0) / nanos_a_cycle()).ceil() as u64 } else { 0 };
    cycles() + span.min(LONGEST)
}

/// Calls `wait` with the cycle at which `clock` reaches `limit`, and returns its error number.
pub fn with_deadline(
    clock: clockid_t,
    limit: Option<&timespec>,
    wait: impl FnOnce(Option<u64>) -> c_int,
) -> c_int {
    match limit {
        Some(limit) if !is_valid(limit) => libc::EINVAL,
        _ => wait(limit.map(|limit| cycle_after(nanos_in(limit).saturating_sub(now(clock))))),
    }
}

/// Other threads go on meanwhile, so once there have been any, a sleep takes cycles.
fn pass(nanos: i64) {
    if threads::have_started() {
        super::threads::sleep_until(cycle_after(nanos));
        return check_limits(cycles());
    }
    CLOCK.with(|clock| clock.slept = clock.slept.saturating_add(nanos.max(0)));
    watch_alarm();
}

/// No signal is simulated, so an alarm serves as a watchdog only: the run ends when it is due.
extern "C" fn alarm(seconds: c_uint) -> c_uint {
    watch_alarm();
    let now = now(libc::CLOCK_MONOTONIC);
    let due = (seconds > 0).then(|| now.saturating_add(i64::from(seconds) * NANOS));
    let earlier = CLOCK.with(|clock| std::mem::replace(&mut clock.alarm, due));
    watch_alarm();
    earlier.map_or(0, |due| ((due - now) as u64).div_ceil(NANOS as u64) as c_uint)
}

fn watch_alarm() {
    let left = CLOCK.with(|clock| clock.alarm).map(|due| due - now(libc::CLOCK_MONOTONIC));
    if left.is_some_and(|nanos| nanos <= 0) {
        fatal::stop(Cause::Alarm);
    }
    let budget = unsafe { &mut *(Slot::BUDGET.address() as *mut i64) };
    CLOCK.with(|clock| {
        let whole = *budget + clock.withheld;
        *budget = left.map_or(whole, |nanos| whole.min((nanos as f64 / clock.nanos_a_cycle) as i64));
        clock.withheld = whole - *budget;
    });
}

/// Whether a spent budget means the alarm, rather than the limit on cycles.
pub fn alarm_comes_first() -> bool {
    CLOCK.with(|clock| clock.withheld > 0)
}

fn is_valid(time: &timespec) -> bool {
    (0..NANOS).contains(&time.tv_nsec)
}

pub fn nanos_in(time: &timespec) -> i64 {
    time.tv_sec.saturating_mul(NANOS).saturating_add(time.tv_nsec)
}

fn as_timeval(nanos: i64) -> timeval {
    timeval { tv_sec: nanos / NANOS, tv_usec: nanos % NANOS / 1000 }
}

fn fill<T>(result: Option<&mut T>, value: T) {
    if let Some(result) = result {
        *result = value;
    }
}

extern "C" fn time(result: Option<&mut i64>) -> i64 {
    let seconds = now(libc::CLOCK_REALTIME) / NANOS;
    fill(result, seconds);
    seconds
}

extern "C" fn clock() -> i64 {
    now(libc::CLOCK_PROCESS_CPUTIME_ID) / 1000
}

extern "C" fn clock_gettime(id: clockid_t, result: Option<&mut timespec>) -> c_int {
    let nanos = now(id);
    fill(result, timespec { tv_sec: nanos / NANOS, tv_nsec: nanos % NANOS });
    0
}

extern "C" fn gettimeofday(result: Option<&mut timeval>, zone: Option<&mut [c_int; 2]>) -> c_int {
    fill(result, as_timeval(now(libc::CLOCK_REALTIME)));
    fill(zone, [0, 0]);
    0
}

extern "C" fn timespec_get(result: Option<&mut timespec>, base: c_int) -> c_int {
    clock_gettime(libc::CLOCK_REALTIME, result);
    base
}

extern "C" fn times(result: Option<&mut libc::tms>) -> i64 {
    let ticks = |id| now(id) / (NANOS / TICKS_A_SECOND);
    let tms_utime = ticks(libc::CLOCK_PROCESS_CPUTIME_ID);
    fill(result, libc::tms { tms_utime, tms_stime: 0, tms_cutime: 0, tms_cstime: 0 });
    ticks(libc::CLOCK_MONOTONIC)
}

extern "C" fn getrusage(_: c_int, result: Option<&mut libc::rusage>) -> c_int {
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    usage.ru_utime = as_timeval(now(libc::CLOCK_PROCESS_CPUTIME_ID));
    fill(result, usage);
    0
}

extern "C-unwind" fn sleep(seconds: c_uint) -> c_uint {
    pass(i64::from(seconds) * NANOS);
    0
}

extern "C-unwind" fn usleep(micros: c_uint) -> c_int {
    pass(i64::from(micros) * 1000);
    0
}

extern "C-unwind" fn nanosleep(span: &timespec) -> c_int {
    as_errno(clock_nanosleep(libc::CLOCK_MONOTONIC, 0, span))
}

extern "C-unwind" fn clock_nanosleep(id: clockid_t, flags: c_int, time: &timespec) -> c_int {
    if time.tv_sec < 0 || !is_valid(time) {
        return libc::EINVAL;
    }

    pass(nanos_in(time).saturating_sub(if flags & libc::TIMER_ABSTIME == 0 { 0 } else { now(id) }));
    0
}
