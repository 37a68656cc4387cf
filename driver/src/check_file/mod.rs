//! The file that `kerf check` reads and updates: comparisons with their stored figures.

mod figures;
mod settings;

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, ensure};
use toml_edit::{Document, InlineTable, Item, Key, Table, TableLike, Value};

use crate::comparison::{Comparison, Outcome, parse_tolerance};
pub use figures::{FIGURES, PerFigure, Standing, measured};
use settings::{Settings, text_of};

/// Rises when a key changes its meaning or goes away.
const VERSION: i64 = 1;

const COMPARISON: &str = "comparison";
const STORED: &str = "figures";
const TOLERANCE: &str = "figure-tolerance";
const BYTE_ORDER_MARK: &str = "\u{feff}";

pub struct CheckFile {
    name: PathBuf,
    /// Exactly as read.
    pub text: String,
    document: Document<String>,
}

pub struct Entry {
    pub name: String,
    pub comparison: Comparison,
    pub tolerances: PerFigure<f64>,
    /// The figures of each pipeline.
    pub stored: Vec<(String, PerFigure<Option<u64>>)>,
    /// Among the file's comparisons.
    position: usize,
}

/// What `[defaults]` and a comparison may both set.
#[derive(Clone, Default)]
struct Shared {
    settings: Settings,
    tolerances: PerFigure<f64>,
}

impl CheckFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let plain = text.trim_start_matches(BYTE_ORDER_MARK).replace("\r\n", "\n");
        let document = Document::parse(plain).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { name: path.to_owned(), text, document })
    }

    /// The comparisons, of which there is at least one.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let (top, file) = (self.document.as_table(), self.name.display());
        // A later version's keys mean nothing here, so the version comes first.
        if let Some((key, version)) =
            top.get_key_value("version").filter(|(_, version)| version.as_integer() != Some(VERSION))
        {
            let version = version.to_string();
            return Err(
                self.error_at(key, format!("this kerf reads version {VERSION}, not {}", version.trim()))
            );
        }
        let mut defaults = Shared::default();
        for (key, item) in self.fields(top, &["version", "defaults", COMPARISON])? {
            if key == "defaults" {
                self.read_shared(self.table(key, item)?, &[], &mut defaults)?;
            }
        }
        ensure!(top.contains_key("version"), "{file}: 'version = {VERSION}' is missing");
        let (key, list) = top
            .get_key_value(COMPARISON)
            .with_context(|| format!("{file}: there is no [[{COMPARISON}]] to check"))?;
        let list = list
            .as_array_of_tables()
            .ok_or_else(|| self.error_at(key, format!("expected [[{COMPARISON}]] tables")))?;
        let mut entries: Vec<Entry> = Vec::new();
        for (position, table) in list.iter().enumerate() {
            let entry = self.entry(table, position, defaults.clone())?;
            let is_taken = entries.iter().any(|earlier| earlier.name == entry.name);
            ensure!(!is_taken, "{}: two comparisons are named '{}'", self.place(table.span()), entry.name);
            entries.push(entry);
        }
        Ok(entries)
    }

    fn entry(&self, table: &Table, position: usize, mut shared: Shared) -> Result<Entry> {
        let place = || self.place(table.span());
        self.read_shared(table, &["name", STORED], &mut shared)?;
        let name = table
            .get("name")
            .and_then(Item::as_str)
            .context("a comparison needs a 'name', as a string")
            .with_context(place)?;
        let comparison = shared.settings.comparison().with_context(place)?;
        let stored = match table.get_key_value(STORED) {
            Some((key, item)) => self.read_stored(self.table(key, item)?)?,
            None => Vec::new(),
        };
        Ok(Entry { name: name.to_owned(), comparison, tolerances: shared.tolerances, stored, position })
    }

    /// Reads all of `table` but its `own` keys into `shared`.
    fn read_shared(&self, table: &dyn TableLike, own: &[&str], shared: &mut Shared) -> Result<()> {
        let options = settings::keys();
        let known: Vec<_> =
            options.iter().map(String::as_str).chain([TOLERANCE]).chain(own.iter().copied()).collect();
        for (key, item) in self.fields(table, &known)? {
            match (key.get(), item.as_table_like()) {
                (TOLERANCE, None) => shared.tolerances.fill(self.tolerance(key, item)?),
                (TOLERANCE, Some(each)) => {
                    let each = self.per_figure(each, |key, item| self.tolerance(key, item))?;
                    shared.tolerances =
                        std::array::from_fn(|figure| each[figure].unwrap_or(shared.tolerances[figure]));
                }
                (name, _) if own.contains(&name) => {}
                (name, _) => shared
                    .settings
                    .set(name, item, self.document.raw())
                    .map_err(|error| self.error_at(key, error))?,
            }
        }
        Ok(())
    }

    fn tolerance(&self, key: &Key, item: &Item) -> Result<f64> {
        let tolerance = text_of(item.as_value()).and_then(|text| parse_tolerance(&text).map_err(Error::msg));
        tolerance.map_err(|error| self.error_at(key, error))
    }

    fn read_stored(&self, table: &dyn TableLike) -> Result<Vec<(String, PerFigure<Option<u64>>)>> {
        let count = |key: &Key, item: &Item| {
            let count = item.as_integer().and_then(|count| count.try_into().ok());
            count.ok_or_else(|| self.error_at(key, "expected a whole number that is not negative"))
        };
        pairs(table)
            .map(|(key, item)| Ok((key.get().to_owned(), self.per_figure(self.table(key, item)?, count)?)))
            .collect()
    }

    fn per_figure<T>(
        &self,
        table: &dyn TableLike,
        read: impl Fn(&Key, &Item) -> Result<T>,
    ) -> Result<PerFigure<Option<T>>> {
        self.fields(table, &FIGURES)?;
        let mut values = PerFigure::default();
        for (value, figure) in values.iter_mut().zip(FIGURES) {
            *value = table.get_key_value(figure).map(|(key, item)| read(key, item)).transpose()?;
        }
        Ok(values)
    }

    /// The keys and values of `table`, provided that every key is `known`.
    fn fields<'t>(&self, table: &'t dyn TableLike, known: &[&str]) -> Result<Vec<(&'t Key, &'t Item)>> {
        if let Some((key, _)) = pairs(table).find(|(key, _)| !known.contains(&key.get())) {
            let advice = match kerf_machine::nearest(key, known.iter().copied()) {
                Some(nearest) => format!("the nearest is '{nearest}'"),
                None => format!("the keys are {}", known.join(", ")),
            };
            return Err(anyhow!("{}: unknown key '{}'; {advice}", self.place(key.span()), key.get()));
        }
        Ok(pairs(table).collect())
    }

    fn table<'t>(&self, key: &Key, item: &'t Item) -> Result<&'t dyn TableLike> {
        item.as_table_like().ok_or_else(|| self.error_at(key, "expected a table"))
    }

    fn error_at(&self, key: &Key, message: impl Display) -> Error {
        anyhow!("{}: {}: {message}", self.place(key.span()), key.get())
    }

    /// `file:line`.
    fn place(&self, span: Option<std::ops::Range<usize>>) -> String {
        let before = &self.document.raw()[..span.map_or(0, |span| span.start)];
        format!("{}:{}", self.name.display(), before.matches('\n').count() + 1)
    }

    /// The file's text with the figures of these outcomes, and everything else as it was.
    pub fn with_figures<'a>(&self, outcomes: impl IntoIterator<Item = (&'a Entry, &'a Outcome)>) -> String {
        let mut document = self.document.clone().into_mut();
        for (entry, outcome) in outcomes {
            let stored = document[COMPARISON][entry.position][STORED].or_insert(toml_edit::table());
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

impl Entry {
    /// The pipelines that have figures but are no longer listed.
    pub fn stale_pipelines(&self) -> impl Iterator<Item = &String> {
        let names = self.comparison.names();
        self.stored.iter().map(|(passes, _)| passes).filter(move |passes| !names.contains(passes))
    }
}

fn pairs(table: &dyn TableLike) -> impl Iterator<Item = (&Key, &Item)> {
    table.iter().filter_map(|(name, _)| table.get_key_value(name))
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
