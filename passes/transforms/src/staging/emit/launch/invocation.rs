//! The record that tells the runtime of one run of a pipeline: its state, its memory and its stages.

use std::mem::offset_of;

use kerf_ir::Predicate;
use kerf_ir::guard::Emitter;
use kerf_ir::llvm::{Opcode, Value};
use kerf_ir::memory::Conduct;
use kerf_runtime::pipeline::{self as abi, Invocation, Stage};

use super::Launcher;
use crate::staging::emit::frame::Slot;
use crate::staging::emit::storage::Purpose;
use crate::staging::redirect::address_of;
use crate::staging::{Launch, Version};

/// An inner loop that sends values may run this often in one iteration, or the pipeline does not run.
const MOST_REPEATS: u64 = 1 << 20;
/// On hardware queues with no replicas and no scratch storage, batches only set the length of an episode.
const LONG_BATCH: u64 = 1 << 20;

impl<'c> Launcher<'_, 'c> {
    /// The address and the size of each buffer that has versions.
    pub(super) fn buffers(&self) -> Vec<[Value<'c>; 2]> {
        let job = self.job;
        let buffer = |version: &Version| {
            let record = job.module.global(&version.record.0).expect("the pass has declared it");
            let (record, at) = (address_of(job.module, &job.builder, record), version.record.1 as usize);
            [job.load(job.pointer_type(), record, at), job.load(job.int(64), record, at + 8)]
        };
        job.versions().iter().map(buffer).collect()
    }

    /// Whether each symbol that the pipeline needs from other files has been linked in.
    pub(super) fn links(&self) -> Vec<Value<'c>> {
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
    pub(super) fn areas(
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

    pub(super) fn fill(&self, stages: &[Value<'c>], areas: &[Value<'c>], state: &[Value<'c>]) {
        let job = self.job;
        for (&phi, &value) in self.phis.iter().zip(state) {
            let value = if self.is_total(phi) {
                job.builder.resize(job.builder.freeze(value), job.int(64))
            } else {
                value
            };
            job.store(value, self.frame, self.state(phi));
        }
        for input in job.frame.inputs() {
            job.store(job.handles.value(input), self.frame, self.slot(Slot::Input(input)));
        }
        for (area, &start) in areas[..areas.len() - 1].iter().enumerate() {
            job.store(start, self.frame, self.slot(Slot::Area(area)));
        }
        self.describe(stages, areas[areas.len() - 1]);
    }

    /// Fills the runtime's own part of the frame.
    fn describe(&self, stages: &[Value<'c>], bytes_per_iteration: Value<'c>) {
        let (job, body, queue) = (self.job, self.job.body, &self.job.machine.queue);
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
            (offset_of!(Invocation, bytes_per_iteration), bytes_per_iteration),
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

    fn nanoseconds(&self, cycles: f64) -> f64 {
        cycles * 1000.0 / self.job.machine.clock_mhz
    }
}
