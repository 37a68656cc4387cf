//! `kerf sweep`: many configurations at once.

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use crate::exit::{CHECK_FAILED, SUCCESS, say};
use crate::output::{Kind, Output, make_folder};
use crate::parallel::host_cores;
use crate::report::{Report, ReportArgs};
use crate::sweep::{self, Plan, Shard, Sweep, worker};

const REPORT: &str = "sweep.json";
const PLOTS: &str = "plots";

#[derive(clap::Args)]
// `--program` may name all the inputs.
#[command(mut_args(|option| option.required(false)))]
pub struct Args {
    /// The folder for the results; the runs that it holds already are not done again
    #[arg(short, long, value_name = "DIR", default_value = "kerf-sweep")]
    output: PathBuf,

    /// How many runs go on at once [default: one for each of the host's cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,

    /// Print no table
    #[arg(short, long)]
    quiet: bool,

    /// Do only the Ith of N parts of the runs, counting from 1, and write no tables
    #[arg(long, value_name = "I/N", help_heading = "Shards", conflicts_with_all = ["merge", "ReportArgs"])]
    shard: Option<Shard>,

    /// Run nothing: write the tables from what the shards of the same command have left, and name the missing rows
    #[arg(long, help_heading = "Shards")]
    merge: bool,

    /// Merge the shards in this folder too; may be repeated
    #[arg(long, value_name = "DIR", help_heading = "Shards", requires = "merge")]
    from: Vec<PathBuf>,

    /// Do runs for the sweep that handed over this folder
    #[arg(long, hide = true)]
    worker: Option<PathBuf>,

    #[command(flatten)]
    sweep: Sweep,

    #[command(flatten)]
    report: ReportArgs,
}

pub fn run(args: Args) -> Result<u8> {
    let Args { output: folder, jobs, quiet, shard, merge, from, worker, sweep, report: report_args } = args;
    if let Some(handover) = worker {
        return worker::serve(&sweep, &folder, &handover).and(Ok(SUCCESS));
    }
    let plan = Plan::new(&sweep)?;
    let jobs = jobs.unwrap_or_else(host_cores);
    let inputs = sweep.files(&plan);
    make_folder(&folder)?;
    if let Some(shard) = shard {
        let (account, passed) = sweep.run_shard(&plan, shard, &folder, jobs)?;
        say(format_args!("{account}; shard {shard} is in {}", folder.display()));
        return Ok(if passed { SUCCESS } else { CHECK_FAILED });
    }
    let open = |name: &str, kind| Output::of_kind(&folder.join(name), kind, &inputs);
    let (runs_file, summary_file, json_file) =
        (open("runs.csv", Kind::Table)?, open("summary.csv", Kind::Table)?, open(REPORT, Kind::Json)?);
    let report_files = report_args.open(&inputs)?;
    Output::ensure_distinct([
        Some(&runs_file),
        Some(&summary_file),
        report_files.json.as_ref(),
        report_files.html.as_ref(),
    ])?;

    let mut report = Report::new("sweep");
    let (results, advice) = match merge {
        true => sweep::merge(&sweep, &plan, &folder, &from, jobs)?,
        false => (sweep.run(&plan, &folder, jobs, &mut report.timing)?, None),
    };

    let figures = plan.figures.iter().filter(|figure| results.names.contains(figure));
    let plots: Vec<_> = figures.map(|figure| (format!("{figure}.svg"), figure)).collect();
    let mut files =
        vec![(runs_file, sweep::runs_csv(&results)?), (summary_file, sweep::summary_csv(&results)?)];
    for (name, figure) in &plots {
        let plot = sweep::plot(&results, figure)?;
        files.push((open(name, Kind::Plot)?, plot.clone().into()));
        report.exhibits.plots.push(plot);
    }
    report.configure(&sweep);
    report.configure(json!({ "machine": plan.machines[0] }));
    report.add("passed", results.failed() == 0);
    report.add(PLOTS, plots.iter().map(|(name, _)| name).collect::<Vec<_>>());
    report.add_all(results.sections());
    files.push((json_file, report.to_json()?));
    // A plot that an earlier sweep left in the folder would pass for one of this sweep's.
    let stale: Vec<_> =
        earlier_plots(&folder).into_iter().filter(|old| plots.iter().all(|(name, _)| name != old)).collect();
    Output::write_together(files.iter().map(|(output, bytes)| (output, &bytes[..])))?;
    stale.iter().for_each(|name| drop(fs::remove_file(folder.join(name))));
    report.write(&report_files)?;

    if !quiet {
        say(results.table() + "\n");
    }
    say(format_args!("{}; the results are in {}", results.account(), folder.display()));
    advice.into_iter().for_each(say);
    results.check_figures()?;
    Ok(if results.failed() == 0 { SUCCESS } else { CHECK_FAILED })
}

fn earlier_plots(folder: &Path) -> Vec<String> {
    let report =
        fs::read(folder.join(REPORT)).ok().and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
    let report = report.unwrap_or_default();
    let names = report[PLOTS].as_array().into_iter().flatten().filter_map(Value::as_str);
    names.filter(|name| name.ends_with(".svg") && !name.contains('/')).map(str::to_owned).collect()
}
