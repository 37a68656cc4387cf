//! What the programs of the end-to-end tests cannot show: the slides' tree itself, and exactness at the edges.

use std::mem::MaybeUninit;
use std::ptr::null;

use super::cell::Cell;
use super::exact::{kerf_v1_exact_add_per_isa, kerf_v1_exact_finish_per_isa};
use super::tree::{kerf_v1_tree_add_per_isa, kerf_v1_tree_finish, kerf_v1_tree_merge, kerf_v1_tree_seek};
use super::{Exact, Tree};

/// By the kernels, whole and in two parts, and by a cell.
fn exact_sums(terms: &[f64], narrow: bool) -> [u64; 3] {
    let by_kernels = |first: usize| {
        let (mut state, (early, late)) = (MaybeUninit::<Exact>::zeroed(), terms.split_at(first));
        // SAFETY: a zeroed state is empty.
        unsafe {
            if first > 0 {
                kerf_v1_exact_add_per_isa(state.as_mut_ptr(), early.as_ptr(), null(), first);
            }
            kerf_v1_exact_finish_per_isa(
                state.as_mut_ptr(),
                late.as_ptr(),
                null(),
                late.len(),
                -0.0,
                narrow.into(),
            )
        }
    };
    // SAFETY: so is a zeroed cell.
    let mut cell = unsafe { MaybeUninit::<Cell>::zeroed().assume_init() };
    terms.iter().for_each(|&term| cell.add(term));
    let by_cell = cell.rounded_with(-0.0, narrow);
    cell.clear();
    [by_kernels(0), by_kernels(terms.len().div_ceil(2)), by_cell].map(f64::to_bits)
}

#[test]
fn the_last_rounding_is_right_at_the_edges() {
    let (power, tiny) = (|exponent| 2f64.powi(exponent), f64::from_bits(1));
    let cases: [(&[f64], bool, f64); 14] = [
        (&[1e308, 1e308, -1e308], false, 1e308),
        (&[f64::MAX, power(970)], false, f64::INFINITY),
        (&[f64::MAX, power(970), -tiny], false, f64::MAX),
        (&[-1.0, power(-54)], false, -1.0),
        (&[-1.0, power(-54), tiny], false, -1.0 + power(-53)),
        (&[-2.0 + power(-52), -power(-53)], false, -2.0),
        (&[power(120), power(60), 1.0, -power(120), -power(60)], false, 1.0),
        (&[1.0, power(-53), power(-107), power(-107), power(-107)], false, 1.0 + power(-52)),
        (&[f64::MIN_POSITIVE, -tiny], false, f64::MIN_POSITIVE - tiny),
        (&[-0.0, -0.0], false, -0.0),
        (&[-1.0, 1.0], false, 0.0),
        // Rounding to a double first would make these ties.
        (&[1.0, power(-24) + power(-70)], true, 1.0 + power(-23)),
        (&[power(-150), power(-300)], true, power(-149)),
        (&[f32::MAX.into(), power(103), -1.0], true, f32::MAX.into()),
    ];
    for (terms, narrow, sum) in cases {
        assert_eq!(exact_sums(terms, narrow), [sum.to_bits(); 3], "{terms:?}");
    }
}

/// Whole multiples of a power of two have a sum that `i128` holds and converts with one rounding.
#[test]
fn exact_sums_agree_with_integers() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..1500 {
        let (count, spread, unit) =
            (1 << random.u32(0..13), random.u32(1..60), 2f64.powi(random.i32(-1000..880)));
        let is_one_sided = random.bool();
        let term = |_| {
            i128::from(random.i64(if is_one_sided { 0 } else { -1 << 53 }..1 << 53)) << random.u32(0..spread)
        };
        let integers: Vec<_> = (0..count).map(term).collect();
        let terms: Vec<_> = integers.iter().map(|&integer| integer as f64 * unit).collect();
        let sum = integers.iter().sum::<i128>() as f64 * unit;
        assert_eq!(
            exact_sums(&terms, false),
            [sum.to_bits(); 3],
            "{count} terms over {spread} bits from {unit:e}"
        );
    }
}

/// Deals the terms out to threads in chunks, which each takes in any order.
fn tree_sum(
    terms: &[f64],
    degrees: &[u32],
    corrects: bool,
    threads: usize,
    random: &mut fastrand::Rng,
) -> f64 {
    let mut states: Vec<_> = (0..threads).map(|_| MaybeUninit::<Tree>::uninit()).collect();
    let length = random.usize(1..=terms.len());
    let mut chunks: Vec<_> = terms.chunks(length).enumerate().collect();
    // SAFETY: each state is given a header, and spent once.
    unsafe {
        for state in &mut states {
            state.as_mut_ptr().cast::<[u64; 6]>().write(Tree::header(degrees, corrects));
        }
        if threads > 1 {
            random.shuffle(&mut chunks);
        }
        for (number, chunk) in chunks {
            let state = states[random.usize(..threads)].as_mut_ptr();
            if threads > 1 {
                kerf_v1_tree_seek(state, (number * length) as u64);
            }
            kerf_v1_tree_add_per_isa(state, chunk.as_ptr(), null(), chunk.len());
        }
        let (first, others) = states.split_first_mut().unwrap();
        others.iter_mut().for_each(|other| kerf_v1_tree_merge(first.as_mut_ptr(), other.as_mut_ptr()));
        kerf_v1_tree_finish(first.as_mut_ptr(), null(), null(), 0, -0.0, 0)
    }
}

fn by_levels(mut sums: Vec<f64>, degrees: &[u32]) -> f64 {
    for &degree in degrees.iter().chain(std::iter::repeat(degrees.last().unwrap())).take(32) {
        sums = sums.chunks(degree as usize).map(|children| children.iter().sum()).collect();
    }
    sums[0]
}

#[test]
fn the_tree_is_the_same_however_its_leaves_are_dealt() {
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..400 {
        let count = random.usize(1..[40, 700, 20_000][round % 3]);
        let terms: Vec<_> = (0..count).map(|_| (random.f64() - 0.5) * 2f64.powi(random.i32(0..20))).collect();
        let degrees = [&[][..], &[2], &[3], &[460], &[4, 64, 2]][round % 5];
        let expected = if degrees.is_empty() {
            let leaf = |at: usize| terms.get(at / 16 * 16 + at % 4 * 4 + at / 4 % 4).copied().unwrap_or(-0.0);
            by_levels((0..count.next_multiple_of(16)).map(leaf).collect(), &[2])
        } else {
            by_levels(terms.clone(), degrees)
        };
        let corrected = tree_sum(&terms, degrees, true, 1, &mut random);
        assert_eq!(
            corrected.to_bits(),
            exact_sums(&terms, false)[0],
            "these terms leave the errors' sum exact enough"
        );
        for threads in [1, 2, 7] {
            assert_eq!(
                tree_sum(&terms, degrees, false, threads, &mut random),
                expected,
                "{count} {degrees:?} {threads}"
            );
            assert_eq!(
                tree_sum(&terms, degrees, true, threads, &mut random),
                corrected,
                "{count} {degrees:?} {threads}"
            );
        }
    }
}
