//! Each integer as a polynomial in loop counters and values that are not understood.
//!
//! Machine arithmetic wraps, so a value has three views. The modular one equals it modulo `2^bits`, which
//! addition and multiplication always respect. The signed and unsigned ones equal it as an integer, and
//! look through an operation only if it cannot wrap: because its range says so, or because its flags make
//! wrapping poison, which no access or branch may use. Whatever is left is a symbol for the value itself.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::cursors::Link;
use super::facts::Guards;
use super::{ArgumentRanges, Interval, Pointer, Polynomial, Symbol, Trips};
use crate::control::{Control, LoopId};
use crate::{BinaryOp, BlockId, CastOp, FuncId, Inst, InstId, Op, Operand, Program};

/// How many questions may be open at once. A deeper one gets the answer that is always true.
const DEEPEST: u32 = 48;
/// How many additions may lie between a recurrence and its next value.
const LONGEST_INCREMENT: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum View {
    Modular,
    Signed,
    Unsigned,
}

impl View {
    /// The integers that this view of `bits` bits can be.
    pub(super) fn limits(self, bits: u32) -> Interval {
        match self {
            Self::Modular => Interval::ALL,
            Self::Signed => Interval::signed(bits),
            Self::Unsigned => Interval::unsigned(bits),
        }
    }

    /// Whether the flags of `inst` promise that it does not wrap in this view.
    fn is_kept_by(self, inst: &Inst) -> bool {
        match self {
            Self::Modular => true,
            Self::Signed => inst.flags.no_signed_wrap || inst.flags.disjoint,
            Self::Unsigned => inst.flags.no_unsigned_wrap || inst.flags.disjoint,
        }
    }
}

pub(super) type Memo<K, V> = RefCell<FxHashMap<K, V>>;

/// The addresses and integers of one function, worked out on demand.
pub struct Evolution<'p> {
    pub program: &'p Program,
    pub function: FuncId,
    pub control: Control,
    pub(super) arguments: Rc<ArgumentRanges>,
    depth: Cell<u32>,
    forms: Memo<(InstId, View), Rc<Polynomial>>,
    pub(super) ranges: Memo<InstId, Interval>,
    pub(super) pointers: Memo<InstId, Rc<Pointer>>,
    pub(super) trips: Memo<LoopId, Rc<Trips>>,
    pub(super) guards: Memo<BlockId, Guards>,
    pub(super) links: Memo<(Symbol, LoopId), Rc<[Link]>>,
}

/// A header phi that starts at `start` and gains the same in every iteration.
pub(super) struct Recurrence {
    pub counter: Polynomial,
    pub start: Operand,
    /// For each back edge, the instructions that lead from the phi to its next value, each with the
    /// position of its operand on that chain.
    pub increments: Vec<Vec<(InstId, usize)>>,
}

impl Recurrence {
    /// What the phi has gained so far, given what each link of an increment adds.
    pub fn gain(&self, link: impl Fn(InstId, usize) -> Option<Polynomial>) -> Option<Polynomial> {
        let mut steps = self.increments.iter().map(|chain| {
            chain.iter().try_fold(Polynomial::default(), |step, &(inst, at)| step.plus(&link(inst, at)?))
        });
        let step = steps.next()??;
        steps.all(|other| other.as_ref() == Some(&step)).then(|| step.times(&self.counter))?
    }
}

impl<'p> Evolution<'p> {
    pub(crate) fn new(program: &'p Program, function: FuncId, arguments: Rc<ArgumentRanges>) -> Self {
        Self {
            program,
            function,
            control: Control::new(program, function),
            arguments,
            depth: Cell::new(0),
            forms: Memo::default(),
            ranges: Memo::default(),
            pointers: Memo::default(),
            trips: Memo::default(),
            guards: Memo::default(),
            links: Memo::default(),
        }
    }

    /// The instructions that can run, in reverse postorder.
    pub fn insts(&self) -> impl Iterator<Item = InstId> {
        self.program.insts_of(&self.control.cfg.order)
    }

    /// Answers a question once. `safe` is true regardless, and answers it while it is open or too deep.
    pub(super) fn memoized<K: std::hash::Hash + Eq + Copy, V: Clone>(
        &self,
        memo: &Memo<K, V>,
        key: K,
        safe: impl FnOnce() -> V,
        compute: impl FnOnce() -> Option<V>,
    ) -> V {
        if let Some(known) = memo.borrow().get(&key) {
            return known.clone();
        }
        let safe = safe();
        if self.depth.get() >= DEEPEST {
            return safe;
        }
        memo.borrow_mut().insert(key, safe.clone());
        self.depth.set(self.depth.get() + 1);
        let answer = compute().unwrap_or(safe);
        self.depth.set(self.depth.get() - 1);
        memo.borrow_mut().insert(key, answer.clone());
        answer
    }

    /// The width of an integer of at most 64 bits, or of a pointer.
    pub(super) fn bits(&self, value: Operand) -> Option<u32> {
        let ty = self.program.type_of(value);
        if ty.is_pointer() { ty.bytes.map(|bytes| 8 * bytes as u32) } else { ty.int_bits() }
            .filter(|&bits| bits <= 64)
    }

    /// A view of an integer of at most 64 bits, or of a pointer's address.
    pub fn form(&self, value: Operand, view: View) -> Option<Rc<Polynomial>> {
        let bits = self.bits(value)?;
        if let Some(constant) = self.program.int(value) {
            let modulus = if view == View::Unsigned && constant < 0 { 1 << bits } else { 0 };
            return Some(Rc::new((i128::from(constant) + modulus).into()));
        }
        if self.program.type_of(value).is_pointer() {
            return self.address(value, view).map(Rc::new);
        }
        let Operand::Inst(inst) = value else { return Some(Rc::new(self.symbol(value, view).into())) };
        let opaque = || Rc::new(self.symbol(value, view).into());
        Some(self.memoized(&self.forms, (inst, view), opaque, || self.derive(inst, view, bits).map(Rc::new)))
    }

    /// A value that is never negative has one symbol for both views, so that they cancel.
    fn symbol(&self, value: Operand, view: View) -> Symbol {
        let differs = view == View::Unsigned && self.value_range(value).min < 0;
        if differs { Symbol::Unsigned(value) } else { Symbol::Signed(value) }
    }

    fn derive(&self, inst: InstId, view: View, bits: u32) -> Option<Polynomial> {
        if view == View::Modular {
            return Some(self.unfold(inst, view, true)?.wrapped(bits));
        }
        // A congruent polynomial that stays within the view's limits is the value itself.
        let block = self.program[inst].block;
        let fits = |form: &Polynomial| self.range_at(form, block).within(view.limits(bits));
        let other = if view == View::Signed { View::Unsigned } else { View::Signed };
        self.unfold(inst, view, true)
            .or_else(|| {
                Some(Polynomial::clone(&*self.form(Operand::Inst(inst), View::Modular)?)).filter(fits)
            })
            .or_else(|| self.unfold(inst, view, false).filter(fits))
            .or_else(|| self.unfold(inst, other, true).filter(fits))
    }

    /// `inst` in terms of its operands' `view`. With `flagged` only if its flags make that its own view;
    /// otherwise the result is merely congruent.
    fn unfold(&self, id: InstId, view: View, flagged: bool) -> Option<Polynomial> {
        let inst = &self.program[id];
        let operand = |at: usize, view| self.form(inst.operands[at], view).map(Rc::unwrap_or_clone);
        let constant = || self.program.int(inst.operands[1]).map(i128::from);
        let power = || constant().filter(|shift| (0..63).contains(shift)).map(|shift| 1 << shift);
        let kept = !flagged || view.is_kept_by(inst);
        match inst.op {
            Op::Cast(CastOp::ZExt) if inst.flags.non_negative => operand(0, View::Signed),
            Op::Cast(CastOp::ZExt) => operand(0, View::Unsigned),
            Op::Cast(CastOp::SExt) if view != View::Unsigned => operand(0, View::Signed),
            Op::Cast(CastOp::Trunc) if kept => operand(0, view),
            Op::Cast(CastOp::PtrToInt) if view != View::Signed => {
                (self.bits(inst.operands[0]) == self.bits(Operand::Inst(id))).then(|| operand(0, view))?
            }
            Op::Binary(BinaryOp::Add) if kept => operand(0, view)?.plus(&operand(1, view)?),
            Op::Binary(BinaryOp::Or) if inst.flags.disjoint => operand(0, view)?.plus(&operand(1, view)?),
            Op::Binary(BinaryOp::Sub) if kept => operand(0, view)?.minus(&operand(1, view)?),
            Op::Binary(BinaryOp::Mul) if kept => operand(0, view)?.times(&operand(1, view)?),
            Op::Binary(BinaryOp::Shl) if kept => operand(0, view)?.scaled(power()?),
            Op::Binary(BinaryOp::Xor) if constant() == Some(-1) && view != View::Unsigned => {
                Polynomial::from(-1).minus(&operand(0, view)?)
            }
            Op::Binary(BinaryOp::AShr) if view != View::Unsigned => {
                operand(0, View::Signed)?.divided(power()?)
            }
            Op::Binary(BinaryOp::And) => {
                // A mask of low bits truncates, and changes nothing in a value that fits.
                let mask = constant().filter(|mask| *mask > 0 && mask & (mask + 1) == 0)?;
                let low = operand(0, View::Modular)?.wrapped(mask.count_ones() + 1);
                self.range_at(&low, inst.block).within(Interval::new(0, mask)).then_some(low)
            }
            Op::Phi(_) if inst.operands.iter().all(|&value| value == inst.operands[0]) => operand(0, view),
            Op::Phi(_) => {
                let recurrence = self.recurrence(id)?;
                let gain = recurrence.gain(|link, at| {
                    let link = &self.program[link];
                    let amount = self
                        .form(link.operands[1 - at], view)
                        .filter(|_| !flagged || view.is_kept_by(link))?;
                    amount.scaled(if matches!(link.op, Op::Binary(BinaryOp::Sub)) { -1 } else { 1 })
                })?;
                self.form(recurrence.start, view)?.plus(&gain)
            }
            _ => None,
        }
    }

    pub(super) fn recurrence(&self, phi: InstId) -> Option<Recurrence> {
        let (program, loops) = (self.program, &self.control.loops);
        let id = loops.headed_by(program[phi].block).filter(|&id| loops[id].reducible)?;
        let fixed = |value: &Operand| !matches!(*value, Operand::Inst(inst) if loops.contains(id, program[inst].block));
        let (mut start, mut increments) = (None, Vec::new());
        for (mut value, from) in
            program[phi].incoming().filter(|(_, from)| self.control.cfg.is_reachable(*from))
        {
            if !loops.contains(id, from) {
                (*start.get_or_insert(value) == value).then_some(())?;
                continue;
            }
            let mut chain = Vec::new();
            while value != Operand::Inst(phi) {
                let Operand::Inst(link) = value else { return None };
                let inst = &program[link];
                let at = inst.operands.iter().position(|operand| !fixed(operand))?;
                let adds = match inst.op {
                    Op::Binary(BinaryOp::Add) => true,
                    Op::Binary(BinaryOp::Or) => inst.flags.disjoint,
                    Op::Binary(BinaryOp::Sub) | Op::Gep(_) => at == 0,
                    _ => false,
                };
                (adds && inst.operands[at + 1..].iter().all(fixed) && chain.len() < LONGEST_INCREMENT)
                    .then_some(())?;
                chain.push((link, at));
                value = inst.operands[at];
            }
            increments.push(chain);
        }
        Some(Recurrence { counter: Symbol::Counter(id).into(), start: start?, increments })
    }

    /// The block whose execution gives the symbol a new value.
    pub fn home(&self, symbol: Symbol) -> Option<BlockId> {
        match symbol {
            Symbol::Signed(Operand::Inst(inst)) | Symbol::Unsigned(Operand::Inst(inst)) => {
                Some(self.program[inst].block)
            }
            Symbol::Counter(id) => Some(self.control.loops[id].header),
            _ => None,
        }
    }

    /// Whether the polynomial keeps its value throughout the loop.
    pub fn is_invariant(&self, form: &Polynomial, id: LoopId) -> bool {
        form.atoms()
            .all(|atom| self.home(atom.symbol).is_none_or(|home| !self.control.loops.contains(id, home)))
    }

    /// The polynomial as a formula. A loop's counter is `i` followed by the loop's number.
    pub fn show(&self, form: &Polynomial) -> String {
        form.show(|symbol| match symbol {
            Symbol::Signed(value) | Symbol::Unsigned(value) => self.program.show_operand(value),
            Symbol::Counter(id) => format!("i{}", id.0),
            Symbol::Distance(id) => format!("d{}", id.0),
        })
    }
}
