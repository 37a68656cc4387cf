//! A team's ready tasks, and the part of them that one thread may run.
//!
//! A task that waits stays on its thread's stack, below whatever the thread runs meanwhile. [`Task::admits`]
//! says what that may be.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::task::Task;
use crate::policy::{Group, Offer, Ready};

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
    pub fn offer<'a>(&'a self, waiting: Option<&'a Task>) -> Option<Admitted<'a>> {
        let mut tasks = self.tasks.range(waiting.map_or(0, Task::first_admitted)..);
        let oldest = tasks.find_map(|(_, entry)| admitted(waiting, entry))?;
        Some(Admitted { pool: self, waiting, oldest })
    }
}

fn admitted(waiting: Option<&Task>, (ready, task): &(Ready, Rc<Task>)) -> Option<Ready> {
    waiting.is_none_or(|waiting| waiting.admits(task)).then_some(*ready)
}

pub struct Admitted<'a> {
    pool: &'a Pool,
    waiting: Option<&'a Task>,
    oldest: Ready,
}

impl Admitted<'_> {
    /// Oldest first.
    fn among(&self, group: Group) -> impl DoubleEndedIterator<Item = Ready> {
        let (index, key) = match group {
            Group::QueuedBy(core) => (&self.pool.by_origin, core),
            Group::OfKind(kind) => (&self.pool.by_kind, kind),
        };
        let tickets = index.range((key, self.oldest.ticket)..(key + 1, 0));
        tickets.filter_map(|(_, ticket)| admitted(self.waiting, &self.pool.tasks[ticket]))
    }
}

impl Offer for Admitted<'_> {
    fn oldest(&self) -> Ready {
        self.oldest
    }

    fn oldest_in(&self, group: Group) -> Option<Ready> {
        self.among(group).next()
    }

    fn newest_in(&self, group: Group) -> Option<Ready> {
        self.among(group).next_back()
    }

    fn is_nested(&self) -> bool {
        self.waiting.is_some_and(|task| task.code.is_some())
    }
}
