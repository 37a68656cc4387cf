//! Stages on hardware queues. Each waits for its words, so each needs a thread: a lane. A replicated stage has
//! several, which take the batches in turn.
//!
//! All lanes send and receive in the order of the sequential program, so queues of any depth cannot deadlock.

use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};

use super::system::{self, Environment, Memory, Semaphore};
use super::{
    DISMISSED, Episode, GOES_ON, LEFT, MOST_STAGES, MOST_WORKERS, ON_CALLER, Outcome, PREFERS_CALLER,
    REPLICATED,
};

/// Batches of private storage in flight, for each lane of a replicated stage.
const VERSIONS: u64 = 4;

struct Team<'a> {
    episode: &'a Episode,
    replicas: u64,
    versions: u64,
    memory: *mut u8,
    /// For each version, the stages that are done with it.
    finished: *const AtomicUsize,
    /// Posted when all are, one for each version.
    free: *const Semaphore,
    /// Lanes wait here until it is known whether all could start.
    gate: Semaphore,
    cancelled: AtomicBool,
    environment: Environment,
    exceptions: AtomicI32,
    outcome: core::cell::UnsafeCell<Outcome>,
}

struct Lane<'a> {
    team: &'a Team<'a>,
    stage: usize,
    number: u64,
    thread: usize,
}

pub fn run(episode: &Episode, errno: &mut i32) -> Option<Outcome> {
    let invocation = episode.invocation();
    let replicas = invocation.lanes.min(episode.workers as u64).max(1);
    let versions = if invocation.bytes_per_iteration == 0 { 0 } else { VERSIONS * replicas };
    let storage = versions.checked_mul(episode.batch_bytes())?;
    let bookkeeping = versions * (size_of::<Semaphore>() + size_of::<AtomicUsize>()) as u64;
    let memory = Memory::new(storage.checked_add(bookkeeping)?, null_mut(), 0)?;
    let free = memory.start.wrapping_add(storage as usize).cast::<Semaphore>();
    let finished = free.wrapping_add(versions as usize).cast::<AtomicUsize>();
    for version in 0..versions as usize {
        // SAFETY: there is room for both after the storage.
        unsafe {
            (*free.add(version)).reset();
            finished.add(version).write(AtomicUsize::new(0));
        }
    }
    let team = Team {
        episode,
        replicas,
        versions,
        memory: memory.start,
        finished,
        free,
        gate: Semaphore::new(),
        cancelled: AtomicBool::new(false),
        environment: Environment::of_this_thread(),
        exceptions: AtomicI32::new(0),
        outcome: Outcome { batches: 0, left: false }.into(),
    };
    team.gate.reset();

    let stages = invocation.stages();
    let first_with = |flag: u64| stages.iter().position(|stage| stage.flags & flag != 0);
    let own = first_with(ON_CALLER).or_else(|| first_with(PREFERS_CALLER)).unwrap_or(0);
    let lanes_of = |stage: usize| {
        (0..if team.is_replicated(stage) { replicas } else { 1 }).map(move |number| (stage, number))
    };
    let mut lanes = [const { MaybeUninit::<Lane>::uninit() }; MOST_WORKERS + MOST_STAGES];
    let mut started = 0;
    for (place, (stage, number)) in
        lanes.iter_mut().zip((0..stages.len()).filter(|&stage| stage != own).flat_map(lanes_of))
    {
        let lane = core::ptr::from_mut(place.write(Lane { team: &team, stage, number, thread: 0 }));
        let Some(thread) = system::spawn(enter, lane.cast()) else {
            team.cancelled.store(true, SeqCst);
            break;
        };
        // SAFETY: the lane's thread does not read this field.
        unsafe { (*lane).thread = thread };
        started += 1;
    }
    (0..started).for_each(|_| team.gate.post());
    let cancelled = team.cancelled.load(SeqCst);
    if !cancelled {
        team.follow(own, 0, errno);
    }
    // SAFETY: these were written above.
    lanes.iter().take(started).for_each(|lane| system::join(unsafe { lane.assume_init_ref() }.thread));
    system::raise_exceptions(team.exceptions.load(Relaxed));
    (!cancelled).then_some(team.outcome.into_inner())
}

extern "C" fn enter(lane: *mut c_void) -> *mut c_void {
    let lane = lane.cast::<Lane>();
    // SAFETY: `run` keeps the lane until it has joined this thread.
    let (team, stage, number) = unsafe { ((*lane).team, (*lane).stage, (*lane).number) };
    while !team.gate.take(0, None) {}
    if !team.cancelled.load(SeqCst) {
        team.environment.adopt();
        team.follow(stage, number, &mut 0);
        team.exceptions.fetch_or(system::raised_exceptions(), Relaxed);
    }
    null_mut()
}

impl Team<'_> {
    fn is_replicated(&self, stage: usize) -> bool {
        self.episode.invocation().stages[stage % MOST_STAGES].flags & REPLICATED != 0
    }

    /// Runs one lane's batches.
    fn follow(&self, stage: usize, lane: u64, errno: &mut i32) {
        let (episode, replicated) = (self.episode, self.is_replicated(stage));
        let step = if replicated { self.replicas } else { 1 };
        let (mut batch, mut lane, mut version, mut answer) = (lane, lane, lane, GOES_ON);
        while replicated || answer == GOES_ON && batch < episode.most_batches {
            if stage == 0 && self.versions > 0 && batch >= self.versions {
                // SAFETY: `version` is below `versions`.
                while !unsafe { &*self.free.add(version as usize) }.take(0, None) {}
            }
            let mut turn =
                episode.turn(batch, self.memory.wrapping_add((version * episode.batch_bytes()) as usize));
            turn.lane = lane;
            answer = episode.run_stage(stage, &mut turn, errno);
            if answer == DISMISSED {
                return;
            }
            self.release(version);
            let wrapped = |next: u64, count: u64| if next >= count { next - count } else { next };
            (batch, lane) = (batch + step, wrapped(lane + step, self.replicas));
            version = wrapped(version + step, self.versions);
        }
        if stage == 0 {
            // SAFETY: only this lane writes it, and it is read after all are joined.
            unsafe { *self.outcome.get() = Outcome { batches: batch, left: answer == LEFT } };
        }
        for lane in 0..self.replicas {
            episode.run_stage(
                stage,
                &mut super::Turn { iterations: 0, lane, ..episode.turn(0, self.memory) },
                errno,
            );
        }
    }

    fn release(&self, version: u64) {
        if self.versions == 0 {
            return;
        }
        // SAFETY: `version` is below `versions`.
        let (finished, free) =
            unsafe { (&*self.finished.add(version as usize), &*self.free.add(version as usize)) };
        if finished.fetch_add(1, SeqCst) + 1 == self.episode.invocation().stages().len() {
            finished.store(0, SeqCst);
            free.post();
        }
    }
}
