//! One source, compiled with kerf's passes among the compiler's stages.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use kerf_ir::llvm::{Context, Module};
use kerf_transforms::{Compiler, Error, PassContext, Pipeline, Round};

use super::jobs::Job;
use super::kept::keep;
use super::{Build, record};
use crate::bug;
use crate::exit::SUCCESS;
use crate::report::Report;

/// The stages of one job.
struct Stages<'a> {
    job: &'a Job,
    build: &'a Build<'a>,
    /// Where a stage leaves its bitcode.
    to_kerf: PathBuf,
    /// A round that is left to the process that generates the code.
    closing_round: Cell<Option<Round>>,
}

/// The linker would optimise again, after every pass.
pub fn check_lto(job: &Job, pipeline: &Pipeline) -> Result<()> {
    if let Some((pass, harm)) = pipeline.undone_by_llvm().filter(|_| job.defers_to_linker()) {
        bail!(
            "-flto cannot be used with '{pass}', because optimising at link time could {harm}; remove -flto"
        );
    }
    Ok(())
}

impl Build<'_> {
    /// Does what `job` would, and returns its exit status. The passes' remarks are added to `report`.
    pub(super) fn compile(&self, job: &Job, report: &mut Report) -> Result<u8> {
        let stages = Stages {
            job,
            build: self,
            to_kerf: self.temporary.join("to-kerf.bc"),
            closing_round: Cell::new(None),
        };
        let opening = match self.pipeline.starts_at_front_end() {
            true if self.pipeline.needs_full_complex_range() => {
                job.front_end(&stages.to_kerf).with_full_complex_range()
            }
            true => job.front_end(&stages.to_kerf),
            false => job.clone().writing(&stages.to_kerf),
        };
        let opening = if self.pipeline.needs_lifetimes() { opening.marking_lifetimes() } else { opening };
        let status = self.launcher.run_stage(&opening)?;
        // An action given with -Xclang, such as -ast-dump, takes the place of compiling.
        if status != SUCCESS || !stages.to_kerf.exists() {
            return Ok(status);
        }

        let llvm = Context::default();
        let mut module = stages.read(&llvm)?;
        let Self { args, machine, pipeline, .. } = self;
        let given = record::Given::of(&module, pipeline);
        let mut context = PassContext {
            whole_program: args.whole_program,
            entry: &args.entry,
            compiler: Some(&stages),
            ..PassContext::new(machine)
        };
        let transformed = report.exhibits.transform(&mut module, pipeline, &mut context);
        args.shared.remarks.print(&context.remarks, &report.exhibits.sources);
        report.remarks.extend(context.remarks.iter().cloned());
        transformed?;

        if let Some(folder) = &args.keep_ir {
            keep(&module, folder, Path::new(job.input()))?;
        }
        let source = job.value("-main-file-name").or(Path::new(job.input()).file_name()).unwrap_or_default();
        record::add(&mut module, &source.to_string_lossy(), pipeline, machine, given, &context.remarks)?;
        let closing = match stages.closing_round.get() {
            Some(round) => {
                // They would slow the optimiser by a twentieth.
                if job.has_lines_for_kerf_alone() {
                    module.strip_debug_info();
                }
                job.optimising(&module, round)
            }
            None => job.clone().reading(&module).generating(),
        };
        self.launcher.run(&closing)
    }
}

impl Stages<'_> {
    fn read<'c>(&self, llvm: &'c Context) -> Result<Module<'c>> {
        let bitcode = fs::read(&self.to_kerf)?;
        fs::remove_file(&self.to_kerf)?;
        let module = llvm.parse(&bitcode, &self.job.input().to_string_lossy())?;
        bug::note_round(bitcode);
        Ok(module)
    }

    fn run_round(&self, module: &mut Module, round: Round) -> Result<()> {
        if self.build.launcher.run_stage(&self.job.optimising(module, round).writing(&self.to_kerf))?
            != SUCCESS
        {
            bail!("the compiler could not optimise {}", self.job.input().display());
        }
        *module = self.read(module.context())?;
        Ok(())
    }
}

impl Compiler for Stages<'_> {
    fn optimise(&self, module: &mut Module, round: Round) -> Result<(), Error> {
        // flang cannot assemble the record, so clang generates its code.
        if round.ends_pipeline && self.build.args.keep_ir.is_none() && !self.job.is_fortran() {
            self.closing_round.set(Some(round));
            return Ok(());
        }
        self.run_round(module, round).map_err(|error| Error::Input(format!("{error:#}")))
    }
}
