//! The memory that the child shares with its parent.

use std::io;
use std::marker::PhantomData;
use std::ptr::null_mut;

use serde::{Deserialize, Serialize};

use crate::cluster::{Counters, RegionClock, SiteCounts};
use crate::openmp::Record;
use crate::{FaultCounts, LevelFigures, Timeline, layout};

const MOST_FRAMES: usize = 64;
/// Pages that are never written cost nothing.
const MAILBOX_BYTES: usize = 256 << 20;

#[derive(Serialize, Deserialize)]
pub enum Message {
    CannotStart(String),
    Loaded(Loaded),
    Observed(serde_json::Value),
    Tasks(Record),
    Pipelines(Vec<crate::PipelineFigures>),
    Timeline(Timeline),
    Stuck(Stuck),
}

/// A thread in a deadlock.
#[derive(Serialize, Deserialize)]
pub struct Stuck {
    pub thread: usize,
    pub waits_for: Option<String>,
    pub frames: Vec<u64>,
}

/// What the parent needs to make sense of an address in the child.
#[derive(Serialize, Deserialize)]
pub struct Loaded {
    /// The name and address of each section of code, the program's own first.
    pub code: Vec<(String, u64)>,
    /// The message for each refused address.
    pub refusals: Vec<String>,
}

/// Why the engine stopped a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// `address` is the one that a faulting access used.
    Signal {
        number: i32,
        address: u64,
    },
    MaxCycles,
    MaxMemory,
    Alarm,
    /// Firmware keeps reading a register that has no stub.
    Polling {
        address: u32,
    },
    Deadlock,
    NoProgress {
        attempts: u64,
    },
    LostInput(crate::faults::Loss),
    /// The texts are constants, which lie at the same address in the parent.
    Mistake(&'static str),
    Refused(&'static str),
    InvalidFree {
        address: u64,
    },
}

/// Filled in without allocating, since the program may have wrecked its process.
#[derive(Clone, Copy)]
pub struct Stop {
    pub cause: Cause,
    frames: [u64; MOST_FRAMES],
    depth: usize,
}

impl Stop {
    pub(super) fn new(cause: Cause) -> Self {
        Self { cause, frames: [0; MOST_FRAMES], depth: 0 }
    }

    /// An address within the instruction that each active call was executing, innermost first.
    pub fn frames(&self) -> &[u64] {
        &self.frames[..self.depth]
    }

    /// Returns whether there is room for another.
    pub(super) fn push_frame(&mut self, address: u64) -> bool {
        self.frames[self.depth] = address;
        self.depth += 1;
        self.depth < MOST_FRAMES
    }
}

struct Mapping {
    start: *mut u8,
    bytes: usize,
}

impl Mapping {
    fn new(bytes: usize) -> io::Result<Self> {
        let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        match unsafe { libc::mmap(null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { start: start.cast(), bytes }),
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        unsafe { libc::munmap(self.start.cast(), self.bytes) };
    }
}

/// Structures of nothing but integers, which start as zeros.
pub struct Integers<T> {
    mapping: Mapping,
    length: usize,
    items: PhantomData<T>,
}

impl<T: Copy> Integers<T> {
    fn new(length: usize) -> io::Result<Self> {
        Ok(Self { mapping: Mapping::new(size_of::<T>() * length.max(1))?, length, items: PhantomData })
    }

    pub fn to_vec(&self) -> Vec<T> {
        unsafe { std::slice::from_raw_parts(self.mapping.start.cast(), self.length) }.to_vec()
    }

    /// Only for the child, and only once.
    pub(super) unsafe fn lend(&self) -> &'static mut [T] {
        unsafe { std::slice::from_raw_parts_mut(self.mapping.start.cast(), self.length) }
    }
}

/// What a detailed run counts.
pub struct Timing {
    pub cores: Integers<Counters>,
    pub sites: Integers<SiteCounts>,
    /// Holds one.
    pub region: Integers<RegionClock>,
    pub in_region: Integers<Counters>,
    /// The heap's blocks in L1, then those in L3.
    pub heap: Integers<LevelFigures>,
    /// Holds one.
    pub faults: Integers<FaultCounts>,
}

impl Timing {
    pub(super) fn new(cores: usize, sites: usize) -> io::Result<Self> {
        Ok(Self {
            cores: Integers::new(cores)?,
            sites: Integers::new(sites)?,
            region: Integers::new(1)?,
            in_region: Integers::new(cores)?,
            heap: Integers::new(2)?,
            faults: Integers::new(1)?,
        })
    }
}

struct Mailbox {
    stop: Option<Stop>,
    length: usize,
    /// Messages as JSON, one after another.
    text: [u8; MAILBOX_BYTES],
}

pub struct Shared {
    slots: Mapping,
    mailbox: Mapping,
}

/// The parent's side, for use once the child has ended.
impl Shared {
    pub fn new(slots: usize) -> io::Result<Self> {
        let shared = Self { slots: Mapping::new(8 * slots)?, mailbox: Mapping::new(size_of::<Mailbox>())? };
        unsafe { shared.stop_record().write(None) };
        Ok(shared)
    }

    fn mailbox(&self) -> *mut Mailbox {
        self.mailbox.start.cast()
    }

    pub fn slots(&self) -> Vec<u64> {
        unsafe { std::slice::from_raw_parts(self.slots.start.cast(), self.slots.bytes / 8) }.to_vec()
    }

    pub fn stop(&self) -> Option<Stop> {
        unsafe { *self.stop_record() }
    }

    pub fn messages(&self) -> Vec<Message> {
        let mailbox = unsafe { &*self.mailbox() };
        let stream = serde_json::Deserializer::from_slice(&mailbox.text[..mailbox.length]);
        stream.into_iter().map_while(Result::ok).collect()
    }
}

/// The child's side.
impl Shared {
    pub fn stop_record(&self) -> *mut Option<Stop> {
        unsafe { &raw mut (*self.mailbox()).stop }
    }

    /// Moves the slots to where instrumented code expects them.
    pub fn place_slots(&self) -> io::Result<()> {
        let Mapping { start, bytes } = self.slots;
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        match unsafe { libc::mremap(start.cast(), bytes, bytes, flags, layout::SLOTS) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// A message that does not fit is dropped.
    pub fn send(&self, message: &Message) {
        let mailbox = unsafe { &mut *self.mailbox() };
        let mut room = &mut mailbox.text[mailbox.length..];
        if serde_json::to_writer(&mut room, message).is_ok() {
            mailbox.length = MAILBOX_BYTES - room.len();
        }
    }
}
