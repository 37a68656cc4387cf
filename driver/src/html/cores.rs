//! Charts with a lane for each core: what it did when, and where its cycles went.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use askama::Template;
use itertools::Itertools;
use kerf_sim::{Occupation, Run, Stay};

use crate::summary::cycles_by_kind;
use crate::text::grouped;
use crate::timeline::occupation_name;

/// A lane shows so many instants, evenly spread, however long the run.
const INSTANTS: usize = 4000;
/// The style sheet has so many colours, as classes `c0` and up.
pub const COLOURS: usize = 8;
const MOST_KEYS: usize = 24;
/// The class that all waits share.
const WAITING: &str = "waiting";

#[derive(Clone, Template)]
#[template(path = "lanes.html")]
pub struct Lanes {
    title: String,
    legend: Vec<Paint>,
    lanes: Vec<(usize, Vec<Stroke>)>,
    /// Evenly spread from the left end to the right.
    ticks: Vec<String>,
    zooms: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Paint {
    class: String,
    name: String,
}

/// All of one paint in a lane.
#[derive(Clone)]
struct Stroke {
    paint: Paint,
    path: String,
}

/// What a core does at an instant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doing {
    Nothing,
    Running,
    Task(usize),
    Stage(usize, usize),
    Waiting(usize),
}

impl Doing {
    fn of(occupation: Occupation) -> Self {
        match occupation {
            Occupation::Task { kind, .. } => Self::Task(kind),
            Occupation::Stage { pipeline, stage } => Self::Stage(pipeline, stage),
            Occupation::Wait(what) => Self::Waiting(what),
        }
    }

    fn paint(self, run: &Run) -> Option<Paint> {
        let colour = |number: usize| format!("c{}", number % COLOURS);
        let (class, occupation) = match self {
            Self::Nothing => return None,
            Self::Running => return Some(Paint { class: "running".into(), name: "runs other code".into() }),
            Self::Task(kind) => (colour(kind), Occupation::Task { kind, number: 0 }),
            Self::Stage(pipeline, stage) => (colour(stage), Occupation::Stage { pipeline, stage }),
            Self::Waiting(what) => (WAITING.into(), Occupation::Wait(what)),
        };
        Some(Paint { class, name: occupation_name(run, occupation) })
    }
}

/// Nothing for a program that starts no thread.
pub fn timeline(run: &Run) -> Option<Lanes> {
    let timeline = &run.timeline;
    let slices_end = timeline.slices.last().filter(|_| timeline.left_out > 0).map(|slice| slice.end);
    let end = [timeline.stays_end, slices_end].into_iter().flatten().fold(run.cycles, u64::min).max(1);
    let lanes = sample(run, end);
    let strokes = |instants: &[Doing]| {
        let (mut spans, mut at) = (BTreeMap::<_, String>::new(), 0);
        for same in instants.chunk_by(|a, b| a == b) {
            *spans.entry(same[0]).or_default() += &path(at..at + same.len());
            at += same.len();
        }
        spans
            .into_iter()
            .filter_map(|(doing, path)| Some(Stroke { paint: doing.paint(run)?, path }))
            .collect()
    };
    let part = if end < run.cycles { ", for as long as there was room to record" } else { "" };
    (!lanes.is_empty()).then(|| {
        let lanes = lanes.iter().map(|(&core, instants)| (core, strokes(instants))).collect();
        Lanes { zooms: true, ..Lanes::new(format!("Cores over time{part}"), lanes, end) }
    })
}

/// What each core that had a thread did at each instant up to `end`. A core shows the innermost slice of the
/// thread that is on it, and with none on it a wait that will end there.
fn sample(run: &Run, end: u64) -> BTreeMap<usize, Vec<Doing>> {
    let instant = |cycle: u64| (cycle.min(end) as f64 / end as f64 * INSTANTS as f64).round() as usize;
    let instants = |start, end| instant(start)..instant(end).max(instant(start));
    let visible = run.timeline.slices.iter().filter(|slice| !instants(slice.start, slice.end).is_empty());
    let slices = visible.into_group_map_by(|slice| slice.thread);
    let mut lanes = BTreeMap::new();
    for (thread, stays) in run.timeline.stays.iter().into_group_map_by(|stay| stay.0) {
        let mut own = vec![Doing::Running; INSTANTS];
        // An inner slice ends first.
        for slice in slices.get(&thread).into_iter().flatten().rev() {
            own[instants(slice.start, slice.end)].fill(Doing::of(slice.occupation));
        }
        for &Stay(_, core, start, end) in stays {
            let lane = lanes.entry(core).or_insert_with(|| vec![Doing::Nothing; INSTANTS]);
            lane[instants(start, end)].copy_from_slice(&own[instants(start, end)]);
        }
    }
    for slice in run.timeline.slices.iter().filter(|slice| matches!(slice.occupation, Occupation::Wait(_))) {
        let span = lanes.get_mut(&slice.core).map(|lane| &mut lane[instants(slice.start, slice.end)]);
        for doing in span.into_iter().flatten().filter(|doing| **doing == Doing::Nothing) {
            *doing = Doing::of(slice.occupation);
        }
    }
    lanes
}

/// Nothing if every cycle went the same way.
pub fn breakdown(run: &Run) -> Option<Lanes> {
    const CLASSES: [&str; 8] = ["c0", "c3", "c1", "c4", "c5", "c2", WAITING, "c6"];
    let used = run.activity.cores.iter().enumerate().filter(|(_, core)| core.instructions > 0);
    let total = |core| cycles_by_kind(core).iter().map(|kind| kind.1).sum::<u64>();
    let end = used.clone().map(|(_, core)| total(core)).fold(1, u64::max);
    let place = |cycle: u64| (cycle as f64 / end as f64 * INSTANTS as f64).round() as usize;
    let strokes = |core| {
        let mut start = 0;
        let stroke = |(class, (name, cycles)): (&str, (&str, u64))| {
            start += cycles;
            Stroke {
                paint: Paint { class: class.into(), name: name.into() },
                path: path(place(start - cycles)..place(start)),
            }
        };
        CLASSES.into_iter().zip(cycles_by_kind(core)).filter(|(_, kind)| kind.1 > 0).map(stroke).collect()
    };
    let lanes = used.map(|(number, core)| (number, strokes(core))).collect();
    Some(Lanes::new("Each core's cycles".into(), lanes, end)).filter(|chart| chart.legend.len() > 1)
}

fn path(span: Range<usize>) -> String {
    format!("M{} 0h{}", span.start, span.len())
}

impl Lanes {
    fn new(title: String, lanes: Vec<(usize, Vec<Stroke>)>, end: u64) -> Self {
        let paints: BTreeSet<_> =
            lanes.iter().flat_map(|lane| &lane.1).map(|stroke| stroke.paint.clone()).collect();
        let ticks = (0..=4).map(|quarter| grouped((end as f64 * f64::from(quarter) / 4.0) as u64)).collect();
        let (waits, others): (Vec<_>, Vec<_>) = paints.into_iter().partition(|paint| paint.class == WAITING);
        let waits = waits.into_iter().reduce(|paint, _| Paint { name: "waits".into(), ..paint });
        Self {
            title,
            legend: others.into_iter().take(MOST_KEYS).chain(waits).collect(),
            lanes,
            ticks,
            zooms: false,
        }
    }
}
