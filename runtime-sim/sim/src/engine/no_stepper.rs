//! The stepper decodes x86-64. On another host, libraries run unwatched.

use std::io;
use std::ops::Range;

pub const SEES_LIBRARIES: bool = false;

pub fn start(_: Range<u64>) -> io::Result<()> {
    Ok(())
}

pub extern "C" fn route(callee: u64) -> u64 {
    callee
}

pub extern "C" fn before_return(_: &mut u64) {}
