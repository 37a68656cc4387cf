//! Which instructions suffer a timing error.
//!
//! Instructions fail independently, so the number that pass before the next error is geometric, and is drawn
//! once for each error. Only integers are used while the program runs, since it owns the floating-point flags
//! and the rounding mode.

use std::sync::LazyLock;

use fastrand::Rng;
use kerf_machine::{Machine, OperatingPoint};

/// Further off than any run gets.
const NEVER: u64 = 1 << 62;
const BINS: usize = 1024;
/// The quantiles of the exponential distribution, with 24 bits of fraction.
static QUANTILES: LazyLock<[u64; BINS]> = LazyLock::new(|| {
    std::array::from_fn(|bin| (-libm::log(1.0 - bin as f64 / BINS as f64) * f64::from(1 << 24)) as u64)
});

/// One of many generators that follow from `seed`. Those of nearby seeds would run through the same states.
fn stream(seed: u64, number: u64) -> Rng {
    Rng::with_seed(Rng::with_seed(Rng::with_seed(seed).u64(..) ^ number).u64(..))
}

/// Draws from the exponential distribution.
pub struct Exponential {
    random: Rng,
    quantiles: &'static [u64; BINS],
}

impl Exponential {
    pub fn new(seed: u64, number: u64) -> Self {
        Self { random: stream(seed, number), quantiles: &QUANTILES }
    }

    pub fn with_mean(&mut self, mean: u64) -> u64 {
        ((u128::from(self.draw()) * u128::from(mean) + (1 << 23)) >> 24) as u64
    }

    /// With a mean of 1, and 24 bits of fraction.
    #[inline(always)]
    fn draw(&mut self) -> u64 {
        let mut tail = 0;
        loop {
            let bits = self.random.u64(..);
            let bin = bits as usize % BINS;
            let low = self.quantiles[bin];
            match self.quantiles.get(bin + 1) {
                Some(high) => return tail + low + (((high - low) * (bits >> 32)) >> 32),
                // Past any point, the distribution is the same again.
                None => tail += low,
            }
        }
    }
}

/// The droops, which all cores share.
pub struct Supply {
    interval: u64,
    cycles: u64,
    seed: u64,
}

impl Supply {
    pub fn new(machine: &Machine, seed: u64) -> Self {
        let droop = &machine.variation.droop;
        Self { interval: droop.interval, cycles: droop.cycles, seed: !seed }
    }

    /// Whether the voltage is down at `time`, and until when it stays as it is.
    fn at(&self, time: u64) -> (bool, u64) {
        let Some(number) = time.checked_div(self.interval) else { return (false, u64::MAX) };
        let start = number * self.interval + stream(self.seed, number).u64(..=self.interval - self.cycles);
        match time.checked_sub(start) {
            None => (false, start),
            Some(since) if since < self.cycles => (true, start + self.cycles),
            Some(_) => (false, (number + 1) * self.interval),
        }
    }
}

/// For each class, -1 / ln(1 - vulnerability) with 16 bits of fraction; `u64::MAX` if it never fails.
type Scales = [u64; 3];

pub struct Errors {
    /// For each class, how many of its instructions come before the next errant one, from the run's start.
    next: [u64; 3],
    holds_until: u64,
    scales: Scales,
    steady: Scales,
    drooping: Scales,
    gaps: Exponential,
}

impl Errors {
    pub fn new(machine: &Machine, core: usize, seed: u64) -> Self {
        let (variation, point) = (&machine.variation, machine.operating_point(core));
        let scales = |voltage| {
            let chances = variation.vulnerability(OperatingPoint { voltage, ..point });
            chances
                .map(|chance| if chance > 0.0 { (65536.0 / -libm::log1p(-chance)) as u64 } else { u64::MAX })
        };
        Self {
            next: [NEVER; 3],
            holds_until: if variation.enabled { 0 } else { u64::MAX },
            scales: [u64::MAX; 3],
            steady: scales(point.voltage),
            drooping: scales(point.voltage * (1.0 - variation.droop.depth)),
            gaps: Exponential::new(seed, core as u64),
        }
    }

    /// From when [`Errors::follow`] must be called again.
    pub fn holds_until(&self) -> u64 {
        self.holds_until
    }

    /// For each class, how many instructions pass before the next error, once `executed` have run.
    pub fn distances(&self, executed: [u64; 3]) -> [i64; 3] {
        [0, 1, 2].map(|class| self.next[class].wrapping_sub(executed[class]) as i64)
    }

    /// The inverse of [`Errors::distances`].
    pub fn executed(&self, distances: [i64; 3]) -> [u64; 3] {
        [0, 1, 2].map(|class| self.next[class].wrapping_sub(distances[class] as u64))
    }

    /// Takes on the vulnerabilities at `time`. The distribution has no memory, so the distances are drawn anew.
    #[cold]
    pub fn follow(&mut self, supply: &Supply, time: u64, distances: [i64; 3]) -> [i64; 3] {
        let ((droops, until), executed) = (supply.at(time), self.executed(distances));
        self.scales = if droops { self.drooping } else { self.steady };
        self.holds_until = until;
        self.next = [0, 1, 2].map(|class| executed[class] + self.gap(class));
        self.distances(executed)
    }

    /// Moves on to the next error of `class`, and returns by how many instructions.
    #[inline(always)]
    pub fn next_error(&mut self, class: usize) -> i64 {
        let step = 1 + self.gap(class);
        self.next[class] += step;
        step as i64
    }

    #[inline(always)]
    fn gap(&mut self, class: usize) -> u64 {
        match self.scales[class] {
            u64::MAX => NEVER,
            scale => ((u128::from(self.gaps.draw()) * u128::from(scale)) >> 40) as u64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(settings: &[&str]) -> Machine {
        let settings = ["variation.enabled=true"].iter().chain(settings).map(|&setting| setting.to_owned());
        Machine::load("cluster16", &settings.collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn errors_come_at_the_stated_rate() {
        for chance in [0.0, 1e-6, 0.003, 0.4, 0.9, 1.0] {
            let machine = machine(&[&format!("variation.table=[[1,0,1,{chance},0,0]]")]);
            let mut errors = Errors::new(&machine, 0, 5);
            let first = errors.follow(&Supply::new(&machine, 5), 0, errors.distances([0; 3]))[0];
            let executed = (200_000.0 / f64::max(chance, 1e-6)) as i64;
            let expected = executed as f64 * chance;
            let places = std::iter::successors(Some(first), |&at| at.checked_add(errors.next_error(0)));
            let deviation = (places.take_while(|&at| at < executed).count() as f64 - expected).abs();
            assert!(deviation <= 4.0 * (expected * (1.0 - chance)).sqrt(), "{chance}: {deviation}");
        }
    }

    #[test]
    fn each_interval_has_one_droop() {
        let supply = Supply::new(&machine(&["variation.droop.interval=200"]), 1);
        let down: Vec<_> = (0..20_000).filter(|&time| supply.at(time).0).collect();
        assert_eq!(down.len(), 100 * 50);
        assert!(
            down.chunks(50).zip(0..).all(|(droop, at)| droop[49] == droop[0] + 49 && droop[0] / 200 == at)
        );
        for time in 0..2000 {
            let (droops, until) = supply.at(time);
            assert!(until > time && (time..until).all(|later| supply.at(later).0 == droops));
        }
    }
}
