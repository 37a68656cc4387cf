//! Parallel regions, their barriers, and cancellation.

use std::cell::Cell;
use std::rc::Rc;

use super::scheduling::{pass_barrier, wake};
use super::settings::Controls;
use super::team::{Member, Team};
use super::{Location, RUNTIME, begin, begin_query, keys, set_member, tasks};
use crate::engine::program::{self, Block};
use crate::engine::threads::{detach, set_origin};
use crate::engine::{Callback, cores, stand_ins};
use crate::threads::{self, CoreSet, ThreadId, cost};

/// What a cancellation ends. The others are a loop and sections.
const PARALLEL: i32 = 1;
const TASKGROUP: i32 = 4;

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        "__kmpc_fork_call" => fork,
        "__kmpc_fork_call_if" => fork_if,
        "__kmpc_push_num_threads" | "__kmpc_push_num_threads_strict" => request_threads,
        "__kmpc_serialized_parallel" => begin_serial,
        "__kmpc_end_serialized_parallel" => end_serial,
        "__kmpc_barrier" | "__kmpc_cancel_barrier" => barrier,
        "__kmpc_cancel" => cancel,
        "__kmpc_cancellationpoint" => is_cancelled,
    }
}

#[derive(Clone, Copy)]
struct Region {
    /// Takes the addresses of the thread's two numbers, and `arguments`.
    body: Callback,
    arguments: u64,
    /// The address of the function that the compiler made of it.
    code: u64,
}

enum Order {
    Join { member: Rc<Member>, region: Region, at: u64 },
    Leave,
}

struct Worker {
    thread: ThreadId,
    order: Rc<Cell<Option<Order>>>,
}

/// The threads that one thread leads. Each keeps its number from region to region, as `threadprivate` needs.
#[derive(Default)]
pub struct Crew {
    workers: Vec<Worker>,
    /// This many are in the regions that enclose the present one.
    busy: usize,
}

fn with_crew<R>(action: impl FnOnce(&mut Crew) -> R) -> R {
    RUNTIME.with(|runtime| action(runtime.crews.entry(threads::current()).or_default()))
}

impl Worker {
    fn hire() -> Option<Self> {
        let order = Rc::new(Cell::new(None));
        let (stack_bytes, orders) = (RUNTIME.with(|runtime| runtime.settings.stack_bytes), order.clone());
        let thread = threads::spawn(stack_bytes, CoreSet::first(cores::count()), move || {
            loop {
                match orders.take() {
                    Some(Order::Join { member, region, at }) => {
                        cores::idle_until(at);
                        set_origin(region.code);
                        take_part(&member, region);
                        set_member(None);
                    }
                    Some(Order::Leave) => break dismiss_crew(),
                    None => threads::park(threads::NEXT_REGION, None),
                }
            }
            detach(threads::current());
        });
        thread.map(|thread| Self { thread, order })
    }

    fn send(&self, order: Order) {
        self.order.set(Some(order));
        threads::unpark(self.thread);
    }
}

pub fn dismiss_crew() {
    let crew = RUNTIME.with(|runtime| runtime.crews.remove(&threads::current()));
    crew.iter().flat_map(|crew| &crew.workers).for_each(|worker| worker.send(Order::Leave));
}

fn take_part(member: &Rc<Member>, region: Region) {
    set_member(Some(member.clone()));
    let numbers = Block::new(8, 4);
    program::write(numbers.address, [threads::current() as i32, member.number as i32]);
    region.body.call([numbers.address, numbers.address + 4, region.arguments]);
    numbers.free();
    cores::take_turn();
    pass_barrier(member, &member.team.join);
}

/// The settings within a region that `leader` begins.
fn inner_controls(leader: &Member) -> Controls {
    let controls = leader.task().controls.get();
    let listed = RUNTIME
        .with(|runtime| runtime.settings.threads_by_level.get(leader.team.level as usize + 1).copied());
    Controls { threads: listed.unwrap_or(controls.threads), ..controls }
}

/// Hires the workers that the next region needs, and returns how many it gets.
fn gather_workers(leader: &Member) -> usize {
    let controls = leader.task().controls.get();
    let wanted = leader.requested_threads.take().unwrap_or(controls.threads).max(1) as usize - 1;
    if leader.team.active_level >= controls.max_active_levels {
        return 0;
    }
    let wanted = RUNTIME.with(|runtime| {
        let limit = runtime.settings.thread_limit as usize;
        let limit = if controls.is_dynamic { limit.min(cores::count()) } else { limit };
        wanted.min(limit.saturating_sub(runtime.workers_busy + 1))
    });
    while with_crew(|crew| crew.workers.len() - crew.busy) < wanted {
        let worker =
            Worker::hire().unwrap_or_else(|| program::refuse("there is no room for more threads' stacks"));
        with_crew(|crew| crew.workers.push(worker));
    }
    wanted
}

/// The call has been rewritten so that `body` unpacks the region's arguments, the first of which is its code.
extern "C" fn fork(body: Callback, _: i32, arguments: u64) {
    run_region(Region { body, arguments, code: program::read(arguments) });
}

fn run_region(region: Region) {
    let leader = begin(|keys| keys.fork);
    tasks::pause(&leader);
    let (workers, controls) = (gather_workers(&leader), inner_controls(&leader));
    let team = Team::new(workers + 1, Some(leader.clone()));
    let account = |change: isize| {
        with_crew(|crew| crew.busy = crew.busy.wrapping_add_signed(change));
        RUNTIME.with(|runtime| runtime.workers_busy = runtime.workers_busy.wrapping_add_signed(change));
    };
    for number in 1..=workers {
        cost::work(keys().fork_thread);
        team.word.touch();
        let order = Order::Join { member: Member::new(&team, number, controls), region, at: cores::now() };
        with_crew(|crew| crew.workers[crew.busy + number - 1].send(order));
    }
    account(workers as isize);
    take_part(&Member::new(&team, 0, controls), region);
    account(-(workers as isize));
    tasks::resume(&leader);
    set_member(Some(leader));
}

/// flang passes a region one argument at most.
extern "C" fn fork_if(_: Location, _: i32, body: Callback, is_parallel: i32, argument: u64) {
    if is_parallel == 0 {
        begin_query().requested_threads.set(Some(1));
    }
    run_region(Region { body, arguments: argument, code: body.0.get() });
}

extern "C" fn request_threads(_: Location, _: i32, count: i32) {
    begin_query().requested_threads.set(Some(count).filter(|&count| count > 0));
}

extern "C" fn begin_serial() {
    let leader = begin(|keys| keys.fork);
    leader.requested_threads.set(None);
    tasks::pause(&leader);
    set_member(Some(Member::new(&Team::new(1, Some(leader.clone())), 0, inner_controls(&leader))));
}

extern "C" fn end_serial() {
    let member = begin(|_| 0);
    pass_barrier(&member, &member.team.join);
    member.team.parent.as_deref().inspect(|leader| tasks::resume(leader));
    set_member(member.team.parent.clone());
}

/// Returns whether the region is cancelled.
pub extern "C" fn barrier() -> i32 {
    let member = begin(|_| 0);
    pass_barrier(&member, &member.team.barrier);
    member.team.is_cancelled.get().into()
}

extern "C" fn cancel(_: Location, _: i32, what: i32) -> i32 {
    let member = begin(|keys| keys.query);
    if !RUNTIME.with(|runtime| runtime.settings.can_cancel) {
        return 0;
    }
    member.team.word.touch();
    match what {
        PARALLEL => {
            member.team.is_cancelled.set(true);
            wake(&member.team, None);
        }
        TASKGROUP => member.task().group.borrow().iter().for_each(|group| group.cancelled.set(true)),
        _ => member.team.is_loop_cancelled.set(true),
    }
    1
}

extern "C" fn is_cancelled(_: Location, _: i32, what: i32) -> i32 {
    let member = begin(|keys| keys.query);
    member.team.word.touch();
    i32::from(match what {
        PARALLEL => member.team.is_cancelled.get(),
        TASKGROUP => member.task().is_cancelled(),
        _ => member.team.is_loop_cancelled.get(),
    })
}
