//! Whole subtrees of degree 2.
//!
//! Sixteen leaves are four rows of four. In order, each row is added first. Crosswise, each column is, which
//! is a tree of the same height, and one that vectors add with no shuffling.

use core::mem::MaybeUninit;

use super::rounding::hidden_one;
use super::terms::Terms;

/// The greatest height of a subtree that is added at once.
pub const TALLEST_BLOCK: u32 = 13;

unsafe extern "C" {
    /// [`sixteen`] for four runs of sixteen terms.
    fn four_sixteens_in_vectors(
        left: *const f64,
        right: *const f64,
        products: u32,
        crosswise: u32,
        one: f64,
        sums: *mut f64,
    );
}

/// # Safety
/// There are sixteen terms.
#[inline(always)]
pub unsafe fn sixteen<const PRODUCTS: bool>(terms: Terms<PRODUCTS>, crosswise: bool) -> f64 {
    let (near, far): (usize, usize) = if crosswise { (4, 1) } else { (1, 4) };
    // SAFETY: as stated.
    let two = |at: usize| unsafe { terms.get(at) + terms.get(at + near) };
    let four = |at: usize| two(at * far) + two(at * far + 2 * near);
    (four(0) + four(1)) + (four(2) + four(3))
}

/// # Safety
/// `sums` has room for a sixteenth of the terms, which may be in the same place.
#[inline(always)]
unsafe fn sixteens<const PRODUCTS: bool>(mut terms: Terms<PRODUCTS>, mut sums: *mut f64, crosswise: bool) {
    let one = hidden_one();
    // SAFETY: each step takes whole runs, and writes only over what it has read.
    unsafe {
        while crate::vector_lanes() >= 4 && terms.count >= 64 {
            let run = terms.take(64);
            four_sixteens_in_vectors(run.left, run.factors().0, run.factors().1, crosswise.into(), one, sums);
            sums = sums.add(4);
        }
        while terms.count >= 16 {
            sums.write(sixteen(terms.take(16), crosswise));
            sums = sums.add(1);
        }
    }
}

/// The tree over a number of terms that is a power of two, up to 2^[`TALLEST_BLOCK`].
#[inline(always)]
pub fn pairwise<const PRODUCTS: bool>(terms: Terms<PRODUCTS>, crosswise: bool) -> f64 {
    let mut sums = MaybeUninit::<[f64; 1 << (TALLEST_BLOCK - 4)]>::uninit();
    let (sums, mut count) = (sums.as_mut_ptr().cast::<f64>(), terms.count);
    // SAFETY: the first `count` sums are always set.
    unsafe {
        match (count, terms.squares()) {
            (..16, _) => (0..count).for_each(|at| sums.add(at).write(terms.get(at))),
            (_, Some(squares)) if crosswise => sixteens(squares, sums, true),
            _ if crosswise => sixteens(terms, sums, true),
            _ => sixteens(terms, sums, false),
        }
        while count >= 256 {
            count /= 16;
            sixteens(Terms::<false>::new(sums, sums, count), sums, false);
        }
        let two = |at| *sums.add(at) + *sums.add(at + 1);
        match if count >= 16 { count / 16 } else { count } {
            8 => (two(0) + two(2)) + (two(4) + two(6)),
            4 => two(0) + two(2),
            2 => two(0),
            _ => *sums,
        }
    }
}
