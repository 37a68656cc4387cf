//! Strength reduction: addresses that step through the loop become offsets from a pointer that is stepped.
//!
//! The analysis gives the step, and the constant distances between addresses. The first address is computed
//! before the loop by the loop's own instructions. That is right if the first iteration uses it too, or if it takes
//! only arithmetic as wide as a pointer, which cannot differ from the formula by wrapping.

use kerf_ir::address::{Bound, Polynomial, Symbol};
use kerf_ir::{BinaryOp, CastOp, Op, Operand};

use super::NodeId;
use super::convert::Converter;

pub(super) struct Stream {
    base: Operand,
    /// The offset from the base, in terms of the loop's counter.
    offset: Polynomial,
    pub start: NodeId,
    pub step: NodeId,
    /// One for each copy of the body, or one for all if their distances fit in an instruction.
    pub phis: Vec<NodeId>,
    /// Whether an access uses it in every iteration.
    pub certain: bool,
}

impl Converter<'_> {
    /// What an iteration adds to a form that is linear in this loop's counter.
    pub fn slope(&self, form: &Polynomial) -> Option<Polynomial> {
        let (slope, rest) = form.linear_in(Symbol::Counter(self.id).into())?;
        let steady =
            self.evolution.is_invariant(&slope, self.id) && self.evolution.is_invariant(&rest, self.id);
        (steady && slope.as_constant() != Some(0)).then_some(slope)
    }

    /// A polynomial in values from before the loop, as wide as a pointer.
    pub fn evaluate(&mut self, form: &Polynomial) -> Option<NodeId> {
        let bound = Bound { distance: form.clone(), step: 1, must_hit: false, proved: false };
        self.evolution.can_evaluate(&bound, self.id).then_some(())?;
        let word = self.maker.word;
        let mut sum = self.maker.number(word, form.constant as i64);
        for (atoms, coefficient) in form.terms() {
            let mut product = self.maker.number(word, coefficient as i64);
            for atom in atoms {
                let (Symbol::Signed(operand) | Symbol::Unsigned(operand)) = atom.symbol else { return None };
                self.program.type_of(operand).int_bits()?;
                let factor = self.value(operand);
                let factor = self.maker.resize(factor, word, matches!(atom.symbol, Symbol::Signed(_)));
                product = self.maker.binary(BinaryOp::Mul, factor, product);
            }
            sum = self.maker.binary(BinaryOp::Add, product, sum);
        }
        Some(sum)
    }

    /// An operand in the first iteration, and whether that is right even if the iteration does not use it.
    pub fn first(&mut self, operand: Operand) -> Option<(NodeId, bool)> {
        let Some(id) = self.inside(operand) else { return Some((self.value(operand), true)) };
        if let Some(&known) = self.firsts.get(&id) {
            return known;
        }
        let (program, word) = (self.program, self.maker.word);
        let inst = &program[id];
        let first = if inst.is_phi() {
            (inst.block == self.shape.header)
                .then(|| (self.value(self.program.incoming_from(id, self.shape.preheader)), true))
        } else {
            let operands: Option<Vec<_>> =
                self.operands(id).into_iter().map(|operand| self.first(operand)).collect();
            let modular = match inst.op {
                Op::Gep(_) | Op::Cast(CastOp::SExt | CastOp::ZExt) => true,
                Op::Binary(op) => {
                    let ring = matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Shl);
                    (ring || inst.flags.disjoint) && program[inst.ty].int_bits() == Some(word)
                }
                _ => false,
            };
            operands.and_then(|operands| {
                let (nodes, exact): (Vec<_>, Vec<_>) = operands.into_iter().unzip();
                Some((self.pure(id, &nodes)?, modular && !exact.contains(&false)))
            })
        };
        self.firsts.insert(id, first);
        first
    }

    /// A pointer as an offset from a stream, if it steps. `certain` says that every iteration accesses it.
    pub fn stream(&mut self, pointer: Operand, certain: bool) -> Option<NodeId> {
        self.inside(pointer).filter(|_| self.program.type_of(pointer).is_pointer())?;
        let form = self.evolution.pointer(pointer);
        let slope = self.slope(&form.modular).filter(|_| self.inside(form.base).is_none())?;
        let near = |(at, stream): (usize, &Stream)| {
            let gap = form.modular.minus(&stream.offset)?.as_constant()? as i64;
            (stream.base == form.base && self.maker.is_immediate(gap.saturating_mul(2))).then_some((at, gap))
        };
        let (at, gap) = match self.streams.iter().enumerate().find_map(near) {
            Some(found) => found,
            None => {
                let start = self.first(pointer).filter(|first| certain || first.1)?.0;
                let step = self.evaluate(&slope)?;
                let phis = self.stepped(start, step);
                self.streams.push(Stream {
                    base: form.base,
                    offset: form.modular.clone(),
                    start,
                    step,
                    phis,
                    certain,
                });
                (self.streams.len() - 1, 0)
            }
        };
        let stream = &mut self.streams[at];
        stream.certain |= certain;
        Some(match (stream.phis.get(self.copy as usize), self.maker.constant(stream.step)) {
            (None, Some((_, step))) => self.maker.offset(stream.phis[0], gap + step * i64::from(self.copy)),
            _ => self.maker.offset(stream.phis[self.copy as usize], gap),
        })
    }

    fn stepped(&mut self, start: NodeId, step: NodeId) -> Vec<NodeId> {
        let (maker, unroll) = (&mut self.maker, i64::from(self.unroll));
        let shared =
            maker.constant(step).is_some_and(|(_, step)| maker.is_immediate(step.saturating_mul(2 * unroll)));
        let phi = |copy: i64| {
            let start = if copy == 0 { start } else { maker.index(start, step, copy) };
            let phi = maker.phi(start);
            let next = maker.index(phi, step, unroll);
            maker.close(phi, next);
            phi
        };
        (0..if shared { 1 } else { unroll }).map(phi).collect()
    }
}
