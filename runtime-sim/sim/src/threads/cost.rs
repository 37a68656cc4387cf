//! What the runtime's own work costs the running core: cycles, L1 traffic and waits for semaphores.

use std::cell::Cell;

use kerf_machine::Cost;

use crate::engine::{ChildState, cores};

const WORD_BYTES: u64 = 4;

static NEXT_WORD: ChildState<u64> = ChildState::new();

pub(super) fn start() {
    NEXT_WORD.set(0);
}

/// Instructions of one cycle each.
pub fn work(cycles: u32) {
    cores::charge(Cost { instructions: cycles.into(), cycles: cycles.into() });
}

/// A word of the runtime's state in L1, with a semaphore. It has a bank and a price; its value is kept
/// elsewhere. Words that are made one after another lie in successive banks.
pub struct Word {
    address: u64,
    /// When the semaphore's last holder lets go.
    free_at: Cell<u64>,
}

impl Word {
    pub fn new() -> Self {
        let address = NEXT_WORD.with(|next| std::mem::replace(next, *next + WORD_BYTES));
        Self { address, free_at: Cell::new(0) }
    }

    /// A load or a store.
    pub fn touch(&self) {
        cores::access(self.address);
    }

    /// A load and a store.
    pub fn update(&self) {
        self.touch();
        self.touch();
    }

    /// Spins for the semaphore, and holds it for as long as `section` takes.
    pub fn locked<R>(&self, section: impl FnOnce() -> R) -> R {
        cores::charge(Cost { instructions: 0, cycles: self.free_at.get().saturating_sub(cores::now()) });
        cores::semaphore();
        let result = section();
        cores::semaphore();
        self.free_at.set(cores::now());
        result
    }
}

/// Begins an operation on the program's lock or other such object: waits for its turn, and pays for
/// reading and writing it.
pub fn begin_on<T>(object: &T) {
    cores::take_turn();
    if super::have_started() {
        cores::semaphore();
        cores::access(address_of(object));
    }
}

pub fn address_of<T>(object: &T) -> u64 {
    std::ptr::from_ref(object) as u64
}
