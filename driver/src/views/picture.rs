//! Graphviz's language. Labels are quoted and nodes are numbered, so no name is ever read as markup.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy)]
pub enum Style {
    Plain,
    Faint,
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
}

fn quoted(label: &str) -> String {
    let escaped = label.chars().map(|character| match character {
        '"' | '\\' => format!("\\{character}"),
        '\n' => "\\n".into(),
        '&' => "&amp;".into(),
        _ if character.is_control() => char::REPLACEMENT_CHARACTER.into(),
        _ => character.into(),
    });
    format!("\"{}\"", String::from_iter(escaped))
}

impl Picture {
    pub fn new(caption: &str) -> Self {
        let text = format!("digraph kerf {{\n  label={}\n  node [shape=box]\n", quoted(caption));
        Self { text, groups: 0, nodes: BTreeMap::new(), edges: BTreeSet::new() }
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
        let [from, to] = [from, to].map(|key| self.node(key, key, Style::Plain));
        let line = format!("    {from} -> {to} [label={}{}]\n", quoted(label), style.attributes());
        if self.edges.insert(line.clone()) {
            self.text += &line;
        }
    }

    pub fn finish(self) -> String {
        self.text + "}\n"
    }
}
