//! Follows a run from inside the child: which stage of which iteration is running, and what it touches.

mod blocks;
mod libraries;
mod memory;

use std::collections::{BTreeMap, BTreeSet};

use kerf_ir::InstId;
use kerf_ir::stream::flows::Point;
use serde::{Deserialize, Serialize};

use super::{Probe, Subject};
use crate::observer::{Resource, Use};
use crate::{Observer, engine};
use blocks::Blocks;
pub use blocks::Origin;
use libraries::Libraries;
use memory::Memory;
pub use memory::Record;

/// What the child hands back. A site is the number of a probe.
#[derive(Default, Serialize, Deserialize)]
pub struct Seen {
    pub loops: Vec<SeenLoop>,
    pub buffers: Vec<SeenBuffer>,
    pub records: Vec<Record>,
    /// Chains of calls, by their positions in the census.
    pub contexts: Vec<Vec<usize>>,
    pub unseen: BTreeSet<String>,
    pub overflowed: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SeenLoop {
    pub iterations: u64,
    pub longest: u64,
    pub nested: bool,
    pub uses_errno: bool,
    pub stages: Vec<SeenStage>,
    /// What had been made and was gone again when the loop began.
    pub dead: BTreeSet<Origin>,
    /// The thread-local variables that were not as a new thread has them.
    pub changed: BTreeSet<Origin>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SeenStage {
    pub cycles: u64,
    pub allocated: u64,
    pub reads: bool,
    pub writes: Option<u32>,
    pub ends: Option<InstId>,
    pub leaves: Option<InstId>,
}

#[derive(Serialize, Deserialize)]
pub struct SeenBuffer {
    pub marked_loop: usize,
    pub origin: Origin,
    pub bytes: u64,
    pub freed: Option<u32>,
    pub pinned: BTreeMap<usize, u32>,
    pub untracked: BTreeMap<usize, u32>,
}

/// One run of a marked loop.
#[derive(Clone, Copy)]
struct Visit {
    marked_loop: usize,
    /// Its first iteration, as [`Follower::iteration`] counts.
    first: u32,
    stage: usize,
    is_ending: bool,
    completed: u64,
    /// When the stage began.
    since: u64,
}

pub struct Follower<'a> {
    subject: &'a Subject,
    visit: Option<Visit>,
    /// The marked loops that are running within it.
    depth: usize,
    /// Counts those of all loops, from 1.
    iteration: u32,
    blocks: Blocks,
    memory: Memory,
    libraries: Libraries,
    /// Each thread-local variable, where it is, and what it held at first.
    thread_locals: Vec<(usize, u64, Vec<u8>)>,
    seen: Seen,
}

impl Visit {
    fn point(self) -> Point {
        if self.is_ending { Point::Ending(self.stage) } else { Point::Stage(self.stage) }
    }
}

impl<'a> Follower<'a> {
    pub fn new(subject: &'a Subject, filter: engine::Filter) -> Self {
        let blank = |stages| SeenLoop { stages: vec![SeenStage::default(); stages], ..SeenLoop::default() };
        let loops = subject.census.loops.iter().map(|(marked, _)| blank(marked.parallel.len())).collect();
        Self {
            subject,
            visit: None,
            depth: 0,
            iteration: 0,
            blocks: Blocks::new(subject.census.variables.len()),
            memory: Memory::new(filter, subject.probes.len()),
            libraries: Libraries::new(subject),
            thread_locals: Vec::new(),
            seen: Seen { loops, ..Seen::default() },
        }
    }

    fn stage(&mut self) -> Option<&mut SeenStage> {
        let visit = self.visit.filter(|visit| !visit.is_ending)?;
        self.seen.loops[visit.marked_loop].stages.get_mut(visit.stage)
    }

    /// Ends the present stage, or the time outside any loop.
    fn end_step(&mut self) {
        self.settle_young_blocks();
        self.memory.clear_filter();
        self.libraries.calls.clear();
        let now = engine::time::cycles();
        let since = self.visit.as_mut().map_or(now, |visit| std::mem::replace(&mut visit.since, now));
        self.stage().into_iter().for_each(|stage| stage.cycles += now.saturating_sub(since));
    }

    fn enter(&mut self, marked_loop: usize, stack: u64) {
        if self.visit.is_some() {
            self.seen.loops[marked_loop].nested = true;
            self.depth += 1;
            return;
        }
        self.end_step();
        self.blocks.begin_visit(stack, &mut self.seen.loops[marked_loop].dead);
        for (variable, start, first) in &self.thread_locals {
            let is_changed = engine::bytes_at(*start..start + first.len() as u64) != *first;
            self.seen.loops[marked_loop].changed.extend(is_changed.then_some(Origin::Variable(*variable)));
        }
        let (first, since) = (self.iteration.saturating_add(1), engine::time::cycles());
        self.visit = Some(Visit { marked_loop, first, stage: 0, is_ending: false, completed: 0, since });
    }

    fn begin_stage(&mut self, stage: usize, counts: bool) {
        if self.visit.is_some_and(|visit| visit.stage != stage) {
            self.end_step();
        }
        let Some(visit) = &mut self.visit else { return };
        (visit.stage, visit.completed) = (stage, visit.completed + u64::from(counts));
        let seen = &mut self.seen.loops[visit.marked_loop];
        (seen.iterations, seen.longest) =
            (seen.iterations + u64::from(counts), seen.longest.max(visit.completed));
    }

    fn steer(&mut self, probe: Probe) {
        let Some(visit) = self.visit.filter(|visit| !visit.is_ending) else { return };
        match probe {
            Probe::Leave { .. } if self.depth > 0 => self.depth -= 1,
            Probe::Ending(inst) => {
                self.end_step();
                self.stage().into_iter().for_each(|stage| stage.ends = Some(inst));
                self.visit = Some(Visit { is_ending: true, ..visit });
            }
            _ if self.depth > 0 => {}
            Probe::Iterate => {
                self.end_step();
                self.seen.overflowed |= self.iteration == u32::MAX;
                self.iteration = self.iteration.saturating_add(1);
                self.visit.iter_mut().for_each(|visit| visit.stage = 0);
            }
            Probe::Stage { stage, counts } => self.begin_stage(stage, counts),
            Probe::Leave { stage, branch } => {
                self.end_step();
                self.seen.loops[visit.marked_loop].stages[stage].leaves = Some(branch);
                self.visit = None;
                self.blocks.generation += 1;
            }
            _ => {}
        }
    }
}

impl Observer for Follower<'_> {
    fn event(&mut self, site: u64, first: u64, second: u64) {
        let (site, range) = (site as u32, first..first.saturating_add(second));
        match self.subject.probes[site as usize] {
            Probe::Access { writes, .. } => self.program_access(site, range, writes),
            Probe::Enter(marked_loop) => self.enter(marked_loop, first),
            Probe::Variable(variable) => self.add_variable(variable, range),
            Probe::Gone(variable) if self.visit.is_none() => self.remove_variable(variable),
            Probe::Push(call) => self.blocks.stack.push(call),
            Probe::Pop(call) => {
                let stack = &mut self.blocks.stack;
                stack.truncate(stack.iter().rposition(|&open| open == call).unwrap_or(stack.len()));
            }
            Probe::Call(_) => self.begin_call(site, first),
            Probe::Argument(position) => self.add_argument(position, first),
            Probe::Returned(call) => self.end_call(call),
            Probe::Unseen(inst) => self.missed(&self.subject.optimised.name_of(inst)),
            probe => self.steer(probe),
        }
    }

    fn allocated(&mut self, address: u64, bytes: u64) {
        self.add_block(address..address + bytes);
    }

    fn freed(&mut self, address: u64, bytes: u64) {
        self.remove_block(address..address + bytes);
    }

    fn library_read(&mut self, address: u64, bytes: u64) {
        self.library_access(address..address.saturating_add(bytes), false);
    }

    fn library_wrote(&mut self, address: u64, bytes: u64) {
        self.library_access(address..address.saturating_add(bytes), true);
    }

    fn used(&mut self, resource: Resource, how: Use) {
        self.use_resource(resource, how);
    }

    fn missed(&mut self, what: &str) {
        if self.visit.is_some() && !self.seen.unseen.contains(what) {
            self.seen.unseen.insert(what.into());
        }
    }

    fn finish(&mut self) -> serde_json::Value {
        // The program has ended in a way that a pipeline would not wait for, or has jumped out of the loop.
        if let Some(visit) = self.visit.filter(|visit| !visit.is_ending) {
            let (marked, _) = &self.subject.census.loops[visit.marked_loop];
            let last = marked.markers[marked.markers.len() - 1].inst;
            self.seen.loops[visit.marked_loop]
                .stages
                .last_mut()
                .into_iter()
                .for_each(|stage| stage.leaves = Some(last));
        }
        self.seen.records = std::mem::take(&mut self.memory.records);
        self.seen.contexts = self.blocks.contexts.iter().map(|context| context.calls.clone()).collect();
        serde_json::json!(self.seen)
    }
}
