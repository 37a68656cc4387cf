//! The life of an explicit task: made, submitted, run in one or more parts, and completed.

use std::rc::Rc;

use super::dependences::{self, Claim};
use super::descriptor::Descriptor;
use super::scheduling::{self, enqueue, help_until, this_core, wake};
use super::task::{Code, FINAL, HAS_DESTRUCTORS, State, Task};
use super::team::{Member, Team};
use super::{Location, POLICY, RUNTIME, begin, begin_query, keys};
use crate::engine::{Callback, cores, program, stand_ins};
use crate::threads::{self, cost, timeline};

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "__kmpc_omp_task_alloc" => allocate,
        "__kmpc_omp_task" => submit_plain,
        "__kmpc_omp_task_with_deps" => submit_with_dependences,
        "__kmpc_omp_task_begin_if0" => begin_undeferred,
        "__kmpc_omp_task_complete_if0" => end_undeferred,
        "__kmpc_omp_taskwait" => taskwait,
        "__kmpc_omp_taskwait_deps_51" => taskwait_for_dependences,
        "__kmpc_omp_wait_deps" => wait_for_dependences,
        "__kmpc_omp_taskyield" => taskyield,
        "__kmpc_task_allow_completion_event" => detach,
        "omp_fulfill_event" | "omp_fulfill_event_" => fulfil,
        // Only a hint.
        "__kmpc_omp_reg_task_with_affinity" => super::routines::zero,
    }
}

pub fn task_at(descriptor: u64) -> Rc<Task> {
    let task = RUNTIME.with(|runtime| runtime.tasks.get(&descriptor).cloned());
    task.unwrap_or_else(|| program::crash("gave the OpenMP runtime a task that does not exist"))
}

pub fn register(parent: &Rc<Task>, code: Code, flags: u32) -> Rc<Task> {
    cost::work(keys().task_create);
    // The pointer to the shared variables, the entry, and the link to the parent.
    (0..3).for_each(|word| cores::access(code.descriptor.address() + 8 * word));
    let task = parent.child(Some(code), flags);
    RUNTIME.with(|runtime| runtime.tasks.insert(code.descriptor.address(), task.clone()));
    task
}

extern "C" fn allocate(
    location: Location,
    _: i32,
    flags: u32,
    bytes: u64,
    shared_bytes: u64,
    entry: Callback,
) -> u64 {
    cores::settle();
    let kind = RUNTIME.with(|runtime| runtime.record.kind_of(entry.0.get(), location));
    let descriptor = Descriptor::new(bytes, shared_bytes, entry);
    register(&super::member().task(), Code { descriptor, kind }, flags);
    descriptor.address()
}

/// Adds `change` to the counts of the tasks that the team, the parent and the group wait for.
fn count(task: &Task, change: isize) {
    let adjust = |count: &std::cell::Cell<usize>| {
        count.update(|count| count.wrapping_add_signed(change));
        count.get() == 0
    };
    if adjust(&task.team.unfinished)
        && task.team.join.arrived.get().max(task.team.barrier.arrived.get()) == task.team.size
    {
        wake(&task.team, None);
    }
    if let Some(parent) = task.parent() {
        parent.word.update();
        if adjust(&parent.children) {
            wake(&task.team, Some(parent.number));
        }
    }
    if let Some(group) = &*task.group.borrow() {
        group.word.update();
        if adjust(&group.unfinished) {
            wake(&task.team, Some(group.owner));
        }
    }
}

fn pay_for_claims(task: &Task) {
    for _ in 1..task.claims.borrow().len() {
        cost::work(keys().dependence);
        task.word.update();
    }
}

/// The limit keeps memory bounded. A task whose event is still to come might need its creator to go on.
fn is_full(team: &Team) -> bool {
    team.pending.get() >= keys().pending_tasks as usize && team.detached.get() == 0
}

/// `must_wait` makes the creator run the task before it goes on.
pub fn submit(member: &Member, task: Rc<Task>, claims: Vec<Claim>, must_wait: bool) {
    let (team, creator) = (&member.team, member.task());
    count(&task, 1);
    task.claims.replace(claims);
    pay_for_claims(&task);
    let is_ready = team.dependences.borrow_mut().add(&task);
    let must_wait = must_wait || creator.flags & FINAL != 0;
    if !is_ready {
        team.pending.update(|count| count + 1);
        task.state.set(if must_wait { State::Awaited } else { State::Blocked });
        if !must_wait {
            if let Some(code) = task.code.filter(|_| team.size > 1) {
                POLICY.with(|policy| policy.held(&this_core(), code.kind));
            }
            // The creator helps until there is room again.
            return help_until(member, Some(&creator), "room for more tasks", || {
                !is_full(team) || task.state.get() != State::Blocked
            });
        }
        help_until(member, Some(&creator), "the dependences of a task", || task.state.get() == State::Ready);
        team.pending.update(|count| count - 1);
    }
    if task.code.is_none() {
        complete(&task);
    } else if must_wait || team.size == 1 || is_full(team) {
        pause(member);
        run(member, task, false);
        resume(member);
    } else {
        team.pending.update(|count| count + 1);
        enqueue(task, None);
    }
}

extern "C" fn submit_plain(location: Location, thread: i32, descriptor: u64) -> i32 {
    submit_with_dependences(location, thread, descriptor, 0, 0, 0, 0)
}

extern "C" fn submit_with_dependences(
    _: Location,
    _: i32,
    descriptor: u64,
    count: i32,
    list: u64,
    unaliased_count: i32,
    unaliased_list: u64,
) -> i32 {
    let (member, task) = (begin(|_| 0), task_at(descriptor));
    if task.state.get() == State::Running {
        // The entry returns next, and nobody may resume the task before that.
        task.state.set(State::Resubmitted);
    } else {
        submit(
            &member,
            task,
            dependences::read_claims([(count, list), (unaliased_count, unaliased_list)]),
            false,
        );
    }
    0
}

/// Credits the running task with what the counters have advanced by since [`resume`].
pub fn pause(member: &Member) {
    let (task, (counters, start)) = (member.task(), member.mark.get());
    let Some(code) = task.code else { return };
    let (sample, mut samples) = (threads::counters().since(counters), task.samples.borrow_mut());
    match samples.iter_mut().find(|earlier| earlier.core == sample.core) {
        Some(earlier) => *earlier = earlier.plus(sample),
        None => samples.push(sample),
    }
    timeline::ran_task(code.kind, task.number, start);
}

pub fn resume(member: &Member) {
    member.mark.set((threads::counters(), cores::now()));
}

/// The member's present task must be paused. An untied task goes back among the ready ones between its parts
/// if it `may_move`.
pub fn run(member: &Member, task: Rc<Task>, may_move: bool) {
    let is_discarded = task.samples.borrow().is_empty() && task.is_cancelled();
    let outer = enter(member, &task);
    if !is_discarded {
        run_part(&task);
    }
    leave(member, outer, may_move);
}

fn enter(member: &Member, task: &Rc<Task>) -> Rc<Task> {
    cost::work(keys().task_start);
    task.word.touch();
    if task.samples.borrow().is_empty() {
        task.first_ticket.set(task.team.pool.borrow().next_ticket());
    }
    task.state.set(State::Running);
    resume(member);
    let outer = member.replace_task(task.clone());
    task.place_on(Some(&outer).filter(|outer| outer.code.is_some() || !member.is_at_barrier.get()));
    outer
}

fn run_part(task: &Task) {
    task.code.expect("an explicit task has code").descriptor.run();
}

/// Follows the return of the entry.
fn leave(member: &Member, outer: Rc<Task>, may_move: bool) {
    let (task, team) = (member.task(), &member.team);
    while task.state.get() == State::Resubmitted && (!may_move || is_full(team)) {
        task.state.set(State::Running);
        run_part(&task);
    }
    let goes_on = task.state.get() == State::Resubmitted;
    if !goes_on {
        destroy_privates(&task);
    }
    pause(member);
    member.replace_task(outer);
    task.place_on(None);
    if goes_on {
        team.pending.update(|count| count + 1);
        return enqueue(task, None);
    }
    cost::work(keys().task_finish);
    let (kind, samples) = (task.code.expect("an explicit task has code").kind, task.samples.take());
    RUNTIME.with(|runtime| runtime.record.finished(kind, cores::current(), &samples));
    if team.size > 1 {
        POLICY.with(|policy| policy.finished(&this_core(), kind, &samples));
    }
    if task.needs_event.get() { task.state.set(State::Detached) } else { complete(&task) }
}

pub fn destroy_privates(task: &Task) {
    if let Some(Code { descriptor, .. }) = task.code.filter(|_| task.flags & HAS_DESTRUCTORS != 0) {
        descriptor.destroy_privates();
    }
}

pub fn free(task: &Task) {
    if let Some(Code { descriptor, .. }) = task.code {
        RUNTIME.with(|runtime| runtime.tasks.remove(&descriptor.address()));
        descriptor.free();
    }
}

fn complete(task: &Rc<Task>) {
    let mut completed = vec![task.clone()];
    while let Some(task) = completed.pop() {
        task.state.set(State::Complete);
        free(&task);
        pay_for_claims(&task);
        let released = task.team.dependences.borrow_mut().remove(&task);
        if !released.is_empty() {
            // The creator may be waiting for one of them.
            wake(&task.team, Some(task.family()));
        }
        for next in released {
            if next.state.replace(State::Ready) == State::Awaited {
                continue;
            } else if let Some(code) = next.code {
                enqueue(next, task.code.or(Some(code)).map(|code| code.kind));
            } else {
                task.team.pending.update(|count| count - 1);
                completed.push(next);
            }
        }
        count(&task, -1);
        task.forget_complete_ancestors();
    }
}

/// The program calls the entry itself, between this and [`end_undeferred`].
extern "C" fn begin_undeferred(_: Location, _: i32, descriptor: u64) {
    let (member, task) = (begin(|_| 0), task_at(descriptor));
    count(&task, 1);
    pause(&member);
    enter(&member, &task);
}

extern "C" fn end_undeferred() {
    let member = begin(|_| 0);
    let creator = member.task().parent().expect("the creator of an undeferred task waits for it");
    leave(&member, creator, false);
    resume(&member);
}

extern "C" fn taskwait() -> i32 {
    let member = begin(|keys| keys.query);
    let task = member.task();
    task.word.touch();
    help_until(&member, Some(&task), "its child tasks", || task.children.get() == 0);
    0
}

extern "C" fn taskwait_for_dependences(
    _: Location,
    _: i32,
    count: i32,
    list: u64,
    unaliased_count: i32,
    unaliased_list: u64,
    nowait: i32,
) {
    let member = begin(|keys| keys.query);
    let claims = dependences::read_claims([(count, list), (unaliased_count, unaliased_list)]);
    submit(&member, member.task().child(None, 0), dependences::without_mutexes(claims), nowait == 0);
}

extern "C" fn wait_for_dependences(
    location: Location,
    thread: i32,
    count: i32,
    list: u64,
    more: i32,
    other: u64,
) {
    taskwait_for_dependences(location, thread, count, list, more, other, 0);
}

extern "C" fn taskyield() -> i32 {
    let member = begin(|keys| keys.query);
    pause(&member);
    if scheduling::run_one(&member, Some(&member.task())).is_err() {
        threads::offer_turn(true);
    }
    resume(&member);
    0
}

/// The event is the descriptor's address.
extern "C" fn detach(_: Location, _: i32, descriptor: u64) -> u64 {
    let team = &begin_query().team;
    if !task_at(descriptor).needs_event.replace(true) {
        team.detached.update(|count| count + 1);
    }
    descriptor
}

extern "C" fn fulfil(event: u64) {
    begin(|keys| keys.task_finish);
    let task = task_at(event);
    if task.needs_event.replace(false) {
        task.team.detached.update(|count| count - 1);
    }
    if task.state.get() == State::Detached {
        complete(&task);
    }
}
