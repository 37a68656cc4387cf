//! Views one function or loop at a time, for a page.

use std::collections::BTreeSet;

use itertools::Itertools;
use kerf_ir::Program;
use kerf_ir::memory::Analysis;
use kerf_sim::Run;
use kerf_transforms::{Remark, SourceLocation};

use super::picture::escaped;
use super::verdicts::loop_title;
use super::{Document, What, deps, pipeline, schedule, stream};
use crate::text::base_name;

/// How many loops of a program get their dependence graph, and the most instructions that one may have.
const MOST_LOOPS: usize = 8;
const LARGEST_LOOP: usize = 400;

#[derive(Clone, Default)]
pub struct Figure {
    pub title: String,
    /// What it shows, unless that goes without saying.
    pub subject: &'static str,
    pub location: Option<SourceLocation>,
    pub text: String,
    /// In Graphviz's language; empty if there is nothing to draw.
    pub dot: String,
}

impl Figure {
    /// What a remark's details describe.
    pub fn of(remark: &Remark) -> Option<Self> {
        let given = |key| Some(remark.details.as_ref()?.get(key)?.as_str()?.to_owned());
        let (text, dot) = (given("text").zip(given("dot")))
            .or_else(|| stream::figure(remark))
            .or_else(|| pipeline::figure(remark))
            .or_else(|| schedule::figure(remark))?;
        Some(Self {
            title: loop_title(remark),
            location: remark.location.clone(),
            text,
            dot,
            ..Self::default()
        })
    }

    /// With its own file named without its folders, which would widen every node and line.
    pub fn brief(self) -> Self {
        let Some(SourceLocation { file, .. }) = &self.location else { return self };
        let [text, title] = [&self.text, &self.title].map(|text| text.replace(file, base_name(file)));
        Self { text, title, dot: self.dot.replace(&escaped(file), &escaped(base_name(file))), ..self }
    }
}

/// The dependence graphs of the loops that took most of `run`, or with none are expected to run the most
/// instructions in one call. Loops too large to read are passed over.
pub fn loop_dependences(program: &Program, run: Option<&Run>) -> Vec<Figure> {
    let analysis = Analysis::new(program);
    let ran: BTreeSet<_> =
        run.iter().flat_map(|run| &run.loops).map(|it| (&it.function, &it.header, it.cycles)).collect();
    let mut ranked = Vec::new();
    for function in program.bodies() {
        let (evolution, name) = (analysis.evolution(function), &program[function].name);
        let (loops, frequencies) = (&evolution.control.loops, evolution.frequencies());
        for id in loops.loops.ids() {
            let size: usize = loops[id].blocks.iter().map(|&block| program[block].insts.len()).sum();
            let header = program.block_label(loops[id].header);
            let cycles =
                ran.range((name, &header, 0)..=(name, &header, u64::MAX)).next().map(|it| it.2 as f64);
            let weight =
                if run.is_some() { cycles } else { Some(frequencies.block(loops[id].header) * size as f64) };
            ranked
                .extend(weight.filter(|_| size <= LARGEST_LOOP).map(|weight| (weight, (function, Some(id)))));
        }
    }
    let chosen = ranked.into_iter().sorted_by(|a, b| b.0.total_cmp(&a.0)).take(MOST_LOOPS).map(|it| it.1);
    let document = Document::new(&analysis, What::Deps, &chosen.collect_vec(), deps::Dependences::new);
    super::Analysed::figures(&document)
        .into_iter()
        .map(|figure| Figure { subject: "dependences", ..figure })
        .collect()
}
