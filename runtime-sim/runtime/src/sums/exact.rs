//! The exact sum: one fixed-point number that is wide enough for any doubles, rounded once.

use core::mem::MaybeUninit;
use core::ops::Range;

use super::blocks;
use super::rounding::{self, NAN, SIGN};
use super::terms::{Pair, Terms, with_terms};

/// Each limb stands for 32 bits, and has 31 more to spare, so that carries can wait.
const LIMBS: usize = 72;
const MOST_ADDS: usize = 1 << 29;

const IN_USE: u64 = 1;
/// A term was not -0.
const NOT_MINUS_ZERO: u64 = 2;
const PLUS_INFINITY: u64 = 4;
const MINUS_INFINITY: u64 = 8;
const NOT_A_NUMBER: u64 = PLUS_INFINITY | MINUS_INFINITY;

#[repr(C)]
pub struct Exact {
    /// While this is zero, the other fields hold nothing.
    flags: u64,
    /// Since the last carry.
    adds: usize,
    /// The limbs that are set. The others stand for zero.
    used: Range<usize>,
    /// What the last block of terms needed, which the next most likely does too.
    pub(super) plan: blocks::Plan,
    limbs: [MaybeUninit<i64>; LIMBS],
}

impl Exact {
    /// # Safety
    /// `state` is one that the pass has made, and nothing else uses it meanwhile.
    #[inline(always)]
    pub(super) unsafe fn open<'a>(state: *mut Self) -> &'a mut Self {
        // SAFETY: the first word is always set, and says whether the rest is.
        unsafe {
            if (*state).flags == 0 {
                ((*state).flags, (*state).adds, (*state).used, (*state).plan) =
                    (IN_USE, 0, 0..0, blocks::Plan::SURVEY);
            }
            &mut *state
        }
    }

    #[inline(always)]
    pub(super) fn is_unused(&self) -> bool {
        self.used.is_empty()
    }

    /// One of those that are used.
    #[inline(always)]
    fn limb(&mut self, at: usize) -> &mut i64 {
        debug_assert!(self.used.contains(&at));
        // SAFETY: those are set, and within the array.
        unsafe { self.limbs.get_unchecked_mut(at).assume_init_mut() }
    }

    /// Makes room for so many additions to these limbs.
    #[inline(always)]
    fn reserve(&mut self, limbs: Range<usize>, adds: usize) {
        if limbs.start < self.used.start || limbs.end > self.used.end {
            self.widen(limbs);
        }
        self.adds += adds;
        if self.adds > MOST_ADDS {
            self.carry();
            self.adds = adds;
        }
    }

    #[inline(never)]
    fn widen(&mut self, limbs: Range<usize>) {
        let old = if self.used.is_empty() { limbs.start..limbs.start } else { self.used.clone() };
        self.used = old.start.min(limbs.start)..old.end.max(limbs.end).min(LIMBS);
        for (at, limb) in self.limbs.iter_mut().enumerate().take(self.used.end).skip(self.used.start) {
            if !old.contains(&at) {
                limb.write(0);
            }
        }
    }

    /// Adds an integer at a position. Even zero counts as a term other than -0.
    #[inline(always)]
    pub(super) fn add_integer(&mut self, value: i64, position: u32) {
        let (at, shift) = ((position as usize / 32).min(LIMBS - 3), position % 32);
        let upper = value >> (32 - shift);
        self.reserve(at..at + 3, 1);
        *self.limb(at) += i64::from((value << shift) as u32);
        *self.limb(at + 1) += i64::from(upper as u32);
        *self.limb(at + 2) += upper >> 32;
        self.flags |= NOT_MINUS_ZERO;
    }

    #[inline(always)]
    pub(super) fn add(&mut self, term: f64) {
        let bits = term.to_bits();
        match rounding::split(term) {
            Some((0, _)) => self.flags |= if bits == SIGN { 0 } else { NOT_MINUS_ZERO },
            Some((value, position)) => self.add_integer(value, position),
            None if term.is_nan() => self.flags |= NOT_A_NUMBER,
            None => self.flags |= if bits & SIGN == 0 { PLUS_INFINITY } else { MINUS_INFINITY },
        }
    }

    /// Adds another sum, or subtracts it.
    pub(super) fn merge(&mut self, other: &mut Self, negated: bool) {
        if !other.used.is_empty() {
            self.reserve(other.used.clone(), other.adds + 1);
        }
        for at in other.used.clone() {
            *self.limb(at) += if negated { -*other.limb(at) } else { *other.limb(at) };
        }
        let one_infinity = matches!(other.flags & NOT_A_NUMBER, PLUS_INFINITY | MINUS_INFINITY);
        self.flags |= other.flags ^ if negated && one_infinity { NOT_A_NUMBER } else { 0 };
    }

    /// Brings every limb but the last below 2^32 and above -1. The last has the sign of the whole.
    #[inline(never)]
    fn carry(&mut self) {
        let mut at = self.used.start;
        while at < self.used.end.min(LIMBS - 1)
            && (at + 1 < self.used.end || self.limb(at).unsigned_abs() >> 32 != 0)
        {
            if at + 1 == self.used.end {
                self.widen(at..at + 2);
            }
            *self.limb(at + 1) += *self.limb(at) >> 32;
            *self.limb(at) &= 0xffff_ffff;
            at += 1;
        }
    }

    /// Spends the sum.
    pub(super) fn round(&mut self, narrow: bool) -> f64 {
        match self.flags & (NOT_A_NUMBER | NOT_MINUS_ZERO) {
            0 => return -0.0,
            NOT_MINUS_ZERO => {}
            flags if flags & MINUS_INFINITY == 0 => return f64::INFINITY,
            flags if flags & PLUS_INFINITY == 0 => return f64::NEG_INFINITY,
            _ => return NAN,
        }
        self.carry();
        let first = self.used.start;
        let negative = self.used.clone().next_back().is_some_and(|last| *self.limb(last) < 0);
        if negative {
            self.used.clone().for_each(|at| *self.limb(at) = -*self.limb(at));
            self.carry();
        }
        let Some(top) = self.used.clone().rfind(|&at| *self.limb(at) != 0) else {
            return 0.0;
        };
        let bottom = top.saturating_sub(2).max(first);
        let kept = (bottom..top + 1).rfold(0, |bits, at| bits << 32 | u128::from(*self.limb(at) as u32));
        let inexact = (first..bottom).any(|at| *self.limb(at) != 0);
        rounding::nearest(negative, kept | u128::from(inexact), 32 * bottom as i32, narrow)
    }
}

/// The most terms that are summed in registers, start included.
const SHORT: usize = 512;

unsafe extern "C" {
    /// Writes what [`short_pair`] returns, for at least four terms.
    fn short_pair_in_vectors(
        left: *const f64,
        right: *const f64,
        products: u32,
        count: usize,
        start: f64,
        pair: *mut Pair,
        range: *mut blocks::Range,
    );
}

#[inline(always)]
fn short_pair<const PRODUCTS: bool>(terms: Terms<PRODUCTS>, start: f64) -> (Pair, blocks::Range) {
    let (mut pair, mut range) = (Pair::of(start), blocks::Range::EMPTY);
    if crate::vector_lanes() >= 4 && terms.count >= 4 {
        let (right, products) = terms.factors();
        // SAFETY: it reads only the terms.
        unsafe {
            short_pair_in_vectors(terms.left, right, products, terms.count, start, &mut pair, &mut range)
        };
    } else {
        range.include(start);
        terms.each(|term| {
            range.include(term);
            let (value, lost) = super::terms::two_sum(pair.value, term);
            pair = Pair { value, error: pair.error + lost };
        });
    }
    (pair, range)
}

/// Every error of an addition is a multiple of the least term's last place, and with 512 terms up to 2^T
/// they come to less than 2^(T - 34). So if the terms lie within 32 binades, the errors add up exactly too.
#[inline(always)]
fn short_sum<const PRODUCTS: bool>(terms: Terms<PRODUCTS>, start: f64, narrow: bool) -> Option<f64> {
    let (pair, range) = short_pair(terms, start);
    let exact = range.is_tame() && range.greatest() - range.least() < 32 && rounding::rounds_to_nearest();
    exact.then(|| if narrow { pair.rounded(true) } else { pair.value + pair.error })
}

#[unsafe(no_mangle)]
#[inline(never)]
pub(super) unsafe extern "C" fn kerf_v1_exact_add_per_isa(
    state: *mut Exact,
    left: *const f64,
    right: *const f64,
    count: usize,
) {
    // SAFETY: the pass gives a state of its own.
    let sum = unsafe { Exact::open(state) };
    with_terms!(left, right, count, |terms| blocks::add(sum, terms))
}

#[unsafe(no_mangle)]
#[inline(never)]
pub(super) unsafe extern "C" fn kerf_v1_exact_finish_per_isa(
    state: *mut Exact,
    left: *const f64,
    right: *const f64,
    count: usize,
    start: f64,
    narrow: u32,
) -> f64 {
    // SAFETY: the first word is always set.
    if unsafe { (*state).flags } == 0
        && count < SHORT
        && let Some(sum) = with_terms!(left, right, count, |terms| short_sum(terms, start, narrow != 0))
    {
        return sum;
    }
    // SAFETY: the arguments are passed on.
    unsafe { finish_in_limbs(state, left, right, count, start, narrow) }
}

#[inline(never)]
unsafe fn finish_in_limbs(
    state: *mut Exact,
    left: *const f64,
    right: *const f64,
    count: usize,
    start: f64,
    narrow: u32,
) -> f64 {
    // SAFETY: the arguments are passed on.
    let sum = unsafe {
        kerf_v1_exact_add_per_isa(state, left, right, count);
        Exact::open(state)
    };
    sum.add(start);
    sum.round(narrow != 0)
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn kerf_v1_exact_merge(state: *mut Exact, other: *mut Exact) {
    // SAFETY: both are the pass's, and their threads wait.
    unsafe { Exact::open(state).merge(Exact::open(other), false) }
}
