//! The functions that 32-bit firmware calls once it has been adapted to the host.

use std::ffi::{CStr, c_char};
use std::io;

use super::{Cause, ChildState, fatal, memory, program, stand_ins};
use crate::firmware::{Device, Devices, Read};
use crate::layout::DEVICES;

/// `void (ptr, i64 bytes)`: comes before a volatile read.
pub const DEVICE_READ: &str = "kerf.device_read";
/// `void (ptr, i64 bytes)`: follows a volatile write.
pub const DEVICE_WRITTEN: &str = "kerf.device_written";
/// `ptr (ptr, i64 has_quads)`: a format of `printf` in which `long`, `size_t` and `ptrdiff_t` have 32 bits, and a
/// `long double` is a `double`. Where it has 128 bits instead, printing one is refused.
pub const NARROW_FORMAT: &str = "kerf.narrow_format";

static STUBS: ChildState<Devices> = ChildState::new();
static FORMAT: ChildState<Vec<u8>> = ChildState::new();

pub fn symbol(name: &str) -> Option<u64> {
    stand_ins! { name;
        DEVICE_READ => read,
        DEVICE_WRITTEN => written,
        NARROW_FORMAT => narrow_format,
    }
}

pub fn start(devices: &[Device], seed: u64) -> io::Result<()> {
    STUBS.set(Devices::new(devices, seed));
    FORMAT.set(Vec::new());
    memory::map(DEVICES)
}

fn register(pointer: *mut u8) -> Option<u32> {
    DEVICES.contains(&(pointer as u64)).then_some(pointer as u32)
}

extern "C" fn read(pointer: *mut u8, bytes: usize) {
    let Some(address) = register(pointer) else { return };
    match STUBS.with(|stubs| stubs.read(address)) {
        Read::Unchanged => {}
        Read::Value(value) => unsafe {
            pointer.copy_from(u64::from(value).to_le_bytes().as_ptr(), bytes.min(8))
        },
        Read::Hopeless => fatal::stop(Cause::Polling { address }),
    }
}

extern "C" fn written(pointer: *mut u8, _: usize) {
    if register(pointer).is_some_and(|address| STUBS.with(|stubs| stubs.written(address))) {
        unsafe { libc::putchar((*pointer).into()) };
    }
}

extern "C" fn narrow_format(format: *const c_char, has_quads: u64) -> *const u8 {
    let format = unsafe { CStr::from_ptr(format) }.to_bytes_with_nul();
    FORMAT.with(|narrowed| {
        narrowed.clear();
        let mut in_conversion = false;
        for (at, &byte) in format.iter().enumerate() {
            let is_word = in_conversion
                && b"lzt".contains(&byte)
                && format[at - 1] != b'l'
                && b"dinouxX".contains(&format[at + 1]);
            let is_long_double = in_conversion && byte == b'L' && b"AEFGaefg".contains(&format[at + 1]);
            if is_long_double && has_quads != 0 {
                program::refuse("cannot print a `long double` in IR for 32-bit RISC-V");
            }
            narrowed.extend((!is_word && !is_long_double).then_some(byte));
            in_conversion =
                if in_conversion { b" #'*+-.0123456789Lhjltz".contains(&byte) } else { byte == b'%' };
        }
        narrowed.as_ptr()
    })
}
