//! Puts a pipeline in the place of its loop.
//!
//! The original loop stays for whatever the guard turns away: too few iterations, arrays that overlap, a counter
//! that wraps. It also runs the iterations that unrolling leaves over. If nothing leads to it any more, it goes.

use std::collections::BTreeSet;

use kerf_ir::annotation::{KERNEL, VERSION};
use kerf_ir::control::LoopId;
use kerf_ir::guard::Emitter;
use kerf_ir::llvm::{Block, Builder, Handles, Module, Opcode, Value};
use kerf_ir::memory::Analysis;
use kerf_ir::{FuncId, InstId, Operand, Predicate};
use kerf_machine::Machine;
use kerf_machine::vliw::{check_program, code_hash};
use rustc_hash::FxHashMap;

use super::body::{Body, NodeId};
use super::dependences::Layout;
use super::emit::NodeEmitter;
use super::graph::{Graph, Schedule};
use super::pipeline::{Ending, Pipeline};
use super::plan::Candidate;
use crate::Error;
use crate::edit::{erase_lifetime_markers, forget_predecessor, run_passes};

/// Metadata on the back edge of a loop that runs only what its pipeline does not.
pub const FALLBACK: &str = "kerf.fallback";

pub struct Rewriter<'a, 'c> {
    machine: &'a Machine,
    module: &'a Module<'c>,
    handles: &'a Handles<'c>,
    analysis: &'a Analysis<'a>,
    builder: Builder<'c>,
    sinks: FxHashMap<FuncId, Value<'c>>,
    /// Locals whose lifetime markers a pipeline leaves out.
    unmarked: BTreeSet<InstId>,
}

impl<'a, 'c> Rewriter<'a, 'c> {
    pub fn new(
        machine: &'a Machine,
        module: &'a Module<'c>,
        handles: &'a Handles<'c>,
        analysis: &'a Analysis<'a>,
    ) -> Self {
        let (sinks, unmarked) = Default::default();
        Self { machine, module, handles, analysis, builder: module.context().builder(), sinks, unmarked }
    }

    fn sink(&mut self, function: FuncId) -> Value<'c> {
        *self.sinks.entry(function).or_insert_with(|| {
            self.builder
                .position_before(self.handles.functions[function].blocks()[0].first_insertion_point());
            let sink = self.builder.alloca(self.module.context().int_type(64));
            sink.aligned(8);
            sink.set_name("modsched.sink");
            sink
        })
    }

    fn unmark_locals(&mut self, function: FuncId, id: LoopId) {
        let (program, control) = (self.analysis.program, &self.analysis.evolution(function).control);
        let markers = program
            .insts_of(&control.loops[id].blocks)
            .filter(|&inst| program.calls_intrinsic(inst, &["lifetime"]));
        self.unmarked.extend(markers.filter_map(|marker| match program[marker].arguments() {
            &[.., Operand::Inst(local)] => Some(local),
            _ => None,
        }));
    }

    pub fn rewrite(
        &mut self,
        function: FuncId,
        id: LoopId,
        candidate: &Candidate,
        chosen: &(Body, Layout),
        graph: &Graph,
        schedule: &Schedule,
    ) {
        let (module, handles, program, body) = (self.module, self.handles, self.analysis.program, &chosen.0);
        self.unmark_locals(function, id);
        let sink = body.nodes.values().any(|node| node.guard.is_some()).then(|| self.sink(function));
        let builder = &self.builder;
        let [preheader, header] =
            [candidate.shape.preheader, candidate.shape.header].map(|block| handles.blocks[block]);
        let new_block = |name: &str| {
            let block = handles.functions[function].append_block(&format!("modsched.{name}"));
            block.move_before(header);
            block
        };
        let mut pipeline = Pipeline::new(
            self.machine,
            NodeEmitter { module, builder, handles, program, sink },
            chosen,
            graph,
            schedule,
        );

        let (jump, mut conditions) = (preheader.terminator(), Vec::new());
        builder.position_before(jump);
        if !candidate.guard.is_empty() {
            conditions.push(
                Emitter::new(module, builder, handles, self.analysis.evolution(function))
                    .guard(&candidate.guard),
            );
        }
        if let Some(count) = &body.count {
            conditions.extend(count.holds.map(|holds| pipeline.invariant(holds)));
            let (groups, least) =
                (pipeline.invariant(count.groups), schedule.filling(graph, self.machine.latency.branch));
            let spare = builder.binary(Opcode::LLVMSub, groups, groups.ty().int(least));
            conditions.push(builder.compare(
                Predicate::Ult,
                spare,
                groups.ty().int((count.most_groups).saturating_sub(least)),
            ));
        }
        let (prologue, always) = (new_block("prologue"), module.context().int_type(1).int(1));
        conditions.retain(|&condition| condition != always);
        match conditions.into_iter().reduce(|all, next| builder.binary(Opcode::LLVMAnd, all, next)) {
            Some(passes) => _ = builder.branch(passes, prologue, header),
            None => {
                builder.jump(prologue);
                forget_predecessor(header, preheader);
            }
        }
        jump.erase();
        handles.blocks[candidate.shape.latch].terminator().set_labelled_metadata(FALLBACK, VERSION, &[]);

        builder.position_at_end(prologue);
        let endings = pipeline.emit(body.count.is_some(), new_block);
        let results: FxHashMap<NodeId, _> =
            body.results().into_iter().zip(self.join(&endings, new_block)).collect();
        let leave = |taken: Option<NodeId>, to: Block<'c>, values: &[NodeId]| {
            to.phis()
                .into_iter()
                .zip(values)
                .for_each(|(phi, value)| phi.add_incoming(results[value], builder.block()));
            builder.locate_like(handles.insts[program.terminator(candidate.shape.latch)]);
            let Some(taken) = taken else {
                builder.jump(to);
                return;
            };
            let next = new_block("exit");
            builder.branch(results[&taken], to, next);
            builder.position_at_end(next);
        };
        if let Some((left, values)) = body.count.as_ref().and_then(|count| count.remainder.as_ref()) {
            leave(Some(*left), header, values);
        }
        body.exits.iter().for_each(|exit| leave(exit.taken, handles.blocks[exit.to], &exit.values));
    }

    /// Leads the epilogues into one block, and gives the results there.
    fn join(&self, endings: &[Ending<'c>], new_block: impl Fn(&str) -> Block<'c>) -> Vec<Value<'c>> {
        let builder = &self.builder;
        if let [(block, results)] = endings {
            builder.position_at_end(*block);
            return results.clone();
        }
        let joined = new_block("exit");
        for (block, _) in endings {
            builder.position_at_end(*block);
            builder.jump(joined);
        }
        builder.position_at_end(joined);
        let phi = |(at, first): (usize, &Value<'c>)| {
            if endings.iter().all(|ending| ending.1[at] == *first) {
                return *first;
            }
            let phi = builder.phi(first.ty());
            endings.iter().for_each(|(block, results)| phi.add_incoming(results[at], *block));
            phi
        };
        endings[0].1.iter().enumerate().map(phi).collect()
    }

    pub fn finish(self) {
        self.unmarked.iter().for_each(|&local| erase_lifetime_markers(self.handles.insts[local]));
    }
}

/// Clears away the loops that were replaced, gives each new kernel the hash of its code, and checks it as the
/// simulator will.
pub fn seal(machine: &Machine, module: &mut Module) -> Result<(), Error> {
    module.verify().map_err(|error| Error::Bug(format!("modsched left invalid IR: {error}")))?;
    run_passes(module, "function(unreachableblockelim)")?;
    let (mut program, handles) = module.read();
    for block in program.kernels.keys().copied().collect::<Vec<_>>() {
        let hash = code_hash(&program, block);
        let mark = program.kernels.get_mut(&block).expect("the block has a kernel");
        if let Some(unset @ 0) = mark.numbers.first_mut() {
            *unset = hash;
            handles.blocks[block].terminator().set_mark(KERNEL, mark);
        }
    }
    check_program(machine, &program).map_err(Error::Bug)
}
