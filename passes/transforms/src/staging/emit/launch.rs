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

use std::mem::offset_of;

use kerf_ir::guard::Emitter;
use kerf_ir::llvm::{Block, Opcode, Value, Versions};
use kerf_ir::memory::Conduct;
use kerf_ir::{Operand, Predicate};
use kerf_runtime::pipeline::{self as abi, History, Invocation, Stage};

use super::frame::Slot;
use super::storage::Purpose;
use super::{Job, Launch};
use crate::runtime;
use crate::staging::Version;
use crate::staging::redirect::address_of;

/// An inner loop that sends values may run this often in one iteration, or the pipeline does not run.
const MOST_REPEATS: u64 = 1 << 20;
/// On hardware queues with no replicas and no scratch storage, batches only set the length of an episode.
const LONG_BATCH: u64 = 1 << 20;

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

    fn nanoseconds(&self, cycles: f64) -> f64 {
        cycles * 1000.0 / self.job.machine.clock_mhz
    }

    fn emit(&self, stages: &[Value<'c>]) {
        let (job, body, builder, handles) = (self.job, self.job.body, &self.job.builder, self.job.handles);
        let preheader = handles.blocks[body.preheader];
        let from = |block: Block<'c>| {
            move |phi: Value<'c>| {
                phi.incoming().into_iter().find(|entry| entry.1 == block).expect("a phi covers every edge").0
            }
        };
        let initial: Vec<_> = self.phis.iter().map(|&phi| job.handle(phi)).map(from(preheader)).collect();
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
        let next: Vec<_> = copies.iter().copied().map(from(latch)).collect();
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

    /// The address and the size of each buffer that has versions.
    fn buffers(&self) -> Vec<[Value<'c>; 2]> {
        let job = self.job;
        let buffer = |version: &Version| {
            let record = job.module.global(&version.record.0).expect("the pass has declared it");
            let (record, at) = (address_of(job.module, &job.builder, record), version.record.1 as usize);
            [job.load(job.pointer_type(), record, at), job.load(job.int(64), record, at + 8)]
        };
        job.versions().iter().map(buffer).collect()
    }

    /// Whether each symbol that the pipeline needs from other files has been linked in.
    fn links(&self) -> Vec<Value<'c>> {
        let job = self.job;
        let symbols = job
            .partition
            .marked
            .iter()
            .flat_map(|marked| &marked.required)
            .filter_map(|name| job.module.global(name));
        symbols.map(|symbol| job.builder.compare(Predicate::Ne, symbol, job.pointer_type().zero())).collect()
    }

    /// The bytes for one iteration before each area and in all, and whether the inner loops are short enough.
    fn areas(
        &self,
        emitter: &mut Emitter<'_, 'c>,
        buffers: &[[Value<'c>; 2]],
    ) -> (Vec<Value<'c>>, Value<'c>) {
        let (job, builder) = (self.job, &self.job.builder);
        let (mut starts, mut fits) = (vec![job.word(0)], job.int(1).int(1));
        for area in &job.storage.0 {
            let mut end = starts[starts.len() - 1];
            if let Purpose::Version(at) = area.purpose {
                end = builder.binary(
                    Opcode::LLVMAdd,
                    end,
                    job.version_bytes(&job.versions()[at], buffers[at][1])[1],
                );
            }
            for (bytes, repeats) in &area.sizes {
                let mut size = job.word(bytes * repeats.constant);
                for (back_edges, holds) in repeats.counted.iter().map(|bound| emitter.back_edges(bound)) {
                    let is_short = builder.compare(Predicate::Ult, back_edges, job.word(MOST_REPEATS));
                    fits = builder.binary(
                        Opcode::LLVMAnd,
                        fits,
                        builder.binary(Opcode::LLVMAnd, holds, is_short),
                    );
                    size = builder.binary(
                        Opcode::LLVMMul,
                        size,
                        builder.binary(Opcode::LLVMAdd, back_edges, job.word(1)),
                    );
                }
                end = builder.binary(Opcode::LLVMAdd, end, size);
            }
            starts.push(end);
        }
        (starts, fits)
    }

    fn fill(&self, stages: &[Value<'c>], areas: &[Value<'c>], state: &[Value<'c>]) {
        let (job, body, queue) = (self.job, self.job.body, &self.job.machine.queue);
        for (&phi, &value) in self.phis.iter().zip(state) {
            job.store(
                if self.is_total(phi) {
                    job.builder.resize(job.builder.freeze(value), job.int(64))
                } else {
                    value
                },
                self.frame,
                self.state(phi),
            );
        }
        for input in job.frame.inputs() {
            job.store(job.handles.value(input), self.frame, self.slot(Slot::Input(input)));
        }
        for (area, &start) in areas[..areas.len() - 1].iter().enumerate() {
            job.store(start, self.frame, self.slot(Slot::Area(area)));
        }
        let location = body.memory.control.loops.location(body.program, body.id);
        let place = location.map_or_else(
            || format!("%{}", body.program.block_label(body.blocks[0])),
            |at| body.program.show_location(at),
        );
        let name = job.module.add_text("pipeline.name", &format!("{place} in {}", self.function.name()));
        let flag = |holds: bool, flag: u64| if holds { flag } else { 0 };
        let (forced, cycles) = match self.launch {
            Launch::Always { .. } => (abi::FORCED, 0.0),
            Launch::IfFaster { cycles, .. } => (0, cycles),
        };
        let flags = forced | flag(job.is_ordered(), abi::ORDERED) | flag(job.notes_errno, abi::NOTES_ERRNO);
        let marked = job.partition.marked.as_ref();
        let flags = flags
            | flag(marked.is_some(), abi::MARKED)
            | flag(marked.is_some_and(|marked| marked.needs_help), abi::NEEDS_HELP)
            | flag(marked.is_some_and(|marked| marked.maps_versions), abi::MAPS_BLOCKS)
            | flag(job.versions().iter().any(|version| !version.seeds.is_empty()), abi::SEEDS);
        let mut fields = vec![
            (offset_of!(Invocation, name), name),
            (offset_of!(Invocation, history), self.history),
            (offset_of!(Invocation, flags), job.word(flags)),
            (offset_of!(Invocation, bytes_per_iteration), areas[areas.len() - 1]),
            (offset_of!(Invocation, most_batch), job.word(self.most_batch())),
            (offset_of!(Invocation, lanes), job.word(job.partition.lanes.unwrap_or(0).into())),
            (offset_of!(Invocation, picoseconds), job.word(self.nanoseconds(1000.0 * cycles) as u64)),
            (offset_of!(Invocation, depth), job.word(queue.depth.into())),
            (
                offset_of!(Invocation, batch_nanoseconds),
                job.word(self.nanoseconds(queue.batch_cycles.into()) as u64),
            ),
            (
                offset_of!(Invocation, start_nanoseconds),
                job.word(self.nanoseconds(queue.start_cycles.into()) as u64),
            ),
            (offset_of!(Invocation, spins), job.word(queue.spins.into())),
            (offset_of!(Invocation, stage_count), job.word(stages.len() as u64)),
        ];
        for (number, &stage) in stages.iter().enumerate() {
            let conduct = job.partition.conduct(body, number);
            // A stream may be locked by the caller, and a closed pipe is for its signal mask to answer.
            let streams =
                if job.partition.reads_ahead { Conduct::INPUT } else { Conduct::INPUT | Conduct::OUTPUT };
            let is_bound =
                conduct.intersects(Conduct::THREAD_BOUND | Conduct::VOLATILE | Conduct::USES_ERRNO);
            let is_bound =
                marked.and_then(|marked| marked.on_caller.get(number).copied()).unwrap_or(is_bound);
            let prefers = conduct.intersects(streams | Conduct::STOPS)
                && marked.is_none_or(|marked| marked.locks_streams);
            let flags = flag(job.partition.replicated[number], abi::REPLICATED)
                | flag(is_bound, abi::ON_CALLER)
                | flag(prefers, abi::PREFERS_CALLER);
            let at = offset_of!(Invocation, stages) + number * size_of::<Stage>();
            fields.extend([
                (at + offset_of!(Stage, run), stage),
                (at + offset_of!(Stage, flags), job.word(flags)),
            ]);
        }
        fields.into_iter().for_each(|(offset, value)| _ = job.store(value, self.frame, offset));
    }

    fn most_batch(&self) -> u64 {
        let (job, partition) = (self.job, self.job.partition);
        match self.launch {
            _ if partition.runs_singly(job.body) => 1,
            Launch::Always { batch } => batch,
            Launch::IfFaster { .. } if partition.lanes.is_some() && partition.replicated.contains(&true) => {
                job.layout.iterations_in_queue(job.body, job.machine.queue.depth)
            }
            Launch::IfFaster { .. } => LONG_BATCH,
        }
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
