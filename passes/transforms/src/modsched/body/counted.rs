//! Loops whose only exit compares a counter with a limit. Their trip count is computed beforehand, in the counter's
//! own arithmetic and with a test that it does not wrap, so that the body can be unrolled, the prologue needs no
//! exits, and the exit test can move to a pointer.

use kerf_ir::address::View;
use kerf_ir::{BinaryOp, InstId, Op, Operand, Predicate};

use super::convert::Converter;
use super::{Count, Kind, NodeId};

/// The loop goes on while `counter` stands in this relation to `limit`.
struct Test {
    predicate: Predicate,
    counter: Operand,
    limit: Operand,
    step: i64,
    bits: u32,
}

impl Converter<'_> {
    fn test(&self) -> Option<Test> {
        use Predicate::*;
        let (program, latch) = (self.program, self.shape.latch);
        let end = &program[program.terminator(latch)];
        let ([(from, _)], Op::Br, &[Operand::Inst(test)]) =
            (&self.shape.exits[..], &end.op, &end.operands[..])
        else {
            return None;
        };
        let (&Op::ICmp(predicate), &[left, right]) = (&program[test].op, &program[test].operands[..]) else {
            return None;
        };
        let predicate =
            if program[latch].successors[0] == self.shape.header { predicate } else { predicate.negated() };
        let (predicate, counter, limit) = match self.inside(right) {
            None => (predicate, left, right),
            Some(_) => (predicate.swapped(), right, left),
        };
        let bits = program.type_of(counter).int_bits().unwrap_or(self.maker.word);
        let step = self.slope(&*self.evolution.form(counter, View::Modular)?)?.as_constant()?;
        let closes = match predicate {
            Eq => false,
            Ne => true,
            Ult | Ule | Slt | Sle => step > 0,
            Ugt | Uge | Sgt | Sge => step < 0,
        };
        let counts = *from == latch
            && self.inside(limit).is_none()
            && closes
            && bits > 2
            && step.abs() < 1 << (bits - 2);
        counts.then_some(Test { predicate, counter, limit, step: step as i64, bits })
    }

    fn as_integer(&mut self, node: NodeId, like: Operand) -> NodeId {
        let is_pointer = self.program.type_of(like).is_pointer();
        if is_pointer {
            self.maker.make(Kind::Address { bits: self.maker.word }, None, &[node])
        } else {
            node
        }
    }

    fn divide(&mut self, bits: u32, value: NodeId, divisor: i64) -> NodeId {
        match divisor.count_ones() {
            1 => self.maker.with_number(BinaryOp::LShr, bits, value, divisor.trailing_zeros().into()),
            _ => self.maker.with_number(BinaryOp::UDiv, bits, value, divisor),
        }
    }

    /// `start + times × step`, in the type of `like`. The other two are as wide as a pointer.
    fn advanced(&mut self, start: NodeId, like: Operand, times: NodeId, step: NodeId) -> NodeId {
        let gain = self.maker.binary(BinaryOp::Mul, times, step);
        let Some(bits) = self.program.type_of(like).int_bits() else {
            return self.maker.index(start, gain, 1);
        };
        let gain = self.maker.resize(gain, bits, false);
        self.maker.binary(BinaryOp::Add, start, gain)
    }

    /// The back edges that the source loop takes, as wide as a pointer, and the condition on which that is so.
    fn back_edges(&mut self, test: &Test, first: NodeId) -> (NodeId, Option<NodeId>) {
        use Predicate::*;
        let (&Test { predicate, step, bits, .. }, limit) = (test, self.value(test.limit));
        let [first, limit] = [first, limit].map(|node| self.as_integer(node, test.counter));
        let (low, high) = if step > 0 { (first, limit) } else { (limit, first) };
        let gap = self.maker.binary(BinaryOp::Sub, high, low);
        let strict = matches!(predicate, Ult | Slt | Ugt | Sgt);
        let passed = self.maker.with_number(BinaryOp::Add, bits, gap, -i64::from(strict));
        let steps = self.divide(bits, passed, step.abs());
        let count = self.maker.with_number(BinaryOp::Add, bits, steps, i64::from(predicate != Ne));
        // A counter that wrapped, or missed its limit, would not stop where it is reckoned to.
        let gain = self.maker.with_number(BinaryOp::Mul, bits, count, step);
        let last = self.maker.binary(BinaryOp::Add, first, gain);
        let may_miss = step.abs() > 1 || !strict && predicate != Ne;
        let stops = may_miss.then(|| self.maker.compare(predicate.negated(), last, limit));
        let begins = (predicate != Ne).then(|| self.maker.compare(predicate, first, limit));
        (self.maker.resize(count, self.maker.word, false), self.maker.and(begins, stops))
    }

    /// The exit test and the count of a counted loop. `carried` is what the last copy gives the header's phis.
    pub fn count(&mut self, carried: &[NodeId]) -> Option<(NodeId, Count)> {
        let (test, word, unroll) = (self.test()?, self.maker.word, i64::from(self.unroll));
        let first = self.first(test.counter)?.0;
        let (back_edges, holds) = self.back_edges(&test, first);
        let trips = self.maker.with_number(BinaryOp::Add, word, back_edges, 1);
        let groups = self.divide(word, trips, unroll);
        let done = self.maker.with_number(BinaryOp::Mul, word, groups, unroll);

        let mut streams = self.streams.iter().filter(|stream| stream.certain);
        let stream = streams
            .find_map(|stream| Some((stream.phis[0], stream.start, self.maker.constant(stream.step)?.1)));
        let all = u64::MAX >> (64 - word);
        let (moving, end, most_groups) =
            match stream.filter(|_| !self.program.type_of(test.counter).is_pointer()) {
                // The pointer must not come round to its end early.
                Some((phi, start, step)) => {
                    let next = self.maker.offset(phi, step.wrapping_mul(unroll));
                    (next, self.maker.index(start, done, step), all / step.unsigned_abs() / unroll as u64)
                }
                None => {
                    let (times, step) = (
                        self.maker.with_number(BinaryOp::Add, word, done, -1),
                        self.maker.number(word, test.step),
                    );
                    (self.value(test.counter), self.advanced(first, test.counter, times, step), all)
                }
            };
        let again = self.maker.compare(Predicate::Ne, moving, end);
        let remainder = (unroll > 1).then(|| {
            let phis: Vec<_> = self.program.phis(self.shape.header).collect();
            let resumed = phis
                .into_iter()
                .zip(carried)
                .map(|(phi, &next)| self.after(phi, done).unwrap_or(next))
                .collect();
            (self.maker.compare(Predicate::Ne, done, trips), resumed)
        });
        Some((again, Count { holds, groups, most_groups, remainder }))
    }

    /// A phi that steps, after `times` iterations, so that the loop need not keep it.
    fn after(&mut self, phi: InstId, times: NodeId) -> Option<NodeId> {
        let phi = Operand::Inst(phi);
        let slope = self.slope(&*self.evolution.form(phi, View::Modular)?)?;
        let (start, step) = (self.first(phi)?.0, self.evaluate(&slope)?);
        Some(self.advanced(start, phi, times, step))
    }
}
