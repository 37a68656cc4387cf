//! `stages`: pipelines whose stages the programmer has marked.
//!
//! [`shape`] gives the loops the form that a training sees too. What they do to memory comes from a [`proof`], or is
//! taken on [`trust`] from a training. A [`plan`] then joins the stages that cannot be apart and gives reused buffers
//! versions, its [`checker`] follows each value through those, and [`crate::staging`] makes the code.

mod arguments;
mod checker;
mod functions;
pub mod graph;
mod locals;
mod plan;
mod proof;
mod registry;
mod remarks;
mod rewrite;
mod shape;
mod staged;
#[cfg(test)]
mod tests;
mod trust;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use kerf_ir::llvm::{Module, Position};
use kerf_ir::stream::flows::Flows;
use kerf_ir::{FuncId, Program};

use crate::{Error, OptionInfo, OptionKind, Options, Pass, PassContext, PassInfo, Place, Sees};
use rewrite::Pipeliner;
use staged::Staged;

/// Function attribute: the flows were held against it, and it may have changed since.
const TRUSTED: &str = "kerf-flows";

const MOST_FLOWS_BYTES: u64 = 16 << 20;

pub const STAGES: PassInfo = PassInfo {
    name: remarks::PASS,
    summary: "run the marked stages of loops as pipelines of threads",
    options: &[
        OptionInfo {
            name: "flows",
            kind: OptionKind::Text { placeholder: "FILE", default: "none" },
            summary: "also trust what `kerf profile --flows` has seen",
        },
        OptionInfo {
            name: "force",
            kind: OptionKind::Flag,
            summary: "run each pipeline however short or slow, on one worker too",
        },
    ],
    remarks: &[
        "Assumption",
        "Cycle",
        "Immovable",
        "Jumps",
        "MayThrow",
        "Nested",
        "OneStage",
        "Pipelined",
        "Shape",
        "Synchronised",
        "Synchronises",
        "Target",
        "ThreadState",
        "UnknownCall",
        "Untrained",
    ],
    arguments: arguments::ARGUMENTS,
    place: Place::Ranked { rank: 20, undone_by_llvm: None },
    build: Stages::build,
};

struct Stages {
    flows: Option<PathBuf>,
    force: bool,
}

pub(crate) fn trusting(flows: &Path) -> Rc<dyn Pass> {
    Rc::new(Stages { flows: Some(flows.to_owned()), force: false })
}

/// Reads a flows file.
pub fn read_flows(path: &Path) -> Result<Flows, Error> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MOST_FLOWS_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Error::Input(format!("cannot read {}: {error}", path.display())))? as u64
        > MOST_FLOWS_BYTES
    {
        return Err(unusable_flows(path, &format!("it is larger than {} MiB", MOST_FLOWS_BYTES >> 20)));
    }
    Flows::parse(&bytes).map_err(|fault| unusable_flows(path, &fault))
}

pub fn unusable_flows(path: &Path, fault: &str) -> Error {
    Error::Input(format!("cannot use {}: {fault}", path.display()))
}

/// Puts a module in the shape in which it is trained, and in which its flows are held against it.
pub fn prepare_for_training(module: &mut Module, context: &PassContext) -> Result<(), Error> {
    if !shape::has_markers(module) {
        return Err(Error::Input(
            "the program has no KERF_STAGE() or KERF_PARALLEL_STAGE() from <kerf.h>".into(),
        ));
    }
    shape::shape(module, context, false)
}

/// Whether a function is given the addresses of versions, since no redirected body of it will run.
fn is_library(flows: Option<&Flows>, program: &Program, function: FuncId) -> bool {
    flows.map_or(!program[function].has_body(), |flows| trust::is_library(flows, program, function))
}

impl Stages {
    fn build(options: &Options) -> Result<Rc<dyn Pass>, String> {
        Ok(Rc::new(Self {
            flows: options.has("flows").then(|| options.text("flows").into()),
            force: options.has("force"),
        }))
    }

    /// Fails if the flows are not of this code.
    fn take_part(
        &self,
        module: &Module,
        context: &PassContext,
    ) -> Result<Option<(Flows, trust::Share)>, Error> {
        let Some(path) = &self.flows else { return Ok(None) };
        let flows = read_flows(path)?;
        if module.functions().iter().any(|function| function.has_attribute(Position::Function, TRUSTED))
            && !shape::has_markers(module)
        {
            return Ok(None);
        }
        let share = trust::take_part(module, &flows, !context.whole_program)
            .map_err(|fault| unusable_flows(path, &fault))?;
        for function in share.keys.keys().filter_map(|name| module.function(name)) {
            function.add_string_attribute(Position::Function, TRUSTED, kerf_ir::annotation::VERSION);
        }
        Ok(Some((flows, share)))
    }
}

impl Pass for Stages {
    fn prepare(&self, module: &mut Module, context: &mut PassContext) -> Result<(), Error> {
        if shape::has_markers(module) { shape::shape(module, context, self.flows.is_none()) } else { Ok(()) }
    }

    fn run_baseline(&self, module: &mut Module, _: &mut PassContext) -> Result<(), Error> {
        shape::erase_markers_in(module, |_| true);
        Ok(())
    }

    fn run(&self, module: &mut Module, context: &mut PassContext) -> Result<(), Error> {
        let (flows, share) = self.take_part(module, context)?.unzip();
        let (flows, mut share) = (flows.as_ref(), share.unwrap_or_default());
        if shape::has_markers(module) {
            let untouched = module.clone();
            locals::move_to_heap(module)?;
            let (remarks, proved) = Default::default();
            let mut pipeliner =
                Pipeliner { module, flows, share: &mut share, force: self.force, context, remarks, proved };
            let (any, remarks) = (pipeliner.run()?, pipeliner.remarks);
            context.remarks.extend(remarks);
            if !any {
                *module = untouched;
                share.duties.settles.retain(|_| !context.whole_program);
            }
            shape::erase_markers_in(module, |_| true);
        }
        share.duties.carry_out(module, |program, function| is_library(flows, program, function));
        Ok(())
    }

    fn files(&self) -> Vec<&Path> {
        self.flows.as_deref().into_iter().collect()
    }

    fn trusted_flows(&self) -> Option<&Path> {
        self.flows.as_deref()
    }

    fn sees(&self) -> Sees {
        Sees::FrontEnd
    }
}
