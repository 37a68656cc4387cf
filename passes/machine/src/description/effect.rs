//! What setting a key changes: the compiled program, only its run, or nothing.

use toml::Table;

use super::keys::leaves;
use super::{FaultKind, Mode, Placement, QueueKind, Voltage};
use crate::Machine;

/// The keys and groups that the cost model never reads, and that the simulator reads when a run starts.
const RUN_ONLY: &[&str] = &[
    "name",
    "cores",
    "clock_mhz",
    "energy",
    "faults.arrival",
    "faults.count",
    "faults.detection_latency",
    "faults.interval",
    "faults.per_region",
    "faults.restart_cycles",
    "faults.retries",
    "icache",
    "memory.l1.banks",
    "memory.l1.bank_bytes",
    "memory.l3",
    "memory.semaphore_cycles",
    "openmp",
    "scheduler",
    "queue.latency",
    "simulation",
    "threads",
    "variation",
];

/// Whether `key` is one of `groups`, or lies in one.
fn is_among(key: &str, groups: &[&str]) -> bool {
    groups
        .iter()
        .filter_map(|group| key.strip_prefix(group))
        .any(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Machine {
    /// Whether the two differ only in keys that need no new compilation for the simulator.
    pub fn compiles_like(&self, other: &Self) -> bool {
        self.compiled_keys() == other.compiled_keys()
    }

    /// The keys that a compilation for the simulator depends on, each as `KEY=VALUE`.
    pub fn compiled_keys(&self) -> Vec<String> {
        let settings = Table::try_from(self).expect("a machine is made from a table");
        let keys = leaves(&settings).into_iter().map(|(key, value)| (key.join("."), value));
        keys.filter(|(key, _)| !is_among(key, RUN_ONLY))
            .map(|(key, value)| format!("{key}={value}"))
            .collect()
    }

    /// Says why, if no value of `key` would change a run on this machine.
    pub fn without_effect(&self, key: &str) -> Option<String> {
        let (memory, variation, policy) = (&self.memory, &self.variation, &self.scheduler.policy);
        let hierarchy = [
            "icache",
            "isa.instruction_bytes",
            "memory.l1",
            "memory.l3",
            "memory.placement",
            "simulation.sampling",
        ];
        let rules: &[(&[&str], bool, &str)] = &[
            (
                &["variation", "energy"],
                !variation.enabled && key != "variation.enabled",
                "`variation.enabled` is false",
            ),
            (
                &["vliw", "latency.double", "latency.double_multiply"],
                !self.is_vliw() && key != "vliw.clusters",
                "`vliw.clusters` is 0",
            ),
            (
                &[
                    "issue_width",
                    "pipeline.blocking_divide",
                    "registers.integer.count",
                    "registers.float.count",
                ],
                self.is_vliw(),
                "the machine is a VLIW, whose `vliw.units` and `vliw.registers` apply",
            ),
            (&["faults"], !self.has_faults() && key != "faults.kind", "`faults.kind` is none"),
            (&["faults.detection_latency"], self.faults.kind == FaultKind::Power, "`faults.kind` is power"),
            (
                &["faults.interval", "faults.arrival"],
                self.faults.kind == FaultKind::Timing,
                "`faults.kind` is timing, whose errors follow `variation`",
            ),
            (&["queue.latency"], self.queue.kind == QueueKind::Software, "`queue.kind` is software"),
            (&["queue.spins"], self.queue.kind == QueueKind::Hardware, "`queue.kind` is hardware"),
            (&["scheduler.tlv"], policy != "tlv", "`scheduler.policy` is not tlv"),
            (
                &["scheduler.earliest_finish"],
                policy != "earliest-finish",
                "`scheduler.policy` is not earliest-finish",
            ),
            (&hierarchy, !memory.hierarchy, "`memory.hierarchy` is false"),
            (
                &["memory.l1.bytes", "memory.l1.reserved_bytes", "memory.l3", "energy.l3_access_nj"],
                memory.placement == Placement::L1,
                "`memory.placement` is l1",
            ),
            (
                &["simulation.quantum", "simulation.sampling"],
                self.simulation.mode == Mode::LockStep,
                "`simulation.mode` is lock-step",
            ),
            (
                &["variation.hopping"],
                variation.voltage != Voltage::Hopping,
                "`variation.voltage` is not hopping",
            ),
            (
                &["variation.droop.cycles", "variation.droop.depth"],
                variation.droop.interval == 0,
                "`variation.droop.interval` is 0",
            ),
            (
                &["variation.ilv", "variation.nominal.temperature"],
                !variation.table.is_empty(),
                "`variation.table` is given",
            ),
            (
                &["variation.temperature"],
                !variation.table_depends_on(1),
                "`variation.table` has one temperature",
            ),
        ];
        let (.., cause) = rules.iter().find(|(groups, holds, _)| *holds && is_among(key, groups))?;
        Some(format!("`{key}` has no effect while {cause}"))
    }
}
