//! The functions that are run whole instead of stepped.
//!
//! glibc's string functions load whole vectors, past the bytes that they need, so their accesses are
//! worked out here from the C standard and the data itself. They are known by address, which also catches
//! the calls that `printf` and the like make. The engine's allocator reports to the observer itself.

use std::ffi::CString;

use rustc_hash::FxHashMap;

use super::{read, wrote};
use crate::engine::{child, heap, mappings, process};

/// Reports the accesses of a call with these arguments, on characters of this many bytes.
type Before = fn([u64; 6], u64);
/// The same, once the call has given this result.
type After = fn([u64; 6], u64);

#[derive(Clone, Copy)]
pub enum Routine {
    String(Before, u64),
    Engine(After),
}

const ENDLESS: u64 = u64::MAX;
const WIDE: u64 = size_of::<libc::wchar_t>() as u64;

/// The names for `char`, and those for `wchar_t`.
const STRING_FUNCTIONS: &[(&str, &str, Before)] = &[
    ("strlen strrchr", "wcslen wcsrchr", |[text, ..], width| _ = string(text, ENDLESS, width)),
    ("strnlen", "wcsnlen", |[text, limit, ..], width| _ = string(text, limit, width)),
    ("strchr strchrnul", "wcschr", |[text, wanted, ..], width| {
        scan(text, ENDLESS, width, |found| found == 0 || found == narrowed(wanted, width));
    }),
    ("memchr", "wmemchr", |[start, wanted, limit, ..], width| {
        scan(start, limit, width, |found| found == narrowed(wanted, width));
    }),
    ("rawmemchr", "", |[start, wanted, ..], _| _ = scan(start, ENDLESS, 1, |found| found == wanted & 0xff)),
    ("memrchr", "", |[start, wanted, length, ..], _| {
        let from = (0..length).rfind(|&at| character(start, at, 1) == wanted & 0xff).unwrap_or(0);
        read(start + from, length - from);
    }),
    ("strspn", "", |[text, set, ..], _| span(text, set, false)),
    ("strcspn strpbrk", "", |[text, set, ..], _| span(text, set, true)),
    ("strstr", "", |[text, needle, ..], _| {
        let length = string(needle, ENDLESS, 1);
        match unsafe { libc::strstr(text as _, needle as _) } as u64 {
            0 => _ = string(text, ENDLESS, 1),
            found => read(text, found - text + length),
        }
    }),
    ("strcmp", "wcscmp", |[left, right, ..], width| compare(left, right, ENDLESS, width, same_text)),
    ("strncmp", "wcsncmp", |[left, right, limit, ..], width| compare(left, right, limit, width, same_text)),
    ("strcasecmp strcasecmp_l", "", |[left, right, ..], _| compare(left, right, ENDLESS, 1, same_letter)),
    ("strncasecmp strncasecmp_l", "", |[left, right, limit, ..], _| {
        compare(left, right, limit, 1, same_letter);
    }),
    ("memcmp __memcmpeq", "wmemcmp", |[left, right, limit, ..], width| {
        compare(left, right, limit, width, |left, right| left == right);
    }),
    ("strcpy stpcpy", "wcscpy wcpcpy", |[to, from, ..], width| append(to, 0, from, ENDLESS, width)),
    ("strncpy stpncpy", "wcsncpy wcpncpy", |[to, from, limit, ..], width| {
        string(from, limit, width);
        wrote(to, limit * width);
    }),
    ("strcat", "wcscat", |[to, from, ..], width| {
        append(to, string(to, ENDLESS, width), from, ENDLESS, width)
    }),
    ("strncat", "wcsncat", |[to, from, limit, ..], width| {
        append(to, string(to, ENDLESS, width), from, limit, width);
    }),
    ("memcpy memmove mempcpy", "", |[to, from, length, ..], _| {
        read(from, length);
        wrote(to, length);
    }),
    ("memset", "wmemset", |[to, _, length, ..], width| wrote(to, length * width)),
];

const ENGINE_FUNCTIONS: &[(&str, After)] = &[
    ("malloc free memalign valloc malloc_usable_size mmap munmap dlopen _exit", |_, _| {}),
    ("calloc", |[count, each, ..], block| filled(block, count.wrapping_mul(each))),
    ("realloc", |[old, bytes, ..], block| filled(block, if old == 0 { 0 } else { bytes })),
    ("reallocarray", |[old, count, each, ..], block| {
        filled(block, if old == 0 { 0 } else { count.wrapping_mul(each) });
    }),
    ("posix_memalign", |[result, ..], error| wrote(result, if error as i32 == 0 { 8 } else { 0 })),
];

pub fn by_address() -> FxHashMap<u64, Routine> {
    let in_host = |name: &str| {
        let name = CString::new(name).ok()?;
        Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as u64).filter(|&address| address != 0)
    };
    let mut routines = FxHashMap::default();
    for &(narrow, wide, before) in STRING_FUNCTIONS {
        for (names, width) in [(narrow, 1), (wide, WIDE)] {
            let addresses = names.split_whitespace().filter_map(in_host);
            routines.extend(addresses.map(|address| (address, Routine::String(before, width))));
        }
    }
    for &(names, after) in ENGINE_FUNCTIONS {
        let addresses = names
            .split(' ')
            .filter_map(|name| heap::stand_in(name).or(mappings::stand_in(name)).or(process::stand_in(name)));
        routines.extend(addresses.map(|address| (address, Routine::Engine(after))));
    }
    // The stepper allocates from the host too, so it must never stop halfway through the host's allocator.
    let own = ["malloc", "calloc", "realloc", "free"].into_iter().filter_map(in_host);
    let own = own.chain([child::finish as *const () as u64]);
    routines.extend(own.map(|address| (address, Routine::Engine(|_, _| {}))));
    routines
}

impl Routine {
    /// Every routine takes and returns integers only.
    pub fn call(self, address: u64, arguments: [u64; 6]) -> u64 {
        type Function = extern "C" fn(u64, u64, u64, u64, u64, u64) -> u64;
        if let Self::String(before, width) = self {
            before(arguments, width);
        }
        let [a, b, c, d, e, f] = arguments;
        let result = unsafe { std::mem::transmute::<u64, Function>(address)(a, b, c, d, e, f) };
        if let Self::Engine(after) = self {
            after(arguments, result);
        }
        result
    }
}

fn filled(block: u64, bytes: u64) {
    if block != 0 {
        wrote(block, bytes);
    }
}

fn narrowed(value: u64, width: u64) -> u64 {
    value & u64::MAX >> (64 - 8 * width)
}

fn character(start: u64, index: u64, width: u64) -> u64 {
    let address = start + index * width;
    match width {
        1 => unsafe { *(address as *const u8) }.into(),
        _ => unsafe { (address as *const u32).read_unaligned() }.into(),
    }
}

/// Reads up to and including the first character that `stops`, and returns how many came before it.
fn scan(start: u64, limit: u64, width: u64, stops: impl Fn(u64) -> bool) -> u64 {
    let length = (0..limit).find(|&at| stops(character(start, at, width))).unwrap_or(limit);
    read(start, limit.min(length + 1) * width);
    length
}

/// Reads a string, and returns its length.
pub(super) fn string(start: u64, limit: u64, width: u64) -> u64 {
    scan(start, limit, width, |found| found == 0)
}

fn span(text: u64, set: u64, stops_in_set: bool) {
    let length = string(set, ENDLESS, 1);
    let is_in_set = |found| (0..length).any(|at| character(set, at, 1) == found);
    scan(text, ENDLESS, 1, |found| found == 0 || is_in_set(found) == stops_in_set);
}

fn append(to: u64, position: u64, from: u64, limit: u64, width: u64) {
    wrote(to + position * width, (string(from, limit, width) + 1) * width);
}

fn compare(left: u64, right: u64, limit: u64, width: u64, goes_on: fn(u64, u64) -> bool) {
    let last = (0..limit).find(|&at| !goes_on(character(left, at, width), character(right, at, width)));
    let bytes = last.map_or(limit, |last| last + 1) * width;
    read(left, bytes);
    read(right, bytes);
}

fn same_text(left: u64, right: u64) -> bool {
    left == right && left != 0
}

fn same_letter(left: u64, right: u64) -> bool {
    (left as u8).eq_ignore_ascii_case(&(right as u8)) && left != 0
}
