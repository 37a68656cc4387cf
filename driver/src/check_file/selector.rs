//! Which remarks a rule is about.

use std::cmp::Ordering;
use std::fmt;
use std::ops::RangeInclusive;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use globset::{Glob, GlobMatcher};
use itertools::Itertools;
use kerf_ir::demangled;
use kerf_transforms::{PassInfo, Remark, RemarkKind, SourceLocation, Values};
use serde_json::Value;
use toml_edit::Item;

use super::scope::Scope;
use super::settings::text_of;
use crate::json::unquoted;
use crate::text::{advice, base_name};

pub const KEYS: [&str; 6] = ["name", "kind", "warning", "function", "at", "args"];

/// A remark must meet all that is set.
#[derive(Default)]
pub struct Selector {
    pub name: Option<String>,
    kind: Option<RemarkKind>,
    warning: Option<bool>,
    function: Option<Pattern>,
    at: Option<Place>,
    pub args: Vec<(String, Condition)>,
    /// What was set, for people.
    pub words: Vec<String>,
}

impl Selector {
    /// Sets one of the [`KEYS`].
    pub fn set(&mut self, key: &str, item: &Item) -> Result<()> {
        let text = || item.as_str().context("expected a string");
        let words = match key {
            "name" => self.name.insert(text()?.to_owned()).clone(),
            "kind" => {
                self.kind =
                    Some(crate::remarks::kind_named(text()?).context("expected passed, missed or analysis")?);
                text()?.to_owned()
            }
            "warning" => match self.warning.insert(item.as_bool().context("expected true or false")?) {
                true => "warning".to_owned(),
                false => "without warning".to_owned(),
            },
            "function" => format!("in {}", self.function.insert(Pattern::new(text()?)).text),
            "at" => {
                self.at = Some(Place::parse(text()?)?);
                format!("at {}", text()?)
            }
            _ => {
                for (name, item) in item.as_table_like().context("expected a table")?.iter() {
                    self.args.push((name.to_owned(), Condition::read(item)?));
                }
                format!(
                    "with {}",
                    Vec::from_iter(self.args.iter().map(|(name, wanted)| format!("{name} {wanted}")))
                        .join(", ")
                )
            }
        };
        self.words.push(words);
        Ok(())
    }

    /// Fails for a name that no remark of `pass` has.
    pub fn check_name(&self, pass: &PassInfo) -> Result<()> {
        let (Some(name), names) = (self.name.as_deref(), pass.remark_names().collect_vec()) else {
            return Ok(());
        };
        let advice = advice(name, &names, "its remarks are");
        ensure!(names.contains(&name), "{} has no remark '{name}'; {advice}", pass.name);
        Ok(())
    }

    /// Fails for an argument that no such remark of `pass` has, or a value that it never takes.
    pub fn check_arguments(&self, pass: &PassInfo) -> Result<()> {
        let known = pass.arguments_of(self.name.as_deref()).collect_vec();
        let names = known.iter().map(|argument| argument.0).unique().collect_vec();
        let owner = self.name.as_deref().unwrap_or(pass.name);
        for (name, wanted) in &self.args {
            let advice = advice(name, &names, "it has");
            ensure!(names.contains(&name.as_str()), "{owner} has no argument '{name}'; {advice}");
            let values = known.iter().filter(|argument| argument.0 == name).map(|argument| argument.1);
            if let Some(advice) = wanted.never_met_by(&values.collect_vec()) {
                bail!("{owner} never has {name} {wanted}; {advice}");
            }
        }
        Ok(())
    }

    /// Why none of a pass's `remarks` on code of this `scope` could ever be in the function or at the place.
    pub fn absence(&self, scope: &Scope, remarks: &[&Remark]) -> Option<String> {
        let symbols = || scope.functions.iter().chain(remarks.iter().map(|remark| &remark.function));
        if let Some(pattern) = &self.function
            && !symbols().any(|symbol| pattern.matches_function(symbol))
        {
            let names = symbols().map(|symbol| demangled(symbol)).unique().collect_vec();
            let advice = advice(&pattern.text, &names.iter().map(String::as_str).collect_vec(), "there are");
            return Some(format!(
                "the pass sees no function '{}', which may have been inlined; {advice}",
                pattern.text
            ));
        }
        let place = self.at.as_ref()?;
        let is_known = remarks.iter().filter_map(|remark| remark.location.as_ref()).any(|at| place.holds(at));
        if is_known || scope.files.is_empty() { None } else { place.absence(scope) }
    }

    /// With `doubt`, a remark that has no location may be anywhere.
    pub fn matches(&self, remark: &Remark, doubt: bool) -> bool {
        self.name.as_ref().is_none_or(|name| name == remark.name)
            && self.kind.is_none_or(|kind| kind == remark.kind)
            && self.warning.is_none_or(|warning| warning == remark.unasked)
            && self
                .args
                .iter()
                .all(|(name, wanted)| remark.args.get(name).is_some_and(|value| wanted.holds(value)))
            && self.covers(remark, doubt)
    }

    /// Whether the remark is in the function and at the place.
    pub fn covers(&self, remark: &Remark, doubt: bool) -> bool {
        self.function.as_ref().is_none_or(|pattern| pattern.matches_function(&remark.function))
            && self
                .at
                .as_ref()
                .is_none_or(|place| remark.location.as_ref().map_or(doubt, |at| place.holds(at)))
    }

    pub fn has_place(&self) -> bool {
        self.function.is_some() || self.at.is_some()
    }

    /// How many lines a remark in the same file is from the place.
    pub fn distance(&self, remark: &Remark) -> Option<u32> {
        let (place, at) = self.at.as_ref().zip(remark.location.as_ref())?;
        place.is_in(&at.file).then(|| place.distance(at.line))
    }
}

/// A name, or a glob. Names such as `operator[]` need not be valid globs.
pub struct Pattern {
    text: String,
    glob: Option<GlobMatcher>,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self { text: text.to_owned(), glob: Glob::new(text).ok().map(|glob| glob.compile_matcher()) }
    }

    pub fn matches(&self, name: &str) -> bool {
        self.text == name || self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
    }

    pub fn matches_function(&self, symbol: &str) -> bool {
        self.matches(symbol) || self.matches(&demangled(symbol))
    }
}

struct Place {
    file: PathBuf,
    lines: RangeInclusive<u32>,
}

/// Without the folders that only say where a tool was started.
fn tail(path: &str) -> PathBuf {
    Path::new(path)
        .components()
        .skip_while(|part| matches!(part, Component::CurDir | Component::ParentDir))
        .collect()
}

impl Place {
    fn parse(text: &str) -> Result<Self> {
        const FORMS: &str = "expected FILE, FILE:LINE or FILE:FIRST-LAST";
        let numbered = |text| {
            str::rsplit_once(text, ':').filter(|(_, end)| end.chars().all(|c| c.is_ascii_digit() || c == '-'))
        };
        let (file, lines) = match numbered(text) {
            Some((file, lines)) => {
                let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
                (file, first.parse().ok().context(FORMS)?..=last.parse().ok().context(FORMS)?)
            }
            None => (text, 0..=u32::MAX),
        };
        ensure!(tail(file).file_name().is_some() && !lines.is_empty() && numbered(file).is_none(), FORMS);
        Ok(Self { file: tail(file), lines })
    }

    fn is_in(&self, file: &str) -> bool {
        let file = tail(file);
        file.ends_with(&self.file) || self.file.ends_with(&file)
    }

    fn holds(&self, at: &SourceLocation) -> bool {
        self.lines.contains(&at.line) && self.is_in(&at.file)
    }

    fn distance(&self, line: u32) -> u32 {
        line.abs_diff(line.clamp(*self.lines.start(), *self.lines.end()))
    }

    fn absence(&self, scope: &Scope) -> Option<String> {
        let name = self.file.to_string_lossy();
        let meant =
            scope.files.iter().filter(|(file, _)| self.is_in(file)).map(|(_, lines)| lines).collect_vec();
        if meant.is_empty() {
            let files =
                scope.files.keys().map(|file| if name.contains('/') { file } else { base_name(file) });
            let advice = advice(&name, &files.unique().collect_vec(), "there are");
            return Some(format!("no code with line tables is from '{name}'; {advice}"));
        }
        let nearest = meant.into_iter().flatten().min_by_key(|&&line| self.distance(line))?;
        (!self.lines.contains(nearest))
            .then(|| format!("no code is there; the nearest is at {name}:{nearest}"))
    }
}

/// What a value must be.
pub enum Condition {
    Number { sign: &'static str, orders: &'static [Ordering], bound: f64 },
    Text(String),
}

const SIGNS: [(&str, &[Ordering]); 6] = [
    ("<=", &[Ordering::Less, Ordering::Equal]),
    (">=", &[Ordering::Greater, Ordering::Equal]),
    ("!=", &[Ordering::Less, Ordering::Greater]),
    ("<", &[Ordering::Less]),
    (">", &[Ordering::Greater]),
    ("=", &[Ordering::Equal]),
];

impl Condition {
    pub fn read(item: &Item) -> Result<Self> {
        match item.as_bool() {
            Some(truth) => Ok(Self::Text(truth.to_string())),
            None if item.is_str() => Self::parse(&text_of(item.as_value())?),
            None => Self::parse(&format!("={}", text_of(item.as_value())?)),
        }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let Some((sign, orders)) = SIGNS.into_iter().find(|(sign, _)| text.starts_with(sign)) else {
            return Ok(Self::Text(text.to_owned()));
        };
        match text[sign.len()..].trim().parse::<f64>() {
            Ok(bound) if bound.is_finite() => Ok(Self::Number { sign, orders, bound }),
            _ => bail!("expected a number after '{sign}' in '{text}'"),
        }
    }

    /// Advice, if no value of these sorts meets it.
    fn never_met_by(&self, sorts: &[Values]) -> Option<String> {
        let may_meet = |sort: &Values| match (self, sort) {
            (Self::Number { .. }, sort) => matches!(sort, Values::Number),
            (Self::Text(text), _) if text == "null" => true,
            (Self::Text(text), Values::Number) => text.parse::<f64>().is_ok(),
            (Self::Text(text), Values::Words(words)) => words.contains(&text.as_str()),
            (Self::Text(_), Values::Other) => true,
        };
        let words = sorts.iter().flat_map(|sort| if let Values::Words(words) = sort { *words } else { &[] });
        let words = words.copied().unique().collect_vec();
        (!sorts.iter().any(may_meet)).then(|| match self {
            Self::Number { .. } => "it is not a number".to_owned(),
            Self::Text(_) if words.is_empty() => "it is a number".to_owned(),
            Self::Text(text) => advice(text, &words, "it is one of"),
        })
    }

    pub fn holds(&self, value: &Value) -> bool {
        match self {
            Self::Number { orders, bound, .. } => value
                .as_f64()
                .and_then(|value| value.partial_cmp(bound))
                .is_some_and(|order| orders.contains(&order)),
            Self::Text(text) => unquoted(value) == *text,
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number { sign, bound, .. } => write!(f, "{sign} {bound}"),
            Self::Text(text) => write!(f, "= {text}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use kerf_transforms::SourceLocation;
    use serde_json::json;

    use super::{Condition, Place};

    #[test]
    fn places_match_by_the_end_of_a_path() {
        for (place, file, line, holds) in [
            ("a.c", "src/a.c", 9, true),
            ("a.c", "src/data.c", 9, false),
            ("./src/a.c:9", "../src/a.c", 9, true),
            ("../src/a.c:9", "/home/src/a.c", 9, true),
            ("src/a.c:9", "a.c", 9, true),
            ("lib/a.c:9", "src/a.c", 9, false),
            ("a.c:9", "a.c", 90, false),
            ("a.c:3-9", "a.c", 9, true),
            ("a.c:3-9", "a.c", 10, false),
            ("it: a.c", "it: a.c", 1, true),
        ] {
            let at = SourceLocation { file: file.into(), line, column: 1 };
            assert_eq!(Place::parse(place).unwrap().holds(&at), holds, "{place} and {at}");
        }
        for place in ["", ".", ":3", "a.c:", "a.c:9-3", "a.c:3-", "a.c:3:5"] {
            assert!(Place::parse(place).is_err(), "{place}");
        }
    }

    #[test]
    fn conditions_hold_up_to_their_edges() {
        for (condition, holding, failing) in [
            (">= 3", json!(3), json!(2.9)),
            (">3", json!(4), json!(3)),
            ("<= 0.5", json!(0.5), json!(1)),
            ("< 2", json!(1), json!("1")),
            ("!= 2", json!(1), json!(2.0)),
            ("=2", json!(2.0), json!(null)),
            ("exact", json!("exact"), json!("tree")),
            ("true", json!(true), json!(false)),
        ] {
            let condition = Condition::parse(condition).unwrap();
            assert!(condition.holds(&holding) && !condition.holds(&failing), "{condition}");
        }
    }
}
