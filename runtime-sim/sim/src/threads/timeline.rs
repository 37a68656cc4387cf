//! Records what each thread did when, if the launch asks for that.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{MAIN, ThreadId};
use crate::engine::{ChildState, cores};
use crate::{Slice, Stay, Timeline};

/// Keeps the trace within what a viewer can open.
const MOST_SLICES: usize = 2_000_000;
const MOST_STAYS: usize = 500_000;

#[derive(Default)]
struct Recorder {
    timeline: Timeline,
    names: FxHashMap<&'static str, usize>,
    /// Each thread's wait that has not ended: for what, since when, and on which core.
    open: BTreeMap<ThreadId, (&'static str, u64, usize)>,
    /// The thread on each occupied core, and since when.
    occupied: BTreeMap<usize, (ThreadId, u64)>,
}

static RECORDER: ChildState<Option<Recorder>> = ChildState::new();

pub(super) fn start(is_wanted: bool) {
    RECORDER.set(is_wanted.then(|| Recorder { occupied: [(0, (MAIN, 0))].into(), ..Recorder::default() }));
}

pub fn finish() -> Option<Timeline> {
    let mut recorder = RECORDER.with(Option::take)?;
    for (core, (thread, start)) in std::mem::take(&mut recorder.occupied) {
        recorder.stayed(Stay(thread, core, start, cores::time_of(core)));
    }
    Some(recorder.timeline)
}

pub(super) fn takes_core(thread: ThreadId) {
    RECORDER.with(|recorder| {
        recorder.as_mut().map(|it| it.occupied.insert(cores::current(), (thread, cores::now())))
    });
}

pub(super) fn leaves_core() {
    RECORDER.with(|recorder| {
        if let Some(recorder) = recorder
            && let Some((thread, start)) = recorder.occupied.remove(&cores::current())
        {
            recorder.stayed(Stay(thread, cores::current(), start, cores::now()));
        }
    });
}

fn record(start: u64, occupation: impl FnOnce(&mut Recorder) -> crate::Occupation) {
    RECORDER.with(|recorder| {
        let Some(recorder) = recorder.as_mut().filter(|_| cores::now() > start) else { return };
        if recorder.timeline.slices.len() == MOST_SLICES {
            return recorder.timeline.left_out += 1;
        }
        let (thread, core, occupation) = (super::current(), cores::current(), occupation(recorder));
        recorder.timeline.slices.push(Slice { thread, core, start, end: cores::now(), occupation });
    });
}

/// The running thread has run a part of a task, from `start` until now.
pub fn ran_task(kind: usize, number: u64, start: u64) {
    record(start, |_| crate::Occupation::Task { kind, number });
}

/// The running thread has run a batch of a pipeline's stage, from `start` until now.
pub fn ran_stage(pipeline: usize, stage: usize, start: u64) {
    record(start, |_| crate::Occupation::Stage { pipeline, stage });
}

pub fn waited(what: &'static str, start: u64) {
    RECORDER.with(|recorder| recorder.as_mut().map(|recorder| recorder.open.remove(&super::current())));
    record(start, |recorder| recorder.wait_for(what));
}

pub(super) fn begins_waiting(what: &'static str, start: u64) {
    RECORDER.with(|recorder| {
        recorder
            .as_mut()
            .map(|recorder| recorder.open.insert(super::current(), (what, start, cores::current())))
    });
}

/// Ends the waits that never would, a cycle after the last has begun.
pub(super) fn close_waits() {
    let end = (0..cores::count()).map(cores::time_of).max().unwrap_or_default() + 1;
    RECORDER.with(|recorder| {
        let Some(recorder) = recorder else { return };
        for (thread, (what, start, core)) in std::mem::take(&mut recorder.open) {
            let occupation = recorder.wait_for(what);
            recorder.timeline.slices.push(Slice { thread, core, start, end, occupation });
        }
    });
}

impl Recorder {
    fn stayed(&mut self, stay @ Stay(_, _, start, _): Stay) {
        let Timeline { stays, stays_end, .. } = &mut self.timeline;
        match stays.len() < MOST_STAYS {
            true => stays.push(stay),
            false => *stays_end = Some(stays_end.map_or(start, |earlier| earlier.min(start))),
        }
    }

    fn wait_for(&mut self, what: &'static str) -> crate::Occupation {
        let waits = &mut self.timeline.waits;
        crate::Occupation::Wait(*self.names.entry(what).or_insert_with(|| {
            waits.push(what.into());
            waits.len() - 1
        }))
    }
}
