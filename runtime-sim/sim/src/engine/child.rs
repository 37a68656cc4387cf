//! The life of the child: load the program, give it its surroundings, run it, and end.

use std::ffi::{OsString, c_char, c_int, c_void};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use kerf_machine::Machine;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit};

use super::libraries::Libraries;
use super::link::{Linked, link};
use super::memory::{self, Region};
use super::shared::{Loaded, Message, Shared, Timing};
use super::symbols::Symbols;
use super::{
    ChildState, Image, StartWord, checked, cores, entropy, fatal, heap, mappings, process, processors,
    redirect, stepper, support, threads, time,
};
use crate::cluster::Sites;
use crate::faults::{FaultPlan, injector};
use crate::layout::{self, STREAM_BUFFER_BYTES, Slot};
use crate::private_files::PrivateFiles;
use crate::{Launch, Observer};

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
    static mut program_invocation_name: *const c_char;
    static mut program_invocation_short_name: *const c_char;
    static stdin: *mut libc::FILE;
    static stdout: *mut libc::FILE;
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn fcloseall() -> c_int;
}

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub image: &'a Image,
    pub machine: &'a Machine,
    /// Those of a detailed run.
    pub sites: Option<&'a Sites>,
    pub faults: Option<&'a FaultPlan>,
    pub launch: &'a Launch,
    pub openmp: &'a crate::openmp::Setup,
    pub words: &'a [StartWord],
    pub shared: &'a Shared,
    pub timing: &'a Timing,
    pub parent: u32,
}

/// The addresses of what the program is started with.
#[derive(Clone, Copy)]
struct Startup {
    argc: c_int,
    argv: u64,
    environment: u64,
    words: u64,
}

static PROGRAM: ChildState<(Linked, Startup)> = ChildState::new();
static LIBRARIES: ChildState<Libraries> = ChildState::new();
static SHARED: ChildState<*const Shared> = ChildState::new();

pub fn run(job: Job, view: Option<PrivateFiles>, observer: Option<&mut dyn Observer>) -> ! {
    SHARED.set(job.shared);
    // Unwinding would carry on with the parent's work.
    match catch_unwind(AssertUnwindSafe(|| enter(job, view, observer))) {
        Ok(Err(error)) => give_up(error.to_string()),
        _ => give_up("internal error".into()),
    }
}

pub fn give_up(reason: String) -> ! {
    send(&Message::CannotStart(reason));
    unsafe { libc::_exit(1) }
}

pub fn send(message: &Message) {
    SHARED.with(|&mut shared| unsafe { &*shared }.send(message));
}

/// Returns only if the program cannot be started.
fn enter(job: Job, view: Option<PrivateFiles>, observer: Option<&mut dyn Observer>) -> io::Result<()> {
    let Job { image, machine, launch, shared, timing, .. } = job;
    die_with(job.parent)?;
    shared.place_slots()?;
    unsafe { *(Slot::BUDGET.address() as *mut u64) = image.budget() };
    support::set_observer(observer);
    job.sites.map(|sites| cores::start(machine, sites, launch.seed, timing)).transpose()?;
    time::start(image, machine);
    entropy::start(launch.seed);
    image.is_narrow.then(|| super::firmware::start(&image.options.devices, launch.seed)).transpose()?;
    processors::start(machine.cores);
    if image.is_threaded {
        threads::start(&job);
    }
    // Registered first, so they run after the program's handlers and before those of kerf's libraries.
    unsafe { on_exit(finish, null_mut()) };
    process::at_quick_exit(finish_quickly as *const _);

    connect_streams(launch)?;
    let startup = place_startup(launch, job.words)?;
    let libraries = Libraries::open(&image.options)?;
    let mut symbols = Symbols::new(image, &libraries);
    let linked = link(&image.object, &libraries.archives, &mut symbols, image.l1_room.is_some())?;
    send(&Message::Loaded(Loaded { code: linked.code.clone(), refusals: symbols.into_refusals() }));

    if image.watches_libraries {
        stepper::start(linked.own_code.clone())?;
    }
    if let Some(plan) = job.faults {
        // The child never leaves the call that lent these, and is alone in writing to the shared memory.
        let (plan, counts) = unsafe { (&*std::ptr::from_ref(plan), &mut timing.faults.lend()[0]) };
        injector::start(plan, machine, launch.seed, counts);
    }
    fatal::install(shared)?;
    heap::start(image, linked.data_bytes, timing);
    mappings::start();
    redirect::start(image.refusals.len())?;
    if image.is_threaded {
        threads::adopt_variables(&libraries, image.uses_float_environment);
    }
    PROGRAM.set((linked, startup));
    LIBRARIES.set(libraries);
    view.map(PrivateFiles::enter).transpose()?;
    close_other_descriptors()?;
    lower_limit(Resource::Cpu, launch.max_host_seconds)?;
    lower_limit(Resource::Fsize, launch.max_file_bytes)?;
    memory::map(layout::STACK)?;
    if !image.is_threaded {
        return move_to(layout::STACK, run_program);
    }
    extern "C" fn dispatch() {
        threads::fibers::dispatch(run_program)
    }
    memory::map(layout::DISPATCHER_STACK)?;
    move_to(layout::DISPATCHER_STACK, dispatch)
}

fn lower_limit(resource: Resource, limit: Option<u64>) -> io::Result<()> {
    let Some(limit) = limit else { return Ok(()) };
    let limit = Some(limit.min(getrlimit(resource).current.unwrap_or(u64::MAX)));
    Ok(setrlimit(resource, Rlimit { current: limit, maximum: limit })?)
}

fn die_with(parent: u32) -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    if std::os::unix::process::parent_id() == parent {
        Ok(())
    } else {
        Err(io::Error::other("kerf has ended"))
    }
}

fn connect_streams(launch: &Launch) -> io::Result<()> {
    for (number, file) in (0..).zip([&launch.stdin, &launch.stdout, &launch.stderr]) {
        if let Some(file) = file {
            checked(unsafe { libc::dup2(file.as_raw_fd(), number) })?;
        }
    }
    Ok(())
}

/// Lets the program number its own files alike in every run.
fn close_other_descriptors() -> io::Result<()> {
    checked(unsafe { libc::close_range(3, u32::MAX, 0) }).map(drop)
}

fn place_startup(launch: &Launch, words: &[StartWord]) -> io::Result<Startup> {
    let mut region = Region::new(layout::STARTUP);
    // Left to glibc, the buffers' sizes would depend on the kind of file, and so would the heap's layout.
    for (number, stream) in unsafe { [(0, stdin), (1, stdout)] } {
        let buffer = region.take(STREAM_BUFFER_BYTES, memory::PAGE)?;
        let mode = if unsafe { libc::isatty(number) } == 1 { libc::_IOLBF } else { libc::_IOFBF };
        unsafe { libc::setvbuf(stream, buffer as *mut _, mode, STREAM_BUFFER_BYTES as usize) };
    }
    // The name comes last, so that the path to a program does not move its other strings.
    let (name, arguments) = launch.args.split_first().map_or((&[][..], &[][..]), |_| launch.args.split_at(1));
    let arguments = place_strings(&mut region, arguments)?;
    let variables = place_strings(&mut region, &launch.environment)?;
    let arguments = [place_strings(&mut region, name)?, arguments].concat();
    let argv = region.store(&[&arguments[..], &[0]].concat())?;
    let environment = region.store(&[&variables[..], &[0]].concat())?;

    unsafe { environ = environment as *mut _ };
    if let (Some(name), Some(&address)) = (name.first(), arguments.first()) {
        let folder = name.as_bytes().iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
        unsafe {
            program_invocation_name = address as *const _;
            program_invocation_short_name = (address + folder as u64) as *const _;
        }
    }
    let word = |word: &StartWord| match *word {
        StartWord::Bits(bits) => bits,
        StartWord::Argument(position) => arguments[position],
        StartWord::Argv => argv,
        StartWord::Environment => environment,
    };
    let words = region.store(&words.iter().map(word).collect::<Vec<_>>())?;
    Ok(Startup { argc: arguments.len() as c_int, argv, environment, words })
}

fn place_strings(region: &mut Region, strings: &[OsString]) -> io::Result<Vec<u64>> {
    strings.iter().map(|string| region.store(&[string.as_bytes(), &[0]].concat())).collect()
}

/// Moves to another stack for good. An exception finds none of kerf's handlers there.
fn move_to(stack: Range<u64>, function: extern "C" fn()) -> io::Result<()> {
    unsafe {
        let mut context: libc::ucontext_t = std::mem::zeroed();
        checked(libc::getcontext(&mut context))?;
        context.uc_stack.ss_sp = stack.start as *mut _;
        context.uc_stack.ss_size = (stack.end - stack.start) as usize;
        libc::makecontext(&mut context, function, 0);
        checked(libc::setcontext(&context)).map(drop)
    }
}

extern "C" fn run_program() {
    let (start, constructors, startup) =
        PROGRAM.with(|(linked, startup)| (linked.start, linked.constructors.clone().leak(), *startup));
    injector::begin_thread(layout::STACK, layout::STACK.end);
    super::set_errno(0);
    unsafe {
        for &mut constructor in constructors {
            let constructor = std::mem::transmute::<u64, extern "C" fn(c_int, u64, u64)>(constructor);
            constructor(startup.argc, startup.argv, startup.environment);
        }
        let start = super::Callback(start.try_into().expect("it is linked"));
        libc::exit(start.call([startup.words]) as c_int)
    }
}

/// The rest of `exit`, without the handlers that the child inherited from kerf.
pub extern "C" fn finish(status: c_int, _: *mut c_void) {
    // A destructor may call `exit` too.
    unsafe { on_exit(finish, null_mut()) };
    while let Some(destructor) = PROGRAM.with(|(linked, _)| linked.destructors.pop()) {
        unsafe { std::mem::transmute::<u64, extern "C" fn()>(destructor)() };
    }
    LIBRARIES.with(Libraries::close);
    unsafe { fcloseall() };
    exit_now(status)
}

/// The rest of `quick_exit`. glibc gives its handlers the status, and then leaves by an `_exit` of its own.
extern "C" fn finish_quickly(_: *mut c_void, status: c_int) {
    exit_now(status)
}

/// Tells the parent what the threads and tasks did.
pub fn send_tasking() {
    if crate::threads::are_simulated() {
        send(&Message::Tasks(crate::openmp::finish()));
        send(&Message::Pipelines(crate::pipelines::finish()));
        crate::threads::timeline::finish().map(Message::Timeline).inspect(send);
    }
}

/// Every way to exit must end here. The stepper knows it by its address, and runs it whole.
#[inline(never)]
pub extern "C" fn exit_now(status: c_int) -> ! {
    cores::finish();
    send_tasking();
    cores::exit();
    if let Some(result) = support::finish_observer() {
        send(&Message::Observed(result));
    }
    unsafe { libc::_exit(status) }
}
