//! Polynomials with integer coefficients. They are kept small: an operation whose result would pass the
//! limits gives `None`, and the caller falls back on knowing less.

use smallvec::SmallVec;

use super::Interval;
use crate::Operand;
use crate::control::LoopId;

const MOST_TERMS: usize = 12;
const HIGHEST_DEGREE: usize = 3;
const LARGEST_COEFFICIENT: u128 = 1 << 80;

/// An unknown integer. In their order, the later ones are the more local, and are eliminated first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Symbol {
    /// A value's bits read as two's complement.
    Signed(Operand),
    /// A value's bits read as a natural number; for a pointer, its address.
    Unsigned(Operand),
    /// The back edges taken since the loop was last entered.
    Counter(LoopId),
    /// How far the loop's counter moves between two accesses.
    Distance(LoopId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Atom {
    pub symbol: Symbol,
    /// Stands for the symbol as the second of two accesses sees it, where that may differ.
    pub later: bool,
}

impl From<Symbol> for Atom {
    fn from(symbol: Symbol) -> Self {
        Self { symbol, later: false }
    }
}

/// A product of atoms, in order.
type Monomial = SmallVec<[Atom; 2]>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Polynomial {
    pub constant: i128,
    /// In order of monomial, with no zero coefficient.
    terms: Vec<(Monomial, i128)>,
}

impl From<i128> for Polynomial {
    fn from(constant: i128) -> Self {
        Self { constant, terms: Vec::new() }
    }
}

impl From<Atom> for Polynomial {
    fn from(atom: Atom) -> Self {
        Self { constant: 0, terms: vec![(SmallVec::from_slice(&[atom]), 1)] }
    }
}

impl From<Symbol> for Polynomial {
    fn from(symbol: Symbol) -> Self {
        Atom::from(symbol).into()
    }
}

impl Polynomial {
    fn collect(constant: i128, mut terms: Vec<(Monomial, i128)>) -> Option<Self> {
        let small = |coefficient: i128| coefficient.unsigned_abs() <= LARGEST_COEFFICIENT;
        if !small(constant) || terms.iter().any(|term| !small(term.1) || term.0.len() > HIGHEST_DEGREE) {
            return None;
        }
        terms.sort_by(|left, right| left.0.cmp(&right.0));
        terms.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            kept.1 += if same { next.1 } else { 0 };
            same
        });
        terms.retain(|term| term.1 != 0);
        (terms.len() <= MOST_TERMS).then_some(Self { constant, terms })
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The terms other than the constant: each product of atoms with its coefficient.
    pub fn terms(&self) -> impl Iterator<Item = (&[Atom], i128)> {
        self.terms.iter().map(|(atoms, coefficient)| (&atoms[..], *coefficient))
    }

    /// With repeats.
    pub fn atoms(&self) -> impl Iterator<Item = Atom> {
        self.terms.iter().flat_map(|term| term.0.iter().copied())
    }

    pub fn offset(&self, constant: i128) -> Self {
        Self { constant: self.constant + constant, terms: self.terms.clone() }
    }

    /// `self + factor × other`.
    pub fn plus_times(&self, factor: i128, other: &Self) -> Option<Self> {
        let scaled = other
            .terms
            .iter()
            .map(|(atoms, coefficient)| (atoms.clone(), coefficient.saturating_mul(factor)));
        let terms = self.terms.iter().cloned().chain(scaled).collect();
        Self::collect(self.constant.saturating_add(other.constant.saturating_mul(factor)), terms)
    }

    pub fn plus(&self, other: &Self) -> Option<Self> {
        self.plus_times(1, other)
    }

    pub fn minus(&self, other: &Self) -> Option<Self> {
        self.plus_times(-1, other)
    }

    pub fn scaled(&self, factor: i128) -> Option<Self> {
        Self::default().plus_times(factor, self)
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        let mut product = self.scaled(other.constant)?;
        for (atoms, coefficient) in &other.terms {
            let one = [(Monomial::new(), self.constant)];
            product.terms.extend(self.terms.iter().chain(&one).map(|(own_atoms, own)| {
                let mut atoms: Monomial = own_atoms.iter().chain(atoms).copied().collect();
                atoms.sort_unstable();
                (atoms, own.saturating_mul(*coefficient))
            }));
        }
        Self::collect(product.constant, product.terms)
    }

    /// The quotient, if `divisor` divides every coefficient.
    pub fn divided(&self, divisor: i128) -> Option<Self> {
        let exact = |value: i128| (value.checked_rem(divisor)? == 0).then(|| value / divisor);
        let terms = self.terms.iter().map(|(atoms, coefficient)| Some((atoms.clone(), exact(*coefficient)?)));
        Some(Self { constant: exact(self.constant)?, terms: terms.collect::<Option<_>>()? })
    }

    /// An equal polynomial modulo `2^bits`, with the smallest coefficients.
    pub fn wrapped(mut self, bits: u32) -> Self {
        let wrap = |value: i128| value << (128 - bits) >> (128 - bits);
        self.constant = wrap(self.constant);
        self.terms.iter_mut().for_each(|term| term.1 = wrap(term.1));
        self.terms.retain(|term| term.1 != 0);
        self
    }

    /// `(slope, rest)` such that this is `slope × atom + rest`, if neither of them holds `atom`.
    pub fn linear_in(&self, atom: Atom) -> Option<(Self, Self)> {
        let (mut slope, mut rest) = (Self::default(), Self::from(self.constant));
        for (atoms, coefficient) in &self.terms {
            let others: Monomial = atoms.iter().copied().filter(|&other| other != atom).collect();
            match (atoms.len() - others.len(), others.is_empty()) {
                (0, _) => rest.terms.push((others, *coefficient)),
                (1, true) => slope.constant = *coefficient,
                (1, false) => slope.terms.push((others, *coefficient)),
                _ => return None,
            }
        }
        Some((Self::collect(slope.constant, slope.terms)?, rest))
    }

    /// Replaces each atom for which `replace` has an answer.
    pub fn substitute(&self, replace: impl Fn(Atom) -> Option<Self>) -> Option<Self> {
        let mut sum = Self::from(self.constant);
        for (atoms, coefficient) in &self.terms {
            let mut factors = atoms.iter().map(|&atom| replace(atom).unwrap_or_else(|| atom.into()));
            let first = factors.next()?;
            sum = sum.plus_times(
                *coefficient,
                &factors.try_fold(first, |product, factor| product.times(&factor))?,
            )?;
        }
        Some(sum)
    }

    /// The values that it can take when each atom is in its `range`.
    pub fn range(&self, range: impl Fn(Atom) -> Interval) -> Interval {
        self.terms().fold(Interval::exactly(self.constant), |sum, (atoms, coefficient)| {
            sum.plus(
                atoms
                    .iter()
                    .fold(Interval::exactly(coefficient), |product, &atom| product.times(range(atom))),
            )
        })
    }

    /// The polynomial as a formula, with `name` for each symbol.
    pub fn show(&self, name: impl Fn(Symbol) -> String) -> String {
        let constant = (self.constant != 0 || self.terms.is_empty()).then_some((&[][..], self.constant));
        let mut text = String::new();
        for (atoms, coefficient) in self.terms().chain(constant) {
            text += match (text.is_empty(), coefficient < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            let size = (coefficient.abs() != 1 || atoms.is_empty()).then(|| coefficient.abs().to_string());
            text += &size
                .into_iter()
                .chain(atoms.iter().map(|atom| name(atom.symbol)))
                .collect::<Vec<_>>()
                .join("*");
        }
        text
    }
}
