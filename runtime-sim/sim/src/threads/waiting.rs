//! Queues of the threads that wait at an address, as for a futex. Everything that blocks is built on them.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{ThreadId, current, park, unpark};
use crate::engine::{ChildState, cores};

#[derive(Default)]
struct Queues {
    /// Each waiter has a mask, and only a waker with one of its bits wakes it.
    at: FxHashMap<u64, VecDeque<(ThreadId, u32)>>,
    address_of: FxHashMap<ThreadId, u64>,
    interrupted: FxHashSet<ThreadId>,
}

pub const ANY: u32 = u32::MAX;

static QUEUES: ChildState<Queues> = ChildState::new();

pub(super) fn start() {
    QUEUES.set(Queues::default());
}

impl Queues {
    fn add(&mut self, address: u64, waiter: (ThreadId, u32)) {
        self.at.entry(address).or_default().push_back(waiter);
        self.address_of.insert(waiter.0, address);
    }

    fn remove(&mut self, address: u64, test: impl Fn(&(ThreadId, u32)) -> bool) -> Option<(ThreadId, u32)> {
        let queue = self.at.get_mut(&address)?;
        let waiter = queue.remove(queue.iter().position(test)?)?;
        if queue.is_empty() {
            self.at.remove(&address);
        }
        self.address_of.remove(&waiter.0);
        Some(waiter)
    }
}

/// Returns whether the thread was woken before `until`.
pub fn wait(address: u64, what: &'static str, until: Option<u64>) -> bool {
    wait_masked(address, ANY, what, until)
}

pub fn wait_masked(address: u64, mask: u32, what: &'static str, until: Option<u64>) -> bool {
    let me = current();
    QUEUES.with(|queues| queues.add(address, (me, mask)));
    while let Some(address) = QUEUES.with(|queues| queues.address_of.get(&me).copied()) {
        if until.is_some_and(|time| time <= cores::now()) {
            QUEUES.with(|queues| queues.remove(address, |waiter| waiter.0 == me));
            return false;
        }
        park(what, until);
    }
    !QUEUES.with(|queues| queues.interrupted.remove(&me))
}

/// Ends a thread's wait as its time limit would.
pub fn interrupt(thread: ThreadId) {
    QUEUES.with(|queues| {
        if let Some(&address) = queues.address_of.get(&thread) {
            queues.remove(address, |waiter| waiter.0 == thread);
            queues.interrupted.insert(thread);
        }
    });
    unpark(thread);
}

/// Wakes the thread that has waited longest.
pub fn wake_one(address: u64) -> Option<ThreadId> {
    wake_masked(address, ANY)
}

pub fn wake_masked(address: u64, mask: u32) -> Option<ThreadId> {
    let (thread, _) = QUEUES.with(|queues| queues.remove(address, |waiter| waiter.1 & mask != 0))?;
    unpark(thread);
    Some(thread)
}

pub fn wake_all(address: u64) {
    while wake_one(address).is_some() {}
}

/// Makes the first waiter at `from` wait at `to`, and returns whether there was one.
pub fn move_one(from: u64, to: u64) -> bool {
    QUEUES.with(|queues| queues.remove(from, |_| true).map(|waiter| queues.add(to, waiter)).is_some())
}
