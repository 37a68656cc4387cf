//! When a fault strikes, and what it does to the running thread.

use kerf_machine::FaultKind;

use super::{Injector, State};
use crate::cluster::SiteId;
use crate::engine::cores;
use crate::engine::program::write;
use crate::engine::rewind::Jump;
use crate::faults::Recovery;
use crate::layout::Slot;
use crate::threads;

impl Injector {
    /// Deals with the faults that came during something that cannot be replayed.
    pub(super) fn come_back(&mut self) -> Option<Jump> {
        let errors = self.take_errors();
        self.counts.waited += errors;
        self.counts.injected += errors;
        self.stall(errors * self.replay_cycles);
        self.thread().region.since = threads::counters();
        self.strike(true)
    }

    /// Lets the faults strike that came during the stretch that has ended.
    pub(super) fn suffer(&mut self) -> Option<Jump> {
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

    pub(super) fn take_errors(&mut self) -> u64 {
        if self.keys.kind != FaultKind::Timing {
            return 0;
        }
        let all = threads::errors();
        all - std::mem::replace(&mut self.thread().errors, all)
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

    pub(super) fn corrupt(&mut self, site: SiteId) {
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
        threads::keep_turn(true);
        match self.plan.recovery {
            Recovery::Vote => self.counts.masked += 1,
            _ => self.go_astray(),
        }
    }

    pub(super) fn clear_mask(&mut self) {
        if let Some(slot) = self.mask.take() {
            write(slot.address(), 0u64);
            threads::keep_turn(false);
        }
    }

    fn go_astray(&mut self) {
        if !self.is_astray() {
            self.thread().state = State::Astray(cores::now() + self.latency());
            threads::keep_turn(true);
        }
    }
}
