//! `kerf check`: rerun stored comparisons, and fail when one has become worse.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use globset::Glob;
use kerf_machine::Machine;
use serde::Serialize;
use serde_json::json;

use crate::check_file::{CheckFile, Entry, FIGURES, Standing, measured};
use crate::comparison::{Measurement, Outcome};
use crate::exit::{CHECK_FAILED, SUCCESS, say, warn};
use crate::output::Output;
use crate::report::{Report, ReportArgs};
use crate::table::grouped;

#[derive(clap::Args)]
pub struct Args {
    /// The comparisons and their stored figures
    #[arg(default_value = "kerf-check.toml")]
    file: PathBuf,

    /// Store the measured figures in the file, unless a comparison fails
    #[arg(long)]
    update: bool,

    /// Run only the comparisons whose names match; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<Glob>,

    #[command(flatten)]
    report: ReportArgs,
}

/// One figure of one variant.
#[derive(Serialize)]
struct Finding {
    passes: String,
    figure: &'static str,
    stored: Option<u64>,
    measured: u64,
    tolerance: f64,
    standing: Standing,
}

#[derive(Serialize)]
struct Checked<'a> {
    #[serde(skip)]
    entry: &'a Entry,
    name: &'a str,
    configuration: serde_json::Value,
    figures: Vec<Finding>,
    #[serde(flatten)]
    outcome: Outcome,
}

pub fn run(args: Args) -> Result<u8> {
    let file = CheckFile::read(&args.file)?;
    let entries = select(file.entries()?, &args.only)?;
    let path = std::path::absolute(&args.file)?;
    let folder = path.parent().expect("a file is in a folder");
    let updated_file = args.update.then(|| Output::new(&path)).transpose()?;
    let inputs: Vec<_> =
        entries.iter().flat_map(|entry| entry.comparison.files()).map(|input| folder.join(input)).collect();
    let report_file =
        args.report.open(&inputs.iter().chain([&path]).map(PathBuf::as_path).collect::<Vec<&Path>>())?;
    // Paths in the file are relative to it, those among a program's arguments included.
    std::env::set_current_dir(folder).with_context(|| format!("cannot enter {}", folder.display()))?;

    let in_entry = |entry: &Entry| format!("{}: comparison '{}'", args.file.display(), entry.name);
    let load = |entry: &Entry| entry.comparison.machines().with_context(|| in_entry(entry));
    let machines = entries.iter().map(load).collect::<Result<Vec<_>>>()?;
    let mut report = Report::without_machine("check");
    let mut results = Vec::new();
    for (entry, machines) in entries.iter().zip(&machines) {
        let outcome =
            entry.comparison.run(machines, &mut report.timing, |_| {}).with_context(|| in_entry(entry))?;
        results.push(judge(entry, &machines[0], outcome));
        if !args.update {
            for passes in entry.stale_pipelines() {
                warn(format_args!("{}: '{passes}' has figures but is not among the passes", in_entry(entry)));
            }
        }
    }

    let failed = results.iter().filter(|result| !result.outcome.failures().is_empty()).count();
    let count = |standing| {
        results
            .iter()
            .flat_map(|result| &result.figures)
            .filter(|finding| finding.standing == standing)
            .count()
    };
    let [improved, missing, regressed] =
        [Standing::Improved, Standing::Missing, Standing::Regressed].map(count);
    let passed = failed == 0 && (args.update || missing + regressed == 0);
    say(format_args!(
        "\ncomparisons: {} run, {failed} failed; figures: {regressed} regressed, {missing} missing, {improved} improved",
        results.len()
    ));
    match updated_file {
        Some(_) if !passed => say("nothing was stored, because a comparison failed"),
        Some(output) => {
            let text = file.with_figures(results.iter().map(|result| (result.entry, &result.outcome)));
            let was_edited = CheckFile::read(&path)?.text != file.text;
            ensure!(!was_edited, "{} changed during the check, so nothing was stored", args.file.display());
            output.write(text.as_bytes())?;
            say(format_args!("stored the figures in {}", args.file.display()));
        }
        None if failed == 0 && improved + missing + regressed > 0 => {
            say("--update stores the measured figures")
        }
        None => {}
    }

    let only: Vec<_> = args.only.iter().map(Glob::glob).collect();
    report.configure(json!({ "file": args.file.to_string_lossy(), "update": args.update, "only": only }));
    report.add("passed", passed);
    report.add("comparisons", &results);
    report.write(&report_file)?;
    Ok(if passed { SUCCESS } else { CHECK_FAILED })
}

fn select(mut entries: Vec<Entry>, only: &[Glob]) -> Result<Vec<Entry>> {
    let matchers: Vec<_> = only.iter().map(Glob::compile_matcher).collect();
    for matcher in &matchers {
        let is_used = entries.iter().any(|entry| matcher.is_match(&entry.name));
        ensure!(is_used, "no comparison's name matches '{}'", matcher.glob());
    }
    entries.retain(|entry| only.is_empty() || matchers.iter().any(|matcher| matcher.is_match(&entry.name)));
    Ok(entries)
}

/// Holds an outcome against the stored figures, and prints what came of it.
fn judge<'a>(entry: &'a Entry, machine: &Machine, outcome: Outcome) -> Checked<'a> {
    let mut figures = Vec::new();
    for (passes, measurement) in outcome.measurements() {
        let findings = findings(entry, &passes, measurement);
        let worst = findings.iter().map(|finding| finding.standing).max().unwrap_or(Standing::Missing);
        let lack = measurement.lack_of_effect().map(|lack| format!(" ({lack})")).unwrap_or_default();
        say(format_args!(
            "{:9}  {}: '{passes}' takes {:.3}x its baseline's cycles{lack}",
            worst.name(),
            entry.name,
            measurement.ratio
        ));
        findings
            .iter()
            .filter(|finding| finding.standing != Standing::Ok)
            .for_each(|finding| say(describe(finding)));
        figures.extend(findings);
    }
    for failure in outcome.failures() {
        say(format_args!("{:9}  {}: {failure}", "failed", entry.name));
    }
    let mut configuration = json!(entry.comparison);
    configuration["machine"] = json!(machine);
    Checked { entry, name: &entry.name, configuration, figures, outcome }
}

fn findings(entry: &Entry, passes: &str, measurement: &Measurement) -> Vec<Finding> {
    let stored = entry
        .stored
        .iter()
        .find(|(stored, _)| stored == passes)
        .map(|(_, figures)| *figures)
        .unwrap_or_default();
    let finding = |(index, measured): (usize, u64)| {
        let (stored, tolerance) = (stored[index], entry.tolerances[index]);
        let standing = Standing::of(stored, measured, tolerance);
        Finding { passes: passes.to_owned(), figure: FIGURES[index], stored, measured, tolerance, standing }
    };
    measured(measurement).into_iter().enumerate().map(finding).collect()
}

fn describe(&Finding { figure, stored, measured, .. }: &Finding) -> String {
    let before = stored.map_or_else(|| "nothing stored".to_owned(), grouped);
    let change = stored
        .filter(|&stored| stored > 0)
        .map(|stored| format!(" ({:+.2}%)", 100.0 * (measured as f64 / stored as f64 - 1.0)));
    format!("{:11}{figure}: {before} -> {}{}", "", grouped(measured), change.unwrap_or_default())
}
