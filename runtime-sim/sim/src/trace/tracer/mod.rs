//! Follows a run from inside the child, and records its dependences and its writes after exposed reads.

mod frames;
mod objects;

use std::collections::BTreeSet;
use std::hash::Hash;

use kerf_ir::graph::Kind;
use kerf_ir::{InstId, Table};
use rustc_hash::FxHashMap;

use super::history::{ExposedRead, History};
use super::observations::{Dependence, Observations, Occurrences, Storage, WriteAfterRead};
use super::position::Position;
use super::probes::{Access, Probe};
use super::shadow::{MOST_BYTES, Shadow};
use super::{Checks, Subject};
use crate::{Observer, layout};
use frames::Frames;
use objects::Objects;

pub struct Tracer<'a> {
    subject: &'a Subject,
    checks: Checks,
    /// No cut saves the stack.
    stack_persists: bool,
    frames: Frames<'a>,
    objects: Objects,
    shadow: Shadow<History>,
    /// When the present region began.
    region: u64,
    regions: u64,
    /// The address that the latest read began at.
    last_read: u64,
    dependences: Tally<Dependence>,
    clobbers: Tally<WriteAfterRead>,
    executed: Table<InstId, bool>,
    unseen: BTreeSet<String>,
}

/// How an access counts for regions.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Program,
    /// The write of an `llvm.memmove`, which conflicts with its own read.
    Move,
    /// The write of a copy onto itself, which changes nothing.
    SelfCopy,
    Library,
}

impl<'a> Tracer<'a> {
    pub fn new(subject: &'a Subject, checks: Checks) -> Self {
        Self {
            subject,
            checks,
            stack_persists: (checks.regions || checks.strictly) && subject.program.reexecutes(),
            frames: Frames::new(subject),
            objects: Objects::default(),
            shadow: Shadow::new(),
            region: 1,
            regions: 1,
            last_read: 0,
            dependences: Tally::default(),
            clobbers: Tally::default(),
            executed: Table::filled(subject.program.insts.ids(), false),
            unseen: BTreeSet::new(),
        }
    }

    fn begin(&mut self, inst: InstId) {
        self.executed[inst] = true;
        self.frames.begin(inst);
    }

    fn cut(&mut self) {
        if !self.frames.top().in_hook && !self.checks.ideal_regions {
            self.begin_region();
        }
    }

    fn begin_region(&mut self) {
        self.region = self.frames.tick();
        self.regions += 1;
    }

    fn program_access(&mut self, Access { inst, writes, continues }: Access, address: u64, bytes: u64) {
        let is_copy = || self.subject.program.calls_intrinsic(inst, &["memcpy", "memmove"]);
        let origin = match writes && continues && is_copy() {
            true if address == self.last_read => Origin::SelfCopy,
            true => Origin::Move,
            false => Origin::Program,
        };
        if !continues {
            self.begin(inst);
        }
        if !writes {
            self.last_read = address;
        }
        self.access(address, bytes, writes, origin);
    }

    fn access(&mut self, address: u64, bytes: u64, writes: bool, origin: Origin) {
        let Self { frames, objects, dependences, clobbers, region, checks, stack_persists, .. } = self;
        let top = frames.top();
        // Constants are never written, and the slots below them are the simulator's.
        let is_constant = address < layout::CONSTANTS.end;
        let Some(end) = address.checked_add(bytes).filter(|_| bytes <= MOST_BYTES) else { return };
        if is_constant || top.in_hook || frames.is_outside_program() {
            return;
        }
        let on_stack = layout::STACK_AREA.contains(&address);
        let Some(born) = (if on_stack { frames.birth(address) } else { Some(0) }) else { return };

        let by_library = origin == Origin::Library;
        let operation = top.library_call.unwrap_or(top.position.time);
        // What a library does after a cut in its callback cannot be cut off from that region.
        let is_leftover = by_library && top.position.time < *region && !checks.ideal_regions;
        // A frame that is younger than the region holds none of its inputs, but may overwrite an older frame's.
        let persists = match stack_persists {
            true => !on_stack || writes || born < *region,
            false => !on_stack && !objects.is_saved(&self.subject.program, address),
        };
        let in_region = (checks.regions || checks.ideal_regions)
            && persists
            && !is_leftover
            && origin != Origin::SelfCopy;
        if !in_region && !checks.dependences {
            return;
        }
        let mut needs_cut = false;
        self.shadow.update(address..end, |history, address| {
            let storage = || objects.storage(frames, address);
            if history.time < born {
                history.forget_dependences();
            }
            history.time = frames.now();
            if checks.dependences {
                depend(history, writes, frames, dependences, storage);
            }
            if in_region
                && (history.region != *region || checks.strictly && !writes && history.exposed.is_none())
            {
                history.region = *region;
                history.exposed =
                    (!writes).then_some(ExposedRead { inst: top.position.inst, operation, by_library });
            } else if let Some(read) = history.exposed.filter(|_| in_region && writes)
                && (read.operation != operation || origin == Origin::Move && top.library_call.is_none())
            {
                let in_library_state = read.by_library && by_library && objects::is_library_state(address);
                let clobber = WriteAfterRead { read: read.inst, write: top.position.inst, in_library_state };
                match checks.ideal_regions {
                    true => needs_cut = true,
                    false => clobbers.add(clobber, top.position.time, &[], storage),
                }
            }
        });
        if needs_cut {
            self.begin_region();
            self.shadow
                .update(address..end, |history, _| (history.region, history.exposed) = (self.region, None));
        }
    }
}

/// Records what the present access depends on, and adds it to the history.
fn depend(
    history: &mut History,
    writes: bool,
    frames: &Frames,
    dependences: &mut Tally<Dependence>,
    storage: impl Fn() -> Storage,
) {
    let mut record = |earlier: &mut Position, kind| {
        earlier.lift();
        let depth = earlier.activation.depth;
        let later = frames.position(depth);
        // At depth 0 no function holds both, as for a constructor and `main`.
        if depth > 0 && earlier.time != later.time && !earlier.interrupted && !later.interrupted {
            let (level, distances) = earlier.level(later);
            let dependence = Dependence { from: earlier.inst, to: later.inst, kind, level };
            dependences.add(dependence, later.time, &distances, &storage);
        }
    };
    if let Some(write) = &mut history.write {
        record(write, if writes { Kind::Output } else { Kind::Flow });
    }
    if writes {
        history.reads.iter_mut().for_each(|read| record(read, Kind::Anti));
        history.set_write(&frames.top().position);
    } else {
        history.add_read(&frames.top().position, |depth| frames.position(depth));
    }
}

/// The occurrences of each thing seen, in the order of their first.
struct Tally<K> {
    index: FxHashMap<K, usize>,
    entries: Vec<(K, Occurrences)>,
}

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self { index: FxHashMap::default(), entries: Vec::new() }
    }
}

impl<K: Copy + Eq + Hash> Tally<K> {
    fn add(&mut self, key: K, time: u64, distances: &[i64], storage: impl FnOnce() -> Storage) {
        let at = *self.index.entry(key).or_insert_with(|| {
            let distances = distances.iter().map(|&distance| [distance; 2]).collect();
            self.entries.push((key, Occurrences { count: 1, time, distances, storage: storage() }));
            self.entries.len() - 1
        });
        let known = &mut self.entries[at].1;
        known.count += u64::from(known.time != time);
        known.time = time;
        for ([least, greatest], &distance) in known.distances.iter_mut().zip(distances) {
            (*least, *greatest) = (distance.min(*least), distance.max(*greatest));
        }
    }

    fn take(&mut self, objects: &Objects) -> Vec<(K, Occurrences)> {
        self.entries.iter_mut().for_each(|(_, seen)| seen.storage = objects.with_global(seen.storage));
        std::mem::take(&mut self.entries)
    }
}

impl Observer for Tracer<'_> {
    fn event(&mut self, site: u64, first: u64, second: u64) {
        let (program, range) = (&self.subject.program, first..first.saturating_add(second));
        match self.subject.probes[site as usize] {
            Probe::Access(access) => self.program_access(access, first, second),
            Probe::Enter(function) => {
                // A direct call has made its cut already, and only one through a pointer has not.
                if program[function].is_hook() && !program.is_cut(self.frames.top().position.inst) {
                    self.cut();
                }
                self.frames.enter(function, first, second);
            }
            Probe::Leave => self.frames.leave(first, &mut self.shadow),
            Probe::Arrive(block) => self.frames.resume(first, block, true, &mut self.shadow),
            Probe::Returned(block) => self.frames.resume(first, block, false, &mut self.shadow),
            Probe::Call(inst) => {
                self.begin(inst);
                self.frames.set_stack_pointer(first);
            }
            Probe::Cut => self.cut(),
            Probe::Local { alloca, reused } => {
                if reused {
                    self.shadow.forget(range.clone());
                }
                self.frames.add_local(range, Storage::Local(alloca, 0), reused);
            }
            Probe::Byval(param) => self.frames.add_local(range, Storage::Byval(param, 0), false),
            Probe::Global(global) => self.objects.add_global(range, global),
            Probe::Unseen(intrinsic) => self.missed(&program[intrinsic].name),
        }
    }

    fn allocated(&mut self, address: u64, bytes: u64) {
        self.shadow.forget(address..address + bytes);
        if !self.frames.is_outside_program() {
            self.objects.add_block(address..address + bytes, self.frames.top().position.inst);
        }
    }

    fn freed(&mut self, address: u64, bytes: u64) {
        self.library_wrote(address, bytes);
        self.objects.remove_block(address);
    }

    fn library_read(&mut self, address: u64, bytes: u64) {
        self.access(address, bytes, false, Origin::Library);
    }

    fn library_wrote(&mut self, address: u64, bytes: u64) {
        self.access(address, bytes, true, Origin::Library);
    }

    fn missed(&mut self, what: &str) {
        if !self.unseen.contains(what) {
            self.unseen.insert(what.into());
        }
    }

    fn finish(&mut self) -> serde_json::Value {
        let mut dependences = self.dependences.take(&self.objects);
        dependences.sort_unstable_by_key(|&(dependence, _)| dependence);
        serde_json::json!(Observations {
            dependences,
            clobbers: self.clobbers.take(&self.objects),
            executed: self.executed.iter().filter(|&(_, &ran)| ran).map(|(inst, _)| inst).collect(),
            regions: self.regions,
            unseen: std::mem::take(&mut self.unseen),
        })
    }
}
