//! Source files with marks on their lines.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::rc::Rc;

use askama::Template;
use itertools::Itertools;
use kerf_transforms::SourceLocation;

use super::blocks::count;
use crate::remarks::{SourceFile, Sources};
use crate::text::{grouped, shortened};

/// A longer file is shown only around its marks.
const LONGEST_WHOLE_FILE: usize = 300;
const CONTEXT: u32 = 3;
/// The browser lays out only the stretches that are in sight.
const LONGEST_STRETCH: usize = 60;
const LONGEST_LINE: usize = 300;
const MOST_MARKS: usize = 60_000;
/// Beyond so many marks a line shows one for each name.
const MOST_CHIPS: usize = 4;
/// With no more than so many, the marks that tell of a change or a refusal start out open.
const MOST_OPEN: usize = 40;

/// A mark's pass, kind and name. The kind is also its class in the style sheet.
type Group = (&'static str, &'static str, &'static str);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Mark {
    pub group: Group,
    pub label: String,
    pub function: String,
    pub message: String,
    pub args: String,
    pub colour: Option<usize>,
    /// The id of its graph.
    pub figure: Option<String>,
}

impl Mark {
    pub fn new(group: Group, label: String, function: String, message: String) -> Self {
        Self { group, label, function, message, args: String::new(), colour: None, figure: None }
    }

    fn is_verdict(&self) -> bool {
        ["passed", "missed", "warning"].contains(&self.group.1)
    }
}

/// The marks of a page, and the lines that it links to.
pub struct Marks<'a> {
    sources: &'a Sources,
    files: Vec<File>,
    /// By the path of a file that was found, and otherwise by its name.
    numbers: HashMap<PathBuf, usize>,
    counts: BTreeMap<Group, usize>,
    kept: usize,
}

struct File {
    name: String,
    source: Option<Rc<SourceFile>>,
    /// Each mark with the version of the program that has it.
    lines: BTreeMap<u32, Vec<(Mark, String)>>,
}

impl<'a> Marks<'a> {
    pub fn new(sources: &'a Sources) -> Self {
        Self { sources, files: Vec::new(), numbers: HashMap::new(), counts: BTreeMap::new(), kept: 0 }
    }

    fn file(&mut self, name: &str) -> usize {
        let source = self.sources.file(name);
        let key = source.as_ref().map_or(name.into(), |source| source.path.clone());
        *self.numbers.entry(key).or_insert_with(|| {
            self.files.push(File { name: name.to_owned(), source, lines: BTreeMap::new() });
            self.files.len() - 1
        })
    }

    /// Makes the page show a line, if there is source for it, and returns the line's id.
    pub fn link(&mut self, at: &SourceLocation) -> Option<String> {
        self.sources.file(&at.file)?.line(at.line)?;
        let file = self.file(&at.file);
        self.files[file].lines.entry(at.line).or_default();
        Some(id(file, at.line))
    }

    pub fn is_marked(&mut self, at: &SourceLocation) -> bool {
        let file = self.file(&at.file);
        self.files[file].lines.get(&at.line).is_some_and(|marks| !marks.is_empty())
    }

    /// Past the limit, a mark other than a warning is only counted.
    pub fn add(&mut self, at: Option<&SourceLocation>, mark: Mark, version: &str) {
        *self.counts.entry(mark.group).or_default() += 1;
        if self.kept < MOST_MARKS || mark.group.1 == "warning" {
            self.kept += 1;
            let file = self.file(at.map_or("", |at| &at.file));
            // With no location, each mark has a line of its own.
            let line = at.map_or(self.kept as u32, |at| at.line);
            self.files[file].lines.entry(line).or_default().push((mark, version.to_owned()));
        }
    }

    pub fn listing(self) -> Option<Listing> {
        let groups = Vec::from_iter(self.counts.keys().copied());
        let marks = self.files.iter().flat_map(|file| file.lines.values().flatten());
        let opens = marks.filter(|(mark, _)| mark.is_verdict()).count() <= MOST_OPEN;
        let files = self.files.into_iter().enumerate().filter(|(_, file)| !file.lines.is_empty());
        let files: Vec<_> = files.map(|(number, file)| file.shown(number, &groups, opens)).collect();
        let left_out = self.counts.values().sum::<usize>() - self.kept;
        (!files.is_empty()).then(|| Listing { groups: self.counts.into_iter().collect(), files, left_out })
    }
}

fn id(file: usize, line: u32) -> String {
    format!("f{file}-{line}")
}

#[derive(Template)]
#[template(path = "listing.html")]
pub struct Listing {
    groups: Vec<(Group, usize)>,
    files: Vec<ShownFile>,
    left_out: usize,
}

struct ShownFile {
    name: String,
    note: String,
    stretches: Vec<Stretch>,
}

struct Stretch {
    /// The functions of its marks, where lines before it are left out.
    heading: Option<String>,
    lines: Vec<Line>,
}

struct Line {
    id: Option<String>,
    number: Option<u32>,
    text: String,
    chips: Vec<Chip>,
    marks: Vec<ShownMark>,
    open: bool,
}

struct Chip {
    /// The position of the mark's group, its kind and its colour, as classes.
    classes: String,
    label: String,
}

struct ShownMark {
    group: usize,
    mark: Mark,
    /// The versions that have it, and how often if more than once.
    owners: String,
}

impl File {
    fn shown(mut self, file: usize, groups: &[Group], opens: bool) -> ShownFile {
        let length = self.source.as_ref().map_or(0, |source| source.lines.len() as u32);
        let has_marks = self.lines.values().any(|marks| !marks.is_empty());
        let mut numbers = BTreeSet::from_iter(self.lines.keys().copied());
        let is_whole = has_marks && length as usize <= LONGEST_WHOLE_FILE;
        let near =
            |&line: &u32| line.saturating_sub(CONTEXT).max(1)..=line.saturating_add(CONTEXT).min(length);
        numbers.extend(self.lines.keys().flat_map(near).chain((1..=length).filter(|_| is_whole)));
        let note = match &self.source {
            Some(_) if numbers.len() >= length as usize => String::new(),
            Some(_) => format!("{} of {} lines", grouped(numbers.len() as u64), grouped(length.into())),
            None if self.name.is_empty() => {
                "compile with -g or -gline-tables-only to see their source".into()
            }
            None => "the source was not found".into(),
        };
        let mut line = |&number: &u32| {
            let marks = self.lines.remove(&number);
            let first = marks.iter().flatten().next().map(|(mark, _)| mark.function.as_str());
            let text =
                self.source.as_ref().and_then(|source| source.line(number)).or(first).unwrap_or_default();
            let (id, text) = (marks.is_some().then(|| id(file, number)), shortened(text, LONGEST_LINE));
            let marks = merged(marks.unwrap_or_default(), groups);
            let open = opens && marks.iter().any(|shown| shown.mark.is_verdict());
            Line {
                id,
                number: (!self.name.is_empty()).then_some(number),
                text,
                chips: chips(&marks),
                marks,
                open,
            }
        };
        let mut stretches = Vec::new();
        for run in Vec::from_iter(numbers).chunk_by(|line, next| length == 0 || line + 1 == *next) {
            for (position, numbers) in run.chunks(LONGEST_STRETCH).enumerate() {
                let lines: Vec<_> = numbers.iter().map(&mut line).collect();
                let functions = lines.iter().flat_map(|line| &line.marks).map(|shown| &shown.mark.function);
                let has_heading = position == 0 && length > 0 && run[0] > 1;
                let heading = has_heading.then(|| shortened(&functions.unique().join(", "), 100));
                stretches.push(Stretch { heading, lines });
            }
        }
        let name = if self.name.is_empty() { "Remarks with no location".into() } else { self.name };
        ShownFile { name, note, stretches }
    }
}

/// Equal marks become one: inlining copies a remark, and versions share them.
fn merged(marks: Vec<(Mark, String)>, groups: &[Group]) -> Vec<ShownMark> {
    let owners = marks.iter().map(|(mark, version)| (mark, version.as_str())).into_group_map();
    let shown = |mark: &Mark| {
        let counted = |(count, version): (usize, &&str)| match count {
            1 => version.to_string(),
            _ => format!("{version} ×{count}"),
        };
        let owners = owners[mark].iter().dedup_with_count().map(counted).join(", ");
        ShownMark {
            group: groups.binary_search(&mark.group).expect("it was counted"),
            mark: mark.clone(),
            owners,
        }
    };
    let distinct = marks.iter().map(|(mark, _)| mark).unique();
    distinct.sorted_by_key(|mark| (!mark.is_verdict(), mark.group, mark.colour)).map(shown).collect()
}

fn chips(marks: &[ShownMark]) -> Vec<Chip> {
    let chip = |ShownMark { group, mark, .. }: &ShownMark, label| {
        let colour = mark.colour.map(|colour| format!(" c{colour}")).unwrap_or_default();
        Chip { classes: format!("r{group} {}{colour}", mark.group.1), label }
    };
    let distinct: Vec<_> = marks.iter().unique_by(|shown| (shown.group, &shown.mark.label)).collect();
    let is_crowded = distinct.len() > MOST_CHIPS;
    let alike = distinct.chunk_by(|a, b| is_crowded && (a.group, a.mark.colour) == (b.group, b.mark.colour));
    alike
        .map(|alike| match alike {
            [only] => chip(only, only.mark.label.clone()),
            _ => chip(alike[0], format!("{} ×{}", alike[0].mark.group.2, alike.len())),
        })
        .collect()
}
