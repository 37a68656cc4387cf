//! What the program maps for itself, and its break: at fixed addresses, and within the memory limit.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};

use libc::{MAP_FAILED, MREMAP_FIXED, MREMAP_MAYMOVE};

use super::heap::{claim, release};
use super::memory::{self, PAGE};
use super::{Cause, ChildState, errno, fatal, set_errno, stand_ins};
use crate::layout;

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "mmap" | "mmap64" => mmap,
        "mremap" => mremap,
        "munmap" => munmap,
        "brk" => brk,
        "sbrk" => sbrk,
    }
}

struct Mappings {
    /// The length of each mapping that counts towards the limit.
    counted: BTreeMap<u64, usize>,
    next: u64,
    program_break: u64,
}

static MAPPINGS: ChildState<Mappings> = ChildState::new();

pub fn start() {
    MAPPINGS.set(Mappings {
        counted: BTreeMap::new(),
        next: layout::MAPPINGS,
        program_break: layout::BREAK.start,
    });
}

/// A page is left between mappings, so that running off the end of one faults.
fn room_for(bytes: usize) -> u64 {
    (bytes as u64).next_multiple_of(PAGE) + PAGE
}

fn count(address: u64, bytes: usize) {
    claim(bytes);
    MAPPINGS.with(|mappings| mappings.counted.insert(address, bytes));
}

/// Returns whether the mapping had been counted.
fn stop_counting(address: u64) -> bool {
    MAPPINGS.with(|mappings| mappings.counted.remove(&address)).map(release).is_some()
}

extern "C" fn mmap(
    address: u64,
    bytes: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> *mut c_void {
    let hint = if address == 0 { MAPPINGS.with(|mappings| mappings.next) } else { address };
    let mapped = unsafe { libc::mmap(hint as *mut _, bytes, protection, flags, file, offset) };
    if mapped != MAP_FAILED && address == 0 {
        MAPPINGS.with(|mappings| mappings.next += room_for(bytes));
        if flags & libc::MAP_ANONYMOUS != 0 && protection & libc::PROT_WRITE != 0 {
            count(mapped as u64, bytes);
        }
    }
    mapped
}

/// A mapping that must move goes where a new one would, and never where the kernel likes.
extern "C" fn mremap(
    old: u64,
    old_bytes: usize,
    bytes: usize,
    flags: c_int,
    target: *mut c_void,
) -> *mut c_void {
    let remap =
        |flags: c_int, to: *mut c_void| unsafe { libc::mremap(old as *mut _, old_bytes, bytes, flags, to) };
    let may_go_anywhere = flags == MREMAP_MAYMOVE && old_bytes > 0;
    let mut mapped = remap(if may_go_anywhere { 0 } else { flags }, target);
    if may_go_anywhere && mapped == MAP_FAILED && errno() == libc::ENOMEM {
        let place = mmap(0, bytes, libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
        mapped = if place == MAP_FAILED { place } else { remap(MREMAP_MAYMOVE | MREMAP_FIXED, place) };
    }
    if mapped != MAP_FAILED {
        MAPPINGS.with(|mappings| {
            if (layout::MAPPINGS..mappings.next).contains(&(mapped as u64)) {
                mappings.next = mappings.next.max(mapped as u64 + room_for(bytes));
            }
        });
        if stop_counting(old) {
            count(mapped as u64, bytes);
        }
    }
    mapped
}

extern "C" fn munmap(address: u64, bytes: usize) -> c_int {
    stop_counting(address);
    unsafe { libc::munmap(address as *mut _, bytes) }
}

pub extern "C" fn brk(end: u64) -> c_int {
    if !layout::BREAK.contains(&end) {
        set_errno(libc::ENOMEM);
        return -1;
    }
    let [old, new] =
        [MAPPINGS.with(|mappings| mappings.program_break), end].map(|end| end.next_multiple_of(PAGE));
    if new > old {
        claim((new - old) as usize);
        if memory::map(old..new).is_err() {
            fatal::stop(Cause::MaxMemory);
        }
    } else if new < old {
        release((old - new) as usize);
        unsafe { libc::munmap(new as *mut _, (old - new) as usize) };
    }
    MAPPINGS.with(|mappings| mappings.program_break = end);
    0
}

pub extern "C" fn sbrk(change: i64) -> i64 {
    let old = MAPPINGS.with(|mappings| mappings.program_break);
    if brk(old.wrapping_add_signed(change)) == 0 { old as i64 } else { -1 }
}
