//! Temporary names that repeat from run to run. The C library draws its own from the real clock.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;

use super::{entropy, errno, set_errno, stand_ins};

const PLACEHOLDER: &[u8] = b"XXXXXX";
const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
const TMPNAM_TEMPLATE: &CStr = c"/tmp/fileXXXXXX";
/// How much of its prefix `tempnam` uses.
const LONGEST_PREFIX: usize = 5;

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "mkstemp" | "mkstemp64" => mkstemp,
        "mkostemp" | "mkostemp64" => mkostemp,
        "mkstemps" | "mkstemps64" => mkstemps,
        "mkostemps" | "mkostemps64" => mkostemps,
        "mkdtemp" => mkdtemp,
        "mktemp" => mktemp,
        "tmpnam" | "tmpnam_r" => tmpnam,
        "tempnam" => tempnam,
    }
}

/// Fills in the placeholder before the last `suffix` bytes of `template` until `attempt`, which fails
/// as a C function does, meets a name that is not taken.
fn with_free_name(template: *mut c_char, suffix: c_int, attempt: impl Fn() -> c_int) -> c_int {
    let name = unsafe { CStr::from_ptr(template) }.to_bytes();
    let stem = usize::try_from(suffix).ok().and_then(|suffix| name.get(..name.len().checked_sub(suffix)?));
    let Some(start) = stem.and_then(|stem| stem.strip_suffix(PLACEHOLDER)).map(<[u8]>::len) else {
        set_errno(libc::EINVAL);
        return -1;
    };
    loop {
        let letters =
            unsafe { std::slice::from_raw_parts_mut(template.add(start).cast(), PLACEHOLDER.len()) };
        entropy::getrandom(letters.as_mut_ptr(), letters.len());
        letters.iter_mut().for_each(|byte| *byte = LETTERS[usize::from(*byte) % LETTERS.len()]);
        let result = attempt();
        if result != -1 || errno() != libc::EEXIST {
            return result;
        }
    }
}

extern "C" fn mkostemps(template: *mut c_char, suffix: c_int, flags: c_int) -> c_int {
    let flags = (flags & !libc::O_ACCMODE) | libc::O_RDWR | libc::O_CREAT | libc::O_EXCL;
    with_free_name(template, suffix, || unsafe { libc::open(template, flags, 0o600) })
}

extern "C" fn mkstemps(template: *mut c_char, suffix: c_int) -> c_int {
    mkostemps(template, suffix, 0)
}

extern "C" fn mkostemp(template: *mut c_char, flags: c_int) -> c_int {
    mkostemps(template, 0, flags)
}

extern "C" fn mkstemp(template: *mut c_char) -> c_int {
    mkostemps(template, 0, 0)
}

extern "C" fn mkdtemp(template: *mut c_char) -> *mut c_char {
    let result = with_free_name(template, 0, || unsafe { libc::mkdir(template, 0o700) });
    if result == 0 { template } else { null_mut() }
}

/// Finds a free name and creates nothing.
fn choose_name(template: *mut c_char) -> bool {
    let is_free = || {
        if unsafe { libc::faccessat(libc::AT_FDCWD, template, libc::F_OK, libc::AT_SYMLINK_NOFOLLOW) } == 0 {
            set_errno(libc::EEXIST);
        }
        if errno() == libc::ENOENT { 0 } else { -1 }
    };
    with_free_name(template, 0, is_free) == 0
}

extern "C" fn mktemp(template: *mut c_char) -> *mut c_char {
    if !choose_name(template) {
        unsafe { *template = 0 };
    }
    template
}

extern "C" fn tmpnam(buffer: *mut c_char) -> *mut c_char {
    // `strdup` allocates in simulated memory, so the address repeats too.
    let template = TMPNAM_TEMPLATE.as_ptr();
    let name =
        unsafe { if buffer.is_null() { libc::strdup(template) } else { libc::strcpy(buffer, template) } };
    if choose_name(name) { name } else { null_mut() }
}

extern "C" fn tempnam(folder: *const c_char, prefix: *const c_char) -> *mut c_char {
    let text = |text: *const c_char| (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    let mut folders =
        [unsafe { libc::getenv(c"TMPDIR".as_ptr()) }.cast_const(), folder].into_iter().filter_map(text);
    let folder = folders.find(|folder| unsafe { libc::access(folder.as_ptr(), libc::W_OK) } == 0);
    let prefix = text(prefix).filter(|prefix| !prefix.is_empty()).unwrap_or(c"file").to_bytes();
    let prefix = &prefix[..prefix.len().min(LONGEST_PREFIX)];
    let template = [folder.unwrap_or(c"/tmp").to_bytes(), b"/", prefix, PLACEHOLDER, b"\0"].concat();
    let name = unsafe { libc::strdup(template.as_ptr().cast()) };
    if choose_name(name) { name } else { null_mut() }
}
