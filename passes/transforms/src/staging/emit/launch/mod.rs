//! The code that starts a pipeline, in the function that held the loop.
//!
//! ```text
//! long enough? -no-> the original loop <--------------- give up
//!      |                     ^                             |
//! accesses apart? -no--------'       .-> call the runtime -+- finished -> the exits
//!      |                             |                     |
//!      '-> a copy that counts down --'  <----------------- run so many yourself
//! ```
//!
//! The header's phis are the whole state of the loop, so any of the three can take over at the start of an
//! iteration. A loop with a known trip count calls the runtime at once; any other first runs until it has shown
//! that it is not short.

mod invocation;

use std::mem::offset_of;

use kerf_ir::guard::Emitter;
use kerf_ir::llvm::{Block, Opcode, Value, Versions};
use kerf_ir::{Operand, Predicate};
use kerf_runtime::pipeline::{self as abi, History, Invocation};

use super::frame::Slot;
use super::{Job, Launch};
use crate::edit::incoming_from;
use crate::runtime;

const PROGRESS: usize = offset_of!(Invocation, iterations_left);
const PROGRESS_BYTES: u64 = (offset_of!(Invocation, stage_count) - PROGRESS) as u64;

struct Launcher<'a, 'c> {
    job: &'a Job<'a, 'c>,
    launch: Launch,
    function: Value<'c>,
    /// The block that calls the runtime, and the stack pointer before it makes the frame.
    call: Block<'c>,
    stack: Value<'c>,
    frame: Value<'c>,
    /// Keeps the runtime's count of iterations and its probe between calls.
    progress: Value<'c>,
    history: Value<'c>,
    /// The header's phis.
    phis: Vec<usize>,
}

pub fn emit<'c>(job: &Job<'_, 'c>, stages: &[Value<'c>], launch: Launch) {
    let (body, builder, function) = (job.body, &job.builder, job.handles.functions[job.body.memory.function]);
    // The frame's size must be known first.
    let outputs = body.outputs().map(|node| Slot::Output(Operand::Inst(body.nodes[node].inst)));
    let areas = (0..job.storage.0.len()).map(Slot::Area);
    let buffers = (0..job.versions().len()).flat_map(|at| [Slot::Buffer(at), Slot::Bytes(at)]);
    outputs
        .chain(areas)
        .chain([Slot::Exit])
        .chain(buffers)
        .for_each(|slot| _ = job.frame.offset(body.program, slot));
    builder.position_before(function.blocks()[0].first_insertion_point());
    let progress = builder.alloca(job.int(64).array(PROGRESS_BYTES / 8));
    progress.set_name("pipeline.progress");
    // A function may recurse deeply and seldom get here, so the frame is on the stack only during the call.
    let call = function.append_block("pipeline.call");
    builder.position_at_end(call);
    builder.locate_like(job.handle(body.branch(0)));
    let stack = builder.call(job.module.intrinsic("llvm.stacksave", &[job.pointer_type()]), &[]);
    let frame = builder.alloca(job.int(64).array(job.frame.bytes() as u64 / 8));
    frame.set_name("pipeline");
    let history_type = job.int(64).array(size_of::<History>() as u64 / 8);
    let history = job.module.add_variable(&format!("{}.history", function.name()), history_type).aligned(8);
    Launcher { job, launch, function, call, stack, frame, progress, history, phis: body.carried().collect() }
        .emit(stages);
}

impl<'c> Launcher<'_, 'c> {
    fn open(&self, name: &str) -> Block<'c> {
        let block = self.function.append_block(name);
        self.resume(block);
        block
    }

    fn resume(&self, block: Block<'c>) {
        self.job.builder.position_at_end(block);
        self.job.builder.locate_like(self.job.handle(self.job.body.branch(0)));
    }

    fn slot(&self, slot: Slot) -> usize {
        self.job.frame.offset(self.job.body.program, slot)
    }

    fn state(&self, phi: usize) -> usize {
        self.slot(Slot::State(Operand::Inst(self.job.body.nodes[phi].inst)))
    }

    /// Replicas update a reduction as a whole word.
    fn is_total(&self, phi: usize) -> bool {
        self.job.partition.reductions.iter().any(|reduction| reduction.chain[0] == phi)
    }

    fn load_state(&self, phi: usize) -> Value<'c> {
        let (job, ty) = (self.job, self.job.handle(phi).ty());
        match self.is_total(phi) {
            true => job.builder.resize(job.load(job.int(64), self.frame, self.state(phi)), ty),
            false => job.load(ty, self.frame, self.state(phi)),
        }
    }

    fn drop_frame(&self) {
        let job = self.job;
        job.builder.call(job.module.intrinsic("llvm.stackrestore", &[job.pointer_type()]), &[self.stack]);
    }

    fn emit(&self, stages: &[Value<'c>]) {
        let (job, body, builder, handles) = (self.job, self.job.body, &self.job.builder, self.job.handles);
        let preheader = handles.blocks[body.preheader];

        let initial: Vec<_> =
            self.phis.iter().map(|&phi| incoming_from(job.handle(phi), preheader)).collect();
        let mut emitter = Emitter::new(job.module, builder, handles, body.memory.evolution);
        builder.position_before(preheader.terminator());
        let (is_long, iterations, countdown) = self.measure(&mut emitter);
        let blocks: Vec<_> = body.blocks.iter().map(|&block| handles.blocks[block]).collect();
        let versions = builder.version_loop(preheader, &blocks, is_long, ".probe");
        let (check, probe) = (versions.copy_entry, versions.blocks[0]);

        check.terminator().erase();
        self.resume(check);
        let buffers = self.buffers();
        let (areas, fits) = self.areas(&mut emitter, &buffers);
        let fits =
            self.links().into_iter().fold(fits, |all, each| builder.binary(Opcode::LLVMAnd, all, each));
        let is_safe = builder.binary(Opcode::LLVMAnd, emitter.guard(&job.partition.guard), fits);
        let (begin, call) = (self.function.append_block("pipeline.begin"), self.call);
        builder.branch(is_safe, begin, versions.original_entry);
        self.resume(begin);
        job.store(iterations, self.progress, 0);
        job.store(job.word(0), self.progress, offset_of!(Invocation, probe) - PROGRESS);
        builder.jump(if countdown.is_some() { probe } else { call });

        let latch = versions.blocks[body.latch];
        let copies: Vec<_> = self.phis.iter().map(|&phi| versions.map.value(job.handle(phi))).collect();
        let next: Vec<_> = copies.iter().map(|&copy| incoming_from(copy, latch)).collect();
        builder.position_before(probe.instructions()[0]);
        let remaining = builder.phi(job.int(64));
        let tick = self.open("pipeline.tick");
        latch.redirect(probe, tick);
        let fewer = builder.binary(Opcode::LLVMSub, remaining, job.word(1));
        builder.branch(builder.compare(Predicate::Eq, fewer, job.word(0)), call, probe);

        builder.position_before(self.stack);
        let state: Vec<_> = next.iter().map(|value| builder.phi(value.ty())).collect();
        for ((phi, &next), &initial) in state.iter().zip(&next).zip(&initial) {
            phi.set_incoming(
                [(next, tick)].into_iter().chain(countdown.is_none().then_some((initial, begin))),
            );
        }
        self.resume(call);
        builder.memcpy(job.field(self.frame, PROGRESS), self.progress, job.word(PROGRESS_BYTES));
        self.fill(stages, &areas, &state);
        for (at, &[base, bytes]) in buffers.iter().enumerate() {
            job.store(base, self.frame, self.slot(Slot::Buffer(at)));
            job.store(bytes, self.frame, self.slot(Slot::Bytes(at)));
        }
        let answer = builder.call(runtime::declare(job.module, "kerf_v1_pipeline_run"), &[self.frame]);
        let (finished, paused) = (self.finish(), self.open("pipeline.paused"));
        let resumed: Vec<_> = self.phis.iter().map(|&phi| self.load_state(phi)).collect();
        builder.memcpy(self.progress, job.field(self.frame, PROGRESS), job.word(PROGRESS_BYTES));
        self.drop_frame();
        self.go_on(&versions, answer, &resumed);
        self.resume(call);
        builder.branch(
            builder.compare(Predicate::Eq, answer, job.word(abi::FINISHED as u64)),
            finished,
            paused,
        );

        let probes = matches!(self.launch, Launch::IfFaster { .. });
        let entries = |first: Option<Value<'c>>, next, resumed| {
            [first.map(|first| (first, begin)), Some((next, tick)), probes.then_some((resumed, paused))]
                .into_iter()
                .flatten()
        };
        remaining.set_incoming(entries(countdown, fewer, answer));
        for (at, copy) in copies.iter().enumerate() {
            copy.set_incoming(entries(countdown.map(|_| initial[at]), next[at], resumed[at]));
        }
    }

    /// Whether to leave the original loop, its iterations, and how many to run before calling the runtime.
    fn measure(&self, emitter: &mut Emitter<'_, 'c>) -> (Value<'c>, Value<'c>, Option<Value<'c>>) {
        let (job, builder) = (self.job, &self.job.builder);
        let alone = job.partition.marked.as_ref().is_some_and(|marked| marked.warms_up).then(|| job.word(1));
        let Launch::IfFaster { cycles, is_guess, least: fewest } = self.launch else {
            return (job.int(1).int(1), job.word(abi::UNCOUNTED), alone);
        };
        let guess = if is_guess {
            2
        } else {
            (f64::from(job.machine.queue.start_cycles) / cycles).ceil().max(2.0) as u64
        };
        let measured = job.load(job.int(64), self.history, offset_of!(History, least_iterations)).relaxed();
        let least =
            builder.select(builder.compare(Predicate::Eq, measured, job.word(0)), job.word(guess), measured);
        let Some(bound) = job.body.count() else {
            // One iteration may be worth a start, and then each that runs alone is a loss.
            let before = builder.binary(Opcode::LLVMSub, least, job.word(1));
            return (
                builder.compare(Predicate::Ne, least, job.word(u64::MAX)),
                job.word(abi::UNCOUNTED),
                Some(before),
            );
        };
        let (back_edges, holds) = emitter.back_edges(&bound);
        let iterations = builder.binary(Opcode::LLVMAdd, back_edges, job.word(1));
        let enough =
            [least, job.word(fewest)].map(|least| builder.compare(Predicate::Uge, iterations, least));
        (
            enough.into_iter().fold(holds, |all, each| builder.binary(Opcode::LLVMAnd, all, each)),
            iterations,
            alone,
        )
    }

    /// The block that takes the exit which the pipeline took.
    fn finish(&self) -> Block<'c> {
        let (job, body, builder) = (self.job, self.job.body, &self.job.builder);
        let mut cases = Vec::new();
        for (number, &exit) in body.exits.iter().enumerate() {
            let block = self.open("pipeline.exit");
            for (phi, value) in body.leaving(exit) {
                let original = job.handles.value(value);
                let output = |node| match job
                    .partition
                    .reductions
                    .iter()
                    .find(|reduction| reduction.chain.contains(&node))
                {
                    Some(reduction) => self.load_state(reduction.chain[0]),
                    None => job.load(original.ty(), self.frame, self.slot(Slot::Output(value))),
                };
                job.handles.insts[phi].add_incoming(body.node_of(value).map_or(original, output), block);
            }
            self.drop_frame();
            builder.jump(job.handles.blocks[exit.1]);
            cases.push((job.word(number as u64), block));
        }
        let finished = self.open("pipeline.finished");
        match cases.pop() {
            Some((_, last)) => {
                builder.switch(job.load(job.int(64), self.frame, self.slot(Slot::Exit)), last, &cases)
            }
            None => builder.unreachable(),
        };
        finished
    }

    /// Ends the present block by going on with the copy or the original, as the runtime says.
    fn go_on(&self, versions: &Versions<'c>, answer: Value<'c>, state: &[Value<'c>]) {
        let (job, builder, header) =
            (self.job, &self.job.builder, self.job.handles.blocks[self.job.body.blocks[0]]);
        self.phis
            .iter()
            .zip(state)
            .for_each(|(&phi, &value)| job.handle(phi).add_incoming(value, builder.block()));
        match self.launch {
            Launch::Always { .. } => builder.jump(header),
            Launch::IfFaster { .. } => builder.branch(
                builder.compare(Predicate::Eq, answer, job.word(abi::GIVE_UP as u64)),
                header,
                versions.blocks[0],
            ),
        };
    }
}
