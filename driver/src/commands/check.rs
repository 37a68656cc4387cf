//! `kerf check`: hold figures and remarks against a file, and fail when one has become worse.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use globset::Glob;
use itertools::Itertools;
use serde_json::json;

use crate::cases::{Case, Standing, junit, markdown};
use crate::check_file::{CheckFile, Checked, Entry, KINDS};
use crate::exit::{CHECK_FAILED, SUCCESS, explain, name_full_folder, say, warn};
use crate::output::{Kind, Output};
use crate::report::{Report, ReportArgs};

#[derive(clap::Args)]
pub struct Args {
    /// The comparisons, modules and builds, with their stored figures and their rules
    #[arg(default_value = "kerf-check.toml")]
    file: PathBuf,

    /// Store the measured figures in the file, unless anything else fails
    #[arg(long)]
    update: bool,

    /// Check only the entries whose names match; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<Glob>,

    #[command(flatten)]
    report: ReportArgs,

    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    junit: Option<PathBuf>,

    /// Write a summary in Markdown
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    markdown: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<u8> {
    let file = CheckFile::read(&args.file)?;
    let entries = select(file.entries()?, &args.only)?;
    let path = std::path::absolute(&args.file)?;
    let folder = path.parent().expect("a file is in a folder");
    let updated_file = args.update.then(|| Output::new(&path)).transpose()?;
    let inputs = entries.iter().flat_map(Entry::files).map(|input| folder.join(input)).collect_vec();
    let inputs: Vec<&Path> = inputs.iter().chain([&path]).map(PathBuf::as_path).collect();
    let files = args.report.open(&inputs)?;
    let junit_file = Output::optional(&args.junit, Kind::Junit, &inputs)?;
    let markdown_file = Output::optional(&args.markdown, Kind::Markdown, &inputs)?;
    Output::ensure_distinct([&files.json, &files.html, &junit_file, &markdown_file].map(Option::as_ref))?;
    // Paths in the file are relative to it, those among a program's arguments included.
    std::env::set_current_dir(folder).with_context(|| format!("cannot enter {}", folder.display()))?;

    let mut report = Report::new("check");
    report.exhibits.wanted = files.html.is_some();
    let (results, status) = check_all(&args, &entries, &mut report)?;
    let cases = results.iter().flat_map(|result| result.cases.clone()).collect_vec();
    let has_changes = cases.iter().any(|case| case.standing != Standing::Ok);
    let only_figures_moved = !results.iter().any(has_failed);
    say(format_args!("\n{}", account(&entries, &results)));
    match updated_file {
        Some(_) if !only_figures_moved => say("nothing was stored, because a comparison or a rule failed"),
        Some(output) => {
            let outcomes =
                entries.iter().zip(&results).filter_map(|(entry, it)| Some((entry, it.outcome.as_ref()?)));
            let was_edited = CheckFile::read(&path)?.text != file.text;
            ensure!(!was_edited, "{} changed during the check, so nothing was stored", args.file.display());
            output.write(file.with_figures(outcomes).as_bytes())?;
            say(format_args!("stored the figures in {}", args.file.display()));
        }
        None if only_figures_moved && has_changes => say("--update stores the measured figures"),
        None => {}
    }

    let only: Vec<_> = args.only.iter().map(Glob::glob).collect();
    report.configure(json!({ "file": args.file.to_string_lossy(), "update": args.update, "only": only }));
    report.add("passed", status == SUCCESS);
    for kind in KINDS {
        let own = entries.iter().zip(&results).filter(|(entry, _)| entry.kind == kind);
        report.add(&format!("{kind}s"), own.map(|(_, result)| &result.fields).collect_vec());
    }
    report.add("cases", &cases);
    if let Some(output) = junit_file {
        output.write(junit(&cases)?.as_bytes())?;
    }
    if let Some(output) = markdown_file {
        output.write(markdown(&cases).as_bytes())?;
    }
    report.exhibits.cases = cases;
    report.write(&files).and(Ok(status))
}

fn select(mut entries: Vec<Entry>, only: &[Glob]) -> Result<Vec<Entry>> {
    let matchers: Vec<_> = only.iter().map(Glob::compile_matcher).collect();
    for matcher in &matchers {
        let is_used = entries.iter().any(|entry| matcher.is_match(&entry.name));
        ensure!(is_used, "no entry's name matches '{}'", matcher.glob());
    }
    entries.retain(|entry| only.is_empty() || matchers.iter().any(|matcher| matcher.is_match(&entry.name)));
    Ok(entries)
}

/// Prints each case as it is known, and returns the exit status too. An entry that cannot be built does not
/// keep CI from learning of the others.
fn check_all(args: &Args, entries: &[Entry], report: &mut Report) -> Result<(Vec<Checked>, u8)> {
    let in_entry = |entry: &Entry| format!("{}: {} '{}'", args.file.display(), entry.kind, entry.name);
    let machines = entries.iter().map(Entry::machines).collect::<Result<Vec<_>>>()?;
    let (mut results, mut status) = (Vec::new(), SUCCESS);
    for (entry, machines) in entries.iter().zip(&machines) {
        let mut result = entry.check(machines, report).unwrap_or_else(|error| {
            let error = name_full_folder(error);
            let message = format!("{error:#}");
            status = status.max(explain(&error.context(in_entry(entry))));
            let fields = json!({ "name": entry.name, "error": message });
            Checked::new(vec![Case::new(&entry.name, "", Standing::Error, message)], fields)
        });
        for case in result.cases.iter_mut().filter(|case| case.standing != Standing::Error) {
            case.fails &= !args.update || case.standing == Standing::Failed;
            status = status.max(if case.fails { CHECK_FAILED } else { SUCCESS });
            case.print();
        }
        for passes in entry.stale_pipelines().iter().filter(|_| !args.update) {
            warn(format_args!("{}: '{passes}' has figures but is not among the passes", in_entry(entry)));
        }
        results.push(result);
    }
    Ok((results, status))
}

/// In some way that storing figures would not mend.
fn has_failed(result: &Checked) -> bool {
    result.cases.iter().any(|case| case.standing >= Standing::Failed)
}

fn account(entries: &[Entry], results: &[Checked]) -> String {
    let of_kind = |kind| {
        let own = entries.iter().zip(results).filter(|(entry, _)| entry.kind == kind).collect_vec();
        let failed = own.iter().filter(|(_, result)| has_failed(result)).count();
        (!own.is_empty()).then(|| format!("{kind}s: {} run, {failed} failed", own.len()))
    };
    let findings = results.iter().flat_map(|result| &result.findings);
    let count = |standing: Standing| {
        format!(
            "{} {}",
            findings.clone().filter(|finding| finding.standing == standing).count(),
            standing.name()
        )
    };
    let figures = || {
        format!(
            "figures: {}",
            [Standing::Regressed, Standing::Missing, Standing::Improved].map(count).join(", ")
        )
    };
    let has_figures = results.iter().any(|result| result.outcome.is_some());
    KINDS.into_iter().filter_map(of_kind).chain(has_figures.then(figures)).join("; ")
}
