//! Who last wrote each byte and who has read it since, and the dependences that follow.

use std::ops::Range;

use kerf_ir::stream::flows::Point;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::blocks::Place;
use super::{Follower, Origin, Visit};
use crate::engine::Filter;
use crate::trace::flows::accesses::{READ, WRITTEN};
use crate::trace::shadow::{MOST_BYTES, PAGE, Shadow};

/// Iteration 0 is never.
#[derive(Clone, Default)]
struct Cell {
    written: u32,
    write_site: u32,
    buffer: u32,
    read: u32,
    /// By position in [`ReadSites`].
    read_sites: u32,
    /// The stages that have read it since the write: before iteration `read`, and in it.
    earlier: u16,
    current: u16,
    writer: u8,
}

type Sites = [u32; u16::BITS as usize];

/// Where each stage last read a byte. Many bytes have the same answer, so a cell holds only its number.
struct ReadSites {
    all: Vec<Sites>,
    numbers: FxHashMap<Sites, u32>,
    /// For each site, the number and the stage that it last met, and the number that followed.
    latest: Vec<Option<(u32, usize, u32)>>,
}

impl ReadSites {
    fn with(&mut self, old: u32, stage: usize, site: u32) -> u32 {
        let latest = &mut self.latest[site as usize];
        if let Some((_, _, new)) = latest.filter(|latest| (latest.0, latest.1) == (old, stage)) {
            return new;
        }
        let mut sites = self.all[old as usize];
        sites[stage] = site;
        let new = *self.numbers.entry(sites).or_insert_with(|| {
            self.all.push(sites);
            self.all.len() as u32 - 1
        });
        *latest = Some((old, stage, new));
        new
    }
}

/// What an access found. The same kind at one site makes one record.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Finding {
    pub site: u32,
    pub buffer: u32,
    pub writes: bool,
    pub to: Point,
    /// Where the last write was, whether in an earlier iteration, and whether in the first.
    pub from: Point,
    pub carried: bool,
    pub from_first: bool,
    /// For a write, the stages that had read the value: in earlier iterations, and in this one.
    pub readers: [u16; 2],
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub finding: Finding,
    pub write_site: u32,
    /// By stage.
    pub read_sites: Sites,
    pub span: [u64; 2],
    pub bytes: u64,
}

/// What a site met last time, which it is likely to meet again.
#[derive(Clone, Default)]
struct Habit {
    place: Place,
    record: usize,
    note: usize,
}

pub struct Memory {
    shadow: Shadow<Cell>,
    filter: Filter,
    /// What is not zero in the filter.
    notes: Vec<Range<u64>>,
    habits: Vec<Habit>,
    read_sites: ReadSites,
    pub records: Vec<Record>,
    record_numbers: FxHashMap<Finding, usize>,
}

impl Memory {
    pub fn new(filter: Filter, sites: usize) -> Self {
        let (notes, records, record_numbers) = Default::default();
        Self {
            shadow: Shadow::new(),
            filter,
            notes,
            habits: vec![Habit::default(); sites],
            read_sites: ReadSites {
                all: vec![Sites::default()],
                numbers: FxHashMap::default(),
                latest: vec![None; sites],
            },
            records,
            record_numbers,
        }
    }

    pub fn clear_filter(&mut self) {
        for range in self.notes.drain(..) {
            self.filter.of(range).into_iter().for_each(|notes| notes.fill(0));
        }
    }

    pub fn is_noted(&mut self, range: Range<u64>, writes: bool) -> bool {
        let wanted = if writes { WRITTEN } else { READ };
        self.filter.of(range).is_some_and(|notes| notes.iter().fold(wanted, |all, note| all & note) != 0)
    }

    pub fn note(&mut self, range: Range<u64>, writes: bool) {
        self.note_beside(range, writes, self.notes.len().wrapping_sub(1));
    }

    /// Returns the note that covers the range, which is `near` if that could be extended.
    fn note_beside(&mut self, range: Range<u64>, writes: bool, near: usize) -> usize {
        let Some(notes) = self.filter.of(range.clone()) else { return near };
        notes.iter_mut().for_each(|note| *note |= if writes { READ | WRITTEN } else { READ });
        match self.notes.get_mut(near).filter(|known| range.start <= known.end && known.start <= range.end) {
            Some(known) => *known = known.start.min(range.start)..known.end.max(range.end),
            None => {
                self.notes.push(range);
                return self.notes.len() - 1;
            }
        }
        near
    }

    pub fn forget(&mut self, range: Range<u64>) {
        self.shadow.forget(range.clone());
        self.filter
            .of(range)
            .into_iter()
            .filter(|notes| notes.len() <= PAGE as usize)
            .for_each(|notes| notes.fill(0));
    }
}

impl Cell {
    /// Adds an access to the history. Returns where the value came from and who had read it, unless that is no news.
    fn access(&mut self, visit: Visit, now: u32, site: u32, writes: bool) -> Option<(Point, [u16; 2])> {
        if self.read != now {
            self.earlier = if self.read < visit.first { 0 } else { self.earlier | self.current };
            (self.current, self.read) = (0, now);
        }
        let (own, is_own) =
            (1 << visit.stage, self.written == now && usize::from(self.writer) == visit.stage);
        let from = if self.written < visit.first { Point::Before } else { Point::Stage(self.writer.into()) };
        if writes {
            let readers = [std::mem::take(&mut self.earlier), std::mem::take(&mut self.current) & !own];
            (self.written, self.writer, self.write_site) = (now, visit.stage as u8, site);
            self.read_sites = 0;
            return (!is_own).then_some((from, readers));
        }
        (!is_own && (self.current & own == 0 || visit.is_ending)).then_some(())?;
        self.current |= own;
        Some((from, [0; 2]))
    }
}

impl Follower<'_> {
    pub(super) fn program_access(&mut self, site: u32, range: Range<u64>, writes: bool) {
        if range.end - range.start > MOST_BYTES || self.memory.is_noted(range.clone(), writes) {
            return;
        }
        let page = range.start / PAGE * PAGE..(range.start / PAGE + 1) * PAGE;
        if self.visit.is_none() && range.end <= page.end && self.memory.shadow.is_blank(page.start) {
            return self.memory.note(page, true);
        }
        let place = self.place(site, range.start);
        if let Some((visit, buffer)) = self.visit.zip(place.buffer) {
            let is_errno = self.seen.buffers[buffer as usize].origin == Origin::Errno;
            self.seen.loops[visit.marked_loop].uses_errno |= is_errno && !visit.is_ending;
        }
        self.touch(site, &place, range, writes);
    }

    pub(super) fn place(&mut self, site: u32, address: u64) -> Place {
        let known = &self.memory.habits[site as usize].place;
        if known.generation != self.blocks.generation || !known.range.contains(&address) {
            self.memory.habits[site as usize].place = self.locate(address);
        }
        self.memory.habits[site as usize].place.clone()
    }

    pub(super) fn touch(&mut self, site: u32, place: &Place, range: Range<u64>, writes: bool) {
        self.follow(site, place, range.clone(), writes);
        let near = self.memory.habits[site as usize].note;
        self.memory.habits[site as usize].note = self.memory.note_beside(range, writes, near);
    }

    /// Records what an access depends on, and adds it to the history.
    pub(super) fn follow(&mut self, site: u32, place: &Place, range: Range<u64>, writes: bool) {
        let (visit, now) = (self.visit, self.iteration);
        let Memory { shadow, habits, read_sites, records, record_numbers, .. } = &mut self.memory;
        match visit {
            Some(_) if place.buffer.is_none() => return,
            None if writes => return shadow.forget(range),
            None if (range.start / PAGE..range.end.div_ceil(PAGE))
                .all(|page| shadow.is_blank(page * PAGE)) =>
            {
                return;
            }
            _ => {}
        }
        shadow.update_runs(range, |cell, run| {
            let before = cell.clone();
            let mut record = |finding: Finding| {
                let habit = &mut habits[site as usize].record;
                let span = [run.start, run.end].map(|address| address.wrapping_sub(place.range.start));
                if records.get(*habit).is_none_or(|known| known.finding != finding) {
                    *habit = *record_numbers.entry(finding).or_insert_with(|| {
                        let (write_site, read_sites) =
                            (before.write_site, read_sites.all[before.read_sites as usize]);
                        records.push(Record { finding, write_site, read_sites, span, bytes: 0 });
                        records.len() - 1
                    });
                }
                let known = &mut records[*habit];
                known.span = [known.span[0].min(span[0]), known.span[1].max(span[1])];
                known.bytes += run.end - run.start;
            };
            let (from, to) = (Point::Stage(before.writer.into()), Point::After);
            let finding = Finding {
                site,
                buffer: before.buffer,
                writes,
                to,
                from,
                carried: false,
                from_first: false,
                readers: [0; 2],
            };
            if !writes && before.written != 0 && visit.is_none_or(|visit| before.written < visit.first) {
                record(finding);
            }
            let Some((visit, buffer)) = visit.zip(place.buffer) else { return };
            if let Some((from, readers)) =
                cell.access(visit, now, site, writes).filter(|_| !(writes && visit.is_ending))
            {
                let carried = from != Point::Before && before.written != now;
                let from_first = carried && before.written == visit.first;
                record(Finding { buffer, to: visit.point(), from, carried, from_first, readers, ..finding });
                if !writes {
                    cell.read_sites = read_sites.with(cell.read_sites, visit.stage, site);
                }
            }
            if writes {
                cell.buffer = buffer;
            }
        });
    }
}
