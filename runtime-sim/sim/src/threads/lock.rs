//! Locks in the program's memory. All zeros is a free one.
//!
//! A lock passes straight to the thread that has waited longest. If the releaser could take it back first,
//! a simulation, which has no jitter, might let it do so for ever.

use std::cell::Cell;

use super::cost::{address_of, begin_on};
use super::{ThreadId, current, waiting};

const FREE: u32 = 0;
/// On its way to a waiter.
const PASSING: u32 = u32::MAX;

#[repr(C)]
#[derive(Default)]
pub struct Lock {
    owner: Cell<u32>,
}

impl Lock {
    /// What stands for the running thread as an owner.
    pub fn this_thread() -> u32 {
        Self::owner_for(current())
    }

    pub fn owner_for(thread: ThreadId) -> u32 {
        thread as u32 + 1
    }

    pub fn reset(&self) {
        self.owner.set(FREE);
    }

    pub fn is_held_by(&self, owner: u32) -> bool {
        self.owner.get() == owner
    }

    /// Returns whether it was had by `until`. With `Some(0)` it is only tried.
    pub fn acquire(&self, owner: u32, what: &'static str, until: Option<u64>) -> bool {
        begin_on(self);
        let acquired = self.is_held_by(FREE) || waiting::wait(address_of(self), what, until);
        if acquired {
            self.owner.set(owner);
        }
        acquired
    }

    pub fn release(&self) {
        begin_on(self);
        self.owner.set(if waiting::wake_one(address_of(self)).is_some() { PASSING } else { FREE });
    }
}

#[repr(C)]
#[derive(Default)]
pub struct RecursiveLock {
    pub lock: Lock,
    pub depth: Cell<u32>,
}

impl RecursiveLock {
    pub fn acquire(&self, owner: u32, what: &'static str, until: Option<u64>) -> bool {
        let acquired = self.lock.is_held_by(owner) || self.lock.acquire(owner, what, until);
        self.depth.update(|depth| depth + u32::from(acquired));
        acquired
    }

    pub fn release(&self) {
        self.depth.update(|depth| depth.saturating_sub(1));
        if self.depth.get() == 0 {
            self.lock.release();
        }
    }
}
