//! Runs of terms, and the addition that keeps its error.

/// Terms in the program's memory. Kernels are compiled for each kind, so that a product needs no buffer.
#[derive(Clone, Copy)]
pub struct Terms<const PRODUCTS: bool> {
    pub left: *const f64,
    right: *const f64,
    pub count: usize,
}

impl<const PRODUCTS: bool> Terms<PRODUCTS> {
    /// # Safety
    /// `left`, and `right` for products, must hold `count` aligned doubles for as long as the terms are used.
    #[inline(always)]
    pub unsafe fn new(left: *const f64, right: *const f64, count: usize) -> Self {
        Self { left, right, count }
    }

    /// # Safety
    /// `at` is less than the count.
    #[inline(always)]
    pub unsafe fn get(self, at: usize) -> f64 {
        // SAFETY: within the count.
        unsafe {
            let left = self.left.add(at).read();
            if PRODUCTS { left * self.right.add(at).read() } else { left }
        }
    }

    #[inline(always)]
    pub fn each(self, mut take: impl FnMut(f64)) {
        for at in 0..self.count {
            // SAFETY: within the count.
            take(unsafe { self.get(at) });
        }
    }

    /// Removes and returns at most `count` terms from the front.
    #[inline(always)]
    pub fn take(&mut self, count: usize) -> Self {
        let front = Self { count: count.min(self.count), ..*self };
        self.left = self.left.wrapping_add(front.count);
        self.right = self.right.wrapping_add(front.count);
        self.count -= front.count;
        front
    }

    /// The same terms if they are squares, in a form that shows LLVM that one load is enough.
    #[inline(always)]
    pub fn squares(self) -> Option<Self> {
        (PRODUCTS && self.left == self.right).then_some(Self { right: self.left, ..self })
    }

    /// The second factors and whether there are any, for the kernels in IR.
    #[inline(always)]
    pub fn factors(self) -> (*const f64, u32) {
        (self.right, PRODUCTS.into())
    }
}

/// Evaluates `$body` with the terms that the arguments of an exported function describe.
macro_rules! with_terms {
    ($left:ident, $right:ident, $count:ident, |$terms:ident| $body:expr) => {
        if $right.is_null() {
            // SAFETY: the caller of the exported function vouches for its arguments.
            let $terms = unsafe { super::terms::Terms::<false>::new($left, $right, $count) };
            $body
        } else {
            // SAFETY: as above.
            let $terms = unsafe { super::terms::Terms::<true>::new($left, $right, $count) };
            $body
        }
    };
}
pub(super) use with_terms;

/// The rounded sum, and what the rounding lost.
#[inline(always)]
pub fn two_sum(first: f64, second: f64) -> (f64, f64) {
    let sum = first + second;
    let taken = sum - first;
    (sum, (first - (sum - taken)) + (second - taken))
}

/// A sum, and the sum of the errors of its additions.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Pair {
    pub value: f64,
    pub error: f64,
}

impl Pair {
    /// Adding -0 changes nothing, not even -0.
    pub const EMPTY: Self = Self::of(-0.0);

    #[inline(always)]
    pub const fn of(value: f64) -> Self {
        Self { value, error: 0.0 }
    }

    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        let (value, lost) = two_sum(self.value, other.value);
        Self { value, error: (self.error + other.error) + lost }
    }

    /// Rounds once. An infinite sum has no error to speak of, and all NaNs become one.
    #[inline(always)]
    pub fn rounded(self, narrow: bool) -> f64 {
        if self.value.is_nan() {
            return super::rounding::NAN;
        }
        let error = if self.error.is_finite() && self.error != 0.0 { self.error } else { -0.0 };
        if !narrow {
            return self.value + error;
        }
        // A double that is made odd when it is inexact rounds to the same float as the exact value.
        let (sum, lost) = two_sum(self.value, error);
        let mut bits = sum.to_bits();
        if lost.is_finite() && lost != 0.0 {
            bits = (bits - u64::from((lost < 0.0) != (sum < 0.0))) | 1;
        }
        f64::from(f64::from_bits(bits) as f32)
    }
}
