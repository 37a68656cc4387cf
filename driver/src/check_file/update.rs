//! `--update`: new figures in the file's text, with its comments and layout kept.

use toml_edit::{InlineTable, Item, Value};

use super::figures::{FIGURES, PerFigure, StoredFigures, measured};
use super::subjects::Subject;
use super::{COMPARISON, CheckFile, Entry, STORED};
use crate::comparison::Outcome;
use crate::reading::BYTE_ORDER_MARK;

impl CheckFile {
    /// The file's text with the figures of these outcomes, and everything else as it was.
    pub fn with_figures<'a>(&self, outcomes: impl IntoIterator<Item = (&'a Entry, &'a Outcome)>) -> String {
        let mut document = self.document.clone().into_mut();
        for (entry, outcome) in outcomes {
            let Subject::Comparison(_, StoredFigures { position, .. }) = entry.subject else { continue };
            let stored = document[COMPARISON][position][STORED].or_insert(toml_edit::table());
            let stored = stored.as_table_like_mut().expect("checked when read");
            for passes in entry.stale_pipelines() {
                stored.remove(passes);
            }
            for (passes, measurement) in outcome.measurements() {
                let figures = stored.entry(&passes).or_insert(toml_edit::value(InlineTable::new()));
                store(figures, measured(measurement));
            }
        }
        let mark = if self.text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK } else { "" };
        let line_break = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        format!("{mark}{document}").replace('\n', line_break)
    }
}

fn store(figures: &mut Item, counts: PerFigure<u64>) {
    let is_incomplete = FIGURES.iter().any(|figure| figures.get(figure).is_none());
    for (figure, count) in FIGURES.into_iter().zip(counts) {
        let (old, mut new) = (&mut figures[figure], Value::from(i64::try_from(count).unwrap_or(i64::MAX)));
        if old.as_integer() != new.as_integer() {
            // The decoration is the spacing and the comment around a value.
            *new.decor_mut() = old.as_value().map(|old| old.decor().clone()).unwrap_or_default();
            *old = Item::Value(new);
        }
    }
    if is_incomplete && let Some(line) = figures.as_inline_table_mut() {
        line.fmt();
    }
}
