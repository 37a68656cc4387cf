//! The parts of a run's summary that are about its OpenMP tasks.

use std::collections::BTreeSet;

use kerf_sim::{Run, TaskFigures, TaskTypeFigures};

use super::readable;
use crate::table::{table, top_rows};
use crate::text::grouped;

/// The lines that go with the totals: a name, a number and a note.
pub fn totals(run: &Run) -> Vec<(&'static str, u64, String)> {
    let lines = |tasks: &TaskFigures| {
        let each = format!("{:.2} a task", tasks.escapes_per_task);
        [("tasks", tasks.count, String::new()), ("escapes", tasks.escapes, each)]
    };
    run.tasks.iter().flat_map(lines).collect()
}

pub fn task_name(kind: &TaskTypeFigures) -> String {
    readable(&kind.name) + &kind.location.as_ref().map(|place| format!(" {place}")).unwrap_or_default()
}

/// The `top` costliest task types and, with variation, their TLV on each core.
pub fn tables(run: &Run, top: usize) -> Vec<String> {
    let mut types: Vec<_> = run.tasks.iter().flat_map(|tasks| &tasks.types).enumerate().collect();
    types.sort_by_key(|(_, kind)| std::cmp::Reverse(kind.cycles));
    let row = |&(number, kind): &(usize, &TaskTypeFigures)| {
        let counts = [kind.count, kind.cycles, kind.cycles / kind.count.max(1), kind.escapes].map(grouped);
        [format!("T{number} {}", task_name(kind))].into_iter().chain(counts).collect()
    };
    let header = ["task type", "tasks", "cycles", "each", "escapes"].map(str::to_owned).to_vec();
    let listed = top_rows(header, types.iter().map(row), top);
    types.truncate(top);
    let levels = (listed.is_some() && run.vulnerability.is_some()).then(|| vulnerabilities(&types));
    listed.into_iter().chain(levels).collect()
}

fn vulnerabilities(types: &[(usize, &TaskTypeFigures)]) -> String {
    let line = |name: String, cell: &dyn Fn(&(usize, &TaskTypeFigures)) -> String| {
        [name].into_iter().chain(types.iter().map(cell)).collect::<Vec<_>>()
    };
    let cores: BTreeSet<_> = types.iter().flat_map(|(_, kind)| &kind.cores).map(|on| on.core).collect();
    let rows = cores.into_iter().map(|core| {
        line(core.to_string(), &|(_, kind)| {
            kind.cores.iter().find(|on| on.core == core).map_or("-".into(), |on| format!("{:.5}", on.tlv))
        })
    });
    let header = line("TLV on core".into(), &|(number, _)| format!("T{number}"));
    let all = line("all".into(), &|(_, kind)| format!("{:.5}", kind.tlv));
    table([header].into_iter().chain(rows).chain([all]), 1)
}
