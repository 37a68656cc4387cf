//! What a command gathers for the page, besides its JSON report.

use anyhow::Result;
use kerf_ir::Program;
use kerf_ir::llvm::Module;
use kerf_sim::Run;
use kerf_transforms::{PassContext, Pipeline, Remark};

use super::runs::RunExhibit;
use crate::cases::Case;
use crate::remarks::Sources;
use crate::transform::transform;
use crate::views::{Figure, loop_dependences};

/// Unless a page is `wanted`, it keeps only the `sources`, which remarks in the terminal need too.
#[derive(Default)]
pub struct Exhibits {
    pub wanted: bool,
    pub sources: Sources,
    /// Put before the names of the versions and runs that follow, where a command has several programs.
    pub subject: String,
    /// What went wrong, if anything did.
    pub problems: Vec<String>,
    /// Each with its title, its header and rows, and lines of notes.
    pub tables: Vec<(String, Vec<Vec<String>>, String)>,
    pub cases: Vec<Case>,
    /// As SVG.
    pub plots: Vec<String>,
    pub figures: Vec<Figure>,
    /// The remarks of each version of the program, if it has more than one.
    pub(super) versions: Vec<(String, Vec<Remark>)>,
    pub(super) runs: Vec<RunExhibit>,
    /// The program whose run comes next.
    studied: Option<Program>,
}

impl Exhibits {
    /// Runs `pipeline` as [`transform`] does. For a page its remarks get details, which no other output shows.
    pub fn transform(
        &mut self,
        module: &mut Module,
        pipeline: &Pipeline,
        context: &mut PassContext,
    ) -> Result<()> {
        if self.wanted || pipeline.has_kerf_pass() {
            self.sources.add_module(module);
        }
        context.explains |= self.wanted;
        transform(module, pipeline, context)
    }

    pub fn add_version(&mut self, name: &str, remarks: &[Remark]) {
        if self.wanted {
            self.versions.push((self.full_name(name), remarks.to_vec()));
        }
    }

    /// Adds the dependence graphs of the loops that are expected to run most.
    pub fn add_loops(&mut self, module: &Module) {
        if self.wanted {
            self.figures.extend(loop_dependences(&module.read().0, None));
        }
    }

    /// The next run to be added is of `module`, and its costliest loops get their dependence graphs.
    pub fn study(&mut self, module: &Module) {
        self.studied = self.wanted.then(|| module.read().0);
    }

    pub fn add_run(&mut self, name: &str, run: &Run) {
        if self.wanted {
            let studied = self.studied.take();
            self.figures.extend(studied.iter().flat_map(|program| loop_dependences(program, Some(run))));
            self.runs.push(RunExhibit::new(self.full_name(name), run, studied.is_some()));
        }
    }

    fn full_name(&self, name: &str) -> String {
        let separator = if self.subject.is_empty() || name.is_empty() { "" } else { ": " };
        format!("{}{separator}{name}", self.subject)
    }
}
