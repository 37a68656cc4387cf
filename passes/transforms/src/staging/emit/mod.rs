//! Turns a checked partition into stage functions, and the code that starts them.

mod channels;
mod frame;
mod launch;
mod stage;
mod storage;

use kerf_ir::annotation::{PIPELINED, VERSION};
use kerf_ir::llvm::{Builder, Handles, Module, Position, Type, Value};
use kerf_ir::memory::{Analysis, Callee, Conduct};
use kerf_ir::{FuncId, InstId, Op, Operand};
use kerf_machine::Machine;
use rustc_hash::FxHashSet;

use super::{Body, Dependences, Layout, Partition};
use crate::edit::{erase_lifetime_markers, withdraw_promises};
use crate::{Error, runtime};
use frame::Frame;
use storage::Storage;

/// When a pipeline is to run.
#[derive(Clone, Copy, Debug)]
pub enum Launch {
    /// Whenever it legally can, in batches of this many iterations.
    Always { batch: u64 },
    /// When the runtime finds that it pays, and never for fewer iterations than `least`. An iteration takes
    /// `cycles`, or if that `is_guess` perhaps far more.
    IfFaster { cycles: f64, is_guess: bool, least: u64 },
}

/// Rewrites loops of one reading of a module. A loop must come before those inside it.
pub struct Rewriter<'a, 'c> {
    module: &'a Module<'c>,
    handles: &'a Handles<'c>,
    analysis: &'a Analysis<'a>,
    machine: &'a Machine,
    parents: Vec<FuncId>,
    stages: Vec<Value<'c>>,
    /// Locals whose lifetimes no longer follow their markers.
    unmarked: Vec<InstId>,
    /// Calls in stages that may reach an ending.
    ending: Vec<InstId>,
}

/// What the parts of one loop's rewriting share.
struct Job<'a, 'c> {
    module: &'a Module<'c>,
    handles: &'a Handles<'c>,
    machine: &'a Machine,
    builder: Builder<'c>,
    body: &'a Body<'a>,
    partition: &'a Partition,
    layout: &'a Layout,
    notes_errno: bool,
    storage: Storage,
    frame: Frame,
}

impl<'c> Job<'_, 'c> {
    fn int(&self, bits: u32) -> Type<'c> {
        self.module.context().int_type(bits)
    }

    fn word(&self, value: u64) -> Value<'c> {
        self.int(64).int(value)
    }

    fn pointer_type(&self) -> Type<'c> {
        self.module.context().pointer_type()
    }

    fn handle(&self, node: usize) -> Value<'c> {
        self.handles.insts[self.body.nodes[node].inst]
    }

    fn field(&self, base: Value<'c>, offset: usize) -> Value<'c> {
        self.builder.moved(base, self.word(offset as u64))
    }

    fn load(&self, ty: Type<'c>, base: Value<'c>, offset: usize) -> Value<'c> {
        self.builder.load(ty, self.field(base, offset)).aligned(8)
    }

    fn store(&self, value: Value<'c>, base: Value<'c>, offset: usize) -> Value<'c> {
        self.builder.store(value, self.field(base, offset)).aligned(8)
    }

    /// Whether stages keep their position, which only the ring uses.
    fn is_ordered(&self) -> bool {
        self.body.is_ordered() && self.partition.lanes.is_none()
    }
}

impl<'a, 'c> Rewriter<'a, 'c> {
    pub fn new(
        module: &'a Module<'c>,
        handles: &'a Handles<'c>,
        analysis: &'a Analysis<'a>,
        machine: &'a Machine,
    ) -> Self {
        let (parents, stages, unmarked, ending) = Default::default();
        Self { module, handles, analysis, machine, parents, stages, unmarked, ending }
    }

    pub fn rewrite(
        &mut self,
        body: &Body,
        dependences: &Dependences,
        partition: &Partition,
        launch: Launch,
    ) -> Result<(), Error> {
        let (program, layout) = (body.program, Layout::new(body, dependences, partition));
        super::check(body, dependences, partition, &layout).map_err(|fault| {
            let place = program.show_place(body.nodes[0].inst);
            Error::Bug(format!("the partition of the loop at {place} is wrong: {fault}"))
        })?;
        let job = Job {
            module: self.module,
            handles: self.handles,
            machine: self.machine,
            builder: self.module.context().builder(),
            body,
            partition,
            layout: &layout,
            notes_errno: dependences.notes_errno,
            storage: Storage::new(body, partition, &layout),
            frame: Frame::default(),
        };
        let stages: Vec<_> = (0..partition.stages()).map(|stage| stage::emit(&job, stage)).collect();
        launch::emit(&job, &stages, launch);

        self.stages.extend(stages);
        self.parents.push(body.memory.function);
        let markers =
            body.nodes.iter().filter(|node| node.is_marker).flat_map(|node| program[node.inst].arguments());
        self.unmarked.extend(markers.filter_map(|&value| match value {
            Operand::Inst(local) if matches!(program[local].op, Op::Alloca { .. }) => Some(local),
            _ => None,
        }));
        self.ending.extend(
            body.nodes.iter().filter(|node| node.conduct.contains(Conduct::ENDS)).map(|node| node.inst),
        );
        Ok(())
    }

    /// Kills the handles into every function that changed.
    pub fn finish(mut self) -> Result<(), Error> {
        let handles = self.handles;
        let settling = self.settle_endings();
        self.unmarked.iter().for_each(|&local| erase_lifetime_markers(handles.insts[local]));
        self.parents.dedup();
        let parents: Vec<_> = self.parents.iter().map(|&parent| handles.functions[parent]).collect();
        withdraw_promises([&parents[..], &settling].concat());
        for (functions, passes) in [
            (&parents, "unreachableblockelim"),
            (&self.stages, "unreachableblockelim,sroa,early-cse,adce,simplifycfg"),
        ] {
            for &function in functions {
                function.add_string_attribute(Position::Function, PIPELINED, VERSION);
                self.module.run_function_passes(function, passes).map_err(|error| Error::Bug(error.0))?;
            }
        }
        Ok(())
    }

    /// Has each ending that a stage can reach wait for its turn. Returns the functions that hold one.
    fn settle_endings(&self) -> Vec<Value<'c>> {
        let (analysis, builder) = (self.analysis, self.module.context().builder());
        let mut pending: Vec<_> =
            self.ending.iter().filter_map(|&call| analysis.bodies_called(call)).collect();
        let (mut seen, mut changed) = (FxHashSet::default(), Vec::new());
        while let Some(callee) = pending.pop() {
            if !seen.insert(callee) {
                continue;
            }
            pending.extend(analysis.calls.callees(callee));
            let Callee::Function(function) = callee else { continue };
            for block in analysis.endings(function) {
                builder.position_before(self.handles.blocks[block].first_insertion_point());
                builder.call(runtime::declare(self.module, "kerf_v1_pipeline_settle"), &[]);
                changed.push(self.handles.functions[function]);
            }
        }
        changed
    }
}
