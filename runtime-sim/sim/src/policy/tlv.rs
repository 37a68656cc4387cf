//! The slides' rule: one queue, whose head a core passes over if the task's type is too vulnerable there.
//!
//! Where the slides leave a choice:
//! - A pair of type and core that has no entry yet counts as safe, or the table would never fill.
//! - An entry becomes the mean of itself and the new sample, as the slides' comment says; their code subtracts.
//! - Escapes are counted for each core, as in the slides' algorithm; their prose counts them for each task.
//! - An escaped task stays at the head of the queue.

use kerf_machine::{Machine, Tlv as Keys};

use super::{Choice, Core, Offer, Policy, Queue, Ready};
use crate::threads::{Sample, Word};

struct Tlv {
    keys: Keys,
    queue: Queue,
    /// By type, then by core.
    table: Vec<Vec<Entry<Option<f32>>>>,
    escapes: Vec<Entry<u32>>,
}

/// A value in L1.
struct Entry<T> {
    value: T,
    word: Word,
}

fn row<T: Default>(cores: usize) -> Vec<Entry<T>> {
    (0..cores).map(|_| Entry { value: T::default(), word: Word::new() }).collect()
}

pub fn new(machine: &Machine) -> Box<dyn Policy> {
    let (keys, escapes) = (machine.scheduler.tlv, row(machine.cores as usize));
    Box::new(Tlv { keys, queue: Queue::new(machine), table: Vec::new(), escapes })
}

impl Tlv {
    fn entry(&mut self, kind: usize, core: usize) -> &mut Entry<Option<f32>> {
        self.table.resize_with(self.table.len().max(kind + 1), || row(self.escapes.len()));
        &mut self.table[kind][core]
    }
}

impl Policy for Tlv {
    fn queued(&mut self, core: &Core, _: &Ready) {
        self.queue.update(core);
    }

    fn choose(&mut self, core: &Core, offer: &dyn Offer) -> Choice {
        let task = offer.oldest();
        self.queue.peek();
        core.work(self.keys.check);
        let entry = self.entry(task.kind, core.number);
        entry.word.touch();
        let is_exposed = entry.value.is_some_and(|tlv| f64::from(tlv) > self.keys.threshold);
        let escapes = &mut self.escapes[core.number];
        if is_exposed && escapes.value < self.keys.escapes {
            escapes.word.update();
            escapes.value += 1;
            return Choice::Escape { task, retry_after: self.keys.retry.into() };
        }
        escapes.word.touch();
        escapes.value = 0;
        self.queue.update(core);
        Choice::Take(task)
    }

    fn finished(&mut self, core: &Core, kind: usize, samples: &[Sample]) {
        for sample in samples.iter().filter(|sample| sample.instructions > 0) {
            core.work(self.keys.update);
            let (entry, tlv) = (
                self.entry(kind, sample.core),
                sample.errant_instructions as f32 / sample.instructions as f32,
            );
            entry.word.update();
            entry.value = Some(entry.value.map_or(tlv, |old| (old + tlv) / 2.0));
        }
    }
}
