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
    /// The latest stretch of time in which the semaphore was held without a break.
    held: Cell<(u64, u64)>,
}

impl Default for Word {
    fn default() -> Self {
        Self::new()
    }
}

impl Word {
    pub fn new() -> Self {
        let address = NEXT_WORD.with(|next| std::mem::replace(next, *next + WORD_BYTES));
        Self { address, held: Cell::default() }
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
        // The last holder may be ahead in time, by the runtime's work that it did before it asked.
        let ((from, until), now) = (self.held.get(), cores::now());
        if (from..until).contains(&now) {
            cores::charge(Cost { instructions: 0, cycles: until - now });
        }
        cores::semaphore();
        let result = section();
        cores::semaphore();
        self.held.set((if now < until { from } else { now }, cores::now().max(until)));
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
