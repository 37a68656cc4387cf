//! Runs a compiled program in a forked child, on the host's own C library.
//!
//! The child has one thread and never returns to its caller. It tells the parent everything through
//! shared memory, so what it had counted survives however it ends.

// Each `unsafe` block here calls C with arguments that the program, or the line above, provides. A
// program that passes bad ones crashes the child alone, and that is reported as the program's crash.
#![allow(clippy::undocumented_unsafe_blocks)]

mod callback;
mod child;
pub mod cores;
mod entropy;
mod fatal;
mod filter;
mod firmware;
pub mod heap;
mod libraries;
mod link;
mod mappings;
mod memory;
mod process;
mod processors;
pub mod program;
mod redirect;
pub mod rewind;
pub mod seccomp;
mod shared;
#[cfg_attr(not(target_arch = "x86_64"), path = "no_stepper.rs")]
mod stepper;
mod support;
mod symbols;
mod temporary;
pub mod threads;
pub mod time;

use std::cell::UnsafeCell;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

pub use callback::Callback;
pub use filter::{Filter, bytes_at, standard_output, thread_storage};
pub use firmware::{DEVICE_READ, DEVICE_WRITTEN, NARROW_FORMAT};
use kerf_machine::Machine;
pub use libraries::is_built_in;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions, kill_process, pidfd_open, waitpid};
pub use shared::{Cause, Loaded, Stop, Stuck, Timing};
use shared::{Message, Shared};
pub use stepper::SEES_LIBRARIES;
pub use support::{BEFORE_RETURN, CYCLES, EVENT, MATCH_LENGTH, ROUTE, SEARCHED_LENGTH, STRING_LENGTH};
pub use time::may_read_clock;

use crate::openmp::{self, Record};
use crate::plan::Plan;
use crate::private_files::{FileChanges, PrivateFiles, Server};
use crate::{Error, Launch, Observer, Options, Timeline};

/// The function through which the program is entered: `int (const uint64_t *words)`.
pub const START: &str = "kerf.start";

/// A program that is ready to load.
pub struct Image {
    pub object: Vec<u8>,
    pub slots: usize,
    /// Undefined symbols that are null unless a library has them.
    pub weak_symbols: Vec<String>,
    /// The message for each refused address that the code already holds.
    pub refusals: Vec<String>,
    /// Library calls go through the stepper.
    pub watches_libraries: bool,
    /// Its pointers take four bytes of memory.
    pub is_narrow: bool,
    pub is_threaded: bool,
    pub uses_float_environment: bool,
    /// The bytes of L1 that the heap may take; `None` if all data lies in one memory.
    pub l1_room: Option<u64>,
    pub options: Options,
}

impl Image {
    fn budget(&self) -> u64 {
        self.options.max_cycles.unwrap_or(u64::MAX).min(i64::MAX as u64)
    }
}

/// One word of what [`START`] is given.
#[derive(Clone, Copy, Debug)]
pub enum StartWord {
    Bits(u64),
    /// The address of the string `argv[n]`.
    Argument(usize),
    Argv,
    Environment,
}

/// What is left of a child.
pub struct Remains {
    pub status: ExitStatus,
    pub slots: Vec<u64>,
    pub timing: Timing,
    pub stop: Option<Stop>,
    pub loaded: Loaded,
    pub observed: Option<serde_json::Value>,
    pub files: FileChanges,
    pub tasks: Record,
    pub pipelines: Vec<crate::PipelineFigures>,
    pub timeline: Timeline,
    pub stuck: Vec<Stuck>,
}

/// Compiling leaves much freed memory behind, which every child would have to copy and sort out.
pub fn release_free_memory() {
    /// How many freed chunks glibc sorts in one call of `malloc`.
    const SORTED_A_CALL: usize = 10_000;
    unsafe {
        libc::malloc_trim(0);
        for _ in 0..libc::mallinfo2().ordblks.div_ceil(SORTED_A_CALL) {
            libc::free(std::hint::black_box(libc::malloc(16 << 20)));
        }
    }
}

pub fn execute(
    image: &Image,
    machine: &Machine,
    plan: &Plan,
    launch: &Launch,
    words: &[StartWord],
    observer: Option<&mut dyn Observer>,
    cycles_so_far: impl Fn(&[u64], &Timing) -> u64,
) -> Result<Remains, Error> {
    let (sites, faults) = (plan.detail.as_ref(), plan.faults.as_ref());
    let openmp = &openmp::Setup::new(machine, launch, image.is_threaded)?;
    let shared = Shared::new(image.slots)?;
    let timing = Timing::new(machine.cores as usize, sites.map_or(0, |sites| sites.owners.len()))?;
    let view = launch.private_files.as_deref().map(PrivateFiles::new).transpose()?;
    let parent = std::process::id();
    let Some(pid) = Pid::from_raw(checked(unsafe { libc::fork() })?) else {
        child::run(
            child::Job {
                image,
                machine,
                sites,
                faults,
                launch,
                openmp,
                words,
                shared: &shared,
                timing: &timing,
                parent,
            },
            view,
            observer,
        )
    };
    let server = view.map(|view| view.serve(pid.as_raw_pid())).transpose();
    if server.is_err() {
        kill_process(pid, Signal::KILL).map_err(io::Error::from)?;
    }
    let watched =
        launch.progress.as_ref().map(|show| watch(pid, || show(cycles_so_far(&shared.slots(), &timing))));
    let status = wait(pid)?;
    watched.transpose()?;
    let files = server?.map(Server::finish).transpose();

    let (mut loaded, mut observed, mut pipelines) = (None, None, Vec::new());
    let (mut tasks, mut timeline, mut stuck) = (Record::default(), Timeline::default(), Vec::new());
    for message in shared.messages() {
        match message {
            Message::Loaded(facts) => loaded = Some(facts),
            Message::Observed(value) => observed = Some(value),
            Message::Tasks(record) => tasks = record,
            Message::Pipelines(figures) => pipelines = figures,
            Message::Timeline(slices) => timeline = slices,
            Message::Stuck(thread) => stuck.push(thread),
            Message::CannotStart(reason) => return Err(Error::Load(reason)),
        }
    }
    let loaded = loaded.ok_or_else(|| Error::Load(format!("the loader ended with {status}")))?;
    Ok(Remains {
        status,
        slots: shared.slots(),
        timing,
        stop: shared.stop(),
        loaded,
        observed,
        tasks,
        pipelines,
        timeline,
        stuck,
        files: files?.unwrap_or_default(),
    })
}

/// Calls `tick` now and then, until the child has ended.
fn watch(child: Pid, tick: impl Fn()) -> io::Result<()> {
    let child = pidfd_open(child, PidfdFlags::empty())?;
    let mut pause = Timespec { tv_sec: 1, tv_nsec: 0 };
    while retry_on_intr(|| poll(&mut [PollFd::new(&child, PollFlags::IN)], Some(&pause)))? == 0 {
        tick();
        pause = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };
    }
    Ok(())
}

fn wait(child: Pid) -> io::Result<ExitStatus> {
    let (_, status) = retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()))?.expect("the call waits");
    Ok(ExitStatus::from_raw(status.as_raw()))
}

/// The result of a C function that returns -1 and sets `errno` when it fails.
fn checked(result: i32) -> io::Result<i32> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub fn errno_address() -> u64 {
    (unsafe { libc::__errno_location() }) as u64
}

fn errno() -> i32 {
    unsafe { *libc::__errno_location() }
}

/// Keeps from the program what `action` does to `errno`.
fn keeping_errno<R>(action: impl FnOnce() -> R) -> R {
    let (before, result) = (errno(), action());
    set_errno(before);
    result
}

fn set_errno(code: i32) {
    unsafe { *libc::__errno_location() = code }
}

/// Turns an error number, or 0, into the result of a function that sets `errno`.
fn as_errno(code: i32) -> i32 {
    if code != 0 {
        set_errno(code);
    }
    -i32::from(code != 0)
}

/// State of the child, for the C functions that have no argument to carry it.
pub struct ChildState<T>(UnsafeCell<Option<T>>);

// Only the child's one thread touches it.
unsafe impl<T> Sync for ChildState<T> {}

impl<T> ChildState<T> {
    pub const fn new() -> Self {
        Self(UnsafeCell::new(None))
    }

    pub fn set(&self, value: T) {
        unsafe { *self.0.get() = Some(value) }
    }

    pub fn is_set(&self) -> bool {
        unsafe { &*self.0.get() }.is_some()
    }

    /// `action` must not reach this same state again.
    pub fn if_set<R>(&self, action: impl FnOnce(&mut T) -> R) -> Option<R> {
        unsafe { &mut *self.0.get() }.as_mut().map(action)
    }

    /// The same, for state that must be there.
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        self.if_set(action).expect("set before the program starts")
    }
}

/// Looks `name` up in a table of C names and the functions that stand in for them.
macro_rules! stand_ins {
    ($name:expr; $($pattern:pat => $function:expr,)*) => {
        match $name {
            $($pattern => Some($function as *const () as u64),)*
            _ => None,
        }
    };
}
pub(crate) use stand_ins;
