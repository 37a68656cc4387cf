//! `kerf sweep`: many configurations at once.

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::exit::{CHECK_FAILED, SUCCESS, say};
use crate::output::Output;
use crate::report::{Report, ReportArgs};
use crate::sweep::{self, Plan, Sweep, worker};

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

    /// Do runs for the sweep that handed over this folder
    #[arg(long, hide = true)]
    worker: Option<PathBuf>,

    #[command(flatten)]
    sweep: Sweep,

    #[command(flatten)]
    report: ReportArgs,
}

pub fn run(Args { output: folder, jobs, quiet, worker, sweep, report: report_args }: Args) -> Result<u8> {
    if let Some(handover) = worker {
        return worker::serve(&sweep, &folder, &handover).and(Ok(SUCCESS));
    }
    let plan = Plan::new(&sweep)?;
    let jobs = jobs.map_or_else(std::thread::available_parallelism, Ok)?;
    let inputs = sweep.files(&plan);
    fs::create_dir_all(&folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    let open = |name: &str| Output::for_report(&folder.join(name), &inputs);
    let (runs_file, summary_file, json_file) = (open("runs.csv")?, open("summary.csv")?, open(REPORT)?);
    let report_files = report_args.open(&inputs)?;
    Output::ensure_distinct([
        &Some(runs_file.clone()),
        &Some(summary_file.clone()),
        &report_files.json,
        &report_files.html,
    ])?;

    let mut report = Report::without_machine("sweep");
    let results = sweep.run(&plan, &folder, jobs, &mut report.timing)?;
    results.check_figures()?;

    let figures = plan.figures.iter().filter(|figure| results.names.contains(figure));
    let plots: Vec<_> = figures.map(|figure| (format!("{figure}.svg"), figure)).collect();
    remove_earlier_plots(&folder);
    for (name, figure) in &plots {
        let plot = sweep::plot(&results, figure)?;
        open(name)?.write(plot.as_bytes())?;
        report.exhibits.plots.push(plot);
    }
    runs_file.write(&sweep::runs_csv(&results)?)?;
    summary_file.write(&sweep::summary_csv(&results)?)?;
    report.configure(&sweep);
    report.configure(json!({ "machine": plan.machines[0] }));
    report.add("passed", results.failed() == 0);
    report.add(PLOTS, plots.iter().map(|(name, _)| name).collect::<Vec<_>>());
    report.add_all(results.sections());
    report.write_json(&json_file)?;
    report.write(&report_files)?;

    if !quiet {
        say(results.table() + "\n");
    }
    say(format_args!("{}; the results are in {}", results.account(), folder.display()));
    Ok(if results.failed() == 0 { SUCCESS } else { CHECK_FAILED })
}

/// A plot that an earlier sweep left in the folder would pass for one of this sweep's.
fn remove_earlier_plots(folder: &Path) {
    let report =
        fs::read(folder.join(REPORT)).ok().and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
    let report = report.unwrap_or_default();
    for name in report[PLOTS].as_array().into_iter().flatten().filter_map(Value::as_str) {
        if name.ends_with(".svg") && !name.contains('/') {
            let _ = fs::remove_file(folder.join(name));
        }
    }
}
