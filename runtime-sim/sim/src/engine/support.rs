//! The functions that instrumented code calls.

use super::{ChildState, keeping_errno, stand_ins, stepper, time};
use crate::Observer;
use crate::threads::spin;

/// `i64 (ptr)`
pub const STRING_LENGTH: &str = "kerf.string_length";
/// `i64 (ptr, ptr, i64 limit, i64 stop_at_zero, i64 any_case)`: how many leading bytes agree.
pub const MATCH_LENGTH: &str = "kerf.match_length";
/// `i64 (ptr start, ptr found, i64 limit)`: how far a search went. A limit of -1 is the string's end.
pub const SEARCHED_LENGTH: &str = "kerf.searched_length";
/// `i64 ()`: the cycles so far.
pub const CYCLES: &str = "kerf.cycles";
/// `void (i64, i64, i64)`: calls [`Observer::event`].
pub const EVENT: &str = "kerf.event";
/// `ptr (ptr)`: what to call in place of a function, so that the observer sees a library's accesses.
pub const ROUTE: &str = "kerf.route";
/// `void (ptr)`: given the place of the return address, lets the observer see the rest of a library call.
pub const BEFORE_RETURN: &str = "kerf.before_return";

pub fn symbol(name: &str) -> Option<u64> {
    stand_ins! { name;
        STRING_LENGTH => libc::strlen,
        MATCH_LENGTH => match_length,
        SEARCHED_LENGTH => searched_length,
        CYCLES => time::cycles,
        spin::ITERATION => spin::iteration,
        spin::EXIT => spin::exit,
        spin::WROTE => spin::wrote,
        EVENT => event,
        ROUTE => stepper::route,
        BEFORE_RETURN => stepper::before_return,
    }
}

extern "C" fn match_length(
    left: *const u8,
    right: *const u8,
    limit: usize,
    stop_at_zero: u64,
    any_case: u64,
) -> usize {
    let agree = |&at: &usize| {
        let (left, right) = unsafe { (*left.add(at), *right.add(at)) };
        (left == right || any_case != 0 && left.eq_ignore_ascii_case(&right))
            && (stop_at_zero == 0 || left != 0)
    };
    (0..limit).take_while(agree).count()
}

extern "C" fn searched_length(start: usize, found: usize, limit: usize) -> usize {
    match (start, found, limit) {
        (0, ..) => 0,
        (_, 0, usize::MAX) => unsafe { libc::strlen(start as *const _) },
        (_, 0, _) => limit,
        _ => found.saturating_sub(start),
    }
}

static OBSERVER: ChildState<Option<&'static mut dyn Observer>> = ChildState::new();

pub fn set_observer(observer: Option<&mut dyn Observer>) {
    // The child never leaves the call that lent it.
    OBSERVER.set(unsafe {
        std::mem::transmute::<Option<&mut dyn Observer>, Option<&'static mut dyn Observer>>(observer)
    });
}

/// Tells the observer something, if there is one, and keeps the program's `errno` from it.
pub fn observe(tell: impl FnOnce(&mut dyn Observer)) {
    OBSERVER.with(|observer| {
        if let Some(observer) = observer {
            keeping_errno(|| tell(*observer));
        }
    });
}

pub fn finish_observer() -> Option<serde_json::Value> {
    OBSERVER.with(Option::take).map(|observer| observer.finish())
}

extern "C" fn event(site: u64, first: u64, second: u64) {
    observe(|observer| observer.event(site, first, second));
}
