//! `sccs`: the strongly connected components of each loop's dependence graph.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kerf_ir::address::Level;
use kerf_ir::control::LoopId;
use kerf_ir::graph::{Graph, Kind};
use serde::Serialize;

use super::deps::budget_note;
use super::picture::{Picture, Style};
use super::places::{LoopName, stretch};
use super::{PerLoop, Subject, View};
use crate::text::counted;

pub type Loops = PerLoop<Loop>;

#[derive(Serialize)]
pub struct Loop {
    #[serde(flatten)]
    name: LoopName,
    /// Each after those that it depends on.
    components: Vec<Component>,
    #[serde(skip)]
    note: Option<String>,
}

#[derive(Serialize)]
struct Component {
    positions: Vec<usize>,
    source: String,
    operations: Vec<String>,
    /// The kinds of edge inside it that the loop carries. With none, its iterations are independent.
    carries: BTreeSet<Kind>,
    depends_on: BTreeSet<usize>,
}

impl Loops {
    pub(super) fn new(subject: &Subject) -> Self {
        let chosen = subject.loops().filter(|&id| subject.scope.is_none_or(|scope| scope == id));
        Self { loops: chosen.map(|id| Loop::new(subject, id)).collect() }
    }
}

impl Loop {
    fn new(subject: &Subject, id: LoopId) -> Self {
        let graph = Graph::new(&subject.memory, Some(id));
        let (mut components, mut numbers) = (Vec::new(), BTreeMap::new());
        for insts in graph.components() {
            numbers.extend(insts.iter().map(|&inst| (inst, components.len())));
            components.push(Component {
                positions: insts.iter().map(|&inst| subject.position(inst)).collect(),
                operations: insts.iter().map(|&inst| subject.program.name_of(inst)).unique().collect(),
                source: stretch(subject.program, insts),
                carries: BTreeSet::new(),
                depends_on: BTreeSet::new(),
            });
        }
        for edge in &graph.edges {
            let (from, to) = (numbers[&edge.from], numbers[&edge.to]);
            if from != to {
                components[to].depends_on.insert(from);
            } else if edge.level == Level::CarriedBy(id) {
                components[to].carries.insert(edge.kind);
            }
        }
        Self { name: subject.loop_name(id), components, note: budget_note(&graph) }
    }
}

impl Component {
    fn summary(&self) -> String {
        let what = match &self.operations[..] {
            [only] if self.positions.len() == 1 => only.clone(),
            _ => counted(self.positions.len(), "instruction"),
        };
        let kinds = Vec::from_iter(self.carries.iter().map(|kind| kind.name())).join(", ");
        format!("{what} at {}{}{kinds}", self.source, if kinds.is_empty() { "" } else { ", carrying " })
    }
}

impl View for Loops {
    /// A single instruction that carries nothing is only counted.
    fn text(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for Loop { name, components, .. } in &self.loops {
            let (cycles, free): (Vec<_>, Vec<_>) =
                components.iter().partition(|each| each.positions.len() > 1 || !each.carries.is_empty());
            let instructions = components.iter().map(|each| each.positions.len()).sum();
            lines.push(format!(
                "{name}: {} in {}",
                counted(instructions, "instruction"),
                counted(components.len(), "component")
            ));
            lines.extend(cycles.iter().map(|cycle| format!("  {}", cycle.summary())));
            lines.extend(
                (!free.is_empty()).then(|| format!("  {} on no cycle", counted(free.len(), "instruction"))),
            );
        }
        lines
    }

    fn draw(&self, picture: &mut Picture) {
        for Loop { name, components, .. } in &self.loops {
            let (title, key) = (name.to_string(), |number| format!("{}.{number}", name.number));
            picture.node(&title, &title, Style::Dashed);
            for (number, component) in components.iter().enumerate() {
                let style = if component.carries.is_empty() { Style::Plain } else { Style::Strong };
                picture.node(&key(number), &component.summary(), style);
                component
                    .depends_on
                    .iter()
                    .for_each(|&from| picture.edge(&key(from), &key(number), "", Style::Plain));
                if component.depends_on.is_empty() {
                    picture.edge(&title, &key(number), "", Style::Dashed);
                }
            }
        }
    }

    fn notes(&self) -> Vec<String> {
        self.loops.iter().filter_map(|each| Some(format!("{}: {}", each.name, each.note.as_ref()?))).collect()
    }
}
