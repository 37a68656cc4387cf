//! Where a thread's regions begin and end, which of their writes can be taken back, and the rollback itself.

use std::ops::Range;

use super::{Injector, State, Thread};
use crate::engine::rewind::{self, Jump};
use crate::engine::{Cause, cores};
use crate::faults::region::Frame;
use crate::faults::{Passage, Recovery};
use crate::layout::{DATA, HEAP, L1_HEAP};
use crate::threads::{self, spin};

/// A longer write by a thread that is astray finds the store buffer full.
const MOST_BUFFERED_BYTES: u64 = 4096;

impl Injector {
    pub(super) fn begin(&mut self, frame: Frame, stack_pointer: u64) -> Option<Jump> {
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
            thread.region.begin(frame, stack_pointer, thread.cut.take(), threads::counters());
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

    pub(super) fn end(&mut self, callee: u64) -> Option<Jump> {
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

    pub(super) fn write(&mut self, address: u64, bytes: u64, is_saved: bool) -> Option<Jump> {
        let thread = self.threads[threads::current()].as_mut().expect("the thread has begun");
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
    pub(super) fn detect(&mut self) -> Option<Jump> {
        let State::Astray(detected) = self.thread().state else { return None };
        self.stall(detected.saturating_sub(cores::now()));
        Some(self.roll_back())
    }

    pub(super) fn roll_back(&mut self) -> Jump {
        self.clear_mask();
        self.stall(self.keys.restart_cycles);
        self.counts.injected += self.take_errors();
        let (thread, now) =
            (self.threads[threads::current()].as_mut().expect("the thread has begun"), threads::counters());
        if let State::Astray(_) = std::mem::replace(&mut thread.state, State::Running) {
            threads::keep_turn(false);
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
