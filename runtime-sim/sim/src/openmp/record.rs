//! What the tasks of each type did on each core. It is for the report; policies cannot see it.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Location;
use crate::cluster::ratio;
use crate::engine::program;
use crate::locate::Place;
use crate::threads::Sample;
use crate::{TaskCoreFigures, TaskFigures, TaskTypeFigures};

/// Where a location has its text, `;file;function;line;column;;`.
const SOURCE: u64 = 16;

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    types: Vec<TaskType>,
    #[serde(skip)]
    by_entry: FxHashMap<u64, usize>,
}

#[derive(Serialize, Deserialize)]
struct TaskType {
    entry: u64,
    source: String,
    escapes: u64,
    cores: BTreeMap<usize, TaskCoreFigures>,
}

impl Record {
    /// Each directive has an entry of its own.
    pub fn kind_of(&mut self, entry: u64, location: Location) -> usize {
        *self.by_entry.entry(entry).or_insert_with(|| {
            let source = program::text(if location == 0 { 0 } else { program::read(location + SOURCE) });
            self.types.push(TaskType { entry, source, escapes: 0, cores: BTreeMap::new() });
            self.types.len() - 1
        })
    }

    pub fn escaped(&mut self, kind: usize) {
        self.types[kind].escapes += 1;
    }

    pub fn finished(&mut self, kind: usize, core: usize, samples: &[Sample]) {
        let cores = &mut self.types[kind].cores;
        cores.entry(core).or_default().tasks += 1;
        for sample in samples {
            let figures = cores.entry(sample.core).or_default();
            figures.cycles += sample.cycles;
            figures.instructions += sample.instructions;
            figures.errant_instructions += sample.errant_instructions;
        }
    }

    /// `None` if the program made no task.
    pub fn figures(&self, locate: impl Fn(u64) -> Option<Place>) -> Option<TaskFigures> {
        let types: Vec<_> = self.types.iter().map(|kind| kind.figures(&locate)).collect();
        let (count, escapes) =
            (types.iter().map(|it| it.count).sum(), types.iter().map(|it| it.escapes).sum());
        let cores = || types.iter().flat_map(|kind| &kind.cores);
        let tlv = vulnerability(cores());
        (!types.is_empty()).then(|| TaskFigures {
            count,
            escapes,
            escapes_per_task: ratio(escapes, count),
            tlv,
            types,
        })
    }
}

fn vulnerability<'a>(cores: impl Iterator<Item = &'a TaskCoreFigures>) -> f64 {
    let (errant, all) =
        cores.fold((0, 0), |sum, it| (sum.0 + it.errant_instructions, sum.1 + it.instructions));
    ratio(errant, all)
}

impl TaskType {
    fn figures(&self, locate: impl Fn(u64) -> Option<Place>) -> TaskTypeFigures {
        let place = self.place().or_else(|| locate(self.entry));
        let (name, location) = place.map(|place| (place.function, place.location)).unwrap_or_default();
        let on_core = |(&core, it): (_, &TaskCoreFigures)| TaskCoreFigures {
            core,
            tlv: vulnerability([it].into_iter()),
            ..*it
        };
        let cores: Vec<_> = self.cores.iter().map(on_core).collect();
        TaskTypeFigures {
            name,
            location,
            count: cores.iter().map(|it| it.tasks).sum(),
            escapes: self.escapes,
            cycles: cores.iter().map(|it| it.cycles).sum(),
            tlv: vulnerability(cores.iter()),
            cores,
        }
    }

    /// The compiler fills the text in only when it has line tables.
    fn place(&self) -> Option<Place> {
        let fields: Vec<_> = self.source.strip_prefix(';')?.strip_suffix(";;")?.rsplitn(4, ';').collect();
        let [column, line, function, file] = fields[..] else { return None };
        (line != "0")
            .then(|| Place { function: function.into(), location: Some(format!("{file}:{line}:{column}")) })
    }
}
