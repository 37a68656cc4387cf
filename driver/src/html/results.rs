//! The tables that head the pages of `sweep` and `check`.

use itertools::Itertools;
use serde_json::{Map, Value};

use super::blocks::{Block, Cell, Fold, NUMBER, Table};
use super::data::show;
use super::source::Marks;
use crate::cases::Case;

const MOST_ROWS: usize = 2000;
const MOST_FAILURES: usize = 100;

/// The means of the figures that were plotted, and the runs that failed.
pub fn sweep(sections: &Map<String, Value>) -> Vec<Block> {
    let list = |key| sections.get(key).and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    let (summary, failed) = (list("summary"), list("rows").iter().filter(|row| row["failure"].is_string()));
    let Some(first) = summary.first() else { return Vec::new() };
    let keys = first["settings"].as_object().into_iter().flat_map(Map::keys).map(String::as_str);
    let passes = summary.iter().any(|row| row["passes"] != "").then_some("passes");
    let axes: Vec<_> = ["program"].into_iter().chain(passes).chain(keys).collect();
    let place = |row: &Value| {
        let value = |&axis: &&str| Cell::new(show(row["settings"].get(axis).unwrap_or(&row[axis])));
        axes.iter().map(value).collect_vec()
    };
    let number = |value: &Value| Cell::of_class(NUMBER, show(value));
    let figures = list("plots").iter().filter_map(|name| name.as_str()?.strip_suffix(".svg")).collect_vec();
    let has_intervals = summary.iter().any(|row| row["good"].as_u64() > Some(1));
    let parts = &["mean", "ci95"][..1 + usize::from(has_intervals)];
    let columns = figures.iter().cartesian_product(parts).collect_vec();
    let means = summary.iter().take(MOST_ROWS).map(|row| {
        let estimates = columns.iter().map(|&(figure, part)| number(&row["figures"][figure][part]));
        place(row)
            .into_iter()
            .chain(estimates)
            .chain([number(&row["good"]), number(&row["failed"])])
            .collect()
    });
    let names = columns.iter().map(|&(&figure, &part)| if part == "mean" { figure } else { "± 95%" });
    let header = axes.iter().copied().chain(names).chain(["good", "failed"]);
    let mut blocks =
        vec![Block::Table(Table::new(header, means.collect(), summary.len().saturating_sub(MOST_ROWS)))];

    let failure =
        |row: &Value| [place(row), vec![number(&row["seed"]), Cell::new(show(&row["failure"]))]].concat();
    let (rows, count) = (failed.clone().take(MOST_FAILURES).map(failure).collect_vec(), failed.count());
    let table = Table::new(
        axes.iter().copied().chain(["seed", "failure"]),
        rows,
        count.saturating_sub(MOST_FAILURES),
    );
    blocks.extend((count > 0).then(|| Fold::block("failed runs", true, vec![Block::Table(table)])));
    blocks
}

/// Those that failed come first.
pub fn cases(cases: &[Case], marks: &mut Marks) -> Option<Block> {
    let row = |case: &Case| {
        let standing = Cell::of_class(if case.fails { "bad" } else { "good" }, case.standing.name());
        let link = case.location.as_ref().and_then(|at| marks.link(at));
        let finding = Cell::of_class("lines", case.lines().join("\n"));
        vec![standing, Cell::new(&case.entry), Cell { link, ..Cell::new(&case.name) }, finding]
    };
    let rows = cases.iter().sorted_by_key(|case| !case.fails).map(row).collect();
    (!cases.is_empty()).then(|| Block::Table(Table::new(["result", "entry", "check", "finding"], rows, 0)))
}
