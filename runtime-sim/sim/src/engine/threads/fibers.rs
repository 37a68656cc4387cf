//! A stack for each thread, and the moves between them. A fiber suspends itself to the dispatcher, and names
//! the one to resume.

use std::ops::Range;

use corosensei::stack::StackPointer;
use corosensei::{Coroutine, CoroutineResult, Yielder};

use super::context::{self, Context};
use super::ending;
use crate::engine::shared::{Message, Stuck};
use crate::engine::{Cause, ChildState, Stop, child, fatal, memory};
use crate::faults::injector;
use crate::layout::{self, THREAD_STACKS};
use crate::threads::{MAIN, ThreadId};

/// What a thread gets by default on Linux. Asking for less saves nothing here.
const LEAST_STACK: u64 = 8 << 20;
const GUARD: u64 = 1 << 20;

pub struct Stack(Range<u64>);

unsafe impl corosensei::stack::Stack for Stack {
    fn base(&self) -> StackPointer {
        StackPointer::new(self.0.end as usize).expect("no stack is at zero")
    }

    fn limit(&self) -> StackPointer {
        StackPointer::new((self.0.start - GUARD) as usize).expect("no stack is at zero")
    }
}

struct Switch {
    to: ThreadId,
    has_ended: bool,
}

struct Fiber {
    /// `None` while it runs.
    coroutine: Option<Box<Coroutine<(), Switch, (), Stack>>>,
    yielder: *const Yielder<(), Switch>,
    /// With the thread-local variables at its end.
    memory: Range<u64>,
}

#[derive(Default)]
struct Fibers {
    all: Vec<Option<Fiber>>,
    running: ThreadId,
    mapped_bytes: u64,
    unused: Vec<Range<u64>>,
    /// The stuck threads that have yet to say where they are, last first.
    to_report: Vec<(ThreadId, Option<&'static str>)>,
}

static FIBERS: ChildState<Fibers> = ChildState::new();

/// Runs `main` as the first thread, and then every thread that the schedule picks.
pub fn dispatch(main: extern "C" fn()) -> ! {
    FIBERS.set(Fibers::default());
    add(MAIN, layout::STACK, layout::STACK.end, move || main());
    let mut next = MAIN;
    loop {
        let mut coroutine = FIBERS.with(|fibers| {
            fibers.running = next;
            fibers.of(next).coroutine.take().expect("it is suspended")
        });
        let CoroutineResult::Yield(Switch { to, has_ended }) = coroutine.resume(()) else {
            unreachable!("a thread ends by leaving for another");
        };
        FIBERS.with(|fibers| match has_ended {
            false => fibers.of(next).coroutine = Some(coroutine),
            true => {
                unsafe { coroutine.force_reset() };
                fibers
                    .unused
                    .extend(fibers.all[next].take().filter(|_| next != MAIN).map(|fiber| fiber.memory));
            }
        });
        next = to;
    }
}

impl Fibers {
    fn of(&mut self, thread: ThreadId) -> &mut Fiber {
        self.all[thread].as_mut().expect("the thread has not ended")
    }
}

fn add(thread: ThreadId, memory: Range<u64>, top: u64, body: impl FnOnce() + 'static) {
    let coroutine = Coroutine::with_stack(Stack(memory.start..top), move |yielder: &Yielder<_, _>, ()| {
        FIBERS.with(|fibers| fibers.of(thread).yielder = yielder);
        body();
    });
    let fiber = Fiber { coroutine: Some(Box::new(coroutine)), yielder: std::ptr::null(), memory };
    FIBERS.with(|fibers| {
        fibers.all.resize_with(fibers.all.len().max(thread + 1), || None);
        fibers.all[thread] = Some(fiber);
    });
}

pub fn take_stack(bytes: u64) -> Option<Stack> {
    // With faults, locals and frames each get a part.
    let parts = if injector::is_on() { 2 } else { 1 };
    let bytes = bytes
        .max(LEAST_STACK)
        .checked_mul(parts)?
        .checked_add(context::locals_bytes())?
        .checked_next_multiple_of(GUARD)?;
    FIBERS.with(|fibers| {
        if let Some(place) = fibers.unused.iter().rposition(|unused| unused.end - unused.start == bytes) {
            return Some(Stack(fibers.unused.remove(place)));
        }
        let start = THREAD_STACKS.start + fibers.mapped_bytes + GUARD;
        let end = start.checked_add(bytes).filter(|&end| end <= THREAD_STACKS.end)?;
        memory::map(start..end).ok()?;
        fibers.mapped_bytes = end - THREAD_STACKS.start;
        Some(Stack(start..end))
    })
}

pub fn create(thread: ThreadId, Stack(memory): Stack, body: impl FnOnce() + 'static) {
    let locals = memory.end - context::locals_bytes();
    let context = Context::for_new_thread(locals);
    ending::begin(thread);
    add(thread, memory.clone(), locals, move || {
        context.restore();
        drop(context);
        injector::begin_thread(memory.start..locals, memory.end);
        body();
        ending::end_thread()
    });
}

pub fn stack_of(thread: ThreadId) -> Option<Range<u64>> {
    FIBERS.with(|fibers| fibers.all.get(thread)?.as_ref().map(|fiber| fiber.memory.clone()))
}

fn suspend(switch: Switch) {
    let yielder = FIBERS.with(|fibers| fibers.of(fibers.running).yielder);
    unsafe { &*yielder }.suspend(switch);
    if FIBERS.with(|fibers| !fibers.to_report.is_empty()) {
        report_next();
    }
}

pub fn switch_to(thread: ThreadId) {
    let context = Context::save();
    suspend(Switch { to: thread, has_ended: false });
    context.restore();
}

pub fn leave_for(thread: ThreadId) -> ! {
    suspend(Switch { to: thread, has_ended: true });
    unreachable!("an ended thread is not resumed")
}

pub fn end_process() -> ! {
    unsafe { libc::exit(0) }
}

/// Ends the run once each of these threads has said, from its own stack, where it is. Each comes with what it
/// waits for, unless it spins.
pub fn report_stuck(mut stuck: Vec<(ThreadId, Option<&'static str>)>) -> ! {
    stuck.reverse();
    FIBERS.with(|fibers| fibers.to_report = stuck);
    report_next()
}

fn report_next() -> ! {
    let own = FIBERS.with(|fibers| fibers.to_report.pop_if(|next| next.0 == fibers.running));
    if let Some((thread, what)) = own {
        let mut stop = Stop::new(Cause::Deadlock);
        fatal::find_frames(&mut stop);
        let frames = [stop.frames(), &[ending::with_life(thread, |life| life.origin)]].concat();
        child::send(&Message::Stuck(Stuck { thread, waits_for: what.map(str::to_owned), frames }));
    }
    if let Some((to, _)) = FIBERS.with(|fibers| fibers.to_report.last().copied()) {
        suspend(Switch { to, has_ended: false });
    }
    fatal::stop(Cause::Deadlock)
}
