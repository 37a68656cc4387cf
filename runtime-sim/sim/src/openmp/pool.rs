//! A team's ready tasks, and the part of them that one thread may run.
//!
//! A task that waits stays on its thread's stack, below whatever the thread runs meanwhile. [`Task::admits`]
//! says what that may be.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::task::Task;
use crate::policy::Ready;

#[derive(Default)]
pub struct Pool {
    tasks: BTreeMap<u64, (Ready, Rc<Task>)>,
    /// Each task's origin and ticket.
    by_origin: BTreeSet<(usize, u64)>,
    /// Its type and ticket.
    by_kind: BTreeSet<(usize, u64)>,
    next_ticket: u64,
}

impl Pool {
    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn next_ticket(&self) -> u64 {
        self.next_ticket
    }

    pub fn add(&mut self, task: Rc<Task>, kind: usize, origin: usize, released_by: Option<usize>) -> Ready {
        let ready = Ready { ticket: self.next_ticket, kind, origin, released_by, first_escaped: None };
        self.next_ticket += 1;
        self.by_origin.insert((origin, ready.ticket));
        self.by_kind.insert((kind, ready.ticket));
        self.tasks.insert(ready.ticket, (ready, task));
        ready
    }

    pub fn take(&mut self, ticket: u64) -> Rc<Task> {
        let (ready, task) = self.tasks.remove(&ticket).expect("a policy takes what it is offered");
        self.by_origin.remove(&(ready.origin, ticket));
        self.by_kind.remove(&(ready.kind, ticket));
        task
    }

    pub fn escape(&mut self, ticket: u64, now: u64) {
        self.tasks
            .get_mut(&ticket)
            .expect("a policy escapes what it is offered")
            .0
            .first_escaped
            .get_or_insert(now);
    }

    /// What a thread may run while `waiting` waits, or at a barrier, if there is any such task.
    pub fn offer<'a>(&'a self, waiting: Option<&'a Task>) -> Option<Offer<'a>> {
        let first = waiting.map_or(0, Task::first_admitted);
        let mut offer = Offer { pool: self, waiting, first };
        let oldest = offer.tasks().next()?;
        offer.first = oldest.ticket;
        Some(offer)
    }
}

/// The tasks that a core may take.
pub struct Offer<'a> {
    pool: &'a Pool,
    waiting: Option<&'a Task>,
    /// No earlier ticket is among them.
    first: u64,
}

impl Offer<'_> {
    /// All of them, oldest first.
    pub fn tasks(&self) -> impl DoubleEndedIterator<Item = Ready> {
        self.pool.tasks.range(self.first..).filter_map(|(_, entry)| self.allowed(entry))
    }

    pub fn oldest(&self) -> Ready {
        self.pool.tasks[&self.first].0
    }

    /// Those that `core` queued, oldest first.
    pub fn queued_by(&self, core: usize) -> impl DoubleEndedIterator<Item = Ready> {
        self.among(&self.pool.by_origin, core)
    }

    /// Those of one type, oldest first.
    pub fn of_kind(&self, kind: usize) -> impl DoubleEndedIterator<Item = Ready> {
        self.among(&self.pool.by_kind, kind)
    }

    /// Whether the core waits within an explicit task, and so may run only that task's descendants.
    pub fn is_nested(&self) -> bool {
        self.waiting.is_some_and(|task| task.code.is_some())
    }

    fn among(&self, index: &BTreeSet<(usize, u64)>, group: usize) -> impl DoubleEndedIterator<Item = Ready> {
        let tickets = index.range((group, self.first)..(group + 1, 0));
        tickets.filter_map(|(_, ticket)| self.allowed(&self.pool.tasks[ticket]))
    }

    fn allowed(&self, (ready, task): &(Ready, Rc<Task>)) -> Option<Ready> {
        self.waiting.is_none_or(|waiting| waiting.admits(task)).then_some(*ready)
    }
}
