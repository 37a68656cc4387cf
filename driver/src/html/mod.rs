//! The page that `--html` writes: one file that needs no network, made from the JSON report, the remarks and
//! the command's [`Exhibits`]. It holds no timing, so that one command always gives the same bytes.

mod blocks;
mod cores;
mod data;
mod exhibits;
mod graphs;
mod kernel;
mod remarks;
mod results;
mod runs;
mod source;

use anyhow::Result;
use askama::Template;
use itertools::Itertools;
use kerf_transforms::Remark;
use serde_json::{Map, Value};

use blocks::{Block, Cell, Fold, Section, Table};
pub use exhibits::Exhibits;
use graphs::Graph;
use source::Marks;

use crate::json::unquoted;
use crate::text::{printable_lines, shortened};

/// The fields of a report that the page shows in a form of its own.
const SHOWN: [&str; 13] = [
    "run",
    "compared",
    "passed",
    "original",
    "failure",
    "variants",
    "comparisons",
    "modules",
    "builds",
    "cases",
    "rows",
    "summary",
    "plots",
];

/// The parts of a report that a page is made from.
#[derive(Clone, Copy)]
pub struct Contents<'a> {
    pub command: &'a str,
    pub configuration: &'a Map<String, Value>,
    pub sections: &'a Map<String, Value>,
    pub remarks: &'a [Remark],
    pub exhibits: &'a Exhibits,
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    command: &'a str,
    subject: String,
    /// The settings that tell one page from another.
    facts: Vec<(&'static str, String)>,
    passed: Option<bool>,
    problems: &'a [String],
    sections: Vec<Section>,
}

pub fn page(contents: Contents) -> Result<String> {
    let Contents { command, configuration, sections: fields, exhibits, .. } = contents;
    let mut marks = Marks::new(&exhibits.sources);
    let results = results(contents, &mut marks);
    let runs = exhibits.runs.iter().flat_map(|run| run.blocks(&mut marks)).collect();
    let graphs = graphs(contents, &mut marks);
    let listing = Vec::from_iter(marks.listing().map(Block::Listing));
    let sections = [
        ("results", "Results", results),
        ("runs", if exhibits.runs.len() > 1 { "Runs" } else { "Run" }, runs),
        ("graphs", "Graphs and kernels", graphs),
        ("source", "Source", listing),
        ("configuration", "Configuration", settings(configuration)),
    ];
    let sections = sections.into_iter().map(|(id, title, blocks)| Section { id, title, blocks });
    let setting = |pointer: &str| {
        let (key, within) = pointer.split_once('/').unwrap_or((pointer, ""));
        let value = configuration.get(key).map(|value| value.get(within).unwrap_or(value))?;
        let text =
            value.as_array().map_or_else(|| unquoted(value), |list| list.iter().map(unquoted).join("  "));
        (!text.is_empty()).then(|| shortened(&text, 200))
    };
    let facts =
        [("passes", "passes"), ("machine", "machine/name"), ("set", "set"), ("arguments", "arguments")];
    let page = Page {
        command,
        subject: setting("inputs").or_else(|| setting("file")).unwrap_or_default(),
        facts: facts.into_iter().filter_map(|(name, pointer)| Some((name, setting(pointer)?))).collect(),
        passed: fields.get("passed").and_then(Value::as_bool),
        problems: &exhibits.problems,
        sections: sections.filter(|section| !section.blocks.is_empty()).collect(),
    };
    Ok(printable_lines(&page.render()?) + "\n")
}

fn results(Contents { sections, exhibits, .. }: Contents, marks: &mut Marks) -> Vec<Block> {
    let mut blocks = Vec::from_iter(results::cases(&exhibits.cases, marks));
    for (title, rows, notes) in &exhibits.tables {
        let notes = notes.lines().map(|note| Block::Note(note.to_owned()));
        let table = [Block::Table(Table::of_text(rows))].into_iter().chain(notes).collect();
        blocks.extend(if title.is_empty() { table } else { vec![Fold::block(title, false, table)] });
    }
    blocks.extend(exhibits.plots.iter().cloned().map(Block::Svg));
    blocks.extend(results::sweep(sections));
    let others = sections.iter().filter(|(key, _)| !SHOWN.contains(&key.as_str()));
    blocks.extend(data::blocks(&others.map(|(key, value)| (key.clone(), value.clone())).collect(), marks));
    blocks
}

/// Marks the remarks on the way, since they link to their graphs.
fn graphs(Contents { remarks, exhibits, .. }: Contents, marks: &mut Marks) -> Vec<Block> {
    let mut versions: Vec<_> =
        exhibits.versions.iter().map(|(name, remarks)| (&name[..], &remarks[..])).collect();
    match versions[..] {
        [] => versions.push(("", remarks)),
        [_] => versions[0].0 = "",
        _ => {}
    }
    let (mut graphs, left_out) = remarks::mark_all(&versions, marks);
    let changed = graphs.iter().take_while(|graph| graph.open).count();
    let own = exhibits.figures.iter().enumerate().map(|(position, figure)| {
        let link = figure.location.as_ref().and_then(|at| marks.link(at));
        let aside = Cell { link, ..Cell::new(figure.subject) };
        Graph { id: None, figure: figure.clone(), aside, kernel: None, open: changed + position == 0 }
    });
    graphs.splice(changed..changed, own);
    graphs::blocks(graphs, left_out)
}

fn settings(configuration: &Map<String, Value>) -> Vec<Block> {
    let mut own = configuration.clone();
    let machine = own.shift_remove("machine");
    let keys = machine.as_ref().and_then(Value::as_object).map(data::settings);
    [data::settings(&own)]
        .into_iter()
        .chain(keys.map(|keys| Fold::block("machine", false, vec![keys])))
        .collect()
}

#[cfg(test)]
mod tests {
    use kerf_transforms::{Remark, RemarkKind};
    use serde_json::json;

    use crate::report::Report;

    #[test]
    fn an_unknown_pass_and_unknown_figures_appear() {
        let mut report = Report::new("sim");
        let remark = Remark::new("novel", RemarkKind::Passed, "Pipelined", "f", "done")
            .arg("stage_locations", json!(["gone.c:4:1", null, "gone.c:9:1"]));
        let details = Some(json!({ "text": "a < b", "dot": "digraph { producer -> consumer }" }));
        report.remarks.push(Remark { details, ..remark });
        report.add(
            "mishaps",
            json!({ "lost_cycles": 12345, "sites": [{ "name": "_Z1gv", "rate": 0.012345 }] }),
        );
        let page = report.to_html().unwrap();
        let parts = [
            ">stage 0<",
            ">stage 2<",
            "a &#60; b",
            ">consumer</text>",
            ">lost cycles<",
            ">12,345<",
            ">g<",
            ">0.01235<",
        ];
        for part in parts {
            assert!(page.contains(part), "{part}");
        }
        assert!(!page.contains(">stage 1<"));
    }
}
