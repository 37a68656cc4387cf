//! The kernel of a software pipeline, as a table of cycles and clusters.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use itertools::Itertools;
use kerf_transforms::Remark;
use serde::Deserialize;

use super::cores::COLOURS;
use super::source::Marks;
use crate::remarks::read_location;

#[derive(Deserialize, Template)]
#[template(path = "kernel.html")]
pub struct Kernel {
    ii: usize,
    slots: Vec<Slot>,
    /// For each cluster.
    registers_by_cycle: Vec<Vec<u64>>,
}

#[derive(Deserialize)]
struct Slot {
    role: String,
    cluster: usize,
    name: String,
    location: Option<String>,
    unit: String,
    cycle: usize,
    stage: usize,
    critical: bool,
    /// The line, and its id in the page.
    #[serde(skip)]
    source: Option<(u32, Option<String>)>,
}

impl Kernel {
    /// The kernel that a remark's details describe, unless its loop was refused.
    pub fn of(remark: &Remark, marks: &mut Marks) -> Option<Self> {
        let details = remark.details.as_ref().filter(|details| details["refusal"].is_null())?;
        let mut kernel = Self::deserialize(&details["kernel"]).ok()?;
        for slot in kernel.slots.iter_mut().filter(|slot| slot.role == "compute") {
            slot.source =
                slot.location.as_deref().and_then(read_location).map(|at| (at.line, marks.link(&at)));
        }
        Some(kernel)
    }

    /// For each line of source, the cycles of the kernel that work for it, and what they do.
    pub fn lines(&self) -> impl Iterator<Item = ((String, u32), String, String)> {
        let mut lines = BTreeMap::<_, Vec<_>>::new();
        for slot in self.slots.iter().filter(|slot| slot.source.is_some()) {
            if let Some(at) = slot.location.as_deref().and_then(read_location) {
                lines.entry((at.file, at.line)).or_default().push(slot);
            }
        }
        lines.into_iter().map(|(line, slots)| {
            let cycles = BTreeSet::from_iter(slots.iter().map(|slot| slot.cycle));
            let label = match cycles.len() {
                1 => format!("cycle {} of {}", slots[0].cycle, self.ii),
                count => format!("{count} cycles of {}", self.ii),
            };
            let work = |slot: &&Slot| format!("{} in cycle {}, stage {}", slot.name, slot.cycle, slot.stage);
            (line, label, slots.iter().map(work).unique().join("; "))
        })
    }

    fn clusters(&self) -> usize {
        self.registers_by_cycle.len()
    }

    fn at(&self, cycle: &usize, cluster: &usize) -> Vec<&Slot> {
        let here = self.slots.iter().filter(|slot| (slot.cycle, slot.cluster) == (*cycle, *cluster));
        here.sorted_by_key(|slot| &slot.unit).collect()
    }

    fn live(&self, cycle: &usize) -> String {
        self.registers_by_cycle.iter().filter_map(|cycles| cycles.get(*cycle)).join(" ")
    }
}
