//! The OpenMP runtime, with libomp's interface as clang and flang call it.
//!
//! Its state is the host's, out of the program's reach, and is charged as words of L1. Only what the program
//! reads, such as task descriptors, is in simulated memory. The location and the thread's number, with which
//! most calls begin, are not needed, since the runtime knows who is running.

mod allocators;
mod dependences;
mod descriptor;
mod doacross;
mod exclusion;
mod groups;
mod loops;
mod pool;
mod record;
mod regions;
mod routines;
mod scheduling;
mod settings;
mod task;
mod taskloop;
mod tasks;
mod team;
mod threadprivate;

use std::rc::Rc;

use kerf_ir::Program;
use kerf_machine::{Machine, OpenMp};
use rustc_hash::FxHashMap;

pub use record::Record;

use crate::engine::{ChildState, cores};
use crate::policy::{self, Policy};
use crate::threads::{self, ThreadId, cost};
use crate::{Error, Launch};
use settings::Settings;
use task::Task;
use team::Member;

/// The program's record of a directive's place in the source.
type Location = u64;

/// Whether `name` belongs to an OpenMP runtime, so that this one must serve it or refuse it.
pub fn owns(name: &str) -> bool {
    ["__kmpc_", "omp_", "ompc_", "kmp_set_", "kmp_get_", "__tgt_", "GOMP_"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

pub fn is_used(program: &Program) -> bool {
    program.functions.values().any(|function| !function.has_body() && owns(&function.name))
}

pub fn stand_in(name: &str) -> Option<u64> {
    let parts = [
        allocators::stand_in,
        doacross::stand_in,
        exclusion::stand_in,
        groups::stand_in,
        loops::stand_in,
        regions::stand_in,
        routines::stand_in,
        taskloop::stand_in,
        tasks::stand_in,
        threadprivate::stand_in,
    ];
    parts.iter().find_map(|stand_in| stand_in(name))
}

struct Runtime {
    keys: OpenMp,
    settings: Settings,
    /// Each thread's place in its innermost team.
    members: Vec<Option<Rc<Member>>>,
    crews: FxHashMap<ThreadId, regions::Crew>,
    /// The explicit tasks that are not complete, by descriptor.
    tasks: FxHashMap<u64, Rc<Task>>,
    tasks_made: u64,
    /// How many threads are in teams, besides the first.
    workers_busy: usize,
    copies: threadprivate::Copies,
    record: Record,
}

static RUNTIME: ChildState<Runtime> = ChildState::new();
static POLICY: ChildState<Box<dyn Policy>> = ChildState::new();

/// What is checked before a run starts.
pub struct Setup {
    policy: policy::Constructor,
    settings: Settings,
}

impl Setup {
    /// A program without threads may have any `OMP_*` variables.
    pub fn new(machine: &Machine, launch: &Launch, is_threaded: bool) -> Result<Self, Error> {
        let environment = if is_threaded { &launch.environment[..] } else { &[] };
        Ok(Self {
            policy: policy::named(&machine.scheduler.policy)?,
            settings: Settings::read(machine, environment)?,
        })
    }
}

pub fn start(machine: &Machine, setup: &Setup) {
    POLICY.set((setup.policy)(machine));
    let (members, crews, tasks, copies, record) = Default::default();
    let (keys, settings) = (machine.openmp, setup.settings.clone());
    RUNTIME.set(Runtime {
        keys,
        settings,
        members,
        crews,
        tasks,
        tasks_made: 0,
        workers_busy: 0,
        copies,
        record,
    });
}

pub fn finish() -> Record {
    RUNTIME.with(|runtime| std::mem::take(&mut runtime.record))
}

fn keys() -> OpenMp {
    RUNTIME.with(|runtime| runtime.keys)
}

/// The running thread's place in its innermost team. Outside any region it is a team of its own.
fn member() -> Rc<Member> {
    let known = RUNTIME.with(|runtime| runtime.members.get(threads::current()).cloned().flatten());
    known.unwrap_or_else(|| {
        let member = Member::initial(RUNTIME.with(|runtime| runtime.settings.controls));
        set_member(Some(member.clone()));
        crate::engine::threads::at_thread_end(|| {
            regions::dismiss_crew();
            set_member(None);
        });
        member
    })
}

fn set_member(member: Option<Rc<Member>>) {
    let thread = threads::current();
    RUNTIME.with(|runtime| {
        runtime.members.resize(runtime.members.len().max(thread + 1), None);
        runtime.members[thread] = member;
    });
}

/// Begins a call that other threads can notice.
fn begin(cycles: impl FnOnce(OpenMp) -> u32) -> Rc<Member> {
    cores::take_turn();
    cost::work(cycles(keys()));
    member()
}

/// Begins a call that concerns the running thread alone.
fn begin_query() -> Rc<Member> {
    cores::settle();
    cost::work(keys().query);
    member()
}
