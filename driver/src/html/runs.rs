//! The figures of a run, and the marks that it leaves on the source.

use kerf_ir::demangled;
use kerf_sim::{Ending, Run};
use serde_json::{Map, Value};

use super::blocks::{Block, Cell, Fold, NUMBER};
use super::cores::{self, Lanes};
use super::data;
use super::source::{Mark, Marks};
use crate::json::fields;
use crate::remarks::read_location;
use crate::summary::describe_failure;
use crate::text::grouped;

/// A loop or function with less of the cycles is not marked.
const LEAST_SHARE: f64 = 0.01;

pub struct RunExhibit {
    name: String,
    cycles: u64,
    figures: Map<String, Value>,
    charts: Vec<Lanes>,
    /// Each with its location.
    marks: Vec<(String, Mark)>,
}

impl RunExhibit {
    pub fn new(name: String, run: &Run, marks_source: bool) -> Self {
        let charts = cores::timeline(run).into_iter().chain(cores::breakdown(run)).collect();
        let marks = if marks_source { marks(run) } else { Vec::new() };
        Self { name, cycles: run.cycles, figures: fields(run), charts, marks }
    }

    /// The totals, the cores, and then the tables. A run with a name is one of several, and is folded.
    pub fn blocks(&self, marks: &mut Marks) -> Vec<Block> {
        for (location, mark) in &self.marks {
            read_location(location).inspect(|location| marks.add(Some(location), mark.clone(), &self.name));
        }
        let mut blocks = data::blocks(&self.figures, marks);
        blocks.splice(1..1, self.charts.iter().cloned().map(Block::Lanes));
        if self.name.is_empty() {
            return blocks;
        }
        let aside = Cell::of_class(NUMBER, format!("{} cycles", grouped(self.cycles)));
        vec![Block::Fold(Fold { title: self.name.clone(), aside, blocks, ..Fold::default() })]
    }
}

fn marks(run: &Run) -> Vec<(String, Mark)> {
    let all = run.functions.iter().map(|function| function.cycles).sum::<u64>().max(1) as f64;
    let loops = run
        .loops
        .iter()
        .map(|it| ("Loop", &it.function, &it.location, it.cycles, it.iterations, "iterations"));
    let functions =
        run.functions.iter().map(|it| ("Function", &it.name, &it.location, it.cycles, it.calls, "calls"));
    let costly = functions.chain(loops).filter_map(|(name, function, location, cycles, count, unit)| {
        let share = Some(cycles as f64 / all).filter(|&share| share >= LEAST_SHARE)?;
        let message = format!("{} cycles; {unit}: {}", grouped(cycles), grouped(count));
        let label = format!("{:.0}% of cycles", 100.0 * share);
        Some((location.clone()?, Mark::new(("run", "cost", name), label, demangled(function), message)))
    });
    let failure = if let Ending::Failure(failure) = &run.ending { Some(failure) } else { None };
    let failure = failure.and_then(|failure| {
        let function = demangled(failure.function.as_deref().unwrap_or_default());
        let mark = Mark::new(
            ("run", "warning", "Failure"),
            "failed here".into(),
            function,
            describe_failure(failure),
        );
        Some((failure.location.clone()?, mark))
    });
    costly.chain(failure).collect()
}
