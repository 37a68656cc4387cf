//! What a thread does while it waits: it runs the tasks that the policy picks, or sleeps.
//!
//! When the ready tasks change, one sleeper is woken. Whatever it does, it then wakes the next that has not
//! seen them as they are, so no task is left waiting beside a thread that would take it.

use std::rc::Rc;

use super::task::{State, Task};
use super::team::{Barrier, Member, Team};
use super::{POLICY, RUNTIME, keys, tasks};
use crate::engine::cores;
use crate::policy::{Choice, Core, Offer};
use crate::threads::{self, ThreadId, cost};

pub struct Sleeper {
    thread: ThreadId,
    /// The task that waits; `None` at a barrier.
    waiting: Option<Rc<Task>>,
    seen: u64,
}

pub fn this_core() -> Core {
    Core { number: cores::current() }
}

pub fn enqueue(task: Rc<Task>, released_by: Option<usize>) {
    let (team, core) = (task.team.clone(), this_core());
    let kind = task.code.expect("only a task with code is queued").kind;
    task.state.set(State::Ready);
    let ready = team.pool.borrow_mut().add(task, kind, core.number, released_by);
    if team.size > 1 {
        POLICY.with(|policy| policy.queued(&core, &ready));
    }
    announce(&team);
}

fn announce(team: &Team) {
    team.version.update(|version| version + 1);
    pass_on(team);
}

fn pass_on(team: &Team) {
    let (pool, version, mut sleepers) = (team.pool.borrow(), team.version.get(), team.sleepers.borrow_mut());
    let is_interested = |sleeper: &mut Sleeper| {
        std::mem::replace(&mut sleeper.seen, version) < version
            && pool.offer(sleeper.waiting.as_deref()).is_some()
    };
    if !pool.is_empty()
        && let Some(place) = sleepers.iter_mut().position(is_interested)
    {
        sleepers.remove(place).inspect(|sleeper| threads::unpark(sleeper.thread));
    }
}

/// Wakes the thread on which the task with this number waits or, given none, those at a barrier.
pub fn wake(team: &Team, waiting: Option<u64>) {
    team.sleepers.borrow_mut().retain(|sleeper| {
        let is_meant = sleeper.waiting.as_ref().map(|task| task.number) == waiting;
        if is_meant {
            threads::unpark(sleeper.thread);
        }
        !is_meant
    });
}

/// Runs a task if the policy takes one. Otherwise says when to ask again, if nothing changes.
pub fn run_one(member: &Member, waiting: Option<&Task>) -> Result<(), Option<u64>> {
    let team = &member.team;
    let choice = team.pool.borrow().offer(waiting).map(|offer| match team.size {
        1 => Choice::Take(offer.oldest()),
        _ => POLICY.with(|policy| policy.choose(&this_core(), &offer)),
    });
    match choice.ok_or(None)? {
        Choice::Take(ready) => {
            let task = team.pool.borrow_mut().take(ready.ticket);
            team.pending.update(|count| count - 1);
            announce(team);
            tasks::run(member, task, true);
            Ok(())
        }
        Choice::Escape { task, retry_after } => {
            team.pool.borrow_mut().escape(task.ticket, cores::now());
            RUNTIME.with(|runtime| runtime.record.escaped(task.kind));
            Err(Some(cores::now().saturating_add(retry_after.max(1))))
        }
    }
}

fn rest(team: &Team, is_free: bool) {
    if team.size > 1 {
        POLICY.with(|policy| policy.rests(&this_core(), is_free));
    }
}

/// Whoever makes `is_done` true must [`wake`] `waiting`.
pub fn help_until(
    member: &Member,
    waiting: Option<&Rc<Task>>,
    what: &'static str,
    is_done: impl Fn() -> bool,
) {
    if is_done() {
        return;
    }
    let (team, thread) = (&member.team, threads::current());
    tasks::pause(member);
    while !is_done() {
        let Err(retry_at) = run_one(member, waiting.map(Rc::as_ref)) else { continue };
        rest(team, waiting.is_none_or(|task| task.code.is_none()));
        pass_on(team);
        team.sleepers.borrow_mut().push_back(Sleeper {
            thread,
            waiting: waiting.cloned(),
            seen: team.version.get(),
        });
        threads::park(what, retry_at);
        team.sleepers.borrow_mut().retain(|sleeper| sleeper.thread != thread);
    }
    rest(team, false);
    // It may have been woken for a task.
    pass_on(team);
    tasks::resume(member);
}

/// Waits for the whole team and all its tasks.
pub fn pass_barrier(member: &Member, barrier: &Barrier) {
    let team = &member.team;
    let (round, can_be_cancelled) = (barrier.passed.get(), std::ptr::eq(barrier, &team.barrier));
    cost::work(keys().barrier);
    if team.size > 1 {
        team.word.locked(|| team.word.update());
    }
    barrier.arrived.update(|count| count + 1);
    member.is_at_barrier.set(true);
    // The thread that arrives last or completes the last task is awake, and finds this out.
    help_until(member, None, "an OpenMP barrier", || {
        if barrier.passed.get() == round && barrier.arrived.get() == team.size && team.unfinished.get() == 0 {
            barrier.arrived.set(0);
            barrier.passed.set(round + 1);
            team.is_loop_cancelled.set(false);
            wake(team, None);
        }
        barrier.passed.get() != round || can_be_cancelled && team.is_cancelled.get()
    });
    member.is_at_barrier.set(false);
}
