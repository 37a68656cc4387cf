//! Simulated entropy: every random byte that the system would give comes from the seed.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{FromRawFd, IntoRawFd};

use fastrand::Rng;

use super::{ChildState, checked, heap, stand_ins};

/// How much can be read each time a random device is opened.
const DEVICE_BYTES: usize = 1 << 20;

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "getrandom" => getrandom,
        "getentropy" => getentropy,
        "arc4random" | "_ZNSt13random_device9_M_getvalEv" => random_word,
        "arc4random_buf" => getrandom,
        "arc4random_uniform" => random_below,
        "getauxval" => getauxval,
        "open" | "open64" => open,
        "openat" | "openat64" => open_at,
        "fopen" | "fopen64" => fopen,
    }
}

static SOURCE: ChildState<Rng> = ChildState::new();

/// Where the bytes of `AT_RANDOM` are, once the program has asked.
static STARTUP_BYTES: ChildState<Option<u64>> = ChildState::new();

pub fn start(seed: u64) {
    STARTUP_BYTES.set(None);
    SOURCE.set(Rng::with_seed(seed));
}

pub extern "C" fn getrandom(buffer: *mut u8, bytes: usize) -> isize {
    if bytes > 0 {
        SOURCE.with(|source| source.fill(unsafe { std::slice::from_raw_parts_mut(buffer, bytes) }));
    }
    bytes as isize
}

extern "C" fn getentropy(buffer: *mut u8, bytes: usize) -> c_int {
    getrandom(buffer, bytes);
    0
}

extern "C" fn getauxval(kind: u64) -> u64 {
    const BYTES: usize = 16;
    if kind != libc::AT_RANDOM {
        return unsafe { libc::getauxval(kind) };
    }
    STARTUP_BYTES.with(|address| {
        *address.get_or_insert_with(|| {
            let bytes = heap::malloc(BYTES);
            getrandom(bytes, BYTES);
            bytes as u64
        })
    })
}

extern "C" fn random_word() -> u32 {
    SOURCE.with(|source| source.u32(..))
}

extern "C" fn random_below(bound: u32) -> u32 {
    SOURCE.with(|source| source.u32(..bound.max(1)))
}

fn is_device(path: *const c_char) -> bool {
    !path.is_null() && [c"/dev/urandom", c"/dev/random"].contains(&unsafe { CStr::from_ptr(path) })
}

/// A descriptor of a file of random bytes, or -1.
fn open_device() -> c_int {
    let create = || -> io::Result<c_int> {
        let mut file = unsafe { File::from_raw_fd(checked(libc::memfd_create(c"random".as_ptr(), 0))?) };
        let mut bytes = vec![0; DEVICE_BYTES];
        SOURCE.with(|source| source.fill(&mut bytes));
        file.write_all(&bytes)?;
        file.rewind()?;
        Ok(file.into_raw_fd())
    };
    create().unwrap_or(-1)
}

/// The host passes a variadic integer as it does a fixed one.
extern "C" fn open(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    open_at(libc::AT_FDCWD, path, flags, mode)
}

extern "C" fn open_at(folder: c_int, path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    if is_device(path) { open_device() } else { unsafe { libc::openat(folder, path, flags, mode) } }
}

extern "C" fn fopen(path: *const c_char, mode: *const c_char) -> *mut c_void {
    unsafe { if is_device(path) { libc::fdopen(open_device(), mode) } else { libc::fopen(path, mode) } }
        .cast()
}
