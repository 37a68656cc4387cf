//! What a kernel's annotations say, and the hashes that tie them to their code and their machine.
//!
//! ```text
//! !kerf.slot   !{!"UNIT[ spill| reload]", cycle, cluster, stage}
//! !kerf.kernel !{!"VERSION", code hash, machine hash, II, (from, to, distance)...}
//! ```
//!
//! The triples are memory dependences, between operations numbered by their order in the block.

use std::hash::Hasher;

use fnv::FnvHasher;
use kerf_ir::annotation::{Mark, VERSION};
use kerf_ir::{BlockId, Op, Operand, Program};
use rustc_hash::FxHashMap;

use super::{Action, Issue, Order};
use crate::Machine;

pub(super) const BUS: &str = "bus";
pub(super) const SPILL: &str = "spill";
pub(super) const RELOAD: &str = "reload";

/// For an issue whose time counts from the start of its iteration.
pub fn slot_mark(machine: &Machine, issue: &Issue, ii: u32) -> Mark {
    let unit = issue.unit.map_or(BUS, |kind| machine.vliw.kind_name(kind));
    let label = match issue.action {
        Action::Spill => format!("{unit} {SPILL}"),
        Action::Reload => format!("{unit} {RELOAD}"),
        _ => unit.to_owned(),
    };
    let (cycle, stage) = (issue.time.rem_euclid(ii.into()), issue.time.div_euclid(ii.into()).max(0));
    Mark { label, numbers: vec![cycle as u64, issue.cluster as u64, stage as u64] }
}

/// The code's hash is left at 0, for [`code_hash`] to give once the block has been read back.
pub fn kernel_mark(machine: &Machine, ii: u32, orders: &[Order]) -> Mark {
    let triples = orders.iter().flat_map(|order| [order.from as u64, order.to as u64, order.distance.into()]);
    let numbers = [0, machine_hash(machine), ii.into()].into_iter().chain(triples).collect();
    Mark { label: VERSION.into(), numbers }
}

fn hash(words: impl IntoIterator<Item = String>) -> u64 {
    let mut hasher = FnvHasher::default();
    words.into_iter().for_each(|word| hasher.write((word + " ").as_bytes()));
    hasher.finish() >> 1
}

/// Covers the keys on which a schedule depends, and no others.
pub(super) fn machine_hash(machine: &Machine) -> u64 {
    let vliw = &machine.vliw;
    let numbers = [
        vliw.clusters,
        vliw.registers,
        vliw.rotating_registers.into(),
        vliw.buses,
        vliw.bus_latency,
        vliw.cross_paths,
        vliw.cross_path_delay,
        machine.isa.immediate_bits,
        machine.isa.unaligned_access.into(),
    ];
    let units = vliw.units.iter().map(|(name, count)| format!("{name}={count}"));
    let classes = vliw.runs_on.iter().map(|(&class, units)| {
        format!("{}={units}/{}/{}", class.name(), machine.latency.of(class), vliw.occupancy[&class])
    });
    hash(numbers.iter().map(u32::to_string).chain(units).chain(classes))
}

/// Covers a kernel's instructions and annotations. Names, and what lies outside, may change, as linking does.
pub fn code_hash(program: &Program, block: BlockId) -> u64 {
    let insts = program[block].insts;
    let show = |numbers: &[u64]| numbers.iter().map(u64::to_string).collect::<Vec<_>>();
    let mut words = show(program.kernels[&block].numbers.get(1..).unwrap_or_default());
    let mut outside = FxHashMap::default();
    for id in insts {
        let inst = &program[id];
        words.push(format!("{}:{}", program.name_of(id), program[inst.ty].bytes.unwrap_or(0)));
        match &inst.op {
            Op::ICmp(predicate) => words.push((*predicate as u8).to_string()),
            Op::Gep(gep) => {
                words.extend(gep.scales.iter().flatten().chain([&gep.offset]).map(i64::to_string))
            }
            _ => {}
        }
        let entries = inst.incoming().filter(|&(_, from)| from == block).map(|entry| entry.0);
        for operand in if inst.is_phi() { entries.collect() } else { inst.operands.clone() } {
            let next = outside.len();
            words.push(match (operand, program.int(operand)) {
                (Operand::Inst(from), _) if insts.contains(from) => format!("%{}", insts.position(from)),
                (_, Some(number)) => number.to_string(),
                _ => format!("@{}", outside.entry(operand).or_insert(next)),
            });
        }
        if let Some(slot) = program.slots.get(&id) {
            words.push(slot.label.clone());
            words.extend(show(&slot.numbers));
        }
    }
    hash(words)
}
