//! Endings: code that can only go on to end the program, such as a failed assertion or a message and `exit`.
//!
//! A client that runs iterations side by side can have an ending wait until all earlier output is written.
//! Its own output then needs no place in the graph, and nor does `exit` while no handler can look at memory.
//! What it reads and writes of the program's memory still counts.

use super::library::{Flow, Model};
use super::{Analysis, Behaviour, Callee};
use crate::{BlockId, FuncId, InstId, Op, Table};

impl Analysis<'_> {
    /// Whether every path from the block ends the program. False throughout unless the analysis is
    /// [for threads](Analysis::for_threads) that keep endings in order.
    pub fn is_doomed(&self, block: BlockId) -> bool {
        self.doomed.as_ref().is_some_and(|doomed| doomed[block])
    }

    /// The blocks at which the function's endings begin.
    pub fn endings(&self, function: FuncId) -> impl Iterator<Item = BlockId> {
        let cfg = &self.evolution(function).control.cfg;
        let begins = move |block: BlockId| {
            block == cfg.entry() || cfg.predecessors[block].iter().any(|&from| !self.is_doomed(from))
        };
        cfg.order.iter().copied().filter(move |&block| self.is_doomed(block) && begins(block))
    }

    pub(super) fn is_ending(&self, inst: InstId) -> bool {
        self.is_doomed(self.program[inst].block)
    }

    /// Whether a call of the library is the output or the last call of an ending.
    pub(super) fn is_ending_output(&self, site: InstId, model: &Model) -> bool {
        self.is_ending(site)
            && (model.output && !self.behaviours.memory_streams || self.ends_unobserved(model))
    }

    /// A handler of `SIGABRT` is for the client to rule out when it runs.
    fn ends_unobserved(&self, model: &Model) -> bool {
        let handlers = self.points_to.open || self.calls.has_exit_handlers;
        model.flow == Flow::Aborts || model.flow == Flow::Ends && !(model.exits && handlers)
    }

    pub(super) fn find_doomed(&self) -> Table<BlockId, bool> {
        let program = self.program;
        let mut doomed = Table::filled(program.blocks.ids(), false);
        for &member in self.calls.components.iter().flat_map(|component| &component.members) {
            let Callee::Function(function) = member else { continue };
            let Some(evolution) = &self.evolutions[function] else { continue };
            let cfg = &evolution.control.cfg;
            for &block in cfg.order.iter().rev() {
                let ends = |inst| {
                    program.callee(inst).is_some_and(|callee| match self.behaviours.functions[callee] {
                        Behaviour::Library(model) => self.ends_unobserved(model),
                        Behaviour::Body => doomed[program[callee].blocks.first()],
                        _ => program.calls_intrinsic(inst, &["trap", "ubsantrap"]),
                    })
                };
                doomed[block] = match program[program.terminator(block)].op {
                    Op::Unreachable => program[block].insts.iter().any(ends),
                    Op::Br | Op::Switch(_) => cfg.successors[block].iter().all(|&next| doomed[next]),
                    _ => false,
                };
            }
        }
        doomed
    }
}
