//! The last look, which trusts no decision of the planner's and reads only its edits and remarks.
//!
//! Without a race, threads can round into one place only atomically or in turns, and can gather their terms only
//! in memory that each keeps between iterations. Every atomic update has been reported by its form. Each other
//! such write must have been taken out by an edit, or it gets a warning here.

use std::collections::BTreeSet;

use kerf_ir::llvm::Handles;
use kerf_ir::memory::{FunctionMemory, Mode};
use kerf_ir::{FuncId, InstId, Op};

use super::effects::is_private;
use super::facts::Facts;
use super::marks::Marks;
use super::pointers::adds_of;
use super::slots::adding_calls;
use super::variation::Kind;
use super::{Edits, Home};
use crate::reduce::operations::{is_addition, rounds};
use crate::reduce::remarks::{Finding, Outcome, Refusal};
use crate::reduce::survey::{Code, Overlap, Regions, Survey, Turn};
use crate::reduce::{Reduce, Scope};
use crate::walks::called_from;

pub struct Check<'a, 'c> {
    pub options: &'a Reduce,
    pub facts: &'a Facts<'a>,
    pub handles: &'a Handles<'c>,
    pub regions: &'a Regions,
    pub marks: &'a Marks,
    /// The writes whose terms now wait for the team.
    pub gone: BTreeSet<InstId>,
    pub findings: &'a mut Vec<Finding>,
}

pub fn deferred_writes(edits: &Edits) -> impl Iterator<Item = InstId> {
    let cells = edits.sums.iter().flat_map(|sum| match &sum.home {
        Home::Memory(cell) if cell.table.is_some() => &cell.updates[..],
        _ => &[],
    });
    cells.chain(edits.waiting_updates()).map(|update| update.store)
}

impl Check<'_, '_> {
    /// `survey` is that of the turn's function, if it has one.
    pub fn turn(&mut self, turn: &Turn, survey: Option<&Survey>) {
        let (analysis, program) = (self.facts.analysis, self.facts.analysis.program);
        let has_warned = self.warnings(turn.function).next().is_some();
        if turn.is_clause && has_warned || self.warnings(turn.function).any(|at| turn.inside.contains(&at)) {
            return;
        }
        let (code, memory) =
            (Code::new(program, self.handles, turn.function), analysis.function(turn.function));
        // A fold that is refused for its partial sum's sake has its warning there.
        let is_told = |inst| {
            has_warned
                && survey.is_some_and(|survey| survey.updates.iter().any(|update| update.store == inst))
        };
        let open =
            || turn.inside.iter().copied().filter(|&inst| !self.gone.contains(&inst) && !is_told(inst));
        let is_read = |inst: InstId| {
            turn.inside.contains(&inst)
                && (matches!(program[inst].op, Op::Load(_)) || !analysis.bodies(inst).is_empty())
        };
        let hands_on_rounded = |inst: InstId| {
            code.may_write(inst)
                && program[inst].operands.iter().any(|&value| code.is_worked_out(value, is_read))
                || self.run_by(inst).any(|inner| rounds(self.handles.insts[inner]))
        };
        let writes: Vec<_> = open().filter(|&inst| self.writes_shared_reals(&code, &memory, inst)).collect();
        let Some(&first) = writes.first().filter(|_| open().any(hands_on_rounded)) else { return };
        if !self.is_in_scope(&code, first) {
            return;
        }
        // A sum that goes on from what the last turn left is exact only for that turn.
        let stores: BTreeSet<_> = writes.iter().flat_map(|&inst| self.run_by(inst).chain([inst])).collect();
        let mut is_told = false;
        for finding in self.findings.iter_mut().filter(|finding| stores.contains(&finding.at)) {
            if let (Outcome::Covered(mode), Op::Store(_)) = (finding.outcome, &program[finding.at].op) {
                finding.outcome = Outcome::Doubtful(mode, Refusal::InTurn(turn.enter));
                is_told |= turn.inside.contains(&finding.at);
            }
        }
        if !is_told {
            self.warn(turn.enter, "critical", Refusal::InTurn(turn.enter));
        }
    }

    /// The sums in memory that a thread keeps from one of its iterations to the next.
    pub fn partial_sums(&mut self, code: &Code, survey: &Survey) {
        let program = code.program;
        let is_kept = |inst| self.facts.variation.kept.contains(&inst);
        let adds_up = |&inst: &InstId| match program[inst].op {
            Op::Store(_) => code.is_worked_out(program[inst].operands[0], |old| {
                code.is_plain_load(old) && is_kept(old) && code.overlap(old, inst) == Overlap::Evident
            }),
            _ => {
                is_kept(inst)
                    && !self.regions.is_fork(inst)
                    && self.run_by(inst).any(|inner| is_addition(self.handles.insts[inner]))
                    && self.run_by(inst).any(|inner| self.may_store_real(code, inner))
            }
        };
        // A fold that is refused says more of the same sum.
        if self.warnings(code.id).next().is_none() {
            let insts = survey.constructs.loops.iter().flat_map(|shared| code.loop_insts(shared.id));
            let open = insts.filter(|&inst| !self.gone.contains(&inst) && self.is_in_scope(code, inst));
            for inst in open.filter(adds_up).collect::<Vec<_>>() {
                self.findings.retain(|finding| finding.at != inst);
                self.warn(inst, "pointer", Refusal::ThreadSlot);
            }
        }
    }

    /// A serial sum that keeps its source order is reproducible only if threads did not decide that order.
    pub fn serial_sums(&mut self, code: &Code, survey: &Survey) {
        if self.facts.parallel.contains(&code.id) || self.warnings(code.id).next().is_some() {
            return;
        }
        let updates = survey.updates.iter().filter(|update| code.loops_around(update.store).next().is_some());
        for add in survey.webs.iter().flat_map(|web| web.adds.clone()).chain(adds_of(updates)) {
            let cause = self.facts.variation.of(add.term.value).filter(|cause| cause.kind == Kind::Thread);
            if let Some(cause) = cause.filter(|_| self.is_in_scope(code, add.inst)) {
                self.findings.retain(|finding| finding.at != add.inst);
                self.warn(add.inst, "loop", cause.into());
            }
        }
    }

    pub fn slots_of_callees(&mut self) {
        let program = self.facts.analysis.program;
        for call in adding_calls(self.facts, self.handles) {
            let code = Code::new(program, self.handles, program.function_of(call));
            if self.is_in_scope(&code, call) && self.warnings(code.id).all(|at| at != call) {
                self.warn(call, "pointer", Refusal::ThreadSlot);
            }
        }
    }

    fn is_in_scope(&self, code: &Code, inst: InstId) -> bool {
        self.options.scope != Scope::Marked || self.marks.has(code, inst)
    }

    fn warn(&mut self, at: InstId, shape: &'static str, refusal: Refusal) {
        self.findings.push(Finding { at, shape, outcome: Outcome::Left(refusal), matters: true });
    }

    fn warnings(&self, function: FuncId) -> impl Iterator<Item = InstId> {
        let places = self.findings.iter().filter(|finding| finding.warns()).map(|finding| finding.at);
        places.filter(move |&at| self.facts.analysis.program.function_of(at) == function)
    }

    /// The instructions of all that a call may run.
    fn run_by(&self, site: InstId) -> impl Iterator<Item = InstId> {
        let analysis = self.facts.analysis;
        let functions = called_from(analysis, analysis.bodies(site));
        functions.into_iter().flat_map(move |function| analysis.program[function].insts)
    }

    /// A copy of bytes may be one of reals. The instruction need not be in `code`.
    fn may_store_real(&self, code: &Code, inst: InstId) -> bool {
        const COPIES: [&str; 3] = ["llvm.memcpy.", "llvm.memmove.", "_FortranAAssign"];
        match code.program[inst].op {
            Op::Store(_) => code.holds_reals(code.program[inst].operands[0]),
            _ => COPIES.iter().any(|family| code.program.callee_name(inst).starts_with(family)),
        }
    }

    fn writes_shared_reals(&self, code: &Code, memory: &FunctionMemory, inst: InstId) -> bool {
        let mut writes = memory.accesses(inst).iter().filter(|access| access.mode == Mode::Write);
        writes.any(|write| !is_private(code, memory, write) && !memory.is_to_own_frame(write))
            && self.run_by(inst).chain([inst]).any(|inner| self.may_store_real(code, inner))
    }
}
