//! What a check found, case by case, for the terminal, for JUnit's readers and as Markdown.

use anyhow::Result;
use askama::Template;
use itertools::Itertools;
use kerf_transforms::SourceLocation;
use serde::Serialize;

use crate::exit::say;
use crate::text::{printable, printable_lines};

/// A variant with its figures, a rule, or the coverage of a build.
#[derive(Clone, Serialize)]
pub struct Case {
    pub entry: String,
    /// Empty if it is about the whole entry.
    pub name: String,
    pub standing: Standing,
    /// Whether it makes the check fail. Figures that are being stored do not.
    pub fails: bool,
    /// Completes a sentence that starts with the name.
    pub message: String,
    pub details: Vec<String>,
    /// Of the first remark that it is about.
    pub location: Option<SourceLocation>,
}

impl Case {
    pub fn new(entry: &str, name: &str, standing: Standing, message: impl Into<String>) -> Self {
        let (entry, name, fails) = (entry.to_owned(), name.to_owned(), standing > Standing::Improved);
        Self { entry, name, standing, fails, message: message.into(), details: Vec::new(), location: None }
    }

    pub fn print(&self) {
        let name = if self.name.is_empty() { String::new() } else { format!("'{}' ", self.name) };
        say(format_args!("{:9}  {}: {name}{}", self.standing.name(), self.entry, self.message));
        self.details.iter().for_each(|line| say(format_args!("{:11}{line}", "")));
    }

    pub fn lines(&self) -> Vec<&str> {
        self.message.lines().chain(self.details.iter().flat_map(|detail| detail.lines())).collect()
    }

    fn is_error(&self) -> bool {
        self.standing == Standing::Error
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// Equal to the stored value, or within the tolerance.
    Ok,
    Improved,
    Missing,
    Regressed,
    /// For a reason other than a figure.
    Failed,
    /// It could not be checked.
    Error,
}

impl Standing {
    /// `tolerance` is a fraction of the stored value.
    pub fn of(stored: Option<u64>, measured: u64, tolerance: f64) -> Self {
        match stored {
            None => Self::Missing,
            Some(stored) if stored.abs_diff(measured) as f64 <= tolerance * stored as f64 => Self::Ok,
            Some(stored) if measured < stored => Self::Improved,
            Some(_) => Self::Regressed,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Improved => "improved",
            Self::Missing => "missing",
            Self::Regressed => "regressed",
            Self::Failed => "failed",
            Self::Error => "error",
        }
    }
}

#[derive(Template)]
#[template(path = "junit.xml")]
struct Junit<'a> {
    all: &'a [Case],
    suites: Vec<&'a [Case]>,
}

impl Junit<'_> {
    fn counts(&self, cases: &[Case]) -> String {
        let errors = cases.iter().filter(|case| case.is_error()).count();
        let failures = cases.iter().filter(|case| case.fails).count() - errors;
        format!(r#"tests="{}" failures="{failures}" errors="{errors}""#, cases.len())
    }
}

/// A suite for each entry of the check file.
pub fn junit(cases: &[Case]) -> Result<String> {
    let suites = cases.chunk_by(|case, next| case.entry == next.entry).collect();
    Ok(printable_lines(&Junit { all: cases, suites }.render()?) + "\n")
}

/// A table of what needs attention, and the rest folded away.
pub fn markdown(cases: &[Case]) -> String {
    let table = |cases: &[&Case]| {
        let row = |case: &&Case| {
            let mark = if case.fails { "**" } else { "" };
            let finding = case.lines().into_iter().map(escaped).join("<br>");
            let (standing, entry, name) = (case.standing.name(), escaped(&case.entry), escaped(&case.name));
            format!("| {mark}{standing}{mark} | {entry} | {name} | {finding} |\n")
        };
        format!(
            "| result | entry | check | finding |\n| --- | --- | --- | --- |\n{}",
            cases.iter().map(row).join("")
        )
    };
    let (fine, mut notable): (Vec<_>, Vec<_>) = cases.iter().partition(|case| case.standing == Standing::Ok);
    notable.sort_by_key(|case| !case.fails);
    let mut parts = vec![match cases.iter().filter(|case| case.fails).count() {
        0 => format!("### kerf check passed: {} of {0}\n", cases.len()),
        failed => format!("### kerf check failed: {failed} of {}\n", cases.len()),
    }];
    parts.extend((!notable.is_empty()).then(|| table(&notable)));
    let folded =
        || format!("<details><summary>{} ok</summary>\n\n{}\n</details>\n", fine.len(), table(&fine));
    parts.extend((!fine.is_empty()).then(folded));
    parts.join("\n")
}

/// Text for a table's cell, where the signs that only count at the start of a line are harmless.
fn escaped(text: &str) -> String {
    let escape = |c: char| {
        let is_markup = c.is_ascii_punctuation() && !",.;'\"/=%?+-()".contains(c);
        is_markup.then_some('\\').into_iter().chain([c])
    };
    printable(text).chars().flat_map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::Standing;

    #[test]
    fn the_tolerance_holds_up_to_its_edge() {
        for (stored, measured, tolerance, standing) in [
            (Some(100), 100, 0.0, Standing::Ok),
            (Some(100), 101, 0.0, Standing::Regressed),
            (Some(100), 102, 0.02, Standing::Ok),
            (Some(100), 103, 0.02, Standing::Regressed),
            (Some(100), 98, 0.02, Standing::Ok),
            (Some(100), 97, 0.02, Standing::Improved),
            (Some(0), 1, 10.0, Standing::Regressed),
            (None, 0, 10.0, Standing::Missing),
        ] {
            assert_eq!(Standing::of(stored, measured, tolerance), standing, "{stored:?} to {measured}");
        }
    }
}
