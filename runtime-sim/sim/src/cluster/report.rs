//! What the cores' counters come to: cycles by kind, energy, and the vulnerability of instructions.

use kerf_machine::{Exposure, Machine};
use serde::Serialize;

use super::{Counters, PlacedGlobal};

/// The cycles of one core, or of all together. The first five add up to all that passed.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CoreFigures {
    pub busy_cycles: u64,
    pub replay_cycles: u64,
    pub stall_cycles: u64,
    pub runtime_cycles: u64,
    pub idle_cycles: u64,
    /// The parts of `stall_cycles`: waiting for a bank of L1, for L3, and for instructions.
    pub bank_stall_cycles: u64,
    pub memory_stall_cycles: u64,
    pub fetch_stall_cycles: u64,
    /// Another part: waiting for faults to be detected, and restarting.
    #[serde(skip_serializing_if = "is_zero")]
    pub fault_stall_cycles: u64,
    pub instructions: u64,
    /// Those of them that the threads' runtime executed.
    pub runtime_instructions: u64,
    pub errant_instructions: u64,
    pub l1_accesses: u64,
    pub l3_accesses: u64,
    pub fetch_misses: u64,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

/// What the cores did during a run, or during its region of interest.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Activity {
    /// The program's instructions a cycle, of all cores together. Counting the runtime's would reward polling.
    pub ipc: f64,
    /// Only with variation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub energy_nj: Option<f64>,
    pub all_cores: CoreFigures,
    pub cores: Vec<CoreFigures>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RegionFigures {
    /// How often it was entered.
    pub entries: u64,
    pub cycles: u64,
    pub instructions: u64,
    pub errant_instructions: u64,
    #[serde(flatten)]
    pub activity: Activity,
}

/// Errant instructions over instructions, at the levels below that of tasks.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Vulnerability {
    /// One for each core.
    pub instruction: Vec<CoreVulnerability>,
    /// The basic blocks that had errors. This list and the next are sorted by errors, most first.
    pub sequence: Vec<CodeVulnerability>,
    pub procedure: Vec<CodeVulnerability>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CoreVulnerability {
    pub voltage: f64,
    pub temperature: f64,
    pub frequency_limit_mhz: f64,
    pub classes: [ClassVulnerability; 3],
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ClassVulnerability {
    pub class: Exposure,
    /// What the machine gives for the core, outside droops.
    pub expected: f64,
    #[serde(flatten)]
    pub measured: Measured,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CodeVulnerability {
    pub function: String,
    /// A sequence's label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block: Option<String>,
    pub location: Option<String>,
    #[serde(flatten)]
    pub measured: Measured,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Measured {
    pub instructions: u64,
    pub errant_instructions: u64,
    pub vulnerability: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PlacementFigures {
    pub l1: LevelFigures,
    pub l3: LevelFigures,
    /// Largest first.
    pub globals: Vec<PlacedGlobal>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct LevelFigures {
    pub global_bytes: u64,
    /// All that were allocated, and their bytes.
    pub heap_blocks: u64,
    pub heap_bytes: u64,
}

/// The cores' counters over the region of interest.
#[derive(Clone, Copy, Debug, Default)]
pub struct RegionClock {
    pub entries: u64,
    /// How many more times it was entered than left.
    pub depth: u64,
    pub cycles: u64,
}

impl RegionClock {
    /// `sums` go down by the counters on entry, and up on leaving.
    pub fn cross(&mut self, enters: bool, time: u64, counters: &[Counters], sums: &mut [Counters]) {
        let was_inside = self.depth > 0;
        self.depth = if enters { self.depth + 1 } else { self.depth.saturating_sub(1) };
        if was_inside != (self.depth > 0) {
            let apply = if enters { u64::wrapping_sub } else { u64::wrapping_add };
            self.entries += u64::from(enters);
            self.cycles = apply(self.cycles, time);
            sums.iter_mut().zip(counters).for_each(|(sum, core)| *sum = sum.combined(core, apply));
        }
    }

    /// A region that is still open ends with the run, at `time`.
    pub fn figures(
        mut self,
        machine: &Machine,
        time: u64,
        counters: &[Counters],
        sums: &[Counters],
    ) -> Option<RegionFigures> {
        let mut sums = sums.to_vec();
        self.depth = self.depth.min(1);
        self.cross(false, time, counters, &mut sums);
        let activity = Activity::new(machine, self.cycles, &sums);
        let CoreFigures { instructions, errant_instructions, .. } = activity.all_cores;
        let Self { entries, cycles, .. } = self;
        (entries > 0).then_some(RegionFigures {
            entries,
            cycles,
            instructions,
            errant_instructions,
            activity,
        })
    }
}

impl Counters {
    pub(super) fn stalls(&self) -> u64 {
        self.bank_stall + self.memory_stall + self.fetch_stall + self.fault_stall
    }

    fn combined(&self, other: &Self, apply: impl Fn(u64, u64) -> u64) -> Self {
        let each = |left: [u64; 3], right: [u64; 3]| [0, 1, 2].map(|class| apply(left[class], right[class]));
        Self {
            time: apply(self.time, other.time),
            instructions: apply(self.instructions, other.instructions),
            runtime_instructions: apply(self.runtime_instructions, other.runtime_instructions),
            errant_instructions: apply(self.errant_instructions, other.errant_instructions),
            busy: apply(self.busy, other.busy),
            replay: apply(self.replay, other.replay),
            bank_stall: apply(self.bank_stall, other.bank_stall),
            memory_stall: apply(self.memory_stall, other.memory_stall),
            fetch_stall: apply(self.fetch_stall, other.fetch_stall),
            fault_stall: apply(self.fault_stall, other.fault_stall),
            runtime: apply(self.runtime, other.runtime),
            idle: apply(self.idle, other.idle),
            l3_bursts: apply(self.l3_bursts, other.l3_bursts),
            l3_accesses: apply(self.l3_accesses, other.l3_accesses),
            fetch_misses: apply(self.fetch_misses, other.fetch_misses),
            executed: each(self.executed, other.executed),
            errant: each(self.errant, other.errant),
        }
    }

    /// The share that fits into `cycles`, for a core that has run ahead of what is being measured.
    pub fn within(&self, cycles: u64) -> Self {
        let spent = self.time - self.idle;
        let share = |count, _| (u128::from(count) * u128::from(cycles) / u128::from(spent)) as u64;
        let kept = if spent > cycles { self.combined(self, share) } else { *self };
        Self { time: cycles, idle: cycles - (kept.busy + kept.replay + kept.stalls() + kept.runtime), ..kept }
    }

    fn figures(&self) -> CoreFigures {
        CoreFigures {
            busy_cycles: self.busy,
            replay_cycles: self.replay,
            stall_cycles: self.stalls(),
            runtime_cycles: self.runtime,
            idle_cycles: self.idle,
            bank_stall_cycles: self.bank_stall,
            memory_stall_cycles: self.memory_stall,
            fetch_stall_cycles: self.fetch_stall,
            fault_stall_cycles: self.fault_stall,
            instructions: self.instructions,
            runtime_instructions: self.runtime_instructions,
            errant_instructions: self.errant_instructions,
            l1_accesses: self.executed[Exposure::Memory as usize].saturating_sub(self.l3_accesses),
            l3_accesses: self.l3_accesses + self.l3_bursts,
            fetch_misses: self.fetch_misses,
        }
    }
}

impl Activity {
    /// A core is idle for whatever else it has not spent of `cycles`.
    pub(crate) fn new(machine: &Machine, cycles: u64, counters: &[Counters]) -> Self {
        let counters: Vec<_> = counters.iter().map(|core| core.within(cycles)).collect();
        let all =
            counters.iter().fold(Counters::default(), |all, core| all.combined(core, u64::saturating_add));
        let cores: Vec<_> = counters.iter().map(Counters::figures).collect();
        let energy = || cores.iter().enumerate().map(|(core, figures)| energy(machine, core, figures)).sum();
        Self {
            ipc: ratio(all.instructions.saturating_sub(all.runtime_instructions), cycles),
            energy_nj: machine.variation.enabled.then(energy),
            all_cores: all.figures(),
            cores,
        }
    }
}

/// A core's energy goes with the square of its voltage. The memories stay at the nominal one.
fn energy(machine: &Machine, core: usize, spent: &CoreFigures) -> f64 {
    let (energy, scale) =
        (&machine.energy, machine.operating_point(core).voltage / machine.variation.nominal.voltage);
    let own = (spent.busy_cycles + spent.runtime_cycles) as f64 * energy.busy_cycle_nj
        + (spent.stall_cycles + spent.idle_cycles) as f64 * energy.idle_cycle_nj
        + if machine.replays_instructions() {
            spent.errant_instructions as f64 * energy.replay_nj
        } else {
            0.0
        };
    own * scale * scale
        + spent.l1_accesses as f64 * energy.l1_access_nj
        + (spent.l3_accesses + spent.fetch_misses) as f64 * energy.l3_access_nj
}

pub(crate) fn ratio(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

impl Measured {
    pub fn new(instructions: u64, errant_instructions: u64) -> Self {
        Self { instructions, errant_instructions, vulnerability: ratio(errant_instructions, instructions) }
    }
}

impl CoreVulnerability {
    pub(crate) fn new(machine: &Machine, core: usize, counters: &Counters) -> Self {
        let point = machine.operating_point(core);
        let expected = machine.variation.vulnerability(point);
        Self {
            voltage: point.voltage,
            temperature: point.temperature,
            frequency_limit_mhz: machine.variation.frequency_limit_mhz.of(core),
            classes: Exposure::ALL.map(|class| ClassVulnerability {
                class,
                expected: expected[class as usize],
                measured: Measured::new(counters.executed[class as usize], counters.errant[class as usize]),
            }),
        }
    }
}
