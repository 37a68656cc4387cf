//! `kerf compare`: what pipelines or machines cost or gain, provided that the program behaves as before.

use anyhow::Result;

use crate::comparison::Comparison;
use crate::exit::{CHECK_FAILED, SUCCESS, say};
use crate::records::Records;
use crate::remarks::RemarkArgs;
use crate::report::ReportArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    comparison: Comparison,

    #[command(flatten)]
    report: ReportArgs,

    #[command(flatten)]
    remarks: RemarkArgs,
}

pub fn run(Args { comparison, report, remarks }: Args) -> Result<u8> {
    let pipelines = comparison.pipelines()?;
    let inputs =
        Vec::from_iter(comparison.files().into_iter().chain(pipelines.iter().flat_map(|each| each.files())));
    let machines = comparison.machines()?;
    let mut records = Records::open("compare", &report, &remarks, &inputs, None)?;
    records.note_machine(&comparison.machine, &machines[0]);
    let outcome =
        comparison.run(&machines, &mut records.report, |new, sources| remarks.print(new, sources))?;

    if let Some(summary) = outcome.summary() {
        say(summary);
    }
    let failures = outcome.failures();
    failures.iter().for_each(|failure| say(format_args!("kerf: check failed: {failure}")));

    let report = &mut records.report;
    report.configure(&comparison);
    report.remarks = outcome.variants.iter().flat_map(|variant| variant.remarks.clone()).collect();
    report.add("passed", failures.is_empty());
    report.add_all(&outcome);
    report.exhibits.problems.clone_from(&failures);
    records.write()?;
    Ok(if failures.is_empty() { SUCCESS } else { CHECK_FAILED })
}
