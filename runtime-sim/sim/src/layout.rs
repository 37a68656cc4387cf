//! The addresses of everything that a program can see. They are the same in every run, and far from
//! where Linux puts kerf and its libraries.

use std::ops::Range;

use kerf_machine::MOST_L1_BYTES;

/// An address below this is a null pointer, or an offset from one.
pub const NULL_PAGE: u64 = 4096;

/// The stepper's variables, and its copies of library code. An instruction can hold these addresses.
#[cfg(target_arch = "x86_64")]
pub const STEPPER_WORDS: Range<u64> = 0x1fff_f000..0x2000_0000;
#[cfg(target_arch = "x86_64")]
pub const STEPPED_CODE: Range<u64> = 0x2000_0000..0x3000_0000;

/// The records of a detailed run. The code polls once it has written past [`BATCH_END`], and the rest is room
/// for what it writes between two polls.
pub const RECORDS: Range<u64> = 0x3000_0000..0x3a00_0000;
pub const BATCH_END: u64 = RECORDS.start + (16 << 10);

/// Below 2 GiB, so that an instruction can hold a slot's address. The byte before it is never mapped.
pub const SLOTS: u64 = 0x3a7c_0000;

/// These three lie within 2 GiB of each other, as the code generator assumes. They are apart so that
/// instrumentation does not move the program's variables.
pub const CODE: Range<u64> = 0x5000_0000..0x5800_0000;
pub const CONSTANTS: Range<u64> = 0x5800_0000..0x6800_0000;
pub const DATA: Range<u64> = 0x6800_0000..0xcf00_0000;

/// Where a program that has globals in L1 keeps those: at the end of its constants and the start of its data.
pub const L1_GLOBALS: Range<u64> = DATA.start - 2 * MOST_L1_BYTES..DATA.start + 2 * MOST_L1_BYTES;
pub const L1_SECTION: &str = ".kerf.l1";
/// Holds every thread-local variable that the program defines. The first thread uses it in place, and any
/// other a copy at the distance in [`Slot::THREAD_LOCALS`].
pub const THREAD_LOCALS_SECTION: &str = "kerf_thread_locals";

/// Arguments, the environment and the buffers of the standard streams.
pub const STARTUP: Range<u64> = 0x2_0000_0000..0x2_1000_0000;
/// The buffers come first.
pub const STREAM_BUFFERS: Range<u64> = STARTUP.start..STARTUP.start + 2 * STREAM_BUFFER_BYTES;
/// What glibc picks for a file or a pipe.
pub const STREAM_BUFFER_BYTES: u64 = 4096;

/// Never mapped. Whatever cannot be simulated is given a stride of it, so that using it faults.
pub const REFUSED: Range<u64> = 0x4_0000_0000..0x8_0000_0000;
pub const REFUSED_STRIDE: u64 = 1 << 20;

/// Holds the stacks and nothing else. Most of it is the unmapped guard below the program's stack.
pub const STACK_AREA: Range<u64> = 0x10_0000_0000..0x20_0000_0000;
pub const STACK: Range<u64> = SIGNAL_STACK.start - (64 << 20)..SIGNAL_STACK.start;
pub const SIGNAL_STACK: Range<u64> = STACK_AREA.end - (1 << 20)..STACK_AREA.end;

/// Where a threaded run decides who is next.
pub const DISPATCHER_STACK: Range<u64> = STACK_AREA.start..STACK_AREA.start + (1 << 20);
/// Those of the other threads, each above a guard.
pub const THREAD_STACKS: Range<u64> = DISPATCHER_STACK.end..0x1e_0000_0000;

/// The blocks of the heap that found room in L1.
pub const L1_HEAP: Range<u64> = STACK_AREA.end..0x30_0000_0000;
/// What the OpenMP runtime lends the program, such as task descriptors.
pub const RUNTIME: Range<u64> = L1_HEAP.end..0x40_0000_0000;
/// The stacks, those blocks and the data of the threads' runtime.
const L1_AREAS: Range<u64> = STACK_AREA.start..RUNTIME.end;

pub fn is_in_l1(address: u64) -> bool {
    L1_GLOBALS.contains(&address) || L1_AREAS.contains(&address)
}

pub const HEAP: Range<u64> = 0x100_0000_0000..0x200_0000_0000;

/// In a training run, a byte for each address below this. Any other address has the last page, which stays zero.
pub const FILTERED_BELOW: u64 = HEAP.end;
pub const FILTER: Range<u64> = 0x300_0000_0000..0x300_0000_1000 + FILTERED_BELOW;

/// For 32-bit firmware: its heap, in place of the top of its globals, and every address that is not the program's.
pub const NARROW_HEAP: Range<u64> = 0x7000_0000..0x8000_0000;
pub const DEVICES: Range<u64> = 0x50_0000_0000..0x51_0000_0000;

/// What `brk` and `sbrk` hand out.
pub const BREAK: Range<u64> = 0x800_0000_0000..0x900_0000_0000;

/// Where `mmap` is asked to put what the program maps.
pub const MAPPINGS: u64 = 0x1000_0000_0000;

/// Linux puts kerf, its libraries and their memory above this.
pub const LIBRARIES: u64 = 0x5000_0000_0000;

/// A 64-bit word that instrumented code updates, and that the parent reads after the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub usize);

impl Slot {
    /// The cycles left before the limit, as a signed number.
    pub const BUDGET: Self = Self(0);
    /// The words of stack that the simulated machine has in use.
    pub const STACK_IN_USE: Self = Self(1);
    /// The words of stack written since the last cut.
    pub const STACK_WRITTEN: Self = Self(2);
    /// Counts what nobody reads.
    pub const DISCARD: Self = Self(3);
    /// Where the next record goes.
    pub const CURSOR: Self = Self(4);
    /// How far the running thread's thread-local variables are from the first thread's.
    pub const THREAD_LOCALS: Self = Self(5);
    /// In a run with faults, the lowest address of the running thread's locals.
    pub const LOCALS: Self = Self(6);
    /// How many slots have the fixed meanings above.
    pub const RESERVED: usize = 7;

    pub fn address(self) -> u64 {
        SLOTS + 8 * self.0 as u64
    }
}

/// The address that is reported with the `index`th refusal when the program calls or reads it.
pub fn refused_address(index: usize) -> u64 {
    REFUSED.start + index as u64 * REFUSED_STRIDE
}
