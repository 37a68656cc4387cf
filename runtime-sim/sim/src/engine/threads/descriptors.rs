//! Pipes and sockets between threads. A call that would block the host waits in simulated time instead.
//!
//! The standard streams are left alone: how soon their other ends act must not show in the figures.

use std::ffi::c_int;

use libc::{POLLIN, POLLOUT, pollfd};

use super::ending::{cancellable_wait, test_cancel};
use crate::engine::{cores, stand_ins, time};
use crate::threads::{self, waiting};

/// Where threads wait for any descriptor: at an address that is never mapped.
const PLACE: u64 = crate::layout::REFUSED.start - 1;
/// How often they look even so, for what other calls or other processes have done.
const NANOS_BETWEEN_LOOKS: i64 = 1_000_000;

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "read" => read,
        "write" => write,
        "recv" => receive,
        "poll" => poll,
    }
}

fn poll_until(descriptors: *mut pollfd, count: u64, until: Option<u64>) -> c_int {
    cores::take_turn();
    loop {
        test_cancel();
        let ready = unsafe { libc::poll(descriptors, count, 0) };
        if ready != 0 || until.is_some_and(|time| time <= cores::now()) {
            return ready;
        }
        let next_look = time::cycle_after(NANOS_BETWEEN_LOOKS).min(until.unwrap_or(u64::MAX));
        cancellable_wait(PLACE, "a file descriptor", Some(next_look));
    }
}

/// Whether a call on `file` could wait for another thread.
fn may_block(file: c_int) -> bool {
    let mut status: libc::stat = unsafe { std::mem::zeroed() };
    threads::have_started()
        && file > libc::STDERR_FILENO
        && unsafe {
            libc::fstat(file, &mut status) == 0 && libc::fcntl(file, libc::F_GETFL) & libc::O_NONBLOCK == 0
        }
        && ![libc::S_IFREG, libc::S_IFCHR].contains(&(status.st_mode & libc::S_IFMT))
}

fn when_ready(fd: c_int, events: i16, call: impl FnOnce() -> isize) -> isize {
    if !may_block(fd) {
        return call();
    }
    poll_until(&mut pollfd { fd, events, revents: 0 }, 1, None);
    waiting::wake_all(PLACE);
    call()
}

extern "C-unwind" fn read(file: c_int, buffer: u64, bytes: usize) -> isize {
    when_ready(file, POLLIN, || unsafe { libc::read(file, buffer as *mut _, bytes) })
}

extern "C-unwind" fn receive(file: c_int, buffer: u64, bytes: usize, flags: c_int) -> isize {
    let call = || unsafe { libc::recv(file, buffer as *mut _, bytes, flags) };
    if flags & libc::MSG_DONTWAIT == 0 { when_ready(file, POLLIN, call) } else { call() }
}

/// A pipe that has room takes only `PIPE_BUF` bytes for certain.
extern "C-unwind" fn write(file: c_int, buffer: u64, bytes: usize) -> isize {
    if !may_block(file) {
        return unsafe { libc::write(file, buffer as *const _, bytes) };
    }
    let mut done = 0;
    loop {
        let (rest, part) = (buffer as usize + done, (bytes - done).min(libc::PIPE_BUF));
        match when_ready(file, POLLOUT, || unsafe { libc::write(file, rest as *const _, part) }) {
            written @ 1.. => done += written as usize,
            failed => return if done == 0 { failed } else { done as isize },
        }
        if done == bytes {
            return done as isize;
        }
    }
}

extern "C-unwind" fn poll(descriptors: *mut pollfd, count: u64, milliseconds: c_int) -> c_int {
    if !threads::have_started() {
        return unsafe { libc::poll(descriptors, count, milliseconds) };
    }
    let until = (milliseconds >= 0).then(|| time::cycle_after(i64::from(milliseconds) * 1_000_000));
    poll_until(descriptors, count, until)
}
