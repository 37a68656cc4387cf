//! Trip counts.
//!
//! A branch that every iteration passes, and that stays in the loop only while a counter is short of a
//! fixed limit, bounds the back edges. With an ordering that needs the counter not to wrap first; with
//! `!=` it needs the counter to hit the limit, which a step of one does even if it wraps.

use std::rc::Rc;

use super::facts::Comparison;
use super::{Evolution, Interval, Polynomial, Symbol, View};
use crate::control::{Frequencies, LoopId};
use crate::{BlockId, Call, Op, Operand, Predicate};

/// No loop is taken to run longer than this, which would be years on any machine.
const MOST_BACK_EDGES: i128 = 1 << 56;

#[derive(Clone, Debug)]
pub struct Trips {
    /// At most this many back edges are taken each time the loop is entered.
    pub most_back_edges: i128,
    pub bounds: Vec<Bound>,
    /// The loop has one bound and no other way out by a branch.
    pub exact: bool,
}

/// At most `distance / step` back edges are taken, rounded down, provided that `distance` is not negative
/// and, if `must_hit`, is a multiple of `step`.
#[derive(Clone, Debug)]
pub struct Bound {
    pub distance: Polynomial,
    pub step: i128,
    pub must_hit: bool,
    /// Those conditions hold whenever the loop is entered.
    pub proved: bool,
}

impl Trips {
    /// The most runs of the header for each entry into the loop, if anything limits them.
    pub fn most_iterations(&self) -> Option<u64> {
        (self.most_back_edges < MOST_BACK_EDGES).then_some(self.most_back_edges as u64 + 1)
    }

    /// The runs of the header for each entry into the loop, if they are always the same.
    pub fn constant(&self) -> Option<u64> {
        let bound = self.bounds.first().filter(|bound| self.exact && bound.proved)?;
        u64::try_from(bound.distance.as_constant()? / bound.step + 1).ok()
    }

    pub(super) fn counter_facts(&self, id: LoopId) -> Vec<Polynomial> {
        let counter = Symbol::Counter(id).into();
        let proved = self.bounds.iter().filter(|bound| bound.proved);
        proved.filter_map(|bound| bound.distance.plus_times(-bound.step, &counter)).collect()
    }
}

impl Evolution<'_> {
    pub fn trips(&self, id: LoopId) -> Rc<Trips> {
        let unknown = || Trips { most_back_edges: MOST_BACK_EDGES, bounds: Vec::new(), exact: false };
        let derive = || {
            let (control, mut trips) = (&self.control, unknown());
            let body = &control.loops[id];
            let exits: Vec<_> = control.loops.exits(&control.cfg, id).collect();
            for &(from, _) in exits.iter().filter(|_| body.reducible) {
                let always = body.latches.iter().all(|&latch| control.dominators.dominates(from, latch));
                let stay = control.cfg.successors[from].iter().find(|&&to| control.loops.contains(id, to));
                let comparisons =
                    stay.filter(|_| always).map(|&to| self.comparisons_on(from, to)).unwrap_or_default();
                let only_test = exits.len() == 1 && self.ends_in_comparison(from);
                for &comparison in &comparisons {
                    let Some((mut bound, mut most)) = self.bound(id, comparison) else { continue };
                    if let Some(distance) = (only_test && bound.must_hit && !bound.proved)
                        .then(|| self.forced_distance(id, comparison, bound.step))
                        .flatten()
                    {
                        most = most.min(self.range_at(&distance, body.header).max / bound.step);
                        bound = Bound { distance, proved: true, ..bound };
                    }
                    trips.most_back_edges = trips.most_back_edges.min(most.max(0));
                    // A distance beyond the counter's width is met on an earlier round.
                    let wide = |bits: u32| self.range_at(&bound.distance, body.header).max >= 1 << bits;
                    let sooner = bound.must_hit && self.bits(comparison.left).is_none_or(wide);
                    trips.exact = only_test && !sooner;
                    trips.bounds.push(bound);
                }
            }
            Some(Rc::new(trips))
        };
        self.memoized(&self.trips, id, || Rc::new(unknown()), derive)
    }

    /// Frequencies that heed the trip counts which are constant, or smaller than the usual guess.
    pub fn frequencies(&self) -> Frequencies {
        Frequencies::with_trips(self.program, &self.control.cfg, &self.control.loops, |id| {
            let trips = self.trips(id);
            trips.constant().or(trips.most_iterations().filter(|&most| most < Frequencies::USUAL_TRIPS))
        })
    }

    fn ends_in_comparison(&self, block: BlockId) -> bool {
        let end = &self.program[self.program.terminator(block)];
        matches!(end.operands[..], [Operand::Inst(test)] if matches!(self.program[test].op, Op::ICmp(_)))
    }

    /// The distance to a limit that a loop's only test must meet. A counter that cannot wrap and missed it
    /// would overflow or never stop, and the loop does nothing that could end the program first.
    fn forced_distance(&self, id: LoopId, stay: Comparison, step: i128) -> Option<Polynomial> {
        let program = self.program;
        let mut insts = program.insts_of(&self.control.loops[id].blocks).map(|inst| &program[inst]);
        let returns = |call: &Call| call.attributes.will_return && call.attributes.no_unwind;
        insts
            .all(|inst| !inst.flags.volatile && !inst.flags.atomic && inst.call().is_none_or(returns))
            .then_some(())?;
        [View::Signed, View::Unsigned].into_iter().find_map(|view| {
            let gap = self.form(stay.left, view)?.minus(&*self.form(stay.right, view)?)?;
            let (pace, start) = self.progression(&gap, id).filter(|exact| exact.0.abs() == step)?;
            start.scaled(-pace.signum())
        })
    }

    /// `(step, start)` of a form that is `start + step × counter`.
    fn progression(&self, form: &Polynomial, id: LoopId) -> Option<(i128, Polynomial)> {
        let (step, start) = form.linear_in(Symbol::Counter(id).into())?;
        self.is_invariant(&start, id).then_some((step.as_constant()?, start))
    }

    /// The bound of a loop that goes on only while `stay` holds, and the most back edges that it allows.
    fn bound(&self, id: LoopId, stay: Comparison) -> Option<(Bound, i128)> {
        let (header, bits) = (self.control.loops[id].header, self.bits(stay.left)?);
        let modular = |value| self.progression(&*self.form(value, View::Modular)?, id);
        if stay.predicate == Predicate::Ne {
            let gap = self.form(stay.left, View::Modular)?.minus(&*self.form(stay.right, View::Modular)?)?;
            let (step, start) = self.progression(&gap.wrapped(bits), id).filter(|(step, _)| *step != 0)?;
            // Any polynomial congruent to the distance will do, once it is known not to be negative.
            let distance = start.scaled(-step.signum())?;
            let step = step.abs();
            let unsigned = distance.substitute(|atom| match atom.symbol {
                Symbol::Signed(value) if self.bits(value) == Some(bits) => {
                    self.form(value, View::Unsigned).map(Rc::unwrap_or_clone)
                }
                _ => None,
            });
            let around = distance.as_constant().map(|constant| constant.rem_euclid(1 << bits).into());
            let candidates: Vec<_> = [around, Some(distance), unsigned].into_iter().flatten().collect();
            let proved = candidates.iter().find_map(|distance| {
                let facts = self.facts_at(header, &[distance]);
                let hits =
                    distance.constant % step == 0 && self.granularity(distance).is_multiple_of(step as u128);
                (hits && facts.proves(&distance.offset(step - 1)))
                    .then(|| (facts.simplified(distance), facts.range(distance).max / step))
            });
            // An odd step visits every value.
            let most = if step % 2 == 1 { (1 << bits) - 1 } else { MOST_BACK_EDGES };
            let most = proved.as_ref().map_or(most, |proved| proved.1.min(most));
            let (distance, proved) =
                proved.map_or_else(|| (candidates[0].clone(), false), |proved| (proved.0, true));
            return Some((Bound { distance, step, must_hit: true, proved }, most));
        }

        let (view, low, high, gap) = stay.ordering()?;
        let (rising, falling) = (modular(low)?, modular(high)?);
        let (moving, limit, step, start) = match (rising.0, falling.0) {
            (1.., 0) => (low, high, rising.0, rising.1),
            (0, ..0) => (high, low, falling.0, falling.1),
            _ => {
                // Both sides move, and their gap closes steadily only if neither wraps.
                let room = self.form(high, view)?.minus(&*self.form(low, view)?)?;
                let (step, start) = self.progression(&room, id).filter(|(step, _)| *step < 0)?;
                return Some(self.ordered_bound(id, &start.offset(-step - gap), -step));
            }
        };
        let limit = self.form(limit, view).filter(|limit| self.is_invariant(limit, id))?;
        // Without a promise from the flags, the counter must start within the view's limits and be unable
        // to step past them while the comparison holds.
        let limits = view.limits(bits);
        let reach =
            self.range_at(&limit, header).meet(limits).plus(Interval::exactly(step - gap * step.signum()));
        let unwrapped = if step > 0 { reach.max <= limits.max } else { reach.min >= limits.min };
        let start = match start.as_constant() {
            Some(start) if unwrapped => {
                Polynomial::from((start - limits.min).rem_euclid(1 << bits) + limits.min)
            }
            _ if unwrapped && self.range_at(&start, header).within(limits) => start,
            _ => self.progression(&*self.form(moving, view)?, id).filter(|exact| exact.0 == step)?.1,
        };
        let distance = limit.minus(&start)?.scaled(step.signum())?.offset(step.abs() - gap);
        Some(self.ordered_bound(id, &distance, step.abs()))
    }

    fn ordered_bound(&self, id: LoopId, distance: &Polynomial, step: i128) -> (Bound, i128) {
        let facts = self.facts_at(self.control.loops[id].header, &[distance]);
        let distance = facts.simplified(distance);
        let most = facts.range(&distance).max.div_euclid(step);
        (Bound { proved: facts.proves(&distance), distance, step, must_hit: false }, most)
    }
}
