//! A thread's running region: what it began with, and the way back there.

use std::ops::Range;

use super::FaultCounts;
use super::inputs::Inputs;
use super::journal::Journal;
use crate::cluster::SiteId;
use crate::engine::program::{copy, read, write};
use crate::engine::rewind::Snapshot;
use crate::layout::Slot;
use crate::threads::Sample;

/// The simulator's own words that describe a thread's stack.
const SLOTS: [Slot; 3] = [Slot::LOCALS, Slot::STACK_IN_USE, Slot::STACK_WRITTEN];

/// A stretch in an activation of a function.
#[derive(Clone, Copy, Default)]
pub struct Frame {
    pub site: SiteId,
    /// The end of what it may write of the host's stack.
    pub top: u64,
    pub returns_to: u64,
}

pub struct Region {
    pub snapshot: Snapshot,
    /// The one in which it began.
    pub frame: Frame,
    slots: [u64; 3],
    pub inputs: Inputs,
    /// What the thread had run when the present attempt began, and how many have failed.
    pub since: Sample,
    pub failures: u64,
    /// Its writes to memory that a checkpoint holds.
    pub saved: Journal,
    /// The writes since a fault, which stand for those still in the store buffer, and their number.
    pub buffered: Journal,
    pub buffered_stores: u64,
    /// The address of the length in each entry that it has added to the undo log.
    pub log: Vec<u64>,
}

impl Region {
    pub fn new(host_stack: Range<u64>) -> Self {
        Self {
            snapshot: Snapshot::new(host_stack),
            frame: Frame::default(),
            slots: [0; 3],
            inputs: Inputs::default(),
            since: Sample::default(),
            failures: 0,
            saved: Journal::default(),
            buffered: Journal::default(),
            buffered_stores: 0,
            log: Vec::new(),
        }
    }

    pub fn begin(&mut self, frame: Frame, stack_pointer: u64, cut: Option<SiteId>, now: Sample) {
        self.inputs = Inputs::at(cut);
        self.snapshot.take(stack_pointer, frame.top);
        (self.frame, self.since, self.failures) = (frame, now, 0);
        self.slots = SLOTS.map(|slot| read(slot.address()));
        self.saved.clear();
        self.log.clear();
    }

    /// Restores all but the host's stack and registers. Later writes are undone first.
    pub fn undo(&mut self, is_narrow: bool, counts: &mut FaultCounts) {
        self.inputs = Inputs::at(self.inputs.cut);
        self.buffered.undo();
        counts.discarded_stores += std::mem::take(&mut self.buffered_stores);
        counts.undone_entries += self.log.len() as u64;
        for length in self.log.drain(..).rev() {
            let (old, place) = (length - 16, length - 8);
            let address = if is_narrow { crate::firmware::of_pointer(read(place)) } else { read(place) };
            copy(address, old, read::<u8>(length).into());
        }
        self.saved.undo();
        SLOTS.iter().zip(self.slots).for_each(|(slot, value)| write(slot.address(), value));
    }
}
