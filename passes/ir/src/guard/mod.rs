//! Code that runs before a loop: its trip count, and the test that its accesses do not overlap.
//!
//! Tests that are nearly the same are merged by widening their sweeps, which can only make one fail more often.

mod emit;

pub use emit::Emitter;

use crate::address::{Bound, Evolution, OverlapTest, Polynomial, Sweep, Symbol};
use crate::control::LoopId;

/// Sweeps that differ by no more bytes than this, as those of an unrolled loop do, are tested as one.
const NEAR: u128 = 4096;
/// A loop's counter is a natural number of this many bits.
const COUNTER_BITS: u32 = 63;

/// Overlap tests that can all be made before one loop.
#[derive(Clone, Debug, Default)]
pub struct Guard {
    tests: Vec<OverlapTest>,
}

impl Guard {
    pub fn len(&self) -> usize {
        self.tests.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tests.is_empty()
    }

    pub fn tests(&self) -> &[OverlapTest] {
        &self.tests
    }

    /// Whether the guard passes only if the test does.
    pub fn implies(&self, test: &OverlapTest) -> bool {
        self.tests.iter().any(|known| {
            let mut widened = known.clone();
            absorb(&mut widened, test) && widened.sweeps == known.sweeps
        })
    }

    /// Adds tests that [`Evolution::can_test`] accepts.
    pub fn add(&mut self, tests: impl IntoIterator<Item = OverlapTest>) {
        for test in tests {
            if !self.tests.iter_mut().any(|known| absorb(known, &test)) {
                self.tests.push(test);
            }
        }
    }
}

/// Widens `known` to imply `test` too, if the two are nearly the same.
fn absorb(known: &mut OverlapTest, test: &OverlapTest) -> bool {
    let hull = |own: &Sweep, other: &Sweep| {
        let gap = |own: &Polynomial, other: &Polynomial| {
            other.minus(own)?.as_constant().filter(|gap| gap.unsigned_abs() <= NEAR)
        };
        let (first, last) = (gap(&own.first, &other.first)?, gap(&own.last, &other.last)?);
        Some(Sweep { first: own.first.offset(first.min(0)), last: own.last.offset(last.max(0)) })
    };
    let both = |at: usize| {
        Some([hull(&known.sweeps[0], &test.sweeps[at])?, hull(&known.sweeps[1], &test.sweeps[1 - at])?])
    };
    // Two sweeps of one array may be apart only narrowly.
    let one_array =
        known.sweeps[0].first.minus(&known.sweeps[1].first).is_some_and(|gap| gap.as_constant().is_some());
    let same_loops = |one: &OverlapTest, other: &OverlapTest| {
        one.bounds.iter().all(|own| other.bounds.iter().any(|theirs| own.0 == theirs.0))
    };
    let fits = |sweeps: &[Sweep; 2]| !one_array || *sweeps == known.sweeps;
    let merged = both(0).or_else(|| both(1)).filter(fits);
    match merged.filter(|_| same_loops(known, test) && same_loops(test, known)) {
        Some(sweeps) => known.sweeps = sweeps,
        None => return false,
    }
    true
}

impl Evolution<'_> {
    /// Whether a symbol has a value in the loop's preheader that LCSSA form lets code there use.
    fn is_available(&self, symbol: Symbol, id: LoopId) -> bool {
        let (loops, header) = (&self.control.loops, self.control.loops[id].header);
        let Some(home) = self.home(symbol) else { return !matches!(symbol, Symbol::Distance(_)) };
        let around = |outer| outer != id && loops.encloses(outer, id) && loops[outer].reducible;
        loops.innermost(home).is_none_or(around) && self.control.dominators.dominates(home, header)
    }

    /// Whether [`Emitter::wrapping`] can evaluate the polynomial before the loop.
    pub fn can_compute(&self, form: &Polynomial, id: LoopId) -> bool {
        form.atoms().all(|atom| self.is_available(atom.symbol, id))
    }

    /// Whether [`Emitter::back_edges`] can evaluate the bound before the loop.
    pub fn can_evaluate(&self, bound: &Bound, id: LoopId) -> bool {
        bound.step < 1 << COUNTER_BITS && self.can_compute(&bound.distance, id)
    }

    /// Whether [`Emitter::guard`] can make the test before the loop.
    pub fn can_test(&self, test: &OverlapTest, id: LoopId) -> bool {
        let bounded = |symbol| test.bounds.iter().any(|bound| Symbol::Counter(bound.0) == symbol);
        let mut atoms = test.sweeps.iter().flat_map(|sweep| sweep.first.atoms().chain(sweep.last.atoms()));
        test.bounds.iter().all(|bound| self.can_evaluate(&bound.1, id))
            && atoms.all(|atom| bounded(atom.symbol) || self.is_available(atom.symbol, id))
    }
}
