//! Which task a core takes, given the costs that have been learnt.
//!
//! **Comparative advantage.** The best division of work gives the most exposed types to the soundest cores. So
//! the cores are lined up by frailty, each as wide as its speed, and the work by exposure, and a core takes the
//! type that lies opposite it. All types then drain at the same rate.
//!
//! **Earliest finish.** When little work is left, the type that begins the longest chain goes first. A core
//! leaves a task alone only if the others would finish all the work before it finished that one.

use super::{EarliestFinish, Kind, State};
use crate::policy::{Core, Group, Offer, Ready};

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

/// The cycles, without replays, of the tasks that have not started.
#[derive(Clone, Copy)]
struct Backlog {
    ready: f64,
    all: f64,
}

impl Kind {
    /// Errors for each cycle without replays, on a core of frailty 1.
    fn sensitivity(&self) -> f64 {
        self.exposure * self.instructions / self.cycles
    }

    /// The share by which one of its longer tasks exceeds the mean.
    fn excess(&self) -> f64 {
        2.0 * self.spread / self.instructions
    }
}

impl EarliestFinish {
    fn work_of(&self, kind: usize) -> f64 {
        (self.kinds[kind].ready + self.kinds[kind].held) as f64 * self.known(kind).cycles
    }

    pub(super) fn chain_of(&self, kind: usize) -> f64 {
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
    pub(super) fn pick(&mut self, core: &Core, offer: &dyn Offer) -> Option<Ready> {
        let (oldest, now) = (offer.oldest(), core.now() as f64);
        if offer.is_nested() {
            // The newest is the smallest piece of what the core waits for.
            let task = offer.newest_in(Group::QueuedBy(core.number)).unwrap_or(oldest);
            return (self.idle_and_faster(core) < self.ready).then_some(task);
        }
        let most_overtakings = OVERTAKINGS * self.workers.len() as f64 / self.speed(core.number);
        let is_overdue = self.overtaken.0 == oldest.ticket && self.overtaken.1 as f64 >= most_overtakings;
        let (planned, until) = self.workers[core.number].plan;
        if let Some(task) = offer.oldest_in(Group::OfKind(planned)).filter(|_| now < until && !is_overdue) {
            self.visit(core, &self.kinds[planned].word);
            return Some(task);
        }
        if self.ready < self.workers.len() && self.idle_and_faster(core) >= self.ready {
            return None;
        }
        core.work(self.keys.decide);
        let backlog = self.backlog(core);
        let liked = self.preferences(core, backlog).filter_map(|kind| offer.oldest_in(Group::OfKind(kind)));
        let mut candidates = is_overdue.then_some(oldest).into_iter().chain(liked).enumerate();
        let (rank, task) =
            candidates.find(|(_, task)| !self.others_finish_first(core, task.kind, backlog))?;
        drop(candidates);
        let life = if rank == 0 && !is_overdue { PLAN_LIFE * backlog.ready / self.breadth } else { 0.0 };
        self.workers[core.number].plan = (task.kind, now + life);
        Some(task)
    }
}
