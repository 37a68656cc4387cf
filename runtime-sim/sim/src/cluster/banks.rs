//! Which cycles of each bank of L1 are taken.
//!
//! A bank serves one access a cycle, and an access takes the first cycle that is free from when it is ready.
//! Given the accesses in the order of time, that is an arbiter that serves the oldest first. In any other
//! order the same cycles end up taken, and only who waits for whom differs.

use kerf_machine::L1;

/// The cycles in a row, one bit each.
const ROW_CYCLES: u64 = u64::BITS as u64;
/// Cores that are further apart than these rows reach do not meet.
const ROWS: u64 = 2048;

pub struct Banks {
    /// For each row, the time that it stands for over [`ROW_CYCLES`], then a word for the semaphores and
    /// one for each bank.
    words: Vec<u64>,
    row_words: usize,
    bank_bits: u32,
    last_bank: u64,
}

const SEMAPHORES: usize = 1;
const FIRST_BANK: usize = 2;

impl Banks {
    pub fn new(l1: &L1) -> Self {
        let row_words = FIRST_BANK + l1.banks as usize;
        Self {
            words: vec![0; ROWS as usize * row_words],
            row_words,
            bank_bits: l1.bank_bytes.ilog2(),
            last_bank: u64::from(l1.banks - 1),
        }
    }

    /// How long an access waits for the banks of its first byte and of the one `last_byte` further on.
    #[inline(always)]
    pub fn take(&mut self, address: u64, last_byte: u8, time: u64) -> u64 {
        let word = |address: u64| FIRST_BANK + (address >> self.bank_bits & self.last_bank) as usize;
        self.take_both(word(address), word(address.wrapping_add(last_byte.into())), time)
    }

    pub fn take_semaphores(&mut self, time: u64) -> u64 {
        self.take_both(SEMAPHORES, SEMAPHORES, time)
    }

    #[inline(always)]
    fn take_both(&mut self, first: usize, second: usize, ready: u64) -> u64 {
        let mut time = ready;
        loop {
            let span = time / ROW_CYCLES;
            let row = &mut self.words[(span % ROWS) as usize * self.row_words..][..self.row_words];
            if row[0] != span {
                reuse(row, span);
            }
            let free = !(row[first] | row[second]) & u64::MAX << (time % ROW_CYCLES);
            if free != 0 {
                let earliest = free & free.wrapping_neg();
                row[first] |= earliest;
                row[second] |= earliest;
                return span * ROW_CYCLES + u64::from(free.trailing_zeros()) - ready;
            }
            time = (span + 1) * ROW_CYCLES;
        }
    }
}

#[cold]
fn reuse(row: &mut [u64], span: u64) {
    row.fill(0);
    row[0] = span;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_queue_for_each_bank() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut banks = Banks::new(&L1 { bytes: 0, reserved_bytes: 0, banks: 4, bank_bytes: 4 });
        let (mut free_at, mut time) = ([0; 4], 0);
        for _ in 0..600_000 {
            let address = random.u64(..1 << 40);
            time += u64::from(random.u8(..100) < 26);
            let free = &mut free_at[(address / 4 % 4) as usize];
            let served = time.max(*free);
            *free = served + 1;
            assert_eq!(banks.take(address, 0, time), served - time);
        }
        assert!(time > ROWS * ROW_CYCLES);
    }

    #[test]
    fn a_wide_access_needs_both_of_its_banks() {
        let mut banks = Banks::new(&L1 { bytes: 0, reserved_bytes: 0, banks: 4, bank_bytes: 4 });
        let waits =
            [(4, 3), (0, 7), (0, 3), (0, 3), (8, 7)].map(|(address, last)| banks.take(address, last, 63));
        assert_eq!(waits, [0, 1, 0, 2, 0]);
    }
}
