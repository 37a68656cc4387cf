//! What an observer of flows needs beyond events: a byte beside each of the program's, and a look at its memory.

use std::io;
use std::ops::Range;

use super::libraries::each_loaded;
use super::memory;
use crate::layout;

/// [`layout::FILTER`], all zero at first. A child inherits it.
pub struct Filter(());

impl Filter {
    pub fn map() -> io::Result<Self> {
        memory::map(layout::FILTER).map(|()| Self(()))
    }

    /// The bytes that stand for a range of the program's. `None` if it has none.
    pub fn of(&mut self, range: Range<u64>) -> Option<&mut [u8]> {
        let (start, bytes) =
            (layout::FILTER.start.wrapping_add(range.start), range.end.checked_sub(range.start)?);
        (range.end <= layout::FILTERED_BELOW)
            .then(|| unsafe { std::slice::from_raw_parts_mut(start as *mut u8, bytes as usize) })
    }
}

impl Drop for Filter {
    fn drop(&mut self) {
        unsafe {
            libc::munmap(layout::FILTER.start as *mut _, (layout::FILTER.end - layout::FILTER.start) as usize)
        };
    }
}

/// The program's bytes in a variable or a block that is still there.
pub fn bytes_at(range: Range<u64>) -> Vec<u8> {
    unsafe { std::slice::from_raw_parts(range.start as *const u8, (range.end - range.start) as usize) }
        .to_vec()
}

/// The C library's record of standard output.
pub fn standard_output() -> Range<u64> {
    const FILE_BYTES: u64 = 216;
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    let start = unsafe { stdout } as u64;
    start..start + FILE_BYTES
}

/// What the libraries keep for the running thread: their thread-local variables, and just above those its own record.
pub fn thread_storage() -> Range<u64> {
    const RECORD_BYTES: u64 = 2304;
    /// A block further below the record than this was allocated by itself.
    const MOST_BYTES: u64 = 1 << 20;
    let record = unsafe { libc::pthread_self() } as u64;
    let mut range = record..record + RECORD_BYTES;
    each_loaded(|library, _| {
        let start = library.dlpi_tls_data as u64;
        if (range.end - MOST_BYTES..range.start).contains(&start) {
            range.start = start;
        }
    });
    range
}
