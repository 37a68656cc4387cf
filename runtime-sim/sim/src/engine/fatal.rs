//! Stopping a program, and recording where it was.
//!
//! The cycle limit and refusals arrive here too, as faults at addresses that are never mapped. So the
//! engine keeps `SIGSEGV` for itself, and passes any other fault on to the program's handler. Where faults are
//! injected it keeps every fatal signal, since no handler may see a trap that a corrupt value has caused.

use std::ffi::{c_int, c_void};
use std::io;
use std::ptr::null_mut;

use libc::{SIGSEGV, sighandler_t, siginfo_t, ucontext_t};

use super::shared::Shared;
use super::{Cause, ChildState, Stop, checked, memory, stand_ins, time};
use crate::faults::injector;
use crate::layout;

pub const FATAL: [c_int; 6] =
    [SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGABRT];

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, data: *mut c_void)
    -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, interrupted: &mut c_int) -> u64;
}

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "signal" | "bsd_signal" => signal::<{ libc::SA_RESTART }>,
        // Strict ISO C gets this one.
        "__sysv_signal" | "sysv_signal" => signal::<{ libc::SA_RESETHAND | libc::SA_NODEFER }>,
        "sigaction" => sigaction,
    }
}

static RECORD: ChildState<*mut Option<Stop>> = ChildState::new();
/// What the program has asked to happen on each of [`FATAL`] that the engine keeps.
static PROGRAM_ACTIONS: ChildState<[libc::sigaction; FATAL.len()]> = ChildState::new();

/// The signal's place among those, if the engine keeps it.
fn kept(number: c_int) -> Option<usize> {
    FATAL.iter().position(|&fatal| fatal == number).filter(|_| number == SIGSEGV || injector::is_on())
}

pub fn install(shared: &Shared) -> io::Result<()> {
    RECORD.set(shared.stop_record());
    memory::map(layout::SIGNAL_STACK)?;
    let ss_size = (layout::SIGNAL_STACK.end - layout::SIGNAL_STACK.start) as usize;
    let stack = libc::stack_t { ss_sp: layout::SIGNAL_STACK.start as *mut _, ss_flags: 0, ss_size };
    unsafe {
        checked(libc::sigaltstack(&stack, null_mut()))?;
        // The program inherits the signals that kerf was told to ignore, as by `nohup`, and no others.
        for number in 1..libc::SIGRTMIN() {
            if libc::signal(number, libc::SIG_DFL) == libc::SIG_IGN && number != libc::SIGPIPE {
                libc::signal(number, libc::SIG_IGN);
            }
        }
        PROGRAM_ACTIONS.set(std::mem::zeroed());
    }
    FATAL.iter().try_for_each(|&number| checked(catch(number, libc::SA_ONSTACK)).map(drop))
}

fn catch(number: c_int, stack: c_int) -> c_int {
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    action.sa_sigaction = on_signal as *const () as sighandler_t;
    action.sa_flags = libc::SA_SIGINFO | libc::SA_NODEFER | stack;
    unsafe { libc::sigaction(number, &action, null_mut()) }
}

/// Adds the running thread's calls to `stop`.
pub fn find_frames(stop: &mut Stop) {
    extern "C" fn visit(frame: *mut c_void, stop: *mut c_void) -> c_int {
        let stop = unsafe { &mut *stop.cast::<Stop>() };
        let mut interrupted = 0;
        let address = unsafe { _Unwind_GetIPInfo(frame, &mut interrupted) };
        // A return address is just past its call.
        (!stop.push_frame(address.saturating_sub((interrupted == 0).into()))).into()
    }
    unsafe { _Unwind_Backtrace(visit, std::ptr::from_mut(stop).cast()) };
}

/// Ends the child without flushing the program's streams, as a fatal signal does natively.
pub fn stop(cause: Cause) -> ! {
    stop_with(cause, find_frames)
}

/// Like [`stop`], for a failure that belongs to the instruction at `address`.
pub fn stop_at(cause: Cause, address: u64) -> ! {
    stop_with(cause, |stop| _ = stop.push_frame(address))
}

fn stop_with(cause: Cause, find_frames: impl FnOnce(&mut Stop)) -> ! {
    let record = unsafe { &mut *RECORD.with(|record| *record) };
    // Unwinding a wrecked stack may fault again. The frames found until then are kept.
    if record.is_none() {
        find_frames(record.insert(Stop::new(cause)));
        super::cores::finish();
        if matches!(cause, Cause::Deadlock | Cause::MaxCycles) {
            super::child::send_tasking();
        }
    }
    unsafe { libc::_exit(1) }
}

extern "C" fn on_signal(number: c_int, info: &mut siginfo_t, context: &mut ucontext_t) {
    let from_hardware = info.si_code > 0;
    // A trap that a corrupt value has caused is never taken.
    if from_hardware && injector::is_astray() {
        injector::verify();
    }
    let address = if from_hardware { (unsafe { info.si_addr() }) as u64 } else { 0 };
    if address == layout::SLOTS - 1 && time::alarm_comes_first() {
        stop(Cause::Alarm);
    }
    let is_the_engines = address == layout::SLOTS - 1 || layout::REFUSED.contains(&address);
    match kept(number).filter(|_| !is_the_engines).map(take_program_handler) {
        Some(libc::SIG_IGN) if !from_hardware => return,
        None | Some(libc::SIG_DFL | libc::SIG_IGN) => {}
        Some(handler) => {
            return unsafe { std::mem::transmute::<sighandler_t, Handler>(handler) }(number, info, context);
        }
    }
    if number == SIGSEGV && from_hardware {
        return_from_wild_call(context, address);
    }
    stop(Cause::Signal { number, address })
}

type Handler = extern "C" fn(c_int, &mut siginfo_t, &mut ucontext_t);

fn take_program_handler(place: usize) -> sighandler_t {
    PROGRAM_ACTIONS.with(|actions| {
        let action = &mut actions[place];
        let handler = action.sa_sigaction;
        if action.sa_flags & libc::SA_RESETHAND != 0 {
            action.sa_sigaction = libc::SIG_DFL;
        }
        handler
    })
}

/// If the fault was a call of `address`, where there is no code to unwind, goes back into the call.
#[cfg(target_arch = "x86_64")]
fn return_from_wild_call(context: &mut ucontext_t, address: u64) {
    let registers = &mut context.uc_mcontext.gregs;
    let [pc, sp] = [libc::REG_RIP, libc::REG_RSP].map(|register| register as usize);
    registers[pc] = super::stepper::original_address(registers[pc] as u64) as i64;
    if registers[pc] as u64 == address && layout::STACK_AREA.contains(&(registers[sp] as u64)) {
        registers[pc] = unsafe { *(registers[sp] as *const i64) }.wrapping_sub(1);
        registers[sp] += 8;
    }
}

#[cfg(target_arch = "aarch64")]
fn return_from_wild_call(context: &mut ucontext_t, address: u64) {
    if context.uc_mcontext.pc == address {
        context.uc_mcontext.pc = context.uc_mcontext.regs[30].wrapping_sub(4);
    }
}

extern "C" fn sigaction(number: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    let wanted = unsafe { new.as_ref() }.copied();
    let Some(place) = kept(number) else {
        let result = unsafe { libc::sigaction(number, new, old) };
        // To the program, the engine's handler is the default action.
        if let Some(old) =
            unsafe { old.as_mut() }.filter(|old| old.sa_sigaction == on_signal as *const () as sighandler_t)
        {
            *old = unsafe { std::mem::zeroed() };
        }
        if FATAL.contains(&number) && wanted.is_some_and(|action| action.sa_sigaction == libc::SIG_DFL) {
            catch(number, libc::SA_ONSTACK);
        }
        return result;
    };
    // A handler that may be entered again, perhaps by another thread while it waits, cannot share the one stack.
    if let Some(action) = wanted {
        let is_reentrant = action.sa_flags & (libc::SA_NODEFER | libc::SA_ONSTACK) == libc::SA_NODEFER;
        catch(number, if is_reentrant { 0 } else { libc::SA_ONSTACK });
    }
    PROGRAM_ACTIONS.with(|actions| unsafe {
        let action = &mut actions[place];
        let previous = *action;
        *action = new.as_ref().copied().unwrap_or(previous);
        if let Some(old) = old.as_mut() {
            *old = previous;
        }
    });
    0
}

extern "C" fn signal<const FLAGS: c_int>(number: c_int, handler: sighandler_t) -> sighandler_t {
    let mut old: libc::sigaction = unsafe { std::mem::zeroed() };
    let new = libc::sigaction { sa_sigaction: handler, sa_flags: FLAGS, ..old };
    if sigaction(number, &new, &mut old) == 0 { old.sa_sigaction } else { libc::SIG_ERR }
}
