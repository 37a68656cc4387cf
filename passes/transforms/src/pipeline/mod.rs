//! Pipelines that mix kerf's passes with LLVM's.

mod done;
mod order;
mod placement;
mod resolve;
mod syntax;

use std::fmt;
use std::path::Path;
use std::rc::Rc;

use kerf_ir::annotation::DEFAULT_HOOK;
use kerf_ir::llvm::Module;

use crate::pass::ALREADY_DONE;
use crate::{
    Error, Options, PASSES, Pass, PassContext, PassInfo, Remark, RemarkKind, Round, Sees, idem, modsched,
    reduce, stages,
};
use placement::Action;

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
    undone_by_llvm: Option<&'static str>,
    /// It is one of kerf's checks, which change nothing.
    is_check: bool,
}

impl Step {
    /// Without its options.
    fn name(&self) -> &str {
        self.text.split_once('<').map_or(&self.text, |(name, _)| name)
    }

    /// The remark for a step that is skipped because the module has had it.
    fn repeated(&self, module: &Module) -> Option<Remark> {
        let name = PASSES.iter().map(|info| info.name).find(|name| *name == self.name())?;
        let function = module.functions().into_iter().find(|function| !function.is_declaration())?;
        let message = format!("'{}' has run on this module, which has not changed since", self.text);
        Some(Remark::new(name, RemarkKind::Analysis, ALREADY_DONE, function.name(), message))
    }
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

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// The names of kerf's own passes, without their options.
    pub fn kerf_passes(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().filter(|step| step.pass.is_some()).map(Step::name)
    }

    /// The options of a pass that is the whole pipeline.
    pub(crate) fn options_of_sole(&self, info: &PassInfo) -> Option<Options> {
        let elements = syntax::parse(&self.to_string()).ok()?;
        let [element] = &elements[..] else { return None };
        Options::parse(info.options, resolve::lookup(element, std::slice::from_ref(info))?.1).ok()
    }

    /// The files that the passes read.
    pub fn files(&self) -> Vec<&Path> {
        self.steps.iter().filter_map(|step| step.pass.as_ref()).flat_map(|pass| pass.files()).collect()
    }

    /// With `stages<flows=FILE>` at its end, for a path that may hold any character.
    pub fn trusting(mut self, flows: &Path) -> Self {
        let (text, pass) =
            (format!("{}<flows={}>", stages::STAGES.name, flows.display()), Some(stages::trusting(flows)));
        self.steps.push(Step { text, pass, undone_by_llvm: None, is_check: false });
        self
    }

    pub fn trusted_flows(&self) -> Option<&Path> {
        self.steps.iter().find_map(|step| step.pass.as_ref()?.trusted_flows())
    }

    /// Whether the front end must mark the lifetimes of locals at every level, as it otherwise does only above `-O0`.
    pub fn needs_lifetimes(&self) -> bool {
        self.kerf_passes().any(|pass| pass == stages::STAGES.name)
    }

    /// Whether the front end must use the full formulas for complex products and quotients, whatever its flags say.
    pub fn needs_full_complex_range(&self) -> bool {
        self.kerf_passes().any(|pass| pass == reduce::REDUCE.name)
    }

    /// Whether `main` must not be inlined: within start-up code it would get no cuts.
    pub fn needs_main_apart(&self) -> bool {
        self.kerf_passes().any(|pass| pass == idem::IDEM.name)
    }

    /// Takes what the front end wrote to what `stages` would be given here, and on to the shape that is trained.
    pub fn prepare_for_training(&self, module: &mut Module, context: &mut PassContext) -> Result<(), Error> {
        let before = self.steps.iter().position(|step| step.name() == stages::STAGES.name);
        self.steps[..before.unwrap_or(0)].iter().try_for_each(|step| self.run_step(step, module, context))?;
        stages::prepare_for_training(module, context)?;
        module
            .verify()
            .map_err(|error| Error::Bug(format!("preparing for training left invalid IR: {error}")))
    }

    /// What the most demanding pass is given.
    pub fn sees(&self) -> Sees {
        let mut early = [Sees::FrontEnd, Sees::PlainLoops].into_iter();
        early.find(|&sees| self.steps.iter().any(|step| step.sees() == sees)).unwrap_or(Sees::Optimised)
    }

    /// Whether sources must be compiled with LLVM's passes off, for [`PassContext::compiler`] to run them
    /// later. Otherwise they are optimised as usual first.
    pub fn starts_at_front_end(&self) -> bool {
        self.sees() != Sees::Optimised
    }

    /// The round that takes front-end IR to what the first step is given, if it is not given that.
    pub fn opening_round(&self) -> Option<Round> {
        match placement::with_rounds(&self.steps).first() {
            Some(&Action::Round(round)) if self.starts_at_front_end() => Some(round),
            _ => None,
        }
    }

    /// The first pass after which LLVM must not optimise, and what it could do.
    pub fn undone_by_llvm(&self) -> Option<(&str, &str)> {
        self.steps.iter().find_map(|step| Some((step.text.as_str(), step.undone_by_llvm?)))
    }

    /// Runs on a verified module, and leaves it verified. A whole program is closed before the first step.
    pub fn run(&self, module: &mut Module, context: &mut PassContext) -> Result<(), Error> {
        let compiler = context.compiler.filter(|_| self.starts_at_front_end());
        let (mut open, mut done, mut is_recorded) = (true, Vec::new(), true);
        for action in placement::with_rounds(&self.steps) {
            match action {
                Action::Round(round) => {
                    compiler.map_or(Ok(()), |compiler| compiler.optimise(module, round))?
                }
                Action::Step(step) => {
                    if std::mem::take(&mut open) {
                        done = done::read(module, context.machine);
                        // Closing it again would take away the symbols that the passes have added.
                        if context.whole_program && !done.iter().any(|text| text == done::CLOSING) {
                            self.close(module, context);
                            done = vec![done::CLOSING.to_owned()];
                        }
                    }
                    if done.contains(&step.text) {
                        context.remarks.extend(step.repeated(module));
                        continue;
                    }
                    let result = self.run_step(step, module, context);
                    debug_assert_eq!(context.remarks.iter().find(|remark| is_unlisted(remark)), None);
                    result?;
                    match step.pass {
                        _ if step.is_check => continue,
                        Some(_) => done.push(step.text.clone()),
                        None => done.retain(|text| text == done::CLOSING),
                    }
                    is_recorded = step.pass.is_none();
                }
            }
        }
        if open {
            self.close(module, context);
        }
        if context.keeps_record && !is_recorded {
            done::write(module, context.machine, &done);
        }
        Ok(())
    }

    fn close(&self, module: &Module, context: &PassContext) {
        if context.whole_program {
            let passes = self.steps.iter().filter_map(|step| step.pass.as_ref());
            let kept: Vec<_> =
                passes.flat_map(|pass| pass.symbols()).chain([context.entry, DEFAULT_HOOK]).collect();
            module.close(|name| kept.contains(&name));
        }
    }

    fn run_step(&self, step: &Step, module: &mut Module, context: &mut PassContext) -> Result<(), Error> {
        match &step.pass {
            Some(pass) => {
                modsched::review(module, context, None)?;
                pass.prepare(module, context)?;
                modsched::review(module, context, Some(&step.text))?;
                match self.baseline {
                    true => pass.run_baseline(module, context)?,
                    false => pass.run(module, context)?,
                }
            }
            None => context.run_llvm(module, &step.text)?,
        }
        module.verify().map_err(|error| Error::Bug(format!("'{}' left invalid IR: {error}", step.text)))?;
        step.pass.as_ref().map_or(Ok(()), |_| modsched::review(module, context, Some(&step.text)))
    }
}

/// Whether its [`PassInfo`] lacks it or one of its arguments, so that no rule of a check file could name it.
fn is_unlisted(remark: &Remark) -> bool {
    PASSES.iter().any(|info| info.name == remark.pass && !info.lists(remark))
}

/// Writes the pipeline in LLVM's syntax. A baseline is written like the pipeline it came from.
impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.steps.iter().map(|step| step.text.as_str()).collect::<Vec<_>>().join(","))
    }
}
