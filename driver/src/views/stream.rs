//! `stream`: the stream graph of each marked loop.

use anyhow::Result;
use kerf_transforms::Remark;
use kerf_transforms::stages::graph::{Edge, StreamGraph};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Selection;
use super::picture::{Picture, Style};
use super::verdicts::{Verdict, dot, loop_title};
use crate::text::grouped;

#[derive(Serialize)]
pub(super) struct Loop<'a> {
    verdict: &'a Remark,
    /// It has no stages if the loop was refused before its dependences were needed.
    #[serde(flatten)]
    graph: StreamGraph,
}

impl<'a> Loop<'a> {
    fn of(verdict: &'a Remark) -> Option<Self> {
        Some(Self {
            verdict,
            graph: StreamGraph::deserialize(verdict.details.as_ref()?.get("stream")?).ok()?,
        })
    }
}

pub(super) fn loops<'a>(remarks: &'a [Remark], selection: &Selection) -> Result<Vec<Loop<'a>>> {
    let mut verdicts: Vec<_> = remarks.iter().filter(|remark| Loop::of(remark).is_some()).collect();
    selection.keep_remarks(&mut verdicts, "marked loop")?;
    Ok(verdicts.into_iter().filter_map(Loop::of).collect())
}

impl Verdict for Loop<'_> {
    fn text(&self) -> String {
        text(self)
    }

    fn json(&self) -> Value {
        json!(self)
    }

    fn draw(&self, picture: &mut Picture) {
        picture.group(&loop_title(self.verdict), |picture| draw(self, picture));
    }
}

/// The text and the picture of a remark's stream graph.
pub(super) fn figure(remark: &Remark) -> Option<(String, String)> {
    Loop::of(remark).map(|each| (text(&each), dot(&[each])))
}

fn stage_title(graph: &StreamGraph, number: usize) -> String {
    let stage = &graph.stages[number];
    let kind = match (stage.parallel, stage.replicated) {
        (_, true) => "replicated",
        (true, false) => "marked parallel but sequential",
        (false, false) => "sequential",
    };
    let place = stage.location.as_ref().map(|place| format!(" at {place}")).unwrap_or_default();
    format!(
        "stage {number}{place}, {kind}: {:.1}% of the time, {} cycles",
        100.0 * stage.share,
        grouped(stage.cycles as u64)
    )
}

fn cargo(graph: &StreamGraph, edge: &Edge) -> String {
    let limit = if graph.trained || edge.by == "queue" { "" } else { "at most " };
    let bytes = edge.bytes.map(|bytes| match bytes {
        ..10.0 if bytes.fract() != 0.0 => format!(", {bytes:.2} bytes"),
        _ => {
            format!(", {limit}{} byte{}", grouped(bytes.round() as u64), if bytes == 1.0 { "" } else { "s" })
        }
    });
    let way = match edge.by.as_str() {
        "queue" if edge.from == edge.to => "in a register",
        "queue" => "by a queue",
        "versions" => "with versions",
        "private" => "the iteration's own",
        _ => "shared",
    };
    format!(
        "{}{}, {way}, {}",
        edge.variable,
        bytes.unwrap_or_default(),
        if edge.proved { "proved" } else { "observed" }
    )
}

fn text(each: &Loop) -> String {
    let (graph, mut lines) =
        (&each.graph, vec![loop_title(each.verdict), format!("  {}", each.verdict.message)]);
    for number in 0..graph.stages.len() {
        lines.push(format!("  {}", stage_title(graph, number)));
        for edge in graph.edges.iter().filter(|edge| edge.from == number) {
            let later = if edge.carried { " of a later iteration" } else { "" };
            lines.push(format!("    to stage {}{later}: {}", edge.to, cargo(graph, edge)));
        }
    }
    lines.extend(
        (!graph.stages.is_empty())
            .then(|| format!("  predicted speed-up on {} cores: {:.2}", graph.cores, graph.speedup)),
    );
    lines.extend(graph.obstacles.iter().map(|obstacle| format!("  {obstacle}")));
    lines.extend(
        graph.assumptions.iter().map(|assumption| format!("  would need to assume that {assumption}")),
    );
    lines.join("\n") + "\n"
}

fn draw(each: &Loop, picture: &mut Picture) {
    let graph = &each.graph;
    let notes = [&each.verdict.message]
        .into_iter()
        .chain(graph.obstacles.iter().filter(|_| each.verdict.name == "Pipelined"));
    let notes: Vec<_> =
        notes.map(|note| note.replace("; ", ";\n").replace(", because", ",\nbecause")).collect();
    picture.node("verdict", &notes.join("\n"), Style::Dashed);
    for (number, stage) in graph.stages.iter().enumerate() {
        let style = if stage.parallel && !stage.replicated { Style::Strong } else { Style::Plain };
        picture.node(
            &number.to_string(),
            &stage_title(graph, number).replace(", ", "\n").replace(": ", "\n"),
            style,
        );
    }
    for number in 1..graph.stages.len() {
        if graph.edges.iter().all(|edge| (edge.from, edge.to) != (number - 1, number)) {
            picture.edge(&(number - 1).to_string(), &number.to_string(), "", Style::Faint);
        }
    }
    for edges in graph
        .edges
        .chunk_by(|left, right| (left.from, left.to, left.carried) == (right.from, right.to, right.carried))
    {
        let (Edge { from, to, carried, .. }, labels) =
            (&edges[0], edges.iter().map(|edge| cargo(graph, edge)));
        let style = match from > to || *carried && from == to && graph.stages[*to].parallel {
            true => Style::Strong,
            false if edges.iter().all(|edge| edge.proved) => Style::Plain,
            false => Style::Dashed,
        };
        let label =
            Vec::from_iter(carried.then(|| "to a later iteration:".to_owned()).into_iter().chain(labels));
        picture.edge(&from.to_string(), &to.to_string(), &label.join("\n"), style);
    }
}
