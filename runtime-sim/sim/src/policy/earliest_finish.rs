//! Learns what each type of task costs on each core, and plans with that.
//!
//! **Costs.** A core's counters give a task's cycles, instructions and errors. Vulnerability is fitted as a
//! type's exposure times a core's frailty, so that a few samples predict the pairs that have not run yet.
//!
//! **Comparative advantage.** With such costs the best division of work gives the most exposed types to the
//! soundest cores. So the cores are lined up by frailty, each as wide as its speed, and the work by
//! exposure, and a core takes the type that lies opposite it. All types then drain at the same rate.
//!
//! **Earliest finish.** When little work is left, the type that begins the longest chain goes first. A core
//! leaves a task alone only if the others would finish all the work before it finished that one, and for no
//! longer than the task would have taken it, so a wrong estimate starves nothing.
//!
//! Until some core has had an error, and while tasks are too short to repay planning, they go in order.

use kerf_machine::{EarliestFinish as Keys, Machine};

use super::{Choice, Core, Offer, Policy, Queue, Ready, Sample};
use crate::threads::Word;

/// So many errors give a pair's own vulnerability to within a seventh, which is better than the fit.
const TELLING_ERRORS: f64 = 50.0;
/// A type's size follows about this many of its latest samples.
const MEMORY: u64 = 8;
/// A fit is renewed whenever its samples have doubled, and at least this often.
const MOST_SAMPLES_A_FIT: u64 = 256;
/// In units of what learning costs: the shortest task worth planning for, and the work between two samples.
const WORTH_PLANNING: f64 = 25.0;
const BETWEEN_SAMPLES: f64 = 400.0;
/// As shares of the time that is left: how long a plan is kept, and the chain that makes a type urgent.
const PLAN_LIFE: f64 = 0.15;
const URGENT: f64 = 0.4;
/// Another core must be faster by more than the noise in the estimates.
const CLEARLY_FASTER: f64 = 0.95;
/// By what share a core's delay on a task may be underestimated, for a type with and without samples. Ending
/// late holds up the whole cluster, while leaving a task wastes one slow core.
const DOUBT: [f64; 2] = [0.15, 1.0];
/// A follower waits for a core about as long as it runs.
const FOLLOWER_DELAY: f64 = 2.0;
/// How often for each core the oldest task may be overtaken, times the slowness of the core that must take it.
const OVERTAKINGS: f64 = 4.0;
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

/// The cycles, without replays, of the tasks that have not started.
#[derive(Clone, Copy)]
struct Backlog {
    ready: f64,
    all: f64,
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

/// Moves a mean of `samples` values towards the latest.
fn follow(mean: &mut f64, value: f64, samples: u64) {
    *mean += (value - *mean) / samples.min(MEMORY) as f64;
}

/// A factor's most likely value, from counts of errors and what each would be with a factor of 1.
fn fit(counts: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    let (found, expected) = counts.fold((0.0, 0.0), |sum, count| (sum.0 + count.0, sum.1 + count.1));
    (found > 0.0 && expected > 0.0).then(|| found / expected)
}

impl Kind {
    fn note(&mut self, instructions: f64, cycles: f64) {
        if self.samples > 0 {
            follow(&mut self.spread, (instructions - self.instructions).abs(), self.samples);
        }
        self.samples += 1;
        follow(&mut self.instructions, instructions, self.samples);
        follow(&mut self.cycles, cycles, self.samples);
    }

    /// Errors for each cycle without replays, on a core of frailty 1.
    fn sensitivity(&self) -> f64 {
        self.exposure * self.instructions / self.cycles
    }

    /// The share by which one of its longer tasks exceeds the mean.
    fn excess(&self) -> f64 {
        2.0 * self.spread / self.instructions
    }
}

/// Learning.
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

    fn known(&self, kind: usize) -> &Kind {
        Some(&self.kinds[kind]).filter(|kind| kind.samples > 0).unwrap_or(&self.typical)
    }

    fn cost(&self, kind: &Kind, number: usize) -> f64 {
        let vulnerability = match kind.pairs.get(number) {
            Some(&(errors, instructions)) if errors >= TELLING_ERRORS => errors / instructions,
            _ => kind.exposure * self.workers[number].frailty,
        };
        kind.cycles + self.replay_cycles * kind.instructions * vulnerability.min(1.0)
    }

    fn speed(&self, number: usize) -> f64 {
        self.typical.cycles / self.cost(&self.typical, number)
    }

    fn learn(&mut self, core: &Core, kind: usize, sample: &Sample) {
        core.work(self.keys.learn);
        let (errors, instructions) = (sample.errant_instructions as f64, sample.instructions as f64);
        let cycles = (sample.cycles as f64 - self.replay_cycles * errors).max(1.0);
        let (entry, worker) = (&mut self.kinds[kind], &mut self.workers[sample.core]);
        [&entry.word, &worker.word, &self.typical.word].into_iter().for_each(Word::update);
        entry.note(instructions, cycles);
        self.typical.note(instructions, cycles);
        follow(&mut self.typical.exposure, entry.exposure, self.typical.samples);
        entry.pairs[sample.core].0 += errors;
        entry.pairs[sample.core].1 += instructions;
        worker.samples += 1;
        let learning = f64::from(self.keys.learn);
        worker.skips = (BETWEEN_SAMPLES * learning / self.typical.cycles) as u32;

        let is_due = |samples: u64| samples.is_power_of_two() || samples.is_multiple_of(MOST_SAMPLES_A_FIT);
        let (of_kind, of_core) = (entry.samples, worker.samples);
        // A core's first sample can tell nothing of the type.
        if of_core == 1 {
            self.fit_core(core, sample.core);
        }
        if is_due(of_kind) {
            self.fit_kind(core, kind);
        }
        if of_core > 1 && is_due(of_core) {
            self.fit_core(core, sample.core);
        }
        let is_worth_it = self.typical.cycles >= WORTH_PLANNING * learning;
        if !std::mem::replace(&mut self.is_planning, is_worth_it) && is_worth_it {
            // The tasks have not been sorted by type meanwhile.
            for entry in self.present.iter().map(|&kind| &self.kinds[kind]) {
                (0..entry.ready + entry.held).for_each(|_| entry.word.update());
            }
        }
    }

    fn fit_kind(&mut self, core: &Core, kind: usize) {
        self.workers.iter().for_each(|worker| self.visit(core, &worker.word));
        let entry = &mut self.kinds[kind];
        let counts =
            entry.pairs.iter().zip(&self.workers).map(|(pair, worker)| (pair.0, pair.1 * worker.frailty));
        entry.exposure = fit(counts).unwrap_or(entry.exposure);
    }

    /// Also moves the core to its place in the line.
    fn fit_core(&mut self, core: &Core, number: usize) {
        self.kinds.iter().for_each(|kind| self.visit(core, &kind.word));
        let counts =
            self.kinds.iter().map(|kind| (kind.pairs[number].0, kind.pairs[number].1 * kind.exposure));
        self.workers[number].frailty = fit(counts).unwrap_or_default();

        let mut line: Vec<_> =
            (0..self.workers.len()).filter(|&other| self.workers[other].samples > 0).collect();
        line.sort_by(|&a, &b| self.workers[a].frailty.total_cmp(&self.workers[b].frailty));
        (self.breadth, self.soundest) = (line.iter().map(|&other| self.speed(other)).sum(), line[0]);
        let mut before = 0.0;
        for other in line {
            self.visit(core, &self.workers[other].word);
            self.workers[other].place = (before + self.speed(other) / 2.0) / self.breadth;
            before += self.speed(other);
        }
    }
}

/// Planning.
impl EarliestFinish {
    fn work_of(&self, kind: usize) -> f64 {
        (self.kinds[kind].ready + self.kinds[kind].held) as f64 * self.known(kind).cycles
    }

    fn chain_of(&self, kind: usize) -> f64 {
        self.known(kind).cycles + self.kinds[kind].followers
    }

    fn backlog(&self, core: &Core) -> Backlog {
        let mut backlog = Backlog { ready: 0.0, all: 0.0 };
        for &kind in &self.present {
            self.visit(core, &self.kinds[kind].word);
            backlog.ready += self.kinds[kind].ready as f64 * self.known(kind).cycles;
            backlog.all += self.work_of(kind);
        }
        backlog
    }

    /// The types in the order in which `core` would like them.
    fn preferences(&self, core: &Core, backlog: Backlog) -> impl Iterator<Item = usize> {
        let mut line = self.present.clone();
        line.sort_by(|&a, &b| self.known(b).sensitivity().total_cmp(&self.known(a).sensitivity()));
        let (place, mut end) = (self.workers[core.number].place * backlog.all, 0.0);
        let rank = |kind: usize| {
            let start = end;
            end += self.work_of(kind);
            let chain = self.chain_of(kind) + self.known(kind).cycles * self.known(kind).excess();
            let urgency = if chain > URGENT * backlog.all / self.breadth { chain } else { 0.0 };
            (kind, urgency, (place - place.clamp(start, end)).abs())
        };
        let mut ranked: Vec<_> = line.into_iter().map(rank).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.2.total_cmp(&b.2)));
        ranked.into_iter().map(|(kind, ..)| kind)
    }

    /// Whether the other cores would finish all the work before `core` finished a task of this type.
    fn others_finish_first(&self, core: &Core, kind: usize, backlog: Backlog) -> bool {
        let (entry, now) = (self.known(kind), core.now() as f64);
        let span = CLEARLY_FASTER * self.cost(entry, core.number);
        let doubt = DOUBT[usize::from(self.kinds[kind].samples == 0)] + entry.excess();
        let delay = span - self.cost(entry, self.soundest);
        let reach = span + doubt * delay + FOLLOWER_DELAY * self.kinds[kind].followers;
        if delay <= 0.0 || reach * self.breadth <= backlog.ready {
            return false;
        }
        let (mut tasks, mut work, mut lacks_work) = (0.0, 0.0, false);
        for (number, worker) in self.workers.iter().enumerate().filter(|&(number, _)| number != core.number) {
            self.visit(core, &worker.word);
            let free_in = match worker.state {
                State::Idle if worker.samples > 0 => self.wake_cycles,
                // A task that is overdue is expected to take as much longer again.
                State::Running(its_kind, since) if worker.samples > 0 => {
                    (since + self.cost(self.known(its_kind), number) - now).abs()
                }
                _ => continue,
            };
            let cost = self.cost(entry, number);
            if cost < span {
                tasks += ((span + doubt * (span - cost) - free_in).max(0.0) / cost).floor();
                lacks_work |= worker.state == State::Idle || now - worker.idled_at < span;
            }
            work += (reach - free_in).max(0.0) * self.speed(number);
        }
        // If a faster core has lacked work, dependences set the pace, and the held tasks will not fill the gap.
        let as_long = self.present.iter().filter(|&&other| self.chain_of(other) >= self.chain_of(kind));
        work >= if lacks_work { backlog.ready } else { backlog.all }
            && tasks >= as_long.map(|&other| self.kinds[other].ready as f64).sum()
    }

    fn idle_and_faster(&self, core: &Core) -> usize {
        self.visit(core, &self.idle);
        let idle = self
            .workers
            .iter()
            .enumerate()
            .filter(|(_, worker)| worker.state == State::Idle && worker.samples > 0);
        idle.filter(|&(number, _)| CLEARLY_FASTER * self.speed(number) > self.speed(core.number)).count()
    }

    /// The task that suits `core`, unless all are better left to others.
    fn pick(&mut self, core: &Core, offer: &Offer) -> Option<Ready> {
        let (oldest, now) = (offer.oldest(), core.now() as f64);
        if offer.is_nested() {
            // The newest is the smallest piece of what the core waits for.
            let task = offer.queued_by(core.number).next_back().unwrap_or(oldest);
            return (self.idle_and_faster(core) < self.ready).then_some(task);
        }
        let most_overtakings = OVERTAKINGS * self.workers.len() as f64 / self.speed(core.number);
        let is_overdue = self.overtaken.0 == oldest.ticket && self.overtaken.1 as f64 >= most_overtakings;
        let (planned, until) = self.workers[core.number].plan;
        if let Some(task) = offer.of_kind(planned).next().filter(|_| now < until && !is_overdue) {
            self.visit(core, &self.kinds[planned].word);
            return Some(task);
        }
        if self.ready < self.workers.len() && self.idle_and_faster(core) >= self.ready {
            return None;
        }
        core.work(self.keys.decide);
        let backlog = self.backlog(core);
        let liked = self.preferences(core, backlog).filter_map(|kind| offer.of_kind(kind).next());
        let mut candidates = is_overdue.then_some(oldest).into_iter().chain(liked).enumerate();
        let (rank, task) =
            candidates.find(|(_, task)| !self.others_finish_first(core, task.kind, backlog))?;
        drop(candidates);
        let life = if rank == 0 && !is_overdue { PLAN_LIFE * backlog.ready / self.breadth } else { 0.0 };
        self.workers[core.number].plan = (task.kind, now + life);
        Some(task)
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

    fn choose(&mut self, core: &Core, offer: &Offer) -> Choice {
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
            let (entry, worker) = (&self.kinds[kind], &mut self.workers[sample.core]);
            let is_news = entry.samples.min(2 * worker.samples) < MEMORY || entry.pairs[sample.core].1 == 0.0;
            match worker.skips == 0 || entry.samples == 0 || self.is_planning && is_news {
                true => self.learn(core, kind, sample),
                false => worker.skips -= 1,
            }
        }
    }

    fn rests(&mut self, core: &Core, is_free: bool) {
        self.set_state(core, if is_free { State::Idle } else { State::Away });
    }
}
