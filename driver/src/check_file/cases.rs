//! What a check found, case by case, for the terminal, for JUnit's readers and as Markdown.

use anyhow::Result;
use askama::Template;
use itertools::Itertools;
use kerf_transforms::SourceLocation;
use serde::Serialize;

use super::Standing;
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
