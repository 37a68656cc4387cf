//! The calls that a run with faults makes at each stretch and write, and the state that they share.
//!
//! A thread that computes with a corrupt value is *astray*. Until the fault is detected it keeps the turn, its
//! stores are noted so that they can be taken back, and it stalls at whatever could show the world a wrong value.
//! So nobody sees those stores, as if they had waited in a buffer.

mod regions;
mod strikes;

use std::ops::Range;

use fastrand::Rng;
use kerf_machine::{FaultKind, Faults, Machine};

use super::arrivals::Arrivals;
use super::outages::Outages;
use super::region::{Frame, Region};
use super::{EXPOSED_SECTION, FaultCounts, FaultPlan, Passage, Recovery};
use crate::cluster::SiteId;
use crate::engine::program::{section, write};
use crate::engine::rewind::{self, Jump};
use crate::engine::{ChildState, cores};
use crate::layout::Slot;
use crate::threads;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Running,
    /// Until the fault is detected at this time.
    Astray(u64),
    /// Its region has been verified, and the next begins with the next stretch.
    AtCut,
    /// The same, in something that cannot be replayed.
    Outside,
}

struct Thread {
    state: State,
    region: Region,
    frame: Frame,
    /// The stretch whose cut has just ended a region, if that cut saves nothing.
    cut: Option<SiteId>,
    /// The time up to which it has met the power failures.
    seen: u64,
    /// How many of its timing errors have been dealt with.
    errors: u64,
    /// Its stack, the part of that which holds its locals, and the end of its own variables.
    stack: Range<u64>,
    locals: Range<u64>,
    end: u64,
}

struct Core {
    arrivals: Arrivals,
    /// A fault has come, and needs a value to corrupt.
    is_armed: bool,
}

struct Injector {
    plan: &'static FaultPlan,
    keys: Faults,
    replay_cycles: u64,
    counts: &'static mut FaultCounts,
    random: Rng,
    cores: Vec<Core>,
    outages: Outages,
    threads: Vec<Option<Thread>>,
    exposed: Range<u64>,
    /// The linker's table of addresses, which lies among the program's variables.
    addresses: Range<u64>,
    persistent: Option<Vec<Range<u64>>>,
    /// The mask that is not zero.
    mask: Option<Slot>,
}

static INJECTOR: ChildState<Injector> = ChildState::new();

/// Comes after linking.
pub fn start(plan: &'static FaultPlan, machine: &Machine, seed: u64, counts: &'static mut FaultCounts) {
    let core = |core| Core { arrivals: Arrivals::new(&machine.faults, core, seed), is_armed: false };
    let persistent = plan.persistent_sections.as_ref();
    INJECTOR.set(Injector {
        plan,
        keys: machine.faults.clone(),
        replay_cycles: machine.variation.replay_cycles.into(),
        counts,
        random: Rng::with_seed(seed).fork(),
        cores: (0..machine.cores as usize).map(core).collect(),
        outages: Outages::default(),
        threads: Vec::new(),
        exposed: section(EXPOSED_SECTION).unwrap_or_default(),
        addresses: section(".got").unwrap_or_default(),
        persistent: persistent.map(|names| names.iter().filter_map(|name| section(name)).collect()),
        mask: None,
    });
}

pub fn is_on() -> bool {
    INJECTOR.is_set()
}

/// Comes first on each thread. Its own variables lie from the end of `stack` to `end`.
pub fn begin_thread(stack: Range<u64>, end: u64) {
    if !is_on() {
        return;
    }
    let (locals, host) = rewind::divide(&stack);
    write(Slot::LOCALS.address(), locals.end);
    let (state, region) = (State::Outside, Region::new(host));
    let seen = if threads::have_started() { cores::now() } else { 0 };
    INJECTOR.with(|injector| {
        injector.threads.resize_with(injector.threads.len().max(threads::current() + 1), || None);
        injector.threads[threads::current()] = Some(Thread {
            state,
            region,
            frame: Frame::default(),
            cut: None,
            seen,
            errors: 0,
            stack,
            locals,
            end,
        });
    });
}

pub fn is_astray() -> bool {
    INJECTOR.if_set(|injector| injector.is_astray()).unwrap_or(false)
}

/// Does `action`, and rolls the thread back if that says so.
#[inline(always)]
fn step(action: impl FnOnce(&mut Injector) -> Option<Jump>) {
    if let Some(jump) = INJECTOR.with(action) {
        jump.go();
    }
}

/// A stretch begins. The callee-saved registers lie at `stack_pointer`.
pub extern "C" fn began(site: u64, top: u64, returns_to: u64, stack_pointer: u64) {
    step(|injector| injector.begin(Frame { site: site as SiteId, top, returns_to }, stack_pointer));
}

/// A stretch has left its record. `callee` is where a call through a pointer is about to go.
pub extern "C" fn ended(callee: u64) {
    cores::settle();
    step(|injector| {
        let site = injector.thread().frame.site;
        let is_cut = injector.plan.points[site].passage == Passage::Cut;
        injector.end(callee).inspect(|_| injector.counts.lost_cuts += u64::from(is_cut))
    });
}

/// Something is about to happen that a thread must not do astray.
pub extern "C" fn verify() {
    step(Injector::detect);
}

/// `is_saved` if a checkpoint holds these bytes, wherever they lie.
pub extern "C" fn writes(address: u64, bytes: u64, is_saved: u64) {
    step(|injector| injector.write(address, bytes, is_saved != 0));
}

/// An entry of the undo log is complete but for its length, which goes to `address`.
pub extern "C" fn logs(address: u64) {
    INJECTOR.with(|injector| {
        let thread = injector.thread();
        if thread.state == State::Running {
            thread.region.log.push(address);
        }
    });
}

impl Injector {
    fn thread(&mut self) -> &mut Thread {
        self.threads[threads::current()].as_mut().expect("the thread has begun")
    }

    fn is_astray(&self) -> bool {
        matches!(self.threads.get(threads::current()), Some(Some(Thread { state: State::Astray(_), .. })))
    }

    fn latency(&self) -> u64 {
        let is_detected = self.keys.kind != FaultKind::Power && self.plan.recovery != Recovery::Vote;
        if is_detected { self.keys.detection_latency } else { 0 }
    }

    fn stall(&mut self, cycles: u64) {
        if cycles > 0 {
            cores::stall(self.thread().frame.site, cycles);
        }
    }
}
