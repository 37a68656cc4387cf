//! Mapping the regions of the layout.

use std::io;
use std::ops::Range;

pub const PAGE: u64 = 4096;

/// Maps zeroed, writable memory exactly at `range`.
pub fn map(range: Range<u64>) -> io::Result<()> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED_NOREPLACE;
    let (start, length) = (range.start as *mut _, (range.end - range.start) as usize);
    let mapped = unsafe { libc::mmap(start, length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
    if mapped == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Sets the protection of every page that `range` touches.
pub fn protect(range: Range<u64>, protection: i32) -> io::Result<()> {
    let start = range.start / PAGE * PAGE;
    super::checked(unsafe { libc::mprotect(start as *mut _, (range.end - start) as usize, protection) })
        .map(drop)
}

/// Hands out a region from its start, and maps only the pages in use.
pub struct Region {
    range: Range<u64>,
    next: u64,
}

impl Region {
    pub const fn new(range: Range<u64>) -> Self {
        Self { next: range.start, range }
    }

    pub fn used(&self) -> Range<u64> {
        self.range.start..self.next
    }

    pub fn room(&self) -> u64 {
        self.range.end - self.next
    }

    pub fn take(&mut self, bytes: u64, alignment: u64) -> io::Result<u64> {
        let start = self.next.next_multiple_of(alignment.max(1));
        let end = start.saturating_add(bytes.max(1));
        if end > self.range.end {
            let mebibytes = (self.range.end - self.range.start) >> 20;
            return Err(io::Error::other(format!("the simulator has room for {mebibytes} MiB")));
        }
        let fresh = self.next.next_multiple_of(PAGE)..end.next_multiple_of(PAGE);
        if !fresh.is_empty() {
            map(fresh)?;
        }
        self.next = end;
        Ok(start)
    }

    pub fn store<T: Copy>(&mut self, items: &[T]) -> io::Result<u64> {
        let address = self.take(size_of_val(items) as u64, align_of::<T>() as u64)?;
        unsafe { std::ptr::copy_nonoverlapping(items.as_ptr(), address as *mut T, items.len()) };
        Ok(address)
    }
}
