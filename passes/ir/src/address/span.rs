//! Sets of byte ranges within an object: a field, an array, or one field of every element.

use num_integer::gcd;

use super::Interval;

/// Ranges of `bytes` bytes that start at `min`, `min + stride`, ... `max`. A pointer's possible offsets
/// are a span of no bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    /// `i64::MIN` when unbounded.
    min: i64,
    /// `i64::MAX` when unbounded.
    max: i64,
    /// Zero for a single start.
    stride: u32,
    /// The remainder of every start by `stride`.
    phase: u32,
    bytes: u32,
}

impl Span {
    /// Any offset.
    pub const ANYWHERE: Self = Self { min: i64::MIN, max: i64::MAX, stride: 1, phase: 0, bytes: 0 };
    /// Any offset from 0 on.
    pub const FORWARDS: Self = Self { min: 0, ..Self::ANYWHERE };
    /// Every byte.
    pub const EVERYTHING: Self = Self { bytes: 1, ..Self::ANYWHERE };
    /// Every byte from offset 0 on.
    pub const ONWARDS: Self = Self { min: 0, ..Self::EVERYTHING };

    /// The offsets in `range` that leave `residue` when divided by `stride`.
    pub fn offsets(range: Interval, residue: i128, stride: u128) -> Self {
        if stride == 0 && i64::try_from(residue).is_ok_and(|at| at.unsigned_abs() < 1 << 62) {
            return Self { min: residue as i64, max: residue as i64, stride: 0, phase: 0, bytes: 0 };
        }
        let stride = u32::try_from(stride).unwrap_or(1).max(1);
        let steps = range.plus(Interval::exactly(-residue)).solve(stride.into());
        // Only code that never runs has no offset at all.
        let steps = if steps.is_empty() { Interval::exactly(steps.max) } else { steps };
        let range = steps.times(Interval::exactly(stride.into())).plus(Interval::exactly(residue));
        let finite = |end: i128, otherwise| if end.unsigned_abs() < 1 << 62 { end as i64 } else { otherwise };
        let (min, max) = (finite(range.min, i64::MIN), finite(range.max, i64::MAX));
        if min == max {
            return Self::at(min);
        }
        Self { min, max, stride, phase: residue.rem_euclid(stride.into()) as u32, bytes: 0 }
    }

    pub fn at(offset: i64) -> Self {
        Self::offsets(Interval::exactly(offset.into()), offset.into(), 0)
    }

    /// The first `bytes` bytes, or all from offset 0 on.
    pub fn first(bytes: Option<u64>) -> Self {
        bytes
            .and_then(|bytes| u32::try_from(bytes).ok())
            .map_or(Self::ONWARDS, |bytes| Self { bytes, ..Self::at(0) })
    }

    pub fn starts(self) -> Interval {
        let min = if self.min == i64::MIN { Interval::ALL.min } else { self.min.into() };
        Interval::new(min, if self.max == i64::MAX { Interval::ALL.max } else { self.max.into() })
    }

    /// From the first byte to the last.
    pub fn extent(self) -> Interval {
        self.starts().plus(Interval::new(0, i128::from(self.bytes) - 1))
    }

    pub fn bytes(self) -> u64 {
        self.bytes.into()
    }

    pub fn is_single(self) -> bool {
        self.stride == 0
    }

    fn residue(self) -> i128 {
        if self.stride == 0 { self.min.into() } else { self.phase.into() }
    }

    fn common_stride(self, other: Self) -> u128 {
        gcd(self.stride.into(), other.stride.into())
    }

    /// `other`, taken from each of these offsets.
    pub fn plus(self, other: Self) -> Self {
        let bytes = self.bytes.max(other.bytes);
        if other.stride == 0 && other.min == 0 {
            return Self { bytes, ..self };
        }
        let starts = self.starts().plus(other.starts());
        Self { bytes, ..Self::offsets(starts, self.residue() + other.residue(), self.common_stride(other)) }
    }

    /// The least span that holds both.
    pub fn join(self, other: Self) -> Self {
        let stride = gcd(self.common_stride(other), (self.residue() - other.residue()).unsigned_abs());
        let starts = self.starts().join(other.starts());
        Self { bytes: self.bytes.max(other.bytes), ..Self::offsets(starts, self.residue(), stride) }
    }

    /// Like `join`, but an end that moves goes to infinity, so that a chain of these is short.
    pub fn widen(self, other: Self) -> Self {
        let joined = self.join(other);
        let min = if joined.min < self.min { i64::MIN } else { joined.min };
        Self { min, max: if joined.max > self.max { i64::MAX } else { joined.max }, ..joined }
    }

    /// Whether every range of `other` lies in one of these.
    pub fn covers(self, other: Self) -> bool {
        let dense = self.bytes > 0 && self.bytes >= self.stride;
        if dense && other.bytes > 0 {
            return other.extent().within(self.extent());
        }
        self.min <= other.min && other.max <= self.max && self.join(other) == self
    }

    pub fn overlaps(self, other: Self) -> bool {
        let touching = Interval::new(1 - i128::from(other.bytes), i128::from(self.bytes) - 1);
        let gaps = other.starts().plus(self.starts().negated()).meet(touching);
        !gaps.is_empty() && gaps.holds_residue(other.residue() - self.residue(), self.common_stride(other))
    }

    /// The part that can lie in an object of `size` bytes, if any.
    pub fn clipped(self, size: Option<u64>) -> Option<Self> {
        let room = size.map_or(Interval::ALL.max, |size| i128::from(size) - 1);
        // A joined span is as long as its longest range, so it may stick out at either end.
        let starts = self.starts().meet(Interval::new(1 - i128::from(self.bytes), room));
        (!starts.is_empty() && starts.holds_residue(self.residue(), self.stride.into()))
            .then(|| Self { bytes: self.bytes, ..Self::offsets(starts, self.residue(), self.stride.into()) })
    }
}

impl std::fmt::Display for Span {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let start = if self.min == i64::MIN { String::new() } else { self.min.to_string() };
        let end = if self.max == i64::MAX { String::new() } else { (self.extent().max + 1).to_string() };
        match self.stride > self.bytes {
            true => write!(out, "[{start}..{end}, {} of every {}]", self.bytes, self.stride),
            false => write!(out, "[{start}..{end}]"),
        }
    }
}
