//! If-conversion. A predicate says whether control that passes one block of the iteration passes a later one,
//! and `None` says that it always does. Conjunctions are selects, so a condition that was never reached may be poison.

use kerf_ir::{BinaryOp, BlockId, InstId, Op, Predicate};

use super::NodeId;
use super::convert::Converter;
use crate::walks::reachable;

impl Converter<'_> {
    /// `base` must dominate `block`.
    pub fn reach(&mut self, base: BlockId, block: BlockId) -> Option<NodeId> {
        if block == base {
            return None;
        }
        if let Some(&known) = self.reaches.get(&(base, block)) {
            return known;
        }
        let control = &self.evolution.control;
        let parent = control.dominators.parent(block).expect("the header dominates the block");
        let predicate = if parent != base {
            let (first, second) = (self.reach(base, parent), self.reach(parent, block));
            self.maker.and(first, second)
        } else if self.is_unavoidable(base, block) {
            None
        } else {
            let ways: Option<Vec<_>> =
                control.cfg.predecessors[block].iter().map(|&from| self.along(base, from, block)).collect();
            self.any(ways?)
        };
        self.reaches.insert((base, block), predicate);
        predicate
    }

    fn any(&mut self, conditions: Vec<NodeId>) -> Option<NodeId> {
        let (first, second) = conditions.split_at(conditions.len() / 2);
        if first.is_empty() {
            return second.first().copied();
        }
        let (first, second) = (self.any(first.to_vec())?, self.any(second.to_vec())?);
        Some(self.maker.binary(BinaryOp::Or, first, second))
    }

    /// Whether every way on from `base` meets `block` before it leaves the iteration.
    fn is_unavoidable(&self, base: BlockId, block: BlockId) -> bool {
        let control = &self.evolution.control;
        let leaves = |next: BlockId| next == self.shape.header || !control.loops.contains(self.id, next);
        let onwards = |next: BlockId| {
            let successors = control.cfg.successors[next].iter().copied();
            successors.filter(move |_| next != block && !leaves(next))
        };
        !reachable(control.cfg.successors[base].iter().copied(), onwards).into_iter().any(leaves)
    }

    /// Whether control that passes `base` takes the edge.
    pub fn along(&mut self, base: BlockId, from: BlockId, to: BlockId) -> Option<NodeId> {
        let (reached, taken) = (self.reach(base, from), self.branches_to(from, to));
        self.maker.and(reached, taken)
    }

    fn branches_to(&mut self, from: BlockId, to: BlockId) -> Option<NodeId> {
        let (end, successors) =
            (&self.program[self.program.terminator(from)], &self.program[from].successors);
        if successors.iter().all(|&successor| successor == to) {
            return None;
        }
        let (subject, first) = (self.value(end.operands[0]), successors[0] == to);
        let Op::Switch(cases) = &end.op else {
            return Some(if first { subject } else { self.maker.not(subject) });
        };
        // The default is taken when no case that leads elsewhere is.
        let cases = cases.iter().zip(&successors[1..]).filter(|case| (*case.1 == to) != first);
        let equals = |(&case, _)| {
            let case = self.value(case);
            self.maker.compare(Predicate::Eq, subject, case)
        };
        let matches = cases.map(equals).collect();
        let matched = self.any(matches)?;
        Some(if first { self.maker.not(matched) } else { matched })
    }

    /// A phi where ways meet, as selects.
    pub fn merge(&mut self, phi: InstId) -> NodeId {
        let (control, block) = (&self.evolution.control, self.program[phi].block);
        let base = control.dominators.parent(block).expect("the header dominates the block");
        let mut ways = control.cfg.predecessors[block].to_vec();
        ways.sort_by_key(|&from| control.cfg.rank(from));
        let ways: Vec<_> =
            ways.into_iter().map(|from| (from, self.value(self.program.incoming_from(phi, from)))).collect();
        // The value that comes by most ways needs no test.
        let popularity = |value: NodeId| ways.iter().filter(|way| way.1 == value).count();
        let usual =
            ways.iter().map(|way| way.1).min_by_key(|&value| (std::cmp::Reverse(popularity(value)), value));
        let usual = usual.expect("a block has a predecessor");
        ways.iter().filter(|way| way.1 != usual).fold(usual, |otherwise, &(from, value)| {
            match self.along(base, from, block) {
                Some(taken) => self.maker.select(taken, value, otherwise),
                None => value,
            }
        })
    }
}
