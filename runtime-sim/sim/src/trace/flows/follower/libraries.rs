//! What libraries do: their accesses, the files that they use, and whether they could be given a buffer's version.
//!
//! A pipeline can only change the arguments of a call. So a library must reach a buffer through one, and must not
//! leave its address anywhere.

use std::ops::Range;

use kerf_ir::memory::Model;
use kerf_ir::stream::library::{self, Extent};
use rustc_hash::FxHashMap;

use super::blocks::Place;
use super::{Follower, Origin};
use crate::observer::{Resource, Use};
use crate::trace::flows::{Probe, Subject};
use crate::{engine, layout};

/// Each file stands for a byte from here on, where there is no memory.
const RESOURCES: u64 = 1 << 62;
/// A store of more bytes than this is a copy of the program's data.
const MOST_STORED: u64 = 32;

/// What is known of a function by its name.
#[derive(Clone, Copy, Default)]
struct Manner {
    reads: bool,
    writes: bool,
    /// It goes through the list of all streams, under a lock.
    lists_streams: bool,
    reports_errno: bool,
    reports_end: bool,
    frees: bool,
    /// The argument whose written bytes can be told from the call.
    exact: Option<(usize, Extent)>,
}

/// One that points to a buffer that could have versions.
struct Argument {
    position: usize,
    address: u64,
    place: Place,
}

pub struct Call {
    site: u32,
    stack: u64,
    arguments: Vec<Argument>,
    /// The words that it has stored, if there is an argument.
    stored: Vec<u64>,
}

pub struct Libraries {
    /// By site.
    manners: Vec<Manner>,
    pub calls: Vec<Call>,
    latest: u32,
    resources: FxHashMap<Resource, u64>,
    standard_output: Range<u64>,
}

impl Libraries {
    pub fn new(subject: &Subject) -> Self {
        let manner = |probe: &Probe| {
            let Probe::Call(inst) = *probe else { return None };
            let name = subject.optimised[subject.optimised.callee(inst)?].name.as_str();
            let (reads, writes) = Model::transfers(name);
            Some(Manner {
                reads,
                writes,
                lists_streams: ["fopen", "fopen64", "fdopen", "fclose", "tmpfile", "tmpfile64"]
                    .contains(&name),
                reports_errno: ["perror", "warn", "vwarn"].contains(&name),
                reports_end: library::reports_end(name).is_some(),
                frees: library::frees(name),
                exact: library::exact_write(name),
            })
        };
        let manners = subject.probes.iter().map(|probe| manner(probe).unwrap_or_default()).collect();
        let (calls, latest, resources) = Default::default();
        Self { manners, calls, latest, resources, standard_output: engine::standard_output() }
    }

    /// Whether the program itself is freeing a block.
    pub fn is_freeing(&self) -> bool {
        self.calls.last().is_some_and(|call| self.manners[call.site as usize].frees)
    }

    /// That of the call in progress, or else of the last.
    pub fn site(&self) -> u32 {
        self.calls.last().map_or(self.latest, |call| call.site)
    }
}

impl Follower<'_> {
    fn could_have_versions(&self, place: &Place) -> bool {
        let origin = place.buffer.map(|buffer| self.seen.buffers[buffer as usize].origin);
        matches!(origin, Some(Origin::Variable(_) | Origin::Heap { .. }))
    }

    pub(super) fn begin_call(&mut self, site: u32, stack: u64) {
        let calls = &mut self.libraries.calls;
        // One that threw has not returned.
        calls.truncate(calls.partition_point(|call| call.stack > stack));
        calls.push(Call { site, stack, arguments: Vec::new(), stored: Vec::new() });
        self.libraries.latest = site;
        let manner = self.libraries.manners[site as usize];
        if let Some(stage) = self.stage() {
            (stage.reads, stage.writes) =
                (stage.reads || manner.reads, stage.writes.or(manner.writes.then_some(site)));
        }
    }

    pub(super) fn add_argument(&mut self, position: usize, address: u64) {
        let place = self.locate(address);
        if self.could_have_versions(&place) {
            self.libraries
                .calls
                .last_mut()
                .into_iter()
                .for_each(|call| call.arguments.push(Argument { position, address, place: place.clone() }));
        }
    }

    pub(super) fn end_call(&mut self, site: u32) {
        let Libraries { calls, manners, .. } = &mut self.libraries;
        let at = calls.iter().rposition(|call| call.site == site).unwrap_or(calls.len());
        let Some(call) = calls.drain(at..).next().filter(|_| !manners[site as usize].reports_end) else {
            return;
        };
        for address in call.stored {
            if layout::HEAP.contains(&address) && !self.blocks.holds(address) {
                continue;
            }
            let value =
                u64::from_ne_bytes(engine::bytes_at(address..address + 8).try_into().unwrap_or_default());
            for Argument { place, .. } in call
                .arguments
                .iter()
                .filter(|Argument { place, .. }| (place.range.start..=place.range.end).contains(&value))
            {
                self.pin(place, call.site);
            }
        }
    }

    fn pin(&mut self, place: &Place, site: u32) {
        if let Some((visit, buffer)) = self.visit.zip(place.buffer) {
            self.seen.buffers[buffer as usize].pinned.entry(visit.stage).or_insert(site);
        }
    }

    pub(super) fn library_access(&mut self, range: Range<u64>, writes: bool) {
        let site = self.libraries.site();
        let in_own_frame = self
            .libraries
            .calls
            .last()
            .is_some_and(|call| (layout::STACK.start..call.stack).contains(&range.start));
        if range.is_empty() || in_own_frame {
            return;
        }
        let Some(visit) = self.visit else {
            let is_errno = range.start & !3 == engine::errno_address();
            if !is_errno || writes || self.libraries.manners[site as usize].reports_errno {
                self.program_access(site, range, writes);
            }
            return;
        };
        let (place, manner) = (self.place(site, range.start), self.libraries.manners[site as usize]);
        if let Some(call) =
            self.libraries.calls.last_mut().filter(|call| writes && !call.arguments.is_empty())
        {
            let words = (range.start.next_multiple_of(8)..range.end.saturating_sub(7)).step_by(8);
            call.stored.extend(
                words.take_while(|_| range.end - range.start <= MOST_STORED && manner.exact.is_none()),
            );
        }
        let Some(buffer) = place.buffer.map(|buffer| buffer as usize) else { return };
        match self.seen.buffers[buffer].origin {
            Origin::Errno if !writes && !manner.reports_errno => return,
            Origin::Library | Origin::Allocated(None) if manner.lists_streams || visit.is_ending => return,
            Origin::Library if writes && self.libraries.standard_output.contains(&range.start) => {
                self.use_resource(Resource::Output, Use::Write);
            }
            _ if self.could_have_versions(&place) => {
                let arguments = self.libraries.calls.last().into_iter().flat_map(|call| &call.arguments);
                let given = || arguments.clone().filter(|argument| argument.place.buffer == place.buffer);
                let is_given = given().next().is_some();
                let is_tracked = manner.exact.is_some_and(|(at, extent)| {
                    // `%n` and a token's end may go to another part of the same buffer.
                    let is_aside = matches!(extent, Extent::Printed(_) | Extent::Token)
                        && given().any(|other| other.position != at && other.address == range.start);
                    !is_aside && given().any(|argument| argument.position == at)
                });
                if writes && !is_tracked {
                    self.seen.buffers[buffer].untracked.entry(visit.stage).or_insert(site);
                }
                if !is_given {
                    self.pin(&place, site);
                }
            }
            _ => {}
        }
        if !self.memory.is_noted(range.clone(), writes) {
            self.touch(site, &place, range, writes);
        }
    }

    pub(super) fn use_resource(&mut self, resource: Resource, how: Use) {
        let (site, origin) = (
            self.libraries.site(),
            if resource == Resource::Output { Origin::Output } else { Origin::Files },
        );
        let Some(stage) = self.stage() else { return };
        stage.reads |= matches!(how, Use::Read | Use::Advance(true));
        stage.writes = stage.writes.or((how == Use::Write).then_some(site));
        let count = self.libraries.resources.len() as u64;
        let address = *self.libraries.resources.entry(resource).or_insert(RESOURCES + count);
        let place = Place { range: address..address + 1, buffer: self.buffer(origin, 1), generation: 0 };
        match how {
            Use::Renew => self.memory.forget(place.range),
            _ => self.follow(site, &place, place.range.clone(), matches!(how, Use::Write | Use::Advance(_))),
        }
    }
}
