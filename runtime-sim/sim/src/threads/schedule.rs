//! Which thread is on which core, and which core runs next.
//!
//! A thread that can run takes the core that it last had, or else any free one. If none is free it joins a
//! queue, and the threads on the cores give way when they wait or their time slice ends.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, VecDeque};

use kerf_machine::{Machine, Mode, Threads};

use super::{MAIN, Sample, cost, timeline};
use crate::engine::cores;

pub type ThreadId = usize;

/// A bit for each core, laid out like the start of a `cpu_set_t`.
#[derive(Clone, Copy)]
pub struct CoreSet(pub [u64; 4]);

impl CoreSet {
    pub fn first(count: usize) -> Self {
        Self(std::array::from_fn(|word| ((1u128 << count.saturating_sub(64 * word).min(64)) - 1) as u64))
    }

    pub fn contains(&self, core: usize) -> bool {
        self.0[core / 64] >> (core % 64) & 1 == 1
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Runnable,
    Parked { what: &'static str, until: Option<u64> },
    Ended,
}

pub struct Thread {
    state: State,
    /// The core that it has, or last had.
    home: usize,
    pub allowed: CoreSet,
    /// It cannot run earlier than this.
    ready_at: u64,
    pub keeps_turn: u32,
    /// What it ran before it got its present core.
    spent: Sample,
    /// The timing errors in putting it on a core, which are no part of that.
    pub errors_in_switches: u64,
}

impl Thread {
    fn new(home: usize, allowed: CoreSet) -> Self {
        Self {
            state: State::Runnable,
            home,
            allowed,
            ready_at: 0,
            keeps_turn: 0,
            spent: Sample::default(),
            errors_in_switches: 0,
        }
    }

    pub fn waits_for(&self) -> Option<&'static str> {
        if let State::Parked { what, .. } = self.state { Some(what) } else { None }
    }

    pub fn waits_for_ever(&self) -> bool {
        matches!(self.state, State::Parked { until: None, .. })
    }
}

#[derive(Clone, Default)]
struct Seat {
    occupant: Option<ThreadId>,
    /// The core's counters when the occupant began to run.
    began: Option<Sample>,
    slice_end: u64,
    /// The thread whose registers the core holds.
    last: Option<ThreadId>,
    /// How many threads have it as their home.
    residents: usize,
}

pub struct Schedule {
    keys: Threads,
    /// `None` in lock step.
    quantum: Option<u64>,
    is_overtaking: bool,
    pub threads: Vec<Thread>,
    pub current: ThreadId,
    pub has_spawned: bool,
    unused: Vec<ThreadId>,
    seats: Vec<Seat>,
    /// When each occupied core but the running one goes on.
    due: BinaryHeap<Reverse<(u64, usize)>>,
    timers: BTreeSet<(u64, ThreadId)>,
    without_core: VecDeque<ThreadId>,
}

impl Schedule {
    pub fn new(machine: &Machine) -> Self {
        let mut seats = vec![Seat::default(); machine.cores as usize];
        let (main, slice_end) = (Some(MAIN), machine.threads.time_slice.into());
        seats[0] =
            Seat { occupant: main, began: Some(Sample::default()), slice_end, last: main, residents: 1 };
        Self {
            keys: machine.threads,
            quantum: (machine.simulation.mode == Mode::Fast).then_some(machine.simulation.quantum),
            is_overtaking: false,
            threads: vec![Thread::new(0, CoreSet::first(seats.len()))],
            current: MAIN,
            has_spawned: false,
            unused: Vec::new(),
            seats,
            due: BinaryHeap::new(),
            timers: BTreeSet::new(),
            without_core: VecDeque::new(),
        }
    }

    pub fn running(&mut self) -> &mut Thread {
        &mut self.threads[self.current]
    }

    pub fn live(&self) -> impl Iterator<Item = (ThreadId, &Thread)> {
        self.threads.iter().enumerate().filter(|(_, thread)| thread.state != State::Ended)
    }

    pub fn counters(&self) -> Sample {
        let thread = &self.threads[self.current];
        Sample::of_running_core().since(self.seats[thread.home].began.unwrap_or_default()).plus(thread.spent)
    }

    /// A new thread's home is the core that the fewest others have.
    pub fn add(&mut self, allowed: CoreSet) -> ThreadId {
        self.has_spawned = true;
        cost::work(self.keys.create);
        let home = (0..self.seats.len()).filter(|&core| allowed.contains(core));
        let home = home.min_by_key(|&core| self.seats[core].residents).expect("some core is allowed");
        self.seats[home].residents += 1;
        let id = self.unused.pop().unwrap_or(self.threads.len());
        match self.threads.get_mut(id) {
            Some(ended) => *ended = Thread::new(home, allowed),
            None => self.threads.push(Thread::new(home, allowed)),
        }
        self.make_runnable(id, cores::now() + u64::from(self.keys.wake));
        self.publish_horizon();
        id
    }

    pub fn end_current(&mut self) {
        let home = self.running().home;
        self.seats[home].residents -= 1;
        self.running().state = State::Ended;
        self.vacate();
        self.seats[home].last = None;
    }

    pub fn forget(&mut self, thread: ThreadId) {
        self.unused.push(thread);
    }

    pub fn park(&mut self, what: &'static str, until: Option<u64>) {
        self.running().state = State::Parked { what, until };
        self.timers.extend(until.map(|time| (time, self.current)));
        self.vacate();
    }

    pub fn unpark(&mut self, thread: ThreadId, time: Option<u64>) {
        if let State::Parked { until, .. } = self.threads[thread].state {
            let woken = time.unwrap_or(cores::now() + u64::from(self.keys.wake));
            until.inspect(|&time| _ = self.timers.remove(&(time, thread)));
            self.make_runnable(thread, woken.min(until.unwrap_or(u64::MAX)).max(cores::now()));
            self.publish_horizon();
        }
    }

    /// Puts the running thread back among those that can run.
    pub fn requeue(&mut self, gives_way: bool) {
        let (now, core) = (cores::now(), self.running().home);
        let is_up = now >= self.seats[core].slice_end;
        if !self.running().allowed.contains(core) || (gives_way || is_up) && self.successor(core).is_some() {
            self.vacate();
            return self.make_runnable(self.current, now);
        }
        if is_up {
            self.seats[core].slice_end = now + u64::from(self.keys.time_slice);
        }
        self.due.push(Reverse((now, core)));
    }

    /// Makes the earliest core the running one, and returns its thread, unless all wait for ever.
    pub fn dispatch(&mut self) -> Option<ThreadId> {
        while let Some(&(time, thread)) = self.timers.first()
            && self.due.peek().is_none_or(|&Reverse((next, _))| time <= next)
        {
            self.timers.pop_first();
            self.make_runnable(thread, time);
        }
        let Reverse((_, core)) = self.due.pop()?;
        let seat = &mut self.seats[core];
        self.current = seat.occupant.expect("only an occupied core is due");
        cores::switch_to(core);
        if seat.began.is_none() {
            cores::idle_until(self.threads[self.current].ready_at);
            if seat.last.replace(self.current).is_some_and(|last| last != self.current) {
                let before = Sample::of_running_core();
                cost::work(self.keys.switch);
                self.threads[self.current].errors_in_switches +=
                    Sample::of_running_core().since(before).errant_instructions;
            }
            seat.slice_end = cores::now().saturating_add(self.keys.time_slice.into());
            seat.began = Some(Sample::of_running_core());
            timeline::takes_core(self.current);
        }
        self.publish_horizon();
        Some(self.current)
    }

    /// Lets the running thread, which can change nothing, overtake others that cannot, by up to a quantum.
    pub fn overtake(&mut self, changes_nothing: impl Fn(ThreadId) -> bool) {
        let Some(quantum) = self.quantum.filter(|_| !self.is_overtaking) else { return };
        let limit = |&Reverse((time, core)): &Reverse<(u64, usize)>| {
            time + if self.seats[core].occupant.is_some_and(&changes_nothing) { quantum } else { 0 }
        };
        self.set_horizon(self.due.iter().map(limit).min());
        self.is_overtaking = true;
    }

    fn publish_horizon(&mut self) {
        self.set_horizon(self.due.peek().map(|&Reverse((time, _))| time));
        self.is_overtaking = false;
    }

    /// `core` is when the next core is due.
    fn set_horizon(&self, core: Option<u64>) {
        let timer = self.timers.first().map(|&(time, _)| time);
        let slice = (!self.without_core.is_empty()).then(|| self.seats[cores::current()].slice_end);
        cores::set_horizon([core, timer, slice].into_iter().flatten().min().unwrap_or(u64::MAX));
    }

    fn make_runnable(&mut self, id: ThreadId, time: u64) {
        let thread = &mut self.threads[id];
        thread.state = State::Runnable;
        thread.ready_at = thread.ready_at.max(time);
        let is_free = |&core: &usize| self.seats[core].occupant.is_none() && thread.allowed.contains(core);
        let other = || (0..self.seats.len()).filter(is_free).min_by_key(|&core| self.seats[core].residents);
        match Some(thread.home).filter(is_free).or_else(other) {
            Some(core) => self.seat(id, core),
            None => self.without_core.push_back(id),
        }
    }

    fn seat(&mut self, id: ThreadId, core: usize) {
        let thread = &mut self.threads[id];
        self.seats[std::mem::replace(&mut thread.home, core)].residents -= 1;
        self.seats[core].residents += 1;
        self.seats[core].occupant = Some(id);
        self.due.push(Reverse((thread.ready_at.max(cores::time_of(core)), core)));
    }

    /// The place in the queue of the first thread that may have `core`.
    fn successor(&self, core: usize) -> Option<usize> {
        self.without_core.iter().position(|&thread| self.threads[thread].allowed.contains(core))
    }

    fn vacate(&mut self) {
        timeline::leaves_core();
        let (spent, core) = (self.counters(), self.running().home);
        self.running().spent = spent;
        self.running().ready_at = cores::now();
        (self.seats[core].occupant, self.seats[core].began) = (None, None);
        if let Some(next) = self.successor(core).and_then(|place| self.without_core.remove(place)) {
            self.seat(next, core);
        }
    }
}
