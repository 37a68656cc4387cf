//! Pipelines: the hardware queues, and what each stage did. The runtime itself runs as the program's own code,
//! and marks where a pipeline and each batch of a stage begin and end.

mod queues;

use kerf_ir::Program;
use kerf_ir::annotation::{QUEUE_RECEIVE, QUEUE_SEND};
use kerf_ir::llvm::Module;
use kerf_machine::{Machine, QueueKind};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::engine::{ChildState, cores, program, stand_ins};
use crate::threads::{self, ThreadId, timeline};

/// The runtime's function, which does nothing natively, and what replaces it here.
const RUNTIME_MARK: &str = "kerf_v1_pipeline_mark";
const MARK: &str = "kerf.pipeline.mark";

/// The values of the runtime's `Mark`.
const BEGIN: u32 = 0;
const END: u32 = 1;
const STAGE_BEGIN: u32 = 2;
const STAGE_END: u32 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PipelineFigures {
    /// The loop's place and function.
    pub name: String,
    /// How often it was started, and the cycles from those starts to their ends.
    pub starts: u64,
    pub cycles: u64,
    pub stages: Vec<StageFigures>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StageFigures {
    pub batches: u64,
    /// The most threads that were in it at once.
    pub threads: u64,
    pub work_cycles: u64,
    /// The rest of the pipeline's cycles, for each of those threads.
    pub waiting_cycles: u64,
}

#[derive(Default)]
struct Recorder {
    pipelines: Vec<PipelineFigures>,
    /// The one that is running, and since when.
    running: Option<(usize, u64)>,
    /// For each thread that is in a stage.
    batches: FxHashMap<ThreadId, Batch>,
    threads_in: Vec<u64>,
}

struct Batch {
    start: u64,
    /// The thread's own cycles then, and what it has since spent stalled on queues.
    own_cycles: u64,
    stalled: u64,
}

static RECORDER: ChildState<Recorder> = ChildState::new();

/// Whether the engine provides the function, at no price beyond its instruction.
pub fn owns(name: &str) -> bool {
    [MARK, QUEUE_SEND, QUEUE_RECEIVE].contains(&name)
}

pub fn stand_in(name: &str) -> Option<u64> {
    stand_ins! { name;
        MARK => mark,
        QUEUE_SEND => queues::send,
        QUEUE_RECEIVE => queues::receive,
    }
}

pub fn listen(module: &Module) {
    if let Some(mark) = module.function(RUNTIME_MARK) {
        let listener = module.add_function(MARK, mark.symbol_type());
        listener.add_attribute(kerf_ir::llvm::Position::Function, "nounwind");
        mark.replace_uses_with(listener);
    }
}

pub fn check(program: &Program, machine: &Machine) -> Result<(), Error> {
    let needs_queues = [QUEUE_SEND, QUEUE_RECEIVE].iter().any(|name| program.function_named(name).is_some());
    match needs_queues && machine.queue.kind != QueueKind::Hardware {
        true => Err(Error::NoHardwareQueues),
        false => Ok(()),
    }
}

pub fn start(machine: &Machine) {
    RECORDER.set(Recorder::default());
    queues::start(machine);
}

pub fn finish() -> Vec<PipelineFigures> {
    let now = cores::now();
    RECORDER.with(|recorder| {
        recorder.end(now);
        for PipelineFigures { cycles, stages, .. } in &mut recorder.pipelines {
            stages.iter_mut().for_each(|stage| {
                stage.waiting_cycles = (*cycles * stage.threads).saturating_sub(stage.work_cycles)
            });
        }
        std::mem::take(&mut recorder.pipelines)
    })
}

impl Recorder {
    fn begin(&mut self, name: &str, stages: usize, now: u64) {
        let is_it = |pipeline: &PipelineFigures| pipeline.name == name && pipeline.stages.len() == stages;
        let at = self.pipelines.iter().position(is_it).unwrap_or_else(|| {
            let stages = vec![StageFigures::default(); stages];
            self.pipelines.push(PipelineFigures { name: name.into(), starts: 0, cycles: 0, stages });
            self.pipelines.len() - 1
        });
        self.pipelines[at].starts += 1;
        (self.running, self.threads_in) = (Some((at, now)), vec![0; stages]);
    }

    fn end(&mut self, now: u64) {
        if let Some((at, start)) = self.running.take() {
            self.pipelines[at].cycles += now.saturating_sub(start);
        }
    }
}

/// `number` is that of a stage or, where the pipeline begins, how many it has.
extern "C" fn mark(name: u64, what: u32, number: u64) {
    if !threads::are_simulated() {
        return;
    }
    cores::take_turn();
    let (now, thread, own_cycles, stage) =
        (cores::now(), threads::current(), threads::counters().cycles, number as usize);
    RECORDER.with(|recorder| match (what, recorder.running) {
        (BEGIN, _) => recorder.begin(&program::text(name), stage, now),
        (END, _) => recorder.end(now),
        (STAGE_BEGIN, Some((pipeline, _))) => {
            recorder.batches.insert(thread, Batch { start: now, own_cycles, stalled: 0 });
            recorder.threads_in[stage] += 1;
            let figures = &mut recorder.pipelines[pipeline].stages[stage];
            figures.threads = figures.threads.max(recorder.threads_in[stage]);
        }
        (STAGE_END, Some((pipeline, _))) => {
            let Some(batch) = recorder.batches.remove(&thread) else { return };
            recorder.threads_in[stage] -= 1;
            let figures = &mut recorder.pipelines[pipeline].stages[stage];
            figures.batches += 1;
            figures.work_cycles += (own_cycles - batch.own_cycles).saturating_sub(batch.stalled);
            timeline::ran_stage(pipeline, stage, batch.start);
        }
        _ => {}
    });
}

/// The running thread keeps its core, and waits on a queue until `time`.
fn stall_until(time: u64, what: &'static str) {
    let since = cores::now();
    if time > since {
        cores::idle_until(time);
        timeline::waited(what, since);
        let thread = threads::current();
        RECORDER
            .with(|recorder| recorder.batches.get_mut(&thread).map(|batch| batch.stalled += time - since));
    }
}
