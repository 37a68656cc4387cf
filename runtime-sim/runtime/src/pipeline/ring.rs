//! A lock-free ring of batches, which workers take through the stages.
//!
//! Each slot holds one batch and a ticket, which names the batch and the stage that it is ready for. Each stage
//! has a cursor, the next batch that it will take. A worker claims that batch by moving the cursor, and holds
//! the cursor of a sequential stage until it is done. So every stage begins its batches in order, a sequential
//! one runs one at a time, and a batch passes the stages in order. Nobody waits while holding anything.

use core::mem::MaybeUninit;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::system::{self, Memory, Padded};
use super::{
    Episode, LEFT, MAPS_BLOCKS, MARKED, MOST_STAGES, ON_CALLER, ORDERED, Outcome, PREFERS_CALLER, REPLICATED,
    SEEDS, Turn, pool,
};

/// More batches than this in flight for each worker gain nothing.
const MOST_PER_WORKER: u64 = 4;
/// A ring has fewer slots rather than more bytes than this.
const MOST_BYTES: u64 = 1 << 28;
/// A ring of at most this many bytes lies on the caller's stack, which is worth half its slots.
const STACK_BYTES: usize = 1 << 13;
/// From this size on, a marked loop's batches have blocks of their own.
const BLOCK_BYTES: u64 = 1 << 10;
/// The bit of a cursor that says that its batch is running.
const HELD: u64 = 1;

#[repr(C, align(128))]
struct Slot {
    ticket: AtomicU64,
    /// In an ordered pipeline, the thread that runs the batch, if any.
    runner: AtomicUsize,
    turn: Turn,
    /// Where batches have blocks, the slot whose block this batch has.
    lender: u64,
    /// A batch takes the first block that is free, so the same few stay in use, and in the fastest memory.
    block: Memory,
    lent: AtomicBool,
}

#[derive(Clone, Copy)]
pub struct Task {
    stage: usize,
    batch: u64,
}

impl Task {
    fn ticket(self) -> u64 {
        self.batch.wrapping_mul(MOST_STAGES as u64) + self.stage as u64
    }
}

/// Which stages a thread may run: those with none of these flags.
#[derive(Clone, Copy, PartialEq)]
pub struct Role(u64);

impl Role {
    pub const CALLER: Self = Self(0);
    pub const HELPER: Self = Self(ON_CALLER | PREFERS_CALLER);
    const LAST_RESORT: Self = Self(ON_CALLER);
}

pub struct Ring<'a> {
    pub episode: &'a Episode,
    slots: *mut Slot,
    /// A power of two.
    slot_count: u64,
    lends: bool,
    caller: usize,
    /// Twice the next batch of each stage, and [`HELD`].
    cursors: [Padded<AtomicU64>; MOST_STAGES],
    /// The batches that have passed every stage.
    retired: Padded<AtomicU64>,
    /// No batch from this one on is run.
    end: AtomicU64,
    left: AtomicBool,
    left_late: AtomicBool,
    /// A stage has crashed or reached an ending, so the loop never finishes.
    dying: AtomicBool,
}

pub fn run(episode: &Episode, errno: &mut i32) -> Option<Outcome> {
    let invocation = episode.invocation();
    let replicates = invocation.stages().iter().any(|stage| stage.flags & REPLICATED != 0);
    let takers = if replicates { episode.workers as u64 } else { invocation.stage_count };
    let wanted = match invocation.depth {
        1 if !replicates => 1,
        depth => (depth.min(MOST_PER_WORKER) * takers).next_power_of_two(),
    };
    let slot_bytes = episode.batch_bytes().saturating_add(size_of::<Slot>() as u64);
    let on_stack = STACK_BYTES as u64 / slot_bytes;
    let room = if on_stack >= wanted.div_ceil(2) { on_stack } else { MOST_BYTES / slot_bytes };
    let slot_count = 1 << wanted.min(room).checked_ilog2()?;
    let lends = invocation.has(MARKED) && episode.batch_bytes() >= BLOCK_BYTES;
    let slot_bytes = if lends { size_of::<Slot>() as u64 } else { slot_bytes };
    let mut stack = MaybeUninit::<Padded<[u8; STACK_BYTES]>>::uninit();
    let memory = Memory::new(slot_count * slot_bytes, stack.as_mut_ptr().cast(), STACK_BYTES)?;
    let ring = Ring {
        episode,
        slots: memory.start.cast(),
        slot_count,
        lends,
        caller: system::this_thread(),
        cursors: Default::default(),
        retired: Default::default(),
        end: AtomicU64::new(episode.most_batches),
        left: AtomicBool::new(false),
        left_late: AtomicBool::new(false),
        dying: AtomicBool::new(false),
    };
    let mut is_whole = true;
    for batch in 0..slot_count {
        let offset = slot_count * size_of::<Slot>() as u64 + batch * episode.batch_bytes();
        // The others are allocated when they are first needed.
        let is_needed = lends && (batch == 0 || invocation.has(SEEDS));
        let block = if is_needed { new_block(episode) } else { Memory::default() };
        is_whole &= !is_needed || !block.start.is_null();
        let turn =
            episode.turn(batch, if lends { block.start } else { memory.start.wrapping_add(offset as usize) });
        if is_whole && invocation.has(SEEDS) {
            // SAFETY: the promise made to `kerf_v1_pipeline_run`.
            unsafe { (invocation.stages[0].run)(episode.invocation, &mut Turn { iterations: 0, ..turn }) };
        }
        let (ticket, (runner, lent)) =
            (AtomicU64::new(Task { stage: 0, batch }.ticket()), Default::default());
        // SAFETY: the memory begins with room for the slots, aligned for them.
        unsafe { ring.slot(batch).write(Slot { ticket, runner, turn, lender: batch, block, lent }) };
    }
    if is_whole {
        pool::serve(&ring, takers.min(episode.workers as u64) as usize - 1, errno);
    }
    // SAFETY: no thread has the ring any more.
    (0..slot_count).filter(|_| lends).for_each(|batch| unsafe { ring.slot(batch).drop_in_place() });
    is_whole.then(|| Outcome { batches: ring.end.load(SeqCst), left: ring.left.load(SeqCst) })
}

/// It starts at null if memory has run out.
fn new_block(episode: &Episode) -> Memory {
    let block = match episode.invocation().has(MAPS_BLOCKS) {
        true => Memory::mapped(episode.batch_bytes()),
        false => Memory::new(episode.batch_bytes(), null_mut(), 0),
    };
    block.unwrap_or_default()
}

impl Ring<'_> {
    fn slot(&self, batch: u64) -> *mut Slot {
        self.slots.wrapping_add((batch & (self.slot_count - 1)) as usize)
    }

    fn ticket(&self, batch: u64) -> &AtomicU64 {
        // SAFETY: the slots live as long as the ring.
        unsafe { &(*self.slot(batch)).ticket }
    }

    fn runner(&self, batch: u64) -> &AtomicUsize {
        // SAFETY: as above.
        unsafe { &(*self.slot(batch)).runner }
    }

    fn turn(&self, batch: u64) -> *mut Turn {
        // SAFETY: as above.
        unsafe { &raw mut (*self.slot(batch)).turn }
    }

    fn lent(&self, slot: u64) -> &AtomicBool {
        // SAFETY: as above.
        unsafe { &(*self.slot(slot)).lent }
    }

    /// Only the first stage does this, and there are as many blocks as batches in flight. If memory has run out, it
    /// helps those along until the first block is free.
    fn borrow(&self, batch: u64, role: Role) {
        loop {
            let lender = (0..self.slot_count).find(|&slot| !self.lent(slot).load(SeqCst)).unwrap_or(batch);
            system::acquired(self.lent(lender));
            // SAFETY: only the thread that holds the first stage touches a slot's block.
            let block = unsafe { &mut (*self.slot(lender)).block };
            if block.start.is_null() {
                *block = new_block(self.episode);
            }
            if !block.start.is_null() {
                self.lent(lender).store(true, Relaxed);
                // SAFETY: the batch is this thread's.
                return unsafe {
                    ((*self.slot(batch)).lender, (*self.turn(batch)).memory) = (lender, block.start)
                };
            }
            self.work(role, &mut 0);
            system::nap();
        }
    }

    fn cursor(&self, stage: usize) -> &AtomicU64 {
        &self.cursors[stage % MOST_STAGES].0
    }

    fn flags(&self, stage: usize) -> u64 {
        self.episode.invocation().stages[stage % MOST_STAGES].flags
    }

    fn stage_count(&self) -> usize {
        self.episode.invocation().stage_count as usize
    }

    fn ready(&self, stage: usize, role: Role) -> Option<Task> {
        let cursor = self.cursor(stage).load(SeqCst);
        let task = Task { stage, batch: cursor >> 1 };
        let free = cursor & HELD == 0 && self.flags(stage) & role.0 == 0;
        (free && self.ticket(task.batch).load(SeqCst) == task.ticket() && task.batch < self.end.load(SeqCst))
            .then_some(task)
    }

    pub fn has_work(&self, role: Role) -> bool {
        (0..self.stage_count()).any(|stage| self.ready(stage, role).is_some())
    }

    pub fn is_finished(&self) -> bool {
        self.retired.0.load(SeqCst) >= self.end.load(SeqCst) && !self.dying.load(SeqCst)
    }

    fn claim(&self, stage: usize, role: Role) -> Option<Task> {
        let step = if self.flags(stage) & REPLICATED == 0 { HELD } else { 2 };
        loop {
            let task = self.ready(stage, role)?;
            if self
                .cursor(stage)
                .compare_exchange(task.batch << 1, (task.batch << 1) + step, SeqCst, SeqCst)
                .is_ok()
            {
                return Some(task);
            }
        }
    }

    /// Runs batches until none is ready for this thread.
    pub fn work(&self, role: Role, errno: &mut i32) {
        // Where a stage may wait for ever, the oldest batch goes first, so that none is left behind it.
        let may_block = self.episode.invocation().most_batch == 1;
        let mut last = None;
        loop {
            // Otherwise a sequential stage stays with its state, and goes before the replicas that it feeds.
            let is_urgent = |&stage: &usize| {
                let is_own = self.flags(stage) & (ON_CALLER | PREFERS_CALLER) != 0;
                // What only the caller can run must not wait for a long stage that a helper could take.
                !may_block && self.flags(stage) & REPLICATED == 0
                    || is_own && self.episode.invocation().has(MARKED) && pool::has_helpers()
            };
            let stages = (0..self.stage_count()).rev();
            let urgent = last.filter(|_| !may_block).into_iter().chain(stages.clone()).filter(is_urgent);
            let task = urgent
                .chain(stages.filter(|stage| !is_urgent(stage)))
                .find_map(|stage| self.claim(stage, role));
            pool::rouse(self);
            let Some(task) = task else { return };
            self.perform(task, role, errno);
            last = Some(task.stage);
        }
    }

    fn perform(&self, task: Task, role: Role, errno: &mut i32) {
        let (turn, cursor) = (self.turn(task.batch), self.cursor(task.stage));
        system::acquired(self.ticket(task.batch));
        if self.flags(task.stage) & REPLICATED == 0 {
            system::acquired(cursor);
        }
        if self.lends && task.stage == 0 {
            self.borrow(task.batch, role);
        }
        if self.episode.invocation().has(ORDERED) {
            self.runner(task.batch).store(system::this_thread(), Relaxed);
            // SAFETY: the batch is this thread's.
            unsafe { (*turn).position = 0 };
        }
        if self.episode.run_stage(task.stage, turn, errno) == LEFT
            && (task.stage == 0 || self.episode.invocation().has(MARKED))
        {
            if task.stage > 0 {
                self.left_late.store(true, SeqCst);
            }
            self.left.store(true, SeqCst);
            self.end.fetch_min(task.batch + 1, SeqCst);
        }
        self.hand_on(task);
    }

    fn hand_on(&self, Task { stage, batch }: Task) {
        let is_last = stage + 1 == self.stage_count();
        let next = if is_last {
            Task { stage: 0, batch: batch + self.slot_count }
        } else {
            Task { stage: stage + 1, batch }
        };
        if is_last {
            // SAFETY: the batch is still this thread's.
            unsafe { (*self.turn(batch)).first = next.batch.wrapping_mul(self.episode.batch) };
        }
        if is_last && self.lends {
            // SAFETY: as above.
            let lent = self.lent(unsafe { (*self.slot(batch)).lender });
            system::releasing(lent);
            lent.store(false, SeqCst);
        }
        self.runner(batch).store(0, Relaxed);
        system::releasing(self.ticket(batch));
        self.ticket(batch).store(next.ticket(), SeqCst);
        if self.flags(stage) & REPLICATED == 0 {
            system::releasing(self.cursor(stage));
            self.cursor(stage).store((batch + 1) << 1, SeqCst);
        }
        if is_last {
            self.retired.0.fetch_add(1, SeqCst);
        }
    }

    /// Abandons the batch that this thread is in the middle of, if any, and has the later stages run up to that
    /// point. Returns when they have, and never if another thread has stopped at an earlier one.
    pub fn stop_here(&self) {
        let thread = system::this_thread();
        let Some(slot) = (0..self.slot_count).find(|&slot| self.runner(slot).load(Relaxed) == thread) else {
            return;
        };
        let ticket = self.ticket(slot).load(SeqCst);
        let task = Task { stage: (ticket % MOST_STAGES as u64) as usize, batch: ticket / MOST_STAGES as u64 };
        let turn = self.turn(task.batch);
        // SAFETY: the batch is this thread's.
        let position = unsafe {
            (*turn).limit = (*turn).position;
            (*turn).position
        };
        self.dying.store(true, SeqCst);
        self.end.fetch_min(task.batch + 1, SeqCst);
        self.hand_on(task);
        let role = if thread == self.caller { Role::CALLER } else { Role::LAST_RESORT };
        loop {
            self.work(role, &mut 0);
            let passed = |batch: u64| self.ticket(batch).load(SeqCst) / MOST_STAGES as u64 > batch;
            let mut earlier = task.batch.saturating_sub(self.slot_count)..=task.batch;
            // SAFETY: once the batch has passed every stage, nothing writes its slot.
            let limit = || unsafe { (*turn).limit };
            if earlier.all(passed) && self.end.load(SeqCst) == task.batch + 1 && limit() == position {
                return;
            }
            // A later stage has left the loop before this point, but this thread cannot be called back.
            let end = self.end.load(SeqCst);
            if self.left_late.load(SeqCst) && end <= task.batch && self.retired.0.load(SeqCst) >= end {
                return;
            }
            system::nap();
        }
    }
}
