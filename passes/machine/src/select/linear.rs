//! The values of an innermost loop that are linear in its induction variables.
//!
//! Only costs rest on this, so it takes what a back end would, where the analysis of addresses needs a proof.

use kerf_ir::control::Loop;
use kerf_ir::{BinaryOp, CastOp, Inst, InstId, Op, Operand, Program};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

const MOST_TERMS: usize = 6;

/// A phi of the header or an invariant value, perhaps times another invariant.
pub type Term = (Operand, Option<Operand>);
/// Sorted, each term with its coefficient.
pub type Terms = SmallVec<[(Term, i64); 2]>;

#[derive(Clone, Default)]
pub struct Linear {
    pub terms: Terms,
    pub offset: i64,
}

impl Linear {
    fn of(operand: Operand) -> Self {
        Self { terms: smallvec![((operand, None), 1)], offset: 0 }
    }

    fn constant(offset: i64) -> Self {
        Self { terms: Terms::new(), offset }
    }

    /// `self + other × factor`.
    fn plus(mut self, other: &Self, factor: i64) -> Option<Self> {
        self.offset = self.offset.wrapping_add(other.offset.wrapping_mul(factor));
        for &(term, coefficient) in &other.terms {
            let added = coefficient.wrapping_mul(factor);
            match self.terms.binary_search_by_key(&term, |known| known.0) {
                Ok(at) => self.terms[at].1 = self.terms[at].1.wrapping_add(added),
                Err(at) => self.terms.insert(at, (term, added)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        (self.terms.len() <= MOST_TERMS).then_some(self)
    }

    fn times(self, invariant: Operand) -> Option<Self> {
        let mut product = Self::default().plus(&Self::of(invariant), self.offset)?;
        for ((operand, factor), coefficient) in self.terms {
            let term = factor.is_none().then_some((operand, Some(invariant)))?;
            product = product.plus(&Self { terms: smallvec![(term, 1)], offset: 0 }, coefficient)?;
        }
        Some(product)
    }
}

#[derive(Default)]
pub struct LinearValues {
    /// `None` for an instruction of the loop that is not linear.
    forms: FxHashMap<InstId, Option<Linear>>,
    /// The induction variables, each with what an iteration adds to it.
    pub steps: FxHashMap<InstId, Linear>,
    phis: FxHashSet<InstId>,
}

impl LinearValues {
    pub fn new(program: &Program, body: &Loop) -> Self {
        let mut linear = Self::default();
        let insts = || program.insts_of(&body.blocks);
        linear.forms = insts().map(|id| (id, None)).collect();
        for id in insts() {
            let form = if program[id].is_phi() && program[id].block == body.header {
                linear.phis.insert(id);
                Some(Linear::of(Operand::Inst(id)))
            } else {
                linear.derive(program, &program[id])
            };
            let ty = &program[program[id].ty];
            let scalar = ty.is_pointer()
                || ty.int_bits().is_some_and(|bits| u64::from(bits) <= 8 * program.pointer_bytes);
            linear.forms.insert(id, form.filter(|_| scalar));
        }
        for id in program.phis(body.header) {
            if let Some(step) = linear.step(program, id) {
                linear.steps.insert(id, step);
            }
        }
        linear
    }

    fn step(&self, program: &Program, phi: InstId) -> Option<Linear> {
        let mut again =
            program[phi].incoming().filter(|&(_, from)| self.forms.contains_key(&program.terminator(from)));
        let next = again.next()?.0;
        let step = self.form(program, next)?.plus(&Linear::of(Operand::Inst(phi)), -1)?;
        (again.all(|other| other.0 == next) && self.phi_terms(&step).next().is_none()).then_some(step)
    }

    pub fn is_invariant(&self, operand: Operand) -> bool {
        !matches!(operand, Operand::Inst(id) if self.forms.contains_key(&id))
    }

    fn form(&self, program: &Program, operand: Operand) -> Option<Linear> {
        let Operand::Inst(id) = operand else {
            return Some(program.int(operand).map_or_else(|| Linear::of(operand), Linear::constant));
        };
        match (self.forms.get(&id), &program[id].op) {
            (Some(form), _) => form.clone(),
            (None, Op::Gep(gep)) if gep.scales.is_empty() => {
                Some(Linear { offset: gep.offset, ..Linear::of(program[id].operands[0]) })
            }
            (None, _) => Some(Linear::of(operand)),
        }
    }

    fn derive(&self, program: &Program, inst: &Inst) -> Option<Linear> {
        let form = |at: usize| self.form(program, inst.operands[at]);
        let constant = || program.int(inst.operands[1]);
        let full_width = program[inst.ty].bytes == Some(program.pointer_bytes);
        let exact = full_width || inst.flags.no_signed_wrap || inst.flags.no_unsigned_wrap;
        match &inst.op {
            Op::Binary(BinaryOp::Or) if inst.flags.disjoint => form(0)?.plus(&form(1)?, 1),
            Op::Binary(op) if exact => match (op, constant()) {
                (BinaryOp::Add, _) => form(0)?.plus(&form(1)?, 1),
                (BinaryOp::Sub, _) => form(0)?.plus(&form(1)?, -1),
                (BinaryOp::Shl, Some(amount @ 0..63)) => Linear::default().plus(&form(0)?, 1 << amount),
                (BinaryOp::Mul, Some(factor)) => Linear::default().plus(&form(0)?, factor),
                (BinaryOp::Mul, None) => {
                    let fixed = (0..2).find(|&at| self.is_invariant(inst.operands[at]))?;
                    form(1 - fixed)?.times(inst.operands[fixed])
                }
                _ => None,
            },
            Op::Binary(BinaryOp::Add) if matches!(inst.operands[0], Operand::Inst(id) if self.phis.contains(&id)) => {
                form(0)?.plus(&form(1)?, 1)
            }
            Op::Cast(CastOp::ZExt) if inst.flags.non_negative => form(0),
            Op::Cast(CastOp::SExt | CastOp::Trunc | CastOp::PtrToInt) | Op::Freeze => form(0),
            Op::Gep(gep) => {
                let base = form(0)?.plus(&Linear::constant(gep.offset), 1)?;
                gep.scales
                    .iter()
                    .enumerate()
                    .try_fold(base, |sum, (at, &scale)| sum.plus(&form(at + 1)?, scale?))
            }
            _ => None,
        }
    }

    /// The header's phis in `form`, each with its term's invariant factor.
    pub fn phi_terms<'a>(&'a self, form: &'a Linear) -> impl Iterator<Item = (InstId, Option<Operand>)> + 'a {
        form.terms.iter().filter_map(|&((operand, factor), _)| match operand {
            Operand::Inst(id) if self.phis.contains(&id) => Some((id, factor)),
            _ => None,
        })
    }

    /// The form of a value that changes by the same amount in every iteration.
    pub fn recurrence(&self, operand: Operand) -> Option<&Linear> {
        let Operand::Inst(id) = operand else { return None };
        let form = self.forms.get(&id)?.as_ref()?;
        let mut phis = self.phi_terms(form).peekable();
        (phis.peek().is_some() && phis.all(|(phi, _)| self.steps.contains_key(&phi))).then_some(form)
    }
}
