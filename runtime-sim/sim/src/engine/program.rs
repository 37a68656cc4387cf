//! The program's memory, for the runtime's safe code. An address that the program got wrong crashes the
//! child, as it would crash a native runtime.

use std::ffi::{CStr, c_char};

use rustc_hash::FxHashMap;

pub use super::link::section;
use super::memory::Region;
use super::{Cause, ChildState, fatal, heap};
use crate::layout;

pub fn read<T: Copy>(address: u64) -> T {
    unsafe { (address as *const T).read_unaligned() }
}

pub fn write<T: Copy>(address: u64, value: T) {
    unsafe { (address as *mut T).write_unaligned(value) }
}

pub fn copy(to: u64, from: u64, bytes: u64) {
    unsafe { libc::memmove(to as *mut _, from as *const _, bytes as usize) };
}

pub fn zero(address: u64, bytes: u64) {
    unsafe { libc::memset(address as *mut _, 0, bytes as usize) };
}

/// Empty for a null pointer.
pub fn text(address: u64) -> String {
    let text = (address != 0).then(|| unsafe { CStr::from_ptr(address as *const c_char) });
    text.unwrap_or_default().to_string_lossy().into_owned()
}

/// Ends the run for a mistake of the program's.
pub fn crash(message: &'static str) -> ! {
    fatal::stop(Cause::Mistake(message))
}

/// Ends the run at something that cannot be simulated.
pub fn refuse(message: &'static str) -> ! {
    fatal::stop(Cause::Refused(message))
}

/// Memory in L1 that the runtime lends the program. It counts towards the memory limit.
#[derive(Clone, Copy)]
pub struct Block {
    pub address: u64,
    /// Its bytes and alignment.
    shape: (u64, u64),
}

/// A program makes blocks of few shapes, so each has a list of the unused ones.
struct Arena {
    region: Region,
    unused: FxHashMap<(u64, u64), Vec<u64>>,
}

static ARENA: ChildState<Arena> = ChildState::new();

pub(super) fn start() {
    ARENA.set(Arena { region: Region::new(layout::RUNTIME), unused: FxHashMap::default() });
}

impl Block {
    pub fn new(bytes: u64, alignment: u64) -> Self {
        let shape = (bytes, alignment);
        let reused = ARENA.with(|arena| arena.unused.get_mut(&shape)?.pop());
        let address = reused.unwrap_or_else(|| {
            heap::claim(bytes as usize);
            ARENA
                .with(|arena| arena.region.take(bytes, alignment))
                .unwrap_or_else(|_| fatal::stop(Cause::MaxMemory))
        });
        Self { address, shape }
    }

    pub fn free(self) {
        ARENA.with(|arena| arena.unused.entry(self.shape).or_default().push(self.address));
    }
}
