//! Scheduling policies: which of the ready tasks a core takes.
//!
//! The OpenMP runtime owns the tasks, and offers a core only those that it may run, so no policy can break
//! a program. A policy learns only from [`Sample`]s, which a core's counters give, and pays for its own
//! bookkeeping through [`Core`]. To add one, write a file and list it in [`POLICIES`].

mod earliest_finish;
mod fifo;
mod steal;
mod tlv;

use kerf_machine::Machine;

use crate::Error;
use crate::engine::cores;
use crate::threads::{Sample, Word, cost};

pub type Constructor = fn(&Machine) -> Box<dyn Policy>;

/// The values of `scheduler.policy`.
const POLICIES: &[(&str, Constructor)] = &[
    ("fifo", fifo::new),
    ("steal", steal::new),
    ("tlv", tlv::new),
    ("earliest-finish", earliest_finish::new),
];

/// One instance serves a whole run. Its methods are called in the order of simulated time, and only for
/// teams of several threads.
pub trait Policy {
    /// `core` has made `task` ready.
    fn queued(&mut self, core: &Core, task: &Ready);

    /// `core` has made a task of type `kind` that waits for its dependences, and will be queued later.
    fn held(&mut self, _core: &Core, _kind: usize) {}

    /// `core` has nothing to do.
    fn choose(&mut self, core: &Core, offer: &dyn Offer) -> Choice;

    /// `core` has finished a task of type `kind`. There is a sample for each core that ran a part of it,
    /// without the tasks that ran within its waits. A task that ran at once, unqueued, is reported too.
    fn finished(&mut self, _core: &Core, _kind: usize, _samples: &[Sample]) {}

    /// `core` has found no task, and will take any that comes; or, if not `is_free`, it has gone back to the
    /// program or waits within a task.
    fn rests(&mut self, _core: &Core, _is_free: bool) {}
}

/// The tasks that a core may take. There is at least one.
pub trait Offer {
    fn oldest(&self) -> Ready;

    fn oldest_in(&self, group: Group) -> Option<Ready>;

    fn newest_in(&self, group: Group) -> Option<Ready>;

    /// Whether the core waits within an explicit task, which limits what it may run meanwhile.
    fn is_nested(&self) -> bool;
}

#[derive(Clone, Copy)]
pub enum Group {
    /// The tasks that this core queued.
    QueuedBy(usize),
    /// Those of this type.
    OfKind(usize),
}

/// A task that can start, or an untied one that can go on.
#[derive(Clone, Copy, Debug)]
pub struct Ready {
    /// Rises in the order of queueing, within a team.
    pub ticket: u64,
    /// Its directive. Types are numbered from 0 as they first appear.
    pub kind: usize,
    /// The core that queued it.
    pub origin: usize,
    /// If it was held, the type of the task whose end made it ready.
    pub released_by: Option<usize>,
    /// When a core first passed it over with [`Choice::Escape`].
    pub first_escaped: Option<u64>,
}

pub enum Choice {
    Take(Ready),
    /// Leaves a task to the others. The core is asked again when the ready tasks change, and at the latest
    /// after `retry_after` cycles. A policy must take every task in the end.
    Escape {
        task: Ready,
        retry_after: u64,
    },
}

/// The core on which the policy's code is running. Each [`Word`] that it touches is charged to it too.
pub struct Core {
    pub number: usize,
}

impl Core {
    pub fn now(&self) -> u64 {
        cores::now()
    }

    pub fn work(&self, cycles: u32) {
        cost::work(cycles);
    }
}

/// The price of a double-ended queue in L1: a semaphore, an index and a ring of tasks.
pub struct Queue {
    index: Word,
    entry: Word,
    cycles: u32,
}

impl Queue {
    pub fn new(machine: &Machine) -> Self {
        Self { index: Word::new(), entry: Word::new(), cycles: machine.scheduler.queue }
    }

    /// Looks whether it is empty, without the semaphore.
    pub fn peek(&self) {
        self.index.touch();
    }

    /// Adds or removes a task.
    pub fn update(&self, core: &Core) {
        self.index.locked(|| {
            self.index.update();
            self.entry.touch();
            core.work(self.cycles);
        });
    }
}

/// Fails if `scheduler.policy` names no policy.
pub fn check_policy(machine: &Machine) -> Result<(), Error> {
    named(&machine.scheduler.policy).map(drop)
}

pub fn named(name: &str) -> Result<Constructor, Error> {
    let found = POLICIES.iter().find(|policy| policy.0 == name);
    let known = || {
        let names: Vec<_> = POLICIES.iter().map(|policy| policy.0).collect();
        let nearest = kerf_machine::nearest(name, names.iter().copied());
        names.join(", ") + &nearest.map(|name| format!("; the nearest is {name}")).unwrap_or_default()
    };
    found.map(|policy| policy.1).ok_or_else(|| Error::Policy { name: name.into(), known: known() })
}
