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
mod running;
mod sampling;
mod sites;
mod stretches;

use kerf_machine::{Cost, Exposure, Machine, Mode, Placement};

use self::banks::{Banks, NARROW};
pub use self::errors::Exponential;
use self::errors::{Errors, Supply};
use self::icache::InstructionCache;
pub use self::placement::{DataPlacement, Level, PlacedGlobal, place_globals};
pub use self::report::*;
use self::running::Running;
use self::sampling::Sampler;
pub use self::sites::{Owner, SiteId, Sites};
pub use self::stretches::{Next, Stretch, cost_between, costs_until, is_bare_return, tail_call};

/// What one core has done since the run began. Its cycles of each kind add up to `time`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    pub time: u64,
    pub instructions: u64,
    pub runtime_instructions: u64,
    pub errant_instructions: u64,
    pub busy: u64,
    pub replay: u64,
    pub bank_stall: u64,
    pub memory_stall: u64,
    pub fetch_stall: u64,
    pub fault_stall: u64,
    pub runtime: u64,
    pub idle: u64,
    /// Of instructions. The others of the memory class went to L1.
    pub l3_accesses: u64,
    /// Of block copies and fills.
    pub l3_bursts: u64,
    pub fetch_misses: u64,
    /// By [`Exposure`].
    pub executed: [u64; 3],
    pub errant: [u64; 3],
}

/// What the executions of one site have come to, on all cores.
#[derive(Clone, Copy, Debug, Default)]
pub struct SiteCounts {
    pub runs: u64,
    pub stalls: u64,
    pub errors: u64,
    /// The sum of the units in its records.
    units: u64,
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
    semaphores: Option<Banks>,
    sampler: Sampler,
    /// Whether any data lies in L3.
    has_l3: bool,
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
        let accesses_meet = memory.hierarchy && (sites.threaded || machine.issue_width > 1);
        let is_sampled = sites.threaded && machine.simulation.mode == Mode::Fast;
        Self {
            caches: (0..counters.len()).map(|core| InstructionCache::new(machine, core)).collect(),
            errors: (0..counters.len()).map(|core| Errors::new(machine, core, seed)).collect(),
            supply: Supply::new(machine, seed),
            banks: accesses_meet.then(|| Banks::new(memory.l1.banks, memory.l1.bank_bytes)),
            semaphores: accesses_meet.then(|| Banks::new(1, 1)),
            sampler: Sampler::new(counts.len(), if is_sampled { machine.simulation.sampling } else { 1 }),
            has_l3: memory.hierarchy && memory.placement == Placement::Auto,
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
        self.banks.iter_mut().chain(&mut self.semaphores).for_each(Banks::rewind);
    }

    pub fn counters(&self) -> &[Counters] {
        self.counters
    }

    pub fn now(&self) -> u64 {
        self.counters[self.current].time
    }

    /// Lets `work` advance the current core.
    #[inline(always)]
    fn advance(&mut self, work: impl FnOnce(&mut Running)) {
        let (counters, errors) = (&mut self.counters[self.current], &mut self.errors[self.current]);
        let mut running = Running {
            time: counters.time,
            until_error: errors.distances(counters.executed),
            machine: self.machine,
            sites: self.sites,
            counts: self.counts,
            cache: &mut self.caches[self.current],
            supply: &self.supply,
            banks: self.banks.as_mut(),
            sampler: &mut self.sampler,
            has_l3: self.has_l3,
            l3_stall: self.machine.memory.l3.latency.saturating_sub(self.machine.latency.load).into(),
            replay_cycles: self.machine.replay_cycles(),
            counters,
            errors,
        };
        work(&mut running);
        running.finish();
    }

    /// Times the records of what the current core has run.
    pub fn replay(&mut self, records: &[u64]) {
        self.advance(|core| core.replay(records));
    }

    /// Like [`Cluster::replay`], for a caller that lets other cores go first before each access. It gives
    /// `step` each piece of the work, and whether that begins with an access.
    pub fn replay_in_steps(
        sites: &Sites,
        mut records: &[u64],
        step: impl Fn(bool, &mut dyn FnMut(&mut Cluster)),
    ) {
        let on_core = |is_access, work: &mut dyn FnMut(&mut Running)| {
            step(is_access, &mut |cluster| cluster.advance(&mut *work));
        };
        while let Some((id, site, record)) = sites.take_record(&mut records) {
            let mut offsets =
                sites.accesses(site).iter().map(|access| access.cycle.into()).chain([site.cycles]);
            let mut passed = offsets.next().unwrap_or_default();
            on_core(false, &mut |core| {
                core.begin(id, site, record);
                core.time += passed;
            });
            for (access, next) in sites.accesses(site).iter().zip(offsets) {
                on_core(true, &mut |core| {
                    core.time += core.access(id, access, record, core.time) + next - passed
                });
                passed = next;
            }
            on_core(false, &mut |core| core.end(id, site));
        }
    }

    /// Work of the threads' runtime.
    pub fn charge(&mut self, cost: Cost, class: Exposure) {
        self.advance(|core| {
            core.counters.runtime += cost.cycles;
            core.counters.runtime_instructions += cost.instructions;
            core.time += cost.cycles;
            core.execute(Exposure::ALL.map(|each| if each == class { cost.instructions } else { 0 }));
        });
    }

    /// An access of the runtime to L1, or with `None` to the semaphores.
    pub fn runtime_access(&mut self, address: Option<u64>) {
        let core = &mut self.counters[self.current];
        let (banks, cycles) = match address {
            Some(_) => (&mut self.banks, self.machine.latency.load),
            None => (&mut self.semaphores, self.machine.memory.semaphore_cycles),
        };
        let wait = banks.as_mut().map_or(0, |banks| banks.take(address.unwrap_or(0), NARROW, core.time));
        core.bank_stall += wait;
        core.time += wait;
        self.charge(Cost { instructions: 1, cycles: cycles.into() }, Exposure::Memory);
    }

    /// The process ends now. What other cores have done more than a quantum later never happened.
    pub fn end(&mut self) {
        let (now, quantum) = (self.now(), self.machine.simulation.quantum);
        for core in self.counters.iter_mut().filter(|core| core.time > now + quantum) {
            *core = core.within(now);
        }
    }

    pub fn stall(&mut self, site: SiteId, cycles: u64) {
        let core = &mut self.counters[self.current];
        core.fault_stall += cycles;
        core.time += cycles;
        self.counts[site].stalls += cycles;
    }

    pub fn idle_until(&mut self, time: u64) {
        let core = &mut self.counters[self.current];
        let wait = time.saturating_sub(core.time);
        core.idle += wait;
        core.time += wait;
    }
}
