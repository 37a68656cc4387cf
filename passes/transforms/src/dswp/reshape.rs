//! Changes to the sequential code that may open a cycle. They are tried on a copy of the module, and only those
//! that make a function faster are repeated on the module itself.
//!
//! A call that does both carried and independent work is inlined. A way out of the loop that can only end the
//! program becomes a call within it, which needs no stage to wait for its condition.

use kerf_ir::llvm::{Module, Position};
use kerf_ir::memory::{Analysis, Behaviour};
use kerf_ir::{BlockId, FuncId, InstId, Op, Program};
use rustc_hash::{FxHashMap, FxHashSet};

use super::division::{Divider, Form};
use super::plan::FunctionPlan;
use crate::edit::run_passes;
use crate::staging::outline;
use crate::{Error, Remark, RemarkKind};

const ROUNDS: usize = 2;
/// The instructions of one callee, and of all that a round inlines.
const LARGEST_CALLEE: usize = 1500;
const MOST_INLINED: usize = 12_000;
/// The share of an iteration that makes a call worth inlining, and a cycle worth opening.
const HEAVY_CALL: f64 = 0.05;
const HEAVY_CYCLE: f64 = 0.25;
/// A changed function must take at most this share of its time.
const WORTH_KEEPING: f64 = 0.9;
const TIDY: &str =
    "sroa,early-cse<memssa>,instsimplify,simplifycfg,loop-simplify,loop-mssa(licm),loop-simplify,lcssa";

/// Instructions and blocks are named by their position in the function, which a copy of the module shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Inline { call: usize },
    Outline { from: usize, to: usize },
}

/// The changes of one round, by the name of the function.
type Round = Vec<(String, Vec<Change>)>;

pub fn wishes(divider: &Divider, form: Form, recursive: &FxHashSet<FuncId>) -> Vec<Change> {
    let (body, program, analysis) = (divider.body, divider.body.program, divider.body.memory.analysis);
    let (function, problem) = (&program[body.memory.function], divider.problem(form));
    let is_heavy = |component: &super::problem::Component| {
        component.sequential && component.weight >= HEAVY_CYCLE * divider.load.total
    };

    let can_inline = |inst: InstId| {
        program.callee(inst).is_some_and(|callee| {
            matches!(analysis.behaviour(callee), Behaviour::Body)
                && program[inst].call().is_some_and(|call| !call.attributes.no_inline)
                && !program[callee].variadic
                && program[callee].insts.len() <= LARGEST_CALLEE
                && !recursive.contains(&callee)
        })
    };
    let nodes = problem
        .components
        .iter()
        .filter(|component| is_heavy(component))
        .flat_map(|component| &component.nodes);
    let calls = nodes
        .filter(|&&node| divider.load.cycles[node] >= HEAVY_CALL * divider.load.total)
        .map(|&node| body.nodes[node].inst);
    let mut wishes: Vec<_> = calls
        .filter(|&call| can_inline(call))
        .map(|call| Change::Inline { call: function.insts.position(call) })
        .collect();
    let is_two_way = |from: BlockId| matches!(program[program.terminator(from)].op, Op::Br);
    let endings = body.exits.iter().filter(|&&(from, to)| {
        is_heavy(&problem.components[0]) && analysis.is_doomed(to) && is_two_way(from)
    });
    wishes.extend(endings.map(|&(from, to)| Change::Outline {
        from: function.blocks.position(from),
        to: function.blocks.position(to),
    }));
    wishes
}

/// The wishes that one round can grant, those of the heaviest loops first. A function that changes is not inlined,
/// so that each can be kept or dropped by itself.
fn grant(program: &Program, plans: &[FunctionPlan], roles: &mut FxHashMap<String, bool>) -> Round {
    let mut loops: Vec<_> =
        plans.iter().flat_map(|plan| plan.loops.iter().map(|each| (plan.function, each))).collect();
    loops.sort_by(|left, right| right.1.cycles.total_cmp(&left.1.cycles));
    let (mut round, mut inlined) = (Round::new(), 0);
    for (function, each) in loops
        .into_iter()
        .filter(|(function, each)| !each.wishes.is_empty() && !program[*function].name.is_empty())
    {
        let name = &program[function].name;
        let callees: Vec<_> =
            each.wishes.iter().filter_map(|wish| inlined_by(program, function, *wish)).collect();
        let size: usize = callees.iter().map(|&callee| program[callee].insts.len()).sum();
        let clashes = roles.get(name) == Some(&false)
            || callees.iter().any(|&callee| roles.get(&program[callee].name) == Some(&true));

        if clashes || inlined + size > MOST_INLINED {
            continue;
        }
        inlined += size;
        roles.extend(
            callees.iter().map(|&callee| (program[callee].name.clone(), false)).chain([(name.clone(), true)]),
        );
        match round.iter_mut().find(|entry| entry.0 == *name) {
            Some(entry) => entry.1.extend(&each.wishes),
            None => round.push((name.clone(), each.wishes.clone())),
        }
    }
    for (_, changes) in &mut round {
        changes.sort_unstable();
        changes.dedup();
    }
    round
}

fn inlined_by(program: &Program, function: FuncId, change: Change) -> Option<FuncId> {
    let Change::Inline { call } = change else { return None };
    program.callee(program[function].insts.get(call)?)
}

/// Finds the rounds of changes that pay. `plan` plans the functions that its filter accepts.
pub fn find(
    module: &Module,
    program: &Program,
    plans: &[FunctionPlan],
    orders_endings: bool,
    plan: impl Fn(&Analysis, &dyn Fn(FuncId) -> bool) -> Vec<FunctionPlan>,
) -> Result<Vec<Round>, Error> {
    let mut roles = FxHashMap::default();
    let mut rounds = vec![grant(program, plans, &mut roles)];
    if rounds[0].is_empty() {
        return Ok(Vec::new());
    }
    // The estimates of one function's time shift when it is inlined into, so shares are compared.
    let left = |plan: &FunctionPlan| 1.0 - plan.call.saved / plan.call.cycles.max(1.0);
    let mut best: FxHashMap<_, _> =
        plans.iter().map(|plan| (program[plan.function].name.clone(), (left(plan), 0))).collect();
    let mut trial = module.clone();
    while let Some(round) = rounds.last().filter(|round| !round.is_empty()) {
        apply(&mut trial, round, &mut Vec::new())?;
        let program = trial.read().0;
        let plans = plan(&Analysis::for_threads(&program, orders_endings), &|function| {
            roles.contains_key(&program[function].name)
        });
        let changed =
            plans.into_iter().filter(|plan| round.iter().any(|entry| entry.0 == program[plan.function].name));
        let changed: Vec<_> = changed.collect();
        for plan in &changed {
            best.entry(program[plan.function].name.clone()).and_modify(|best| {
                if left(plan) < WORTH_KEEPING * best.0 {
                    *best = (left(plan), rounds.len());
                }
            });
        }
        rounds.push(if rounds.len() < ROUNDS { grant(&program, &changed, &mut roles) } else { Round::new() });
    }
    for (number, round) in rounds.iter_mut().enumerate() {
        round.retain(|entry| number < best[&entry.0].1);
    }
    rounds.retain(|round| !round.is_empty());
    Ok(rounds)
}

pub fn apply(module: &mut Module, round: &Round, remarks: &mut Vec<Remark>) -> Result<(), Error> {
    let (program, handles) = module.read();
    for (name, changes) in round {
        let function = program.function_named(name).expect("changed functions stay");
        let block = |position| program[function].blocks.get(position).expect("the copy was alike");
        for &change in changes {
            let (inst, what, message) = match change {
                Change::Inline { call } => {
                    let call = program[function].insts.get(call).expect("the copy was alike");
                    handles.insts[call].add_attribute(Position::Function, "alwaysinline");
                    (call, "Inlined", format!("inlined the {} to expose a stage", program.name_of(call)))
                }
                Change::Outline { from, to } => {
                    outline(module, &program, &handles, block(from), block(to));
                    (
                        program.terminator(block(from)),
                        "EndingOutlined",
                        "this way out can only end the program, so a stage takes it".into(),
                    )
                }
            };
            remarks.push(Remark::on_inst(
                super::remarks::PASS,
                RemarkKind::Analysis,
                what,
                &program,
                inst,
                message,
            ));
        }
    }
    run_passes(module, "always-inline")?;
    let mut functions = round.iter().filter_map(|entry| module.function(&entry.0));
    functions
        .try_for_each(|function| module.run_function_passes(function, TIDY))
        .map_err(|error| Error::Bug(error.0))
}
