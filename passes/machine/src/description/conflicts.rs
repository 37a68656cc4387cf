//! Keys that are each valid, and together describe no machine.

use super::vliw::{MOST_UNIT_KINDS, Vliw, unit_names};
use super::{Droop, FaultKind, Machine, RegisterFile};

/// A VLIW's reservation tables have a row for each cycle.
const LONGEST_LATENCY: u32 = 256;

/// The key or group of keys at fault, and what is wrong.
type Conflict = Option<(String, String)>;

pub(super) fn conflict(machine: &Machine) -> Conflict {
    vliw_conflict(machine).or_else(|| registers_conflict(machine)).or_else(|| cluster_conflict(machine))
}

fn fault(key: &str, message: String) -> Conflict {
    Some((key.to_owned(), format!("`{key}`: {message}")))
}

fn registers_conflict(machine: &Machine) -> Conflict {
    let files =
        [("registers.integer", machine.registers.integer), ("registers.float", machine.registers.float)];
    let (group, RegisterFile { count, saved, arguments }) =
        files.into_iter().find(|(_, file)| file.saved + file.arguments > file.count)?;
    fault(group, format!("`saved` ({saved}) and `arguments` ({arguments}) together exceed `count` ({count})"))
}

fn cluster_conflict(machine: &Machine) -> Conflict {
    let (l1, cache, variation) = (&machine.memory.l1, &machine.icache, &machine.variation);
    let Droop { interval, cycles, .. } = variation.droop;
    if l1.reserved_bytes > l1.bytes {
        fault("memory.l1", format!("`reserved_bytes` ({}) exceeds `bytes` ({})", l1.reserved_bytes, l1.bytes))
    } else if cache.line_bytes * cache.ways > cache.bytes {
        fault("icache", format!("`bytes` ({}) must hold a line for each of its `ways`", cache.bytes))
    } else if machine.faults.kind == FaultKind::Timing && !variation.enabled {
        fault("faults.kind", "timing errors need `variation.enabled`".into())
    } else if (1..cycles).contains(&interval) {
        fault("variation.droop", format!("`cycles` ({cycles}) exceeds `interval` ({interval})"))
    } else {
        let cores = if variation.enabled { machine.cores as usize } else { 0 };
        let lack = variation.table_fault((0..cores).map(|core| machine.operating_point(core)))?;
        fault("variation", format!("`table` {lack}"))
    }
}

fn vliw_conflict(machine: &Machine) -> Conflict {
    machine.is_vliw().then_some(())?;
    match machine.vliw.runs_on.keys().find(|&&class| machine.latency.of(class) > LONGEST_LATENCY) {
        Some(class) => {
            fault(&format!("latency.{}", class.name()), format!("a VLIW allows at most {LONGEST_LATENCY}"))
        }
        None => units_conflict(&machine.vliw),
    }
}

fn units_conflict(vliw: &Vliw) -> Conflict {
    if vliw.units.len() > MOST_UNIT_KINDS {
        return fault("vliw.units", format!("a machine may have at most {MOST_UNIT_KINDS} kinds of unit"));
    }
    let is_word = |name: &str| name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if let Some(name) = vliw.units.keys().find(|name| name.is_empty() || !is_word(name) || *name == "bus") {
        return fault("vliw.units", format!("`{name}` is no name for a unit; use one word other than `bus`"));
    }
    if vliw.clusters > 1 && vliw.buses == 0 && vliw.cross_paths == 0 {
        return fault("vliw", "clusters need `buses` or `cross_paths` between them".into());
    }
    vliw.runs_on.iter().find_map(|(class, list)| {
        let key = format!("vliw.runs_on.{}", class.name());
        match unit_names(list).find(|name| !vliw.units.contains_key(*name)) {
            Some(name) => fault(&key, format!("`vliw.units` has no `{name}`")),
            None if unit_names(list).all(|name| vliw.kind(name).is_none()) => {
                fault("vliw.units", format!("no unit is left for `{key}` ({list})"))
            }
            None => None,
        }
    })
}
