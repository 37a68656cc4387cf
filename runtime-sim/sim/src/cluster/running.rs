//! Advances one core over its records. Nearly all of a detailed run's time is spent here.

use kerf_machine::Machine;

use super::banks::Banks;
use super::errors::{Errors, Supply};
use super::icache::InstructionCache;
use super::sampling::Sampler;
use super::sites::{Access, Shape, Site};
use super::{Counters, SiteCounts, SiteId, Sites};
use crate::layout::is_in_l1;
use crate::plan::KILO;

/// Only `time` and `until_error` follow the common case. [`Running::finish`] derives the busy cycles and
/// the instructions from them.
pub struct Running<'a> {
    pub time: u64,
    /// For each class, how many more of its instructions pass before one fails. Negative once it has.
    pub until_error: [i64; 3],
    pub counters: &'a mut Counters,
    pub errors: &'a mut Errors,
    pub cache: &'a mut InstructionCache,
    pub machine: &'a Machine,
    pub sites: &'a Sites,
    pub counts: &'a mut [SiteCounts],
    pub supply: &'a Supply,
    pub banks: Option<&'a mut Banks>,
    pub sampler: &'a mut Sampler,
    pub has_l3: bool,
    /// What an access to L3 takes beyond one to L1.
    pub l3_stall: u64,
    pub replay_cycles: u64,
}

impl Running<'_> {
    #[inline(always)]
    pub fn replay(&mut self, mut records: &[u64]) {
        let sites = self.sites;
        while let Some((id, site, record)) = sites.take_record(&mut records) {
            self.begin(id, site, record);
            if !site.accesses.is_empty() {
                self.make_accesses(id, site, record);
            }
            self.time += site.cycles;
            self.end(id, site);
        }
    }

    #[inline(always)]
    fn make_accesses(&mut self, id: SiteId, site: &Site, record: &[u64]) {
        let estimate = if self.banks.is_some() { self.sampler.estimate(id, self.time) } else { Some(0) };
        let Some(wait) = estimate else { return self.arbitrate(id, site, record) };
        self.counters.bank_stall += wait;
        let mut stall = wait;
        // An access is within the object that its pointer is in.
        if self.has_l3 && !record[1..].iter().all(|&pointer| is_in_l1(pointer)) {
            let far = self.sites.accesses(site).iter().filter(|access| !is_in_l1(access.address(record)));
            stall += self.reach_l3(far.count() as u64);
        }
        self.time += stall;
        self.counts[id].stalls += stall;
    }

    #[inline(always)]
    fn arbitrate(&mut self, id: SiteId, site: &Site, record: &[u64]) {
        let (start, waited, has_l3) = (self.time, self.counters.bank_stall, self.has_l3);
        let mut accesses = self.sites.accesses(site);
        while let Some(banks) = &mut self.banks
            && let [late, rest @ ..] =
                banks.take_on_time(accesses, record, self.time, |address| !has_l3 || is_in_l1(address))
        {
            self.time += self.access(id, late, record, self.time + u64::from(late.cycle));
            accesses = rest;
        }
        self.sampler.learn(id, start, site.accesses.len(), self.counters.bank_stall - waited);
    }

    #[inline(always)]
    fn reach_l3(&mut self, accesses: u64) -> u64 {
        self.counters.l3_accesses += accesses;
        self.counters.memory_stall += accesses * self.l3_stall;
        accesses * self.l3_stall
    }

    /// Fetches the site's code, or does all the work of a site that has none.
    #[inline(always)]
    pub fn begin(&mut self, id: SiteId, site: &Site, record: &[u64]) {
        if self.counts[id].cached_in == self.cache.version() {
            return;
        }
        let stall = match site.shape {
            Shape::Code => {
                self.counts[id].cached_in = self.cache.version();
                let misses = self.cache.fetch(site.code.clone());
                let stall = misses * u64::from(self.machine.icache.miss_cycles - 1);
                self.counters.fetch_misses += misses;
                self.counters.fetch_stall += stall;
                stall
            }
            Shape::Units(price) => {
                // Fractions carry over from one execution to the next.
                let (price, units) = (self.sites.prices[price as usize], record[1]);
                let before = self.counts[id].units;
                self.counts[id].units = before.saturating_add(units);
                let (before, after) = (price * before, price * self.counts[id].units);
                let cycles = after.cycles / KILO - before.cycles / KILO;
                self.counts[id].errors +=
                    self.work(cycles, after.instructions / KILO - before.instructions / KILO);
                0
            }
            Shape::Transfer => {
                let far = record[2..].iter().filter(|&&address| self.has_l3 && !is_in_l1(address)).count();
                let bursts = far as u64 * record[1].div_ceil(self.machine.memory.l3.burst_bytes.into());
                self.counters.l3_bursts += bursts;
                self.counters.memory_stall += bursts * self.l3_stall;
                bursts * self.l3_stall
            }
        };
        self.time += stall;
        self.counts[id].stalls += stall;
    }

    /// A library's work on many bytes, of which a droop may meet only a part. Returns its errors.
    fn work(&mut self, mut cycles: u64, mut instructions: u64) -> u64 {
        let mut errors = self.execute([0; 3]);
        while let steady = self.errors.holds_until().saturating_sub(self.time).max(1)
            && steady < cycles
        {
            let share = (u128::from(instructions) * u128::from(steady) / u128::from(cycles)) as u64;
            errors += self.execute([share, 0, 0]);
            self.time += steady;
            (cycles, instructions) = (cycles - steady, instructions - share);
            errors += self.execute([0; 3]);
        }
        errors += self.execute([instructions, 0, 0]);
        self.time += cycles;
        errors
    }

    /// The stall of an access that is ready at `time`.
    #[inline(always)]
    pub fn access(&mut self, id: SiteId, access: &Access, record: &[u64], time: u64) -> u64 {
        let address = access.address(record);
        let stall = if self.has_l3 && !is_in_l1(address) {
            self.reach_l3(1)
        } else {
            let wait = self.banks.as_mut().map_or(0, |banks| banks.take(address, access.width, time));
            self.counters.bank_stall += wait;
            wait
        };
        self.counts[id].stalls += stall;
        stall
    }

    #[inline(always)]
    pub fn end(&mut self, id: SiteId, site: &Site) {
        self.counts[id].runs += 1;
        let errors = self.execute(site.mix);
        if errors > 0 {
            self.counts[id].errors += errors;
        }
    }

    /// Replays those of the instructions that go wrong, and returns how many did.
    #[inline(always)]
    pub fn execute(&mut self, mix: [u64; 3]) -> u64 {
        if self.time >= self.errors.holds_until() {
            self.until_error = self.errors.follow(self.supply, self.time, self.until_error);
        }
        let [alu, memory, multiply] = self.until_error;
        self.until_error = [alu - mix[0] as i64, memory - mix[1] as i64, multiply - mix[2] as i64];
        if self.until_error[0] | self.until_error[1] | self.until_error[2] >= 0 {
            return 0;
        }
        let errors = self.find_errors::<0>() + self.find_errors::<1>() + self.find_errors::<2>();
        self.time += errors * self.replay_cycles;
        errors
    }

    #[inline(always)]
    fn find_errors<const CLASS: usize>(&mut self) -> u64 {
        let mut errors = 0;
        while self.until_error[CLASS] < 0 {
            self.until_error[CLASS] += self.errors.next_error(CLASS);
            self.counters.errant[CLASS] += 1;
            errors += 1;
        }
        errors
    }

    #[inline(always)]
    pub fn finish(self) {
        let core = self.counters;
        core.time = self.time;
        core.executed = self.errors.executed(self.until_error);
        core.instructions = core.executed.iter().sum();
        core.errant_instructions = core.errant.iter().sum();
        core.replay = core.errant_instructions * self.replay_cycles;
        core.busy = core.time - core.replay - core.stalls() - core.runtime - core.idle;
    }
}
