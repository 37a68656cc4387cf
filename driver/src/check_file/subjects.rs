//! Checking an entry: running its comparison, transforming its module, or auditing its build.

use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use kerf_ir::llvm::Context;
use kerf_machine::Machine;
use kerf_transforms::{Error, PassContext, Pipeline, Remark};
use serde::Serialize;
use serde_json::{Value, json};

use super::Entry;
use super::figures::{Finding, StoredFigures};
use super::rules::{Rule, Version, first_line, listed};
use super::scope::Scope;
use super::selector::Pattern;
use crate::audit::Audit;
use crate::cases::{Case, Standing};
use crate::comparison::{Comparison, Outcome};
use crate::input::{Compiled, ProgramArgs};
use crate::json::fields;
use crate::options::{MachineArgs, NATIVE_MACHINE};
use crate::report::Report;
use crate::text::counted;

pub enum Subject {
    Comparison(Box<Comparison>, StoredFigures),
    Module(Box<Module>),
    Build(Build),
}

// Code that is transformed and not run.
#[derive(clap::Args, Serialize)]
pub struct Module {
    #[arg(long, required = true)]
    pub passes: Vec<String>,

    #[arg(long)]
    whole_program: bool,

    #[command(flatten)]
    #[serde(flatten)]
    program: ProgramArgs,

    #[command(flatten)]
    #[serde(flatten)]
    machine: MachineArgs,
}

/// What a build has left behind.
pub struct Build {
    pub files: Vec<PathBuf>,
    /// Those that all its code must have been built with.
    pub passes: Vec<String>,
    /// The functions and sources that need not.
    pub exempt: Vec<Pattern>,
}

pub struct Checked {
    pub cases: Vec<Case>,
    /// The entry's part of the JSON report.
    pub fields: Value,
    /// Of a comparison.
    pub outcome: Option<Outcome>,
    pub findings: Vec<Finding>,
}

impl Checked {
    pub fn new(cases: Vec<Case>, fields: Value) -> Self {
        Self { cases, fields, outcome: None, findings: Vec::new() }
    }
}

impl Entry {
    /// The files that it may read, as far as its keys show.
    pub fn files(&self) -> Vec<&Path> {
        match &self.subject {
            Subject::Comparison(comparison, _) => comparison.files(),
            Subject::Module(module) => module.machine.files_with(&module.program.inputs),
            Subject::Build(build) => build.files.iter().map(PathBuf::as_path).collect(),
        }
    }

    pub fn machines(&self) -> Result<Vec<Machine>> {
        let machines = match &self.subject {
            Subject::Comparison(comparison, _) => comparison.machines(),
            Subject::Module(module) => module.machine.load(NATIVE_MACHINE).map(|machine| vec![machine]),
            Subject::Build(_) => Ok(Vec::new()),
        };
        machines.map_err(|error| {
            let message = error.to_string();
            let named = ["set", "vary"].into_iter().find(|key| message.starts_with(&format!("--{key} ")));
            let place = named
                .into_iter()
                .chain(["machine", "vary", "set", "name"])
                .find_map(|key| self.places.get(key));
            error.context(format!("{}: {} '{}'", place.expect("an entry has a name"), self.kind, self.name))
        })
    }

    /// `machines` are the entry's own. The time taken, and what a page shows, are added to `report`.
    pub fn check(&self, machines: &[Machine], report: &mut Report) -> Result<Checked> {
        report.exhibits.subject.clone_from(&self.name);
        match &self.subject {
            Subject::Comparison(comparison, stored) => self.compare(comparison, stored, machines, report),
            Subject::Module(module) => self.transform(module, &machines[0], report),
            Subject::Build(build) => self.audit(build, report),
        }
    }

    fn compare(
        &self,
        comparison: &Comparison,
        stored: &StoredFigures,
        machines: &[Machine],
        report: &mut Report,
    ) -> Result<Checked> {
        let outcome = comparison.run(machines, report, |_, _| {})?;
        let (mut cases, mut findings, mut versions) = (Vec::new(), Vec::new(), Vec::new());
        for (name, measurement) in outcome.measurements() {
            let own = stored.findings(&name, measurement);
            let worst = own.iter().map(|finding| finding.standing).max().unwrap_or(Standing::Missing);
            let lack = measurement.lack_of_effect().map(|lack| format!(" ({lack})")).unwrap_or_default();
            let message = format!("takes {:.3}x its baseline's cycles{lack}", measurement.ratio);
            let details =
                own.iter().filter(|finding| finding.standing != Standing::Ok).map(Finding::to_string);
            cases.push(Case { details: details.collect(), ..Case::new(&self.name, &name, worst, message) });
            findings.extend(own);
        }
        cases.extend(
            outcome.failure.iter().map(|failure| Case::new(&self.name, "", Standing::Failed, failure)),
        );
        let compiled = self.needs_scope().then(|| comparison.program.compile(&machines[0])).transpose()?;
        for variant in &outcome.variants {
            let name = variant.name();
            cases.extend(
                variant.failure().map(|reason| Case::new(&self.name, &name, Standing::Failed, reason)),
            );
            versions.push(self.version(name, &variant.passes, &variant.remarks, compiled.as_ref())?);
        }
        if outcome.failure.is_none() {
            cases.extend(self.judge(&versions));
        }
        let mut all = fields(
            json!({ "name": self.name, "configuration": configuration(comparison, &machines[0]), "figures": findings }),
        );
        all.extend(fields(&outcome));
        Ok(Checked { cases, fields: all.into(), outcome: Some(outcome), findings })
    }

    fn transform(&self, module: &Module, machine: &Machine, report: &mut Report) -> Result<Checked> {
        let start = std::time::Instant::now();
        let (compiled, mut cases, mut results) = (module.program.compile(machine)?, Vec::new(), Vec::new());
        for passes in &module.passes {
            let (pipeline, llvm) = (Pipeline::parse(passes)?, Context::default());
            let mut code = compiled.link_part(&llvm, &pipeline)?;
            let mut context =
                PassContext { whole_program: module.whole_program, ..compiled.context(machine) };
            let result = report.exhibits.transform(&mut code, &pipeline, &mut context);
            let remarks = context.remarks;
            cases.push(match result {
                Ok(()) => Case::new(
                    &self.name,
                    passes,
                    Standing::Ok,
                    format!("ran, with {}", counted(remarks.len(), "remark")),
                ),
                Err(error) if matches!(error.downcast_ref(), Some(Error::CheckFailed(_))) => Case {
                    details: listed(remarks.iter().filter(|remark| remark.unasked).map(first_line)),
                    ..Case::new(&self.name, passes, Standing::Failed, format!("fails a check: {error:#}"))
                },
                Err(error) => return Err(error),
            });
            report.exhibits.add_version(passes, &remarks);
            results.push((passes, remarks));
        }
        report.timing.compile += start.elapsed();
        let versions = results
            .iter()
            .map(|(passes, remarks)| self.version(passes.to_string(), passes, remarks, Some(&compiled)));
        cases.extend(self.judge(&versions.collect::<Result<Vec<_>>>()?));
        let variants = results
            .iter()
            .map(|(passes, remarks)| json!({ "passes": passes, "remarks": remarks }))
            .collect_vec();
        Ok(Checked::new(
            cases,
            json!({ "name": self.name, "configuration": configuration(module, machine), "variants": variants }),
        ))
    }

    fn audit(&self, build: &Build, report: &mut Report) -> Result<Checked> {
        let mut audit = Audit::new(&build.files, build.passes.clone())?;
        audit.excuse(|function, source| {
            build
                .exempt
                .iter()
                .any(|it| it.matches_function(function) || source.is_some_and(|source| it.matches(source)))
        });
        let mut cases = Vec::new();
        if !build.passes.is_empty() {
            let name = format!("all code is built with {}", build.passes.join(" and "));
            cases.push(match audit.gap() {
                Some(gap) => Case {
                    details: listed(audit.functions_without()),
                    ..Case::new(&self.name, &name, Standing::Failed, format!("does not hold: {gap}"))
                },
                None => Case::new(
                    &self.name,
                    &name,
                    Standing::Ok,
                    format!("holds for {}", counted(audit.objects(), "object")),
                ),
            });
        }
        let files = audit.files.iter().flatten().map(|file| (file.clone(), Default::default())).collect();
        let scope = Some(Scope { functions: audit.functions.clone(), files });
        let version =
            Version { name: String::new(), passes: audit.used.clone(), remarks: &audit.remarks, scope };
        cases.extend(self.judge(&[version]));
        build.files.iter().for_each(|file| report.exhibits.sources.add_binary(file));
        report.exhibits.add_version("", &audit.remarks);
        Ok(Checked::new(cases, json!({ "name": self.name, "audit": audit })))
    }

    fn needs_scope(&self) -> bool {
        self.rules.iter().any(Rule::needs_scope)
    }

    /// `inputs` are those that `passes` ran on.
    fn version<'a>(
        &self,
        name: String,
        passes: &str,
        remarks: &'a [Remark],
        inputs: Option<&Compiled>,
    ) -> Result<Version<'a>> {
        let (pipeline, llvm) = (Pipeline::parse(passes)?, Context::default());
        let given = inputs.filter(|_| self.needs_scope()).map(|inputs| inputs.link_before(&llvm, &pipeline));
        let scope = given.transpose()?.as_ref().map(Scope::of);
        Ok(Version { name, passes: pipeline.kerf_passes().map(str::to_owned).collect(), remarks, scope })
    }

    fn judge(&self, versions: &[Version]) -> Vec<Case> {
        self.rules.iter().flat_map(|rule| rule.judge(&self.name, versions)).collect()
    }
}

fn configuration(settings: &impl Serialize, machine: &Machine) -> Value {
    let mut configuration = json!(settings);
    configuration["machine"] = json!(machine);
    configuration
}
