//! The parts of a run's summary that are about its cores, its memories and its timing errors.

use itertools::Itertools;
use kerf_sim::{Activity, CodeVulnerability, CoreFigures, CoreVulnerability, Level, PlacementFigures, Run};
use kerf_transforms::declared_variable;

use super::readable;
use crate::table::{table, top_rows};
use crate::text::grouped;

/// The lines that go with the totals: a name, a number and a note.
pub fn totals(run: &Run) -> Vec<(&'static str, u64, String)> {
    let mut lines = Vec::new();
    let errant = |errant: u64, all: u64| format!("{:.3}%", 100.0 * errant as f64 / all.max(1) as f64);
    if let Some(energy) = run.activity.energy_nj {
        lines.push((
            "errant instructions",
            run.errant_instructions,
            errant(run.errant_instructions, run.instructions),
        ));
        lines.push(("energy, nJ", energy.round() as u64, String::new()));
    }
    if let Some(region) = &run.region {
        let entries =
            if region.entries == 1 { "once".into() } else { format!("{} times", grouped(region.entries)) };
        lines.push(("region cycles", region.cycles, format!("entered {entries}")));
        lines.push(("region instructions", region.instructions, ipc(&region.activity)));
        if let Some(energy) = region.activity.energy_nj {
            let share = errant(region.errant_instructions, region.instructions);
            lines.push(("region errant", region.errant_instructions, share));
            lines.push(("region energy, nJ", energy.round() as u64, String::new()));
        }
    }
    lines
}

pub fn ipc(activity: &Activity) -> String {
    format!("{:.2} a cycle", activity.ipc)
}

/// The tables, each of which is left out when it has nothing to say.
pub fn tables(run: &Run, top: usize) -> Vec<String> {
    let mut tables = vec![cores("core", &run.activity)];
    tables.push(run.region.as_ref().and_then(|region| cores("core, in the region", &region.activity)));
    tables.push(run.placement.as_ref().map(|placement| memories(placement, &run.activity.all_cores, top)));
    tables.extend(run.pipelines.iter().take(top).map(|pipeline| Some(stages(pipeline))));
    if let Some(levels) = &run.vulnerability {
        tables.push(Some(instruction_level(&levels.instruction, &run.activity.cores)));
        tables.push(code_level("sequence", &levels.sequence, top));
        tables.push(code_level("procedure", &levels.procedure, top));
    }
    tables.into_iter().flatten().collect()
}

fn words(text: &[&str]) -> Vec<String> {
    text.iter().map(|&word| word.to_owned()).collect()
}

fn stages(pipeline: &kerf_sim::PipelineFigures) -> String {
    let rows = pipeline.stages.iter().enumerate().map(|(number, stage)| {
        let figures = [stage.threads, stage.batches, stage.work_cycles, stage.waiting_cycles];
        [format!("stage {number}")].into_iter().chain(figures.map(grouped)).collect()
    });
    let title = format!("pipeline at {}, {} cycles", pipeline.name, grouped(pipeline.cycles));
    table([words(&[&title, "threads", "batches", "work", "waiting"])].into_iter().chain(rows), 1)
}

/// The kinds of cycle, which add up to the core's whole run.
pub fn cycles_by_kind(core: &CoreFigures) -> [(&'static str, u64); 8] {
    [
        ("busy", core.busy_cycles),
        ("replay", core.replay_cycles),
        ("bank stall", core.bank_stall_cycles),
        ("L3 stall", core.memory_stall_cycles),
        ("fetch stall", core.fetch_stall_cycles),
        ("runtime", core.runtime_cycles),
        ("idle", core.idle_cycles),
        ("fault stall", core.fault_stall_cycles),
    ]
}

fn cores(title: &str, activity: &Activity) -> Option<String> {
    let has_faults = activity.all_cores.fault_stall_cycles > 0;
    let kinds = |core: &CoreFigures| cycles_by_kind(core).into_iter().dropping_back(usize::from(!has_faults));
    let row = |name: String, core: &CoreFigures| {
        [name].into_iter().chain(kinds(core).map(|(_, cycles)| grouped(cycles))).collect_vec()
    };
    let used = activity.cores.iter().enumerate().filter(|(_, core)| core.instructions > 0);
    let mut rows: Vec<_> = used.map(|(number, core)| row(number.to_string(), core)).collect();
    let (all, unused) = (&activity.all_cores, activity.cores.len() - rows.len());
    if rows.len() > 1 {
        rows.push(row("all".into(), all));
    } else if all.replay_cycles + all.stall_cycles + all.runtime_cycles == 0 {
        return None;
    }
    let header = [title].into_iter().chain(kinds(all).map(|(name, _)| name)).map(str::to_owned).collect();
    let rest = if unused > 0 { format!("\n({unused} more ran nothing)") } else { String::new() };
    Some(table([header].into_iter().chain(rows), 1) + &rest)
}

fn memories(placement: &PlacementFigures, all: &CoreFigures, top: usize) -> String {
    let levels =
        [("L1", Level::L1, placement.l1, all.l1_accesses), ("L3", Level::L3, placement.l3, all.l3_accesses)];
    let rows = levels.map(|(name, level, held, accesses)| {
        let globals = placement.globals.iter().filter(|global| global.level == level);
        let declared = globals.filter_map(|global| declared_variable(&global.name));
        let largest: Vec<_> = declared.take(top.min(3)).map(readable).collect();
        let numbers = [held.global_bytes, held.heap_blocks, held.heap_bytes, accesses].map(grouped);
        [name.to_owned(), largest.join(", ")].into_iter().chain(numbers).collect()
    });
    let header =
        words(&["memory", "largest globals", "global bytes", "heap blocks", "heap bytes", "accesses"]);
    table([header].into_iter().chain(rows), 2)
}

fn instruction_level(levels: &[CoreVulnerability], cores: &[CoreFigures]) -> String {
    let used = levels.iter().zip(cores).enumerate().filter(|(_, (_, core))| core.instructions > 0);
    let rows = used.map(|(number, (level, core))| {
        let conditions =
            [level.frequency_limit_mhz, level.voltage, level.temperature].map(|value| value.to_string());
        let classes = level.classes.iter().map(|class| format!("{:.5}", class.expected));
        [number.to_string()]
            .into_iter()
            .chain(conditions)
            .chain(classes)
            .chain([grouped(core.errant_instructions)])
            .collect()
    });
    let header = words(&["ILV of core", "limit, MHz", "V", "°C", "alu", "memory", "multiply", "errant"]);
    table([header].into_iter().chain(rows), 1)
}

fn code_level(subject: &str, code: &[CodeVulnerability], top: usize) -> Option<String> {
    let rows = code.iter().map(|each| {
        let place = each.block.as_ref().map(|label| format!(" {}", each.location.as_ref().unwrap_or(label)));
        vec![
            readable(&each.function) + &place.unwrap_or_default(),
            grouped(each.measured.errant_instructions),
            grouped(each.measured.instructions),
            format!("{:.5}", each.measured.vulnerability),
        ]
    });
    top_rows(words(&[subject, "errant", "instructions", "vulnerability"]), rows, top)
}
