//! The cores' clocks, with what delays them: instruction caches, banks, L3 and timing errors.
//!
//! Instrumented code does not keep this time itself. It leaves a record of each stretch of code that it has
//! run, with the addresses that the stretch used, and [`Cluster::replay`] times the records in batches. A
//! stretch takes the cycles of its static schedule, and every delay stalls the whole core.

mod banks;
mod errors;
mod icache;
mod placement;
mod report;
mod sites;
mod stretches;

use kerf_machine::{Cost, Exposure, Machine, Placement};

use self::banks::Banks;
use self::errors::{Errors, Supply};
use self::icache::InstructionCache;
pub use self::placement::{DataPlacement, Level, PlacedGlobal, place_globals};
pub use self::report::*;
use self::sites::Shape;
pub use self::sites::{Owner, Site, SiteId, Sites};
pub use self::stretches::{Next, Stretch, is_bare_return, tail_call};
use crate::layout;
use crate::plan::KILO;

/// What one core has done since the run began. Its cycles of each kind add up to `time`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    pub time: u64,
    pub instructions: u64,
    pub errant_instructions: u64,
    pub busy: u64,
    pub replay: u64,
    pub bank_stall: u64,
    pub memory_stall: u64,
    pub fetch_stall: u64,
    pub runtime: u64,
    pub idle: u64,
    pub l1_accesses: u64,
    pub l3_accesses: u64,
    pub fetch_misses: u64,
    /// By [`Exposure`].
    pub executed: [u64; 3],
    pub errant: [u64; 3],
}

/// What the executions of one site have come to, on all cores.
#[derive(Clone, Copy, Debug, Default)]
pub struct SiteCounts {
    /// For a site that counts units, their sum.
    pub runs: u64,
    pub stalls: u64,
    pub errors: u64,
    /// An [`InstructionCache::version`] in which all of the site's code was present.
    cached_in: u64,
}

pub struct Cluster<'a> {
    machine: &'a Machine,
    sites: &'a Sites,
    counts: &'a mut [SiteCounts],
    counters: &'a mut [Counters],
    caches: Vec<InstructionCache>,
    errors: Vec<Errors>,
    supply: Supply,
    /// `None` where no two accesses can meet.
    banks: Option<Banks>,
    /// Whether any data lies in L3.
    has_l3: bool,
    /// What an access to L3 takes beyond one to L1.
    l3_stall: u64,
    current: usize,
}

impl<'a> Cluster<'a> {
    pub fn new(
        machine: &'a Machine,
        sites: &'a Sites,
        seed: u64,
        counts: &'a mut [SiteCounts],
        counters: &'a mut [Counters],
    ) -> Self {
        let memory = &machine.memory;
        let accesses_meet = sites.threaded || machine.issue_width > 1;
        Self {
            caches: (0..counters.len()).map(|core| InstructionCache::new(machine, core)).collect(),
            errors: (0..counters.len()).map(|core| Errors::new(machine, core, seed)).collect(),
            supply: Supply::new(machine, seed),
            banks: (memory.hierarchy && accesses_meet).then(|| Banks::new(&memory.l1)),
            has_l3: memory.hierarchy && memory.placement == Placement::Auto,
            l3_stall: memory.l3.latency.saturating_sub(machine.latency.load).into(),
            current: 0,
            machine,
            sites,
            counts,
            counters,
        }
    }

    pub fn current(&self) -> usize {
        self.current
    }

    pub fn switch_to(&mut self, core: usize) {
        self.current = core;
    }

    pub fn counters(&self) -> &[Counters] {
        self.counters
    }

    pub fn now(&self) -> u64 {
        self.counters[self.current].time
    }

    /// Times the records of what the current core has run.
    pub fn replay(&mut self, mut records: &[u64]) {
        let mut core = self.counters[self.current];
        while let Some((id, site, record)) = self.sites.take_record(&mut records) {
            let start = self.fetch(&mut core, id, site);
            let mut late = 0;
            for access in self.sites.accesses(site) {
                let time = start + u64::from(access.cycle) + late;
                late += self.access(&mut core, access.address(record), access.last_byte, time);
            }
            core.time += late;
            self.retire(&mut core, id, site, record, site.cycles, late);
        }
        self.counters[self.current] = core;
    }

    /// Like [`Cluster::replay`], for a caller that lets other cores go first before each access. It gives
    /// `step` each piece of the work, and whether that begins with an access.
    pub fn replay_in_steps(
        sites: &Sites,
        mut records: &[u64],
        step: impl Fn(bool, &mut dyn FnMut(&mut Cluster)),
    ) {
        let on_core = |is_access, work: &mut dyn FnMut(&mut Cluster, &mut Counters)| {
            step(is_access, &mut |cluster| cluster.update(&mut *work));
        };
        while let Some((id, site, record)) = sites.take_record(&mut records) {
            on_core(false, &mut |cluster, core| _ = cluster.fetch(core, id, site));
            let (mut passed, mut late) = (0, 0);
            for access in sites.accesses(site) {
                let cycles = u64::from(access.cycle) - passed;
                on_core(false, &mut |_, core| {
                    (core.time, core.busy) = (core.time + cycles, core.busy + cycles)
                });
                passed += cycles;
                on_core(true, &mut |cluster, core| {
                    let wait = cluster.access(core, access.address(record), access.last_byte, core.time);
                    (core.time, late) = (core.time + wait, late + wait);
                });
            }
            on_core(false, &mut |cluster, core| {
                cluster.retire(core, id, site, record, site.cycles - passed, late);
            });
        }
    }

    fn update(&mut self, work: impl FnOnce(&mut Self, &mut Counters)) {
        let mut core = self.counters[self.current];
        work(self, &mut core);
        self.counters[self.current] = core;
    }

    /// Brings the site's code into the cache, and returns the time when it is there.
    #[inline(always)]
    fn fetch(&mut self, core: &mut Counters, id: SiteId, site: &Site) -> u64 {
        let (cache, counts) = (&mut self.caches[self.current], &mut self.counts[id]);
        if counts.cached_in != cache.version() {
            counts.cached_in = cache.version();
            let misses = cache.fetch(site.code.clone());
            let stall = misses * u64::from(self.machine.icache.miss_cycles - 1);
            core.fetch_misses += misses;
            core.fetch_stall += stall;
            core.time += stall;
            counts.stalls += stall;
        }
        core.time
    }

    /// The stall of an access that is ready at `time`.
    #[inline(always)]
    fn access(&mut self, core: &mut Counters, address: u64, last_byte: u8, time: u64) -> u64 {
        if self.has_l3 && !layout::is_in_l1(address) {
            core.l3_accesses += 1;
            core.memory_stall += self.l3_stall;
            return self.l3_stall;
        }
        let wait = self.banks.as_mut().map_or(0, |banks| banks.take(address, last_byte, time));
        core.l1_accesses += 1;
        core.bank_stall += wait;
        wait
    }

    /// Charges the `cycles` that are left of the site's own, and its errors. Its accesses have stalled for `stalls`.
    #[inline(always)]
    fn retire(
        &mut self,
        core: &mut Counters,
        id: SiteId,
        site: &Site,
        record: &[u64],
        mut cycles: u64,
        mut stalls: u64,
    ) {
        let counts = &mut self.counts[id];
        let mut mix = site.mix.map(u64::from);
        match site.shape {
            Shape::Code => counts.runs += 1,
            Shape::Units => {
                // Fractions carry over from one execution to the next.
                let share = |per_kilo: u64, units: u64| per_kilo.saturating_mul(units) / KILO;
                let (before, after) = (counts.runs, counts.runs.saturating_add(record[1]));
                cycles = share(cycles, after) - share(cycles, before);
                mix = mix.map(|per_kilo| share(per_kilo, after) - share(per_kilo, before));
                counts.runs = after;
            }
            Shape::Transfer => {
                let far = record[2..].iter().filter(|&&address| self.has_l3 && !layout::is_in_l1(address));
                let bursts =
                    far.count() as u64 * record[1].div_ceil(self.machine.memory.l3.burst_bytes.into());
                stalls = bursts * self.l3_stall;
                core.l3_accesses += bursts;
                core.memory_stall += stalls;
                core.time += stalls;
            }
        }
        counts.stalls += stalls;
        core.busy += cycles;
        let errors = self.execute(core, cycles, mix);
        self.counts[id].errors += errors;
    }

    /// Returns how many of the instructions went wrong, and were replayed.
    #[inline(always)]
    fn execute(&mut self, core: &mut Counters, cycles: u64, mix: [u64; 3]) -> u64 {
        let errors = &mut self.errors[self.current];
        if core.time >= errors.holds_until() {
            errors.follow(&self.supply, core.time, core.executed);
        }
        core.time += cycles;
        let mut found = 0;
        for (class, count) in mix.into_iter().enumerate() {
            core.instructions += count;
            core.executed[class] += count;
            let errant = errors.among(class, core.executed[class]);
            core.errant[class] += errant;
            found += errant;
        }
        let replay = found * u64::from(self.machine.variation.replay_cycles);
        core.errant_instructions += found;
        core.replay += replay;
        core.time += replay;
        found
    }

    /// Work of the threads' runtime.
    pub fn charge(&mut self, cost: Cost, class: Exposure) {
        self.update(|cluster, core| {
            core.runtime += cost.cycles;
            let mix = Exposure::ALL.map(|each| if each == class { cost.instructions } else { 0 });
            cluster.execute(core, cost.cycles, mix);
        });
    }

    /// An access of the runtime to L1, or with `None` to the semaphores, which are a bank of their own.
    pub fn runtime_access(&mut self, address: Option<u64>) {
        let core = &mut self.counters[self.current];
        let wait = self.banks.as_mut().map_or(0, |banks| match address {
            Some(address) => banks.take(address, 0, core.time),
            None => banks.take_semaphores(core.time),
        });
        core.l1_accesses += 1;
        core.bank_stall += wait;
        core.time += wait;
        let cycles = address.map_or(self.machine.memory.semaphore_cycles, |_| self.machine.latency.load);
        self.charge(Cost { instructions: 1, cycles: cycles.into() }, Exposure::Memory);
    }

    pub fn idle_until(&mut self, time: u64) {
        let core = &mut self.counters[self.current];
        let wait = time.saturating_sub(core.time);
        core.idle += wait;
        core.time += wait;
    }
}
