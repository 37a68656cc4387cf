//! Runs that follow the flows between marked stages: to train, and to check a training on another input.

use std::path::Path;

use anyhow::Result;
use kerf_ir::llvm::Context;
use kerf_ir::stream::Keys;
use kerf_ir::stream::flows::{Flows, Missed};
use kerf_machine::Machine;
use kerf_sim::trace::flows::Trainer;
use kerf_sim::{Launch, Run};
use kerf_transforms::stages::unusable_flows;
use kerf_transforms::{PassContext, Pipeline};

use super::observation::keeping_effects_in;
use super::tracing::listed;
use super::{RunArgs, SharedInput, Workspace};
use crate::exit::{guard_passes, warn};
use crate::input::{Compiled, ProgramArgs};

/// A program that is compiled to have its flows followed.
pub struct Follower(Trainer);

impl Follower {
    /// The program is what `stages` would be given in `pipeline`. Flows that are `known` must be of that code.
    pub fn new(
        (compiled, program, run): (&Compiled, &ProgramArgs, &RunArgs),
        machine: &Machine,
        pipeline: &Pipeline,
        known: Option<(&Path, &Flows)>,
    ) -> Result<Self> {
        let llvm = Context::default();
        let mut module = compiled.link(&llvm, &Pipeline::parse("stages")?)?;
        let guard = guard_passes("cannot prepare the program for training");
        pipeline.prepare_for_training(
            &mut module,
            &mut PassContext { whole_program: false, ..compiled.context(machine) },
        )?;
        drop(guard);
        if let Some((path, flows)) = known {
            let code = module.read().0;
            flows
                .ensure_fresh(&code, &Keys::new(&code), true)
                .map_err(|fault| unusable_flows(path, &fault))?;
        }
        run.prepare_training(module, program, machine).map(Self)
    }

    /// There are flows if the program exited.
    pub fn run(&self, launch: &Launch) -> Result<(Run, Option<Flows>)> {
        let (run, training) = self.0.run(launch)?;
        if let Some(training) = training.as_ref().filter(|training| !training.unseen.is_empty()) {
            warn(format_args!(
                "within a marked loop, the tracer did not see the accesses of {}",
                training.unseen.join(", ")
            ));
        }
        Ok((run, training.map(|training| training.flows)))
    }

    /// Runs with no output and no change to real files, so that another run can follow on the same input.
    pub fn rehearse(
        &self,
        input: &SharedInput,
        workspace: &Workspace,
        launch: impl Fn() -> Launch,
    ) -> Result<(Run, Option<Flows>)> {
        let once = |stdin| {
            let folder = workspace.new_folder()?;
            keeping_effects_in(folder.path(), Launch { stdin: Some(stdin), ..launch() }, |launch| {
                self.run(launch)
            })
        };
        input.complete(|stdin| once(stdin).map(drop))?;
        once(input.replay()?)
    }
}

/// `None` if nothing was missed.
pub fn describe_missed(path: &Path, missed: &[Missed]) -> Option<String> {
    listed(&format!("the training in {} missed", path.display()), "dependence", missed)
}
