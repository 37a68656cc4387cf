//! `deps`: the dependence graph.

use std::collections::BTreeMap;

use itertools::Itertools;
use kerf_ir::address::{Interval, Level};
use kerf_ir::graph::{Edge, Graph, Kind};
use kerf_ir::memory::Reason;
use serde::Serialize;

use super::picture::{Picture, Style};
use super::places::{Instruction, LoopName, show_lines};
use super::{Subject, View};

#[derive(Serialize)]
pub struct Dependences {
    loops: Vec<Loop>,
    /// By position.
    #[serde(serialize_with = "values")]
    nodes: BTreeMap<usize, Instruction>,
    edges: Vec<Described>,
    coarse: bool,
    #[serde(skip)]
    notes: Vec<String>,
}

fn values<S: serde::Serializer>(map: &BTreeMap<usize, Instruction>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(map.values())
}

#[derive(Serialize)]
struct Loop {
    #[serde(flatten)]
    name: LoopName,
    private_storage: Vec<String>,
}

#[derive(Serialize)]
struct Described {
    from: usize,
    to: usize,
    kind: Kind,
    carried_by: Option<u32>,
    #[serde(serialize_with = "bounds")]
    distances: Vec<Interval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    overlap_tests: Vec<String>,
    private: bool,
}

fn bounds<S: serde::Serializer>(distances: &[Interval], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(distances.iter().map(|range| [range.min, range.max].map(|end| i64::try_from(end).ok())))
}

/// What there is to say of a graph that a budget made coarser.
pub(super) fn budget_note(graph: &Graph) -> Option<String> {
    let note = match graph.coarse {
        true => {
            "too many pairs to compare, so every access is taken to depend on every other; a smaller --loop is exact"
        }
        false => graph.edges.iter().any(|edge| edge.reason == Some(Reason::Budget)).then_some(
            "a call touches more objects than the budget allows, so it is taken to touch all memory",
        )?,
    };
    Some(note.into())
}

impl Dependences {
    pub(super) fn new(subject: &Subject) -> Self {
        let (program, memory) = (subject.program, &subject.memory);
        let graph = Graph::new(memory, subject.scope);
        let storage = |id| if graph.coarse { Vec::new() } else { memory.private_storage(id) };
        let private: BTreeMap<_, _> = subject.loops().map(|id| (id, storage(id))).collect();
        let describe = |edge: &Edge| {
            let carrier = if let Level::CarriedBy(id) = edge.level { Some(id) } else { None };
            let removable = carrier.filter(|_| edge.kind.is_memory() && !graph.coarse);
            // A test cannot pass where the offsets are known to meet.
            let certain = matches!(edge.reason, Some(Reason::Offsets(_)))
                && edge.distances.first().is_some_and(|by| by.single().is_some());
            let tests = removable
                .filter(|_| !certain)
                .and_then(|id| memory.overlap_tests(edge, id))
                .unwrap_or_default();
            Described {
                from: subject.position(edge.from),
                to: subject.position(edge.to),
                kind: edge.kind,
                carried_by: carrier.map(|id| id.0),
                distances: edge.distances.clone(),
                reason: edge.reason.map(|reason| reason.describe(program, &memory.analysis.points_to)),
                overlap_tests: tests.iter().map(|test| memory.evolution.show_overlap_test(test)).collect(),
                private: removable
                    .is_some_and(|id| !private[&id].is_empty() && memory.is_through(edge, &private[&id])),
            }
        };
        let loops = private.iter().map(|(&id, storage)| Loop {
            name: subject.loop_name(id),
            private_storage: storage.iter().map(|object| object.describe(program)).collect(),
        });
        Self {
            loops: loops.collect(),
            nodes: graph
                .nodes
                .iter()
                .map(|&inst| (subject.position(inst), subject.instruction(inst)))
                .collect(),
            edges: graph.edges.iter().map(describe).collect(),
            coarse: graph.coarse,
            notes: budget_note(&graph).into_iter().collect(),
        }
    }

    /// The edges of one level. Memory edges with the same explanation stand together, and the rest are
    /// merged by line.
    fn level(&self, title: &str, edges: &[&Described]) -> Vec<String> {
        let mut explained = Vec::<(String, Vec<String>)>::new();
        let mut groups = BTreeMap::new();
        for edge in edges.iter().filter(|edge| edge.kind.is_memory()) {
            let mut line =
                format!("    {:6} {} -> {}", edge.kind.name(), self.nodes[&edge.from], self.nodes[&edge.to]);
            line.extend(edge.distance().map(|distance| format!(", distance {distance}")));
            line.extend(edge.private.then_some(", through private storage"));
            line.extend(edge.overlap_tests.iter().map(|test| format!("\n           unless {test}")));
            let at = *groups.entry(&edge.reason).or_insert_with(|| {
                explained.push((edge.reason.clone().unwrap_or_default(), Vec::new()));
                explained.len() - 1
            });
            explained[at].1.push(line);
        }
        let mut lines = Vec::new();
        for (reason, edges) in explained {
            lines.push(format!("  because {reason}:"));
            lines.extend(edges.into_iter().unique());
        }
        for kind in [Kind::Data, Kind::Control] {
            let mut targets = BTreeMap::<_, Vec<_>>::new();
            for edge in edges.iter().filter(|edge| edge.kind == kind) {
                let (from, to) = (&self.nodes[&edge.from].line, &self.nodes[&edge.to].line);
                if from != to || edge.carried_by.is_some() {
                    targets.entry(from).or_default().push(to);
                }
            }
            lines.extend(
                targets
                    .into_iter()
                    .map(|(from, to)| format!("  {:8} {from} -> {}", kind.name(), show_lines(to))),
            );
        }
        lines.splice(..0, (!lines.is_empty()).then(|| title.to_owned()));
        lines
    }
}

impl Described {
    fn distance(&self) -> Option<String> {
        match &self.distances[..] {
            [] => None,
            [only] => Some(only.to_string()),
            nest => Some(format!("({})", Vec::from_iter(nest.iter().map(Interval::to_string)).join(", "))),
        }
    }
}

impl View for Dependences {
    fn text(&self) -> Vec<String> {
        let mut levels = BTreeMap::<_, Vec<_>>::new();
        self.edges.iter().for_each(|edge| levels.entry(edge.carried_by).or_default().push(edge));
        let mut lines = Vec::new();
        for Loop { name, private_storage } in &self.loops {
            let edges = levels.remove(&Some(name.number)).unwrap_or_default();
            let free = !self.coarse && edges.iter().all(|edge| !edge.kind.is_memory());
            lines.extend(self.level(
                &format!("carried by {name}{}", if free { ", none through memory" } else { "" }),
                &edges,
            ));
            lines.extend(
                private_storage.iter().map(|object| format!("  private to each iteration: {object}")),
            );
        }
        lines.extend(self.level("not carried by a loop", &levels.remove(&None).unwrap_or_default()));
        lines
    }

    fn draw(&self, picture: &mut Picture) {
        for edge in &self.edges {
            let (from, to) = (&self.nodes[&edge.from].line, &self.nodes[&edge.to].line);
            let style = match (edge.kind.is_memory(), edge.carried_by) {
                (false, None) if from == to => continue,
                (false, _) => Style::Faint,
                (true, Some(_)) if edge.private => Style::Dashed,
                (true, Some(_)) => Style::Strong,
                (true, None) => Style::Plain,
            };
            let carried = edge
                .distance()
                .zip(edge.carried_by)
                .map(|(distance, id)| format!(" {distance} in loop {id}"));
            picture.edge(
                &from.to_string(),
                &to.to_string(),
                &format!("{}{}", edge.kind.name(), carried.unwrap_or_default()),
                style,
            );
        }
    }

    fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }
}
