//! What a command that runs one pipeline keeps of its work: the report and the file of remarks.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use kerf_ir::llvm::Module;
use kerf_machine::Machine;
use kerf_transforms::{Error, PassContext, Pipeline};
use serde_json::json;

use crate::exit::warn;
use crate::options::MachineArgs;
use crate::output::Output;
use crate::remarks::RemarkArgs;
use crate::report::{Report, ReportArgs, ReportFiles};

// What the commands that transform a module without running it have in common.
#[derive(clap::Args)]
pub struct TransformArgs {
    #[command(flatten)]
    pub machine: MachineArgs,

    #[command(flatten)]
    pub report: ReportArgs,

    #[command(flatten)]
    pub remarks: RemarkArgs,
}

pub struct Records<'a> {
    pub report: Report,
    report_files: ReportFiles,
    remarks: &'a RemarkArgs,
    remarks_file: Option<Output>,
    start: Instant,
}

impl<'a> Records<'a> {
    /// Checks the files against the command's `inputs` and its own `output`, and starts the clock.
    pub fn open(
        command: &'static str,
        report_args: &ReportArgs,
        remarks: &'a RemarkArgs,
        inputs: &[&Path],
        output: Option<&Output>,
    ) -> Result<Self> {
        let (report_files, remarks_file) = (report_args.open(inputs)?, remarks.open(inputs)?);
        let own = [&report_files.json, &report_files.html, &remarks_file].map(Option::as_ref);
        Output::ensure_distinct([output].into_iter().chain(own))?;
        let mut report = Report::new(command);
        report.exhibits.wanted = report_files.html.is_some();
        Ok(Self { report, report_files, remarks, remarks_file, start: Instant::now() })
    }

    /// Adds the machine to the configuration. That takes long enough for a small input to notice.
    pub fn note_machine(&mut self, args: &MachineArgs, machine: &Machine) {
        if self.wants_report() {
            self.report.configure(json!({ "machine": machine }));
            self.report.configure(args);
        }
    }

    /// Runs the pipeline, and prints and keeps its remarks.
    pub fn transform(
        &mut self,
        module: &mut Module,
        pipeline: &Pipeline,
        mut context: PassContext,
    ) -> Result<()> {
        self.report.configure(json!({
            "passes": pipeline.to_string(),
            "triple": module.triple(),
            "whole_program": context.whole_program,
            "entry": context.entry,
        }));
        if self.remarks_file.is_some() && !pipeline.has_kerf_pass() {
            warn("-pass-remarks-output holds only the remarks of kerf's passes; -pass-remarks prints LLVM's");
        }
        let result = self.report.exhibits.transform(module, pipeline, &mut context);
        self.remarks.print(&context.remarks, &self.report.exhibits.sources);
        self.report.remarks = context.remarks;
        self.mark_compiled();
        // The remarks of a failed check say why it failed.
        if let Some(failure @ Error::CheckFailed(_)) =
            result.as_ref().err().and_then(|error| error.downcast_ref())
        {
            self.report.exhibits.problems.push(failure.to_string());
            self.write()?;
        }
        result
    }

    /// Counts all the time so far as compiling.
    pub fn mark_compiled(&mut self) {
        self.report.timing.compile = self.start.elapsed();
    }

    pub fn wants_report(&self) -> bool {
        self.report_files.json.is_some() || self.report_files.html.is_some()
    }

    /// Ends the time of compiling, and times `run`.
    pub fn time_run<T>(&mut self, run: impl FnOnce() -> T) -> T {
        self.mark_compiled();
        let start = Instant::now();
        let result = run();
        self.report.timing.run = start.elapsed();
        result
    }

    pub fn write(&self) -> Result<()> {
        self.report.write(&self.report_files)?;
        self.remarks.write(&self.report.remarks, &self.remarks_file)
    }
}
