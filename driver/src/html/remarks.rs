//! From remarks to marks on the source, and to the graphs and kernels that their details describe. No pass
//! is named here: any remark is marked, and what it carries decides what else it gets.

use std::collections::BTreeSet;

use kerf_ir::demangled;
use kerf_transforms::{Remark, RemarkKind, SourceLocation};

use super::blocks::Cell;
use super::cores::COLOURS;
use super::graphs::Graph;
use super::kernel::Kernel;
use super::source::{Mark, Marks};
use crate::json::unquoted;
use crate::remarks::read_location;
use crate::text::{base_name, shortened};
use crate::views::{Figure, lines_of_stages};

/// Details past these are left to `kerf analyze`.
const MOST_GRAPHS: usize = 200;
const LONGEST_ARGUMENTS: usize = 400;

/// The arguments that a mark shows beside its name, of which the first counts, and the words around each.
const HEADLINES: [(&str, &str, &str); 5] = [
    ("id", " ", ""),
    ("ii", ": II ", ""),
    ("stages", ": ", " stages"),
    ("cuts", ": ", ""),
    ("mode", ": ", ""),
];

/// Marks the remarks of each version. Returns the graphs, with those of changed code first, and how many
/// more there are.
pub fn mark_all(versions: &[(&str, &[Remark])], marks: &mut Marks) -> (Vec<Graph>, usize) {
    let mut all: Vec<_> =
        versions.iter().flat_map(|&(version, remarks)| remarks.iter().map(move |it| (version, it))).collect();
    let place = |(version, remark): &(&str, &Remark)| {
        (version.to_string(), remark.pass, remark.location.as_ref().map(ToString::to_string))
    };
    let changed: BTreeSet<_> =
        all.iter().filter(|(_, remark)| remark.kind == RemarkKind::Passed).map(place).collect();
    all.sort_by_cached_key(|each| {
        (!changed.contains(&place(each)), !each.1.location.as_ref().is_some_and(|at| marks.is_marked(at)))
    });
    let (mut graphs, mut left_out) = (Vec::new(), 0);
    for each @ (version, remark) in all {
        let mut mark = mark_of(remark);
        let (figure, kernel) = (Figure::of(remark), Kernel::of(remark, marks));
        match figure {
            Some(figure) if graphs.len() < MOST_GRAPHS => {
                let id = format!("g{}", graphs.len());
                mark.figure = Some(id.clone());
                let link = remark.location.as_ref().and_then(|at| marks.link(at));
                let owner = if version.is_empty() { remark.pass } else { version };
                let verdict = format!("{owner}: {}", shortened(&mark.message, 70));
                let aside = Cell { link, ..Cell::new(verdict) };
                mark_lines(remark, &mark, kernel.as_ref(), version, marks);
                graphs.push(Graph {
                    id: Some(id),
                    figure,
                    aside,
                    kernel,
                    open: changed.contains(&place(&each)),
                });
            }
            _ => {
                left_out += usize::from(figure.is_some());
                mark_lines(remark, &mark, kernel.as_ref(), version, marks);
            }
        }
        marks.add(remark.location.as_ref(), mark, version);
    }
    (graphs, left_out)
}

fn mark_of(remark: &Remark) -> Mark {
    let kind = match remark.kind {
        _ if remark.unasked => "warning",
        RemarkKind::Passed => "passed",
        RemarkKind::Missed => "missed",
        RemarkKind::Analysis => "analysis",
    };
    let headline = HEADLINES.iter().find_map(|(key, before, after)| {
        Some(format!("{before}{}{after}", unquoted(remark.args.get(*key)?)))
    });
    let label = format!("{}{}", remark.name, headline.unwrap_or_default());
    // Under its line, a mark need not spell out the folders of its file.
    let file = remark.location.as_ref().map_or("", |at| &at.file);
    let brief = |text: &str| text.replace(file, base_name(file));
    let message = brief(remark.message.lines().next().unwrap_or_default());
    let args = remark.args.iter().filter(|(_, value)| !value.is_null() && !value.is_object());
    let args = Vec::from_iter(args.map(|(key, value)| format!("{key}={}", unquoted(value)))).join(" ");
    Mark {
        args: shortened(&brief(&args), LONGEST_ARGUMENTS),
        ..Mark::new((remark.pass, kind, remark.name), label, demangled(&remark.function), message)
    }
}

/// The marks on the other lines that a remark speaks of: those of each stage, or of a kernel's operations.
fn mark_lines(remark: &Remark, own: &Mark, kernel: Option<&Kernel>, version: &str, marks: &mut Marks) {
    let mut add = |name, (file, line), label, message, colour| {
        let mark = Mark::new((remark.pass, "part", name), label, own.function.clone(), message);
        let mark = Mark { colour, figure: own.figure.clone(), ..mark };
        marks.add(Some(&SourceLocation { file, line, column: 0 }), mark, version);
    };
    for (line, label, message) in kernel.into_iter().flat_map(Kernel::lines) {
        add("Kernel", line, label, message, None);
    }
    let starts = remark.args.get("stage_locations").and_then(|list| list.as_array()).into_iter().flatten();
    let starts =
        starts.enumerate().filter_map(|(stage, start)| Some((stage, read_location(start.as_str()?)?)));
    let starts = starts.map(|(stage, at)| (stage, (at.file, at.line)));
    for (stage, line) in starts.chain(lines_of_stages(remark)).filter(|_| remark.kind == RemarkKind::Passed) {
        let is_replicated = remark.args.get("replicated").is_some_and(|stages| stages[stage] == true);
        let place = remark.location.as_ref().map(|at| format!(" of the loop at {at}")).unwrap_or_default();
        let message = format!(
            "runs in stage {stage}{place}{}",
            if is_replicated { ", which is replicated" } else { "" }
        );
        add("Stage", line, format!("stage {stage}"), message, Some(stage % COLOURS));
    }
}
