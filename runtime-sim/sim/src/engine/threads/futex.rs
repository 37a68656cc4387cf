//! The `futex` system call, on which Rust's standard library and parts of libstdc++ build.

use std::cell::Cell;
use std::ffi::{c_int, c_long};

use libc::timespec;

use crate::engine::{as_errno, program, time};
use crate::threads::cost::{address_of, begin_on};
use crate::threads::waiting::{self, ANY};

/// `limit` is a time for the operations that wait, and a count for those that move waiters.
pub fn futex(word: &Cell<u32>, operation: c_int, value: u32, limit: usize, other: u64, third: u32) -> c_long {
    begin_on(word);
    let (address, command) = (address_of(word), operation & libc::FUTEX_CMD_MASK);
    let mask =
        if [libc::FUTEX_WAIT_BITSET, libc::FUTEX_WAKE_BITSET].contains(&command) { third } else { ANY };
    let wake = || (0..value).take_while(|_| waiting::wake_masked(address, mask).is_some()).count() as c_long;
    let wait = |until| match word.get() == value {
        true if waiting::wait_masked(address, mask, "a futex", until) => 0,
        true => libc::ETIMEDOUT,
        false => libc::EAGAIN,
    };
    let time = || unsafe { (limit as *const timespec).as_ref() };
    let clock = if operation & libc::FUTEX_CLOCK_REALTIME == 0 {
        libc::CLOCK_MONOTONIC
    } else {
        libc::CLOCK_REALTIME
    };
    let error = match command {
        _ if mask == 0 => libc::EINVAL,
        libc::FUTEX_WAIT => wait(time().map(|span| time::cycle_after(time::nanos_in(span)))),
        libc::FUTEX_WAIT_BITSET => time::with_deadline(clock, time(), wait),
        libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => return wake(),
        libc::FUTEX_CMP_REQUEUE if word.get() != third => libc::EAGAIN,
        libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE => {
            let moves = |_: &u32| address != other && waiting::move_one(address, other);
            return wake() + (0..limit as u32).take_while(moves).count() as c_long;
        }
        _ => {
            program::refuse("cannot simulate this `futex` operation, only those that wait, wake and requeue")
        }
    };
    as_errno(error).into()
}
