//! Cursors: pointers and counters that move one way by varying amounts, as in `if (keep) *out++ = x`.
//!
//! A cursor is a web of phis and selects, each of which takes another's value plus a step that cannot wrap.
//! If no step goes backwards, a later iteration's cursor has gained at least the shortest path through the
//! web: from the first access round to the header's phi, and from there to the second access. The first
//! part counts only the edges that can follow that access, so it includes the step that goes with it.

use std::cell::Cell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Bytes, Evolution, Interval, Polynomial, Symbol, View};
use crate::control::LoopId;
use crate::{BlockId, InstId, Op, Operand};

/// A walk through a web gives up after this many links.
const MOST_LINKS: usize = 192;

/// One way for a cursor to get its value: from `source` plus `step`, at the end of `from`.
pub(super) struct Link {
    from: BlockId,
    /// `None` if the value is no cursor of the loop.
    source: Option<(Symbol, Interval)>,
}

/// An address as `scale × cursor + fixed + moving`, of which `fixed` is the same throughout the loop.
struct Position {
    cursor: Symbol,
    scale: i128,
    fixed: Polynomial,
    moving: Interval,
}

/// A walk back through a web whose steps all go in `direction`, 1 or -1.
struct Walk<'a> {
    evolution: &'a Evolution<'a>,
    id: LoopId,
    direction: i128,
}

impl Evolution<'_> {
    /// Whether a cursor has taken `second`, in any later iteration of the loop, past the bytes of `first`.
    /// `follows` accepts every block whose end can be reached from `first` within the iteration.
    pub(crate) fn has_moved_on(
        &self,
        first: &Bytes,
        second: &Bytes,
        id: LoopId,
        follows: impl Fn(BlockId) -> bool,
    ) -> bool {
        let Some((from, to)) =
            self.position(first, id).and_then(|from| Some((from, self.position(second, id)?)))
        else {
            return false;
        };
        let fixed_gap = to.fixed.minus(&from.fixed).and_then(|gap| gap.as_constant());
        let Some(fixed_gap) = fixed_gap.filter(|_| from.scale == to.scale) else { return false };
        let gap = to.moving.plus(from.moving.negated()).plus(Interval::exactly(fixed_gap));
        [1, -1].into_iter().any(|direction| {
            let gain =
                Walk { evolution: self, id, direction }.gain(from.cursor, first.block, to.cursor, &follows);
            gain.is_some_and(|gain| {
                let moved = Interval::at_least(gain).times(Interval::exactly(direction * from.scale));
                !gap.plus(moved).contains(0)
            })
        })
    }

    /// The phi or select in the loop that a symbol stands for.
    fn cursor(&self, symbol: Symbol, id: LoopId) -> Option<InstId> {
        let (Symbol::Signed(Operand::Inst(inst)) | Symbol::Unsigned(Operand::Inst(inst))) = symbol else {
            return None;
        };
        let chooses = matches!(self.program[inst].op, Op::Phi(_) | Op::Select);
        (chooses && self.control.loops.contains(id, self.program[inst].block)).then_some(inst)
    }

    /// `(cursor, scale, rest)`. A pointer is likelier to be the cursor than an index from it.
    fn split(&self, form: &Polynomial, id: LoopId) -> Option<(Symbol, i128, Polynomial)> {
        let cursors = form.atoms().filter_map(|atom| Some((atom, self.cursor(atom.symbol, id)?)));
        let (atom, _) = cursors.min_by_key(|&(_, inst)| !self.program[self.program[inst].ty].is_pointer())?;
        let (scale, rest) = form.linear_in(atom)?;
        Some((atom.symbol, scale.as_constant()?, rest))
    }

    fn position(&self, bytes: &Bytes, id: LoopId) -> Option<Position> {
        let (base, offset) = (Symbol::Unsigned(bytes.pointer.base), bytes.pointer.exact.as_ref()?);
        let mut symbols = offset.atoms().map(|atom| atom.symbol).chain([base]);
        (self.control.loops[id].reducible && symbols.any(|symbol| self.cursor(symbol, id).is_some()))
            .then_some(())?;
        let (cursor, scale, rest) = self.split(&offset.plus(&base.into())?, id)?;
        let fixed =
            rest.substitute(|atom| (!self.is_invariant(&atom.into(), id)).then(Polynomial::default))?;
        let moving = self.range_at(&rest.minus(&fixed)?, bytes.block).plus(bytes.extent);
        Some(Position { cursor, scale, fixed, moving })
    }

    fn links(&self, cursor: Symbol, inst: InstId, id: LoopId) -> Rc<[Link]> {
        let view = if matches!(cursor, Symbol::Signed(_)) { View::Signed } else { View::Unsigned };
        let link = |(value, from)| {
            let parts =
                self.form(value, view).and_then(|form| self.split(&form, id)).filter(|parts| parts.1 == 1);
            Link { from, source: parts.map(|(source, _, step)| (source, self.range_at(&step, from))) }
        };
        let inst = &self.program[inst];
        let unknown = || Rc::from([Link { from: inst.block, source: None }]);
        self.memoized(&self.links, (cursor, id), unknown, || {
            let choices =
                inst.operands.iter().skip(1).filter(|_| !inst.is_phi()).map(|&value| (value, inst.block));
            let inside = inst.incoming().filter(|&(_, from)| self.control.loops.contains(id, from));
            (inst.operands.len() <= MOST_LINKS).then(|| choices.chain(inside).map(link).collect())
        })
    }
}

/// What a walk does at a cursor.
struct Turn {
    /// A path may begin here.
    begins: bool,
    /// A path may come from further back.
    continues: bool,
}

impl Walk<'_> {
    /// The least that `to` in a later iteration can be ahead of `from` as it stood in `block`.
    fn gain(
        &self,
        from: Symbol,
        block: BlockId,
        to: Symbol,
        follows: impl Fn(BlockId) -> bool,
    ) -> Option<i128> {
        let (program, control) = (self.evolution.program, &self.evolution.control);
        let in_header =
            |inst: InstId| program[inst].is_phi() && program[inst].block == control.loops[self.id].header;
        let head = Cell::new(None);
        let to_header = |cursor, inst| {
            let begins = in_header(inst);
            let same = !begins || head.replace(Some(cursor)).is_none_or(|known| known == cursor);
            same.then_some(Turn { begins, continues: !begins })
        };
        let from_header = self.shortest(to, false, |_| true, to_header)?;
        let head = head.get()?;
        // The iterations in between lose nothing.
        self.shortest(head, true, |_| true, to_header)?;
        // A phi that does not dominate the block runs again before any later use of it. One that does may
        // still hold an older value, of which nothing is known.
        let since = |cursor, inst: InstId| {
            let home = program[inst].block;
            if cursor == from {
                let repeats = control.loops.innermost(home) != Some(self.id);
                return Some(Turn { begins: true, continues: repeats });
            }
            let stale = program[inst].is_phi() && control.dominators.dominates(home, block);
            (!stale).then_some(Turn { begins: false, continues: true })
        };
        Some(self.shortest(head, true, follows, since)? + from_header)
    }

    /// The least sum of steps on a path that ends at `end`, which takes at least one link if `goes_round`.
    /// `None` if a path has a step backwards or leaves the web.
    fn shortest(
        &self,
        end: Symbol,
        goes_round: bool,
        follows: impl Fn(BlockId) -> bool,
        turn_at: impl Fn(Symbol, InstId) -> Option<Turn>,
    ) -> Option<i128> {
        let (mut pending, mut best) = (vec![(end, 0, goes_round)], FxHashMap::default());
        let (mut least, mut budget) = (None::<i128>, MOST_LINKS);
        while let Some((cursor, sum, passes)) = pending.pop() {
            let inst = self.evolution.cursor(cursor, self.id)?;
            if !passes {
                if best.get(&cursor).is_some_and(|&known| known <= sum) {
                    continue;
                }
                best.insert(cursor, sum);
                let turn = turn_at(cursor, inst)?;
                if turn.begins {
                    least = Some(least.map_or(sum, |least| least.min(sum)));
                }
                if !turn.continues {
                    continue;
                }
            }
            let is_phi = self.evolution.program[inst].is_phi();
            for link in self.evolution.links(cursor, inst, self.id).iter() {
                budget = budget.checked_sub(1)?;
                let (source, step) = link.source?;
                let step = step.times(Interval::exactly(self.direction)).min;
                if !is_phi || follows(link.from) {
                    pending.push((source, sum + (step >= 0).then_some(step.min(1 << 64))?, false));
                }
            }
        }
        least
    }
}
