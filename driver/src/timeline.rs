//! A run's timeline in the Trace Event format, which Perfetto opens.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use kerf_machine::Machine;
use kerf_sim::{Occupation, Run, Slice};
use serde_json::{Value, json};

use crate::summary::task_name;

/// Each thread has a track. A task that waits or moves has a slice for each part, so slices nest.
pub fn trace_events(run: &Run, machine: &Machine) -> String {
    let timeline = &run.timeline;
    // Viewers count nanoseconds. Rounding both ends, not the length, keeps neighbours from overlapping.
    let nanoseconds = |cycles: u64| (cycles as f64 * 1000.0 / machine.clock_mhz).round();
    let event = |&Slice { thread, core, start, end, occupation }: &Slice| {
        let mut args = json!({ "core": core, "cycles": end - start });
        let category = match occupation {
            Occupation::Task { number, .. } => {
                args["task"] = number.into();
                "task"
            }
            Occupation::Stage { .. } => "stage",
            Occupation::Wait(_) => "wait",
        };
        let name = occupation_name(run, occupation);
        let [start, length] =
            [nanoseconds(start), nanoseconds(end) - nanoseconds(start)].map(|it| it / 1000.0);
        json!({ "ph": "X", "pid": 1, "tid": thread + 1, "ts": start, "dur": length, "cat": category, "name": name, "args": args })
    };

    let mut cores = BTreeMap::<_, BTreeSet<_>>::new();
    for slice in &timeline.slices {
        cores.entry(slice.thread).or_default().insert(slice.core);
    }
    let tracks = cores.iter().map(|(thread, cores)| match cores.first().filter(|_| cores.len() == 1) {
        Some(core) => name("thread_name", thread + 1, &format!("thread {thread} on core {core}")),
        None => name("thread_name", thread + 1, &format!("thread {thread}")),
    });
    let mut slices: Vec<_> = timeline.slices.iter().collect();
    slices.sort_by_key(|slice| (slice.start, std::cmp::Reverse(slice.end)));

    let mut text =
        format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}", name("process_name", 0, &machine.name));
    for event in tracks.chain(slices.into_iter().map(event)) {
        write!(text, ",\n{event}").expect("a string takes any text");
    }
    text + "\n]}\n"
}

pub fn occupation_name(run: &Run, occupation: Occupation) -> String {
    match occupation {
        Occupation::Task { kind, .. } => {
            run.tasks.as_ref().map(|tasks| task_name(&tasks.types[kind])).unwrap_or_default()
        }
        Occupation::Stage { pipeline, stage } => format!("stage {stage} of {}", run.pipelines[pipeline].name),
        Occupation::Wait(what) => format!("waits for {}", run.timeline.waits[what]),
    }
}

fn name(kind: &str, track: usize, name: &str) -> Value {
    json!({ "ph": "M", "pid": 1, "tid": track, "name": kind, "args": { "name": name } })
}
