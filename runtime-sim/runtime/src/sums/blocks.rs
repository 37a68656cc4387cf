//! Adds terms to an exact sum a block at a time, in loops that vectorise.
//!
//! Adding a bias of 1.5 × 2^E to a term of at most 2^(E - 1) rounds the term to a grid, and the bits of the
//! result then count its steps on that grid, so they can be summed as integers. What the rounding left over
//! is exact, and goes to the next level, 51 bits lower. If the last grid is as fine as the least term's last
//! place, nothing is left. So neither the size of a block nor the width of a vector can affect the sum.
//!
//! A block is first tried with the last one's biases, or those of a few terms, while its own range is found on the way.

use core::mem::MaybeUninit;

use super::exact::Exact;
use super::rounding::{FRACTION, SIGN, rounds_to_nearest};
use super::terms::{Terms, with_terms};

/// So many significands fit in 64 bits.
const BLOCK: usize = 2048;
/// Vectors take so many terms at once, and fewer are added one by one.
const ROW: usize = 8;
const LEVEL_BITS: i32 = 51;
const MOST_LEVELS: i32 = 4;
/// Where the entries for negative terms begin in a table by sign and exponent, and how many are read at once.
const NEGATIVE: usize = 2048;
const GROUP: usize = 16;

/// The extremes of some terms' magnitudes, each as the upper half of the bits of the double just below it.
/// That makes a zero -1, which neither extreme takes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Range {
    high: i32,
    low: u32,
}

impl Range {
    pub const EMPTY: Self = Self { high: -1, low: u32::MAX };

    #[inline(always)]
    pub fn include(&mut self, term: f64) {
        let below = ((term.to_bits() & !SIGN).wrapping_sub(1) >> 32) as u32;
        *self = Self { high: self.high.max(below as i32), low: self.low.min(below) };
    }

    /// No term's exponent field is greater, unless the term is the next power of two.
    #[inline(always)]
    pub fn greatest(self) -> i32 {
        self.high >> 20
    }

    #[inline(always)]
    pub fn least(self) -> i32 {
        (self.low >> 20) as i32
    }

    #[inline(always)]
    fn is_zero(self) -> bool {
        self.high < 0
    }

    /// Whether a term is not zero, and no sum or difference of terms can overflow or be subnormal. Flushing
    /// to zero then changes nothing.
    #[inline(always)]
    pub fn is_tame(self) -> bool {
        (self.greatest() as u32) < 2030 && self.least() > 52 + LEVEL_BITS
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Plan {
    /// The exponent field of the first bias.
    top: i32,
    levels: i32,
}

impl Plan {
    /// Only finds the range.
    pub const SURVEY: Self = Self { top: 0, levels: 0 };

    /// The fewest levels that hold the range, with some of the room to spare above it.
    #[inline(always)]
    fn for_range(range: Range) -> Self {
        let top = range.greatest() + 2;
        let levels = 2 + (top - range.least() - 1) / LEVEL_BITS;
        if !range.is_tame() || levels > MOST_LEVELS {
            return Self::SURVEY;
        }
        let spare = range.least() - Self { top, levels }.exponent(levels - 1);
        Self { top: top + (spare / 4).min(4), levels }
    }

    #[inline(always)]
    fn exponent(self, level: i32) -> i32 {
        self.top - LEVEL_BITS * level
    }

    #[inline(always)]
    fn holds(self, range: Range) -> bool {
        range.is_tame() && range.greatest() + 2 <= self.top && self.exponent(self.levels - 1) <= range.least()
    }
}

unsafe extern "C" {
    /// Writes the totals and the range that [`extract`] finds, for whole rows of terms.
    fn extract_rows_in_vectors(
        left: *const f64,
        right: *const f64,
        products: u32,
        count: usize,
        biases: *const [f64; MOST_LEVELS as usize],
        levels: usize,
        totals: *mut [u64; MOST_LEVELS as usize],
        range: *mut Range,
    );
}

/// Adds the block if the plan holds its range, which is returned.
#[inline(always)]
fn extract<const LEVELS: usize, const PRODUCTS: bool>(
    sum: &mut Exact,
    block: Terms<PRODUCTS>,
    plan: Plan,
) -> Range {
    let biases = [0, 1, 2, 3].map(|level| f64::from_bits((plan.exponent(level) as u64) << 52 | 1 << 51));
    let (mut totals, mut range, mut others) = ([0u64; MOST_LEVELS as usize], Range::EMPTY, block);
    if crate::vector_lanes() >= 4 {
        let rows = others.take(block.count / ROW * ROW);
        let (right, products) = rows.factors();
        // SAFETY: it reads only those terms.
        unsafe {
            extract_rows_in_vectors(
                rows.left,
                right,
                products,
                rows.count,
                &{ biases },
                LEVELS,
                &mut totals,
                &mut range,
            )
        };
    }
    others.each(|mut rest| {
        range.include(rest);
        for level in 0..LEVELS {
            let biased = biases[level] + rest;
            totals[level] = totals[level].wrapping_add(biased.to_bits());
            rest -= biased - biases[level];
        }
    });
    if plan.holds(range) {
        for level in 0..LEVELS {
            let steps = totals[level].wrapping_sub(biases[level].to_bits().wrapping_mul(block.count as u64));
            sum.add_integer(steps as i64, plan.exponent(level as i32) as u32 - 1);
        }
    }
    range
}

#[inline(always)]
pub fn add<const PRODUCTS: bool>(sum: &mut Exact, mut terms: Terms<PRODUCTS>) {
    let extracts = rounds_to_nearest();
    if !extracts {
        sum.plan = Plan::SURVEY;
    } else if sum.is_unused() {
        let (mut sample, mut range) = (terms, Range::EMPTY);
        sample.take(2 * ROW).each(|term| range.include(term));
        sum.plan = Plan::for_range(range);
    }
    while terms.count >= ROW {
        let block = terms.take(BLOCK);
        loop {
            let plan = sum.plan;
            let range = match plan.levels {
                2 => extract::<2, PRODUCTS>(sum, block, plan),
                3 => extract::<3, PRODUCTS>(sum, block, plan),
                4 => extract::<4, PRODUCTS>(sum, block, plan),
                _ => extract::<0, PRODUCTS>(sum, block, plan),
            };
            if range.is_zero() {
                let mut signs = SIGN;
                block.each(|zero| signs &= zero.to_bits());
                sum.add(f64::from_bits(signs));
                break;
            }
            if extracts {
                sum.plan = Plan::for_range(range);
            }
            if plan.holds(range) {
                break;
            }
            if sum.plan.levels == 0 {
                add_wide(sum, block, range);
                break;
            }
        }
    }
    add_singly(sum, terms);
}

#[inline(never)]
fn add_singly<const PRODUCTS: bool>(sum: &mut Exact, terms: Terms<PRODUCTS>) {
    terms.each(|term| sum.add(term));
}

#[inline(always)]
fn add_wide<const PRODUCTS: bool>(sum: &mut Exact, block: Terms<PRODUCTS>, range: Range) {
    let binades = (range.greatest() - range.least()) as usize;
    if range.least() < GROUP as i32 || range.greatest() >= 2046 || block.count < binades / 4 {
        add_singly(sum, block)
    } else {
        let (right, products) = block.factors();
        let right = if products != 0 { right } else { core::ptr::null() };
        // SAFETY: the range is the block's.
        unsafe { kerf_v1_exact_add_wide_per_isa(sum, block.left, right, block.count, &range) }
    }
}

/// A function of its own, so that other blocks need no stack for the table.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn kerf_v1_exact_add_wide_per_isa(
    sum: &mut Exact,
    left: *const f64,
    right: *const f64,
    count: usize,
    range: &Range,
) {
    let mut table = MaybeUninit::<[u64; 2 * NEGATIVE]>::uninit();
    // SAFETY: the caller has checked the range.
    with_terms!(left, right, count, |block| unsafe {
        add_by_exponent(sum, block, *range, table.as_mut_ptr().cast())
    })
}

/// Sums significands in a table with an entry for each sign and exponent. Only the part of the table that
/// the range spans is cleared and read.
///
/// # Safety
/// `range` is that of `block`, whose terms are at most [`BLOCK`], and zero or within [`GROUP`] and 2046.
#[inline(always)]
unsafe fn add_by_exponent<const PRODUCTS: bool>(
    sum: &mut Exact,
    mut block: Terms<PRODUCTS>,
    range: Range,
    table: *mut u64,
) {
    let groups = range.least() as usize / GROUP..(range.greatest() as usize + 1) / GROUP + 1;
    // SAFETY: every term's entry is cleared first, and so is every entry that is read.
    unsafe {
        for sign in [0, NEGATIVE] {
            table.add(sign + groups.start * GROUP).write_bytes(0, groups.len() * GROUP);
            // Zeros land here, and are never read.
            table.add(sign).write(0);
        }
        let deposit = |term: f64| {
            let entry = table.add((term.to_bits() >> 52) as usize);
            *entry += term.to_bits() & FRACTION | 1 << 52;
        };
        while block.count >= 4 {
            let four = block.take(4);
            (0..4).for_each(|at| deposit(four.get(at)));
        }
        block.each(deposit);
        for first in groups.map(|group| group * GROUP) {
            let (mut lower, mut upper) = (0, 0);
            for at in 0..GROUP {
                let (plus, minus) = (*table.add(first + at), *table.add(NEGATIVE + first + at));
                lower += (i64::from(plus as u32) - i64::from(minus as u32)) << at;
                upper += ((plus >> 32) as i64 - (minus >> 32) as i64) << at;
            }
            sum.add_integer(lower, first as u32 - 1);
            sum.add_integer(upper, first as u32 + 31);
        }
    }
}
