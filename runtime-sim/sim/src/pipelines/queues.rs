//! Hardware queues: each has one sender and one receiver, and holds `queue.depth` words.
//!
//! A word can be received `queue.latency` cycles after it was sent, and its place can be used again once it has
//! been. Both times are kept, so neither side has to wait for its turn unless the other has yet to get there.

use std::collections::VecDeque;

use kerf_machine::Machine;
use rustc_hash::FxHashMap;

use super::stall_until;
use crate::engine::{ChildState, cores};
use crate::threads::{self, ThreadId};

const WORD: &str = "a word from an earlier stage";
const ROOM: &str = "room in a queue";

struct Queue {
    /// Each with the time at which it arrives.
    words: VecDeque<(u64, u64)>,
    /// When each free place became so.
    places: VecDeque<u64>,
    waiter: Option<ThreadId>,
}

struct Queues {
    latency: u64,
    depth: usize,
    all: FxHashMap<u32, Queue>,
}

static QUEUES: ChildState<Queues> = ChildState::new();

pub fn start(machine: &Machine) {
    let (latency, depth) = (machine.queue.latency.into(), machine.queue.depth as usize);
    QUEUES.set(Queues { latency, depth, all: FxHashMap::default() });
}

fn with<T>(number: u32, visit: impl FnOnce(&mut Queue) -> T) -> T {
    QUEUES.with(|Queues { depth, all, .. }| {
        let new = || Queue { words: VecDeque::new(), places: vec![0; *depth].into(), waiter: None };
        visit(all.entry(number).or_insert_with(new))
    })
}

/// Gives up the core until the other side has made `take` succeed.
fn wait_for<T>(number: u32, what: &'static str, take: fn(&mut Queue) -> Option<T>) -> T {
    cores::settle();
    loop {
        if let Some(taken) = with(number, take) {
            return taken;
        }
        cores::take_turn();
        if let Some(taken) = with(number, take) {
            return taken;
        }
        with(number, |queue| queue.waiter = Some(threads::current()));
        threads::park(what, None);
    }
}

fn give(number: u32, time: u64, put: impl FnOnce(&mut Queue)) {
    let waiter = with(number, |queue| {
        put(queue);
        queue.waiter.take()
    });
    waiter.inspect(|&thread| threads::unpark_at(thread, time));
}

pub extern "C" fn send(number: u32, word: u64) {
    stall_until(wait_for(number, ROOM, |queue| queue.places.pop_front()), ROOM);
    let arrival = cores::now() + QUEUES.with(|queues| queues.latency);
    give(number, arrival, |queue| queue.words.push_back((word, arrival)));
}

pub extern "C" fn receive(number: u32) -> u64 {
    let (word, arrival) = wait_for(number, WORD, |queue| queue.words.pop_front());
    stall_until(arrival, WORD);
    let now = cores::now();
    give(number, now, |queue| queue.places.push_back(now));
    word
}
