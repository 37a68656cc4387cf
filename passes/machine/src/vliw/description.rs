//! The `vliw` keys, and the timing that follows from them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Action, Form};
use crate::{Class, Machine};

pub const MOST_CLUSTERS: usize = 8;
pub const MOST_UNIT_KINDS: usize = 8;
/// Reservation tables have a row for each cycle.
const LONGEST_LATENCY: u32 = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vliw {
    /// 0 for a machine that is not a VLIW.
    pub clusters: u32,
    /// In each cluster, for values of every type.
    pub registers: u32,
    /// Without them a value must be moved before the next iteration overwrites it.
    pub rotating_registers: bool,
    /// Each carries one value to every other cluster, and is held until it arrives.
    pub buses: u32,
    pub bus_latency: u32,
    /// The operands that a cluster can read from the others' registers in one cycle.
    pub cross_paths: u32,
    pub cross_path_delay: u32,
    /// How many units of each kind a cluster has.
    pub units: BTreeMap<String, u32>,
    /// The kinds of unit that can execute each class, separated by commas.
    pub runs_on: BTreeMap<Class, String>,
    /// The cycles for which an instruction holds its unit.
    pub occupancy: BTreeMap<Class, u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    pub latency: u32,
    pub occupancy: u32,
    /// A bit for each kind of unit that will do, in the order of [`Vliw::units`]. None for a bus transfer.
    pub kinds: u8,
}

impl Timing {
    pub fn each_kind(self) -> impl Iterator<Item = usize> {
        (0..MOST_UNIT_KINDS).filter(move |kind| self.kinds >> kind & 1 != 0)
    }
}

fn names(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ' ']).filter(|name| !name.is_empty())
}

fn fault(key: &str, message: String) -> Option<(String, String)> {
    Some((key.to_owned(), format!("`{key}`: {message}")))
}

impl Vliw {
    /// The position of a kind of unit of which there are any.
    pub fn kind(&self, name: &str) -> Option<usize> {
        self.units.iter().position(|(known, &count)| known == name && count > 0)
    }

    pub fn kind_name(&self, kind: usize) -> &str {
        self.units.keys().nth(kind).expect("the machine has the kind")
    }

    fn conflict(&self) -> Option<(String, String)> {
        if self.units.len() > MOST_UNIT_KINDS {
            return fault(
                "vliw.units",
                format!("a machine may have at most {MOST_UNIT_KINDS} kinds of unit"),
            );
        }
        let is_word = |name: &str| name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        if let Some(name) = self.units.keys().find(|name| name.is_empty() || !is_word(name) || *name == "bus")
        {
            return fault(
                "vliw.units",
                format!("`{name}` is no name for a unit; use one word other than `bus`"),
            );
        }
        if self.clusters > 1 && self.buses == 0 && self.cross_paths == 0 {
            return fault("vliw", "clusters need `buses` or `cross_paths` between them".into());
        }
        self.runs_on.iter().find_map(|(class, list)| {
            let key = format!("vliw.runs_on.{}", class.name());
            match names(list).find(|name| !self.units.contains_key(*name)) {
                Some(name) => fault(&key, format!("`vliw.units` has no `{name}`")),
                None if names(list).all(|name| self.kind(name).is_none()) => {
                    fault("vliw.units", format!("no unit is left for `{key}` ({list})"))
                }
                None => None,
            }
        })
    }
}

impl Machine {
    pub fn is_vliw(&self) -> bool {
        self.vliw.clusters > 0
    }

    /// The key at fault, and why no program could be scheduled.
    pub(crate) fn vliw_conflict(&self) -> Option<(String, String)> {
        self.is_vliw().then_some(())?;
        match self.vliw.runs_on.keys().find(|&&class| self.latency.of(class) > LONGEST_LATENCY) {
            Some(class) => fault(
                &format!("latency.{}", class.name()),
                format!("a VLIW allows at most {LONGEST_LATENCY}"),
            ),
            None => self.vliw.conflict(),
        }
    }

    pub fn timing(&self, action: Action) -> Timing {
        let vliw = &self.vliw;
        let Some(Form { class, count }) = action.form() else {
            return Timing { latency: vliw.bus_latency, occupancy: vliw.bus_latency, kinds: 0 };
        };
        let kinds = names(&vliw.runs_on[&class]).filter_map(|name| vliw.kind(name));
        Timing {
            latency: self.latency.of(class).saturating_mul(count),
            occupancy: vliw.occupancy[&class].saturating_mul(count),
            kinds: kinds.fold(0, |bits, kind| bits | 1 << kind),
        }
    }

    /// The cycles by which an access must follow another that may touch the same bytes. A cycle's loads
    /// come before its stores.
    pub fn memory_delay(&self, first: Class, second: Class) -> u32 {
        match (first, second) {
            (Class::Load, _) => 0,
            (_, Class::Load) => self.latency.store,
            _ => 1,
        }
    }
}
