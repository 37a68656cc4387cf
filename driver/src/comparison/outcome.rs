//! What a comparison found, for reports and for people.

use std::rc::Rc;

use kerf_sim::Run;
use kerf_transforms::Remark;
use serde::Serialize;

use crate::html::Exhibits;
use crate::running::describe_ending;
use crate::table::table;
use crate::text::{counted, grouped};

#[derive(Serialize)]
pub struct Outcome {
    pub original: Rc<Run>,
    pub compared: Extent,
    /// Why the original is unfit to compare with. No variant has run then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    pub variants: Vec<Variant>,
}

/// What the original did that the variants must do too.
#[derive(Default, Serialize)]
pub struct Extent {
    pub output_bytes: u64,
    pub written: Vec<String>,
    pub deleted: Vec<String>,
}

#[derive(Serialize)]
pub struct Variant {
    /// As the user wrote it.
    pub passes: String,
    /// The values of the varied keys, as `KEY=VALUE` with spaces between.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub settings: String,
    #[serde(skip)]
    pub baseline_settings: String,
    #[serde(flatten)]
    pub verdict: Verdict,
    pub remarks: Vec<Remark>,
}

impl Variant {
    pub fn name(&self) -> String {
        name(&self.passes, &self.settings)
    }

    pub fn failure(&self) -> Option<&str> {
        if let Verdict::Failure(reason) = &self.verdict { Some(reason) } else { None }
    }

    fn measurement(&self) -> Option<&Measurement> {
        match &self.verdict {
            Verdict::Alike(measurement) => Some(measurement),
            Verdict::Failure(_) => None,
        }
    }
}

pub fn name(passes: &str, settings: &str) -> String {
    let space = if passes.is_empty() || settings.is_empty() { "" } else { " " };
    format!("{passes}{space}{settings}")
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Completes a sentence that starts with the pipeline.
    Failure(String),
    #[serde(untagged)]
    Alike(Measurement),
}

#[derive(Serialize)]
pub struct Measurement {
    /// Whether the variant's IR or machine differs from its baseline's.
    changed: bool,
    /// The variant's cycles for each of the baseline's.
    pub ratio: f64,
    mean_region_length: Option<f64>,
    pub baseline: Rc<Run>,
    pub run: Rc<Run>,
}

impl Measurement {
    pub fn new(baseline: &Rc<Run>, run: &Rc<Run>, changed: bool) -> Self {
        let ratio = totals(run)[0].max(1) as f64 / totals(baseline)[0].max(1) as f64;
        Self {
            changed,
            ratio,
            mean_region_length: mean_region_length(run),
            baseline: baseline.clone(),
            run: run.clone(),
        }
    }

    /// Why the figures are the baseline's, if they are.
    pub fn lack_of_effect(&self) -> Option<&'static str> {
        match self.changed {
            false => Some("changed nothing"),
            true if totals(&self.run) == totals(&self.baseline) => {
                Some("changed nothing that this run's figures show")
            }
            true => None,
        }
    }
}

/// Cycles, instructions and cuts. The first two are those of the region of interest, if one is marked.
pub fn totals(run: &Run) -> [u64; 3] {
    match &run.region {
        Some(region) => [region.cycles, region.instructions, run.cuts],
        None => [run.cycles, run.instructions, run.cuts],
    }
}

/// Instructions for each region; the cuts divide a run into one region more than their number. Attempts that
/// faults ended do not count.
fn mean_region_length(run: &Run) -> Option<f64> {
    let lost = run.faults.as_ref().map(|faults| faults.counts).unwrap_or_default();
    let cuts = run.cuts.saturating_sub(lost.lost_cuts);
    (cuts > 0).then(|| (run.instructions - lost.lost_instructions) as f64 / (cuts + 1) as f64)
}

impl Outcome {
    /// Each failure as a message.
    pub fn failures(&self) -> Vec<String> {
        let of_variants =
            self.variants.iter().filter_map(|it| Some(format!("'{}' {}", it.name(), it.failure()?)));
        self.failure.iter().cloned().chain(of_variants).collect()
    }

    /// The variants that behaved like the original, by their names.
    pub fn measurements(&self) -> impl Iterator<Item = (String, &Measurement)> {
        self.variants.iter().filter_map(|variant| Some((variant.name(), variant.measurement()?)))
    }

    /// Adds each variant's remarks and run, and their table, to a page.
    pub(super) fn exhibit(&self, exhibits: &mut Exhibits) {
        for variant in &self.variants {
            exhibits.add_version(&variant.name(), &variant.remarks);
            variant.measurement().inspect(|measurement| exhibits.add_run(&variant.name(), &measurement.run));
        }
        exhibits.tables.extend(self.table().map(|(rows, notes)| (exhibits.subject.clone(), rows, notes)));
    }

    pub fn summary(&self) -> Option<String> {
        self.table().map(|(rows, notes)| format!("{}\n\n{notes}", table(rows, 1)))
    }

    /// The variants that behaved alike, each below its baseline, and what to say of them; unless there are none.
    fn table(&self) -> Option<(Vec<Vec<String>>, String)> {
        self.measurements().next()?;
        let mut rows = vec![
            ["", "cycles", "instructions", "overhead", "speed-up", "cuts", "mean region"]
                .map(str::to_owned)
                .to_vec(),
        ];
        let mut notes = String::new();
        let mut shown_baseline = None;
        for variant in &self.variants {
            let Some(measurement) = variant.measurement() else { continue };
            let (passes, baseline) =
                (variant.name(), (totals(&measurement.baseline), &variant.baseline_settings));
            if shown_baseline.replace(baseline) != Some(baseline) {
                rows.push(row(&name("baseline", &variant.baseline_settings), &measurement.baseline, None));
            }
            rows.push(row(&passes, &measurement.run, Some(measurement.ratio)));
            notes.extend(measurement.lack_of_effect().map(|lack| format!("\nnote: '{passes}' {lack}")));
        }
        if self.original.region.is_some() {
            notes += "\nnote: the cycles and instructions are those of the region of interest";
        }
        // A column with nothing below its header is left out.
        let filled: Vec<_> = (0..rows[0].len())
            .filter(|&column| rows[1..].iter().any(|row| !row[column].is_empty()))
            .collect();
        let rows = rows.iter().map(|row| filled.iter().map(|&column| row[column].clone()).collect());
        Some((rows.collect(), self.agreement() + &notes))
    }

    fn agreement(&self) -> String {
        let mut parts = vec![
            describe_ending(&self.original.ending),
            counted(self.compared.output_bytes as usize, "byte") + " of output",
        ];
        for (paths, verb) in [(&self.compared.written, "written"), (&self.compared.deleted, "deleted")] {
            parts.extend((!paths.is_empty()).then(|| format!("{} {verb}", counted(paths.len(), "file"))));
        }
        format!("same behaviour as the original: {}", parts.join(", "))
    }
}

fn row(name: &str, run: &Run, ratio: Option<f64>) -> Vec<String> {
    let overhead = ratio.filter(|&ratio| ratio >= 1.0).map(|ratio| format!("{:+.2}%", 100.0 * (ratio - 1.0)));
    let speed_up = ratio.filter(|&ratio| ratio < 1.0).map(|ratio| format!("{:.3}x", ratio.recip()));
    let region = mean_region_length(run).map(|length| format!("{length:.1}"));
    let [cycles, instructions, cuts] = totals(run).map(|total| Some(grouped(total)));
    [Some(name.to_owned()), cycles, instructions, overhead, speed_up, cuts, region]
        .map(Option::unwrap_or_default)
        .to_vec()
}
