//! The run-time test under which two accesses never meet in one run of a loop.
//!
//! An address that is linear in each counter is extreme at a first or last iteration, so its bytes lie
//! between two polynomials that can be evaluated before the loop. They are mathematical integers, to be
//! evaluated in a type wide enough; the test also demands that they fit the address space, which shows
//! that the real addresses do not wrap.

use super::{Bound, Bytes, Evolution, Interval, Polynomial, Symbol};
use crate::control::LoopId;

/// The addresses that an access sweeps, from `first` to `last` inclusive. In these a loop's counter
/// stands for its last value, which the test's bounds give.
#[derive(Clone, Debug, PartialEq)]
pub struct Sweep {
    pub first: Polynomial,
    pub last: Polynomial,
}

/// The accesses are independent if each bound's conditions hold and the sweeps are disjoint ranges of
/// addresses.
#[derive(Clone, Debug)]
pub struct OverlapTest {
    pub sweeps: [Sweep; 2],
    pub bounds: Vec<(LoopId, Bound)>,
}

impl Evolution<'_> {
    pub fn overlap_test(&self, id: LoopId, first: &Bytes, second: &Bytes) -> Option<OverlapTest> {
        let mut bounds = Vec::new();
        let sweeps = [self.sweep(id, first, &mut bounds)?, self.sweep(id, second, &mut bounds)?];
        self.unless_hopeless(OverlapTest { sweeps, bounds })
    }

    /// The weaker test under which `second` meets `first` in no later iteration, for accesses that move in step.
    /// They then meet in some two iterations only if they do with `first` in the loop's first, so that is all of
    /// `first` that the test covers. It passes for an array that is updated in place.
    pub fn carried_test(&self, id: LoopId, first: &Bytes, second: &Bytes) -> Option<OverlapTest> {
        let counter = Symbol::Counter(id).into();
        let [step, other] =
            [first, second].map(|bytes| bytes.pointer.modular.linear_in(counter)?.0.as_constant());
        let is_fixed = first.length.is_none() && second.length.is_none();
        let step = step.filter(|&step| step != 0 && Some(step) == other && is_fixed)?;
        let OverlapTest { sweeps: [early, mut late], bounds } = self.overlap_test(id, first, second)?;
        let early =
            Sweep { first: early.first.linear_in(counter)?.1, last: early.last.linear_in(counter)?.1 };
        let start = if step > 0 { &mut late.first } else { &mut late.last };
        *start = start.offset(step);
        self.unless_hopeless(OverlapTest { sweeps: [early, late], bounds })
    }

    /// A test that can never pass is none.
    fn unless_hopeless(&self, test: OverlapTest) -> Option<OverlapTest> {
        let sweeps = &test.sweeps;
        let reaches = |from: &Sweep, to: &Sweep| {
            let gap = from.last.minus(&to.first);
            gap.is_some_and(|gap| gap.range(|atom| self.symbol_range(atom.symbol)).min >= 0)
        };
        let hopeless = reaches(&sweeps[0], &sweeps[1]) && reaches(&sweeps[1], &sweeps[0]);
        (!hopeless).then_some(test)
    }

    fn sweep(&self, id: LoopId, bytes: &Bytes, bounds: &mut Vec<(LoopId, Bound)>) -> Option<Sweep> {
        let loops = &self.control.loops;
        let start = bytes.pointer.modular.plus(&Symbol::Unsigned(bytes.pointer.base).into())?;
        let end = match &bytes.length {
            Some(length) => start.plus(length)?.offset(-1),
            None => bytes.extent.within(Interval::signed(32)).then(|| start.offset(bytes.extent.max))?,
        };
        let mut extreme = |address: Polynomial, direction: i128| {
            let mut extreme = Polynomial::from(address.constant);
            for (atoms, coefficient) in address.terms() {
                let term = atoms
                    .iter()
                    .try_fold(Polynomial::from(coefficient), |term, &atom| term.times(&atom.into()))?;
                if self.is_invariant(&term, id) {
                    extreme = extreme.plus(&term)?;
                    continue;
                }
                let counter = *atoms.last()?;
                let Symbol::Counter(inner) = counter.symbol else { return None };
                let slope = term
                    .linear_in(counter)?
                    .0
                    .scaled(direction)
                    .filter(|slope| self.is_invariant(slope, id))?;
                let slope = self.range_at(&slope, loops[id].header);
                if slope.max <= 0 {
                    continue;
                }
                (slope.min >= 0).then_some(())?;
                let bound = self
                    .trips(inner)
                    .bounds
                    .iter()
                    .find(|bound| self.is_invariant(&bound.distance, id))?
                    .clone();
                if bounds.iter().all(|known| known.0 != inner) {
                    bounds.push((inner, bound));
                }
                extreme = extreme.plus(&term)?;
            }
            Some(extreme)
        };
        Some(Sweep { first: extreme(start.offset(bytes.extent.min), -1)?, last: extreme(end, 1)? })
    }

    pub fn show_bound(&self, bound: &Bound) -> String {
        match bound.distance.divided(bound.step) {
            Some(quotient) => self.show(&quotient),
            None => format!("({})/{}", self.show(&bound.distance), bound.step),
        }
    }

    pub fn show_overlap_test(&self, test: &OverlapTest) -> String {
        let [first, second] = test
            .sweeps
            .each_ref()
            .map(|sweep| format!("[{}, {}]", self.show(&sweep.first), self.show(&sweep.last)));
        let mut text = format!("{first} and {second} are disjoint");
        for (position, (id, bound)) in test.bounds.iter().enumerate() {
            let joint = if position == 0 { ", where" } else { " and" };
            text += &format!("{joint} i{} = {}", id.0, self.show_bound(bound));
            text += if bound.proved { "" } else { " is a natural number" };
        }
        text
    }
}
