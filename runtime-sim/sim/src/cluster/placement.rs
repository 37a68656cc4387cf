//! Which globals lie in L1: those marked `KERF_L1`, then the others, smallest first, while they fit.

use std::collections::BTreeMap;

use kerf_ir::{Definition, GlobalId, Operand, Program};
use kerf_machine::{Machine, Placement};
use serde::Serialize;

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    L1,
    L3,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PlacedGlobal {
    #[serde(skip)]
    pub id: GlobalId,
    pub name: String,
    pub bytes: u64,
    pub level: Level,
    /// Whether `KERF_L1` or `KERF_L3` put it there.
    pub marked: bool,
}

#[derive(Clone, Debug)]
pub struct DataPlacement {
    /// Largest first.
    pub globals: Vec<PlacedGlobal>,
    /// The bytes of L1 that they leave for the heap.
    pub heap_room: u64,
}

/// `None` on a machine that has all data in one memory. Among threads, their own variables are left out.
pub fn place_globals(
    program: &Program,
    machine: &Machine,
    threaded: bool,
) -> Result<Option<DataPlacement>, Error> {
    if !machine.memory.hierarchy || machine.memory.placement == Placement::L1 {
        return Ok(None);
    }
    let marks = marks(program);
    let is_data = |id: &GlobalId| {
        let global = &program[*id];
        global.definition != Definition::Absent
            && !(threaded && global.thread_local)
            && !global.name.starts_with("llvm.")
            && global.section.as_deref() != Some("llvm.metadata")
    };
    let mut ids: Vec<_> = program.globals.ids().iter().filter(is_data).collect();
    ids.sort_by_key(|id| (!marks.contains_key(id), program[*id].bytes));

    let (mut globals, mut room) = (Vec::new(), machine.memory.l1.room());
    for id in ids {
        let (global, mark) = (&program[id], marks.get(&id).copied());
        let bytes = global.bytes.unwrap_or_default();
        let obstacle = match &global.section {
            Some(section) => Some(format!("it must stay in its section, {section}")),
            None => (bytes > room).then(|| {
                format!("it takes {bytes} bytes and {room} are left; raise `memory.l1.bytes`, or mark less")
            }),
        };
        let level = match (mark, obstacle) {
            (Some(Level::L1), Some(reason)) => {
                return Err(Error::Placement { name: global.name.clone(), reason });
            }
            (Some(Level::L3), _) | (_, Some(_)) => Level::L3,
            (_, None) => Level::L1,
        };
        if level == Level::L1 {
            room -= bytes;
        }
        globals.push(PlacedGlobal { id, name: global.name.clone(), bytes, level, marked: mark.is_some() });
    }
    globals.sort_by_key(|global| (std::cmp::Reverse(global.bytes), global.id));
    Ok(Some(DataPlacement { globals, heap_room: room }))
}

/// What clang has recorded of the `annotate` attributes that kerf.h's marks stand for.
fn marks(program: &Program) -> BTreeMap<GlobalId, Level> {
    let marked = |(text, level)| {
        program
            .annotated(text)
            .filter_map(move |symbol| if let Operand::Global(id) = symbol { Some((id, level)) } else { None })
    };
    [("kerf.l1", Level::L1), ("kerf.l3", Level::L3)].into_iter().flat_map(marked).collect()
}
