//! Finds the dependence that keeps a loop from being divided, and puts it into words.

use std::collections::VecDeque;

use kerf_ir::memory::{Conduct, FunctionMemory, Object, Reason};
use kerf_ir::{BinaryOp, InstId, Op, Program};

use super::Method;
use super::division::{Divider, Form};
use crate::staging::{Cause, Dependence, Tie};
use crate::walks::breadth_first;

/// A component that is less of a loop than this is not to blame for it.
const TO_BLAME: f64 = 0.6;

pub struct Cycle {
    /// Of the iteration.
    pub share: f64,
    pub kind: &'static str,
    pub from: String,
    pub to: String,
    pub cause: String,
    pub remedy: String,
}

impl Cycle {
    /// The heaviest that only one worker can run, if it is most of an iteration.
    pub fn to_blame(divider: &Divider, method: Method) -> Option<Self> {
        let form = Form::freest(method);
        let problem = divider.problem(form);
        let bottleneck = problem.bottleneck(form.modern);
        let share = bottleneck.weight / divider.load.total.max(f64::MIN_POSITIVE);
        let heaviest = bottleneck
            .nodes
            .iter()
            .copied()
            .max_by(|&left, &right| divider.load.cycles[left].total_cmp(&divider.load.cycles[right]));
        let closing = heaviest.filter(|_| share >= TO_BLAME || method.force).and_then(|node| {
            let is_inside = |end: &usize| bottleneck.nodes.binary_search(end).is_ok();
            let mut kept = divider
                .dependences
                .all
                .iter()
                .filter(|each| !form.ignores(each) && [each.from, each.to].iter().all(is_inside));
            kept.find(|each| awaits_output(divider, each)).or_else(|| closing(divider, form, node))
        });
        closing.map(|dependence| Self::new(divider, dependence, share))
    }

    fn new(divider: &Divider, dependence: &Dependence, share: f64) -> Self {
        let (body, memory, program) = (divider.body, divider.body.memory, divider.body.program);
        let from = if matches!(dependence.cause, Cause::Data) {
            computing(divider, dependence.from)
        } else {
            dependence.from
        };
        let [from, to] = [from, dependence.to].map(|node| body.nodes[node].inst);
        let [source, target] = [from, to].map(|inst| program.describe(inst));
        let (kind, cause, remedy): (_, _, String) = match &dependence.cause {
            _ if awaits_output(divider, dependence) => (
                "output",
                format!("the {target} must wait for the {source}, which may be what the input answers"),
                "read all the input first, or read standard input at the top of a counted loop in a program with no unseen calls".into(),
            ),
            Cause::Data => {
                let remedy = match is_float_sum(program, from) {
                    true => {
                        "floating-point arithmetic keeps its order, so only work that does not depend on it can be shared out"
                    }
                    false => "compute the heavy part from values that the previous iteration does not change",
                };
                ("data", format!("the next iteration needs the result of the {source}"), remedy.into())
            }
            Cause::Control | Cause::Exit => {
                let exit = body.exit_branches().last().map_or(from, |branch| body.nodes[branch].inst);
                let exit = body
                    .exit_branches()
                    .map(|branch| body.nodes[branch].inst)
                    .find(|&exit| !is_counting(divider, exit))
                    .unwrap_or(exit);
                let cause = format!(
                    "the {} decides from that work whether there is a next iteration",
                    program.describe(exit)
                );
                ("control", cause, "test for the end with something cheaper, or note the result and act on it after the loop".into())
            }
            Cause::HiddenExit => {
                let cause = format!(
                    "the {} may not return, so the {target} must wait for it",
                    through(memory, from, Conduct::STOPS)
                );
                ("control", cause, "report the failure in a result; with --whole-program and no exit handlers, `exit` is no obstacle".into())
            }
            Cause::Output => (
                "output",
                format!("the {source} does input or output"),
                "do it in the loop itself, apart from the heavy work".into(),
            ),
            Cause::Tie(tie) => {
                let (conduct, does) = match tie {
                    Tie::Errno => {
                        (Conduct::SETS_ERRNO | Conduct::USES_ERRNO, "touches errno, which the loop reads")
                    }
                    Tie::Volatile => (
                        Conduct::VOLATILE | Conduct::OUTPUT | Conduct::INPUT,
                        "keeps its order with volatile accesses",
                    ),
                    _ => (
                        Conduct::THREAD_BOUND | Conduct::VOLATILE | Conduct::USES_ERRNO,
                        "must stay on the calling thread",
                    ),
                };
                (
                    "thread",
                    format!("the {} {does}", through(memory, from, conduct)),
                    "keep that apart from the heavy work".into(),
                )
            }
            Cause::Memory(edge) => {
                let points_to = &memory.analysis.points_to;
                let reason =
                    edge.reason.map(|reason| reason.describe(program, points_to)).unwrap_or_default();
                let object = match edge.reason {
                    Some(Reason::Object(object)) => Some(points_to.objects[object].object),
                    _ => None,
                };
                let remedy = match (edge.reason, object) {
                    (Some(Reason::Escaped), _) if points_to.open => {
                        "link in the code that the module lacks and use --whole-program, or work on local copies"
                    }
                    (Some(Reason::Budget | Reason::Escaped), _) => {
                        "declare the pointers restrict, or work on local copies"
                    }
                    (_, Some(Object::Streams | Object::Library)) => {
                        "make the library's calls in the loop itself, apart from the heavy work"
                    }
                    _ if edge.kind == kerf_ir::graph::Kind::Flow => {
                        "if no value really passes, declare that storage inside the loop or give each iteration its own part"
                    }
                    _ => "declare that storage inside the loop, or give each iteration its own part",
                };
                (
                    edge.kind.name(),
                    format!("the {target} in a later iteration must follow the {source}: {reason}"),
                    remedy.into(),
                )
            }
        };
        Self { share, kind, from: program.show_place(from), to: program.show_place(to), cause, remedy }
    }
}

/// The carried dependence on a shortest cycle through `start`, or through the inner loop that holds it.
fn closing<'a>(divider: &'a Divider, form: Form, start: usize) -> Option<&'a Dependence> {
    let nodes = &divider.body.nodes;
    let group = |node: usize| {
        if nodes[node].nest.is_some() && nodes[node].nest == nodes[start].nest { start } else { node }
    };
    let mut leaving = vec![Vec::new(); nodes.len()];
    for dependence in divider.dependences.all.iter().filter(|dependence| !form.ignores(dependence)) {
        leaving[group(dependence.from)].push(dependence);
    }
    // Of cycles that are equally short, one that passes a value says the most.
    let is_flow = |dependence: &Dependence| matches!(&dependence.cause, Cause::Memory(edge) if edge.kind == kerf_ir::graph::Kind::Flow);
    leaving.iter_mut().for_each(|list| list.sort_by_key(|dependence| !is_flow(dependence)));
    let (mut seen, mut queue) = (vec![[false; 2]; nodes.len()], VecDeque::from([(start, None)]));
    while let Some((node, carried)) = queue.pop_front() {
        for &dependence in &leaving[node] {
            let (to, carried) = (group(dependence.to), carried.or(dependence.carried.then_some(dependence)));
            if to == start && carried.is_some() {
                return carried;
            }
            if !std::mem::replace(&mut seen[to][usize::from(carried.is_some())], true) {
                queue.push_back((to, carried));
            }
        }
    }
    None
}

/// An instruction other than a phi that gives a node its value, since a phi seldom has a line.
fn computing(divider: &Divider, node: usize) -> usize {
    let is_phi = |node: usize| divider.body.program[divider.body.nodes[node].inst].is_phi();
    let sources =
        |node: usize| divider.body.nodes[node].operands.iter().copied().filter(move |_| is_phi(node));
    breadth_first(node, sources).into_iter().find(|&source| !is_phi(source)).unwrap_or(node)
}

fn awaits_output(divider: &Divider, dependence: &Dependence) -> bool {
    let [from, to] = [dependence.from, dependence.to].map(|node| divider.body.nodes[node].conduct);
    let is_between =
        from.intersects(Conduct::OUTPUT) && to.intersects(Conduct::INPUT) && dependence.from != dependence.to;
    is_between && matches!(dependence.cause, Cause::Memory(_))
}

fn is_counting(divider: &Divider, branch: InstId) -> bool {
    let body = divider.body;
    body.program[branch]
        .operands
        .iter()
        .filter_map(|&value| body.node_of(value))
        .all(|node| body.nodes[node].is_cheap)
}

fn is_float_sum(program: &Program, inst: InstId) -> bool {
    matches!(program[inst].op, Op::Binary(BinaryOp::FAdd | BinaryOp::FSub | BinaryOp::FMul) | Op::Call(_))
        && program[program[inst].ty].is_float()
        && program.callee(inst).is_none_or(|callee| program[callee].intrinsic().is_some())
}

/// An instruction, after the call in the loop that reaches it if that is another.
pub fn through(memory: &FunctionMemory, inst: InstId, conduct: Conduct) -> String {
    let (program, origin) = (memory.program, memory.analysis.origin(inst, conduct));
    match origin == inst {
        true => program.describe(inst),
        false => format!("{}, reached from the {},", program.describe(origin), program.describe(inst)),
    }
}
