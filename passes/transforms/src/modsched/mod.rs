//! `modsched`: software pipelines for the innermost loops, on a clustered VLIW.
//!
//! `shape` says whether a loop can be taken, `body` turns it into predicated straight-line code, and `dependences`
//! into a `graph`. `solver` schedules that, `checker` checks the answer, and `plan` weighs it against the loop as it
//! stands. Only then does `rewrite` edit, with `pipeline` for the prologue, the kernel and the epilogue.

mod arguments;
mod body;
mod checker;
mod dependences;
mod emit;
mod graph;
mod overhead;
mod pipeline;
mod plan;
mod report;
mod rewrite;
mod shape;
mod solver;
mod text;
mod upkeep;

use std::rc::Rc;

use globset::GlobSet;
pub use graph::Graph;
use kerf_ir::control::{Control, Frequencies, LoopId};
use kerf_ir::llvm::{Handles, Module};
use kerf_ir::memory::Analysis;
use kerf_ir::{FuncId, Program};
use kerf_machine::{Machine, lower};
pub(crate) use upkeep::review;

use crate::{
    Error, OptionInfo, OptionKind, Options, Pass, PassContext, PassInfo, Pipeline, Place, Remark, RemarkKind,
    Sees,
};
use plan::Candidate;
use report::Report;
use shape::{Refusal, Shape};
use solver::{Algorithm, Problem, Search, Unrolled};

/// What `#pragma clang loop pipeline(disable)` becomes.
const DISABLED: &str = "pipeline.disable";

const NAME: &str = "modsched";
/// A smaller module gets the budget of one with this many instructions.
const SMALL_MODULE: usize = 10_000;
/// Schedules of one stage get this fraction of the budget on top.
const FALLBACK_SHARE: u64 = 8;

pub const MODSCHED: PassInfo = PassInfo {
    name: NAME,
    summary: "software-pipeline the innermost loops for a VLIW machine",
    options: &[
        OptionInfo {
            name: "algo",
            kind: OptionKind::Choice(&["default", "uracam", "gp", "psp"]),
            summary: "the scheduler: a published one, or psp followed by replication, unrolling and an exact search",
        },
        OptionInfo {
            name: "budget",
            kind: OptionKind::Number { default: 2000 },
            summary: "the default's steps of search for each instruction of the module",
        },
        OptionInfo {
            name: "unroll",
            kind: OptionKind::Number { default: 4 },
            summary: "the default's largest unroll factor",
        },
        OptionInfo {
            name: "only",
            kind: OptionKind::Repeated { placeholder: "GLOB" },
            summary: "take only the functions with such names",
        },
        OptionInfo::flag("force", "pipeline a loop even where that makes it slower"),
    ],
    remarks: &[
        "Call",
        "ControlFlow",
        "Disabled",
        "NoExit",
        "NoSchedule",
        "NotVliw",
        "OptNone",
        "Report",
        "ScheduleDropped",
        "Scheduled",
        "TooFewIterations",
        "TooLarge",
        "Unprofitable",
        "UnsupportedOperation",
        "Volatile",
    ],
    arguments: arguments::ARGUMENTS,
    place: Place::Ranked { rank: 30, undone_by_llvm: Some("reorder a kernel") },
    build: |options| Ok(Rc::new(Settings::new(options)?)),
};

pub struct Settings {
    algorithm: Algorithm,
    budget: u64,
    unroll: u64,
    only: GlobSet,
    force: bool,
}

impl Settings {
    fn new(options: &Options) -> Result<Self, String> {
        let algorithm = match options.text("algo") {
            "uracam" => Algorithm::Uracam,
            "gp" => Algorithm::Gp,
            "psp" => Algorithm::Psp,
            _ => Algorithm::Full,
        };
        options.only_with(&["budget", "unroll"], "algo=default", algorithm == Algorithm::Full)?;
        if !options.number("unroll").is_power_of_two() {
            return Err("'unroll' takes a power of two; 1 turns unrolling off".into());
        }

        Ok(Self {
            algorithm,
            budget: options.number("budget"),
            unroll: options.number("unroll"),
            only: options.globs("only")?,
            force: options.has("force"),
        })
    }

    /// Those of a pipeline that is this pass alone.
    pub fn of(pipeline: &Pipeline) -> Result<Self, Error> {
        let options =
            pipeline.options_of_sole(&MODSCHED).ok_or_else(|| format!("a graph takes no pass but {NAME}"));
        options.and_then(|options| Self::new(&options)).map_err(Error::Input)
    }

    /// Schedules graphs that came from outside, each with its name, as they stand. Gives their reports.
    pub fn schedule_graphs(
        &self,
        machine: &Machine,
        graphs: Vec<(String, Graph)>,
    ) -> Result<Vec<Remark>, Error> {
        let (mut names, mut searches) = (Vec::new(), Vec::new());
        for (name, graph) in graphs {
            graph.validate().map_err(|fault| Error::Input(format!("{name}: {fault}")))?;
            let problem = Problem::new(machine, graph);
            let limit = problem.serial_length().max(problem.bounds.mii() as u32);
            searches.push(Search::new(
                vec![Unrolled { problem, factor: 1, overhead: 0.0 }],
                self.algorithm,
                limit,
            ));
            names.push(name);
        }
        let size: usize = searches.iter().map(|search| search.source().len()).sum();
        plan::improve(&mut searches.iter_mut().collect::<Vec<_>>(), self.budget_for(size));
        let remarks = |(name, search): (&String, &Search)| {
            let refusal = search.best().is_none().then(|| Refusal::no_schedule(search));
            Ok(Report::new(search, None, refusal)?.remarks(name, true))
        };
        Ok(names.iter().zip(&searches).map(remarks).collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn budget_for(&self, instructions: usize) -> u64 {
        self.budget.saturating_mul(instructions.max(SMALL_MODULE) as u64)
    }

    /// The innermost loops that have no schedule yet.
    fn loops(
        &self,
        machine: &Machine,
        program: &Program,
        handles: &Handles,
    ) -> Vec<(FuncId, LoopId, Result<Shape, Refusal>)> {
        let mut loops = Vec::new();
        for function in program
            .bodies()
            .filter(|&function| self.only.is_empty() || self.only.is_match(&program[function].name))
        {
            let control = Control::new(program, function);
            let back_edges = |id: LoopId| {
                control.loops[id].latches.iter().map(|&latch| handles.blocks[latch].terminator())
            };
            let open = |&id: &LoopId| {
                control.loops.is_innermost(id)
                    && !program.kernels.contains_key(&control.loops[id].header)
                    && !back_edges(id).any(|branch| branch.has_metadata(rewrite::FALLBACK))
            };
            let shape =
                |id| match back_edges(id).flat_map(|branch| branch.loop_hints()).any(|hint| hint == DISABLED)
                {
                    true => Err(Refusal::new("Disabled", "a pragma asks for it not to be pipelined")),
                    false => Shape::new(machine, program, &control, id),
                };
            let ids = control.loops.loops.ids().iter().filter(open);
            loops.extend(ids.map(|id| (function, id, shape(id))));
        }
        loops
    }

    /// Says whether it changed anything.
    fn pipeline_loops(&self, module: &Module, context: &mut PassContext) -> Result<bool, Error> {
        let (machine, (program, handles)) = (context.machine, module.read());
        kerf_machine::vliw::check_program(machine, &program).map_err(Error::Input)?;
        let loops = self.loops(machine, &program, &handles);
        if loops.is_empty() {
            return Ok(false);
        }
        let analysis = Analysis::without_summaries(&program);
        let (mut candidates, mut current) = (Vec::new(), None);
        for (function, id, shape) in loops {
            let candidate = shape.and_then(|shape| {
                current.take_if(|(known, _, _)| *known != function);
                let (_, memory, costs) = current.get_or_insert_with(|| {
                    let Control { cfg, loops, .. } = &analysis.evolution(function).control;
                    let costs = (lower(machine, &program, function), Frequencies::new(&program, cfg, loops));
                    (function, analysis.function(function), costs)
                });
                Candidate::new(machine, self, memory, costs, id, shape)
            });
            candidates.push((function, id, candidate));
        }
        let mut hottest: Vec<_> = candidates.iter_mut().filter_map(|entry| entry.2.as_mut().ok()).collect();
        hottest.sort_by(|first, second| second.heat.total_cmp(&first.heat));
        let mut searches: Vec<_> = hottest.into_iter().map(|candidate| &mut candidate.search).collect();
        let budget = self.budget_for(program.insts.len());
        plan::improve(&mut searches, budget);
        let restarted =
            candidates.iter_mut().filter(|_| !self.force).filter_map(|(function, id, candidate)| {
                let candidate = candidate.as_mut().ok()?;
                candidate.fall_back(analysis.evolution(*function), *id).map(|()| &mut candidate.search)
            });
        plan::improve(&mut restarted.collect::<Vec<_>>(), budget / FALLBACK_SHARE);

        let mut chosen = Vec::new();
        for (function, id, candidate) in &candidates {
            let name = &program[*function].name;
            let remarks = match candidate {
                Ok(candidate) => {
                    let choice = candidate.choice(self.force);
                    let report =
                        Report::new(&candidate.search, Some(candidate), choice.as_ref().err().cloned())?;
                    chosen.extend(choice.ok().map(|choice| (*function, *id, candidate, choice)));
                    report.remarks(name, context.explains)
                }
                Err(refusal) => vec![refusal.remark(name)],
            };
            let loops = &analysis.evolution(*function).control.loops;
            let (location, header) = (loops.location(&program, *id), program.block_label(loops[*id].header));
            context.remarks.extend(
                remarks.into_iter().map(|remark| remark.at(&program, location).arg("header", &*header)),
            );
        }
        let mut rewriter = rewrite::Rewriter::new(machine, module, &handles, &analysis);
        for &(function, id, candidate, (body, unrolled, schedule)) in &chosen {
            rewriter.rewrite(function, id, candidate, body, &unrolled.problem.graph, schedule);
        }
        rewriter.finish();
        Ok(!chosen.is_empty())
    }
}

impl Pass for Settings {
    /// SSA form, and loops that are simplified, rotated and closed.
    fn prepare(&self, module: &mut Module, context: &mut PassContext) -> Result<(), Error> {
        context.run_llvm(module, "function(sroa,loop(loop-rotate),loop-simplify,lcssa)")
    }

    fn run(&self, module: &mut Module, context: &mut PassContext) -> Result<(), Error> {
        if !context.machine.is_vliw() {
            let message = format!(
                "'{}' is not a VLIW, so no loop is pipelined; give --machine vliw1, vliw2, vliw4, c6x or a file based on one",
                context.machine.name
            );
            let function = module.functions().into_iter().find(|function| !function.is_declaration());
            let remark = |function: kerf_ir::llvm::Value| {
                Remark::new(NAME, RemarkKind::Missed, "NotVliw", function.name(), message).unasked()
            };
            context.remarks.extend(function.map(remark));
        } else if self.pipeline_loops(module, context)? {
            rewrite::seal(context.machine, module)?;
        }
        Ok(())
    }

    fn sees(&self) -> Sees {
        Sees::PlainLoops
    }
}
