//! Spares a long run in the fast mode most of the banks' arbitration.
//!
//! All cores arbitrate during the same windows of simulated time, so the conflicts within those are whole.
//! Between them, a site waits as long as it did on average in the latest windows.

use super::SiteId;

const WINDOW_CYCLES: u64 = 4096;
/// Every access is arbitrated until so many have been.
const EXACT_ACCESSES: u64 = 4_000_000;
const FRACTION_BITS: u32 = 16;

#[derive(Clone, Copy, Default)]
struct Estimate {
    /// The mean wait, and the fraction of a cycle that is still owed.
    mean: u64,
    owed: u64,
    /// Those of an earlier period count half as much as those of the next.
    samples: u64,
    waits: u64,
    period: u64,
}

pub struct Sampler {
    estimates: Vec<Estimate>,
    /// A period begins with a window.
    period_bits: u32,
    /// The bits of a time that are zero within a window; none while every access is arbitrated.
    between: u64,
    arbitrated: u64,
}

impl Sampler {
    /// One window in `windows` is arbitrated. That is a power of two.
    pub fn new(sites: usize, windows: u32) -> Self {
        let period_bits = (WINDOW_CYCLES * u64::from(windows)).ilog2();
        Self { estimates: vec![Estimate::default(); sites], period_bits, between: 0, arbitrated: 0 }
    }

    /// How long the site waits for its banks, unless it must be arbitrated at `time`.
    #[inline(always)]
    pub fn estimate(&mut self, site: SiteId, time: u64) -> Option<u64> {
        let estimate =
            self.estimates.get_mut(site).filter(|known| time & self.between != 0 && known.samples > 0)?;
        let owed = estimate.owed + estimate.mean;
        estimate.owed = owed % (1 << FRACTION_BITS);
        Some(owed >> FRACTION_BITS)
    }

    /// The site has been arbitrated from `time` on.
    pub fn learn(&mut self, site: SiteId, time: u64, accesses: usize, wait: u64) {
        if time & self.between != 0 {
            return;
        }
        let (estimate, period) = (&mut self.estimates[site], time >> self.period_bits);
        if period > estimate.period {
            let samples = estimate.samples / 2;
            *estimate = Estimate { samples, waits: estimate.mean * samples, period, ..*estimate };
        }
        estimate.samples += 1;
        estimate.waits += wait << FRACTION_BITS;
        estimate.mean = estimate.waits / estimate.samples;
        self.arbitrated += accesses as u64;
        if self.arbitrated >= EXACT_ACCESSES {
            self.between = (1 << self.period_bits) - WINDOW_CYCLES;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn estimates_follow_the_waits_once_the_run_is_long() {
        let mut sampler = Sampler::new(1, 8);
        let (mut estimated, mut charged, mut truth) = (0, 0, 0);
        for time in 0..4 * EXACT_ACCESSES {
            let wait = u64::from(time % 4 == 0) * (1 + time / EXACT_ACCESSES);
            let estimate = sampler.estimate(0, time);
            assert!(estimate.is_none() || time >= EXACT_ACCESSES);
            if estimate.is_none() {
                sampler.learn(0, time, 1, wait);
            }
            estimated += u64::from(estimate.is_some());
            (charged, truth) = (charged + estimate.unwrap_or(wait), truth + wait);
        }
        assert!(estimated.abs_diff(3 * EXACT_ACCESSES * 7 / 8) < 2 * WINDOW_CYCLES);
        assert!(charged.abs_diff(truth) < truth / 100, "{charged} {truth}");
    }
}
