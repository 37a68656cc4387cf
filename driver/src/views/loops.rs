//! `loops`: the loop forest.

use kerf_ir::address::{Bound, Evolution};
use kerf_ir::control::LoopId;
use serde::Serialize;

use super::picture::{Picture, Style};
use super::places::{LoopName, rounded, stretch};
use super::{PerLoop, Subject, View};
use crate::text::counted;

/// A larger bound comes from the width of a counter, and is not worth a line of text.
const MOST_TRIPS_SHOWN: u64 = 1 << 24;

pub type Loops = PerLoop<Loop>;

#[derive(Serialize)]
pub struct Loop {
    #[serde(flatten)]
    name: LoopName,
    parent: Option<u32>,
    depth: u32,
    source: String,
    blocks: usize,
    instructions: usize,
    exits: usize,
    reducible: bool,
    /// Runs of the header for each entry into the loop.
    trip_count: Option<TripCount>,
    most_trips: Option<u64>,
    /// Runs of the header for each call of the function.
    frequency: f64,
    profiled: bool,
}

#[derive(Serialize)]
struct TripCount {
    formula: String,
    /// Otherwise the loop may be left sooner.
    exact: bool,
    /// What the formula rests on, if the analysis could not prove it.
    condition: Option<String>,
}

impl TripCount {
    fn new(evolution: &Evolution, bound: &Bound, exact: bool) -> Self {
        let formula =
            evolution.show_bound(&Bound { distance: bound.distance.offset(bound.step), ..bound.clone() });
        let condition = if bound.must_hit && bound.step > 1 { "a positive whole number" } else { "positive" };
        Self { formula, exact, condition: (!bound.proved).then(|| format!("if that is {condition}")) }
    }
}

impl Loops {
    pub(super) fn new(subject: &Subject) -> Self {
        let (program, evolution) = (subject.program, subject.memory.evolution);
        let (cfg, loops) = (&evolution.control.cfg, &evolution.control.loops);
        let frequencies = subject.memory.evolution.frequencies();
        let describe = |id: LoopId| {
            let (body, trips) = (&loops[id], evolution.trips(id));
            let insts = || body.blocks.iter().flat_map(|&block| program[block].insts);
            let bound = trips.bounds.iter().min_by_key(|bound| !bound.proved);
            Loop {
                name: subject.loop_name(id),
                parent: body.parent.map(|parent| parent.0),
                depth: body.depth,
                source: stretch(program, insts()),
                blocks: body.blocks.len(),
                instructions: insts().count(),
                exits: loops.exits(cfg, id).count(),
                reducible: body.reducible,
                trip_count: bound.map(|bound| TripCount::new(evolution, bound, trips.exact)),
                most_trips: trips.most_iterations(),
                frequency: rounded(frequencies.block(body.header)),
                profiled: loops.exits(cfg, id).any(|(from, _)| program[from].weights.is_some()),
            }
        };
        Self { loops: subject.loops().map(describe).collect() }
    }
}

impl Loop {
    fn lines(&self) -> [String; 4] {
        let mut trips = Vec::new();
        if let Some(TripCount { formula, exact, condition }) = &self.trip_count {
            trips.push(if *exact { formula.clone() } else { format!("at most {formula}") });
            trips.extend(condition.clone());
        }
        let most = self.most_trips.filter(|&most| most <= MOST_TRIPS_SHOWN).map(|most| most.to_string());
        let most = most.filter(|most| self.trip_count.as_ref().is_none_or(|count| count.formula != *most));
        trips.extend(most.map(|most| format!("at most {most}")));
        let size = [(self.blocks, "block"), (self.instructions, "instruction"), (self.exits, "exit")];
        let shape = if self.reducible { "" } else { ", irreducible" };
        [
            format!("{}: {}{shape}", self.name, size.map(|(count, noun)| counted(count, noun)).join(", ")),
            format!("source: {}", self.source),
            format!("trips: {}", if trips.is_empty() { "unknown".into() } else { trips.join(", ") }),
            format!(
                "iterations per call: {}, {}",
                self.frequency,
                if self.profiled { "by branch weights" } else { "guessed" }
            ),
        ]
    }
}

impl View for Loops {
    fn text(&self) -> Vec<String> {
        let outermost = self.loops.first().map_or(0, |first| first.depth);
        let text = |each: &Loop| {
            let indent = "  ".repeat((each.depth - outermost) as usize);
            format!("{indent}{}", each.lines().join(&format!("\n{indent}  ")))
        };
        self.loops.iter().map(text).collect()
    }

    fn draw(&self, picture: &mut Picture) {
        for each in &self.loops {
            let key = format!("loop {}", each.name.number);
            picture.node(&key, &each.lines().join("\n"), Style::Plain);
            each.parent
                .into_iter()
                .for_each(|parent| picture.edge(&format!("loop {parent}"), &key, "", Style::Plain));
        }
    }
}
