//! Graphviz's language. Labels are quoted and nodes are numbered, so no name is ever read as markup.

use std::collections::{BTreeMap, BTreeSet};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::children;
use crate::text::{printable, shortened};

/// Graphviz refuses very long strings.
const LONGEST_LINE: usize = 1000;

/// From the least notable to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Style {
    Faint,
    Plain,
    Dashed,
    Strong,
}

impl Style {
    fn attributes(self) -> &'static str {
        match self {
            Self::Plain => "",
            Self::Faint => " color=gray fontcolor=gray",
            Self::Dashed => " style=dashed",
            Self::Strong => " color=red fontcolor=red",
        }
    }
}

pub struct Picture {
    text: String,
    groups: usize,
    /// Those of the open group.
    nodes: BTreeMap<String, usize>,
    edges: BTreeSet<String>,
    /// The edges between each two nodes, if they are held back to be drawn as one.
    bundles: Option<Bundles>,
}

type Bundles = BTreeMap<[String; 2], BTreeSet<(Style, String)>>;

pub fn escaped(line: &str) -> String {
    printable(line).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

fn quoted(label: &str) -> String {
    let lines = label.split('\n').map(|line| escaped(&shortened(line, LONGEST_LINE)));
    format!("\"{}\"", Vec::from_iter(lines).join("\\n"))
}

/// Has Graphviz lay out each of `graphs`, and returns their `svg` elements.
pub fn to_svg(graphs: &[&str]) -> Result<Vec<String>> {
    if graphs.is_empty() {
        return Ok(Vec::new());
    }
    let input = children::input_file(graphs.concat().as_bytes())?;
    let mut dot = Command::new("dot");
    dot.args([
        "-Tsvg",
        "-Granksep=0.3",
        "-Gnslimit=4",
        "-Nheight=0.3",
        "-Nmargin=0.2,0.05",
        "-Earrowsize=0.7",
    ]);
    dot.args(
        ["-G", "-N", "-E"]
            .iter()
            .flat_map(|part| [format!("{part}fontname=Helvetica"), format!("{part}fontsize=10")]),
    );
    let drawn = children::output(dot.stdin(input).stderr(Stdio::piped()))
        .ok()
        .context("cannot run dot; install Graphviz")?;
    ensure!(drawn.status.success(), "dot failed: {}", String::from_utf8_lossy(&drawn.stderr).trim());
    let text = String::from_utf8_lossy(&drawn.stdout);
    let pictures = Vec::from_iter(
        text.split_inclusive("</svg>").filter_map(|file| Some(file[file.find("<svg")?..].to_owned())),
    );
    ensure!(pictures.len() == graphs.len(), "dot drew {} of {} graphs", pictures.len(), graphs.len());
    Ok(pictures)
}

impl Picture {
    pub fn new(caption: &str) -> Self {
        let text = format!("digraph kerf {{\n  label={}\n  node [shape=box]\n", quoted(caption));
        Self { text, groups: 0, nodes: BTreeMap::new(), edges: BTreeSet::new(), bundles: None }
    }

    /// What `draw` adds, with no caption or frame; empty if that is nothing. So that it fits a page, the edges
    /// from one node to another become one, with the style and labels of the most notable.
    pub fn alone(draw: impl FnOnce(&mut Self)) -> String {
        let mut picture = Self { bundles: Some(Bundles::new()), ..Self::new("") };
        draw(&mut picture);
        for (ends, edges) in picture.bundles.take().into_iter().flatten() {
            let style = edges.last().expect("a bundle has an edge").0;
            let labels = edges.iter().filter(|edge| edge.0 == style).map(|edge| edge.1.as_str());
            picture.connect(ends, &Vec::from_iter(labels).join("\n"), style);
        }
        if picture.nodes.is_empty() { String::new() } else { picture.finish() }
    }

    /// Frames what `draw` adds, if anything.
    pub fn group(&mut self, title: &str, draw: impl FnOnce(&mut Self)) {
        let start = self.text.len();
        self.text += &format!("  subgraph cluster_{} {{\n    label={}\n", self.groups, quoted(title));
        draw(self);
        self.text += "  }\n";
        if std::mem::take(&mut self.nodes).is_empty() {
            self.text.truncate(start);
        }
        self.edges.clear();
        self.groups += 1;
    }

    /// Frames the nodes that `draw` adds, within the open group.
    pub fn frame(&mut self, title: &str, draw: impl FnOnce(&mut Self)) {
        let name = format!("cluster_{}_at_{}", self.groups, self.text.len());
        self.text += &format!("    subgraph {name} {{\n    label={}\n", quoted(title));
        draw(self);
        self.text += "    }\n";
    }

    /// Adds the node known by `key`, unless it is there already, and returns its name.
    pub fn node(&mut self, key: &str, label: &str, style: Style) -> String {
        let count = self.nodes.len();
        let number = *self.nodes.entry(key.to_owned()).or_insert(count);
        let name = format!("n{}_{number}", self.groups);
        if number == count {
            self.text += &format!("    {name} [label={}{}]\n", quoted(label), style.attributes());
        }
        name
    }

    /// Adds an edge between two keys, once. A key that has no node yet gets one with itself as the label.
    pub fn edge(&mut self, from: &str, to: &str, label: &str, style: Style) {
        let ends = [from, to].map(|key| self.node(key, key, Style::Plain));
        match &mut self.bundles {
            Some(bundles) => drop(bundles.entry(ends).or_default().insert((style, label.to_owned()))),
            None => self.connect(ends, label, style),
        }
    }

    fn connect(&mut self, [from, to]: [String; 2], label: &str, style: Style) {
        let line = format!("    {from} -> {to} [label={}{}]\n", quoted(label), style.attributes());
        if self.edges.insert(line.clone()) {
            self.text += &line;
        }
    }

    pub fn finish(self) -> String {
        self.text + "}\n"
    }
}
