//! What `modsched` found for each loop, and the dependence graphs that it reads and writes.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use kerf_transforms::Remark;
use kerf_transforms::modsched::Graph;
use serde::Deserialize;
use serde_json::{Value, json};

use super::picture::{Picture, Style};
use super::verdicts::{Verdict, loop_title};
use super::{Selection, What};
use crate::json::fields;
use crate::reading::{BYTE_ORDER_MARK, read_text};
use crate::table::table;

const LARGEST_FILE: u64 = 64 << 20;
/// Each takes far more memory than text. What kerf writes reaches the limit on bytes first.
const MOST_VALUES: usize = 4_000_000;

/// The graphs of a file that `kerf analyze graph` wrote, or the one graph that a file is, each with a name.
pub fn read_graphs(path: &Path) -> Result<Vec<(String, Graph)>> {
    let read = || {
        let text = read_text(path, LARGEST_FILE)?;
        let values = text.matches([',', '[', '{']).count();
        ensure!(values <= MOST_VALUES, "it has more than {MOST_VALUES} values");
        let file: Value = serde_json::from_str(text.trim_start_matches(BYTE_ORDER_MARK))?;
        if let Some(schema) = file.get("schema").filter(|&schema| schema != 1) {
            bail!("this kerf reads graphs of schema 1, not {schema}");
        }
        let loops =
            file.get("loops").and_then(Value::as_array).map_or(std::slice::from_ref(&file), Vec::as_slice);
        let graph = |(at, entry): (usize, &Value)| {
            let name = ["function", "location"]
                .map(|key| entry[key].as_str())
                .into_iter()
                .flatten()
                .collect::<Vec<_>>();
            let name = if name.is_empty() { format!("graph {at}") } else { name.join(" at ") };
            // What kerf writes has further keys, and always `orders`. Without it, one may be its misspelling.
            let is_known =
                |key: &&String| ["function", "location", "operations", "schema"].contains(&key.as_str());
            let keys = entry.as_object().filter(|keys| !keys.contains_key("orders"));
            if let Some(key) = keys.into_iter().flat_map(|keys| keys.keys()).find(|key| !is_known(key)) {
                bail!("{name} has the unknown key `{key}`, and no `orders`");
            }
            let graph = Graph::deserialize(entry).map_err(|error| {
                let place = line_of_unknown(&error.to_string(), &text).map(|line| format!(", line {line}"));
                anyhow::Error::from(error).context(name.clone() + &place.unwrap_or_default())
            });
            Ok((name.clone(), graph?))
        };
        loops.iter().enumerate().map(graph).collect::<Result<_>>()
    };
    read().with_context(|| format!("cannot read the graphs of {}", path.display()))
}

/// The first line of `text` with the key or word that a message calls unknown.
fn line_of_unknown(message: &str, text: &str) -> Option<usize> {
    let quoted = format!("\"{}\"", message.strip_prefix("unknown ")?.split('`').nth(1)?);
    text.lines().position(|line| line.contains(&quoted)).map(|position| position + 1)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn label(operation: &Value) -> String {
    ["name", "location"]
        .map(|key| operation[key].as_str())
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("\n")
}

fn distance(distance: &Value) -> String {
    distance
        .as_u64()
        .filter(|&distance| distance > 0)
        .map_or(String::new(), |distance| format!("distance {distance}"))
}

/// Each dependence as its source, its target, its distance, and whether it is only an order.
fn edges(graph: &Value) -> Vec<(String, String, String, bool)> {
    let values = items(&graph["operations"]).enumerate().flat_map(|(to, operation)| {
        let inputs = items(&operation["inputs"]).filter(|input| input.get("from").is_some());
        inputs.map(move |input| {
            (input["from"].to_string(), to.to_string(), distance(&input["distance"]), false)
        })
    });
    let orders = items(&graph["orders"]).map(|order| {
        (order["from"].to_string(), order["to"].to_string(), distance(&order["distance"]), true)
    });
    values.chain(orders).collect()
}

fn graph_text(graph: &Value) -> String {
    let edges = edges(graph);
    let row = |(at, operation): (usize, &Value)| {
        let sources =
            edges.iter().filter(|edge| edge.1 == at.to_string()).map(|(from, _, distance, orders)| {
                format!("{}{from} {distance}", if *orders { "after " } else { "" }).trim_end().to_owned()
            });
        let class = operation["class"].as_str().unwrap_or_default();
        vec![
            at.to_string(),
            label(operation).replace('\n', " at "),
            class.to_owned(),
            sources.collect::<Vec<_>>().join(", "),
        ]
    };
    table(items(&graph["operations"]).enumerate().map(row), 4)
}

fn draw_graph(graph: &Value, picture: &mut Picture) {
    for (at, operation) in items(&graph["operations"]).enumerate() {
        picture.node(&at.to_string(), &label(operation), Style::Plain);
    }
    for (from, to, distance, orders) in edges(graph) {
        picture.edge(&from, &to, &distance, if orders { Style::Faint } else { Style::Plain });
    }
}

/// A frame for each cluster, with the transfers between the frames.
fn draw_partition(kernel: &Value, picture: &mut Picture) {
    let slots: Vec<_> = items(&kernel["slots"]).collect();
    let node = |picture: &mut Picture, at: usize| {
        let slot = slots[at];
        let style = match (slot["role"].as_str(), slot["critical"] == true) {
            (Some("compute"), true) => Style::Strong,
            (Some("compute"), false) => Style::Plain,
            _ => Style::Dashed,
        };
        picture.node(
            &at.to_string(),
            &format!("{}\ncycle {}, stage {}", label(slot), slot["cycle"], slot["stage"]),
            style,
        );
    };
    for cluster in 0..items(&kernel["registers"]).count() {
        let members =
            (0..slots.len()).filter(|&at| slots[at]["cluster"] == cluster && slots[at]["role"] != "transfer");
        picture.frame(&format!("cluster {cluster}"), |picture| members.for_each(|at| node(picture, at)));
    }
    (0..slots.len()).for_each(|at| node(picture, at));
    for (to, slot) in slots.iter().enumerate() {
        for (from, carried) in items(&slot["inputs"]).zip(items(&slot["distances"])) {
            let Some(source) = from.as_u64().map(|from| slots[from as usize]) else { continue };
            let style = if source["cluster"] == slot["cluster"] { Style::Plain } else { Style::Dashed };
            picture.edge(&from.to_string(), &to.to_string(), &distance(carried), style);
        }
    }
}

/// The text and the picture of a loop's report.
pub(super) fn figure(remark: &Remark) -> Option<(String, String)> {
    let details = remark.details.as_ref().filter(|details| details["graph"]["operations"].is_array())?;
    let dot = Picture::alone(|picture| match &details["kernel"] {
        Value::Null => draw_graph(&details["graph"], picture),
        kernel => draw_partition(kernel, picture),
    });
    Some((remark.message.clone(), dot))
}

/// A loop's report, shown as its schedule or as its graph.
pub(super) struct Loop<'a> {
    remark: &'a Remark,
    what: What,
}

pub(super) fn loops<'a>(remarks: &'a [Remark], what: What, selection: &Selection) -> Result<Vec<Loop<'a>>> {
    // A loop that got as far as a graph has a report, which repeats its verdict.
    let is_shown = |remark: &&Remark| Some(remark.pass) == what.pass() && !remark.args.contains_key("mii");
    let mut shown: Vec<_> = remarks.iter().filter(is_shown).collect();
    selection.keep_remarks(&mut shown, "innermost loop")?;
    shown.retain(|remark| what == What::Schedule || remark.details.is_some());
    Ok(shown.into_iter().map(|remark| Loop { remark, what }).collect())
}

impl Loop<'_> {
    fn detail(&self, key: &str) -> &Value {
        self.remark.details.as_ref().map_or(&Value::Null, |details| &details[key])
    }
}

impl Verdict for Loop<'_> {
    fn text(&self) -> String {
        let body = match self.what {
            What::Schedule => self.remark.message.clone(),
            _ => graph_text(self.detail("graph")),
        };
        body.lines().fold(loop_title(self.remark) + "\n", |text, line| text + "  " + line + "\n")
    }

    fn json(&self) -> Value {
        let Remark { function, location, name, message, details, .. } = self.remark;
        let refusal = json!({ "refusal": { "name": name, "message": message } });
        let body = match self.what {
            What::Schedule => details.as_ref().unwrap_or(&refusal),
            _ => self.detail("graph"),
        };
        let mut entry = fields(json!({ "function": function, "location": location }));
        entry.extend(fields(body));
        entry.into()
    }

    fn draw(&self, picture: &mut Picture) {
        let (title, kernel) = (loop_title(self.remark), self.detail("kernel"));
        if self.what == What::Schedule && kernel.is_object() {
            picture
                .group(&format!("{title}\nII {}", kernel["ii"]), |picture| draw_partition(kernel, picture));
        } else {
            picture.group(&title, |picture| draw_graph(self.detail("graph"), picture));
        }
    }
}
