//! An interpreter for the generated nests, which follows LLVM's rules for wrapping and poison.

use std::collections::HashMap;

use fastrand::Rng;
use kerf_ir::address::{Interval, Polynomial, Symbol};
use kerf_ir::control::{LoopForest, LoopId};
use kerf_ir::{BinaryOp, BlockId, CastOp, Flags, Gep, InstId, Op, Operand, Predicate, Program};

const MOST_STEPS: usize = 2500;

/// Where a run stands in one loop: which entry into it this is, and the back edges taken since.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Iteration {
    pub entry: usize,
    pub counter: i128,
}

pub struct State<'p> {
    program: &'p Program,
    /// As signed numbers. Poison is absent.
    values: HashMap<Operand, i128>,
    pub iterations: Vec<Iteration>,
}

pub enum Event {
    Ran(InstId),
    Entered(LoopId),
    Left(LoopId),
}

fn wrap(value: i128, bits: u32) -> i128 {
    value << (128 - bits) >> (128 - bits)
}

impl<'p> State<'p> {
    pub fn bits(&self, value: Operand) -> u32 {
        self.program.type_of(value).int_bits().unwrap_or(8 * self.program.pointer_bytes as u32)
    }

    pub fn signed(&self, value: Operand) -> Option<i128> {
        self.program.int(value).map(i128::from).or_else(|| self.values.get(&value).copied())
    }

    pub fn unsigned(&self, value: Operand) -> Option<i128> {
        Some(self.signed(value)?.rem_euclid(1 << self.bits(value)))
    }

    /// `None` if it holds poison or is too large.
    pub fn evaluate(&self, form: &Polynomial, counter: impl Fn(LoopId) -> Option<i128>) -> Option<i128> {
        form.terms().try_fold(form.constant, |sum, (atoms, coefficient)| {
            sum.checked_add(atoms.iter().try_fold(coefficient, |product, atom| {
                product.checked_mul(match atom.symbol {
                    Symbol::Signed(value) => self.signed(value)?,
                    Symbol::Unsigned(value) => self.unsigned(value)?,
                    Symbol::Counter(id) => counter(id)?,
                    Symbol::Distance(_) => panic!("only a pair of accesses has distances"),
                })
            })?)
        })
    }

    pub fn now(&self, form: &Polynomial) -> Option<i128> {
        self.evaluate(form, |id| Some(self.iterations[id.0 as usize].counter))
    }

    fn address(&self, gep: &Gep, flags: Flags, operands: &[Operand]) -> Option<i128> {
        let (bits, base) = (self.bits(operands[0]), self.unsigned(operands[0])?);
        let (scale, index) = match operands.get(1) {
            Some(&index) => (gep.scales[0]?.into(), self.signed(index)?),
            None => (1, gep.offset.into()),
        };
        let offset = index * scale;
        let fits =
            Interval::signed(bits).contains(offset) && Interval::unsigned(bits).contains(base + offset);
        let forwards = offset >= 0 && Interval::unsigned(bits).contains(base + offset);
        ((fits || !flags.no_signed_wrap) && (forwards || !flags.no_unsigned_wrap)).then_some(base + offset)
    }

    fn compute(&self, id: InstId) -> Option<i128> {
        let (inst, bits) = (&self.program[id], self.bits(Operand::Inst(id)));
        let (signed, unsigned) =
            (|at: usize| self.signed(inst.operands[at]), |at: usize| self.unsigned(inst.operands[at]));
        let flagged = |operation: &dyn Fn(i128, i128) -> i128, last: usize| {
            let (as_signed, as_unsigned) =
                (operation(signed(0)?, signed(last)?), operation(unsigned(0)?, unsigned(last)?));
            let broken = inst.flags.no_signed_wrap && !Interval::signed(bits).contains(as_signed)
                || inst.flags.no_unsigned_wrap && !Interval::unsigned(bits).contains(as_unsigned);
            (!broken).then_some(as_signed)
        };
        let shift = || unsigned(1).filter(|&by| by < bits.into());
        match inst.op {
            Op::Binary(BinaryOp::Add) => flagged(&|left, right| left + right, 1),
            Op::Binary(BinaryOp::Sub) => flagged(&|left, right| left - right, 1),
            Op::Binary(BinaryOp::Mul) => flagged(&i128::saturating_mul, 1),
            Op::Binary(BinaryOp::Shl) => shift().and_then(|by| flagged(&|value, _| value << by, 0)),
            Op::Binary(BinaryOp::LShr) => Some(unsigned(0)? >> shift()?),
            Op::Binary(BinaryOp::AShr) => Some(signed(0)? >> shift()?),
            Op::Binary(BinaryOp::UDiv) => Some(unsigned(0)? / unsigned(1)?),
            Op::Binary(BinaryOp::URem) => Some(unsigned(0)? % unsigned(1)?),
            Op::Binary(BinaryOp::SDiv) => {
                Some(signed(0)? / signed(1)?).filter(|&value| value == wrap(value, bits))
            }
            Op::Binary(BinaryOp::SRem) => Some(signed(0)? % signed(1)?),
            Op::Binary(BinaryOp::And) => Some(signed(0)? & signed(1)?),
            Op::Binary(BinaryOp::Xor) => Some(signed(0)? ^ signed(1)?),
            Op::Binary(BinaryOp::Or) => {
                (!inst.flags.disjoint || signed(0)? & signed(1)? == 0).then_some(signed(0)? | signed(1)?)
            }
            Op::Cast(CastOp::Trunc) => flagged(&|value, _| value, 0),
            Op::Cast(CastOp::SExt) => signed(0),
            Op::Cast(CastOp::ZExt) => {
                unsigned(0).filter(|_| !inst.flags.non_negative || signed(0) >= Some(0))
            }
            Op::ICmp(predicate) => {
                let (as_signed, as_unsigned) = (signed(0)?.cmp(&signed(1)?), unsigned(0)?.cmp(&unsigned(1)?));
                Some(i128::from(match predicate {
                    Predicate::Eq => as_signed.is_eq(),
                    Predicate::Ne => as_signed.is_ne(),
                    Predicate::Slt => as_signed.is_lt(),
                    Predicate::Sle => as_signed.is_le(),
                    Predicate::Sgt => as_signed.is_gt(),
                    Predicate::Sge => as_signed.is_ge(),
                    Predicate::Ult => as_unsigned.is_lt(),
                    Predicate::Ule => as_unsigned.is_le(),
                    Predicate::Ugt => as_unsigned.is_gt(),
                    Predicate::Uge => as_unsigned.is_ge(),
                }))
            }
            Op::Gep(ref gep) => self.address(gep, inst.flags, &inst.operands),
            ref op => panic!("the generator makes no {op:?}"),
        }
    }

    fn set(&mut self, value: Operand, number: Option<i128>) {
        match number {
            Some(number) => self.values.insert(value, wrap(number, self.bits(value))),
            None => self.values.remove(&value),
        };
    }

    /// The first and last byte of a load or store, if it has a valid address.
    pub fn bytes(&self, id: InstId) -> Option<Interval> {
        let inst = &self.program[id];
        let (value, pointer) = match inst.op {
            Op::Load(_) => (Operand::Inst(id), inst.operands[0]),
            Op::Store(_) => (inst.operands[0], inst.operands[1]),
            _ => return None,
        };
        let (first, size) = (self.unsigned(pointer)?, self.program.type_of(value).bytes?);
        Some(Interval::new(first, first + i128::from(size) - 1))
            .filter(|bytes| bytes.within(Interval::unsigned(self.bits(pointer))))
    }

    fn take_edge(
        &mut self,
        loops: &LoopForest,
        from: BlockId,
        to: BlockId,
        watch: &mut impl FnMut(&Self, Event),
    ) {
        for id in loops.outwards(loops.innermost(from)).filter(|&id| !loops.contains(id, to)) {
            watch(self, Event::Left(id));
        }
        if let Some(id) = loops.headed_by(to) {
            let Iteration { entry, counter } = self.iterations[id.0 as usize];
            let again = loops.contains(id, from);
            self.iterations[id.0 as usize] = if again {
                Iteration { entry, counter: counter + 1 }
            } else {
                Iteration { entry: entry + 1, counter: 0 }
            };
            if !again {
                watch(self, Event::Entered(id));
            }
        }
        let chosen =
            |phi: InstId| Some((phi, self.signed(self.program[phi].incoming().find(|way| way.1 == from)?.0)));
        let phis: Vec<_> = self.program[to].insts.iter().map_while(chosen).collect();
        phis.into_iter().for_each(|(phi, number)| self.set(Operand::Inst(phi), number));
    }

    /// Runs the only function. Memory holds small random numbers. `None` if the run is undefined or long.
    pub fn run(
        program: &'p Program,
        loops: &LoopForest,
        arguments: &[i128],
        mut random: Rng,
        mut watch: impl FnMut(&Self, Event),
    ) -> Option<()> {
        let mut state = Self {
            program,
            values: HashMap::new(),
            iterations: vec![Iteration::default(); loops.loops.len()],
        };
        program
            .params
            .ids()
            .iter()
            .zip(arguments)
            .for_each(|(param, &given)| state.set(Operand::Param(param), Some(given)));
        let mut id = InstId(0);
        for _ in 0..MOST_STEPS {
            let inst = &program[id];
            match inst.op {
                Op::Ret => return Some(()),
                Op::Br => {
                    let way =
                        inst.operands.first().map_or(Some(1), |&condition| state.unsigned(condition))?;
                    let to = program[inst.block].successors[1 - way as usize];
                    state.take_edge(loops, inst.block, to, &mut watch);
                    id = program[to].insts.first();
                    continue;
                }
                Op::Phi(_) => {}
                Op::Load(_) | Op::Store(_) => {
                    state.bytes(id)?;
                    state.set(Operand::Inst(id), Some(random.i128(-2..6)));
                }
                _ => state.set(Operand::Inst(id), state.compute(id)),
            }
            watch(&state, Event::Ran(id));
            id.0 += 1;
        }
        None
    }
}
