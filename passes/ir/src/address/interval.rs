//! Closed intervals of mathematical integers.

/// Ends at or past this size are infinite, and stay so. Finite ends therefore never overflow when added.
const INFINITY: i128 = 1 << 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Interval {
    pub min: i128,
    pub max: i128,
}

impl Interval {
    pub const ALL: Self = Self { min: -INFINITY, max: INFINITY };

    pub fn new(min: i128, max: i128) -> Self {
        Self { min: min.clamp(-INFINITY, INFINITY - 1), max: max.clamp(1 - INFINITY, INFINITY) }
    }

    pub fn exactly(value: i128) -> Self {
        Self::new(value, value)
    }

    pub fn at_least(min: i128) -> Self {
        Self::new(min, INFINITY)
    }

    pub fn at_most(max: i128) -> Self {
        Self::new(-INFINITY, max)
    }

    pub fn signed(bits: u32) -> Self {
        Self::new(-(1 << (bits - 1)), (1 << (bits - 1)) - 1)
    }

    pub fn unsigned(bits: u32) -> Self {
        Self::new(0, (1 << bits) - 1)
    }

    pub fn is_empty(self) -> bool {
        self.min > self.max
    }

    pub fn single(self) -> Option<i128> {
        (self.min == self.max).then_some(self.min)
    }

    pub fn contains(self, value: i128) -> bool {
        (self.min..=self.max).contains(&value)
    }

    pub fn within(self, outer: Self) -> bool {
        outer.min <= self.min && self.max <= outer.max
    }

    pub fn meet(self, other: Self) -> Self {
        Self { min: self.min.max(other.min), max: self.max.min(other.max) }
    }

    pub fn join(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    pub fn plus(self, other: Self) -> Self {
        let min = if self.min.min(other.min) == -INFINITY { -INFINITY } else { self.min + other.min };
        let max = if self.max.max(other.max) == INFINITY { INFINITY } else { self.max + other.max };
        Self::new(min, max)
    }

    pub fn negated(self) -> Self {
        Self { min: -self.max, max: -self.min }
    }

    pub fn times(self, other: Self) -> Self {
        let corners =
            [(self.min, other.min), (self.min, other.max), (self.max, other.min), (self.max, other.max)];
        let [a, b, c, d] = corners.map(|(left, right)| left.saturating_mul(right));
        Self::new(a.min(b).min(c).min(d), a.max(b).max(c).max(d))
    }

    /// The integers whose product with `factor`, which is not zero, lies in the interval.
    pub fn solve(self, factor: i128) -> Self {
        if factor < 0 {
            return self.negated().solve(-factor);
        }
        Self {
            min: if self.min == -INFINITY { -INFINITY } else { -(-self.min).div_euclid(factor) },
            max: if self.max == INFINITY { INFINITY } else { self.max.div_euclid(factor) },
        }
    }

    /// Whether the interval holds a number that leaves `residue` when divided by `modulus`. A modulus of
    /// zero asks for `residue` itself.
    pub fn holds_residue(self, residue: i128, modulus: u128) -> bool {
        match modulus {
            0 => self.contains(residue),
            _ => !self.plus(Self::exactly(-residue)).solve(modulus as i128).is_empty(),
        }
    }
}

/// `3`, `1..7`, `1..`, `..-1` or `*`. A far end comes from the width of a counter and says nothing of the
/// program, so it is left out.
impl std::fmt::Display for Interval {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        const FAR: i128 = 1 << 24;
        match (self.single(), self.min > -FAR, self.max < FAR) {
            (Some(value), ..) => write!(out, "{value}"),
            (_, true, true) => write!(out, "{}..{}", self.min, self.max),
            (_, true, false) => write!(out, "{}..", self.min),
            (_, false, true) => write!(out, "..{}", self.max),
            (_, false, false) => write!(out, "*"),
        }
    }
}
