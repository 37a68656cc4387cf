//! What some bytes of memory held before they were first written.

use rustc_hash::FxHashMap;

use crate::engine::program::{read, write};

/// Emptying a table takes as long as it once was, so a larger one is dropped.
const MOST_KEPT_WORDS: usize = 256;

#[derive(Default)]
pub struct Journal {
    /// For each aligned word, the bits that have been noted and their values. The others may be another thread's.
    words: FxHashMap<u64, (u64, u64)>,
}

impl Journal {
    /// Comes before the write. If the address is bad, this crashes with the journal still whole.
    pub fn note(&mut self, address: u64, bytes: u64) {
        let (mut at, end) = (address, address.saturating_add(bytes));
        while at < end {
            let (word, length) = (at & !7, (8 - at % 8).min(end - at));
            let bits = u64::MAX >> (64 - 8 * length) << (8 * (at % 8));
            let present = std::hint::black_box(read::<u64>(word));
            let (noted, old) = self.words.entry(word).or_default();
            *old |= present & bits & !*noted;
            *noted |= bits;
            at += length;
        }
    }

    pub fn undo(&mut self) {
        for (&word, &(noted, old)) in &self.words {
            // A write that was noted may have been refused.
            let present = read::<u64>(word);
            if present & noted != old {
                write(word, present & !noted | old);
            }
        }
        self.clear();
    }

    pub fn clear(&mut self) {
        match self.words.capacity() > MOST_KEPT_WORDS {
            true => self.words = FxHashMap::default(),
            false => self.words.clear(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn undoes_the_noted_bytes_and_no_others() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut memory: [u64; 8] = std::array::from_fn(|_| random.u64(..));
            let start = memory.as_mut_ptr() as u64;
            let (mut expected, mut journal) = (read::<[u8; 64]>(start), Journal::default());
            let mut is_noted = [false; 64];
            for _ in 0..6 {
                let (at, bytes) = (random.usize(..44), random.usize(..20));
                journal.note(start + at as u64, bytes as u64);
                is_noted[at..at + bytes].fill(true);
                (at..at + bytes).for_each(|at| write(start + at as u64, random.u8(..)));
            }
            for at in (0..64).filter(|&at| !is_noted[at]) {
                expected[at] = random.u8(..);
                write(start + at as u64, expected[at]);
            }
            journal.undo();
            assert_eq!(read::<[u8; 64]>(start), expected);
        }
    }
}
