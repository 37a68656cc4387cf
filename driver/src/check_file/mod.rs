//! The file that `kerf check` reads and updates: comparisons with their stored figures, modules and builds,
//! and rules on the remarks of each.

mod figures;
mod rules;
mod scope;
mod selector;
mod settings;
mod subjects;
mod update;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, ensure};
use clap::Command;
use itertools::Itertools;
use toml_edit::{Document, Item, Key, Table, TableLike, Value};

use crate::comparison::{Comparison, parse_tolerance};
use crate::reading::{BYTE_ORDER_MARK, read_text};
use crate::text::advice;
use figures::{FIGURES, PerFigure, StoredFigures};
use rules::{EXPECT, FORBID, Rule, pass_named};
use selector::Pattern;
use settings::{Settings, command, text_of};
pub use subjects::Checked;
use subjects::{Build, Module, Subject};

/// Rises when a key changes its meaning or goes away.
const VERSION: i64 = 1;

const MOST_BYTES: u64 = 4 << 20;

const COMPARISON: &str = "comparison";
const MODULE: &str = "module";
const BUILD: &str = "build";
/// The kinds of entry.
pub const KINDS: [&str; 3] = [COMPARISON, MODULE, BUILD];

const COMMON: [&str; 3] = ["name", EXPECT, FORBID];
const STORED: &str = "figures";
const TOLERANCE: &str = "figure-tolerance";

pub struct CheckFile {
    name: PathBuf,
    /// Exactly as read.
    pub text: String,
    document: Document<String>,
}

pub struct Entry {
    pub name: String,
    /// One of the [`KINDS`].
    pub kind: &'static str,
    subject: Subject,
    rules: Vec<Rule>,
    places: Places,
}

/// The `file:line` at which each key is set.
type Places = BTreeMap<String, String>;

/// What `[defaults]` and a comparison may both set.
#[derive(Clone, Default)]
struct Shared {
    settings: Settings,
    tolerances: PerFigure<f64>,
    places: Places,
}

impl CheckFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path, MOST_BYTES).with_context(|| format!("cannot read {}", path.display()))?;
        let plain = text.trim_start_matches(BYTE_ORDER_MARK).replace("\r\n", "\n");
        let document = Document::parse(plain).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { name: path.to_owned(), text, document })
    }

    /// In the order of the file; there is at least one.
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
        for (key, item) in self.fields(top, &["version", "defaults", COMPARISON, MODULE, BUILD])? {
            if key == "defaults" {
                self.read_shared(
                    self.table(key, item)?,
                    &command::<Comparison>(),
                    &[TOLERANCE],
                    &mut defaults,
                )?;
            }
        }
        ensure!(top.contains_key("version"), "{file}: 'version = {VERSION}' is missing");
        let mut tables = Vec::new();
        for kind in KINDS {
            let Some((key, list)) = top.get_key_value(kind) else { continue };
            let list = list
                .as_array_of_tables()
                .ok_or_else(|| self.error_at(key, format!("expected [[{kind}]] tables")))?;
            tables.extend(list.iter().enumerate().map(|(position, table)| (kind, position, table)));
        }
        ensure!(
            !tables.is_empty(),
            "{file}: there is no [[{COMPARISON}]], [[{MODULE}]] or [[{BUILD}]] to check"
        );
        tables.sort_by_key(|(.., table)| table.span().map(|span| span.start));
        let mut entries: Vec<Entry> = Vec::new();
        for (kind, position, table) in tables {
            let entry = self.entry(kind, table, position, defaults.clone())?;
            let is_taken = entries.iter().any(|earlier| earlier.name == entry.name);
            ensure!(!is_taken, "{}: two entries are named '{}'", self.place(table.span()), entry.name);
            entries.push(entry);
        }
        Ok(entries)
    }

    fn entry(&self, kind: &'static str, table: &Table, position: usize, mut shared: Shared) -> Result<Entry> {
        let place = || self.place(table.span());
        match kind {
            COMPARISON => {
                let own = [&COMMON[..], &[TOLERANCE, STORED]].concat();
                self.read_shared(table, &command::<Comparison>(), &own, &mut shared)?
            }
            MODULE => self.read_shared(table, &command::<Module>(), &COMMON, &mut shared)?,
            _ => drop(self.fields(table, &[&COMMON[..], &["files", "passes", "exempt"]].concat())?),
        }
        let name = table.get("name").and_then(Item::as_str);
        let name = name.with_context(|| format!("{}: a {kind} needs a 'name', as a string", place()))?;
        let rules = self.rules(table)?;
        let subject = match kind {
            COMPARISON => {
                let comparison = shared.settings.comparison().with_context(place)?;
                let variants = match table.get_key_value(STORED) {
                    Some((key, item)) => self.read_stored(self.table(key, item)?)?,
                    None => Vec::new(),
                };
                Subject::Comparison(
                    comparison.into(),
                    StoredFigures { tolerances: shared.tolerances, variants, position },
                )
            }
            MODULE => Subject::Module(shared.settings.module().with_context(place)?.into()),
            _ => Subject::Build(self.build(table, &rules)?),
        };
        Ok(Entry { name: name.to_owned(), kind, subject, rules, places: shared.places })
    }

    fn build(&self, table: &Table, rules: &[Rule]) -> Result<Build> {
        fn strings(item: &Item) -> Result<Vec<&str>> {
            let list = item.as_array().map(|list| list.iter().map(Value::as_str).collect());
            list.unwrap_or_else(|| item.as_str().map(|only| vec![only])).context("expected a list of strings")
        }
        let files = self.read_value(table, "files", strings)?.unwrap_or_default();
        ensure!(!files.is_empty(), "{}: 'files' is missing or empty", self.place(table.span()));
        let passes = self.read_value(table, "passes", |item| {
            strings(item)?.into_iter().map(|name| Ok(pass_named(name)?.name)).collect()
        })?;
        // Code that a pass never saw has no remark that could be forbidden.
        let passes: Vec<_> =
            passes.unwrap_or_else(|| rules.iter().filter(|it| it.forbids).map(|it| it.pass).collect());
        ensure!(
            !passes.is_empty() || !rules.is_empty(),
            "{}: a build needs 'passes' or a rule",
            self.place(table.span())
        );
        Ok(Build {
            files: files.into_iter().map(PathBuf::from).collect(),
            passes: passes.into_iter().map(rules::without_options).unique().map(str::to_owned).collect(),
            exempt: self
                .read_value(table, "exempt", strings)?
                .into_iter()
                .flatten()
                .map(Pattern::new)
                .collect(),
        })
    }

    /// The value of `key`, if `table` has one.
    fn read_value<'t, T>(
        &self,
        table: &'t dyn TableLike,
        key: &str,
        read: impl Fn(&'t Item) -> Result<T>,
    ) -> Result<Option<T>> {
        table
            .get_key_value(key)
            .map(|(key, item)| read(item).map_err(|error| self.error_at(key, error)))
            .transpose()
    }

    /// Reads the options of `command` into `shared`, and the tolerances if they are among the table's `own` keys.
    fn read_shared(
        &self,
        table: &dyn TableLike,
        command: &Command,
        own: &[&str],
        shared: &mut Shared,
    ) -> Result<()> {
        let options = settings::keys(command);
        let known: Vec<_> = options.iter().map(String::as_str).chain(own.iter().copied()).collect();
        for (key, item) in self.fields(table, &known)? {
            shared.places.insert(key.get().to_owned(), self.place(key.span()));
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
                    .set(command, name, item, self.document.raw())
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
            let advice = advice(key, known, "the keys are");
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
}

impl Entry {
    /// The pipelines that have figures but are no longer listed.
    pub fn stale_pipelines(&self) -> Vec<&String> {
        let Subject::Comparison(comparison, stored) = &self.subject else { return Vec::new() };
        let names = comparison.names();
        stored.variants.iter().map(|(passes, _)| passes).filter(|passes| !names.contains(passes)).collect()
    }
}

fn pairs(table: &dyn TableLike) -> impl Iterator<Item = (&Key, &Item)> {
    table.iter().filter_map(|(name, _)| table.get_key_value(name))
}
