//! Which buffer an address belongs to.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use kerf_ir::stream::flows::{MOST_AGES, Name};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Follower, SeenBuffer};
use crate::{engine, layout};

/// A longer chain of calls is not followed.
const MOST_CALLS: usize = 24;
/// In a larger block, noting every byte in the filter at once may cost more than it saves.
const MOST_YOUNG_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Origin {
    /// By position in the census, as are calls.
    Variable(usize),
    /// The same local in an outer call of its function.
    Outer(usize),
    Heap {
        context: usize,
        age: u32,
    },
    /// From before the loop, and one of too many, or from too deep.
    Many(usize),
    /// By the loop: by this call, or within a library.
    Allocated(Option<usize>),
    Errno,
    Library,
    Output,
    Files,
}

#[derive(Clone, Copy)]
struct Block {
    end: u64,
    origin: Origin,
    /// For the heap, how many came before it from its context.
    serial: u64,
}

#[derive(Default)]
pub struct Context {
    pub calls: Vec<usize>,
    count: u64,
    /// A bit for each of the latest blocks that has been freed where a pipeline would not know of it, by age.
    freed: u32,
}

/// Where an access went. It holds for the whole range, until a block goes or a loop begins.
#[derive(Clone, Default)]
pub struct Place {
    pub range: Range<u64>,
    /// `None` for a stack frame that begins and ends within a stage.
    pub buffer: Option<u32>,
    pub generation: u64,
}

pub struct Blocks {
    by_start: BTreeMap<u64, Block>,
    /// Where each variable was last seen, and whether it is still there.
    latest: Vec<Option<(u64, bool)>>,
    /// The calls in progress that may allocate.
    pub stack: Vec<usize>,
    pub contexts: Vec<Context>,
    context_numbers: FxHashMap<Vec<usize>, usize>,
    buffers: FxHashMap<(usize, Origin), u32>,
    /// The blocks that the present stage has allocated, by their starts, with their ends and sites.
    young: BTreeMap<u64, (u64, u32)>,
    young_bytes: u64,
    pub generation: u64,
    thread_storage: Range<u64>,
}

impl Blocks {
    pub fn new(variables: usize) -> Self {
        let (by_start, stack, contexts, context_numbers, buffers, young) = Default::default();
        Self {
            by_start,
            latest: vec![None; variables],
            stack,
            contexts,
            context_numbers,
            buffers,
            young,
            young_bytes: 0,
            generation: 1,
            thread_storage: engine::thread_storage(),
        }
    }

    /// A pipeline would take what is `dead` for its buffer.
    pub fn begin_visit(&mut self, stack: u64, dead: &mut BTreeSet<Origin>) {
        self.generation += 1;
        // Exceptions and jumps end frames without a word.
        let ended: Vec<_> = self
            .by_start
            .range(layout::STACK.start..stack.max(layout::STACK.start))
            .map(|block| *block.0)
            .collect();
        ended.into_iter().for_each(|start| self.remove(start));
        let gone =
            self.latest.iter().enumerate().filter(|(_, latest)| latest.is_some_and(|latest| !latest.1));
        dead.extend(gone.map(|(variable, _)| Origin::Variable(variable)));
        for (context, known) in self.contexts.iter().enumerate().filter(|(_, known)| known.freed != 0) {
            dead.extend(
                (0..MOST_AGES)
                    .filter(|age| known.freed >> age & 1 != 0)
                    .map(|age| Origin::Heap { context, age }),
            );
        }
    }

    fn insert(&mut self, range: Range<u64>, origin: Origin, serial: u64) {
        self.generation += 1;
        self.by_start.insert(range.start, Block { end: range.end, origin, serial });
    }

    fn remove(&mut self, start: u64) {
        self.generation += 1;
        match self.by_start.remove(&start) {
            Some(Block { origin: Origin::Variable(variable), .. })
                if self.latest[variable] == Some((start, true)) =>
            {
                self.latest[variable] = Some((start, false));
            }
            Some(Block { origin: Origin::Heap { context, .. }, serial, .. }) => {
                let context = &mut self.contexts[context];
                context.freed |= 1u32.checked_shl((context.count - 1 - serial).min(32) as u32).unwrap_or(0);
            }
            _ => {}
        }
    }

    pub fn holds(&self, address: u64) -> bool {
        self.by_start.range(..=address).next_back().is_some_and(|(_, block)| address < block.end)
    }

    fn find(&self, address: u64, telling: impl Fn(&[usize]) -> usize) -> (Range<u64>, Option<Origin>) {
        let below = self.by_start.range(..=address).next_back();
        if let Some((&start, block)) = below.filter(|(_, block)| address < block.end) {
            let origin = match block.origin {
                Origin::Variable(variable) if self.latest[variable] != Some((start, true)) => {
                    Origin::Outer(variable)
                }
                Origin::Heap { context, .. } => match self.contexts[context].count - 1 - block.serial {
                    age if age < MOST_AGES.into() => Origin::Heap { context, age: age as u32 },
                    _ => Origin::Many(telling(&self.contexts[context].calls)),
                },
                origin => origin,
            };
            return (start..block.end, Some(origin));
        }
        let errno = engine::errno_address();
        let (area, origin) = match address {
            _ if layout::STACK_AREA.contains(&address) => (layout::STACK_AREA, None),
            _ if address < layout::DATA.start => (0..layout::DATA.start, None),
            _ if address & !3 == errno => (errno..errno + 4, Some(Origin::Errno)),
            // Each worker has its own.
            _ if self.thread_storage.contains(&address) => (address..address + 1, None),
            _ => (address..address + 1, Some(Origin::Library)),
        };
        let above = self.by_start.range(address..).next().map_or(u64::MAX, |block| *block.0);
        (area.start.max(below.map_or(0, |block| block.1.end))..area.end.min(above), origin)
    }
}

impl Follower<'_> {
    pub(super) fn buffer(&mut self, origin: Origin, bytes: u64) -> Option<u32> {
        let (marked_loop, buffers) = (self.visit?.marked_loop, &mut self.seen.buffers);
        let number = *self.blocks.buffers.entry((marked_loop, origin)).or_insert_with(|| {
            let (freed, pinned, untracked) = Default::default();
            buffers.push(SeenBuffer { marked_loop, origin, bytes, freed, pinned, untracked });
            buffers.len() as u32 - 1
        });
        buffers[number as usize].bytes = buffers[number as usize].bytes.max(bytes);
        Some(number)
    }

    /// Outside a loop it has no buffer.
    pub(super) fn locate(&mut self, address: u64) -> Place {
        let (range, origin) = self.blocks.find(address, |calls| self.subject.census.telling(calls));
        let buffer = origin.and_then(|origin| self.buffer(origin, range.end - range.start));
        Place { range, buffer, generation: self.blocks.generation }
    }

    pub(super) fn add_variable(&mut self, variable: usize, range: Range<u64>) {
        let is_scoped = matches!(self.subject.census.variables[variable].name, Name::Scoped { .. });
        // Any other that begins within a loop belongs to a stage's own call.
        if range.is_empty() || self.visit.is_some() != is_scoped || self.depth > 0 {
            return;
        }
        let overlaps = |block: &(&u64, &Block)| block.1.end > range.start;
        let covered: Vec<_> = self
            .blocks
            .by_start
            .range(..range.end)
            .rev()
            .take_while(overlaps)
            .map(|block| *block.0)
            .collect();
        covered.into_iter().for_each(|start| self.blocks.remove(start));
        self.memory.forget(range.clone());
        if matches!(self.subject.census.variables[variable].name, Name::ThreadLocal(_)) {
            self.thread_locals.push((variable, range.start, engine::bytes_at(range.clone())));
        }
        self.blocks.latest[variable] = Some((range.start, true));
        self.blocks.insert(range, Origin::Variable(variable), 0);
    }

    pub(super) fn remove_variable(&mut self, variable: usize) {
        let Some((start, true)) = self.blocks.latest[variable] else { return };
        self.memory.forget(start..self.blocks.by_start[&start].end);
        self.blocks.remove(start);
        // A pipeline's record of it is cleared here too.
        self.blocks.latest[variable] = None;
    }

    pub(super) fn add_block(&mut self, range: Range<u64>) {
        let stack = &self.blocks.stack;
        let by_program = stack.last().is_some_and(|&call| self.subject.census.calls[call].allocates);
        let telling = by_program.then(|| self.subject.census.telling(stack));
        let recurs = || (1..stack.len()).any(|at| stack[..at].contains(&stack[at]));
        let (origin, serial) = match telling {
            _ if self.visit.is_some() => (Origin::Allocated(telling), 0),
            None => (Origin::Library, 0),
            Some(call) if stack.len() > MOST_CALLS || recurs() => (Origin::Many(call), 0),
            Some(_) => {
                let Blocks { stack, contexts, context_numbers, .. } = &mut self.blocks;
                let context = context_numbers.get(stack).copied().unwrap_or_else(|| {
                    context_numbers.insert(stack.clone(), contexts.len());
                    contexts.push(Context { calls: stack.clone(), ..Context::default() });
                    contexts.len() - 1
                });
                let known = &mut contexts[context];
                (known.count, known.freed) = (known.count + 1, known.freed << 1);
                (Origin::Heap { context, age: 0 }, known.count - 1)
            }
        };
        self.blocks.insert(range.clone(), origin, serial);
        // Nothing that its own stage does to a new block can depend on anything.
        if self.visit.is_some() && range.end - range.start <= MOST_YOUNG_BYTES {
            self.memory.note(range.clone(), true);
            self.blocks.young.insert(range.start, (range.end, self.libraries.site()));
            self.blocks.young_bytes += range.end - range.start;
            let held = self.blocks.young_bytes;
            self.stage().into_iter().for_each(|stage| stage.allocated = stage.allocated.max(held));
        }
    }

    /// Those that outlive their stage count as written by it throughout.
    pub(super) fn settle_young_blocks(&mut self) {
        self.blocks.young_bytes = 0;
        for (start, (end, site)) in std::mem::take(&mut self.blocks.young) {
            let place = self.locate(start);
            self.follow(site, &place, start..end, true);
        }
    }

    pub(super) fn remove_block(&mut self, range: Range<u64>) {
        if let Some((end, _)) = self.blocks.young.remove(&range.start) {
            self.blocks.young_bytes -= end - range.start;
        } else if !range.is_empty() {
            let (place, site) = (self.locate(range.start), self.libraries.site());
            if let Some(buffer) = place.buffer.filter(|_| self.visit.is_some_and(|visit| !visit.is_ending)) {
                self.seen.buffers[buffer as usize].freed = Some(site);
                self.follow(site, &place, range.clone(), true);
            }
            self.memory.forget(range.clone());
        }
        self.blocks.generation += 1;
        match self.libraries.is_freeing() {
            true => _ = self.blocks.by_start.remove(&range.start),
            false => self.blocks.remove(range.start),
        }
    }
}
