//! Decides, from one stretch to the next, when a fault strikes and when a thread rolls back.
//!
//! A thread that computes with a corrupt value is *astray*. Until the fault is detected it keeps the turn, its
//! stores are noted so that they can be taken back, and it stalls at whatever could show the world a wrong value.
//! So nobody sees those stores, as if they had waited in a buffer.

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
use crate::engine::{Cause, ChildState, cores};
use crate::layout::{DATA, HEAP, L1_HEAP, Slot};
use crate::policy::Sample;
use crate::threads::{self, spin};

/// A longer write by a thread that is astray finds the store buffer full.
const MOST_BUFFERED_BYTES: u64 = 4096;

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
    /// Its stack, the part of that which holds its locals, and the end of its own variables.
    stack: Range<u64>,
    locals: Range<u64>,
    end: u64,
}

struct Core {
    arrivals: Arrivals,
    /// A fault has come, and needs a value to corrupt.
    is_armed: bool,
    /// The timing errors that have been dealt with.
    errors: u64,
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
    let core =
        |core| Core { arrivals: Arrivals::new(&machine.faults, core, seed), is_armed: false, errors: 0 };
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

fn current() -> usize {
    if threads::are_simulated() { threads::current() } else { threads::MAIN }
}

/// What the running thread has run, without the turns that others have had on its core.
fn own_work() -> Sample {
    if threads::are_simulated() { threads::counters() } else { threads::core_counters() }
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
        injector.threads.resize_with(injector.threads.len().max(current() + 1), || None);
        injector.threads[current()] =
            Some(Thread { state, region, frame: Frame::default(), cut: None, seen, stack, locals, end });
    });
}

pub fn is_astray() -> bool {
    is_on() && INJECTOR.with(|injector| injector.is_astray())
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

fn keep_turn(keep: bool) {
    if threads::are_simulated() {
        threads::keep_turn(keep);
    }
}

impl Injector {
    fn thread(&mut self) -> &mut Thread {
        self.threads[current()].as_mut().expect("the thread has begun")
    }

    fn is_astray(&self) -> bool {
        matches!(self.threads.get(current()), Some(Some(Thread { state: State::Astray(_), .. })))
    }

    fn begin(&mut self, frame: Frame, stack_pointer: u64) -> Option<Jump> {
        let points = &self.plan.points;
        let point = &points[frame.site];
        let is_called_back = point.is_entry && !self.exposed.contains(&frame.returns_to);
        let thread = self.thread();
        let is_on_stack = thread.stack.contains(&stack_pointer);
        // Only a signal gets here without the thread having been seen to leave.
        if is_called_back || !is_on_stack {
            if let State::Astray(_) = thread.state {
                rewind::leave_signal_handler();
                return self.detect();
            }
            thread.state = State::Outside;
        }
        if !is_on_stack {
            return None;
        }
        let last = std::mem::replace(&mut thread.frame, frame);
        thread.region.snapshot.reach(frame.top);
        if let State::AtCut | State::Outside = thread.state {
            let was_outside = std::mem::replace(&mut thread.state, State::Running) == State::Outside;
            thread.region.begin(frame, stack_pointer, thread.cut.take(), own_work());
            if was_outside && let Some(jump) = self.come_back() {
                return Some(jump);
            }
        } else {
            thread.region.inputs.begin(points, thread.region.frame, last, frame);
        }
        if !point.victims.is_empty() && self.cores[cores::current()].is_armed && !self.is_astray() {
            self.corrupt(frame.site);
        }
        None
    }

    /// Deals with the faults that came during something that cannot be replayed.
    fn come_back(&mut self) -> Option<Jump> {
        let errors = self.take_errors();
        self.counts.waited += errors;
        self.counts.injected += errors;
        self.stall(errors * self.replay_cycles);
        self.thread().region.since = own_work();
        self.strike(true)
    }

    fn end(&mut self, callee: u64) -> Option<Jump> {
        self.clear_mask();
        let (plan, latency) = (self.plan, self.latency());
        let Thread { state, frame, .. } = *self.thread();
        let point = &plan.points[frame.site];
        let callee = if plan.is_narrow { callee & u64::from(u32::MAX) } else { callee };
        let leaves = point.passage == Passage::Irrevocable
            || point.passage == Passage::Pointer && !self.exposed.contains(&callee);
        let returns_outside = point.returns && !self.exposed.contains(&frame.returns_to);
        let (reexecutes, region) = (plan.recovery == Recovery::Reexecute, &mut self.thread().region);
        region.inputs.end(region.frame, frame);
        let leaves_frame = point.returns && reexecutes && frame.top >= region.frame.top;
        // No cut can follow a jump at once, and none is owed for a region that the simulator has begun.
        let ends_region = leaves_frame && (point.jumps || region.inputs.cut.is_none());

        match state {
            State::AtCut | State::Outside => return None,
            State::Running if leaves => {}
            _ => {
                if let Some(jump) = self.suffer() {
                    return Some(jump);
                }
            }
        }
        if let State::Astray(detected) = self.thread().state {
            if point.passage == Passage::Alarm {
                self.counts.caught_by_comparison += 1;
                return Some(self.roll_back());
            }
            let must_wait = point.passage != Passage::Free || returns_outside || leaves_frame;
            return if must_wait || cores::now() >= detected { self.detect() } else { None };
        }
        if point.passage == Passage::Cut {
            self.counts.verifying_cycles += latency;
            self.stall(latency);
            self.thread().cut = reexecutes.then_some(frame.site);
        }
        if leaves || returns_outside || point.runs_hook {
            self.thread().state = State::Outside;
        } else if point.passage == Passage::Cut || ends_region {
            self.thread().state = State::AtCut;
        }
        None
    }

    fn latency(&self) -> u64 {
        let is_detected = self.keys.kind != FaultKind::Power && self.plan.recovery != Recovery::Vote;
        if is_detected { self.keys.detection_latency } else { 0 }
    }

    /// Lets the faults strike that came during the stretch that has ended.
    fn suffer(&mut self) -> Option<Jump> {
        let errors = self.take_errors();
        if errors > 0 {
            if self.is_astray() || self.may_strike() {
                self.counts.injected += errors;
                self.go_astray();
            } else {
                self.stall(errors * self.replay_cycles);
            }
        }
        self.strike(false)
    }

    fn take_errors(&mut self) -> u64 {
        if self.keys.kind != FaultKind::Timing {
            return 0;
        }
        let (core, all) = (&mut self.cores[cores::current()], cores::errant_instructions());
        all - std::mem::replace(&mut core.errors, all)
    }

    fn may_strike(&mut self) -> bool {
        (self.keys.count == 0 || self.counts.injected < self.keys.count) && !self.is_spared()
    }

    fn is_spared(&mut self) -> bool {
        self.keys.per_region != 0 && self.keys.per_region <= self.thread().region.failures
    }

    /// Lets a fault strike if one has come. It `waits` if that was during something that cannot be replayed.
    fn strike(&mut self, waits: bool) -> Option<Jump> {
        let (core, now) = (&mut self.cores[cores::current()], cores::now());
        let is_due = core.arrivals.take(now) && !core.is_armed;
        if self.keys.kind == FaultKind::Power {
            // The thread need not have been on this core, or on any, when the supply failed.
            let (latest, seen) = (core.arrivals.latest, std::mem::replace(&mut self.thread().seen, now));
            let strikes = latest > seen
                && !self.is_spared()
                && self.outages.strike(seen, latest, waits, self.keys.count, self.counts);
            return strikes.then(|| self.roll_back());
        }
        if is_due && self.may_strike() {
            self.counts.waited += u64::from(waits);
            self.cores[cores::current()].is_armed = true;
        }
        None
    }

    fn corrupt(&mut self, site: SiteId) {
        if !self.may_strike() {
            return;
        }
        self.cores[cores::current()].is_armed = false;
        self.counts.injected += 1;
        let victims = &self.plan.points[site].victims;
        let victim = self.random.usize(..victims.len());
        let (slot, bits) = (Slot(self.plan.masks.0 + victim), victims[victim].1);
        let mask = match self.keys.kind {
            FaultKind::Transient => 1 << self.random.u32(..bits),
            _ => self.random.u64(1..=u64::MAX >> (64 - bits)),
        };
        write(slot.address(), mask);
        self.mask = Some(slot);
        keep_turn(true);
        match self.plan.recovery {
            Recovery::Vote => self.counts.masked += 1,
            _ => self.go_astray(),
        }
    }

    fn clear_mask(&mut self) {
        if let Some(slot) = self.mask.take() {
            write(slot.address(), 0u64);
            keep_turn(false);
        }
    }

    fn go_astray(&mut self) {
        if !self.is_astray() {
            self.thread().state = State::Astray(cores::now() + self.latency());
            keep_turn(true);
        }
    }

    fn write(&mut self, address: u64, bytes: u64, is_saved: bool) -> Option<Jump> {
        let thread = self.threads[current()].as_mut().expect("the thread has begun");
        let holds = |area: &Range<u64>| area.contains(&address) && bytes <= area.end - address;
        let is_data = || [DATA, HEAP, L1_HEAP].iter().any(holds);
        match thread.state {
            State::Running => {
                let is_volatile = |persistent: &Vec<_>| {
                    (is_data() || holds(&(thread.stack.end..thread.end))) && !persistent.iter().any(holds)
                };
                let saves = !matches!(self.plan.recovery, Recovery::Reexecute | Recovery::Vote);
                if saves
                    && (is_saved || holds(&thread.stack) || self.persistent.as_ref().is_some_and(is_volatile))
                {
                    thread.region.saved.note(address, bytes);
                }
            }
            State::Astray(_) => {
                // Anything else may be the simulator's own.
                let hits_table =
                    address < self.addresses.end && address.saturating_add(bytes) > self.addresses.start;
                if bytes > MOST_BUFFERED_BYTES || hits_table || !is_data() && !holds(&thread.locals) {
                    return self.detect();
                }
                thread.region.buffered_stores += 1;
                thread.region.buffered.note(address, bytes);
            }
            State::AtCut | State::Outside => {}
        }
        None
    }

    /// If the thread is astray, has it wait until that is known, and roll back.
    fn detect(&mut self) -> Option<Jump> {
        let State::Astray(detected) = self.thread().state else { return None };
        self.stall(detected.saturating_sub(cores::now()));
        Some(self.roll_back())
    }

    fn stall(&mut self, cycles: u64) {
        if cycles > 0 {
            cores::stall(self.thread().frame.site, cycles);
        }
    }

    fn roll_back(&mut self) -> Jump {
        self.clear_mask();
        self.stall(self.keys.restart_cycles);
        self.counts.injected += self.take_errors();
        let (thread, now) = (self.threads[current()].as_mut().expect("the thread has begun"), own_work());
        if let State::Astray(_) = std::mem::replace(&mut thread.state, State::Running) {
            keep_turn(false);
        }
        let region = &mut thread.region;
        if let Some(loss) = region.inputs.loss {
            region.snapshot.give_up(Cause::LostInput(loss));
        }
        thread.frame = region.frame;
        region.undo(self.plan.is_narrow, self.counts);
        self.counts.rollbacks += 1;
        let lost = now.since(std::mem::replace(&mut region.since, now));
        self.counts.lost_cycles += lost.cycles;
        self.counts.lost_instructions += lost.instructions;
        region.failures += 1;
        if region.failures > self.keys.retries {
            region.snapshot.give_up(Cause::NoProgress { attempts: region.failures });
        }
        if threads::are_simulated() {
            // It will begin the same iteration again, which is not to go round.
            spin::exit();
        }
        cores::restart();
        region.snapshot.jump()
    }
}
