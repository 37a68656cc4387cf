//! The figures of a run, for people.

mod cluster;
mod tasks;

use kerf_ir::demangled;
use kerf_machine::Machine;
use kerf_sim::{Failure, FaultFigures, Recovery, Run};

use crate::table::{table, top_rows};
use crate::text::{grouped, shortened};
pub use cluster::cycles_by_kind;
pub use tasks::task_name;

/// The totals and the cores, then the `top` costliest functions, loops and library functions.
pub fn summary(run: &Run, machine: &Machine, top: usize) -> String {
    let all = &run.activity.all_cores;
    let worked = all.busy_cycles + all.replay_cycles + all.stall_cycles + all.runtime_cycles;
    let share = |cycles: u64| format!("{:.1}%", 100.0 * cycles as f64 / worked.max(1) as f64);
    let milliseconds = run.cycles as f64 / machine.clock_mhz / 1000.0;
    let mut totals = vec![
        (
            "cycles",
            run.cycles,
            format!("{milliseconds:.3} ms on {} at {} MHz", machine.name, machine.clock_mhz),
        ),
        ("instructions", run.instructions, cluster::ipc(&run.activity)),
        ("library cycles", run.library_cycles, share(run.library_cycles)),
    ];
    if run.cuts > 0 {
        totals.extend([
            ("cuts", run.cuts, String::new()),
            ("cut cycles", run.cut_cycles, share(run.cut_cycles)),
        ]);
    }
    totals.extend(run.faults.iter().flat_map(|faults| fault_totals(faults, &share)));
    totals.extend(cluster::totals(run));
    totals.extend(tasks::totals(run));
    let width = totals.iter().map(|&(_, number, _)| grouped(number).len()).max().unwrap_or_default();
    let totals = totals
        .into_iter()
        .map(|(name, number, note)| vec![name.to_owned(), format!("{:>width$}", grouped(number)), note]);

    let row = |name: String, cycles: u64, counts: &[u64]| {
        [name, grouped(cycles), share(cycles)]
            .into_iter()
            .chain(counts.iter().copied().map(grouped))
            .collect()
    };
    let functions =
        run.functions.iter().map(|f| row(readable(&f.name), f.cycles, &[f.instructions, f.calls, f.cuts]));
    let loops = run.loops.iter().map(|l| {
        let name = format!("{} {}", readable(&l.function), l.location.as_ref().unwrap_or(&l.header));
        row(name, l.cycles, &[l.instructions, l.iterations, l.cuts])
    });
    let mark = |name| if machine.prices_call(name) { "" } else { " *" };
    let library = run
        .library_calls
        .iter()
        .map(|f| row(readable(&f.name) + mark(&f.name), f.cycles, &[f.instructions, f.calls]));
    let has_mark = run.library_calls.iter().take(top).any(|f| !machine.prices_call(&f.name));
    let footnote =
        if has_mark { "\n* the machine has no price for it, so each call costs library.default" } else { "" };

    let cuts = (run.cuts > 0).then_some("cuts");
    let rankings = [
        ranking("function", "calls", cuts, functions, top),
        ranking("loop", "iterations", cuts, loops, top),
        ranking("library function", "calls", None, library, top).map(|text| text + footnote),
    ];
    [table(totals, 3)]
        .into_iter()
        .chain(cluster::tables(run, top))
        .chain(tasks::tables(run, top))
        .chain(rankings.into_iter().flatten())
        .collect::<Vec<_>>()
        .join("\n\n")
}

fn fault_totals(faults: &FaultFigures, share: &impl Fn(u64) -> String) -> Vec<(&'static str, u64, String)> {
    let counts = faults.counts;
    let recovery = match faults.recovery {
        Recovery::None => "in a program with no cuts",
        Recovery::Checkpoint => "recovered from checkpoints",
        Recovery::Reexecute => "recovered by re-execution",
        Recovery::UndoLog => "recovered with the undo log",
        Recovery::Vote => "left to votes",
    };
    let details = [
        ("faults that waited", counts.waited, "in what real hardware would repeat".to_owned()),
        ("rollbacks", counts.rollbacks, String::new()),
        ("lost cycles", counts.lost_cycles, share(counts.lost_cycles)),
        ("verifying cycles", counts.verifying_cycles, share(counts.verifying_cycles)),
    ];
    [("faults", counts.injected, recovery.to_owned())]
        .into_iter()
        .chain(details.into_iter().filter(|line| line.1 > 0))
        .collect()
}

/// The first `top` rows under a header, cut to the header's columns.
fn ranking(
    subject: &str,
    count: &str,
    extra: Option<&str>,
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    top: usize,
) -> Option<String> {
    let header = [subject, "cycles", "share", "instructions", count].into_iter().chain(extra);
    let header: Vec<_> = header.map(str::to_owned).collect();
    let columns = header.len();
    top_rows(header, rows.map(|row| row[..columns].to_vec()), top)
}

/// A failure, with its function as the source names it.
pub fn describe_failure(failure: &Failure) -> String {
    let mut failure = failure.clone();
    let of_threads = failure.threads.iter_mut().map(|thread| &mut thread.function);
    of_threads.chain([&mut failure.function]).flatten().for_each(|name| *name = demangled(name));
    failure.to_string()
}

/// A function's name, cut to fit a table. The report has the symbol itself.
fn readable(symbol: &str) -> String {
    const LONGEST: usize = 48;
    shortened(&demangled(symbol), LONGEST)
}
