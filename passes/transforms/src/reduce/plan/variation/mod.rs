//! Which values may differ with the number of threads, or with which of them runs an iteration.
//!
//! A cause spreads through operands, branches, calls and memory, with no regard to order.

mod origins;
mod stores;

use std::collections::BTreeSet;

use kerf_ir::llvm::Handles;
use kerf_ir::memory::{Analysis, Behaviour, FunctionMemory, Mode};
use kerf_ir::{BlockId, FuncId, InstId, Op, Operand, Program, Table};
use rustc_hash::FxHashMap;

use super::carried::lent_parameters;
use super::families::Families;
use crate::reduce::remarks::Refusal;
use crate::reduce::survey::{Code, Regions, Survey, Turn, is_task_body};
use origins::GENERATORS;
pub use origins::has_threads;
use stores::Stores;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Code in another module, which may or may not ask about its thread.
    Unseen,
    /// What a thread keeps between the iterations that it happens to run.
    Carried,
    Thread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cause {
    pub kind: Kind,
    pub origin: InstId,
}

impl From<Cause> for Refusal {
    fn from(Cause { kind, origin }: Cause) -> Self {
        [Self::Unseen, Self::Carried, Self::ThreadDependent][kind as usize](origin)
    }
}

#[derive(Default)]
pub struct Variation {
    /// The phis, loads and calls through which a thread brings something from its earlier iterations.
    pub kept: BTreeSet<InstId>,
    values: FxHashMap<Operand, Cause>,
    results: FxHashMap<FuncId, Cause>,
    pub stores: Stores,
    /// For each block, the branches on varying values that decide whether it runs.
    controls: FxHashMap<BlockId, BTreeSet<BlockId>>,
    /// For each function with such a branch, the blocks that each of its branches decides directly.
    dependents: FxHashMap<FuncId, Table<BlockId, Vec<BlockId>>>,

    spread: BTreeSet<BlockId>,
    grew: bool,
}

impl Variation {
    pub fn new<'s, 'c: 's>(
        analysis: &Analysis,
        handles: &Handles,
        regions: &Regions,
        turns: &[Turn],
        parallel: &BTreeSet<FuncId>,
        surveys: impl Iterator<Item = (&'s Code<'s, 'c>, &'s Survey)>,
    ) -> Self {
        let (program, mut variation) = (analysis.program, Self::default());
        if !has_threads(program, regions) {
            return variation;
        }
        variation.stores.families = Families::new(analysis);
        variation.add_calls(analysis, parallel);
        variation.add_carried(analysis, &lent_parameters(analysis, handles, regions, parallel), surveys);
        variation.add_shares(program, regions);
        variation.add_turns(analysis, handles, turns);
        let memories: Vec<_> = program.bodies().map(|function| analysis.function(function)).collect();
        variation.grew = !variation.values.is_empty();
        while std::mem::take(&mut variation.grew) | std::mem::take(&mut variation.stores.grew) {
            for memory in &memories {
                let is_parallel = parallel.contains(&memory.function);
                memory.insts().for_each(|inst| variation.visit(memory, regions, is_parallel, inst));
            }
        }
        variation
    }

    pub fn of(&self, value: Operand) -> Option<Cause> {
        self.values.get(&value).copied()
    }

    /// The cause of each branch that decides whether the block runs.
    pub fn deciding<'a>(
        &'a self,
        program: &'a Program,
        block: BlockId,
    ) -> impl Iterator<Item = (BlockId, Cause)> + 'a {
        let branches = self.controls.get(&block).into_iter().flatten();
        branches.filter_map(|&branch| Some((branch, self.of(Operand::Inst(program.terminator(branch)))?)))
    }

    fn raise(&mut self, value: Operand, cause: Option<Cause>) {
        if let Some(cause) = cause.filter(|cause| self.of(value).is_none_or(|old| old.kind < cause.kind)) {
            self.values.insert(value, cause);
            self.grew = true;
        }
    }

    fn visit(&mut self, memory: &FunctionMemory, regions: &Regions, is_parallel: bool, id: InstId) {
        let (program, analysis, inst) = (memory.program, memory.analysis, &memory.program[id]);
        let name = program.callee_name(id);

        for &operand in &inst.operands {
            if let Operand::Function(task) = operand
                && (regions.others.contains(&task) || is_task_body(&program[task].name))
            {
                self.stores.add_task(memory.function, task);
            }
        }
        // What the runtime deals out are numbers of iterations, which mean the same to every thread.
        if name.starts_with("__kmpc_") && !GENERATORS.contains(&name) {
            return;
        }
        let called = analysis.bodies(id);
        let mut cause = self.of(Operand::Inst(id));
        for &body in &called {
            for (param, &argument) in program[body].params.iter().zip(inst.arguments()) {
                self.raise(Operand::Param(param), self.of(argument));
            }
            cause = cause.max(self.results.get(&body).copied());
            self.stores.share_outside(body, memory.function);
            self.stores.share_passed(program, id, body);
            if regions.is_fork(id) {
                self.stores.share_outside(memory.function, body);
            }
        }
        let is_body =
            program.callee(id).is_some_and(|callee| matches!(analysis.behaviour(callee), Behaviour::Body));
        if !is_body {
            cause = cause.max(inst.operands.iter().filter_map(|&operand| self.of(operand)).max());
            // A call that does I/O or may run anything is not taken to return all that it could read.
            let accesses = memory.accesses(id).iter().filter(|access| access.place.is_some());
            let (reads, writes): (Vec<_>, Vec<_>) = accesses.partition(|access| access.mode == Mode::Read);
            cause = cause.max(reads.into_iter().filter_map(|access| self.stores.read(memory, access)).max());
            let decided = self
                .deciding(program, inst.block)
                .map(|(_, cause)| cause)
                .filter(|cause| cause.kind == Kind::Thread);
            // A place that an atomic counter gave out holds the value of whichever thread came first.
            let ticket = inst
                .operands
                .get(1)
                .filter(|_| matches!(inst.op, Op::Store(_)))
                .and_then(|&pointer| self.of(pointer));
            let ticket = ticket.filter(|cause| matches!(program[cause.origin].op, Op::AtomicRmw));
            let ticket = ticket.map(|cause| Cause { kind: Kind::Thread, ..cause });
            self.stores.write_all(
                memory,
                id,
                writes,
                cause.max(decided.filter(|_| is_parallel).max()).max(ticket),
            );
        } else if is_parallel && !regions.is_fork(id) {
            // The lesser causes do not follow a callee's own writes, so the call carries them.
            let (reads, writes): (Vec<_>, Vec<_>) =
                memory.accesses(id).iter().partition(|access| access.mode == Mode::Read);
            let given = inst.arguments().iter().filter_map(|&argument| self.of(argument));
            let causes = given
                .chain(reads.into_iter().filter_map(|access| self.stores.read(memory, access)))
                .chain(cause);
            let lesser = causes.filter(|cause| cause.kind != Kind::Thread).max();
            self.stores.write_all(memory, id, writes, lesser);
        }
        match inst.op {
            Op::Phi(_) => cause = cause.max(self.chosen(memory, id)),
            Op::Br | Op::Switch(_) if cause.is_some() && self.spread.insert(inst.block) => {
                self.spread_control(memory, inst.block)
            }
            Op::Ret => {
                let decided = self.deciding(program, inst.block).map(|(_, cause)| cause).max();
                if let Some(cause) = cause.max(decided).filter(|cause| {
                    self.results.get(&memory.function).is_none_or(|old| old.kind < cause.kind)
                }) {
                    self.results.insert(memory.function, cause);
                    self.grew = true;
                }
            }
            _ => {}
        }
        self.raise(Operand::Inst(id), cause);
    }

    /// What decides among the edges into a phi, or when a loop is left.
    fn chosen(&self, memory: &FunctionMemory, phi: InstId) -> Option<Cause> {
        let (program, loops) = (memory.program, &memory.control.loops);
        let block = program[phi].block;
        let is_outer = |branch| self.controls.get(&block).is_some_and(|branches| branches.contains(&branch));
        let is_left = |branch| loops.innermost(branch).is_some_and(|id| !loops.contains(id, block));
        let causes = program[phi].incoming().flat_map(|(_, from)| {
            let own = self
                .of(Operand::Inst(program.terminator(from)))
                .filter(|_| program[program.terminator(from)].call().is_none());
            self.deciding(program, from).chain(own.map(|cause| (from, cause)))
        });
        let is_header = loops.headed_by(block).is_some();
        causes
            .filter(|&(branch, _)| !is_header && (!is_outer(branch) || is_left(branch)))
            .map(|(_, cause)| cause)
            .max()
    }

    fn spread_control(&mut self, memory: &FunctionMemory, branch: BlockId) {
        let cfg = &memory.control.cfg;
        // A branch to a failure decides nothing about a run that has a result.
        let fails = |&&block: &&BlockId| {
            matches!(memory.program[memory.program.terminator(block)].op, Op::Unreachable)
        };
        if cfg.successors[branch].iter().filter(|block| !fails(block)).count() < 2 {
            return;
        }
        let dependents = self.dependents.entry(memory.function).or_insert_with(|| {
            let mut dependents = Table::filled(cfg.blocks, Vec::new());
            for (block, controllers) in memory.control.dependence().controllers.iter() {
                controllers.iter().for_each(|above| dependents[above.branch].push(block));
            }
            dependents
        });
        let mut pending = dependents[branch].clone();
        while let Some(block) = pending.pop() {
            if self.controls.entry(block).or_default().insert(branch) {
                pending.extend(&dependents[block]);
            }
        }
        self.grew = true;
    }
}
