//! The double-double sum: more accurate than the plain one, and like it dependent on the order of terms.
//!
//! Terms go round a fixed number of lanes, so that the width of a vector cannot affect the result.

use super::rounding::hidden_one;
use super::terms::{Pair, Terms, two_sum, with_terms};

const LANES: usize = 8;

#[repr(C)]
pub struct Quad {
    in_use: u64,
    values: [f64; LANES],
    errors: [f64; LANES],
}

impl Quad {
    /// # Safety
    /// `state` is one that the pass has made, and nothing else uses it meanwhile.
    #[inline(always)]
    unsafe fn open<'a>(state: *mut Self) -> &'a mut Self {
        // SAFETY: the first word is always set, and says whether the rest is.
        unsafe {
            if (*state).in_use == 0 {
                state.write(Self { in_use: 1, values: [-0.0; LANES], errors: [0.0; LANES] });
            }
            &mut *state
        }
    }

    #[inline(always)]
    fn lane(&self, lane: usize) -> Pair {
        Pair { value: self.values[lane], error: self.errors[lane] }
    }

    #[inline(always)]
    fn add<const PRODUCTS: bool>(&mut self, mut terms: Terms<PRODUCTS>) {
        let mut rows = terms.take(terms.count / LANES * LANES);
        if crate::vector_lanes() >= 4 {
            let (right, products) = rows.factors();
            // SAFETY: it reads whole rows of terms.
            unsafe {
                quad_rows_in_vectors(
                    rows.left,
                    right,
                    products,
                    rows.count,
                    hidden_one(),
                    &mut self.values,
                    &mut self.errors,
                )
            };
        } else {
            let (mut values, mut errors) = (self.values, self.errors);
            while rows.count >= LANES {
                add_row(&mut values, &mut errors, rows.take(LANES));
            }
            (self.values, self.errors) = (values, errors);
        }
        add_row(&mut self.values, &mut self.errors, terms);
    }
}

#[inline(always)]
fn add_row<const PRODUCTS: bool>(values: &mut [f64; LANES], errors: &mut [f64; LANES], row: Terms<PRODUCTS>) {
    for lane in 0..row.count.min(LANES) {
        // SAFETY: within the count.
        let (value, lost) = two_sum(values[lane], unsafe { row.get(lane) });
        (values[lane], errors[lane]) = (value, errors[lane] + lost);
    }
}

unsafe extern "C" {
    /// [`add_row`] for each row.
    fn quad_rows_in_vectors(
        left: *const f64,
        right: *const f64,
        products: u32,
        count: usize,
        one: f64,
        values: *mut [f64; LANES],
        errors: *mut [f64; LANES],
    );
}

#[unsafe(no_mangle)]
#[inline(never)]
pub(super) unsafe extern "C" fn kerf_v1_quad_add_per_isa(
    state: *mut Quad,
    left: *const f64,
    right: *const f64,
    count: usize,
) {
    // SAFETY: the pass gives a state of its own.
    let sum = unsafe { Quad::open(state) };
    with_terms!(left, right, count, |terms| sum.add(terms))
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn kerf_v1_quad_finish(
    state: *mut Quad,
    left: *const f64,
    right: *const f64,
    count: usize,
    start: f64,
    narrow: u32,
) -> f64 {
    // SAFETY: the arguments are passed on.
    let sum = unsafe {
        kerf_v1_quad_add_per_isa(state, left, right, count);
        Quad::open(state)
    };
    (0..LANES).fold(Pair::of(start), |total, lane| total.plus(sum.lane(lane))).rounded(narrow != 0)
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn kerf_v1_quad_merge(state: *mut Quad, other: *mut Quad) {
    // SAFETY: both are the pass's, and their threads wait.
    let (sum, other) = unsafe { (Quad::open(state), Quad::open(other)) };
    for lane in 0..LANES {
        let Pair { value, error } = sum.lane(lane).plus(other.lane(lane));
        (sum.values[lane], sum.errors[lane]) = (value, error);
    }
}
