//! The audit, for people.

use std::fmt;

use itertools::Itertools;
use kerf_ir::demangled;

use super::{Audit, AuditedObject, Finding};
use crate::remarks::readable;
use crate::table::table;
use crate::text::first_few;

/// The JSON has the rest.
const MOST_NAMES: usize = 40;

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.objects.is_empty() {
            writeln!(f, "No object was built with a pipeline.")?;
        } else {
            let header = ["object", "pipeline", "machine", "passed", "missed"].map(str::to_owned).to_vec();
            writeln!(f, "{}", table([header].into_iter().chain(self.objects.iter().map(row)), 3))?;
        }
        section(
            f,
            "What the passes warned of:",
            self.limits().map(|remark| readable(remark).to_string()).collect(),
        )?;
        for passes in self.without.iter().map(|finding| &finding.lacks).sorted().dedup() {
            let name = if passes.is_empty() { "a pipeline".to_owned() } else { passes.join(" and ") };
            let findings = self.without.iter().filter(|finding| finding.lacks == *passes);
            section(f, &format!("Built without {name}:"), names(findings))?;
        }
        section(f, "Inline or weak, so possibly a copy from among that code:", names(self.shared.iter()))?;
        if self.without.is_empty() && self.stripped.is_empty() && !self.passes.is_empty() {
            writeln!(f, "\nEvery function was built with {}.", self.passes.join(" and "))?;
        }
        section(f, "Stripped, so that no function can be named:", self.stripped.clone())?;
        section(f, "Shared libraries, not audited:", self.libraries.iter().cloned().collect())
    }
}

fn section(f: &mut fmt::Formatter<'_>, title: &str, lines: Vec<String>) -> fmt::Result {
    if lines.is_empty() { Ok(()) } else { writeln!(f, "\n{title}\n  {}", lines.join("\n  ")) }
}

fn row(object: &AuditedObject) -> Vec<String> {
    let count = |kind| object.remarks.iter().filter(|remark| remark["kind"] == kind).count().to_string();
    vec![
        object.source.clone(),
        object.pipeline.clone(),
        object.machine.clone(),
        count("passed"),
        count("missed"),
    ]
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&demangled(&self.function))?;
        self.source.iter().try_for_each(|source| write!(f, " ({source})"))
    }
}

fn names<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<String> {
    let rest = |more| format!("and {more} more; --format json lists them all");
    first_few(findings.map(Finding::to_string), MOST_NAMES, rest)
}
