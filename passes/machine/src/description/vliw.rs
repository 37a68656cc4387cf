//! The clusters, units and links of a VLIW.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Class, Machine};

pub const MOST_CLUSTERS: usize = 8;
pub const MOST_UNIT_KINDS: usize = 8;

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

pub(super) fn unit_names(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ' ']).filter(|name| !name.is_empty())
}

impl Vliw {
    /// The position of a kind of unit of which there are any.
    pub fn kind(&self, name: &str) -> Option<usize> {
        self.units.iter().position(|(known, &count)| known == name && count > 0)
    }

    pub fn kind_name(&self, kind: usize) -> &str {
        self.units.keys().nth(kind).expect("the machine has the kind")
    }

    /// The positions of the kinds of unit that can execute a class.
    pub(crate) fn kinds_for(&self, class: Class) -> impl Iterator<Item = usize> {
        unit_names(&self.runs_on[&class]).filter_map(|name| self.kind(name))
    }
}

impl Machine {
    pub fn is_vliw(&self) -> bool {
        self.vliw.clusters > 0
    }
}
