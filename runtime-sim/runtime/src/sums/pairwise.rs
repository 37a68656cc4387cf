//! Whole subtrees of degree 2.

use core::mem::MaybeUninit;

use super::terms::Terms;

/// The greatest height of a subtree that is added at once.
pub const TALLEST_BLOCK: u32 = 13;

unsafe extern "C" {
    /// [`sixteen`] for four runs of sixteen terms.
    fn four_sixteens_in_vectors(left: *const f64, right: *const f64, products: u32, sums: *mut f64);
}

/// # Safety
/// There are sixteen terms.
#[inline(always)]
unsafe fn sixteen<const PRODUCTS: bool>(terms: Terms<PRODUCTS>) -> f64 {
    // SAFETY: as stated.
    let four = |at| unsafe { (terms.get(at) + terms.get(at + 1)) + (terms.get(at + 2) + terms.get(at + 3)) };
    (four(0) + four(4)) + (four(8) + four(12))
}

/// # Safety
/// `sums` has room for a sixteenth of the terms, which may be in the same place.
#[inline(always)]
unsafe fn sixteens<const PRODUCTS: bool>(mut terms: Terms<PRODUCTS>, mut sums: *mut f64) {
    // SAFETY: each step takes whole runs, and writes only over what it has read.
    unsafe {
        while crate::vector_lanes() >= 4 && terms.count >= 64 {
            let run = terms.take(64);
            four_sixteens_in_vectors(run.left, run.factors().0, run.factors().1, sums);
            sums = sums.add(4);
        }
        while terms.count >= 16 {
            sums.write(sixteen(terms.take(16)));
            sums = sums.add(1);
        }
    }
}

/// The tree of degree 2 over a number of terms that is a power of two, up to 2^[`TALLEST_BLOCK`].
#[inline(always)]
pub fn pairwise<const PRODUCTS: bool>(terms: Terms<PRODUCTS>) -> f64 {
    let mut sums = MaybeUninit::<[f64; 1 << (TALLEST_BLOCK - 4)]>::uninit();
    let (sums, mut count) = (sums.as_mut_ptr().cast::<f64>(), terms.count);
    // SAFETY: the first `count` sums are always set.
    unsafe {
        if count >= 16 {
            sixteens(terms, sums);
            count /= 16;
        } else {
            (0..count).for_each(|at| sums.add(at).write(terms.get(at)));
        }
        while count >= 16 {
            sixteens(Terms::<false>::new(sums, sums, count), sums);
            count /= 16;
        }
        let two = |at| *sums.add(at) + *sums.add(at + 1);
        match count {
            8 => (two(0) + two(2)) + (two(4) + two(6)),
            4 => two(0) + two(2),
            2 => two(0),
            _ => *sums,
        }
    }
}
