//! The checks that watch a run: their options, their part of the report, and what they print.

use std::fmt::Display;

use kerf_sim::trace::{
    Checks, Dependences, EdgeRecord, IdealRegions, LoopRecord, Regions, Trace, show_distances,
};
use serde::Serialize;

use crate::exit::{say, warn};
use crate::text::{counted, first_few, grouped};

/// The report has the rest.
const MOST_FINDINGS_SHOWN: usize = 10;

#[derive(clap::Args, Default, Serialize)]
#[command(next_help_heading = "Checking")]
pub struct CheckArgs {
    /// Fail if the run has a dependence that the dependence graph lacks
    #[arg(long)]
    check_deps: bool,

    /// With --check-deps, print each edge of an executed loop that never occurred
    #[arg(long, requires = "check_deps")]
    #[serde(skip)]
    list_never_seen: bool,

    /// Fail if the run overwrites a byte that the same region read before writing
    #[arg(long)]
    check_regions: bool,

    /// Count the run's regions if each ended only at a write that clobbers a read
    #[arg(long, conflicts_with = "check_regions")]
    ideal_regions: bool,

    /// With --ideal-regions, count a read even if its region has written those bytes before, as idem does
    #[arg(long, requires = "ideal_regions")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    every_read: bool,
}

#[derive(Serialize)]
pub struct Findings {
    #[serde(skip_serializing_if = "Option::is_none")]
    dependences: Option<Dependences>,
    #[serde(skip_serializing_if = "Option::is_none")]
    regions: Option<Regions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ideal: Option<IdealRegions>,
    unseen: Vec<String>,
}

impl CheckArgs {
    /// `None` if the run need not be traced.
    pub fn checks(&self) -> Option<Checks> {
        let checks = Checks {
            dependences: self.check_deps,
            regions: self.check_regions,
            ideal_regions: self.ideal_regions,
            strictly: self.every_read,
        };
        (checks.dependences || checks.regions || checks.ideal_regions).then_some(checks)
    }

    pub fn judge(&self, trace: &Trace) -> Findings {
        Findings {
            dependences: self
                .check_deps
                .then(|| trace.dependences(&|memory, from, to| memory.memory_edges(from, to))),
            regions: self.check_regions.then(|| trace.regions()),
            ideal: self.ideal_regions.then(|| trace.ideal_regions()),
            unseen: trace.unseen(),
        }
    }

    /// Prints the findings, and fails if a check did. `quiet` leaves out the counts.
    pub fn conclude(&self, findings: &Findings, quiet: bool) -> anyhow::Result<()> {
        let mut failures = Vec::new();
        if let Some(dependences) = &findings.dependences {
            dependences.loops.iter().filter(|_| self.list_never_seen).for_each(list_never_seen);
            if !quiet {
                say(count_dependences(dependences));
            }
            failures.extend(listed("the dependence graph lacks", "dependence", &dependences.missing));
        }
        if let Some(Regions { regions, clobbers, library_clobbers }) = &findings.regions {
            if !quiet {
                say(format_args!("regions: {} executed", grouped(*regions)));
            }
            let lead = "repeating a region would repeat what a library did to its own state, at";
            listed(lead, "pair", library_clobbers).into_iter().for_each(warn);
            failures.extend(listed("regions are not idempotent, at", "pair", clobbers));
        }
        if let Some(ideal) = findings.ideal.as_ref().filter(|_| !quiet) {
            say(format_args!("ideal regions: {}", grouped(ideal.regions)));
        }
        if !findings.unseen.is_empty() {
            warn(format_args!("the tracer did not see the accesses of {}", findings.unseen.join(", ")));
        }
        match failures.is_empty() {
            true => Ok(()),
            false => Err(kerf_transforms::Error::CheckFailed(failures.join("\n")).into()),
        }
    }
}

/// `None` when there are no findings.
pub fn listed(lead: &str, noun: &str, findings: &[impl Display]) -> Option<String> {
    let lines = findings.iter().map(ToString::to_string);
    let lines = first_few(lines, MOST_FINDINGS_SHOWN, |_| "--report lists them all".into()).join("\n  ");
    (!findings.is_empty()).then(|| format!("{lead} {}:\n  {lines}", counted(findings.len(), noun)))
}

fn count_dependences(Dependences { observed, missing, loops }: &Dependences) -> String {
    let count = |edges: &mut dyn Iterator<Item = &EdgeRecord>| {
        let (all, carried) =
            edges.fold((0, 0), |(all, carried), edge| (all + 1, carried + u64::from(edge.carried)));
        format!("{} ({} carried)", counted(all, "edge"), grouped(carried))
    };
    let mut text = format!(
        "dependences: {} observed, {} missing from the graph\nin {}: {} occurred, {} never did",
        grouped(*observed as u64),
        grouped(missing.len() as u64),
        counted(loops.len(), "executed loop"),
        count(&mut loops.iter().flat_map(|record| &record.observed)),
        count(&mut loops.iter().flat_map(|record| record.never_seen.iter().flatten())),
    );
    match loops.iter().filter(|record| record.never_seen.is_none()).count() {
        0 => {}
        large => text += &format!(", not counting {} too large to search", counted(large, "loop")),
    }
    text
}

fn list_never_seen(record: &LoopRecord) {
    let Some(edges) = record.never_seen.as_ref().filter(|edges| !edges.is_empty()) else { return };
    let place = record.location.clone().unwrap_or_else(|| format!("%{}", record.header));
    let describe = |position| {
        &record.executed[record.executed.partition_point(|inst| inst.position < position)].description
    };
    let lines = edges.iter().map(|edge| {
        let level = match edge.carried {
            true => format!("at distance {}", show_distances(&edge.distances)),
            false => "in one iteration".into(),
        };
        format!(
            "\n  {} from the {} to the {}, {level}",
            edge.kind.name(),
            describe(edge.from),
            describe(edge.to)
        )
    });
    say(format_args!(
        "never seen in the loop at {place} in {}:{}",
        record.function,
        lines.collect::<String>()
    ));
}
