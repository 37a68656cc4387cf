//! What each `KERF_PRECISE_REDUCTION` marks: the next loop that adds reals or the next parallel construct, or
//! else the loop that it stands in.

use std::collections::BTreeSet;

use kerf_ir::control::LoopId;
use kerf_ir::llvm::Handles;
use kerf_ir::{FuncId, InstId, Operand, Program};

use crate::reduce::operations::is_addition;
use crate::reduce::survey::{Code, Regions, is_mark, is_task_body};
use crate::walks::reachable;

#[derive(Default)]
pub struct Marks {
    loops: BTreeSet<(FuncId, LoopId)>,
    /// The functions of marked parallel constructs.
    functions: BTreeSet<FuncId>,
    /// The marks that found neither.
    pub idle: Vec<InstId>,
}

impl Marks {
    pub fn new(program: &Program, handles: &Handles, regions: &Regions) -> Self {
        let (mut marks, mut pending) = (Self::default(), Vec::new());
        let started = |inst: InstId| {
            let starts = regions.is_fork(inst)
                || ["__kmpc_omp_task_alloc", "__kmpc_fork_teams"].contains(&program.callee_name(inst));
            let functions = program[inst].operands.iter().filter_map(|&operand| match operand {
                Operand::Function(function) if program[function].has_body() => Some(function),
                _ => None,
            });
            functions.filter(move |&function| starts || is_task_body(&program[function].name))
        };
        for id in program.bodies().filter(|&id| program[id].insts.iter().any(|inst| is_mark(program, inst))) {
            let code = Code::new(program, handles, id);
            let loops = &code.control.loops;
            let adds = |id| code.loop_insts(id).any(|inst| is_addition(handles.insts[inst]));
            for mark in code.insts().filter(|&inst| is_mark(program, inst)) {
                let (around, mut found) = (code.loops_around(mark).next(), false);
                code.reach([mark], |inst| {
                    let entered = loops.headed_by(program[inst].block).filter(|&id| code.header(id) == inst);
                    if around.is_some_and(|around| entered == Some(around) || !code.in_loop(around, inst)) {
                        return false;
                    }
                    let before = pending.len();
                    pending.extend(started(inst));
                    let entered = entered.filter(|&id| adds(id));
                    marks.loops.extend(entered.map(|entered| (id, entered)));
                    let is_marked = entered.is_some() || pending.len() > before;
                    found |= is_marked;
                    !is_marked
                });
                match around.filter(|&id| adds(id)) {
                    _ if found => {}
                    Some(around) => _ = marks.loops.insert((id, around)),
                    None => marks.idle.push(mark),
                }
            }
        }
        marks.functions = reachable(pending, |function| program[function].insts.iter().flat_map(started));
        marks
    }

    /// Whether a marked loop holds the instruction, and lies strictly inside `within` if that is given.
    pub fn has_loop(&self, code: &Code, inst: InstId, within: Option<LoopId>) -> bool {
        code.loops_around(inst)
            .take_while(|&id| Some(id) != within)
            .any(|id| self.loops.contains(&(code.id, id)))
    }

    /// Whether the instruction is in a marked loop or parallel construct.
    pub fn has(&self, code: &Code, inst: InstId) -> bool {
        self.functions.contains(&code.id) || self.has_loop(code, inst, None)
    }
}
