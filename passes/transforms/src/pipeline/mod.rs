//! Pipelines that mix kerf's passes with LLVM's.

mod order;
mod resolve;
mod syntax;

use std::fmt;
use std::rc::Rc;

use kerf_ir::annotation::DEFAULT_HOOK;
use kerf_ir::llvm::Module;

use crate::{Error, PASSES, Pass, PassContext, PassInfo};

/// A pipeline in which every name, option and position has been checked. The default one is empty.
#[derive(Clone, Default)]
pub struct Pipeline {
    steps: Vec<Step>,
    /// kerf's passes stop after their preparation.
    baseline: bool,
}

#[derive(Clone)]
struct Step {
    /// In LLVM's syntax.
    text: String,
    /// Absent for a stretch of LLVM's passes, which LLVM runs in one go.
    pass: Option<Rc<dyn Pass>>,
}

impl Pipeline {
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::parse_with(text, PASSES)
    }

    /// Parses against another registry than [`PASSES`].
    pub fn parse_with(text: &str, registry: &[PassInfo]) -> Result<Self, Error> {
        let steps = syntax::parse(text).and_then(|elements| {
            let steps = resolve::steps(&elements, registry)?;
            order::check(&elements, registry).map(|()| steps)
        });
        Ok(Self { steps: steps.map_err(Error::Input)?, baseline: false })
    }

    /// The same pipeline with each of kerf's passes reduced to its preparation.
    pub fn baseline(&self) -> Self {
        Self { steps: self.steps.clone(), baseline: true }
    }

    /// Whether any of the passes is kerf's, so that the baseline differs.
    pub fn has_kerf_pass(&self) -> bool {
        self.steps.iter().any(|step| step.pass.is_some())
    }

    /// Runs on a verified module, and leaves it verified. A whole program is closed first.
    pub fn run(&self, module: &mut Module, context: &mut PassContext) -> Result<(), Error> {
        if context.whole_program {
            let passes = self.steps.iter().filter_map(|step| step.pass.as_ref());
            let kept: Vec<_> =
                passes.flat_map(|pass| pass.symbols()).chain([context.entry, DEFAULT_HOOK]).collect();
            module.close(|name| kept.contains(&name));
        }
        for Step { text, pass } in &self.steps {
            match pass {
                Some(pass) => {
                    pass.prepare(module, context)?;
                    if !self.baseline {
                        pass.run(module, context)?;
                    }
                }
                None => context.run_llvm(module, text)?,
            }
            module.verify().map_err(|error| Error::Bug(format!("'{text}' left invalid IR: {error}")))?;
        }
        Ok(())
    }
}

/// Writes the pipeline in LLVM's syntax. A baseline is written like the pipeline it came from.
impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.steps.iter().map(|step| step.text.as_str()).collect::<Vec<_>>().join(","))
    }
}
