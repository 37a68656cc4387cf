//! Intervals and spans against the sets of numbers that they stand for.

use std::collections::BTreeSet;

use fastrand::Rng;
use kerf_ir::address::{Interval, Span};

fn interval(random: &mut Rng) -> Interval {
    let min = random.i128(-20..20);
    Interval::new(min, min + random.i128(0..20))
}

fn members(interval: Interval) -> std::ops::RangeInclusive<i128> {
    interval.min..=interval.max
}

fn hull(values: impl Iterator<Item = i128>) -> Option<Interval> {
    values.map(Interval::exactly).reduce(Interval::join)
}

#[test]
fn interval_arithmetic_is_exact() {
    let random = &mut Rng::with_seed(1);
    for _ in 0..3000 {
        let (left, right) = (interval(random), interval(random));
        let pairs = || members(left).flat_map(|left| members(right).map(move |right| (left, right)));
        assert_eq!(Some(left.plus(right)), hull(pairs().map(|(left, right)| left + right)));
        assert_eq!(Some(left.times(right)), hull(pairs().map(|(left, right)| left * right)));
        assert_eq!(left.within(right), members(left).all(|value| right.contains(value)));
        assert_eq!(left.meet(right).is_empty(), pairs().all(|(left, right)| left != right));

        let (factor, residue) = (random.i128(1..9) * random.choice([-1, 1]).unwrap(), random.i128(-30..30));
        let solutions = hull((-50..50).filter(|value| left.contains(value * factor)));
        assert_eq!(Some(left.solve(factor)).filter(|solved| !solved.is_empty()), solutions);
        let holds = members(left).any(|value| (value - residue) % factor == 0);
        assert_eq!(left.holds_residue(residue, factor.unsigned_abs()), holds);
    }
}

#[test]
fn infinite_ends_stay_infinite() {
    let huge = Interval::unsigned(64);
    assert_eq!(Interval::ALL.plus(huge).times(huge), Interval::ALL);
    assert_eq!(huge.times(huge).times(huge).plus(huge.negated()).max, Interval::ALL.max);
    assert_eq!(Interval::at_least(7).solve(-2), Interval::at_most(-4));
}

/// A span, and the first byte of each of its ranges.
fn span(random: &mut Rng) -> (Span, Vec<i128>) {
    let (first, stride) = (random.i128(-12..24), random.i128(1..13));
    let starts: Vec<_> = (0..random.i128(1..5)).map(|step| first + step * stride).collect();
    let offsets = Span::offsets(hull(starts.iter().copied()).unwrap(), first, stride as u128);
    (offsets.plus(Span::first(Some(random.u64(1..9)))), starts)
}

fn bytes(starts: &[i128], each: u64) -> BTreeSet<i128> {
    starts.iter().flat_map(|&start| start..start + i128::from(each)).collect()
}

fn holds(span: Span, byte: i128) -> bool {
    span.overlaps(Span::at(byte as i64).plus(Span::first(Some(1))))
}

#[test]
fn spans_never_lose_a_byte() {
    let random = &mut Rng::with_seed(2);
    for _ in 0..5000 {
        let ((left, left_starts), (right, right_starts)) = (span(random), span(random));
        let (own, other) = (bytes(&left_starts, left.bytes()), bytes(&right_starts, right.bytes()));
        assert!((-20..80).all(|byte| holds(left, byte) == own.contains(&byte)), "{left}");
        assert!(own.is_disjoint(&other) || left.overlaps(right), "{left} {right}");
        assert_eq!(left.overlaps(right), right.overlaps(left));
        assert!(!left.covers(right) || other.is_subset(&own), "{left} {right}");
        for both in [left.join(right), left.widen(right)] {
            assert!(own.union(&other).all(|&byte| holds(both, byte)), "{left} {right}");
            assert!(both.covers(left) && both.covers(right), "{left} {right}");
        }
        let sums: Vec<_> =
            left_starts.iter().flat_map(|start| right_starts.iter().map(move |by| start + by)).collect();
        assert!(bytes(&sums, right.bytes()).into_iter().all(|byte| holds(left.plus(right), byte)));

        let size = random.u64(1..40);
        let (clipped, inside) = (left.clipped(Some(size)), Vec::from_iter(own.range(0..i128::from(size))));
        assert_eq!(clipped.is_none(), inside.is_empty(), "{left} in {size}");
        assert!(inside.into_iter().all(|&byte| holds(clipped.unwrap(), byte)));
    }
}
