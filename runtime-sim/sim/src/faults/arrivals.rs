//! When each core's next fault is due.

use kerf_machine::{Arrival, FaultKind, Faults};

use crate::cluster::Exponential;

/// Keeps these draws apart from those of timing errors, whose streams have the numbers of the cores.
const FIRST_STREAM: u64 = 1 << 32;

pub struct Arrivals {
    next: u64,
    /// The time of the last that has been taken.
    pub latest: u64,
    interval: u64,
    /// `None` if they are periodic.
    gaps: Option<Exponential>,
}

impl Arrivals {
    pub fn new(keys: &Faults, core: usize, seed: u64) -> Self {
        // The cores share their supply.
        let stream = FIRST_STREAM + if keys.kind == FaultKind::Power { 0 } else { core as u64 };
        let gaps = (keys.arrival == Arrival::Random).then(|| Exponential::new(seed, stream));
        let never = keys.interval == 0 || keys.kind == FaultKind::Timing;
        let mut arrivals =
            Self { next: if never { u64::MAX } else { 0 }, latest: 0, interval: keys.interval, gaps };
        arrivals.take(0);
        arrivals
    }

    /// Whether any has come by `time` since the last call. Several count as one.
    #[inline]
    pub fn take(&mut self, time: u64) -> bool {
        let is_due = self.next <= time;
        while self.next <= time {
            let (latest, gap) = match &mut self.gaps {
                Some(gaps) => (self.next, gaps.with_mean(self.interval).max(1)),
                None => (time - time % self.interval, self.interval),
            };
            (self.latest, self.next) = (latest, latest + gap);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use kerf_machine::Machine;

    use super::*;

    fn times(settings: &str, core: usize, seed: u64) -> Vec<u64> {
        let settings: Vec<_> = settings.split(' ').map(|setting| format!("faults.{setting}")).collect();
        let mut arrivals = Arrivals::new(&Machine::load("mcu", &settings).unwrap().faults, core, seed);
        (1..=1_000_000).filter(|&time| arrivals.take(time)).collect()
    }

    #[test]
    fn faults_come_at_the_stated_rate() {
        assert!(times("kind=transient interval=200", 0, 1).len().abs_diff(5000) < 300);
        assert_eq!(times("kind=power interval=400000 arrival=periodic", 0, 1), [400_000, 800_000]);
        assert!(times("kind=power interval=0", 0, 1).is_empty());
    }

    #[test]
    fn only_power_fails_on_all_cores_at_once() {
        assert_eq!(times("kind=power", 0, 1), times("kind=power", 3, 1));
        assert_ne!(times("kind=power", 0, 1), times("kind=power", 0, 2));
        assert_ne!(times("kind=transient", 0, 1), times("kind=transient", 3, 1));
    }
}
