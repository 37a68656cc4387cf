//! The JSON report that `--report` writes, and that `--html` shows.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use kerf_transforms::Remark;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::html::{self, Exhibits};
use crate::json::{fields, pretty};
use crate::output::{Kind, Output};
use crate::toolchain::llvm_version;

/// Rises when a field changes its meaning or goes away.
const SCHEMA: u32 = 1;

#[derive(clap::Args, Default)]
pub struct ReportArgs {
    /// Write the configuration, remarks and figures as JSON
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    pub report: Option<PathBuf>,

    /// Write a page with the marked source, graphs, kernels, timelines and figures
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    pub html: Option<PathBuf>,
}

/// The places for the forms of a report that were asked for.
pub struct ReportFiles {
    pub json: Option<Output>,
    pub html: Option<Output>,
}

impl ReportArgs {
    /// Checks where the report will go, before any long work.
    pub fn open(&self, inputs: &[&Path]) -> Result<ReportFiles> {
        let json = Output::optional(&self.report, Kind::Json, inputs)?;
        Ok(ReportFiles { json, html: Output::optional(&self.html, Kind::Html, inputs)? })
    }
}

#[derive(Serialize)]
pub struct Report {
    schema: u32,
    pub command: &'static str,
    pub configuration: Map<String, Value>,
    pub remarks: Vec<Remark>,
    #[serde(flatten)]
    pub sections: Map<String, Value>,
    /// The only part that may differ between two runs.
    pub timing: Timing,
    #[serde(skip)]
    pub exhibits: Exhibits,
}

#[derive(Default, Serialize)]
pub struct Timing {
    /// Everything before the program starts.
    #[serde(rename = "compile_seconds", serialize_with = "seconds")]
    pub compile: Duration,
    #[serde(rename = "run_seconds", serialize_with = "seconds")]
    pub run: Duration,
}

fn seconds<S: serde::Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}

impl Report {
    pub fn new(command: &'static str) -> Self {
        let llvm = llvm_version();
        let configuration = fields(json!({ "kerf": env!("CARGO_PKG_VERSION"), "llvm": llvm }));
        let (remarks, sections, timing, exhibits) = Default::default();
        Self { schema: SCHEMA, command, configuration, remarks, sections, timing, exhibits }
    }

    /// Adds the fields of `settings` to the configuration.
    pub fn configure(&mut self, settings: impl Serialize) {
        self.configuration.extend(fields(settings));
    }

    /// Adds each field of `sections` at the top level.
    pub fn add_all(&mut self, sections: impl Serialize) {
        self.sections.extend(fields(sections));
    }

    /// Adds a top-level field, such as `run`.
    pub fn add(&mut self, key: &str, section: impl Serialize) {
        self.sections.insert(key.to_owned(), json!(section));
    }

    pub fn write(&self, files: &ReportFiles) -> Result<()> {
        files.json.iter().try_for_each(|output| output.write(&self.to_json()?))?;
        files.html.iter().try_for_each(|output| output.write(self.to_html()?.as_bytes()))
    }

    pub fn to_html(&self) -> Result<String> {
        let Self { command, configuration, sections, remarks, exhibits, .. } = self;
        html::page(html::Contents { command, configuration, sections, remarks, exhibits })
    }

    pub fn to_json(&self) -> Result<Vec<u8>> {
        Ok(pretty(self)?.into())
    }
}
