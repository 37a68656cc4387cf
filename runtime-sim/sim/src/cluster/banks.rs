//! Which cycles of each bank of L1 are taken.
//!
//! A bank serves one access a cycle, and an access takes the first cycle that is free from when it is ready.
//! Given the accesses in the order of time, that is an arbiter that serves the oldest first. In any other
//! order the same cycles end up taken, and only who waits for whom differs.

use super::sites::Access;

/// The cycles that are cleared together.
const ROW_CYCLES: u64 = 1024;
/// Cores that are further apart than these rows reach do not meet.
const ROWS: usize = 128;
const WORD_BITS: u64 = u64::BITS as u64;

/// The banks that an access takes, as bits from that of its first byte.
pub const NARROW: u8 = 0b1;
pub const WIDE: u8 = 0b11;
/// The most bytes of a narrow access, and the fewest of a bank.
pub const NARROW_BYTES: u64 = 4;

pub struct Banks {
    /// The time that each row stands for, over [`ROW_CYCLES`].
    spans: [u64; ROWS],
    /// For each cycle, a bit for each bank.
    words: Vec<u64>,
    banks: u64,
    byte_bits: u32,
    widest: u8,
    /// The rows from that of the latest access until this time are the right ones.
    ready_until: u64,
}

impl Banks {
    /// Both numbers are powers of two.
    pub fn new(banks: u32, bank_bytes: u32) -> Self {
        Self {
            spans: [0; ROWS],
            words: vec![0; ROWS * (ROW_CYCLES / WORD_BITS) as usize * banks as usize],
            banks: banks.into(),
            byte_bits: bank_bytes.ilog2(),
            widest: if banks > 1 && u64::from(bank_bytes) == NARROW_BYTES { WIDE } else { NARROW },
            ready_until: 0,
        }
    }

    /// Must precede an access that is earlier than the one before.
    pub fn rewind(&mut self) {
        self.ready_until = 0;
    }

    #[cold]
    fn prepare(&mut self, from: u64, until: u64) {
        let row_words = self.words.len() / ROWS;
        for span in (from / ROW_CYCLES..=until / ROW_CYCLES).take(ROWS) {
            let row = span as usize % ROWS;
            if std::mem::replace(&mut self.spans[row], span) != span {
                self.words[row * row_words..][..row_words].fill(0);
            }
        }
        self.ready_until = (until / ROW_CYCLES + 1) * ROW_CYCLES;
    }

    #[inline(always)]
    fn try_take(&mut self, address: u64, width: u8, time: u64) -> bool {
        let bit = time.wrapping_mul(self.banks) | (address >> self.byte_bits & (self.banks - 1));
        let at = (bit / WORD_BITS) as usize & (self.words.len() - 1);
        let (taken, wanted) = (self.words[at], u64::from(width & self.widest) << (bit % WORD_BITS));
        if taken & wanted != 0 {
            return false;
        }
        self.words[at] = taken | wanted;
        true
    }

    /// Serves the accesses of a stretch that begins at `start`, up to the first that would have to wait or that
    /// `is_here` refuses. Returns that one and those after it.
    #[inline(never)]
    pub fn take_on_time<'a>(
        &mut self,
        mut accesses: &'a [Access],
        record: &[u64],
        start: u64,
        is_here: impl Fn(u64) -> bool,
    ) -> &'a [Access] {
        let end = start + accesses.last().map_or(0, |last| u64::from(last.cycle));
        if end >= self.ready_until {
            self.prepare(start, end);
        }
        assert!(!self.words.is_empty());
        while let [access, rest @ ..] = accesses {
            let address = access.address(record);
            if !(is_here(address) && self.try_take(address, access.width, start + u64::from(access.cycle))) {
                break;
            }
            accesses = rest;
        }
        accesses
    }

    /// How long an access waits.
    pub fn take(&mut self, address: u64, width: u8, ready: u64) -> u64 {
        let mut time = ready;
        loop {
            if time >= self.ready_until {
                self.prepare(time, time);
            }
            if self.try_take(address, width, time) {
                return time - ready;
            }
            time += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_queue_for_each_bank() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut banks = Banks::new(4, 4);
        let (mut free_at, mut time) = ([0; 4], 0);
        for _ in 0..600_000 {
            let address = random.u64(..1 << 40);
            time += u64::from(random.u8(..100) < 26);
            let free = &mut free_at[(address / 4 % 4) as usize];
            let served = time.max(*free);
            *free = served + 1;
            banks.rewind();
            let access = [Access { offset: 0, cycle: 0, word: 0, width: NARROW }];
            let is_on_time = banks.take_on_time(&access, &[address], time, |_| true).is_empty();
            assert_eq!(if is_on_time { 0 } else { banks.take(address, NARROW, time) }, served - time);
        }
        assert!(time > ROWS as u64 * ROW_CYCLES);
    }

    #[test]
    fn a_wide_access_needs_both_of_its_banks() {
        let mut banks = Banks::new(4, 4);
        let accesses = [(4, NARROW), (0, WIDE), (0, NARROW), (0, NARROW), (8, WIDE)];
        assert_eq!(accesses.map(|(address, width)| banks.take(address, width, 63)), [0, 1, 0, 2, 0]);
    }
}
