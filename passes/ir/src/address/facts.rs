//! What is known at a block, and proofs from it.
//!
//! A fact is a polynomial that is not negative. It comes from a branch edge that dominates the block, from
//! the bound of a loop, or from the definition of a symbol. A branch's fact still holds at the block: had
//! one of its values been computed again since, there would be a way to the block around that edge.

use std::rc::Rc;

use super::{Atom, Evolution, Interval, Polynomial, Symbol, View};
use crate::{BinaryOp, BlockId, Op, Operand, Predicate};

/// Only this many of the nearest guards are kept, so that long functions cost no more per block.
const MOST_GUARDS: usize = 12;
const MOST_FACTS: usize = 48;
/// The steps that one proof may take.
const PROOF_STEPS: u32 = 48;

#[derive(Clone)]
pub(super) enum Guard {
    NotNegative(Rc<Polynomial>),
    NotEqual(Atom, i128),
}

pub(super) type Guards = Rc<[Guard]>;

/// A comparison that holds.
#[derive(Clone, Copy)]
pub(super) struct Comparison {
    pub predicate: Predicate,
    pub left: Operand,
    pub right: Operand,
    /// Both sides have the same sign, so the signed and unsigned predicates agree.
    pub same_sign: bool,
}

impl Comparison {
    /// For an ordering: `(view, low, high, gap)` such that `low + gap <= high`.
    pub fn ordering(self) -> Option<(View, Operand, Operand, i128)> {
        let Self { left, right, .. } = self;
        Some(match self.predicate {
            Predicate::Slt => (View::Signed, left, right, 1),
            Predicate::Sle => (View::Signed, left, right, 0),
            Predicate::Ult => (View::Unsigned, left, right, 1),
            Predicate::Ule => (View::Unsigned, left, right, 0),
            Predicate::Eq | Predicate::Ne => return None,
            greater => Self { predicate: greater.swapped(), left: right, right: left, ..self }.ordering()?,
        })
    }
}

impl Evolution<'_> {
    /// The comparisons that hold when control goes from `from` to `to`.
    pub(super) fn comparisons_on(&self, from: BlockId, to: BlockId) -> Vec<Comparison> {
        let (end, successors) =
            (&self.program[self.program.terminator(from)], &self.program[from].successors);
        let mut found = Vec::new();
        if let (Op::Br, &[condition]) = (&end.op, &end.operands[..])
            && successors[0] != successors[1]
        {
            self.implied(condition, to == successors[0], 3, &mut found);
        }
        if let Op::Switch(cases) = &end.op
            && successors.iter().filter(|&&successor| successor == to).count() == 1
        {
            let case = cases.iter().zip(&successors[1..]).find(|(_, successor)| **successor == to);
            found.extend(case.map(|(&right, _)| Comparison {
                predicate: Predicate::Eq,
                left: end.operands[0],
                right,
                same_sign: true,
            }));
        }
        found
    }

    fn implied(&self, condition: Operand, truth: bool, depth: u32, found: &mut Vec<Comparison>) {
        let Operand::Inst(inst) = condition else { return };
        let inst = &self.program[inst];
        let is = |at: usize, value: bool| self.program.int(inst.operands[at]) == Some(-i64::from(value));
        let parts = match (&inst.op, truth) {
            (&Op::ICmp(predicate), _) => {
                let predicate = if truth { predicate } else { predicate.negated() };
                let (left, right, same_sign) = (inst.operands[0], inst.operands[1], inst.flags.same_sign);
                return found.push(Comparison { predicate, left, right, same_sign });
            }
            (Op::Binary(BinaryOp::And), true) | (Op::Binary(BinaryOp::Or), false) => [0, 1],
            (Op::Select, true) if is(2, false) => [0, 1],
            (Op::Select, false) if is(1, true) => [0, 2],
            _ => return,
        };
        for at in parts.into_iter().filter(|_| depth > 0) {
            self.implied(inst.operands[at], truth, depth - 1, found);
        }
    }

    fn guards_of(&self, comparison: Comparison) -> Vec<Guard> {
        let slack = |view, low, high, gap: i128| {
            let slack = self.form(high, view)?.minus(&*self.form(low, view)?)?.offset(-gap);
            slack.as_constant().is_none().then(|| Guard::NotNegative(Rc::new(slack)))
        };
        let Comparison { left, right, .. } = comparison;
        if self.program.type_of(left).is_pointer() && comparison.ordering().is_none() {
            return Vec::new();
        }
        let guards = match comparison.ordering() {
            // Below a natural number, unsigned, means the same signed, and not negative either.
            Some((View::Unsigned, low, high, gap))
                if self.program.int(high).is_some_and(|high| high >= 0) =>
            {
                let signed = self.form(low, View::Signed).map(Guard::NotNegative);
                vec![slack(View::Unsigned, low, high, gap), slack(View::Signed, low, high, gap), signed]
            }
            Some((_, low, high, gap)) if comparison.same_sign => {
                vec![slack(View::Signed, low, high, gap), slack(View::Unsigned, low, high, gap)]
            }
            Some((view, low, high, gap)) => vec![slack(view, low, high, gap)],
            None if comparison.predicate == Predicate::Eq => {
                vec![slack(View::Signed, left, right, 0), slack(View::Signed, right, left, 0)]
            }
            None => Vec::from([View::Signed, View::Unsigned].map(|view| {
                let difference = self.form(left, view)?.minus(&*self.form(right, view)?)?;
                let atom = difference.atoms().next()?;
                let constant = difference.minus(&atom.into())?.as_constant()?;
                Some(Guard::NotEqual(atom, -constant))
            })),
        };
        guards.into_iter().flatten().collect()
    }

    /// The nearest guards of a block, the farthest first.
    fn guards(&self, block: BlockId) -> Guards {
        let control = &self.control;
        // From the top down, so that each block finds its dominator's guards ready.
        let unknown: Vec<_> =
            control.dominators.chain(block).take_while(|at| !self.guards.borrow().contains_key(at)).collect();
        for &at in unknown.iter().rev() {
            self.memoized(&self.guards, at, Guards::default, || {
                let above = control.dominators.parent(at)?;
                let inherited = self.guards.borrow().get(&above)?.clone();
                let only_way = control.cfg.predecessors[at]
                    .iter()
                    .all(|&from| from == above || control.dominators.dominates(at, from));
                let comparisons = if only_way { self.comparisons_on(above, at) } else { Vec::new() };
                let own: Vec<_> =
                    comparisons.into_iter().flat_map(|comparison| self.guards_of(comparison)).collect();
                let dropped = (inherited.len() + own.len()).saturating_sub(MOST_GUARDS);
                Some(if own.is_empty() {
                    inherited
                } else {
                    inherited.iter().cloned().chain(own).skip(dropped).collect()
                })
            });
        }
        self.guards.borrow().get(&block).cloned().unwrap_or_default()
    }

    /// The facts at `block` that bear on `forms`.
    pub(super) fn facts_at(&self, block: BlockId, forms: &[&Polynomial]) -> Facts<'_> {
        let mut facts = Facts { evolution: self, ranges: Vec::new(), relations: Vec::new() };
        let mut symbols: Vec<_> =
            forms.iter().flat_map(|form| form.atoms()).map(|atom| atom.symbol).collect();
        if symbols.is_empty() {
            return facts;
        }
        self.guards(block).iter().for_each(|guard| facts.assume(guard));
        let mut seen = Vec::new();
        while let Some(symbol) = symbols.pop().filter(|_| seen.len() < MOST_FACTS) {
            if seen.contains(&symbol) {
                continue;
            }
            seen.push(symbol);
            let own = match symbol {
                Symbol::Counter(id) => {
                    self.guards(self.control.loops[id].header).iter().for_each(|guard| facts.assume(guard));
                    self.trips(id).counter_facts(id)
                }
                _ => self.definition_facts(symbol).unwrap_or_default(),
            };
            for fact in own {
                symbols.extend(fact.atoms().map(|atom| atom.symbol));
                facts.assume(&Guard::NotNegative(Rc::new(fact)));
            }
        }
        facts
    }

    /// The values that a polynomial can take at a block.
    pub fn range_at(&self, form: &Polynomial, block: BlockId) -> Interval {
        self.facts_at(block, &[form]).range(form)
    }

    /// The values that a polynomial can take as control goes from one block to the next.
    pub(super) fn range_on_edge(&self, form: &Polynomial, from: BlockId, to: BlockId) -> Interval {
        let mut facts = self.facts_at(from, &[form]);
        let comparisons = self.comparisons_on(from, to).into_iter().filter(|_| form.as_constant().is_none());
        comparisons.flat_map(|comparison| self.guards_of(comparison)).for_each(|guard| facts.assume(&guard));
        facts.range(form)
    }
}

pub(super) struct Facts<'e> {
    evolution: &'e Evolution<'e>,
    /// Narrower ranges than the symbols' own.
    pub ranges: Vec<(Atom, Interval)>,
    /// The facts that tie several atoms together.
    pub relations: Vec<Rc<Polynomial>>,
}

impl Facts<'_> {
    fn assume(&mut self, guard: &Guard) {
        match guard {
            Guard::NotNegative(fact) => {
                let mut terms = fact.terms();
                if let (Some((&[atom], coefficient)), None) = (terms.next(), terms.next()) {
                    self.narrow(atom, Interval::at_least(-fact.constant).solve(coefficient));
                } else if self.relations.len() < MOST_FACTS && !self.relations.contains(fact) {
                    self.relations.push(fact.clone());
                }
            }
            &Guard::NotEqual(atom, value) => match self.atom_range(atom) {
                range if range.min == value => self.narrow(atom, Interval::at_least(value + 1)),
                range if range.max == value => self.narrow(atom, Interval::at_most(value - 1)),
                _ => {}
            },
        }
    }

    pub fn narrow(&mut self, atom: Atom, range: Interval) {
        match self.ranges.iter_mut().find(|known| known.0 == atom) {
            Some(known) => known.1 = known.1.meet(range),
            None => self.ranges.push((atom, range)),
        }
    }

    fn narrowed(&self, atom: Atom) -> Interval {
        let own = self.evolution.symbol_range(atom.symbol);
        self.ranges.iter().find(|known| known.0 == atom).map_or(own, |known| known.1.meet(own))
    }

    /// The other view of the same value, if the two are equal here.
    fn twin(&self, atom: Atom) -> Option<Atom> {
        let (Symbol::Signed(value) | Symbol::Unsigned(value)) = atom.symbol else { return None };
        let [signed, unsigned] =
            [Symbol::Signed(value), Symbol::Unsigned(value)].map(|symbol| Atom { symbol, ..atom });
        let natural = |&(known, range): &(Atom, Interval)| {
            known == signed && range.min >= 0
                || known == unsigned
                    && self.evolution.bits(value).is_some_and(|bits| range.max <= Interval::signed(bits).max)
        };
        self.ranges.iter().any(natural).then_some(if atom == signed { unsigned } else { signed })
    }

    pub fn atom_range(&self, atom: Atom) -> Interval {
        let own = self.narrowed(atom);
        let range = self.twin(atom).map_or(own, |twin| own.meet(self.narrowed(twin)));
        // Facts contradict each other only in code that never runs.
        if range.is_empty() { Interval::exactly(range.min) } else { range }
    }

    /// The same polynomial with the values that are known here, and with one symbol for the two views of a
    /// value that is not negative.
    pub fn simplified(&self, form: &Polynomial) -> Polynomial {
        let simpler = |atom: Atom| match atom.symbol {
            Symbol::Counter(_) | Symbol::Distance(_) => None,
            _ => self.atom_range(atom).single().map(Polynomial::from).or_else(|| {
                self.twin(atom).filter(|twin| matches!(twin.symbol, Symbol::Signed(_))).map(Polynomial::from)
            }),
        };
        let replaced = form.atoms().any(|atom| simpler(atom).is_some()).then(|| form.substitute(simpler));
        replaced.flatten().unwrap_or_else(|| form.clone())
    }

    pub fn range(&self, form: &Polynomial) -> Interval {
        form.range(|atom| self.atom_range(atom))
    }

    /// Whether `form` is provably not negative.
    pub fn proves(&self, form: &Polynomial) -> bool {
        let relations: Vec<_> = self.relations.iter().map(|fact| self.simplified(fact)).collect();
        self.search(&self.simplified(form), &relations, 0, &mut { PROOF_STEPS })
    }

    /// Eliminates the most local atom, by subtracting a multiple of a fact that bounds it on the side
    /// that matters. What is subtracted is not negative, so what is left is a lower bound.
    fn search(&self, form: &Polynomial, relations: &[Polynomial], used: u128, steps: &mut u32) -> bool {
        let range = self.range(form);
        if range.min >= 0 || range.max < 0 || *steps == 0 {
            return range.min >= 0;
        }
        *steps -= 1;
        let Some(atom) = form.atoms().max() else { return false };
        let Some((slope, _)) = form.linear_in(atom) else { return false };
        let (own, limits) = (Polynomial::from(atom), self.atom_range(atom));
        let ends = [Some(own.offset(-limits.min)), Polynomial::from(limits.max).minus(&own)];
        let unused = relations.iter().take(128).enumerate().filter(|(at, _)| used >> at & 1 == 0);
        let bounds =
            unused.map(|(at, fact)| (1 << at, fact)).chain(ends.iter().flatten().map(|end| (0, end)));
        bounds.filter(|(_, fact)| fact.atoms().any(|other| other == atom)).any(|(mark, fact)| {
            let rest = || {
                let pace = fact.linear_in(atom)?.0.as_constant()?;
                let multiple =
                    slope.scaled(pace.signum()).filter(|multiple| self.range(multiple).min >= 0)?;
                form.scaled(pace.abs())?.minus(&multiple.times(fact)?)
            };
            rest().is_some_and(|rest| self.search(&rest, relations, used | mark, steps))
        })
    }
}
