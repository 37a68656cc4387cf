//! How a stage begins a batch, ends it, and leaves the loop.

use std::mem::offset_of;

use kerf_ir::llvm::{Block, Opcode, Value};
use kerf_ir::memory::Scratch;
use kerf_ir::{BlockId, Operand, Predicate};
use kerf_runtime::pipeline::{DISMISSED, GOES_ON, LEFT, Turn};

use super::Stage;
use crate::edit::opcode;
use crate::staging::Reduction;
use crate::staging::emit::frame::Slot;
use crate::staging::emit::storage::copy_bytes;
use crate::staging::reductions::Operation;

impl<'a, 'c> Stage<'a, 'c> {
    fn state(&self, phi: usize) -> usize {
        self.slot(Slot::State(Operand::Inst(self.job.body.nodes[phi].inst)))
    }

    fn owns(&self, node: usize) -> bool {
        self.job.partition.stage_of[node] == self.number
    }

    fn reduction(&self, node: usize) -> Option<&'a Reduction> {
        self.job.partition.reductions.iter().find(|reduction| reduction.chain.contains(&node))
    }

    /// Returns the header phis that the stage runs, each with its first value.
    pub(super) fn begin_batch(&mut self) -> Vec<(usize, Value<'c>)> {
        let job = self.job;
        if job.partition.lanes.is_some() {
            self.summon_replica();
        }
        let first = |phi: usize| match self.reduction(phi) {
            Some(reduction) => job.handle(phi).ty().int(reduction.identity()),
            None => job.load(job.handle(phi).ty(), self.frame, self.state(phi)),
        };
        let mut initial: Vec<_> =
            job.body.carried().filter(|&phi| self.owns(phi)).map(|phi| (phi, first(phi))).collect();
        for seed in &job.layout.seeds {
            if let Some(&(_, value)) =
                initial.iter().find(|own| own.0 == seed.node && seed.from == self.number)
            {
                self.channels.send(seed.from, seed.to, seed.node, value);
            } else if seed.to == self.number {
                initial.push((seed.node, self.channels.receive(seed.from, seed.to, seed.node)));
            }
        }
        initial
    }

    /// A replica does not see the other batches, so each earlier stage tells it that there is one for it, and
    /// thereby that those before are done.
    fn summon_replica(&mut self) {
        let job = self.job;
        let mut iterations = self.turn_word(offset_of!(Turn, iterations));
        match job.partition.replicated.iter().position(|&replicated| replicated) {
            Some(replica) if self.number < replica => {
                self.channels.send_word(self.number, replica, iterations)
            }
            Some(replica) if self.number == replica => {
                (0..replica).for_each(|earlier| iterations = self.channels.receive_word(earlier, replica));
            }
            _ => {}
        }
        self.when(job.builder.compare(Predicate::Eq, iterations, job.word(0)), "dismissed", |_| {
            Some(DISMISSED)
        });
    }

    pub(super) fn end_iteration(
        &mut self,
        next: Block<'c>,
        preheader: Block<'c>,
        initial: &[(usize, Value<'c>)],
    ) {
        let (job, body, builder) = (self.job, self.job.body, &self.job.builder);
        let done = self.function.append_block("done");
        self.open(next);
        self.close_versions();
        let count = builder.binary(Opcode::LLVMAdd, self.index, job.word(1));
        let is_last = builder.compare(Predicate::Eq, count, self.turn_word(offset_of!(Turn, iterations)));
        builder.branch(is_last, done, self.firsts[0]);
        self.index.set_incoming([(job.word(0), preheader), (count, next)]);

        self.open(done);
        for &(phi, first) in initial {
            let value = self.values.value(
                job.handles.value(body.program.incoming_from(body.nodes[phi].inst, body.blocks[body.latch])),
            );
            self.values.value(job.handle(phi)).set_incoming([(first, preheader), (value, next)]);
            match self.reduction(phi) {
                Some(reduction) => self.contribute(reduction, value),
                None if self.owns(phi) => _ = job.store(value, self.frame, self.state(phi)),
                None => {}
            }
        }
        if self.takes_stock() {
            let outliving =
                job.partition.scratch.iter().zip(&self.copies).filter(|(scratch, _)| scratch.outlives);
            outliving.for_each(|(scratch, &copy)| self.copy_out(scratch, copy));
        }
        builder.ret(Some(job.int(32).int(GOES_ON.into())));
    }

    /// The block for an exit.
    pub(super) fn leave(&mut self, exit: (BlockId, BlockId)) -> Block<'c> {
        let (job, body, builder) = (self.job, self.job.body, &self.job.builder);
        let block = self.function.append_block("exit");
        self.open(block);
        self.close_versions();
        let closing = job.partition.leaves_late().then(|| job.partition.stages() - 1);
        if let Some(number) =
            body.exits.iter().position(|&other| other == exit).filter(|_| self.number == closing.unwrap_or(0))
        {
            job.store(job.word(number as u64), self.frame, self.slot(Slot::Exit));
        }
        let mut outputs: Vec<_> =
            body.leaving(exit).filter_map(|(_, value)| Some((body.node_of(value)?, value))).collect();
        outputs.sort_unstable();
        outputs.dedup();
        for (node, output) in outputs
            .into_iter()
            .filter(|output| closing.unwrap_or(job.partition.stage_of[output.0]) == self.number)
        {
            let value = self.values.value(job.handle(node));
            match self.reduction(node) {
                Some(reduction) => self.contribute(reduction, value),
                None => _ = job.store(value, self.frame, self.slot(Slot::Output(output))),
            }
        }
        let takes_stock = self.takes_stock();
        for (scratch, copy) in job.partition.scratch.iter().zip(self.copies.clone()).filter(|_| takes_stock) {
            if scratch.written_at.contains(&exit) {
                self.copy_out(scratch, copy);
            } else if scratch.outlives {
                self.when(builder.compare(Predicate::Ne, self.index, job.word(0)), "previous", |stage| {
                    stage
                        .copy_out(scratch, builder.moved(copy, job.word(copy_bytes(scratch).wrapping_neg())));
                    None
                });
            }
        }
        builder.ret(Some(job.int(32).int(LEFT.into())));
        block
    }

    /// Whether this is the stage that copies scratch storage back, in which case the others are done with it.
    fn takes_stock(&mut self) -> bool {
        let (partition, last) = (self.job.partition, self.job.partition.stages() - 1);
        if partition.copies_out() && partition.lanes.is_some() {
            match self.number == last {
                true => (0..last).for_each(|earlier| _ = self.channels.receive_word(earlier, last)),
                false => self.channels.send_word(self.number, last, self.job.word(0)),
            }
        }
        self.number == last
    }

    fn copy_out(&self, scratch: &Scratch, copy: Value<'c>) {
        let job = self.job;
        let [to, from] =
            [self.input(scratch.base), copy].map(|start| job.field(start, scratch.offset as usize));
        job.builder.memcpy(to, from, job.word(scratch.bytes));
    }

    /// Combines a batch's part of a reduction into the total, which other replicas may be doing too.
    fn contribute(&self, reduction: &Reduction, part: Value<'c>) {
        let (job, builder) = (self.job, &self.job.builder);
        let [again, after] = ["combine", ""].map(|name| self.function.append_block(name));
        let (total, part) = (job.field(self.frame, self.state(reduction.chain[0])), builder.freeze(part));
        builder.jump(again);
        self.open(again);
        let word = builder.load(job.int(64), total).aligned(8).relaxed();
        let old = builder.resize(word, part.ty());
        let new = match reduction.operation {
            Operation::Extreme(name) => {
                builder.call(job.module.intrinsic(&format!("llvm.{name}"), &[part.ty()]), &[old, part])
            }
            Operation::Binary(op) => builder.binary(opcode(op), old, part),
        };
        builder.branch(builder.replace_if(total, word, builder.resize(new, job.int(64))), after, again);
        self.open(after);
    }
}
