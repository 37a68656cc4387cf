//! `expect` and `forbid`: what the remarks of a pass must say, and must not.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use kerf_transforms::{PASSES, PassInfo, Remark};
use toml_edit::{Item, Key, TableLike};

use super::CheckFile;
use super::scope::Scope;
use super::selector::{self, Condition, Pattern, Selector};
use crate::cases::{Case, Standing};
use crate::remarks::readable;
use crate::text::{advice, counted, first_few};

pub const EXPECT: &str = "expect";
pub const FORBID: &str = "forbid";

/// How many remarks a failure lists, and how many that a pass made elsewhere in the file.
const MOST_LISTED: usize = 10;
const MOST_NEARBY: usize = 2;

pub struct Rule {
    title: String,
    pub pass: &'static str,
    pub forbids: bool,
    selector: Selector,
    exceptions: Vec<Selector>,
    count: Condition,
    variant: Option<Pattern>,
}

/// What one pipeline, or one build, had to say.
pub struct Version<'a> {
    /// Empty for a build.
    pub name: String,
    /// As [`kerf_transforms::Pipeline::kerf_passes`] names them.
    pub passes: Vec<String>,
    pub remarks: &'a [Remark],
    /// Present if a rule [needs it](Rule::needs_scope).
    pub scope: Option<Scope>,
}

/// One of kerf's passes.
pub fn pass_named(name: &str) -> Result<&'static PassInfo> {
    let names = PASSES.iter().map(|pass| pass.name).collect_vec();
    let unknown = || format!("kerf has no pass '{name}'; {}", advice(name, &names, "there are"));
    PASSES.iter().find(|pass| pass.name == name).with_context(unknown)
}

/// A pass as pipelines and the records of objects list it.
pub fn without_options(pass: &str) -> &str {
    pass.split('<').next().unwrap_or_default()
}

impl CheckFile {
    /// The rules of an entry, in the order of the file.
    pub(super) fn rules(&self, entry: &dyn TableLike) -> Result<Vec<Rule>> {
        let mut rules = Vec::new();
        for (key, item) in super::pairs(entry).filter(|(key, _)| [EXPECT, FORBID].contains(&key.get())) {
            for table in self.tables(key, item)? {
                rules.push(self.rule(key, table)?);
            }
        }
        Ok(rules)
    }

    /// `[[key]]` tables, a list of inline ones, or just one.
    fn tables<'t>(&self, key: &Key, item: &'t Item) -> Result<Vec<&'t dyn TableLike>> {
        let tables = match (item.as_array_of_tables(), item.as_array()) {
            (Some(tables), _) => Some(tables.iter().map(|table| table as _).collect()),
            (_, Some(list)) => list.iter().map(|value| Some(value.as_inline_table()? as _)).collect(),
            _ => item.as_table_like().map(|table| vec![table]),
        };
        tables.ok_or_else(|| self.error_at(key, "expected a list of tables"))
    }

    fn selector(&self, table: &dyn TableLike, pass: &PassInfo) -> Result<Selector> {
        let mut selector = Selector::default();
        for (key, item) in selector::KEYS.iter().filter_map(|key| table.get_key_value(key)) {
            selector.set(key, item).map_err(|error| self.error_at(key, error))?;
        }
        // A `forbid` would always hold for what no remark has.
        self.read_value(table, "name", |_| selector.check_name(pass))?;
        self.read_value(table, "args", |_| selector.check_arguments(pass))?;
        Ok(selector)
    }

    fn rule(&self, verb: &Key, table: &dyn TableLike) -> Result<Rule> {
        let forbids = verb == FORBID;
        let keys = &["pass", "title", "variant", "except", "count"][..if forbids { 4 } else { 5 }];
        self.fields(table, &[&selector::KEYS[..], keys].concat())?;
        let first_key = super::pairs(table).next().map_or(verb, |(key, _)| key);
        let pass =
            self.read_value(table, "pass", |item| pass_named(item.as_str().context("expected a string")?))?;
        let pass =
            pass.with_context(|| format!("{}: a rule needs a 'pass'", self.place(first_key.span())))?;
        let selector = self.selector(table, pass)?;
        let mut exceptions = Vec::new();
        if let Some((key, item)) = table.get_key_value("except") {
            for table in self.tables(key, item)? {
                ensure!(!table.is_empty(), self.error_at(key, "an empty exception would match every remark"));
                self.fields(table, &selector::KEYS)?;
                exceptions.push(self.selector(table, pass)?);
            }
        }
        let count = self.read_value(table, "count", |item| {
            let count = Condition::read(item)?;
            ensure!(
                matches!(count, Condition::Number { .. }),
                "expected a number, or a bound such as '>= 2'"
            );
            Ok(count)
        })?;
        let text = |key| self.read_value(table, key, |item| item.as_str().context("expected a string"));
        let words = [verb.get(), pass.name].into_iter().chain(selector.words.iter().map(String::as_str));
        let words = words.map(str::to_owned).chain(count.as_ref().map(|count| format!("(count {count})")));
        let words = words.chain(exceptions.iter().map(|it| format!("except {}", it.words.join(" "))));
        Ok(Rule {
            title: text("title")?.map_or_else(|| words.into_iter().join(" "), str::to_owned),
            count: count.map_or_else(|| Condition::parse(if forbids { "= 0" } else { ">= 1" }), Ok)?,
            variant: text("variant")?.map(Pattern::new),
            pass: pass.name,
            forbids,
            selector,
            exceptions,
        })
    }
}

impl Rule {
    /// Whether it names a place, and would hold if nothing were there.
    pub fn needs_scope(&self) -> bool {
        self.selector.has_place() && self.count.holds(&0.into())
    }

    /// A case for each version that the rule applies to. A rule that applies to none fails.
    pub fn judge(&self, entry: &str, versions: &[Version]) -> Vec<Case> {
        let applies = |version: &&Version| {
            version.passes.iter().any(|pass| pass == without_options(self.pass))
                && self.variant.as_ref().is_none_or(|pattern| pattern.matches(&version.name))
        };
        let case = |version: &Version| {
            let suffix = if versions.len() > 1 { format!(" [{}]", version.name) } else { String::new() };
            self.case(entry, &format!("{}{suffix}", self.title), version)
        };
        let cases = versions.iter().filter(applies).map(case).collect_vec();
        let place = if self.variant.is_some() { " in a variant of that name" } else { "" };
        let unused = || {
            Case::new(
                entry,
                &self.title,
                Standing::Failed,
                format!("cannot hold: {} did not run{place}", self.pass),
            )
        };
        if cases.is_empty() { vec![unused()] } else { cases }
    }

    fn case(&self, entry: &str, name: &str, version: &Version) -> Case {
        let own = version.remarks.iter().filter(|remark| remark.pass == self.pass).collect_vec();
        let scope = version.scope.as_ref().filter(|_| self.needs_scope());
        if let Some(absence) = scope.and_then(|scope| self.selector.absence(scope, &own)) {
            return Case::new(entry, name, Standing::Failed, format!("can never match: {absence}"));
        }
        // A remark with no location never helps a rule to hold.
        let is_match = |remark: &&Remark| {
            self.selector.matches(remark, self.forbids)
                && !self.exceptions.iter().any(|it| it.matches(remark, false))
        };
        let matched = own.iter().copied().filter(is_match).collect_vec();
        let holds = self.count.holds(&matched.len().into());
        let message = match matched.len() {
            0 => "matches no remark".to_owned(),
            count => format!("matches {}", counted(count, "remark")),
        };
        let mut case = Case::new(entry, name, if holds { Standing::Ok } else { Standing::Failed }, message);
        let (label, shown) = if matched.is_empty() && !holds { self.instead(&own) } else { ("", matched) };
        case.location = shown.first().and_then(|remark| remark.location.clone());
        if !holds {
            let line = |remark: &&Remark| format!("{label}{}{}", first_line(remark), self.arguments(remark));
            case.details = listed(shown.iter().map(line));
        }
        let is_silent = !own.iter().any(|remark| self.selector.covers(remark, false));
        if !holds && is_silent && self.selector.has_place() {
            let cause = "a function may have been inlined, or the IR lack lines";
            case.details.push(format!("note: {} says nothing of that place; {cause}", self.pass));
        }
        case
    }

    /// What the pass said in place of what was expected, or else near there.
    fn instead<'a>(&self, own: &[&'a Remark]) -> (&'static str, Vec<&'a Remark>) {
        let verdicts = own.iter().copied().filter(|remark| !remark.message.contains('\n'));
        let here = verdicts.clone().filter(|remark| self.selector.covers(remark, false));
        let here =
            here.sorted_by_key(|remark| self.selector.name.as_deref() != Some(remark.name)).collect_vec();
        let near = verdicts.filter_map(|remark| Some((self.selector.distance(remark)?, remark)));
        match here.is_empty() {
            true => ("nearby: ", near.sorted_by_key(|it| it.0).take(MOST_NEARBY).map(|it| it.1).collect()),
            false => ("instead: ", here),
        }
    }

    /// The values of the arguments that the rule asks about.
    fn arguments(&self, remark: &Remark) -> String {
        let value = |(name, _): &(String, _)| Some(format!(" {name}={}", remark.args.get(name)?));
        self.selector.args.iter().filter_map(value).collect()
    }
}

pub fn first_line(remark: &Remark) -> String {
    let message = remark.message.lines().next().unwrap_or_default().to_owned();
    Remark { message, ..readable(remark) }.to_string()
}

/// The first few, and how many more there are.
pub fn listed(lines: impl Iterator<Item = String>) -> Vec<String> {
    first_few(lines, MOST_LISTED, |more| format!("and {more} more"))
}
