//! `dswp`: decoupled software pipelining, with replicated stages.
//!
//! The instructions of a dependence cycle must run in order, but different cycles need not keep step. So the
//! components of a loop's graph are dealt to stages such that dependences only run forwards, and each stage
//! becomes a thread's work. A stage that carries nothing from one iteration to the next may run on many.
//!
//! This module chooses the loops and their partitions. [`crate::staging`] checks them and makes the code.

mod arguments;
pub mod costs;
mod cycle;
mod division;
pub mod explanation;
mod plan;
mod problem;
pub mod refusal;
mod remarks;
mod reshape;
mod solver;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use kerf_ir::FuncId;
use kerf_ir::annotation::PIPELINED;
use kerf_ir::llvm::{Handles, Module, Position};
use kerf_ir::memory::Analysis;
use kerf_machine::{Machine, QueueKind};

use crate::edit::run_passes;
use crate::staging::{Body, Rewriter};
use crate::{Error, OptionInfo, OptionKind, Options, Pass, PassContext, PassInfo, Place, Remark, Sees};
use plan::{FunctionPlan, Planner};

pub const DSWP: PassInfo = PassInfo {
    name: remarks::PASS,
    summary: "split loops into pipelines of threads",
    options: &[
        OptionInfo::flag(
            "paper",
            "the published heuristic alone, as a baseline: no stage is replicated and no dependence removed",
        ),
        OptionInfo::flag("force", "pipeline every loop that can be, and run it so however short or slow"),
        OptionInfo {
            name: "seed",
            kind: OptionKind::Text { placeholder: "N", default: "none" },
            summary: "like force, with a random legal partition",
        },
        OptionInfo {
            name: "loop",
            kind: OptionKind::Text { placeholder: "FILE:LINE", default: "all" },
            summary: "only the loops that begin on this line",
        },
    ],
    remarks: &[
        "Cold",
        "Cycle",
        "EndingOutlined",
        "Immovable",
        "Inlined",
        "InnerLoopChosen",
        "Jumps",
        "MayThrow",
        "NoSuchLoop",
        "OneCore",
        "Optnone",
        "OuterLoopChosen",
        "Pipelined",
        "Shape",
        "Synchronises",
        "Target",
        "TooLarge",
        "TooLight",
        "TooShort",
        "UnknownCall",
        "Unprofitable",
        "Vectorisable",
    ],
    arguments: arguments::ARGUMENTS,
    place: Place::Ranked { rank: 20, undone_by_llvm: None },
    build: Dswp::build,
};

#[derive(Clone, Copy)]
pub struct Method {
    paper: bool,
    force: bool,
    seed: Option<u64>,
}

struct Dswp {
    method: Method,
    only_loop: Option<String>,
}

impl Dswp {
    fn build(options: &Options) -> Result<Rc<dyn Pass>, String> {
        let given = |name| options.has(name).then(|| options.text(name));
        let number = |text: &str| {
            text.parse()
                .map_err(|_| format!("option 'seed' takes a whole number up to {}, not '{text}'", u64::MAX))
        };
        let seed = given("seed").map(number).transpose()?;
        let names_loop = |place: &str| {
            place.starts_with('%')
                || place.rsplit_once(':').is_some_and(|(_, line)| line.parse::<u32>().is_ok())
        };
        if let Some(place) = given("loop").filter(|place| !names_loop(place)) {
            return Err(format!("option 'loop' takes FILE:LINE or %BLOCK, not '{place}'"));
        }
        // A random partition is for testing, so it would be pointless to weigh it.
        let method =
            Method { paper: options.has("paper"), force: options.has("force") || seed.is_some(), seed };
        Ok(Rc::new(Self { method, only_loop: given("loop").map(str::to_owned) }))
    }

    fn planner<'a>(&'a self, analysis: &'a Analysis<'a>, machine: &'a Machine) -> Planner<'a> {
        let only_loop = self.only_loop.as_deref();
        Planner { analysis, machine, method: self.method, only_loop, explains: false, is_trial: false }
    }

    fn carry_out<'c>(
        &self,
        module: &Module<'c>,
        handles: &Handles<'c>,
        analysis: &Analysis,
        plans: Vec<FunctionPlan>,
        context: &mut PassContext,
    ) -> Result<(), Error> {
        let machine = context.machine;
        if let Some(place) =
            self.only_loop.as_ref().filter(|_| plans.iter().all(|plan| plan.loops.is_empty()))
        {
            context.remarks.push(remarks::no_such_loop(place, context.whole_program));
        }
        let mut rewriter = Rewriter::new(module, handles, analysis, machine);
        for FunctionPlan { function, loops, .. } in plans.into_iter().filter(|plan| !plan.loops.is_empty()) {
            let memory = analysis.function(function);
            for each in loops {
                let verdict = remarks::verdict(analysis, function, &each, machine);
                if let Ok(pipelined) = &each.verdict {
                    let body = Body::new(&memory, each.id).expect("the loop was planned");
                    rewriter.rewrite(
                        &body,
                        &pipelined.dependences,
                        &pipelined.division.partition,
                        pipelined.launch,
                    )?;
                }
                let details = || serde_json::json!({ "explanation": each.explanation.unwrap_or_default() });
                context.remarks.push(Remark { details: context.explains.then(details), ..verdict });
            }
        }
        rewriter.finish()
    }
}

impl Pass for Dswp {
    fn prepare(&self, module: &mut Module, _: &mut PassContext) -> Result<(), Error> {
        // LLVM's passes skip `optnone` functions, and so does this one unless it is forced. Dead functions
        // would blur what pointers point to.
        let mut unoptimised = module.functions();
        unoptimised
            .retain(|function| self.method.force && function.has_attribute(Position::Function, "optnone"));
        unoptimised.iter().for_each(|function| function.remove_attribute(Position::Function, "optnone"));
        run_passes(module, "globaldce,function(sroa,loop-simplify,lcssa)")
    }

    fn run(&self, module: &mut Module, context: &mut PassContext) -> Result<(), Error> {
        let machine = context.machine;
        let orders_endings = !self.method.paper && machine.queue.kind == QueueKind::Software;
        let mut reshaped = false;
        loop {
            let (program, handles) = module.read();
            let analysis = Analysis::for_threads(&program, orders_endings);
            let is_new =
                |function: FuncId| !handles.functions[function].has_attribute(Position::Function, PIPELINED);
            let plans =
                Planner { explains: context.explains, ..self.planner(&analysis, machine) }.plan(is_new);
            let replan = |analysis: &Analysis, wanted: &dyn Fn(FuncId) -> bool| {
                Planner { is_trial: true, ..self.planner(analysis, machine) }.plan(wanted)
            };
            let rounds = match std::mem::replace(&mut reshaped, true) {
                false => reshape::find(module, &program, &plans, orders_endings, replan)?,
                true => Vec::new(),
            };
            if rounds.is_empty() {
                return self.carry_out(module, &handles, &analysis, plans, context);
            }
            rounds.iter().try_for_each(|round| reshape::apply(module, round, &mut context.remarks))?;
        }
    }

    fn sees(&self) -> Sees {
        Sees::PlainLoops
    }
}
