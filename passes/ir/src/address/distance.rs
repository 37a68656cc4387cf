//! Whether two accesses from one base can touch the same byte, and how many iterations apart.
//!
//! The second access's offset is rewritten in the symbols as they stand when it runs: those that cannot
//! have changed since the first are shared, the carrying loop's counter has grown by a distance, and the
//! rest are new unknowns. The accesses are apart if the difference provably misses the window in which
//! they would overlap: by its range, its divisors or a symbolic bound. Offsets that may wrap are trusted
//! only while their difference is too small to go round the address space.

use std::rc::Rc;

use super::facts::Facts;
use super::{Atom, Evolution, Interval, Pointer, Polynomial, Symbol};
use crate::BlockId;
use crate::control::LoopId;

/// How two executions of instructions relate in time, within one call of their function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub enum Level {
    /// In the same iteration of every loop that holds both.
    SameIteration,
    /// In the same iteration of the loops around this one, and the second in a later iteration of it.
    CarriedBy(LoopId),
}

/// The bytes that an instruction in `block` touches.
#[derive(Clone, Debug)]
pub struct Bytes {
    pub pointer: Rc<Pointer>,
    pub block: BlockId,
    /// From the pointer: the first byte and the last.
    pub extent: Interval,
    /// How many there are from the pointer on, where that is a variable.
    pub length: Option<Rc<Polynomial>>,
}

impl Evolution<'_> {
    /// Whether `home` cannot run between two executions in `blocks` at `level`, so that both see the same
    /// value of anything defined there that they both use.
    pub fn is_steady(&self, home: BlockId, blocks: [BlockId; 2], level: Level) -> bool {
        let loops = &self.control.loops;
        match level {
            Level::CarriedBy(id) => !loops.contains(id, home),
            Level::SameIteration => loops
                .outwards(loops.innermost(home))
                .all(|id| loops.contains(id, blocks[0]) == loops.contains(id, blocks[1])),
        }
    }

    /// The carrying loop of `level`, then each loop inside it that holds both blocks.
    fn nest(&self, blocks: [BlockId; 2], level: Level) -> Vec<LoopId> {
        let (loops, Level::CarriedBy(carrier)) = (&self.control.loops, level) else { return Vec::new() };
        let common = loops.outwards(loops.common(blocks[0], blocks[1]));
        let mut nest: Vec<_> = common.take_while(|&id| loops.encloses(carrier, id)).collect();
        nest.reverse();
        nest
    }

    /// The iterations that can lie between executions of two blocks at `level`, for the carrying loop and
    /// each loop inside it that holds both. `None` if the loop never repeats.
    pub(crate) fn possible_distances(&self, blocks: [BlockId; 2], level: Level) -> Option<Vec<Interval>> {
        let nest = self.nest(blocks, level);
        let mut distances: Vec<_> = nest.iter().map(|&id| self.symbol_range(Symbol::Distance(id))).collect();
        distances.iter_mut().take(1).for_each(|carried| carried.min = 1);
        distances.iter().all(|distance| !distance.is_empty()).then_some(distances)
    }

    /// Those of the possible distances at which two accesses may overlap; `None` if they never do. They must
    /// have one base, which is steady at `level`.
    pub fn distances(&self, first: &Bytes, second: &Bytes, level: Level) -> Option<Vec<Interval>> {
        let blocks = [first.block, second.block];
        let (nest, mut distances) = (self.nest(blocks, level), self.possible_distances(blocks, level)?);
        let pair = Pair { evolution: self, first, second, level, nest: &nest };
        let (modular, exact) =
            (pair.offsets(|pointer| Some(&pointer.modular)), pair.offsets(|pointer| pointer.exact.as_ref()));
        for (offsets, wraps) in [(exact, false), (modular.filter(|_| modular != exact), true)] {
            if offsets.is_some_and(|offsets| pair.narrow(offsets, wraps, &mut distances) == Some(false)) {
                return None;
            }
        }
        Some(distances)
    }
}

struct Pair<'a> {
    evolution: &'a Evolution<'a>,
    first: &'a Bytes,
    second: &'a Bytes,
    level: Level,
    nest: &'a [LoopId],
}

impl<'a> Pair<'a> {
    fn offsets(&self, pick: impl Fn(&Pointer) -> Option<&Polynomial>) -> Option<[&'a Polynomial; 2]> {
        Some([pick(&self.first.pointer)?, pick(&self.second.pointer)?])
    }

    /// The atom as the second access sees it.
    fn later_atom(&self, atom: Atom) -> Atom {
        let blocks = [self.first.block, self.second.block];
        let home = self.evolution.home(atom.symbol);
        Atom { later: home.is_some_and(|home| !self.evolution.is_steady(home, blocks, self.level)), ..atom }
    }

    /// The form as the second access sees it, with distances for the counters of `related`.
    fn later(&self, form: &Polynomial, related: &[LoopId]) -> Option<Polynomial> {
        form.substitute(|atom| match atom.symbol {
            Symbol::Counter(id) if related.contains(&id) => {
                Polynomial::from(atom).plus(&Symbol::Distance(id).into())
            }
            _ => Some(self.later_atom(atom).into()),
        })
    }

    fn facts(&self, offsets: [&Polynomial; 2], carrier: &[LoopId]) -> Facts<'a> {
        let at = |bytes: &Bytes, offset| {
            let forms: Vec<_> = std::iter::once(offset).chain(bytes.length.as_deref()).collect();
            self.evolution.facts_at(bytes.block, &forms)
        };
        let (mut facts, second) = (at(self.first, offsets[0]), at(self.second, offsets[1]));
        for &(atom, range) in &second.ranges {
            facts.narrow(self.later_atom(atom), range);
        }
        let last_iteration = carrier.iter().filter_map(|&id| {
            let counter = Symbol::Counter(id);
            Polynomial::from(second.atom_range(counter.into()).max).minus(&counter.into()).map(Rc::new)
        });
        let relations: Vec<_> = last_iteration.chain(second.relations.iter().cloned()).collect();
        for fact in relations.iter().filter_map(|fact| self.later(fact, carrier)) {
            if !facts.relations.iter().any(|known| **known == fact) {
                facts.relations.push(Rc::new(fact));
            }
        }
        facts
    }

    /// Narrows `distances` to those at which the accesses may overlap, and says whether any is left.
    /// `None` when the polynomials grow too large to tell.
    fn narrow(&self, offsets: [&Polynomial; 2], wraps: bool, distances: &mut [Interval]) -> Option<bool> {
        let evolution = self.evolution;
        let bits = 8 * evolution.program.pointer_bytes as u32;
        let carrier = &self.nest[..self.nest.len().min(1)];
        let window = self.first.extent.plus(self.second.extent.negated());
        let gap = self.later(offsets[1], carrier)?.minus(offsets[0])?;
        let gap = if wraps { gap.wrapped(bits) } else { gap };
        let sized = self.first.length.is_none() && self.second.length.is_none();
        if let Some(gap) = gap.as_constant().filter(|_| sized && !wraps) {
            return Some(window.contains(gap));
        }

        let mut facts = self.facts(offsets, carrier);
        for (&id, &distance) in self.nest.iter().zip(&*distances) {
            facts.narrow(Symbol::Distance(id).into(), distance);
        }
        let gap = facts.simplified(&gap);
        let granularity = evolution.granularity(&gap);
        if wraps
            && !(facts.range(&gap).within(Interval::signed(bits)) && window.within(Interval::signed(bits)))
        {
            return Some(window.holds_residue(gap.constant, 1 << granularity.trailing_zeros().min(bits)));
        }
        let reachable = window.meet(facts.range(&gap));
        if reachable.is_empty()
            || !reachable.holds_residue(gap.constant, granularity)
            || self.apart(&gap, &facts, carrier)
        {
            return Some(false);
        }

        for (depth, &id) in self.nest.iter().enumerate() {
            let distance = Symbol::Distance(id).into();
            let gap = self.later(offsets[1], &self.nest[..=depth])?.minus(offsets[0])?;
            let gap = facts.simplified(&if wraps { gap.wrapped(bits) } else { gap });
            let (stride, rest) = gap.linear_in(distance)?;
            let trusted = !wraps || facts.range(&gap).within(Interval::signed(bits));
            if let Some(stride) = stride.as_constant().filter(|&stride| stride != 0 && trusted) {
                distances[depth] =
                    distances[depth].meet(window.plus(facts.range(&rest).negated()).solve(stride));
            } else if depth == 0 && stride.as_constant().is_none() {
                // With rows of unknown length, see whether only the next row can be meant.
                let mut farther = self.facts(offsets, carrier);
                farther.narrow(distance, Interval::at_least(2));
                if self.apart(&gap, &farther, carrier) {
                    distances[0] = distances[0].meet(Interval::at_most(1));
                }
            }
            if distances[depth].is_empty() {
                return Some(false);
            }
            facts.narrow(distance, distances[depth]);
        }
        Some(true)
    }

    /// Whether one access provably ends before the other begins.
    fn apart(&self, gap: &Polynomial, facts: &Facts, carrier: &[LoopId]) -> bool {
        let end =
            |bytes: &Bytes| bytes.length.as_deref().cloned().unwrap_or_else(|| (bytes.extent.max + 1).into());
        let second_after = || gap.offset(self.second.extent.min).minus(&end(self.first));
        let first_after =
            || gap.plus(&self.later(&end(self.second), carrier)?)?.offset(-self.first.extent.min).scaled(-1);
        second_after().is_some_and(|room| facts.proves(&room))
            || first_after().is_some_and(|room| facts.proves(&room))
    }
}
