//! Learns what each type of task costs on each core, and plans with that.
//!
//! Until some core has had an error, and while tasks are too short to repay planning, they go in order. A core
//! leaves a task for no longer than the task would have taken it, so a wrong estimate starves nothing.

mod learning;
mod planning;

use kerf_machine::{EarliestFinish as Keys, Machine};

use super::{Choice, Core, Offer, Policy, Queue, Ready};
use crate::threads::{Sample, Word};

/// How often a core that leaves a task looks again.
const LOOKS: f64 = 8.0;

#[derive(Default)]
struct Kind {
    ready: usize,
    held: usize,
    samples: u64,
    /// A task's instructions, their mean deviation, and its cycles without replays.
    instructions: f64,
    spread: f64,
    cycles: f64,
    exposure: f64,
    /// The cycles of the chain of types that has been seen to wait for this one.
    followers: f64,
    /// By core: the errors, and the instructions.
    pairs: Vec<(f64, f64)>,
    word: Word,
}

#[derive(Default)]
struct Worker {
    state: State,
    samples: u64,
    /// How many tasks it will finish before it takes another sample.
    skips: u32,
    frailty: f64,
    /// The share of the cluster's speed that sounder cores give, and half its own.
    place: f64,
    /// When it last came out of idling.
    idled_at: f64,
    /// The type that it keeps to without planning anew, and until when.
    plan: (usize, f64),
    word: Word,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    /// It makes tasks, waits within one or runs other code, so nobody can count on it.
    #[default]
    Away,
    Idle,
    /// A task of this type, since this time.
    Running(usize, f64),
}

struct EarliestFinish {
    keys: Keys,
    replay_cycles: f64,
    wake_cycles: f64,
    queue: Queue,
    kinds: Vec<Kind>,
    /// The types that have ready or held tasks, and the number of ready tasks.
    present: Vec<usize>,
    ready: usize,
    /// The samples of all types, which stand in for a type that has none.
    typical: Kind,
    workers: Vec<Worker>,
    /// A bit for each idle core, in the order of their frailty.
    idle: Word,
    /// How many cores without errors the cluster is worth, and which core is the soundest.
    breadth: f64,
    soundest: usize,
    /// The ticket of the oldest ready task, and how many others have been taken before it.
    overtaken: (u64, usize),
    has_seen_errors: bool,
    is_planning: bool,
}

pub fn new(machine: &Machine) -> Box<dyn Policy> {
    Box::new(EarliestFinish {
        keys: machine.scheduler.earliest_finish,
        replay_cycles: machine.variation.replay_cycles.into(),
        wake_cycles: machine.threads.wake.into(),
        queue: Queue::new(machine),
        kinds: Vec::new(),
        present: Vec::new(),
        ready: 0,
        typical: Kind { exposure: 1.0, ..Kind::default() },
        workers: (0..machine.cores).map(|_| Worker::default()).collect(),
        idle: Word::new(),
        breadth: 1.0,
        soundest: 0,
        overtaken: (0, 0),
        has_seen_errors: false,
        is_planning: false,
    })
}

impl EarliestFinish {
    fn visit(&self, core: &Core, word: &Word) {
        word.touch();
        core.work(self.keys.visit);
    }

    fn add_kinds_up_to(&mut self, kind: usize) {
        let (cores, exposure) = (self.workers.len(), self.typical.exposure);
        let new = || Kind { pairs: vec![(0.0, 0.0); cores], exposure, ..Kind::default() };
        self.kinds.resize_with(self.kinds.len().max(kind + 1), new);
    }

    fn count(&mut self, kind: usize, ready: isize, held: isize) {
        self.add_kinds_up_to(kind);
        let entry = &mut self.kinds[kind];
        if entry.ready + entry.held == 0 {
            self.present.push(kind);
        }
        self.ready = self.ready.saturating_add_signed(ready);
        entry.ready = entry.ready.saturating_add_signed(ready);
        entry.held = entry.held.saturating_add_signed(held);
        if entry.ready + entry.held == 0 {
            self.present.retain(|&other| other != kind);
        }
        if self.is_planning {
            entry.word.update();
        }
    }

    fn set_state(&mut self, core: &Core, state: State) {
        let worker = &mut self.workers[core.number];
        let before = std::mem::replace(&mut worker.state, state);
        if before == State::Idle {
            worker.idled_at = core.now() as f64;
        }
        if self.is_planning && before != state {
            worker.word.touch();
            if [before, state].contains(&State::Idle) {
                self.idle.update();
            }
        }
    }
}

impl Policy for EarliestFinish {
    fn held(&mut self, _: &Core, kind: usize) {
        self.count(kind, 0, 1);
    }

    fn queued(&mut self, core: &Core, task: &Ready) {
        self.queue.update(core);
        self.count(task.kind, 1, -isize::from(task.released_by.is_some()));
        match task.released_by {
            None => self.set_state(core, State::Away),
            // Only later types count, so that a cycle of types makes no endless chain.
            Some(earlier) if self.is_planning && earlier < task.kind => {
                self.visit(core, &self.kinds[earlier].word);
                self.kinds[earlier].followers = self.chain_of(task.kind);
            }
            Some(_) => {}
        }
    }

    fn choose(&mut self, core: &Core, offer: &dyn Offer) -> Choice {
        core.work(self.keys.check);
        let (oldest, can_plan) = (offer.oldest(), self.is_planning && self.workers[core.number].samples > 0);
        let picked = if can_plan { self.pick(core, offer) } else { Some(oldest) };
        if picked.is_none() {
            let patience = self.cost(self.known(oldest.kind), core.number);
            if oldest.first_escaped.is_none_or(|time| (core.now().saturating_sub(time) as f64) < patience) {
                return Choice::Escape { task: oldest, retry_after: (patience / LOOKS) as u64 };
            }
        }
        let task = picked.unwrap_or(oldest);
        self.queue.update(core);
        self.count(task.kind, -1, 0);
        self.overtaken =
            (oldest.ticket, if self.overtaken.0 == oldest.ticket { self.overtaken.1 + 1 } else { 1 });
        let running = State::Running(task.kind, core.now() as f64);
        self.set_state(core, if offer.is_nested() { State::Away } else { running });
        Choice::Take(task)
    }

    fn finished(&mut self, core: &Core, kind: usize, samples: &[Sample]) {
        core.work(self.keys.check);
        self.has_seen_errors |= samples.iter().any(|sample| sample.errant_instructions > 0);
        if !self.has_seen_errors {
            return;
        }
        self.add_kinds_up_to(kind);
        for sample in samples.iter().filter(|sample| sample.instructions > 0) {
            self.consider(core, kind, sample);
        }
    }

    fn rests(&mut self, core: &Core, is_free: bool) {
        self.set_state(core, if is_free { State::Idle } else { State::Away });
    }
}
